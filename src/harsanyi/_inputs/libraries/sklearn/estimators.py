"""What is read from an estimator, and from those that it holds."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from harsanyi._core.checks import Option, OptionError
from harsanyi._inputs.estimators import VOTE_FLOOR, Estimator, after, class_labels
from harsanyi._inputs.libraries import boosters
from harsanyi._inputs.libraries.sklearn import steps, trees
from harsanyi._inputs.models import Model, is_instance

Describe = Callable[[Any, Sequence[Any]], Estimator]  # of an estimator of any library

_LOGIT_DECISIONS = {"LogisticRegression", "LogisticRegressionCV", "HistGradientBoostingClassifier"}
_VOTERS = ("sklearn.tree", "sklearn.ensemble", "sklearn.neighbors")


def describe(model: Any, examples: Sequence[Any], describe_any: Describe) -> Estimator:
    if steps.class_name(model) and hasattr(model, "fit"):
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(model)
    if steps.class_name(model) == "Pipeline":
        return _pipeline(model, examples, describe_any)
    own = _fitted_on(model, _own_method(model))
    if (delegate := _delegate(model)) is not None:
        inner = describe_any(delegate, examples)
        decide = own.decide and partial(_on_categories, own.decide, inner.own.categories)
        return replace(inner, own=replace(inner.own, decide=decide))
    raw, link = _raw_scores(model)
    if trees.is_tree_model(model):
        own = replace(own, forest=partial(trees.forest, model, link))
        return Estimator(own, raw, link)
    return _with_parts(model, Estimator(own, raw, link), examples, describe_any)


def _own_method(model: Any) -> Model:
    name, labels = type(model).__name__, class_labels(model)
    own = Model(
        getattr(model, "predict", None),  # type: ignore[arg-type]
        name,
        labels=labels,
        decide=getattr(model, "predict", None) if labels else None,
        floor=VOTE_FLOOR if type(model).__module__.startswith(_VOTERS) else None,
    )
    if hasattr(model, "predict_proba"):
        return replace(own, predict=model.predict_proba, output="probabilities")
    if labels and hasattr(model, "decision_function"):
        return replace(own, predict=_one_score_a_class(model).decision_function, output="margins")
    if labels:
        raise ValueError(
            f"{name} gives classes, but no scores. Pass a function that returns a number for each "
            f"row, such as lambda X: model.predict(X) == {labels[-1]!r}."
        )
    if is_instance(model, "sklearn.base", "ClusterMixin"):
        raise OptionError(
            f"{name} gives the numbers of clusters, which are no quantities. Pass a function, such "
            "as lambda X: model.predict(X) == 0 for membership of cluster 0, or "
            "lambda X: model.transform(X) with ",
            *(Option("output", "value"), " and a ", Option("target"), " for the distance to one."),
        )
    predict = getattr(model, "decision_function", own.predict)
    is_fitted_estimator = hasattr(model, "n_features_in_")
    return replace(own, predict=predict, output="value" if is_fitted_estimator else None)


def _one_score_a_class(model: Any) -> Any:
    """Support vector machines can be set to score pairs of classes."""
    if getattr(model, "decision_function_shape", "") != "ovo":
        return model
    twin = copy.copy(model)
    twin.decision_function_shape = "ovr"
    return twin


def _fitted_on(model: Any, own: Model) -> Model:
    names, width = getattr(model, "feature_names_in_", None), getattr(model, "n_features_in_", None)
    columns = None if names is None else tuple(map(str, names))
    return replace(
        own,
        columns=columns,
        width=width,
        takes_frames=bool(columns) or not width,
        categorical=tuple(steps.code_columns(model, width or 0)),
    )


def _raw_scores(model: Any) -> tuple[Callable[[Any], Any] | None, str | None]:
    """The scores before the link, and the link. The game checks that the two fit."""
    name = steps.class_name(model)
    if class_labels(model) is None:
        if _has_log_link(model):
            return lambda batch: np.log(model.predict(batch)), "log"
        has_link = "GradientBoosting" in name or name == "TweedieRegressor"
        return (model.predict, "identity") if has_link else (None, None)
    if name == "MLPClassifier":
        twin = copy.copy(model)
        twin.out_activation_ = "identity"
        separate = model.n_outputs_ > 1 and model.out_activation_ != "softmax"
        link = "separate logits" if separate else "logit"
        return lambda batch: twin.predict_proba(batch)[:, -twin.n_outputs_ :], link
    if name.endswith("NB"):
        return model.predict_joint_log_proba, "logit"
    if not hasattr(model, "decision_function"):
        return None, None
    link = "logit" if _decides_by_logits(model) else None
    return _one_score_a_class(model).decision_function, link


def _decides_by_logits(model: Any) -> bool:
    name = steps.class_name(model)
    if name == "GradientBoostingClassifier":
        return bool(model.loss == "log_loss")
    # Up to scikit-learn 1.7, `multi_class` could choose another link for so many classes.
    other_link = "multinomial" if len(model.classes_) == 2 else "ovr"
    settings = (getattr(model, "solver", None), getattr(model, "multi_class", None))
    return name in _LOGIT_DECISIONS and "liblinear" not in settings and other_link not in settings


def _has_log_link(model: Any) -> bool:
    if is_instance(model, "sklearn.linear_model", "TweedieRegressor"):
        return bool(model.link == "log" or (model.link == "auto" and model.power > 0))
    if is_instance(model, "sklearn.ensemble", "HistGradientBoostingRegressor"):
        return model.loss in ("poisson", "gamma")
    glms = ("PoissonRegressor", "GammaRegressor")
    is_glm = any(is_instance(model, "sklearn.linear_model", name) for name in glms)
    return is_glm or getattr(model, "out_activation_", None) == "exp"


def _pipeline(pipeline: Any, examples: Sequence[Any], describe_any: Describe) -> Estimator:
    before = steps.transformers(pipeline.steps[:-1])
    last = describe_any(pipeline[-1], () if before else examples)
    if not before:
        return last

    def transform(batch: Any) -> Any:
        for step in before:
            batch = step.transform(batch)
        return batch

    whole = after(transform, last)
    own = _fitted_on(before[0], whole.own)
    own = replace(
        own,
        categorical=tuple(steps.chain_codes(before, own.width or 0, last.own.categorical)),
        categories={},
        missing=steps.missing_marker(before[0]),
    )
    if last.own.forest and own.width:
        forest = partial(trees.behind, before, own.width, transform, last.own.forest)
        own = replace(own, forest=forest)
    return replace(whole, own=own)


def _parts(model: Any) -> Iterator[Any]:
    """The fitted estimators among a model's attributes, and in their lists and dictionaries."""
    waiting = list(getattr(model, "__dict__", {}).values())
    for value in waiting:  # which grows
        if isinstance(value, list | tuple | dict) and len(value) <= 10_000:
            held = value.values() if isinstance(value, dict) else value
            waiting += [item for item in held if hasattr(item, "fit") or _is_holder(item)]
        elif hasattr(value, "fit") and not isinstance(value, type):
            yield from [value] if _is_fitted(value) else ()
        elif _is_holder(value):
            waiting += vars(value).values()


def _is_holder(value: Any) -> bool:
    """Whether it is one of scikit-learn's own records, such as a calibrated fold."""
    return bool(steps.class_name(value)) and hasattr(value, "predict_proba")


def _is_fitted(model: Any) -> bool:
    return bool(getattr(model, "n_features_in_", 0) or getattr(model, "tree_count_", 0))


def _with_parts(
    model: Any, whole: Estimator, examples: Sequence[Any], describe_any: Describe
) -> Estimator:
    """A wrapper reads its columns as the estimators do to which it hands them."""
    own = whole.own
    subsets = getattr(model, "estimators_features_", None)  # of bagging
    coded, categories = set(own.categorical), dict(own.categories)
    for i, part in enumerate(_parts(model)):
        inner = _part_reading(part, examples, describe_any)
        if inner is None:
            continue
        places = _places(own, inner) if subsets is None else subsets[i % len(subsets)].tolist()
        own = replace(own, floor=own.floor or inner.floor)
        if places:
            coded.update(places[j] for j in inner.categorical)
            categories |= {places[j]: known for j, known in inner.categories.items()}
            own = replace(own, missing=own.missing if inner.missing is None else inner.missing)
    own = replace(own, categorical=tuple(sorted(coded)), categories=categories)
    whole = replace(whole, own=own)
    prepare = partial(boosters.with_categories, categories=categories)
    return after(prepare, whole) if categories else whole


def _part_reading(part: Any, examples: Sequence[Any], describe_any: Describe) -> Model | None:
    """None for a part that could not be explained alone."""
    if not hasattr(part, "predict"):
        return _fitted_on(part, Model(getattr(part, "transform", part.fit), type(part).__name__))
    try:
        return describe_any(part, examples).own
    except ValueError:
        return None


def _places(outer: Model, inner: Model) -> list[int]:
    """The wrapper's column for each of a part's, or none if the part was fitted on other data."""
    if outer.columns and inner.columns:
        place = {name.replace(" ", "_"): j for j, name in enumerate(outer.columns)}
        wanted = [name.replace(" ", "_") for name in inner.columns]
        return [place[name] for name in wanted] if set(wanted) <= set(place) else []
    return list(range(outer.width or 0)) if outer.width == inner.width else []


def _on_categories(
    method: Callable[[Any], Any], categories: boosters.Categories, batch: Any
) -> Any:
    return method(boosters.with_categories(batch, categories))


class _Echo:
    """Stands in for an estimator, and gives back what its methods are given."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.estimator, name)
        is_method = name in ("predict", "predict_proba", "decision_function")
        return (lambda batch, **options: (name, batch)) if is_method else found


def _delegate(model: Any) -> Any:
    """The estimator whose scores a wrapper hands on untouched, as a search does its best one.

    A copy of the wrapper is given a stand-in for the estimator, and a token in place of data.
    """
    if not is_instance(model, "sklearn.base", "MetaEstimatorMixin") and not _is_frozen(model):
        return None
    method = next(m for m in ("predict_proba", "decision_function", "predict") if hasattr(model, m))
    for name, part in vars(model).items():
        if not hasattr(part, method) or not _is_fitted(part):
            continue
        twin, token = object.__new__(type(model)), object()
        vars(twin).update(vars(model), **{name: _Echo(part)})
        try:
            echoed = getattr(twin, method)(token)
        except Exception:  # it looks at the data
            continue
        if isinstance(echoed, tuple) and echoed == (method, token):
            return part if class_labels(part) == class_labels(model) else None
    return None


def _is_frozen(model: Any) -> bool:
    return is_instance(model, "sklearn.frozen", "FrozenEstimator")

"""scikit-learn's estimators, Pipelines and wrappers, and any other object with their methods."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from harsanyi._core.checks import Option, OptionError
from harsanyi._core.lattice import Array
from harsanyi._models import frames
from harsanyi._models.estimators import VOTE_FLOOR, Estimator, class_labels
from harsanyi._models.libraries import sklearn_steps as steps
from harsanyi._models.libraries import sklearn_trees as trees
from harsanyi._models.models import MOST_CLASSES, Model, ask_about_whole_numbers, is_instance
from harsanyi._models.wrappers import is_fitted

Describe = Callable[[Any, Sequence[Any]], Estimator]  # of an estimator of any library

_LOGIT_DECISIONS = {"LogisticRegression", "LogisticRegressionCV", "HistGradientBoostingClassifier"}
_VOTERS = ("sklearn.tree", "sklearn.ensemble", "sklearn.neighbors")
_SUMS = ("sklearn.linear_model", "sklearn.neural_network")  # that predict their own last sum
_ENOUGH_ROWS = 20  # on which nothing but small whole numbers suggests classes


def describe(model: Any, examples: Sequence[Any], describe_any: Describe) -> Estimator:
    """Describe an estimator that no other library owns."""
    if steps.class_name(model) and hasattr(model, "fit"):
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(model)
    if steps.class_name(model) == "Pipeline":
        return _pipeline(model, examples, describe_any)
    raw, link = _raw_scores(model)
    described = replace(_by_own_method(model), raw=raw, link=link).changed(**_columns_of(model))
    if trees.is_tree_model(model):
        return described.changed(forest=partial(trees.forest, model, link))
    return _with_parts(model, described, examples, describe_any)


def handing_on(wrapper: Any, inner: Estimator) -> Estimator:
    """Describe a wrapper or a subclass that returns the scores of the `inner` estimator."""
    own = inner.own
    decide = getattr(wrapper, "predict", None) if own.decide else None
    if decide and (typed := _typed_categories(own)):
        decide = partial(_on_categories, decide, typed)
    untouched = getattr(wrapper, inner.method or "", own.untouched)
    return inner.changed(decide=decide, untouched=untouched)


def numbers_groups(model: Any) -> bool:
    """Tell whether its `predict` gives the numbers of clusters, or of classes but for 0 and 1."""
    if is_instance(model, "sklearn.pipeline", "Pipeline"):
        return numbers_groups(model[-1])
    classes = getattr(model, "classes_", None)
    if classes is not None and len(classes) and np.isscalar(classes[0]):
        return np.asarray(classes).dtype.kind in "iuf" and not set(classes) <= {0, 1}
    return hasattr(model, "fit_predict")  # of clusterers, mixtures and outlier detectors


@dataclass(frozen=True, eq=False, kw_only=True)
class _Undeclared(Model):
    """An object with `predict`, which does not say whether it classifies."""

    held_labels: tuple[Any, ...] = ()  # of the classifiers inside it

    def apparent_output(self, outputs: Array, batch_of: Callable[[], Any]) -> str:
        seen = np.unique(outputs).tolist()
        are_small = outputs.size >= _ENOUGH_ROWS and set(seen) <= set(range(MOST_CLASSES))
        if outputs.dtype.kind in "biu" or are_small or set(seen) <= set(self.held_labels):
            raise ask_about_whole_numbers(f"{self.name}.predict", seen)
        is_regressor = self.width is not None  # it keeps scikit-learn's conventions
        return "value" if is_regressor else super().apparent_output(outputs, batch_of)


def _by_own_method(model: Any) -> Estimator:
    """Choose the public method that gives an estimator's scores."""
    name, labels = type(model).__name__, class_labels(model)
    own = partial(
        Model,
        name=name,
        labels=labels,
        decide=getattr(model, "predict", None) if labels else None,
        floor=VOTE_FLOOR if _comes_from(model, _VOTERS) else None,
    )
    if hasattr(model, "predict_proba"):
        return Estimator(own(model.predict_proba, output="probabilities"), method="predict_proba")
    if labels and hasattr(model, "decision_function"):
        scorer = _one_score_a_class(model)
        method = "decision_function" if scorer is model else None
        return Estimator(own(scorer.decision_function, output="margins"), method=method)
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
    method = "decision_function" if hasattr(model, "decision_function") else "predict"
    if method != "predict" or is_instance(model, "sklearn.base", "RegressorMixin"):
        return Estimator(own(getattr(model, method), output="value"), method=method)
    held = [label for part in _parts(model) for label in np.ravel(getattr(part, "classes_", ()))]
    return Estimator(_Undeclared(model.predict, name, held_labels=tuple(held)), method=method)


def _comes_from(model: Any, modules: tuple[str, ...]) -> bool:
    return any(kind.__module__.startswith(modules) for kind in type(model).__mro__)


def _scores_pairs(model: Any) -> bool:
    is_pairwise = getattr(model, "decision_function_shape", "") == "ovo" and len(model.classes_) > 2
    return is_pairwise or any(map(_scores_pairs, _parts(model)))


def _one_score_a_class(model: Any) -> Any:
    """Set a copy of a support vector machine to score each class, and not each pair of them."""
    if any(map(_scores_pairs, _parts(model))):
        raise ValueError(
            f"{type(model).__name__} holds a machine that scores pairs of classes, and no class "
            'alone. Set its decision_function_shape to "ovr", which changes no prediction.'
        )
    if getattr(model, "decision_function_shape", "") != "ovo":
        return model
    twin = copy.copy(model)
    twin.decision_function_shape = "ovr"
    return twin


def _raw_scores(model: Any) -> tuple[Callable[[Any], Any] | None, str | None]:
    """Find the scores before the link, and the link. The check confirms that the two fit."""
    name = steps.class_name(model)
    if class_labels(model) is None:
        if _has_log_link(model):
            return lambda batch: np.log(model.predict(batch)), "log"
        is_sum = _comes_from(model, _SUMS) or trees.is_tree_model(model)
        is_regressor = is_sum and not hasattr(model, "decision_function")
        return (model.predict, "identity") if is_regressor else (None, None)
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
    decisions = _one_score_a_class(model).decision_function
    return decisions, "logit" if _decides_by_logits(model) else None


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


def _names_of(model: Any) -> dict[str, Any]:
    """Read the columns that an estimator says it was fitted on, as fields of `Model`."""
    names, width = getattr(model, "feature_names_in_", None), getattr(model, "n_features_in_", None)
    columns = None if names is None else tuple(map(str, names))
    return {"columns": columns, "width": width, "takes_frames": bool(columns) or not width}


def _columns_of(model: Any) -> dict[str, Any]:
    """Read an estimator's or a transformer's columns and their use, as fields of `Model`."""
    names = _names_of(model)
    return names | _as_fields(steps.column_use(model, names["width"] or 0))


def _as_fields(use: steps.ColumnUse) -> dict[str, Any]:
    return {field.name: getattr(use, field.name) for field in fields(use)}


def _pipeline(pipeline: Any, examples: Sequence[Any], describe_any: Describe) -> Estimator:
    before = steps.transformers(pipeline.steps[:-1])
    last = describe_any(pipeline[-1], () if before else examples)
    if not before:
        return last

    def transform(batch: Any) -> Any:
        for step in before:
            batch = step.transform(batch)
        return batch

    inner, names = last.own, _names_of(before[0])
    width = names["width"]
    use = steps.ColumnUse(inner.categorical, inner.categories, inner.rejecting, inner.dropped)
    forest = (
        inner.forest and width and partial(trees.behind, before, width, transform, inner.forest)
    )
    return last.behind(transform).changed(
        **names,
        **_as_fields(steps.chain_use(before, width or 0, use)),
        category_dtype=(),
        missing=steps.missing_marker(before[0]),
        forest=forest or None,
        untouched=getattr(
            pipeline, last.method or "", lambda raw: inner.run_untouched(transform(raw))
        ),
    )


def _parts(model: Any) -> Iterator[Any]:
    """Find the fitted estimators among a model's attributes, and in their lists and dicts."""
    waiting = list(getattr(model, "__dict__", {}).values())
    for value in waiting:  # which grows
        if isinstance(value, list | tuple | dict) and len(value) <= 10_000:
            held = value.values() if isinstance(value, dict) else value
            waiting += [item for item in held if hasattr(item, "fit") or _is_holder(item)]
        elif hasattr(value, "fit") and not isinstance(value, type):
            yield from [value] if is_fitted(value) else ()
        elif _is_holder(value):
            waiting += vars(value).values()


def _is_holder(value: Any) -> bool:
    """Tell whether it is one of scikit-learn's own records, such as a calibrated fold."""
    return bool(steps.class_name(value)) and hasattr(value, "predict_proba")


def _with_parts(
    model: Any, whole: Estimator, examples: Sequence[Any], describe_any: Describe
) -> Estimator:
    """Let a wrapper read its columns as the estimators do to which it hands them."""
    own = whole.own
    is_known = bool(steps.class_name(model))  # other wrappers may change or read any cell
    subsets = getattr(model, "estimators_features_", None)  # of bagging
    keeps_votes = is_known and steps.class_name(model) != "CalibratedClassifierCV"
    use = steps.ColumnUse(own.categorical, own.categories, own.rejecting)
    typed: dict[int, Sequence[Any]] = {}
    dropped: list[set[int]] = []  # by each part that takes the wrapper's columns
    for i, part in enumerate(_parts(model)):
        if (described := _described_part(part, examples, describe_any)) is None:
            dropped.append(set())
            continue
        inner = described.own
        if keeps_votes and described.raw is None:
            own = replace(own, floor=own.floor or inner.floor)
        if inner.columns and not own.columns and inner.width == own.width:
            own = replace(own, columns=inner.columns, takes_frames=True)
        places = _places(own, inner, examples)
        if subsets is not None:
            places = subsets[i % len(subsets)].tolist()
        if not places:
            continue
        own = replace(own, missing=own.missing if inner.missing is None else inner.missing)
        known = (inner.categories, inner.rejecting) if is_known else ()
        use = use.joined(steps.ColumnUse(inner.categorical, *known).at([(j,) for j in places]))
        dropped.append({places[j] for j in inner.dropped})
        if is_known:
            typed |= {places[j]: values for j, values in _typed_categories(inner).items()}
    if is_known and dropped and not getattr(model, "passthrough", False):
        use = replace(use, dropped=tuple(sorted(set.intersection(*dropped))))
    whole = replace(whole, own=own).changed(**_as_fields(use), category_dtype=tuple(sorted(typed)))
    return whole.behind(partial(frames.with_categories, categories=typed)) if typed else whole


def _described_part(part: Any, examples: Sequence[Any], describe_any: Describe) -> Estimator | None:
    """Describe a part of a wrapper, or give None if it could not be explained alone."""
    if not hasattr(part, "predict"):
        transform = getattr(part, "transform", part.fit)
        return Estimator(Model(transform, type(part).__name__, **_columns_of(part)))
    try:
        return describe_any(part, examples)
    except ValueError:
        return None


def _places(outer: Model, inner: Model, examples: Sequence[Any]) -> list[int]:
    """Find the wrapper's column for each of a part's, or none if that was fitted on other data.

    A wrapper that does not state its columns gets the background's, or else the row's.
    """
    data = next((example for example in reversed(examples) if example is not None), ())
    labels = outer.columns or (() if outer.width else tuple(map(str, frames.labels_of(data))))
    if labels and inner.columns:
        place = {name.replace(" ", "_"): j for j, name in enumerate(labels)}
        wanted = [name.replace(" ", "_") for name in inner.columns]
        return [place[name] for name in wanted] if set(wanted) <= set(place) else []
    width = outer.width or len(labels) or getattr(data, "shape", [0])[-1]
    return list(range(width)) if width == inner.width else []


def _typed_categories(model: Model) -> frames.Categories:
    return {column: model.categories[column] for column in model.category_dtype}


def _on_categories(method: Callable[[Any], Any], categories: frames.Categories, batch: Any) -> Any:
    return method(frames.with_categories(batch, categories))

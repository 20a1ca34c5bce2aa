"""Which method of an estimator or a Pipeline is read, and its link."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from harsanyi._core.checks import Option, OptionError
from harsanyi._models.estimators import VOTE_FLOOR, Estimator, after, class_labels
from harsanyi._models.libraries.sklearn import steps, trees, wrappers
from harsanyi._models.libraries.sklearn.wrappers import Describe
from harsanyi._models.models import Model, is_instance

_LOGIT_DECISIONS = {"LogisticRegression", "LogisticRegressionCV", "HistGradientBoostingClassifier"}
_VOTERS = ("sklearn.tree", "sklearn.ensemble", "sklearn.neighbors")


def describe(model: Any, examples: Sequence[Any], describe_any: Describe) -> Estimator:
    if steps.class_name(model) and hasattr(model, "fit"):
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(model)
    if steps.class_name(model) == "Pipeline":
        return _pipeline(model, examples, describe_any)
    own = wrappers.fitted_on(model, _own_method(model))
    if (delegate := wrappers.delegate_of(model)) is not None:
        inner = describe_any(delegate, examples)
        decide = own.decide and partial(wrappers.on_categories, own.decide, inner.own.categories)
        return replace(inner, own=replace(inner.own, decide=decide))
    raw, link = _raw_scores(model)
    if trees.is_tree_model(model):
        own = replace(own, forest=partial(trees.forest, model, link))
        return Estimator(own, raw, link)
    return wrappers.with_parts(model, Estimator(own, raw, link), examples, describe_any)


def numbers_groups(model: Any) -> bool:
    """Whether its `predict` gives the numbers of several classes, or of clusters."""
    if is_instance(model, "sklearn.pipeline", "Pipeline"):
        return numbers_groups(model[-1])
    classes = getattr(model, "classes_", None)
    has_many = classes is not None and len(classes) > 2 and np.isscalar(classes[0])
    return has_many or is_instance(model, "sklearn.base", "ClusterMixin")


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
    own = wrappers.fitted_on(before[0], whole.own)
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

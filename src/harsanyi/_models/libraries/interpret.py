"""interpret's explainable boosting machines, which add up tables before a link."""

from collections.abc import Sequence
from typing import Any

from harsanyi._models.estimators import Estimator, class_labels
from harsanyi._models.models import Model

_LINKS = {
    "identity": "identity",
    "log": "log",
    "logit": "logit",
    "mlogit": "logit",
    "vlogit": "separate logits",
}


def owns(model: Any) -> bool:
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    return "interpret" in packages and hasattr(model, "eval_terms")


def describe(model: Any, examples: Sequence[Any]) -> Estimator:
    if not hasattr(model, "term_features_"):
        raise ValueError(f"This {type(model).__name__} is not fitted yet. Call its fit first.")
    names, labels = tuple(map(str, model.feature_names_in_)), class_labels(model)
    is_named = names != tuple(f"feature_{j:04}" for j in range(len(names)))
    used = {column for term in model.term_features_ for column in term}
    # It holds every category as text, and reads any other as unseen.
    categories = {j: list(b[0]) for j, b in enumerate(model.bins_) if b and isinstance(b[0], dict)}
    method = "predict_proba" if labels else "predict"
    own = Model(
        getattr(model, method),
        type(model).__name__,
        "probabilities" if labels else "value",
        labels=labels,
        decide=model.predict if labels else None,
        columns=names if is_named else None,
        width=len(names),
        categorical=tuple(categories),
        categories=categories,
        dropped=tuple(j for j in range(len(names)) if j not in used),
    )

    def raw(batch: Any) -> Any:
        if labels:
            return model.decision_function(batch)
        return model.eval_terms(batch).sum(axis=1) + model.intercept_

    link = _LINKS.get(model.link_)
    return Estimator(own, raw if link else None, link, method=method)

"""scikit-learn, LightGBM and XGBoost models, read before their link function where possible.

Probabilities saturate: in float32 every logit above 17 gives the same 1.0.
"""

import copy
import json
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from harsanyi._inputs.models import Model, is_instance

_LOGIT_DECISIONS = {"LogisticRegression", "LogisticRegressionCV", "HistGradientBoostingClassifier"}
_ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
_VOTERS = ("sklearn.tree", "sklearn.ensemble", "sklearn.neighbors")
_VOTE_FLOOR = 1e-4  # a vote has few possible shares, so 0 is not far below the smallest


def adapt_estimator(model: Any, output: str | None) -> Model:
    if is_instance(model, "sklearn.base", "BaseEstimator") and hasattr(model, "fit"):
        _check_fitted(model)
    adapted = _adapt(model, output)
    classes = getattr(model, "classes_", None)
    if isinstance(classes, list) and classes and np.ndim(classes[0]):
        raise ValueError(
            f"{adapted.name} predicts {len(classes)} labels at once. Pass a function for one of "
            'them, such as lambda X: model.predict_proba(X)[0], with output="probabilities".'
        )
    return replace(adapted, labels=None if classes is None else tuple(np.asarray(classes).tolist()))


def _check_fitted(model: Any) -> None:
    from sklearn.utils.validation import check_is_fitted

    if type(model).__module__.startswith(("sklearn.", "lightgbm.", "xgboost.")):
        check_is_fitted(model)


def _adapt(model: Any, output: str | None) -> Model:
    model = getattr(model, "best_estimator_", model)
    if type(model).__name__ == "Pipeline" and _is_sklearn(model):
        return _pipeline(model, output)
    if is_instance(model, "lightgbm", "Booster") or is_instance(model, "lightgbm", "LGBMModel"):
        return _lightgbm(model, output)
    if is_instance(model, "xgboost", "Booster") or is_instance(model, "xgboost", "XGBModel"):
        return _xgboost(model, output)
    predict, kind = _method(model, output)
    floor = _VOTE_FLOOR if type(model).__module__.startswith(_VOTERS) else None
    own_rule = "Threshold" in type(model).__name__ or getattr(model, "probability", 0) is True
    decide = model.predict if own_rule else None
    return _fitted_on(model, Model(predict, type(model).__name__, kind, floor=floor, decide=decide))


def _is_sklearn(model: Any) -> bool:
    """False for subclasses, which may predict in another way."""
    return type(model).__module__.startswith("sklearn.")


def _fitted_on(model: Any, adapted: Model) -> Model:
    names, width = getattr(model, "feature_names_in_", None), getattr(model, "n_features_in_", None)
    columns = None if names is None else tuple(map(str, names))
    frames, codes = bool(columns) or not width, tuple(_code_columns(model, width or 0))
    return replace(adapted, columns=columns, width=width, takes_frames=frames, categorical=codes)


def _code_columns(step: Any, width: int) -> list[int]:
    """The columns, of `width`, that a fitted step reads as categories."""
    name = type(step).__name__
    if name in _ENCODERS:
        return list(range(width))
    if name == "Pipeline":
        steps = (part for _, part in step.steps if type(part).__name__ != "SimpleImputer")
        return _code_columns(next(steps, None), width)
    if name != "ColumnTransformer":
        flags = getattr(step, "is_categorical_", None)
        return [] if flags is None else np.flatnonzero(flags).tolist()
    found, names = [], list(getattr(step, "feature_names_in_", ()))
    for _, part, chosen in step.transformers_:
        if _code_columns(part, 1) and np.ndim(chosen) == 1 and len(chosen):
            places = [names.index(c) if isinstance(c, str) else c for c in chosen]
            found += np.arange(width)[places].tolist()
    return found


def _pipeline(pipeline: Any, output: str | None) -> Model:
    last = _adapt(pipeline[-1], output)
    steps = [step for _, step in pipeline.steps[:-1] if step not in (None, "passthrough")]

    def predict(batch: Any) -> Any:
        for step in steps:
            batch = step.transform(batch)
        return last.predict(batch)

    whole = replace(last, predict=predict, decide=pipeline.predict if last.decide else None)
    return _fitted_on(steps[0], whole) if steps else last


def _method(model: Any, output: str | None) -> tuple[Callable[[Any], Any], str | None]:
    """The method to call, and what it returns."""
    if output in (None, "logits") and (logits := _logits(model)):
        return logits, "logits"
    if hasattr(model, "predict_proba") and output != "logits":
        return model.predict_proba, "probability" if output == "value" else "probabilities"
    if hasattr(model, "decision_function") and hasattr(model, "classes_"):
        if output == "probabilities":
            raise ValueError(f"{type(model).__name__} gives no probabilities. Leave output out.")
        if len(model.classes_) > 2 and getattr(model, "decision_function_shape", "") == "ovo":
            model = copy.copy(model)
            model.decision_function_shape = "ovr"  # one score a class, not one a pair
        return model.decision_function, "logits" if output == "logits" else "margins"
    if hasattr(model, "classes_"):
        raise ValueError(
            f"{type(model).__name__} gives no {output or 'scores'}. Leave output out, or pass a "
            "function that returns a number for each row."
        )
    predict = getattr(model, "decision_function", None) or model.predict
    return predict, output or ("value" if hasattr(model, "n_features_in_") else None)


def _logits(model: Any) -> Callable[[Any], Any] | None:
    name = type(model).__name__ if _is_sklearn(model) else None
    if name == "MLPClassifier" and (model.n_outputs_ == 1 or model.out_activation_ == "softmax"):
        twin = copy.copy(model)
        twin.out_activation_ = "identity"
        return lambda batch: twin.predict_proba(batch)[:, -twin.n_outputs_ :]
    if name is not None and name.endswith("NB"):
        return model.predict_joint_log_proba  # type: ignore[no-any-return]
    if name == "GradientBoostingClassifier" and model.loss == "log_loss":
        return model.decision_function  # type: ignore[no-any-return]
    if name in _LOGIT_DECISIONS and getattr(model, "solver", None) != "liblinear":
        return model.decision_function  # type: ignore[no-any-return]
    return None


def _link(classifies: bool, has_logits: bool, output: str | None) -> str:
    if not classifies:
        return output or "value"
    if output == "value":
        return "probability"
    return output or ("logits" if has_logits else "probabilities")


def _lightgbm(model: Any, output: str | None) -> Model:
    booster = getattr(model, "booster_", model)
    objective = str(booster.params.get("objective", "")).split(" ")[0]
    plain = objective in ("binary", "multiclass", "softmax", "cross_entropy", "xentropy")
    styles = {booster.params.get(key) for key in ("boosting", "boosting_type", "boost")}
    averaged = styles & {"rf", "random_forest"}  # raw scores are then sums, not logits
    has_logits = plain and float(booster.params.get("sigmoid", 1)) == 1 and not averaged
    kind = _link(plain if booster is model else hasattr(model, "classes_"), has_logits, output)
    names = tuple(booster.feature_name())
    codes = booster.params.get("categorical_column") or booster.params.get(
        "categorical_feature", ()
    )
    named = names != tuple(f"Column_{i}" for i in range(len(names)))
    return Model(
        lambda batch: booster.predict(batch, raw_score=kind == "logits"),
        type(model).__name__,
        kind,
        columns=names if named else None,
        width=len(names),
        categorical=tuple(c for c in codes if isinstance(c, int)),
    )


def _xgboost(model: Any, output: str | None) -> Model:
    wrapped = hasattr(model, "get_booster")
    booster = model.get_booster() if wrapped else model
    learner = json.loads(booster.save_config())["learner"]
    objective = learner["objective"]["name"]
    plain = objective in ("binary:logistic", "binary:logitraw", "multi:softprob", "multi:softmax")
    one_label = int(learner["learner_model_param"].get("num_target", 1)) == 1
    kind = _link(hasattr(model, "classes_") if wrapped else plain, plain and one_label, output)

    def predict(batch: Any) -> Any:
        if not wrapped:
            matrix = sys.modules["xgboost"].DMatrix(batch, enable_categorical=True)
            return booster.predict(matrix, output_margin=kind == "logits")
        if kind in ("probabilities", "probability") and hasattr(model, "predict_proba"):
            return model.predict_proba(batch)
        return model.predict(batch, output_margin=kind == "logits")

    columns = tuple(booster.feature_names) if booster.feature_names else None
    codes = tuple(j for j, form in enumerate(booster.feature_types or ()) if form == "c")
    name, width = type(model).__name__, booster.num_features()
    return Model(predict, name, kind, columns=columns, width=width, categorical=codes)

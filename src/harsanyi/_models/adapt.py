"""Which adapter a user's model needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

from harsanyi._core.checks import one_of
from harsanyi._core.feedback import warn
from harsanyi._models.ensembles import Members
from harsanyi._models.estimators import Estimator
from harsanyi._models.models import Model, is_instance

_METHODS = ("predict", "predict_proba", "decision_function")
# Each has `owns(model)` and `describe(model, examples)`. Other estimators follow scikit-learn.
_LIBRARIES = ("xgboost", "lightgbm", "catboost", "onnx")


@dataclass(frozen=True, eq=False)
class Labelled:
    """A classifier that knows its classes by index only, with their names."""

    model: Any
    labels: tuple[Any, ...]


def adapt(
    model: Any,
    output: str | None = None,
    part: int | str | None = None,
    *,
    unit: str | None = None,
    examples: Sequence[Any] = (),
) -> Model:
    """The adapter for a torch module, an estimator or a function.

    Args:
        output: what the user says that it returns.
        part: which of the tensors that a torch module returns is explained.
        unit: the scale on which the user wants it explained.
        examples: the row and the background, which settle what a model's file leaves open.
    """
    one_of("output", output, (None, "logits", "probabilities", "value"))
    one_of("unit", unit, (None, "log-odds", "probability", "margin"))
    if isinstance(model, Labelled):
        adapted = adapt(model.model, output, part, unit=unit, examples=examples)
        return adapted.with_labels(model.labels)
    if isinstance(model, Members):
        return model.adapted(lambda one: adapt(one, output, part, unit=unit, examples=examples))
    if part is not None and not is_instance(model, "torch.nn", "Module"):
        raise TypeError(
            f"part chooses among what a torch module returns, but the model is a "
            f"{type(model).__name__}. Pass a function that returns only that part."
        )
    if isinstance(model, Model):
        adapted = replace(model, output=output) if output else model
    elif is_instance(model, "torch.nn", "Module"):
        from harsanyi._models.libraries.torch import adapt_module

        adapted = adapt_module(model, output, part)
    elif is_estimator(model):
        return describe(model, examples).reading(output, unit)
    elif callable(model):
        adapted = _adapt_function(model, output, examples)
    else:
        raise TypeError(
            f"The model is a {type(model).__name__}. Expected a scikit-learn, LightGBM, XGBoost or "
            "CatBoost model, a torch module, or a function from a batch of inputs to outputs."
        )
    return replace(adapted, unit=unit) if unit else adapted


def is_estimator(model: Any) -> bool:
    return any(hasattr(model, name) for name in _METHODS)


def describe(model: Any, examples: Sequence[Any] = ()) -> Estimator:
    """What its library says of an estimator."""
    from harsanyi._models.libraries import sklearn

    for name in _LIBRARIES:
        library = import_module(f"harsanyi._models.libraries.{name}")
        if library.owns(model):
            described: Estimator = library.describe(model, examples)
            return described
    return sklearn.describe(model, examples, describe)


def _adapt_function(function: Any, output: str | None, examples: Sequence[Any]) -> Model:
    name = getattr(function, "__name__", type(function).__name__)
    owner = getattr(function, "__self__", None)
    if name == "predict_proba" and hasattr(owner, "classes_") and output in (None, "probabilities"):
        return describe(owner, examples).own
    adapted = Model(function, name, output)
    return (
        _as_method(adapted, owner, examples) if name in _METHODS and owner is not None else adapted
    )


def _as_method(method: Model, owner: Any, examples: Sequence[Any]) -> Model:
    """An estimator's method reads its columns as the estimator does."""
    from harsanyi._models.libraries import sklearn

    if method.name == "predict" and sklearn.numbers_groups(owner):
        warn(
            f"{type(owner).__name__}.predict gives the numbers of classes or clusters, which are "
            "explained here as if they were quantities. Pass a classifier itself, or a function "
            "such as lambda X: model.predict(X) == 0."
        )
    try:
        own = describe(owner, examples).own
    except ValueError:  # it cannot be explained as a whole, though this method can
        return method
    if not own.categorical and own.missing is None:
        return method
    return replace(method, columns=own.columns, categorical=own.categorical, missing=own.missing)

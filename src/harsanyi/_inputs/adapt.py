"""Which adapter a user's model needs."""

from dataclasses import replace
from typing import Any

from harsanyi._core.checks import one_of
from harsanyi._inputs.models import Model, is_instance


def adapt(model: Any, output: str | None = None, part: int | str | None = None) -> Model:
    """The adapter for a torch module, an estimator or a function."""
    one_of("output", output, (None, "logits", "probabilities", "value"))
    if part is not None and not is_instance(model, "torch.nn", "Module"):
        raise TypeError(
            f"part chooses among what a torch module returns, but the model is a "
            f"{type(model).__name__}. Pass a function that returns only that part."
        )
    if isinstance(model, Model):
        adapted = model
    elif is_instance(model, "torch.nn", "Module"):
        from harsanyi._inputs.libraries.torch import adapt_module

        return adapt_module(model, output, part)
    elif any(hasattr(model, name) for name in ("predict", "predict_proba", "decision_function")):
        from harsanyi._inputs.estimators import adapt_estimator

        return adapt_estimator(model, output)
    elif callable(model):
        adapted = _adapt_function(model, output)
    else:
        raise TypeError(
            f"The model is a {type(model).__name__}. Expected a scikit-learn, LightGBM or XGBoost "
            "model, a torch module, or a function from a batch of inputs to outputs."
        )
    return replace(adapted, output=output) if output else adapted


def _adapt_function(function: Any, output: str | None) -> Model:
    name = getattr(function, "__name__", type(function).__name__)
    owner = getattr(function, "__self__", None)
    if name == "predict_proba" and hasattr(owner, "classes_") and output in (None, "probabilities"):
        return replace(adapt(owner, "probabilities"), predict=function)
    return Model(function, name)

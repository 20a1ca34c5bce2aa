"""Turns whatever a user passes as a model into a `Model`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import CodeType
from typing import Any

import numpy as np

from harsanyi._core.checks import Option, OptionError, one_of
from harsanyi._core.lattice import Array
from harsanyi._models.estimators import Estimator
from harsanyi._models.models import (
    MOST_CLASSES,
    Adaptable,
    Model,
    ask_about_whole_numbers,
    is_instance,
    several_inputs_error,
)
from harsanyi._models.wrappers import (
    METHODS,
    delegate,
    is_estimator,
    is_module,
    is_redefined,
    within_reach,
)


@dataclass(frozen=True, eq=False)
class Labelled(Adaptable):
    """A classifier that knows its classes by index only, with their names."""

    model: Any
    labels: tuple[Any, ...]

    def adapted(self, adapt: Callable[[Any], Model], examples: Sequence[Any]) -> Model:
        return adapt(self.model).with_labels(self.labels)


@dataclass(frozen=True, eq=False)
class _Function(Model):
    """Its one output is an amount, even a whole one, unless it may hand on a choice of classes."""

    def apparent_output(self, outputs: Array, batch_of: Callable[[], Any]) -> str:
        seen = np.unique(outputs).tolist()
        # Truth values, and floats that are all 0 or 1, have a mean: the share of the ones.
        is_share = outputs.dtype.kind not in "iu" and set(seen) <= {0, 1}
        may_be_classes = not is_share and all(float(number).is_integer() for number in seen)
        if may_be_classes and any(_may_choose(part, seen) for part in within_reach(self.predict)):
            raise ask_about_whole_numbers(self.name, seen)
        return super().apparent_output(outputs, batch_of)


def _may_choose(part: Any, seen: list[float]) -> bool:
    """Tell whether some code or model that a function uses may give these numbers as classes."""
    if isinstance(part, CodeType):
        return not {"argmax", "argmin"}.isdisjoint(part.co_names)
    if not is_estimator(part) or is_instance(part, "sklearn.base", "RegressorMixin"):
        return False
    classes = getattr(part, "classes_", None)
    if isinstance(classes, np.ndarray):
        return len(classes) > 2 and set(seen) <= {*classes.tolist(), *range(len(classes))}
    return set(seen) <= set(range(-1, MOST_CLASSES))


def adapt(
    model: Any,
    output: str | None = None,
    part: int | str | None = None,
    *,
    unit: str | None = None,
    examples: Sequence[Any] = (),
) -> Model:
    """Make the `Model` of a torch module, an estimator or a function.

    Args:
        output: what the user says that it returns.
        part: which of the tensors that a torch module returns is explained.
        unit: the scale on which the user wants it explained.
        examples: the row and the background, which settle what a model's file leaves open.
    """
    one_of("output", output, (None, "logits", "probabilities", "value"))
    one_of("unit", unit, (None, "log-odds", "probability", "margin", "prediction"))
    if isinstance(model, Adaptable):
        each = partial(adapt, output=output, part=part, unit=unit, examples=examples)
        return model.adapted(each, examples)
    if examples and _is_several_inputs(examples[0]):
        raise several_inputs_error(f"The input is a list of {len(examples[0])} arrays")
    if is_instance(model, "torch.export", "ExportedProgram"):
        model = model.module()
    if part is not None and not is_module(model):
        raise TypeError(
            f"part chooses among what a torch module returns, but the model is a "
            f"{type(model).__name__}. Pass a function that returns only that part."
        )
    if isinstance(model, Model):
        adapted = replace(model, output=output) if output else model
    elif is_module(model):
        from harsanyi._models.libraries.torch import adapt_module

        adapted = adapt_module(model, output, part)
    elif is_estimator(model):
        return describe(model, examples).reading(output, unit)
    elif callable(model):
        return _adapt_function(model, output, unit, examples)
    else:
        raise TypeError(
            f"The model is a {type(model).__name__}. Expected an estimator with predict or "
            "predict_proba, a torch module, or a function from a batch of inputs to outputs."
        )
    return replace(adapted, unit=unit) if unit else adapted


def describe(model: Any, examples: Sequence[Any] = ()) -> Estimator:
    """Find out what its library says of an estimator, through any wrapper or subclass."""
    from harsanyi._models.libraries import (
        catboost,
        interpret,
        lightgbm,
        onnx,
        sklearn,
        statsmodels,
        xgboost,
    )

    if hasattr(type(model), "__harsanyi_estimator__"):  # one of our own, such as a scorecard
        own: Estimator = model.__harsanyi_estimator__()
        return own
    if (inner := delegate(model)) is not None:
        seen = sklearn.handing_on(model, describe(inner, examples))
        return seen.changed(name=type(model).__name__) if isinstance(model, type(inner)) else seen
    libraries = (xgboost, lightgbm, catboost, onnx, statsmodels, interpret)
    if (library := next((one for one in libraries if one.owns(model)), None)) is None:
        described = sklearn.describe(model, examples, describe)
    else:
        described = library.describe(model, examples)
    return described.with_unknown_link() if is_redefined(model) else described


def _is_several_inputs(given: Any) -> bool:
    """Tell whether an input is a list of arrays that form no one array."""
    items = given if isinstance(given, list | tuple) else ()
    shapes = {tuple(getattr(item, "shape", ())) for item in items}
    return len(shapes) > 1 and () not in shapes


def _adapt_function(
    function: Any, output: str | None, unit: str | None, examples: Sequence[Any]
) -> Model:
    """Adapt a function. An estimator's method reads its columns as the estimator does."""
    name = getattr(function, "__name__", type(function).__name__)
    owner = getattr(function, "__self__", None)
    plain: Model = _Function(function, name, output, unit=unit)
    if owner is None or name not in METHODS:
        return plain
    if name == "predict" and output is None:
        _refuse_group_numbers(owner)
    try:
        estimator = describe(owner, examples)
    except ValueError:  # it cannot be explained as a whole, though this method can
        return plain
    own = estimator.own
    if name == "predict_proba" and own.labels and output in (None, "probabilities"):
        return estimator.reading("probabilities", unit)
    if name == "predict" and own.output is None:  # whose outputs may be class numbers
        plain = replace(own, predict=function, output=output, unit=unit)
    if not own.categorical and own.missing is None:
        return plain
    return replace(plain, columns=own.columns, categorical=own.categorical, missing=own.missing)


def _refuse_group_numbers(owner: Any) -> None:
    from harsanyi._models.libraries import sklearn

    if sklearn.numbers_groups(owner):
        raise OptionError(
            f"{type(owner).__name__}.predict gives the numbers of classes or clusters, which are "
            "no amounts. Pass a classifier itself, or a function such as "
            "lambda X: model.predict(X) == 0. If they are grades on a scale, pass ",
            *(Option("output", "value"), "."),
        )

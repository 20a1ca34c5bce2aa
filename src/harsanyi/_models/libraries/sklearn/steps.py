"""Where each column goes in scikit-learn's fitted transformers."""

import copy
import re
from collections.abc import Iterable, Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._models.models import is_instance

Sources = list[tuple[int, ...]]  # for each column that comes out, those that went into it

_ENCODERS = {"OneHotEncoder", "OrdinalEncoder", "TargetEncoder"}
# Steps that keep distinct values of a column distinct, so that a code stays a code.
_ONE_TO_ONE = {"MaxAbsScaler", "MinMaxScaler", "RobustScaler", "StandardScaler", "SimpleImputer"}
_COLUMN_BY_COLUMN = {
    *_ENCODERS,
    *_ONE_TO_ONE,
    "Binarizer",
    "KBinsDiscretizer",
    "MissingIndicator",
    "PowerTransformer",
    "QuantileTransformer",
    "SplineTransformer",
}


def class_name(model: Any) -> str:
    """Empty for other libraries' classes and for subclasses, which may work in another way."""
    return type(model).__name__ if type(model).__module__.startswith("sklearn.") else ""


def transformers(named: Iterable[tuple[str, Any]]) -> list[Any]:
    return [step for _, step in named if step is not None and not isinstance(step, str)]


def missing_marker(step: Any) -> float | None:
    """The number that an imputer takes for a missing value."""
    marker = getattr(step, "missing_values", None)
    return float(marker) if isinstance(marker, Real) and not np.isnan(float(marker)) else None


def sources(step: Any, width: int, *, codes: bool = False) -> Sources | None:
    """None unless the kind of step is known to work on each cell alone.

    With `codes`, it follows only columns whose values stay distinct, and others have no source.
    """
    name = class_name(step)
    if _is_identity(step):
        return [(j,) for j in range(width)]
    if name == "Pipeline":
        return chain_sources(transformers(step.steps), width, codes=codes)
    if name in ("ColumnTransformer", "FeatureUnion"):
        return _joined(step, width, codes)
    if name and is_instance(step, "sklearn.feature_selection", "SelectorMixin"):
        return [(j,) for j in step.get_support(indices=True).tolist()]
    if name not in _COLUMN_BY_COLUMN:
        # A function that is followed by an encoder most likely changes types only.
        return [(j,) for j in range(width)] if codes and name == "FunctionTransformer" else None
    found = _by_names(step, width)
    return [()] * len(found) if found and codes and name not in _ONE_TO_ONE else found


def chain_sources(steps: Sequence[Any], width: int, *, codes: bool = False) -> Sources | None:
    found: Sources = [(j,) for j in range(width)]
    for step in steps:
        last = sources(step, len(found), codes=codes)
        if last is None:
            return None
        found = [through(found, columns) for columns in last]
    return found


def through(earlier: Sources, columns: Iterable[int]) -> tuple[int, ...]:
    """The sources of some columns together."""
    return tuple(sorted({source for j in columns for source in earlier[j]}))


def _is_identity(step: Any) -> bool:
    """Whether each column stays in its place, and is changed cell by cell if at all."""
    if class_name(step) != "FunctionTransformer":
        return isinstance(step, str) and step == "passthrough"
    is_elementwise = isinstance(step.func, np.ufunc) and step.func.signature is None
    return step.func is None or (is_elementwise and not step.kw_args)


def _by_names(step: Any, width: int) -> Sources | None:
    """Each of these steps names an output after its input, so the inputs get marked names."""
    twin = copy.copy(step)
    vars(twin).pop("feature_names_in_", None)
    try:
        names = twin.get_feature_names_out([f"<{j}>" for j in range(width)])
    except ValueError:
        return None
    marks = [re.match(r"(?:missingindicator_)?<(\d+)>", name) for name in names]
    return [(int(mark[1]),) for mark in marks if mark] if all(marks) else None


def _branches(step: Any, width: int) -> Iterator[tuple[str, Any, list[int]]]:
    """The name, the transformer and the input columns of each branch that gives an output."""
    if class_name(step) == "FeatureUnion":
        listed = [(name, part, slice(None)) for name, part in step.transformer_list]
    else:
        listed = step.transformers_
    places = pd.Series(range(width), index=getattr(step, "feature_names_in_", None))
    for name, part, chosen in listed:
        keys = [chosen.start, chosen.stop] if isinstance(chosen, slice) else np.ravel(chosen)
        if not len(keys) or (isinstance(part, str) and part == "drop"):
            continue
        by_name = any(isinstance(key, str) for key in keys)
        picked = places.loc[chosen] if by_name else places.to_numpy()[chosen]
        if np.size(picked):
            yield name, part, np.ravel(picked).tolist()


def _joined(step: Any, width: int, codes: bool) -> Sources | None:
    joined: Sources = []
    for name, part, columns in _branches(step, width):
        found = sources(part, len(columns), codes=codes)
        if found is None and codes and hasattr(step, "output_indices_"):
            span = step.output_indices_[name]
            found = [()] * (span.stop - span.start)
        if found is None:
            return None
        joined += [tuple(columns[j] for j in output) for output in found]
    return joined


def code_columns(step: Any, width: int) -> list[int]:
    """The columns, of `width`, that a fitted step reads as categories."""
    name = type(step).__name__
    if name in _ENCODERS or name == "CategoricalNB":
        return list(range(width))
    if is_instance(step, "sklearn.pipeline", "Pipeline"):
        return chain_codes(transformers(step.steps), width, ())
    if class_name(step) in ("ColumnTransformer", "FeatureUnion"):
        branches = _branches(step, width)
        return sorted({own[j] for _, part, own in branches for j in code_columns(part, len(own))})
    flags = getattr(step, "is_categorical_", None)
    return [] if flags is None else np.flatnonzero(flags).tolist()


def chain_codes(steps: Sequence[Any], width: int, last: Sequence[int]) -> list[int]:
    """The columns that reach an encoder among the steps, or the code columns `last` after them."""
    coded: set[int] = set()
    found: Sources = [(j,) for j in range(width)]
    for step in steps:
        if getattr(step, "n_features_in_", len(found)) != len(found):
            return sorted(coded)
        coded.update(through(found, code_columns(step, len(found))))
        if hasattr(step, "fit_resample") or (step is steps[-1] and not last):
            continue  # a sampler acts in training only
        following = sources(step, len(found), codes=True)
        if following is None:
            return sorted(coded)
        found = [through(found, columns) for columns in following]
    return sorted({*coded, *through(found, [j for j in last if j < len(found)])})

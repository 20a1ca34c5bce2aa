"""Follows each column through scikit-learn's fitted transformers."""

import copy
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from harsanyi._models.models import is_instance

Sources = list[tuple[int, ...]]  # for each column that comes out, those that went into it
# Which columns are followed: those that change cell by cell, those whose distinct values stay
# distinct, or those whose values stay as they are.
Following = Literal["cells", "codes", "values"]

_BRANCHING = ("ColumnTransformer", "FeatureUnion")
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
_KEEPING = {"cells": _COLUMN_BY_COLUMN, "codes": _ONE_TO_ONE, "values": {"SimpleImputer"}}


@dataclass(frozen=True)
class ColumnUse:
    """How some columns are read. The fields are those of `Model`."""

    categorical: tuple[int, ...] = ()
    categories: Mapping[int, Sequence[Any]] = field(default_factory=dict)
    rejecting: tuple[int, ...] = ()
    dropped: tuple[int, ...] = ()

    def at(self, codes: Sources, values: Sources | None = None) -> "ColumnUse":
        """Trace the use of categories back to the sources of the columns' codes and values."""
        values = codes if values is None else values

        def back(earlier: Sources, columns: Iterable[int]) -> tuple[int, ...]:
            return through(earlier, [j for j in columns if j < len(earlier)])

        known = {i: own for j, own in self.categories.items() for i in back(values, [j])}
        return ColumnUse(back(codes, self.categorical), known, back(values, self.rejecting))

    def joined(self, other: "ColumnUse") -> "ColumnUse":
        """Add another reader's use of categories in the same columns."""
        categories = {**other.categories, **self.categories}
        for j in self.categories.keys() & other.categories.keys():
            both = [*self.categories[j], *other.categories[j]]
            categories[j] = pd.unique(pd.Series(both, dtype=object)).tolist()
        coded = tuple(sorted({*self.categorical, *other.categorical}))
        return ColumnUse(coded, categories, tuple(sorted({*self.rejecting, *other.rejecting})))


def class_name(model: Any) -> str:
    """Name a class of scikit-learn's own. Any other, even a subclass, may work in another way."""
    return type(model).__name__ if type(model).__module__.startswith("sklearn.") else ""


def transformers(named: Iterable[tuple[str, Any]]) -> list[Any]:
    return [step for _, step in named if step is not None and not isinstance(step, str)]


def missing_marker(step: Any) -> float | None:
    """Read the number that an imputer takes for a missing value."""
    marker = getattr(step, "missing_values", None)
    return float(marker) if isinstance(marker, Real) and not np.isnan(float(marker)) else None


def sources(step: Any, width: int, following: Following = "cells") -> Sources | None:
    """Find the sources of a step's columns, or None unless it works on each cell alone.

    A column that is not followed has no source.
    """
    name = class_name(step)
    if _is_identity(step):
        keeps = following != "values" or getattr(step, "func", None) is None
        return [(j,) if keeps else () for j in range(width)]
    if name == "Pipeline":
        return chain_sources(transformers(step.steps), width, following)
    if name in _BRANCHING:
        return _joined(step, width, following)
    if name and is_instance(step, "sklearn.feature_selection", "SelectorMixin"):
        return [(j,) for j in step.get_support(indices=True).tolist()]
    if name not in _COLUMN_BY_COLUMN:
        # A function that is followed by an encoder most likely changes types only.
        is_function = following == "codes" and name == "FunctionTransformer"
        return [(j,) for j in range(width)] if is_function else None
    found = _by_names(step, width)
    return [()] * len(found) if found and name not in _KEEPING[following] else found


def chain_sources(
    steps: Sequence[Any], width: int, following: Following = "cells"
) -> Sources | None:
    found: Sources = [(j,) for j in range(width)]
    for step in steps:
        last = sources(step, len(found), following)
        if last is None:
            return None
        found = [through(found, columns) for columns in last]
    return found


def through(earlier: Sources, columns: Iterable[int]) -> tuple[int, ...]:
    """Gather the sources of some columns."""
    return tuple(sorted({source for j in columns for source in earlier[j]}))


def _is_identity(step: Any) -> bool:
    """Tell whether each column stays in its place, and is changed cell by cell if at all."""
    if class_name(step) != "FunctionTransformer":
        return isinstance(step, str) and step == "passthrough"
    is_elementwise = isinstance(step.func, np.ufunc) and step.func.signature is None
    return step.func is None or (is_elementwise and not step.kw_args)


def _by_names(step: Any, width: int) -> Sources | None:
    """Find the sources by the names of a step's outputs, which it makes from marked ones."""
    twin = copy.copy(step)
    vars(twin).pop("feature_names_in_", None)
    try:
        names = twin.get_feature_names_out([f"<{j}>" for j in range(width)])
    except ValueError:
        return None
    marks = [re.match(r"(?:missingindicator_)?<(\d+)>", name) for name in names]
    return [(int(mark[1]),) for mark in marks if mark] if all(marks) else None


def _branches(step: Any, width: int) -> Iterator[tuple[str, Any, list[int]]]:
    """Yield the name, the transformer and the input columns of each branch with an output."""
    if class_name(step) == "FeatureUnion":
        listed = [(name, part, slice(None)) for name, part in step.transformer_list]
    else:
        listed = step.transformers_
    place = {name: j for j, name in enumerate(getattr(step, "feature_names_in_", ()))}
    for name, part, chosen in listed:
        keys = [chosen.start, chosen.stop] if isinstance(chosen, slice) else np.ravel(chosen)
        if not len(keys) or (isinstance(part, str) and part == "drop"):
            continue
        if not any(isinstance(key, str) for key in keys):
            picked = np.arange(width)[chosen]
        elif isinstance(chosen, slice):  # of names, which includes its end
            picked = np.arange(place.get(chosen.start, 0), place.get(chosen.stop, width - 1) + 1)
        else:
            picked = np.array([place[key] for key in keys])
        if np.size(picked):
            yield name, part, np.ravel(picked).tolist()


def _joined(step: Any, width: int, following: Following) -> Sources | None:
    joined: Sources = []
    for name, part, columns in _branches(step, width):
        found = sources(part, len(columns), following)
        if found is None and following != "cells" and hasattr(step, "output_indices_"):
            span = step.output_indices_[name]
            found = [()] * (span.stop - span.start)
        if found is None:
            return None
        joined += [tuple(columns[j] for j in output) for output in found]
    return joined


def column_use(step: Any, width: int) -> ColumnUse:
    """Find out how a fitted step reads its `width` columns."""
    every = tuple(range(width))
    if any(is_instance(step, "sklearn.preprocessing", name) for name in _ENCODERS):
        is_strict = getattr(step, "handle_unknown", None) == "error"
        known = {j: own.tolist() for j, own in enumerate(getattr(step, "categories_", ()))}
        return ColumnUse(every, known, every if is_strict else ())
    if is_instance(step, "sklearn.naive_bayes", "CategoricalNB"):
        return ColumnUse(every)
    if is_instance(step, "sklearn.pipeline", "Pipeline"):
        return chain_use(transformers(step.steps), width, ColumnUse())
    if class_name(step) in _BRANCHING:
        use, read = ColumnUse(), set()
        for _, part, own in _branches(step, width):
            branch = column_use(part, len(own))
            use = use.joined(branch.at([(j,) for j in own]))
            read |= {j for place, j in enumerate(own) if place not in branch.dropped}
        return replace(use, dropped=tuple(j for j in every if j not in read))
    if (flags := getattr(step, "is_categorical_", None)) is None:
        return ColumnUse()
    coded = np.flatnonzero(flags).tolist()  # of histogram boosting, which encodes them itself
    encoders = getattr(vars(step).get("_preprocessor"), "named_transformers_", {})
    lists = getattr(encoders.get("encoder"), "categories_", ())
    return ColumnUse(tuple(coded), {j: own.tolist() for j, own in zip(coded, lists, strict=False)})


def chain_use(steps: Sequence[Any], width: int, last: ColumnUse) -> ColumnUse:
    """Find out how a chain of steps reads its columns, given the use that follows the chain."""
    steps = [step for step in steps if not hasattr(step, "fit_resample")]  # they act in training
    if not steps:
        return last
    first, *rest = steps
    own, codes = column_use(first, width), sources(first, width, "codes")
    if codes is None or (rest and getattr(rest[0], "n_features_in_", len(codes)) != len(codes)):
        return own
    later = chain_use(rest, len(codes), last)
    use = own.joined(later.at(codes, sources(first, width, "values") or []))
    if isinstance(marker := getattr(first, "missing_values", None), str):  # an imputer knows it
        use = use.joined(ColumnUse(categories={j: [marker] for j in use.categories}))
    if (cells := sources(first, width)) is None:
        return replace(use, dropped=own.dropped)
    read = through(cells, [j for j in range(len(cells)) if j not in later.dropped])
    return replace(use, dropped=tuple(j for j in range(width) if j not in read))

"""The index of the user's data, as plain values that a shard can hold."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import pandas as pd

from harsanyi._core.subject import Scalar, scalar, scalars

Levels = tuple[tuple[Scalar, ...], ...]
_DATES = "date"


@dataclass(frozen=True)
class IndexForm:
    """Field names are keys in stored runs: add fields with defaults, and rename none."""

    names: tuple[Scalar, ...]  # one a level
    dtypes: tuple[str, ...] = field(compare=False)  # which a newer pandas may name otherwise
    digest: str  # of the labels

    def index(self, levels: Sequence[Sequence[Scalar]]) -> pd.Index:
        parts = [_typed(*part) for part in zip(levels, self.dtypes, self.names, strict=True)]
        return parts[0] if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)


def form_of(index: pd.Index) -> IndexForm:
    dtypes = tuple(map(_dtype, _levels(index)))
    digest = hashlib.sha256(ascii(plain_levels(index)).encode()).hexdigest()[:16]
    return IndexForm(tuple(map(scalar, index.names)), dtypes, digest)


def plain_levels(index: pd.Index) -> Levels:
    """Times become whole numbers, which pandas reads back under their dtype."""
    levels = (level.asi8 if level.dtype.kind in "mM" else level for level in _levels(index))
    return tuple(scalars(level.tolist()) for level in levels)


def _levels(index: pd.Index) -> list[pd.Index]:
    return [index.get_level_values(level) for level in range(index.nlevels)]


def _dtype(level: pd.Index) -> str:
    """Python's dates, as from `times.dt.date`, have no dtype of their own."""
    return _DATES if level.inferred_type == "date" else str(level.dtype)


def _typed(labels: Sequence[Scalar], dtype: str, name: Scalar) -> pd.Index:
    with suppress(TypeError, ValueError):  # intervals and the like stay text
        if dtype == _DATES:
            return pd.Index(pd.DatetimeIndex(labels).date, name=name)
        return pd.Index(labels, dtype=dtype, name=name)
    return pd.Index(labels, name=name)

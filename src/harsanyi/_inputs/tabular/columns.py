"""What the caller asked for, how columns make up variables, and their statistics."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._inputs.models import is_instance


@dataclass(frozen=True)
class Request:
    """The arguments of `tabular` that describe the input."""

    row: Any
    background: Any
    baseline: Any
    groups: Mapping[str, Iterable[Hashable]]
    categorical: Iterable[Hashable]
    names: tuple[str, ...] | None
    tau: float | None
    overshoot: bool

    @property
    def has_scalar_baseline(self) -> bool:
        return np.isscalar(self.baseline) or getattr(self.baseline, "shape", None) == ()


def is_labelled(data: object) -> bool:
    return isinstance(data, Mapping) or is_instance(data, "pandas", "DataFrame") or is_series(data)


def is_series(data: object) -> bool:
    return is_instance(data, "pandas", "Series")


def is_sparse(data: object) -> bool:
    return any(is_instance(data, "scipy.sparse", name) for name in ("spmatrix", "sparray"))


def one_row(data: Any, role: str) -> Array:
    """Unlabelled data as a vector."""
    if is_sparse(data) and (data.ndim == 1 or data.shape[0] == 1):
        data = data.toarray()
    if isinstance(data, list | tuple) and np.asarray(data).dtype.kind == "U":
        data = np.array(data, dtype=object)  # or the numbers among the words would become text
    row = data if is_sparse(data) else checks.as_array(data)
    if row.ndim == 1 or (row.ndim == 2 and row.shape[0] == 1):
        return np.array(row).reshape(-1)
    raise several_rows(role, row.shape)


def several_rows(role: str, shape: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"The {role} must be one row, but has shape {shape}. Pick one, as in X[0] or X.iloc[0]; "
        "explain_many serves whole data sets."
    )


def check_width(role: str, width: int | None, expected: int) -> None:
    if width is not None and width != expected:
        raise ValueError(f"The {role} has {width} columns, but the row has {expected}.")


def locate(wanted: Iterable[Hashable], columns: Sequence[str], role: str) -> list[int]:
    """The positions of columns that are given by name, by position, or as one flag a column."""
    found, given = [], [wanted] if isinstance(wanted, str | Integral) else list(wanted)
    if given and all(isinstance(flag, bool | np.bool_) for flag in given):
        check_width(f"list of flags in {role}", len(given), len(columns))
        return [j for j, flag in enumerate(given) if flag]
    for column in given:
        if isinstance(column, Integral) and str(column) in columns:  # a frame's own number
            found.append(columns.index(str(column)))
        elif isinstance(column, Integral) and 0 <= int(column) < len(columns):
            found.append(int(column))
        elif str(column) in columns:
            found.append(columns.index(str(column)))
        else:
            raise ValueError(
                f"{role} has {column!r}, which is no column. The columns are "
                f"{checks.listing(columns)}."
            )
    return found


def variables(
    columns: Sequence[str], groups: Mapping[str, Iterable[Hashable]]
) -> tuple[tuple[str, ...], Array]:
    """The variables' names, in the order of their first columns, and each column's variable."""
    if not isinstance(groups, Mapping):
        raise TypeError(f'groups must map names to columns, as in {{"size": [0, 1]}}: {groups!r}.')
    group_of: dict[int, str] = {}
    for name, members in groups.items():
        if not (positions := locate(members, columns, f"The group {name!r}")):
            raise ValueError(f"The group {name!r} has no columns. Give it some, or remove it.")
        for position in positions:
            if group_of.setdefault(position, name) != name:
                raise ValueError(
                    f"The column {columns[position]!r} is in both {group_of[position]!r} and "
                    f"{name!r}. Keep it in one group."
                )
    index: dict[tuple[bool, str], int] = {}
    keys = [(j in group_of, group_of.get(j, column)) for j, column in enumerate(columns)]
    owner = np.array([index.setdefault(key, len(index)) for key in keys], dtype=np.intp)
    return checks.unique_names(name for _, name in index), owner


def grouped(owner: Array) -> list[Array]:
    """The columns of each variable that has several."""
    return [np.flatnonzero(owner == i) for i in np.flatnonzero(np.bincount(owner) > 1)]


def moments(data: Any) -> tuple[Floats, Floats]:
    """The mean and standard deviation of each column, leaving NaN out."""
    count = data.shape[0]
    data = data.astype(np.float64)
    mean = np.ones(count) @ data / count
    if is_sparse(data):
        return mean, np.sqrt(np.maximum(np.ones(count) @ data.power(2) / count - mean**2, 0))
    if np.isfinite(mean).all():
        data -= mean
        return mean, np.sqrt(np.einsum("ij,ij->j", data, data) / count)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # an empty column
        return np.nanmean(data, axis=0), np.nanstd(data, axis=0)


def indicators(block: Array) -> Masks:
    """Which of a group's columns spell a code: several of zeros and ones, or one-hot if scaled."""
    if (binary := np.isin(block, (0, 1)).all(axis=0)).sum() > 1:
        return np.asarray(binary)
    low, high = block.min(axis=0), block.max(axis=0)
    hot = (block == high) & (high > low)
    one_hot = len(block) > 2 and (hot | (block == low)).all() and hot.sum(axis=1).max() == 1
    return np.full(block.shape[1], one_hot)


def code_sets(owner: Array, movable: Masks) -> list[Array]:
    """Each variable's categorical columns, whose baseline must come from one and the same row."""
    return [np.flatnonzero((owner == i) & ~movable) for i in np.unique(owner[~movable])]

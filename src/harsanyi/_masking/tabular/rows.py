"""Rows of a table in any storage, and the layout that reads a user's data into them."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from harsanyi._core.lattice import Array, Floats, Masks, Positions
from harsanyi._core.subject import Scalar, Subject
from harsanyi._masking.maskers import ArrayMasker, tensor_like
from harsanyi._masking.tabular.variables import Variables


class Rows(ABC):
    """Some rows, with the model's columns in the model's order."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: Array | slice) -> Self: ...

    @abstractmethod
    def cells(self, row: int) -> Array:
        """One row as a vector."""

    @abstractmethod
    def column(self, column: int) -> Array:
        """One column, as NumPy's numbers or as objects."""

    @abstractmethod
    def numbers(self, columns: Array) -> Any:
        """Numeric columns as a new float64 matrix, with NaN for what is missing. May be sparse."""

    @abstractmethod
    def commonest(self, columns: Array, among: Masks) -> Array:
        """The cells that some columns most often hold together, `among` some rows."""

    @abstractmethod
    def batch(self) -> Any:
        """A fresh batch of all rows, in the form that the model takes."""

    @abstractmethod
    def mixed(self, present: Masks, donors: Array) -> Any:
        """A batch whose row i is the last row where `present[i]`, and elsewhere `donors[i]`."""


@dataclass(frozen=True, eq=False)
class Layout(ABC):
    """The columns that a model gets, and their form."""

    columns: tuple[str, ...]
    numeric: Masks  # which hold numbers that admit values between
    countable: Masks  # which hold numbers or booleans

    @property
    def keys(self) -> tuple[str, ...]:
        """What the columns are called in the user's data, which `names=` does not change."""
        return self.columns

    @abstractmethod
    def row(self, data: Any, role: str) -> Array:
        """One row of the user's as a vector of cells."""

    @abstractmethod
    def rows(self, data: Any, role: str) -> Rows:
        """A table of the user's."""

    @abstractmethod
    def vector(self, numbers: Floats) -> Array:
        """A row of numbers, in a vector that can hold any cell of this table."""

    @abstractmethod
    def pool(self, donors: Rows, point: Array) -> Rows:
        """`donors` and then `point`, in dtypes that hold both."""

    @abstractmethod
    def masker(
        self, point: Array, baseline: Array, variables: Variables, movable: Masks, scale: Any
    ) -> "RowMasker":
        """The masker of one row against one baseline row."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RowMasker(ArrayMasker):
    variables: Variables
    like: Any = None  # a tensor or sparse matrix, whose form the batches take

    def __call__(self, masks: Masks) -> Any:
        return in_form(super().__call__(masks), self.like)

    def cells(self) -> tuple[list[Any], list[Any]]:
        """Each column's value in the row, and in the baseline."""
        return self.point.tolist(), self.baseline.tolist()

    def same(self) -> list[bool]:
        """For each column, whether no model can tell the row's value from the baseline's."""
        if self.point.dtype == object:
            return list(map(same_cell, *self.cells()))
        both_missing = np.isnan(self.point) & np.isnan(self.baseline)
        return list((self.point == self.baseline) | both_missing)

    def null(self) -> Positions:
        if not any(same := self.same()):
            return ()
        members = self.variables.members
        return tuple(i for i, columns in enumerate(members) if all(same[j] for j in columns))

    def describe(self, subject: Subject) -> Subject:
        values, baselines = map(self.variables.values, self.cells())
        baselines = tuple(map(_shown, baselines, values))
        return replace(subject, values=values, baselines=baselines, null=self.null())


def _shown(baseline: Scalar, value: Scalar) -> Scalar:
    """The mean of a standardised column is shown as 0, and not as its rounding error."""
    if isinstance(baseline, float) and isinstance(value, float):
        return 0.0 if abs(baseline) < 1e-7 * min(abs(value), 1.0) else baseline
    return baseline


def in_form(batch: Array, like: Any) -> Any:
    """An array as it is, or as a sparse matrix or tensor `like` another."""
    if like is None:
        return batch
    return type(like)(batch) if hasattr(like, "tocsr") else tensor_like(batch, like)


def value_codes(rows: Rows, columns: list[int]) -> Array:
    """A number from 0 up for each row, equal where rows hold the same cells in those columns."""
    codes = _codes(rows.column(columns[0]))
    for column in columns[1:]:
        codes = _codes(codes * len(rows) + _codes(rows.column(column)))
    return codes


def _codes(cells: Array) -> Array:
    if cells.dtype != object:
        return np.unique(cells, return_inverse=True)[1]
    seen: dict[Hashable, int] = {}
    return np.array([seen.setdefault(_key(cell), len(seen)) for cell in cells])


def same_cell(first: Any, second: Any) -> bool:
    return _key(first) == _key(second)


def _key(cell: Any) -> Hashable:
    """Equal for cells that no model can tell apart."""
    if isinstance(cell, float | np.floating) and np.isnan(cell):
        return "NaN"
    return (type(cell), cell) if isinstance(cell, Hashable) else id(cell)

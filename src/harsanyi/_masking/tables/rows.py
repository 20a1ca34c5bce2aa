"""Rows of a table in any storage, and the layout that reads a user's data into them.

This file also holds the storage of arrays, tensors and sparse matrices, which needs NumPy alone.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from harsanyi._core import checks
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._masking.maskers import common_dtype, form_of
from harsanyi._models.models import is_instance


class Rows(ABC):
    """Some rows, with the model's columns in the model's order."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, positions: Array | Sequence[int] | slice) -> Self:
        """Return the rows at some positions."""

    @abstractmethod
    def stacked(self, other: "Rows") -> Self:
        """Return these rows and then the `other` ones, in dtypes that hold both."""

    @abstractmethod
    def cells(self, position: int) -> list[Any]:
        """Return one row's cells."""

    def cell(self, position: int, column: int) -> Any:
        return self.cells(position)[column]

    @abstractmethod
    def column(self, column: int) -> Array:
        """Return one column, as NumPy's numbers or as objects."""

    @abstractmethod
    def numbers(self, columns: Array) -> Any:
        """Return numeric columns as a new float64 matrix, with NaN for gaps. It may be sparse."""

    @abstractmethod
    def batch(self) -> Any:
        """Return a fresh batch of all rows, in the form that the model takes."""

    @abstractmethod
    def mixed(self, present: Masks, own: Array | int, other: Array) -> Any:
        """Return a batch whose row i is row `own[i]` where `present[i]`, else row `other[i]`."""

    @property
    @abstractmethod
    def block(self) -> "ArrayRows | None":
        """The same rows in one array, if the model's batches can be made from one."""

    def varies(self) -> Masks:
        """Flag the columns in which the rows differ."""
        assert self.block is not None
        data = dense(self.block.data)
        same = (data == data[0]) | (np.isnan(data) & np.isnan(data[0]))
        return np.asarray(~same.all(axis=0))

    def is_missing(self, column: int) -> Masks:
        """Flag the rows that have no value in a column."""
        return np.asarray(np.isnan(self.column(column)))

    def codes(self, columns: Sequence[int]) -> Array:
        """Number the rows from 0, alike where no model can tell their cells in `columns` apart."""
        codes = self._codes(columns[0])
        for column in columns[1:]:
            codes = ranks(codes * len(self) + self._codes(column))
        return codes

    def _codes(self, column: int) -> Array:
        return ranks(self.column(column))

    def commonest(self, columns: Sequence[int], among: Masks) -> int:
        """Find a row with the cells that `columns` most often hold together, `among` some rows."""
        codes = self.codes(columns)
        return int(np.argmax(codes == np.bincount(codes[among]).argmax()))


@dataclass(frozen=True, eq=False)
class Layout(ABC):
    """The columns that a model gets, and their form."""

    columns: tuple[str, ...]
    keys: tuple[str, ...]  # their names in the user's data, which `names=` does not change
    numeric: Masks  # which hold numbers that admit values between
    countable: Masks  # which hold numbers or booleans

    @abstractmethod
    def row(self, data: Any, role: str) -> Rows:
        """Read one row of the user's, or a list of cells."""

    @abstractmethod
    def rows(self, data: Any, role: str) -> Rows:
        """Read a table of the user's."""

    @abstractmethod
    def untouched(self, data: Any, positions: Array) -> Any:
        """Return some rows of a user's table as they are, or None if they make no batch."""

    def untouched_row(self, data: Any, row: Rows) -> Any:
        """Return a user's row as a batch of one. Lone cells have no dtypes, and get `row`'s."""
        axes = len(getattr(data, "shape", ()))
        if axes == 0 or (axes == 1 and is_labelled(data)):
            return row.batch()
        return self.untouched(data if axes == 2 else data.reshape(1, -1), np.arange(1))

    def with_numbers(self, row: Rows, columns: Array, numbers: Floats) -> Rows:
        """Return one row with other numbers in some columns."""
        cells = row.cells(0)
        for column, number in zip(columns.tolist(), numbers.tolist(), strict=True):
            cells[column] = number
        return self.row(cells, "row")

    def categories(self, column: int) -> list[Any] | None:
        """Return the categories that a column's dtype declares, in their order."""
        return None


@dataclass(frozen=True, eq=False)
class ArrayRows(Rows):
    data: Any  # an array, or a CSR matrix
    form: Callable[[Any], Any]  # makes the model's batch of a matrix, which it need not copy
    sparse: bool = False  # whether that batch is sparse

    def __len__(self) -> int:
        return int(self.data.shape[0])

    def take(self, positions: Array | Sequence[int] | slice) -> Self:
        return replace(self, data=self.data[positions])

    def stacked(self, other: Rows) -> Self:
        """The result is dense, and has the dtype of the `other` rows where that holds all."""
        assert isinstance(other, ArrayRows)
        first, last = dense(self.data), dense(other.data)
        dtype = common_dtype(last, first)
        return replace(self, data=np.vstack([first.astype(dtype), last.astype(dtype)]))

    def cells(self, position: int) -> list[Any]:
        return list(dense(self.data[[position]])[0].tolist())

    def column(self, column: int) -> Array:
        return dense(self.data[:, [column]])[:, 0]

    def numbers(self, columns: Array) -> Any:
        whole = np.array_equal(columns, np.arange(self.data.shape[1]))
        return (self.data if whole else self.data[:, columns]).astype(np.float64)

    def batch(self) -> Any:
        return self.form((self.data if self.sparse else dense(self.data)).copy())

    def mixed(self, present: Masks, own: Array | int, other: Array) -> Any:
        return self.form(np.where(present, self._dense_rows(own), self._dense_rows(other)))

    @property
    def block(self) -> "ArrayRows":
        return self

    def _dense_rows(self, positions: Array | int) -> Array:
        if is_sparse(self.data):
            return dense(self.data[np.atleast_1d(positions)])
        return np.asarray(self.data.take(positions, axis=0))


@dataclass(frozen=True, eq=False)
class ArrayLayout(Layout):
    form: Callable[[Any], Any]
    sparse: bool  # whether the model gets sparse matrices

    def row(self, data: Any, role: str) -> Rows:
        row = one_row(data, role)
        check_width(role, len(row), len(self.columns))
        if row.dtype.kind not in "biuf":
            raise TypeError(
                f"The row holds numbers, but the {role} holds {checks.listing(row[:1])}. Pass a "
                "number or a row; for the mean of some data, pass it as background=."
            )
        return ArrayRows(row[None], self.form, self.sparse)

    def rows(self, data: Any, role: str) -> Rows:
        width = len(self.columns)
        matrix = data.tocsr() if is_sparse(data) else checks.as_array(data)
        if matrix.ndim == 1:
            matrix = matrix.reshape(1, -1) if width > 1 and matrix.size else matrix.reshape(-1, 1)
        if matrix.ndim != 2 or not matrix.shape[0] or matrix.dtype.kind not in "biuf":
            raise ValueError(
                f"The {role} must be numbers of shape (rows, {width}) with at least one row, but "
                f"has shape {matrix.shape} and dtype {matrix.dtype}."
            )
        check_width(role, matrix.shape[1], width)
        return ArrayRows(matrix, self.form, self.sparse)

    def untouched(self, data: Any, positions: Array) -> Any:
        """A function may answer another form than the row's in another way."""
        is_tensor, takes_tensors = (
            hasattr(data, "detach"),
            self.form is not np.asarray and not self.sparse,
        )
        is_alike = (is_sparse(data), is_tensor) == (self.sparse, takes_tensors)
        return unlabelled_rows(data, positions) if is_alike else None

    def with_numbers(self, row: Rows, columns: Array, numbers: Floats) -> Rows:
        assert isinstance(row, ArrayRows)
        own = dense(row.data)
        cells = own.astype(own.dtype if own.dtype.kind == "f" else np.float64)
        cells[0, columns] = numbers
        return replace(row, data=cells)


def array_layout(row: Any, names: tuple[str, ...] | None) -> ArrayLayout:
    """Make the layout in which a model gets batches in the form of a `row` of numbers."""
    point = one_row(row, "row")
    columns = names or tuple(f"x{j}" for j in range(len(point)))
    check_width("list of names", len(columns), len(point))
    form = type(row.reshape(1, -1).tocsr()) if is_sparse(row) else form_of(row)
    numeric, countable = np.full(len(point), point.dtype != bool), np.ones(len(point), dtype=bool)
    return ArrayLayout(columns, columns, numeric, countable, form, is_sparse(row))


def unlabelled_rows(data: Any, positions: Array) -> Any:
    """Take rows of an array, a tensor or a sparse matrix. Other data gives None."""
    if len(getattr(data, "shape", ())) != 2:
        return None
    return data.tocsr()[positions] if is_sparse(data) else data[positions]


def ranks(values: Array) -> Array:
    """Number the distinct values from 0 in rising order, with NaN as one value."""
    return np.unique(values, return_inverse=True)[1]


def is_sparse(data: object) -> bool:
    return any(is_instance(data, "scipy.sparse", name) for name in ("spmatrix", "sparray"))


def dense(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if is_sparse(matrix) else matrix)


def is_labelled(data: object) -> bool:
    """Tell whether data names its columns, as frames, a Series and a dict do."""
    return hasattr(data, "collect_schema") or (hasattr(data, "keys") and not is_sparse(data))


def is_records(data: object) -> bool:
    """Tell whether data is a list of rows that name their columns."""
    return isinstance(data, list) and any(map(is_labelled, data[:1]))


def one_row(data: Any, role: str) -> Array:
    """Read a row without labels as a vector."""
    if is_sparse(data) and (data.ndim == 1 or data.shape[0] == 1):
        data = data.toarray()
    if isinstance(data, list | tuple) and np.asarray(data).dtype.kind == "U":
        data = np.array(data, dtype=object)  # or the numbers among the words would become text
    row = data if is_sparse(data) else checks.as_array(data)
    if row.ndim == 1 or (row.ndim == 2 and row.shape[0] == 1):
        return np.array(row).reshape(-1)
    raise not_one_row(role, row.shape)


def not_one_row(role: str, shape: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"The {role} must be one row, but has shape {shape}. Pick one, as in X[0] or X.iloc[0]; "
        "explain_many serves whole data sets."
    )


def check_width(role: str, width: int | None, expected: int) -> None:
    if width is not None and width != expected:
        raise ValueError(f"The {role} has {width} columns, but the row has {expected}.")

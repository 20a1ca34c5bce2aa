"""Rows without column labels: arrays, tensors and sparse matrices. This path needs NumPy alone."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from harsanyi._core import checks
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._masking.tabular.request import check_width, is_sparse, one_row
from harsanyi._masking.tabular.rows import Layout, RowMasker, Rows, in_form
from harsanyi._masking.tabular.variables import Variables

_WIDE = 20  # in a sparse row past this width, columns at their baseline are no variables


@dataclass(frozen=True, eq=False)
class ArrayRows(Rows):
    data: Any  # an array, or a CSR matrix
    like: Any = None  # a tensor or sparse matrix, whose form the batches take

    def __len__(self) -> int:
        return int(self.data.shape[0])

    def take(self, rows: Array | slice) -> Self:
        return replace(self, data=self.data[rows])

    def cells(self, row: int) -> Array:
        return np.asarray(dense(self.data[[row]])[0])

    def column(self, column: int) -> Array:
        return dense(self.data[:, [column]])[:, 0]

    def numbers(self, columns: Array) -> Any:
        whole = len(columns) == self.data.shape[1]
        return (self.data if whole else self.data[:, columns]).astype(np.float64)

    def commonest(self, columns: Array, among: Masks) -> Array:
        rows, counts = np.unique(dense(self.data[:, columns])[among], axis=0, return_counts=True)
        return np.asarray(rows[counts.argmax()])

    def batch(self) -> Any:
        if is_sparse(self.like):
            return type(self.like)(self.data, copy=True)
        return in_form(dense(self.data).copy(), self.like)

    def mixed(self, present: Masks, donors: Array) -> Any:
        batch = np.where(present, self.data[-1], self.data.take(donors, axis=0))
        return in_form(batch, self.like)


@dataclass(frozen=True, eq=False)
class ArrayLayout(Layout):
    like: Any

    def row(self, data: Any, role: str) -> Array:
        row = one_row(data, role)
        check_width(role, len(row), len(self.columns))
        if row.dtype.kind not in "biuf":
            raise TypeError(
                f"The row holds numbers, but the {role} holds {checks.listing(row[:1])}. Pass a "
                "number or a row; for the mean of some data, pass it as background=."
            )
        return row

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
        return ArrayRows(matrix, self.like)

    def vector(self, numbers: Floats) -> Array:
        return numbers

    def pool(self, donors: Rows, point: Array) -> Rows:
        assert isinstance(donors, ArrayRows)
        block = dense(donors.data)
        dtype = _common_dtype(point, block)
        return ArrayRows(np.vstack([block.astype(dtype), point.astype(dtype)]), self.like)

    def masker(
        self, point: Array, baseline: Array, variables: Variables, movable: Masks, scale: Any
    ) -> RowMasker:
        dtype = _common_dtype(point, baseline)
        point, baseline = point.astype(dtype), baseline.astype(dtype)
        if is_sparse(self.like) and len(variables.names) > _WIDE and (point != baseline).any():
            variables = variables.only(np.unique(variables.owner[point != baseline]))
        return RowMasker(
            point, baseline, variables.owner, movable, scale, variables=variables, like=self.like
        )


def array_layout(row: Any, point: Array, names: tuple[str, ...] | None) -> ArrayLayout:
    """The layout of a `row` of numbers, which `point` holds as a vector."""
    width = len(point)
    columns = names or tuple(f"x{j}" for j in range(width))
    check_width("list of names", len(columns), width)
    numeric = np.full(width, point.dtype != bool)
    return ArrayLayout(columns, numeric, np.ones(width, dtype=bool), _form(row))


def dense(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if is_sparse(matrix) else matrix)


def _common_dtype(point: Array, other: Array) -> Any:
    """The row's dtype, unless it is no float and cannot hold the other cells."""
    if point.dtype.kind == "f":
        return point.dtype
    with np.errstate(invalid="ignore"):
        return point.dtype if (other.astype(point.dtype) == other).all() else np.float64


def _form(row: Any) -> Any:
    if is_sparse(row):
        return row.reshape(1, -1).tocsr()
    return row.detach().new_empty(0) if hasattr(row, "detach") else None

"""Rows with column labels or mixed types. The model gets the names and dtypes that it knows."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from harsanyi._core import checks
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._masking.maskers import select
from harsanyi._masking.tabular import align, polars
from harsanyi._masking.tabular.arrays import ArrayRows
from harsanyi._masking.tabular.request import check_width, is_labelled, is_polars, is_series
from harsanyi._masking.tabular.rows import Layout, RowMasker, Rows, same_cell
from harsanyi._masking.tabular.variables import Variables
from harsanyi._models.models import Model

Form = Literal["pandas", "polars", "array"]  # of the batches


@dataclass(frozen=True, eq=False)
class FrameRows(Rows):
    labels: tuple[Hashable, ...]
    arrays: tuple[Any, ...]  # one a column
    form: Form
    schema: tuple[polars.Column, ...] = ()  # of the polars form

    def __len__(self) -> int:
        return len(self.arrays[0])

    def take(self, rows: Array | slice) -> Self:
        return replace(self, arrays=tuple(array[rows] for array in self.arrays))

    def cells(self, row: int) -> Array:
        return _objects([array[row] for array in self.arrays])

    def column(self, column: int) -> Array:
        array = self.arrays[column]
        return array if isinstance(array, np.ndarray) else array.to_numpy(object)

    def numbers(self, columns: Array) -> Any:
        block = [_floats(self.arrays[j]) for j in columns]
        return np.array(block, dtype=np.float64).reshape(len(columns), len(self)).T

    def commonest(self, columns: Array, among: Masks) -> Array:
        codes = pd.factorize(self.arrays[columns[0]])[0]
        among = among & (codes >= 0)
        for column in columns[1:]:
            own, levels = pd.factorize(self.arrays[column])
            among = among & (own >= 0)
            codes = pd.factorize((codes + 1) * (len(levels) + 1) + own + 1)[0]
        row = np.argmax(codes == np.bincount(codes[among], minlength=1).argmax())
        return _objects([self.arrays[column][row] for column in columns])

    def batch(self) -> Any:
        if self.form == "array":
            return self.block()
        return self.picked([np.arange(len(self))] * len(self.arrays))

    def mixed(self, present: Masks, donors: Array) -> Any:
        if self.floats is not None:
            return self.framed(self.floats.mixed(present, donors))
        away = donors - (len(self) - 1)
        return self.picked(donors - away * own for own in np.ascontiguousarray(present.T))

    def picked(self, picks: Iterable[Array]) -> Any:
        """A frame, given for each column the rows from which its cells come."""
        if self.form == "polars":
            parts = zip(self._polars_series, picks, strict=True)
            return polars.frame([series.gather(pick) for series, pick in parts])
        columns = (
            _series(array.take(pick)) for array, pick in zip(self.arrays, picks, strict=True)
        )
        return pd.DataFrame(dict(zip(self.labels, columns, strict=True)), copy=False)

    def framed(self, block: Array) -> Any:
        return pd.DataFrame(block, columns=list(self.labels), copy=False)

    @cached_property
    def _polars_series(self) -> list[Any]:
        return [own.series(array) for own, array in zip(self.schema, self.arrays, strict=True)]

    @cached_property
    def floats(self) -> ArrayRows | None:
        """All columns in one block, if they are plain floats of one size and pandas takes it."""
        first = self.arrays[0].dtype
        plain = self.form != "polars" and isinstance(first, np.dtype) and first.kind == "f"
        alike = plain and all(array.dtype == first for array in self.arrays)
        return ArrayRows(np.column_stack(self.arrays)) if alike else None

    def block(self) -> Array:
        """One array, for a model that takes no frames: numbers if it can be, else objects."""
        frame = pd.DataFrame(dict(enumerate(self.arrays)))
        if not all(align.is_countable(array.dtype) for array in self.arrays):
            return np.array(frame.to_numpy(object), order="C")
        block = frame.to_numpy()
        if block.dtype == object:
            block = frame.to_numpy(np.float64, na_value=np.nan)
        return np.array(block, order="C")


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameMasker(RowMasker):
    """`point` and `baseline` repeat the movable columns' numbers, and hold 0 for the others."""

    pair: FrameRows  # the baseline, then the row

    def __call__(self, masks: Masks) -> Any:
        present = self.present(masks)
        if self.pair.floats is not None:
            baseline, point = self.pair.floats.data
            return self.pair.framed(select(present, point, baseline))
        return self.pair.picked(present.T.astype(np.intp, order="C"))

    def cells(self) -> tuple[list[Any], list[Any]]:
        return self.pair.cells(1).tolist(), self.pair.cells(0).tolist()

    def same(self) -> list[bool]:
        return list(map(same_cell, *self.cells()))

    def masked_input(self) -> Any:
        return self.pair.take(slice(1)).batch()

    def moved(self, *, point: Array | None = None, baseline: Array | None = None) -> Self:
        moved, arrays = super().moved(point=point, baseline=baseline), list(self.pair.arrays)
        for j in np.flatnonzero(self.movable):
            cells = [moved.baseline[j], moved.point[j]]
            arrays[j] = align.conformed(self.pair.labels[j], cells, arrays[j].dtype)
        return replace(moved, pair=replace(self.pair, arrays=tuple(arrays)))


@dataclass(frozen=True, eq=False)
class FrameLayout(Layout):
    labels: tuple[Hashable, ...]
    dtypes: tuple[Any, ...]
    form: Form
    schema: tuple[polars.Column, ...] = ()

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(map(str, self.labels))

    def row(self, data: Any, role: str) -> Array:
        return _objects(align.row_cells(polars.as_pandas(data), self.labels, role))

    def rows(self, data: Any, role: str) -> Rows:
        frame = align.as_frame(polars.as_pandas(data), self.labels, role)
        arrays = align.frame_columns(frame, self.labels, role)
        for j, (label, dtype) in enumerate(zip(self.labels, self.dtypes, strict=True)):
            if not align.same_dtype(arrays[j].dtype, dtype):
                arrays[j] = align.conformed(label, arrays[j].tolist(), dtype)
        return FrameRows(self.labels, tuple(arrays), self.form, self.schema)

    def vector(self, numbers: Floats) -> Array:
        return numbers.astype(object)

    def pool(self, donors: Rows, point: Array) -> Rows:
        assert isinstance(donors, FrameRows)
        pool = self._stacked(donors, point)
        return ArrayRows(pool.block()) if self.form == "array" else pool

    def masker(
        self, point: Array, baseline: Array, variables: Variables, movable: Masks, scale: Any
    ) -> RowMasker:
        pair = self._conformed(zip(baseline, point, strict=True))
        if self.form == "array":
            baseline, point = pair.block()
            movable = movable & (point.dtype != object)
            return RowMasker(point, baseline, variables.owner, movable, scale, variables=variables)
        numbers = np.zeros((2, len(point)))
        numbers[:, movable] = pair.numbers(np.flatnonzero(movable))
        baseline, point = numbers
        return FrameMasker(
            point, baseline, variables.owner, movable, scale, variables=variables, pair=pair
        )

    def _stacked(self, donors: FrameRows, point: Array) -> FrameRows:
        last = self._conformed([cell] for cell in point)
        arrays = tuple(_joined(*parts) for parts in zip(donors.arrays, last.arrays, strict=True))
        return replace(last, arrays=arrays)

    def _conformed(self, columns: Iterable[Sequence[Any]]) -> FrameRows:
        parts = zip(self.labels, columns, self.dtypes, strict=True)
        arrays = tuple(align.conformed(*part) for part in parts)
        return FrameRows(self.labels, arrays, self.form, self.schema)


def frame_layout(
    model: Model, row: Any, background: Any, baseline: Any, names: tuple[str, ...] | None
) -> FrameLayout:
    """The dtypes are the background's, else the row's, else those of the `baseline` row."""
    form, sources = _form(model, row, background), (background, row, baseline)
    background, row, baseline = map(polars.as_pandas, sources)
    labels = align.column_labels(row, (background, row, baseline), names, model.columns)
    unnamed = labels == list(range(len(labels)))
    columns = names or tuple(f"x{label}" if unnamed else str(label) for label in labels)
    check_width("list of names", len(columns), len(labels))
    cells = align.row_cells(row, labels, "row")
    source = row if background is None else align.as_frame(background, labels, "background")
    known = align.own_dtypes(source, labels, "background")
    given = cells if baseline is None else align.row_cells(baseline, labels, "baseline")
    further = align.own_dtypes(baseline, labels, "baseline")
    dtypes = tuple(align.column_dtype(*p) for p in zip(cells, given, known, further, strict=True))
    dtypes = _with_categories(dtypes, align.own_dtypes(row, labels, "row"), model)
    numeric = np.array([align.is_number(dtype) for dtype in dtypes])
    countable = np.array([align.is_countable(dtype) for dtype in dtypes])
    if form == "array" and model.precision is not None and not countable.all():
        words = [columns[j] for j in np.flatnonzero(~countable)]
        raise ValueError(
            f"A torch module takes numbers, but the column {checks.listing(words)} holds none. "
            "Encode it first, or pass a function that encodes a DataFrame and calls the module."
        )
    schema = polars.columns_of(labels, sources) if form == "polars" else ()
    return FrameLayout(columns, numeric, countable, tuple(labels), dtypes, form, schema)


def _with_categories(dtypes: tuple[Any, ...], of_row: list[Any], model: Model) -> tuple[Any, ...]:
    """Where the model finds categories by their values, those of the row's dtype may join."""
    joined = list(dtypes)
    for j in model.categories:
        if all(isinstance(dtype, pd.CategoricalDtype) for dtype in (dtypes[j], of_row[j])):
            categories = dtypes[j].categories.union(of_row[j].categories, sort=False)
            joined[j] = pd.CategoricalDtype(categories, dtypes[j].ordered)
    return tuple(joined)


def _form(model: Model, row: Any, background: Any) -> Form:
    """The library of the row, or else that of the background."""
    if not (model.takes_frames and (model.columns or is_labelled(row) or is_labelled(background))):
        return "array"
    is_pandas = is_series(row) or isinstance(row, pd.DataFrame)
    return "polars" if is_polars(row) or (is_polars(background) and not is_pandas) else "pandas"


def _objects(cells: list[Any]) -> Array:
    return np.fromiter(cells, object, len(cells))


def _floats(array: Any) -> Array:
    return array if isinstance(array, np.ndarray) else array.to_numpy(np.float64, na_value=np.nan)


def _joined(first: Any, second: Any) -> Any:
    if isinstance(first, np.ndarray):
        return np.concatenate([first, second])
    return pd.concat([pd.Series(first, copy=False), pd.Series(second, copy=False)]).array


def _series(column: Any) -> Any:
    """pandas would turn bare objects into its string dtype."""
    return pd.Series(column, dtype=object, copy=False) if column.dtype == object else column

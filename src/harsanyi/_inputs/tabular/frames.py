"""Rows with column labels or mixed types. The model gets the names and dtypes that it knows."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from harsanyi._core import checks
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._inputs.maskers import select, shifted
from harsanyi._inputs.models import Model
from harsanyi._inputs.tabular import align
from harsanyi._inputs.tabular import columns as cols
from harsanyi._inputs.tabular.masker import RowMasker


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameMasker(RowMasker):
    """`point` and `baseline` repeat the movable columns' numbers, and hold 0 for the others."""

    labels: tuple[Hashable, ...]
    pairs: tuple[Any, ...]  # for each column, an array of its baseline and its value

    def __call__(self, masks: Masks) -> pd.DataFrame:
        present = self.present(masks)
        if self._float_dtype is not None:
            block = select(present, self.point, self.baseline).astype(self._float_dtype, copy=False)
            return pd.DataFrame(block, columns=list(self.labels), copy=False)
        picks = present.T.astype(np.intp, order="C")
        columns = (_series(pair.take(pick)) for pair, pick in zip(self.pairs, picks, strict=True))
        return pd.DataFrame(dict(zip(self.labels, columns, strict=True)), copy=False)

    @cached_property
    def _float_dtype(self) -> Any:
        """The dtype of all columns, if they are plain numbers that fit in one block."""
        first = self.pairs[0].dtype
        plain = isinstance(first, np.dtype) and first.kind == "f" and np.all(self.movable)
        return first if plain and all(pair.dtype == first for pair in self.pairs) else None

    def cells(self) -> tuple[list[Any], list[Any]]:
        return [pair[1] for pair in self.pairs], [pair[0] for pair in self.pairs]

    def masked_input(self) -> pd.DataFrame:
        return self(np.zeros((1, len(self.names)), dtype=bool))

    def moved(self, *, point: Array | None = None, baseline: Array | None = None) -> Self:
        moved, pairs = super().moved(point=point, baseline=baseline), list(self.pairs)
        for j in np.flatnonzero(self.movable):
            pairs[j] = _pair(self.labels[j], moved.baseline[j], moved.point[j], pairs[j].dtype)
        return replace(moved, pairs=tuple(pairs))


def frame_masker(request: cols.Request, model: Model) -> RowMasker:
    labels = align.column_labels(request, model)
    unnamed = labels == list(range(len(labels)))
    columns = request.names or tuple(f"x{label}" if unnamed else str(label) for label in labels)
    cols.check_width("model's input", model.width, len(labels))
    cols.check_width("list of names", len(columns), len(labels))
    names, owner = cols.variables(columns, request.groups)
    cells, dtypes = align.row_cells(request.row, labels, "row")
    data = None
    if request.background is not None:
        data = align.background_columns(request.background, labels)
        dtypes = [column.dtype for column in data]
    given, given_dtypes = _given(request, labels)
    dtypes = [_dtype(*p) for p in zip(cells, given or cells, dtypes, given_dtypes, strict=True)]
    movable = np.array([_is_number(dtype) for dtype in dtypes])
    movable[[*model.categorical, *cols.locate(request.categorical, columns, "categorical")]] = False

    scale = None
    if data is not None:
        for members in cols.grouped(owner):
            if all(types.is_numeric_dtype(dtypes[j]) for j in members):
                movable[members] &= ~cols.indicators(_numbers(data, members))
        means, scale = np.zeros((2, len(labels)))
        means[movable], scale[movable] = cols.moments(_numbers(data, np.flatnonzero(movable)))
    centre = given if given is not None else _typical(data or [], means, owner, movable)
    if request.tau is not None:
        step = request.tau * (1.0 if scale is None else scale)
        start, end = _floats(cells, movable), _floats(centre, movable)
        moved = shifted(start, end, step, overshoot=request.overshoot)
        centre = [moved[j] if movable[j] else centre[j] for j in range(len(labels))]

    pairs = tuple(_pair(*parts) for parts in zip(labels, centre, cells, dtypes, strict=True))
    baseline, point = (_floats([pair[i] for pair in pairs], movable) for i in (0, 1))
    masker = FrameMasker(
        *(point, baseline, owner, movable, scale),
        names=names,
        columns=columns,
        labels=tuple(labels),
        pairs=pairs,
    )
    labelled = model.columns or any(map(cols.is_labelled, (request.row, request.background)))
    return masker if model.takes_frames and labelled else _as_arrays(masker, model)


def _given(request: cols.Request, labels: list[Hashable]) -> tuple[list[Any] | None, list[Any]]:
    if request.baseline is None:
        return None, [None] * len(labels)
    if request.has_scalar_baseline:
        return [checks.as_array(request.baseline).item()] * len(labels), [None] * len(labels)
    return align.row_cells(request.baseline, labels, "baseline")


def _dtype(cell: Any, baseline: Any, *known: Any) -> Any:
    """The first dtype that is known, else that of the row's value, unless that is missing."""
    dtype = next((dtype for dtype in known if dtype is not None), None)
    if dtype is None:
        return pd.Series([baseline if pd.isna(cell) and isinstance(baseline, str) else cell]).dtype
    return dtype.subtype if isinstance(dtype, pd.SparseDtype) else dtype


def _is_number(dtype: Any) -> bool:
    return bool(types.is_integer_dtype(dtype) or types.is_float_dtype(dtype))


def _numbers(data: list[pd.Series], members: Array) -> Floats:
    """Some columns, with NaN for what is missing."""
    block = [data[j].array.to_numpy(np.float64, na_value=np.nan) for j in members]
    return np.array(block).reshape(len(members), len(data[0])).T


def _floats(cells: list[Any], movable: Masks) -> Floats:
    kept = [cell if free else 0.0 for cell, free in zip(cells, movable, strict=True)]
    return np.array([np.nan if pd.isna(cell) else cell for cell in kept], dtype=np.float64)


def _typical(data: list[pd.Series], means: Floats, owner: Array, movable: Masks) -> list[Any]:
    """Means of numbers. A variable's other columns take their most frequent values together."""
    centre = list(means)
    for members in cols.code_sets(owner, movable):
        codes = data[members[0]].array.factorize()[0]
        for j in members[1:]:
            own, levels = data[j].array.factorize()
            known = (own >= 0) & (codes >= 0)
            codes = np.where(known, pd.factorize(codes * len(levels) + own)[0], -1)
        row = np.argmax(codes == np.bincount(codes[codes >= 0], minlength=1).argmax())
        for j in members:
            centre[j] = data[j].array[row]
    return centre


def _pair(label: Hashable, baseline: Any, value: Any, dtype: Any) -> Any:
    """Both in the column's dtype. Integers become floats only where they must."""
    cells = [None if pd.isna(cell) else cell for cell in (baseline, value)]
    known = [cell for cell in cells if cell is not None]
    plain = isinstance(dtype, np.dtype)
    if isinstance(dtype, pd.CategoricalDtype):
        if strange := [cell for cell in known if cell not in dtype.categories]:
            raise ValueError(
                f"The column {label!r} has no category {checks.listing(strange)}. It has "
                f"{checks.listing(dtype.categories)}."
            )
    elif types.is_numeric_dtype(dtype) or types.is_bool_dtype(dtype):
        if strange := [cell for cell in known if not isinstance(cell, Real | np.bool_)]:
            raise ValueError(f"The column {label!r} holds numbers, but got {strange[0]!r}.")
        if not types.is_float_dtype(dtype) and not _holds(dtype, known, missing=len(known) < 2):
            dtype = np.dtype(np.float64) if plain else pd.Float64Dtype()
        elif not types.is_float_dtype(dtype):
            cast = bool if types.is_bool_dtype(dtype) else int
            cells = [None if cell is None else cast(cell) for cell in cells]
    elif types.is_object_dtype(dtype):
        cells = [baseline, value]
    elif strange := [cell for cell in known if isinstance(cell, Real)]:
        raise ValueError(
            f"The column {label!r} has dtype {dtype}, which cannot hold {strange[0]!r}. Give a "
            "row as the baseline, or pass background=."
        )
    if plain and dtype.kind not in "mM":
        return np.array(cells, dtype=dtype)
    return pd.array(cells, dtype=dtype)


def _holds(dtype: Any, numbers: list[Any], missing: bool) -> bool:
    if missing and isinstance(dtype, np.dtype):
        return False
    with np.errstate(invalid="ignore"):
        cast = np.array(numbers).astype(getattr(dtype, "numpy_dtype", dtype))
    return bool((cast == np.array(numbers)).all())


def _series(column: Any) -> Any:
    """pandas would turn bare objects into its string dtype."""
    return pd.Series(column, dtype=object, copy=False) if column.dtype == object else column


def _as_arrays(masker: FrameMasker, model: Model) -> RowMasker:
    """The same masker for a model that takes arrays."""
    both = pd.DataFrame(dict(enumerate(masker.pairs)))
    words = [masker.columns[j] for j in both if not types.is_numeric_dtype(both[j])]
    if not words:
        rows = both.to_numpy()
        rows = both.to_numpy(np.float64, na_value=np.nan) if rows.dtype == object else rows
    elif model.precision is None:
        rows = both.to_numpy(object)
    else:
        raise ValueError(
            f"A torch module takes numbers, but the column {checks.listing(words)} holds none. "
            "Encode it first, or pass a function that encodes a DataFrame and calls the module."
        )
    movable = np.asarray(masker.movable) & (not words)
    return RowMasker(
        *(rows[1], rows[0], masker.owner, movable, masker.scale),
        names=masker.names,
        columns=masker.columns,
    )

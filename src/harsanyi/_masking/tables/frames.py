"""Rows with column labels or mixed types, which the model gets with the dtypes that it knows.

narwhals reads the frames of every library, and none is converted. A column is then held as its
library's own array, since gathering those takes a third of narwhals' time for pandas.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd

from harsanyi._core import checks
from harsanyi._core.lattice import Array, Masks
from harsanyi._masking.tables.rows import (
    ArrayRows,
    Layout,
    Rows,
    check_width,
    dense,
    is_labelled,
    is_records,
    is_sparse,
    not_one_row,
    one_row,
    ranks,
    unlabelled_rows,
)
from harsanyi._models.models import Model

Frame = nw.DataFrame[Any]

_WIDTHS = [f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)]
_SCALARS = {getattr(nw, name): np.dtype(name.lower()) for name in (*_WIDTHS, "Float32", "Float64")}
_SCALARS[nw.Boolean] = np.dtype(bool)


@dataclass(frozen=True, eq=False)
class FrameLayout(Layout):
    library: nw.Implementation  # of the model's batches
    types: tuple["ColumnType", ...]
    as_array: bool  # whether the model takes no frames
    is_named: bool  # whether it knows its columns by name

    @cached_property
    def labels(self) -> list[Hashable]:
        return [own.label for own in self.types]

    def row(self, data: Any, role: str) -> Rows:
        if _frame(data, role) is not None:
            if len(data) != 1:
                raise not_one_row(role, data.shape)
            return self.rows(data, role)
        parts = zip(self.types, _row_cells(data, self.labels, role), strict=True)
        return FrameRows(tuple(own.array([cell]) for own, cell in parts), self)

    def rows(self, data: Any, role: str) -> Rows:
        frame = _table(data, self.labels, role)
        native, arrays = frame.to_native(), []
        for own, label in zip(self.types, frame.columns, strict=True):
            array = _own_array(native[label])
            arrays.append(array if own.is_of(array) else own.array(_cells(frame.get_column(label))))
        return FrameRows(tuple(arrays), self)

    def untouched(self, data: Any, positions: Array) -> Any:
        """A model that has no names for its columns is asked only in the form of its batches."""
        if (frame := _frame(data, "data")) is None:
            return unlabelled_rows(data, positions) if self.is_named or self.as_array else None
        if self.is_named or self.as_array or frame.implementation == self.library:
            return _selected(frame[positions], self.labels, "data").to_native()
        return None

    def categories(self, column: int) -> list[Any] | None:
        return self.types[column].categories

    def frame(self, arrays: Iterable[Any]) -> Any:
        """Make a frame of one array for each column."""
        columns = dict(zip(self.labels, map(_kept, arrays), strict=True))
        options = {"copy": False} if self.library.is_pandas() else {}
        return self.library.to_native_namespace().DataFrame(columns, **options)


@dataclass(frozen=True, eq=False)
class FrameRows(Rows):
    arrays: tuple[Any, ...]  # one a column: NumPy's where that says all, else the library's own
    layout: FrameLayout
    _known_codes: dict[int, Array] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.arrays[0])

    def take(self, positions: Array | Sequence[int] | slice) -> Self:
        chosen = positions if isinstance(positions, slice) else np.asarray(positions, np.intp)
        return replace(self, arrays=tuple(array[chosen] for array in self.arrays))

    def stacked(self, other: Rows) -> Self:
        assert isinstance(other, FrameRows)
        parts = zip(self.layout.types, self.arrays, other.arrays, strict=True)
        return replace(self, arrays=tuple(own.joined(first, last) for own, first, last in parts))

    def cells(self, position: int) -> list[Any]:
        return [array[int(position)] for array in self.arrays]

    def cell(self, position: int, column: int) -> Any:
        return self.arrays[column][int(position)]

    def column(self, column: int) -> Array:
        array, own = self.arrays[column], self.layout.types[column]
        if isinstance(array, np.ndarray):
            return array
        series = own.series(array)
        return series.to_numpy() if own.is_number else _objects(series.to_list())

    def numbers(self, columns: Array) -> Any:
        block = [self.layout.types[j].floats(self.arrays[j]) for j in columns]
        return np.array(block, dtype=np.float64).reshape(len(columns), len(self)).T

    def batch(self) -> Any:
        if self.block is not None:
            return self.block.batch()
        return self._gathered([np.arange(len(self))] * len(self.arrays))

    def mixed(self, present: Masks, own: Array | int, other: Array) -> Any:
        if self.block is not None:
            return self.block.mixed(present, own, other)
        away = own - other
        return self._gathered(other + away * kept for kept in np.ascontiguousarray(present.T))

    @cached_property
    def block(self) -> ArrayRows | None:
        if self.layout.as_array:
            return ArrayRows(self._matrix(), np.asarray)
        first = self.arrays[0].dtype
        is_float = isinstance(first, np.dtype) and first.kind == "f"
        if not (is_float and all(array.dtype == first for array in self.arrays)):
            return None
        framed = partial(pd.DataFrame, columns=pd.Index(self.layout.labels), copy=False)
        return ArrayRows(np.column_stack(self.arrays), framed)

    def varies(self) -> Masks:
        if self.block is not None and self.block.data.dtype != object:
            return super().varies()
        return np.array([self._codes(j).any() for j in range(len(self.arrays))])

    def is_missing(self, column: int) -> Masks:
        return np.asarray(pd.isna(self._for_pandas(column)))

    def commonest(self, columns: Sequence[int], among: Masks) -> int:
        """Among equally frequent cells, those that come first."""
        codes = pd.factorize(self.codes(columns))[0]
        return int(np.argmax(codes == np.bincount(codes[among]).argmax()))

    def _codes(self, column: int) -> Array:
        if column not in self._known_codes:
            array, cells = self.arrays[column], self._for_pandas(column)
            if cells.dtype == object and pd.api.types.infer_dtype(cells, False) != "string":
                cells = _objects([_identity(cell) for cell in cells])
            codes = pd.factorize(cells, use_na_sentinel=False)[0]
            if cells is not array and cells.dtype.kind == "f":  # polars tells null from NaN
                nulls = self.layout.types[column].series(array).is_null().to_numpy()
                codes = ranks(2 * codes + nulls)
            self._known_codes[column] = codes
        return self._known_codes[column]

    def _for_pandas(self, column: int) -> Any:
        return self.arrays[column] if self.layout.library.is_pandas() else self.column(column)

    def _matrix(self) -> Array:
        """One array, for a model that takes no frames: numbers if it can be, else objects."""
        every = np.arange(len(self.arrays))
        columns = [self.column(j) for j in every.tolist()]
        if not self.layout.countable.all():
            return np.column_stack([column.astype(object) for column in columns])
        kinds = {column.dtype.kind for column in columns}
        alike = kinds == {"b"} or kinds <= set("iuf")
        return np.column_stack(columns) if alike else np.ascontiguousarray(self.numbers(every))

    def _gathered(self, picks: Iterable[Array]) -> Any:
        """A frame, given for each column the rows from which its cells come."""
        pairs = zip(self.arrays, picks, strict=True)
        return self.layout.frame(_picked(array, pick) for array, pick in pairs)


@dataclass(frozen=True, eq=False)
class ColumnType:
    """A column's dtype in its own library, and the way to put cells into it."""

    label: Hashable
    library: nw.Implementation
    dtype: Any
    scalar: np.dtype[Any] | None  # NumPy's type of its numbers or booleans, if it holds any

    @property
    def is_number(self) -> bool:
        return self.scalar is not None and self.scalar.kind != "b"

    @cached_property
    def categories(self) -> list[Any] | None:
        """Those of a dtype that admits no others, such as pandas' category or polars' Enum."""
        declared = getattr(self.dtype, "categories", None)
        is_closed = isinstance(declared, pd.Index | self.library.to_native_namespace().Series)
        return declared.to_list() if declared is not None and is_closed else None

    def is_of(self, array: Any) -> bool:
        """Tell whether an array has this dtype. A model may read the order of categories."""
        if array.dtype is self.dtype:
            return True
        if type(array.dtype) is not type(self.dtype) or array.dtype != self.dtype:
            return False
        return self.categories is None or array.dtype.categories.to_list() == self.categories

    def array(self, given: Sequence[Any]) -> Any:
        """Put cells into this dtype. Whole numbers become floats only where they must."""
        is_numpy = isinstance(self.dtype, np.dtype)
        if is_numpy and self.dtype.kind == "O":
            return _objects(given)
        has_nan = self.scalar is not None and self.scalar.kind == "f"
        cells = [c if (has_nan and isinstance(c, float)) or not _is_gap(c) else None for c in given]
        known = [cell for cell in cells if cell is not None]
        self._check_fit(known)
        dtype = self.dtype
        if self.scalar is not None:
            fits = has_nan or (_holds(self.scalar, known) and not (is_numpy and None in cells))
            cast = {"b": bool, "f": float}.get(self.scalar.kind, int) if fits else float
            cells = [None if cell is None else cast(cell) for cell in cells]
            if is_numpy:
                return np.array(cells, dtype if fits else np.float64)
            dtype = dtype if fits else self._as_floats(self._native([])).dtype
        if isinstance(dtype, pd.CategoricalDtype):  # in a tenth of a Series' time
            codes = [-1 if cell is None else self._category_codes[cell] for cell in cells]
            return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)
        return _own_array(self.library.to_native_namespace().Series(cells, dtype=dtype))

    def joined(self, first: Any, last: Any) -> Any:
        """Join two of its arrays, of which one may have floats for whole numbers."""
        if isinstance(first, np.ndarray):
            return np.concatenate([first, last])
        if isinstance(first, pd.api.extensions.ExtensionArray) and first.dtype == last.dtype:
            return first._concat_same_type([first, last])  # noqa: SLF001 (it is documented)
        parts = [self._native(first), self._native(last)]
        if first.dtype != last.dtype:
            parts = list(map(self._as_floats, parts))
        return _own_array(self.library.to_native_namespace().concat(parts))

    def floats(self, array: Any) -> Array:
        """Return numbers or booleans in NumPy, with NaN for what is missing."""
        return (
            array
            if isinstance(array, np.ndarray)
            else self.series(array).cast(nw.Float64).to_numpy()
        )

    def series(self, array: Any) -> nw.Series[Any]:
        series: nw.Series[Any] = nw.from_native(self._native(array), series_only=True)
        return series

    def _native(self, array: Any) -> Any:
        dtype = getattr(array, "dtype", self.dtype)
        return self.library.to_native_namespace().Series(array, dtype=dtype)

    def _as_floats(self, native: Any) -> Any:
        return nw.from_native(native, series_only=True).cast(nw.Float64).to_native()

    def _check_fit(self, cells: list[Any]) -> None:
        if self.categories is not None:
            if strange := [one for one in dict.fromkeys(cells) if one not in self._category_codes]:
                raise ValueError(
                    f"The column {self.label!r} has no category {checks.listing(strange)}. It has "
                    f"{checks.listing(self.categories)}. Give the background's column a dtype with "
                    "all categories, in the order that the model was trained on."
                )
        elif self.scalar is not None:
            if strange := [cell for cell in cells if not isinstance(cell, Real | np.bool_)]:
                raise ValueError(
                    f"The column {self.label!r} holds numbers, but got {strange[0]!r}."
                )
        elif strange := [cell for cell in cells if isinstance(cell, Real)]:
            raise ValueError(
                f"The column {self.label!r} has dtype {self.dtype}, which cannot hold "
                f"{strange[0]!r}. Give a row as the baseline, or pass background=."
            )

    @cached_property
    def _category_codes(self) -> dict[Any, int]:
        return {category: code for code, category in enumerate(self.categories or ())}


def frame_layout(
    model: Model, row: Any, background: Any, baseline: Any, names: tuple[str, ...] | None
) -> FrameLayout:
    """Make the layout of labelled or mixed rows, in the library of the row or the background.

    The dtypes are the background's, else the row's, else those of the `baseline` row.
    """
    labels = _model_labels(row, (background, row, baseline), names, model.columns)
    unnamed = labels == list(range(len(labels)))
    columns = names or tuple(f"x{label}" if unnamed else str(label) for label in labels)
    check_width("list of names", len(columns), len(labels))
    template = _template(labels, row, background, baseline)
    types = _column_types(template, labels)
    if isinstance(row, pd.DataFrame) and model.category_dtype:
        of_row = _table(row, labels, "row").to_native().dtypes.tolist()
        for j in model.category_dtype:
            types[j] = _with_categories(types[j], of_row[j])
    numeric = np.array([own.is_number for own in types])
    countable = np.array([own.scalar is not None for own in types])
    has_labels = model.columns or is_labelled(row) or is_labelled(background)
    as_array = not (model.takes_frames and has_labels)
    if as_array and model.precision is not None and not countable.all():
        words = [columns[j] for j in np.flatnonzero(~countable)]
        raise ValueError(
            f"A torch module takes numbers, but the column {checks.listing(words)} holds none. "
            "Encode it first, or pass a function that encodes a DataFrame and calls the module."
        )
    keys, form = tuple(map(str, labels)), (template.implementation, tuple(types), as_array)
    return FrameLayout(columns, keys, numeric, countable, *form, bool(model.columns))


def _template(labels: Sequence[Hashable], row: Any, background: Any, baseline: Any) -> Frame:
    """The first frame that is in the row's library, or else one of the row's cells in pandas."""
    frames = [] if background is None else [_table(background, labels, "background")]
    given = {"row": row, "baseline": baseline}
    own = {role: _frame(data, role) for role, data in given.items()}
    frames += [_table(given[role], labels, role) for role in given if own[role] is not None]
    if own["row"] is not None:
        return next(one for one in frames if one.implementation == own["row"].implementation)
    if frames and (frames[0].implementation.is_pandas() or not isinstance(row, pd.Series)):
        return frames[0]
    if frames:  # cell by cell, since the libraries' own conversions need pyarrow
        return _pandas_frame(frames[0].to_dict(as_series=False))
    cells = _row_cells(row, labels, "row")
    others = cells if baseline is None else _row_cells(baseline, labels, "baseline")
    known = (
        b if _is_gap(a) and isinstance(b, str) else a for a, b in zip(cells, others, strict=True)
    )
    return _pandas_frame({j: [cell] for j, cell in enumerate(known)})


def _pandas_frame(columns: Mapping[Any, list[Any]]) -> Frame:
    frame: Frame = nw.from_native(pd.DataFrame(columns), eager_only=True)
    return frame


def _column_types(template: Frame, labels: Sequence[Hashable]) -> list[ColumnType]:
    types = []
    for label, name, dtype in zip(
        labels, template.columns, template.to_native().dtypes, strict=True
    ):
        dtype = dtype.subtype if isinstance(dtype, pd.SparseDtype) else dtype
        if isinstance(dtype, np.dtype):
            scalar = dtype if dtype.kind in "biuf" else None
        else:
            scalar = _SCALARS.get(type(template.get_column(name).dtype))
        types.append(ColumnType(label, template.implementation, dtype, scalar))
    return types


def _with_categories(own: ColumnType, of_row: Any) -> ColumnType:
    """Where the model finds categories by their values, those of a pandas row may join."""
    if not all(isinstance(dtype, pd.CategoricalDtype) for dtype in (own.dtype, of_row)):
        return own
    categories = own.dtype.categories.union(of_row.categories, sort=False)
    return replace(own, dtype=pd.CategoricalDtype(categories, own.dtype.ordered))


def _model_labels(
    row: Any, sources: Sequence[Any], names: Sequence[str] | None, fitted: Sequence[str] | None
) -> list[Hashable]:
    """The labels that the model gets: the `fitted` ones, else those of the first labelled data."""
    labelled = [data for data in sources if is_labelled(data)]
    own: list[Hashable] = _labels(labelled[0], "data") if labelled else list(names or ())
    if fitted:
        # LightGBM stores names with underscores for spaces.
        spelled = {str(label).replace(" ", "_"): label for label in own}
        spelled |= {str(label): label for label in own}
        return [spelled.get(name, name) for name in fitted]
    if is_labelled(row):
        _positions(_labels(row, "row"), own, "background")
    return own or list(range(len(one_row(row, "row"))))


def _frame(data: Any, role: str) -> Frame | None:
    """The data, if it is a frame of any library."""
    if isinstance(data, pd.DataFrame) and not data.columns.is_unique:
        _check_unique(list(data.columns), role)
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"The {role} is a lazy frame, which has no rows yet. Pass frame.collect().")
    return frame if isinstance(frame, nw.DataFrame) else None


def _table(data: Any, labels: Sequence[Hashable], role: str) -> Frame:
    """At least one row of the columns of `labels`. A table without labels has them in order."""
    if isinstance(data, pd.Series | Mapping):
        raise TypeError(
            f"The {role} must be a table, but is a {type(data).__name__}. If it is the row "
            "that masked columns take, pass it as baseline=."
        )
    if (frame := _frame(data, role)) is None:
        frame = nw.from_native(_pandas_table(data, labels, role))
    if not len(frame):
        raise ValueError(f"The {role} has no rows. Pass data such as the training set.")
    return _selected(frame, labels, role)


def _selected(frame: Frame, labels: Sequence[Hashable], role: str) -> Frame:
    positions = _positions(labels, _check_unique(frame.columns, role), role)
    return frame if positions == list(range(len(frame.columns))) else frame[:, positions]


def _pandas_table(data: Any, labels: Sequence[Hashable], role: str) -> pd.DataFrame:
    if not isinstance(data, list):
        data = np.atleast_2d(dense(data) if is_sparse(data) else checks.as_array(data))
    by_name = is_records(data) and list(labels) != list(range(len(labels)))
    frame = pd.DataFrame(data).infer_objects()
    if len(frame) and not by_name:
        check_width(role, frame.shape[1], len(labels))
        frame.columns = pd.Index(labels)
    return frame


def _row_cells(data: Any, labels: Sequence[Hashable], role: str) -> list[Any]:
    """The cells of a row that is no frame, in the order of `labels`."""
    if is_labelled(data):
        cells = list(data.values()) if isinstance(data, Mapping) else list(data.array)
        return [cells[j] for j in _positions(labels, _labels(data, role), role)]
    cells = list(data) if _is_flat(data) else list(one_row(data, role))
    if len(cells) != len(labels):
        raise ValueError(
            f"The {role} has {len(cells)} columns, but there are {len(labels)}: "
            f"{checks.listing(labels)}."
        )
    return cells


def _is_flat(data: Any) -> bool:
    """Whether it is a list of cells, which NumPy would bring to one type."""
    return isinstance(data, list | tuple) and not (len(data) == 1 and np.ndim(data[0]))


def _labels(data: Any, role: str) -> list[Hashable]:
    frame = _frame(data, role)
    return _check_unique(list(data.keys()) if frame is None else frame.columns, role)


def _check_unique(labels: Sequence[Hashable], role: str) -> list[Hashable]:
    if repeated := [name for name, count in Counter(map(str, labels)).items() if count > 1]:
        raise ValueError(
            f"The {role} has several columns named {checks.listing(repeated)}. Rename or drop one."
        )
    return list(labels)


def _positions(wanted: Sequence[Hashable], labels: Sequence[Hashable], role: str) -> list[int]:
    position = {str(label): j for j, label in enumerate(labels)}
    if missing := [label for label in wanted if str(label) not in position]:
        raise ValueError(
            f"The {role} lacks the column {checks.listing(missing)}. It has "
            f"{checks.listing(labels)}."
        )
    return [position[str(label)] for label in wanted]


def _own_array(column: Any) -> Any:
    """A library's column without its index, in an array of which `[positions]` keeps the dtype."""
    if isinstance(column.dtype, np.dtype | pd.SparseDtype) and column.dtype.kind not in "mM":
        return np.asarray(column.array)
    return getattr(column, "array", column)


def _picked(array: Any, positions: Array) -> Any:
    return array.take(positions) if hasattr(array, "take") else array[positions]


def _holds(scalar: np.dtype[Any], numbers: list[Any]) -> bool:
    """Whether a type of whole numbers or booleans holds some numbers."""
    given = np.array(numbers)
    with np.errstate(invalid="ignore"):
        return bool((given.astype(scalar) == given).all())


def _kept(array: Any) -> Any:
    """pandas would turn bare objects into its dtypes for text and dates."""
    is_bare = isinstance(array, np.ndarray) and array.dtype == object
    return pd.Series(array, dtype=object, copy=False) if is_bare else array


def _cells(series: nw.Series[Any]) -> list[Any]:
    gaps = series.is_null().to_list()
    return [None if gap else cell for cell, gap in zip(series.to_list(), gaps, strict=True)]


def _is_gap(cell: Any) -> bool:
    return pd.isna(cell) is True


def _objects(cells: Sequence[Any]) -> Array:
    return np.fromiter(cells, object, len(cells))


def _identity(cell: Any) -> Hashable:
    """Equal for objects that no model can tell apart."""
    if isinstance(cell, float | np.floating) and np.isnan(cell):
        return "NaN"
    return (type(cell), cell) if isinstance(cell, Hashable) else id(cell)

"""Rows with column labels or mixed types, which the model gets with the dtypes that it knows.

narwhals reads, slices and stacks the frames of every library, so a frame is never converted.
Batches are gathered from the columns' own arrays, which for pandas takes a third of narwhals' time.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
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
)
from harsanyi._models.models import Model

Frame = nw.DataFrame[Any]
Series = nw.Series[Any]


@dataclass(frozen=True, eq=False)
class FrameRows(Rows):
    frame: Frame
    as_array: bool  # whether the model takes no frames

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, positions: Array | Sequence[int] | slice) -> Self:
        chosen: Any = positions if isinstance(positions, slice) else np.asarray(positions, np.intp)
        return replace(self, frame=self.frame[chosen])

    def stacked(self, other: Rows) -> Self:
        """Rows of one layout differ in dtypes only where one has floats for whole numbers."""
        assert isinstance(other, FrameRows)
        pairs = zip(_dtypes(self.frame), _dtypes(other.frame), strict=True)
        unlike = {j for j, (first, last) in enumerate(pairs) if first != last}
        frames = [_with_floats(frame, unlike) for frame in (self.frame, other.frame)]
        return replace(self, frame=nw.concat(frames))

    def cells(self, position: int) -> list[Any]:
        return [array[int(position)] for array in self._arrays]

    def column(self, column: int) -> Array:
        series = self._series[column]
        if _is_plain(series):
            return np.asarray(series.to_native())
        return series.to_numpy() if _is_number(series) else _objects(series.to_list())

    def numbers(self, columns: Array) -> Any:
        block = [self.column(j) if _is_plain(self._series[j]) else self._floats(j) for j in columns]
        return np.array(block, dtype=np.float64).reshape(len(columns), len(self)).T

    def batch(self) -> Any:
        if self.block is not None:
            return self.block.batch()
        return self._gathered([np.arange(len(self))] * len(self._arrays))

    def mixed(self, present: Masks, own: Array | int, other: Array) -> Any:
        if self.block is not None:
            return self.block.mixed(present, own, other)
        away = own - other
        return self._gathered(other + away * kept for kept in np.ascontiguousarray(present.T))

    @cached_property
    def block(self) -> ArrayRows | None:
        if self.as_array:
            return ArrayRows(self._matrix(), np.asarray)
        first, *others = _dtypes(self.frame)
        if not (isinstance(first, np.dtype) and first.kind == "f" and set(others) <= {first}):
            return None
        native = self.frame.to_native()
        framed = partial(type(native), columns=native.columns, copy=False)
        return ArrayRows(np.ascontiguousarray(native), framed)

    def varies(self) -> Masks:
        if self.block is not None and self.block.data.dtype != object:
            return super().varies()
        return np.array([self._codes(j).any() for j in range(len(self._series))])

    def is_missing(self, column: int) -> Masks:
        return np.asarray(pd.isna(self.column(column)))

    def commonest(self, columns: Sequence[int], among: Masks) -> int:
        """Among equally frequent cells, those that come first."""
        codes = pd.factorize(self.codes(columns))[0]
        return int(np.argmax(codes == np.bincount(codes[among]).argmax()))

    def _codes(self, column: int) -> Array:
        series, cells = self._series[column], self.column(column)
        if cells.dtype != object:  # polars tells null from NaN
            codes = ranks(cells)
            return codes if _is_plain(series) else ranks(2 * codes + series.is_null().to_numpy())
        if (
            series.to_native().dtype == object
            and pd.api.types.infer_dtype(cells, False) != "string"
        ):
            cells = _objects([_identity(cell) for cell in cells])
        elif series.dtype.is_nested():
            cells = _objects(list(map(repr, cells)))
        return np.asarray(pd.factorize(cells, use_na_sentinel=False)[0])

    def _floats(self, column: int) -> Array:
        return self._series[column].cast(nw.Float64).to_numpy()

    def _matrix(self) -> Array:
        """One array, for a model that takes no frames: numbers if it can be, else objects."""
        every = np.arange(len(self._series))
        if not all(map(_is_countable, self._series)):
            return np.column_stack([self.column(j).astype(object) for j in every])
        columns = [self.column(j) for j in every]
        kinds = {column.dtype.kind for column in columns}
        alike = kinds == {"b"} or kinds <= set("iuf")
        return np.column_stack(columns) if alike else np.ascontiguousarray(self.numbers(every))

    def _gathered(self, picks: Iterable[Array]) -> Any:
        """A frame, given for each column the rows from which its cells come."""
        arrays = (array[pick] for array, pick in zip(self._arrays, picks, strict=True))
        return _assembled(self.frame, arrays)

    @cached_property
    def _series(self) -> list[Series]:
        return list(self.frame.iter_columns())

    @cached_property
    def _arrays(self) -> list[Any]:
        return list(map(_array, self._series))


@dataclass(frozen=True, eq=False)
class FrameLayout(Layout):
    template: Frame  # has the library, the labels and the dtypes of the model's batches
    as_array: bool

    def row(self, data: Any, role: str) -> Rows:
        if _frame(data, role) is not None:
            if len(data) != 1:
                raise not_one_row(role, data.shape)
            return self.rows(data, role)
        cells = _row_cells(data, self.template.columns, role)
        parts = zip(self._series, cells, strict=True)
        return self._of(_conformed(series, [cell]) for series, cell in parts)

    def rows(self, data: Any, role: str) -> Rows:
        frame = _table(data, self.template.columns, role)
        fits = list(map(_same_dtype, _dtypes(frame), _dtypes(self.template)))
        if all(fits) and frame.columns == self.template.columns:
            return FrameRows(frame, self.as_array)
        parts = zip(fits, self._series, frame.iter_columns(), strict=True)
        return self._of(
            _array(given) if fit else _conformed(series, _cells(given))
            for fit, series, given in parts
        )

    def untouched(self, data: Any, positions: Array) -> Any:
        frame = _frame(data, "data")
        if self.as_array or frame is None or frame.implementation != self.template.implementation:
            return super().untouched(data, positions)
        return frame[
            positions, _positions(self.template.columns, frame.columns, "data")
        ].to_native()

    def categories(self, column: int) -> list[Any] | None:
        return _declared(self._series[column])

    def _of(self, arrays: Iterable[Any]) -> FrameRows:
        return FrameRows(nw.from_native(_assembled(self.template, arrays)), self.as_array)

    @cached_property
    def _series(self) -> list[Series]:
        return list(self.template.iter_columns())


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
    if isinstance(row, pd.DataFrame):
        template = _with_categories_of(_table(row, labels, "row"), template, model.category_dtype)
    series = list(template.iter_columns())
    numeric, countable = (np.array(list(map(test, series))) for test in (_is_number, _is_countable))
    has_labels = model.columns or is_labelled(row) or is_labelled(background)
    as_array = not (model.takes_frames and has_labels)
    if as_array and model.precision is not None and not countable.all():
        words = [columns[j] for j in np.flatnonzero(~countable)]
        raise ValueError(
            f"A torch module takes numbers, but the column {checks.listing(words)} holds none. "
            "Encode it first, or pass a function that encodes a DataFrame and calls the module."
        )
    return FrameLayout(columns, tuple(map(str, labels)), numeric, countable, template, as_array)


def _template(labels: Sequence[Hashable], row: Any, background: Any, baseline: Any) -> Frame:
    """No rows of the first frame that is in the row's library, or else of one from pandas."""
    frames = [] if background is None else [_table(background, labels, "background")]
    given = {"row": row, "baseline": baseline}
    own = {role: _frame(data, role) for role, data in given.items()}
    frames += [_table(given[role], labels, role) for role in given if own[role] is not None]
    if own["row"] is not None:
        frames = [frame for frame in frames if frame.implementation == own["row"].implementation]
    elif isinstance(row, pd.Series):
        frames = [
            frame if frame.implementation.is_pandas() else _as_pandas(frame) for frame in frames
        ]
    if not frames:
        cells = _row_cells(row, labels, "row")
        others = cells if baseline is None else _row_cells(baseline, labels, "baseline")
        known = (
            b if _is_gap(a) and isinstance(b, str) else a
            for a, b in zip(cells, others, strict=True)
        )
        frames = [nw.from_native(pd.DataFrame({j: [cell] for j, cell in enumerate(known)}))]
    empty = frames[0][:0]
    return nw.from_native(_assembled(empty, map(_array, empty.iter_columns()), labels))


def _with_categories_of(row: Frame, template: Frame, columns: Iterable[int]) -> Frame:
    """Where the model finds categories by their values, those of a pandas row may join."""
    arrays, of_row = list(map(_array, template.iter_columns())), _dtypes(row)
    for j in columns:
        if all(isinstance(dtype, pd.CategoricalDtype) for dtype in (arrays[j].dtype, of_row[j])):
            new = of_row[j].categories.difference(arrays[j].categories, sort=False)
            arrays[j] = arrays[j].add_categories(new)
    return nw.from_native(_assembled(template, arrays))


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
    positions = _positions(labels, _check_unique(frame.columns, role), role)
    if positions != list(range(len(frame.columns))):
        frame = frame[:, positions]
    if any(isinstance(dtype, pd.SparseDtype) for dtype in _dtypes(frame)):
        frame = nw.from_native(_assembled(frame, map(_array, frame.iter_columns())))
    return frame


def _pandas_table(data: Any, labels: Sequence[Hashable], role: str) -> pd.DataFrame:
    if not isinstance(data, list):
        data = np.atleast_2d(dense(data) if is_sparse(data) else checks.as_array(data))
    by_name = is_records(data) and list(labels) != list(range(len(labels)))
    frame = pd.DataFrame(data).infer_objects()
    if len(frame) and not by_name:
        check_width(role, frame.shape[1], len(labels))
        frame.columns = pd.Index(labels)
    return frame


def _as_pandas(frame: Frame) -> Frame:
    """Cell by cell, since the libraries' own conversions need pyarrow."""
    return nw.from_native(pd.DataFrame(frame.to_dict(as_series=False)))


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


def _conformed(template: Series, given: Sequence[Any]) -> Any:
    """Cells as an array like the template's. Whole numbers become floats only where they must."""
    dtype = template.to_native().dtype
    if isinstance(dtype, np.dtype) and dtype.kind == "O":
        return _objects(given)
    is_float = template.dtype.is_float()
    cells = [None if _is_gap(c) and not (is_float and isinstance(c, float)) else c for c in given]
    _check_fit(template, [cell for cell in cells if cell is not None])
    if _is_countable(template):
        if not is_float and not _holds(template, cells):
            template, is_float = template.cast(nw.Float64), True
        cast = float if is_float else bool if template.dtype == nw.Boolean else int
        cells = [None if cell is None else cast(cell) for cell in cells]
    native = template.to_native()
    if _is_plain(template):
        return np.array(cells, dtype=native.dtype)
    return _array(nw.from_native(type(native)(cells, dtype=native.dtype), series_only=True))


def _check_fit(template: Series, cells: list[Any]) -> None:
    label = template.name
    if (categories := _declared(template)) is not None:
        known = set(categories)
        if strange := [cell for cell in dict.fromkeys(cells) if cell not in known]:
            raise ValueError(
                f"The column {label!r} has no category {checks.listing(strange)}. It has "
                f"{checks.listing(categories)}. Give the background's column a dtype with all "
                "categories, in the order that the model was trained on."
            )
    elif _is_countable(template):
        if strange := [cell for cell in cells if not isinstance(cell, Real | np.bool_)]:
            raise ValueError(f"The column {label!r} holds numbers, but got {strange[0]!r}.")
    elif strange := [cell for cell in cells if isinstance(cell, Real)]:
        raise ValueError(
            f"The column {label!r} has dtype {template.to_native().dtype}, which cannot hold "
            f"{strange[0]!r}. Give a row as the baseline, or pass background=."
        )


def _holds(template: Series, cells: list[Any]) -> bool:
    """Whether a column of whole numbers or booleans can hold the cells."""
    numbers = np.array([cell for cell in cells if cell is not None])
    if len(numbers) < len(cells) and _is_plain(template):
        return False
    with np.errstate(invalid="ignore"):
        cast = numbers.astype(bool if template.dtype == nw.Boolean else str(template.dtype).lower())
    return bool((cast == numbers).all())


def _declared(series: Series) -> list[Any] | None:
    """The categories of a dtype that admits no others."""
    dtype = series.to_native().dtype
    is_closed = isinstance(dtype, pd.CategoricalDtype) or series.dtype == nw.Enum
    return dtype.categories.to_list() if is_closed else None


def _same_dtype(first: Any, second: Any) -> bool:
    """pandas calls categories equal in any order, but a model may read their codes."""
    if type(first) is not type(second) or first != second:
        return False
    return not isinstance(first, pd.CategoricalDtype) or first.categories.equals(second.categories)


def _with_floats(frame: Frame, columns: set[int]) -> Frame:
    if not columns:
        return frame
    cast = (s.cast(nw.Float64) if j in columns else s for j, s in enumerate(frame.iter_columns()))
    return nw.from_native(_assembled(frame, map(_array, cast)))


def _assembled(like: Frame, arrays: Iterable[Any], labels: Sequence[Hashable] | None = None) -> Any:
    """A new frame in the library of another, and by default with its labels."""
    columns = dict(zip(labels or like.columns, map(_kept, arrays), strict=True))
    return nw.get_native_namespace(like).DataFrame(columns)


def _kept(array: Any) -> Any:
    """pandas would turn bare objects into its dtypes for text and dates."""
    is_bare = isinstance(array, np.ndarray) and array.dtype == object
    return pd.Series(array, dtype=object, copy=False) if is_bare else array


def _array(series: Series) -> Any:
    """A column's own array, without an index, of which `[positions]` keeps the dtype."""
    native = series.to_native()
    if isinstance(native.dtype, np.dtype | pd.SparseDtype) and native.dtype.kind not in "mM":
        return np.asarray(native)
    return getattr(native, "array", native)


def _dtypes(frame: Frame) -> list[Any]:
    return list(frame.to_native().dtypes)


def _cells(series: Series) -> list[Any]:
    gaps = series.is_null().to_list()
    return [None if gap else cell for cell, gap in zip(series.to_list(), gaps, strict=True)]


def _is_plain(series: Series) -> bool:
    """Whether NumPy's own numbers or booleans hold the column."""
    dtype = series.to_native().dtype
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _is_number(series: Series) -> bool:
    dtype = series.dtype
    return dtype.is_integer() or dtype.is_float()


def _is_countable(series: Series) -> bool:
    return _is_plain(series) or _is_number(series) or series.dtype == nw.Boolean


def _is_gap(cell: Any) -> bool:
    return pd.isna(cell) is True


def _objects(cells: Sequence[Any]) -> Array:
    return np.fromiter(cells, object, len(cells))


def _identity(cell: Any) -> Hashable:
    """Equal for objects that no model can tell apart."""
    if isinstance(cell, float | np.floating) and np.isnan(cell):
        return "NaN"
    return (type(cell), cell) if isinstance(cell, Hashable) else id(cell)

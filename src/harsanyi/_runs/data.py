"""A data set of any kind: its rows with their weights, outcomes and index, and hashes of those."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from harsanyi._core.checks import Option, OptionError, as_array, in_row_order
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import Scalar, scalar, scalars
from harsanyi._masking.tables.reference import row_weights
from harsanyi._masking.tables.rows import is_labelled
from harsanyi._models.frames import is_frame
from harsanyi._models.models import is_instance

_BLOCK = 10_000  # rows of a frame hashed at once
_DATES = "date"
MOST_CATEGORIES = 256  # whose declared order is kept


@dataclass(frozen=True)
class IndexForm:
    """The levels of a pandas index, whose labels the blocks hold as plain values."""

    names: tuple[Scalar, ...]
    dtypes: tuple[str, ...] = field(compare=False)  # which a newer pandas may name otherwise
    digest: str  # of the labels

    def index(self, levels: Sequence[Array]) -> pd.Index:
        """Rebuild the index of some rows."""
        parts = [_typed(*part) for part in zip(levels, self.dtypes, self.names, strict=True)]
        return parts[0] if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)


class Data:
    """The inputs of a run, by position."""

    def __init__(
        self, inputs: Any, role: str = "inputs", *, weights: Any = None, y: Any = None
    ) -> None:
        indexed = hasattr(inputs, "__getitem__") and hasattr(inputs, "__len__")
        if isinstance(inputs, str | bytes | PathLike | Mapping | Set) or not (
            indexed or isinstance(inputs, Iterable)
        ):
            raise TypeError(
                f"{role} must be a DataFrame, an array or a list, but is a {type(inputs).__name__}."
                " Put one input in a list; harsanyi.files.read_table reads a table's file."
            )
        if _is_sparse(inputs):
            inputs = inputs.tocsr()
        elif not indexed:
            inputs = list(inputs)
        self._inputs = inputs
        self.count = int(inputs.shape[0] if _is_sparse(inputs) else len(inputs))
        if not self.count:
            raise ValueError(f"{role} is empty; there must be at least one input to explain.")
        weights, y = in_row_order("sample_weight", weights, inputs), in_row_order("y", y, inputs)
        self.weights: Floats | None = None
        if weights is not None:
            self.weights = row_weights("sample_weight", weights, self.count)
        self.y = None if y is None else _outcomes(y, self.count)

    def take(self, rows: Sequence[int] | Array) -> "Data":
        """Copy some rows, few enough to send to a worker."""
        part, rows = Data(self.table(rows)), np.asarray(rows)
        part.weights, part.y = (
            None if own is None else own[rows] for own in (self.weights, self.y)
        )
        return part

    def about(self, rows: Array) -> dict[str, Any]:
        """Return what a block keeps of some rows besides their cells, by the block's fields."""
        levels = _levels(self._inputs.index[rows]) if hasattr(self._inputs, "iloc") else []
        return {
            "labels": tuple(map(_plain_level, levels)),
            "weights": None if self.weights is None else self.weights[rows],
            "y": None if self.y is None else self.y[rows],
        }

    def index_form(self) -> IndexForm | None:
        """Describe the labels of the rows, if they come from pandas."""
        if not hasattr(self._inputs, "iloc"):
            return None
        index, digest = self._inputs.index, hashlib.sha256()
        for start in range(0, self.count, _BLOCK):
            for level in _levels(index[start : start + _BLOCK]):
                digest.update(ascii(_plain_level(level).tolist()).encode())
        dtypes = tuple(map(_dtype, _levels(index)))
        return IndexForm(tuple(map(scalar, index.names)), dtypes, digest.hexdigest()[:16])

    def categories(self) -> dict[str, tuple[Scalar, ...]]:
        """Find the columns whose dtype puts their categories in an order."""
        if _is_polars(self._inputs):
            enums = ((k, t) for k, t in self._inputs.schema.items() if type(t).__name__ == "Enum")
            lists = {name: dtype.categories.to_list() for name, dtype in enums}
        else:
            dtypes = self._inputs.dtypes.items() if is_frame(self._inputs) else ()
            lists = {str(k): [*t.categories] for k, t in dtypes if getattr(t, "ordered", False)}
        return {name: scalars(own) for name, own in lists.items() if len(own) <= MOST_CATEGORIES}

    def table(self, rows: Sequence[int] | Array) -> Any:
        """Return some rows, as a frame or an array if all are one, and else in a list."""
        inputs, positions = self._inputs, np.asarray(rows).tolist()
        if hasattr(inputs, "iloc"):
            return inputs.iloc[positions]
        is_array = isinstance(inputs, np.ndarray) or is_instance(inputs, "torch", "Tensor")
        if is_array or _is_polars(inputs) or _is_sparse(inputs):
            return inputs[positions]
        return [self[row] for row in positions]

    def __getitem__(self, row: int) -> Any:
        if _is_sparse(self._inputs):
            return self._inputs[[row]]
        item = getattr(self._inputs, "iloc", self._inputs)[row]
        # A view of a tensor would be pickled with all of its storage.
        return item.detach().clone() if is_instance(item, "torch", "Tensor") else item

    def digest(self) -> str:
        """Hash the values and the column names. A `Path` counts by its file's content."""
        if is_frame(self._inputs):
            rows = getattr(self._inputs, "iloc", self._inputs)
            blocks = (rows[i : i + _BLOCK] for i in range(0, self.count, _BLOCK))
        else:
            blocks = (self[row] for row in range(self.count))
        return digest_of(blocks)


def as_table(data: Any) -> Any:
    """Return rows that can be read more than once, and whose columns keep their names."""
    data = list(data) if isinstance(data, Iterator) else data
    if getattr(data, "ndim", None) == 1:
        raise ValueError(
            f"data must have rows and columns, but has shape {tuple(data.shape)}. For one row pass "
            "X.iloc[[0]] or X[:1], and for one column X[[name]] or X[:, :1]."
        )
    is_records = isinstance(data, list) and any(map(is_labelled, data[:1]))
    return pd.DataFrame(data) if is_records else data


def digest_of(items: Iterable[Any]) -> str:
    """Hash some inputs with SHA-256, alike in every process."""
    digest = hashlib.sha256()
    for item in items:
        digest.update(_content(item))
    return digest.hexdigest()


def plain(cells: Any) -> Array:
    """Turn a column into numbers with NaN for what is missing, or else into JSON's values."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        return cells
    values = scalars(list(cells))
    kinds = set(map(type, values))
    if kinds in ({bool}, {int}):
        return np.array(values)
    is_numeric = kinds - {type(None)} in ({float}, {int}, {float, int})
    return np.array(values, dtype=float if is_numeric else object)


def _outcomes(y: Any, count: int) -> Array:
    column = y.to_numpy() if hasattr(y, "to_numpy") else as_array(y)
    if column.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"y must hold one label for each of the {count:,} rows, but has shape {column.shape}."
        )
    outcomes = plain(column.reshape(-1))
    if len(missing := np.flatnonzero(pd.isna(outcomes))):
        raise OptionError(
            Option("y"),
            f" has no label for {len(missing):,} of the {count:,} rows, first for row "
            f"{missing[0]}. Leave those rows out.",
        )
    return outcomes


def _levels(index: pd.Index) -> list[pd.Index]:
    return [index.get_level_values(level) for level in range(index.nlevels)]


def _plain_level(level: pd.Index) -> Array:
    """Turn labels into plain values. Times become whole numbers, which their dtype reads back."""
    return np.array(level.asi8) if level.dtype.kind in "mM" else plain(level.to_numpy(copy=True))


def _dtype(level: pd.Index) -> str:
    """Name a level's dtype. Python's dates, as from `times.dt.date`, have none of their own."""
    return _DATES if level.inferred_type == "date" else str(level.dtype)


def _typed(labels: Array, dtype: str, name: Scalar) -> pd.Index:
    with suppress(TypeError, ValueError):  # intervals and the like stay text
        if dtype == _DATES:
            return pd.Index(pd.DatetimeIndex(labels).date, name=name)
        return pd.Index(labels.tolist(), dtype=dtype, name=name)
    return pd.Index(labels.tolist(), name=name)


def _is_polars(value: object) -> bool:
    return is_instance(value, "polars", "DataFrame")


def _is_sparse(value: object) -> bool:
    return any(is_instance(value, "scipy.sparse", name) for name in ("spmatrix", "sparray"))


def _content(item: Any) -> bytes:
    """Write bytes that stand for an input. Each part has its length before it."""
    if isinstance(item, PathLike) and Path(item).is_file():
        return _framed(Path(item).read_bytes())
    if item is None or isinstance(item, str | bytes | int | float | PathLike):
        return _framed(str(item).encode(errors="surrogatepass"))
    if isinstance(item, list | tuple | Mapping):
        parts = item.items() if isinstance(item, Mapping) else item
        texts = {text: _content(text) for text in {own for own in parts if type(own) is str}}
        contents = (texts[own] if type(own) is str else _content(own) for own in parts)
        return _framed(b"%d items" % len(item)) + b"".join(contents)
    if is_frame(item):
        columns = (item.to_dict() if _is_polars(item) else item).items()
        return b"".join(_content((str(name), column.to_numpy())) for name, column in columns)
    if _is_sparse(item):
        return _content((item.shape, item.tocoo().col.tolist(), item.tocoo().data))
    if hasattr(item, "__array__") or hasattr(item, "__array_interface__"):
        return _array_content(as_array(item))
    is_value = type(item).__module__.startswith(("pandas", "datetime", "decimal"))
    return _framed(str(item if is_value else joblib.hash(item)).encode())


def _array_content(array: Array) -> bytes:
    if array.dtype.kind in "OUT":
        return _content(array.tolist() if array.ndim else str(array))
    return _framed(f"{array.dtype.str}{array.shape}".encode()) + _framed(array.tobytes())


def _framed(part: bytes) -> bytes:
    return len(part).to_bytes(8, "little") + part

"""A data set of any kind: its length, its rows and a hash of its content."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from os import PathLike
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from harsanyi._core.checks import as_array
from harsanyi._core.lattice import Array
from harsanyi._models.models import is_instance

_BLOCK = 10_000  # rows of a frame hashed at once


class Data:
    """The inputs of a run, by position."""

    def __init__(self, inputs: Any, role: str = "inputs") -> None:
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

    @property
    def index(self) -> Any:
        """The labels of the rows, if they come from pandas."""
        return self._inputs.index if hasattr(self._inputs, "iloc") else None

    def take(self, rows: Sequence[int]) -> "Data":
        """A copy of some rows, small enough to send to a worker."""
        return Data(self.table(rows))

    def table(self, rows: Sequence[int] | Array) -> Any:
        """Some rows, in the form of all if that is a frame or an array, and else in a list."""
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
        """SHA-256 of the values and column names. A `Path` counts by its file's content."""
        digest = hashlib.sha256()
        if _is_frame(self._inputs):
            rows = getattr(self._inputs, "iloc", self._inputs)
            blocks = (rows[i : i + _BLOCK] for i in range(0, self.count, _BLOCK))
        else:
            blocks = (self[row] for row in range(self.count))
        for block in blocks:
            for part in _content(block):
                digest.update(len(part).to_bytes(8, "little"))
                digest.update(part)
        return digest.hexdigest()


def _is_polars(value: object) -> bool:
    return is_instance(value, "polars", "DataFrame")


def _is_frame(value: object) -> bool:
    return is_instance(value, "pandas", "DataFrame") or _is_polars(value)


def _is_sparse(value: object) -> bool:
    return any(is_instance(value, "scipy.sparse", name) for name in ("spmatrix", "sparray"))


def _content(item: Any) -> Iterator[bytes]:
    """Bytes that stand for an input, and are the same in every process."""
    if isinstance(item, PathLike) and Path(item).is_file():
        yield Path(item).read_bytes()
    elif item is None or isinstance(item, str | bytes | int | float | PathLike):
        yield str(item).encode(errors="surrogatepass")
    elif isinstance(item, list | tuple | Mapping):
        yield b"%d items" % len(item)
        for part in item.items() if isinstance(item, Mapping) else item:
            yield from _content(part)
    elif _is_frame(item):
        for name, column in (item.to_dict() if _is_polars(item) else item).items():
            yield from _content((str(name), column.to_numpy()))
    elif _is_sparse(item):
        yield from _content((item.shape, item.tocoo().col.tolist(), item.tocoo().data))
    elif hasattr(item, "__array__") or hasattr(item, "__array_interface__"):
        yield from _array_content(as_array(item))
    elif type(item).__module__.startswith(("pandas", "datetime", "decimal")):
        yield str(item).encode()
    else:
        yield str(joblib.hash(item)).encode()


def _array_content(array: Any) -> Iterator[bytes]:
    if array.dtype.kind in "OUT":
        yield from _content(array.tolist() if array.ndim else str(array))
    else:
        yield f"{array.dtype.str}{array.shape}".encode()
        yield np.ascontiguousarray(array).tobytes()

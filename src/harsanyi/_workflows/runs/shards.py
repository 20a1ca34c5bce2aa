"""The format of a run: a manifest, and shards that each hold the results of some rows.

A shard is an .npz of plain arrays. `header` is JSON with the manifest, the rows and a probe of the
model; `records` is JSON with one entry a row; `arrays` is the bytes of all the rows' arrays.
Field names are keys in stored runs: add fields with defaults, and rename none.
"""

import builtins
import io
import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from harsanyi._core import records
from harsanyi._core.lattice import Array
from harsanyi._core.result import FORMAT, Result, restore_result


@dataclass(frozen=True)
class Settings:
    budget: int | None
    seed: int
    size: int | None
    r2: float
    keep: str
    gates: str = "and"
    max_order: int | None = None


@dataclass(frozen=True)
class Manifest:
    rows: int
    data: str  # the hash of the inputs
    settings: Settings
    format: int = field(default=FORMAT, compare=False)  # a resumed run has shards of several
    # The calls of `explain_many` that are known to share a model, each by a random name. The last
    # one wrote this manifest. In format 1, all have the name "".
    origins: tuple[str, ...] = field(default=("",), compare=False)


@dataclass(frozen=True)
class Failure:
    """Why a row has no result."""

    cause: str  # the exception's type and message
    builtin: str = "RuntimeError"  # its nearest built-in type
    traceback: str = ""

    def exception(self, row: int) -> Exception:
        kind = getattr(builtins, self.builtin, None)
        known = isinstance(kind, type) and issubclass(kind, Exception)
        error: Exception = (kind if kind and known else RuntimeError)(
            f"Row {row} failed with {self.cause}"
        )
        if self.traceback:
            error.add_note(self.traceback)
        return error


@dataclass(frozen=True)
class Explained:
    summary: Result
    whole: Result | None = None  # with keep="all"


@dataclass(frozen=True)
class Probe:
    """The model's answers to a few masks of one row."""

    row: int
    masks: tuple[str, ...]  # "1" where a variable is present
    values: tuple[float, ...]


@dataclass(frozen=True)
class Header:
    manifest: Manifest
    rows: tuple[int, ...]
    failed: tuple[int, ...]
    probe: Probe | None = None


def encode(
    manifest: Manifest, results: Mapping[int, Explained | Failure], probe: Probe | None = None
) -> bytes:
    failed = tuple(row for row, result in results.items() if isinstance(result, Failure))
    entries, blob = [], bytearray()
    for result in results.values():
        tree, arrays = records.flatten(result)
        places = {}
        for name, array in arrays.items():
            places[name] = (array.dtype.str, array.shape, len(blob))
            blob += array.tobytes()
        entries.append((tree, places))
    stream = io.BytesIO()
    np.savez_compressed(
        stream,
        header=_packed(asdict(Header(manifest, tuple(results), failed, probe))),
        records=_packed(entries),
        arrays=np.frombuffer(blob, np.uint8),
    )
    return stream.getvalue()


def read_header(data: bytes) -> Header:
    return records.restore(Header, json.loads(_member(data, "header")), {})


class Shard:
    """An opened shard, which builds a row's result when it is asked for."""

    def __init__(self, data: bytes) -> None:
        self.header = header = read_header(data)
        self._failed = set(header.failed)
        self._entries = dict(zip(header.rows, json.loads(_member(data, "records")), strict=True))
        self._blob = _member(data, "arrays")

    def __getitem__(self, row: int) -> Explained | Failure:
        tree, places = self._entries[row]
        if row in self._failed:
            return records.restore(Failure, tree, {})
        arrays = {name: self._array(*place) for name, place in places.items()}
        return Explained(*(tree[key] and restore_result(tree[key], arrays) for key in tree))

    def _array(self, dtype: str, shape: list[int], offset: int) -> Array:
        return np.frombuffer(self._blob, dtype, math.prod(shape), offset).reshape(shape).copy()


def _packed(tree: Any) -> Array:
    return np.frombuffer(json.dumps(tree, separators=(",", ":")).encode(), np.uint8)


def _member(data: bytes, name: str) -> bytes:
    with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as members:
        return bytes(members[name].tobytes())

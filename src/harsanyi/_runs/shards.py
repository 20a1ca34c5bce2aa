"""The format of a run: a manifest, and shards that each hold the results of some rows.

A shard is an .npz of plain arrays. `header` is JSON with the manifest, the rows and a probe of the
model; `records` is JSON with one entry a row; `arrays` is the bytes of all the rows' arrays.
From format 2, the rows' entries are followed by those of their sheets of dividends.
Field names are keys in stored runs: add fields with defaults, and rename none.
"""

import builtins
import hashlib
import io
import json
import math
import traceback
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from harsanyi._core import checks, records
from harsanyi._core.concepts import Concepts
from harsanyi._core.lattice import Array
from harsanyi._io import migrate, results
from harsanyi._runs.labels import IndexForm
from harsanyi._runs.sheets import Sheet
from harsanyi._solve.summarize import check_options, summary_of
from harsanyi._trees.reading import Reading

_THOROUGH = 1 << 16  # bytes
FORMAT = 2


@dataclass(frozen=True)
class Settings:
    budget: int | None
    seed: int
    size: int | None
    r2: float
    keep: str
    gates: str = "and"
    max_order: int | None = None
    review: bool = False

    def checked(self) -> "Settings":
        """The user's settings as plain values."""
        check_options(self.size, self.r2, "fit", self.gates, self.max_order)
        return replace(
            self,
            budget=None if self.budget is None else checks.whole_number("budget", self.budget),
            seed=checks.whole_number("seed", self.seed, 0),
            size=self.size and int(self.size),
            r2=float(self.r2),
            keep=checks.one_of("keep", self.keep, ("summary", "all")),
            max_order=self.max_order and int(self.max_order),
        )

    def summary(self, whole: Concepts) -> Concepts:
        return summary_of(whole, self.size, self.r2, gates=self.gates, max_order=self.max_order)


@dataclass(frozen=True)
class Manifest:
    rows: int
    data: str  # the hash of the inputs
    settings: Settings
    format: int = field(default=FORMAT, compare=False)  # a resumed run has shards of several
    # The calls of `explain_many` that are known to share a model, each by a random name. The last
    # one wrote this manifest. In format 1, all have the name "".
    origins: tuple[str, ...] = field(default=("",), compare=False)
    index: IndexForm | None = None  # of the data, if it is from pandas
    trees: str | None = None  # the name of the trees that give its rows' results, if any do


@dataclass(frozen=True)
class Failure:
    """Why a row has no result."""

    cause: str  # the exception's type and message
    builtin: str = "RuntimeError"  # its nearest built-in type
    traceback: str = ""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        plain = (kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins")
        # The others cannot be built from a message alone.
        builtin = next(name for name in plain if not name.endswith(("codeError", "Group")))
        frames = "".join(traceback.format_tb(error.__traceback__, limit=-4))
        return cls(f"{type(error).__name__}: {error}"[:2000], builtin, frames.rstrip())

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
    summary: Concepts
    whole: Concepts | None = None  # with keep="all"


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
    manifest: Manifest,
    results: Mapping[int, Explained | Failure | None],
    probe: Probe | None = None,
    sheets: Sequence[Sheet] = (),
) -> bytes:
    """A row without a result has the run's trees to give it."""
    failed = tuple(row for row, result in results.items() if isinstance(result, Failure))
    members = {"header": _json(asdict(Header(manifest, tuple(results), failed, probe)))}
    members["records"], members["arrays"] = _packed([*results.values(), *sheets])
    return _archive(members)


def read_header(data: bytes) -> Header:
    return records.restore(Header, json.loads(_member(data, "header")), {})


class Shard:
    """An opened shard, which builds a row's result when it is asked for."""

    def __init__(self, data: bytes) -> None:
        self._data, self.header = data, read_header(data)
        self._failed = set(self.header.failed)
        self._places = {row: place for place, row in enumerate(self.header.rows)}

    def __getitem__(self, row: int) -> Explained | Failure | None:
        if (entry := self._entries[self._places[row]]) is None:
            return None
        tree, places = entry
        if row in self._failed:
            return records.restore(Failure, tree, {})
        arrays = _arrays(self._blob, places)
        return Explained(*(tree[key] and _restored(tree[key], arrays) for key in tree))

    @cached_property
    def sheets(self) -> list[Sheet]:
        entries = self._entries[len(self.header.rows) :]
        return [records.restore(Sheet, tree, _arrays(self._blob, at)) for tree, at in entries]

    @cached_property
    def _entries(self) -> Any:
        return json.loads(_member(self._data, "records"))

    @cached_property
    def _blob(self) -> bytes:
        return _member(self._data, "arrays")


def _restored(tree: dict[str, Any], arrays: dict[str, Array]) -> Concepts:
    if "evidence" in tree:
        return results.decode(*migrate.result(tree, arrays))
    return records.restore(Concepts, tree, arrays)


def trees_name(trees: Reading) -> str:
    return hashlib.sha256(b"".join(_packed([trees]))).hexdigest()[:16]


def encode_trees(trees: Reading) -> bytes:
    return _archive(dict(zip(("records", "arrays"), _packed([trees]), strict=True)))


def decode_trees(data: bytes) -> Reading:
    ((tree, places),) = json.loads(_member(data, "records"))
    return records.restore(Reading, tree, _arrays(_member(data, "arrays"), places))


def _packed(items: Iterable[Any]) -> tuple[bytes, bytes]:
    """Records as JSON, with the place of each of their arrays, and the bytes of those."""
    entries: list[Any] = []
    blob = bytearray()
    for item in items:
        tree, arrays = ({}, {}) if item is None else records.flatten(item)
        places = {}
        for name, array in arrays.items():
            places[name] = (array.dtype.str, array.shape, len(blob))
            blob += array.tobytes()
        entries.append(None if item is None else (tree, places))
    return _json(entries), bytes(blob)


def _arrays(blob: bytes, places: dict[str, Any]) -> dict[str, Array]:
    return {
        name: np.frombuffer(blob, dtype, math.prod(shape), offset).reshape(shape).copy()
        for name, (dtype, shape, offset) in places.items()
    }


def _json(tree: Any) -> bytes:
    return json.dumps(tree, separators=(",", ":")).encode()


def _archive(members: Mapping[str, bytes]) -> bytes:
    """An .npz. Thorough compression of a large member would take longer than its rows did."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            array, level = io.BytesIO(), 1 if len(content) > _THOROUGH else 9
            np.save(array, np.frombuffer(content, np.uint8))
            undated = zipfile.ZipInfo(f"{name}.npy")
            archive.writestr(undated, array.getvalue(), zipfile.ZIP_DEFLATED, level)
    return stream.getvalue()


def _member(data: bytes, name: str) -> bytes:
    with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as members:
        return bytes(members[name].tobytes())

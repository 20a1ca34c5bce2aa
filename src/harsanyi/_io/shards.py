"""The files of a run, as bytes: its manifest, its shards and its trees. The manual has the schema.

A shard is an .npz. Its `header` is JSON, in which an array stands as [member, start, shape].
Arrays of one name lie end to end in one member, and so do all small ones, to keep the file small.
"""

import io
import json
import math
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from scipy.sparse import csr_array

from harsanyi._core.concepts import Concepts
from harsanyi._core.lattice import Array
from harsanyi._io import results
from harsanyi._io.results import FORMAT, Header
from harsanyi._runs.bins import Bins
from harsanyi._runs.blocks import Block, Dividends, Failure, Probe, Shard, Sums, Totals
from harsanyi._runs.data import IndexForm
from harsanyi._runs.store import BackgroundShares, Manifest, Settings

if TYPE_CHECKING:  # which keeps numba out of runs that have no trees
    from harsanyi._trees.explainer import TreeExplainer

_SMALL = 1 << 10  # bytes, up to which an array is not worth a member of its name
_THOROUGH = 1 << 16  # bytes, beyond which numbers are not compressed and text only quickly

# Each key of a stored block that holds one array or null, with the field that it is.
_ARRAYS = {
    "rows": "rows",
    "prediction": "prediction",
    "masked_output": "masked",
    "shapley": "shapley",
    "shapley_se": "shapley_se",
    "own": "own",
    "last_steps": "last_steps",
    "features": "features",
    "check_masks": "check_masks",
    "check_values": "checks",
    "weights": "weights",
    "texts": "texts",
    "y": "y",
    "predicted": "predicted",
    "old_prediction": "old_prediction",
    "old_predicted": "old_predicted",
}
_SETTINGS = ("budget", "seed", "size", "r2", "keep", "gates", "max_order", "name")
_BINS = ("lows", "highs", "categories", "has_others", "has_missing")
_SUMS = ("present", "positive", "size", "effect", "effect_squared", "joint", "joint_squared")


@dataclass(frozen=True, eq=False)
class Contents:
    """What a shard says of itself."""

    manifest: Manifest
    finished: Array
    failed: Array


def encode_manifest(manifest: Manifest, *, whole: bool = True) -> Header:
    """Turn a manifest into a JSON-ready header. A shard repeats all of it but the background."""
    index, background = manifest.index, manifest.background if whole else None
    return {
        "format": FORMAT,
        "rows": manifest.rows,
        "data": manifest.data,
        "outcomes": manifest.outcomes,
        "settings": {key: getattr(manifest.settings, key) for key in _SETTINGS},
        "index": index and {"names": index.names, "dtypes": index.dtypes, "digest": index.digest},
        "trees": manifest.trees,
        "origins": manifest.origins,
        "sample": manifest.sample,
        "failures_share": manifest.failures_share,
        "background": background and _encode_background(background),
    }


def decode_manifest(header: Header) -> Manifest:
    """Undo `encode_manifest`."""
    index, background = header["index"], header["background"]
    return Manifest(
        rows=header["rows"],
        data=header["data"],
        outcomes=header["outcomes"],
        settings=Settings(**{key: header["settings"][key] for key in _SETTINGS}),
        index=index and IndexForm(tuple(index["names"]), tuple(index["dtypes"]), index["digest"]),
        trees=header["trees"],
        origins=tuple(header["origins"]),
        sample=header["sample"],
        background=background and _decode_background(background),
        failures_share=header["failures_share"],
    )


def encode_shard(manifest: Manifest, shard: Shard) -> tuple[int, bytes]:
    """Turn a shard into the bytes of its file. Returns its first row too."""
    packer, stored = _Packer(), list[Header]()
    probe = shard.probe
    header = {
        "manifest": encode_manifest(manifest, whole=False),
        "finished": packer.put("finished", shard.finished),
        "failures": [
            {"row": row, "cause": own.cause, "type": own.builtin, "traceback": own.traceback}
            for row, own in shard.failures.items()
        ],
        "probe": probe
        and {
            "row": probe.row,
            "masks": packer.put("probe_masks", probe.masks),
            "values": packer.put("probe_values", probe.values),
        },
    }
    blocks = [_encode_block(block, packer, stored) for block in shard.blocks]
    texts = {"header": _json(header), "blocks": _json(blocks), "results": _json(stored)}
    return min([*shard.finished[:1].tolist(), *shard.failures]), _archive(texts | packer.members())


def read_json(data: bytes, name: str) -> Any:
    """Read a member of a shard that holds JSON."""
    return json.loads(read_member(data, name).tobytes())


def read_member(data: bytes, name: str) -> Array:
    with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as members:
        return np.asarray(members[name])


def decode_contents(header: Header, data: bytes) -> Contents:
    """Read which run and which rows a shard is of."""
    failed = np.array([failure["row"] for failure in header["failures"]], dtype=np.int64)
    finished = _Unpacker(data).get(header["finished"])
    return Contents(decode_manifest(header["manifest"]), finished, failed)


def decode_shard(header: Header, data: bytes) -> Shard:
    """Undo `encode_shard`. A row's result is decoded when it is asked for."""
    unpacker, probe = _Unpacker(data), header["probe"]
    failures = {
        own["row"]: Failure(own["cause"], own["type"], own["traceback"])
        for own in header["failures"]
    }
    return Shard(
        [_decode_block(block, unpacker) for block in read_json(data, "blocks")],
        failures,
        probe and Probe(probe["row"], unpacker.get(probe["masks"]), unpacker.get(probe["values"])),
    )


def encode_trees(trees: Sequence["TreeExplainer"]) -> bytes:
    """Turn the trees of each target into one file, in which "0.roots" is the first one's roots."""
    arrays = (own.arrays() for own in trees)
    return _archive({f"{k}.{name}": own[name] for k, own in enumerate(arrays) for name in own})


def decode_trees(data: bytes) -> list["TreeExplainer"]:
    """Undo `encode_trees`."""
    from harsanyi._trees.explainer import TreeExplainer

    arrays: dict[int, dict[str, Array]] = {}
    with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as members:
        for key, array in members.items():
            target, _, name = key.partition(".")
            arrays.setdefault(int(target), {})[name] = array
    return [TreeExplainer.from_arrays(arrays[target]) for target in sorted(arrays)]


class Lazy(Sequence[Concepts]):
    """Results that are decoded each time that one is asked for."""

    def __init__(self, decode: Callable[[int], Concepts], keys: Sequence[int]) -> None:
        self._decode, self._keys = decode, keys

    def __len__(self) -> int:
        return len(self._keys)

    @overload
    def __getitem__(self, place: int) -> Concepts: ...
    @overload
    def __getitem__(self, place: slice) -> "Lazy": ...
    def __getitem__(self, place: int | slice) -> "Concepts | Lazy":
        if isinstance(place, slice):
            return Lazy(self._decode, self._keys[place])
        return self._decode(self._keys[place])


class _Packer:
    """Gathers arrays by name. One that comes twice, as two classes' cells do, is kept once."""

    def __init__(self) -> None:
        self._parts: dict[str, list[Array]] = {}
        self._sizes: dict[str, int] = {}
        self._seen: dict[int, tuple[Array, Any]] = {}

    def put(self, name: str, array: Array | None) -> Any:
        """Keep an array, and return what stands for it in JSON."""
        if array is None:
            return None
        if id(array) not in self._seen:
            self._seen[id(array)] = array, self._pointer(name, array)
        return self._seen[id(array)][1]

    def members(self) -> dict[str, Array]:
        return {member: np.concatenate(parts) for member, parts in self._parts.items()}

    def _pointer(self, name: str, array: Array) -> Any:
        if array.dtype.kind in "OU":  # whose members would need pickle
            places: dict[tuple[type, Any], int] = {}
            cells = ((type(cell), cell) for cell in array.tolist())
            codes = np.array([places.setdefault(cell, len(places)) for cell in cells], np.int32)
            return {"values": [cell for _, cell in places], "codes": self._pointer(name, codes)}
        member = f"{name if array.nbytes > _SMALL else 'small'}.{array.dtype.name}"
        start = self._sizes.get(member, 0)
        self._parts.setdefault(member, []).append(array.ravel())
        self._sizes[member] = start + array.size
        return [member, start, array.shape]


class _Unpacker:
    """Reads the arrays that a `_Packer` kept, and each member once."""

    def __init__(self, data: bytes) -> None:
        self._data, self._members = data, dict[str, Array]()

    def get(self, pointer: Any) -> Any:
        if pointer is None:
            return None
        if isinstance(pointer, dict):
            return np.array(pointer["values"], dtype=object)[self.get(pointer["codes"])]
        member, start, shape = pointer
        if member not in self._members:
            self._members[member] = read_member(self._data, member)
        return self._members[member][start : start + math.prod(shape)].reshape(shape)

    def result(self, place: int) -> Concepts:
        stored = self._results[place]
        arrays = {name: self.get(pointer).copy() for name, pointer in stored["arrays"].items()}
        return results.decode(stored["concepts"], arrays)

    @cached_property
    def _results(self) -> list[Header]:
        return list(read_json(self._data, "results"))


def _encode_block(block: Block, packer: _Packer, stored: list[Header]) -> Header:
    def put_results(some: Sequence[Concepts]) -> list[int]:
        start = len(stored)
        for header, arrays in map(results.encode, some):
            pointers = {name: packer.put(f"result_{name}", own) for name, own in arrays.items()}
            stored.append({"concepts": header, "arrays": pointers})
        return [start, len(stored)]

    dividends, totals = block.dividends, block.totals
    return {
        "names": block.names,
        "subject": results.encode_subject(block.subject)[0],
        "sample_error": block.sample_error,
        **{key: packer.put(key, getattr(block, field)) for key, field in _ARRAYS.items()},
        "index": [packer.put("index", level) for level in block.labels],
        "cells": {name: packer.put("cells", column) for name, column in block.cells.items()},
        "categories": dict(block.categories),
        "dividends": dividends
        and {
            "order": dividends.order,
            "sets": packer.put("sets", dividends.sets),
            "values": packer.put("dividends", dividends.matrix.data),
            "columns": packer.put("dividend_columns", dividends.matrix.indices.astype(np.int32)),
            "row_starts": packer.put("dividend_row_starts", dividends.matrix.indptr),
            "se": packer.put("dividend_se", dividends.errors),
        },
        "totals": totals
        and {
            "order": totals.order,
            "sets": packer.put("sets", totals.sets),
            **{key: packer.put(f"total_{key}", getattr(totals.sums, key)) for key in _SUMS},
        },
        "summaries": put_results(block.summaries),
        "wholes": put_results(block.wholes),
    }


def _decode_block(header: Header, unpacker: _Unpacker) -> Block:
    get, dividends, totals = unpacker.get, header["dividends"], header["totals"]
    if dividends is not None:
        sets, parts = get(dividends["sets"]), ("values", "columns", "row_starts")
        shape = len(get(header["rows"])), len(sets)
        matrix = csr_array(tuple(get(dividends[key]) for key in parts), shape)
        matrix.check_format()  # SciPy would follow a wrong index outside the arrays
        dividends = Dividends(sets, dividends["order"], matrix, get(dividends["se"]))
    if totals is not None:
        sums = Sums(**{key: get(totals[key]) for key in _SUMS})
        totals = Totals(get(totals["sets"]), totals["order"], sums)
    return Block(
        names=tuple(header["names"]),
        subject=results.decode_subject(header["subject"], {}),
        sample_error=header["sample_error"],
        **{field: get(header[key]) for key, field in _ARRAYS.items()},
        labels=tuple(map(get, header["index"])),
        cells={name: get(pointer) for name, pointer in header["cells"].items()},
        categories={name: tuple(own) for name, own in header["categories"].items()},
        dividends=dividends,
        totals=totals,
        summaries=Lazy(unpacker.result, range(*header["summaries"])),
        wholes=Lazy(unpacker.result, range(*header["wholes"])),
    )


def _encode_background(background: BackgroundShares) -> Header:
    return {
        "variables": {
            name: {key: getattr(bins, key) for key in _BINS}
            | {"shares": background.shares[name].tolist()}
            for name, bins in background.bins.items()
        },
        "shift": None if background.shift is None else background.shift.tolist(),
        "shift_se": None if background.shift_se is None else background.shift_se.tolist(),
    }


def _decode_background(header: Header) -> BackgroundShares:
    variables = header["variables"]
    bins = {name: _decode_bins(own) for name, own in variables.items()}
    shares = {name: np.array(own["shares"]) for name, own in variables.items()}
    shifts = (
        None if header[key] is None else np.array(header[key]) for key in ("shift", "shift_se")
    )
    return BackgroundShares(bins, shares, *shifts)


def _decode_bins(header: Header) -> Bins:
    lows, highs, categories = (tuple(header[key]) for key in ("lows", "highs", "categories"))
    return Bins(lows, highs, categories, header["has_others"], header["has_missing"])


def _json(tree: Any) -> Array:
    return np.frombuffer(json.dumps(tree, separators=(",", ":")).encode(), np.uint8)


def _archive(members: Mapping[str, Array]) -> bytes:
    """Make an .npz without dates, so that the same content gives the same bytes."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in members.items():
            content = io.BytesIO()
            np.save(content, array, allow_pickle=False)
            is_large = array.nbytes > _THOROUGH
            how = (
                zipfile.ZIP_STORED if is_large and array.dtype.kind == "f" else zipfile.ZIP_DEFLATED
            )
            undated = zipfile.ZipInfo(f"{name}.npy")
            archive.writestr(undated, content.getbuffer(), how, 1 if is_large else 9)
    return stream.getvalue()

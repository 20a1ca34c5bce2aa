"""A run's folder: `run.json`, and `shards/`, whose files are written once and never changed.

Each shard is named after the hash of its content and repeats the manifest, so damage to any one
file costs only the rows in it.
"""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from harsanyi._core import records
from harsanyi._core.lattice import Array, Masks
from harsanyi._core.result import FORMAT
from harsanyi._core.writing import atomic, write_text
from harsanyi._workflows.runs.shards import Header, Manifest, read_header

_MANIFEST = "run.json"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, KeyError, TypeError)


@dataclass(frozen=True)
class Index:
    """Where each row's result is."""

    shards: list[Path]
    place: Array  # for each row, its position in `shards`, or -1
    done: Masks  # for each row, whether what is stored is a result and no failure
    probed: list[Path]  # the shards that hold a probe
    damaged: list[Path]


def read_manifest(folder: Path) -> Manifest | None:
    """None where the folder holds no run. Shards have checksums, so they outrank `run.json`."""
    stated, version = None, FORMAT
    with suppress(FileNotFoundError, *_DAMAGE):
        tree = json.loads((folder / _MANIFEST).read_bytes())
        version = int(tree["format"])
        stated = records.restore(Manifest, tree, {})
    _check_format(folder, version)
    first = None
    for header in filter(None, map(checked_header, _shard_paths(folder))):
        _check_format(folder, header.manifest.format)
        if header.manifest == stated:
            return stated
        first = first or header.manifest
    return first or stated


def _check_format(folder: Path, version: int) -> None:
    if version > FORMAT:
        raise ValueError(
            f"The run in {folder} has format {version}, and this release reads up to format "
            f"{FORMAT}. Upgrade harsanyi to open it."
        )


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_text(folder / _MANIFEST, json.dumps(asdict(manifest), indent=2) + "\n")


def write_shard(folder: Path, first_row: int, data: bytes) -> None:
    with atomic(folder / "shards" / f"{first_row:09d}-{_checksum(data)}.npz") as stream:
        stream.write(data)


def read_shard(path: Path) -> bytes | None:
    """The content, or None if it is not what was written."""
    data = path.read_bytes() if path.is_file() else b""
    return data if path.stem.endswith(_checksum(data)) else None


def checked_header(path: Path) -> Header | None:
    try:
        return None if (data := read_shard(path)) is None else read_header(data)
    except _DAMAGE:
        return None


def scan(folder: Path, manifest: Manifest) -> Index:
    """Check every shard. Of two entries for one row, a result wins over a failure."""
    place, done = np.full(manifest.rows, -1, np.int32), np.zeros(manifest.rows, bool)
    index = Index([], place, done, [], [])
    for path in _shard_paths(folder):
        header = checked_header(path)
        if header is None or header.manifest != manifest:
            index.damaged.append(path)
            continue
        rows = np.array(header.rows)
        rows = rows[~done[rows]]
        place[rows], done[rows] = len(index.shards), ~np.isin(rows, header.failed)
        index.shards.append(path)
        if header.probe is not None:
            index.probed.append(path)
    return index


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Be the folder's one writer. The system frees the lock of a process that is killed."""
    from filelock import FileLock, Timeout

    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file, but a run is a folder. Give a new name.")
    folder.mkdir(parents=True, exist_ok=True)
    others = [path.name for path in folder.iterdir() if not path.name.startswith(".")]
    if others and not (folder / "shards").is_dir():
        raise ValueError(
            f"{folder} holds other files, such as {min(others)!r}, and no run. Give a new or an "
            "empty folder."
        )
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise OSError(
            f"Another run is writing to {folder}. Wait for it to end, or use another folder."
        ) from None
    try:
        (folder / "shards").mkdir(exist_ok=True)
        for draft in folder.glob("shards/.*.tmp"):  # left by a writer that was killed
            draft.unlink()
        yield
    finally:
        lock.release()


def _shard_paths(folder: Path) -> list[Path]:
    return sorted(folder.glob("shards/[0-9]*.npz"))


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]

"""A run's folder: `run.json`, and `shards/`, whose files are written once and never changed.

Each shard is named after the hash of its content and repeats the manifest, so damage to any one
file costs only the rows in it. A review of a tree model also keeps the trees there. Files with
other names are the user's, and are never touched.
"""

import hashlib
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from harsanyi._core import records
from harsanyi._core.lattice import Array, Masks
from harsanyi._core.writing import atomic, remove_drafts, write_text
from harsanyi._runs import shards as formats
from harsanyi._runs.shards import FORMAT, Header, Manifest, read_header
from harsanyi._trees.reading import Reading

_MANIFEST = "run.json"
_SHARD = re.compile(r"\d{9,}-[0-9a-f]{16}\.npz")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, KeyError, TypeError)


@dataclass(frozen=True)
class Index:
    """Where each row's result is."""

    shards: list[Path]
    place: Array  # for each row, its position in `shards`, or -1
    done: Masks  # for each row, whether what is stored is a result and no failure
    failed: list[Path]  # the shards that hold only failures
    damaged: list[Path]
    origins: list[str]  # of the shards that hold results
    one_model: bool  # whether one call has checked all of those against its model
    format: int  # the lowest among those shards


def read_manifest(folder: Path) -> Manifest | None:
    """None where the folder holds no run. Shards have checksums, so they outrank `run.json`."""
    stated, first = _stated_manifest(folder), None
    for header in filter(None, map(_checked_header, _shard_paths(folder))):
        _check_format(folder, header.manifest.format)
        if header.manifest == stated:
            return stated
        first = first or header.manifest
    return first or stated


def _stated_manifest(folder: Path) -> Manifest | None:
    stated, version = None, FORMAT
    with suppress(FileNotFoundError, IsADirectoryError, *_DAMAGE):
        tree = json.loads((folder / _MANIFEST).read_bytes())
        version = int(tree["format"])
        stated = records.restore(Manifest, tree, {})
    _check_format(folder, version)
    return stated


def _check_format(folder: Path, version: int) -> None:
    if version > FORMAT:
        raise ValueError(
            f"The run in {folder} has format {version}, and this release reads up to format "
            f"{FORMAT}. Upgrade harsanyi to open it."
        )


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Write `run.json`, unless whole JSON of another kind has that name: shards can do without."""
    with suppress(FileNotFoundError, ValueError):
        json.loads((folder / _MANIFEST).read_bytes())
        if _stated_manifest(folder) is None:
            return
    write_text(folder / _MANIFEST, json.dumps(asdict(manifest), indent=2) + "\n")


def write_shard(folder: Path, first_row: int, data: bytes) -> None:
    with atomic(folder / "shards" / f"{first_row:09d}-{_checksum(data)}.npz") as stream:
        stream.write(data)


def write_trees(folder: Path, name: str, trees: Reading) -> None:
    with atomic(folder / "shards" / f"trees-{name}.npz") as stream:
        stream.write(formats.encode_trees(trees))


def read_trees(folder: Path, name: str) -> Reading:
    path = folder / "shards" / f"trees-{name}.npz"
    with suppress(FileNotFoundError, *_DAMAGE):
        if formats.trees_name(trees := formats.decode_trees(path.read_bytes())) == name:
            return trees
    raise ValueError(f"{path} is missing or damaged. Resume the run to write it again.")


def read_shard(path: Path) -> bytes | None:
    """The content, or None if it is not what was written."""
    data = path.read_bytes() if path.is_file() else b""
    return data if path.stem.endswith(_checksum(data)) else None


def _checked_header(path: Path) -> Header | None:
    try:
        return None if (data := read_shard(path)) is None else read_header(data)
    except _DAMAGE:
        return None


def scan(folder: Path, manifest: Manifest) -> Index:
    """Check every shard. Of two entries for one row, a result wins over a failure."""
    place, done = np.full(manifest.rows, -1, np.int32), np.zeros(manifest.rows, bool)
    shards: list[Path] = []
    version = FORMAT
    failed, damaged, origins, checked = [], [], set(), {manifest.origins}
    for path in _shard_paths(folder):
        if (header := _checked_header(path)) is None:
            damaged.append(path)
            continue
        if header.manifest != manifest:
            raise ValueError(
                f"{path} is from a run of different data or settings than the one in {folder}. "
                "Move the shards of each run into a folder of their own."
            )
        rows = np.array(header.rows)
        results = ~np.isin(rows, header.failed)
        if results.any():
            # No call explains a row twice, so this tells apart shards that have no origin.
            repeats = done[rows[results]].any()
            origins.add(header.manifest.origins[-1] or (path.name if repeats else ""))
            checked.add(header.manifest.origins)
            version = min(version, header.manifest.format)
        else:
            failed.append(path)
        new = ~done[rows]
        place[rows[new]], done[rows[new]] = len(shards), results[new]
        shards.append(path)
    one_model = any(origins.issubset(names) for names in checked)
    return Index(shards, place, done, failed, damaged, sorted(origins), one_model, version)


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Be the folder's one writer. The system frees the lock of a process that is killed."""
    from filelock import FileLock, Timeout

    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file, but a run is a folder. Give a new name.")
    folder.mkdir(parents=True, exist_ok=True)
    if read_manifest(folder) is None and (other := next(_other_files(folder), None)):
        raise ValueError(
            f"{folder} holds other files, such as {other!r}, and no run. Give a new or an empty "
            "folder."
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
        remove_drafts(folder / "shards")
        yield
    finally:
        lock.release()


def _other_files(folder: Path) -> Iterator[str]:
    """All but hidden files, and the empty `shards` of a run that was killed as it began."""
    for path in sorted([*folder.glob("[!.]*"), *folder.glob("shards/[!.]*")]):
        if path != folder / "shards" or not path.is_dir():
            yield path.relative_to(folder).as_posix()


def _shard_paths(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("shards/*.npz") if _SHARD.fullmatch(path.name))


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]

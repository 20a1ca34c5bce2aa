"""A run's folder: `run.json`, and `shards/`, whose files are written once and never changed.

Each shard is named after the hash of its content and repeats the manifest, so damage to any one
file costs only the rows in it. A review of a tree model also keeps the trees there. Files with
other names are the user's, and are never touched.
"""

import hashlib
import json
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import fields, replace
from functools import cached_property, lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from harsanyi._core.feedback import notify, progress, warn
from harsanyi._core.wording import counted
from harsanyi._core.writing import atomic, remove_drafts, write_text
from harsanyi._io import migrate, shards
from harsanyi._io.results import DAMAGE, FORMAT, Header
from harsanyi._io.shards import Contents
from harsanyi._runs.blocks import Shard
from harsanyi._runs.run import Run
from harsanyi._runs.store import Manifest, Store, trees_digest
from harsanyi._runs.threads import single_threaded
from harsanyi._runs.workers import Work

if TYPE_CHECKING:  # which keeps numba out of runs that have no trees
    from harsanyi._trees.explainer import TreeExplainer

_MANIFEST = "run.json"
_SHARD = re.compile(r"\d{9,}-[0-9a-f]{16}\.npz")
_OPEN_SHARDS, _OPEN_BYTES = 4, 1 << 22  # stay in memory: so many, or more within that size on disk
_ELSEWHERE = "Use another folder, or delete this one to start again."
_OTHER_MODEL = "holds a run of a different model, baseline or target"


def open_run(path: str | PathLike[str]) -> Run:
    """Open the run in a folder, of this format or an earlier one."""
    folder = Path(path).expanduser().resolve()
    if (store := FolderStore.at(folder)) is None:
        raise ValueError(
            f"{path} holds no run: it has no readable run.json and no shards. Give the folder "
            "that review or explain_many wrote, or a file from save."
        )
    if not store.is_of_one_model:
        raise ValueError(
            f"{folder} holds shards of separate runs, which may be of different models. "
            "Move them apart or, if the model is the same, resume the run: that checks every "
            "row against it."
        )
    if store.damaged:
        warn(
            f"{folder} has {counted(len(store.damaged), 'damaged shard')}, whose rows count as not "
            "done. Resume the run to explain them again."
        )
    return Run(store)


def run_into(path: str | PathLike[str], work: Work) -> Run:
    """Carry out a run into a folder, which it may already have half filled."""
    folder = Path(path).expanduser().resolve()
    with _writing(folder) as earlier:
        manifest, done = work.manifest, np.zeros(work.data.count, bool)
        if earlier is not None and earlier.done.any():
            manifest, done = _resumed(earlier, work), earlier.done
        if earlier is not None:
            earlier.tidy()
        rows = manifest.planned()[~done[manifest.planned()]]
        origin = [uuid.uuid4().hex[:12]] if len(rows) else []
        manifest = replace(manifest, origins=(*manifest.origins, *origin))
        _write_manifest(folder, manifest)
        if manifest.trees:
            with atomic(_trees_path(folder, manifest)) as stream:
                stream.write(shards.encode_trees(work.solver.trees))
        with closing(work.shards(rows, partial(shards.encode_shard, manifest))) as finished:
            for first_row, data in finished:
                _write_shard(folder, first_row, data)
        store = FolderStore(folder, manifest, FORMAT, _scanned(folder))
        work.conclude(store)
        if store.manifest.failures_share:
            _write_manifest(folder, store.manifest)
    return Run(store)


class FolderStore(Store):
    """The shards in a folder, each checked once and read when it is needed."""

    path: Path

    def __init__(
        self, folder: Path, manifest: Manifest, version: int, found: dict[Path, Contents | None]
    ) -> None:
        self.path, self.version, self._found = folder, version, found
        self.damaged = [path for path, contents in found.items() if contents is None]
        self._contents: dict[Path, Contents] = {}
        done = np.zeros(manifest.rows, bool)
        origins, self._checked = set(), {manifest.origins}
        for path, contents in found.items():
            if contents is None:
                continue
            if contents.manifest != manifest:
                raise ValueError(
                    f"{path} is from a run of different data or settings than the one in {folder}. "
                    "Move the shards of each run into a folder of their own."
                )
            repeats = done[contents.finished].any()
            if len(contents.finished):
                # No call explains a row twice, so this tells apart shards that have no origin.
                origins.add(contents.manifest.origins[-1] or (path.name if repeats else ""))
                self._checked.add(contents.manifest.origins)
            if not (repeats and manifest.trees):  # whose totals cannot leave out some rows
                self._contents[path], done[contents.finished] = contents, True
        self.origins, self._paths = tuple(sorted(origins)), [*self._contents]
        largest = max((path.stat().st_size for path in self._paths), default=1)
        self._read = lru_cache(max(_OPEN_SHARDS, _OPEN_BYTES // largest))(self._read_own_rows)
        super().__init__(manifest, [(own.finished, own.failed) for own in self._contents.values()])

    def __reduce__(self) -> tuple[Any, ...]:
        return FolderStore, (self.path, self.manifest, self.version, self._found)

    @classmethod
    def at(cls, folder: Path) -> "FolderStore | None":
        """Open a folder, if it holds a run. Shards have checksums, so they outrank `run.json`."""
        stated, found = _stated(folder), _scanned(folder)
        sound = {path: contents for path, contents in found.items() if contents}
        if stated and (not sound or any(own.manifest == stated[0] for own in sound.values())):
            return cls(folder, *stated, found)
        for path, contents in sound.items():
            version = shards.read_json(path.read_bytes(), "header")["manifest"]["format"]
            return cls(folder, contents.manifest, version, found)
        return None

    @property
    def is_of_one_model(self) -> bool:
        """Whether one call has checked all the shards against its model."""
        return any(set(self.origins).issubset(names) for names in self._checked)

    def shard(self, number: int) -> Shard:
        return self._read(int(number))

    def whole_shards(self) -> Iterator[Shard]:
        """Yield every shard that has results, with the rows that other shards hold too."""
        return (_read_shard(path) for path, own in self._found.items() if own and len(own.finished))

    def trees(self) -> Sequence["TreeExplainer"]:
        return self._trees

    def tidy(self) -> None:
        """Set damaged shards aside, and delete those of nothing but failures, to try them again."""
        if self.damaged:
            notify(f"Set aside {counted(len(self.damaged), 'damaged shard')}, to explain again.")
        for path, contents in self._found.items():
            if contents is None:
                path.replace(path.with_suffix(".damaged"))
            elif not len(contents.finished):
                path.unlink()

    @cached_property
    def _trees(self) -> Sequence["TreeExplainer"]:
        path = _trees_path(self.path, self.manifest)
        with suppress(*DAMAGE):
            if self.version < FORMAT:
                return [migrate.trees(path.read_bytes())]
            if trees_digest(trees := shards.decode_trees(path.read_bytes())) == self.manifest.trees:
                return trees
        raise ValueError(f"{path} is missing or damaged. Resume the run to write it again.")

    def _read_own_rows(self, number: int) -> Shard:
        """Read a shard without the rows for which a later one counts."""
        shard = _read_shard(self._paths[number])
        blocks = [block.take(self.place[block.rows] == number) for block in shard.blocks]
        return replace(shard, blocks=[block for block in blocks if len(block.rows)])


def _resumed(earlier: FolderStore, work: Work) -> Manifest:
    """Check that a folder holds this very run, and return the manifest to go on with."""
    folder, stored, wanted = earlier.path, earlier.manifest, work.manifest
    if stored.data != wanted.data:
        same_size = stored.rows == wanted.rows
        how = "their values or order" if same_size else f"{stored.rows:,} rows, not {wanted.rows:,}"
        raise ValueError(f"{folder} holds a run of different data ({how}). {_ELSEWHERE}")
    if stored.index != wanted.index:
        raise ValueError(f"{folder} holds a run of these rows under another index. {_ELSEWHERE}")
    if stored.outcomes != wanted.outcomes:
        raise ValueError(f"{folder} holds a run with other labels or weights. {_ELSEWHERE}")
    for name in (field.name for field in fields(stored.settings)):
        before, now = getattr(stored.settings, name), getattr(wanted.settings, name)
        if before != now:
            raise ValueError(
                f"{folder} holds a run with different settings: its {name} is {before!r}, and this "
                f"one's is {now!r}. {_ELSEWHERE}"
            )
    if stored.trees != wanted.trees:
        raise ValueError(f"{folder} {_OTHER_MODEL}: its trees or background differ. {_ELSEWHERE}")
    # The model is asked about every stored row, since retraining may have changed only a few.
    total = int(earlier.done.sum())
    with progress(total, "Checking the stored rows", "rows") as advance, single_threaded():
        for shard in earlier.whole_shards():
            if found := work.solver.difference(shard, work.data):
                raise ValueError(f"{folder} {_OTHER_MODEL}: {found}. {_ELSEWHERE}")
            advance(len(shard.finished))
    notify(f"{total:,} of {counted(stored.rows, 'row')} are done already.")
    sample = wanted.sample if work.fixed_sample else stored.sample
    if sample is not None and total > sample:  # a larger sample stays one
        sample = stored.sample
    return replace(wanted, origins=earlier.origins, sample=sample)


@contextmanager
def _writing(folder: Path) -> Iterator[FolderStore | None]:
    """Be the folder's one writer, and yield what it holds. A killed process frees the lock."""
    from filelock import FileLock, Timeout

    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file, but a run is a folder. Give a new name.")
    folder.mkdir(parents=True, exist_ok=True)
    _check_usable(folder)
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
        yield FolderStore.at(folder)
    finally:
        lock.release()


def _check_usable(folder: Path) -> None:
    """Refuse a folder of other files or of an older run, before anything is written to it."""
    headers = (header for path in _shard_paths(folder) if (header := _header(path)))
    stated = _stated(folder)
    version = next((header["manifest"]["format"] for header, _ in headers), stated and stated[1])
    if version is None and (other := next(_other_files(folder), None)):
        raise ValueError(
            f"{folder} holds other files, such as {other!r}, and no run. Give a new or an empty "
            "folder."
        )
    if version is not None and version < FORMAT:
        raise ValueError(
            f"{folder} holds a run of format {version}, from an earlier release. It opens with "
            f"load, but resuming it would mix two methods. {_ELSEWHERE}"
        )


def _stated(folder: Path) -> tuple[Manifest, int] | None:
    """Read the manifest in `run.json` and its format, unless that file is missing or damaged."""
    stated, version = None, FORMAT
    with suppress(*DAMAGE):
        header = json.loads((folder / _MANIFEST).read_bytes())
        version = int(header["format"])
        stated = (shards.decode_manifest if version == FORMAT else migrate.manifest)(header)
    _check_format(folder, version)
    return None if stated is None else (stated, version)


def _scanned(folder: Path) -> dict[Path, Contents | None]:
    """Check every shard, and read what it holds. A damaged one holds None."""
    found: dict[Path, Contents | None] = dict.fromkeys(_shard_paths(folder))
    for path in found:
        if (opened := _header(path)) is not None:
            _check_format(folder, version := opened[0]["manifest"]["format"])
            with suppress(*DAMAGE):
                is_current = version == FORMAT
                found[path] = (
                    shards.decode_contents(*opened) if is_current else migrate.contents(opened[0])
                )
    return found


def _header(path: Path) -> tuple[Header, bytes] | None:
    """Read a shard's header and its bytes, unless they are not what was written."""
    with suppress(*DAMAGE):
        if path.stem.endswith(_checksum(data := path.read_bytes())):
            return shards.read_json(data, "header"), data
    return None


def _read_shard(path: Path) -> Shard:
    if (opened := _header(path)) is None:
        raise ValueError(f"{path} has changed since the run was opened. Load the run again.")
    is_current = opened[0]["manifest"]["format"] == FORMAT
    return (shards.decode_shard if is_current else migrate.shard)(*opened)


def _check_format(folder: Path, version: int) -> None:
    if version > FORMAT:
        raise ValueError(
            f"The run in {folder} has format {version}, and this release reads up to format "
            f"{FORMAT}. Upgrade harsanyi to open it."
        )


def _write_manifest(folder: Path, manifest: Manifest) -> None:
    """Write `run.json`, unless whole JSON of another kind has that name: shards can do without."""
    with suppress(FileNotFoundError, ValueError):
        json.loads((folder / _MANIFEST).read_bytes())
        if _stated(folder) is None:
            return
    write_text(folder / _MANIFEST, json.dumps(shards.encode_manifest(manifest), indent=2) + "\n")


def _write_shard(folder: Path, first_row: int, data: bytes) -> None:
    try:
        with atomic(folder / "shards" / f"{first_row:09d}-{_checksum(data)}.npz") as stream:
            stream.write(data)
    except OSError as error:
        raise OSError(
            error.errno,
            f"{error.strerror} The rows written so far are kept; once that is put right, run "
            "again to go on.",
        ) from error


def _trees_path(folder: Path, manifest: Manifest) -> Path:
    return folder / "shards" / f"trees-{manifest.trees}.npz"


def _other_files(folder: Path) -> Iterator[str]:
    """Yield all but hidden files, and the empty `shards` of a run that was killed as it began."""
    for path in sorted([*folder.glob("[!.]*"), *folder.glob("shards/[!.]*")]):
        if path != folder / "shards" or not path.is_dir():
            yield path.relative_to(folder).as_posix()


def _shard_paths(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("shards/*.npz") if _SHARD.fullmatch(path.name))


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]

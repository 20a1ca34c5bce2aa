"""A job is carried out into a folder, which it may already have half filled."""

import re
import time
import uuid
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from harsanyi._core.feedback import notify, progress, warn
from harsanyi._core.lattice import Array
from harsanyi._core.wording import counted, printable
from harsanyi._runs import folders
from harsanyi._runs.data import Data
from harsanyi._runs.dispatch import outcomes
from harsanyi._runs.jobs import Job
from harsanyi._runs.labels import form_of
from harsanyi._runs.shards import Manifest, Settings, trees_name
from harsanyi._runs.store import Store, open_shard
from harsanyi._runs.threads import single_threaded
from harsanyi._runs.worker import Outcome
from harsanyi._trees.reading import Reading

_REFUSALS = 3  # of the first rows, all for one limit, after which a run stops
_SETTLED = 3.0  # seconds
_WARNINGS = 5  # kinds passed on from the workers
_ELSEWHERE = "Use another folder, or delete this one to start again."
_OTHER_MODEL = "holds a run of a different model, baseline or target"


def execute(
    job: Job,
    data: Data,
    settings: Settings,
    folder: Path,
    n_jobs: int | None,
    trees: Reading | None = None,
) -> Store:
    """`trees` are kept in the folder, for a job that stores no summaries."""
    index = None if data.index is None else form_of(data.index)
    manifest = Manifest(data.count, data.digest(), settings, index=index)
    manifest = replace(manifest, trees=trees_name(trees) if trees else None)
    with folders.writing(folder):
        manifest, rows = _prepare(folder, manifest, job, data)
        if trees and manifest.trees:
            folders.write_trees(folder, manifest.trees, trees)
        if len(rows):
            with closing(outcomes(job, data, manifest, rows, n_jobs)) as finished:
                _store(folder, _within_limits(finished, len(rows) == data.count), len(rows))
    store = Store(folder, manifest)
    if failed := store.failures:
        row, cause = next(iter(failed.items()))
        warn(printable(f"{len(failed):,} of {data.count:,} rows failed, first row {row}: {cause}"))
    return store


def _prepare(folder: Path, manifest: Manifest, job: Job, data: Data) -> tuple[Manifest, Array]:
    """Check that the folder holds this very run. Returns its new manifest and the rows to do."""
    stored = folders.read_manifest(folder) or manifest
    index = folders.scan(folder, stored)
    rows = np.arange(data.count)
    if index.done.any():
        _check_manifest(folder, stored, manifest)
        _check_model(folder, index, job, data)
        manifest = replace(manifest, index=stored.index)  # which format 1 lacks
        notify(f"{index.done.sum():,} of {counted(data.count, 'row')} are done already.")
        rows = rows[~index.done]
    if index.damaged:
        notify(f"Set aside {counted(len(index.damaged), 'damaged shard')}, to explain again.")
    for path in index.damaged:
        path.replace(path.with_suffix(".damaged"))
    for path in index.failed:
        path.unlink()  # their rows are tried again
    origin = [uuid.uuid4().hex[:12]] if len(rows) else []
    manifest = replace(manifest, origins=(*index.origins, *origin))
    folders.write_manifest(folder, manifest)
    return manifest, rows


def _check_manifest(folder: Path, stored: Manifest, wanted: Manifest) -> None:
    if stored.data != wanted.data:
        same_size = stored.rows == wanted.rows
        how = "their values or order" if same_size else f"{stored.rows:,} rows, not {wanted.rows:,}"
        raise ValueError(f"{folder} holds a run of different data ({how}). {_ELSEWHERE}")
    if stored.index and stored.index != wanted.index:
        raise ValueError(f"{folder} holds a run of these rows under another index. {_ELSEWHERE}")
    for name, value in asdict(stored.settings).items():
        if (given := getattr(wanted.settings, name)) != value:
            raise ValueError(
                f"{folder} holds a run with different settings: its {name} is {value!r}, and this "
                f"one's is {given!r}. {_ELSEWHERE}"
            )
    if stored.trees != wanted.trees:
        raise ValueError(f"{folder} {_OTHER_MODEL}: its trees or background differ. {_ELSEWHERE}")


def _check_model(folder: Path, index: folders.Index, job: Job, data: Data) -> None:
    """Ask the model about every stored row, since retraining may have changed only a few."""
    total = int(index.done.sum())
    with progress(total, "Checking the stored rows", "rows") as advance, single_threaded():
        for shard in map(open_shard, index.shards):
            if found := job.difference(shard, data):
                raise ValueError(f"{folder} {_OTHER_MODEL}: {found}. {_ELSEWHERE}")
            advance(len(shard.header.rows) - len(shard.header.failed))


def _within_limits(finished: Iterator[Outcome], fresh: bool) -> Iterator[Outcome]:
    """Stop a run that is past a limit as a whole: a table at once, and others after a few rows."""
    refusals: list[str] = []
    for outcome in finished:
        fresh = fresh and outcome.refusal is not None and len(outcome.rows) == 1
        if fresh and outcome.refusal is not None:
            refusals.append(str(outcome.refusal))
            if outcome.alike or refusals == refusals[:1] * _REFUSALS:
                raise outcome.refusal
        yield outcome


def _store(folder: Path, finished: Iterator[Outcome], total: int) -> None:
    warned: dict[str, str] = {}
    # The pace is taken over a few seconds, and only once the workers have started.
    total -= _write(folder, next(finished), warned)
    start, unreported = time.monotonic(), 0
    with progress(total, "Left to explain", "rows") as advance:
        for outcome in finished:
            unreported += _write(folder, outcome, warned)
            if time.monotonic() - start > _SETTLED:
                advance(unreported)
                unreported = 0
    for message in warned.values():
        warn(f"On one or more rows: {message}")


def _write(folder: Path, outcome: Outcome, warned: dict[str, str]) -> int:
    """Store a shard, note one of each kind of its warnings, and return its number of rows."""
    try:
        folders.write_shard(folder, outcome.rows[0], outcome.shard)
    except OSError as error:
        raise OSError(
            error.errno,
            f"{error.strerror} The rows written so far are kept; once that is put right, run "
            "again to go on.",
        ) from error
    for message in outcome.warnings:
        if len(warned) < _WARNINGS:
            warned.setdefault(re.sub(r"[-\d.]+", "", message), message)
    return len(outcome.rows)

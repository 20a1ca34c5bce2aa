"""`explain_many`: every input of a data set, into a folder that can be resumed."""

import re
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.feedback import notify, progress, warn
from harsanyi._core.game import Game
from harsanyi._core.lattice import Array
from harsanyi._core.result import Result
from harsanyi._core.wording import counted, printable
from harsanyi._methods.summarize import check_options
from harsanyi._workflows.runs import folders
from harsanyi._workflows.runs.data import Data
from harsanyi._workflows.runs.dispatch import outcomes
from harsanyi._workflows.runs.probe import difference
from harsanyi._workflows.runs.run import Run
from harsanyi._workflows.runs.shards import Explained, Manifest, Probe, Settings
from harsanyi._workflows.runs.store import Store, open_shard
from harsanyi._workflows.runs.worker import MakeGame, Outcome, game_of, single_threaded

_REFUSALS = 3  # of the first rows, all for one limit, after which a run stops
_SETTLED = 3.0  # seconds
_WARNINGS = 5  # kinds passed on from the workers
_ELSEWHERE = "Use another folder, or delete this one to start again."


def explain_many(
    make_game: Callable[[Any], Game],
    inputs: Any,
    *,
    out: str | PathLike[str],
    budget: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    size: int | None = None,
    r2: float = 0.95,
    keep: str = "summary",
    gates: str = "and",
    max_order: int | None = None,
) -> Run:
    """Explain and summarise every input, and keep the results in a folder.

    Finished rows are written every few seconds. The same call again does only the rows that are
    missing or failed, and refuses other inputs, settings or another model. A row that fails is
    recorded with its cause, and the others go on.

    Args:
        make_game: makes the game of one input, as in
            `lambda row: tabular(model, row, background=X)`.
        inputs: a DataFrame, whose rows come as Series (from polars, as frames of one row), an
            array, or a list of texts, images or anything else.
        out: the run's folder.
        budget: the most masks for each input, as in `explain`.
        seed: row i is explained with `seed + i`, whichever worker takes it.
        n_jobs: the number of processes, each with one thread; by default one a core. 1 works in
            this process. `joblib.parallel_config(backend="dask")` uses a cluster instead.
        size: the number of concepts in each summary, as in `summarize`.
        r2: without `size`, the R² that each summary should reach.
        keep: "summary" stores each row's summary with its strength by order. "all" also stores
            the whole result of `explain`, which is 2^n numbers a row.
        gates: "and-or" also allows OR concepts in the summaries.
        max_order: the most variables in one concept of a summary.
    """
    if not callable(make_game) or isinstance(make_game, Game):
        raise TypeError(
            f"make_game must be a function from one input to its game, but is a "
            f"{type(make_game).__name__}. Try lambda row: tabular(model, row, background=X)."
        )
    check_options(size, r2, "fit", gates, max_order)
    settings = Settings(
        None if budget is None else checks.whole_number("budget", budget),
        checks.whole_number("seed", seed, 0),
        None if size is None else int(size),
        float(r2),
        checks.one_of("keep", keep, ("summary", "all")),
        gates,
        None if max_order is None else int(max_order),
    )
    if n_jobs is not None and n_jobs != -1:
        checks.whole_number("n_jobs", n_jobs)
    data, folder = Data(inputs), Path(out).expanduser().resolve()
    manifest = Manifest(data.count, data.digest(), settings)
    with folders.writing(folder):
        manifest, rows = _prepare(folder, manifest, make_game, data)
        if len(rows):
            with closing(outcomes(make_game, data, manifest, rows, n_jobs)) as finished:
                _store(folder, _within_limits(finished, len(rows) == data.count), len(rows))
    run = Run(Store(folder, manifest))
    if failed := run.failures:
        row, cause = next(iter(failed.items()))
        warn(printable(f"{len(failed):,} of {len(run):,} rows failed, first row {row}: {cause}"))
    return run


def _prepare(
    folder: Path, manifest: Manifest, make_game: MakeGame, data: Data
) -> tuple[Manifest, Array]:
    """Check that the folder holds this very run. Returns its new manifest and the rows to do."""
    stored = folders.read_manifest(folder) or manifest
    index = folders.scan(folder, stored)
    rows = np.arange(data.count)
    if index.done.any():
        _check_manifest(folder, stored, manifest)
        _check_model(folder, index, make_game, data)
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
    for name, value in asdict(stored.settings).items():
        if (given := getattr(wanted.settings, name)) != value:
            raise ValueError(
                f"{folder} holds a run with different settings: its {name} is {value!r}, and this "
                f"one's is {given!r}. {_ELSEWHERE}"
            )


def _check_model(folder: Path, index: folders.Index, make_game: MakeGame, data: Data) -> None:
    """Ask the model about every stored row, since retraining may have changed only a few."""
    total = int(index.done.sum())
    with progress(total, "Checking the stored rows", "rows") as advance, single_threaded():
        for row, stored, probe in _stored_rows(index):
            if found := difference(game_of(make_game, data[row]), stored, probe):
                raise ValueError(
                    f"{folder} holds a run of a different model, baseline or target: in row {row}, "
                    f"{found}. {_ELSEWHERE}"
                )
            advance(1)


def _stored_rows(index: folders.Index) -> Iterator[tuple[int, Result, Probe | None]]:
    for shard in map(open_shard, index.shards):
        probe = shard.header.probe
        for row in shard.header.rows:
            if isinstance(stored := shard[row], Explained):
                yield row, stored.summary, probe if probe and probe.row == row else None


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

"""Carrying out a run: rows are cut into tasks, and joblib's active back end says where those go."""

import functools
import os
import pickle
import re
import sys
import threading
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import cloudpickle
import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import LokyBackend, get_active_backend

from harsanyi._core.checks import Message, Option, whole_number
from harsanyi._core.feedback import progress, warn
from harsanyi._core.lattice import Array
from harsanyi._core.wording import printable
from harsanyi._runs.blocks import Failure, Shard
from harsanyi._runs.data import Data
from harsanyi._runs.solver import Refusal, Solver
from harsanyi._runs.store import Manifest, MemoryStore, Store
from harsanyi._runs.threads import single_threaded

_Arguments = tuple[str, bytes, int]  # of `_work_remotely`, after the parcel

_SECONDS = 2.0  # of work in one task, which becomes one shard
_MOST_ROWS = 1000
_REFUSALS = 3  # of the first rows, all for one reason, after which a run stops
_WARNINGS = 5  # kinds passed on from the workers
_MOST_DEATHS = 3  # in a row, each of a worker that was alone with one row
_DIED = Failure("a worker that died, perhaps for lack of memory or from a crash in the model")


@dataclass(frozen=True, eq=False)
class Work:
    """A run that is ready to start."""

    solver: Solver
    data: Data
    manifest: Manifest
    n_jobs: int | None
    fixed_sample: bool = True  # whether the rows to explain are the user's choice

    def in_memory(self) -> Store:
        """Explain the rows, and keep their shards in memory."""
        shards = list(self.shards(self.manifest.planned(), _as_it_is))
        store = MemoryStore(self.manifest, shards, self.solver.trees)
        self.conclude(store)
        return store

    def shards(self, rows: Array, pack: Callable[[Shard], Any]) -> Generator[Any, None, None]:
        """Explain some rows, and yield each shard as it finishes, after its worker packed it."""
        if not len(rows):
            return
        job = _Job(self.solver, pack, _sklearn_config())
        warned: dict[str, str] = {}
        with (
            closing(_outcomes(job, self.data, rows, self.n_jobs)) as outcomes,
            progress(len(rows), "Explaining", "rows", slow_start=True) as advance,
        ):
            for outcome in _within_limits(outcomes, len(rows) == self.data.count):
                yield outcome.packed
                advance(len(outcome.rows))
                for message in outcome.warnings[: max(_WARNINGS - len(warned), 0)]:
                    warned.setdefault(re.sub(r"[-\d.]+", "", message), message)
        for message in warned.values():
            warn(f"On one or more rows: {message}")

    def conclude(self, store: Store) -> None:
        """Note in the store's manifest what its failed rows share, and warn of them."""
        if not (failures := store.failures):
            return
        shared = self.solver.shared_by(np.array([*failures]), np.flatnonzero(store.done), self.data)
        store.manifest = replace(store.manifest, failures_share=shared)
        row, first = next(iter(failures.items()))
        tried = len(failures) + int(store.done.sum())
        warn(
            printable(f"{len(failures):,} of {tried:,} rows failed, first row {row}: {first.cause}")
        )


def check_jobs(n_jobs: int | None) -> None:
    if n_jobs is not None and n_jobs != -1:
        whole_number("n_jobs", n_jobs)


def is_configured() -> bool:
    """Tell whether the user has told joblib where to work."""
    backend, configured = get_active_backend()
    return configured not in (None, 1) or hasattr(backend, "client")


@dataclass(frozen=True, eq=False)
class _Outcome:
    packed: Any  # the shard
    rows: Array  # those in the shard
    left: Array  # those handed back
    seconds: float
    warnings: list[str]
    refusal: Refusal | None = None


@dataclass(frozen=True, eq=False)
class _Job:
    """All that a worker needs besides its rows."""

    solver: Solver
    pack: Callable[[Shard], Any]
    sklearn_config: dict[str, Any] | None  # which belongs to one thread, yet changes models' steps

    def work(self, rows: Array, data: Data) -> _Outcome:
        """Explain a task's rows, which `data` holds in order."""
        start = time.monotonic()
        with single_threaded() as warned, self._configured():
            shard, refusal = self.solver.solve(rows, data)
            messages = [message for message in warned if message not in self.solver.notes]
        count = len(shard.finished) + len(shard.failures)
        seconds = time.monotonic() - start
        return _Outcome(self.pack(shard), rows[:count], rows[count:], seconds, messages, refusal)

    def _configured(self) -> AbstractContextManager[Any]:
        if self.sklearn_config is None:
            return nullcontext()
        from sklearn import config_context

        return config_context(**self.sklearn_config)  # type: ignore[no-any-return]


def _sklearn_config() -> dict[str, Any] | None:
    sklearn = sys.modules.get("sklearn")
    return None if sklearn is None else dict(sklearn.get_config())


def _as_it_is(shard: Shard) -> Shard:
    return shard


def _within_limits(outcomes: Iterator[_Outcome], fresh: bool) -> Iterator[_Outcome]:
    """Stop a run that an option must mend: a table at once, and others after a few rows."""
    refusals: list[str] = []
    for outcome in outcomes:
        fresh = fresh and outcome.refusal is not None and len(outcome.rows) == 1
        if fresh and outcome.refusal is not None:
            refusals.append(str(outcome.refusal.error))
            if outcome.refusal.is_general or refusals == refusals[:1] * _REFUSALS:
                raise outcome.refusal.error
        yield outcome


class _Queue:
    """Rows that wait, in tasks sized by the pace so far. It is read from joblib's threads."""

    def __init__(self, rows: Array, workers: int, least: int, most: int) -> None:
        self._rows, self._returned = rows, deque[Array]()
        self._workers, self._least, self._most, self._size = workers, least, most, 1
        self.sent: dict[int, Array] = {}

    def __bool__(self) -> bool:
        return bool(len(self._rows) or self._returned)

    def __iter__(self) -> Iterator[Array]:
        while self:
            if self._returned:
                rows = self._returned.popleft()
            else:
                size = self._size
                if self._workers > 1:  # tasks shrink towards the end, so that all finish together
                    size = min(size, len(self._rows) // (3 * self._workers))
                size = max(size // self._least, 1) * self._least
                rows, self._rows = self._rows[:size], self._rows[size:]
            self.sent[rows[0]] = rows
            yield rows

    def finish(self, outcome: _Outcome) -> None:
        del self.sent[outcome.rows[0]]
        count, left = len(outcome.rows), outcome.left
        self._returned.extend(left[i : i + count] for i in range(0, len(left), count))
        wanted = int(count * _SECONDS / max(outcome.seconds, 1e-6))
        self._size = max(1, min(wanted, 16 * count, self._most))

    def lost(self) -> Array:
        """Take back the rows that were sent and never returned."""
        rows, self.sent = [np.zeros(0, int), *self.sent.values()], {}
        return np.sort(np.concatenate(rows))


def _task_sizes(solver: Solver) -> tuple[int, int]:
    return solver.rows_at_once, 1 if solver.is_threaded else _MOST_ROWS


def _outcomes(
    job: _Job, data: Data, rows: Array, n_jobs: int | None
) -> Generator[_Outcome, None, None]:
    """Yield the outcomes of `rows` as they finish, from workers or from this process."""
    backend, configured = get_active_backend()
    n_jobs = n_jobs or configured or -1
    on_cluster = hasattr(backend, "client") and n_jobs != 1
    workers = 1 if n_jobs == 1 else backend.effective_n_jobs(n_jobs)
    if on_cluster or min(workers, len(rows)) > 1:
        yield from _Pool(job, data, backend, workers).explain(rows)
        return
    queue = _Queue(rows, 1, *_task_sizes(job.solver))
    for part in queue:
        outcome = job.work(part, data.take(part))
        queue.finish(outcome)
        yield outcome


class _Pool:
    """Workers that may die."""

    def __init__(self, job: _Job, data: Data, backend: Any, workers: int) -> None:
        self._job, self._data, self._backend, self._workers = job, data, backend, workers
        # An array, because joblib maps one into local workers' memory.
        self._parcel = np.frombuffer(_pickled(job, job.solver.label), np.uint8)
        self._token, self._deaths = uuid.uuid4().hex, 0

    def explain(self, rows: Array, losses: int = 0) -> Iterator[_Outcome]:
        """Yield outcomes. Rows lost with a worker go again, one a task, and then each alone."""
        sizes = (1, 1) if losses else _task_sizes(self._job.solver)
        queue = _Queue(rows, self._workers, *sizes)
        while queue:
            for outcome in self._until_a_loss(queue):
                self._deaths = 0
                yield outcome
            lost = queue.lost()
            if losses == 0:
                yield from self.explain(lost, 1)
            elif losses == 1:
                for position in range(len(lost)):
                    yield from self.explain(lost[position : position + 1], 2)
            elif len(lost):
                yield self._death(lost)

    def _until_a_loss(self, queue: _Queue) -> Iterator[_Outcome]:
        driver = os.getpid() if isinstance(self._backend, LokyBackend) else -1
        tasks = (self._task(rows, driver) for rows in queue)
        send = _on_cluster if hasattr(self._backend, "client") else _on_joblib
        with closing(send(self._backend, self._workers, self._parcel, tasks)) as finished:
            for outcome in finished:
                queue.finish(outcome)
                yield outcome

    def _task(self, rows: Array, driver: int) -> _Arguments:
        return self._token, _pickled((rows, self._data.take(rows)), "An input"), driver

    def _death(self, rows: Array) -> _Outcome:
        self._deaths += 1
        if self._deaths > _MOST_DEATHS:
            raise ChildProcessError(
                Message(
                    f"Workers died on {self._deaths} rows in turn, the last being row {rows[0]}. "
                    "Finished rows are kept. If memory is short, use fewer workers; ",
                    Option("n_jobs", 1),
                    " works in this process, where a crash shows its cause.",
                )
            )
        shard = Shard(failures={int(rows[0]): _DIED})
        return _Outcome(self._job.pack(shard), rows, rows[:0], 0.0, [])


def _on_joblib(
    backend: Any, workers: int, parcel: Array, tasks: Iterator[_Arguments]
) -> Generator[_Outcome, None, None]:
    """Yield the outcomes as they finish, until a worker dies."""
    if not backend.supports_return_generator:
        raise ValueError(
            f"joblib's {type(backend).__name__} returns nothing before all rows are done, and a "
            "run stores them as they finish. Use the back end 'loky' (the default), 'threading' "
            "or 'dask'."
        )
    parallel = Parallel(workers, backend, "generator_unordered", batch_size=1, max_nbytes=0)
    finished = parallel(delayed(_work_remotely)(parcel, *task) for task in tasks)
    try:
        for outcome in finished:  # noqa: UP028  # `yield from` would close it with a warning
            yield outcome
    except BrokenExecutor:
        return
    finally:
        with warnings.catch_warnings(action="ignore"):  # that tasks are being cancelled
            finished.close()


def _on_cluster(
    backend: Any, workers: int, parcel: Array, tasks: Iterator[_Arguments]
) -> Generator[_Outcome, None, None]:
    """Yield the same from the back end's Dask client.

    `Parallel` would wait for ever for a task that the cluster has given up.
    """
    from distributed import KilledWorker, as_completed

    client = backend.client
    if client.status != "running":
        raise ConnectionError(
            "The connection to the Dask scheduler was lost. Finished rows are kept: run again "
            "once the cluster is back."
        )
    shared = client.scatter(parcel, hash=False)
    options = {"pure": False} | backend.submit_kwargs
    futures = (client.submit(_work_remotely, shared, *task, **options) for task in tasks)
    running = as_completed(list(islice(futures, 2 * workers)), loop=client.loop)
    intact = True
    for future in running:
        try:
            yield future.result()
        except (KilledWorker, CancelledError):
            intact = False
        if intact:
            running.update(list(islice(futures, 1)))


def _pickled(value: object, what: str) -> bytes:
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise TypeError(
            Message(
                f"{what} cannot be sent to workers ({type(error).__name__}: {error}). Pass ",
                Option("n_jobs", 1),
                " to work in this process.",
            )
        ) from error


_own = threading.local()  # threads share no model, since evaluating one switches its mode


def _work_remotely(parcel: Array, token: str, task: bytes, driver: int) -> _Outcome:
    """Do a task in another process. `parcel` is the pickled job, which is opened once."""
    if os.getppid() == driver:
        _follow(driver)
    if getattr(_own, "token", None) != token:
        _own.token = _own.job = None
        try:
            _own.job, _own.token = pickle.loads(parcel.data), token
        except Exception as error:
            raise ImportError(
                f"A worker cannot load the model ({type(error).__name__}: {error}). Workers need "
                "the same packages and modules as this process, in the same versions."
            ) from error
    job: _Job = _own.job
    return job.work(*pickle.loads(task))


@functools.cache
def _follow(driver: int) -> None:
    """End with the driver: joblib's processes outlive one that is killed."""

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()

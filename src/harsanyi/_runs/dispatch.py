"""Rows are cut into tasks, and joblib's active back end decides where they run."""

import os
import uuid
import warnings
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import closing
from itertools import islice
from typing import Any

import cloudpickle
import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import LokyBackend, get_active_backend

from harsanyi._core.checks import Message, Option, whole_number
from harsanyi._core.lattice import Array
from harsanyi._runs.data import Data
from harsanyi._runs.jobs import Job
from harsanyi._runs.shards import Failure, Manifest, encode
from harsanyi._runs.worker import Outcome, Task, work, work_remotely

_Arguments = tuple[str, Task, bytes, int]  # of `work_remotely`, after the parcel

_SECONDS = 2.0  # of work in one task, which becomes one shard
_MOST_ROWS = 1000
_MOST_DEATHS = 3  # in a row, each of a worker that was alone with one row
_DIED = Failure("a worker that died, perhaps for lack of memory or from a crash in the model")


class _Queue:
    """Rows that wait, in tasks sized by the pace so far. It is read from joblib's threads."""

    def __init__(self, rows: Array, workers: int, least: int, most: int) -> None:
        self._rows, self._returned = rows, deque[list[int]]()
        self._workers, self._least, self._most, self._size = workers, least, most, 1
        self.sent: dict[int, list[int]] = {}

    def __bool__(self) -> bool:
        return bool(len(self._rows) or self._returned)

    def __iter__(self) -> Iterator[list[int]]:
        while self:
            if self._returned:
                rows = self._returned.popleft()
            else:
                # Tasks shrink towards the end, so that the workers finish together.
                size = max(self._least, min(self._size, len(self._rows) // (3 * self._workers)))
                rows, self._rows = self._rows[:size].tolist(), self._rows[size:]
            self.sent[rows[0]] = rows
            yield rows

    def finish(self, outcome: Outcome) -> None:
        del self.sent[outcome.rows[0]]
        count, left = len(outcome.rows), outcome.left
        self._returned.extend(left[i : i + count] for i in range(0, len(left), count))
        wanted = int(count * _SECONDS / max(outcome.seconds, 1e-6))
        self._size = max(1, min(wanted, 16 * count, self._most))

    def lost(self) -> list[int]:
        """The rows that were sent and never came back."""
        rows = [row for rows in self.sent.values() for row in rows]
        self.sent = {}
        return rows


def check_jobs(n_jobs: int | None) -> None:
    if n_jobs is not None and n_jobs != -1:
        whole_number("n_jobs", n_jobs)


def is_configured() -> bool:
    """Whether the user has told joblib where to work."""
    backend, configured = get_active_backend()
    return configured not in (None, 1) or hasattr(backend, "client")


def outcomes(
    job: Job, data: Data, manifest: Manifest, rows: Array, n_jobs: int | None
) -> Generator[Outcome, None, None]:
    """The shards of `rows`, as they finish."""
    backend, configured = get_active_backend()
    n_jobs = n_jobs or configured or -1
    on_cluster = hasattr(backend, "client") and n_jobs != 1
    workers = 1 if n_jobs == 1 else backend.effective_n_jobs(n_jobs)
    if on_cluster or min(workers, len(rows)) > 1:
        yield from _Pool(job, data, manifest, backend, workers).explain(rows)
        return
    queue = _Queue(rows, 1, job.block, _MOST_ROWS)
    for part in queue:
        outcome = work(job, Task(manifest, part), data.take(part))
        queue.finish(outcome)
        yield outcome


class _Pool:
    def __init__(
        self, job: Job, data: Data, manifest: Manifest, backend: Any, workers: int
    ) -> None:
        self._data, self._manifest, self._block = data, manifest, job.block
        self._backend, self._workers = backend, workers
        # An array, because joblib maps one into local workers' memory.
        self._parcel = np.frombuffer(_pickled(job, job.label), np.uint8)
        self._token, self._deaths = uuid.uuid4().hex, 0

    def explain(self, rows: Array, losses: int = 0) -> Iterator[Outcome]:
        """Rows that were lost with a worker go again, one a task, and then each on its own."""
        sizes = (1, 1) if losses else (self._block, _MOST_ROWS)
        queue = _Queue(rows, self._workers, *sizes)
        while queue:
            for outcome in self._until_a_loss(queue):
                self._deaths = 0
                yield outcome
            lost = np.array(sorted(queue.lost()), dtype=np.int64)
            if losses == 0:
                yield from self.explain(lost, 1)
            elif losses == 1:
                for position in range(len(lost)):
                    yield from self.explain(lost[position : position + 1], 2)
            elif len(lost):
                yield self._death(int(lost[0]))

    def _until_a_loss(self, queue: _Queue) -> Iterator[Outcome]:
        driver = os.getpid() if isinstance(self._backend, LokyBackend) else -1
        tasks = (self._task(rows, driver) for rows in queue)
        send = _on_cluster if hasattr(self._backend, "client") else _on_joblib
        with closing(send(self._backend, self._workers, self._parcel, tasks)) as finished:
            for outcome in finished:
                queue.finish(outcome)
                yield outcome

    def _task(self, rows: list[int], driver: int) -> _Arguments:
        inputs = _pickled(self._data.take(rows), "An input")
        return self._token, Task(self._manifest, rows), inputs, driver

    def _death(self, row: int) -> Outcome:
        self._deaths += 1
        if self._deaths > _MOST_DEATHS:
            raise ChildProcessError(
                Message(
                    f"Workers died on {self._deaths} rows in turn, the last being row {row}. "
                    "Finished rows are kept. If memory is short, use fewer workers; ",
                    Option("n_jobs", 1),
                    " works in this process, where a crash shows its cause.",
                )
            )
        return Outcome(encode(self._manifest, {row: _DIED}), [row], [], 0.0, [])


def _on_joblib(
    backend: Any, workers: int, parcel: Array, tasks: Iterator[_Arguments]
) -> Generator[Outcome, None, None]:
    """The outcomes as they finish, until a worker dies."""
    if not backend.supports_return_generator:
        raise ValueError(
            f"joblib's {type(backend).__name__} returns nothing before all rows are done, and a "
            "run stores them as they finish. Use the back end 'loky' (the default), 'threading' "
            "or 'dask'."
        )
    parallel = Parallel(workers, backend, "generator_unordered", batch_size=1, max_nbytes=0)
    finished = parallel(delayed(work_remotely)(parcel, *task) for task in tasks)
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
) -> Generator[Outcome, None, None]:
    """The same from the back end's Dask client.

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
    futures = (client.submit(work_remotely, shared, *task, **options) for task in tasks)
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

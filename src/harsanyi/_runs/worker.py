"""What a worker does: explain a few seconds' worth of rows, and return them as a shard."""

import functools
import os
import pickle
import threading
import time
from dataclasses import dataclass, replace

import numpy as np

from harsanyi._core.checks import LimitError
from harsanyi._core.lattice import Array
from harsanyi._runs.data import Data
from harsanyi._runs.jobs import Job
from harsanyi._runs.labels import plain_levels
from harsanyi._runs.shards import Manifest, encode
from harsanyi._runs.threads import single_threaded


@dataclass(frozen=True)
class Task:
    manifest: Manifest
    rows: list[int]  # in rising order


@dataclass(frozen=True)
class Outcome:
    shard: bytes
    rows: list[int]  # those in the shard
    left: list[int]  # those handed back
    seconds: float
    warnings: list[str]
    refusal: LimitError | None = None  # of the last row
    alike: bool = False  # whether the other rows have as many variables as that one


def work(job: Job, task: Task, data: Data) -> Outcome:
    """`data` holds the task's rows, in order."""
    start = time.monotonic()
    with single_threaded() as warned:
        done = job.explain(task.rows, data, task.manifest.settings)
        messages = [message for message in warned if message not in job.notes]
    sheets = done.sheets
    if (index := data.index) is not None:
        labels = (index[np.searchsorted(task.rows, sheet.rows)] for sheet in sheets)
        sheets = [
            replace(s, labels=plain_levels(own)) for s, own in zip(sheets, labels, strict=True)
        ]
    shard = encode(task.manifest, done.results, done.probe, sheets)
    rows, left = task.rows[: len(done.results)], task.rows[len(done.results) :]
    return Outcome(shard, rows, left, time.monotonic() - start, messages, done.refusal, done.alike)


_own = threading.local()  # threads share no model, since evaluating one switches its mode


def work_remotely(parcel: Array, token: str, task: Task, data: bytes, driver: int) -> Outcome:
    """`work` in another process. `parcel` is the pickled job, which is opened once."""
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
    return work(_own.job, task, pickle.loads(data))


@functools.cache
def _follow(driver: int) -> None:
    """End with the driver: joblib's processes outlive one that is killed."""

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()

"""What a worker does: explain a few seconds' worth of rows, and return them as a shard."""

import functools
import os
import pickle
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from joblib import parallel_config
from threadpoolctl import threadpool_limits

from harsanyi._core.checks import LimitError
from harsanyi._core.feedback import quiet
from harsanyi._core.game import Game, Rules, rules_of
from harsanyi._core.lattice import Array
from harsanyi._methods.summarize import summary_of
from harsanyi._workflows.explain import concepts_of
from harsanyi._workflows.runs.data import Data
from harsanyi._workflows.runs.probe import take_probe
from harsanyi._workflows.runs.shards import Explained, Failure, Manifest, Settings, encode

MakeGame = Callable[[Any], Game]

_LONGEST = 4.0  # seconds, after which a task hands back the rows that it has not begun
_LARGEST = 1 << 23  # effects in one shard, likewise


@dataclass(frozen=True)
class Task:
    manifest: Manifest
    rows: list[int]


@dataclass(frozen=True)
class Outcome:
    shard: bytes
    rows: list[int]  # those in the shard
    left: list[int]  # those handed back
    seconds: float
    warnings: list[str]
    refusal: LimitError | None = None  # of the last row
    alike: bool = False  # whether the other rows have as many variables as that one


def work(make_game: MakeGame, task: Task, data: Data) -> Outcome:
    """`data` holds the task's rows, in order."""
    results: dict[int, Explained | Failure] = {}
    start, probe, size = time.monotonic(), None, 0
    refusal, alike = None, False
    with single_threaded() as warned:
        for position, row in enumerate(task.rows):
            try:
                game = game_of(make_game, data[position])
                alike = game.subject.medium == "table"
                _limits.include_torch()  # which make_game may be the first to import
                results[row] = result = _explain(game, row, task.manifest.settings)
                size += 0 if result.whole is None else result.whole.terms.effects.size
                probe = probe or take_probe(game, row)
            except (Exception, SystemExit) as error:
                results[row] = _failure(error)
                refusal = LimitError(*error.args) if isinstance(error, LimitError) else None
            if refusal or time.monotonic() - start > _LONGEST or size > _LARGEST:
                break
        messages = list(warned)
    shard, left = encode(task.manifest, results, probe), task.rows[len(results) :]
    return Outcome(shard, list(results), left, time.monotonic() - start, messages, refusal, alike)


def game_of(make_game: MakeGame, item: Any) -> Rules:
    return rules_of(make_game(item), "make_game must return a game, as tabular does.")


def _explain(game: Rules, row: int, settings: Settings) -> Explained:
    # With one seed for all rows, estimates would share their errors, which would seem to recur.
    whole = concepts_of(game, budget=settings.budget, seed=settings.seed + row)
    summary = summary_of(
        whole, settings.size, settings.r2, gates=settings.gates, max_order=settings.max_order
    )
    measured = summary.evidence.measured
    measured = measured and replace(measured, masks=None, values=None, uniform=None)
    summary = summary.with_evidence(table=None, measured=measured)
    return Explained(summary, whole if settings.keep == "all" else None)


def _failure(error: BaseException) -> Failure:
    plain = (kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
    # The others cannot be built from a message alone.
    builtin = next(k.__name__ for k in plain if not k.__name__.endswith(("codeError", "Group")))
    frames = "".join(traceback.format_tb(error.__traceback__, limit=-4))
    return Failure(f"{type(error).__name__}: {error}"[:2000], builtin, frames.rstrip())


_own = threading.local()  # threads share no model, since evaluating one switches its mode


def work_remotely(parcel: Array, token: str, task: Task, data: bytes, driver: int) -> Outcome:
    """`work` in another process. `parcel` is the pickled `make_game`, which is opened once."""
    if os.getppid() == driver:
        _follow(driver)
    if getattr(_own, "token", None) != token:
        _own.token = _own.make_game = None
        try:
            _own.make_game, _own.token = pickle.loads(parcel.data), token
        except Exception as error:
            raise ImportError(
                f"A worker cannot load the model ({type(error).__name__}: {error}). Workers need "
                "the same packages and modules as this process, in the same versions."
            ) from error
    return work(_own.make_game, task, pickle.loads(data))


@functools.cache
def _follow(driver: int) -> None:
    """End with the driver: joblib's processes outlive one that is killed."""

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class _ProcessLimits:
    """Settings of the whole process, which hold while any of its threads is working."""

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, ExitStack()
        self._warned: dict[str, None] = {}

    def __enter__(self) -> dict[str, None]:
        with self._lock:
            if not self._users:
                self._apply()
            self._users += 1
        return self._warned

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()

    def include_torch(self) -> None:
        torch = sys.modules.get("torch")
        if torch and hasattr(torch, "set_num_threads") and torch.get_num_threads() > 1:
            self._undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)

    def _apply(self) -> None:
        import scipy.linalg  # noqa: F401  # only libraries that are loaded can be limited

        self.include_torch()
        self._undo.enter_context(threadpool_limits(1))
        self._undo.enter_context(warnings.catch_warnings(action="default"))
        warnings.filterwarnings("ignore", category=DeprecationWarning)
        self._warned = {}
        warnings.showwarning = lambda message, *_, **__: self._warned.setdefault(str(message))


_limits = _ProcessLimits()


@contextmanager
def single_threaded() -> Iterator[dict[str, None]]:
    """Compute on one thread, so that results are the same on any worker. Yields the warnings."""
    # OpenMP's limit and joblib's back end belong to each thread.
    with _limits as warned, threadpool_limits(1, "openmp"), parallel_config("sequential"), quiet():
        yield warned

"""Notices, warnings and progress. All go to standard error, and none changes a result."""

import inspect
import logging
import re
import sys
import time
import unicodedata
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from harsanyi._core.checks import Option

_PATIENCE = 2.0  # seconds of work that need no progress bar
_LOG_PACE = 10.0  # seconds, at least, between two lines of progress in a log
_warned: ContextVar[set[str] | None] = ContextVar("warned", default=None)
_is_quiet: ContextVar[bool] = ContextVar("is_quiet", default=False)
# The `advance` of a task of which the next one is a part, and the units that the part counts for.
_whole: ContextVar[tuple[Callable[[int], None], int] | None] = ContextVar("whole", default=None)


class HarsanyiWarning(UserWarning):
    """The category of every warning that this library gives."""


def for_console(text: str) -> str:
    """Respell what standard output cannot encode: R2 for R², or else an escape."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    lacking = [c for c in set(text) if not c.encode(encoding, "ignore")]
    plain = text.translate({ord(c): unicodedata.normalize("NFKC", c) for c in lacking})
    return plain.encode(encoding, "backslashreplace").decode(encoding)


def notify(message: str) -> None:
    """Tell the user of a choice made for them. Raising the logger's level silences it."""
    if not _is_quiet.get():
        logging.getLogger("harsanyi").warning(message)


def warn(message: str) -> None:
    """Warn that a result may mislead, pointing at the first frame outside this package."""
    level, frame = 1, inspect.currentframe()
    inner = ("harsanyi.", "functools")  # the second calls our cached properties
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith(inner):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, HarsanyiWarning, stacklevel=level)


def without_remedy(message: Any) -> str:
    """Leave out the clauses that name an option, which a result's later reader cannot pass."""

    def marked(piece: Any) -> str:
        pieces = getattr(piece, "args", ()) if isinstance(piece, str | Warning) else ()
        return "\0" if isinstance(piece, Option) else "".join(map(marked, pieces)) or str(piece)

    if "\0" not in (text := marked(message)):
        return text
    clauses = [clause for clause in re.split(r"(?<=[.;]) ", text) if "\0" not in clause]
    return re.sub(r";(?= [A-Z]|$)", ".", " ".join(clauses)) or str(message)


@contextmanager
def remembering_warnings() -> Iterator[set[str]]:
    """Yield a set for the warnings that are shown, which printed results then do not repeat."""
    shown: set[str] = set()
    token = _warned.set(shown)
    try:
        yield shown
    finally:
        _warned.reset(token)


def was_shown(remark: str) -> bool:
    """Tell whether a command has already printed a remark as a warning."""
    return remark in (_warned.get() or ())


@contextmanager
def quiet(*, unless: bool = False) -> Iterator[None]:
    """Hide the notices and progress of the work inside."""
    token = _is_quiet.set(_is_quiet.get() or not unless)
    try:
        yield
    finally:
        _is_quiet.reset(token)


@contextmanager
def as_part(advance: Callable[[int], None], units: int) -> Iterator[None]:
    """Let the task inside report to another task's `advance`, as that many of its units."""
    token = _whole.set((advance, units))
    try:
        yield
    finally:
        _whole.reset(token)


@contextmanager
def _part(
    total: int, advance_whole: Callable[[int], None], units: int
) -> Iterator[Callable[[int], None]]:
    done, token = 0, _whole.set(None)

    def advance(count: int) -> None:
        nonlocal done
        before, done = done, done + count
        advance_whole(units * done // total - units * before // total)

    try:
        yield advance
    finally:
        _whole.reset(token)


@contextmanager
def progress(
    total: int, task: str, unit: str, *, slow_start: bool = False
) -> Iterator[Callable[[int], None]]:
    """Yield `advance(count)`. Once the work looks long, state its cost and show a bar.

    Only the outermost task reports. With `slow_start` the first step, which may wait for workers
    to start, does not count towards the pace.
    """
    if whole := _whole.get():
        with _part(total, *whole) as advance_part:
            yield advance_part
        return
    logger = logging.getLogger("harsanyi")
    silent = _is_quiet.get() or not logger.isEnabledFor(logging.WARNING)
    start, done, timed = time.monotonic(), 0, 0
    bar: Any = None

    def advance(count: int) -> None:
        nonlocal bar, start, done, timed
        if slow_start and not done:
            start, done = time.monotonic(), count
            return
        done, timed = done + count, timed + count
        elapsed = time.monotonic() - start
        if bar is not None:
            bar.update(count)
        elif not silent and elapsed > 0.3 and elapsed * (total - done) > _PATIENCE * timed > 0:
            expected = _duration(elapsed * total / timed)
            logger.warning(f"{task}: {total:,} {unit}, about {expected}.")
            bar = _bar(task, total, done, unit)

    try:
        with quiet():
            yield advance
    finally:
        if bar is not None:
            bar.close()


def _bar(task: str, total: int, done: int, unit: str) -> Any:
    if not (sys.stderr and sys.stderr.isatty()):
        return _LoggedProgress(task, total, done)
    from tqdm import tqdm

    return tqdm(total=total, initial=done, unit=f" {unit}", leave=False)


class _LoggedProgress:
    """Progress for a log or a notebook: a plain line for each tenth of the work, at most."""

    def __init__(self, task: str, total: int, done: int) -> None:
        self._task, self._total, self._done = task, total, done
        self._tenths, self._time = 10 * done // total, time.monotonic()

    def update(self, count: int) -> None:
        self._done += count
        tenths, now = 10 * self._done // self._total, time.monotonic()
        if self._tenths < tenths < 10 and now - self._time >= _LOG_PACE:
            self._tenths, self._time = tenths, now
            logging.getLogger("harsanyi").warning(f"{self._task}: {10 * tenths}% done.")

    def close(self) -> None:
        """Do nothing, since the lines stay."""


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"

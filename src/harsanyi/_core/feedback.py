"""Notices, warnings and progress. All go to standard error, and none changes a result."""

import inspect
import logging
import sys
import time
import unicodedata
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_PATIENCE = 2.0  # seconds of work that need no progress bar
_reporting: ContextVar[bool] = ContextVar("reporting", default=False)
# The `advance` of a task of which the next one is a part, and the units that the part counts for.
_whole: ContextVar[tuple[Callable[[int], None], int] | None] = ContextVar("whole", default=None)


class HarsanyiWarning(UserWarning):
    """The category of every warning that this library gives."""


def for_console(text: str) -> str:
    """The text in characters that standard output can encode: R2 for R², or else an escape."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    lacking = [c for c in set(text) if not c.encode(encoding, "ignore")]
    plain = text.translate({ord(c): unicodedata.normalize("NFKC", c) for c in lacking})
    return plain.encode(encoding, "backslashreplace").decode(encoding)


def notify(message: str) -> None:
    """Tell the user of a choice made for them. Raising the logger's level silences it."""
    if not _reporting.get():
        logging.getLogger("harsanyi").warning(message)


def warn(message: str) -> None:
    """Warn that a result may mislead, pointing at the first frame outside this package."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith("harsanyi."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, HarsanyiWarning, stacklevel=level)


@contextmanager
def quiet() -> Iterator[None]:
    """Hide the notices and progress of the work inside."""
    token = _reporting.set(True)
    try:
        yield
    finally:
        _reporting.reset(token)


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
def progress(total: int, task: str, unit: str) -> Iterator[Callable[[int], None]]:
    """Yield `advance(count)`. Once the work looks long, state its cost and show a bar.

    Only the outermost task reports.
    """
    if whole := _whole.get():
        with _part(total, *whole) as advance_part:
            yield advance_part
        return
    logger = logging.getLogger("harsanyi")
    silent = _reporting.get() or not logger.isEnabledFor(logging.WARNING)
    start, done = time.monotonic(), 0
    bar: Any = None

    def advance(count: int) -> None:
        nonlocal bar, done
        done += count
        elapsed = time.monotonic() - start
        if bar is not None:
            bar.update(count)
        elif not silent and elapsed > 0.3 and elapsed * (total - done) > _PATIENCE * done > 0:
            from tqdm import tqdm

            expected = _duration(elapsed * total / done)
            logger.warning(f"{task}: {total:,} {unit}, about {expected}.")
            pace = 0.1 if sys.stderr and sys.stderr.isatty() else 2.0
            bar = tqdm(total=total, initial=done, unit=f" {unit}", leave=False, mininterval=pace)

    try:
        with quiet():
            yield advance
    finally:
        if bar is not None:
            bar.close()


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"

"""What the command line prints: results on standard output, and all else on standard error.

Errors, warnings and notices name flags where Python has arguments.
"""

import codecs
import io
import json
import logging
import os
import shlex
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import Any, TextIO

import click

from harsanyi._core import feedback
from harsanyi._core.checks import Option
from harsanyi._core.wording import printable

_FLAGS = {"n_jobs": "jobs", "groups": "group", "sample_weight": "weight", "y": "label"}
_BAD_INPUT = (ValueError, TypeError, LookupError, OSError, ImportError, MemoryError)
_results: ContextVar[TextIO | None] = ContextVar("results", default=None)


def show(result: object) -> None:
    """Print a command's result, which is all that --json lets onto standard output."""
    click.echo(result, _results.get())


def message(error: BaseException) -> str:
    """Word an error or a warning, with those of its notes that name an option."""
    if isinstance(error, KeyError) and error.args:  # whose text is in quotes
        return _safe(str(error.args[0]))
    notes = [note for note in getattr(error, "__notes__", ()) if _names_option(note)]
    return _safe("\n".join(map(_spelled, [error, *notes])))


def failure(error: Exception) -> click.ClickException:
    """Turn any error, a model's own included, into one message."""
    is_bare_key = isinstance(error, KeyError) and not message(error).endswith(".")
    if isinstance(error, _BAD_INPUT) and not is_bare_key:
        return click.ClickException(message(error))
    hint = "`harsanyi --traceback COMMAND ...` shows where it arose."
    return click.ClickException(f"{type(error).__name__}: {message(error)}\n{hint}")


def escape_what_cannot_be_encoded() -> None:
    """Let standard output escape the characters that it lacks, in a way that keeps JSON valid."""

    def escaped(error: Any) -> tuple[str, int]:
        return json.dumps(error.object[error.start : error.end])[1:-1], error.end

    codecs.register_error("harsanyi", escaped)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="harsanyi")


@contextmanager
def plain_feedback() -> Iterator[None]:
    """Show each warning once, and spell the options in warnings and notices as flags."""

    def respell(record: logging.LogRecord) -> bool:
        record.msg = _safe(_spelled(record.msg))
        return True

    logger = logging.getLogger("harsanyi")
    with warnings.catch_warnings(), feedback.remembering_warnings() as shown:

        def show_once(warning: Any, *_: Any) -> None:
            if (fact := feedback.without_remedy(warning)) not in shown:
                shown.add(fact)
                click.echo(f"Warning: {message(warning)}", err=True)

        warnings.showwarning = show_once  # type: ignore[assignment]
        logger.addFilter(respell)
        try:
            yield
        finally:
            logger.removeFilter(respell)


@contextmanager
def only_results() -> Iterator[None]:
    """Send whatever a model prints to standard error, from Python, from C or from a worker.

    The process's descriptor 1 is not restored, since C libraries flush their output at exit.
    """
    results: TextIO = sys.stdout
    if results == sys.__stdout__:
        results.flush()
        results = os.fdopen(os.dup(1), "w", encoding=results.encoding, errors=results.errors)
        os.dup2(2, 1)
    token = _results.set(results)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _results.reset(token)


def _safe(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def _names_option(source: object) -> bool:
    pieces = getattr(source, "args", ())
    return any(isinstance(piece, Option) or _names_option(piece) for piece in pieces)


def _spelled(source: Any) -> str:
    if _names_option(source):
        return "".join(map(_spelled, source.args))
    if not isinstance(source, Option):
        return str(source)
    flag = "--" + _FLAGS.get(source.name, source.name).replace("_", "-")
    return flag if source.value is None else f"{flag} {shlex.quote(str(source.value))}"

"""Errors and notices as the command line words them: with its flags where Python has arguments."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_FLAGS = {"n_jobs": "jobs", "groups": "group"}


def message(error: BaseException) -> str:
    """The error's text, and those of its notes that name an option."""
    notes = [note for note in getattr(error, "__notes__", ()) if _names_option(note)]
    if isinstance(error, KeyError) and error.args:  # whose text is in quotes
        return str(error.args[0])
    return "\n".join(map(_spelled, [error, *notes]))


@contextmanager
def notices_with_flags() -> Iterator[None]:
    """Spell the options in the library's notices as flags."""

    def respell(record: logging.LogRecord) -> bool:
        record.msg = _spelled(record.msg)
        return True

    logger = logging.getLogger("harsanyi")
    logger.addFilter(respell)
    try:
        yield
    finally:
        logger.removeFilter(respell)


def _is_option(piece: object) -> bool:
    return type(piece).__module__.startswith("harsanyi.") and hasattr(piece, "value")


def _names_option(source: Any) -> bool:
    return any(_is_option(piece) or _names_option(piece) for piece in getattr(source, "args", ()))


def _spelled(source: Any) -> str:
    if _names_option(source):
        return "".join(map(_spelled, source.args))
    if not _is_option(source):
        return str(source)
    name, value = source.name, source.value
    flag = "--" + _FLAGS.get(name, name).replace("_", "-")
    return flag if value is None else f"{flag} {shlex.quote(str(value))}"

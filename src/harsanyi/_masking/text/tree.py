"""The order of masks in which each text begins as the one before it did. It needs no torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

# What each model keeps between batches. It lasts for one call of a game, since the weights may
# change before the next.
paths: ContextVar[dict[Any, Any] | None] = ContextVar("paths", default=None)


@contextmanager
def keeping_paths() -> Iterator[None]:
    token = paths.set({})
    try:
        yield
    finally:
        paths.reset(token)

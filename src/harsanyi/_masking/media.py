"""What games over text and over images share."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def first_call(given: str, remedy: str) -> Iterator[None]:
    """Say what the model was given, if it fails on the first inputs that it sees."""
    try:
        yield
    except (RuntimeError, IndexError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise ValueError(f"The model failed on {given}: {cause}. {remedy}") from error

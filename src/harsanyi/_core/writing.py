"""Files appear whole or not at all, and a name of our choosing never replaces a user's file."""

import itertools
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a stream whose content replaces that of `path` once all of it is written.

    A file keeps its mode, and a pipe or device gets the bytes. An error names `path`, and leaves
    the file as it was.
    """
    given = Path(path).expanduser()
    if given.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the name of a file.")
    is_stream = given.exists() and not given.is_file()
    try:
        with _buffered(given) if is_stream else _drafted(given.resolve()) as stream:
            yield stream
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def _buffered(pipe: Path) -> Iterator[BinaryIO]:
    buffer = BytesIO()
    yield buffer
    pipe.write_bytes(buffer.getbuffer())


@contextmanager
def _drafted(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def write_text(path: str | os.PathLike[str], text: str, encoding: str = "utf-8") -> None:
    """Write a text to `path`, whole or not at all."""
    with atomic(path) as stream:
        stream.write(text.encode(encoding))


def remove_drafts(folder: Path) -> None:
    """Delete what writers that were killed have left. No other may be at work in the folder."""
    for draft in folder.glob(f".{'[0-9a-f]' * 32}.tmp"):
        draft.unlink()


def write_new(wanted: Path, content: bytes) -> Path:
    """Write to `wanted`, or to a numbered name if it holds something else, and return the path."""
    path = free_name(wanted, lambda found: found.read_bytes() == content)
    with atomic(path) as stream:
        stream.write(content)
    return path


def page_name(wanted: Path) -> Path:
    """Return `wanted`, or a numbered name if a file is there that is no page of ours."""
    return free_name(wanted, lambda found: b"<footer>Made with harsanyi " in found.read_bytes())


def free_name(wanted: Path, is_ours: Callable[[Path], bool] | None = None) -> Path:
    """Return `wanted`, or `wanted-2` and so on, so that no file is replaced unless `is_ours`."""
    numbered = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
    return next(
        path
        for path in itertools.chain([wanted], numbered)
        if not os.path.lexists(path) or (is_ours and path.is_file() and is_ours(path))
    )

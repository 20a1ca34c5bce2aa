"""Open what was stored: a result or a run."""

from os import PathLike
from pathlib import Path
from typing import Any

from harsanyi._io.results import load_result


def load(path: str | PathLike[str]) -> Any:
    """Open a file from `save` as `Concepts`, or a folder from `explain_many` as a `Run`.

    It needs neither the model nor torch, and runs no code from the file.
    """
    if Path(path).expanduser().is_dir():
        from harsanyi._runs import open_run

        return open_run(path)
    return load_result(path)

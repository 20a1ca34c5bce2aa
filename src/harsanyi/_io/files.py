"""`save` and `load`, which choose the format that suits what is stored."""

from os import PathLike
from pathlib import Path
from typing import Any

from harsanyi._core.concepts import Concepts, check_concepts
from harsanyi._io.results import load_result, save_result


def save(result: Concepts, path: str | PathLike[str]) -> None:
    """Write a result to one file, by convention `.npz`, that `load` opens without the model."""
    concepts = check_concepts(result)
    if Path(path).suffix.lower() in (".csv", ".json", ".html"):
        raise ValueError(
            f"save writes an .npz file, but the path is {path}. For other forms, use "
            "result.to_csv(path), result.to_json(path) or report(result, path)."
        )
    save_result(concepts, path)


def load(path: str | PathLike[str]) -> Any:
    """Open a file from `save` as `Concepts`, or a folder from `explain_many` as a `Run`.

    It needs neither the model nor torch, and runs no code from the file.
    """
    if Path(path).expanduser().is_dir():
        from harsanyi._runs import open_run

        return open_run(path)
    return load_result(path)

"""A result as one .npz file: plain arrays, and a JSON header with the format version."""

import json
import zipfile
import zlib
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from harsanyi._core import records
from harsanyi._core.concepts import Concepts, result_of
from harsanyi._core.result import FORMAT, restore_result
from harsanyi._core.writing import atomic

_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError),
    *(ValueError, KeyError, TypeError, AttributeError, OSError),
)


def save(result: Concepts, path: str | PathLike[str]) -> None:
    """Write a result to one file, by convention `.npz`, that `load` opens without the model."""
    tree, arrays = records.flatten(result_of(result))
    if Path(path).suffix.lower() in (".csv", ".json", ".html"):
        raise ValueError(
            f"save writes an .npz file, but the path is {path}. For other forms, use "
            "result.to_csv(path), result.to_json(path) or report(result, path)."
        )
    header = json.dumps({"format": FORMAT, "concepts": tree}).encode()
    contents: dict[str, Any] = {"header": np.frombuffer(header, np.uint8), **arrays}
    with atomic(path) as stream:
        np.savez(stream, **contents)


def load_result(path: str | PathLike[str]) -> Concepts:
    with Path(path).expanduser().open("rb") as stream:
        try:
            with np.lib.npyio.NpzFile(stream, allow_pickle=False) as arrays:
                header = json.loads(arrays["header"].tobytes())
                if header["format"] <= FORMAT:
                    return Concepts(restore_result(header["concepts"], arrays))
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is damaged, or is no result of harsanyi.save ({error}). Restore it from "
                "a copy, or explain again."
            ) from error
    raise ValueError(
        f"{path} has format {header['format']}, and this release reads up to format {FORMAT}. "
        "Upgrade harsanyi to open it."
    )

"""`save` and `load`. Whatever they take is one .npz file: named arrays, and a JSON header."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from harsanyi._core.concepts import Concepts
from harsanyi._core.writing import atomic
from harsanyi._io import results
from harsanyi._io.results import DAMAGE, FORMAT, Arrays, Header


def save(result: Any, path: str | PathLike[str]) -> None:
    """Write concepts, citations or a scorecard to one `.npz` file, which `load` opens."""
    if Path(path).suffix.lower() in (".csv", ".json", ".html"):
        raise ValueError(
            f"save writes an .npz file, but the path is {path}. For other forms, use "
            "result.to_csv(path), result.to_json(path) or report(result, path)."
        )
    header, arrays = _encode(result)
    text = json.dumps({"format": FORMAT, **header}).encode()
    contents: dict[str, Any] = {"header": np.frombuffer(text, np.uint8), **arrays}
    with atomic(path) as stream:
        np.savez(stream, **contents)


def load(path: str | PathLike[str]) -> Any:
    """Open a file from `save`, or the folder of a run, of this release or any earlier one.

    It needs neither the model nor torch, and runs no code from the file.
    """
    if Path(path).expanduser().is_dir():
        from harsanyi._io.runs import open_run

        return open_run(path)
    with Path(path).expanduser().open("rb") as stream:
        try:
            with np.lib.npyio.NpzFile(stream, allow_pickle=False) as arrays:
                header = json.loads(arrays["header"].tobytes())
                if header["format"] <= FORMAT:
                    return _decode(header, arrays)
        except DAMAGE as error:
            raise ValueError(
                f"{path} is damaged, or is no result of harsanyi.save ({error}). Restore it from "
                "a copy, or explain again."
            ) from error
    raise ValueError(
        f"{path} has format {header['format']}, and this release reads up to format {FORMAT}. "
        "Upgrade harsanyi to open it."
    )


# The other modules are imported late, since concepts of this format need NumPy alone.


def _encode(result: Any) -> tuple[Header, Arrays]:
    if isinstance(result, Concepts):
        header, arrays = results.encode(result)
        return {"concepts": header}, arrays
    from harsanyi._citations import Citations

    if isinstance(result, Citations):
        whole = () if result.whole is None else (result.whole,)
        parts = list(map(results.encode, result.concepts + whole))
        arrays = {f"{k}.{name}": own[name] for k, (_, own) in enumerate(parts) for name in own}
        return {"citations": {"spans": result.spans, "results": [own for own, _ in parts]}}, arrays
    from harsanyi._io import scorecards
    from harsanyi._scorecard import Scorecard

    if isinstance(result, Scorecard):
        header, arrays = scorecards.encode(result)
        return {"scorecard": header}, arrays
    raise TypeError(
        f"save takes concepts, citations or a scorecard, but got a {type(result).__name__}. Pass "
        "the result of explain, summarize, cite or distill. To keep a run, give it a folder with "
        "out=."
    )


def _decode(header: Header, arrays: Arrays) -> Any:
    if "scorecard" in header:
        from harsanyi._io import scorecards

        return scorecards.decode(header["scorecard"], arrays)
    if "citations" in header:
        return _decode_citations(header["citations"], arrays)
    if header["format"] < FORMAT:
        from harsanyi._io import migrate

        return results.decode(*migrate.result(header["concepts"], arrays))
    return results.decode(header["concepts"], arrays)


def _decode_citations(header: Header, arrays: Arrays) -> Any:
    from harsanyi._citations import Citations

    owned: list[dict[str, Any]] = [{} for _ in header["results"]]
    for name in set(arrays) - {"header"}:
        number, _, key = name.partition(".")
        owned[int(number)][key] = arrays[name]
    found = tuple(map(results.decode, header["results"], owned))
    spans = tuple((start, stop) for start, stop in header["spans"])
    return Citations(spans, found[: len(spans)], *found[len(spans) :])

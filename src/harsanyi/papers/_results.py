"""Measurements as JSON, with a row to a line, and as Markdown tables."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from harsanyi._core.writing import write_text

Formats = Mapping[str, str | Callable[[float], str]]

FORMAT = 1

_FLAT_LIST = re.compile(r"\[\n[^\[\]{}]*\n *\]")
_LINE_BREAK = re.compile(r"\n *")
_ORIGINS = {
    "subset": "a subset",
    "modified": "not the published files",
    "unverified": "no checksum known",
}


def pack(frame: pd.DataFrame) -> dict[str, Any]:
    """Turn a frame into lists. Numbers keep five significant digits; a missing one is null."""

    def plain(value: Any) -> Any:
        if not isinstance(value, float):
            return value
        return float(f"{value:.5g}") if math.isfinite(value) else None

    table = frame.to_dict("split", index=False)
    rows = [[plain(value) for value in row] for row in table["data"]]
    return {"columns": table["columns"], "rows": rows}


def unpack(table: dict[str, Any]) -> pd.DataFrame:
    rows = [[math.nan if value is None else value for value in row] for row in table["rows"]]
    return pd.DataFrame(rows, columns=table["columns"])


def write(path: Path, content: dict[str, Any]) -> None:
    """Write JSON with each row of a table on one line."""
    text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False)
    text = _FLAT_LIST.sub(lambda found: _LINE_BREAK.sub(" ", found[0]), text)
    write_text(path, text + "\n")


def read(path: Path) -> dict[str, Any]:
    try:
        result: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        newer = result["format"] > FORMAT
        if not newer:
            result["numbers"] = {key: unpack(table) for key, table in result["numbers"].items()}
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a result of harsanyi reproduce, or is damaged.") from error
    if newer:
        raise ValueError(
            f"{path} has format {result['format']}, and this release reads up to {FORMAT}. "
            "Upgrade harsanyi."
        )
    return result


def number(value: float) -> str:
    """Format a number with three significant digits."""
    if value and not 1e-3 <= abs(value) < 1e6:
        return f"{value:.1e}"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,g}"


def summary(frame: pd.DataFrame, by: Sequence[str], formats: Formats) -> pd.DataFrame:
    """Make a row for each group of `by`, and a text column for each key of `formats`.

    A cell is the mean; where the group has several seeds, ± the standard deviation of their means.
    """
    by_seed = frame.groupby([*by, "seed"], sort=False)[list(formats)].mean()
    groups = by_seed.groupby(list(by), sort=False)
    cells = {key: groups[key].agg(_cell, form) for key, form in formats.items()}
    return pd.DataFrame(cells).reset_index()


def arrows(frame: pd.DataFrame, variant: str, formats: Formats) -> pd.DataFrame:
    """Make a row for each network, whose cells join its variants: "first → second"."""
    cells = summary(frame, ["data", "model", variant], formats)
    networks = cells.groupby(["data", "model"], sort=False)
    return networks[list(formats)].agg(" → ".join).reset_index()


def _cell(values: "pd.Series[float]", form: str | Callable[[float], str]) -> str:
    text = form.format if isinstance(form, str) else form
    values = values.dropna()
    if values.empty:
        return ""
    if len(values) == 1:
        return text(values.mean())
    return f"{text(values.mean())} ± {text(values.std())}"


def markdown(frame: pd.DataFrame) -> str:
    """Format a pipe table whose columns line up, so that it reads in a terminal too."""
    columns = []
    for name, values in frame.fillna("").astype(str).items():
        head = str(name)
        width = max(3, len(head), *map(len, values))
        columns.append([cell.ljust(width) for cell in (head, "-" * width, *values)])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def provenance(result: Mapping[str, Any]) -> str:
    """Write one line on the scale, the settings and any data that is not the published data."""
    settings = "".join(f"; {name}: {value:,}" for name, value in result["settings"].items())
    remarks = [
        f"{name} ({_ORIGINS[origin]})"
        for name, files in result["data"].items()
        for origin in _ORIGINS
        if any(file["origin"] == origin for file in files.values())
    ]
    data = f" Data: {', '.join(remarks)}." if remarks else ""
    return f"Scale `{result['scale']}`{settings}.{data}"

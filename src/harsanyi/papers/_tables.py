"""Measurements as Markdown tables."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

__all__ = ["markdown", "number", "provenance", "summary"]

Format = Callable[[float], str]

_ORIGINS = {
    "subset": "a subset",
    "modified": "not the published files",
    "unverified": "no checksum known",
}


def number(value: float) -> str:
    """Three significant digits."""
    if value and not 1e-3 <= abs(value) < 1e6:
        return f"{value:.1e}"
    return f"{float(f'{value:.3g}'):,g}"


def summary(
    frame: pd.DataFrame, by: Sequence[str], formats: Mapping[str, str | Format]
) -> pd.DataFrame:
    """A row for each group of `by`, and a text column for each key of `formats`.

    A cell is the mean; where the group has several seeds, ± the standard deviation of their means.
    """
    by_seed = frame.groupby([*by, "seed"], sort=False)[list(formats)].mean()
    groups = by_seed.groupby(list(by), sort=False)
    cells = {key: groups[key].agg(_cell, form) for key, form in formats.items()}
    return pd.DataFrame(cells).reset_index()


def _cell(values: "pd.Series[float]", form: str | Format) -> str:
    write = form.format if isinstance(form, str) else form
    if (values := values.dropna()).empty:
        return ""
    return write(values.mean()) + (f" ± {write(values.std())}" if len(values) > 1 else "")


def markdown(frame: pd.DataFrame) -> str:
    """A pipe table whose columns line up, so that it reads in a terminal too."""
    cells = np.array([list(frame.columns), *frame.fillna("").to_numpy().tolist()], dtype=str)
    widths = np.maximum(np.char.str_len(cells).max(axis=0), 3).tolist()
    head, *body = (map(str.ljust, row, widths) for row in cells.tolist())
    lines = [head, ("-" * width for width in widths), *body]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def provenance(result: Mapping[str, Any]) -> str:
    """One line on the scale, the settings and any data that is not the published data."""
    settings = "".join(f"; {name}: {value:,}" for name, value in result["settings"].items())
    remarks = [
        f"{name} ({_ORIGINS[origin]})"
        for name, files in result["data"].items()
        for origin in _ORIGINS
        if any(file["origin"] == origin for file in files.values())
    ]
    data = f" Data: {', '.join(remarks)}." if remarks else ""
    return f"Scale `{result['scale']}`{settings}.{data}"

"""Results in the forms that other programs read: CSV, JSON and shap's `Explanation`."""

import csv
import io
import json
import math
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.keys import AnyOf
from harsanyi._core.lattice import Floats
from harsanyi._core.writing import write_text

if TYPE_CHECKING:
    import pandas as pd


def as_csv(rows: list[dict[str, Any]], path: str | PathLike[str] | None) -> str:
    """Return rows that each have a `concept` as CSV, and write it to `path` if there is one."""
    stream = io.StringIO()
    writer = csv.DictWriter(stream, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    # As a JSON list a concept is unambiguous, and no name can start a spreadsheet formula.
    for row in rows:
        cells = {key: None if cell != cell else cell for key, cell in row.items()}  # NaN is empty
        writer.writerow(cells | {"concept": json.dumps(row["concept"], ensure_ascii=False)})
    text = stream.getvalue()
    if path is not None:
        write_text(path, text, "utf-8" if text.isascii() else "utf-8-sig")  # Excel needs the mark
    return text


def as_json(document: dict[str, Any], path: str | PathLike[str] | None) -> str:
    """Return a document as strict JSON, and write it to `path` if there is one."""
    text = json.dumps(strict(document), indent=2, ensure_ascii=False) + "\n"
    if path is not None:
        write_text(path, text)
    return text


def strict(value: Any) -> Any:
    """Return a tree with None for NaN and infinity, which JSON lacks."""
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple | AnyOf):
        return [strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def shap_explanation(values: "pd.DataFrame", masked: Floats, cells: "pd.DataFrame | None") -> Any:
    """Wrap rows of Shapley values as a `shap.Explanation`.

    shap computes with numbers, so categories are coded, and keep their names for display.
    """
    shap = checks.require("shap", "shap")
    data = shown = None
    if cells is not None:
        data = np.column_stack([_numbers(column) for _, column in cells.items()])
        if any(dtype.kind not in "biuf" for dtype in cells.dtypes):
            shown = cells.to_numpy(object, na_value=np.nan)  # shap cannot format None
    names = list(values.columns)
    return shap.Explanation(values.to_numpy(copy=True), masked.copy(), data, shown, None, names)


def _numbers(column: "pd.Series") -> Floats:
    """Code a column's values: a categorical's in its own order, and other text by the alphabet."""
    if column.dtype.kind in "biuf":
        return np.asarray(column.to_numpy(np.float64))
    if column.dtype == "category":
        codes = column.cat.codes.to_numpy()
    else:
        codes, _ = column.map(str, na_action="ignore").factorize(sort=True)
    return np.where(codes < 0, np.nan, codes)

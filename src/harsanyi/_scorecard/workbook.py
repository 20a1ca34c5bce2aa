"""A scorecard as an Excel workbook, in which no name or category can become a formula or a link."""

import math
from collections.abc import Iterable
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import xlsxwriter

from harsanyi._core.wording import key_label
from harsanyi._core.writing import atomic
from harsanyi._scorecard import findings, frames
from harsanyi._scorecard.evidence import Evidence
from harsanyi._scorecard.scale import Scale
from harsanyi._scorecard.terms import Tables

_FORMATS = {
    "effect": "+0.0000;-0.0000;0",
    "factor": "0.000",
    "points": "+0.0;-0.0;0",
    "rows": "#,##0",
    "gain": "0.00%",
    "taken_over": "0%",
}
_LONGEST_TEXT = 32_767  # that a cell holds
_WIDEST = 60  # letters in a column


def write(path: str | PathLike[str], tables: Tables, scale: Scale, evidence: Evidence) -> None:
    """Write a summary, the terms, any losses, and then one sheet a table."""
    if Path(path).suffix.lower() != ".xlsx":
        raise ValueError(f"to_excel writes an .xlsx file, but the path is {path}. Rename it.")
    buffer = BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        _summary(book, tables, scale, evidence)
        terms = frames.terms(tables, evidence)
        names = [f"Table {number}" for number in range(1, len(terms) + 1)]
        _sheet(book, "Terms", terms.assign(sheet=names))
        if evidence.model_loss:
            _sheet(book, "Losses", frames.losses(evidence).reset_index(allow_duplicates=True))
        for name, term in zip(names, tables.terms, strict=True):
            parts = [frames.cells(tables, term, scale, k) for k in range(len(scale.targets))]
            frame = parts[0]
            if len(parts) > 1:
                frame = pd.concat(parts, keys=scale.targets, names=[scale.subject.noun])
            _sheet(book, name, frame.reset_index(allow_duplicates=True))
    with atomic(path) as stream:
        stream.write(buffer.getbuffer())


def _summary(book: Any, tables: Tables, scale: Scale, evidence: Evidence) -> None:
    sheet, wrapped = (
        book.add_worksheet("Summary"),
        book.add_format({"text_wrap": True, "align": "left"}),
    )
    sheet.set_column(0, 0, 16, book.add_format({"bold": True, "valign": "top"}))
    sheet.set_column(1, 1, 110, wrapped)
    said = [findings.headline(tables, evidence), *findings.sentences(tables, evidence)]
    rows: list[tuple[str, Any]] = [("Scorecard", " ".join(said))]
    for output, intercept in enumerate(tables.intercept.tolist()):
        rows += [("score", scale.subject_of(output).output), ("intercept", intercept)]
        if scale.points:
            rows.append(("base points", scale.points.offset + scale.points.factor * intercept))
    rows += [
        ("how to score", "Find the row's cell in each table, and add its effect to the intercept."),
        ("other values", findings.UNKNOWN_VALUES),
        *(("caution", caution) for caution in findings.cautions(scale, evidence)),
    ]
    for number, row in enumerate(rows):
        _row(sheet, number, row)


def _sheet(book: Any, name: str, frame: pd.DataFrame) -> None:
    sheet = book.add_worksheet(name)
    for place, (heading, column) in enumerate(frame.items()):
        is_text = column.dtype.kind not in "iuf"
        longest = max([len(_as_text(cell)) for cell in column if is_text] + [len(heading), 9])
        form = {"num_format": "@" if is_text else _FORMATS.get(heading, "General")}
        sheet.set_column(place, place, min(longest + 2, _WIDEST), book.add_format(form))
    _row(sheet, 0, frame.columns, book.add_format({"bold": True, "bottom": 1}))
    sheet.freeze_panes(1, 0)
    for number, row in enumerate(frame.itertuples(index=False, name=None), 1):
        _row(sheet, number, row)


def _row(sheet: Any, number: int, cells: Iterable[Any], form: Any = None) -> None:
    for place, cell in enumerate(cells):
        if isinstance(cell, bool) or not isinstance(cell, int | float):
            text = _as_text(cell)
            sheet.write_string(number, place, text[:_LONGEST_TEXT], form)
        elif math.isfinite(cell):
            sheet.write_number(number, place, cell, form)


def _as_text(cell: Any) -> str:
    return key_label(cell) if isinstance(cell, tuple) else str(cell)

"""Concepts as CSV and JSON, for spreadsheets and programs."""

import csv
import io
import json
import math
from os import PathLike
from typing import Any

from harsanyi._core import sources
from harsanyi._core.keys import AnyOf
from harsanyi._core.result import Result
from harsanyi._core.writing import write_text


def as_csv(result: Result, path: str | PathLike[str] | None, top: int | None) -> str:
    rows = _rows(result, [0, *result.terms.strongest(top)])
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


def as_json(result: Result, path: str | PathLike[str] | None, top: int | None) -> str:
    subject = result.subject
    document = {
        "kind": result.kind,
        "target": result.subject.target,
        "predicted": subject.predicted,
        "unit": result.subject.unit,
        "baseline": subject.baseline,
        **(_sample(result) if subject.rows else {}),
        **(_exchange(result) if subject.answer else {}),
        "names": result.names,
        "values": subject.values,
        "baseline_values": subject.baselines,
        "prediction": result.evidence.prediction,
        "masked_output": result.masked_output,
        "r2": result.evidence.r2,
        **result.evidence.figures(),
        "calls": result.evidence.calls,
        "draws": result.terms.draws,
        "notes": result.notes,
        "concepts": _rows(result, result.terms.strongest(top)),
    }
    text = json.dumps(strict(document), indent=2, ensure_ascii=False) + "\n"
    if path is not None:
        write_text(path, text)
    return text


def _exchange(result: Result) -> dict[str, Any]:
    return {
        "question": result.subject.question,
        "answer": result.subject.answer,
        "importance": dict(zip(result.names, sources.importances(result).tolist(), strict=True)),
    }


def _sample(result: Result) -> dict[str, float]:
    return {
        "background_rows": result.subject.rows,
        "background_population": result.subject.population,
        "sample_error": result.evidence.sample_error,
    }


def strict(value: Any) -> Any:
    """A tree with None for NaN and infinity, which JSON lacks."""
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple | AnyOf):
        return [strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _rows(result: Result, rows: list[int]) -> list[dict[str, Any]]:
    columns = result.exported(rows)
    columns["concept"] = [tuple(key) for key in columns["concept"]]
    cells = [part if isinstance(part, list) else part.tolist() for part in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]

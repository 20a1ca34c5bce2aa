"""Concepts as CSV and JSON, for spreadsheets and programs."""

import csv
import io
import json
import math
from os import PathLike
from typing import TYPE_CHECKING, Any

from harsanyi._core.writing import write_text

if TYPE_CHECKING:
    from harsanyi._core.concepts import Concepts


def as_csv(concepts: "Concepts", path: str | PathLike[str] | None, top: int | None) -> str:
    rows = _rows(concepts, [0, *concepts._strongest(top)])
    stream = io.StringIO()
    writer = csv.DictWriter(stream, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    # As a JSON list a concept is unambiguous, and no name can start a spreadsheet formula.
    writer.writerows(r | {"concept": json.dumps(r["concept"], ensure_ascii=False)} for r in rows)
    text = stream.getvalue()
    if path is not None:
        write_text(path, text, "utf-8" if text.isascii() else "utf-8-sig")  # Excel needs the mark
    return text


def as_json(concepts: "Concepts", path: str | PathLike[str] | None, top: int | None) -> str:
    subject, measured = concepts._subject, concepts._evidence.measured
    document = {
        "kind": concepts.kind,
        "target": concepts.target,
        "predicted": subject.predicted,
        "unit": concepts.unit,
        "baseline": subject.baseline,
        "names": concepts.names,
        "values": subject.values,
        "baseline_values": subject.baselines,
        "prediction": concepts.prediction,
        "masked_output": concepts[()],
        "r2": concepts.r2,
        **(measured.figures() if measured else {}),
        "calls": concepts.calls,
        "draws": concepts.draws,
        "notes": concepts.notes,
        "concepts": _rows(concepts, concepts._strongest(top)),
    }
    text = json.dumps(strict(document), indent=2, ensure_ascii=False) + "\n"
    if path is not None:
        write_text(path, text)
    return text


def strict(value: Any) -> Any:
    """A tree with None for NaN and infinity, which JSON lacks."""
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _rows(concepts: "Concepts", rows: list[int]) -> list[dict[str, Any]]:
    columns = concepts._columns(rows)
    cells = [part if isinstance(part, list) else part.tolist() for part in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]

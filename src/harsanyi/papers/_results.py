"""Result files: JSON with tidy tables of numbers, a row to a line."""

import json
import math
import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

__all__ = ["FORMAT", "pack", "read", "unpack", "write"]

FORMAT = 1


def pack(frame: pd.DataFrame) -> dict[str, Any]:
    """Numbers keep five significant digits; a missing one is null."""

    def plain(value: Any) -> Any:
        if not isinstance(value, float):
            return value
        return float(f"{value:.5g}") if math.isfinite(value) else None

    table = frame.to_dict("split", index=False)
    return {"columns": table["columns"], "rows": [list(map(plain, row)) for row in table["data"]]}


def unpack(table: dict[str, Any]) -> pd.DataFrame:
    rows = [[math.nan if value is None else value for value in row] for row in table["rows"]]
    return pd.DataFrame(rows, columns=table["columns"])


def write(path: Path, content: dict[str, Any]) -> None:
    """Replace the file in one step, so that an interruption leaves no half of it."""
    text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False)
    text = re.sub(r"\[\n[^\[\]{}]*\n *\]", lambda flat: re.sub(r"\n *", " ", flat[0]), text)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_text(text + "\n", encoding="utf-8")
    draft.replace(path)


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

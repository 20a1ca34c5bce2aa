"""Numbers and texts in the small form that the page's script reads."""

import base64
import json
import math
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from harsanyi._core import wording
from harsanyi._core.lattice import Array
from harsanyi._core.subject import scalar

AT_ONCE = 1 << 22  # cells of a table of rows by variables, or by concepts
LISTED = 6  # rows in which a variable or an interaction matters most
_LONGEST = 80  # characters of a value


def packed(data: dict[str, Any]) -> str:
    """JSON, deflated, in base 64. No text of the user's can end a script in that form."""
    document = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(zlib.compress(document.encode(), 4)).decode()


def number(value: float, digits: int = 5) -> float | None:
    """One digit more than the page shows, or None for what JSON lacks."""
    return float(f"{value:.{digits}g}") if math.isfinite(value) else None


def numbers(values: Any, digits: int = 5) -> list[float | None]:
    distinct, places = np.unique(np.asarray(values, float), return_inverse=True)
    short = np.array([number(value, digits) for value in distinct.tolist()], object)
    return list(short[places])


def text(cell: Any) -> str:
    return shortened(wording.value_text(scalar(cell)))


def shortened(whole: str) -> str:
    start = whole if len(whole) <= _LONGEST else whole[: _LONGEST - 1] + "…"
    return start if start.isprintable() else wording.printable(start)


def texts(cells: Iterable[Any]) -> list[str]:
    return [text(cell) for cell in cells]


def largest(effects: Array, count: int) -> Array:
    """The places of the largest effects of either sign, without any that are 0."""
    sizes = np.abs(effects)
    places = np.argsort(-sizes, kind="stable")[:count]
    return np.asarray(places[sizes[places] > 0])


def batches(count: int, rows: int) -> list[slice]:
    """Parts of `count` columns, each of which fits in memory for all rows."""
    step = max(1, AT_ONCE // rows)
    return [slice(start, start + step) for start in range(0, count, step)]

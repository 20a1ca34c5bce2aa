"""Columns of cells as numbers, truth values, dates or text."""

import datetime
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core.checks import Option, OptionError, listing
from harsanyi._core.lattice import Array

MISSING = frozenset(
    {"?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"}
    | {"#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
)
_NO_NUMBER = {"-", "--", "–", "—", ".", "none", "na", "n/a", "n.a.", "nan", "null", "\\n"}
_SPACES = " \u00a0\u202f\u2009'’"  # between groups of three digits
_OTHER = {".": ",", ",": "."}
_DATE = re.compile(r"\d{1,4}([-./ ])(?:\d\d?|[^\W\d]{3,9})\1\d{2,4}(?:[ T]\d\d?:.*)?")


class Flag(Option):
    """An option of the reader, in both spellings, since its notices name the flags."""

    def __str__(self) -> str:
        flag = f"--{self.name} {self.value or ''}".strip()
        return f"{super().__str__()} ({flag})"


def _pattern(mark: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{_OTHER[mark]}{_SPACES}]\d{{3}})+"
    body = rf"(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?"
    return re.compile(rf"[-+−]?(?:{body}|inf|infinity)", re.ASCII | re.IGNORECASE)


_NUMBER = {mark: _pattern(mark) for mark in _OTHER}


def as_word(cell: Any) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def is_gap(cell: Any, markers: Collection[str] = ()) -> bool:
    """Whether the cell stands for a missing value in a column of numbers."""
    return isinstance(cell, str) and (cell.strip() in markers or cell.strip().lower() in _NO_NUMBER)


def looks_numeric(cell: Any) -> bool:
    return any(pattern.fullmatch(str(cell).strip()) for pattern in _NUMBER.values())


def _number(cell: Any, plain: dict[int, Any]) -> float:
    if cell is None or is_gap(cell):
        return np.nan
    word = cell.translate(plain) if isinstance(cell, str) else as_word(cell)
    return int(word) if len(word) < 21 and word.lstrip("+-").isdigit() else float(word)


class _Column:
    """Cells by line, held as the distinct ones (`levels`) and each row's position among those."""

    def __init__(self, cells: pd.Series, markers: set[str]) -> None:
        self.cells = cells
        self.codes, distinct = pd.factorize(cells.to_numpy(), use_na_sentinel=False)
        levels = [cell.strip() if isinstance(cell, str) else cell for cell in distinct]
        self.markers = markers.intersection(levels)
        self.levels = [None if cell in markers else cell for cell in levels]
        # The cells of text that must be numbers if the column is to be numeric.
        self.words = [c for c in self.levels if isinstance(c, str) and c.lower() not in _NO_NUMBER]

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks under which all cells are numbers."""
        typed = {type(cell) for cell in self.levels if cell is not None} - {str}
        if typed - {int, float} or not (typed or self.words):
            return set()
        return {mark for mark, number in _NUMBER.items() if all(map(number.fullmatch, self.words))}

    def where(self, cell: Any) -> str:
        line = self.cells.index[np.argmax(self.codes == self.levels.index(cell))]
        return f"line {line} has {cell!r} in the column {self.cells.name!r}"

    def mark(self, settled: set[str], sep: str | None, whole: bool, remarks: list[str]) -> str:
        """The decimal mark. Where 1.250 may be either, the column's type or other columns tell."""
        marked = [word for word in self.words if "." in word or "," in word]
        if len(self.marks) == 1 or not marked:
            return max(self.marks)
        if whole and not all(word.endswith("000") for word in marked):
            return "," if "." in marked[0] else "."
        if len(settled) == 1:
            return max(settled)
        doubt = f"{self.where(marked[0])}, whose mark may be for decimals or for thousands"
        if settled or sep == ";" or "," in marked[0]:
            raise OptionError(f"{doubt}. Give the decimal mark, . or , with ", Flag("decimal"), ".")
        if sep != ",":
            remarks.append(f"{doubt}, and is read as for decimals (--decimal)")
        return "."

    def numbers(self, mark: str, remarks: list[str]) -> Array:
        if mark not in self.marks:
            odd = self.where(next(word for word in self.words if not _NUMBER[mark].fullmatch(word)))
            raise OptionError(f"{odd}, which is no number with ", Flag("decimal", mark), ".")
        if padded := next((w for w in self.words if w[0] == "0" and w[1:].isdigit()), None):
            remarks.append(f"{self.where(padded)}, which loses its leading zeros (--as-text)")
        if mark == ".":
            with suppress(ValueError):  # plain fractions, the bulk of large tables, convert at once
                floats = np.array(self.levels, dtype=np.float64)
                if (floats != np.floor(floats)).any():
                    return np.asarray(floats[self.codes])
        plain = str.maketrans({"−": "-", mark: "."} | dict.fromkeys(_OTHER[mark] + _SPACES))
        values = [_number(cell, plain) for cell in self.levels]
        whole = all(isinstance(value, int) and abs(value) < 1 << 63 for value in values)
        return np.asarray(np.array(values, np.int64 if whole else np.float64)[self.codes])

    def mapped(self, convert: Callable[[Any], Any]) -> pd.Series:
        values = pd.Series([np.nan if cell is None else convert(cell) for cell in self.levels])
        return values.take(self.codes).reset_index(drop=True)

    def others(self, remarks: list[str]) -> pd.Series:
        known = [cell for cell in self.levels if cell is not None]
        if known and all(isinstance(cell, datetime.date) for cell in known):
            return pd.Series(pd.to_datetime(self.levels)[self.codes])
        if all(str(cell).lower() in ("true", "false") for cell in known):
            return self.mapped(lambda cell: str(cell).lower() == "true")
        remarks += islice(self._doubts(), 1)
        return self.mapped(as_word)

    def _doubts(self) -> Iterator[str]:
        """Remarks on text that a reader takes for numbers, dates or one value, and a model not."""
        plain = (unicodedata.normalize("NFKC", str(cell)).strip("()%$€£- ") for cell in self.levels)
        numeric = np.array([looks_numeric(cell) for cell in plain])[self.codes]
        if self.words and 2 * numeric.sum() > pd.notna(self.levels)[self.codes].sum():
            odd = min(self.words, key=looks_numeric)
            yield f"{self.where(odd)}, so all of it is read as text (--missing)"
        if self.words and all(map(_DATE.fullmatch, self.words)):
            yield f"{self.where(self.words[0])}, whose dates stay text, as they are spelled"
        first: dict[str, str] = {}
        for word in self.words:
            if (other := first.setdefault(word.casefold(), word)) != word:
                yield f"{self.where(word)}, which counts as another value than {other!r}"


def typed_frame(
    cells: pd.DataFrame,
    sep: str | None,
    decimal: str | None,
    markers: set[str],
    types: Mapping[str, type],
    remarks: list[str],
) -> pd.DataFrame:
    texts = {name for name in cells if types.get(name.casefold()) is str}
    columns = {name: _Column(cells[name], markers) for name in cells}
    seen = {marker for column in columns.values() for marker in column.markers}
    numeric = {name: c for name, c in columns.items() if c.marks and name not in texts}
    settled = {max(column.marks) for column in numeric.values() if len(column.marks) == 1}
    data = {}
    for name, column in columns.items():
        if name in numeric:
            whole = types.get(name.casefold()) is int
            mark = decimal or column.mark(settled, sep, whole, remarks)
            data[name] = column.numbers(mark, remarks)
            seen.update(str(cell) for cell in column.levels if is_gap(cell))
        else:
            data[name] = column.mapped(as_word) if name in texts else column.others(remarks)
    if decimal is None and "," in settled:
        remarks.append("decimal commas (--decimal)")
    if shown := sorted(seen - {""} - (markers - MISSING)):
        remarks.append(f"{listing(shown)} for a missing value (--missing)")
    return pd.DataFrame(data)

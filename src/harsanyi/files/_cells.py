"""Columns of cells as numbers, truth values, dates or text."""

import datetime
import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core.checks import listing
from harsanyi._core.lattice import Array

MISSING = frozenset({"?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})
_SPREADSHEET_ERRORS = {"#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
_NO_NUMBER = frozenset({"-", "--", "–", "—", ".", "None", "none", "na", "n.a.", "NAN", "\\N"})
_SPACES = " \u00a0\u202f\u2009'’"  # between groups of three digits
_OTHER = {".": ",", ",": "."}
_DATE = re.compile(r"\d{1,4}([-./ ])(?:\d\d?|[^\W\d]{3,9})\1\d{2,4}(?:[ T]\d\d?:.*)?")


def _pattern(mark: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{_OTHER[mark]}{_SPACES}]\d{{3}})+"
    body = rf"(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?"
    return re.compile(rf"[-+−]?(?:{body}|inf|infinity)", re.ASCII | re.IGNORECASE)


_NUMBER = {mark: _pattern(mark) for mark in _OTHER}
_PLAIN = {
    mark: str.maketrans({"−": "-", mark: "."} | dict.fromkeys(other + _SPACES))
    for mark, other in _OTHER.items()
}


def looks_numeric(cell: Any) -> bool:
    if not isinstance(cell, str):
        return type(cell) in (int, float)
    return any(pattern.fullmatch(cell.strip()) for pattern in _NUMBER.values())


@dataclass(frozen=True)
class _Column:
    name: str
    codes: Array  # each row's position in `levels`
    levels: list[Any]  # the distinct cells; None for a missing one
    lines: Array

    @cached_property
    def words(self) -> list[str]:
        """The cells of text that must be numbers if the column is to be numeric."""
        return [cell for cell in self.levels if isinstance(cell, str) and cell not in _NO_NUMBER]

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks under which all cells are numbers."""
        typed = {type(cell) for cell in self.levels if cell is not None} - {str}
        if typed - {int, float} or not (typed or self.words):
            return set()
        return {mark for mark, number in _NUMBER.items() if all(map(number.fullmatch, self.words))}

    def where(self, cell: Any) -> str:
        line = self.lines[np.argmax(self.codes == self.levels.index(cell))]
        return f"line {line} has {cell!r} in the column {self.name!r}"


def typed_frame(
    cells: dict[str, Array],
    lines: Array,
    sep: str | None,
    decimal: str | None,
    missing: Collection[str] | None,
) -> tuple[pd.DataFrame, list[str]]:
    """The table with a dtype for each column, and what was inferred on the way."""
    markers = {"", *(MISSING | _SPREADSHEET_ERRORS if missing is None else missing)}
    seen: set[str] = set()
    columns = [_column(name, column, lines, markers, seen) for name, column in cells.items()]
    settled = {mark for column in columns if len(column.marks) == 1 for mark in column.marks}
    data, inferred, used = {}, [], set()
    for column in columns:
        if column.marks:
            used.add(mark := _mark(column, sep, decimal, settled))
            seen |= _NO_NUMBER.intersection(column.levels)
            data[column.name] = _numbers(column, mark)[column.codes]
        else:
            inferred += _nearly_numeric(column) + _spellings(column)
            data[column.name] = _others(column).take(column.codes).reset_index(drop=True)
    if decimal is None and "," in used:
        inferred.insert(0, "decimal commas (--decimal)")
    if shown := sorted(seen - {"", *(missing or ())}):
        inferred.insert(0, f"{listing(shown)} for a missing value (--missing)")
    return pd.DataFrame(data), inferred


def _column(name: str, cells: Array, lines: Array, markers: set[str], seen: set[str]) -> _Column:
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    levels = [cell.strip() if isinstance(cell, str) else cell for cell in distinct]
    seen |= markers.intersection(levels)
    return _Column(name, codes, [None if cell in markers else cell for cell in levels], lines)


def _mark(column: _Column, sep: str | None, decimal: str | None, settled: set[str]) -> str:
    """The column's decimal mark. Where 1,234 may be either, the other columns decide."""
    if decimal is not None:
        if decimal not in column.marks:
            odd = next(word for word in column.words if not _NUMBER[decimal].fullmatch(word))
            raise ValueError(f"{column.where(odd)}, which is no number with --decimal {decimal}")
        return decimal
    if len(column.marks) == 1:
        return next(iter(column.marks))
    marked = [word for word in column.words if "." in word or "," in word]
    if not marked:
        return "."
    if len(settled) == 1:
        return next(iter(settled))
    if not settled and sep != ";" and "," not in marked[0]:
        return "."
    raise ValueError(
        f"{column.where(marked[0])}, whose mark may be for decimals or for thousands. Give the "
        "decimal mark: --decimal . or --decimal ,"
    )


def _numbers(column: _Column, mark: str) -> Array:
    def number(cell: Any) -> int | float:
        if cell is None or cell in _NO_NUMBER:
            return np.nan
        if not isinstance(cell, str):
            return int(cell) if float(cell).is_integer() else float(cell)  # worksheets hold floats
        plain = cell.translate(_PLAIN[mark])
        return int(plain) if len(plain) < 21 and plain.lstrip("+-").isdigit() else float(plain)

    if mark == ".":
        with suppress(ValueError):  # plain fractions, the bulk of large tables, convert at once
            floats = np.array(column.levels, dtype=np.float64)
            if (floats != np.floor(floats)).any():
                return floats
    values = [number(cell) for cell in column.levels]
    whole = all(isinstance(value, int) and abs(value) < 1 << 63 for value in values)
    return np.array(values, dtype=np.int64 if whole else np.float64)


def _others(column: _Column) -> pd.Series:
    known = [cell for cell in column.levels if cell is not None]
    if not known:
        return pd.Series([np.nan] * len(column.levels))
    if all(isinstance(cell, datetime.date) for cell in known):
        return pd.Series(pd.to_datetime(column.levels))
    truth = all(str(cell).lower() in ("true", "false") for cell in known)

    def value(cell: Any) -> Any:
        if truth:
            return str(cell).lower() == "true"
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)

    return pd.Series([np.nan if cell is None else value(cell) for cell in column.levels])


def _spellings(column: _Column) -> list[str]:
    """A remark on text that means the same to a reader, but not to a model."""
    if column.words and all(map(_DATE.fullmatch, column.words)):
        return [f"{column.where(column.words[0])}, whose dates stay text, as they are spelled"]
    first: dict[str, str] = {}
    for word in column.words:
        other = first.setdefault(word.casefold(), word)
        if other != word and word.lower() not in ("true", "false"):
            return [f"{column.where(word)}, which counts as another value than {other!r}"]
    return []


def _nearly_numeric(column: _Column) -> list[str]:
    """A remark on a column that a few cells, or signs such as %, keep from being numeric."""
    known = np.array([cell is not None for cell in column.levels])[column.codes]
    plain = (unicodedata.normalize("NFKC", str(cell)).strip("()%$€£- ") for cell in column.levels)
    numeric = [looks_numeric(cell) for cell in plain]
    if 2 * np.array(numeric)[column.codes].sum() <= known.sum():
        return []
    odd = [word for word in column.words if not looks_numeric(word)]
    if odd:
        return [f"{column.where(odd[0])}, so all of it is read as text (--missing)"]
    return [f"the column {column.name!r} mixes ways of writing numbers, so it is read as text"]

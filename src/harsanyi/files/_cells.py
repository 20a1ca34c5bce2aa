"""Columns of cells as a model's categories, or else as numbers, truth values, dates or text."""

import datetime
import re
import unicodedata
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from harsanyi._core.checks import Option, OptionError, listing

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
        flag = f"--{self.name.replace('_', '-')} {self.value or ''}".strip()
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
    """Tell whether the cell stands for a missing value in a column of numbers."""
    return isinstance(cell, str) and (cell.strip() in markers or cell.strip().lower() in _NO_NUMBER)


def looks_numeric(cell: Any) -> bool:
    return any(pattern.fullmatch(str(cell).strip()) for pattern in _NUMBER.values())


def _number(cell: Any, plain: dict[int, Any]) -> float:
    if cell is None or is_gap(cell):
        return np.nan
    word = cell.translate(plain) if isinstance(cell, str) else as_word(cell)
    return int(word) if len(word) < 21 and word.lstrip("+-").isdigit() else float(word)


@dataclass(frozen=True)
class Typed:
    """A value for each distinct cell of a column, and what a notice should say of them."""

    values: pd.Series
    remarks: tuple[str, ...] = ()
    is_zone_assumed: bool = False


class Column:
    """Cells by line, held as the distinct ones and each row's position among those."""

    def __init__(self, cells: pd.Series, markers: Collection[str], zone: str | None = None) -> None:
        self.cells, self.zone = cells, zone
        self.codes, distinct = pd.factorize(cells.to_numpy(object), use_na_sentinel=False)
        self.written: list[Any] = np.where(pd.isna(distinct), "", distinct).tolist()
        self.stripped = [cell.strip() if isinstance(cell, str) else cell for cell in self.written]
        numbers = {_loose(marker) for marker in markers if looks_numeric(marker)}
        self.levels = [
            None if cell in markers or (numbers and _loose(cell) in numbers) else cell
            for cell in self.stripped
        ]
        # The cells of text that must be numbers if the column is to be numeric.
        self.words = [c for c in self.levels if isinstance(c, str) and c.lower() not in _NO_NUMBER]

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks under which all cells are numbers."""
        typed = {type(cell) for cell in self.levels if cell is not None} - {str}
        if typed - {int, float} or not (typed or self.words):
            return set()
        return {mark for mark, number in _NUMBER.items() if all(map(number.fullmatch, self.words))}

    @cached_property
    def has_dates(self) -> bool:
        """Whether all cells are text that looks like dates."""
        return bool(self.words) and all(map(_DATE.fullmatch, self.words))

    @cached_property
    def padded(self) -> str | None:
        """The first number that has leading zeros."""
        return next((word for word in self.words if word[0] == "0" and word[1:].isdigit()), None)

    def spread(self, typed: Typed) -> pd.Series:
        """Return the value of each row."""
        return typed.values.take(self.codes).reset_index(drop=True)

    def where(self, cell: Any) -> str:
        line = self.cells.index[np.argmax(self.codes == self.stripped.index(cell))]
        return f"line {line} has {cell!r} in the column {self.cells.name!r}"

    def as_text(self) -> Typed:
        return Typed(_series(None if cell is None else as_word(cell) for cell in self.levels))

    def as_categories(self, known: Sequence[Any], missing: Collection[str]) -> Typed | None:
        """Give each cell the model's category that it spells, or None if these are other numbers.

        The cells that the user calls `missing` stay so.
        """
        categories = _Categories(known)
        cells = zip(self.written, self.stripped, self.levels, strict=True)
        found = [
            None if stripped in missing else categories.find(written, is_marker=level is None)
            for written, stripped, level in cells
        ]
        if self.marks and not any(isinstance(value, str) for value in found):
            return None
        unmatched = [None if c is None or is_gap(c) else as_word(c) for c in self.levels]
        values = _series(b if a is None else a for a, b in zip(found, unmatched, strict=True))
        gaps = [value for value in known if pd.isna(value)]
        knows_nan = any(isinstance(gap, float) for gap in gaps)
        if gaps and not knows_nan:  # an encoder tells None from NaN
            values = values.astype(object).where(values.notna(), gaps[0])
        return self.in_spelling(values if values.notna().any() else values.astype(object))

    def in_spelling(self, values: pd.Series) -> Typed:
        """Take the model's spellings, and remark on the first that differs by more than spaces."""
        pairs = zip(self.stripped, values, strict=True)
        others = ((a, b) for a, b in pairs if isinstance(b, str) and as_word(a) != b.strip())
        remarks = (f"{self.where(a)}, which is the model's {b!r}" for a, b in others)
        return Typed(values, tuple(islice(remarks, 1)))

    def as_numbers(self, mark: str, remarks: Sequence[str]) -> Typed:
        if mark not in self.marks:
            odd = self.where(next(word for word in self.words if not _NUMBER[mark].fullmatch(word)))
            raise OptionError(f"{odd}, which is no number with ", Flag("decimal", mark), ".")
        if self.padded:
            remarks = [
                *remarks,
                f"{self.where(self.padded)}, which loses its leading zeros (--as-text)",
            ]
        if mark == ".":
            with suppress(ValueError):  # plain fractions, the bulk of large tables, convert at once
                floats = np.array(self.levels, dtype=np.float64)
                if (floats != np.floor(floats)).any():
                    return Typed(pd.Series(floats), tuple(remarks))
        plain = str.maketrans({"−": "-", mark: "."} | dict.fromkeys(_OTHER[mark] + _SPACES))
        values = [_number(cell, plain) for cell in self.levels]
        whole = all(isinstance(value, int) and abs(value) < 1 << 63 for value in values)
        return Typed(pd.Series(np.array(values, np.int64 if whole else np.float64)), tuple(remarks))

    def mark(self, settled: set[str], sep: str | None, whole: bool) -> tuple[str, list[str]]:
        """Choose the decimal mark. Where 1.250 may be either, the type or other columns tell."""
        marked = [word for word in self.words if "." in word or "," in word]
        if len(self.marks) == 1 or not marked:
            return max(self.marks), []
        if whole and not all(word.endswith("000") for word in marked):
            return ("," if "." in marked[0] else "."), []
        if len(settled) == 1:
            return max(settled), []
        doubt = f"{self.where(marked[0])}, whose mark may be for decimals or for thousands"
        if settled or sep == ";" or "," in marked[0]:
            raise OptionError(f"{doubt}. Give the decimal mark, . or , with ", Flag("decimal"), ".")
        return ".", [] if sep == "," else [f"{doubt}, and is read as for decimals (--decimal)"]

    def as_dates(self, spelling: str) -> Typed | None:
        """Read dates in a format of `strptime`, or return None if some cell is in another."""
        texts = [
            cell if isinstance(cell, str) and not is_gap(cell) else None for cell in self.levels
        ]
        for in_utc in (False, True) if any(texts) else ():  # several offsets need one zone
            with suppress(ValueError):
                dates = pd.Series(pd.to_datetime(texts, format=spelling, utc=in_utc))
                if self.zone and dates.dt.tz:
                    return Typed(dates.dt.tz_convert(self.zone))
                remark = f"the several UTC offsets of {self.cells.name!r} as UTC (--time-zone)"
                return Typed(dates, (remark,) * in_utc, is_zone_assumed=in_utc)
        return None

    def as_serial_dates(self) -> Typed | None:
        """Read numbers as the days that a spreadsheet counts, if all fall in 1927 to 2118."""
        days = self.as_numbers(max(self.marks), []).values
        if not days.dropna().between(10_000, 80_000).all():
            return None
        remark = f"the numbers in {self.cells.name!r} as a spreadsheet's days since 1900"
        return Typed(pd.to_datetime(days, unit="D", origin="1899-12-30"), (remark,))

    def possible_dates(self) -> list[Typed]:
        """List the different readings as dates: two where day and month could be swapped."""
        if not self.has_dates:
            return []
        if iso := self.as_dates("ISO8601"):
            return [iso]
        orders = (False,) if self.words[0][:4].isdigit() else (False, True)
        with warnings.catch_warnings(action="ignore"):  # of a day that does not come first
            spellings = {guess_datetime_format(self.words[0], dayfirst=first) for first in orders}
        found = [dates for one in sorted(filter(None, spellings)) if (dates := self.as_dates(one))]
        return found[:1] if found[1:] and found[0].values.equals(found[1].values) else found

    def as_others(self) -> Typed:
        """Read a workbook's dates, truth values, or else text."""
        known = [cell for cell in self.levels if cell is not None]
        if known and all(isinstance(cell, datetime.date) for cell in known):
            return Typed(pd.Series(pd.to_datetime(self.levels)))
        if all(str(cell).lower() in ("true", "false") for cell in known):
            truths = (None if c is None else str(c).lower() == "true" for c in self.levels)
            return Typed(_series(truths))
        return Typed(self.as_text().values, tuple(islice(self._doubts(), 1)))

    def _doubts(self) -> Iterator[str]:
        """Remarks on text that a reader takes for numbers, dates or one value, and a model not."""
        plain = (unicodedata.normalize("NFKC", str(cell)).strip("()%$€£- ") for cell in self.levels)
        numeric = np.array([looks_numeric(cell) for cell in plain])[self.codes]
        if self.words and 2 * numeric.sum() > pd.notna(self.levels)[self.codes].sum():
            odd = min(self.words, key=looks_numeric)
            yield f"{self.where(odd)}, so all of it is read as text (--missing)"
        if self.has_dates:
            yield f"{self.where(self.words[0])}, whose dates stay text (--date-format)"
        first: dict[str, str] = {}
        for word in self.words:
            if (other := first.setdefault(word.casefold(), word)) != word:
                yield f"{self.where(word)}, which counts as another value than {other!r}"


class _Categories:
    """Finds the one category that a cell spells: exactly, or but for spaces, case or notation."""

    def __init__(self, known: Sequence[Any]) -> None:
        present = [value for value in known if not pd.isna(value)]
        self._exact = {value: value for value in present if isinstance(value, str)}
        self._but_spaces = _by_unique_key(present, as_word)
        self._loosely = _by_unique_key(present, _loose)

    def find(self, cell: Any, *, is_marker: bool) -> Any:
        word = as_word(cell)
        if cell in self._exact:
            return self._exact[cell]
        if word in self._but_spaces:
            return self._but_spaces[word]
        # pandas reads None as missing, and "none" as a word.
        return None if is_marker or word == "None" else self._loosely.get(_loose(cell))


def _by_unique_key(values: Sequence[Any], key: Any) -> dict[Any, Any]:
    alike: dict[Any, list[Any]] = {}
    for value in values:
        alike.setdefault(key(value), []).append(value)
    return {name: found[0] for name, found in alike.items() if len(found) == 1}


def _loose(cell: Any) -> Any:
    """Equal for spellings of one word in any case and spacing, or of one number, truth or day."""
    word = " ".join(unicodedata.normalize("NFKC", as_word(cell)).casefold().split())
    if looks_numeric(word):
        with suppress(ValueError):
            return int(word) if word.isdigit() else float(word.replace(",", "."))
    return {"false": 0, "true": 1}.get(word, word.removesuffix(" 00:00:00"))


def _series(values: Iterable[Any]) -> pd.Series:
    return pd.Series([np.nan if value is None else value for value in values])


@dataclass(frozen=True)
class Notation:
    """What the user and the file say of how cells are written."""

    sep: str | None
    decimal: str | None
    missing: Collection[str] | None  # the user's own markers
    date_format: str | None
    time_zone: str | None

    @property
    def markers(self) -> set[str]:
        return {"", *(MISSING if self.missing is None else self.missing)}

    def typed(
        self,
        columns: Mapping[str, Column],
        types: Mapping[str, type],
        categories: Mapping[str, Sequence[Any]],
    ) -> tuple[dict[str, Typed], list[str]]:
        """Read each column, by its `categories` if it has some, with remarks on the whole."""
        stated = {
            name: self._stated(column, types.get(name), categories.get(name))
            for name, column in columns.items()
        }
        numeric = {name: c for name, c in columns.items() if not stated[name] and c.marks}
        settled = {max(column.marks) for column in numeric.values() if len(column.marks) == 1}
        typed = {}
        for name, column in columns.items():
            if name not in numeric:
                typed[name] = stated[name] or column.as_others()
            elif self.decimal:
                typed[name] = column.as_numbers(self.decimal, [])
            else:
                whole = types.get(name) is int
                typed[name] = column.as_numbers(*column.mark(settled, self.sep, whole))
        return typed, ["decimal commas (--decimal)"] * (not self.decimal and "," in settled)

    def gap_remarks(self, columns: Mapping[str, Column], typed: Mapping[str, Typed]) -> list[str]:
        """Name the cells that became missing values, other than empty ones and the user's own."""
        seen = {
            columns[name].stripped[level]
            for name, own in typed.items()
            for level in np.flatnonzero(own.values.isna())
        }
        shown = sorted(map(str, seen - {"", *(self.missing or ())}))
        return [f"{listing(shown)} for a missing value (--missing)"] if shown else []

    def _stated(
        self, column: Column, kind: type | None, known: Sequence[Any] | None
    ) -> Typed | None:
        """The reading that an option or the model's categories call for, if any."""
        if known is not None and (found := column.as_categories(known, self.missing or ())):
            return found
        if kind is str:
            return column.as_text()
        return column.as_dates(self.date_format) if self.date_format else None

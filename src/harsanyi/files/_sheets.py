"""A text file or a worksheet as numbered rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import chardet

from harsanyi._core.checks import listing

Row = tuple[int, list[Any]]  # the line number, from 1, and the cells

SAMPLE = 200  # rows from which the layout is inferred
# Among all code pages a detector is often wrong on tables, which hold few words.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_NAME_IT = "If it is a table, name its encoding with --encoding, such as cp1251 or utf-16-le."
_WORD = re.compile(r"\w{0,20}[^\x00-\x7f]\w{0,20}")
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}  # ties go to the first


@dataclass(frozen=True)
class Sheet:
    rows: Iterator[Row]  # none of them blank
    sep: str | None = None  # None for a worksheet
    inferred: list[str] = field(default_factory=list)


def is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def text_sheet(path: Path, sep: str | None, encoding: str | None) -> Sheet:
    text, inferred = _decode(path.read_bytes(), encoding)
    if (zero := text.find("\0")) >= 0:
        line = text.count("\n", 0, zero) + 1
        raise ValueError(f"line {line} holds a zero byte, which is no text. {_NAME_IT}")
    if declared := re.match(r'"?sep=([^\r\n])"?[ \t,;]*(?=[\r\n])', text, re.IGNORECASE):
        text, sep = text[declared.end() :], sep or declared[1]
    if sep is None:
        start = text[: 1 << 20]
        sep = max(_SEPARATORS, key=lambda candidate: _regularity(start, candidate))
        sep = sep if _regularity(start, sep) else ","
        inferred += [f"separated by {_SEPARATORS[sep]} (--sep)"] * (sep != ",")
    return Sheet(_records(text, sep), sep, inferred)


def work_sheet(path: Path, name: str | None) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            if name is not None and name not in book.sheet_names:
                raise ValueError(f"it has no sheet {name!r}, only {listing(book.sheet_names)}.")
            sheets = {n: book.get_sheet_by_name(n) for n in ([name] if name else book.sheet_names)}
    except CalamineError as error:
        raise ValueError(f"it is damaged, encrypted or no workbook ({error}).") from error
    tables = [n for n, sheet in sheets.items() if sheet.height > 1 and sheet.width > 1]
    if len(tables) > 1:
        raise ValueError(f"it has the sheets {listing(tables)}. Choose one with --sheet.")
    name = tables[0] if tables else max(sheets, key=lambda n: sheets[n].height)
    cells = enumerate(sheets[name].to_python(skip_empty_area=False), start=1)
    rows = ((number, list(row)) for number, row in cells if any(map(is_filled, row)))
    return Sheet(rows, None, [f"sheet {name!r} (--sheet)"] * (len(sheets) > 1))


def _decode(data: bytes, given: str | None) -> tuple[str, list[str]]:
    name = (
        given
        or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    )
    if name is None:
        raise ValueError(f"it is no text in UTF-8, UTF-16 or Windows-1252. {_NAME_IT}")
    try:
        text = data.decode(name).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"it is no text in {name} ({error}). {_NAME_IT}") from error
    if given or name.lower().startswith(("utf-8", "ascii")) or data.isascii():
        return text, []
    odd = re.search(r"[^\x00-\x7f]", text)
    word = odd and _WORD.search(text, max(odd.start() - 20, 0))
    return text, [f"encoding {name}{f', as in {word[0]!r}' if word else ''} (--encoding)"]


def _records(text: str, sep: str) -> Iterator[Row]:
    reader = csv.reader(_lines(text), delimiter=sep, skipinitialspace=True)
    line = 1
    try:
        for record in reader:
            if reader.line_num > line and record[-1].endswith(_END):
                raise csv.Error("a quotation mark opens here and never closes")
            if "".join(record).strip():
                yield line, record
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} cannot be read: {error}. Correct its quotes.") from error


# A blank last line, which shows in a cell only if an open quote has swallowed the file's end.
_END = "\x1f\n"


def _lines(text: str) -> Iterator[str]:
    yield from io.StringIO(text, newline=None)
    yield _END


def _regularity(text: str, sep: str) -> int:
    """How many of the first rows `sep` cuts into one and the same number of cells."""
    widths: Counter[int] = Counter()
    try:
        for _, record in islice(_records(text, sep), SAMPLE):
            widths[len(record)] += len(record) > 1
    except ValueError:
        pass  # with a wrong separator, quotes need not pair up
    return max(widths.values(), default=0)

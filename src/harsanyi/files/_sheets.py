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

from charset_normalizer import from_bytes

from harsanyi._core.checks import listing

Row = tuple[int, list[Any]]  # the line number, from 1, and the cells

SAMPLE = 200  # rows from which the layout is inferred
# Among all code pages a detector is mostly wrong on tables, which hold few words.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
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
    if "\0" in text:
        raise ValueError(
            "it holds zero bytes, so it is no text in this encoding. If it is a table, name its "
            "encoding with --encoding, such as utf-16-le."
        )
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


def _decode(data: bytes, encoding: str | None) -> tuple[str, list[str]]:
    if encoding is not None:
        try:
            return data.decode(encoding).removeprefix("\ufeff"), []
        except (UnicodeError, LookupError) as error:
            raise ValueError(f"it is not {encoding} ({error}). Correct --encoding.") from error
    match = from_bytes(data, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise ValueError(
            "it is not text in UTF-8, UTF-16 or Windows-1252. If it is a table, name its "
            "encoding with --encoding, such as cp1251 or shift_jis."
        )
    text = str(match)
    if match.encoding == "utf_8":
        return text, []
    word = re.search(r"\w{0,20}[^\x00-\x7f]\w{0,20}", text[: 1 << 20])
    example = f", as in {word[0]!r}" if word else ""
    return text, [f"encoding {match.encoding.replace('_', '-')}{example} (--encoding)"]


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

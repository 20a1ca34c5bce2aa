"""A text file or a worksheet as numbered rows of cells, with what was inferred on the way."""

import csv
import gzip
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import chardet

from harsanyi._core.checks import OptionError, listing
from harsanyi.files._cells import Flag, is_filled, looks_numeric

Rows = dict[int, list[Any]]  # the cells of each line that is not blank, counted from 1

SAMPLE = 200  # rows from which the layout is inferred
# Among all code pages a detector is often wrong on tables, which hold few words.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_NAME_IT = ("If it is a table, name its encoding, as in ", Flag("encoding", "cp1251"), ".")
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_END = "\x1f\n"  # a blank last line, which shows in a cell only if a quote never closes


def text_rows(path: Path, sep: str | None, encoding: str | None) -> tuple[Rows, str, list[str]]:
    data = path.read_bytes()
    if re.match(rb"PK\x03\x04|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf", data):
        raise ValueError("it is compressed. Unpack it or, if it is a workbook, name it .xlsx.")
    text, inferred = _decode(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data, encoding)
    if (zero := text.find("\0")) >= 0:
        line = text.count("\n", 0, zero) + 1
        raise OptionError(f"line {line} holds a zero byte, which is no text. ", *_NAME_IT)
    if declared := re.match(r'"?sep=([^\r\n])"?[ \t,;]*(?=[\r\n])', text, re.IGNORECASE):
        text, sep = text[declared.end() :], sep or declared[1]
    if sep is None:
        counts = {candidate: _regularity(text[: 1 << 20], candidate) for candidate in _SEPARATORS}
        sep = max(counts, key=counts.__getitem__) if any(counts.values()) else ","
        inferred += [] if sep == "," else [f"separated by {_SEPARATORS[sep]} (--sep)"]
    return dict(_records(text, sep)), sep, inferred


def sheet_rows(path: Path, name: str | None) -> tuple[Rows, list[str]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as book:
            if name is not None and name not in book.sheet_names:
                raise ValueError(f"it has no sheet {name!r}, only {listing(book.sheet_names)}.")
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            sheets = {n: book.get_sheet_by_name(n) for n in ([name] if name else shown)}
    except CalamineError as error:
        raise ValueError(f"it is damaged, encrypted or no workbook ({error}).") from error
    tables = [n for n, sheet in sheets.items() if sheet.height > 1 and sheet.width > 1]
    if len(tables) > 1:
        raise OptionError(f"it has the sheets {listing(tables)}. Choose with ", Flag("sheet"), ".")
    chosen = tables[0] if tables else max(sheets, key=lambda n: sheets[n].height)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        _check_formulas(path, chosen)
    cells = enumerate(sheets[chosen].to_python(skip_empty_area=False), start=1)
    rows = {line: list(row) for line, row in cells if any(map(is_filled, row))}
    return rows, [f"sheet {chosen!r} (--sheet)"] if not name and len(book.sheet_names) > 1 else []


def _check_formulas(path: Path, name: str) -> None:
    """Libraries that write a formula store no result, or 0 and a request to compute it."""
    with zipfile.ZipFile(path) as archive:
        book = archive.read("xl/workbook.xml")
        sheets = ElementTree.fromstring(book).iterfind(".//{*}sheet")
        sheet = next(sheet for sheet in sheets if sheet.get("name") == name)
        key = next(value for field, value in sheet.items() if field.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
        content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    result = rb"<v>(?!0<)[^<]" if b'fullCalcOnLoad="1"' in book else rb"<v>[^<]"
    formula = rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^<]*</f>)(?!\s*%b)' % result
    if cell := re.search(formula, content):
        raise ValueError(
            f"cell {cell[1].decode()} of the sheet {name!r} has a formula without a stored value. "
            "Open the workbook in a spreadsheet program, and save it again."
        )


def _decode(data: bytes, given: str | None) -> tuple[str, list[str]]:
    whole = len(data) + 1
    name = given or chardet.detect(data, max_bytes=whole, include_encodings=_ENCODINGS)["encoding"]
    if name is None:
        raise OptionError("it is no text in UTF-8, UTF-16 or Windows-1252. ", *_NAME_IT)
    try:
        text = data.decode(name).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise OptionError(f"it is no text in {name} ({error}). ", *_NAME_IT) from error
    if given or name.lower().startswith(("utf-8", "ascii")) or data.isascii():
        return text, []
    word = re.search(r"\b\w{0,20}[^\x00-\x7f]\w{0,20}", text)
    return text, [f"encoding {name}{f', as in {word[0]!r}' if word else ''} (--encoding)"]


def _records(text: str, sep: str) -> Iterator[tuple[int, list[str]]]:
    lines = chain(io.StringIO(text, newline=None), [_END])
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    shared: dict[str, str] = {}  # equal cells become one object, which saves most of the memory
    line = 1
    try:
        for record in reader:
            if reader.line_num > line and record[-1].endswith(_END):
                raise csv.Error("a quotation mark opens here and never closes")
            if "".join(record).strip():
                yield line, list(map(shared.setdefault, record, record))
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} cannot be read: {error}. Correct its quotes.") from error


def _regularity(text: str, sep: str) -> int:
    """How many of the first rows `sep` cuts into one and the same number of cells."""
    rows: list[list[str]] = []
    with suppress(ValueError):  # with a wrong separator, quotes need not pair up
        rows.extend(cells for _, cells in islice(_records(text, sep), SAMPLE))
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    count = max(widths.values(), default=0)
    if sep == " " and count:  # text has spaces too, so they must cut all rows and leave numbers
        bare = not re.search(r"[,;|\t] | [,;|\t]", text) and any(map(looks_numeric, rows[-1]))
        return count if bare and count >= sum(cells[0] != "#" for cells in rows) else 0
    return count

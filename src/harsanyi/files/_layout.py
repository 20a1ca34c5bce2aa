"""Where the table is in a text file or a worksheet. A remark names each thing that was inferred."""

import csv
import gzip
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import chardet
import pandas as pd

from harsanyi._core.checks import OptionError, listing
from harsanyi._core.wording import counted
from harsanyi.files._cells import Flag, as_word, is_filled, is_gap, looks_numeric

Lines = dict[int, list[Any]]  # the cells of each line that is not blank, counted from 1

_SAMPLE = 200  # lines from which the layout is inferred
# Among all code pages a detector is often wrong on tables, which hold few words. Even among these,
# charset-normalizer refuses or misreads a table of many accents or signs.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_NAME_IT = ("If it is a table, name its encoding, as in ", Flag("encoding", "cp1251"), ".")
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_END = "\x1f\n"  # a blank last line, which shows in a cell only if a quote never closes
_TOTAL = re.compile(r"((grand )?total[se]?|sum(me)?|gesamt)\W*", re.IGNORECASE)
_PROSE = re.compile(r"\S \S+ \S|\b\d+\b")  # three words or a number, as titles have


def text_lines(path: Path, sep: str | None, encoding: str | None) -> tuple[Lines, str, list[str]]:
    """Read a text file's lines of cells, and return them with the separator and the remarks."""
    data = path.read_bytes()
    if re.match(rb"PK\x03\x04|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf", data):
        raise ValueError("it is compressed. Unpack it or, if it is a workbook, name it .xlsx.")
    text, inferred = _decode(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data, encoding)
    if (zero := text.find("\0")) >= 0:
        line = text.count("\n", 0, zero) + 1
        raise OptionError(f"line {line} holds a zero byte, which is no text. ", *_NAME_IT)
    if declared := re.match(r'"?sep=([^\r\n])"?[ \t,;]*(?=[\r\n])', text, re.IGNORECASE):
        text, sep = text[declared.end() :], sep or declared[1]
    with _cells_of_any_length(text):
        if sep is None:
            counts = {mark: _regularity(text[: 1 << 20], mark) for mark in _SEPARATORS}
            sep = max(counts, key=counts.__getitem__) if any(counts.values()) else ","
            inferred += [] if sep == "," else [f"separated by {_SEPARATORS[sep]} (--sep)"]
        return dict(_records(text, sep)), sep, inferred


def sheet_lines(path: Path, name: str | None) -> tuple[Lines, list[str]]:
    """Read a worksheet's lines of cells, and return them with the remarks."""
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
    if given or name.lower().startswith(("utf-8", "ascii")):
        return text, []
    word = re.search(r"\b\w{0,20}[^\x00-\x7f]\w{0,20}", text)
    return text, [f"encoding {name}{f', as in {word[0]!r}' if word else ''} (--encoding)"]


@contextmanager
def _cells_of_any_length(text: str) -> Iterator[None]:
    """The csv module has one limit for the whole process, which is put back."""
    limit = csv.field_size_limit()
    csv.field_size_limit(max(limit, min(len(text) + len(_END), 2**31 - 1)))
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _records(text: str, sep: str) -> Iterator[tuple[int, list[str]]]:
    """Cells keep their spaces, which a model may know, unless those would hide a quotation mark."""
    lines = chain(io.StringIO(text, newline=None), [_END])
    spaced_quote = ' "' in text and re.search(rf'[\n\r{re.escape(sep)}] +"', f"\n{text}")
    skip = sep == " " or bool(spaced_quote)
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=skip)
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
        rows.extend(cells for _, cells in islice(_records(text, sep), _SAMPLE))
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    count = max(widths.values(), default=0)
    if sep == " " and count:  # text has spaces too, so they must cut all rows and leave numbers
        bare = not re.search(r"[,;|\t] | [,;|\t]", text) and any(map(looks_numeric, rows[-1]))
        return count if bare and count >= sum(cells[0] != "#" for cells in rows) else 0
    return count


def find_table(
    rows: Lines, header: int | None, markers: set[str], remarks: list[str]
) -> pd.DataFrame:
    """Find the table's cells, by line and name. `header` is the names' line, or 0 for none."""
    if header and header not in rows:
        raise OptionError(f"line {header} is blank or absent. Give another ", Flag("header"), ".")
    if not rows:
        raise ValueError("it is empty.")
    top = header or _first_line(rows, markers)
    if not header and (titles := sum(line < top for line in rows)):
        remarks.append(f"skipped {counted(titles, 'title line')} above line {top} (--header)")
    rows = {line: cells for line, cells in rows.items() if line >= top}
    if not (_has_header(rows, markers, remarks) if header is None else header):
        cells = _body(rows, len(rows[top]), len(rows[top]), remarks)
        cells = cells.loc[:, [any(map(is_filled, cells[j])) for j in cells]]
        return cells.set_axis([f"x{j}" for j in range(cells.shape[1])], axis=1)
    names = [as_word(cell) for cell in rows.pop(top)]
    _skip_units(rows, markers, remarks)
    named = [j for j, name in enumerate(names) if name]
    cells = _body(rows, named[-1] + 1, len(names), remarks)
    nameless = (j + 1 for j in cells if not names[j] and any(map(is_filled, cells[j])))
    remarks += [f"left out column {place}, which has no name" for place in nameless]
    return cells[named].set_axis([names[j] for j in named], axis=1)


def _first_line(rows: Lines, markers: set[str]) -> int:
    """The first line that spans the table. Those above it are titles or comments."""
    lines = list(islice(rows, _SAMPLE))
    plain = list(dropwhile(lambda line: as_word(rows[line][0]).startswith(("#", "//")), lines))
    if _may_be_names([rows[line] for line in plain], markers):
        lines = plain
    filled = {line: {j for j, cell in enumerate(rows[line]) if is_filled(cell)} for line in lines}
    widest = max(map(len, filled.values()))
    full = [row for row in filled.values() if 2 * len(row) > widest]
    used = {j for j, count in Counter(chain(*full)).items() if 2 * count > len(full)}
    wanted = used - {min(used)} if len(used) > 2 else used  # an index column has no name
    top = next((line for line in filled if wanted <= filled[line]), min(filled))
    if len(filled.get(top - 1, ())) > max(2, len(used) / 2):
        raise _which_header(top - 1, f"has fewer cells than line {top}")
    return top


def _which_header(line: int, doubt: str) -> OptionError:
    problem = f"line {line} {doubt}, so it may be a title, the header or data. Give the header's "
    return OptionError(problem, "line, as in ", Flag("header", line), ", or 0 for none.")


def _has_header(rows: Lines, markers: set[str], remarks: list[str]) -> bool:
    """Whether the first row is unlike those below it. A remark says where that is in doubt."""
    (line, first), *below = islice(rows.items(), _SAMPLE)
    names = [as_word(cell) for cell in first if is_filled(cell)]
    if len(names) > 1 and names == [str(j) for j in range(len(names))]:
        return True  # as pandas writes a frame without names
    first = ["" if as_word(cell) in ("Na", "na") else cell for cell in first]  # a gap, or sodium
    numeric, recurring = _likeness([first, *(cells for _, cells in below)], markers)
    if any(map(_PROSE.search, names)) and _may_be_names([cells for _, cells in below], markers):
        raise _which_header(line, f"is followed by words on line {below[0][0]}")
    alike = numeric or recurring
    if 2 * sum(alike) > len(alike):
        remarks.append(f"no header, so line {line} is data (--header, --columns)")
        return False
    if any(numeric) or not numeric or names[0].startswith("# "):
        remarks.append(f"line {line} is the header (--header, 0 for none)")
    return True


def _likeness(rows: list[list[Any]], markers: set[str]) -> tuple[list[bool], list[bool]]:
    """Whether the first row's cells fit their columns: those of numbers, and the others."""
    numeric, recurring = [], []
    for j, cell in enumerate(rows[0] if rows else ()):
        below = [row[j] for row in rows[1:] if j < len(row) and not is_gap(row[j], markers)]
        if is_filled(cell) and 2 * sum(map(looks_numeric, below or [cell])) >= max(len(below), 1):
            numeric.append(looks_numeric(cell) or is_gap(cell, markers))
        elif is_filled(cell):
            recurring.append(as_word(cell) in map(as_word, below))
    return numeric, recurring


def _may_be_names(rows: list[list[Any]], markers: set[str]) -> bool:
    numeric, recurring = _likeness(rows, markers)
    return bool(numeric) and all(map(is_filled, rows[0][1:])) and not any(numeric + recurring)


def _skip_units(rows: Lines, markers: set[str], remarks: list[str]) -> None:
    """Leave out a first row of dashes, or one unlike the data with words in numeric columns."""
    sample = list(islice(rows.values(), _SAMPLE))
    numeric, recurring = _likeness(sample, markers)
    wordy = len(sample) > 2 and numeric.count(False) > 1
    is_ruled = len(sample) > 2 and not "".join(map(as_word, sample[0])).strip("-–—")
    if is_ruled or (wordy and not any(recurring) and not any(map(looks_numeric, sample[0]))):
        words = listing(filter(is_filled, rows.pop(line := min(rows))), 3)
        remarks.append(f"skipped line {line}, which seems to hold units: {words} (--missing)")


def _body(rows: Lines, needed: int, width: int, remarks: list[str]) -> pd.DataFrame:
    """The rows as a frame of cells, without the notes and the total at their end."""
    for line in reversed(list(rows)):
        label = as_word(next(filter(is_filled, rows[line])))
        if len(rows[line]) < needed and not any(map(is_filled, rows[line][1:])):
            remarks.append(f"skipped the note on line {line}")
        elif _TOTAL.fullmatch(label) and _lines_with(label, rows) == 1:
            remarks.append(f"left out line {line}, which says {label!r}")
        else:
            break
        del rows[line]
    if not rows:
        raise ValueError("it has a header but no rows.")
    for line, cells in rows.items():
        if len(cells) < needed or any(map(is_filled, cells[width:])):
            problem = f"line {line} has {counted(len(cells), 'cell')}, but the table has {needed} "
            remedy = ("columns. Correct that line, or give ", Flag("sep"), " or ", Flag("header"))
            raise OptionError(problem, *remedy, ".")
        cells[:] = cells[:width] + [""] * (width - len(cells))
    return pd.DataFrame(list(rows.values()), index=list(rows), dtype=object)


def _lines_with(word: str, rows: Lines) -> int:
    return sum(word in map(as_word, cells) for cells in rows.values())

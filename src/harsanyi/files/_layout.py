"""Where the table is among a sheet's rows. Each row that is left out is named in a remark."""

import re
from collections import Counter
from itertools import chain, dropwhile, islice
from typing import Any

import pandas as pd

from harsanyi._core.checks import OptionError, listing
from harsanyi._core.wording import counted
from harsanyi.files._cells import Flag, as_word, is_filled, is_gap, looks_numeric
from harsanyi.files._sheets import SAMPLE, Rows

_TOTAL = re.compile(r"((grand )?total[se]?|sum(me)?|gesamt)\W*", re.IGNORECASE)
_PROSE = re.compile(r"\S \S+ \S|\b\d+\b")  # three words or a number, as titles have


def find_table(
    rows: Rows, header: int | None, markers: set[str], remarks: list[str]
) -> pd.DataFrame:
    """The cells by line and name. `header` is the line of the names, or 0 for none."""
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


def _first_line(rows: Rows, markers: set[str]) -> int:
    """The first line that spans the table. Those above it are titles or comments."""
    lines = list(islice(rows, SAMPLE))
    plain = list(dropwhile(lambda line: str(rows[line][0]).startswith(("#", "//")), lines))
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


def _has_header(rows: Rows, markers: set[str], remarks: list[str]) -> bool:
    """Whether the first row is unlike those below it. A remark says where that is in doubt."""
    (line, first), *below = islice(rows.items(), SAMPLE)
    names = [as_word(cell) for cell in first if is_filled(cell)]
    if len(names) > 1 and names == [str(j) for j in range(len(names))]:
        return True  # as pandas writes a frame without names
    first = ["" if cell in ("Na", "na") else cell for cell in first]  # a gap, or sodium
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
            recurring.append(cell in below)
    return numeric, recurring


def _may_be_names(rows: list[list[Any]], markers: set[str]) -> bool:
    numeric, recurring = _likeness(rows, markers)
    return bool(numeric) and all(map(is_filled, rows[0][1:])) and not any(numeric + recurring)


def _skip_units(rows: Rows, markers: set[str], remarks: list[str]) -> None:
    """Leave out a first row that has nothing of the data, and words in several numeric columns."""
    sample = list(islice(rows.values(), SAMPLE))
    numeric, recurring = _likeness(sample, markers)
    wordy = len(sample) > 2 and numeric.count(False) > 1
    if wordy and not any(recurring) and not any(map(looks_numeric, sample[0])):
        words = listing(filter(is_filled, rows.pop(line := min(rows))), 3)
        remarks.append(f"skipped line {line}, which seems to hold units: {words} (--missing)")


def _body(rows: Rows, needed: int, width: int, remarks: list[str]) -> pd.DataFrame:
    """The rows as a frame of cells, without the notes and the total at their end."""
    for line in reversed(list(rows)):
        label = as_word(next(filter(is_filled, rows[line])))
        if len(rows[line]) < needed and not any(map(is_filled, rows[line][1:])):
            remarks.append(f"skipped the note on line {line}")
        elif _TOTAL.fullmatch(label) and sum(label in cells for cells in rows.values()) <= 1:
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

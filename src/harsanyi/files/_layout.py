"""Where the table is among a sheet's rows: its title lines, its header and its cells."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from harsanyi._core.checks import listing
from harsanyi._core.lattice import Array
from harsanyi._core.wording import counted
from harsanyi.files._cells import MISSING, looks_numeric
from harsanyi.files._sheets import SAMPLE, Row, Sheet, is_filled


@dataclass(frozen=True)
class Grid:
    columns: dict[str, Array]  # of cells as the file has them
    lines: Array  # each row's line number
    inferred: list[str]


def find_table(sheet: Sheet, header: int | None, given: Sequence[str] | None) -> Grid:
    """`header` is the line that holds the names, or 0 for none. `given` names replace them."""
    rows: Iterator[Row] = (row for row in sheet.rows if row[0] >= (header or 0))
    sample, inferred = list(islice(rows, SAMPLE)), []
    if not sample:
        raise ValueError(f"it has no line {header} (--header)." if header else "it is empty.")
    if header and sample[0][0] != header:
        raise ValueError(f"line {header} is blank, so it cannot be the header (--header).")
    start = 0 if header else _first_row(sample)
    if start:
        inferred.append(f"skipped {counted(start, 'title line')} (--header)")
    has_names = _is_header(sample[start:]) if header is None else header > 0
    first = sample[start][1]
    start += has_names
    if has_names and _holds_units(sample[start:]):
        inferred.append(f"skipped line {sample[start][0]}, which seems to hold units")
        start += 1
    body = chain(sample[start:], rows)
    needed = 1 + max(j for j, cell in enumerate(first) if is_filled(cell))
    cells, lines, notes = _collect(body, needed if has_names else len(first), len(first))
    if has_names:
        names = [_name(cell) for cell in first]
    else:
        inferred += ["no header (--header, --columns)"] * (header is None)
        used = [any(map(is_filled, column)) for column in cells]
        names = [f"x{sum(used[:j])}" if use else "" for j, use in enumerate(used)]
    for j, name in enumerate(names):
        if not name and any(map(is_filled, cells[j])):
            notes.append(f"left out column {j + 1}, which has no name")
    kept = [j for j, name in enumerate(names) if name]
    names = checked_names([names[j] for j in kept], given)
    return Grid(dict(zip(names, (cells[j] for j in kept), strict=True)), lines, inferred + notes)


def checked_names(names: Sequence[str], given: Sequence[str] | None) -> list[str]:
    if given is not None and len(given) != len(names):
        raise ValueError(f"it has {len(names)} columns, but --columns names {len(given)}.")
    names = names if given is None else given
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"several columns are named {listing(repeated)}. Rename them, or name all columns "
            "with --columns."
        )
    return list(names)


def _first_row(sample: list[Row]) -> int:
    """The first row that spans the table. Those above it are titles."""
    filled = [{j for j, cell in enumerate(cells) if is_filled(cell)} for _, cells in sample]
    widest = max(map(len, filled))
    full = [row for row in filled if 2 * len(row) > widest]
    counts = Counter(chain.from_iterable(full))
    used = {j for j, count in counts.items() if 2 * count > len(full)}
    # An index column has no name.
    wanted = used - {min(used)} if len(used) > 2 else used
    start = next((i for i, row in enumerate(filled) if wanted <= row), 0)
    if start and len(filled[start - 1]) > max(2, len(used) / 2):
        above, below = sample[start - 1][0], sample[start][0]
        if below == above + 1:
            raise ValueError(
                f"line {above} has fewer cells than line {below}, so it may be a title, or a "
                f"header that lacks a name. Give the header's line, as in --header {above}, or "
                "--header 0 for none."
            )
    return start


def _is_header(rows: list[Row]) -> bool:
    """False where the first row has a number in each column of numbers."""
    first, *rest = (cells for _, cells in rows)
    names = [_name(cell) for cell in first if is_filled(cell)]
    if len(names) > 1 and names == [str(j) for j in range(len(names))]:
        return True  # as pandas writes a frame without names
    numeric = [
        cell
        for j, cell in enumerate(first)
        if is_filled(cell) and 2 * sum(looks_numeric(r[j]) for r in rest if j < len(r)) >= len(rest)
    ]
    return not numeric or 2 * sum(map(looks_numeric, numeric)) <= len(numeric)


def _holds_units(rows: list[Row]) -> bool:
    """Whether the first row has no number, but words in several columns of numbers."""
    if len(rows) < 3 or any(map(looks_numeric, rows[0][1])):
        return False
    first, *rest = (cells for _, cells in rows)
    words = [j for j, cell in enumerate(first) if is_filled(cell) and cell not in MISSING]
    numeric = [
        j for j in words if 2 * sum(looks_numeric(r[j]) for r in rest if j < len(r)) > len(rest)
    ]
    return len(numeric) > 1


def _collect(rows: Iterator[Row], needed: int, width: int) -> tuple[list[Array], Array, list[str]]:
    """The cells by column, the line numbers, and remarks."""
    blocks, lines, footer = [], [], []
    shared: dict[str, str] = {}  # equal cells become one object, which saves most of the memory
    while chunk := list(islice(rows, 10_000)):
        block = []
        for line, cells in chunk:
            if len(cells) < needed and not any(map(is_filled, cells[1:])):
                footer.append((line, cells))
                continue
            if footer or len(cells) < needed or any(map(is_filled, cells[width:])):
                line, cells = footer[0] if footer else (line, cells)
                raise ValueError(
                    f"line {line} has {counted(len(cells), 'cell')}, but the table has {needed} "
                    "columns. Correct that line, or give --sep or --header."
                )
            cells = (cells + [""] * (width - len(cells)))[:width]
            block.append([shared.setdefault(c, c) if type(c) is str else c for c in cells])
            lines.append(line)
        blocks.append(np.array(block, dtype=object).reshape(len(block), width))
        shared.clear()
    if not lines:
        raise ValueError("it has a header but no rows.")
    notes = [f"skipped the note on line {line}" for line, _ in footer]
    return list(np.concatenate(blocks).T), np.array(lines), notes


def _name(cell: Any) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()

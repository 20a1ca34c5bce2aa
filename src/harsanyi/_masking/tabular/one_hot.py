"""Finds the columns of zeros and ones that spell one category between them.

Columns whose names share a stem are a code if each row has a 1 in exactly one of them. Where some
rows have none, as when the first category is dropped, or where names do not help, the rows must
also rule out that these are separate flags which never met by chance.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from harsanyi._core.lattice import Array
from harsanyi._masking.tabular.arrays import dense
from harsanyi._masking.tabular.request import is_sparse
from harsanyi._masking.tabular.rows import Layout, Rows

_SEPARATOR = re.compile(r"[_=:.\[ -]+")
_FIRST_ROWS = 8  # that settle most columns of other numbers
_MEETINGS = 3.0  # that independent flags would be expected to show
_NO_NAMES = ("", "is", "has")


@dataclass(frozen=True)
class Code:
    name: str
    categories: dict[int, str]  # by column


@dataclass(frozen=True, eq=False)
class _Flags:
    """The columns that hold only 0 and 1."""

    rows: int
    ones: dict[int, Array]  # for each, in rising order, the rows in which it is 1

    def coverage(self, columns: Sequence[int]) -> int | None:
        """How many rows have a 1 in these columns, or None if some row has two."""
        if sum(len(self.ones[j]) for j in columns) > self.rows:
            return None
        hot = np.concatenate([self.ones[j] for j in columns])
        return len(hot) if np.bincount(hot, minlength=1).max() <= 1 else None

    def would_meet(self, columns: Sequence[int]) -> bool:
        counts = np.array([len(self.ones[j]) for j in columns], dtype=np.float64)
        return bool((counts.sum() ** 2 - counts @ counts) / 2 / self.rows >= _MEETINGS)


def one_hot_codes(data: Rows, layout: Layout, groups: dict[int, str]) -> list[Code]:
    """The codes in `data`, less those of which the user's `groups` hold a column."""
    flags = _flags(data, np.flatnonzero(layout.countable))
    if len(flags.ones) < 2:
        return []
    found = list(_by_stem(flags, layout.columns))
    found += _by_position(flags, {j for columns in found for j in columns})
    taken = {*layout.columns, *groups.values()}
    codes = []
    for columns in sorted(found):
        if groups.keys().isdisjoint(columns):
            codes.append(_named(columns, layout.columns, taken))
            taken.add(codes[-1].name)
    return codes


def _flags(data: Rows, columns: Array) -> _Flags:
    first = dense(data.take(slice(_FIRST_ROWS)).numbers(columns))
    columns = columns[((first == 0) | (first == 1)).all(axis=0)]
    ones = {}
    if len(columns) > 1:
        for column, (rows, cells) in zip(columns.tolist(), _entries(data, columns), strict=True):
            if (cells == 1).all():
                ones[column] = rows
    return _Flags(len(data), ones)


def _entries(data: Rows, columns: Array) -> Iterator[tuple[Array, Array]]:
    """For each column, the rows in which it is not 0, and its cells there."""
    numbers = data.numbers(columns)
    if is_sparse(numbers):
        numbers = numbers.tocsc()
        numbers.eliminate_zeros()
        ends = numbers.indptr[1:-1]
        yield from zip(np.split(numbers.indices, ends), np.split(numbers.data, ends), strict=True)
    else:
        for cells, filled in zip(numbers.T, np.ascontiguousarray((numbers != 0).T), strict=True):
            rows = np.flatnonzero(filled)
            yield rows, cells[rows]


def _by_stem(flags: _Flags, names: Sequence[str]) -> Iterator[list[int]]:
    """Short stems go first, so that "job_self_employed" counts among all of "job"."""
    families: dict[str, list[int]] = {}
    for column in flags.ones:
        for separator in _SEPARATOR.finditer(names[column]):
            families.setdefault(names[column][: separator.start()], []).append(column)
    used: set[int] = set()
    for stem in sorted(families, key=len):
        columns = families[stem]
        if len(columns) < 2 or not used.isdisjoint(columns):
            continue
        covered = flags.coverage(columns)
        is_complete = covered == flags.rows and flags.rows > 2
        if is_complete or (covered is not None and flags.would_meet(columns)):
            used.update(columns)
            yield columns


def _by_position(flags: _Flags, used: Collection[int]) -> Iterator[list[int]]:
    """Neighbours with exactly one 1 in each row. An empty column at either end is left out."""
    free = np.array([j for j in flags.ones if j not in used], dtype=np.intp)
    totals = np.cumsum([0] + [len(flags.ones[j]) for j in free.tolist()])
    stops = np.searchsorted(totals, totals[:-1] + flags.rows).clip(max=len(free))
    possible = (totals[stops] - totals[:-1] == flags.rows) & (np.diff(totals) > 0)
    reached = 0
    for start in np.flatnonzero(possible).tolist():
        columns = free[start : stops[start]].tolist()
        if start < reached or columns[-1] - columns[0] != len(columns) - 1:
            continue
        if flags.coverage(columns) == flags.rows and flags.would_meet(columns):
            reached = stops[start]
            yield columns


def _named(columns: list[int], names: Sequence[str], taken: Collection[str]) -> Code:
    """Named by the stem that the columns share, or else by the columns themselves."""
    own = [names[j] for j in columns]
    alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*own, strict=False))
    shared = "".join(letters[0] for letters in alike)
    separators = list(_SEPARATOR.finditer(shared))
    if separators:
        stem, rest = shared[: separators[-1].start()], separators[-1].end()
        categories = {j: names[j][rest:] or names[j] for j in columns}
        for name in (stem.rpartition("__")[2], stem):  # a ColumnTransformer writes "step__stem"
            if name.lower() not in _NO_NAMES and name not in taken:
                return Code(name, categories)
    name = " / ".join(own) if len(own) <= 3 else f"{own[0]} to {own[-1]}"
    return Code(name, dict(zip(columns, own, strict=True)))

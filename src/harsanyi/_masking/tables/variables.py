"""How columns make up variables: the user's groups, and the one-hot columns that we find.

Columns whose names share a stem are one-hot if each row has a 1 in exactly one of them. Where some
rows have none, as when the first category is dropped, or where names do not help, the rows must
also rule out that these are separate flags which never met by chance.
"""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from numbers import Integral
from typing import Any

import numpy as np

from harsanyi._core import checks, wording
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import UNUSED, Scalar, scalar
from harsanyi._masking.maskers import ALWAYS_PRESENT
from harsanyi._masking.tables.reference import Reference
from harsanyi._masking.tables.rows import Layout, Rows, check_width, dense, is_sparse

_SEPARATOR = re.compile(r"[_=:.\[ -]+")
_FIRST_ROWS = 8  # that settle most columns of other numbers
_MEETINGS = 3.0  # that independent flags would be expected to show
_NO_NAMES = ("", "is", "has")


@dataclass(frozen=True, eq=False)
class Variables:
    names: tuple[str, ...]
    columns: tuple[str, ...]
    owner: Array  # each column's variable
    categories: Mapping[int, str] = field(default_factory=dict)  # of one-hot columns that we found
    unread: frozenset[int] = frozenset()  # the columns that the model never reads

    @cached_property
    def members(self) -> list[list[int]]:
        """Each variable's columns."""
        members: list[list[int]] = [[] for _ in self.names]
        for column, variable in enumerate(self.owner.tolist()):
            if variable >= 0:
                members[variable].append(column)
        return members

    @cached_property
    def unused(self) -> tuple[int, ...]:
        """The variables that the model never reads, whose values are stored nowhere."""
        return tuple(i for i, columns in enumerate(self.members) if self.unread.issuperset(columns))

    def only(self, kept: Array) -> "Variables":
        """Keep some of the variables. The columns of the others are never masked."""
        owner = np.where(np.isin(self.owner, kept), kept.searchsorted(self.owner), ALWAYS_PRESENT)
        return replace(self, names=tuple(self.names[i] for i in kept), owner=owner)

    def values(self, cells: Sequence[Any]) -> tuple[Scalar, ...]:
        """Return what each variable shows for one row."""
        return tuple(self.value(columns, cells) for columns in self.members)

    def value(self, columns: list[int], row: Sequence[Any]) -> Scalar:
        """Return what one variable shows: its cell, its one-hot category, or its first cells."""
        if self.unread.issuperset(columns):
            return UNUSED
        if len(columns) == 1:
            return scalar(row[columns[0]])
        cells = [scalar(row[column]) for column in columns]
        if cells.count(1) == 1 and cells.count(0) == len(cells) - 1:
            hot = columns[cells.index(1)]
            return self.categories.get(hot, self.columns[hot])
        if columns[0] in self.categories and cells.count(0) == len(cells):
            return "(other)"
        read = [cell for j, cell in zip(columns, cells, strict=True) if j not in self.unread]
        shown = [wording.value_text(cell) for cell in read[:4]] + ["…"] * (len(read) > 4)
        return f"({', '.join(shown)})"


@dataclass(frozen=True)
class OneHot:
    """Columns of zeros and ones that spell one category between them."""

    name: str
    categories: dict[int, str]  # by column


def variables_of(
    columns: tuple[str, ...], groups: Mapping[int, str], one_hot: Sequence[OneHot] = ()
) -> Variables:
    """Make a variable of each group, one-hot code and lone column, in the columns' order."""
    group_of = {**groups, **{j: code.name for code in one_hot for j in code.categories}}
    categories = {j: text for code in one_hot for j, text in code.categories.items()}
    index: dict[tuple[bool, str], int] = {}
    keys = [(j in group_of, group_of.get(j, column)) for j, column in enumerate(columns)]
    owner = np.array([index.setdefault(key, len(index)) for key in keys], dtype=np.intp)
    return Variables(checks.unique_names(name for _, name in index), columns, owner, categories)


def locate(wanted: Iterable[Hashable] | None, columns: Sequence[str], role: str) -> list[int]:
    """Find the columns that are given by name, by position, or as one flag for each."""
    if wanted is None:
        return []
    found, given = [], [wanted] if isinstance(wanted, str | Integral) else list(wanted)
    if given and all(isinstance(flag, bool | np.bool_) for flag in given):
        check_width(f"list of flags in {role}", len(given), len(columns))
        return [j for j, flag in enumerate(given) if flag]
    for column in given:
        if str(column) in columns:  # a name, or a frame's own number
            found.append(columns.index(str(column)))
        elif isinstance(column, Integral) and 0 <= int(column) < len(columns):
            found.append(int(column))
        else:
            raise ValueError(
                f"{role} has {column!r}, which is no column. The columns are "
                f"{checks.listing(columns)}."
            )
    return found


def group_of_columns(
    columns: Sequence[str], groups: Mapping[str, Iterable[Hashable]]
) -> dict[int, str]:
    """Check the user's groups, and return the group of each column that is in one."""
    if not isinstance(groups, Mapping):
        raise TypeError(f'groups must map names to columns, as in {{"size": [0, 1]}}: {groups!r}.')
    group_of: dict[int, str] = {}
    for name, members in groups.items():
        if not (positions := locate(members, columns, f"The group {name!r}")):
            raise ValueError(f"The group {name!r} has no columns. Give it some, or remove it.")
        for position in positions:
            if group_of.setdefault(position, name) != name:
                raise ValueError(
                    f"The column {columns[position]!r} is in both {group_of[position]!r} and "
                    f"{name!r}. Keep it in one group."
                )
    return group_of


def find_one_hot(data: Reference, layout: Layout, groups: Mapping[int, str]) -> list[OneHot]:
    """Find the one-hot codes in `data`, less those of which the user's `groups` hold a column."""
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


@dataclass(frozen=True, eq=False)
class _Flags:
    """The columns that hold only 0 and 1."""

    repeats: Floats  # how many rows each row stands for
    ones: dict[int, Array]  # for each column, in rising order, the rows in which it is 1

    @property
    def rows(self) -> int:
        return len(self.repeats)

    def coverage(self, columns: Sequence[int]) -> int | None:
        """How many rows have a 1 in these columns, or None if some row has two."""
        if sum(len(self.ones[j]) for j in columns) > self.rows:
            return None
        hot = np.concatenate([self.ones[j] for j in columns])
        return len(hot) if np.bincount(hot, minlength=1).max() <= 1 else None

    def would_meet(self, columns: Sequence[int]) -> bool:
        """Whether independent flags of these frequencies would have shared some rows."""
        counts = np.array([self.repeats[self.ones[j]].sum() for j in columns])
        return bool((counts.sum() ** 2 - counts @ counts) / 2 / self.repeats.sum() >= _MEETINGS)


def _flags(data: Reference, columns: Array) -> _Flags:
    first = dense(data.rows.take(slice(_FIRST_ROWS)).numbers(columns))
    columns = columns[((first == 0) | (first == 1)).all(axis=0)]
    ones = {}
    if len(columns) > 1:
        entries = zip(columns.tolist(), _entries(data.rows, columns), strict=True)
        ones = {column: rows for column, (rows, cells) in entries if (cells == 1).all()}
    return _Flags(data.weights * data.population, ones)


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
        is_complete = covered == flags.rows and flags.repeats.sum() > 2.5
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


def _named(columns: list[int], names: Sequence[str], taken: Collection[str]) -> OneHot:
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
                return OneHot(name, categories)
    name = " / ".join(own) if len(own) <= 3 else f"{own[0]} to {own[-1]}"
    return OneHot(name, dict(zip(columns, own, strict=True)))

"""How columns make up variables, and how a variable's value is shown."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from harsanyi._core import checks, wording
from harsanyi._core.lattice import Array
from harsanyi._core.subject import Scalar, scalar
from harsanyi._masking.maskers import ALWAYS_PRESENT
from harsanyi._masking.tabular.request import check_width


@dataclass(frozen=True, eq=False)
class Variables:
    names: tuple[str, ...]
    columns: tuple[str, ...]
    owner: Array  # each column's variable
    categories: Mapping[int, str] = field(default_factory=dict)  # of one-hot columns that we found

    @cached_property
    def members(self) -> list[list[int]]:
        """Each variable's columns."""
        members: list[list[int]] = [[] for _ in self.names]
        for column, variable in enumerate(self.owner.tolist()):
            if variable >= 0:
                members[variable].append(column)
        return members

    def only(self, kept: Array) -> "Variables":
        """Some of the variables. The columns of the others are never masked."""
        owner = np.where(np.isin(self.owner, kept), kept.searchsorted(self.owner), ALWAYS_PRESENT)
        return replace(self, names=tuple(self.names[i] for i in kept), owner=owner)

    def values(self, row: Sequence[Any]) -> tuple[Scalar, ...]:
        """What each variable shows for a row of cells."""
        return tuple(self.value(columns, row) for columns in self.members)

    def value(self, columns: list[int], row: Sequence[Any]) -> Scalar:
        """One column shows its cell, and one-hot columns their category."""
        if len(columns) == 1:
            return scalar(row[columns[0]])
        cells = [scalar(row[column]) for column in columns]
        if cells.count(1) == 1 and cells.count(0) == len(cells) - 1:
            hot = columns[cells.index(1)]
            return self.categories.get(hot, self.columns[hot])
        if columns[0] in self.categories and cells.count(0) == len(cells):
            return "(other)"
        shown = [wording.value_text(cell) for cell in cells[:4]] + ["…"] * (len(cells) > 4)
        return f"({', '.join(shown)})"


def locate(wanted: Iterable[Hashable], columns: Sequence[str], role: str) -> list[int]:
    """The positions of columns that are given by name, by position, or as one flag a column."""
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
    """The group of each column that is in one."""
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


def variables_of(columns: tuple[str, ...], group_of: Mapping[int, str]) -> Variables:
    """Groups and lone columns, in the order of their first columns."""
    index: dict[tuple[bool, str], int] = {}
    keys = [(j in group_of, group_of.get(j, column)) for j, column in enumerate(columns)]
    owner = np.array([index.setdefault(key, len(index)) for key in keys], dtype=np.intp)
    return Variables(checks.unique_names(name for _, name in index), columns, owner)

"""The sheets of one target's rows, added up: importance, interactions and Friedman's statistics.

With v(T) the partial dependence on T, these are variances over the rows:

- the additive share is 1 - Var(v(N) - Σ I({j})) / Var v(N);
- a variable's H² is Var(v(N) - v({j}) - v(N without j)) / Var v(N);
- a concept's H² is Var I(S) / Var v(S).

Each v(T) is taken less its row's v(∅), which under marginal masking is the same for all rows.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core import cubes
from harsanyi._core.game import MAX_VALUES
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import Subject
from harsanyi._runs.labels import IndexForm
from harsanyi._runs.sheets import Sheet
from harsanyi._runs.totals import Family, Totals, running
from harsanyi._runs.tree_sheets import TreeSheets

_ROUNDING = 1e-20  # of the mean square of the predictions; a variance below that is none


@dataclass(frozen=True)
class Outline:
    """What all the sheets have in common, from one pass."""

    subject: Subject
    names: tuple[str, ...]  # the variables of all rows
    alike: bool  # whether every row has them all
    positions: Array
    order: int | None  # up to which all concepts are known; None for every order
    has_values: bool
    estimated: bool
    sample_error: float
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Ledger:
    """Each view makes one pass over the sheets, and keeps no more than it returns."""

    sheets: Callable[[], Iterator[Sheet]]
    form: IndexForm | None  # of the data's index
    trees: TreeSheets | None

    @cached_property
    def outline(self) -> Outline:
        subjects, rows, orders, errors = [], [], set(), []
        names: dict[tuple[str, ...], None] = {}
        has_values, estimated = True, False
        for sheet in self.sheets():
            subjects.append(sheet.subject)
            names[sheet.names] = None
            rows.append(sheet.rows)
            orders.add(sheet.order)
            errors.append(sheet.sample_error)
            has_values &= bool(sheet.values)
            estimated |= sheet.r2 is not None
        return Outline(
            subject=subjects[0],
            names=tuple(dict.fromkeys(name for own in names for name in own)),
            alike=len(names) == 1,
            positions=np.sort(np.concatenate(rows)),
            order=min(filter(None, orders), default=None),
            has_values=has_values,
            estimated=estimated,
            sample_error=max(errors),
            notes=tuple(dict.fromkeys(note for subject in subjects for note in subject.notes)),
        )

    @cached_property
    def index(self) -> pd.Index:
        """The data's own labels of the rows or, where it has none, their positions."""
        if self.form is None:
            return pd.Index(self.outline.positions, name="row")
        table = self._stacked(lambda s: np.array(s.labels, object).T, len(self.form.names), object)
        return self.form.index(table.T.tolist())

    @cached_property
    def rows(self) -> pd.DataFrame:
        """By the data's index: `row`, `prediction`, `masked_output`, `interaction` and `r2`.

        `row` is the position, `interaction` is what all concepts of two or more variables add, and
        `r2` is that of the row's whole estimate, or 1.
        """

        def columns(sheet: Sheet) -> Floats:
            joint = sheet.prediction - sheet.masked - sheet.own.sum(axis=1)
            r2 = np.ones(len(joint)) if sheet.r2 is None else sheet.r2
            return np.column_stack([sheet.rows, sheet.prediction, sheet.masked, joint, r2])

        names = ["row", "prediction", "masked_output", "interaction", "r2"]
        table = self._stacked(columns, len(names))
        return pd.DataFrame(table, self.index, names).astype({"row": np.int64})

    def matrix(self, field: str, names: Sequence[str] | None = None) -> pd.DataFrame:
        """Rows by variables: "shapley" or "own". NaN where a row lacks the variable."""
        names = self.outline.names if names is None else names
        if (size := len(names) * len(self.outline.positions)) > MAX_VALUES:
            raise ValueError(
                f"A matrix of these rows by their {len(names):,} variables has {size:,} numbers, "
                f"and the limit is {MAX_VALUES:,}. Take the rows one by one, as in run[0]."
            )
        wanted = pd.Index(names)

        def columns(sheet: Sheet) -> Floats:
            places = pd.Index(sheet.names).get_indexer(wanted)
            return np.where(places < 0, np.nan, getattr(sheet, field)[:, places])

        return pd.DataFrame(self._stacked(columns, len(names)), self.index, wanted, copy=False)

    def values(self, names: Sequence[str]) -> pd.DataFrame | None:
        """What some variables show in each row, if the rows are those of a table."""
        if not self.outline.has_values:
            return None

        def shown(sheet: Sheet) -> Array:
            own = dict(zip(sheet.names, sheet.values, strict=True))
            return np.array([own.get(name, [None] * len(sheet.rows)) for name in names], object).T

        table = self._stacked(shown, len(names), object)
        columns = {name: table[:, place].tolist() for place, name in enumerate(names)}
        return pd.DataFrame(columns, self.index)

    def holds(self, order: int) -> bool:
        """Whether `dividends` can give a concept of so many variables."""
        return self.trees is not None or all(sheet.holds(order) for sheet in self.sheets())

    def dividends(self, concepts: Sequence[Sequence[str]]) -> Floats:
        """(rows, concepts). NaN where a row lacks one of a concept's variables."""
        return self._stacked(lambda sheet: self._dividends(sheet, concepts), len(concepts))

    @cached_property
    def additive_share(self) -> float:
        return float(1 - self._share(self.rows["interaction"].to_numpy().var()))

    @cached_property
    def variables(self) -> pd.DataFrame:
        """`importance`, `h2`, `partner`, and `own`: the mean of |I({j})|."""
        names = self._shared_names()
        sums = np.zeros((4, len(names)))
        for sheet in self.sheets():
            joint = sheet.last_steps - sheet.own
            parts = [np.abs(sheet.shapley), np.abs(sheet.own), joint, joint**2]
            sums = running(sums, np.stack(parts, axis=1))
        importance, own, joint, squared = sums / len(self.outline.positions)
        pairs = self.concepts[self.concepts["order"] == 2]["concept"]
        partners = {a: b for pair in pairs[::-1] for a, b in (pair, pair[::-1])}
        index = pd.Index(names, name="variable")
        columns = {
            "importance": importance,
            "h2": self._share(np.maximum(squared - joint**2, 0)),
            "partner": pd.Series([partners.get(name) for name in names], index, object),
            "own": own,
        }
        frame = pd.DataFrame(columns, index)
        if self.outline.estimated:
            frame["se"] = self._shapley_errors()
        return frame.sort_values("importance", ascending=False, kind="stable")

    @cached_property
    def concepts(self) -> pd.DataFrame:
        """Every concept that has a dividend in some row, strongest first."""
        count, family = len(self.outline.positions), self._family
        totals = reduce(self._totals, self.sheets(), family.nothing())
        known = cubes.sizes(family.sets) <= (self.outline.order or family.n)
        kept = np.flatnonzero(known & (totals.present > 0))
        kept = kept[np.argsort(-totals.size[kept], kind="stable")]
        holders = cubes.incidence(family.sets[kept], family.n)
        members = np.array(self.outline.names, object)[holders.indices].tolist()
        present, positive = totals.present[kept], totals.positive[kept]
        concepts = [tuple(members[start:end]) for start, end in pairwise(holders.indptr.tolist())]
        columns = {
            "concept": pd.Series(concepts, dtype=object),
            "order": np.diff(holders.indptr).astype(np.int64),
            "strength": totals.size[kept] / count,
            "h2": totals.h2(count)[kept],
            "rows": present.astype(np.int64),
            "effect": totals.effect[kept] / present,
            "consistency": np.maximum(positive, present - positive) / present,
        }
        if self.outline.estimated:
            columns["se"] = self._errors[kept]
        return pd.DataFrame(columns)

    def _shared_names(self) -> tuple[str, ...]:
        if not self.outline.alike:
            raise ValueError(
                "This view compares rows that have the same variables, as those of a table do, "
                "and the rows of this run differ in theirs. See run.concepts() for what recurs."
            )
        return self.outline.names

    @cached_property
    def _family(self) -> Family:
        """Sheets with totals share a family, which holds the sets of all others."""
        n = len(self._shared_names())
        sets = cubes.pack_sets([], n)
        for sheet in self.sheets():
            if sheet.totals is not None:
                return Family(n, sheet.sets)
            sets = cubes.distinct(np.vstack([sets, sheet.sets]))[0]
        return Family.around(sets[cubes.sizes(sets) <= (self.outline.order or n)], n)

    def _totals(self, earlier: Totals, sheet: Sheet) -> Totals:
        if sheet.totals is not None:
            return earlier + sheet.totals
        return self._family.totals(sheet.matrix @ self._family.placing(sheet.sets), earlier)

    @cached_property
    def _errors(self) -> Floats:
        """For each member of the family, the mean over the rows of its standard error."""
        sums = np.zeros(len(self._family.sets))
        for sheet in self.sheets():
            if sheet.errors is not None:
                sums += len(sheet.rows) * sheet.errors @ self._family.placing(sheet.sets)
        return sums / len(self.outline.positions)

    def _shapley_errors(self) -> Floats:
        """A bound on the mean standard error of each Shapley value: the sum of its shares'."""
        family = self._family
        shares = self._errors / cubes.sizes(family.sets)
        return np.asarray(shares @ cubes.incidence(family.sets, family.n))

    def _dividends(self, sheet: Sheet, concepts: Sequence[Sequence[str]]) -> Floats:
        table = np.full((len(sheet.rows), len(concepts)), np.nan)
        places = {name: place for place, name in enumerate(sheet.names)}
        unlisted = {}
        for column, concept in enumerate(concepts):
            if not places.keys() >= set(concept):
                continue
            members = tuple(sorted(places[name] for name in concept))
            if len(members) < 2:
                table[:, column] = sheet.own[:, members[0]] if members else sheet.masked
            elif sheet.holds(len(members)):
                wanted = (sheet.sets == cubes.pack_sets([members], len(places))).all(axis=1)
                table[:, column] = sheet.matrix @ wanted.astype(np.float64)
            else:
                unlisted[column] = members
        if unlisted:
            assert self.trees is not None and sheet.features is not None
            table[:, [*unlisted]] = self.trees.dividends(sheet.features, [*unlisted.values()])
        return table

    def _share(self, variance: Any) -> Any:
        """A variance over that of the output. One row has neither; a constant has no share."""
        rows = self.rows
        whole = (rows["prediction"] - rows["masked_output"]).to_numpy().var()
        floor = _ROUNDING * np.mean(rows["prediction"] ** 2)
        if whole > floor:
            return np.where(variance > floor, variance / whole, 0.0)
        return np.where((variance <= floor) & (len(rows) > 1), 0.0, np.nan)

    def _stacked(self, part: Callable[[Sheet], Array], width: int, dtype: Any = float) -> Array:
        """`part(sheet)` of all sheets, in the order of the data's rows."""
        positions = self.outline.positions
        table = np.empty((len(positions), width), dtype)
        for sheet in self.sheets():
            table[np.searchsorted(positions, sheet.rows)] = part(sheet)
        return table

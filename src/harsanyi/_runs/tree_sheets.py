"""The sheets of rows whose dividends come from a model's trees, many rows at once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from harsanyi._core import cubes
from harsanyi._core.lattice import Array, Floats, Positions
from harsanyi._core.subject import Subject
from harsanyi._runs.entries import entry_of_terms, sheet_of, stored_form
from harsanyi._runs.sheets import Sheet, order_that_fits
from harsanyi._runs.totals import Family
from harsanyi._trees import listing
from harsanyi._trees.leaves import Leaves
from harsanyi._trees.reading import Reading

_MOST_CONCEPTS = 50_000  # whose sums a run keeps, the low orders first


@dataclass(frozen=True, eq=False)
class TreeSheets:
    reading: Reading

    def sheet(
        self, rows: Array, features: Floats, names: tuple[str, ...], subject: Subject
    ) -> Sheet:
        """The sheet of some encoded rows."""
        reader = self.reading.reader
        if isinstance(reader, Leaves):
            sheet = self._at_once(reader, rows, features, names, subject)
        else:
            terms = (listing.quick_terms(reader.cubes(row)) for row in features)
            entries = [entry_of_terms(own, subject) for own in terms]
            sheet = stored_form(sheet_of(rows.tolist(), names, entries), is_review=True)
        return replace(sheet, features=features)

    def dividends(self, features: Floats, concepts: list[Positions]) -> Floats:
        """(rows, concepts) for some encoded rows."""
        reader = self.reading.reader
        if isinstance(reader, Leaves):
            return np.vstack([reader.effects(part, concepts) for part in _parts(reader, features)])
        games = map(reader.cubes, features)
        return np.array([[game.benefit(members) for members in concepts] for game in games])

    def _at_once(
        self,
        leaves: Leaves,
        rows: Array,
        features: Floats,
        names: tuple[str, ...],
        subject: Subject,
    ) -> Sheet:
        n, (family, order, kept) = len(names), self._family
        columns, totals = [], family.nothing()
        for part in _parts(leaves, features):
            effects = leaves.dividends(part)
            columns.append((effects @ self._sharing).toarray())
            totals = family.totals(effects[:, kept], totals)
        ends, shapley, own, last_steps = np.hsplit(np.vstack(columns), [2, 2 + n, 2 + 2 * n])
        prediction, masked = ends.T + leaves.grove.constant
        return Sheet(
            rows=rows,
            names=names,
            subject=subject,
            prediction=prediction,
            masked=masked,
            shapley=shapley,
            own=own,
            last_steps=last_steps,
            sets=family.sets,
            order=order,
            totals=totals,
        )

    @property
    def _leaves(self) -> Leaves:
        assert isinstance(self.reading.reader, Leaves)
        return self.reading.reader

    @cached_property
    def _family(self) -> tuple[Family, int | None, Array]:
        """The concepts whose sums are kept, their highest order, and their places among all."""
        n, sets = self._leaves.grove.n, self._leaves.paths.concepts[0]
        orders = cubes.sizes(sets)
        order = order_that_fits(orders, _MOST_CONCEPTS)
        kept = np.flatnonzero((orders > 0) & (orders <= (order or n)))
        return Family(n, sets[kept]), order, kept

    @cached_property
    def _sharing(self) -> Any:
        """From dividends to v(N), v(∅), then Shapley values, own effects and last steps."""
        sets = self._leaves.paths.concepts[0]
        holders, orders = cubes.incidence(sets, self._leaves.grove.n), cubes.sizes(sets)[:, None]
        ends = csr_array(np.hstack([np.ones(orders.shape), orders == 0]))
        shares = (holders.multiply(1 / np.maximum(orders, 1)), holders.multiply(orders == 1))
        return hstack([ends, *shares, holders], format="csr")


def _parts(leaves: Leaves, features: Floats) -> list[Floats]:
    step = leaves.paths.rows_at_once
    return [features[start : start + step] for start in range(0, len(features), step)]

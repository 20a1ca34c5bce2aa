"""The dividends of some rows, as matrices. A run's views add these up, and never its summaries.

Field names are keys in stored runs: add fields with defaults, and rename none.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from harsanyi._core import cubes
from harsanyi._core.cubes import Bits
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.subject import Scalar, Subject
from harsanyi._runs.totals import Family, Totals

Columns = tuple[tuple[Scalar, ...], ...]
_BY_ROW = ("rows", "prediction", "masked", "shapley", "own", "last_steps", "features", "r2")


@dataclass(frozen=True, eq=False)
class Matrix:
    """A sparse matrix (rows, concepts) in the arrays of the CSR format."""

    data: Floats
    indices: Array
    ends: Array

    @classmethod
    def of(cls, matrix: Any) -> "Matrix":
        return cls(matrix.data, matrix.indices, matrix.indptr)

    def of_width(self, width: int) -> Any:
        return csr_array((self.data, self.indices, self.ends), (len(self.ends) - 1, width))


@dataclass(frozen=True, eq=False)
class Sheet:
    """Rows with the same variables and target. Matrices are (rows, variables)."""

    rows: Array
    names: tuple[str, ...]
    subject: Subject  # without what belongs to one input
    prediction: Floats
    masked: Floats  # v(∅)
    shapley: Floats
    own: Floats  # I({j})
    last_steps: Floats  # v(N) - v(N without j)
    sets: Bits  # the concepts, without the empty one
    order: int | None = None  # up to which `sets` has all concepts; None for every order
    effects: Matrix | None = None  # each row's dividends,
    listed: int | None = None  # up to this order, if not for all of `sets`
    totals: Totals | None = None  # the sums over the rows, where `effects` cannot give them
    features: Floats | None = None  # the rows as the run's trees read them
    r2: Floats | None = None  # of estimates, by row,
    errors: Floats | None = None  # and by concept, the mean of their standard errors
    sample_error: float = 0.0  # see `Fidelity.sample_error`
    values: Columns = ()  # by variable, its value in each row
    labels: Columns = ()  # by level of the data's index, each row's label

    @cached_property
    def matrix(self) -> Any:
        if self.effects is None:
            return csr_array((len(self.rows), len(self.sets)))
        return self.effects.of_width(len(self.sets))

    def holds(self, order: int) -> bool:
        """Whether each row's dividends of that order are here."""
        limits = (self.order, self.listed, 1 if self.effects is None else None)
        return all(limit is None or order <= limit for limit in limits)

    def only(self, kept: Masks) -> "Sheet":
        """Some of the rows. Sums cannot be taken apart, so the orders that have only those go."""
        parts: dict[str, Any] = {
            name: part[kept] for name in _BY_ROW if (part := getattr(self, name)) is not None
        }
        for name in ("values", "labels"):
            parts[name] = tuple(tuple(compress(column, kept)) for column in getattr(self, name))
        effects = self.effects and Matrix.of(self.matrix[kept])
        order = self.listed or self.order
        return replace(self, **parts, effects=effects, totals=None, order=order, listed=None)

    def shortened(self, most: int, family: Family | None) -> "Sheet":
        """The low orders, of which no row has over `most`. A family keeps the others' sums."""
        orders = cubes.sizes(self.sets)
        by_row = np.split(orders[self.matrix.indices], self.matrix.indptr[1:-1])
        limit = min(filter(None, (order_that_fits(own, most) for own in by_row)), default=None)
        if limit is None:
            return self
        low = self.matrix.multiply(orders <= limit).tocsr()
        low.eliminate_zeros()
        if family is None:
            kept = np.flatnonzero(orders <= limit)
            errors = None if self.errors is None else self.errors[kept]
            effects = Matrix.of(low[:, kept])
            return replace(self, sets=self.sets[kept], effects=effects, errors=errors, order=limit)
        placing = family.placing(self.sets)
        totals = family.totals(self.matrix @ placing, family.nothing())
        effects = Matrix.of(low @ placing)
        return replace(self, sets=family.sets, effects=effects, totals=totals, listed=limit)


def shared_subject(subjects: Sequence[Subject]) -> Subject:
    """What the subjects of a sheet's rows have in common, with a few of their notes."""
    notes = tuple(dict.fromkeys(note for subject in subjects for note in subject.notes))
    own: dict[str, Any] = dict.fromkeys(("values", "baselines", "null", "spans"), ())
    own |= dict.fromkeys(("predicted", "text", "picture", "segments"))
    return replace(subjects[0], notes=notes[:5], **own)


def order_that_fits(orders: Array, most: int) -> int | None:
    """The highest order up to which there are `most` concepts, but at least 2. None for all."""
    counts = np.cumsum(np.bincount(orders))
    if len(counts) <= 3 or counts[-1] <= most:
        return None
    return max(2, int(np.searchsorted(counts, most, "right")) - 1)

"""Blocks: what a solver finds for some rows. Every view of a run is a sum over its blocks.

v(T) is a row's score with the variables outside T masked, N is all of them, and I(S) a dividend.
"""

import builtins
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from harsanyi._core import cubes
from harsanyi._core.concepts import Concepts
from harsanyi._core.cubes import Bits
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.subject import Scalar, Subject

# The fields of a block that have an entry for each row, or are None.
BY_ROW = (
    *("rows", "prediction", "masked", "shapley", "own", "last_steps", "features", "shapley_se"),
    *("checks", "weights", "y", "predicted", "texts", "old_prediction", "old_predicted"),
)


class Sums(NamedTuple):
    """For each of some concepts, sums over rows in which every term has its row's weight."""

    present: Floats  # 1 where I(S) is not zero
    positive: Floats
    size: Floats  # |I(S)|
    effect: Floats  # I(S)
    effect_squared: Floats
    joint: Floats  # v(S) - v(∅); NaN where it is not known
    joint_squared: Floats

    @classmethod
    def of(cls, dividends: Floats, joint: Floats, weights: Floats) -> "Sums":
        """Add up two matrices (rows, concepts)."""
        terms = (dividends != 0, dividends > 0, np.abs(dividends), dividends, dividends**2)
        return cls(*(weights @ term for term in (*terms, joint, joint**2)))


@dataclass(frozen=True, eq=False)
class Listing:
    """Some concepts of two or more variables.

    Up to `order`, a concept that is not listed has no dividend. Above it, such a concept was not
    looked at. With `order` None, the list is complete.
    """

    sets: Bits
    order: int | None

    def covers(self, sets: Bits) -> Masks:
        """Say for each of some sets whether the list tells its dividend."""
        if self.order is None:
            return np.ones(len(sets), dtype=bool)
        return np.asarray((cubes.sizes(sets) <= self.order) | (places(sets, self.sets) >= 0))


@dataclass(frozen=True, eq=False)
class Dividends(Listing):
    """Each row's dividends."""

    matrix: Any  # sparse (rows, sets), in the CSR format
    errors: Floats | None = None  # where they were fitted: by concept, their mean standard error

    def up_to(self, order: int) -> "Dividends":
        """Keep the low orders."""
        kept = np.flatnonzero(cubes.sizes(self.sets) <= order)
        errors = None if self.errors is None else self.errors[kept]
        return Dividends(self.sets[kept], order, self.matrix[:, kept], errors)


@dataclass(frozen=True, eq=False)
class Totals(Listing):
    """Sums over a block's rows, for concepts that are too many to keep by row."""

    sums: Sums


@dataclass(frozen=True, eq=False, kw_only=True)
class Block:
    """Rows with the same variables and the same target. Matrices are (rows, variables)."""

    rows: Array  # positions in the data, rising
    names: tuple[str, ...]
    subject: Subject  # without what belongs to one input
    prediction: Floats  # v(N)
    masked: Floats  # v(∅)
    shapley: Floats
    own: Floats  # I({j})
    last_steps: Floats  # v(N) - v(N without j)
    dividends: Dividends | None = None
    totals: Totals | None = None
    sample_error: float = 0.0  # the largest standard error that a sample of the background gives

    # What gives a row its result: stored results, the run's trees, or else its dividends.
    summaries: Sequence[Concepts] = ()
    wholes: Sequence[Concepts] = ()
    features: Floats | None = None  # the rows as the trees read them

    # Where Shapley values come from random orders:
    shapley_se: Floats | None = None
    check_masks: Masks | None = None  # a few at random, which test a row's summary
    checks: Floats | None = None  # (rows, masks): their values

    # What is known of the inputs:
    weights: Floats | None = None
    labels: tuple[Array, ...] = ()  # by level of the data's index
    cells: Mapping[str, Array] = field(default_factory=dict)  # of the variables that are used
    categories: Mapping[str, tuple[Scalar, ...]] = field(default_factory=dict)  # if ordered
    texts: Array | None = None
    y: Array | None = None
    predicted: Array | None = None  # the model's own class
    old_prediction: Floats | None = None  # of a difference: the score that was subtracted
    old_predicted: Array | None = None

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self.rows)) if self.weights is None else self.weights

    def take(self, kept: Masks) -> "Block":
        """Keep some rows. Totals cannot be taken apart, so they go."""
        if kept.all():
            return self
        chosen = np.flatnonzero(kept).tolist()
        arrays: dict[str, Any] = {
            name: array[chosen] for name in BY_ROW if (array := getattr(self, name)) is not None
        }
        dividends = self.dividends and replace(self.dividends, matrix=self.dividends.matrix[chosen])
        return replace(
            self,
            **arrays,
            dividends=dividends,
            totals=None,
            summaries=[self.summaries[row] for row in chosen] if self.summaries else (),
            wholes=[self.wholes[row] for row in chosen] if self.wholes else (),
            labels=tuple(level[chosen] for level in self.labels),
            cells={name: column[chosen] for name, column in self.cells.items()},
        )


@dataclass(frozen=True)
class Failure:
    """Why a row has no result."""

    cause: str  # the exception's type and message
    builtin: str = "RuntimeError"  # its nearest built-in type
    traceback: str = ""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        plain = (kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins")
        # The others cannot be built from a message alone.
        builtin = next(name for name in plain if not name.endswith(("codeError", "Group")))
        frames = "".join(traceback.format_tb(error.__traceback__, limit=-4))
        return cls(f"{type(error).__name__}: {error}"[:2000], builtin, frames.rstrip())

    def exception(self, row: int) -> Exception:
        """Make the error that asking for the row raises."""
        kind = getattr(builtins, self.builtin, None)
        known = isinstance(kind, type) and issubclass(kind, Exception)
        error: Exception = (kind if kind and known else RuntimeError)(
            f"Row {row} failed with {self.cause}"
        )
        if self.traceback:
            error.add_note(self.traceback)
        return error


class Probe(NamedTuple):
    """The model's answers to a few masks of one row, by which a resumed run knows the model."""

    row: int
    masks: Masks
    values: Floats


@dataclass(frozen=True, eq=False)
class Shard:
    """What came of one task. A row that did not fail is in one block for each of its targets."""

    blocks: Sequence[Block] = ()
    failures: Mapping[int, Failure] = field(default_factory=dict)
    probe: Probe | None = None

    @property
    def finished(self) -> Array:
        """The rows that have a result."""
        return np.unique(np.concatenate([np.zeros(0, int), *(b.rows for b in self.blocks)]))


def places(wanted: Bits, among: Bits) -> Array:
    """Find each of some sets among others. One that is not there gets -1."""
    distinct, where = cubes.distinct(np.vstack([among, wanted]))
    found = np.full(len(distinct), -1)
    found[where[: len(among)]] = np.arange(len(among))
    return np.asarray(found[where[len(among) :]])

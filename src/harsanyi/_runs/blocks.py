"""Blocks: what a solver finds for some rows. Every view of a run is a sum over its blocks.

v(T) is a row's score with the variables outside T masked, N is all of them, and I(S) a dividend.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from harsanyi._core import cubes
from harsanyi._core.concepts import Concepts
from harsanyi._core.cubes import Bits
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.subject import Scalar, Subject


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
    summaries: tuple[Concepts, ...] = ()
    wholes: tuple[Concepts, ...] = ()
    features: Floats | None = None  # the rows as the trees read them

    # Where Shapley values come from random orders:
    shapley_se: Floats | None = None
    checks: Floats | None = None  # v on the run's random masks, which test a row's summary

    # What is known of the inputs:
    weights: Floats | None = None
    labels: tuple[Array, ...] = ()  # by level of the data's index
    cells: Mapping[str, Array] = field(default_factory=dict)  # of the variables that are used
    categories: Mapping[str, tuple[Scalar, ...]] = field(default_factory=dict)  # if ordered
    y: Array | None = None
    predicted: Array | None = None  # the model's own class
    old_prediction: Floats | None = None  # of a difference: the score that was subtracted
    old_predicted: Array | None = None


def places(wanted: Bits, among: Bits) -> Array:
    """Find each of some sets among others. One that is not there gets -1."""
    distinct, where = cubes.distinct(np.vstack([among, wanted]))
    found = np.full(len(distinct), -1)
    found[where[: len(among)]] = np.arange(len(among))
    return np.asarray(found[where[len(among) :]])

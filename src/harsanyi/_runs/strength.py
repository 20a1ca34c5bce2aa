"""Each concept's strength and Friedman's H², from sums over the blocks of one target.

Effects are added row after row, so that no digit depends on how the rows were cut into blocks.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack

from harsanyi._core import cubes
from harsanyi._core.cubes import Bits, Cubes
from harsanyi._core.lattice import Array, Floats
from harsanyi._runs.blocks import Block, Listing, Sums, places

_AT_ONCE = 1 << 18  # concepts times rows: they fit the processor's cache
_HIGHEST = 12  # the order up to which H² is given, since it needs all of a concept's subsets


def concept_frame(
    blocks: Callable[[], Iterable[Block]], names: tuple[str, ...], population: int | None
) -> pd.DataFrame:
    """List every concept that has a dividend in some row, the strongest first.

    With a `population`, the rows in which a concept is known are a random sample of so many, and
    its strength has a standard error. Otherwise only concepts that are known in all rows count.
    """
    family = _Family.of(blocks(), len(names))
    tally = _Tally(family)
    for block in blocks():
        tally.add(block)
    sums, (rows, weight, weight_squared) = Sums(*tally.sums), tally.known
    is_listed = (sums.present > 0) & (rows >= (1 if population else rows[: len(names)].max()))
    kept = np.flatnonzero(is_listed)
    kept = kept[np.argsort(-sums.size[kept] / weight[kept], kind="stable")]
    sums, rows, weight = Sums(*(own[kept] for own in sums)), rows[kept], weight[kept]
    holders = cubes.incidence(family.sets[kept], family.n)
    members = np.array(names, object)[holders.indices].tolist()
    concepts = [tuple(members[start:end]) for start, end in pairwise(holders.indptr.tolist())]
    variance = np.maximum(sums.effect_squared - sums.effect**2 / weight, 0) / weight
    columns = {
        "concept": pd.Series(concepts, dtype=object),
        "order": np.diff(holders.indptr).astype(np.int64),
        "strength": sums.size / weight,
        "variance": variance,
        "h2": variance / _joint_variance(sums, weight),
        **signs(sums.present, sums.positive, sums.effect, weight),
    }
    columns["rows"] = np.round(columns["share"] * tally.known[1, : len(names)].max()).astype(int)
    if population:
        spread = np.maximum(sums.effect_squared / weight - columns["strength"] ** 2, 0)
        effective = weight**2 / weight_squared[kept]
        error = spread * (1 - rows / population) / np.maximum(effective - 1, 1e-9)
        columns["se"] = np.sqrt(np.maximum(error, 0))
    elif tally.is_fitted:
        columns["se"] = tally.errors[kept] / rows
    return pd.DataFrame(columns)


def signs(present: Floats, positive: Floats, effect: Floats, weight: Floats) -> dict[str, Any]:
    """Turn sums over rows into the columns that say how often a concept counts, and which way."""
    return {
        "rows": np.round(present).astype(np.int64),
        "share": np.minimum(present / weight, 1.0),
        "effect": effect / present,
        "consistency": np.maximum(positive, present - positive) / present,
    }


def running(earlier: Floats, rows: Floats) -> Floats:
    """Add each of the rows in turn to `earlier`. It overwrites the first."""
    rows = np.ascontiguousarray(rows)  # which NumPy adds up in that order
    rows[0] += earlier
    return np.asarray(rows.sum(axis=0))


def _joint_variance(sums: Sums, weight: Floats) -> Floats:
    """Compute Var v(S), or NaN where v(S) is the same in all rows."""
    joint = sums.joint_squared - sums.joint**2 / weight
    return np.where(joint > 1e-12 * sums.joint_squared, joint / weight, np.nan)


@dataclass(frozen=True, eq=False)
class _Family:
    """Each variable alone, and then the larger sets that any block lists."""

    n: int
    sets: Bits

    @classmethod
    def of(cls, blocks: Iterable[Block], n: int) -> "_Family":
        """Gather the sets. Those with dividends by row bring their subsets, unless very large."""
        by_row = summed = cubes.pack_sets([], n)
        for block in blocks:
            if block.totals is not None:
                summed = _joined(summed, block.totals.sets)
            elif block.dividends is not None:
                by_row = _joined(by_row, block.dividends.sets)
        small = by_row[cubes.sizes(by_row) <= _HIGHEST]
        parts = Cubes(n, np.zeros_like(small), small, np.ones(len(small)))
        subsets = parts.expanded(np.iinfo(np.intp).max)
        assert subsets is not None
        larger = cubes.distinct(np.vstack([summed, by_row, subsets.present]))[0]
        return cls(n, np.vstack([cubes.singles(n), larger[cubes.sizes(larger) > 1]]))

    def placing(self, sets: Bits) -> Any:
        """Make a sparse matrix (sets, members) that takes each set to its place."""
        where = np.arange(len(sets)), places(sets, self.sets)
        return csr_array((np.ones(len(sets)), where), (len(sets), len(self.sets)))

    def joint(self, effects: Floats) -> Floats:
        """Along the first axis, turn dividends into the sums over their subsets, in place."""
        larger, own = effects[self.n :], effects[: self.n]
        for holders, without in self._steps:
            larger[holders] += larger.take(without, axis=0)
        larger += self._holders @ own
        larger[cubes.sizes(self.sets[self.n :]) > _HIGHEST] = np.nan
        return effects

    @cached_property
    def _holders(self) -> Any:
        return cubes.incidence(self.sets[self.n :], self.n)

    @cached_property
    def _steps(self) -> list[tuple[Array, Array]]:
        """For each variable: the larger sets that hold it, and the same sets without it."""
        sets, holders = self.sets[self.n :], self._holders.T.tocoo()
        order = np.argsort(holders.row, kind="stable")
        variable, larger = holders.row[order], holders.col[order]
        smaller = places(sets[larger] ^ cubes.singles(self.n)[variable], sets)
        kept = smaller >= 0
        cuts = np.flatnonzero(np.diff(variable[kept])) + 1
        return list(zip(np.split(larger[kept], cuts), np.split(smaller[kept], cuts), strict=True))


def _joined(sets: Bits, more: Bits) -> Bits:
    if not len(sets) or np.array_equal(sets, more):
        return more
    return cubes.distinct(np.vstack([sets, more]))[0]


class _Tally:
    """The sums of a family's members, over the rows in which each is known."""

    def __init__(self, family: _Family) -> None:
        self._family, count = family, len(family.sets)
        self.sums = np.zeros((len(Sums._fields), count))
        self.known = np.zeros((3, count))  # rows, and the sums of their weights and squared weights
        self.errors = np.zeros(count)  # of fitted dividends
        self.is_fitted = False

    def add(self, block: Block) -> None:
        family, weights = self._family, block.row_weights
        listing = block.totals or block.dividends or Listing(family.sets[:0], 1)
        known = listing.covers(family.sets)
        self.known[:, known] += [[len(weights)], [weights.sum()], [weights @ weights]]
        if block.totals is not None:
            self.sums[:, : family.n] += Sums.of(block.own, block.own, weights)
            self.sums[:, places(block.totals.sets, family.sets)] += block.totals.sums
            return
        effects = hstack([csr_array(block.own), self._larger(block)], format="csr")
        signed, each = effects.data, weights.repeat(np.diff(effects.indptr))
        powers = (signed != 0, signed > 0, np.abs(signed), signed, signed**2)
        for total, power in zip(self.sums, powers, strict=False):
            np.add.at(total, effects.indices, each * power)
        step = max(16, _AT_ONCE // len(family.sets))
        for part in (slice(start, start + step) for start in range(0, len(weights), step)):
            joint = family.joint(effects[part].toarray(order="F").T).T * known
            self.sums[-2] = running(self.sums[-2], weights[part, None] * joint)
            self.sums[-1] = running(self.sums[-1], weights[part, None] * joint**2)

    def _larger(self, block: Block) -> Any:
        """Place a block's dividends, and add up their errors."""
        family, dividends = self._family, block.dividends
        if dividends is None:
            return csr_array((len(block.rows), len(family.sets) - family.n))
        placing = family.placing(dividends.sets)
        if dividends.errors is not None:
            self.errors += len(block.rows) * dividends.errors @ placing
            self.is_fitted = True
        return (dividends.matrix @ placing)[:, family.n :]

"""Sums over rows for each concept, from which its strength and Friedman's H² follow.

Rows are added one after another, so that no digit depends on how they were cut into shards.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from harsanyi._core import cubes
from harsanyi._core.cubes import Bits, Cubes
from harsanyi._core.lattice import Array, Floats

_BLOCK = 1 << 18  # concepts times rows, held at once: they fit the processor's cache
_HIGHEST = 12  # the order up to which H² is given, since it needs all of a concept's subsets


@dataclass(frozen=True, eq=False)
class Totals:
    """Field names are keys in stored runs: add fields with defaults, and rename none."""

    present: Floats  # the number of rows in which I(S) is not zero
    positive: Floats
    size: Floats  # |I(S)|
    effect: Floats
    effect_squared: Floats
    gain: Floats  # v(S) - v(∅), the sum of the dividends of all subsets
    gain_squared: Floats

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def h2(self, rows: int) -> Floats:
        """Var I(S) / Var v(S), or NaN where v(S) is the same in all rows."""
        effect = np.maximum(self.effect_squared - self.effect**2 / rows, 0)
        gain = self.gain_squared - self.gain**2 / rows
        varies = gain > 1e-12 * self.gain_squared
        return np.asarray(effect / np.where(varies, gain, np.nan))


@dataclass(frozen=True, eq=False)
class Family:
    """Non-empty sets, in the order of `cubes.distinct`, that hold the subsets of their members."""

    n: int
    sets: Bits

    @classmethod
    def around(cls, sets: Bits, n: int) -> "Family":
        """The family of some sets and their subsets. Very large sets come without theirs."""
        small = sets[cubes.sizes(sets) <= _HIGHEST]
        parts = Cubes(n, np.zeros_like(small), small, np.ones(len(small)))
        subsets = parts.expanded(np.iinfo(np.intp).max)
        assert subsets is not None
        members = cubes.distinct(np.vstack([sets, subsets.present]))[0]
        return cls(n, members[members.any(axis=1)])

    @classmethod
    def of_all(cls, n: int) -> "Family":
        return cls(n, np.arange(1, 1 << n, dtype=np.uint64)[:, None])

    def placing(self, sets: Bits) -> Any:
        """A sparse matrix (sets, members) that takes each set to its place, if it has one."""
        places = self._places(sets)
        own = np.flatnonzero(places >= 0)
        return csr_array((np.ones(len(own)), (own, places[own])), (len(sets), len(self.sets)))

    def _places(self, sets: Bits) -> Array:
        """Where each of some sets stands, or -1 if it is no member."""
        both, places = cubes.distinct(np.vstack([self.sets, sets]))
        rows = np.full(len(both), -1)
        rows[places[: len(self.sets)]] = np.arange(len(self.sets))
        return np.asarray(rows[places[len(self.sets) :]])

    def nothing(self) -> Totals:
        return Totals(*np.zeros((len(fields(Totals)), len(self.sets))))

    def totals(self, effects: Any, earlier: Totals) -> Totals:
        """`earlier`, and the rows of a sparse matrix (rows, members)."""
        signed = [earlier.present, earlier.positive, earlier.size, earlier.effect]
        squares = earlier.effect_squared.copy()
        np.add.at(squares, effects.indices, effects.data**2)
        gain_squared, step = earlier.gain_squared, max(16, _BLOCK // max(len(self.sets), 1))
        for start in range(0, effects.shape[0], step):
            gains = self._gains(effects[start : start + step].toarray(order="F").T)
            gain_squared = running(gain_squared, np.square(gains, out=gains).T)
        present, positive, size, effect = signed_sums(effects, np.array(signed))
        gain = np.where(cubes.sizes(self.sets) > _HIGHEST, np.nan, self._gains(effect.copy()))
        return Totals(present, positive, size, effect, squares, gain, gain_squared)

    def _gains(self, effects: Floats) -> Floats:
        """Along the first axis, dividends become the sums over their subsets, in place."""
        for larger, smaller in self._steps:
            effects[larger] += effects.take(smaller, axis=0)
        return effects

    @cached_property
    def _steps(self) -> list[tuple[Array, Array]]:
        """For each variable: the members that hold it, and the same members without it."""
        holders = cubes.incidence(self.sets, self.n).T.tocoo()
        order = np.argsort(holders.row, kind="stable")
        variable, larger = holders.row[order], holders.col[order]
        smaller = self._places(self.sets[larger] ^ cubes.singles(self.n)[variable])
        kept = smaller >= 0
        cuts = np.flatnonzero(np.diff(variable[kept])) + 1
        return list(zip(np.split(larger[kept], cuts), np.split(smaller[kept], cuts), strict=True))


def signed_sums(effects: Any, earlier: Floats) -> Floats:
    """(4, columns): entries, positive entries, Σ|effect| and Σ effect of a sparse matrix."""
    sums, data = earlier.copy(), effects.data
    for total, terms in zip(sums, (data != 0, data > 0, np.abs(data), data), strict=True):
        np.add.at(total, effects.indices, terms.astype(np.float64))
    return sums


def running(earlier: Floats, rows: Floats) -> Floats:
    """`earlier` plus each of the rows in turn."""
    total = earlier.copy()
    for row in rows:
        total += row
    return total

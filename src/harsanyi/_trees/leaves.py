"""Trees with short paths, against a background that is counted once for all rows.

Take a leaf of value w, and the variables on its path. A row fails some of them: their splits send
it elsewhere. Let J[F] be w times the share of background rows that fail exactly F. For a row that
fails X, each subset T of the path gains the dividend (-1)^|T ∩ X| J[T without X]. So the cost is
rows plus background, not their product.

Each subset of each path has a slot in one flat table, at the path's start plus the subset's bits.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from harsanyi._core import cubes
from harsanyi._core.cubes import Bits, Cubes
from harsanyi._core.lattice import Array, Floats, Positions
from harsanyi._trees.grove import Grove
from harsanyi._trees.listing import ROUNDING

_LONGEST = 15  # variables on a path
_MOST_SLOTS = 1 << 22
_BLOCK = 1 << 23  # nodes times rows, or pairs of slots, held at once


@dataclass(frozen=True, eq=False)
class Paths:
    """The nodes that carry a value, each with the distinct variables on the way to it."""

    grove: Grove
    nodes: Array
    values: Floats
    variables: Array  # (paths, _LONGEST), filled up with -1
    bit: Array  # for each node of the grove, its variable's bit among those of its path

    @cached_property
    def lengths(self) -> Array:
        return np.asarray((self.variables >= 0).sum(axis=1))

    @cached_property
    def starts(self) -> Array:
        """Each path's first slot, and then the number of slots."""
        return np.append(0, np.cumsum(1 << self.lengths))

    @cached_property
    def concepts(self) -> tuple[Bits, Array]:
        """The sets that can have a dividend, the empty one first, and each slot's set."""
        path = np.repeat(np.arange(len(self.nodes)), 1 << self.lengths)
        return cubes.distinct(self.sets(path, np.arange(len(path)) - self.starts[path]))

    def sets(self, path: Array, subset: Array) -> Bits:
        """Subsets of some paths, as sets of the game's variables."""
        bits = cubes.singles(self.grove.n)
        sets = np.zeros((len(path), bits.shape[1]), np.uint64)
        for place in range(self.lengths.max()):
            rows = np.flatnonzero(subset >> place & 1)
            sets[rows] |= bits[self.variables[path[rows], place]]
        return sets

    @property
    def rows_at_once(self) -> int:
        return max(1, _BLOCK // len(self.grove.value))

    def slots(self, features: Floats) -> Array:
        """(paths, rows): the slot of the variables that each row fails."""
        grove, turns = self.grove, self.grove.splits.turns(features)
        failed = np.zeros((len(grove.value), len(features)), np.uint16)
        for nodes in grove.levels():
            above, bit = failed[nodes], self.bit[nodes, None]
            left = turns[grove.split[nodes]] * bit
            failed[grove.children[nodes, 0]] = above | left
            failed[grove.children[nodes, 1]] = above | left ^ bit
        return np.asarray(failed[self.nodes] + self.starts[:-1, None].astype(np.int32))


def paths_of(grove: Grove, sample: Floats) -> Paths | None:
    """None where the paths are too long or too many. `sample` is some rows of the background."""
    variables = np.full((len(grove.value), _LONGEST), -1, np.int16)
    bit = np.zeros(len(grove.value), np.uint16)
    for nodes in grove.levels():
        above, own = variables[nodes], grove.variable[nodes]
        free = (above == own[:, None]) | (above < 0)
        if not free.any(axis=1).all() or (1 << (above >= 0).sum(axis=1)).sum() > _MOST_SLOTS:
            return None
        place = free.argmax(axis=1)
        above[np.arange(len(nodes)), place], bit[nodes] = own, 1 << place
        variables[grove.children[nodes]] = above[:, None]
    values = _moved_up(grove, sample)
    nodes = np.union1d(np.flatnonzero(values), grove.roots[:1])
    paths = Paths(grove, nodes, values[nodes], variables[nodes], bit)
    return paths if paths.starts[-1] <= _MOST_SLOTS else None


def _moved_up(grove: Grove, sample: Floats) -> Floats:
    """Values for nodes, which add up to a leaf's along its path.

    A node takes over the value of the child that most rows turn to. That leaves values on turns
    that few rows take, and a row and a background row that both miss a turn give no dividend.
    """
    usual = grove.splits.turns(sample).mean(axis=1) > 0.5
    values = grove.value.copy()
    for nodes in reversed(list(grove.levels())):
        children = grove.children[nodes]
        values[nodes] = values[np.where(usual[grove.split[nodes]], children[:, 1], children[:, 0])]
        values[children] -= values[nodes, None]
    return values


@dataclass(frozen=True, eq=False)
class Leaves:
    """Field names are keys in stored runs: add fields with defaults, and rename none."""

    paths: Paths
    shares: Floats  # J, by slot

    @property
    def grove(self) -> Grove:
        return self.paths.grove

    def cubes(self, row: Floats) -> Cubes:
        """The game of one encoded row."""
        paths, filled = self.paths, self._filled
        path = np.searchsorted(paths.starts, filled, "right") - 1
        needed = filled - paths.starts[path]
        failed = (paths.slots(row[None])[:, 0] - paths.starts[:-1])[path]
        fits = needed & failed == 0
        present, absent = (paths.sets(path[fits], side[fits]) for side in (needed, failed))
        found = Cubes(self.grove.n, present, absent, self.shares[filled[fits]])
        return Cubes.joined([Cubes.constant(self.grove.n, self.grove.constant), found]).merged()

    def dividends(self, features: Floats) -> Any:
        """A sparse matrix (rows, `paths.concepts`), without the grove's constant."""
        subsets = 1 << self.paths.lengths
        work = np.cumsum(np.minimum(subsets, len(features)) * subsets)
        cuts = np.flatnonzero(np.diff(work // _BLOCK)) + 1
        first, *rest = np.split(self.paths.slots(features), cuts)
        effects = sum(map(self._dividends, rest), self._dividends(first))
        effects.data[np.abs(effects.data) <= self.rounding] = 0
        effects.eliminate_zeros()
        return effects

    def effects(self, features: Floats, concepts: Sequence[Positions]) -> Floats:
        """(rows, concepts): a few of the non-empty dividends, from the paths that hold them."""
        paths = self.paths
        starts, slots = paths.starts[:-1, None], paths.slots(features)
        table = np.empty((len(features), len(concepts)))
        for column, members in enumerate(concepts):
            inside = np.isin(paths.variables, members)
            own = inside.sum(axis=1) == len(members)
            subset = (inside[own] @ (1 << np.arange(_LONGEST)))[:, None]
            failed = (slots[own] - starts[own]) & subset
            signs = np.where(np.bitwise_count(failed) & 1, -1.0, 1.0)
            table[:, column] = (signs * self.shares[starts[own] + (subset ^ failed)]).sum(axis=0)
        return np.where(np.abs(table) > self.rounding, table, 0.0)

    @cached_property
    def rounding(self) -> float:
        """What is left of dividends that cancel."""
        return float(ROUNDING * np.abs(self.grove.value).max())

    @cached_property
    def _filled(self) -> Array:
        return np.flatnonzero(self.shares)

    def _dividends(self, slots: Array) -> Any:
        """From the slots (paths, rows) of some paths: which each row meets, times their gains."""
        from scipy.sparse import csr_array

        is_met = np.zeros(len(self.shares), dtype=bool)
        is_met[slots] = True
        met = np.flatnonzero(is_met)
        gains = self._gains(met)
        place = np.full(len(is_met), -1, np.int32)  # of each slot that gains anything
        place[met] = np.where(np.diff(gains.indptr), np.arange(len(met)), -1)
        places = np.ascontiguousarray(place.take(slots).T)
        hits = np.flatnonzero(places >= 0)
        ends = hits.searchsorted(np.arange(len(places) + 1) * len(slots)).astype(np.int32)
        meets = (np.ones(len(hits)), places.take(hits), ends)
        return csr_array(meets, shape=(len(places), len(met))) @ gains

    def _gains(self, slots: Array) -> Any:
        """(slots, concepts): the dividends that a path gives to a row that fails a slot's set."""
        from scipy.sparse import csr_array

        starts, (sets, concept) = self.paths.starts, self.paths.concepts
        path = np.searchsorted(starts, slots, "right") - 1
        bounds = np.searchsorted(self._filled, starts)
        row, place = _ranges(bounds[path], bounds[path + 1])
        source, failed = self._filled[place], (slots - starts[path])[row]
        fits = (source - starts[path][row]) & failed == 0
        row, target, failed = row[fits], source[fits], failed[fits]
        gain = self.shares[target]
        while len(more := np.flatnonzero(failed)):  # each failed variable joins, with a minus
            lowest = failed & -failed
            failed = failed ^ lowest
            row, failed = np.append(row, row[more]), np.append(failed, failed[more])
            target, gain = np.append(target, (target + lowest)[more]), np.append(gain, -gain[more])
        where = (row.astype(np.int32), concept[target].astype(np.int32))
        return csr_array((gain, where), shape=(len(slots), len(sets)))


def leaves_of(paths: Paths, background: Iterable[Floats]) -> Leaves:
    """`background` comes as blocks of encoded rows."""
    counts, total = np.zeros(paths.starts[-1]), 0
    for block in background:
        total += len(block)
        for start in range(0, len(block), paths.rows_at_once):
            slots = paths.slots(block[start : start + paths.rows_at_once])
            counts += np.bincount(slots.ravel(), minlength=len(counts))
    return Leaves(paths, counts * np.repeat(paths.values, 1 << paths.lengths) / total)


def _ranges(starts: Array, stops: Array) -> tuple[Array, Array]:
    """The members of many ranges: for each, its range and itself."""
    counts = stops - starts
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(counts.sum()) + (stops - np.cumsum(counts))[owner]

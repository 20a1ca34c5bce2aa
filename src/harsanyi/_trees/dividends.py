"""The dividends of chosen concepts in many rows.

Take a leaf of value w whose path holds the concept S, and a share s of the background that fails
only slots F inside S. Rows that pass F and fail the rest of S gain (-1)^|S without F| w s. These
terms do not depend on the rows, so they are collected once, and equal ones are joined.

Concepts are collected by parent: all that add one variable to the same smaller concept at once.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from harsanyi._core.cubes import Bits
from harsanyi._core.lattice import Array, Floats, Masks, Positions
from harsanyi._trees.background import Background, Patterns, all_entries, share_of
from harsanyi._trees.flat import Paths
from harsanyi._trees.kernels import (
    ONE,
    Collector,
    Conjunctions,
    add_where,
    aligned_zeros,
    compiled,
    compiled_part,
    conjoin,
    lowest_bit,
    merged,
    negation,
    room_for_rows,
)

_ENTRIES = 1 << 17  # of the background, whose terms are joined while they are in the cache
_WANTED, _UNWANTED = -1, -2


class _Parent(NamedTuple):
    """A parent, and room for the groups of one word of a leaf's entries."""

    places: Array  # by variable: its place in the parent, or whether it is wanted beside that
    slots: Array  # the leaf's slots of the parent's variables
    literals: Array  # by group, what those slots ask of a row
    entries: Array
    weights: Floats  # the leaf's value, with the group's sign
    passing: Floats  # the share that fails no other slot


def _parent(members: Positions, wanted: Masks) -> _Parent:
    places = np.where(wanted, _WANTED, _UNWANTED)
    places[list(members)] = np.arange(len(members))
    slots, literals = np.empty(len(members), np.int64), np.empty((64, len(members)), np.int32)
    return _Parent(places, slots, literals, np.empty(64, np.uint64), np.empty(64), np.empty(64))


@dataclass(frozen=True, eq=False)
class TermFinder:
    """Writes dividends as sums of conjunctions."""

    background: Background

    def extensions(self, parent: Positions, wanted: Masks) -> tuple[Array, Conjunctions]:
        """List the wanted variables that have any term with a parent, and a sum for each."""
        paths, patterns = self.background.forest.paths, self.background.patterns
        leaves, order = self._leaves(parent, wanted), len(parent) + 1
        room, step = _parent(parent, wanted), max(1, _ENTRIES // self._most_entries)
        found = [(np.zeros((0, order + 1), np.uint64), np.zeros(0))]
        collect = Collector(order + 1, 64 * min(step, len(leaves)))
        for start in range(0, len(leaves), step):
            found.append(collect(_emit_terms, paths, patterns, leaves[start : start + step], room))
        keys, weights = found[-1]
        if len(found) > 2:
            keys, weights = map(np.concatenate, zip(*found, strict=True))
            if order <= 2:  # longer terms seldom come again in other trees
                keys, weights = merged(keys, weights)
        added = keys[:, -1].astype(np.min_scalar_type(len(wanted)))  # short keys sort quickly
        ranks, counts = np.argsort(added, kind="stable"), np.bincount(added)
        sums = Conjunctions(
            bounds=np.append(0, np.cumsum(counts[counts > 0])),
            starts=order * np.arange(len(keys) + 1),
            literals=keys[:, :-1].astype(np.int32).take(ranks, axis=0).ravel(),
            weights=weights[ranks],
        )
        return np.flatnonzero(counts), sums

    def measured(self, parent: Positions, wanted: Masks, conditions: Bits) -> tuple[Floats, int]:
        """Compute for a few rows the dividends of a parent with each wanted variable.

        Also count the steps that it took. For so few rows, it does not pay to join terms.
        """
        forest, words = self.background.forest, conditions.shape[1]
        values, leaves = aligned_zeros(forest.n, 64 * words), self._leaves(parent, wanted)
        count = _add_terms(
            *(forest.paths, self.background.patterns, leaves, _parent(parent, wanted)),
            *(conditions, values, np.empty((2, words), np.uint64), room_for_rows(words)),
        )
        return forest.rounded(values), count + 4 * len(leaves)

    def terms(self, concepts: Iterable[Positions]) -> tuple[list[Positions], Conjunctions]:
        """List those of some sorted, non-empty concepts that have any term, and a sum for each."""
        children: dict[Positions, list[int]] = defaultdict(list)
        for concept in concepts:
            children[concept[:-1]].append(concept[-1])
        listed, parts = [], []
        for parent, variables in children.items():
            wanted = np.zeros(self.background.forest.n, dtype=bool)
            wanted[variables] = True
            added, sums = self.extensions(parent, wanted)
            listed += [(*parent, variable) for variable in added.tolist()]
            parts.append(sums)
        return listed, Conjunctions.joined(parts)

    def _leaves(self, parent: Positions, wanted: Masks) -> Array:
        """List the leaves whose paths hold a parent and a wanted variable, and some others."""
        if not parent:
            return np.arange(len(self.background.forest.lengths), dtype=np.int32)
        leaves = min((self._holders[variable] for variable in parent), key=len)
        needed, either = (
            np.bitwise_or.reduce(_signature(np.array(own))) for own in (parent, wanted.nonzero()[0])
        )
        signatures = self._signatures[leaves]
        return np.asarray(leaves[(signatures & needed == needed) & (signatures & either > 0)])

    @cached_property
    def _signatures(self) -> Array:
        """For each leaf, the union of its variables' signatures."""
        paths = self.background.forest.paths
        bits = _signature(paths.variables)
        return np.bitwise_or.reduceat(bits, paths.starts[:-1]) if len(bits) else bits

    @cached_property
    def _holders(self) -> list[Array]:
        """For each variable, the leaves with a slot for it."""
        forest = self.background.forest
        variables = forest.paths.variables.astype(np.min_scalar_type(forest.n))
        leaves = np.arange(len(forest.lengths), dtype=np.int32).repeat(forest.lengths)
        leaves = leaves[np.argsort(variables, kind="stable")]
        return np.split(leaves, np.cumsum(np.bincount(variables, minlength=forest.n))[:-1])

    @cached_property
    def _most_entries(self) -> int:
        return int(self.background.sizes.max(initial=1))


def _signature(variables: Array) -> Array:
    """Give each variable one of a word's bits."""
    return ONE << (variables % 64).astype(np.uint64)


@compiled_part
def _group_entries(paths: Paths, patterns: Patterns, leaf: int, w: int, parent: _Parent) -> int:
    """Group a word of a leaf's entries by the parent's slots that they fail, and count the groups.

    Only entries that fail at most one other slot give terms, and a group's are alike.
    """
    fails, slot_words, sizes, share_starts, shares = patterns
    fitting = never = all_entries(sizes[leaf], w)
    count = held = 0
    for slot in range(paths.starts[leaf], paths.starts[leaf + 1]):
        place, failing = parent.places[paths.variables[slot]], fails[slot_words[slot] + w]
        if place >= 0:
            parent.slots[place], held = slot, held + 1
        else:
            fitting, never = fitting & (never | ~failing), never & ~failing
    while fitting and held == len(parent.slots):
        alike, bit, weight = fitting, lowest_bit(fitting), paths.values[leaf]
        for i in range(held):
            failing = fails[slot_words[parent.slots[i]] + w]
            passes = np.int64(~failing) >> bit & 1
            alike &= failing ^ negation(passes)
            parent.literals[count, i] = paths.literals[parent.slots[i]] ^ passes
            weight *= 1 - 2 * passes
        parent.entries[count], parent.weights[count] = alike, weight
        parent.passing[count] = share_of(alike & never, shares, share_starts[leaf] + 64 * w)
        fitting, count = fitting ^ alike, count + 1
    return count


@compiled
def _emit_terms(
    paths: Paths, patterns: Patterns, leaves: Array, parent: _Parent, keys: Bits, weights: Floats
) -> int:
    """Write each term's literals and then its added variable to `keys`, and count the terms."""
    count, order = 0, len(parent.slots)
    for leaf in leaves:
        for w in range((patterns.sizes[leaf] + 63) >> 6):
            first = patterns.share_starts[leaf] + 64 * w
            for group in range(_group_entries(paths, patterns, leaf, w, parent)):
                for slot in range(paths.starts[leaf], paths.starts[leaf + 1]):
                    if parent.places[paths.variables[slot]] != _WANTED:
                        continue
                    failing = parent.entries[group] & patterns.fails[patterns.slot_words[slot] + w]
                    share = share_of(failing, patterns.shares, first)
                    for passes in range(2):
                        if share and count < len(keys):
                            for i in range(order):
                                keys[count, i] = parent.literals[group, i]
                            keys[count, order] = paths.literals[slot] ^ passes
                            keys[count, order + 1] = paths.variables[slot]
                            weights[count] = parent.weights[group] * share
                        count, share = count + (share != 0), -parent.passing[group]
    return count


@compiled
def _add_terms(
    paths: Paths,
    patterns: Patterns,
    leaves: Array,
    parent: _Parent,
    conditions: Bits,
    values: Floats,
    words: Bits,
    found: Array,
) -> int:
    """Add each term to its added variable's line of `values`, and count the terms."""
    count, inside, holds = 0, words[0], words[1]
    for leaf in leaves:
        for w in range((patterns.sizes[leaf] + 63) >> 6):
            first = patterns.share_starts[leaf] + 64 * w
            for group in range(_group_entries(paths, patterns, leaf, w, parent)):
                if not conjoin(parent.literals[group], conditions, np.int64(0), inside):
                    continue
                for slot in range(paths.starts[leaf], paths.starts[leaf + 1]):
                    variable, literal = paths.variables[slot], paths.literals[slot]
                    if parent.places[variable] != _WANTED:
                        continue
                    failing = parent.entries[group] & patterns.fails[patterns.slot_words[slot] + w]
                    share = share_of(failing, patterns.shares, first)
                    for passes in range(2):
                        if share:
                            flip = negation(literal ^ passes)
                            for i in range(len(holds)):
                                holds[i] = inside[i] & (conditions[literal >> 1, i] ^ flip)
                            add_where(values[variable], holds, parent.weights[group] * share, found)
                        count, share = count + (share != 0), -parent.passing[group]
    return count

"""The dividends of chosen concepts in many rows.

Take a leaf of value w whose path holds the concept S, and a share s of the background that fails
only slots F inside S. Rows that pass F and fail the rest of S gain (-1)^|S without F| w s. These
terms do not depend on the rows, so they are collected once, and equal ones are joined.

Concepts are collected by parent: all that add one variable to the same smaller concept at once.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from harsanyi._core.cubes import Bits
from harsanyi._core.lattice import Array, Floats, Masks, Positions
from harsanyi._trees.background import Background, Patterns, share_of
from harsanyi._trees.flat import Paths
from harsanyi._trees.kernels import (
    ALL,
    ONE,
    Conjunctions,
    collected,
    compiled,
    lowest_bit,
    merged,
    negation,
)

_ENTRIES = 1 << 17  # of the background, whose terms are joined while they are in the cache


@dataclass(frozen=True, eq=False)
class TermFinder:
    """Writes dividends as sums of conjunctions."""

    background: Background

    def extensions(self, parent: Positions, wanted: Masks) -> tuple[Array, Conjunctions]:
        """List the wanted variables that have any term with a parent, and a sum for each."""
        paths, patterns = self.background.forest.paths, self.background.patterns
        leaves, order = self.leaves(parent), len(parent) + 1
        places = np.where(wanted, -1, -2)
        places[list(parent)] = np.arange(len(parent))
        room, step = np.empty((2, len(parent)), np.int64), max(1, _ENTRIES // self._most_entries)
        found = [(np.zeros((0, order + 1), np.uint64), np.zeros(0))]
        for start in range(0, len(leaves), step):
            some = leaves[start : start + step]
            emit = partial(_emit_terms, paths, patterns, some, places, *room)
            found.append(merged(*collected(emit, order + 1, 128 * len(some))))
        keys, weights = found[-1]
        if len(found) > 2:
            keys, weights = merged(*map(np.concatenate, zip(*found, strict=True)))
        added = keys[:, -1].astype(np.min_scalar_type(len(wanted)))  # short keys sort quickly
        ranks, counts = np.argsort(added, kind="stable"), np.bincount(added)
        sums = Conjunctions(
            bounds=np.append(0, np.cumsum(counts[counts > 0])),
            starts=order * np.arange(len(keys) + 1),
            literals=keys[:, :-1].astype(np.int32).take(ranks, axis=0).ravel(),
            weights=weights[ranks],
        )
        return np.flatnonzero(counts), sums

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

    def leaves(self, concept: Positions) -> Array:
        """List the leaves whose paths hold a concept, and perhaps a few others."""
        if not concept:
            return np.arange(len(self.background.forest.lengths), dtype=np.int32)
        leaves = min((self._holders[variable] for variable in concept), key=len)
        needed = np.uint64(sum({1 << variable % 64 for variable in concept}))
        return np.asarray(leaves[self._signatures[leaves] & needed == needed])

    @cached_property
    def _signatures(self) -> Array:
        """For each leaf, a word with the bit j % 64 of each of its variables j."""
        paths = self.background.forest.paths
        bits = ONE << (paths.variables % 64).astype(np.uint64)
        return np.bitwise_or.reduceat(bits, paths.starts[:-1]) if len(bits) else bits

    @cached_property
    def _holders(self) -> list[Array]:
        """For each variable, the leaves with a slot for it."""
        forest = self.background.forest
        variables = forest.paths.variables.astype(np.min_scalar_type(forest.n))
        leaves = self.leaves(()).repeat(forest.lengths)[np.argsort(variables, kind="stable")]
        return np.split(leaves, np.cumsum(np.bincount(variables, minlength=forest.n))[:-1])

    @cached_property
    def _most_entries(self) -> int:
        return int(self.background.sizes.max(initial=1))


@compiled
def _emit_terms(
    paths: Paths,
    patterns: Patterns,
    leaves: Array,
    places: Array,
    inside: Array,
    literals: Array,
    keys: Bits,
    weights: Floats,
) -> int:
    """Write each term's literals and then its added variable to `keys`, and count the terms.

    `places` has each variable's place in the parent, -1 if it may be added, or else -2. `inside`
    and `literals` are room for the parent's slots.
    """
    fails, slot_words, sizes, share_starts, shares = patterns
    count, order = 0, len(inside)
    for leaf in leaves:
        start, stop, held = paths.starts[leaf], paths.starts[leaf + 1], 0
        for slot in range(start, stop):
            place = places[paths.variables[slot]]
            if place >= 0:
                inside[place], held = slot, held + 1
        for w in range((sizes[leaf] + 63) >> 6 if held == order else 0):
            # Outside the parent, an entry may fail no slot but that of the added variable.
            fitting = never = ALL >> np.uint64(max(0, 64 * w + 64 - sizes[leaf]))
            for slot in range(start, stop):
                if places[paths.variables[slot]] < 0:
                    failing = fails[slot_words[slot] + w]
                    fitting, never = fitting & (never | ~failing), never & ~failing
            first = share_starts[leaf] + 64 * w
            while fitting:
                # Entries that fail the same slots of the parent give the same terms.
                alike, bit, weight = fitting, lowest_bit(fitting), paths.values[leaf]
                for i in range(order):
                    failing = fails[slot_words[inside[i]] + w]
                    passes = np.int64(~failing) >> bit & 1
                    alike &= failing ^ negation(passes)
                    literals[i] = paths.literals[inside[i]] ^ passes
                    weight *= 1 - 2 * passes
                fitting ^= alike
                passing = share_of(alike & never, shares, first)
                for slot in range(start, stop):
                    if places[paths.variables[slot]] != -1:
                        continue
                    share = share_of(alike & fails[slot_words[slot] + w], shares, first)
                    for passes in range(2):
                        if share and count < len(keys):
                            for i in range(order):
                                keys[count, i] = literals[i]
                            keys[count, order] = paths.literals[slot] ^ passes
                            keys[count, order + 1] = paths.variables[slot]
                            weights[count] = weight * share
                        count, share = count + (share != 0), -passing
    return count

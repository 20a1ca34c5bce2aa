"""One row's game as cubes.

A leaf and a background pattern F that does not meet the row's failed slots X give one cube: the
leaf is reached where the variables of F are present and those of X are absent.
"""

from functools import cached_property

import numpy as np

from harsanyi._core import cubes
from harsanyi._core.checks import LimitError, Option
from harsanyi._core.cubes import Bits, Cubes
from harsanyi._core.lattice import Array, Floats, Masks, Positions
from harsanyi._trees.background import Background, Patterns, all_entries
from harsanyi._trees.flat import Paths
from harsanyi._trees.kernels import (
    ONE,
    Collector,
    Conjunctions,
    compiled,
    in_threads,
    lowest_bit,
    merged,
)

_MOST_WORDS = 1 << 27  # in the sets of a row's cubes: 1 GB
_ENTRIES = 1 << 24  # of the background, whose cubes are collected before they are joined
_EXPANDED_AT_ONCE = 1 << 22  # words
_MASKS = 4096  # in one task


class TreeCubes(Cubes):
    """Cubes that may number millions, and so are evaluated by compiled code."""

    def values(self, masks: Masks) -> Floats:
        def work(start: int) -> Floats:
            some = masks[start : start + _MASKS]
            return self._conjunctions.values(cubes.pack(some.T))[0, : len(some)]

        return np.concatenate([[], *in_threads(work, range(0, len(masks), _MASKS), None)])

    def benefit(self, variables: Positions, context: Positions = ()) -> float:
        if not len(variables):
            return super().benefit(variables, context)
        word, bit = divmod(int(variables[0]), 64)
        holders = (self.present[:, word] | self.absent[:, word]) & ONE << np.uint64(bit)
        return self[np.flatnonzero(holders)].benefit(variables, context)

    def expanded(self, limit: int) -> Cubes | None:
        counts = 1 << np.minimum(cubes.sizes(self.absent), 32)
        if counts.sum() * self.absent.shape[1] > _EXPANDED_AT_ONCE:
            return super().expanded(limit)
        sets, weights = self.present.repeat(counts, axis=0), self.weights.repeat(counts)
        _join_absent(np.ascontiguousarray(self.absent), sets, weights)
        sets, weights = merged(sets, weights)
        return Cubes(self.n, sets, np.zeros_like(sets), weights) if len(sets) <= limit else None

    @cached_property
    def _conjunctions(self) -> Conjunctions:
        """The condition j is that variable j is present."""
        starts = np.append(0, np.cumsum(cubes.sizes(self.present) + cubes.sizes(self.absent)))
        literals = np.empty(starts[-1], np.int32)
        _list_literals(np.hstack([self.present, self.absent]), literals)
        return Conjunctions(np.array([0, len(self.weights)]), starts, literals, self.weights)


def row_cubes(background: Background, row: Floats, most_words: int = _MOST_WORDS) -> TreeCubes:
    """Write the game of one encoded row as distinct cubes, the constant first."""
    forest, width = background.forest, 2 * -(-background.forest.n // 64)
    holds, literals = forest.conditions(row[None])[:, 0] & ONE, forest.paths.literals
    failed = (holds.astype(np.int32)[literals >> 1] == literals & 1).view(np.uint8)
    step = max(1, _ENTRIES // int(background.sizes.max(initial=1)) // width)
    keys, weights, waiting = np.zeros((1, width), np.uint64), np.zeros(1), []
    leaves = len(forest.lengths)
    collect = Collector(width, 16 * min(step, leaves))
    for first in range(0, leaves, step):
        last = min(first + step, leaves)
        waiting.append(collect(_emit_cubes, forest.paths, background.patterns, failed, first, last))
        if last == leaves or sum(own.size for own, _ in waiting) > most_words // 4:
            keys, weights = merged(
                *map(np.concatenate, zip((keys, weights), *waiting, strict=True))
            )
            waiting = []
            _check_size(keys, most_words)
    kept = forest.rounded(weights) != 0
    weights[0], kept[0] = weights[0] + forest.constant, True
    return TreeCubes(forest.n, keys[kept, : width // 2], keys[kept, width // 2 :], weights[kept])


def _check_size(keys: Bits, most_words: int) -> None:
    if keys.size > most_words:
        raise LimitError(
            f"These trees and their background give this row more than "
            f"{most_words // keys.shape[1]:,} distinct paths, which is the limit. Use fewer "
            "background rows, with ",
            *(Option("samples"), "."),
        )


@compiled
def _emit_cubes(
    paths: Paths,
    patterns: Patterns,
    failed: Array,
    first: int,
    last: int,
    keys: Bits,
    weights: Floats,
) -> int:
    """Write each cube's present and absent variables to `keys`, and count the cubes."""
    fails, slot_words, sizes, share_starts, shares = patterns
    count, half = 0, keys.shape[1] // 2
    for leaf in range(first, last):
        start, stop = paths.starts[leaf], paths.starts[leaf + 1]
        for w in range((sizes[leaf] + 63) >> 6):
            entries = all_entries(sizes[leaf], w)
            for slot in range(start, stop):
                entries &= ~(fails[slot_words[slot] + w] * np.uint64(failed[slot]))
            while entries:
                bit, entries = lowest_bit(entries), entries & (entries - ONE)
                count += 1
                if count > len(keys):
                    continue
                key = keys[count - 1]
                for i in range(len(key)):
                    key[i] = 0
                for slot in range(start, stop):
                    variable = paths.variables[slot]
                    counts = fails[slot_words[slot] + w] >> np.uint64(bit) & ONE | failed[slot]
                    at = np.uint64((variable >> 6) + half * failed[slot])
                    key[at] |= counts << np.uint64(variable & 63)
                weights[count - 1] = paths.values[leaf] * shares[share_starts[leaf] + 64 * w + bit]
    return count


@compiled
def _join_absent(absent: Bits, sets: Bits, weights: Floats) -> None:
    """Give each cube's copies the subsets of its absent variables, with a minus for each member."""
    first = 0
    for cube in range(len(absent)):
        count = 1
        for i in range(absent.shape[1]):
            word = absent[cube, i]
            while word:
                bit = ONE << np.uint64(lowest_bit(word))
                for copy in range(first + count, first + 2 * count):
                    for j in range(sets.shape[1]):
                        sets[copy, j] = sets[copy - count, j]
                    sets[copy, i], weights[copy] = sets[copy, i] | bit, -weights[copy - count]
                word, count = word ^ bit, 2 * count
        first += count


@compiled
def _list_literals(keys: Bits, literals: Array) -> None:
    count, half = 0, keys.shape[1] // 2
    for cube in range(len(keys)):
        for i in range(2 * half):
            word, first = keys[cube, i], 128 * (i - half) + 1 if i >= half else 128 * i
            while word:
                literals[count] = first + 2 * lowest_bit(word)
                word, count = word & (word - ONE), count + 1

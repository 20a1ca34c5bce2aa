"""A background as each leaf sees it: the patterns of slots that its rows fail, and their shares.

Nothing else is needed of the rows, and none of their values is kept. Where the paths are short,
each leaf counts its own patterns, so any number of rows takes the same room. Otherwise the leaves
of a tree share one list, which has an entry for each distinct way of turning at that tree's splits.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from harsanyi._core import cubes
from harsanyi._core.checks import LimitError, Option
from harsanyi._core.cubes import Bits
from harsanyi._core.lattice import Array, Floats, mask_range
from harsanyi._trees.flat import FlatForest, Paths, literal_bits
from harsanyi._trees.kernels import ALL, ONE, compiled, compiled_part, lowest_bit, negation

MOST_CELLS = 1 << 23  # patterns of all leaves together, up to which they are counted
MOST_BITS = 1 << 33  # nodes times background rows, where they are not
SHORT = 10  # slots, up to which a leaf's cost hardly grows with the background
_USUAL_BITS = 1 << 29
_USUAL_MEETINGS = 10**8  # of a row and a background row in a tree with long paths: about a minute
_SPREAD = mask_range(0, 256, 8).view("<u8").ravel().copy()  # a byte's bits, one in each byte
_EACH_BYTE = np.uint64(0x0101010101010101)


class Patterns(NamedTuple):
    """Bit e of a slot's words says whether the leaf's entry e fails that slot."""

    fails: Array  # all slots' words
    slot_words: Array  # by slot, its first word
    sizes: Array  # by leaf, the number of entries
    share_starts: Array  # by leaf, its first entry's place in `shares`
    shares: Floats


@dataclass(frozen=True, eq=False)
class Background:
    """The patterns of a forest's leaves, in the form that is stored."""

    forest: FlatForest
    by_leaf: bool  # whether each leaf has its own entries, or each tree
    sizes: Array  # the number of entries of each
    fails: Array  # words: by place on the path and then by leaf, or else by node
    shares: Floats
    base: float  # the mean score, v(∅)

    def __post_init__(self) -> None:
        """Refuse arrays that do not fit the forest, since compiled code trusts them."""
        forest, words = self.forest, -(-self.sizes // 64)
        if self.by_leaf:
            lines = np.full(len(forest.lengths), forest.longest)
        else:
            lines = np.diff(forest.roots, append=len(forest.value))
        is_sound = (
            self.sizes.shape == lines.shape
            and ((self.sizes >= 0) & (self.sizes <= self.shares.size)).all()
            and (self.fails.shape, self.shares.shape) == ((words @ lines,), (self.sizes.sum(),))
        )
        if not is_sound:
            raise ValueError("The background's patterns do not fit the trees.")

    @cached_property
    def patterns(self) -> Patterns:
        forest, words = self.forest, -(-self.sizes // 64)
        if self.by_leaf:
            places = np.arange(forest.paths.starts[-1])
            places -= forest.paths.starts[:-1].repeat(forest.lengths)
            slot_words = places * words.sum() + _starts(words).repeat(forest.lengths)
            return Patterns(self.fails, slot_words, self.sizes, _starts(self.sizes), self.shares)
        node_words = _starts(words.repeat(np.diff(forest.roots, append=len(forest.value))))
        trees, slot_words = forest.leaf_trees, node_words[forest.trace.slot_nodes]
        return Patterns(
            self.fails, slot_words, self.sizes[trees], _starts(self.sizes)[trees], self.shares
        )


def can_count(forest: FlatForest) -> bool:
    """Tell whether the leaves have few enough patterns to count each."""
    return bool(np.exp2(np.minimum(forest.lengths, 64)).sum() <= MOST_CELLS)


def is_affordable(forest: FlatForest, rows: int) -> bool:
    """Tell whether so many background rows cost little, also for a review of them all."""
    long_trees = len(np.unique(forest.leaf_trees[forest.lengths > SHORT]))
    is_small = rows * len(forest.value) <= _USUAL_BITS and rows**2 * long_trees <= _USUAL_MEETINGS
    return is_small or can_count(forest)


def counted_background(forest: FlatForest, blocks: Iterable[tuple[Floats, Floats]]) -> Background:
    """Count each leaf's patterns in blocks of encoded rows, whose weights add up to 1."""
    cells = np.append(0, np.cumsum(1 << forest.lengths))
    shares = np.zeros(cells[-1])
    for features, weights in blocks:
        for block in forest.blocks(len(features)):
            conditions = forest.conditions(features[block])
            planes = np.zeros((3, 8 * conditions.shape[1]), np.uint64)
            own = np.array(weights[block])
            _count(forest.paths, conditions, own, cells, planes, planes.view(np.uint8), shares)
    return background_of_shares(forest, shares)


def background_of_shares(forest: FlatForest, shares: Floats) -> Background:
    """Make a background from the share of every pattern: 2^d numbers for a leaf of d slots."""
    cells, filled = _starts(1 << forest.lengths), np.flatnonzero(shares)
    sizes = np.diff(filled.searchsorted(cells), append=len(filled))
    words = -(-sizes // 64)
    padded = np.zeros(64 * words.sum(), np.uint32)
    places = np.arange(len(filled)) + (64 * _starts(words) - _starts(sizes)).repeat(sizes)
    padded[places] = filled - cells.repeat(sizes)
    fails = [np.packbits(padded & 1 << k > 0, bitorder="little") for k in range(forest.longest)]
    base = forest.constant + forest.rounded(np.array([forest.paths.values @ shares[cells]]))[0]
    return Background(forest, True, sizes, _words(fails), shares[filled], float(base))


def listed_background(forest: FlatForest, features: Floats, weights: Floats) -> Background:
    """List for each tree how some encoded rows, whose weights add up to 1, turn at its splits.

    Each tree sorts its own entries, so their order does not tell which belong to one row.
    """
    conditions = np.hstack([forest.conditions(features[b]) for b in forest.blocks(len(features))])
    fails, shares = [], []
    for start, stop in pairwise([*forest.roots.tolist(), len(forest.value)]):
        failing = ~literal_bits(conditions, forest.trace.node_literals[start:stop])
        failing[0] = 0  # no split leads to a root
        by_row = np.ascontiguousarray(cubes.unpack(failing, len(features)).T)
        keys = np.packbits(by_row, axis=1)
        _, firsts, places = np.unique(
            keys.view(f"V{keys.shape[1]}").ravel(), return_index=True, return_inverse=True
        )
        fails.append(cubes.pack(np.ascontiguousarray(by_row[firsts].T)).view(np.uint8).ravel())
        shares.append(np.bincount(places, weights))
    sizes = np.array([len(own) for own in shares])
    base = forest.constant + float(weights @ (forest.predict(features) - forest.constant))
    return Background(forest, False, sizes, _words(fails), np.concatenate(shares), base)


def check_size(forest: FlatForest, rows: int) -> None:
    """Refuse more background rows than the trees can list."""
    if rows > (most := MOST_BITS // len(forest.value)):
        raise LimitError(
            f"Trees of {len(forest.value):,} nodes with such long paths take at most {most:,} "
            f"background rows, but got {rows:,}. Pass a smaller number for ",
            *(Option("samples"), "."),
        )


def _starts(counts: Array) -> Array:
    return np.asarray(np.cumsum(counts) - counts)


def _words(octets: list[Array]) -> Bits:
    return np.concatenate([np.zeros(0, np.uint8), *octets]).view(np.uint64)


@compiled_part
def all_entries(size: int, w: int) -> Any:
    """Return the word number `w` of a line in which each of `size` entries has its bit."""
    return ALL >> np.uint64(max(0, 64 * w + 64 - size))


@compiled_part
def share_of(entries: Any, shares: Floats, first: int) -> float:
    """Add up the shares of the entries in a word, whose first is at `first`."""
    total = 0.0
    while entries:
        total += shares[np.uint64(first + lowest_bit(entries))]
        entries &= entries - ONE
    return total


@compiled_part
def write_slot(plane: Array, slot: int, words: Array, flip: Any) -> None:
    """Copy a line of bits, XOR the word `flip`, to one bit of each row's byte of a plane.

    The patterns of many rows are held in planes: plane k has a byte for each row, with the slots
    8 k to 8 k + 7. It is written as words, so eight rows at a time.
    """
    shift = np.uint64(slot & 7)
    kept = ~(_EACH_BYTE << shift)
    for w in range(len(words)):
        word = words[w] ^ flip
        for byte in range(8):
            at, bits = np.uint64(8 * w + byte), word >> np.uint64(8 * byte) & np.uint64(255)
            plane[at] = plane[at] & kept | _SPREAD[bits] << shift


@compiled
def _count(
    paths: Paths,
    conditions: Array,
    weights: Floats,
    cells: Array,
    planes: Bits,
    patterns: Array,
    shares: Floats,
) -> None:
    for leaf in range(len(paths.values)):
        first, own = paths.starts[leaf], shares[cells[leaf] : cells[leaf + 1]]
        before = paths.starts[max(leaf - 1, 0)]
        for slot in range(paths.starts[leaf + 1] - first):
            literal = paths.literals[first + slot]
            if before + slot >= first or literal != paths.literals[before + slot]:
                write_slot(planes[slot >> 3], slot, conditions[literal >> 1], ~negation(literal))
        for row in range(len(weights)):
            pattern = patterns[0, row] | patterns[1, row] << 8 | patterns[2, row] << 16
            own[np.uint32(pattern & (len(own) - 1))] += weights[row]

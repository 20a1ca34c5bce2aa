"""One score of a forest as flat arrays, and its leaves as conjunctions of conditions.

A leaf has one *slot* for each variable on its path, in the order of first use. A row *passes* a
slot if it turns towards the leaf at every split on that variable, and else *fails* it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from harsanyi._core import cubes
from harsanyi._core.cubes import Bits
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._trees.forest import Tree
from harsanyi._trees.kernels import ALL, Conjunctions, compiled

_ROUNDING = 1e-13  # of the largest sum over leaves; what is smaller is left of values that cancel
_MOST_ROWS = 8192  # at once
_MOST_BYTES = 1 << 28  # of their conditions, and of their values for all variables


@dataclass(frozen=True, eq=False)
class Splits:
    """The distinct questions that the nodes ask, by feature. Those on categories are last."""

    feature: Array
    threshold: Floats
    missing_left: Masks
    codes: Floats  # all that any split names, in rising order, and then NaN for the others
    members: Masks  # (category splits, codes): those that go left

    def write_turns(self, features: Floats, lefts: Bits) -> None:
        """Set a bit of `lefts`, which is (splits, words), where a row goes left."""
        columns, octets = np.ascontiguousarray(features.T), lefts.view(np.uint8)
        numeric = len(self.feature) - len(self.members)
        for start, stop in pairwise(self._runs):
            column = columns[self.feature[start]]
            if start < numeric:
                left = column <= self.threshold[start:stop, None]
            else:
                places = self.codes[:-1].searchsorted(column)
                places[self.codes[places] != column] = -1
                left = self.members[start - numeric : stop - numeric].take(places, axis=1)
            if (missing := np.isnan(column)).any():
                left |= missing & self.missing_left[start:stop, None]
            packed = np.packbits(left, axis=1, bitorder="little")
            octets[start:stop, : packed.shape[1]] = packed

    @cached_property
    def _runs(self) -> list[int]:
        """Where the feature or the kind of split changes, and so often that little is held."""
        count = len(self.feature)
        cuts = {*np.flatnonzero(np.diff(self.feature)) + 1, count - len(self.members), count}
        return sorted(map(int, cuts.union(range(0, count, 1024))))


class Paths(NamedTuple):
    """The leaves that have a value, tree by tree and from right to left, and their slots."""

    values: Floats
    starts: Array  # each leaf's first slot, and then the number of slots
    variables: Array  # by slot
    literals: Array  # by slot: what a row must satisfy to pass it


class _Trace(NamedTuple):
    paths: Paths
    leaves: Array  # their nodes
    slot_nodes: Array  # by slot, the node below the last split on its variable
    node_literals: Array  # by node: the turns on its parent's variable that lead to it
    # Where a variable comes again, a further condition is the AND of two earlier literals:
    chains: list[tuple[Array, Array, Array]]


@dataclass(frozen=True, eq=False)
class FlatForest:
    """The score is `constant` plus the value of one leaf under each root."""

    n: int  # variables
    constant: float
    roots: Array
    children: Array  # (nodes, 2): left, then right; -1 at a leaf
    split: Array  # each inner node's place in `splits`
    variable: Array  # that decides each inner node
    value: Floats
    splits: Splits

    def __post_init__(self) -> None:
        """Refuse arrays that are no trees, since compiled code does not check its indices."""
        nodes, by_node = len(self.value), (self.split, self.variable, self.value)
        if self.children.shape != (nodes, 2) or any(own.shape != (nodes,) for own in by_node):
            raise ValueError("The trees' arrays differ in length.")
        inner = self.children[:, 0] >= 0
        trees = self.roots.searchsorted(np.arange(nodes), "right")
        is_sound = (
            np.array_equal(np.sort(np.append(self.roots, self.children[inner])), np.arange(nodes))
            and self.roots[0] == 0
            and (np.diff(self.roots) > 0).all()
            and (trees[self.children[inner]] == trees[inner, None]).all()
            and not (self.value[inner].any() or self.value[self.roots].any())
            and _are_below(self.split[inner], len(self.splits.feature))
            and _are_below(self.variable, self.n)
        )
        if not is_sound:
            raise ValueError("The nodes do not form trees on the model's variables.")

    @property
    def paths(self) -> Paths:
        return self.trace.paths

    @cached_property
    def lengths(self) -> Array:
        """Each leaf's number of slots."""
        return np.diff(self.paths.starts)

    @cached_property
    def longest(self) -> int:
        return int(self.lengths.max(initial=0))

    @cached_property
    def used(self) -> Array:
        """The variables on any path."""
        return np.flatnonzero(np.bincount(self.paths.variables))

    @cached_property
    def leaf_trees(self) -> Array:
        return np.asarray(self.roots.searchsorted(self.trace.leaves, "right") - 1)

    @cached_property
    def rounding(self) -> float:
        """The size up to which a sum over leaves counts as zero."""
        return _ROUNDING * float(np.maximum.reduceat(np.abs(self.value), self.roots).sum())

    @cached_property
    def rows_at_once(self) -> int:
        size = self._condition_count / 8 + 64 * self.n + 8 * self.longest
        return int(np.clip(_MOST_BYTES // size // 64 * 64, 64, _MOST_ROWS))

    def rounded(self, sums: Floats) -> Floats:
        """Set to zero, in place, the sums that are only rounding."""
        sums[np.abs(sums) <= self.rounding] = 0
        return sums

    def blocks(self, count: int) -> list[slice]:
        """Cut some rows into blocks of one size that can be held at once."""
        size = 64 * math.ceil(count / max(math.ceil(count / self.rows_at_once), 1) / 64)
        return [slice(start, min(start + size, count)) for start in range(0, count, size or 1)]

    def conditions(self, features: Floats) -> Bits:
        """Test every condition on some encoded rows, in an array of shape (conditions, words)."""
        holds = np.zeros((self._condition_count, -(-len(features) // 64)), np.uint64)
        self.splits.write_turns(features, holds)
        for numbers, first, second in self.trace.chains:
            holds[numbers] = literal_bits(holds, first) & literal_bits(holds, second)
        return holds

    def predict(self, features: Floats) -> Floats:
        """Score encoded rows, through the very conditions that give their dividends."""
        paths, scores = self.paths, np.empty(len(features))
        leaves = Conjunctions(
            np.array([0, len(paths.values)]), paths.starts, paths.literals, paths.values
        )
        for block in self.blocks(len(features)):
            rows = features[block]
            scores[block] = leaves.values(self.conditions(rows))[0, : len(rows)]
        return self.constant + self.rounded(scores)

    @cached_property
    def trace(self) -> _Trace:
        """Follow every path once."""
        nodes = len(self.value)
        parent, earlier = np.full((2, nodes), -1, np.int32)
        repeats, lengths, order = np.zeros((3, nodes), np.int32)
        arrays = (parent, earlier, repeats, lengths, order)
        _descend(self.roots, self.children, self.variable, *arrays, np.empty(nodes, np.int32))
        leaves = order[self.value[order] != 0]
        starts = np.append(0, np.cumsum(lengths[leaves], dtype=np.int64))
        slot_nodes = np.empty(starts[-1], np.int32)
        _fill_slots(leaves, starts, parent, earlier, lengths, slot_nodes)

        turns = 2 * self.split[parent] + (self.children[parent, 1] == np.arange(nodes))
        literals, again = np.where(parent < 0, 0, turns).astype(np.int32), np.flatnonzero(repeats)
        literals[again] = 2 * (len(self.splits.feature) + np.arange(len(again)))
        levels = (again[repeats[again] == k] for k in range(1, repeats.max() + 1))
        chains = [(literals[own] >> 1, literals[earlier[own]], turns[own]) for own in levels]
        variables = self.variable[parent[slot_nodes]]
        paths = Paths(self.value[leaves], starts, variables, literals[slot_nodes])
        return _Trace(paths, leaves, slot_nodes, literals, chains)

    @cached_property
    def _condition_count(self) -> int:
        return max(1, len(self.splits.feature) + sum(len(own) for own, *_ in self.trace.chains))


def _are_below(indices: Array, count: int) -> bool:
    return bool(((indices >= 0) & (indices < count)).all())


def literal_bits(conditions: Bits, literals: Array) -> Bits:
    """Look up in which rows some literals hold."""
    flips = (literals[:, None] & 1).astype(np.uint64) * ALL
    return np.asarray(conditions[literals >> 1] ^ flips)


@compiled
def _descend(
    roots: Array,
    children: Array,
    variable: Array,
    parent: Array,
    earlier: Array,
    repeats: Array,
    lengths: Array,
    order: Array,
    stack: Array,
) -> None:
    """List the nodes depth first, and describe each by the split above it.

    `earlier` is the nearest node above that a split on the same variable leads to, `repeats` the
    number of such nodes, and `lengths` the number of variables on the path.
    """
    count = 0
    for root in roots:
        stack[0], top = root, 1
        while top:
            top -= 1
            node = order[count] = stack[top]
            count += 1
            if children[node, 0] < 0:
                continue
            above = node
            while parent[above] >= 0 and variable[parent[above]] != variable[node]:
                above = parent[above]
            for side in range(2):
                child = stack[top] = children[node, side]
                top += 1
                parent[child], lengths[child] = node, lengths[node]
                if parent[above] < 0:
                    lengths[child] += 1
                else:
                    earlier[child], repeats[child] = above, repeats[above] + 1


@compiled
def _fill_slots(
    leaves: Array, starts: Array, parent: Array, earlier: Array, lengths: Array, slot_nodes: Array
) -> None:
    for leaf in range(len(leaves)):
        for slot in range(starts[leaf], starts[leaf + 1]):
            slot_nodes[slot] = -1
        node = leaves[leaf]
        while parent[node] >= 0:
            first = node
            while earlier[first] >= 0:
                first = earlier[first]
            slot = starts[leaf] + lengths[first] - 1
            if slot_nodes[slot] < 0:
                slot_nodes[slot] = node
            node = parent[node]


def flatten(
    trees: Sequence[Tree], weights: Floats, constant: float, used: Array, owner: Array, n: int
) -> FlatForest:
    """Add up the trees' outputs by `weights`. Rows will come with only the features `used`.

    `owner` is the variable of each of those, out of `n`.

    Only what a row can reach is kept. Each tree gives a middling value of its own to the constant,
    so that rounding goes by the leaves' differences, and a common value costs nothing.
    """
    valued = [(tree, tree.values @ weights) for tree in trees]
    valued = [pair for pair in valued if pair[1].any()] or [(_stump(), np.zeros(1))]
    trees = [tree for tree, _ in valued]
    roots, children, reached = _joined_nodes(trees)
    inner = children[:, 0] >= 0
    value = np.where(inner, 0.0, np.concatenate([own for _, own in valued])[reached])
    middles = []
    for start, stop in pairwise([*roots.tolist(), len(value)]):
        leaves = start + np.flatnonzero(~inner[start:stop])
        middle = np.argsort(np.abs(value[leaves]), kind="stable")[(len(leaves) - 1) // 2]
        middles.append(value[leaves[middle]])
        value[leaves] -= middles[-1]
    split, variable = np.zeros((2, len(value)), np.int32)
    splits, split[inner] = _distinct_splits(trees, reached[inner])
    splits = replace(splits, feature=used.searchsorted(splits.feature))
    variable[inner] = owner[splits.feature[split[inner]]]
    constant = math.fsum([constant, *middles])
    return FlatForest(n, constant, roots, children, split, variable, value, splits)


def used_features(trees: Sequence[Tree]) -> Array:
    """List the features that some row can be asked about."""
    _, children, reached = _joined_nodes(trees := trees or [_stump()])
    features = np.concatenate([tree.feature for tree in trees])
    return np.flatnonzero(np.bincount(features[reached[children[:, 0] >= 0]]))


def _stump() -> Tree:
    leaf, zero = np.array([-1]), np.zeros(1)
    return Tree(leaf, leaf, np.array([0]), zero, zero > 0, np.zeros((1, 1)))


def _joined_nodes(trees: Sequence[Tree]) -> tuple[Array, Array, Array]:
    """Number the nodes that can be reached: roots, children, and their places among all nodes."""
    counts = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *counts[:-1]])
    children = np.concatenate([np.column_stack([tree.left, tree.right]) for tree in trees])
    inner = children[:, 0] >= 0
    children = children + np.repeat(roots, counts)[:, None]
    is_reached, level = np.zeros(len(inner), dtype=bool), roots
    while len(level):
        is_reached[level] = True
        level = children[level[inner[level]]].ravel()
        level = np.unique(level[~is_reached[level]])
    numbers, reached = np.cumsum(is_reached, dtype=np.int32) - 1, np.flatnonzero(is_reached)
    kept = np.where(inner[reached, None], numbers.take(children[reached], mode="clip"), -1)
    return numbers[roots], kept, reached


def _distinct_splits(trees: Sequence[Tree], nodes: Array) -> tuple[Splits, Array]:
    """Collect the splits of some nodes, and find each node's place among them."""
    feature = np.concatenate([tree.feature for tree in trees])[nodes].astype(np.int64)
    threshold = np.concatenate([tree.threshold for tree in trees])[nodes].astype(np.float64)
    missing_left = np.concatenate([tree.missing_left for tree in trees])[nodes].astype(bool)
    sets: dict[tuple[float, ...], int] = {}  # of codes, numbered from 1
    numbers = [np.zeros(len(tree.left), np.int64) for tree in trees]
    for tree, own in zip(trees, numbers, strict=True):
        for node, codes in tree.categories.items():
            own[node] = sets.setdefault(tuple(codes.tolist()), len(sets) + 1)
    category = np.concatenate(numbers)[nodes]
    question = np.where(category > 0, category, threshold.view(np.int64))
    group = (category > 0) * (1 << 40) + 2 * feature + missing_left
    keys, places = cubes.distinct(np.column_stack([question, group]).view(np.uint64))
    first = np.zeros(len(keys), np.intp)
    first[places] = np.arange(len(places))
    codes = np.append(np.unique([code for members in sets for code in members]), np.nan)
    table = np.zeros((len(sets), len(codes)), dtype=bool)
    for row, members in zip(table, sets, strict=True):
        row[codes.searchsorted(members)] = True
    own = category[first]
    asked = (feature[first], threshold[first], missing_left[first])
    return Splits(*asked, codes, table[own[own > 0] - 1]), places

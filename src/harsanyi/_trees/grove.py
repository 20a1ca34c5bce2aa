"""All trees of a forest as flat arrays, with one value a leaf and one variable a split.

Field names are keys in stored runs: add fields with defaults, and rename none.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from harsanyi._core import cubes
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._trees.forest import Tree


@dataclass(frozen=True, eq=False)
class Splits:
    """The distinct questions that the nodes ask. Those about categories come last."""

    feature: Array
    threshold: Floats
    missing_left: Masks
    codes: Floats  # all that any split names, in rising order, and then NaN for the others
    members: Masks  # (category splits, codes): those that go left

    def turns(self, features: Floats) -> Masks:
        """(splits, rows): whether each row goes left."""
        columns, first = np.ascontiguousarray(features.T), len(self.feature) - len(self.members)
        left = np.empty((len(self.feature), len(features)), dtype=bool)
        np.less_equal(columns[self.feature[:first]], self.threshold[:first, None], out=left[:first])
        for feature in np.unique(self.feature[first:]):
            splits = np.flatnonzero(self.feature[first:] == feature)
            places = self.codes[:-1].searchsorted(columns[feature])
            places[self.codes[places] != columns[feature]] = -1
            left[first + splits] = self.members[splits].take(places, axis=1)
        if (missing := np.isnan(columns)).any():
            left |= missing[self.feature] & self.missing_left[:, None]
        return left


@dataclass(frozen=True, eq=False)
class Grove:
    """The score is `constant` plus the value of one leaf under each root."""

    n: int  # variables
    constant: float
    roots: Array
    children: Array  # (nodes, 2): right, then left; -1 at a leaf
    split: Array  # each node's place in `splits`
    variable: Array  # that decides each node
    value: Floats
    splits: Splits

    def levels(self) -> Iterator[Array]:
        """The inner nodes, depth by depth."""
        nodes = self.roots
        while len(nodes := nodes[self.children[nodes, 0] >= 0]):
            yield nodes
            nodes = self.children[nodes].ravel()

    def predict(self, features: Floats) -> Floats:
        turns, rows = self.splits.turns(features), np.arange(len(features))
        nodes = np.repeat(self.roots[:, None], len(features), axis=1)
        while (inner := self.children[nodes, 0] >= 0).any():
            onward = self.children[nodes, turns[self.split[nodes], rows].view(np.uint8)]
            nodes = np.where(inner, onward, nodes)
        return np.asarray(self.constant + self.value[nodes].sum(axis=0))


def grove_of(
    trees: tuple[Tree, ...], weights: Floats, constant: float, owner: Array, n: int
) -> Grove | None:
    """The trees' outputs, added up by `weights`. `owner` is each feature's variable.

    None if a node asks about a feature whose owner is negative, as one of several variables is.
    """
    values = [tree.values @ weights for tree in trees]
    used = [i for i, own in enumerate(values) if own.any()]
    trees = tuple(trees[i] for i in used) or (_stump(len(weights)),)
    counts = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *counts[:-1]])
    children = np.concatenate([np.column_stack([tree.right, tree.left]) for tree in trees])
    inner = children[:, 1] >= 0
    children = np.where(inner[:, None], children + np.repeat(roots, counts)[:, None], -1)
    splits, split = _distinct_splits(trees, roots, inner)
    variable = np.where(inner, owner[splits.feature[split]], 0)
    if (variable < 0).any():
        return None
    value = np.concatenate([values[i] for i in used] or [np.zeros(1)])
    return Grove(n, constant, roots, children, split, variable, value, splits)


def _stump(outputs: int) -> Tree:
    leaf, zero = np.array([-1]), np.zeros(1)
    return Tree(leaf, leaf, np.array([0]), zero, zero > 0, np.zeros((1, outputs)))


def _distinct_splits(trees: tuple[Tree, ...], roots: Array, inner: Masks) -> tuple[Splits, Array]:
    """The splits, and each node's place among them. Leaves share one that nothing reads."""
    feature = np.where(inner, np.concatenate([tree.feature for tree in trees]), 0)
    threshold = np.where(inner, np.concatenate([tree.threshold for tree in trees]), 0.0)
    missing_left = inner & np.concatenate([tree.missing_left for tree in trees]).astype(bool)
    category = np.zeros(len(inner), np.int64)  # from 1, for each set of codes
    sets: dict[tuple[float, ...], int] = {}
    for tree, root in zip(trees, roots, strict=True):
        for node, codes in tree.categories.items():
            category[root + node] = sets.setdefault(tuple(codes.tolist()), len(sets) + 1)
    parts = [threshold.view(np.uint64), 2 * feature + missing_left, category]
    keys, split = cubes.distinct(np.column_stack([part.astype(np.uint64) for part in parts]))
    first = np.zeros(len(keys), np.intp)
    first[split] = np.arange(len(split))
    codes = np.append(np.unique([code for members in sets for code in members]), np.nan)
    table = np.zeros((len(sets), len(codes)), dtype=bool)
    for row, members in zip(table, sets, strict=True):
        row[codes.searchsorted(members)] = True
    own = category[first]
    asked = (feature[first], threshold[first], missing_left[first])
    return Splits(*asked, codes, table[own[own > 0] - 1]), split

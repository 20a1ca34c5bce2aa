"""A tree ensemble in a form that no library owns. Each library's file reads its models into it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from harsanyi._core.lattice import Array, Floats, Masks


@dataclass(frozen=True, eq=False)
class Tree:
    """Arrays with one entry a node. Node 0 is the root, and what it cannot reach is ignored.

    A row goes left if its feature is at most the threshold or, at a node in `categories`, if it is
    one of that node's codes. NaN goes left where `missing_left` says so.
    """

    left: Array  # the child's node, or -1 at a leaf
    right: Array
    feature: Array
    threshold: Floats
    missing_left: Masks
    values: Floats  # (nodes, outputs): what a leaf adds to each output
    categories: Mapping[int, Array] = field(default_factory=dict)

    def goes_left(self, features: Floats) -> Masks:
        """Tell which way each row would turn at each node, in shape (rows, nodes)."""
        seen = features[:, np.where(self.left < 0, 0, self.feature)]
        left = seen <= self.threshold
        for node, codes in self.categories.items():
            left[:, node] = np.isin(seen[:, node], codes)
        return np.where(np.isnan(seen), self.missing_left, left)

    def leaves(self, features: Floats) -> Array:
        """Find the leaf that each row reaches."""
        turns, rows = self.goes_left(features), np.arange(len(features))
        nodes = np.zeros(len(features), np.intp)
        while (inner := self.left[nodes] >= 0).any():
            children = np.where(turns[rows, nodes], self.left[nodes], self.right[nodes])
            nodes = np.where(inner, children, nodes)
        return nodes


@dataclass(frozen=True, eq=False)
class Forest:
    """A model whose outputs are `offset` plus one leaf of each tree."""

    trees: tuple[Tree, ...]
    offset: Floats  # (outputs,)
    output: str  # what that sum is, as a key of `scores.UNITS`
    # From a batch as the model takes it to (rows, features), the numbers that the trees compare:
    # rounded as the library rounds them, with codes for categories and NaN for what is missing.
    encode: Callable[[Any], Floats]
    sources: tuple[tuple[int, ...], ...]  # for each feature, the input columns that decide it

    def predict(self, features: Floats) -> Floats:
        """Compute the outputs of encoded rows, in shape (rows, outputs)."""
        outputs = np.tile(self.offset, (len(features), 1))
        for tree in self.trees:
            outputs += tree.values[tree.leaves(features)]
        return outputs

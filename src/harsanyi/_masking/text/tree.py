"""The order of masks in which each text begins as the one before it did. It needs no torch."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import numpy as np

from harsanyi._core import lattice
from harsanyi._core.game import Evaluation, Rules
from harsanyi._core.lattice import Masks

# What each model keeps between batches. It lasts for one call of a game, since the weights may
# change before the next.
paths: ContextVar[dict[Any, Any] | None] = ContextVar("paths", default=None)


class InTreeOrder(Rules):
    """Takes masks in the tree's order, so that batches share prefixes too."""

    def evaluate(self, masks: Masks) -> Evaluation:
        order = np.lexsort(masks.T[::-1])
        found = super().evaluate(masks[order])
        return replace(found, values=found.values[np.argsort(order)])

    def table(self) -> Evaluation:
        n = len(self.names)
        found = self.in_batches(1 << n, lambda a, b: lattice.mask_range(a, b, n)[:, ::-1].copy())
        # Transposing reverses the bits of every index.
        return replace(found, values=found.values.reshape((2,) * n).T.ravel())

    def in_batches(self, count: int, masks: Callable[[int, int], Masks]) -> Evaluation:
        token = paths.set({})
        try:
            return super().in_batches(count, masks)
        finally:
            paths.reset(token)

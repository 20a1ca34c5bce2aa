"""Sets of variables as columns of a regression on masks."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from harsanyi._core.lattice import Array, Floats, Masks, Positions, largest


class Sample:
    """Masks, packed by variable so that a set's column costs a few passes over m / 8 bytes."""

    def __init__(self, masks: Masks) -> None:
        self.count, self.n = masks.shape
        self.signs = 2 * masks.astype(np.float32) - 1
        self._present = np.packbits(np.ascontiguousarray(masks.T), axis=1)

    def ands(self, sets: Sequence[Positions]) -> Array:
        """(sets, masks): 1 where all of a set is present, else 0."""
        return self._reduced(np.bitwise_and.reduce, sets).astype(np.float32)

    def parities(self, sets: Sequence[Positions]) -> Array:
        """(sets, masks): -1 where an odd number of a set is present, else 1."""
        odd = self._reduced(np.bitwise_xor.reduce, sets).view(np.int8)
        return (1 - 2 * odd).astype(np.float32)

    def rebuild(self, sets: Sequence[Positions], effects: Floats) -> Floats:
        """(..., masks): the sum of the effects (..., sets) of the sets that each mask holds."""
        values = np.zeros((*effects.shape[:-1], self.count))
        for start in range(0, len(sets), 64):
            values += effects[..., start : start + 64] @ self.ands(sets[start : start + 64])
        return values

    def _reduced(self, reduce: Callable[..., Array], sets: Sequence[Positions]) -> Array:
        packed = np.empty((len(sets), self._present.shape[1]), np.uint8)
        orders = np.fromiter(map(len, sets), int, len(sets))
        for order in np.unique(orders):
            rows = np.flatnonzero(orders == order)
            members = np.array([sets[row] for row in rows.tolist()], int)
            packed[rows] = reduce(self._present[members], axis=1)
        return np.unpackbits(packed, axis=1, count=self.count)


def positions(mask: Masks) -> Positions:
    return tuple(np.flatnonzero(mask).tolist())


def parents_of(members: Positions) -> list[Positions]:
    """The subsets that lack one variable."""
    return [members[:i] + members[i + 1 :] for i in range(len(members))]


def best_children(
    parents: Sequence[Positions], scores: Array, known: Collection[Positions], count: int
) -> list[Positions]:
    """Up to `count` new sets parent + variable, by falling positive score (parents, variables)."""
    children: dict[Positions, None] = {}
    for index in largest(scores.ravel(), 4 * count).tolist():
        row, variable = divmod(index, scores.shape[1])
        if len(children) == count or scores[row, variable] <= 0:
            break
        if (child := tuple(sorted({*parents[row], variable}))) not in known:
            children[child] = None
    return list(children)


def in_order(sets: Collection[Positions]) -> list[Positions]:
    return sorted(sets, key=lambda members: (len(members), members))

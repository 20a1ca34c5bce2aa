"""Least squares over the indicators of concepts, by forward selection with swaps.

The indicators' inner products have a closed form, so no mask is ever visited: all that the fit
needs of the target is its inner product with each candidate. The effects must add up to a given
total, which borders the Gram matrix with one more row and column.
"""

import copy

import numpy as np

from harsanyi._core.lattice import Floats
from harsanyi._solve.candidates import Candidates, burden, cosines

ROUNDING = 1e-13  # share of the target's energy below which an error counts as none
_SPANNED = 1e-10  # squared distance from the chosen concepts within which a candidate adds nothing
_MAX_SWAPS = 100


def solve(concepts: Candidates, products: Floats, totals: Floats) -> Floats:
    """The best effects for each row of inner products that add up to that row's total."""
    right = np.column_stack([products * concepts.scales, totals])
    solution = np.linalg.solve(_bordered(concepts), right.T)
    return np.asarray(solution[:-1].T * concepts.scales)


def unit_variances(concepts: Candidates) -> Floats:
    """The variance of each effect, times the number of masks, where each has noise of size 1."""
    diagonal = np.diag(np.linalg.inv(_bordered(concepts)))[:-1]
    return np.asarray(np.maximum(diagonal, 0) * concepts.scales**2)


def _bordered(concepts: Candidates) -> Floats:
    scales = concepts.scales
    return np.block([[cosines(concepts, concepts), scales[:, None]], [scales, 0]])


class Selection:
    """A choice among the candidates in `pool`, which starts as those at the places `at`.

    Args:
        products: the mean of target times indicator, for each candidate.
        total: the sum that the effects must have.
        energy: the mean square of the target.
    """

    def __init__(
        self, pool: Candidates, products: Floats, total: float, energy: float, at: list[int]
    ) -> None:
        self._pool, self._total, self._energy = pool, total, energy
        self._scale = pool.scales
        self._products = products * self._scale
        self._at = at
        # Row 0 is the constraint; row i + 1 holds the cosines of chosen concept i.
        self._rows = np.vstack([self._scale, cosines(pool[at], pool)])
        self.error = energy
        if at:
            self._refit()

    def __len__(self) -> int:
        return len(self._at)

    @property
    def chosen(self) -> Candidates:
        return self._pool[self._at]

    @property
    def effects(self) -> Floats:
        if not self._at:
            return np.zeros(0)
        return np.asarray(self._solution[1:] * self._scale[self._at])

    def add(self) -> bool:
        """Take the candidate that lowers the error most, if any does."""
        if self._at:
            gains = self._correlations**2 / self._lengths
            gains[self._lengths <= _SPANNED] = gains[self._at] = -np.inf
            if gains.max() <= 1e-3 * ROUNDING * self._energy:
                return False
        else:
            lone = self._total / self._scale
            gains = lone * (2 * self._products - lone)
        self._at.append(int(gains.argmax()))
        self._rows = np.vstack([self._rows, cosines(self._pool[self._at[-1:]], self._pool)])
        self._refit()
        return True

    def drop(self) -> None:
        """Give up the concept that is missed least."""
        leaving = int(self._losses().argmin())
        del self._at[leaving]
        self._rows = np.delete(self._rows, leaving + 1, axis=0)
        self._refit()

    def drop_idle(self) -> None:
        """Give up the concepts that are not missed at all."""
        while len(self) > 1 and self._losses().min() <= 1e-3 * ROUNDING * self._energy:
            self.drop()

    def swap(self) -> bool:
        """Make the best exchange of a chosen concept for a candidate, if any helps."""
        if len(self._at) < 2:
            return False
        # Dropping concept i gives back its share of every correlation and length.
        root = np.sqrt(np.abs(np.diag(self._inverse)[1:, None]))
        shares, lost = self._projections[1:] / root, self._solution[1:, None] / root
        gains = np.square(shares * lost + self._correlations)
        gains /= np.square(shares, out=shares) + self._lengths
        gains[:, self._at] = -np.inf
        best = gains.argmax(axis=1)
        net = gains[np.arange(len(best)), best] - lost[:, 0] ** 2
        leaving = int(net.argmax())
        if net[leaving] <= 1e-6 * abs(self.error) + ROUNDING * self._energy:
            return False
        self._exchange(leaving, int(best[leaving]))
        return True

    def polish(self) -> None:
        """Swap while that helps."""
        for _ in range(_MAX_SWAPS):
            if not self.swap():
                return

    def detour(self, extra: int) -> "Selection":
        """Grow by `extra` and shrink back, which leaves optima that no single swap can leave."""
        if len(self) + extra > len(self._pool):
            return self
        other = copy.deepcopy(self)
        added = sum(other.add() for _ in range(extra))
        other.polish()
        for _ in range(added):
            other.drop()
        other.polish()
        return other if other.error < self.error else self

    def simplify(self) -> None:
        """Say the same with fewer and smaller concepts."""
        for _ in range(_MAX_SWAPS):
            self.drop_idle()
            if (exchange := self._simpler()) is None:
                return
            self._exchange(*exchange)

    def _simpler(self) -> tuple[int, int] | None:
        """The exchange that changes no output and leaves the least `burden`, if that falls.

        A candidate c = Σ a_j c_j can stand in for any c_i with a_i ≠ 0. It takes the effect
        e_i / a_i, and each other effect falls by a_j times that.
        """
        chosen, effects, pool = self.chosen, self.effects, self._pool
        least, best = burden(chosen.sizes, chosen.is_or, effects), None
        for entering in np.setdiff1d(np.flatnonzero(self._lengths <= _SPANNED), self._at):
            parts = self._projections[1:, entering] * chosen.scales / self._scale[entering]
            sizes = np.append(chosen.sizes, pool.sizes[entering])
            is_or = np.append(chosen.is_or, pool.is_or[entering])
            for leaving in np.flatnonzero(np.abs(parts) > 1e-3):
                moved = effects[leaving] / parts[leaving]
                after = np.append(effects - moved * parts, moved)
                kept = np.abs(after) > 1e-9 * np.abs(effects).max()
                if (cost := burden(sizes[kept], is_or[kept], after[kept])) < least:
                    least, best = cost, (int(leaving), int(entering))
        return best

    def _losses(self) -> Floats:
        """The error that dropping each chosen concept would add."""
        return np.asarray(self._solution[1:] ** 2 / np.abs(np.diag(self._inverse)[1:]))

    def _exchange(self, leaving: int, entering: int) -> None:
        self._at[leaving] = entering
        self._rows[leaving + 1] = cosines(self._pool[[entering]], self._pool)
        self._refit()

    def _refit(self) -> None:
        system = np.zeros((len(self._rows),) * 2)
        system[:, 1:] = self._rows[:, self._at]
        system[1:, 0] = system[0, 1:]
        right = np.concatenate([[self._total], self._products[self._at]])
        self._inverse = np.linalg.inv(system)
        self._solution = self._inverse @ right
        self._projections = self._inverse @ self._rows
        self._correlations = self._products - self._solution @ self._rows
        spanned = np.einsum("ij,ij->j", self._rows, self._projections)
        self._lengths = np.maximum(1 - spanned, _SPANNED)
        self.error = float(self._energy - self._solution @ right)

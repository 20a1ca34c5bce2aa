"""Least squares over AND indicators, by forward selection with swaps.

Over uniform masks, the indicators of S and S' have inner product 2^-|S ∪ S'|. Scaled to unit
length that is 2^(-|S △ S'| / 2), so no mask is ever visited: all that the fit needs of the target
is its inner product with each candidate. The effects must add up to a given total, which borders
the Gram matrix with one more row and column.
"""

import copy

import numpy as np
from numpy.typing import NDArray

from harsanyi._core.lattice import Floats

Codes = NDArray[np.int64]
_HALF_POWERS = 2.0 ** (-np.arange(64) / 2)
_MAX_SWAPS = 100


def inverse_lengths(codes: Codes) -> Floats:
    """2^(|S| / 2), which scales each indicator to unit length."""
    return 1 / _HALF_POWERS[np.bitwise_count(codes)]


def cosines(first: Codes, second: Codes) -> Floats:
    return np.asarray(_HALF_POWERS.take(np.bitwise_count(first[:, None] ^ second)))


def solve(codes: Codes, products: Floats, totals: Floats) -> Floats:
    """The best effects for each row of inner products that add up to that row's total."""
    scale = inverse_lengths(codes)
    system = np.block([[cosines(codes, codes), scale[:, None]], [scale, 0]])
    solution = np.linalg.solve(system, np.column_stack([products * scale, totals]).T)
    return np.asarray(solution[:-1].T * scale)


class Selection:
    """A choice among `pool`, which starts as the sets in `chosen`.

    Args:
        pool: the candidates' bit masks, sorted.
        products: the mean of target times indicator, for each candidate.
        total: the sum that the effects must have.
        energy: the mean square of the target.
    """

    def __init__(
        self, pool: Codes, products: Floats, total: float, energy: float, chosen: Codes
    ) -> None:
        self._pool, self._total, self._energy = pool, total, energy
        self._scale = inverse_lengths(pool)
        self._products = products * self._scale
        self._at = np.searchsorted(pool, chosen).tolist()
        # Row 0 is the constraint; row i + 1 holds the cosines of chosen concept i.
        self._rows = np.vstack([self._scale, cosines(chosen, pool)])
        self.error = energy
        if self._at:
            self._refit()

    @property
    def codes(self) -> Codes:
        return np.asarray(self._pool[self._at])

    @property
    def effects(self) -> Floats:
        return np.asarray(self._solution[1:] * self._scale[self._at])

    def add(self) -> None:
        """Take the candidate that lowers the error most."""
        if self._at:
            gains = self._correlations**2 / self._lengths
            gains[self._at] = -np.inf
        else:
            lone = self._total / self._scale
            gains = lone * (2 * self._products - lone)
        self._at.append(int(gains.argmax()))
        self._rows = np.vstack([self._rows, cosines(self.codes[-1:], self._pool)])
        self._refit()

    def drop(self) -> None:
        """Give up the concept that is missed least."""
        leaving = int((self._solution[1:] ** 2 / np.abs(np.diag(self._inverse)[1:])).argmin())
        del self._at[leaving]
        self._rows = np.delete(self._rows, leaving + 1, axis=0)
        self._refit()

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
        if net[leaving] <= 1e-6 * self.error + 1e-13 * self._energy:
            return False
        self._at[leaving] = int(best[leaving])
        self._rows[leaving + 1] = cosines(self.codes[[leaving]], self._pool)
        self._refit()
        return True

    def polish(self) -> None:
        """Swap while that helps."""
        for _ in range(_MAX_SWAPS):
            if not self.swap():
                return

    def detour(self, extra: int) -> "Selection":
        """Grow by `extra` and shrink back, which leaves optima that no single swap can leave."""
        other = copy.deepcopy(self)
        for step in (other.add, other.drop):
            for _ in range(extra):
                step()
            other.polish()
        return other if other.error < self.error else self

    def has_room(self, extra: int) -> bool:
        return len(self._at) + extra <= len(self._pool)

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
        self._lengths = np.maximum(1 - spanned, 1e-10)
        self.error = float(self._energy - self._solution @ right)

"""What a summary is fitted to: v(T) - v(∅).

A fit sees a target only through its inner products with concepts, over uniform masks.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from harsanyi._core import cubes, lattice
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.terms import Dense, Sparse
from harsanyi._solve import overlaps
from harsanyi._solve.candidates import Allowed, Candidates, halves, inner_products

POOL = 400  # promising candidates of each gate
PARENTS = 64  # chosen concepts whose neighbours are candidates


class Target(ABC):
    """The mean effects of some terms, less the empty concept's.

    Attributes:
        positions: where its variables stand among those of the result.
        total: its value at the full mask.
        energy: its mean square.
        variance: its variance.
        is_rough: whether `rough_products` differ from `products`.
        sample: masks with its values, where energy and errors are estimated from those.
    """

    total: float
    energy: float
    variance: float
    is_rough = False
    sample: tuple[Masks, Floats] | None = None

    def __init__(self, terms: Dense | Sparse, positions: Array | None = None) -> None:
        self.terms, self.n = terms, terms.n
        self.positions = np.arange(terms.n) if positions is None else positions

    def values(self, masks: Masks) -> Floats:
        return self.terms.values(masks) - float(self.terms.mean[0])

    @abstractmethod
    def products(self, concepts: Candidates) -> Floats:
        """The mean of target times indicator, for each concept."""

    def rough_products(self, concepts: Candidates, fit: Sparse) -> Floats:
        """The same at a cost that a search can pay again and again: the closer `fit`, the truer."""
        return self.products(concepts)

    def error(self, concepts: Candidates, effects: Floats) -> float:
        """The mean squared error that some concepts leave."""
        if self.sample is not None:
            masks, values = self.sample
            return float(np.mean((concepts.on(masks) @ effects - values) ** 2))
        gram = inner_products(concepts, concepts)
        return float(self.energy + effects @ (gram @ effects - 2 * self.products(concepts)))

    @abstractmethod
    def candidates(self, fit: Sparse, allowed: Allowed, size: int) -> Candidates:
        """Concepts worth a try beside those of `fit`, on the way to `size` of them."""


class Table(Target):
    """One transform gives the inner products with all 2^n concepts of a gate."""

    def __init__(self, terms: Dense, positions: Array | None = None) -> None:
        super().__init__(terms, positions)
        values = self._values()
        self.total, self.energy = float(values[-1]), float(values @ values / len(values))
        values /= len(values)
        self._present = lattice.superset_sums(values)
        self.variance = self.energy - float(self._present[0]) ** 2
        self._largest: dict[int, Array] = {}

    def _values(self) -> Floats:
        dividends = self.terms.mean.copy()
        dividends[0] = 0
        return lattice.subset_sums(dividends)

    @cached_property
    def _absent(self) -> Floats:
        """For each set, the mean of the target times "all of it is absent"."""
        return lattice.superset_sums(self._values()[::-1] / len(self._present))

    def products(self, concepts: Candidates) -> Floats:
        codes = concepts.sets[:, 0]
        products: Floats = self._present[codes]
        if concepts.is_or.any():
            products[concepts.is_or] = self._present[0] - self._absent[codes[concepts.is_or]]
        return products

    def candidates(self, fit: Sparse, allowed: Allowed, size: int) -> Candidates:
        if size not in self._largest:
            self._largest[size] = lattice.largest(np.abs(self.terms.mean[1:]), 2 * size) + 1
        chosen = Candidates.of_terms(fit)
        parts = [chosen[:PARENTS].toggled(self.n), remainders(self.n, allowed)]
        for is_or in allowed.gates:
            codes = np.append(self._largest[size], self._promising(fit, is_or, allowed.max_order))
            parts += [Candidates.of_codes(codes, is_or), Candidates.of(chosen.sets, is_or)]
        return Candidates.joined(parts)

    def _promising(self, fit: Sparse, is_or: bool, max_order: int) -> Array:
        """The sets whose cubes, all present or all absent, have most cosine with the residual."""
        game = fit.cubes
        used = slice(0 if fit.is_or.any() else 1, None)
        same, other = game.present[used, 0].astype(int), game.absent[used, 0].astype(int)
        if is_or:
            same, other = other, same
        # An overlap factors over the high and the low bits, so the fit's part is a matrix product.
        low = self.n // 2
        upper = _overlaps(self.n - low, same >> low, other >> low)
        lower = _overlaps(low, same % (1 << low), other % (1 << low))
        scores = ((upper * game.weights[used]) @ lower.T).ravel()
        scores -= self._absent if is_or else self._present
        np.ldexp(np.square(scores, out=scores), self._sizes, out=scores)
        if max_order < self.n:
            scores[self._sizes > max_order] = -1
        return lattice.largest(scores, POOL)

    @cached_property
    def _sizes(self) -> Array:
        return lattice.orders(self.n)


def _overlaps(n: int, present: Array, absent: Array) -> Floats:
    """The share of masks on which an AND and a cube both hold, for all ANDs of n variables."""
    codes = np.arange(1 << n)[:, None]
    return np.asarray(halves(np.bitwise_count(codes | present | absent)) * (codes & absent == 0))


class OwnConcepts(Target):
    """A fitted summary, which can be shortened only to some of its own concepts.

    Its residual is orthogonal to any change of those effects that keeps their sum. So the error
    of the shorter fit is the summary's error plus its distance from the summary.
    """

    def __init__(self, terms: Sparse) -> None:
        super().__init__(terms)
        self._own, self._effects = Candidates.of_terms(terms), terms.mean[1:]
        self.total = float(self._effects.sum())
        self.energy = float(self.products(self._own) @ self._effects)
        self.variance = self.energy - (overlaps.masses(terms.cubes).sum() - terms.mean[0]) ** 2

    def products(self, concepts: Candidates) -> Floats:
        return inner_products(concepts, self._own) @ self._effects

    def candidates(self, fit: Sparse, allowed: Allowed, size: int) -> Candidates:
        return self._own


def remainders(n: int, allowed: Allowed) -> Candidates:
    """All variables, which cost almost no error as an AND, and act as a constant as an OR.

    The one takes up what other concepts leave of the total, the other what they leave of the mean.
    """
    everything = cubes.pack(np.ones((1, n), dtype=bool))
    return Candidates.joined(Candidates.of(everything, is_or) for is_or in allowed.gates)

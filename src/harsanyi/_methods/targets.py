"""What a summary is fitted to: v(T) - v(∅), as a table or as cubes.

A fit sees a target only through its inner products with concepts, over uniform masks.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property

import numpy as np

from harsanyi._core import cubes, lattice
from harsanyi._core.cubes import Cubes
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.terms import Dense, Sparse
from harsanyi._methods import overlaps
from harsanyi._methods.candidates import Allowed, Candidates, halves, inner_products

_POOL = 400  # promising candidates of each gate
_PARENTS = 64  # chosen concepts whose neighbours are candidates
_BEAM = 24  # promising candidates that grow further
_MAX_DEPTH = 16  # variables by which they grow
_EXACT = 8192  # cubes up to which all pairs are affordable
_SAMPLE = 4096  # masks on which errors are measured beyond that


class Target(ABC):
    """The mean effects of some terms, less the empty concept's.

    Attributes:
        positions: where its variables stand among those of the result.
        total: its value at the full mask.
        energy: its mean square.
        variance: its variance.
        sample: masks with its values, where energy and errors are estimated from those.
    """

    total: float
    energy: float
    variance: float
    sample: tuple[Masks, Floats] | None = None

    def __init__(self, terms: Dense | Sparse, positions: Array | None = None) -> None:
        self.terms, self.n = terms, terms.n
        self.positions = np.arange(terms.n) if positions is None else positions

    def values(self, masks: Masks) -> Floats:
        return self.terms.values(masks) - float(self.terms.mean[0])

    @abstractmethod
    def products(self, concepts: Candidates) -> Floats:
        """The mean of target times indicator, for each concept."""

    def rough_products(self, concepts: Candidates) -> Floats:
        """The same, or nearly so, at a cost that a search can pay again and again."""
        return self.products(concepts)

    @abstractmethod
    def candidates(self, fit: Sparse, allowed: Allowed, size: int) -> Candidates:
        """Concepts worth a try beside those of `fit`, on the way to `size` of them."""


def target_of(terms: Dense | Sparse) -> Target:
    return Table(terms) if isinstance(terms, Dense) else SumOfCubes(terms)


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
        chosen = Candidates(fit.sets[1:], fit.is_or[1:])
        parts = [chosen[:_PARENTS].toggled(self.n), _remainders(self.n, allowed)]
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
        return lattice.largest(scores, _POOL)

    @cached_property
    def _sizes(self) -> Array:
        return lattice.orders(self.n)


def _overlaps(n: int, present: Array, absent: Array) -> Floats:
    """The share of masks on which an AND and a cube both hold, for all ANDs of n variables."""
    codes = np.arange(1 << n)[:, None]
    return np.asarray(halves(np.bitwise_count(codes | present | absent)) * (codes & absent == 0))


class SumOfCubes(Target):
    """Terms of any width. Candidates grow from the chosen concepts, a variable at a time.

    Where the cubes are many, the search runs on a sample of them, and errors come from a sample
    of masks. The final effects still come from all cubes.
    """

    def __init__(self, terms: Sparse, positions: Array | None = None) -> None:
        super().__init__(terms, positions)
        masked = Cubes.constant(self.n, -float(terms.mean[0]))
        self._game = Cubes.joined([terms.cubes, masked])
        self._mean = float(overlaps.masses(self._game).sum())
        self.total = float(self._game.weights[~self._game.absent.any(axis=1)].sum())

    @cached_property
    def sample(self) -> tuple[Masks, Floats] | None:  # type: ignore[override]
        if len(self._game.weights) <= _EXACT:
            return None
        masks = np.random.default_rng(0).random((_SAMPLE, self.n)) < 0.5
        return masks, self.values(masks)

    @cached_property
    def variance(self) -> float:  # type: ignore[override]
        if self.sample is not None:
            return float(self.sample[1].var())
        centred = Cubes.joined([self._game, Cubes.constant(self.n, -self._mean)])
        return max(float(overlaps.products(centred, centred) @ centred.weights), 0.0)

    @cached_property
    def energy(self) -> float:  # type: ignore[override]
        return self.variance + self._mean**2

    @cached_property
    def _rough(self) -> Cubes:
        if len(self._game.weights) <= _EXACT:
            return self._game
        return overlaps.thinned(self._game, _EXACT, np.random.default_rng(1))

    def values(self, masks: Masks) -> Floats:
        return overlaps.values(self._game, masks)

    def products(self, concepts: Candidates) -> Floats:
        return self._products(concepts, self._game)

    def rough_products(self, concepts: Candidates) -> Floats:
        return self._products(concepts, self._rough)

    def _products(self, concepts: Candidates, game: Cubes) -> Floats:
        is_or, sets = concepts.is_or[:, None], concepts.sets
        probes = Cubes(self.n, sets * ~is_or, sets * is_or, np.ones(len(sets)))
        products = overlaps.products(probes, game)
        return np.where(concepts.is_or, self._mean - products, products)

    def candidates(self, fit: Sparse, allowed: Allowed, size: int) -> Candidates:
        negated = replace(fit.cubes, weights=-fit.cubes.weights)
        residual = Cubes.joined([self._rough, negated])
        chosen = Candidates.of(fit.sets[1:])
        small = chosen[chosen.sizes <= _MAX_DEPTH][:_PARENTS]
        near = small.toggled(self.n)
        subsets = near[near.sizes < np.repeat(small.sizes, self.n)]
        singles = Candidates.of(cubes.pack(np.eye(self.n, dtype=bool)))
        parents = Candidates.joined([chosen, subsets, singles]).distinct()[0]
        parts = [_remainders(self.n, allowed)]
        for is_or in allowed.gates:
            grown = _grown(parents, residual, is_or, allowed.max_order)
            sets = np.vstack([parents.sets, grown, self._heaviest(size)])
            parts.append(Candidates.of(sets, is_or))
        return Candidates.joined(parts)

    def _heaviest(self, size: int) -> cubes.Bits:
        """The sets of the cubes with most energy, and of those with the largest weights.

        Of equal weights the larger sets come first, since the largest of an OR's dividends is
        the OR's own set.
        """
        sets, weights = self._rough.present | self._rough.absent, np.abs(self._rough.weights)
        sizes = cubes.sizes(sets)
        scores = (weights**2 * halves(sizes), weights * (1 + 1e-6 * sizes))
        return sets[np.concatenate([lattice.largest(score, 2 * size) for score in scores])]


def _grown(parents: Candidates, residual: Cubes, is_or: bool, max_order: int) -> cubes.Bits:
    """The sets parent + variable that explain most of the residual, and their own best children.

    A variable's score is the squared error that it explains where the parent's cube holds.
    """
    n, found, record = residual.n, [], 0.0
    bits = cubes.pack(np.eye(n, dtype=bool))
    for depth in range(_MAX_DEPTH):
        parents = parents[parents.sizes < min(max_order, 2 * _MAX_DEPTH)]
        slopes = overlaps.slopes(overlaps.all_alike(n, parents.sets, is_or), residual)
        scores = np.ldexp(slopes**2, parents.sizes[:, None]) * ~cubes.unpack(parents.sets, n)
        best = lattice.largest(scores.ravel(), 2 * _BEAM if depth else _POOL)
        best = best[scores.ravel()[best] > 0]
        found.append(parents.sets[best // n] | bits[best % n])
        if scores.max(initial=0) <= record:
            break
        parents, record = Candidates.of(found[-1][:_BEAM]).distinct()[0], scores.max()
    return np.vstack(found)


class OwnConcepts(Target):
    """A fitted summary, which can be shortened only to some of its own concepts.

    Its residual is orthogonal to any change of those effects that keeps their sum. So the error
    of the shorter fit is the summary's error plus its distance from the summary.
    """

    def __init__(self, terms: Sparse) -> None:
        super().__init__(terms)
        self._own, self._effects = Candidates(terms.sets[1:], terms.is_or[1:]), terms.mean[1:]
        self.total = float(self._effects.sum())
        self.energy = float(self.products(self._own) @ self._effects)
        self.variance = self.energy - (overlaps.masses(terms.cubes).sum() - terms.mean[0]) ** 2

    def products(self, concepts: Candidates) -> Floats:
        return inner_products(concepts, self._own) @ self._effects

    def candidates(self, fit: Sparse, allowed: Allowed, size: int) -> Candidates:
        return self._own


def _remainders(n: int, allowed: Allowed) -> Candidates:
    """All variables, which cost almost no error as an AND, and act as a constant as an OR.

    The one takes up what other concepts leave of the total, the other what they leave of the mean.
    """
    everything = cubes.pack(np.ones((1, n), dtype=bool))
    return Candidates.joined(Candidates.of(everything, is_or) for is_or in allowed.gates)

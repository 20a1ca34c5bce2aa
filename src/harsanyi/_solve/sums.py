"""Targets of any width, which are sums of cubes."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from harsanyi._core import cubes, lattice
from harsanyi._core.cubes import Bits, Cubes
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.terms import Dense, Sparse
from harsanyi._solve import overlaps
from harsanyi._solve.candidates import Allowed, Candidates, halves, inner_products
from harsanyi._solve.targets import PARENTS, POOL, Table, Target, remainders

_BEAM = 24  # promising candidates that grow further
_MAX_DEPTH = 16  # variables by which they grow
_FEW = 2048  # cubes up to which a search needs no masks
_EXACT = 8192  # cubes up to which all pairs are affordable
_SEARCHED, _CHECKED = 8192, 4096  # masks on which concepts are sought, and errors measured

Slopes = Callable[[Cubes], Floats]  # see `overlaps.slopes`


def target_of(terms: Dense | Sparse, positions: Array | None = None) -> Target:
    if isinstance(terms, Dense):
        return Table(terms, positions)
    return (SumOfCubes if len(terms.cubes.weights) <= _FEW else ManyCubes)(terms, positions)


class SumOfCubes(Target):
    """Candidates grow from the chosen concepts, a variable at a time."""

    largest = 2 * _MAX_DEPTH  # the most variables to which a candidate grows

    def __init__(self, terms: Sparse, positions: Array | None = None) -> None:
        super().__init__(terms, positions)
        masked = Cubes.constant(self.n, -float(terms.mean[0]))
        self._game = Cubes.joined([terms.cubes, masked])
        self._mean = float(overlaps.masses(self._game).sum())
        self.total = float(self._game.weights[~self._game.absent.any(axis=1)].sum())

    @cached_property
    def variance(self) -> float:  # type: ignore[override]
        if self.sample is not None:
            return float(self.sample[1].var())
        centred = Cubes.joined([self._game, Cubes.constant(self.n, -self._mean)])
        return max(float(overlaps.products(centred, centred) @ centred.weights), 0.0)

    @cached_property
    def energy(self) -> float:  # type: ignore[override]
        return self.variance + self._mean**2

    def values(self, masks: Masks) -> Floats:
        return overlaps.values(self._game, masks)

    def products(self, concepts: Candidates) -> Floats:
        products = overlaps.products(_probes(concepts, self.n), self._game)
        return np.where(concepts.is_or, self._mean - products, products)

    def candidates(self, fit: Sparse, allowed: Allowed, size: int) -> Candidates:
        chosen = Candidates.of(fit.sets[1:])
        small = chosen[chosen.sizes <= _MAX_DEPTH][:PARENTS]
        near = small.toggled(self.n)
        subsets = near[near.sizes < np.repeat(small.sizes, self.n)]
        singles = Candidates.of(cubes.pack(np.eye(self.n, dtype=bool)))
        parents = Candidates.joined([chosen, subsets, singles]).distinct()[0]
        slopes, largest = self._slopes(fit), min(allowed.max_order, self.largest)
        parts, heaviest = [remainders(self.n, allowed)], self._heaviest(size)
        for is_or in allowed.gates:
            grown = _grown(parents, self.n, slopes, is_or, largest)
            parts.append(Candidates.of(np.vstack([parents.sets, grown, heaviest]), is_or))
        return Candidates.joined(parts)

    def _slopes(self, fit: Sparse) -> Slopes:
        """Those of what `fit` leaves unexplained."""
        residual = Cubes.joined([self._game, replace(fit.cubes, weights=-fit.cubes.weights)])
        return lambda probes: overlaps.slopes(probes, residual)

    def _heaviest(self, size: int) -> Bits:
        """The sets of the cubes with most energy, and of those with the largest weights.

        Of equal weights the larger sets come first, since the largest of an OR's dividends is
        the OR's own set.
        """
        sets, weights = self._game.present | self._game.absent, np.abs(self._game.weights)
        sizes = cubes.sizes(sets)
        scores = (weights**2 * halves(sizes), weights * (1 + 1e-6 * sizes))
        rows = np.concatenate([lattice.largest(score, 2 * size) for score in scores])
        return np.asarray(sets[rows])


class ManyCubes(SumOfCubes):
    """A search sees only the residual on a sample of masks, so its noise falls as the fit improves.

    The final effects come from all cubes. Where those are very many, errors come from other masks.
    """

    is_rough = True
    largest = 7  # a larger cube holds on so few of the masks that it could be fitted to chance

    @cached_property
    def sample(self) -> tuple[Masks, Floats] | None:  # type: ignore[override]
        return None if len(self._game.weights) <= _EXACT else self._labelled(_CHECKED, seed=0)

    @cached_property
    def _searched(self) -> tuple[Masks, Floats]:
        return self._labelled(_SEARCHED, seed=1)

    @cached_property
    def _signs(self) -> Array:
        return 2 * self._searched[0].astype(np.float32) - 1

    def _labelled(self, count: int, seed: int) -> tuple[Masks, Floats]:
        masks = np.random.default_rng(seed).random((count, self.n)) < 0.5
        return masks, self.values(masks)

    def _residual(self, fit: Sparse) -> Floats:
        """Each mask's part in the residual's mean."""
        masks, values = self._searched
        return (values - Candidates.of_terms(fit).on(masks) @ fit.mean[1:]) / len(masks)

    def rough_products(self, concepts: Candidates, fit: Sparse) -> Floats:
        residual = self._residual(fit)
        sums = overlaps.sums(_probes(concepts, self.n), self._searched[0], residual)
        known = inner_products(concepts, Candidates.of_terms(fit)) @ fit.mean[1:]
        return np.asarray(known + np.where(concepts.is_or, residual.sum() - sums, sums))

    def _slopes(self, fit: Sparse) -> Slopes:
        residual = self._residual(fit)
        weighted = self._signs * (residual / (np.abs(residual).max() or 1))[:, None].astype("f4")
        return lambda probes: overlaps.indicators(probes, self._searched[0]) @ weighted


def _probes(concepts: Candidates, n: int) -> Cubes:
    """For an AND its cube, and for an OR the cube on which it is off."""
    is_or, sets = concepts.is_or[:, None], concepts.sets
    return Cubes(n, sets * ~is_or, sets * is_or, np.ones(len(sets)))


def _grown(parents: Candidates, n: int, slopes: Slopes, is_or: bool, largest: int) -> Bits:
    """The sets parent + variable that explain most of the residual, and their own best children.

    A variable's score is the squared error that it explains where the parent's cube holds.
    """
    found, record, bits = [], 0.0, cubes.pack(np.eye(n, dtype=bool))
    for depth in range(_MAX_DEPTH):
        parents = parents[parents.sizes < largest]
        probes = _probes(Candidates(parents.sets, np.full(len(parents), is_or)), n)
        scores = np.ldexp(slopes(probes) ** 2, parents.sizes[:, None])
        scores *= ~cubes.unpack(parents.sets, n)
        best = lattice.largest(scores.ravel(), 2 * _BEAM if depth else POOL)
        best = best[scores.ravel()[best] > 0]
        found.append(parents.sets[best // n] | bits[best % n])
        if scores.max(initial=0) <= record:
            break
        parents, record = Candidates.of(found[-1][:_BEAM]).distinct()[0], scores.max()
    return np.vstack(found)

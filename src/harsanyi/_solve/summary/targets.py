"""What a summary is fitted to, v(T) - v(∅): a table of all masks, or a sample of masks.

A search sees a target only through its inner products with concepts.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property

import numpy as np

from harsanyi._core import cubes, lattice
from harsanyi._core.cubes import Bits, MaskSet
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.terms import Dense, Remainder, Sparse
from harsanyi._solve import sampling
from harsanyi._solve.exact import subset_codes
from harsanyi._solve.summary.candidates import (
    Allowed,
    Candidates,
    Covariances,
    halves,
    uniform_cosines,
    uniform_scales,
)

_FEW = 8  # variables, beyond which hardly a mask holds all of a set, or none
_POOL = 400  # a table's most promising candidates of each gate
_PARENTS = 64  # chosen concepts, and single variables, whose neighbours are candidates
_BEAM = 24  # promising candidates that grow further
_GROWN = 7  # variables; a larger concept holds on so few masks that it could be fitted to chance
_LARGEST = 24  # variables in one of the result's own concepts that a sampled fit may take
_FITTED, _CHECKED = 6144, 4096  # uniform masks; a fit has a sixteenth as many of each other kind
_A_CONCEPT = 40  # uniform masks that a long summary's fit needs for each concept
_MANY_CUBES = 100_000  # beyond which half as many masks are labelled
_COUNTED = 16  # variables up to which errors are measured on all masks
_SPARSE, _DENSE = 0.15, 0.85  # chances of keeping a variable
_IMPORTANCE = np.array([1, 0.005, 0.01, 0.05])  # of uniform, sparse, dense and nearly full masks


class Target(ABC):
    """The mean effects of some terms, less the empty concept's, as a game of the variables in use.

    Attributes:
        positions: where its n variables stand among those of the terms.
        total: the sum that a fit's effects must have, or None if a remainder makes it up.
        energy: its squared length, under the inner product of `cosines`.
        variance: over uniform masks.
        largest: the most variables that one concept may have.
    """

    total: float | None
    energy: float
    variance: float
    largest: int

    def __init__(self, positions: Array) -> None:
        self.positions, self.n = positions, len(positions)

    @abstractmethod
    def scales(self, concepts: Candidates) -> Floats:
        """Return the factors that give the concepts' indicators unit length."""

    @abstractmethod
    def cosines(self, first: Candidates, second: Candidates) -> Floats:
        """Return the inner product of each pair of indicators, at unit length."""

    @abstractmethod
    def products(self, concepts: Candidates, fit: Sparse) -> tuple[Floats, float]:
        """Return the target's inner product with each indicator, and with itself.

        From a sample, they are the truer the closer `fit` is.
        """

    @abstractmethod
    def candidates(self, fit: Sparse, allowed: Allowed, size: int) -> Candidates:
        """Propose concepts to try beside those of `fit`, on the way to `size` of them."""

    @abstractmethod
    def fit(self, concepts: Candidates) -> Sparse:
        """Give some concepts their best effects."""

    @abstractmethod
    def fit_draws(self, concepts: Candidates) -> Floats:
        """Return each draw's best effects. The fit is linear, so they average to the mean's."""

    @abstractmethod
    def without(self, concepts: Candidates, effects: Floats) -> tuple[Floats, float]:
        """Take some ANDs out. Return the uniform mean of the rest times each, and times itself."""

    @abstractmethod
    def noise(self, concepts: Candidates, error: float, near_error: float, calls: int) -> Floats:
        """Return the covariance that an estimate's errors give to the `products` of concepts.

        `error` and `near_error` are its mean squared errors on uniform and on nearly full masks.
        """


class TableTarget(Target):
    """All 2^n masks count alike, and one transform gives the inner products with all concepts."""

    total: float

    def __init__(self, dividends: Dense, positions: Array) -> None:
        super().__init__(positions)
        self._dividends, self.largest = dividends, self.n
        values = self._values()
        self.total, self.energy = float(values[-1]), float(values @ values / len(values))
        values /= len(values)
        self._present = lattice.superset_sums(values)
        self.variance = self.energy - float(self._present[0]) ** 2
        self._strongest: dict[int, Array] = {}

    def scales(self, concepts: Candidates) -> Floats:
        return uniform_scales(concepts)

    def cosines(self, first: Candidates, second: Candidates) -> Floats:
        return uniform_cosines(first, second)

    def products(self, concepts: Candidates, fit: Sparse) -> tuple[Floats, float]:
        return self._products(concepts), self.energy

    def candidates(self, fit: Sparse, allowed: Allowed, size: int) -> Candidates:
        if size not in self._strongest:
            strength = np.abs(self._dividends.mean[1:])
            self._strongest[size] = lattice.largest(strength, 2 * size) + 1
        chosen = Candidates.of_terms(fit)
        parts = [chosen[:_PARENTS].toggled(self.n)]
        for is_or in allowed.gates:
            # All variables take up what others leave: of the total as an AND, of the mean as an OR.
            codes = [np.array([len(self._present) - 1]), self._strongest[size]]
            codes.append(self._promising(fit, is_or, allowed.max_order))
            parts.append(Candidates.of_codes(np.concatenate(codes), is_or))
            parts.append(Candidates.of(chosen.sets, is_or))
        return Candidates.joined(parts)

    def fit(self, concepts: Candidates) -> Sparse:
        if not len(concepts):
            return Sparse.of(self.n, [], np.zeros(1))
        scales = uniform_scales(concepts)
        system = np.block([[uniform_cosines(concepts, concepts), scales[:, None]], [scales, 0]])
        solution = np.linalg.solve(system, np.append(self._products(concepts) * scales, self.total))
        return concepts.with_effects(self.n, np.zeros(1), solution[:-1] * scales)

    def fit_draws(self, concepts: Candidates) -> Floats:
        draws = (
            TableTarget(Dense(self.n, draw), self.positions) for draw in self._dividends.effects
        )
        return np.array([draw.fit(concepts).effects[1:] for draw in draws])

    def without(self, concepts: Candidates, effects: Floats) -> tuple[Floats, float]:
        dividends = self._dividends.mean.copy()
        dividends[concepts.sets[:, 0]] -= effects
        rest = TableTarget(Dense(self.n, dividends), self.positions)
        return rest._products(concepts), rest.energy

    def noise(self, concepts: Candidates, error: float, near_error: float, calls: int) -> Floats:
        scales = uniform_scales(concepts)
        return uniform_cosines(concepts, concepts) / np.outer(scales, scales) * error / calls

    def _values(self) -> Floats:
        dividends = self._dividends.mean.copy()
        dividends[0] = 0
        return lattice.subset_sums(dividends)

    @cached_property
    def _absent(self) -> Floats:
        """For each set, the mean of the target times "all of it is absent"."""
        return lattice.superset_sums(self._values()[::-1] / len(self._present))

    @cached_property
    def _sizes(self) -> Array:
        return lattice.orders(self.n)

    def _products(self, concepts: Candidates) -> Floats:
        codes = concepts.sets[:, 0]
        products: Floats = self._present[codes]
        if concepts.is_or.any():
            products[concepts.is_or] = self._present[0] - self._absent[codes[concepts.is_or]]
        return products

    def _promising(self, fit: Sparse, is_or: bool, max_order: int) -> Array:
        """Find the sets whose cubes, all present or all absent, lie closest to the residual."""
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


def _overlaps(n: int, present: Array, absent: Array) -> Floats:
    """Return the share of masks on which an AND and a cube both hold, for every AND."""
    codes = np.arange(1 << n)[:, None]
    return np.asarray(halves(np.bitwise_count(codes | present | absent)) * (codes & absent == 0))


class LabelledMasks:
    """Masks with the target's values."""

    def __init__(self, masks: Masks, values: Floats) -> None:
        self.masks, self.values = masks, values
        self.counts = masks.sum(axis=1)
        self._packed = MaskSet(masks)

    def on(self, concepts: Candidates) -> Masks:
        """Return (concepts, masks): where each concept is switched on."""
        holding = self._packed.holding(concepts.as_cubes(self.masks.shape[1]))
        holding[concepts.is_or] ^= ~np.uint64(0)
        return cubes.unpack(holding, len(self.masks))

    def sums(self, concepts: Candidates, numbers: Floats) -> Floats:
        """For each concept, add up the numbers of the masks on which it is switched on."""
        sums = self._packed.sums(concepts.as_cubes(self.masks.shape[1]), numbers)
        return np.where(concepts.is_or, numbers.sum() - sums, sums)

    def residual(self, fit: Sparse) -> Floats:
        """Return what a fit, with its remainder, misses on each mask."""
        rebuilt = fit.mean[1:] @ self.on(Candidates.of_terms(fit))
        rest = 0.0 if fit.remainder is None else fit.remainder.by_count[self.counts]
        return np.asarray(self.values - rebuilt - rest)


class SampledTarget(Target):
    """A wide game, fitted on uniform, sparse, dense and nearly full masks.

    Each kind of mask counts by its importance over its variance. Concepts explain how the output
    varies within each kind, and a remainder takes the levels that they leave. So no concept has to
    stand in for the many small ones that are left out.
    """

    total = None

    def __init__(self, terms: Dense | Sparse, positions: Array, size: int) -> None:
        super().__init__(positions)
        n, rng = self.n, np.random.default_rng(0)
        self._terms, self.largest = terms, min(n - 1, _LARGEST)
        self._keeps = np.array([0.5, _SPARSE, _DENSE, 1 - 2 / n])
        is_slow = isinstance(terms, Sparse) and len(terms.cubes.weights) > _MANY_CUBES
        fitted, checked = max(_FITTED >> is_slow, _A_CONCEPT * size), _CHECKED >> is_slow
        others = fitted // 16
        kinds = [
            _uniform(rng, fitted, n, 1 << n <= fitted),
            *(rng.random((others, n)) < keep for keep in (_SPARSE, _DENSE)),
            sampling.nearly_full(rng, others, n),
        ]
        kinds = [masks[masks.any(axis=1) & ~masks.all(axis=1)] for masks in kinds]
        self._counts = np.array([len(masks) for masks in kinds])
        self._starts = np.cumsum(self._counts) - self._counts
        self.is_counted = n <= _COUNTED
        self._prediction = float(self._label(terms, np.ones((1, n), bool))[0])
        self._sample = self._labelled(np.vstack(kinds))
        self.check = self._labelled(_uniform(rng, checked, n, self.is_counted))  # no fit sees it
        self.variance = float(self.check.values.var())

        variances = self._by_kind(self._centred(self._sample.values) ** 2) / self._counts
        # Where the output hardly varies, its errors must not outweigh those of all other masks.
        usual = variances.max() * 4 * self._keeps * (1 - self._keeps)
        variances = np.maximum(variances, 0.25 * usual) if usual.any() else np.ones(len(kinds))
        self._weights = _IMPORTANCE * variances[0] / variances
        self._mask_weights = np.repeat(self._weights / self._counts, self._counts)
        self._covariances = Covariances.of(self._keeps, self._weights, self.largest)
        self.energy = float(self._mask_weights @ self._centred(self._sample.values) ** 2)
        self._heaviest: dict[int, Bits] = {}
        self._fits: dict[bytes, tuple[Sparse, Floats]] = {}

    def scales(self, concepts: Candidates) -> Floats:
        return self._covariances.variances(concepts) ** -0.5

    def cosines(self, first: Candidates, second: Candidates) -> Floats:
        scales = np.outer(self.scales(first), self.scales(second))
        return self._covariances.between(first, second) * scales

    def products(self, concepts: Candidates, fit: Sparse) -> tuple[Floats, float]:
        """The part of `fit` has a closed form, and only its residual comes from the sample."""
        own, effects = Candidates.of_terms(fit), fit.mean[1:]
        residual = self._centred(self._fit(own)[1])
        weighted = self._mask_weights * residual
        products = self._covariances.between(concepts, own) @ effects
        products += self._sample.sums(concepts, weighted)
        energy = effects @ self._covariances.between(own, own) @ effects + weighted @ residual
        return products, float(energy)

    def candidates(self, fit: Sparse, allowed: Allowed, size: int) -> Candidates:
        chosen = Candidates.of(fit.sets[1:])
        small = chosen[chosen.sizes <= _GROWN][:_PARENTS]
        near = small.toggled(self.n)
        subsets = near[near.sizes < np.repeat(small.sizes, self.n)]
        parents = Candidates.joined([chosen, subsets, self._leading]).distinct()[0]
        residual = self._fit(Candidates.of_terms(fit))[1][: len(self._signs)]
        if fit.remainder is not None:
            residual = residual - fit.remainder.by_count[self._searched.counts]
        weighted = self._signs * (residual / (np.abs(residual).max() or 1)).astype("f4")[:, None]
        if size not in self._heaviest:
            self._heaviest[size] = _heaviest(self._terms, self.positions, 2 * size)
        parts = [Candidates.of(cubes.singles(self.n))]
        for is_or in allowed.gates:
            grown = self._grown(parents, weighted, is_or, min(allowed.max_order, _GROWN))
            sets = np.vstack([parents.sets, grown, self._heaviest[size]])
            parts.append(Candidates.of(sets, is_or))
        return Candidates.joined(parts)

    def fit(self, concepts: Candidates) -> Sparse:
        return self._fit(concepts)[0]

    def _fit(self, concepts: Candidates) -> tuple[Sparse, Floats]:
        """Fit some concepts once. Also return what they miss on the sample, without a remainder."""
        key = concepts.sets.tobytes() + concepts.is_or.tobytes()
        if key not in self._fits:
            on = self._sample.on(concepts)
            effects = self._solve(on, self._sample.values)
            missed = self._sample.values - effects @ on
            rest = self._remainder(missed, self._prediction - effects.sum())
            fit = replace(concepts.with_effects(self.n, np.zeros(1), effects), remainder=rest)
            self._fits[key] = fit, missed
        return self._fits[key]

    def fit_draws(self, concepts: Candidates) -> Floats:
        draws = (replace(self._terms, effects=draw) for draw in self._terms.effects)
        values = np.array([self._label(draw, self._sample.masks) for draw in draws])
        return self._solve(self._sample.on(concepts), values)

    def without(self, concepts: Candidates, effects: Floats) -> tuple[Floats, float]:
        taken = replace(concepts.as_cubes(self.n), weights=effects)
        rest = self._searched.values - taken.values(self._searched.masks)
        return self._searched.sums(concepts, rest / len(rest)), float(np.mean(rest**2))

    def noise(self, concepts: Candidates, error: float, near_error: float, calls: int) -> Floats:
        """Far from uniform masks few calls are made, and the errors there do not average out."""
        errors = np.array([error, 2 * error, (error + near_error) / 2, near_error])
        freedom = np.minimum([calls, 4 * self.n, 4 * self.n, self.n], calls)
        weights = self._weights**2 * errors / freedom
        return Covariances.of(self._keeps, weights, self.largest).between(concepts, concepts)

    def error(self, fit: Sparse) -> float:
        """Measure a fit's mean squared error on unseen uniform masks."""
        return float(np.mean(self.check.residual(fit) ** 2))

    def rough_error(self, concepts: Candidates, effects: Floats) -> float:
        """Measure the same quickly for given effects, with a constant as the remainder."""
        return float(np.var(self.check.values - effects.astype("f4") @ self.check.on(concepts)))

    def _labelled(self, masks: Masks) -> LabelledMasks:
        return LabelledMasks(masks, self._label(self._terms, masks))

    def _label(self, terms: Dense | Sparse, masks: Masks) -> Floats:
        wide = lattice.widened(masks, tuple(self.positions), terms.n, True)
        return terms.values(wide) - float(terms.mean[0])

    def _by_kind(self, numbers: Array) -> Floats:
        return np.asarray(np.add.reduceat(numbers, self._starts, axis=-1, dtype=np.float64))

    def _centred(self, numbers: Floats) -> Floats:
        """Subtract the mean of each kind of mask."""
        means = self._by_kind(numbers) / self._counts
        return np.asarray(numbers - np.repeat(means, self._counts, axis=-1))

    def _solve(self, on: Masks, values: Floats) -> Floats:
        """Fit effects (..., concepts) to values (..., masks) by weighted least squares."""
        gram = np.zeros((len(on), len(on)))
        parts = np.split(on.astype(np.float32), self._starts[1:], axis=1)
        for part, weight, count in zip(parts, self._weights, self._counts, strict=True):
            together = (part @ part.T).astype(np.float64) / count  # float32 counts exactly
            gram += weight * (together - np.outer(together.diagonal(), together.diagonal()))
        moments = on @ (self._mask_weights * self._centred(values)).T
        return np.asarray(np.linalg.lstsq(gram, moments)[0].T)

    def _remainder(self, residual: Floats, total: float) -> Remainder | None:
        """Fit a broken line from 0 to the residual, by the number of variables present.

        It is flat where uniform masks lie, so that R² credits the concepts and not the remainder.
        """
        n, counts, weights = self.n, self._sample.counts, self._mask_weights
        if max(np.abs(residual).max(), abs(total)) <= 1e-10 * np.abs(self._sample.values).max():
            return None
        reach = min(math.ceil(math.sqrt(n)), n // 4)
        low, high = n // 2 - reach, n - n // 2 + reach
        knots = np.unique(
            [0, min(int(_SPARSE * n), low), low, high, max(int(_DENSE * n), high), n - 1]
        )
        levels = np.where(knots == high, low, knots)
        hats = np.array([np.interp(range(n), knots, levels == k) for k in np.unique(levels[1:])])
        gram = (hats * np.bincount(counts, weights, n)) @ hats.T
        heights = np.linalg.lstsq(gram, hats @ np.bincount(counts, weights * residual, n))[0]
        return Remainder(np.ones(n, bool), np.append(heights @ hats, total))

    @cached_property
    def _searched(self) -> LabelledMasks:
        """Some of the uniform masks, on which candidates grow."""
        rows = slice(min(max(_FITTED, self._counts[0]) // 3, self._counts[0]))
        return LabelledMasks(self._sample.masks[rows], self._sample.values[rows])

    @cached_property
    def _signs(self) -> Array:
        return 2 * self._searched.masks.astype(np.float32) - 1

    @cached_property
    def _leading(self) -> Candidates:
        """The single variables that move the output most."""
        values = self._searched.values
        slopes = np.abs((values - values.mean()) @ self._signs)
        return Candidates.of(cubes.singles(self.n)[lattice.largest(slopes, _PARENTS)])

    def _grown(self, parents: Candidates, weighted: Array, is_or: bool, largest: int) -> Bits:
        """Find the sets parent + variable that explain most of the residual, and their children.

        `weighted` is the residual times ±1 for each variable. A variable's score is the squared
        error that it explains where the parent's cube holds.
        """
        n, found, record = self.n, list[Bits](), 0.0
        while True:
            parents = parents[parents.sizes < largest]
            holds = self._searched.on(Candidates(parents.sets, np.full(len(parents), is_or)))
            slopes = (~holds if is_or else holds).astype(np.float32) @ weighted
            scores = np.ldexp(slopes**2, parents.sizes[:, None]) * ~cubes.unpack(parents.sets, n)
            best = lattice.largest(scores.ravel(), (2 if found else 4) * _BEAM)
            best = best[scores.ravel()[best] > 0]
            found.append(parents.sets[best // n] | cubes.singles(n)[best % n])
            if scores.max(initial=0) <= record:
                return np.vstack(found)
            parents, record = Candidates.of(found[-1][:_BEAM]).distinct()[0], scores.max()


def _uniform(rng: np.random.Generator, count: int, n: int, take_all: bool) -> Masks:
    """Draw uniform masks, or shuffle all of them."""
    if take_all:
        return rng.permutation(lattice.mask_range(0, 1 << n, n))
    return sampling.uniform(rng, count, n)


def _heaviest(terms: Dense | Sparse, positions: Array, count: int) -> Bits:
    """Return the sets of the cubes with most energy, and of those with the largest weights.

    Of equal weights the larger sets come first, since the largest of an OR's dividends is the OR's
    own set.
    """
    if isinstance(terms, Dense):
        rows = lattice.largest(np.abs(terms.mean) * (1 + 1e-6 * terms.orders), count)
        sets = Candidates.of_codes(rows).sets
    else:
        sets, weights = terms.cubes.present | terms.cubes.absent, np.abs(terms.cubes.weights)
        sizes = cubes.sizes(sets)
        scores = (weights**2 * halves(sizes), weights * (1 + 1e-6 * sizes))
        sets = sets[np.concatenate([lattice.largest(score, count) for score in scores])]
    return narrowed(sets, terms.n, positions)


def narrowed(sets: Bits, n: int, positions: Array) -> Bits:
    """Renumber sets of n variables as sets of those at `positions`."""
    return cubes.pack(cubes.unpack(sets, n)[:, positions])


def target_of(terms: Dense | Sparse, *, sampled: bool, size: int) -> Target:
    """Make the target of the variables in use, for a fit of `size`. A few always get a table."""
    positions = _in_use(terms)
    if sampled and len(positions) > _FEW:
        return SampledTarget(terms, positions, size)
    return TableTarget(_as_table(terms, positions), positions)


def _in_use(terms: Dense | Sparse) -> Array:
    """Return the variables on which the output depends, and at least one."""
    if isinstance(terms, Sparse) and terms.whole is not None:
        sets = np.vstack(
            [np.bitwise_or.reduce(s) for s in (terms.whole.present, terms.whole.absent)]
        )
    else:
        rows = np.flatnonzero(np.atleast_2d(terms.effects).any(axis=0))
        sets = Candidates.of_rows(terms, rows).sets
    used = cubes.unpack(np.bitwise_or.reduce(sets, axis=0, keepdims=True), terms.n)[0]
    if isinstance(terms, Sparse) and terms.remainder is not None:
        used = used | terms.remainder.variables
    return np.flatnonzero(used) if used.any() else np.arange(1)


def _as_table(terms: Dense | Sparse, positions: Array) -> Dense:
    """Return all dividends of the variables at `positions`."""
    n = len(positions)
    if isinstance(terms, Dense):
        return terms if n == terms.n else Dense(n, terms.effects[..., subset_codes(positions)])
    if terms.has_or or not terms.lists_all:
        masks = lattice.widened(lattice.mask_range(0, 1 << n, n), tuple(positions), terms.n, True)
        values = [replace(terms, effects=e).values(masks) for e in np.atleast_2d(terms.effects)]
        return Dense(n, lattice.moebius(np.array(values if terms.draws else values[0])))
    rows = np.flatnonzero(np.atleast_2d(terms.effects).any(axis=0))
    effects = np.zeros((*terms.effects.shape[:-1], 1 << n))
    effects[..., narrowed(terms.sets[rows], terms.n, positions)[:, 0]] = terms.effects[..., rows]
    return Dense(n, effects)

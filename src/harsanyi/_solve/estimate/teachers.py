"""Cross-validated predictors of a game, from its values (draws, masks) less v(∅).

The empty and the full mask come first, and are in every training set.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from harsanyi._core.lattice import Array, Floats, Masks, Positions
from harsanyi._solve.estimate import kernel, prior, sparse
from harsanyi._solve.estimate.calls import Calls
from harsanyi._solve.estimate.terms import Sample

_EXACT = 1e-6  # unexplained share of the variance that no other predictor needs to improve on
_SWEEPS, _FOLD_SWEEPS = 100, 20  # of the sparse prior's Markov chains
_CLEARLY = 0.7  # a few concepts must err this much less than that prior, as the calls are few
_SIMPLICITY = 1.05  # a few concepts may err this much more than the blend, and still be preferred


@dataclass(frozen=True)
class Few:
    """A few concepts and their effects (draws, sets)."""

    sets: list[Positions]
    effects: Floats
    spread: Floats  # variance of each effect for noise of variance 1

    def __call__(self, masks: Masks) -> Array:
        return self.effects.astype(np.float32) @ Sample(masks).ands(self.sets)

    def mean_on(self, masks: Masks) -> Floats:
        """The mean over the draws, in float64."""
        return Sample(masks).rebuild(self.sets, self.effects.mean(axis=0))

    def take(self, chosen: Masks) -> "Few":
        sets = [self.sets[row] for row in np.flatnonzero(chosen)]
        return Few(sets, self.effects[:, chosen], self.spread[chosen])


@dataclass(frozen=True)
class Blend:
    """The mean over the folds of their weighted predictors."""

    level: Floats  # (draws, 1)
    few: list[Few]
    kernels: list[kernel.Kernel]

    def __call__(self, masks: Masks) -> Array:
        signs = 2 * masks.astype(np.float32) - 1
        parts = sum(few(masks) for few in self.few) + sum(k(signs).T for k in self.kernels)
        return np.asarray(self.level.astype(np.float32) + parts / len(self.kernels))


def fold_count(calls: int) -> int:
    return 10 if calls <= 1200 else 5


def fit_few(masks: Masks, gains: Floats, hints: Sequence[Positions] = ()) -> Few:
    sample, mean = Sample(masks), gains.mean(axis=0)
    sets = sparse.significant(sample, mean, mean[1], hints)
    return Few(sets, *sparse.solve(sample.ands(sets), gains, gains[:, 1]))


def cross_validate(
    calls: Calls,
    gains: Floats,
    seed: int,
    advance: Callable[[int], None],
    hints: Sequence[Positions],
) -> tuple[Few | Blend | prior.Posterior, Floats]:
    """The better predictor, and its error on each mask when that mask is held out."""
    masks, uniform = calls.masks, calls.uniform
    folds, mean = fold_count(len(masks)), gains.mean(axis=0)
    fold = np.append([-1, -1], np.arange(len(masks) - 2) % folds)
    tests = [fold == index for index in range(folds)]

    few = [fit_few(masks[~test], gains[:, ~test], hints) for test in tests]
    by_few = mean.copy()
    for test, part in zip(tests, few, strict=True):
        by_few[test] = part.mean_on(masks[test])
    error = np.mean((mean - by_few)[uniform] ** 2)
    inexact = error > _EXACT * mean[uniform].var()
    if inexact and calls.sparse_prior:
        rng, by_prior = np.random.default_rng([seed, 6]), mean.copy()
        for test in tests:
            posterior = prior.fit(masks[~test], gains[:, ~test], _FOLD_SWEEPS, rng)
            by_prior[test] = posterior(masks[test]).mean(axis=0)
            advance(1)
        # The uniform masks alone are too few to choose by.
        if np.mean((mean - by_few) ** 2) > _CLEARLY * np.mean((mean - by_prior) ** 2):
            return prior.fit(masks, gains, _SWEEPS, rng), mean - by_prior
    elif inexact:
        blend, by_blend = _blend(masks, gains, uniform, tests, few, by_few, advance)
        if error > _SIMPLICITY * np.mean((mean - by_blend)[uniform] ** 2):
            return blend, mean - by_blend
    return fit_few(masks, gains, hints), mean - by_few


def _blend(
    masks: Masks,
    gains: Floats,
    uniform: Masks,
    tests: list[Masks],
    few: list[Few],
    by_few: Floats,
    advance: Callable[[int], None],
) -> tuple[Blend, Floats]:
    """Weigh the predictors by their held-out predictions. All weights 0 leaves a constant."""
    level = gains[:, uniform].mean(axis=1, keepdims=True)
    signs, values = 2 * masks.astype(np.float32) - 1, (gains - level).T.astype(np.float32)
    held_out, fits = np.zeros((len(masks), len(kernel.RIDGES) + 1)), []
    held_out[:, -1] = by_few - level.mean()
    for test in tests:
        fits.append(kernel.fit(signs[~test], values[~test]))
        means = np.column_stack([fit.weights.mean(axis=1) for fit in fits[-1]])
        held_out[test, :-1] = replace(fits[-1][0], weights=means)(signs[test])
        advance(1)
    shares = nnls(held_out[uniform], values[uniform].mean(axis=1))[0]
    shares /= max(1.0, shares.sum())
    of_ridges, of_few = shares[:-1].astype(np.float32), float(shares[-1])
    kernels = [
        replace(fit[0], weights=np.dstack([k.weights for k in fit]) @ of_ridges) for fit in fits
    ]
    scaled = [replace(part, effects=of_few * part.effects) for part in few]
    return Blend((1 - of_few) * level, scaled, kernels), held_out @ shares + level.mean()

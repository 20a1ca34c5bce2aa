"""Cross-validate predictors of a game: a few concepts, a kernel blend, or a Gaussian process.

`gains` are values (draws, masks) less v(∅). The empty and the full mask come first, and are in
every training set.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from harsanyi._core.feedback import progress
from harsanyi._core.lattice import Array, Floats, Masks, Positions
from harsanyi._solve.estimate import kernel, prior
from harsanyi._solve.estimate.calls import Calls
from harsanyi._solve.estimate.sparse import SparseFit, fit_sparse

_EXACT = 1e-6  # unexplained share of the variance that no other predictor needs to improve on
_FROM_FOLD = 4  # the last priors of each fold's Markov chain, which make up the final average
_CLEARLY = 0.7  # a few concepts must err this much less than a Gaussian process
_SIMPLICITY = 1.05  # a few concepts may err this much more than the blend, and still be preferred


@dataclass(frozen=True)
class Blend:
    """The mean over the folds of their weighted predictors."""

    level: Floats  # (draws, 1)
    few: list[SparseFit]
    kernels: list[kernel.Kernel]

    def __call__(self, masks: Masks) -> Array:
        signs = 2 * masks.astype(np.float32) - 1
        parts = sum(few(masks) for few in self.few) + sum(k(signs).T for k in self.kernels)
        return np.asarray(self.level.astype(np.float32) + parts / len(self.kernels))


@dataclass(frozen=True)
class CrossValidation:
    """The best predictor, and its error on each mask when that mask is held out."""

    predictor: SparseFit | Blend | prior.Posterior
    errors: Floats
    folds: list[SparseFit]  # the sparse fit without each fold


def cross_validate(
    calls: Calls, gains: Floats, seed: int, hints: Sequence[Positions], columns: Array | None
) -> CrossValidation:
    """Choose between a few concepts and a rival.

    That is a Gaussian process on the variables at `columns`, or without them the kernel blend.
    """
    masks, uniform, mean = calls.masks, calls.uniform, gains.mean(axis=0)
    count = 10 if len(masks) <= 1200 else 5
    fold = np.append([-1, -1], np.arange(len(masks) - 2) % count)
    tests = [fold == index for index in range(count)]

    few = [fit_sparse(masks[~test], gains[:, ~test], hints) for test in tests]
    by_few = mean.copy()
    for test, part in zip(tests, few, strict=True):
        by_few[test] = part.mean_on(masks[test])
    error = np.mean((mean - by_few)[uniform] ** 2)
    inexact = error > _EXACT * mean[uniform].var()
    with progress(count + 1, "Fitting concepts", "steps") as advance:
        if inexact and columns is not None:
            posterior, by_prior = _gaussian_process(masks, gains, columns, tests, seed, advance)
            # The uniform masks alone are too few to choose by.
            if np.mean((mean - by_few) ** 2) > _CLEARLY * np.mean((mean - by_prior) ** 2):
                return CrossValidation(posterior, mean - by_prior, few)
        elif inexact:
            blend, by_blend = _blend(masks, gains, uniform, tests, few, by_few, advance)
            if error > _SIMPLICITY * np.mean((mean - by_blend)[uniform] ** 2):
                return CrossValidation(blend, mean - by_blend, few)
    return CrossValidation(fit_sparse(masks, gains, hints), mean - by_few, few)


def _gaussian_process(
    masks: Masks,
    gains: Floats,
    columns: Array,
    tests: list[Masks],
    seed: int,
    advance: Callable[[int], None],
) -> tuple[prior.Posterior, Floats]:
    """Fit the sparse prior to all calls, and predict each fold with priors that never saw it."""
    rng, held_out, priors = np.random.default_rng([seed, 6]), gains.mean(axis=0), []
    for test in tests:
        training = masks[~test], gains[:, ~test], columns
        sampled = prior.sample(*training, rng)
        held_out[test] = prior.fit(*training, sampled)(masks[test]).mean(axis=0)
        priors += sampled[-_FROM_FOLD:]
        advance(1)
    return prior.fit(masks, gains, columns, priors), held_out


def _blend(
    masks: Masks,
    gains: Floats,
    uniform: Masks,
    tests: list[Masks],
    few: list[SparseFit],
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

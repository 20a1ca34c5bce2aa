"""Fit a Gaussian process to games in which few variables matter, such as the sources of an answer.

Its kernel is exp(Σ 2 d_i (x_i - c_i)(x'_i - c_i)). Multiplied out, that gives every set of
variables a term, whose variance is about the product of their 2 d_i. The relevance d_i has a
heavy-tailed prior, so large terms lie among a few variables. With c_i = 0 they are AND terms, and
with c_i = 1 they act while their variables are absent, as OR terms do. Noise grows with the
kernel's diagonal, since a model wavers most when it lacks its evidence.

A few dozen calls do not settle these parameters, so predictions average over a Markov chain.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.special import ndtri

from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._solve import sampling

_RELEVANCE = 0.27  # n times the median of d
_MOST_RELEVANT = 3.0  # a variable of this relevance splits the game into two unrelated halves
_NOISE, _COUNT, _LEVEL = 0.011, 0.0025, 3.0  # typical variances, where the kernel's diagonal is 1
_SHARED = 2  # rows of a state that belong to no variable
_SWEEPS, _KEPT = 20, 10  # of a chain through all rows of the state, and the states that count
_CANDIDATES, _PICKS = 256, 32  # uniform masks that are weighed at a time, and the most taken


@dataclass(frozen=True)
class Prior:
    relevance: Floats  # d
    centres: Floats  # c
    slopes: Floats  # the variance of each variable's own effect, beyond the kernel's
    count: float  # the variance of the effect that all variables share
    noise: float

    @classmethod
    def of(cls, state: Floats) -> "Prior":
        """Make a prior from (n + 2, 3) numbers, which are standard normal before any call."""
        own, (slopes, count, _), (noise, spread, _) = state[:-_SHARED].T, *state[-_SHARED:]
        relevance = _RELEVANCE / max(own.shape[1], 1) * np.exp(0.5 * spread + 2 * own[0])
        relevance = np.minimum(relevance, _MOST_RELEVANT)
        return cls(
            relevance,
            0.5 + 0.5 * own[1],
            relevance * np.exp(slopes + own[2]),
            _COUNT * np.exp(2 * count),
            _NOISE * np.exp(1.5 * noise),
        )

    def covariance(self, first: Masks, second: Masks) -> Floats:
        joint = ((first - self.centres) * 2 * self.relevance) @ (second - self.centres).T
        left, right = first - 0.5, second - 0.5
        linear = (left * self.slopes + self.count * left.sum(axis=1, keepdims=True)) @ right.T
        return np.asarray(np.exp(joint - self._typical) + linear + _LEVEL)

    def noise_on(self, masks: Masks) -> Floats:
        joint = (masks - self.centres) ** 2 @ (2 * self.relevance)
        return np.asarray(self.noise * np.exp(joint - self._typical) + 1e-8)

    def factor(self, masks: Masks) -> Floats:
        """Return the Cholesky factor of the covariance of the values that calls would give."""
        matrix = self.covariance(masks, masks)
        matrix.flat[:: len(masks) + 1] += self.noise_on(masks)
        return np.linalg.cholesky(matrix).astype(np.float64, copy=False)

    @property
    def _typical(self) -> float:
        """The mean exponent on the kernel's diagonal."""
        return float(self.relevance @ (self.centres**2 + (1 - self.centres) ** 2))


@dataclass(frozen=True)
class Posterior:
    """The mean of the predictions under some priors, which are samples given the calls."""

    columns: Array  # the variables that it models
    masks: Masks  # of those
    level: Floats  # (draws, 1)
    priors: list[Prior]
    weights: Floats  # (priors, draws, masks)
    energies: Floats  # yᵀ K⁻¹ y for each prior, which is proportional to the scale of its variances

    def __call__(self, masks: Masks) -> Floats:
        parts = (
            weights @ prior.covariance(self.masks, masks[:, self.columns])
            for prior, weights in zip(self.priors, self.weights, strict=True)
        )
        return np.asarray(self.level + sum(parts) / len(self.priors))


def sample(masks: Masks, gains: Floats, columns: Array, rng: np.random.Generator) -> list[Prior]:
    """Sample priors for the variables at `columns`, given the mean of `gains` (draws, masks).

    The first mask, the empty one, is left out: an answer from no source says little of the others.
    """
    values = gains[:, 1:].mean(axis=0)
    return _chain(masks[1:, columns], values - values.mean(), rng)


def fit(masks: Masks, gains: Floats, columns: Array, priors: list[Prior]) -> Posterior:
    """Condition some priors on all calls but the empty mask's."""
    masks, gains = masks[1:, columns], gains[:, 1:]
    level = gains.mean(axis=1, keepdims=True)
    values = (gains - level).mean(axis=0)
    weights = np.array([cho_solve((p.factor(masks), True), (gains - level).T).T for p in priors])
    energies = weights.mean(axis=1) @ values + 1e-30
    return Posterior(columns, masks, level, priors, weights, energies)


def _chain(masks: Masks, values: Floats, rng: np.random.Generator) -> list[Prior]:
    """Sample priors by Metropolis steps on one row of the state, which keep its normal law."""
    n = masks.shape[1]
    state = np.zeros((n + _SHARED, 3))
    ranks = np.abs(values @ masks).argsort(kind="stable").argsort()
    state[:n, 0] = ndtri((ranks + 0.5) / n)
    likelihood, priors = _log_likelihood(state, masks, values), []
    steps = _SWEEPS * len(state)
    kept = set(np.linspace(0.3 * steps, steps - 1, _KEPT).astype(int).tolist())
    for step in range(steps):
        row, stride, proposed = step % len(state), 1.0 if rng.random() < 0.5 else 0.4, state.copy()
        proposed[row] = np.sqrt(1 - stride**2) * state[row] + stride * rng.normal(size=3)
        new = _log_likelihood(proposed, masks, values)
        if new > likelihood - rng.exponential():
            state, likelihood = proposed, new
        if step in kept:
            priors.append(Prior.of(state))
    return priors


def _log_likelihood(state: Floats, masks: Masks, values: Floats) -> float:
    """Return the log-likelihood of a state, with the scale of the values integrated out."""
    try:
        factor = Prior.of(state).factor(masks)
    except np.linalg.LinAlgError:
        return -np.inf
    white = solve_triangular(factor, values, lower=True, check_finite=False)
    energy = white @ white + 1e-30
    return float(-np.log(factor.diagonal()).sum() - len(values) / 2 * np.log(energy))


def telling_masks(
    posterior: Posterior, known: Masks, count: int, rng: np.random.Generator
) -> Masks:
    """Pick up to `count` new uniform masks whose values would remove the most doubt."""
    drawn = np.unique(sampling.uniform(rng, _CANDIDATES, known.shape[1]), axis=0)
    seen = set(map(bytes, known))
    new = [row for row, mask in enumerate(drawn) if bytes(mask) not in seen]
    columns = posterior.columns
    doubts = _doubts(posterior, known[1:, columns], drawn[:, columns])
    return drawn[_most_telling(*doubts, new, min(count, _PICKS, len(new)))]


def _doubts(posterior: Posterior, known: Masks, masks: Masks) -> tuple[Floats, Floats]:
    """Return for each prior the covariance among `masks` that `known` leaves, and their noise."""
    covariances, noises = [], []
    for each, scale in zip(posterior.priors, posterior.energies, strict=True):
        seen = solve_triangular(each.factor(known), each.covariance(known, masks), lower=True)
        covariances.append(scale * (each.covariance(masks, masks) - seen.T @ seen))
        noises.append(scale * each.noise_on(masks))
    return np.array(covariances), np.array(noises)


def _most_telling(covariances: Floats, noises: Floats, rows: list[int], count: int) -> list[int]:
    """Pick, one by one, the row whose value would remove most variance from all the others."""
    chosen: list[int] = []
    for _ in range(count):
        own = np.einsum("pii->pi", covariances)
        variances = own + noises
        removed = (np.einsum("pij,pij->pi", covariances, covariances) - own**2) / variances
        chosen.append(rows.pop(int(removed.sum(axis=0)[rows].argmax())))
        column = covariances[:, chosen[-1]] / np.sqrt(variances[:, chosen[-1], None])
        covariances -= column[:, :, None] * column[:, None, :]
    return chosen

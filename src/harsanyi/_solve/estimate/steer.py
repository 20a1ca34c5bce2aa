"""Spend calls on the seed's masks or, under a sparse prior, on those that teach the most."""

import numpy as np
from scipy.linalg import solve_triangular

from harsanyi._core.lattice import Floats, Masks
from harsanyi._solve import sampling
from harsanyi._solve.estimate import prior
from harsanyi._solve.estimate.calls import Calls

_UNIFORM, _FEWEST = 0.43, 24  # the share of the budget, and the masks, on which R² is judged
_CANDIDATES, _PICKS = 256, 32  # uniform masks that are weighed at a time, and the most taken
_SWEEPS = 40
_THINNING = 4  # one of so many priors has a say


def spend(calls: Calls, seed: int, leave: int = 0) -> None:
    """Evaluate masks until at most `leave` calls are left."""
    if calls.sparse_prior:
        wanted = max(int(_UNIFORM * calls.budget), _FEWEST)
        while calls.left and (lacking := wanted - int(calls.uniform.sum())) > 0:
            calls.draw(seed, leave=max(calls.left - lacking, 0))
        if calls.left > leave:
            _steer(calls, leave, np.random.default_rng([seed, 5, calls.left]))
    calls.draw(seed, leave)


def _steer(calls: Calls, leave: int, rng: np.random.Generator) -> None:
    posterior = prior.fit(calls.masks, calls.gains, _SWEEPS, rng)
    while calls.left > leave:
        known = set(map(bytes, calls.masks))
        drawn = np.unique(sampling.uniform(rng, _CANDIDATES, calls.n), axis=0)
        new = np.flatnonzero([bytes(mask) not in known for mask in drawn])
        if not (count := min(calls.left - leave, _PICKS, len(new))):
            return
        rows = _most_telling(*_doubts(posterior, calls.masks[1:], drawn), new.tolist(), count)
        calls.add(drawn[rows], np.zeros(count, bool))


def _doubts(posterior: prior.Posterior, known: Masks, masks: Masks) -> tuple[Floats, Floats]:
    """For some priors, the covariance among `masks` that `known` leaves, and their noise."""
    covariances, noises = [], []
    for each, scale in list(zip(posterior.priors, posterior.energies, strict=True))[::_THINNING]:
        seen = solve_triangular(each.factor(known), each.covariance(known, masks), lower=True)
        covariances.append(scale * (each.covariance(masks, masks) - seen.T @ seen))
        noises.append(scale * each.noise_on(masks))
    return np.array(covariances), np.array(noises)


def _most_telling(covariances: Floats, noises: Floats, rows: list[int], count: int) -> list[int]:
    """One by one, the row whose value would remove most variance from all the others."""
    chosen: list[int] = []
    for _ in range(count):
        own = np.einsum("pii->pi", covariances)
        variances = own + noises
        removed = (np.einsum("pij,pij->pi", covariances, covariances) - own**2) / variances
        chosen.append(rows.pop(int(removed.sum(axis=0)[rows].argmax())))
        column = covariances[:, chosen[-1]] / np.sqrt(variances[:, chosen[-1], None])
        covariances -= column[:, :, None] * column[:, None, :]
    return chosen

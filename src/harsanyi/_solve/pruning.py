"""The CVPR paper's greedy removal, which keeps true dividends."""

from dataclasses import replace

import numpy as np

from harsanyi._core import cubes, lattice
from harsanyi._core.cubes import Cubes
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.terms import Dense, Sparse
from harsanyi._solve.candidates import Candidates, halves
from harsanyi._solve.fitting import Choice
from harsanyi._solve.sums import target_of
from harsanyi._solve.targets import Target

_WEAKEST = 20  # the concepts among which each removal chooses
_ONE_BY_ONE = 4096  # removals made singly; any weaker concepts go first, all at once
_BLOCK = 256  # concepts


def prune(target: Target, max_order: int, size: int, enough: float) -> Choice:
    """The last `size` concepts left, or the fewest that are left with an error of `enough`."""
    terms = target.terms
    strength = np.where(terms.orders[1:] <= max_order, np.abs(terms.mean[1:]), -1)
    rows = lattice.largest(strength, size + _ONE_BY_ONE)
    rows = rows[strength[rows] >= 0][::-1] + 1
    order, errors = _removal_order(_without(terms, rows), terms, rows)
    rows = rows[order][:size]
    concepts = Candidates.of_rows(terms, rows)
    if target.sample is not None:
        errors = _sampled_errors(concepts, terms.mean[rows], *target.sample)
    good = [count for count, error in enumerate(errors[:size], start=1) if error <= enough]
    count = good[0] if good else len(rows)
    return Choice(concepts[:count], terms.effects[..., rows[:count]], errors[:count])


def _without(terms: Dense | Sparse, rows: Array) -> Target:
    """What is left of the game when these rows are taken out."""
    rest = terms.mean.copy()
    rest[rows] = 0
    if isinstance(terms, Dense) or terms.whole is None:
        return target_of(replace(terms, effects=rest))
    taken = replace(terms, effects=rest - terms.mean, whole=None).cubes
    return target_of(replace(terms, effects=rest, whole=Cubes.joined([terms.whole, taken])))


def _removal_order(
    residual: Target, terms: Dense | Sparse, rows: Array
) -> tuple[Array, list[float]]:
    """Places in `rows` (weakest first) from last removed to first, and the errors on the way.

    With residual e, removing T adds 2 I(T) mean(e 1[⊇T]) + I(T)² 2^-|T| to the mean squared error,
    and I(T) 2^-|S ∪ T| to the mean of e 1[⊇S].
    """
    concepts, effects = Candidates.of_rows(terms, rows), terms.mean[rows]
    if residual.sample is None:
        overlap = residual.products(concepts)
    else:
        overlap = residual.rough_products(concepts, Sparse.of(terms.n, [], np.zeros(1)))
    error = residual.energy
    own, sets = effects * halves(concepts.sizes), concepts.sets.copy()
    order, errors = np.arange(len(rows)), []
    for i in range(len(rows)):
        errors.append(error)
        weakest = slice(i, i + _WEAKEST)
        costs = effects[weakest] * (2 * overlap[weakest] + own[weakest])
        j = i + int(costs.argmin())
        error += float(costs[j - i])
        for column in (order, effects, own, overlap):  # the removed one leaves the window
            column[i], column[j] = column[j], column[i]
        removed, sets[j] = sets[j].copy(), sets[i]
        overlap[i + 1 :] += effects[i] * halves(cubes.sizes(sets[i + 1 :] | removed))
    return order[::-1], errors[::-1]


def _sampled_errors(
    concepts: Candidates, effects: Floats, masks: Masks, values: Floats
) -> list[float]:
    """The mean squared error on `masks` with the first 1, 2, ... concepts."""
    residual, errors = values.copy(), []
    for start in range(0, len(concepts), _BLOCK):
        block = slice(start, start + _BLOCK)
        for on, effect in zip(concepts[block].on(masks).T, effects[block], strict=True):
            residual -= effect * on
            errors.append(float(np.mean(residual**2)))
    return errors

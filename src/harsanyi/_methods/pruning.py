"""The CVPR paper's greedy removal, which keeps true dividends."""

import numpy as np

from harsanyi._core import lattice
from harsanyi._core.lattice import Floats
from harsanyi._core.result import Result
from harsanyi._methods.fitting import Choice
from harsanyi._methods.selection import Codes

_WEAKEST = 20  # the concepts among which each removal chooses
_ONE_BY_ONE = 4096  # removals made singly; any weaker concepts go first, all at once
_HALVES = 0.5 ** np.arange(64)


def prune(result: Result, size: int, enough: float) -> Choice:
    """The last `size` concepts left, or the fewest that are left with an error of `enough`."""
    dividends = result.terms.mean
    codes = lattice.largest(np.abs(dividends[1:]), size + _ONE_BY_ONE)[::-1].astype(np.int64) + 1
    kept, errors = _removal_order(dividends, codes)
    good = [count for count, error in enumerate(errors[:size], start=1) if error <= enough]
    count = good[0] if good else size
    return Choice(kept[:count], result.terms.effects[..., kept[:count]], errors[:count])


def _removal_order(dividends: Floats, codes: Codes) -> tuple[Codes, list[float]]:
    """`codes` (weakest first) from last removed to first, and the error with 1, 2, ... left.

    With residual e, removing T adds 2 I(T) mean(e 1[⊇T]) + I(T)² 2^-|T| to the mean squared error,
    and I(T) 2^-|S ∪ T| to the mean of e 1[⊇S].
    """
    residual = dividends.copy()
    residual[0] = residual[codes] = 0
    residual = lattice.subset_sums(residual)
    error = float(residual @ residual) / len(residual)
    overlap = lattice.superset_sums(residual)[codes] / len(residual)
    codes, effects = codes.copy(), dividends[codes]
    errors = []
    for i in range(len(codes)):
        errors.append(error)
        weakest = slice(i, i + _WEAKEST)
        own = effects[weakest] * _HALVES[np.bitwise_count(codes[weakest])]
        costs = effects[weakest] * (2 * overlap[weakest] + own)
        j = i + int(costs.argmin())
        error += float(costs[j - i])
        for column in (codes, effects, overlap):  # the removed one leaves the window
            column[i], column[j] = column[j], column[i]
        overlap[i:] += effects[i] * _HALVES.take(np.bitwise_count(codes[i:] | codes[i]))
    return codes[::-1], errors[::-1]

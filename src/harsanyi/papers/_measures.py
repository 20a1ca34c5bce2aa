"""Measures of sparsity and error that several experiments take."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import harsanyi as hs

Effects = Mapping[Any, float]  # a key is a tuple of names, or an AnyOf

_SALIENT = 0.05  # of the strongest effect


def all_masks(n: int) -> NDArray[np.bool_]:
    """List all masks. Row i holds the bits of i."""
    codes = np.arange(1 << n)[:, None]
    return np.asarray(codes >> np.arange(n) & 1, dtype=bool)


def strengths(concepts: hs.Concepts) -> NDArray[np.float64]:
    """List |I(S)| of the non-empty concepts, strongest first."""
    return np.sort(np.abs([effect for _, effect in concepts]))[::-1]


def salient(concepts: hs.Concepts) -> int:
    """Count the concepts that have more than 5% of the strongest one's |effect|."""
    found = strengths(concepts)
    return int(np.sum(found > _SALIENT * found.max(initial=0)))


def salient_r2(concepts: hs.Concepts, dividends: hs.Concepts) -> float:
    """Measure how well the salient concepts alone give the outputs that `dividends` hold."""
    error = squared_error(strongest(concepts, salient(concepts)), dividends)
    variance = float(dividends(all_masks(len(dividends.names))).var())
    return 1 - error / variance if variance else 1.0


def sorted_curve(concepts: hs.Concepts, ranks: NDArray[np.float64]) -> NDArray[np.float64]:
    """Give |effect| over the largest one, at each rank. The strongest concept has the rank 1."""
    found = np.append(strengths(concepts), 0)
    return np.asarray(np.interp(ranks, np.arange(len(found)) + 1, found / (found[0] or 1)))


def strongest(terms: Iterable[tuple[Any, float]], count: int) -> Effects:
    """Keep the `count` terms of the largest |effect|. Ties fall in a random order."""
    listed = list(terms)
    shuffled = [listed[i] for i in np.random.default_rng(0).permutation(len(listed))]
    shuffled.sort(key=lambda term: -round(abs(term[1]), 9))
    return dict(shuffled[:count])


def squared_error(terms: Effects, concepts: hs.Concepts) -> float:
    """Average (v(T) - v(∅) - the sum of the terms that T switches on)² over all masks T."""
    n = len(concepts.names)
    bits = {name: 1 << position for position, name in enumerate(concepts.names)}
    ands, ors = np.zeros((2, 1 << n))
    for key, effect in terms.items():
        table = ors if isinstance(key, hs.AnyOf) else ands
        table[sum(bits[name] for name in key)] = effect
    switched_off = _subset_sums(ors, n)[::-1]
    rebuilt = concepts[()] + _subset_sums(ands, n) + ors.sum() - switched_off
    return float(np.mean((concepts(all_masks(n)) - rebuilt) ** 2))


def _subset_sums(table: NDArray[np.float64], n: int) -> NDArray[np.float64]:
    sums = table.reshape((2,) * n)
    for axis in range(n):
        sums = sums.cumsum(axis)
    return sums.ravel()

"""Any explanation as terms: an effect for each of some sets of variables."""

from collections.abc import Iterable, Mapping

import numpy as np

import harsanyi as hs

from ._games import all_masks

__all__ = ["Terms", "squared_error", "strongest"]

Terms = Mapping[tuple[str, ...], float]


def strongest(terms: Iterable[tuple[tuple[str, ...], float]], count: int) -> Terms:
    """The `count` terms of the largest |effect|. Ties, up to rounding, fall in a random order."""
    listed = list(terms)
    order = np.random.default_rng(0).permutation(len(listed))
    sizes = np.abs([listed[i][1] for i in order]).round(9)
    return dict(listed[i] for i in order[np.argsort(-sizes, kind="stable")[:count]])


def squared_error(terms: Terms, concepts: hs.Concepts) -> float:
    """The mean over all masks T of (v(T) - v(∅) - the sum of the terms inside T)²."""
    n, bits = len(concepts.names), {name: 1 << i for i, name in enumerate(concepts.names)}
    table = np.zeros(1 << n)
    table[[sum(bits[name] for name in key) for key in terms]] = list(terms.values())
    sums = table.reshape((2,) * n)
    for axis in range(n):
        sums = sums.cumsum(axis)
    return float(np.mean((concepts(all_masks(n)) - concepts[()] - sums.ravel()) ** 2))

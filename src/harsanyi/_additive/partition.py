"""The best way to merge the bins along one axis of a table, at a price for each cell."""

import numpy as np

from harsanyi._additive.bins import Bins, Ranges
from harsanyi._core.lattice import Array, Floats

_MOST_CATEGORIES = 128  # beyond which similar ones are merged beforehand
_BLOCK = 16
_PER_DIGIT = 0.15  # of an edge's price


def partition(
    bins: Bins, mass: Array, sums: Floats, shrinkage: float, prices: Floats, most: int
) -> Array:
    """Number each bin's group, so that the fit less the price of the groups is the highest.

    Ranges merge with their neighbours, and missing values stay apart. Categories are first put in
    a row, along the direction in which their means differ most.

    Args:
        bins: of the variable along the axis.
        mass: (bins, cells), the weight of each bin in each cell of the table's other axes.
        sums: (outputs, bins, cells), the weighted sums of what is fitted.
        shrinkage: the weight that draws each cell towards 0.
        prices: (bins,), of a group that starts at each bin.
        most: groups, which a higher price enforces, unless more are free.
    """
    if isinstance(bins, Ranges):
        n = bins.ordered
        groups = _segments(_fits(mass[:n], sums[:, :n], shrinkage), prices[:n], most)
        return np.append(groups, groups[-1] + np.ones(bins.size - n, np.intp))
    order = _in_a_row(mass, sums, shrinkage)
    piece = np.arange(bins.size) * min(bins.size, _MOST_CATEGORIES) // bins.size
    starts = np.flatnonzero(np.diff(piece, prepend=-1))
    mass, sums = np.add.reduceat(mass[order], starts), np.add.reduceat(sums[:, order], starts, 1)
    groups = np.empty(bins.size, np.intp)
    groups[order] = _segments(_fits(mass, sums, shrinkage), prices[starts], most)[piece]
    return groups


def edge_prices(bins: Bins) -> Floats:
    """Return the relative price of a group that starts at each bin: round edges cost less."""
    prices = np.ones(bins.size)
    if isinstance(bins, Ranges):
        digits = [f"{abs(edge):.15e}"[:16].replace(".", "").rstrip("0") for edge in bins.edges]
        length = np.array([len(text) - text.endswith("5") / 2 for text in digits])
        prices[1 : bins.ordered] += _PER_DIGIT * (length - length.min(initial=16))
    return prices


def _in_a_row(mass: Floats, sums: Floats, shrinkage: float) -> Array:
    means = (sums / (mass + shrinkage) * np.sqrt(mass.sum(axis=0))).transpose(1, 0, 2)
    profiles, weights = means.reshape(len(mass), -1), mass.sum(axis=1) + 1e-12
    profiles = profiles - weights @ profiles / weights.sum()
    direction = np.linalg.svd(profiles * np.sqrt(weights)[:, None], full_matrices=False)[2][0]
    position = profiles @ direction * np.sign(direction[abs(direction).argmax()])
    return np.argsort((position / (abs(position).max() + 1e-300)).round(9), kind="stable")


def _fits(mass: Floats, sums: Floats, shrinkage: float) -> Floats:
    """Entry (j, i) is the sum of squares that one group of the bins from i to j explains."""
    n, filled = len(mass), mass.any(axis=0)
    mass, sums = mass.T[filled], sums.transpose(0, 2, 1)[:, filled]
    weight_to, total_to = mass.cumsum(axis=-1), sums.cumsum(axis=-1)
    weight_before, total_before = weight_to - mass - shrinkage, total_to - sums
    fits = np.zeros((n, n))
    for start in range(0, n, _BLOCK):  # in blocks that stay in the cache, and below the diagonal
        last, first = slice(start, start + _BLOCK), slice(start + _BLOCK)
        weights = weight_to[:, last, None] - weight_before[:, None, first]
        totals = total_to[..., last, None] - total_before[..., None, first]
        means = totals / np.maximum(weights, shrinkage, out=weights)
        fits[last, first] = np.einsum("ocji,ocji->ji", totals, means)
    return fits


def _segments(fits: Floats, prices: Floats, most: int) -> Array:
    """Find the best cuts by dynamic programming."""
    n = len(prices)
    best, starts = np.zeros(n + 1), [0]
    net = fits - prices * (1 + 1e-6 * np.arange(n) / n)  # so that rounding breaks no tie
    for stop, row in enumerate(net, 1):
        totals = best[:stop] + row[:stop]
        starts.append(int(totals.argmax()))
        best[stop] = totals[starts[-1]]
    cuts, stop = np.zeros(n, np.intp), n
    while stop := starts[stop]:
        cuts[stop] = 1
    if cuts.sum() < most or not prices[cuts > 0].any():
        return cuts.cumsum()
    markup = max((cuts.sum() / most) ** 2, 1.3)
    return _segments(fits, prices * markup, most)

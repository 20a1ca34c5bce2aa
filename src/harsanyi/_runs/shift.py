"""From the background to the data: which values became more common, and what that did to the mean.

The mean Shapley value over all rows, against all background rows, is a variable's part of the move.
Where either side is a sample, the parts come from walks between random couples of rows instead.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from harsanyi._core.feedback import progress
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import Scalar
from harsanyi._masking.tables.reference import Reference
from harsanyi._masking.tables.rows import Rows
from harsanyi._masking.tables.table import Table
from harsanyi._runs.bins import Bins, column_of
from harsanyi._runs.data import MOST_CATEGORIES, plain
from harsanyi._runs.measure import Mixer
from harsanyi._runs.solver import without_failures

_AT_ONCE = 4096  # rows, or couples of them
_BINNED = 4096  # background rows that choose the bins
_REPEATS = 8  # of the coupling, whose spread gives the standard error
_FEWEST_COUPLES = 256  # in one repeat


def distributions(
    table: Table, sample: Rows, used: Sequence[int]
) -> tuple[dict[str, Bins], dict[str, Floats]]:
    """Choose bins for some variables, and find the share of the background's weight in each.

    The bins also suit the data, of which `sample` is some rows.
    """
    background, names = table.background, table.variables.names
    some = background.sample(_BINNED, 0).rows
    bins = {}
    for j, values in zip(used, _columns(table, some.stacked(sample), used), strict=True):
        own = Bins.of(values)
        bins[names[j]] = Bins(own.lows, own.highs, own.categories, not own.lows, True)
    shares = {name: np.zeros(len(own.labels)) for name, own in bins.items()}
    for start in range(0, len(background.rows), 8 * _AT_ONCE):
        part = slice(start, start + 8 * _AT_ONCE)
        columns = _columns(table, background.rows.take(part), used)
        for name, values in zip(bins, columns, strict=True):
            np.add.at(shares[name], bins[name].codes(values), background.weights[part])
    return bins, shares


def walked_shift(
    table: Table, targets: tuple[Scalar, ...], data: Reference, inputs: int, seed: int
) -> tuple[Floats, Floats]:
    """Split the move of the mean score among the variables, with about so many model inputs.

    Returns the parts, which add up to it exactly, and their standard errors: (targets, variables).
    """
    background, n = table.background, len(table.variables.names)
    rng, most = np.random.default_rng(seed), max(inputs // (2 * n * _REPEATS), _FEWEST_COUPLES)
    estimates = np.zeros((_REPEATS, len(targets), n))
    with progress(_REPEATS, "Comparing the data with the background", "rounds") as advance:
        for estimate in estimates:
            own, other, weights = _couples(data.weights, background.weights, most, rng)

            def gains(part: Array, own: Array = own, other: Array = other) -> Floats:
                pool = data.rows.take(own[part]).stacked(background.rows.take(other[part]))
                places = np.arange(len(part))
                return Mixer(table, targets, pool).walks(places, len(part) + places, rng)

            found, errors = without_failures(gains, len(weights), _AT_ONCE)
            if found:
                estimate += np.delete(weights, list(errors)) @ np.nan_to_num(np.hstack(found))
            advance(1)
    move = table.scores(data.rows, targets) @ data.weights
    move -= table.scores(background.rows, targets) @ background.weights
    shift, variance = estimates.mean(axis=0), estimates.var(axis=0, ddof=1) / _REPEATS
    # What couples that were left out would have added goes to the parts that are least sure.
    doubt = variance / np.maximum(variance.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return shift + (move - shift.sum(axis=1))[:, None] * doubt, np.sqrt(variance)


def _couples(
    first: Floats, second: Floats, most: int, rng: np.random.Generator
) -> tuple[Array, Array, Floats]:
    """Couple the rows of two sides at random, so that each row's couples have just its weight.

    Returns each couple's rows and its weight. Of more than `most` couples, it takes a sample.
    """
    orders = rng.permutation(len(first)), rng.permutation(len(second))
    ends = [np.cumsum(side[order]) for side, order in zip((first, second), orders, strict=True)]
    cuts = np.union1d(*ends) if len(first) + len(second) <= most else np.arange(1, most + 1) / most
    weights = np.diff(cuts, prepend=0)
    own, other = (
        order[end.searchsorted(cuts - weights / 2).clip(max=len(order) - 1)]
        for order, end in zip(orders, ends, strict=True)
    )
    return own, other, weights


def _columns(table: Table, rows: Rows, variables: Sequence[int]) -> Iterator[pd.Series]:
    values = table.values(rows)
    return (column_of(plain(values[j]), declared_categories(table, j)) for j in variables)


def declared_categories(table: Table, variable: int) -> tuple[Scalar, ...]:
    """Return the categories that a variable's dtype declares, unless they are very many."""
    declared = table.categories(variable) or []
    return tuple(plain(declared).tolist()) if len(declared) <= MOST_CATEGORIES else ()

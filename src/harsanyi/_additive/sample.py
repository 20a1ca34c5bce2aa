"""Weighted rows dealt into folds by their content, and held-out statistics over them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.util import hash_array

from harsanyi._core.lattice import Array, Floats, Masks

FOLDS = 5
FEWEST_ROWS = 30  # below which a held-out figure says nothing
Z = 1.96  # standard errors to each side of a 95% interval
_DENSE = 0.25  # of a row's possible neighbours
_LARGE = 0.02  # a share of all rows
_FEW_LABELS = 10


@dataclass(frozen=True, eq=False)
class Sample:
    """The distinct rows of a data set, each with a weight and a fold.

    Equal rows are merged and put in an order that only their content decides. So whole-number
    weights give the very sample that repeated rows give. A row's copies stay in one fold, unless
    fresh data would repeat it too: see `_recurs`.
    """

    rows: Array  # positions in the data
    weights: Floats  # they add up to the effective number of rows
    copies: Floats  # how many independent rows each entry stands for
    places: Array  # among the entries that there are without labels

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, kept: Masks) -> "Sample":
        return Sample(self.rows[kept], self.weights[kept], self.copies[kept], self.places[kept])

    @cached_property
    def folds(self) -> Array:
        return self.places % FOLDS

    @cached_property
    def count(self) -> float:
        """The effective number of rows."""
        return float(self.weights.sum())

    def independent(self, weights: Floats) -> Floats:
        """Scale some weights so that they add up to the effective number of their rows."""
        return weights * float(weights.sum() / (weights**2 / self.copies).sum())

    def mean(self, values: Floats) -> float:
        return float(self.weights @ values) / self.count

    def variance(self, values: Floats) -> float:
        return self.mean((values - self.mean(values)) ** 2)

    def estimate(self, values: Floats) -> tuple[float, float]:
        """Return the weighted mean of one value an entry, and its standard error."""
        mean = self.mean(values)
        spread = (self.weights * (values - mean)) ** 2 / self.copies
        return mean, math.sqrt(spread.sum()) / self.count

    def r2(self, misses: Floats, spread: Floats) -> tuple[float, tuple[float, float]]:
        """Return R² and its 95% interval, from squared residuals and squared deviations."""
        total = self.mean(spread)
        if not total > 0:
            return math.nan, (math.nan, math.nan)
        missed = self.mean(misses) / total
        if missed < 1e-10:  # the rounding of single precision
            return 1.0, (1.0, 1.0)
        _, error = self.estimate((misses - missed * spread) / total)
        # Squared residuals are skewed, so the interval is symmetric in their logarithm.
        factor = math.exp(Z * error / missed)
        return 1 - missed, (1 - missed * factor, 1 - missed / factor)


def deal(
    columns: Sequence[Array], weights: Floats, seed: int, most: int, labels: Array | None = None
) -> Sample:
    """Merge equal rows, and deal at most about `most` distinct ones into folds.

    Rows that differ only in their label stay apart, in the same folds. Labels of many values
    seldom agree by chance, so their usual number of copies, such as days of exposure, counts once.
    """
    rows = np.flatnonzero(weights > 0)
    weights = weights[rows]
    hashes = hashed([column[rows] for column in columns], seed)
    _, first, pattern = np.unique(hashes.sum(axis=0), return_index=True, return_inverse=True)
    repeats = weights if not (weights % 1).any() else np.ones(len(rows))
    mass, seen = np.bincount(pattern, weights), np.bincount(pattern, repeats)
    common = seen >= FOLDS + seen.sum() / 250
    spread = np.zeros(len(seen), bool)
    if seen.max() > 1:
        spread = _recurs(hashes[:, first], seen, common, [own.dtype == object for own in columns])

    kept = common | (np.cumsum(~common) <= most)
    scale = kept * 1.0
    if not kept.all():
        scale[kept & ~common] = mass[~common].sum() / mass[kept & ~common].sum()
    scale *= mass.sum() / ((scale * mass) ** 2 / np.where(spread, seen, 1)).sum()
    pieces = np.where(spread, np.minimum(seen, FOLDS), 1).astype(int) * kept
    first_place = np.cumsum(pieces) - pieces

    label = np.zeros(len(rows), np.intp)
    if labels is not None:
        label = np.unique(labels[rows], axis=0, return_inverse=True)[1].ravel()
    _, first, entry = np.unique(pattern * len(rows) + label, return_index=True, return_inverse=True)
    copies: Array = np.bincount(entry, repeats)
    copies = copies / (np.median(copies) if label.max() >= _FEW_LABELS else 1)
    each = np.repeat(np.arange(len(first)), pieces[pattern[first]])
    piece, pattern = np.arange(len(each)) - np.searchsorted(each, each), pattern[first[each]]
    return Sample(
        rows=rows[first[each]],
        weights=np.bincount(entry, weights)[each] * scale[pattern] / pieces[pattern],
        copies=np.where(spread[pattern], copies[each] / pieces[pattern], 1.0),
        places=first_place[pattern] + piece,
    )


def hashed(columns: Sequence[Array], seed: int) -> Array:
    """Hash each cell, in an array (columns, rows). A row's sum tells it from other rows."""
    salts = np.random.default_rng(seed).integers(2**63, size=len(columns), dtype=np.uint64)
    cells = (np.where(pd.isna(column), 1, hash_array(column)) for column in columns)
    return np.array([hash_array(own ^ salt) for own, salt in zip(cells, salts, strict=True)])


def thinned(keys: Sequence[Array], counts: Floats, most: int) -> tuple[Array, Floats]:
    """Choose at most `most` rows, with whole counts, which stand for all the rows and their counts.

    Rows with equal keys are merged. If too many remain, the draw takes even steps through their
    copies, in the order of the keys. So it does not matter how the copies were listed.
    """
    rows = np.lexsort(keys[::-1])
    rows = rows[counts[rows] > 0]
    starts = np.append(True, np.any([key[rows[1:]] != key[rows[:-1]] for key in keys], axis=0))
    rows, counts = rows[starts], np.add.reduceat(counts[rows], np.flatnonzero(starts))
    if len(rows) > most:
        counts = np.diff(np.round(np.cumsum(counts) / counts.sum() * most), prepend=0)
    order = np.argsort(rows[counts > 0])
    return rows[counts > 0][order], counts[counts > 0][order]


def _recurs(hashes: Array, seen: Array, common: Masks, are_categories: Sequence[bool]) -> Masks:
    """Tell which distinct rows fresh data would hold too. Neighbours differ in one variable.

    Many copies alone do not show it, since weights may count days or people.
    """
    whole, values = hashes.sum(axis=0), np.array([len(pd.unique(own)) for own in hashes])
    lines = (pd.factorize(whole - own)[0] for own in hashes)
    neighbours = sum(np.bincount(line)[line] - 1 for line in lines)
    lists_categories = len(seen) <= FOLDS * (values * are_categories).max()
    is_frequent = seen >= FOLDS * np.median(seen)
    is_dense = neighbours >= _DENSE * (values - 1).sum()
    in_a_crowd = (neighbours > 0) & (is_dense | is_frequent | lists_categories)
    return np.asarray(in_a_crowd | (common & (is_frequent | (seen >= _LARGE * seen.sum()))))

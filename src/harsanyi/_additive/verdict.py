"""How well the best additive model mimics a model on real rows, and what each interaction adds."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from heapq import nlargest
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._additive.bins import Bins, as_column, bins_of, coarse_groups
from harsanyi._additive.losses import Labels
from harsanyi._additive.ridge import Ridge
from harsanyi._additive.sample import FEWEST_ROWS, FOLDS, Sample, Z, deal
from harsanyi._core.keys import Concept
from harsanyi._core.lattice import Array, Floats, Positions

_MOST_ROWS = 40_000
_COMPARED_ROWS = 6000  # for the dependence of two columns; a sample's order is random
_MOST_BINS = 64
_SHRINKAGES = (300.0, 10.0, 0.3)  # in rows
_WORTH_LESS_SHRINKAGE = 0.005  # a fall in the error, below which the next is not tried
_SIDES = {2: (5, 24), 3: (3, 8)}  # of a coarse and a fine table, by order
_NEGLIGIBLE = 2e-4  # of the variance
_STRONGEST = {2: 100, 3: 15}  # by order, the concepts that are measured whatever they can earn
_MOST_LARGER = 20  # concepts of four or more variables, each of which refits all its subsets
_KEPT = 128  # tables, since a pair's serve again in each larger concept
_DEPENDENT = 0.3  # Cramér's V


@dataclass(frozen=True)
class Gain:
    """What a concept adds to the best additive model and to its own subsets, on held-out rows."""

    gain: float  # a share of the score's variance
    se: float
    loss_gain: float  # the fall in the labels' loss, or NaN without labels
    loss_se: float
    # For a concept that is strong only on combinations which the data lacks: the pairs of
    # variables that depend on each other. Otherwise it is empty.
    dependent: tuple[tuple[int, int], ...]

    @property
    def earns(self) -> bool:
        return self.gain > max(2 * self.se, _NEGLIGIBLE)


@dataclass(frozen=True)
class Verdict:
    """The best additive model's held-out R², which is NaN for too few rows or a constant score."""

    share: float
    interval: tuple[float, float]
    own_share: float  # the R² of the summed own effects
    rows: float  # the effective number
    gains: Mapping[Positions, Gain] = field(default_factory=dict)


def worth_measuring(variances: Mapping[Concept, float], whole: float) -> list[Concept]:
    """Choose the strongest concepts, all that could earn something, and their listed subsets.

    `variances` has that of each concept's dividend, the strongest concept first, and `whole` is
    that of the score. A concept cannot earn more than its variance, but for what others lend it.
    """
    larger = nlargest(
        _MOST_LARGER, (own for own in variances if len(own) > 3), variances.__getitem__
    )
    ranks, chosen = Counter[int](), set()
    for concept, variance in variances.items():
        ranks[len(concept)] += 1
        is_strong = ranks[len(concept)] <= _STRONGEST.get(len(concept), 0)
        if is_strong or (
            variance > _NEGLIGIBLE * whole and (len(concept) <= 3 or concept in larger)
        ):
            chosen |= {concept, *combinations(concept, 2), *combinations(concept, 3)}
    return [concept for concept in variances if concept in chosen]


def assess(
    columns: Sequence[Any],
    scores: Floats,
    own: Array,
    dividends: Mapping[Positions, Array | None] | None = None,
    *,
    weights: Floats | None = None,
    labels: Labels | None = None,
    seed: int = 0,
) -> Verdict:
    """Refit the own effects on real rows, and measure that fit and each interaction's gain.

    Every row is predicted by tables that the other folds fitted, and shrunk as the other folds
    chose. So no figure comes from a row that had a say in it.

    Args:
        columns: each variable's values. Numbers have an order, and anything else is a category.
            An array of several columns is a group.
        scores: the model's score of each row.
        own: (rows, variables), each variable's dividend alone.
        dividends: by the positions of its variables, each candidate interaction's dividend in
            each row, with NaN or None where it was not measured.
        weights: one a row. Whole numbers give what repeated rows give.
        labels: the outcomes, for each interaction's gain in loss.
        seed: deals the rows into folds.
    """
    values = [_as_variable(column, own[:, j]) for j, column in enumerate(columns)]
    sample = deal(
        values or [scores],
        np.ones(len(scores)) if weights is None else np.asarray(weights, np.float64),
        seed,
        _MOST_ROWS,
        None if labels is None else labels.values,
    )
    scores, own = scores[sample.rows].astype(np.float64), own[sample.rows]
    spread = (scores - sample.mean(scores)) ** 2 * (np.ptp(scores) > 0)
    residual = scores - own.sum(axis=1, dtype=np.float64)
    residual -= sample.mean(residual)
    own_share, own_interval = sample.r2(residual**2, spread)
    if round(sample.count) < FEWEST_ROWS or math.isnan(own_share):
        return Verdict(math.nan, (math.nan, math.nan), own_share, sample.count)

    dividends = dividends or {}
    if own_share == 1:
        no_loss = math.nan if labels is None else 0.0
        gains = dict.fromkeys(dividends, Gain(0.0, 0.0, no_loss, no_loss, ()))
        return Verdict(own_share, own_interval, own_share, sample.count, gains)

    binned = _Binned(sample, [column[sample.rows] for column in values], own)
    refitted = _refit(binned, residual)
    share, interval = sample.r2(refitted**2, spread)
    if share < own_share:
        share, interval, refitted = own_share, own_interval, residual
    interactions = _Interactions(
        binned, scores, refitted, dividends, None if labels is None else labels.take(sample.rows)
    )
    gains = {concept: interactions.gain(concept) for concept in dividends}
    return Verdict(share, interval, own_share, sample.count, gains)


def _as_variable(column: Any, own: Array) -> Array:
    """A group of columns is one category a combination, or else is ordered by its own effect."""
    if np.ndim(column) == 1:
        return as_column(column)
    combination = pd.util.hash_pandas_object(pd.DataFrame(column), index=False).to_numpy()
    if len(np.unique(combination)) <= _MOST_BINS:
        return np.asarray(combination.astype(object))
    return as_column(own)


class _Binned:
    """The sample's rows by bin, at any coarseness."""

    def __init__(self, sample: Sample, values: Sequence[Array], own: Array) -> None:
        most = int(np.clip(sample.count / 8, 24, _MOST_BINS))
        self.sample, self.own = sample, own
        self.bins: list[Bins] = [bins_of(column, sample.weights, most) for column in values]
        self.codes = [bins.codes(column) for bins, column in zip(self.bins, values, strict=True)]
        self._coarse: dict[tuple[int, int], Array] = {}
        self._dependence: dict[Positions, float] = {}

    def coarse(self, variable: int, most: int) -> Array:
        if (variable, most) not in self._coarse:
            codes, weights = self.codes[variable], self.sample.weights
            size = self.bins[variable].size
            mass = np.bincount(codes, weights, size)
            effects = np.bincount(codes, weights * self.own[:, variable], size) / (mass + 1e-12)
            groups = coarse_groups(self.bins[variable], mass, effects, most)
            self._coarse[variable, most] = groups[codes]
        return self._coarse[variable, most]

    def cells(self, concept: Positions, side: int) -> Array:
        cells = self.coarse(concept[0], side)
        for variable in concept[1:]:
            cells = cells * (side + 1) + self.coarse(variable, side)  # one more, for missing values
        return cells

    def dependence(self, pair: Positions) -> float:
        """Return Cramér's V of two variables, less what chance gives."""
        if pair not in self._dependence:
            a, b = (self.coarse(variable, 8)[:_COMPARED_ROWS] for variable in pair)
            weights = self.sample.weights[:_COMPARED_ROWS]
            table = np.bincount(a * 9 + b, weights, 9 * 9).reshape(9, 9) / weights.sum()
            table = table[table.any(axis=1)][:, table.any(axis=0)]
            phi2 = (table**2 / np.outer(table.sum(axis=1), table.sum(axis=0))).sum() - 1
            free = (table.shape[0] - 1) * (table.shape[1] - 1)
            chance = (free + 3 * math.sqrt(2 * free)) / weights.sum()
            self._dependence[pair] = math.sqrt(max(phi2 - chance, 0) / max(min(table.shape) - 1, 1))
        return self._dependence[pair]


def _refit(binned: _Binned, residual: Floats) -> Floats:
    """Return what is left of the residual after each fold's additive correction."""
    sample, bins = binned.sample, binned.bins
    ridge = Ridge(binned.codes, [each.size for each in bins], [each.ordered for each in bins])
    held_out = [sample.folds == fold for fold in range(FOLDS)]
    starts: list[Floats | None] = [None] * FOLDS
    candidates, errors = [residual], [np.bincount(sample.folds, sample.weights * residual**2)]
    for shrinkage in _SHRINKAGES:
        left = residual.copy()
        for fold, rows in enumerate(held_out):
            starts[fold] = values = ridge.fit(
                residual, sample.weights * ~rows, shrinkage, starts[fold]
            )
            left[rows] -= ridge.predict(values)[rows]
        candidates.append(left)
        errors.append(np.bincount(sample.folds, sample.weights * left**2))
        if errors[-1].sum() > (1 - _WORTH_LESS_SHRINKAGE) * errors[-2].sum():
            break
    on_other_folds = np.sum(errors, axis=1, keepdims=True) - errors
    chosen = on_other_folds.argmin(axis=0)[sample.folds]
    return np.asarray(np.array(candidates)[chosen, np.arange(len(sample))])


class _Interactions:
    """Fits one interaction at a time to what the best additive model leaves."""

    def __init__(
        self,
        binned: _Binned,
        scores: Floats,
        residual: Floats,
        dividends: Mapping[Positions, Array | None],
        labels: Labels | None,
    ) -> None:
        self._binned, self._sample = binned, binned.sample
        self._scores, self._residual, self._labels = scores, residual, labels
        self._variance = self._sample.variance(scores)
        self._training = self._sample.weights * (self._sample.folds != np.arange(FOLDS)[:, None])
        self._shape, self._table = cache(self._new_shape), lru_cache(_KEPT)(self._new_table)
        self._dividends = {
            tuple(sorted(concept)): np.asarray(effects, np.float64)[self._sample.rows]
            for concept, effects in dividends.items()
            if effects is not None
        }

    def gain(self, concept: Positions) -> Gain:
        """Measure what the concept adds after the additive model and its own smaller sets."""
        concept, before = tuple(sorted(concept)), self._residual
        larger = [s for s in self._dividends if len(s) > 2 and set(s) < set(concept)]
        for subset in [*combinations(concept, 2), *sorted(larger, key=len)]:
            before = before if subset == concept else self._without(subset, before)
        after = self._without(concept, before)
        gain, se = self._sample.estimate((before**2 - after**2) / self._variance)
        loss_gain = loss_se = math.nan
        if self._labels is not None:
            losses = [self._labels.loss(self._scores - left) for left in (before, after)]
            loss_gain, loss_se = self._sample.estimate(losses[0] - losses[1])
        dependent = self._dependent(concept) if self._falls_short(concept, gain + Z * se) else ()
        return Gain(max(gain, 0.0), se, loss_gain, loss_se, dependent)

    def _without(self, concept: Positions, residual: Floats) -> Floats:
        """Take out a multiple of the concept's dividend, and then a coarse and a fine table."""
        shape, prior_slope = self._shape(concept)
        residual = residual - prior_slope * shape
        residual -= self._slope_fit(shape, residual)
        for side in _SIDES.get(len(concept), (2,) * (len(concept) <= 6)):
            residual -= self._table_fit(*self._table(concept, side), residual)
        return residual

    def _new_shape(self, concept: Positions) -> tuple[Floats, float]:
        """Return the dividend less what is additive on real rows, and the multiple to expect.

        Where it was not measured, the product of the own effects stands in.
        """
        shape, weights, prior_slope = self._dividends.get(concept), self._sample.weights, 1.0
        if shape is None or np.isnan(shape).any():
            own = self._binned.own[:, concept].astype(np.float64)
            shape, prior_slope = (own - weights @ own / self._sample.count).prod(axis=1), 0.0
        side = int(np.clip(self._sample.count / 40, 1, 24))
        axes = [self._binned.coarse(variable, side) for variable in concept]
        masses = [np.bincount(axis, weights) + 1e-12 for axis in axes]
        for axis, mass in [*zip(axes, masses, strict=True)] * 2:
            shape = shape - (np.bincount(axis, weights * shape) / mass)[axis]
        return shape, prior_slope

    def _slope_fit(self, shape: Floats, residual: Floats) -> Floats:
        """The multiple that the other folds fit, as far as it exceeds its own noise."""
        product, folds = shape * residual, self._sample.folds
        cross, square, noise = (self._training @ terms for terms in (product, shape**2, product**2))
        trust = np.maximum(cross**2 - 2 * noise, 0) / (cross**2 + 1e-300)
        return np.asarray((trust * cross / (square + 1e-12 * self._variance))[folds] * shape)

    def _new_table(self, concept: Positions, side: int) -> tuple[Array, Floats]:
        """Return each row's place among (folds, cells), and the other folds' weight in each."""
        cells = self._binned.cells(concept, side)
        size = cells.max() + 1
        keys = self._sample.folds * size + cells
        return keys, _in_other_folds(keys, self._sample.weights, size)

    def _table_fit(self, keys: Array, mass: Floats, residual: Floats) -> Floats:
        """Each cell's mean in the other folds, shrunk by how far such means exceed their noise."""
        weighted = self._sample.weights * residual
        sums = _in_other_folds(keys, weighted, mass.shape[1])
        total = mass.sum(axis=1, keepdims=True) + 1e-12
        noise = weighted @ residual / self._sample.count
        between = (sums**2 / (mass + 1e-9)).sum(axis=1, keepdims=True)
        signal = np.maximum(between - noise * (mass > 1e-9).sum(axis=1, keepdims=True), 0) / total
        return np.asarray((sums * signal / (mass * signal + noise + 1e-300)).take(keys))

    def _falls_short(self, concept: Positions, most_gain: float) -> bool:
        """Between independent columns, a concept gains about the variance of its dividend."""
        effects = self._dividends.get(concept)
        if effects is None or not (measured := ~np.isnan(effects)).any():
            return False
        expected = self._sample.where(measured).variance(effects[measured]) / self._variance
        return expected > _NEGLIGIBLE and most_gain < expected / 5

    def _dependent(self, concept: Positions) -> tuple[tuple[int, int], ...]:
        """The dependent pairs within the concept, or else its closest tie to another column."""
        dependence = self._binned.dependence
        pairs = [pair for pair in combinations(concept, 2) if dependence(pair) >= _DEPENDENT]
        others = [j for j in range(len(self._binned.bins)) if j not in concept]
        if not pairs and others:
            closest = max(((i, j) for i in concept for j in others), key=dependence)
            pairs = [closest] * (dependence(closest) >= 2 * _DEPENDENT)
        return tuple(pairs)


def _in_other_folds(keys: Array, values: Floats, cells: int) -> Floats:
    """Add up values by fold and cell, and return for each fold the sums of the others."""
    sums = np.bincount(keys, values, FOLDS * cells).reshape(FOLDS, cells)
    return np.asarray(sums.sum(axis=0) - sums)

"""The fit of a scorecard's tables to real rows, drawn towards the model's own tables.

Mixed rows take some values from one real row and the rest from another. On such rows the best
tables are the model's own partial dependences, so their weight is the shrinkage towards those. They
also fill the cells that the data lacks.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harsanyi._additive import growth
from harsanyi._additive.backfit import Backfit
from harsanyi._additive.bins import Bins
from harsanyi._additive.sample import FOLDS, Sample
from harsanyi._core.lattice import Array, Floats, Masks, Positions

HELD_OUT, _VALIDATION = 0, 1  # folds
FEW_ROWS = 5000
_MIXED_WEIGHTS = (0.25, 0.04, 0.006, 0.001)  # of a mixed row, beside a real one
_ALIKE = 0.75  # the share of mixed rows with like parents
_COMPARED = 256  # rows from which a like parent is picked
_MOST_INTERACTIONS = 30
_EARNS = 5e-4  # of the variance, or half a row's share of it if that is more


@dataclass(frozen=True, eq=False)
class Mixed:
    """Rows that are the sample's entry `own` where `present`, and its entry `other` elsewhere."""

    own: Array
    other: Array
    present: Masks  # (rows, variables)

    def where(self, kept: Masks) -> "Mixed":
        return Mixed(self.own[kept], self.other[kept], self.present[kept])

    def pick(self, variable: int, values: Array) -> Array:
        """Return a variable's values in the mixed rows, from those in the sample."""
        return np.asarray(values[np.where(self.present[:, variable], self.own, self.other)])


def mix(sample: Sample, variables: int, codes: Sequence[Array], seed: int) -> Mixed:
    """Draw mixed rows. Both parents are of one fold, so held-out rows leak into no other.

    Unless rows are few, most take half of their values from each of two parents whose `codes` are
    alike, and so resemble fresh rows. The others take a few values from any row.
    """
    rng, few = np.random.default_rng(seed), sample.count < FEW_ROWS
    wanted = 40_000 if few else int(np.clip(0.7 * round(sample.count), 8000, 16_000))
    count = min(4000 * variables, wanted) // FOLDS
    alike = 0 if few else int(count * _ALIKE)
    # Small whole numbers, so that no rounding decides which row is nearest.
    places = np.array([own * 16 // (own.max() + 2) for own in codes], np.float32)
    places, parents = places.reshape(-1, len(sample)).T, []
    for fold in range(FOLDS):
        rows = np.flatnonzero(sample.folds == fold)
        shares = sample.weights[rows] / sample.weights[rows].sum()
        own, other = rng.choice(rows, (2, count), p=shares)
        pool = other[-_COMPARED:]
        distances = (places[pool] ** 2).sum(axis=1) - 2 * places[own[:alike]] @ places[pool].T
        other[:alike] = pool[np.where(own[:alike, None] == pool, np.inf, distances).argmin(axis=1)]
        parents.append((own, other))
    own, other = np.hstack(parents)
    chances = rng.uniform(0, 0.5 if few else 0.15, (len(own), 1))
    chances[np.arange(len(own)) % count < alike] = 0.5
    present = rng.random((len(own), variables), np.float32) >= chances
    present[np.arange(len(own)), rng.integers(max(variables, 1), size=len(own))] = False
    return Mixed(own, other, present)


class Training:
    """A sample's rows, followed by mixed ones, with the model's scores of both.

    `stakes` says how much a miss counts in each row, besides the row's weight.
    """

    def __init__(
        self,
        sample: Sample,
        mixed: Mixed,
        bins: Sequence[Bins],
        codes: Sequence[Array],
        scores: Floats,
        stakes: Floats,
    ) -> None:
        self._sample, self._bins, self._codes, self._scores = sample, bins, codes, scores
        self._real = np.arange(scores.shape[1]) < len(sample)
        self._folds = np.append(sample.folds, sample.folds[mixed.own])
        self._stakes, self._mixed_weight = stakes, _MIXED_WEIGHTS[0]

    def fit(
        self, size: int | None, max_order: int, max_cells: int
    ) -> tuple[list[tuple[Positions, Floats]], Backfit]:
        """Choose and fit the tables without the held-out fold, and then refit them with it.

        Returns the sample's residuals after each table of the first fit, which start with those of
        the intercept alone, and the second fit.
        """
        seen = self._folds != HELD_OUT
        fit = Backfit(
            self._bins, self._codes, self._scores, self._weights(seen), self._sample.count
        )
        growth.fit_additive(fit)
        self._mixed_weight = self._cross_validated(fit)

        choosing = seen & (self._folds != _VALIDATION) if size is None else seen
        fit = fit.reweighted(self._weights(choosing))
        growth.regrid(fit)
        fit.converge(0.01)
        if size is None:
            fit = growth.add_interactions(fit, _MOST_INTERACTIONS, max_order, self._earns)
        else:
            fit = growth.add_interactions(fit, size, max_order, None)

        fit = fit.reweighted(self._weights(seen))
        growth.settle(fit, max_cells)
        path = [(c, step.residual.T[self._real]) for c, step in growth.refit_in_order(fit)]
        fit = fit.reweighted(self._weights(np.ones_like(seen)))
        growth.settle(fit, max_cells)
        fit.converge(2e-4)
        return path, fit

    def _rows(self, mixed_weight: float) -> Sample:
        sample, count = self._sample, len(self._real) - len(self._sample)
        weights = np.append(sample.weights, np.full(count, mixed_weight))
        copies = np.append(sample.copies, np.ones(count))
        return Sample(np.arange(len(weights)), weights, copies, self._folds)

    def _weights(self, kept: Masks, mixed_weight: float | None = None) -> Floats:
        """Weigh some rows so that their sum is their effective number."""
        rows = self._rows(mixed_weight or self._mixed_weight)
        return rows.independent(rows.weights * self._stakes) * kept

    def _cross_validated(self, fit: Backfit) -> float:
        """Choose the highest weight of mixed rows that real rows do not clearly speak against."""
        folds = range(_VALIDATION, FOLDS if self._sample.count < FEW_ROWS else _VALIDATION + 1)
        tested = self._real & np.isin(self._folds, folds)
        judge, errors = self._rows(0).where(tested), []
        for weight in _MIXED_WEIGHTS:
            misses = np.zeros(len(tested))
            for fold in folds:
                kept = (self._folds != HELD_OUT) & (self._folds != fold)
                trial = fit.reweighted(self._weights(kept, weight))
                trial.converge(0.005)
                misses += trial.misses * (self._folds == fold)
            errors.append(misses[tested])
            if len(errors) > 1:
                gain, se = judge.estimate(errors[-2] - errors[-1])
                if gain < max(se, 0.02 * judge.mean(errors[-2])):
                    return _MIXED_WEIGHTS[len(errors) - 2]
        return _MIXED_WEIGHTS[-1]

    def _earns(self, falls: Floats) -> bool:
        """An interaction must clearly help on the validation rows, and perhaps on the real ones."""
        rows, tested = self._rows(self._mixed_weight), self._folds == _VALIDATION
        least = max(_EARNS, 0.5 / self._sample.count)
        least *= sum(self._sample.variance(row[self._real]) for row in self._scores)
        gain, se = rows.where(tested).estimate(falls[tested])
        real_gain, real_se = rows.where(tested & self._real).estimate(falls[tested & self._real])
        return gain > max(2 * se, least) and real_gain + real_se > least

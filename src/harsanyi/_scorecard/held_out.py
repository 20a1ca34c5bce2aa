"""Measures a scorecard on the rows that chose nothing: its R², its losses and its proxies."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from harsanyi._additive import growth
from harsanyi._additive.backfit import Backfit
from harsanyi._additive.bins import bins_of
from harsanyi._additive.losses import LOSS_NAMES, Labels
from harsanyi._additive.sample import Sample
from harsanyi._core.keys import Concept
from harsanyi._core.lattice import Floats
from harsanyi._scorecard.evidence import Estimate, Evidence, Proxy, Step
from harsanyi._scorecard.fit import HELD_OUT
from harsanyi._scorecard.scored import ScoredData

# The sample's residuals (entries, outputs) after each table, starting with the intercept alone.
Path = Sequence[tuple[Concept, Floats]]

_AUDITED_ROWS = 1500  # on which an excluded variable's effect is measured
_MOST_MISSED = 5
_CERTAIN = 2.5  # standard errors, since several pairs are tried
_NEGLIGIBLE = 1e-3  # of the loss


def measure(
    data: ScoredData, path: Path, labels: Labels | None, excluded: Sequence[int]
) -> Evidence:
    """Gather all that the held-out fold says of the tables that the other folds fitted."""
    held_out = data.sample.folds == HELD_OUT
    judge = data.sample.where(held_out)
    scores = data.scores[:, judge.rows] / data.units[:, None]
    spread = np.sum([(row - judge.mean(row)) ** 2 * (np.ptp(row) > 0) for row in scores], axis=0)
    fits = [judge.r2((left[held_out] ** 2).sum(axis=1), spread) for _, left in path]
    gains = np.diff([0.0, *(r2 for r2, _ in fits[1:])]).tolist()
    are_counts = not (data.weights % 1).any()
    rows = int(data.weights.sum() if are_counts else np.count_nonzero(data.weights))
    evidence = Evidence(
        rows=rows,
        held_out=round(rows * judge.count / data.sample.count),
        r2=fits[-1][0],
        r2_interval=fits[-1][1],
        additive_r2=fits[_additive(path)][0],
        steps=tuple(Step(c, gain) for (c, _), gain in zip(path[1:], gains, strict=True)),
        proxies=_proxies(data, path[-1][1], excluded) if excluded else (),
    )
    return evidence if labels is None else _with_losses(evidence, data, path, labels, excluded)


def _additive(path: Path) -> int:
    """Find the last step before the interactions."""
    return sum(len(concept) == 1 for concept, _ in path)


def _proxies(data: ScoredData, residual: Floats, excluded: Sequence[int]) -> tuple[Proxy, ...]:
    """Regress the residual on the excluded effects. What it lacks of one, the tables hold."""
    audited = data.sample.folds == HELD_OUT
    audited &= np.cumsum(audited) <= _AUDITED_ROWS
    entries, judge = np.flatnonzero(audited), data.sample.where(audited)
    shares = (judge.weights / judge.count)[:, None]

    def centred(values: Floats) -> Floats:
        return np.ravel((values - (shares * values).sum(axis=0)) * np.sqrt(shares))

    effects = np.column_stack(
        [centred(data.total_effect(j, entries) / data.units) for j in excluded]
    )
    variance = (centred(data.scores[:, judge.rows].T / data.units) ** 2).sum()
    sizes = (effects**2).sum(axis=0) / (variance or math.inf)
    lost = np.linalg.lstsq(effects, centred(residual[entries]))[0]
    taken = np.where(sizes > 1e-12, np.clip(1 - lost, 0, 1), np.nan)
    return tuple(map(Proxy, data.names(excluded), sizes.tolist(), taken.tolist()))


def _with_losses(
    evidence: Evidence, data: ScoredData, path: Path, labels: Labels, excluded: Sequence[int]
) -> Evidence:
    sample = data.dealt(labels)
    judge = sample.where(sample.folds == HELD_OUT)
    judged, scores = labels.take(judge.rows), data.scores[:, judge.rows].T
    model = judged.loss(data.scale.for_loss(scores))
    losses = [
        judged.loss(data.scale.for_loss(scores - left[judge.places] * data.units))
        for _, left in path
    ]
    steps = tuple(
        replace(step, loss=judge.estimate(after), loss_gain=judge.estimate(before - after))
        for step, (before, after) in zip(evidence.steps, pairwise(losses), strict=True)
    )
    return replace(
        evidence,
        steps=steps,
        loss_name=LOSS_NAMES[labels.link],
        loss=judge.estimate(losses[-1]),
        model_loss=judge.estimate(model),
        additive_loss=judge.estimate(losses[_additive(path)]),
        missed=_missed(data, sample, labels.take(sample.rows), excluded),
    )


def _missed(
    data: ScoredData, sample: Sample, labels: Labels, excluded: Sequence[int]
) -> tuple[tuple[Concept, Estimate], ...]:
    """Find pairs that lower the model's loss beyond any additive correction.

    Tables are fitted to one Newton step from the model's scores towards the labels, also over
    variables that the model ignores. Two folds judge them, since labels are noisy.
    """
    allowed = [j for j in range(len(data.variables)) if j not in excluded]
    columns = [data.values[j][sample.rows] for j in allowed]
    bins = [bins_of(column, sample.weights, 32) for column in columns]
    codes = [each.codes(column) for each, column in zip(bins, columns, strict=True)]
    scores, held_out = data.scale.for_loss(data.scores[:, sample.rows].T), sample.folds < 2
    step, curvature = labels.newton_step(scores)
    weights = sample.independent(sample.weights * curvature) * ~held_out
    fit = Backfit(bins, codes, step.T, weights, sample.count)
    growth.fit_additive(fit)
    judge, judged = sample.where(held_out), labels.take(held_out)

    def loss(fit: Backfit) -> Floats:
        return judged.loss((scores + step - fit.residual.T)[held_out])

    found, before = [], loss(fit)
    for pair, larger in growth.leading_pairs(fit, _MOST_MISSED):
        gain, se = judge.estimate(before - loss(larger))
        if gain > max(_CERTAIN * se, _NEGLIGIBLE * judge.mean(before)):
            found.append((data.names(allowed[j] for j in pair), (gain, se)))
    return tuple(sorted(found, key=lambda entry: -entry[1][0]))

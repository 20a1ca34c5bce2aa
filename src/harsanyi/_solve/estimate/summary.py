"""A few AND concepts that stand for an estimate, found on masks that the estimate itself labels.

Its results are released numbers, which the closed-form search of `fitting` would change.

An estimate is close to the best guess that its calls allow, so what it misses is uncorrelated
with what a summary leaves out, and the two squared errors add. That keeps R² out of sample.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from harsanyi._core.evidence import r_squared
from harsanyi._core.keys import Term
from harsanyi._core.lattice import Floats, Positions
from harsanyi._core.measured import Measured
from harsanyi._core.result import Kind, Result
from harsanyi._core.terms import Sparse
from harsanyi._solve.estimate import design, sparse, trust
from harsanyi._solve.estimate.terms import Sample

_MASKS = 8192
_READABLE = 50  # the most concepts that a wanted R² may bring
_WEAKEST = 20


@dataclass(frozen=True)
class _Terms:
    """Non-empty concepts, in a unit that makes the largest effect of the estimate 1."""

    sets: list[Positions]
    effects: Floats  # (draws, sets)
    se: Floats

    def mean_on(self, sample: Sample) -> Floats:
        return sample.rebuild(self.sets, self.effects.mean(axis=0))

    def take(self, rows: list[int]) -> "_Terms":
        return _Terms([self.sets[row] for row in rows], self.effects[:, rows], self.se[rows])


def summarize_estimate(estimate: Result, size: int, allowance: float, kind: Kind) -> Result:
    """At most `size` AND concepts, or fewer at a cost of `allowance` in R²."""
    summary = replace(estimate, kind=kind)
    if not estimate.is_summary:
        summary = summary.with_evidence(shapley=estimate.terms.shapley_values())
    return _shortened(summary, size, allowance) if len(summary.terms) else summary


def _shortened(concepts: Result, size: int, allowance: float) -> Result:
    """The same concepts cut down to `size`, or further at a cost of `allowance` in R²."""
    evidence, table = concepts.evidence, concepts.terms.effects
    measured = evidence.measured
    assert measured is not None and measured.se is not None
    n, rng, effects = len(concepts.names), np.random.default_rng(0), np.atleast_2d(table)[:, 1:]
    unit = float(np.abs(effects).max()) or 1.0
    whole = _Terms(
        [concepts.terms.term(row).members for row in range(1, table.shape[-1])],
        effects / unit,
        measured.se[1:] / unit,
    )
    sample = Sample(design.uniform(rng, max(_MASKS, 40 * min(size, 500)), n))
    check = Sample(design.uniform(rng, _MASKS, n))
    variance = evidence.variance / unit / unit
    if evidence.r2 > 0.5:  # the concepts know most of the variance better than a few calls do
        variance = whole.mean_on(check).var() + (1 - evidence.r2) * variance
    if concepts.kind == "pruned":
        few, losses = _pruned(whole, check, size, allowance * variance)
    else:
        noise = (1 - evidence.r2) * variance * sample.count / evidence.calls
        few, losses = _fitted(whole, sample, check, size, allowance * variance, noise)
    few = few.take(np.argsort(-np.abs(few.effects.mean(axis=0)), kind="stable").tolist())

    curve = np.array([evidence.r2 - 1 + r_squared(loss, variance) for loss in losses])
    nearly_full = Sample(design.nearly_full(rng, 1024, n))
    near = unit * math.sqrt(_distance(whole.mean_on(nearly_full), few.mean_on(nearly_full)))
    measured = _less_faithful(measured, concepts, evidence.r2 - float(curve[-1]), near)
    measured = trust.with_confidence(
        measured, unit * few.effects.mean(axis=0), unit * few.se, measured.reliable
    )
    shorter = np.hstack([np.atleast_2d(table)[:, :1], unit * few.effects])
    return replace(
        concepts,
        terms=Sparse.of(n, [*map(Term, few.sets)], shorter if table.ndim == 2 else shorter[0]),
        evidence=replace(evidence, r2=float(curve[-1]), curve=curve, notes=(), measured=measured),
    )


def _fitted(
    whole: _Terms, sample: Sample, check: Sample, size: int, allowance: float, noise: float
) -> tuple[_Terms, list[float]]:
    """Add one concept at a time, with swaps. Also gives each size's error on `check`."""
    gains, total = sample.rebuild(whole.sets, whole.effects), whole.effects.sum(axis=1)
    mean, wanted, losses = gains.mean(axis=0), whole.mean_on(check), list[float]()
    chosen: list[Positions] = []
    while len(chosen) < min(size, len(whole.sets)):
        room = min(size, len(chosen) + (1 if len(chosen) < _READABLE else 25))
        found = sparse.improve(sample, mean, total.mean(), chosen, room)[0]
        effects = sparse.solve(sample.ands(found), mean, total.mean())[0]
        loss = _distance(wanted, check.rebuild(found, effects))
        grown, chosen = len(found) - len(chosen), found
        losses = _ending(losses, len(chosen), loss)
        if loss <= allowance or grown <= 0:
            break
    if len(whole.sets) <= size and losses[-1] > allowance:
        return whole, _ending(losses, len(whole.sets), 0.0)
    effects, spread = sparse.solve(sample.ands(chosen), gains, total)
    return _Terms(chosen, effects, np.sqrt((noise + losses[-1]) * spread)), losses


def _pruned(
    whole: _Terms, sample: Sample, size: int, allowance: float
) -> tuple[_Terms, list[float]]:
    """Delete, of the weakest concepts, the one that leaves the least error; and so on to one."""
    mean, residual = whole.effects.mean(axis=0), np.zeros(sample.count)
    waiting = np.argsort(-np.abs(mean), kind="stable").tolist()
    weakest: dict[int, tuple[Floats, float]] = {}
    deleted, losses = [], []
    while waiting or weakest:
        while waiting and len(weakest) < _WEAKEST:
            row = waiting.pop()
            part = sample.rebuild([whole.sets[row]], mean[[row]])
            weakest[row] = part, float(part @ part)
        costs = {row: 2 * (part @ residual) + square for row, (part, square) in weakest.items()}
        losses.append(float(np.mean(residual**2)))
        deleted.append(min(costs, key=costs.__getitem__))
        residual += weakest.pop(deleted[-1])[0]
    losses = losses[::-1][:size]
    count = next((i + 1 for i, loss in enumerate(losses) if loss <= allowance), len(losses))
    return whole.take(deleted[-count:]), losses[:count]


def _ending(losses: list[float], size: int, loss: float) -> list[float]:
    """Errors for 1 to `size` concepts; sizes that were skipped keep the last known error."""
    return [*(losses + losses[-1:] * size)[: size - 1], loss]


def _distance(first: Floats, second: Floats) -> float:
    return trust.beyond_rounding(float(np.mean((first - second) ** 2)))


def _less_faithful(measured: Measured, source: Result, lost: float, near: float) -> Measured:
    """The figures after losing `lost` in R², and straying `near` on nearly full masks.

    The interval widens by the chance errors of `lost` and of the correlation taken to be zero.
    """
    lost = max(lost, 0.0)
    missed = 1 - source.evidence.r2
    slack = 2 * 1.96 * math.sqrt(lost**2 / _MASKS + lost * missed / source.evidence.calls)
    return replace(
        measured,
        r2_low=measured.r2_low - lost - slack,
        r2_high=measured.r2_high - max(lost - slack, 0.0),
        nearly_full_error=math.hypot(measured.nearly_full_error, near),
        summary=True,
    )

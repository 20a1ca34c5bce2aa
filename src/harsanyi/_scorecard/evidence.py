"""What held-out rows say of a scorecard: its R², its losses, and what it and the model miss."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harsanyi._additive import growth
from harsanyi._additive.backfit import Backfit
from harsanyi._additive.bins import Bins
from harsanyi._additive.losses import Labels
from harsanyi._additive.sample import Sample
from harsanyi._core.lattice import Array, Floats, Masks, Positions

Concept = tuple[str, ...]
Estimate = tuple[float, float]  # a mean and its standard error

_MOST_MISSED = 5
_CERTAIN = 2.5  # standard errors, since several candidates are tried


@dataclass(frozen=True)
class Step:
    """What one more table does on held-out rows, when those before it are refitted with it."""

    concept: Concept
    gain: float  # a share of the variance of the model's score
    loss: Estimate | None = None
    loss_gain: Estimate | None = None


@dataclass(frozen=True)
class Proxy:
    """What became of the effect of a variable that was left out."""

    variable: str
    effect: float  # its share of the variance of the model's score
    taken_over: float  # the share of that effect which the scorecard still holds


@dataclass(frozen=True)
class Evidence:
    """All that is measured on held-out rows. The losses need labels."""

    rows: int  # that the model could score
    held_out: int
    r2: float
    r2_interval: tuple[float, float]
    additive_r2: float
    steps: tuple[Step, ...]
    loss_name: str = ""
    model_loss: Estimate | None = None
    additive_loss: Estimate | None = None
    excess_loss: Estimate | None = None  # the scorecard's less the model's
    missed: tuple[tuple[Concept, Estimate], ...] = ()  # with their gains in loss
    proxies: tuple[Proxy, ...] = ()


def missed_pairs(
    bins: Sequence[Bins],
    codes: Sequence[Array],
    scores: Floats,
    labels: Labels,
    sample: Sample,
    held_out: Masks,
) -> list[tuple[Positions, Estimate]]:
    """Find pairs that lower the model's loss beyond any additive correction, on held-out rows.

    Tables are fitted to one Newton step from the model's scores towards the labels.
    """
    step, curvature = labels.newton_step(scores)
    weights = sample.weights * curvature / sample.mean(curvature) * ~held_out
    fit = Backfit(bins, codes, step.T, weights)
    growth.fit_additive(fit)
    judge, judged = sample.where(held_out), labels.take(held_out)

    def loss(fit: Backfit) -> Floats:
        return judged.loss((scores + step - fit.residual.T)[held_out])

    found = []
    for pair, larger in growth.leading_pairs(fit, _MOST_MISSED):
        gain, se = judge.estimate(loss(fit) - loss(larger))
        if gain > max(_CERTAIN * se, 1e-3 * judge.mean(loss(fit))):
            found.append((pair, (gain, se)))
    return sorted(found, key=lambda entry: -entry[1][0])


def proxies(
    names: Sequence[str], effects: Floats, residual: Floats, scores: Floats, sample: Sample
) -> tuple[Proxy, ...]:
    """Measure how much of each excluded variable's effect is not in the scorecard's residual.

    `effects` has shape (variables, rows, outputs), and the other two (rows, outputs).
    """
    shares = (sample.weights / sample.count)[:, None]

    def centred(values: Floats) -> Floats:
        return np.ravel((values - (shares * values).sum(axis=0)) * np.sqrt(shares))

    design, variance = np.column_stack([centred(each) for each in effects]), centred(scores) ** 2
    sizes = (design**2).sum(axis=0) / (variance.sum() or math.inf)
    lost = np.linalg.lstsq(design, centred(residual))[0]
    taken = np.where(sizes > 1e-12, np.clip(1 - lost, 0, 1), np.nan)
    return tuple(map(Proxy, names, sizes.tolist(), taken.tolist()))

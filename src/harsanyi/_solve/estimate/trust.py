"""How well concepts predict masks that they have not seen, and how sure each effect is."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, stdtrit

from harsanyi._core.fidelity import Fidelity, r_squared
from harsanyi._core.lattice import Floats, Positions
from harsanyi._solve import sampling
from harsanyi._solve.estimate.calls import Calls


@dataclass(frozen=True)
class Fit:
    """Concepts and how well they predict, in the unit of `Calls.gains`."""

    sets: list[Positions]  # without the empty one
    effects: Floats  # (draws, sets)
    se: Floats
    errors: Floats  # on each call, when it is held out
    r2: tuple[float, float, float]  # with the two ends of its interval
    variance: float  # of the game, over uniform masks
    nearly_full_loss: float = 0.0  # mean squared error to add to the held-out one there


def beyond_rounding(error: float) -> float:
    """A mean squared error in values of size 1, or 0 if float64 alone could cause it."""
    return error if error > 1e-24 else 0.0


def r2_interval(
    errors: Floats, values: Floats, added: float, folds: int
) -> tuple[float, float, float]:
    """R² and a 95% interval, from held-out `errors` and a further mean squared error `added`.

    The interval is the delta method's for log(error / variance). Each fold learns from fewer
    masks than the result does, so the upper end allows for error falling as 1 / calls.
    """
    squares, deviations = errors**2, (values - values.mean()) ** 2
    error, variance = float(squares.mean()), float(values.var(ddof=1))
    if not beyond_rounding(error + added):
        return 1.0, 1.0, 1.0
    if error == 0 or variance == 0:
        return (r_squared(error + added, variance),) * 3
    spread = np.std(squares / error - deviations / variance, ddof=1) / math.sqrt(len(errors))
    factor = math.exp(stdtrit(len(errors) - 1, 0.975) * spread)
    r2, low, high = (
        r_squared(error * scale + added, variance)
        for scale in (1, factor, (1 - 1 / folds) / factor)
    )
    return r2, low, high


def covariance(
    first: list[Positions], first_effects: Floats, second: list[Positions], second_effects: Floats
) -> float:
    """Of two sums of concepts, over uniform masks: Σ I(S) I(T) (2^-|S or T| - 2^-|S| 2^-|T|)."""
    shares = [
        [0.5 ** len({*one, *other}) - 0.5 ** (len(one) + len(other)) for other in second]
        for one in first
    ]
    return float(first_effects @ np.reshape(shares, (len(first), len(second))) @ second_effects)


def nearly_full(fit: Fit, calls: Calls) -> tuple[float | None, float | None]:
    """The error on the nearly full masks, if there are any, and the output's spread there."""
    near = sampling.is_nearly_full(calls.masks)
    if near.sum() < 2:
        return None, None
    error = float(np.mean(fit.errors[near] ** 2)) + fit.nearly_full_loss
    spread = float(calls.gains.mean(axis=0)[near].std(ddof=1))
    return calls.unit * math.sqrt(beyond_rounding(error)), calls.unit * spread


def with_confidence(fidelity: Fidelity, effects: Floats, se: Floats) -> Fidelity:
    """Add Φ(|effect| / se) for the non-empty concepts; one half if nothing is reliable."""
    z = np.divide(np.abs(effects), se, out=np.where(effects == 0, 0, np.inf), where=se > 0)
    confidence = ndtr(z) if fidelity.reliable else np.full(len(se), 0.5)
    return replace(fidelity, se=np.append(0.0, se), confidence=np.append(1.0, confidence))

"""Fit concepts to a game's calls, and say how far they can be trusted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, stdtrit

from harsanyi._core import cubes
from harsanyi._core.concepts import Concepts, Measurements
from harsanyi._core.fidelity import Fidelity, r_squared
from harsanyi._core.keys import Term
from harsanyi._core.lattice import Array, Floats, Masks, Positions
from harsanyi._core.terms import Sparse
from harsanyi._solve import sampling
from harsanyi._solve.estimate import prior, rare, readout
from harsanyi._solve.estimate.calls import Calls
from harsanyi._solve.estimate.predictors import CrossValidation, cross_validate
from harsanyi._solve.estimate.sparse import Design, SparseFit, threshold

_MAX_CONCEPTS = 4000  # besides one for each variable
_OF_PRIOR = 380  # concepts under a sparse prior, whose fit is finer than its few calls suggest
_ROUNDING = 1e-6  # of the largest gain: a smaller miss is none
_PROBES = 1024  # masks on which concepts are compared with their predictor


@dataclass(frozen=True)
class Estimate:
    """Concepts and how well they predict, in the unit of `Calls.gains`."""

    sets: list[Positions]  # without the empty one
    effects: Floats  # (draws, sets)
    se: Floats  # how far another seed's effect typically lies from each
    least: Floats  # the least effect with which another seed would list each
    errors: Floats  # on each call, when it is held out
    r2: tuple[float, float, float]  # with the two ends of its interval
    variance: float  # of the game, over uniform masks
    nearly_full_loss: float = 0.0  # mean squared error to add to the held-out one there
    cliff: float = 0.0  # a jump that no rule explains, in the game's unit


def fit(
    calls: Calls,
    gains: Floats,
    seed: int,
    hints: Sequence[Positions] = (),
    columns: Array | None = None,
) -> Estimate:
    """Return the concepts of the predictor that `cross_validate` prefers."""
    found = cross_validate(calls, gains, seed, hints, columns)
    if isinstance(found.predictor, SparseFit):
        return _of_sparse_fit(found.predictor, found, calls, gains)
    return _read_out(found, calls, gains, seed)


def fit_with_rules(calls: Calls, seed: int, suspects: Sequence[Positions]) -> Estimate:
    """Fit a game that may have rare rules, of which probes have isolated the `suspects`."""
    found = rare.survey(calls, suspects)
    cliff = rare.cliff(calls, found)
    if not suspects and not cliff:
        return fit(calls, calls.gains, seed)
    if not cliff and (exact := _exact_fit(found, calls, seed, suspects)):
        return exact
    return _fit_beside(found, calls, seed, cliff)


def as_concepts(
    estimate: Estimate, calls: Calls, names: tuple[str, ...], suspects: tuple[Positions, ...]
) -> Concepts:
    """Make a result of an estimate, in the game's unit."""
    kept, unit = np.flatnonzero(estimate.effects.any(axis=0)), calls.unit
    error, spread = _nearly_full(estimate, calls)
    fidelity = Fidelity(
        variance=estimate.variance * unit * unit,
        r2=estimate.r2[0],
        r2_interval=estimate.r2[1:],
        estimated=True,
        cliff=estimate.cliff,
        nearly_full_error=error,
        nearly_full_sd=spread,
        sample_error=calls.sample_error,
        se=np.append(0.0, unit * estimate.se[kept]),
    )
    margin, se = np.abs(estimate.effects.mean(axis=0)) - estimate.least, estimate.se
    confidence = ndtr(np.divide(margin, se, out=np.full(len(se), np.inf), where=se > 0))[kept]
    confidence = np.minimum(confidence, 1.0 if fidelity.reliable else 0.5)

    table, terms = np.atleast_2d(calls.values), [Term(estimate.sets[row]) for row in kept]
    effects = np.hstack([table[:, :1], unit * estimate.effects[:, kept]])
    return Concepts(
        names=names,
        kind="estimated",
        prediction=float(table[:, 1].mean()),
        calls=calls.spent,
        terms=Sparse.of(calls.n, terms, effects if calls.values.ndim == 2 else effects[0]),
        subject=calls.subject,
        fidelity=replace(fidelity, confidence=np.append(1.0, confidence)),
        measured=Measurements(calls.masks, calls.values, calls.uniform, suspects),
    )


def _of_sparse_fit(few: SparseFit, found: CrossValidation, calls: Calls, gains: Floats) -> Estimate:
    """Add the errors to a few concepts.

    A regression's own standard errors take the sets as given. The jackknife over the folds, each
    of which chose its own sets, also covers that choice.
    """
    errors, values = found.errors, gains.mean(axis=0)[calls.uniform]
    noise = _beyond_rounding(float(max(np.mean(errors[calls.uniform] ** 2), np.mean(errors**2))))
    given = np.sqrt(noise * few.spread)
    folds = [dict(zip(f.sets, f.effects.mean(axis=0), strict=True)) for f in found.folds]
    moves = np.array([[fold.get(members, 0.0) for members in few.sets] for fold in folds])
    moves -= few.effects.mean(axis=0)
    jackknife = np.sqrt((len(folds) - 1) * np.mean(moves**2, axis=0)) * (noise > 0)
    return Estimate(
        few.sets,
        few.effects,
        math.sqrt(2) * np.maximum(given, jackknife),
        threshold(len(errors), calls.n) * given,
        errors,
        _r2_interval(errors[calls.uniform], values, 0.0, len(folds)),
        float(values.var(ddof=1)),
    )


def _read_out(found: CrossValidation, calls: Calls, gains: Floats, seed: int) -> Estimate:
    """Turn a predictor into concepts.

    Concepts differ from it in two ways. They lack its weakest terms, whose energy counts twice
    since ridge regression understates them. And they bend to the ends, which shifts each held-out
    error by a known amount.
    """
    predictor, errors, rng = found.predictor, found.errors, np.random.default_rng([seed, 3])
    masks, values = calls.masks[calls.uniform], gains.mean(axis=0)[calls.uniform]
    error = float(np.mean(errors[calls.uniform] ** 2))
    is_prior = isinstance(predictor, prior.Posterior)
    size = calls.n + (_OF_PRIOR if is_prior else min(2 * len(masks), _MAX_CONCEPTS))
    read = readout.read_out(predictor, gains[:, :2], calls.n, size, 0.01 * error, rng)
    mean = read.effects.mean(axis=0)

    def loss(probes: Masks, effects: Floats) -> float:
        rebuilt = Design(probes).rebuild(read.sets, effects)
        return float(np.mean((predictor(probes).mean(axis=0) - rebuilt) ** 2))

    bent = errors[calls.uniform] - Design(masks).rebuild(read.sets, mean - read.free)
    lacking = 2 * loss(sampling.uniform(rng, _PROBES, calls.n), read.free)
    # The error spreads over the Fourier terms, of which the calls inform about twice their number.
    se = np.sqrt(2 * read.spread[1:] * error / np.clip(len(read.sets), len(masks), 2 * len(masks)))
    return Estimate(
        read.sets[1:],
        read.effects[:, 1:],
        se,
        np.zeros(len(se)),
        errors,
        _r2_interval(bent, values, lacking, len(found.folds)),
        float(values.var(ddof=1)),
        loss(sampling.nearly_full(rng, _PROBES, calls.n), mean),
    )


def _exact_fit(
    found: rare.RuleSurvey, calls: Calls, seed: int, suspects: Sequence[Positions]
) -> Estimate | None:
    """Find a few concepts that predict every held-out call, if the game has such.

    Their rules are not fitted apart: without its largest term, an OR is much harder to find.
    """
    if np.abs(found.misses(calls)).max() > _ROUNDING * calls.unit:
        return None
    estimate = fit(calls, calls.gains, seed, suspects)
    if np.abs(estimate.errors).max() > _ROUNDING:
        return None
    return replace(estimate, variance=_variance(estimate.sets, estimate.effects, calls.n))


def _fit_beside(found: rare.RuleSurvey, calls: Calls, seed: int, cliff: float) -> Estimate:
    """Fit what the rare rules leave, and add them.

    The variance that the settled rules add is computed, since the few uniform masks that meet them
    misjudge it. That of the rest is sampled, with its fit as a control variate, because the two
    may nearly cancel. The variance that other rules may hide lowers the interval of R².
    """
    rules, settled = found.rules, found.rules.take(found.settled)
    gains = calls.gains - Design(calls.masks).rebuild(rules.sets, rules.effects)
    rest = fit(calls, gains, seed)
    cliff, stake = (cliff, found.stake) if cliff else rare.leftover(calls, found, rest.errors)
    alone = _variance(rest.sets, rest.effects, calls.n)
    both = _variance(settled.sets + rest.sets, np.hstack([settled.effects, rest.effects]), calls.n)
    sampled = float((gains.mean(axis=0) - rest.errors)[calls.uniform].var(ddof=1))
    of_rest = rest.variance + max(rest.r2[0], 0.0) * (alone - sampled)
    variance = max(of_rest + both - alone, 0.0)
    r2, low, high = (
        r_squared((1 - figure) * rest.variance + hidden, variance + hidden)
        for figure, hidden in zip(rest.r2, (0.0, stake, 0.0), strict=True)
    )

    sets = [*rest.sets, *(members for members in rules.sets if members not in rest.sets)]
    more, rows = len(sets) - len(rest.sets), [sets.index(members) for members in rules.sets]
    effects = np.pad(rest.effects, [(0, 0), (0, more)])
    se, least = np.pad([rest.se, rest.least], [(0, 0), (0, more)])
    effects[:, rows] += rules.effects
    noise = _beyond_rounding(float(np.mean(rest.errors**2)))
    se[rows] = np.hypot(se[rows], np.sqrt(2 * noise * rules.spread))
    least[rows] = np.where(found.settled, threshold(len(calls.masks), calls.n) * se[rows], np.inf)
    # A rule that is not settled may only repeat the calls that suggested it.
    errors = rest.errors + rules.take(~found.settled).mean_on(calls.masks)
    loss = rest.nearly_full_loss
    return Estimate(sets, effects, se, least, errors, (r2, low, high), variance, loss, cliff)


def _beyond_rounding(error: float) -> float:
    """Return a mean squared error in values of size 1, or 0 if float64 alone could cause it."""
    return error if error > 1e-24 else 0.0


def _r2_interval(
    errors: Floats, values: Floats, added: float, folds: int
) -> tuple[float, float, float]:
    """Return R² and its 95% interval, from held-out `errors` and a further squared error.

    The interval is the delta method's for log(error / variance). Each fold learns from fewer
    masks than the result does, so the upper end allows for error falling as 1 / calls.
    """
    squares, deviations = errors**2, (values - values.mean()) ** 2
    error, variance = float(squares.mean()), float(values.var(ddof=1))
    if not _beyond_rounding(error + added):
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


def _variance(sets: list[Positions], effects: Floats, n: int) -> float:
    """Compute the variance over uniform masks of concepts with the mean of `effects`.

    The indicators of S and T have the covariance (2^|S ∩ T| - 1) / 2^(|S| + |T|).
    """
    bits = cubes.pack_sets(sets, n)
    members, scaled = cubes.incidence(bits, n), effects.mean(axis=0) * 0.5 ** cubes.sizes(bits)
    shared = members @ members.T
    shared.data = 2**shared.data - 1
    return float(scaled @ (shared @ scaled))


def _nearly_full(estimate: Estimate, calls: Calls) -> tuple[float | None, float | None]:
    """Return the error on the nearly full masks, if there are any, and the spread there."""
    near = sampling.is_nearly_full(calls.masks)
    if near.sum() < 2:
        return None, None
    error = float(np.mean(estimate.errors[near] ** 2)) + estimate.nearly_full_loss
    spread = float(calls.gains.mean(axis=0)[near].std(ddof=1))
    return calls.unit * math.sqrt(_beyond_rounding(error)), calls.unit * spread

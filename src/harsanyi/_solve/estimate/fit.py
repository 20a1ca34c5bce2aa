"""Measure a game within a budget, and fit concepts to what was measured."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from harsanyi._core.concepts import Concepts, Measurements
from harsanyi._core.feedback import progress
from harsanyi._core.fidelity import Fidelity, r_squared
from harsanyi._core.game import Game
from harsanyi._core.keys import Term
from harsanyi._core.lattice import Array, Floats, Masks, Positions
from harsanyi._core.terms import Sparse
from harsanyi._solve import sampling
from harsanyi._solve.estimate import hunt, rare, readout, teachers, trust
from harsanyi._solve.estimate.calls import Calls
from harsanyi._solve.estimate.terms import Sample
from harsanyi._solve.estimate.trust import Fit

_MAX_CONCEPTS = 4000  # besides one for each variable
_OF_PRIOR = 380  # concepts under a sparse prior, whose fit is finer than its few calls suggest
_ROUNDING = 1e-6  # of the largest gain: a smaller miss is none
_PROBES = 1024  # masks on which concepts are compared with their teacher


def estimate(game: Game, budget: int, seed: int, earlier: Measurements | None = None) -> Concepts:
    """Concepts from `budget` distinct masks, fewer than 2^n, those of `earlier` among them."""
    spent = 0 if earlier is None or earlier.masks is None else len(earlier.masks)
    with progress(budget - spent, "Evaluating the model", "calls") as advance:
        calls = Calls(game, budget, earlier, advance)
        suspects = hunt.measure(calls, seed, earlier.suspects if earlier else ())
    found = rare.survey(calls, suspects)
    cliff = rare.cliff(calls, found)
    if not suspects and not cliff:
        fit = _fit(calls, calls.gains, seed)
    elif not cliff and (exact := _exact_fit(found, calls, seed, suspects)):
        fit = exact
    else:
        fit, cliff = _fit_beside(found, calls, seed, cliff)
    return _result(game, calls, fit, suspects, cliff)


def _result(
    game: Game, calls: Calls, fit: Fit, suspects: tuple[Positions, ...], cliff: float
) -> Concepts:
    kept = np.flatnonzero(fit.effects.any(axis=0))
    terms = [Term(fit.sets[index]) for index in kept]
    effects, se = calls.unit * fit.effects[:, kept], calls.unit * fit.se[kept]
    error, spread = trust.nearly_full(fit, calls)
    fidelity = Fidelity(
        variance=fit.variance * calls.unit * calls.unit,
        r2=fit.r2[0],
        r2_interval=fit.r2[1:],
        estimated=True,
        cliff=cliff,
        nearly_full_error=error,
        nearly_full_sd=spread,
    )
    fidelity = trust.with_confidence(fidelity, effects.mean(axis=0), se)
    table = np.atleast_2d(calls.values)
    effects = np.hstack([table[:, :1], effects])
    return Concepts(
        names=game.names,
        kind="estimated",
        prediction=float(table[:, 1].mean()),
        calls=calls.budget,
        terms=Sparse.of(calls.n, terms, effects if calls.values.ndim == 2 else effects[0]),
        subject=calls.subject,
        fidelity=fidelity,
        measured=Measurements(calls.masks, calls.values, calls.uniform, suspects),
    )


def _fit(calls: Calls, gains: Floats, seed: int, hints: Sequence[Positions] = ()) -> Fit:
    """The concepts of the teacher that cross-validation prefers."""
    uniform, folds = calls.uniform, teachers.fold_count(calls.budget)
    with progress(folds + 1, "Fitting concepts", "steps") as advance:
        teacher, errors = teachers.cross_validate(calls, gains, seed, advance, hints)
        if not isinstance(teacher, teachers.Few):
            return _read_out(teacher, calls, gains, errors, seed)
    values = gains.mean(axis=0)[uniform]
    noise = float(max(np.mean(errors[uniform] ** 2), np.mean(errors**2)))
    return Fit(
        teacher.sets,
        teacher.effects,
        np.sqrt(trust.beyond_rounding(noise) * teacher.spread),
        errors,
        trust.r2_interval(errors[uniform], values, 0.0, folds),
        float(values.var(ddof=1)),
    )


def _read_out(
    teacher: Callable[[Masks], Array], calls: Calls, gains: Floats, errors: Floats, seed: int
) -> Fit:
    """The teacher as concepts, given its held-out `errors`.

    Concepts differ from the teacher in two ways. They lack its weakest terms, whose energy counts
    twice since ridge regression understates them. And they bend to the ends, which shifts each
    held-out error by a known amount.
    """
    masks, values = calls.masks[calls.uniform], gains.mean(axis=0)[calls.uniform]
    rng = np.random.default_rng([seed, 3])
    error = float(np.mean(errors[calls.uniform] ** 2))
    size = calls.n + (_OF_PRIOR if calls.sparse_prior else min(2 * len(masks), _MAX_CONCEPTS))
    read = readout.read_out(teacher, gains[:, :2], calls.n, size, 0.01 * error, rng)
    mean = read.effects.mean(axis=0)

    def loss(probes: Masks, effects: Floats) -> float:
        rebuilt = Sample(probes).rebuild(read.sets, effects)
        return float(np.mean((teacher(probes).mean(axis=0) - rebuilt) ** 2))

    bent = errors[calls.uniform] - Sample(masks).rebuild(read.sets, mean - read.free)
    lacking = 2 * loss(sampling.uniform(rng, _PROBES, calls.n), read.free)
    return Fit(
        read.sets[1:],
        read.effects[:, 1:],
        np.sqrt(read.spread[1:] * error / max(len(masks), len(read.sets))),
        errors,
        trust.r2_interval(bent, values, lacking, teachers.fold_count(calls.budget)),
        float(values.var(ddof=1)),
        loss(sampling.nearly_full(rng, _PROBES, calls.n), mean),
    )


def _exact_fit(
    found: rare.Survey, calls: Calls, seed: int, suspects: Sequence[Positions]
) -> Fit | None:
    """A few concepts that predict every held-out call, if the game has such.

    Their rules are not fitted apart: without its largest term, an OR is much harder to find.
    """
    if np.abs(found.misses(calls)).max() > _ROUNDING * calls.unit:
        return None
    fit = _fit(calls, calls.gains, seed, suspects)
    if np.abs(fit.errors).max() > _ROUNDING:
        return None
    terms = fit.sets, fit.effects.mean(axis=0)
    return replace(fit, variance=trust.covariance(*terms, *terms))


def _fit_beside(found: rare.Survey, calls: Calls, seed: int, cliff: float) -> tuple[Fit, float]:
    """Fit what the rare rules leave, and add them. Also gives the jump that is left unexplained.

    The variance of the settled rules is computed, since the few uniform masks that meet them
    misjudge it. The variance that other rules may hide lowers the interval of R².
    """
    rules, settled = found.rules, found.rules.take(found.settled)
    rest = _fit(calls, calls.gains - Sample(calls.masks).rebuild(rules.sets, rules.effects), seed)
    cliff, stake = (cliff, found.stake) if cliff else rare.leftover(calls, found, rest.errors)
    ours = settled.sets, settled.effects.mean(axis=0)
    theirs = rest.sets, rest.effects.mean(axis=0)
    added = trust.covariance(*ours, *ours) + 2 * trust.covariance(*ours, *theirs)
    variance = max(rest.variance + added, 0.0)
    r2, low, high = (
        r_squared((1 - figure) * rest.variance + hidden, variance + hidden)
        for figure, hidden in zip(rest.r2, (0.0, stake, 0.0), strict=True)
    )

    sets = [*rest.sets, *(members for members in rules.sets if members not in rest.sets)]
    more, rows = len(sets) - len(rest.sets), [sets.index(members) for members in rules.sets]
    effects, se = np.pad(rest.effects, [(0, 0), (0, more)]), np.pad(rest.se, (0, more))
    effects[:, rows] += rules.effects
    noise = trust.beyond_rounding(float(np.mean(rest.errors**2)))
    se[rows] = np.hypot(se[rows], np.sqrt(noise * rules.spread))
    # A rule that is not settled may only repeat the calls that suggested it.
    errors = rest.errors + rules.take(~found.settled).mean_on(calls.masks)
    return Fit(sets, effects, se, errors, (r2, low, high), variance, rest.nearly_full_loss), cliff

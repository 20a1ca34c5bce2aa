"""Measure a game within a budget, and fit concepts to what was measured."""

from dataclasses import dataclass, replace

import numpy as np

from harsanyi._core.evidence import Evidence
from harsanyi._core.feedback import progress
from harsanyi._core.game import Evaluation, Rules
from harsanyi._core.keys import Term
from harsanyi._core.lattice import Floats, Masks, Positions
from harsanyi._core.measured import Measured
from harsanyi._core.result import Result
from harsanyi._core.terms import Sparse
from harsanyi._methods.estimate import design, readout, teachers, trust
from harsanyi._methods.estimate.terms import Sample

_MAX_CONCEPTS = 4000  # besides one for each variable
_PROBES = 1024  # masks on which concepts are compared with their teacher


@dataclass(frozen=True)
class _Fit:
    sets: list[Positions]  # without the empty one
    effects: Floats  # (draws, sets)
    se: Floats
    errors: Floats  # held out, on the uniform masks
    loss: float = 0.0  # mean squared error to add to the held-out one,
    nearly_full_loss: float = 0.0  # on uniform and on nearly full masks


def estimate(game: Rules, budget: int, seed: int, earlier: Measured | None = None) -> Result:
    """Concepts from `budget` distinct masks, fewer than 2^n, those of `earlier` among them."""
    masks, found, uniform = _measure(game, budget, seed, earlier)
    values = found.values
    table = np.atleast_2d(values)
    unit = float(np.abs(table - table[:, :1]).max()) or 1.0
    gains = (table - table[:, :1]) / unit  # of size 1, whatever the output's scale and offset
    mean, folds = gains.mean(axis=0), teachers.fold_count(budget)

    with progress(folds + 1, "Fitting concepts", "steps") as advance:
        teacher, errors = teachers.cross_validate(masks, gains, uniform, advance)
        if isinstance(teacher, teachers.Few):
            noise = float(max(np.mean(errors[uniform] ** 2), np.mean(errors**2)))
            se = np.sqrt(trust.beyond_rounding(noise) * teacher.spread)
            fit = _Fit(teacher.sets, teacher.effects, se, errors[uniform])
        else:
            fit = _read_out(teacher, gains[:, :2], masks[uniform], errors[uniform], seed)

    r2, low, high = trust.r2_interval(fit.errors, mean[uniform], fit.loss, folds)
    near = design.is_nearly_full(masks)
    measured = Measured(masks, values, uniform, low, high)
    measured = trust.with_nearly_full(
        measured, errors[near], mean[near], fit.nearly_full_loss, unit
    )
    kept = np.flatnonzero(fit.effects.any(axis=0))
    effects = unit * fit.effects[:, kept]
    measured = trust.with_confidence(
        measured, effects.mean(axis=0), unit * fit.se[kept], measured.reliable
    )
    effects = np.hstack([table[:, :1], effects])
    variance = float(mean[uniform].var(ddof=1)) * unit * unit
    terms = [Term(fit.sets[index]) for index in kept]
    return Result(
        game.names,
        "estimated",
        Sparse.of(len(game.names), terms, effects if values.ndim == 2 else effects[0]),
        found.describe(game.subject),
        Evidence(budget, float(table[:, 1].mean()), variance, r2, measured=measured),
    )


def _measure(
    game: Rules, budget: int, seed: int, earlier: Measured | None
) -> tuple[Masks, Evaluation, Masks]:
    """Masks, their values, and which were drawn uniformly. The empty and full mask come first."""
    if earlier is None:
        masks, uniform = design.new_masks(np.zeros((0, len(game.names)), bool), budget, seed)
        return masks, game.evaluate(masks), uniform
    assert earlier.masks is not None and earlier.values is not None and earlier.uniform is not None
    masks, uniform = design.new_masks(earlier.masks, budget - len(earlier.masks), seed)
    found = game.evaluate(masks) if len(masks) else Evaluation(earlier.values[..., :0])
    values = found.values
    if values.shape[:-1] != earlier.values.shape[:-1]:
        raise ValueError(
            f"The game returns shape {values.shape}, but the result to resume holds shape "
            f"{earlier.values.shape}. Resume with the same game and the same draws."
        )
    return (
        np.vstack([earlier.masks, masks]),
        replace(found, values=np.concatenate([earlier.values, values], axis=-1)),
        np.append(earlier.uniform, uniform),
    )


def _read_out(
    teacher: teachers.Blend, ends: Floats, masks: Masks, errors: Floats, seed: int
) -> _Fit:
    """The teacher as concepts, given its held-out `errors` on the uniform `masks`.

    Concepts differ from the teacher in two ways. They lack its weakest terms, whose energy counts
    twice since ridge regression understates them. And they bend to the ends, which shifts each
    held-out error by a known amount.
    """
    (calls, n), rng = masks.shape, np.random.default_rng([seed, 3])
    error, size = float(np.mean(errors**2)), n + min(2 * calls, _MAX_CONCEPTS)
    read = readout.read_out(teacher, ends, n, size, 0.01 * error, rng)
    mean = read.effects.mean(axis=0)

    def loss(probes: Masks, effects: Floats) -> float:
        rebuilt = Sample(probes).rebuild(read.sets, effects)
        return float(np.mean((teacher(probes).mean(axis=0) - rebuilt) ** 2))

    return _Fit(
        read.sets[1:],
        read.effects[:, 1:],
        np.sqrt(read.spread[1:] * error / max(calls, len(read.sets))),
        errors - Sample(masks).rebuild(read.sets, mean - read.free),
        2 * loss(design.uniform(rng, _PROBES, n), read.free),
        loss(design.nearly_full(rng, _PROBES, n), mean),
    )

"""Measure games within a budget, and return their estimated concepts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harsanyi._core import cubes, lattice
from harsanyi._core.concepts import Concepts, Measurements
from harsanyi._core.feedback import as_part, progress
from harsanyi._core.game import Game
from harsanyi._core.lattice import Positions
from harsanyi._core.terms import Sparse
from harsanyi._solve.estimate import fit, rare, sources
from harsanyi._solve.estimate.calls import Calls

_STEPS = 10  # of the progress that one fit makes


def estimate(game: Game, budget: int, seed: int, resume: Concepts | None = None) -> Concepts:
    """Estimate concepts from `budget` distinct masks, those of `resume` among them."""
    kept, earlier = _without_null(game, resume)
    narrow = _restricted(game, kept)
    with progress(
        budget - (resume.calls if resume else 0), "Evaluating the model", "calls"
    ) as step:
        calls = Calls(narrow, budget, earlier, step)
        suspects = rare.measure(calls, seed, earlier.suspects if earlier else ())
    found = fit.as_concepts(
        fit.fit_with_rules(calls, seed, suspects), calls, narrow.names, suspects
    )
    return _widened(found, game, kept, seed, resume)


def estimate_sources(
    games: Sequence[Game],
    budget: int,
    seed: int,
    resume: Concepts | None = None,
    *,
    spend_all: bool,
) -> list[Concepts]:
    """Estimate games in which few variables matter from the same masks, at most `budget` of them.

    Without `spend_all`, calls end when each game's leading variables are settled. `resume` is an
    earlier estimate of the only game.
    """
    kept, earlier = _without_null(games[0], resume)
    narrow = [_restricted(game, kept) for game in games]
    expected = budget if spend_all else min(budget, sources.usual_calls(len(kept), len(games)))
    expected = max(expected - (resume.calls if resume else 0), 0)
    with progress(expected, "Evaluating the model", "calls") as step:
        records = [Calls(narrow[0], budget, earlier, step)]  # whose calls serve the others too
        records += [Calls(game, budget, earlier, lambda _: None) for game in narrow[1:]]
        known = earlier.suspects if earlier else ()
        leading = [sources.LeadingVariables(calls, known) for calls in records]
        sources.measure(records, leading, seed, spend_all=spend_all)
    results = []
    with progress(_STEPS * len(games), "Fitting concepts", "steps") as step:
        for game, calls, variables in zip(games, records, leading, strict=True):
            with as_part(step, _STEPS):
                found = fit.fit(calls, calls.gains, seed, variables.hints, variables.columns)
            if not variables.settled:
                found = replace(found, cliff=rare.cliff(calls, rare.survey(calls, variables.hints)))
            suspects = tuple((variable,) for variable in variables.found)
            result = fit.as_concepts(found, calls, narrow[0].names, suspects)
            results.append(_widened(result, game, kept, seed, resume))
    return results


def _without_null(game: Game, resume: Concepts | None) -> tuple[Positions, Measurements | None]:
    """Return the variables to work on, and the earlier calls in terms of those.

    Earlier masks that differ only in null variables need all variables.
    """
    if resume is None or resume.measured is None:
        return game.live, None
    masks = np.ascontiguousarray(resume.measured.masks[:, game.live])
    if len(cubes.distinct(cubes.pack(masks))[0]) < len(masks):
        return tuple(range(len(game.names))), resume.measured
    return game.live, replace(resume.measured, masks=masks)


def _restricted(game: Game, kept: Positions) -> Game:
    game = game.for_one_job()
    return game if len(kept) == len(game.names) else game.restrict(kept)


def _widened(
    result: Concepts, game: Game, kept: Positions, seed: int, resume: Concepts | None
) -> Concepts:
    """Turn a result about the variables at `kept` into one about all of the game's."""
    n, terms, measured = len(game.names), result.terms, result.measured
    assert isinstance(terms, Sparse) and measured is not None
    sets = cubes.pack(lattice.widened(cubes.unpack(terms.sets, len(kept)), kept, n, False))
    # Uniform masks stay uniform, and the empty one stays empty.
    coins = np.random.default_rng([seed, n]).random((len(measured.masks), n)) < 0.5
    masks = np.where(measured.uniform[:, None], coins, measured.masks.any(axis=1, keepdims=True))
    masks[:, kept] = measured.masks
    if resume is not None:
        errors = [resume.fidelity.sample_error, result.fidelity.sample_error]
        result = result.with_fidelity(sample_error=float(np.max(errors)))
    return replace(
        result,
        names=game.names,
        terms=replace(terms, n=n, sets=sets),
        subject=replace(result.subject, null=tuple(sorted(set(range(n)) - set(kept)))),
        measured=replace(measured, masks=masks),
    )

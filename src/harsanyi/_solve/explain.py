"""Turn a game into its concepts: read from trees, exact, or estimated within a budget."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harsanyi._core import checks
from harsanyi._core.checks import LimitError, Message, Option
from harsanyi._core.concepts import Concepts, check_concepts
from harsanyi._core.feedback import notify, warn
from harsanyi._core.game import Game, check_game
from harsanyi._solve import recheck
from harsanyi._solve.exact import MAX_INPUTS, MAX_VARIABLES, affordable, exact

MAX_ESTIMATED = 500  # variables
MAX_CALLS = 100_000  # that an estimate can use
_FEW_SOURCES = 7  # up to which an answer is exact by default
_MOST_FOR_SOURCES = 1000  # calls, if the leading sources of many sentences do not settle
_GROUPS = (
    "join variables into groups (",
    Option("groups"),
    ', variables="sentences" or larger segments).',
)


def explain(
    game: Game | Concepts,
    *,
    budget: int | None = None,
    seed: int = 0,
    resume: Concepts | None = None,
) -> Concepts:
    """Find the concepts of a game: exactly if all 2^n masks fit the budget, or else by estimate.

    A tree model's concepts are read from its trees, exactly and at any width, unless a `budget`
    below 2^n asks for an estimate.

    Args:
        game: from `tabular`, `text`, `image` or `Game`, with at most 500 variables unless
            its trees are read.
        budget: the most masks to evaluate. By default the result is exact up to 20 variables,
            or 12 for a costly model such as a transformer. Beyond that the budget is 2,000, or
            20 a variable if that is more and the model is not costly, and it is announced.
            Variables that equal their baseline do not count. Under marginal masking, the default
            also keeps the model's inputs to about four million. An answer is exact up to 7
            sources, and beyond that gets calls until its leading sources are settled.
        seed: chooses the masks of an estimate.
        resume: an earlier estimate of the same game, whose calls are used again. They count
            towards `budget`, which is then by default twice their number. Eight are repeated, to
            check that the model is the same.
    """
    game = _as_game(game) if isinstance(game, Concepts) else check_game(game)
    budget, seed = _whole_numbers(budget, seed)
    if resume is not None:
        check_concepts(resume, "Pass an earlier result of explain as resume.")
        recheck.check_same_game(resume, game)
        if resume.exact:
            return resume
    result = _checked(_solve(game, budget, seed, resume), game)
    if not result.fidelity.reliable and (advice := result.fidelity.advice()):
        warn(advice)
    unused = game.unused(result)
    return replace(result, subject=result.subject.without_values(unused)) if unused else result


def explain_together(
    games: Sequence[Game], *, budget: int | None = None, seed: int = 0
) -> list[Concepts]:
    """Explain games of the same sources from one set of masks, and warn of no poor estimate.

    The sentences of an answer are such games, and one model call gives the values of all. `budget`
    and each result's `calls` count the distinct masks.
    """
    budget, seed = _whole_numbers(budget, seed)
    calls = _calls(games[0], budget, 0)
    if calls == 1 << len(games[0].live):
        results = [exact(game, budget or 0) for game in games]
    else:
        from harsanyi._solve.estimate.estimator import estimate_sources

        results = estimate_sources(games, calls, seed, spend_all=budget is not None)
    return [_checked(result, game) for result, game in zip(results, games, strict=True)]


def _whole_numbers(budget: int | None, seed: int) -> tuple[int | None, int]:
    checked = None if budget is None else checks.whole_number("budget", budget)
    return checked, checks.whole_number("seed", seed, 0)


def _solve(game: Game, budget: int | None, seed: int, resume: Concepts | None) -> Concepts:
    """Read, compute or estimate the concepts."""
    masks = 1 << len(game.live)
    wants_all = resume is None if budget is None else budget >= masks
    if wants_all and (read := game.dividends()) is not None:
        return read
    earlier = None if resume is None else recheck.measurements(resume)
    calls = _calls(game, budget, 0 if resume is None else resume.calls)
    if game.inputs > 1:
        _announce_inputs(game, calls)
    if calls == masks:
        return exact(game if earlier is None else recheck.remembering(game, earlier), budget or 0)

    from harsanyi._solve.estimate import estimator  # which needs SciPy

    if not game.sparse_prior:
        return estimator.estimate(game, calls, seed, resume)
    spend_all = budget is not None or resume is not None
    return estimator.estimate_sources([game], calls, seed, resume, spend_all=spend_all)[0]


def _checked(result: Concepts, game: Game) -> Concepts:
    """Let the game compare the finished result's full mask with the user's untouched model."""
    if game.check is not None:
        terms, full = result.terms, np.ones((1, len(result.names)), bool)
        game.check(
            terms.effects.sum(axis=-1, keepdims=True) if terms.lists_all else terms.values(full)
        )
    return result


def _announce_inputs(game: Game, calls: int) -> None:
    cost = game.table_cost() if calls == 1 << len(game.live) else calls * game.inputs
    notify(
        Message(
            f"Averaging {calls:,} masks over {game.subject.rows:,} background rows takes at most "
            f"{cost:,} model inputs. Pass ",
            *(Option("samples"), " for more rows or fewer."),
        )
    )


def _as_game(concepts: Concepts) -> Game:
    """Make the game of the mean effects, about the same subject, in float64."""
    subject = replace(concepts.subject, draws="", precision=2.0**-52, magnitude=0.0)
    return Game(concepts, concepts.names).replace(subject=subject, probed=True)


def _calls(game: Game, budget: int | None, spent: int) -> int:
    """Count the most masks that the result will rest on, from the game and never the clock."""
    if (n := len(game.live)) > MAX_ESTIMATED:
        raise LimitError(f"{n:,} variables are over the limit of {MAX_ESTIMATED}: ", *_GROUPS)
    if budget is None and game.sparse_prior:
        most = min(2 * spent, MAX_CALLS) if spent else min(_MOST_FOR_SOURCES, (1 << n) - 1)
        return 1 << n if n <= _FEW_SOURCES else min(most, 1 << n)
    if budget is None:
        if n <= affordable(game):
            return 1 << n
        usual = 2000 if game.costly else max(2000, 20 * n)
        usual = min(usual, max(MAX_INPUTS // game.inputs, 20 * n + 100))
        calls = min(max(usual, 2 * spent), MAX_CALLS, 1 << n)
        if calls < 1 << n:
            notify(
                Message(
                    f"{n} variables are too many for all 2^{n} masks, so concepts are estimated "
                    f"from {calls:,} model calls. Pass ",
                    *(Option("budget"), " to change that."),
                )
            )
        return calls
    if n <= MAX_VARIABLES and budget >= 1 << n:
        return 1 << n
    if budget < spent:
        raise ValueError(
            f"budget is {budget:,}, but it includes the {spent:,} calls of the result to resume. "
            f"To add {budget:,} calls, pass budget={spent + budget}."
        )
    if budget < (least := min(1 << n, 32 if game.sparse_prior else max(32, n + 2))):
        ample = 128 if game.sparse_prior else 20 * n + 100
        raise LimitError(
            f"A budget of {budget:,} is too small for {n} variables, which need at least {least} "
            f"calls and do far better with {min(1 << n, ample):,}. Raise it, or ",
            *_GROUPS,
        )
    if budget > MAX_CALLS:
        notify(f"An estimate uses at most {MAX_CALLS:,} model calls; the rest are not spent.")
    return min(budget, MAX_CALLS)

"""From a game to its concepts."""

from dataclasses import dataclass, replace

import numpy as np

from harsanyi._core import checks, lattice
from harsanyi._core.checks import LimitError, Message, Option
from harsanyi._core.concepts import Concepts, Measurements, check_concepts, same_data
from harsanyi._core.feedback import notify, quiet, warn
from harsanyi._core.game import Evaluation, Game, check_game
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.subject import Subject
from harsanyi._solve import recheck
from harsanyi._solve.exact import MAX_INPUTS, MAX_VARIABLES, affordable, exact
from harsanyi._solve.live import estimate_live

MAX_ESTIMATED = 500  # variables
MAX_CALLS = 100_000  # that an estimate can use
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
    """The concepts of a game: exact where all 2^n masks fit the budget, otherwise estimated.

    A tree model's concepts are read from its trees, exactly and at any width, unless a `budget`
    below 2^n asks for an estimate.

    Args:
        game: from `tabular`, `text`, `image` or `Game`, with at most 500 variables unless
            its trees are read.
        budget: the most masks to evaluate. By default the result is exact up to 20 variables,
            or 12 for a costly model such as a transformer. Beyond that the budget is 2,000, or
            20 a variable if that is more and the model is not costly, and it is announced.
            Variables that equal their baseline do not count. Under marginal masking, the default
            also keeps the model's inputs to about four million.
        seed: chooses the masks of an estimate.
        resume: an earlier estimate of the same game, whose calls are used again. They count
            towards `budget`, which is then by default twice their number. Eight are repeated, to
            check that the model is the same.
    """
    rules = _as_rules(game) if isinstance(game, Concepts) else check_game(game)
    earlier = None
    if resume is not None:
        earlier = check_concepts(resume, "Pass an earlier result of explain as resume.")
    result = concepts_of(rules, budget, seed, earlier)
    return result


def concepts_of(
    game: Game, budget: int | None = None, seed: int = 0, resume: Concepts | None = None
) -> Concepts:
    n = len(game.live)
    seed = checks.whole_number("seed", seed, 0)
    if budget is not None:
        budget = checks.whole_number("budget", budget)
    wants_all = resume is None if budget is None else budget >= 1 << n
    if resume is not None and _same_game(resume, game).exact:
        return resume
    if wants_all and (read := game.dividends()):
        return read
    earlier = None if resume is None else _measurements(resume)
    calls = _calls(game, budget, 0 if resume is None else resume.calls)
    if game.inputs > 1:
        _announce_inputs(game, calls)
    if calls == 1 << n:
        return exact(_remembering(game, earlier), budget or 0)
    result = estimate_live(game, calls, seed, resume)
    if not result.fidelity.reliable and (advice := result.fidelity.advice()):
        warn(advice)
    return result


def planned_calls(game: Game, budget: int | None) -> int:
    """The masks that `concepts_of` will evaluate, if the game has no shortcut."""
    with quiet():
        return _calls(game, budget, 0)


def _announce_inputs(game: Game, calls: int) -> None:
    cost = game.table_cost() if calls == 1 << len(game.live) else calls * game.inputs
    notify(
        Message(
            f"Averaging {calls:,} masks over {game.subject.rows:,} background rows takes at most "
            f"{cost:,} model inputs. Pass ",
            *(Option("samples"), " for more rows or fewer."),
        )
    )


def _as_rules(concepts: Concepts) -> Game:
    """The game of the mean effects, about the same subject, in float64."""
    subject = replace(check_concepts(concepts).subject, draws="", precision=2.0**-52, magnitude=0.0)
    return Game(concepts, concepts.names).replace(subject=subject, probed=True)


def _calls(game: Game, budget: int | None, spent: int) -> int:
    """How many masks the result will rest on. It depends on the game, never on the clock."""
    if (n := len(game.live)) > MAX_ESTIMATED:
        raise LimitError(f"{n:,} variables are over the limit of {MAX_ESTIMATED}: ", *_GROUPS)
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
    if budget < (least := min(1 << n, max(32, n + 2))):
        raise LimitError(
            f"A budget of {budget:,} is too small for {n} variables, which need at least {least} "
            f"calls and do far better with {min(1 << n, 20 * n + 100):,}. Raise it, or ",
            *_GROUPS,
        )
    if budget > MAX_CALLS:
        notify(f"An estimate uses at most {MAX_CALLS:,} model calls; the rest are not spent.")
    return min(budget, MAX_CALLS)


def _same_game(earlier: Concepts, game: Game) -> Concepts:
    """Refuse a result that is known to explain something else."""
    if earlier.names != game.names:
        raise ValueError(
            f"The result to resume has the variables {checks.listing(earlier.names)}, but the "
            f"game has {checks.listing(game.names)}. Pass the game that it came from."
        )
    if not same_data(_identity(earlier.subject), _identity(game.subject)):
        raise ValueError(
            "The result to resume explains another input, baseline or target than this game. "
            "Pass the game that it came from."
        )
    if found := recheck.disagreement(game, earlier, *_known_values(earlier)):
        raise ValueError(
            f"The result to resume is of a different model: {found}. If the model was trained "
            "again, explain it without resume."
        )
    return earlier


def _known_values(earlier: Concepts) -> tuple[Masks, Floats]:
    """A few masks, and the mean values that the model gave them."""
    if earlier.exact:
        masks = recheck.some_masks(len(earlier.names), 0)
        return masks, earlier(masks)
    measured = _measurements(earlier)
    assert measured.masks is not None and measured.values is not None
    by_size = np.argsort(measured.masks.sum(axis=1), kind="stable")
    picks = by_size[np.linspace(0, len(by_size) - 1, recheck.MASKS).astype(int)]
    return measured.masks[picks], np.atleast_2d(measured.values)[:, picks].mean(axis=0)


def _identity(subject: Subject) -> Subject:
    """A subject without what evaluating the game can change, or a stored one may lack."""
    return replace(subject, notes=(), null=(), precision=0.0, magnitude=0.0)


def _measurements(earlier: Concepts) -> Measurements:
    measured = earlier.measured
    if measured is None:
        raise ValueError(
            f"These {earlier.kind} concepts hold no measured masks, so they cannot be resumed. "
            "Pass an estimate from explain, or leave out resume."
        )
    return measured


def _remembering(game: Game, earlier: Measurements | None) -> Game:
    # A marginal table needs each background row's own scores, and only their means are kept.
    if earlier is None or game.subject.rows:
        return game
    assert earlier.masks is not None and earlier.values is not None
    codes = lattice.to_codes(earlier.masks[:, game.live])
    order = np.argsort(codes)
    return _Remembering(
        names=game.names,
        subject=game.subject,
        batch=game.batch,
        null=game.null,
        game=game.replace(gradual=False) if earlier.values.ndim == 2 else game,
        codes=codes[order],
        values=earlier.values[..., order],
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Remembering(Game):
    """A game that answers from earlier values where it can."""

    game: Game
    codes: Array  # of the masks that are known, in rising order
    values: Floats

    def score(self, masks: Masks) -> Evaluation:
        wanted = lattice.to_codes(masks[:, self.live])
        places = np.searchsorted(self.codes, wanted)  # within bounds: the full mask is known
        values, new = self.values[..., places], self.codes[places] != wanted
        if not new.any():
            return Evaluation(values)
        found = self.game.evaluate(masks[new])
        values[..., new] = found.values
        return replace(found, values=values)

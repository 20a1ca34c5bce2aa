"""From a game to its concepts."""

from harsanyi._core import checks
from harsanyi._core.concepts import Concepts
from harsanyi._core.game import Game
from harsanyi._methods.exact import MAX_VARIABLES, affordable, exact


def explain(game: Game | Concepts, *, budget: int | None = None, seed: int = 0) -> Concepts:
    """The concepts of a game: exact where all 2^n masks fit the budget."""
    if isinstance(game, Concepts):
        game = Game(game, game.names)
    n = len(checks.instance(game, Game, "Make one with tabular, text, image or Game.").names)
    checks.whole_number("seed", seed, 0)
    allowed = 1 << affordable(game) if budget is None else checks.whole_number("budget", budget)
    if n > MAX_VARIABLES or 1 << n > allowed:
        raise ValueError(f"{n} variables need {1 << n:,} model calls. Use groups.")
    return exact(game)

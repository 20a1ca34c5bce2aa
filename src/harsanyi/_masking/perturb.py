"""`perturb`: noise on the input, as a draw axis."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.game import Evaluation, Game
from harsanyi._core.lattice import Masks
from harsanyi._masking.maskers import ArrayMasker
from harsanyi._masking.model_game import ModelGame, movable


def perturb(game: Game, *, sigma: float = 0.05, draws: int = 100, seed: int = 0) -> Game:
    """Make the game of x + ε, with one fixed ε ~ N(0, sigma²) for each draw.

    The noise is in the units of the model's input. The baseline or the background stays where it
    was for the clean input, and categorical columns stay as they are.
    """
    clean, masker = movable(game, "perturb")
    sigma = checks.positive_number("sigma", sigma)
    draws = checks.whole_number("draws", draws)
    seed = checks.whole_number("seed", seed, 0)
    if clean.draws is not None:
        raise ValueError(
            f"The game already has {clean.draws} draws, and a result has one draw axis. "
            "Perturb the game of a predictive model or of the mean network."
        )
    return PerturbedGame(
        names=clean.names,
        subject=replace(clean.subject, draws=f"draws of input noise with sd {sigma:g}", null=()),
        batch=clean.batch,
        costly=clean.costly,
        draws=draws,
        inputs=clean.inputs,
        clean=clean,
        masker=masker,
        sigma=sigma,
        seed=seed,
        members=range(draws),
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PerturbedGame(Game):
    """A game whose draws each add their own noise to the input."""

    clean: ModelGame
    masker: ArrayMasker
    sigma: float
    seed: int
    members: range  # the numbers of its draws

    def score(self, masks: Masks) -> Evaluation:
        parts = [self._noisy(draw).evaluate(masks) for draw in self.members]
        notes = tuple(note for part in parts for note in part.notes)
        return Evaluation(np.array([part.values for part in parts]), notes)

    @property
    def baseline(self) -> Any:
        return self.clean.baseline

    def draw_range(self, start: int, stop: int) -> Game:
        members = self.members[start:stop]
        return self.replace(members=members, draws=len(members))

    def _noisy(self, draw: int) -> ModelGame:
        point = self.masker.point
        noise = np.random.default_rng([self.seed, draw]).normal(0, self.sigma, point.shape)
        return self.clean.moved(point=point + noise * self.masker.movable)

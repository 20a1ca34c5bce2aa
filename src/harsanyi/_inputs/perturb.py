"""Noise on the input, as a draw axis."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.game import Game
from harsanyi._core.lattice import Floats, Masks
from harsanyi._inputs.model_game import ModelGame, movable


def perturb(game: Game, *, sigma: float = 0.05, draws: int = 100, seed: int = 0) -> Game:
    """The game of x + ε, with one fixed ε ~ N(0, sigma²) for each draw.

    The noise is in the units of the model's input. The baseline stays where the clean input put
    it, and categorical columns stay as they are.
    """
    clean, masker = movable(game, "perturb")
    sigma = checks.positive_number("sigma", sigma)
    draws = checks.whole_number("draws", draws)
    seed = checks.whole_number("seed", seed, 0)
    if clean._draws is not None:
        raise ValueError(
            f"The game already has {clean._draws} draws, and a result has one draw axis. "
            "Perturb the game of a predictive model or of the mean network."
        )

    def noisy(draw: int) -> ModelGame:
        noise = np.random.default_rng([seed, draw]).normal(0, sigma, masker.point.shape)
        return clean._with(masker=masker.moved(point=masker.point + noise * masker.movable))

    return _Perturbed(clean, noisy, range(draws), f"draws of input noise with sd {sigma:g}")


class _Perturbed(Game):
    def __init__(
        self, clean: ModelGame, noisy: Callable[[int], ModelGame], members: range, source: str
    ) -> None:
        super().__init__(self._stacked, clean.names)
        self._clean, self._noisy, self._members = clean, noisy, members
        self._subject = replace(clean._subject, draws=source)
        self._batch, self._costly, self._draws = clean._batch, clean._costly, len(members)

    @property
    def baseline(self) -> Any:
        return self._clean.baseline

    def _draw_range(self, start: int, stop: int) -> Game:
        return _Perturbed(self._clean, self._noisy, self._members[start:stop], self._subject.draws)

    def _stacked(self, masks: Masks) -> Floats:
        values = np.empty((len(self._members), len(masks)))
        for row, draw in enumerate(self._members):
            game = self._noisy(draw)
            values[row] = game._scores(masks)
            self._clean._subject = game._subject  # so that later draws do not warn again
        self._subject = replace(self._subject, notes=self._clean._subject.notes)
        return values

"""Record what a game answers, and keep to a budget."""

from collections.abc import Callable

import numpy as np

from harsanyi._core.concepts import Measurements
from harsanyi._core.feedback import as_part
from harsanyi._core.game import Evaluation, Game
from harsanyi._core.lattice import Floats, Masks, Positions
from harsanyi._solve import sampling


class OutOfCallsError(Exception):
    """A new mask was wanted, and the budget is spent."""


class Calls:
    """Masks, their values, and which of them are uniform draws. The two ends come first."""

    def __init__(
        self, game: Game, budget: int, earlier: Measurements | None, advance: Callable[[int], None]
    ) -> None:
        self._advance = advance
        self._game, self.budget, self.n = game, budget, len(game.names)
        self.subject = game.subject  # with what the calls found out
        self.sample_error = 0.0  # the largest, of a mean over some background rows
        self.stepwise = True  # whether the values of separate calls can be put together
        self._wasted = 0  # calls whose values are not kept
        self.masks: Masks = np.zeros((0, self.n), bool)
        self.values: Floats = np.zeros(0)  # (calls,) or (draws, calls)
        self.uniform: Masks = np.zeros(0, bool)
        if earlier is not None:
            self.masks, self.values, self.uniform = earlier.masks, earlier.values, earlier.uniform
        elif not game.probed:
            self.draw(0, leave=budget - 2)
        if self.values.ndim == 2:
            self._game = game.replace(gradual=False)  # which would ask its first masks twice
            if earlier is None and not game.probed:
                self._try_draws()

    @property
    def spent(self) -> int:
        return self._wasted + len(self.masks)

    @property
    def left(self) -> int:
        return self.budget - self.spent

    @property
    def unit(self) -> float:
        """The largest |v(T) - v(∅)|."""
        return float(np.abs(self.values - self.values[..., :1]).max()) or 1.0

    @property
    def gains(self) -> Floats:
        """(v(T) - v(∅)) / unit as (draws, calls): of size 1, whatever the output's scale."""
        return np.atleast_2d(self.values - self.values[..., :1]) / self.unit

    def holding(self, members: Positions) -> Masks:
        """Tell for each call whether all of `members` are present."""
        return np.asarray(self.masks[:, list(members)].all(axis=1))

    def draw(self, seed: int, leave: int = 0) -> None:
        """Go on with the seed's sequence of masks until only `leave` calls are left."""
        if self.left > leave:
            self.add(*sampling.new_masks(self.masks, self.left - leave, seed))

    def ask(self, mask: Masks) -> int:
        """Return the row of one mask, which is evaluated if it is new."""
        known = np.flatnonzero((self.masks == mask).all(axis=1))
        if len(known):
            return int(known[0])
        if not self.left:
            raise OutOfCallsError
        self.add(mask[None], np.zeros(1, bool))
        return len(self.masks) - 1

    def add(self, masks: Masks, uniform: Masks) -> None:
        """Evaluate masks that are new."""
        found = self._evaluate(masks)
        self.subject, values = found.describe(self.subject), found.values
        self.sample_error = float(np.maximum(self.sample_error, found.sample_error))
        if len(self.masks):
            self._check_draws(values)
            values = np.concatenate([self.values, values], axis=-1)
        self.masks = np.vstack([self.masks, masks])
        self.values = values
        self.uniform = np.append(self.uniform, uniform)

    def _evaluate(self, masks: Masks) -> Evaluation:
        with as_part(self._advance, len(masks)):
            return self._game.evaluate(masks)

    def _try_draws(self) -> None:
        """Ask about the ends again. Draws that are made in a call hold for that call only."""
        self._wasted = len(self.masks)
        again = self._evaluate(self.masks).values
        self._check_draws(again)
        if not np.array_equal(again, self.values):
            self.stepwise, self._wasted = False, 2 * self._wasted
            self.masks, self.uniform = self.masks[:0], self.uniform[:0]

    def _check_draws(self, values: Floats) -> None:
        if values.shape[:-1] != self.values.shape[:-1]:
            raise ValueError(
                f"The game returns shape {values.shape}, but its earlier calls have shape "
                f"{self.values.shape}. Use the same game and the same draws throughout, also to "
                "resume."
            )

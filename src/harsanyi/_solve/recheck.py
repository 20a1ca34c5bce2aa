"""A model has no stable hash, so stored work knows it by asking it again."""

import numpy as np

from harsanyi._core.concepts import Concepts
from harsanyi._core.game import Game
from harsanyi._core.lattice import Floats, Masks

MASKS = 8  # that stand for a game
_TOLERANCE = 1e-5  # relative; float32 networks differ by less from one processor to another
_REPEATS = 16  # calls that show how much a model that samples differs from itself


def mean_values(game: Game, masks: Masks) -> Floats:
    return np.asarray(np.atleast_2d(game.evaluate(masks).values).mean(axis=0))


def some_masks(n: int, seed: int) -> Masks:
    """The full mask, the empty one, and a few at random."""
    masks = np.random.default_rng(seed).random((MASKS, n)) < 0.5
    masks[0], masks[1] = True, False
    return masks


def disagreement(game: Game, earlier: Concepts, masks: Masks, values: Floats) -> str | None:
    """How `game` departs from the mean `values` that gave `earlier`, beyond rounding and noise."""
    now = mean_values(game, masks)
    excess = np.abs(now - values) - _rounding(earlier, values)
    if excess.max() > 0:
        twice = np.concatenate([masks, masks[::-1]])
        again = np.array([mean_values(game, twice) for _ in range(_REPEATS)])
        first, second = np.split(again, 2, axis=1)
        excess -= 3 * np.ptp([now, *first, *second[:, ::-1]], axis=0)
    if excess.max() <= 0:
        return None
    at = int(excess.argmax())
    which = "the whole input" if masks[at].all() else "a masked input"
    return f"{which} gave {values[at]:.7g} and now gives {now[at]:.7g}"


def _rounding(earlier: Concepts, values: Floats) -> Floats:
    """How far values can move with the processor or the size of the batch."""
    subject = earlier.subject
    scale = max(np.abs(values).max(), np.sqrt(earlier.fidelity.variance), subject.magnitude)
    reach = np.full(len(values), max(_TOLERANCE, 4 * subject.precision) * scale)
    if subject.unit == "log-odds":
        # Rounding a probability p moves its log-odds by precision / (p (1 - p)), until it clips.
        stretch = 2 + 2 * np.cosh(np.minimum(np.abs(values), 40))
        reach += np.minimum(2 * subject.precision * stretch, 1.0)
    return reach

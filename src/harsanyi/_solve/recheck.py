"""Check that stored work is about the same game, and use its calls again.

A model has no stable hash, so stored work knows it by asking it again.
"""

from dataclasses import replace

import numpy as np

from harsanyi._core import checks, lattice
from harsanyi._core.concepts import Concepts, Measurements, same_data
from harsanyi._core.game import Evaluation, Game
from harsanyi._core.lattice import Floats, Masks
from harsanyi._core.subject import UNUSED, Subject

MASKS = 8  # that stand for a game
_TOLERANCE = 1e-5  # relative; float32 networks differ by less from one processor to another
_REPEATS = 16  # calls that show how much a model that samples differs from itself


def mean_values(game: Game, masks: Masks) -> Floats:
    return np.asarray(np.atleast_2d(game.evaluate(masks).values).mean(axis=0))


def some_masks(n: int, seed: int) -> Masks:
    """Return the full mask, the empty one, and a few at random."""
    masks = np.random.default_rng(seed).random((MASKS, n)) < 0.5
    masks[0], masks[1] = True, False
    return masks


def disagreement(game: Game, earlier: Concepts, masks: Masks, values: Floats) -> str | None:
    """Say how `game` departs from the `values` that gave `earlier`, beyond rounding and noise."""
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
    """Bound how far values can move with the processor or the size of the batch."""
    subject = earlier.subject
    scale = max(np.abs(values).max(), np.sqrt(earlier.fidelity.variance), subject.magnitude)
    reach = np.full(len(values), max(_TOLERANCE, 4 * subject.precision) * scale)
    if subject.unit == "log-odds":
        # Rounding a probability p moves its log-odds by precision / (p (1 - p)), until it clips.
        stretch = 2 + 2 * np.cosh(np.minimum(np.abs(values), 40))
        reach += np.minimum(2 * subject.precision * stretch, 1.0)
    return reach


def check_same_game(earlier: Concepts, game: Game) -> None:
    """Refuse a result that is known to explain something else."""
    if earlier.names != game.names:
        raise ValueError(
            f"The result to resume has the variables {checks.listing(earlier.names)}, but the "
            f"game has {checks.listing(game.names)}. Pass the game that it came from."
        )
    unused = [j for j, value in enumerate(earlier.subject.values) if value == UNUSED]
    if not same_data(_identity(earlier.subject), _identity(game.subject.without_values(unused))):
        raise ValueError(
            "The result to resume explains another input, baseline or target than this game. "
            "Pass the game that it came from."
        )
    if found := disagreement(game, earlier, *_known_values(earlier)):
        raise ValueError(
            f"The result to resume is of a different model: {found}. If the model was trained "
            "again, explain it without resume."
        )


def _known_values(earlier: Concepts) -> tuple[Masks, Floats]:
    """Return a few masks, and the mean values that the model gave them."""
    if earlier.exact:
        masks = some_masks(len(earlier.names), 0)
        return masks, earlier(masks)
    measured = measurements(earlier)
    by_size = np.argsort(measured.masks.sum(axis=1), kind="stable")
    picks = by_size[np.linspace(0, len(by_size) - 1, MASKS).astype(int)]
    return measured.masks[picks], np.atleast_2d(measured.values)[:, picks].mean(axis=0)


def _identity(subject: Subject) -> Subject:
    """Strip a subject of what evaluating the game can change, or a stored one may lack."""
    return replace(subject, notes=(), null=(), precision=0.0, magnitude=0.0)


def measurements(earlier: Concepts) -> Measurements:
    """Return the calls of a result to resume, or refuse it."""
    measured = earlier.measured
    if measured is None:
        raise ValueError(
            f"These {earlier.kind} concepts hold no measured masks, so they cannot be resumed. "
            "Pass an estimate from explain, or leave out resume."
        )
    return measured


def remembering(game: Game, earlier: Measurements) -> Game:
    """Return the same game, which answers from earlier calls where it can."""
    if game.subject.rows:  # a table needs each background row's scores; only their means are kept
        return game
    codes = lattice.to_codes(earlier.masks[:, game.live])
    order = np.argsort(codes)
    codes, known = codes[order], earlier.values[..., order]
    asked = game.replace(gradual=False) if known.ndim == 2 else game

    def answer(masks: Masks) -> Evaluation:
        wanted = lattice.to_codes(masks[:, game.live])
        places = np.searchsorted(codes, wanted)  # within bounds: the full mask is known
        values, new = known[..., places], codes[places] != wanted
        if not new.any():
            return Evaluation(values)
        found = asked.evaluate(masks[new])
        values[..., new] = found.values
        return replace(found, values=values)

    plain = Game(game, game.names, batch_size=game.batch)
    return plain.replace(
        fn=answer, subject=game.subject, null=game.null, probed=True, gradual=False
    )

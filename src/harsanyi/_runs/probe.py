"""Whether the rows in a shard came from the model at hand."""

import numpy as np

from harsanyi._core.checks import listing
from harsanyi._core.concepts import Concepts
from harsanyi._core.game import Game
from harsanyi._runs.shards import Probe
from harsanyi._solve import recheck


def take_probe(game: Game, row: int) -> Probe:
    masks = recheck.some_masks(len(game.names), row)
    bits = tuple("".join("01"[bit] for bit in mask) for mask in masks.tolist())
    return Probe(row, bits, tuple(recheck.mean_values(game, masks).tolist()))


def difference(game: Game, stored: Concepts, probe: Probe | None) -> str | None:
    """How a row's game differs from the one that gave `stored`, if it does.

    Every result holds its prediction and its masked output. A probe adds masks between the two.
    """
    if game.names != stored.names:
        return f"the variables were {listing(stored.names)} and are now {listing(game.names)}"
    before, now = stored.subject, game.subject
    if before.target == before.predicted != now.predicted == now.target and _samples(game):
        return None  # a model that samples can change its mind
    if (before.target, before.unit) != (now.target, now.unit):
        return (
            f"the target was {before.target!r} in {before.unit} and is now {now.target!r} in "
            f"{now.unit}"
        )
    if probe is None:
        masks = np.array([[True], [False]]).repeat(len(game.names), axis=1)
        values = np.array([stored.prediction, stored.masked_output])
    else:
        masks = np.array([[bit == "1" for bit in mask] for mask in probe.masks])
        values = np.array(probe.values)
    return recheck.disagreement(game, stored, masks, values)


def _samples(game: Game) -> bool:
    """Whether the same masks get other values when they are asked again."""
    masks = recheck.some_masks(len(game.names), 0)
    first, second = (recheck.mean_values(game, masks) for _ in range(2))
    return not np.allclose(first, second)

"""A model has no stable hash, so a run knows it by its answers to a few masks."""

from dataclasses import dataclass

import numpy as np

from harsanyi._core.checks import listing
from harsanyi._core.game import Rules
from harsanyi._core.lattice import Floats, Masks
from harsanyi._core.subject import Scalar

_MASKS = 8
_TOLERANCE = 1e-5  # relative; float32 networks differ by less from one processor to another


@dataclass(frozen=True)
class Probe:
    """Field names are keys in stored runs: add fields with defaults, and rename none."""

    row: int
    names: tuple[str, ...]
    target: Scalar
    unit: str
    masks: tuple[str, ...]  # "1" where a variable is present
    values: tuple[float, ...]
    tolerance: float

    def difference(self, game: Rules) -> str | None:
        """How `game` differs from the one probed, if it does."""
        if game.names != self.names:
            return f"the variables were {listing(self.names)} and are now {listing(game.names)}"
        subject = game.subject
        if (subject.target, subject.unit) != (self.target, self.unit):
            return (
                f"row {self.row} was explained for the target {self.target!r} in {self.unit}, "
                f"and now for {subject.target!r} in {subject.unit}"
            )
        now = _values(game, np.array([[bit == "1" for bit in mask] for mask in self.masks]))
        gaps = np.abs(now - self.values)
        if gaps.max() <= self.tolerance:
            return None
        at = int(gaps.argmax())
        return f"a mask of row {self.row} gave {self.values[at]:.7g} and now gives {now[at]:.7g}"


def take_probe(game: Rules, row: int) -> Probe:
    masks = np.random.default_rng(row).random((_MASKS, len(game.names))) < 0.5
    masks[0], masks[1] = True, False
    values, subject = _values(game, masks), game.subject
    scale = max(float(np.abs(values).max()), subject.magnitude)
    tolerance = max(_TOLERANCE, 4 * subject.precision) * scale
    if subject.notes or not game.costly:  # a model that samples must still know itself
        tolerance += 8 * float(np.abs(_values(game, masks) - values).max())
    bits = tuple("".join("01"[bit] for bit in mask) for mask in masks.tolist())
    answers = tuple(values.tolist())
    return Probe(row, game.names, subject.target, subject.unit, bits, answers, tolerance)


def _values(game: Rules, masks: Masks) -> Floats:
    return np.asarray(np.atleast_2d(game.evaluate(masks).values).mean(axis=0))

"""The ICML paper's baseline: each value of the input, moved a step τ towards a centre."""

from dataclasses import dataclass

import numpy as np

from harsanyi._core import checks
from harsanyi._core.lattice import Array, Floats


@dataclass(frozen=True)
class Shift:
    """Its footnote 1 stops at the centre. With `overshoot`, as in its Appendix H, nothing does."""

    tau: float
    overshoot: bool = False

    def moved(self, point: Array, centre: Array, scale: Floats | None) -> Floats:
        """`scale` holds each value's standard deviation. Without it, τ is in the input's units."""
        step = self.tau if scale is None else self.tau * scale
        gap = point.astype(np.float64) - centre
        moved = point - np.sign(gap) * step
        return np.asarray(moved if self.overshoot else np.where(np.abs(gap) > step, moved, centre))

    def text(self, noun: str, centre: str, scale: Floats | None) -> str:
        """Completes "masked variables become ..."."""
        unit = "" if scale is None else " standard deviations"
        return f"each {noun} moved by {self.tau:g}{unit} towards {centre}"


def shift_of(tau: float | None, overshoot: bool) -> Shift | None:
    """The shift that a user's options ask for, if any."""
    if tau is not None:
        return Shift(checks.positive_number("tau", tau), overshoot)
    if overshoot:
        raise ValueError("overshoot applies to the shifted baseline. Pass tau as well.")
    return None

"""How well a set of concepts reproduces the model that it came from."""

import math
from dataclasses import dataclass

from harsanyi._core.lattice import Array, Floats
from harsanyi._core.wording import r2_text

_RELIABLE = 0.1  # R² that an estimate's whole interval must clear
_FAITHFUL = 0.7


@dataclass(frozen=True, eq=False, kw_only=True)
class Fidelity:
    """The errors of some concepts, as a whole and one by one. None means unknown or absent."""

    variance: float  # of the model's output over uniform masks
    r2: float = 1.0  # over those masks
    r2_interval: tuple[float, float] | None = None  # 95%, where R² comes from a sample of masks
    curve: Floats | None = None  # R² with 1, 2, ... concepts, on the way to a summary
    estimated: bool = False  # whether the model was asked about only a sample of masks
    cliff: float = 0.0  # a jump in the output, on rare masks, whose rule an estimate did not find

    # On masks that remove one to three variables, in the game's unit:
    nearly_full_error: float | None = None  # the root mean squared error,
    nearly_full_sd: float | None = None  # and the standard deviation of the model's output

    rounding: float = 0.0  # standard deviation of the rounding error in one value
    noise: Floats | None = None  # by order: the strength that Monte Carlo error alone gives
    # The largest standard error of an effect (in an estimate: of a value) that comes of using a
    # sample of the background's rows. It is 0 if all were used, and NaN if it is unknown.
    sample_error: float = 0.0

    # One entry a concept, the empty one first:
    dividends: Floats | None = None  # the true dividend of a fitted concept; NaN for an OR
    se: Floats | None = None  # the standard error of an estimated effect
    confidence: Floats | None = None  # the chance that an estimated concept is real

    notes: tuple[str, ...] = ()  # reasons for care, beyond the subject's

    @property
    def reliable(self) -> bool:
        """Whether the concepts clearly predict masks that they have not seen."""
        if not self.estimated or self.r2_interval is None:
            return True
        return not (self.r2_interval[0] < _RELIABLE or self.cliff)

    @property
    def nearly_full_r2(self) -> float | None:
        """R² on masks that remove one to three variables."""
        if self.nearly_full_error is None or self.nearly_full_sd is None:
            return None
        if self.nearly_full_error <= 1e-9 * self.nearly_full_sd:
            return 1.0
        return 1 - (self.nearly_full_error / (self.nearly_full_sd or math.nan)) ** 2

    def columns(self) -> dict[str, Array]:
        """Return what is known of each concept, by the name of its column in a frame."""
        known = {"dividend": self.dividends, "se": self.se, "confidence": self.confidence}
        return {name: column for name, column in known.items() if column is not None}

    def sentences(self) -> list[str]:
        """Say what R² alone does not: its interval, and the fit near the full input."""
        lines = []
        low, high = map(r2_text, self.r2_interval or (1, 1))
        if self.estimated:
            lines.append(
                "Estimated from a sample of masks: effects are fitted, and are not exact "
                f"dividends. On unseen masks R² is {low} to {high} (95% interval)."
            )
        elif low != high:
            lines.append(f"R² comes from a sample of masks: it is {low} to {high} (95% interval).")
        near = self.nearly_full_r2
        if near is not None and (self.estimated or near != 1):
            lines.append(
                "With only one to three variables removed, the typical error is "
                f"{self.nearly_full_error:.2g}, where the output varies by "
                f"{self.nearly_full_sd:.2g} (R² {r2_text(near)})."
            )
        return lines

    def advice(self) -> str | None:
        """Say why a whole estimate is poor, and what would mend it."""
        if not self.estimated or self.r2_interval is None:
            return None
        if self.cliff:
            return (
                f"The estimate fails near the full input: the output jumps by {self.cliff:.2g} "
                "under a rule that needs many variables present, and the calls did not settle "
                "which. R² may be far too high. More model calls would help."
            )
        if not self.reliable:
            return (
                "The budget was too small to find anything reliable, or the model's output is "
                "mostly noise. Allow more model calls, or join variables into groups."
            )
        if self.r2_interval[1] < _FAITHFUL:
            return "Much is unexplained. Allow more model calls, or join variables into groups."
        return None


def r_squared(error: float, variance: float) -> float:
    """Return 1 - error / variance. A constant is explained in full, or not at all."""
    if variance > 0:
        return 1.0 - max(error, 0.0) / variance
    return 1.0 if error <= 0 else 0.0

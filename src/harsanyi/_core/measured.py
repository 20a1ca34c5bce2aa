"""What an estimate was made from, and how far it can be trusted."""

import math
from dataclasses import dataclass

from harsanyi._core.lattice import Array, Floats, Masks, Positions

_RELIABLE = 0.1  # R² that the whole interval must clear
_FAITHFUL = 0.7


@dataclass(frozen=True, eq=False)
class Measured:
    """Field names are keys in stored results: add fields with defaults, and rename none."""

    masks: Masks | None = None  # (calls, n); runs drop these two to save space
    values: Floats | None = None  # (calls,) or (draws, calls)
    uniform: Masks | None = None  # (calls,): which masks were drawn uniformly
    r2_low: float = math.nan  # a 95% interval of R² on fresh uniform masks
    r2_high: float = math.nan
    # On masks that remove one to three variables, in the game's unit: the root mean squared
    # error, and the standard deviation of the model's output.
    nearly_full_error: float = math.nan
    nearly_full_sd: float = math.nan
    se: Floats | None = None  # standard error of each effect, the empty concept first
    confidence: Floats | None = None  # the chance that more calls would keep its sign
    summary: bool = False  # whether the concepts are a few that stand for the estimate
    suspects: tuple[Positions, ...] = ()  # sets that probes isolated, for a resumed fit to try
    cliff: float = 0.0  # a jump in the output, on rare masks, whose rule was not found

    @property
    def reliable(self) -> bool:
        """Whether the concepts clearly predict masks that they have not seen."""
        return not (self.r2_low < _RELIABLE or self.cliff)

    @property
    def nearly_full_r2(self) -> float:
        if self.nearly_full_error <= 1e-9 * self.nearly_full_sd:
            return 1.0
        return 1 - (self.nearly_full_error / (self.nearly_full_sd or math.nan)) ** 2

    def lines(self) -> list[str]:
        """Sentences on faithfulness, for printed results and pages."""
        lines = [
            "Estimated from a sample of masks: effects are fitted, and are not exact dividends. "
            f"On unseen masks R² is {_r2(self.r2_low)} to {_r2(self.r2_high)} (95% interval)."
        ]
        if not math.isnan(self.nearly_full_error):
            lines.append(
                "With only one to three variables removed, the typical error is "
                f"{self.nearly_full_error:.2g}, where the output varies by "
                f"{self.nearly_full_sd:.2g} (R² {_r2(self.nearly_full_r2)})."
            )
        if self.summary:
            return lines + ([] if self.reliable else ["These concepts are not reliable."])
        if self.cliff:
            lines.append(
                f"The estimate fails near the full input: the output jumps by {self.cliff:.2g} "
                "under a rule that needs many variables present, and the calls did not settle "
                "which. R² may be far too high. Add calls with resume=."
            )
        elif not self.reliable:
            lines.append(
                "The budget was too small to find anything reliable, or the model's output is "
                "mostly noise. Add calls with resume=, or join variables into groups."
            )
        elif self.r2_high < _FAITHFUL:
            lines.append("Much is unexplained. Add calls with resume=, or group the variables.")
        return lines

    def columns(self) -> dict[str, Array]:
        """Further columns for `to_frame`: one entry a concept, the empty concept first."""
        columns = {"se": self.se, "confidence": self.confidence}
        return {key: column for key, column in columns.items() if column is not None}

    def figures(self) -> dict[str, object]:
        """Further entries for `to_json`."""
        return {
            "r2_interval": [self.r2_low, self.r2_high],
            "nearly_full_r2": self.nearly_full_r2,
            "nearly_full_error": self.nearly_full_error,
            "reliable": self.reliable,
        }


def _r2(r2: float) -> str:
    if math.isnan(r2):
        return "undefined"
    return f"{r2 if r2 > 1 - 1e-9 else min(r2, 0.999):z.3f}"

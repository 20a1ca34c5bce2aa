"""How a set of concepts relates to the model that it came from."""

from dataclasses import dataclass, replace

from harsanyi._core.lattice import Floats
from harsanyi._core.measured import Measured


@dataclass(frozen=True, eq=False)
class Profile:
    """Means over the concepts of each order from 1 to n, taken from a complete table."""

    strength: Floats
    variance: Floats | None = None
    stability: Floats | None = None


@dataclass(frozen=True, eq=False)
class Evidence:
    """Field names are keys in stored results: add fields with defaults, and rename none."""

    calls: int
    prediction: float  # v(N), the mean where there are draws
    variance: float  # of v over uniform masks
    r2: float = 1.0
    rounding: float = 0.0  # standard deviation of the rounding error in one v(T)
    notes: tuple[str, ...] = ()  # reasons for care, beyond the subject's
    noise: Floats | None = None  # by order: the strength that Monte Carlo error alone gives
    profile: Profile | None = None  # a summary's copy of its table's profile
    dividends: Floats | None = None  # the true dividend of each fitted concept; NaN for an OR
    curve: Floats | None = None  # R² with 1, 2, ... concepts, on the way to a summary
    table: Floats | None = None  # a summary's copy of v on all masks, where that is small
    without_each: Floats | None = None  # or else of v, or its estimate, with one variable masked
    measured: Measured | None = None
    shapley: Floats | None = None  # a summary's copy of the Shapley values of all concepts
    # The largest standard error of an effect (in an estimate: of a value) that comes of using a
    # sample of the background's rows. It is 0 if all were used, and NaN if it is unknown.
    sample_error: float = 0.0
    # Of a wide exact result's summary: R² on masks that remove one to three variables,
    nearly_full_r2: float | None = None
    nearly_full_error: float | None = None  # the root mean squared error there,
    r2_interval: tuple[float, float] | None = None  # and the 95% interval of a sampled R²

    def of_wide_exact(self) -> "Evidence":
        """With the figures of an estimate that misses nothing."""
        return replace(self, r2_interval=(1.0, 1.0), nearly_full_r2=1.0, nearly_full_error=0.0)

    @property
    def is_wide_exact(self) -> bool:
        """Whether it is of an exact result, or its summary, at a width that is else estimated."""
        return self.nearly_full_error is not None

    def figures(self) -> dict[str, object]:
        """What is known of faithfulness beyond `r2`, for `to_json`."""
        if self.measured is not None:
            return self.measured.figures()
        known = {
            "r2_interval": self.r2_interval,
            "nearly_full_r2": self.nearly_full_r2,
            "nearly_full_error": self.nearly_full_error,
            "reliable": self.is_wide_exact or None,
        }
        return {key: figure for key, figure in known.items() if figure is not None}


def r_squared(error: float, variance: float) -> float:
    """1 - error / variance. A constant is explained in full, or not at all."""
    if variance > 0:
        return 1.0 - max(error, 0.0) / variance
    return 1.0 if error <= 0 else 0.0

"""Strength by order for each input, and the ratio of two networks' strengths."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from harsanyi._core.lattice import Floats

__all__ = ["Interval", "Profiles", "Ratio", "ratio_interval"]

# The most that Monte Carlo error may add to each side of a ratio's interval, as a share of the
# stronger network's strength.
_TOLERANCE = 0.05


class Interval(NamedTuple):
    """An estimate with its 95% limits."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Profiles:
    """Arrays (inputs, orders), with NaN for the orders that an input lacks.

    The model is "exact" (an ordinary network, or the mean of an ensemble's members), a "sample"
    (the mean of some draws), or the "limit" of ever more draws, which a sample stands in for.
    """

    strength: Floats
    noise: Floats | None = None  # the strength that Monte Carlo error would give
    model: Literal["exact", "sample", "limit"] = "exact"
    further: Floats = field(default_factory=lambda: np.zeros(0))  # `high` on other inputs
    most_noise: Floats | None = None  # an estimate that errs high, where `noise` errs low

    @classmethod
    def of(cls, frames: Sequence[pd.DataFrame]) -> Profiles:
        """From one `by_order` frame for each input."""

        def stacked(column: str) -> Floats:
            return np.asarray(pd.DataFrame([frame[column] for frame in frames]), np.float64)

        return cls(stacked("strength"), stacked("noise") if "noise" in frames[0] else None)

    def frame(self) -> pd.DataFrame:
        strength = pd.DataFrame(self.strength)
        frame = pd.DataFrame({"strength": strength.mean(), "strength_se": strength.sem()})
        if self.noise is not None:
            frame["noise"] = pd.DataFrame(self.noise).mean()
        if self.model == "limit":
            frame["corrected"] = (frame["strength"] ** 2 - frame["noise"] ** 2).clip(lower=0) ** 0.5
        return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="order"))

    @property
    def high(self) -> Floats:
        """For each input, the mean |effect| of all concepts above order n / 2."""
        return _high(self.strength)

    @property
    def negligible(self) -> bool:
        """Whether the high orders are too weak to compare: a thousandth of order 1."""
        return bool(self.high.mean() < self.strength[:, 0].mean() / 1000)

    @property
    def signal_share(self) -> Interval:
        """The part of the high orders' strength that is no noise. The two add in squares."""
        if self.model == "exact":
            return Interval(1.0, 1.0, 1.0)
        if self.noise is None:
            return Interval(0.0, 0.0, 1.0)
        noise = ratio_interval(_high(self.noise), self.high)
        if math.isnan(noise.value):
            return Interval(1.0, 1.0, 1.0)
        most = noise.high
        if self.most_noise is not None:
            most = max(most, ratio_interval(_high(self.most_noise), self.high).high)
        shares = (noise.value, most, noise.low)
        return Interval(*(math.sqrt(max(1 - share**2, 0.0)) for share in shares))


@dataclass(frozen=True)
class Ratio:
    """The high orders of one model against those of another, on the same inputs."""

    top: Profiles
    bottom: Profiles

    @property
    def measured(self) -> Interval:
        """With the noise left in."""
        return ratio_interval(self.top.high, self.bottom.high, self.bottom.further)

    @property
    def interval(self) -> Interval:
        """For a limit, without the noise. Multiplying the limits errs on the wide side."""
        if self.top.model != "limit":
            return self.measured
        return Interval(*(a * b for a, b in zip(self.measured, self.top.signal_share, strict=True)))

    @property
    def verdict(self) -> str:
        """Noise only adds strength, so it must not be what makes either side the stronger."""
        _, low, high = self.interval
        if self.top.negligible and self.bottom.negligible:
            return "unclear"
        if high < self.bottom.signal_share.value:
            return "weaker"
        own = 1.0 if self.top.model == "limit" else self.top.signal_share.value
        return "stronger" if low * own > 1 else "unclear"

    @property
    def is_open(self) -> bool:
        """Whether it is the top's noise that stands before a verdict."""
        measured, share = self.measured, self.top.signal_share.value
        would_decide = measured.high * share < 1 or measured.low * share > 1
        return would_decide and self.verdict == "unclear" and not self.top.negligible

    @property
    def is_wide(self) -> bool:
        """Whether the top's noise widens the interval by more than is tolerated."""
        share = self.top.signal_share
        reach = self.measured.value * (share.high - share.low) / 2
        return reach > _TOLERANCE * max(self.interval.value, 1) and not self.top.negligible


def _high(values: Floats) -> Floats:
    means = []
    for row in values:
        n = int(np.isfinite(row).sum())
        counts = special.comb(n, np.arange(n // 2 + 1, n + 1))
        means.append(row[n // 2 : n] @ counts / counts.sum())
    return np.array(means)


def ratio_interval(top: Floats, bottom: Floats, further: Floats | None = None) -> Interval:
    """mean(top) / mean(bottom) for paired inputs, and a 95% t interval on its logarithm.

    `further` holds the bottom on other inputs. They pin its mean, and correct the top's by as much
    as the two move together: the regression estimator of two-phase sampling.
    """
    if not (top.mean() > 0 and bottom.mean() > 0):
        return Interval(math.nan, math.nan, math.nan)
    count, ratio = len(top), float(top.mean() / bottom.mean())
    own, other = top / top.mean(), bottom / bottom.mean()
    variance, freedom = (own - other).var(ddof=1) / count, count - 1
    if further is not None and len(further) and count > 3 and other.var() > 0:
        slope = float(np.clip(np.cov(own, other)[0, 1] / other.var(ddof=1), 0, 1))
        everywhere = np.concatenate([bottom, further])
        ratio *= float(bottom.mean() / everywhere.mean()) ** (1 - slope)
        variance = (own - slope * other).var(ddof=2) / count
        variance += (1 - slope) ** 2 * (everywhere / everywhere.mean()).var() / len(everywhere)
        freedom -= 1
    reach = math.exp(stats.t.ppf(0.975, freedom) * math.sqrt(variance))
    return Interval(ratio, ratio / reach, ratio * reach)

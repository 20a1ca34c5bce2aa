"""Ratios of two models' concept strength, with intervals over inputs, trainings and draws."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from harsanyi._core.lattice import Floats

_ERROR = 0.05  # the chance that an interval misses
_MARGIN = 1.05  # two models that differ by less are alike, however narrow the interval


class Interval(NamedTuple):
    """An estimate with its limits."""

    value: float
    low: float
    high: float

    def over(self, other: Interval) -> Interval:
        """Divide by another interval, at the widest."""
        with np.errstate(divide="ignore", invalid="ignore"):
            limits = np.divide(self, [other.value, other.high, other.low])
        return Interval(*limits.tolist())

    def times(self, other: Interval) -> Interval:
        """Multiply by another interval, at the widest."""
        return Interval(*(own * factor for own, factor in zip(self, other, strict=True)))

    @property
    def direction(self) -> str:
        """Which side of 1 a ratio is on: "weaker", "stronger" or "unclear"."""
        if self.high < 1 / _MARGIN:
            return "weaker"
        return "stronger" if self.low > _MARGIN else "unclear"


_ONE = Interval(1.0, 1.0, 1.0)


@dataclass(frozen=True)
class Quotient:
    """One mean over inputs divided by another. Both arrays are (trainings, inputs)."""

    numerator: Floats
    denominator: Floats

    @classmethod
    def of(cls, values: Floats) -> Quotient:
        """Make a plain mean."""
        return cls(values, np.ones_like(values))

    @property
    def inputs(self) -> int:
        return int(self.numerator.shape[1])

    @property
    def is_positive(self) -> bool:
        return all((part.mean(1) > 0).all() for part in (self.numerator, self.denominator))

    def first(self, inputs: int) -> Quotient:
        return Quotient(self.numerator[:, :inputs], self.denominator[:, :inputs])

    def logs(self) -> Floats:
        """Compute the logarithm of each training's quotient."""
        return np.asarray(np.log(self.numerator.mean(1) / self.denominator.mean(1)))

    def influence(self) -> Floats:
        """Compute how far each input pulls the mean of `logs`, to first order."""
        above, below = (p / p.mean(1, keepdims=True) for p in (self.numerator, self.denominator))
        return np.asarray((above - below).mean(0))


def ratio_interval(top: Quotient, bottom: Quotient, error: float = _ERROR) -> Interval:
    """Estimate top / bottom, with a t interval on its logarithm.

    The variance adds a part for the inputs, which the sides share, and one for each side that has
    several trainings; the degrees of freedom are Satterthwaite's. Where one side has further
    inputs, they pin its mean, and correct the other's by as much as the two move together: the
    regression estimator of two-phase sampling.
    """
    if top.inputs > bottom.inputs:
        return _ONE.over(ratio_interval(bottom, top, error))
    count, shared = top.inputs, bottom.first(top.inputs)
    if not (top.is_positive and shared.is_positive):
        return Interval(math.nan, math.nan, math.nan)
    own, other, slope, fitted = top.influence(), shared.influence(), 1.0, 1
    if bottom.inputs > count > 3 and other.var() > 0:
        slope, fitted = float(np.clip(np.cov(own, other)[0, 1] / other.var(ddof=1), 0, 1)), 2
    above, below = top.logs(), slope * shared.logs() + (1 - slope) * bottom.logs()
    samples = [(own - slope * other, fitted), ((1 - slope) * bottom.influence(), 1)]
    samples += [(logs, 1) for logs in (above, below) if len(logs) > 1]
    variances = np.array([values.var(ddof=lost) / len(values) for values, lost in samples])
    freedoms = np.array([len(values) - lost for values, lost in samples])
    ratio, reach = math.exp(above.mean() - below.mean()), 1.0
    if (variance := variances.sum()) > 0:
        freedom = 1 / ((variances / variance) ** 2 / freedoms).sum()
        reach = float(np.exp(stats.t.ppf(1 - error / 2, freedom) * math.sqrt(variance)))
    return Interval(ratio, ratio / reach, ratio * reach)


@dataclass(frozen=True)
class Profiles:
    """Strength by order: arrays (trainings, inputs, orders), with NaN where an input has fewer.

    The model is "exact" (an ordinary one, or the mean of an ensemble's members), a "sample" (the
    mean of some draws), or the "limit" of ever more draws, for which a sample stands in.
    """

    strength: Floats
    noise: Floats | None = None  # the strength that Monte Carlo error would give; errs low
    most_noise: Floats | None = None  # the same, erring high
    kind: Literal["exact", "sample", "limit"] = "exact"
    draws: int = 0
    error_share: float = 1.0  # of the 5%, where draws are added in stages that share it

    def to_frame(self, inputs: int) -> pd.DataFrame:
        """Average the first `inputs` by order."""
        strength = pd.DataFrame(self.strength[:, :inputs].mean(0))
        frame = pd.DataFrame({"strength": strength.mean(), "strength_se": strength.sem()})
        if (noise := self.noise if self.kind == "limit" else self.most_noise) is not None:
            frame["noise"] = pd.DataFrame(noise[:, :inputs].mean(0)).mean()
        if self.kind == "limit":
            frame["corrected"] = (frame["strength"] ** 2 - frame["noise"] ** 2).clip(lower=0) ** 0.5
        return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="order"))

    @property
    def first(self) -> Floats:
        """For each training and input, the mean |effect| of order 1."""
        return self.strength[..., 0]

    @cached_property
    def high(self) -> Floats:
        """The same above order n / 2. A trace of order 1 keeps a linear model's from zero."""
        return np.maximum(_above_half(self.strength), self.first * 1e-9)

    @property
    def complexity(self) -> Quotient:
        """The high orders over order 1, which no scaling of the outputs changes."""
        return Quotient(self.high, self.first)

    @property
    def lacks_high_orders(self) -> bool:
        return bool(self.high.mean() <= self.first.mean() / 1e3)

    @property
    def lacks_first_order(self) -> bool:
        return bool(self.first.mean() <= self.high.mean() / 1e5)

    def signal_share(self, error: float = _ERROR) -> Interval:
        """Estimate the part of the high orders that is no noise. The two add in squares."""
        if self.kind == "exact":
            return _ONE
        if self.noise is None or self.most_noise is None:
            return Interval(0.0, 0.0, 1.0)
        unit = Quotient.of(np.ones_like(self.high[:1]))
        least, most = (
            ratio_interval(Quotient(_above_half(noise), self.high), unit, error)
            for noise in (self.noise, self.most_noise)
        )
        if math.isnan(least.value):  # the draws are all alike
            return _ONE
        return Interval(*map(_without, (least.value, max(least.high, most.high), least.low)))

    def correction(self, error: float) -> Interval:
        """Give the factor that takes noise out of the high orders, or for a sample may do so."""
        share = self.signal_share(error)
        return share if self.kind == "limit" else Interval(1.0, share.low, 1.0)

    @property
    def first_correction(self) -> Interval:
        """The same for order 1, where noise is small unless a network has collapsed."""
        if self.kind == "exact" or self.noise is None or not self.first.any():
            return _ONE
        share = _without(min(self.noise[..., 0].mean() / self.first.mean(), 0.99))
        return Interval(share, share, share) if self.kind == "limit" else Interval(1.0, share, 1.0)


@dataclass(frozen=True)
class Ratio:
    """The strength of one model over that of another, on the same inputs."""

    top: Profiles
    bottom: Profiles

    @cached_property
    def absolute(self) -> Interval:
        """The paper's ratio: that of the high orders."""
        measured = self._measured(Quotient.of(self.top.high), Quotient.of(self.bottom.high))
        return measured.times(self._correction)

    @cached_property
    def first(self) -> Interval:
        """The ratio at order 1."""
        measured = self._measured(Quotient.of(self.top.first), Quotient.of(self.bottom.first))
        return measured.times(self._first_correction)

    @cached_property
    def relative(self) -> Interval:
        """The ratio of complexities: of the high orders, each over its own order 1."""
        return self._uncorrected.times(self._correction)

    @property
    def direction(self) -> str:
        return self.relative.direction if self.is_defined else "unclear"

    @property
    def is_defined(self) -> bool:
        """Whether there is an order 1 on both sides, and there are high orders on one."""
        sides = (self.top, self.bottom)
        if all(side.lacks_high_orders for side in sides) or self.top.strength.shape[-1] == 1:
            return False
        return not any(side.lacks_first_order for side in sides)

    @property
    def wants_draws(self) -> bool:
        """Whether only the uncertainty about the noise keeps the direction unclear."""
        if not self.is_defined or self.direction != "unclear":
            return False
        factor = self._correction.value
        settled = self._uncorrected.times(Interval(factor, factor, factor))
        return math.isnan(factor) or settled.direction != "unclear"

    @cached_property
    def _uncorrected(self) -> Interval:
        measured = self._measured(self.top.complexity, self.bottom.complexity)
        return measured.over(self._first_correction)

    @cached_property
    def _correction(self) -> Interval:
        return self.top.correction(self._error).over(self.bottom.correction(self._error))

    @property
    def _first_correction(self) -> Interval:
        return self.top.first_correction.over(self.bottom.first_correction)

    @property
    def _error(self) -> float:
        """The errors of all stages add up to 5%, so it does not matter at which one draws stop."""
        return _ERROR * self.top.error_share * self.bottom.error_share

    def _measured(self, top: Quotient, bottom: Quotient) -> Interval:
        return ratio_interval(top, bottom, self._error)


def _above_half(by_order: Floats) -> Floats:
    """Average over all concepts above order n / 2, where the last axis holds means by order."""
    n = np.isfinite(by_order).sum(-1, keepdims=True)
    orders = np.arange(1, by_order.shape[-1] + 1)
    counts = special.comb(n, orders) * (orders > n // 2)
    return np.asarray((np.nan_to_num(by_order) * counts).sum(-1) / counts.sum(-1))


def _without(noise_share: float) -> float:
    return math.sqrt(max(1 - noise_share**2, 0.0))

"""Strength by order for each input, and what follows from two sets of such profiles."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats
from torch import nn

from harsanyi._core import feedback
from harsanyi._core.lattice import Floats
from harsanyi._methods.orders import by_order

from ._games import Case
from ._mean_field import MeanField

__all__ = ["NOISE_SHARE", "Profiles", "measure", "measure_enough", "ratio_interval"]

NOISE_SHARE = 0.2  # of the stronger of two compared networks, at high orders
_PILOT_DRAWS = 32
_PILOT_CASES = 6
_MARGIN = 1.5  # on the predicted draws, so that one full measurement is usually the last


@dataclass(frozen=True)
class Profiles:
    """Arrays (inputs, orders); `noise` is the strength that Monte Carlo error would give."""

    strength: Floats
    noise: Floats | None

    def frame(self) -> pd.DataFrame:
        rows, n = self.strength.shape
        columns = {
            "strength": self.strength.mean(0),
            "strength_se": self.strength.std(0, ddof=1) / math.sqrt(rows),
        }
        if self.noise is not None:
            columns["noise"] = self.noise.mean(0)
        return pd.DataFrame(columns, pd.RangeIndex(1, n + 1, name="order"))

    @property
    def high(self) -> Floats:
        """For each input, the mean |effect| of all concepts above order n / 2."""
        return _high(self.strength)

    @property
    def negligible(self) -> float:
        """A strength too small to compare: a thousandth of that at order 1."""
        return float(self.strength[:, 0].mean()) / 1000

    @property
    def high_noise(self) -> float:
        return 0.0 if self.noise is None else float(_high(self.noise).mean())

    @property
    def high_signal(self) -> float:
        """High-order strength without the noise, taking the two to add in squares."""
        return math.sqrt(max(float(self.high.mean()) ** 2 - self.high_noise**2, 0.0))


def _high(values: Floats) -> Floats:
    n = values.shape[1]
    counts = special.comb(n, np.arange(n // 2 + 1, n + 1))
    return np.asarray(values[:, n // 2 :] @ counts / counts.sum())


def measure(model: nn.Module, cases: Sequence[Case], label: str) -> Profiles:
    frames = []
    with feedback.progress(len(cases), f"Explaining the {label}", "rows") as advance:
        for case in cases:
            frames.append(by_order(case.game(model)))
            advance(1)
    noise = np.stack([frame["noise"] for frame in frames]) if "noise" in frames[0] else None
    return Profiles(np.stack([frame["strength"] for frame in frames]), noise)


def measure_enough(
    bnn: MeanField,
    cases: Sequence[Case],
    label: str,
    rivals: Sequence[Profiles],
    limit: int,
    seed: int,
) -> tuple[Profiles, int]:
    """Profiles whose high-order noise is within NOISE_SHARE of the stronger side of each pair.

    Noise falls as 1 / sqrt(draws), so one measurement predicts the draws of the next. The first
    is a pilot on a few inputs. Returns the draws too, which stop at `limit`.
    """
    draws, some = min(_PILOT_DRAWS, limit), cases[:_PILOT_CASES]
    while True:
        found = measure(bnn.predictive(draws, seed), some, f"{label} with {draws} draws")
        weakest = min(float(rival.high[: len(some)].mean()) for rival in rivals)
        allowed = NOISE_SHARE * max(found.high_signal, weakest, found.negligible)
        if found.high_noise > allowed and draws < limit:
            growth = _MARGIN * (found.high_noise / allowed) ** 2 if allowed else limit
            draws = min(4 * math.ceil(draws * growth / 4), limit)
        elif len(some) == len(cases):
            return found, draws
        some = cases


def ratio_interval(top: Floats, bottom: Floats) -> tuple[float, float, float]:
    """mean(top) / mean(bottom) for paired inputs, and a 95% t interval on its logarithm."""
    if not (top.mean() > 0 and bottom.mean() > 0):
        return math.nan, math.nan, math.nan
    ratio = float(top.mean() / bottom.mean())
    error = (top / top.mean() - bottom / bottom.mean()).std(ddof=1) / math.sqrt(len(top))
    reach = math.exp(stats.t.ppf(0.975, len(top) - 1) * error)
    return ratio, ratio / reach, ratio * reach

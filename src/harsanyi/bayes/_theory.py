"""Closed forms from the ICML paper."""

from __future__ import annotations

import numpy as np
import pandas as pd

from harsanyi._core.checks import positive_number, whole_number

__all__ = ["variance_curve"]


def variance_curve(n: int, *, sigma: float = 0.05, tau: float = 0.5) -> pd.Series:
    """Theorem 2.2 at orders 1 to n: Var I(S) / (E I(S))^2 = (1 + (sigma / tau)^2)^|S| - 1.

    It holds for a model that is linear in each variable, under input noise of standard deviation
    `sigma`, where every variable lies `tau` from its baseline.
    """
    orders = pd.RangeIndex(1, whole_number("n", n) + 1, name="order")
    ratio = (0.0 if sigma == 0 else positive_number("sigma", sigma)) / positive_number("tau", tau)
    return pd.Series(np.expm1(orders.to_numpy() * np.log1p(ratio**2)), orders, name="variance")

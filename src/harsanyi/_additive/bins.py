"""A variable's values in numbered bins: ranges with round edges, or categories."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core.lattice import Array, Floats

UNKNOWN = -1  # the code of a value that no bin holds


@dataclass(frozen=True, eq=False)
class Ranges:
    """Gapless ranges, each from one edge up to but without the next. Both ends are open."""

    edges: Floats
    has_missing: bool  # whether a last bin holds the missing values

    @property
    def ordered(self) -> int:
        """The number of bins, from the first on, that have an order."""
        return len(self.edges) + 1

    @property
    def size(self) -> int:
        return self.ordered + self.has_missing

    def codes(self, values: Array) -> Array:
        codes = np.searchsorted(self.edges, values, side="right")
        return np.where(np.isnan(values), self.ordered if self.has_missing else UNKNOWN, codes)

    def merged(self, groups: Array) -> "Ranges":
        """Join neighbouring bins, where `groups` gives each one's new number."""
        return Ranges(self.edges[np.diff(groups[: self.ordered]) > 0], self.has_missing)


@dataclass(frozen=True, eq=False)
class Categories:
    """Groups of categories, in which None stands for a missing value."""

    groups: tuple[tuple[Hashable, ...], ...]
    ordered = 0

    @property
    def size(self) -> int:
        return len(self.groups)

    def codes(self, values: Array) -> Array:
        known = {category: code for code, group in enumerate(self.groups) for category in group}
        places, distinct = pd.factorize(values)
        codes = np.array([known.get(value, UNKNOWN) for value in (*distinct, None)])
        return np.asarray(codes[places])

    def merged(self, groups: Array) -> "Categories":
        """Join any bins, where `groups` gives each one's new number."""
        joined: list[list[Hashable]] = [[] for _ in range(groups.max() + 1)]
        for group, categories in zip(groups, self.groups, strict=True):
            joined[group] += categories
        return Categories(tuple(map(tuple, joined)))


Bins = Ranges | Categories


def as_column(values: Any) -> Array:
    """Return floats for numbers and dates, which have an order, and objects for categories."""
    series = pd.Series(values, copy=False)
    if series.dtype == object:
        series = series.infer_objects()
    if series.dtype.kind in "mM":
        return np.where(series.isna(), np.nan, series.astype("int64"))
    if series.dtype.kind in "iuf":
        return np.asarray(series.to_numpy(np.float64, na_value=np.nan) + 0.0)  # no -0.0
    return np.asarray(series.to_numpy(object, na_value=None))


def bins_of(values: Array, weights: Floats, most: int, steps: Floats | None = None) -> Bins:
    """Give each category a bin, or cut numbers into about `most` ranges with round edges.

    `steps` are the model's thresholds. Each gap of the data that holds some gets an edge near one.
    """
    if values.dtype == object:
        places, distinct = pd.factorize(values)
        plain = [value.item() if isinstance(value, np.generic) else value for value in distinct]
        missing = [None] * bool((places < 0).any())
        return Categories(tuple((value,) for value in sorted(plain, key=_rank) + missing))
    finite = np.isfinite(values)
    distinct = np.unique(values[finite])
    first = last = np.arange(max(len(distinct) - 1, 0))
    if len(distinct) > most:
        first, last = _windows(weights[finite], values[finite], most)
    edges = _between(distinct[first], distinct[last + 1])
    if steps is not None and len(distinct):
        steps = steps[(steps >= distinct[0]) & (steps < distinct[-1])]
        gaps = np.searchsorted(distinct, steps, side="right")
        low, high = distinct[gaps - 1], distinct[gaps]
        reach = (high - low) / 8
        reach = np.where(low % 1 + high % 1 == 0, np.minimum(reach, steps - low).clip(1), reach)
        near = _between(np.maximum(low, steps - reach), np.minimum(high, steps + reach))
        edges = np.append(near, edges)
    _, one_a_gap = np.unique(np.searchsorted(distinct, edges), return_index=True)
    return Ranges(edges[one_a_gap], bool(np.isnan(values).any()))


def _between(low: Floats, high: Floats) -> Floats:
    """An edge keeps clear of fractions, which would cross it when stored in single precision."""
    margin = np.minimum(1e-6 * np.maximum(abs(low), abs(high)), (high - low) / 4)
    return roundest(low + margin, np.where(high % 1 == 0, high, high - margin))


def _rank(category: Hashable) -> tuple[bool, Any]:
    return (False, category) if isinstance(category, int | float) else (True, str(category))


def _windows(weights: Floats, values: Floats, most: int) -> tuple[Array, Array]:
    """Return the first and last gap between distinct values that each edge may lie in."""
    mass = np.bincount(np.unique(values, return_inverse=True)[1], weights)
    # Half by weight and half by count, so that a sparse tail behind a common 0 keeps its detail.
    below = np.cumsum(mass / mass.sum() + 1 / len(mass))[:-1] / 2
    window = np.floor(np.arccos(1 - 2 * np.minimum(below, 1)) / np.pi * (most - 1) + 1e-7)
    common = mass * most > 2.000001 * mass.sum()
    alone = common[:-1] | common[1:]
    starts = np.append(True, (np.diff(window) > 0) | alone[1:] | alone[:-1])
    return np.flatnonzero(starts), np.flatnonzero(np.roll(starts, -1))


def roundest(low: Floats, high: Floats) -> Floats:
    """Return a number with the fewest digits above each `low`, and at most its `high`."""
    edges = np.where((low < 0) & (high >= 0), 0.0, np.nan)
    top = np.floor(np.log10(np.maximum(np.maximum(abs(low), abs(high)), 1e-280)))
    for digit in range(16):
        if not np.isnan(edges).any():
            break
        up, down = 10.0 ** np.maximum(top - digit, 0), 10.0 ** np.maximum(digit - top, 0)
        for step in (5, 1):
            multiple = np.round((low / 2 + high / 2) * down / up / step) * step
            for near in (multiple, multiple + step):
                number = near * up / down
                edges = np.where(np.isnan(edges) & (low < number) & (number <= high), number, edges)
    return np.where(np.isnan(edges), high, edges)


def coarse_groups(bins: Bins, mass: Array, effects: Floats, most: int) -> Array:
    """Number the bins in about `most` groups: neighbours, or categories with similar effects."""
    if bins.size <= most:
        return np.arange(bins.size)
    if isinstance(bins, Ranges):
        most = min(most, bins.ordered)
        return np.minimum(np.arange(bins.size) * most // bins.ordered, most)
    order = np.argsort(effects, kind="stable")
    share = mass[order] / mass.sum() + 1 / bins.size
    groups = np.empty(bins.size, np.intp)
    groups[order] = np.floor((np.cumsum(share) - share) / 2 * most + 1e-7)
    return np.unique(groups, return_inverse=True)[1]

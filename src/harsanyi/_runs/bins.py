"""A variable's values in a few bins that a reader can take in. Tables and plots share them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import Scalar
from harsanyi._core.wording import value_text

OTHERS, MISSING = "(others)", "(missing)"
_FEW = 31  # distinct values, each of which has a bin by default: the days of a month
_RANGES, _CATEGORIES = 12, 20
_DATE = re.compile(r"\d{4}-\d\d-\d\d( [\d:.+-]+)?")


@dataclass(frozen=True)
class Bins:
    """Ranges of numbers or dates, or else categories. Bins for others and for gaps come last."""

    lows: tuple[Any, ...] = ()  # each range's smallest value,
    highs: tuple[Any, ...] = ()  # and its largest
    categories: tuple[str, ...] = ()
    has_others: bool = False
    has_missing: bool = False

    @classmethod
    def of(
        cls, values: pd.Series, weights: Floats | None = None, most: int | None = None
    ) -> "Bins":
        """Choose about `most` bins. By default, each of few values has its own."""
        known = values.notna().to_numpy()
        weights = np.ones(known.sum()) if weights is None else weights[known]
        values, has_missing = values[known], not known.all()
        is_few = most is None and values.nunique() <= _FEW
        if known.any() and (is_numeric(values) or are_dates(values)):
            lows, highs = _ranges(values, weights, _FEW if is_few else most or _RANGES)
            return cls(lows, highs, has_missing=has_missing)
        names, has_others = _categories(values, weights, _FEW if is_few else most or _CATEGORIES)
        return cls(categories=names, has_others=has_others, has_missing=has_missing)

    @property
    def numeric(self) -> bool:
        """Whether the bins are ranges of numbers."""
        return bool(self.lows) and not isinstance(self.lows[0], str)

    @property
    def labels(self) -> list[str]:
        ranges = [
            _bound(low) if low == high else f"{_bound(low)} to {_bound(high)}"
            for low, high in zip(self.lows, self.highs, strict=True)
        ]
        last = [OTHERS] * self.has_others + [MISSING] * self.has_missing
        return _told_apart([*ranges, *self.categories, *last])

    @property
    def points(self) -> Floats:
        """Each bin's middle on an axis of the values, or NaN if it has none."""
        points = np.full(len(self.labels), np.nan)
        if self.numeric:
            points[: len(self.lows)] = np.add(self.lows, self.highs) / 2
        return points

    def codes(self, values: pd.Series) -> Array:
        """Find each value's bin."""
        known = values.notna().to_numpy()
        codes = np.full(len(values), len(self.lows) + len(self.categories) + self.has_others)
        if self.lows:
            lows = np.array(self.lows, dtype=None if self.numeric else object)
            codes[known] = (lows.searchsorted(values[known].to_numpy(), "right") - 1).clip(0)
        else:
            own, texts = _texts(values[known])
            places = pd.Index(self.categories, dtype=object).get_indexer(texts)[own]
            codes[known] = np.where(places < 0, len(self.categories), places)
        return codes

    def binned(self, values: pd.Series) -> pd.Categorical:
        """Label each value with its bin."""
        return pd.Categorical.from_codes(self.codes(values), self.labels, ordered=True)


def column_of(cells: Array, categories: Sequence[Scalar] = ()) -> pd.Series:
    """Make a Series of plain cells, which is categorical if their categories have an order."""
    if not categories:
        return pd.Series(cells, dtype=cells.dtype)
    found = pd.Series(cells, dtype=cells.dtype).dropna().unique().tolist()
    ordered = dict.fromkeys([*categories, *found])
    return pd.Series(pd.Categorical(cells, [*ordered], ordered=True))


def is_numeric(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf"


def are_dates(values: pd.Series) -> bool:
    """Tell whether a column holds dates, which a run keeps as ISO text that sorts as they do."""
    texts = values.dropna()
    is_text = len(texts) > 0 and values.dtype != "category"
    return is_text and all(isinstance(text, str) and _DATE.fullmatch(text) for text in texts)


def _ranges(
    values: pd.Series, weights: Floats, most: int
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Cut ranges of about equal weight. A common value, as 0 often is, has one to itself."""
    distinct, places = np.unique(values, return_inverse=True)
    counts, starts = np.bincount(places, weights), np.ones(len(distinct), dtype=bool)
    if len(distinct) > most:
        common = counts * most > counts.sum()
        others = np.where(common, 0, counts)
        steps = (np.cumsum(others) - others) * max(most - common.sum(), 1) // (others.sum() or 1)
        starts[1:] = (np.diff(steps) > 0) | common[1:] | common[:-1]
    return tuple(distinct[starts].tolist()), tuple(distinct[np.roll(starts, -1)].tolist())


def _categories(values: pd.Series, weights: Floats, most: int) -> tuple[tuple[str, ...], bool]:
    """Choose the commonest categories, in their own order if they have one."""
    codes, texts = _texts(values)
    counts = pd.Series(np.bincount(codes, weights)).groupby(texts).sum()
    common = counts.sort_values(ascending=False, kind="stable").index
    shown = list(common if len(common) <= most else common[: most - 1])
    if values.dtype == "category":
        shown = [text for text in map(str, values.cat.categories) if text in shown]
    return tuple(shown), len(common) > most


def _texts(values: pd.Series) -> tuple[Array, Array]:
    """Number the distinct values, and write each as text."""
    codes, distinct = pd.factorize(values)
    return codes, np.array(list(map(str, distinct.tolist())), dtype=object)


def _bound(value: float | str) -> str:
    if isinstance(value, str):
        return value
    return value_text(float(value)) if abs(value) >= 10_000 or value % 1 else str(int(value))


def _told_apart(labels: list[str]) -> list[str]:
    """Number the labels that repeat, since close numbers can round to one text."""
    repeats = (labels[:place].count(text) for place, text in enumerate(labels))
    return [f"{text} ({k + 1})" if k else text for text, k in zip(labels, repeats, strict=True)]

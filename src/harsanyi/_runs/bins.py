"""A variable's values in a few groups that a reader can take in."""

import re

import numpy as np
import pandas as pd

from harsanyi._core.lattice import Array
from harsanyi._core.wording import value_text

OTHERS, MISSING = "(others)", "(missing)"
_DATE = re.compile(r"\d{4}-\d\d-\d\d( [\d:.+-]+)?")


def is_numeric(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf"


def binned(values: pd.Series, most: int) -> pd.Categorical:
    """Each row's group, of about `most`: ranges of numbers or dates, or common categories."""
    known = values.notna().to_numpy()
    group = _ranges if is_numeric(values) or _are_dates(values[known]) else _categories
    codes, labels = group(values[known], most) if known.any() else (np.zeros(0, int), [])
    places = np.full(len(values), len(labels))
    places[known] = codes
    labels += [MISSING] * (not known.all())
    return pd.Categorical.from_codes(places, _told_apart(labels), ordered=True)


def _are_dates(values: pd.Series) -> bool:
    """A run holds dates as ISO text, which sorts as they do."""
    return all(isinstance(value, str) and _DATE.fullmatch(value) for value in values)


def _ranges(values: pd.Series, most: int) -> tuple[Array, list[str]]:
    """Of about equal numbers of rows. A common value, as 0 often is, has a range to itself."""
    distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    starts = np.ones(len(distinct), dtype=bool)
    if len(distinct) > most:
        common = counts * most > len(values)
        others = np.where(common, 0, counts)
        steps = (np.cumsum(others) - others) * max(most - common.sum(), 1) // others.sum()
        starts[1:] = (np.diff(steps) > 0) | common[1:] | common[:-1]
    lows, highs = distinct[starts].tolist(), distinct[np.roll(starts, -1)].tolist()
    labels = [
        _bound(low) if low == high else f"{_bound(low)} to {_bound(high)}"
        for low, high in zip(lows, highs, strict=True)
    ]
    return (np.cumsum(starts) - 1)[places], labels


def _bound(value: float | str) -> str:
    if isinstance(value, str):
        return value
    return value_text(float(value)) if abs(value) >= 10_000 or value % 1 else str(int(value))


def _categories(values: pd.Series, most: int) -> tuple[Array, list[str]]:
    texts = values.astype(object).map(str)
    counts = texts.value_counts().index
    shown = counts if len(counts) <= most else counts[: most - 1]
    codes = shown.get_indexer(texts)
    return np.where(codes < 0, len(shown), codes), [*shown, *[OTHERS] * (len(counts) > most)]


def _told_apart(labels: list[str]) -> list[str]:
    """Close numbers can round to one text."""
    repeats = pd.Series(labels, dtype=object).groupby(labels).cumcount()
    return [f"{text} ({k + 1})" if k else text for text, k in zip(labels, repeats, strict=True)]

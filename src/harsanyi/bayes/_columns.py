"""From a raw table to a network's inputs, in a form that JSON can store."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from harsanyi._core.checks import listing
from harsanyi._core.lattice import Floats

__all__ = ["Column", "encode", "learn_columns"]

_MAX_LEVELS = 50


@dataclass(frozen=True)
class Column:
    """Field names are keys in stored networks.

    A "number" or "date" is standardised, and a missing one takes the mean. A "category" is one-hot
    over `levels`; a missing or unknown one is all zeros.
    """

    name: str
    kind: str
    mean: float = 0.0
    sd: float = 1.0
    levels: Sequence[str] = ()

    @property
    def width(self) -> int:
        return len(self.levels) if self.kind == "category" else 1

    def encode(self, values: pd.Series[Any]) -> Floats:
        if self.kind == "category":
            codes = pd.Index(self.levels).get_indexer(pd.Index(_words(values)))
            return np.asarray(codes[:, None] == np.arange(self.width), np.float64)
        return np.nan_to_num((_numbers(values, self.kind) - self.mean) / self.sd)[:, None]


def encode(frame: pd.DataFrame, columns: Sequence[Column]) -> Floats:
    """The network's inputs. Columns are matched by name."""
    frame = frame.rename(columns=str)
    if missing := [column.name for column in columns if column.name not in frame]:
        raise ValueError(
            f"The table lacks the columns {listing(missing)}, which the network needs."
        )
    return np.hstack([column.encode(frame[column.name]) for column in columns])


def learn_columns(frame: pd.DataFrame) -> tuple[list[Column], list[str]]:
    """An encoding of each informative column, and notes on what was decided."""
    columns: list[Column] = []
    found: dict[str, list[str]] = {}

    def note(what: str, name: str) -> None:
        found.setdefault(what, []).append(name)

    for name in frame.columns:
        values, kind = frame[name], _kind(frame[name])
        if kind == "category":
            counts = _words(values).value_counts()
            if len(counts) + values.isna().any() < 2:
                note("Left out, as constant", name)
            elif len(counts) > max(counts.sum() / 2, 10):
                note("Left out, as text that seldom repeats", name)
            else:
                note("Taken as categories, one variable each", name)
                if len(counts) > _MAX_LEVELS:
                    note(f"Cut to their {_MAX_LEVELS} most frequent values", name)
                columns.append(Column(name, kind, levels=sorted(counts.index[:_MAX_LEVELS])))
            continue
        numbers = _numbers(values, kind)
        known = numbers[~np.isnan(numbers)]
        if not len(known) or known.min() == known.max():
            note("Left out, as constant", name)
            continue
        if len(known) < len(numbers):
            note("Missing values took the mean in", name)
        columns.append(Column(name, kind, float(known.mean()), float(known.std())))
    notes = [f"{what}: {listing(names)}." for what, names in found.items()]
    if not columns:
        raise ValueError(" ".join(["No column besides the label can be an input.", *notes]))
    return columns, notes


def _kind(values: pd.Series[Any]) -> str:
    if types.is_datetime64_any_dtype(values):
        return "date"
    return "number" if types.is_numeric_dtype(values) else "category"


def _words(values: pd.Series[Any]) -> pd.Series[Any]:
    return values.astype("string")


def _numbers(values: pd.Series[Any], kind: str) -> Floats:
    try:
        if kind == "date":
            values = (
                pd.to_datetime(values, utc=True) - pd.Timestamp(0, tz="UTC")
            ).dt.total_seconds()
        numbers = pd.to_numeric(values).to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Column {values.name!r} must hold a {kind} in each row: {error}"
        ) from None
    if np.isinf(numbers).any():
        raise ValueError(f"Column {values.name!r} holds an infinite value. Replace it or drop it.")
    return np.asarray(numbers)

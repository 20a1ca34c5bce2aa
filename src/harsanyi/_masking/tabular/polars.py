"""polars frames become pandas columns on the way in, and polars frames again for the model.

Neither way needs pyarrow, on which the conversions of polars and of narwhals rest.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core import checks
from harsanyi._core.feedback import warn
from harsanyi._masking.tabular.request import is_polars
from harsanyi._models.models import is_instance


@dataclass(frozen=True)
class Column:
    """What a polars column is, beyond what its pandas twin says."""

    name: str
    dtype: Any  # None if no polars frame has it
    has_nan: bool  # a missing float is NaN in it, and not null

    def series(self, array: Any) -> Any:
        import polars as pl

        if array.dtype.kind == "f":
            single = array.dtype.itemsize == 4
            floats = pd.Series(array).to_numpy("f4" if single else "f8", na_value=np.nan)
            return pl.Series(self.name, floats, nan_to_null=not self.has_nan)
        cells = pd.Series(array, dtype=array.dtype).to_numpy(object, na_value=None)
        return pl.Series(self.name, cells.tolist(), self.dtype)


def columns_of(labels: Sequence[Hashable], sources: Sequence[Any]) -> tuple[Column, ...]:
    """Each column has its dtype from the first polars frame among `sources`."""
    frames = [source for source in sources if is_polars(source)]
    columns, mixed = [], []
    for name in map(str, labels):
        parts = [frame[name] for frame in frames if name in frame]
        has_nan = any(part.dtype.is_float() and part.is_nan().any() for part in parts)
        has_null = any(part.null_count() for part in parts)
        if has_nan and has_null:
            mixed.append(name)
        columns.append(Column(name, parts[0].dtype if parts else None, has_nan and not has_null))
    if mixed:
        warn(
            f"There are both nulls and NaN in {checks.listing(mixed)}, and the model gets null "
            "for both. If it tells them apart, mark one of them in a column of its own."
        )
    return tuple(columns)


def frame(series: Sequence[Any]) -> Any:
    import polars as pl

    return pl.DataFrame(series)


def as_pandas(data: Any) -> Any:
    """A polars frame as a pandas one. Anything else stays as it is."""
    if is_instance(data, "polars", "LazyFrame"):
        raise TypeError("A polars LazyFrame has no rows yet. Pass frame.collect().")
    if not is_polars(data):
        return data
    return pd.DataFrame({series.name: _cells(series) for series in data}, copy=False)


def _cells(series: Any) -> Any:
    import polars as pl

    dtype = series.dtype
    if dtype.is_float():
        return series.to_numpy()
    if dtype.is_integer() or dtype == pl.Boolean:
        cells = series.fill_null(strategy="zero").to_numpy()
        if not series.null_count():
            return cells
        nullable = pd.arrays.BooleanArray if dtype == pl.Boolean else pd.arrays.IntegerArray
        return nullable(cells, series.is_null().to_numpy())
    if dtype == pl.Enum:
        return pd.Categorical(series.to_list(), dtype.categories.to_list())
    if dtype in (pl.String, pl.Categorical):
        return pd.array(series.to_list(), pd.StringDtype("python"))
    return pd.Series(series.to_list(), dtype=object)

"""How a scorecard reads a user's table: its columns, each variable's values, and their names."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timezone
from itertools import chain, pairwise, product
from typing import Any, Literal
from zoneinfo import ZoneInfo, available_timezones

import narwhals as nw
import numpy as np
import pandas as pd

from harsanyi._additive.bins import Bins, Categories, Ranges, bins_of
from harsanyi._core.checks import as_array, listing
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import scalar
from harsanyi._masking.tables.rows import is_records, is_sparse

Kind = Literal["number", "date", "duration", "category", "one-hot"]
MISSING, NONE_HOT = "(missing)", "(other)"
_MOST_BINS = 128
# Past so many categories, and this share of rows with one to themselves, a column only names rows.
_MANY_CATEGORIES, _UNIQUE = 64, 0.9
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NO_BINS = Categories(())
_EPOCH, _DAY = pd.Timestamp(0).as_unit("s"), pd.Timedelta(days=1)
_PER_DAY = (24 * 60 * 60, 24 * 60, 24, 1)  # seconds, minutes, hours and days


class Columns:
    """The columns of a frame by name, or of an array by position."""

    def __init__(self, data: Any, names: Sequence[str], *, by_name: bool = True) -> None:
        data = list(data) if isinstance(data, Iterator) else data
        if isinstance(data, pd.Series):
            data = pd.DataFrame([data.to_dict()], [data.name])
        elif isinstance(data, Mapping):
            data = pd.DataFrame(data if any(map(np.ndim, data.values())) else [data])
        elif is_records(data):
            data = pd.DataFrame(data)
        elif isinstance(frame := nw.from_native(data, pass_through=True), nw.DataFrame):
            data = data if isinstance(data, pd.DataFrame) else frame
        elif is_sparse(data):
            data = data.tocsc()
        else:
            data = np.array(data, dtype=object) if isinstance(data, list | tuple) else data
            data = np.atleast_2d(as_array(data))

        self.names, self._data = names, data
        self.index = getattr(data, "index", pd.RangeIndex(data.shape[0]))
        labels = [str(label) for label in getattr(data, "columns", ())]
        if labels and (by_name or set(names) <= set(labels)):
            self._places = {label: place for place, label in enumerate(labels)}
        elif tuple(data.shape[1:]) == (len(names),):
            self._places = {name: place for place, name in enumerate(names)}
        else:
            raise ValueError(
                f"The scorecard takes rows of {len(names)} columns ({listing(names)}), but the "
                f"data has shape {tuple(data.shape)}."
            )

    def __getitem__(self, column: int) -> pd.Series:
        if (place := self._places.get(self.names[column])) is None:
            raise ValueError(
                f"The scorecard reads the column {self.names[column]!r}, but the data has only "
                f"{listing(self._places)}."
            )
        data = self._data
        if isinstance(data, pd.DataFrame):
            return data.iloc[:, place]
        if is_sparse(data):
            return pd.Series(data[:, [place]].toarray().ravel())
        if not hasattr(data, "columns"):
            return pd.Series(data[:, place])
        cells = pd.Series(data[:, place].to_numpy())
        zone = getattr(data[:, place].dtype, "time_zone", None)
        return cells.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else cells


@dataclass(frozen=True, eq=False)
class Variable:
    """One column, or several that spell a category in one-hot code, with the bins of its values."""

    name: str
    columns: tuple[int, ...]
    kind: Kind
    hot: tuple[str, ...] = ()  # in one-hot code, the category of each column
    bins: Bins = _NO_BINS
    whole: tuple[float, float] | None = None  # the data's least and most, if all are whole numbers
    order: tuple[Hashable, ...] = ()  # of categories, where their dtype declares one
    zone: str = ""  # of dates that have one, on whose clock they are read
    separator: str = " "  # between a date and its time, in the data's texts

    def binned(self, values: Array, weights: Floats, thresholds: Floats | None) -> "Variable":
        """Give the variable fine bins for these values, with edges at the model's thresholds."""
        most = _MOST_BINS if thresholds is None else _MOST_BINS // 2
        bins = bins_of(values, weights, most, thresholds)
        if isinstance(bins, Categories):
            return replace(self, bins=self._recurring(bins, bins.codes(values), weights))
        finite = values[np.isfinite(values)]
        if self.kind == "date":
            bins = replace(bins, edges=self._round_times(bins.edges, np.unique(finite)))
        if not len(finite) or (finite % 1).any():
            return replace(self, bins=bins)
        bins = Ranges(np.unique(np.ceil(bins.edges)), bins.has_missing)
        return replace(self, bins=bins, whole=(float(finite.min()), float(finite.max())))

    def _round_times(self, edges: Floats, times: Floats) -> Floats:
        """Move each edge to a whole day, hour, minute or second, past hardly any of the `times`.

        None stays in an hour that the zone's clock skips or repeats, which has no one instant.
        """
        moved, places = np.ceil(edges * _PER_DAY[0]) / _PER_DAY[0], times.searchsorted(edges)
        for units, rounded in product(_PER_DAY, (np.floor, np.ceil)):
            whole = rounded(edges * units) / units
            is_near = abs(times.searchsorted(whole) - places) <= len(times) // (2 * _MOST_BINS)
            moved = np.where(is_near, whole, moved)
        moved = np.unique(moved)
        clock = pd.DatetimeIndex([_time(edge) for edge in moved])
        return np.asarray(moved[clock.tz_localize(self.zone or None, "NaT", "NaT").notna()])

    def _recurring(self, bins: Categories, codes: Array, weights: Floats) -> Categories:
        """Keep the categories that fresh rows may have. Unordered texts go the commonest first."""
        counts = np.bincount(codes)
        names_rows = bins.size > _MANY_CATEGORIES and (counts == 1).sum() > _UNIQUE * len(codes)
        kept = np.flatnonzero(counts > names_rows).tolist()
        if self.order:
            ranks = {category: rank for rank, category in enumerate(self.order)}
            kept.sort(key=lambda code: ranks.get(bins.groups[code][0], len(ranks)))
        elif isinstance(bins.groups[0][0], str):
            mass = np.bincount(codes, weights).round(6)
            kept.sort(key=lambda code: -mass[code])
        return Categories(tuple(bins.groups[code] for code in kept) or ((None,),))

    @property
    def categories(self) -> list[Any]:
        """The categories that its bins hold, apart from missing values."""
        groups = self.bins.groups if isinstance(self.bins, Categories) else ()
        return [category for group in groups for category in group if category is not None]

    def values(self, table: Columns) -> Array:
        """Read floats for numbers and dates, which count days, and objects for categories."""
        if self.kind == "one-hot":
            flags = [np.ones(len(table.index)), *(_numbers(table, j) for j in self.columns)]
            last_hot = len(self.hot) - (np.array(flags[::-1]) == 1).argmax(axis=0)
            return np.asarray(np.array([NONE_HOT, *self.hot], dtype=object)[last_hot])
        if self.kind in ("number", "duration"):
            return _numbers(table, self.columns[0])
        cells = table[self.columns[0]]
        if self.kind == "date":
            times = pd.to_datetime(cells, utc=True, format="mixed")
            if self.zone and any(pd.Timestamp(first).tz for first in cells.dropna().iloc[:1]):
                times = times.dt.tz_convert(self.zone)
            return np.asarray((times.dt.tz_localize(None) - _EPOCH) / _DAY, np.float64)
        if pd.api.types.infer_dtype(cells) in ("mixed", "mixed-integer"):  # lists have no hash
            cells = cells.map(scalar)
        places, distinct = pd.factorize(cells)
        return np.asarray(np.array([*map(scalar, distinct), None], dtype=object)[places])

    def codes(self, table: Columns) -> Array:
        return self.bins.codes(self.values(table))

    def labels(self, bins: Bins) -> list[str]:
        """Name each of these bins, as in "< 2.5", "2.5 to < 3", "≥ 3" or "clerk, cook".

        Ranges of whole numbers name their last value instead: "≤ 24", "25 to 29" or "30".
        """
        if isinstance(bins, Categories):
            return [", ".join(map(category_text, group)) for group in bins.groups]
        text, edges = self.edge_text, bins.edges
        if not len(edges):
            return ["any value", MISSING][: bins.size]
        first, last = f"< {text(edges[0])}", f"≥ {text(edges[-1])}"
        inner = [f"{text(a)} to < {text(b)}" for a, b in pairwise(edges)]
        if self.whole:
            first = "≤ " * bool(edges[0] - 1 > self.whole[0]) + text(edges[0] - 1)
            last = last if edges[-1] < self.whole[1] else text(edges[-1])
            inner = [
                f"{text(a)} to {text(b - 1)}" if b > a + 1 else text(a) for a, b in pairwise(edges)
            ]
        return [first, *inner, last, MISSING][: bins.size]

    def edge_text(self, edge: float, *, stored: bool = False) -> str:
        """Write an edge in full, as the data would. A date as it is `stored` has its offset."""
        if self.kind == "date":
            time = _time(edge).tz_localize(self.zone if stored and self.zone else None)
            separator = self.separator if stored else " "
            return str(time.isoformat(separator)).removesuffix(f"{separator}00:00:00")
        if edge and not 1e-6 <= abs(edge) < 1e15:
            return repr(float(edge))
        return np.format_float_positional(edge + 0.0, trim="-")


def kind_of(column: pd.Series) -> Kind:
    """Tell whether a column that holds no codes has numbers, dates or categories."""
    inferred = pd.api.types.infer_dtype(column)
    if inferred.startswith("date") or (inferred == "string" and _are_iso_dates(column)):
        return "date"
    if inferred.startswith("timedelta"):
        return "duration"
    numeric = ("floating", "integer", "mixed-integer-float", "decimal")
    return "number" if inferred in numeric else "category"


def dated(variable: Variable, dates: pd.Series) -> Variable:
    """Note how a column's dates are written. Texts give only offsets, so find a zone that fits."""
    distinct = dates.dropna().unique()
    if not len(distinct):
        return variable
    times = [pd.Timestamp(each) for each in distinct[:: len(distinct) // _MOST_BINS + 1]]
    variable = replace(variable, separator="T" if "T" in str(distinct[0]) else " ")
    if not (times := [time for time in times if time.tz is not None]):
        return variable
    if name := getattr(times[0].tz, "key", None) or getattr(times[0].tz, "zone", None):
        return replace(variable, zone=name)
    zones = chain([timezone(times[0].utcoffset())], map(ZoneInfo, sorted(available_timezones())))
    fitting = (z for z in zones if all(t.astimezone(z).utcoffset() == t.utcoffset() for t in times))
    return replace(variable, zone=str(next(fitting, "UTC")))


def _are_iso_dates(texts: pd.Series) -> bool:
    """Whether texts are dates, and too many to serve as categories."""
    distinct = texts.dropna().unique()
    if len(distinct) <= _MANY_CATEGORIES or not all(map(_DATE.match, distinct)):
        return False
    return bool(pd.to_datetime(distinct, errors="coerce", utc=True, format="ISO8601").notna().all())


def _time(days: float) -> pd.Timestamp:
    return _EPOCH + pd.Timedelta(np.timedelta64(round(days * _PER_DAY[0]), "s"))


def category_text(category: object) -> str:
    if isinstance(category, float) and category.is_integer():
        return str(int(category))
    return MISSING if category is None else str(category)


def _numbers(table: Columns, position: int) -> Floats:
    column = table[position]
    if pd.api.types.infer_dtype(column).startswith("timedelta"):
        column = pd.to_timedelta(column) / _DAY
    try:
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan) + 0.0)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The scorecard reads numbers in the column {table.names[position]!r}, but that holds "
            f"something else ({error})."
        ) from None

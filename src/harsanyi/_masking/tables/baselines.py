"""One baseline row: given by the user, or typical of the background. Gaps count in no statistic."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.subject import scalar
from harsanyi._masking.maskers import Shift
from harsanyi._masking.tables.reference import Reference, baseline_reference
from harsanyi._masking.tables.rows import Layout, Rows, dense, is_sparse
from harsanyi._masking.tables.variables import Variables, locate

STATISTICS = ("mean", "median")


@dataclass(frozen=True, eq=False)
class Baseline:
    row: Rows
    text: str  # completes "masked variables become ..."
    movable: Masks  # False for codes, which admit no values between
    scale: Floats | None = None  # each column's standard deviation over the background
    shift: Shift | None = None

    def reference(self, row: Rows, layout: Layout) -> Reference:
        """Return the reference for one row, on which it depends only under a shift."""
        if self.shift is None:
            return baseline_reference(self.row, self.text)
        columns = np.flatnonzero(self.movable)
        start, end = (dense(one.numbers(columns))[0] for one in (row, self.row))
        moved = self.shift.moved(start, end, None if self.scale is None else self.scale[columns])
        text = self.shift.text("number", self.text, self.scale)
        return baseline_reference(layout.with_numbers(self.row, columns, moved), text)


@dataclass(frozen=True, eq=False)
class Statistics:
    """Computes the typical row of a background."""

    rows: Rows
    layout: Layout
    missing: float | None  # a number that the model reads as missing

    def baseline(self, asked: Any, variables: Variables, movable: Masks) -> Baseline:
        """Make the baseline that `baseline=` asks for, with the columns' scales.

        `movable` holds the columns that are not known to be codes.
        """
        movable = movable & ~self._indicators(variables)
        columns = np.flatnonzero(movable)
        centre, scale = np.zeros((2, len(movable)))
        centre[columns], scale[columns] = _moments(self._numbers(columns))
        if not asks_for_statistics(asked):
            return replace(given_baseline(asked, self.layout, movable), scale=scale)
        statistic = asked if isinstance(asked, str) else "mean"
        if statistic == "median":
            centre[columns] = _medians(self._numbers(columns))
        cells, text = (
            self._with_codes(centre.tolist(), variables, movable),
            _text(statistic, movable),
        )
        if isinstance(asked, Mapping) and asked:
            cells, text = self._overridden(cells, text, _by_column(asked, self.layout))
        return Baseline(self.layout.row(cells, "baseline"), text, movable, scale)

    def _numbers(self, columns: Array) -> Any:
        """Some columns as new floats, with NaN for the number that the model reads as missing."""
        numbers = self.rows.numbers(columns)
        if self.missing is None:
            return numbers
        if is_sparse(numbers) and self.missing == 0:
            numbers = numbers.toarray()
        cells = numbers.data if is_sparse(numbers) else numbers
        with np.errstate(over="ignore"):  # in float32, as XGBoost compares
            cells[cells.astype(np.float32) == np.float32(self.missing)] = np.nan
        return numbers

    def _with_codes(self, cells: list[Any], variables: Variables, movable: Masks) -> list[Any]:
        """`cells`, in which a variable's codes take their most frequent values together."""
        for variable in set(variables.owner[~movable].tolist()):
            columns = np.flatnonzero((variables.owner == variable) & ~movable)
            countable = self.layout.countable[columns]
            gaps = np.asarray(np.isnan(dense(self._numbers(columns[countable]))).any(axis=1))
            for column in columns[~countable]:
                gaps |= self.rows.is_missing(column)
            position = self.rows.commonest(columns.tolist(), gaps if gaps.all() else ~gaps)
            for column in columns.tolist():
                cells[column] = self.rows.cell(position, column)
        return cells

    def _overridden(
        self, cells: list[Any], text: str, values: dict[int, Any]
    ) -> tuple[list[Any], str]:
        layout = self.layout
        computed = [j for j, value in values.items() if layout.numeric[j] and _is_statistic(value)]
        for column, value in values.items():
            if column in computed:
                numbers = self._numbers(np.array([column]))
                value = (_medians(numbers) if value == "median" else _moments(numbers)[0]).item()
            elif layout.countable[column] and scalar(value) is None:
                value = np.nan if layout.numeric[column] else None
            elif layout.countable[column] and not isinstance(scalar(value), Real):
                raise ValueError(
                    f"The column {layout.columns[column]!r} holds numbers, but its baseline is "
                    f'{value!r}. Give a number, "mean" or "median".'
                )
            cells[column] = value
        if len(values) == len(cells) and not computed:
            return cells, "the given row"
        changed = checks.listing(layout.columns[column] for column in values)
        return cells, f"{text}, but as given for {changed}"

    def _indicators(self, variables: Variables) -> Masks:
        """The columns of groups that spell a code."""
        found = np.zeros(len(variables.columns), dtype=bool)
        for members in variables.members:
            if len(members) > 1 and self.layout.countable[members].all():
                found[members] = _spell_a_code(dense(self.rows.numbers(np.array(members))))
        return found


def asks_for_statistics(baseline: Any) -> bool:
    """Tell whether `baseline=` leaves some columns to the background, if there is one."""
    return baseline is None or isinstance(baseline, Mapping) or _is_statistic(baseline)


def is_scalar(baseline: Any) -> bool:
    return np.isscalar(baseline) or getattr(baseline, "shape", None) == ()


def given_baseline(given: Any, layout: Layout, movable: Masks) -> Baseline:
    """Make the baseline of a whole row, or of one value for all columns."""
    if not is_scalar(given):
        return Baseline(layout.row(given, "baseline"), "the given row", movable)
    cells = np.full(len(layout.columns), checks.as_array(given)).tolist()
    return Baseline(layout.row(cells, "baseline"), f"{given}", movable)


def _is_statistic(value: object) -> bool:
    return isinstance(value, str) and value in STATISTICS


def _text(statistic: str, movable: Masks) -> str:
    if not movable.any():
        return "the background's most frequent value"
    mixed = "" if movable.all() else " (for categories, its most frequent value)"
    return f"the background's {statistic}{mixed}"


def _by_column(given: Mapping[Hashable, Any], layout: Layout) -> dict[int, Any]:
    """A whole row may have further keys, such as its label. In part of one they are mistakes."""
    spelled = {str(key): value for key, value in given.items()}
    if all(key in spelled for key in layout.keys):
        return {column: spelled[key] for column, key in enumerate(layout.keys)}
    columns = [
        layout.keys.index(str(key))
        if str(key) in layout.keys
        else locate([key], layout.columns, "baseline")[0]
        for key in given
    ]
    return dict(zip(columns, given.values(), strict=True))


def _spell_a_code(block: Floats) -> Masks:
    """Several columns of zeros and ones do, and so do one-hot columns that were scaled."""
    if (binary := np.isin(block, (0, 1)).all(axis=0)).sum() > 1:
        return np.asarray(binary)
    low, high = block.min(axis=0), block.max(axis=0)
    hot = (block == high) & (high > low)
    one_hot = len(block) > 2 and (hot | (block == low)).all() and hot.sum(axis=1).max() == 1
    return np.full(block.shape[1], one_hot)


def _moments(numbers: Any) -> tuple[Floats, Floats]:
    """The mean and standard deviation of each column. Overwrites `numbers`."""
    if is_sparse(numbers):
        return _sparse_moments(numbers.tocsr())
    count, first = len(numbers), numbers[0].copy()
    mean = np.ones(count) @ numbers / count
    if np.isfinite(mean).all():
        numbers -= mean
        scale = np.sqrt(np.einsum("ij,ij->j", numbers, numbers) / count)
    else:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # an empty column
            mean, scale = np.nanmean(numbers, axis=0), np.nanstd(numbers, axis=0)
    # A sum rounds, but the mean of a constant has to equal it.
    constant = (scale <= 1e-13 * np.abs(mean)) & ~np.isnan(first)
    return np.where(constant, first, mean), np.where(constant, 0.0, scale)


def _sparse_moments(numbers: Any) -> tuple[Floats, Floats]:
    rows, width = numbers.shape
    unknown = np.isnan(numbers.data)
    count = rows - np.bincount(numbers.indices[unknown], minlength=width)
    numbers.data[unknown] = 0
    with np.errstate(invalid="ignore"):  # an empty column
        mean = np.ones(rows) @ numbers / count
        return mean, np.sqrt(np.maximum(np.ones(rows) @ numbers.power(2) / count - mean**2, 0))


def _medians(numbers: Any) -> Floats:
    if is_sparse(numbers):
        found = np.zeros(numbers.shape[1])  # as in every column of which most is zero
        busy = 2 * np.diff(numbers.tocsc().indptr) >= numbers.shape[0]
        found[busy] = _medians(numbers[:, np.flatnonzero(busy)].toarray())
        return found
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # an empty column
        return np.asarray(np.nanmedian(numbers, axis=0))

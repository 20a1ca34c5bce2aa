"""The one row that masked columns take, from statistics of the background."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.subject import scalar
from harsanyi._masking.shift import Shift, shift_of
from harsanyi._masking.tabular.arrays import dense
from harsanyi._masking.tabular.request import Request, is_statistic
from harsanyi._masking.tabular.rows import Layout, Rows
from harsanyi._masking.tabular.statistics import known_numbers, medians, moments
from harsanyi._masking.tabular.variables import Variables, locate


@dataclass(frozen=True, eq=False)
class Baseline:
    cells: Array
    text: str  # completes "masked variables become ..."
    movable: Masks  # False for codes, which admit no values between
    scale: Floats | None  # each column's standard deviation over the background
    statistic: str | None = None  # that its numbers are, unless they were given
    shift: Shift | None = None

    def near(self, point: Array) -> Array:
        """The cells for one row, on which they depend only under a shift."""
        if self.shift is None:
            return self.cells
        scale = None if self.scale is None else self.scale[self.movable]
        start, end = as_floats(point[self.movable]), as_floats(self.cells[self.movable])
        cells = self.cells.astype(object if self.cells.dtype == object else np.float64)
        cells[self.movable] = self.shift.moved(start, end, scale)
        return cells


@dataclass(frozen=True, eq=False)
class Background:
    rows: Rows
    layout: Layout
    missing: float | None  # a number that the model reads as missing

    def numbers(self, columns: Array) -> Any:
        return known_numbers(self.rows, columns, self.missing)


def baseline_of(
    request: Request, layout: Layout, variables: Variables, data: Background | None, movable: Masks
) -> Baseline:
    """`movable` holds the columns that are not known to be codes."""
    shift = shift_of(request.tau, request.overshoot)
    if data is None:
        baseline = Baseline(*_given(request, layout), movable, None)
    else:
        baseline = _from_background(request, data, variables, movable)
    if shift is None:
        return baseline
    return replace(baseline, text=shift.text("number", baseline.text, baseline.scale), shift=shift)


def _from_background(
    request: Request, data: Background, variables: Variables, movable: Masks
) -> Baseline:
    movable = movable & ~_indicators(data.rows, data.layout, variables)
    centre, scale = np.zeros((2, len(movable)))
    centre[movable], scale[movable] = moments(data.numbers(np.flatnonzero(movable)))
    if (statistic := request.statistic) is None:
        return Baseline(*_given(request, data.layout), movable, scale)
    if statistic == "median":
        centre[movable] = medians(data.numbers(np.flatnonzero(movable)))
    cells = _with_codes(data.layout.vector(centre), data, variables, movable)
    baseline = Baseline(cells, _typical_text(statistic, movable), movable, scale, statistic)
    return _overridden(baseline, request.overrides, data) if request.overrides else baseline


def _given(request: Request, layout: Layout) -> tuple[Array, str]:
    if not request.has_scalar_baseline:
        return layout.row(request.baseline, "baseline"), "the given row"
    cells = np.full(len(layout.columns), checks.as_array(request.baseline))
    return layout.row(cells.tolist(), "baseline"), f"{request.baseline}"


def _typical_text(statistic: str, movable: Masks) -> str:
    if not movable.any():
        return "the background's most frequent value"
    mixed = "" if movable.all() else " (for categories, its most frequent value)"
    return f"the background's {statistic}{mixed}"


def _overridden(baseline: Baseline, given: Mapping[Hashable, Any], data: Background) -> Baseline:
    layout, cells = data.layout, baseline.cells.copy()
    values = _by_column(given, layout)
    computed = [j for j, value in values.items() if layout.numeric[j] and is_statistic(value)]
    for column, value in values.items():
        if column in computed:
            numbers = data.numbers(np.array([column]))
            value = (medians(numbers) if value == "median" else moments(numbers)[0]).item()
        elif layout.countable[column] and not isinstance(scalar(value), Real | None):
            raise ValueError(
                f"The column {layout.columns[column]!r} holds numbers, but its baseline is "
                f'{value!r}. Give a number, "mean" or "median".'
            )
        cells[column] = value
    if len(values) == len(cells) and not computed:
        return replace(baseline, cells=cells, text="the given row", statistic=None)
    changed = checks.listing(layout.columns[column] for column in values)
    return replace(baseline, cells=cells, text=f"{baseline.text}, but as given for {changed}")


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


def _with_codes(cells: Array, data: Background, variables: Variables, movable: Masks) -> Array:
    """`cells`, in which a variable's codes take their most frequent values together."""
    for variable in set(variables.owner[~movable].tolist()):
        columns = np.flatnonzero((variables.owner == variable) & ~movable)
        known = np.ones(len(data.rows), dtype=bool)
        if len(countable := columns[data.layout.countable[columns]]):
            known &= ~np.isnan(dense(data.numbers(countable))).any(axis=1)
        cells[columns] = data.rows.commonest(columns, known if known.any() else ~known)
    return cells


def _indicators(data: Rows, layout: Layout, variables: Variables) -> Masks:
    """The columns of groups that spell a code."""
    found = np.zeros(len(layout.columns), dtype=bool)
    for members in variables.members:
        if len(members) > 1 and layout.countable[members].all():
            found[members] = _spell_a_code(dense(data.numbers(np.array(members))))
    return found


def _spell_a_code(block: Floats) -> Masks:
    """Several columns of zeros and ones do, and so do one-hot columns that were scaled."""
    if (binary := np.isin(block, (0, 1)).all(axis=0)).sum() > 1:
        return np.asarray(binary)
    low, high = block.min(axis=0), block.max(axis=0)
    hot = (block == high) & (high > low)
    one_hot = len(block) > 2 and (hot | (block == low)).all() and hot.sum(axis=1).max() == 1
    return np.full(block.shape[1], one_hot)


def as_floats(cells: Array) -> Floats:
    if cells.dtype != object:
        return cells.astype(np.float64)
    return np.array([scalar(cell) for cell in cells], dtype=np.float64)

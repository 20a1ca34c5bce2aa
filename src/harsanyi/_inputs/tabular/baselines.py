"""The one row that masked columns take, from statistics of the background."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.subject import scalar
from harsanyi._inputs.maskers import shifted
from harsanyi._inputs.tabular.arrays import dense
from harsanyi._inputs.tabular.request import Request, is_sparse
from harsanyi._inputs.tabular.rows import Layout, Rows
from harsanyi._inputs.tabular.variables import Variables


@dataclass(frozen=True, eq=False)
class Baseline:
    cells: Array
    text: str  # completes "masked variables become ..."
    movable: Masks  # False for codes, which admit no values between
    scale: Floats | None  # each column's standard deviation over the background
    tau: float | None = None
    overshoot: bool = False

    def near(self, point: Array) -> Array:
        """The cells for one row, on which they depend only under `tau`."""
        if self.tau is None:
            return self.cells
        step = self.tau * (1.0 if self.scale is None else self.scale[self.movable])
        start, end = _floats(point[self.movable]), _floats(self.cells[self.movable])
        cells = self.cells.astype(object if self.cells.dtype == object else np.float64)
        cells[self.movable] = shifted(start, end, step, overshoot=self.overshoot)
        return cells


def baseline_of(
    request: Request, layout: Layout, variables: Variables, data: Rows | None, movable: Masks
) -> Baseline:
    """`movable` holds the columns that are not known to be codes."""
    if data is None:
        baseline = Baseline(*_given(request, layout), movable, None)
    else:
        movable = movable & ~_indicators(data, layout, variables)
        mean, scale = np.zeros((2, len(movable)))
        mean[movable], scale[movable] = _moments(data.numbers(np.flatnonzero(movable)))
        if request.baseline is None:
            cells = _with_codes(layout.vector(mean), data, layout, variables, movable)
            baseline = Baseline(cells, _typical_text(movable), movable, scale)
        else:
            baseline = Baseline(*_given(request, layout), movable, scale)
    if request.tau is None:
        return baseline
    step = "" if data is None else " standard deviations"
    text = f"each number moved by {request.tau:g}{step} towards {baseline.text}"
    return replace(baseline, text=text, tau=float(request.tau), overshoot=request.overshoot)


def _given(request: Request, layout: Layout) -> tuple[Array, str]:
    if not request.has_scalar_baseline:
        return layout.row(request.baseline, "baseline"), "the given row"
    cells = np.full(len(layout.columns), checks.as_array(request.baseline))
    return layout.row(cells.tolist(), "baseline"), f"{request.baseline}"


def _typical_text(movable: Masks) -> str:
    if not movable.any():
        return "the background's most frequent value"
    mixed = "" if movable.all() else " (for categories, its most frequent value)"
    return f"the background's mean{mixed}"


def _with_codes(
    cells: Array, data: Rows, layout: Layout, variables: Variables, movable: Masks
) -> Array:
    """`cells`, in which a variable's codes take their most frequent values together."""
    for variable in set(variables.owner[~movable].tolist()):
        columns = np.flatnonzero((variables.owner == variable) & ~movable)
        numbers = dense(data.numbers(columns[layout.countable[columns]]))
        known = ~np.isnan(numbers).any(axis=1)
        cells[columns] = data.commonest(columns, known if known.any() else ~known)
    return cells


def _moments(numbers: Any) -> tuple[Floats, Floats]:
    """The mean and standard deviation of each column, leaving NaN out. Overwrites `numbers`."""
    count = numbers.shape[0]
    mean = np.ones(count) @ numbers / count
    if is_sparse(numbers):
        return mean, np.sqrt(np.maximum(np.ones(count) @ numbers.power(2) / count - mean**2, 0))
    if np.isfinite(mean).all():
        numbers -= mean
        return mean, np.sqrt(np.einsum("ij,ij->j", numbers, numbers) / count)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # an empty column
        return np.nanmean(numbers, axis=0), np.nanstd(numbers, axis=0)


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


def _floats(cells: Array) -> Floats:
    return np.array([scalar(cell) for cell in cells], dtype=np.float64)

"""Statistics of columns of numbers, dense or sparse. NaN is left out of each."""

import warnings
from typing import Any

import numpy as np

from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._masking.tabular.request import is_sparse
from harsanyi._masking.tabular.rows import Rows

_LEAST_ROWS = 25  # fewer leave gaps by chance
_RARE = 0.02  # of the rows


def known_numbers(data: Rows, columns: Array, missing: float | None) -> Any:
    """Some columns as new floats, with NaN for the number that the model reads as `missing`."""
    numbers = data.numbers(columns)
    if missing is None:
        return numbers
    if is_sparse(numbers) and missing == 0:
        numbers = numbers.toarray()
    cells = numbers.data if is_sparse(numbers) else numbers
    with np.errstate(over="ignore"):
        cells[cells.astype(np.float32) == np.float32(missing)] = np.nan  # as XGBoost compares
    return numbers


def moments(numbers: Any) -> tuple[Floats, Floats]:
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


def medians(numbers: Any) -> Floats:
    if is_sparse(numbers):
        found = np.zeros(numbers.shape[1])  # as in every column of which most is zero
        busy = 2 * np.diff(numbers.tocsc().indptr) >= numbers.shape[0]
        found[busy] = medians(numbers[:, np.flatnonzero(busy)].toarray())
        return found
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # an empty column
        return np.asarray(np.nanmedian(numbers, axis=0))


def hardly_held(numbers: Floats, values: Floats) -> Masks:
    """For each column, whether almost no row comes near its one of `values`.

    Near is within a quarter of the interquartile range, which holds about a quarter of a smooth
    column's rows, or within half the way to the median. Standard deviations would not do: a long
    tail makes them so large that a mean of 1,078 is near a column's 92% of zeros.
    """
    ordered = np.sort(numbers.T, axis=1)  # NaN goes last
    counts = len(numbers) - np.isnan(ordered).sum(axis=1)
    places = (np.maximum(counts - 1, 0) * np.array([[0.25], [0.5], [0.75]])).round().astype(int)
    low, middle, high = ordered[np.arange(len(ordered)), places]
    with np.errstate(invalid="ignore"):  # infinite cells
        reach = np.maximum((high - low) / 4, np.abs(values - middle) / 2) + 1e-6 * np.abs(values)
        near = (np.abs(ordered - values[:, None]) <= reach[:, None]).sum(axis=1)
    return np.asarray((near < _RARE * counts) & (counts >= _LEAST_ROWS) & np.isfinite(reach))

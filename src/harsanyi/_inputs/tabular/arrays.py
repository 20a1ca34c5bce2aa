"""Rows without column labels. This path needs NumPy alone."""

from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.lattice import Array
from harsanyi._inputs.maskers import ALWAYS_PRESENT, shifted
from harsanyi._inputs.models import Model
from harsanyi._inputs.tabular import columns as cols
from harsanyi._inputs.tabular.masker import RowMasker

_WIDE = 20  # in a sparse row past this width, columns at their baseline are no variables


def array_masker(request: cols.Request, model: Model) -> RowMasker:
    point = cols.one_row(request.row, "row")
    if point.dtype.kind not in "biuf":
        from harsanyi._inputs.tabular.frames import frame_masker

        return frame_masker(request, model)
    cols.check_width("model's input", model.width, len(point))
    columns = request.names or tuple(f"x{j}" for j in range(len(point)))
    cols.check_width("list of names", len(columns), len(point))
    names, owner = cols.variables(columns, request.groups)
    movable = np.full(len(point), point.dtype != bool)
    movable[[*model.categorical, *cols.locate(request.categorical, columns, "categorical")]] = False

    scale = None
    if request.background is not None:
        data = _matrix(request.background, len(point))
        for members in cols.grouped(owner):
            movable[members] &= ~cols.indicators(_dense(data, members))
        centre, scale = cols.moments(data)
    if request.baseline is not None:
        centre = _given(request, len(point))
    else:
        for members in cols.code_sets(owner, movable):
            centre[members] = _most_frequent(_dense(data, members))
    if request.tau is not None:
        step = request.tau * (1.0 if scale is None else scale)
        centre = np.where(
            movable, shifted(point, centre, step, overshoot=request.overshoot), centre
        )

    dtype = _common_dtype(point, centre)
    point, baseline = point.astype(dtype), centre.astype(dtype)
    if cols.is_sparse(request.row) and len(names) > _WIDE and (point != baseline).any():
        used = np.unique(owner[point != baseline])
        names = tuple(names[i] for i in used)
        owner = np.where(np.isin(owner, used), np.searchsorted(used, owner), ALWAYS_PRESENT)
    like = _form(request.row)
    return RowMasker(
        point, baseline, owner, movable, scale, names=names, columns=columns, like=like
    )


def _matrix(background: Any, width: int) -> Any:
    data = background.tocsr() if cols.is_sparse(background) else checks.as_array(background)
    data = data.reshape(1, -1) if data.ndim == 1 and width > 1 else data
    data = data.reshape(-1, 1) if data.ndim == 1 else data
    if data.ndim != 2 or not data.shape[0] or data.dtype.kind not in "biuf":
        raise ValueError(
            f"The background must be numbers of shape (rows, {width}) with at least one row, but "
            f"has shape {data.shape} and dtype {data.dtype}."
        )
    cols.check_width("background", data.shape[1], width)
    return data


def _dense(data: Any, members: Array) -> Array:
    return np.asarray(data[:, members].toarray() if cols.is_sparse(data) else data[:, members])


def _most_frequent(block: Array) -> Array:
    known = block[~np.isnan(block).any(axis=1)]
    rows, counts = np.unique(known if len(known) else block, axis=0, return_counts=True)
    return np.asarray(rows[counts.argmax()])


def _given(request: cols.Request, width: int) -> Array:
    if request.has_scalar_baseline:
        row = np.full(width, checks.as_array(request.baseline))
    else:
        row = cols.one_row(request.baseline, "baseline")
    cols.check_width("baseline", len(row), width)
    if row.dtype.kind not in "biuf":
        raise TypeError(
            f"The row holds numbers, but the baseline holds {checks.listing(row[:1])}. Pass a "
            "number or a row; for the mean of some data, pass it as background=."
        )
    return row


def _common_dtype(point: Array, baseline: Array) -> Any:
    """The row's dtype, unless it is no float and cannot hold the baseline."""
    with np.errstate(invalid="ignore"):
        fits = point.dtype.kind == "f" or (baseline.astype(point.dtype) == baseline).all()
    return point.dtype if fits else np.float64


def _form(row: Any) -> Any:
    if cols.is_sparse(row):
        return row.reshape(1, -1).tocsr()
    return row.detach().new_empty(0) if hasattr(row, "detach") else None

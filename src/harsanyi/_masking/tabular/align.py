"""Labelled data, brought to the same columns in the same order, and to the same dtypes."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core import checks
from harsanyi._masking.tabular.arrays import dense
from harsanyi._masking.tabular.request import (
    check_width,
    is_labelled,
    is_records,
    is_series,
    is_sparse,
    one_row,
    several_rows,
)


def column_labels(
    row: Any, others: Sequence[Any], names: Sequence[str] | None, fitted: Sequence[str] | None
) -> list[Hashable]:
    """The labels that the model gets: the `fitted` ones, else those of the first labelled data."""
    labelled = [data for data in others if is_labelled(data)]
    own: list[Hashable] = _labels(labelled[0], "data") if labelled else list(names or ())
    if fitted:
        # LightGBM stores names with underscores for spaces.
        spelled = {str(label).replace(" ", "_"): label for label in own}
        spelled |= {str(label): label for label in own}
        return [spelled.get(name, name) for name in fitted]
    if is_labelled(row):
        _find(_labels(row, "row"), own, "background")
    return own or list(range(len(one_row(row, "row"))))


def row_cells(data: Any, labels: Sequence[Hashable], role: str) -> list[Any]:
    """A row's values in the order of `labels`."""
    if not is_labelled(data):
        cells = list(one_row(data, role))
        if len(cells) != len(labels):
            raise ValueError(
                f"The {role} has {len(cells)} columns, but there are {len(labels)}: "
                f"{checks.listing(labels)}."
            )
        return cells
    order = _find(labels, _labels(data, role), role)
    if isinstance(data, pd.DataFrame):
        if len(data) != 1:
            raise several_rows(role, data.shape)
        cells = [column.array[0] for _, column in data.items()]
    else:
        cells = list(data.values()) if isinstance(data, Mapping) else list(data.array)
    return [cells[j] for j in order]


def own_dtypes(data: Any, labels: Sequence[Hashable], role: str) -> list[Any]:
    """Each column's dtype, or None where the data has none for it."""
    if not isinstance(data, pd.DataFrame):
        return [None] * len(labels)
    dtypes = list(data.dtypes)
    return [dtypes[j] for j in _find(labels, _labels(data, role), role)]


def as_frame(data: Any, labels: Sequence[Hashable], role: str) -> pd.DataFrame:
    """A table with at least one row. One without labels gets them, unless they are positions."""
    if is_series(data) or isinstance(data, Mapping):
        raise TypeError(
            f"The {role} must be a table, but is a {type(data).__name__}. If it is the row "
            "that masked columns take, pass it as baseline=."
        )
    if not isinstance(data, pd.DataFrame):
        if not isinstance(data, list):
            data = np.atleast_2d(dense(data) if is_sparse(data) else checks.as_array(data))
        by_name = is_records(data) and list(labels) != list(range(len(labels)))
        data = pd.DataFrame(data).infer_objects()
        if len(data) and not by_name:
            check_width(role, data.shape[1], len(labels))
            data.columns = labels
    if not len(data):
        raise ValueError(f"The {role} has no rows. Pass data such as the training set.")
    return data


def frame_columns(frame: pd.DataFrame, labels: Sequence[Hashable], role: str) -> list[Any]:
    """The arrays of a frame's columns, in the order of `labels`."""
    columns = [column for _, column in frame.items()]
    return [_array(columns[j]) for j in _find(labels, _labels(frame, role), role)]


def column_dtype(cell: Any, baseline: Any, *known: Any) -> Any:
    """The first dtype that is known, else that of the row's value, unless that is missing."""
    dtype = next((dtype for dtype in known if dtype is not None), None)
    if dtype is None:
        return pd.Series([baseline if pd.isna(cell) and isinstance(baseline, str) else cell]).dtype
    return dtype.subtype if isinstance(dtype, pd.SparseDtype) else dtype


def same_dtype(first: Any, second: Any) -> bool:
    """pandas calls categories equal in any order, but a model may read their codes."""
    if first is second:
        return True
    if isinstance(first, pd.CategoricalDtype) and first == second:
        return bool(first.categories.equals(second.categories))
    return bool(first == second)


def conformed(label: Hashable, given: Sequence[Any], dtype: Any) -> Any:
    """Cells as an array of the column's dtype. Integers become floats only where they must."""
    if isinstance(dtype, np.dtype) and dtype.kind == "O":
        return np.fromiter(given, object, len(given))
    cells = [None if pd.isna(cell) else cell for cell in given]
    known = [cell for cell in cells if cell is not None]
    _check_fit(label, known, dtype)
    plain = isinstance(dtype, np.dtype)
    if dtype.kind in "biu":
        if _holds(dtype, known, missing=len(known) < len(cells)):
            cast = bool if dtype.kind == "b" else int
            cells = [None if cell is None else cast(cell) for cell in cells]
        else:
            dtype = np.dtype(np.float64) if plain else pd.Float64Dtype()
    if plain and dtype.kind not in "mM":
        return np.array(cells, dtype=dtype)
    return pd.array(cells, dtype=dtype)


def is_number(dtype: Any) -> bool:
    return dtype.kind in "iuf"


def is_countable(dtype: Any) -> bool:
    """Whether it holds numbers or booleans."""
    return dtype.kind in "biufc"


def _check_fit(label: Hashable, cells: list[Any], dtype: Any) -> None:
    if isinstance(dtype, pd.CategoricalDtype):
        if strange := [cell for cell in dict.fromkeys(cells) if cell not in dtype.categories]:
            raise ValueError(
                f"The column {label!r} has no category {checks.listing(strange)}. It has "
                f"{checks.listing(dtype.categories)}. Give the background's column a dtype with "
                "all categories, in the order that the model was trained on."
            )
    elif is_countable(dtype):
        if strange := [cell for cell in cells if not isinstance(cell, Real | np.bool_)]:
            raise ValueError(f"The column {label!r} holds numbers, but got {strange[0]!r}.")
    elif strange := [cell for cell in cells if isinstance(cell, Real)]:
        raise ValueError(
            f"The column {label!r} has dtype {dtype}, which cannot hold {strange[0]!r}. Give a "
            "row as the baseline, or pass background=."
        )


def _holds(dtype: Any, numbers: list[Any], missing: bool) -> bool:
    if missing and isinstance(dtype, np.dtype):
        return False
    with np.errstate(invalid="ignore"):
        cast = np.array(numbers).astype(getattr(dtype, "numpy_dtype", dtype))
    return bool((cast == np.array(numbers)).all())


def _array(column: pd.Series) -> Any:
    """NumPy's own array where that says all, else that of pandas."""
    plain = isinstance(column.dtype, np.dtype | pd.SparseDtype) and column.dtype.kind not in "mM"
    return np.asarray(column.array) if plain else column.array


def _labels(data: Any, role: str) -> list[Hashable]:
    labels = list(data.keys())
    if repeated := [name for name, count in Counter(map(str, labels)).items() if count > 1]:
        raise ValueError(
            f"The {role} has several columns named {checks.listing(repeated)}. Rename or drop one."
        )
    return labels


def _find(wanted: Sequence[Hashable], labels: Sequence[Hashable], role: str) -> list[int]:
    position = {str(label): j for j, label in enumerate(labels)}
    if missing := [label for label in wanted if str(label) not in position]:
        raise ValueError(
            f"The {role} lacks the column {checks.listing(missing)}. It has "
            f"{checks.listing(labels)}."
        )
    return [position[str(label)] for label in wanted]

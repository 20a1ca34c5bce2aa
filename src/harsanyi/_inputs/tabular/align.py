"""The row, the background and the baseline, brought to the same columns in the same order."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core import checks
from harsanyi._inputs.models import Model
from harsanyi._inputs.tabular import columns as cols


def column_labels(request: cols.Request, model: Model) -> list[Hashable]:
    """The labels that the model gets: its own, else the background's, else the row's."""
    labelled = [
        d for d in (request.background, request.row, request.baseline) if cols.is_labelled(d)
    ]
    own: list[Hashable] = _labels(labelled[0], "data") if labelled else list(request.names or ())
    if model.columns:
        # LightGBM stores names with underscores for spaces.
        spelled = {str(label).replace(" ", "_"): label for label in own}
        spelled |= {str(label): label for label in own}
        return [spelled.get(name, name) for name in model.columns]
    if labelled and cols.is_labelled(request.row):
        _find(_labels(request.row, "row"), own, "background")
    return own or list(range(len(cols.one_row(request.row, "row"))))


def row_cells(data: Any, labels: list[Hashable], role: str) -> tuple[list[Any], list[Any]]:
    """A row's values in the order of `labels`, and their dtypes where it has one a column."""
    if not cols.is_labelled(data):
        cells = list(cols.one_row(data, role))
        if len(cells) != len(labels):
            raise ValueError(
                f"The {role} has {len(cells)} columns, but there are {len(labels)}: "
                f"{checks.listing(labels)}."
            )
        return cells, [None] * len(labels)
    order = _find(labels, _labels(data, role), role)
    if not isinstance(data, pd.DataFrame):
        cells = list(data.values()) if isinstance(data, Mapping) else list(data.array)
        return [cells[j] for j in order], [None] * len(labels)
    if len(data) != 1:
        raise cols.several_rows(role, data.shape)
    columns = [column.array for _, column in data.items()]
    dtypes = list(data.dtypes)
    return [columns[j][0] for j in order], [dtypes[j] for j in order]


def background_columns(data: Any, labels: list[Hashable]) -> list[pd.Series]:
    if cols.is_series(data) or isinstance(data, Mapping):
        raise TypeError(
            f"The background must be a table, but is a {type(data).__name__}. If it is the row "
            "that masked columns take, pass it as baseline=."
        )
    if not isinstance(data, pd.DataFrame):
        if not isinstance(data, list):
            data = np.atleast_2d(data.toarray() if cols.is_sparse(data) else checks.as_array(data))
        data = pd.DataFrame(data).infer_objects()
        cols.check_width("background", data.shape[1], len(labels))
        data.columns = labels
    if not len(data):
        raise ValueError("The background has no rows. Pass data such as the training set.")
    columns = [column for _, column in data.items()]
    return [columns[j] for j in _find(labels, _labels(data, "background"), "background")]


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

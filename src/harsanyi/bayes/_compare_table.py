"""`compare` for a raw table: the task, the encoding and the network follow from the data."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from pandas.api import types
from torch import Tensor

from harsanyi._core.checks import instance, listing, one_of, unique_names, whole_number

from ._compare import compare
from ._comparison import Comparison
from ._data import Task, hold_out
from ._seeds import derive
from ._table_network import Target, encode, learn_columns, perceptron, table_network

__all__ = ["compare_table"]

# Training rows from which to use so many affine layers, of that width. The prior collapses a
# deep network on few rows; the largest is the paper's MLP-8.
_SIZES = ((10_000, 8, 100), (1_000, 5, 64), (0, 3, 32))
_MAX_NUMERIC_CLASSES = 20


def compare_table(
    frame: pd.DataFrame,
    label: str,
    *,
    task: str | None = None,
    layers: int | None = None,
    width: int | None = None,
    seed: int = 0,
    **options: Any,
) -> Comparison:
    """Train and compare Bayesian and ordinary perceptrons on a table as it comes.

    Each column is one variable. Numbers and dates are standardised, text is one-hot encoded,
    rows without a label are dropped and a fifth of the rest is held out; the notes say which.
    The result's `networks` are `TableNetwork`s, which predict from the raw table and can be saved.

    Args:
        frame: The inputs and the label.
        label: The column to predict.
        task: `"classification"` or `"regression"`. By default, numbers are classes if they are
            whole and take at most 20 values.
        layers: Affine layers: by default 3, from 1,000 training rows 5, and from 10,000 rows 8.
        width: Units in a hidden layer: by default 32, 64 and 100 for those three sizes.
        seed: As in `compare`.
        **options: `comparisons`, `noise_scales`, `inputs`, `draws`, `max_draws`, `tau`,
            `training` and `progress`, as in `compare`.
    """
    frame, label, notes = _labelled_rows(frame, label)
    target, y = _target(frame[label], one_of("task", task, (None, "classification", "regression")))
    found = Task(None if target.classes is None else tuple(target.classes))
    kept, held = (rows.numpy() for rows in hold_out(y, found, seed))
    columns, decided = learn_columns(frame.drop(columns=label).iloc[kept])
    x = encode(frame, columns)
    _, usual_layers, usual_width = next(size for size in _SIZES if len(kept) >= size[0])
    layers = usual_layers if layers is None else whole_number("layers", layers, 2)
    width = usual_width if width is None else whole_number("width", width)
    outputs = 1 if target.classes is None else len(target.classes)
    result = compare(
        perceptron([x.shape[1], *[width] * (layers - 1), outputs], derive(seed)),
        x[kept],
        y[kept],
        test=(x[held], y[held]),
        segments=np.repeat(np.arange(len(columns)), [column.width for column in columns]),
        training={**(options.pop("training", None) or {}), "task": found.name},
        seed=seed,
        **options,
    )
    goal = f"the {outputs} classes of {label!r}" if outputs > 1 else f"{label!r}, standardised,"
    setting = (
        f"Networks of {layers} affine layers and width {width} learned {goal} from "
        f"{len(kept):,} rows; {len(held):,} more tested them."
    )
    networks = {
        name: table_network(network, columns, target, int(result.scores["draws"][name]), seed)
        for name, network in result.networks.items()
    }
    return replace(result, networks=networks, notes=(setting, *result.notes, *notes, *decided))


def _labelled_rows(frame: pd.DataFrame, label: str) -> tuple[pd.DataFrame, str, list[str]]:
    instance(frame, pd.DataFrame, "For arrays and your own network, use compare.")
    frame, label = frame.rename(columns=str), str(label)
    if label not in unique_names(frame.columns):
        raise ValueError(f"There is no column {label!r}. The columns are {listing(frame.columns)}.")
    missing = int(frame[label].isna().sum())
    notes = [f"Rows without a label in {label!r} were left out: {missing:,}."] if missing else []
    return frame[frame[label].notna()], label, notes


def _target(values: pd.Series[Any], task: str | None) -> tuple[Target, Tensor]:
    """What the label column is, and its codes or standardised values."""
    name, distinct = str(values.name), values.drop_duplicates().tolist()
    if len(distinct) < 2:
        found = f"only the value {distinct[0]!r}" if distinct else "no value"
        raise ValueError(f"The label column {name!r} holds {found}; at least two are needed.")
    numeric = types.is_numeric_dtype(values)
    numbers = values.to_numpy(np.float64) if numeric else np.zeros(0)
    if np.isinf(numbers).any():
        raise ValueError(f"The label column {name!r} holds an infinite value. Drop that row.")
    few = len(distinct) <= min(_MAX_NUMERIC_CLASSES, len(values) / 2) and not (numbers % 1).any()
    if task == "regression" or (task is None and numeric and not few):
        if not numeric:
            raise ValueError(
                f"Regression needs numbers, but the label column {name!r} holds "
                f"{listing(distinct, 3)}."
            )
        target = Target(name, None, float(numbers.mean()), float(numbers.std()))
        return target, torch.tensor((numbers - target.mean) / target.sd)
    if len(distinct) > max(len(values) / 2, 2):
        raise ValueError(
            f"The label column {name!r} has {len(distinct):,} different values in {len(values):,} "
            f"rows, such as {listing(distinct, 3)}: too many for classes. Choose another column, "
            "or make it numeric for regression."
        )
    if not any(all(isinstance(v, kind) for v in distinct) for kind in (str, int, float)):
        values = values.astype(str)  # dates and mixed types are stored as text
    classes = sorted(values.drop_duplicates().tolist())
    return Target(name, classes), torch.tensor(pd.Index(classes).get_indexer(pd.Index(values)))

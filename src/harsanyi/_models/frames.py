"""Turns the columns of a batch into what a library takes: numbers, codes or categories."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core.lattice import Array, Floats
from harsanyi._models.models import is_instance

Categories = Mapping[int, Sequence[Any]]  # the values of some columns, in the order of their codes


def is_frame(batch: Any) -> bool:
    return isinstance(batch, pd.DataFrame) or is_instance(batch, "polars", "DataFrame")


def is_sparse(batch: Any) -> bool:
    return hasattr(batch, "tocsr")


def as_pandas(frame: Any) -> pd.DataFrame:
    if isinstance(frame, pd.DataFrame):
        return frame
    return pd.DataFrame({name: frame[name].to_numpy() for name in frame.columns})


def numbers(batch: Any, categories: Categories | None = None) -> Floats:
    """Turn a batch into new floats, with codes for categories and NaN for what is unknown."""
    if not is_frame(batch):
        return np.array(batch.toarray() if is_sparse(batch) else batch, dtype=np.float64)
    frame, categories = as_pandas(batch), categories or {}
    if not categories and not any(isinstance(d, pd.CategoricalDtype) for d in frame.dtypes):
        with suppress(ValueError):  # the column that holds text is named below
            return np.asarray(frame.to_numpy(np.float64, na_value=np.nan, copy=True))
    table = np.empty(frame.shape)
    for j, (_, column) in enumerate(frame.items()):
        if j in categories or isinstance(column.dtype, pd.CategoricalDtype):
            found = codes(column, categories[j]) if j in categories else column.array.codes
            table[:, j] = np.where(found < 0, np.nan, found)
        else:
            table[:, j] = _floats(column)
    return table


def _floats(column: pd.Series) -> Floats:
    try:
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    except ValueError as error:
        raise ValueError(
            f"The column {column.name!r} holds text, but the model stores no names for its "
            "categories. Give it the training data's codes or category dtype."
        ) from error


def with_categories(batch: Any, categories: Categories) -> Any:
    """Give a frame's columns these categories, in this order. Other batches hold codes."""
    if not categories or not is_frame(batch):
        return batch
    frame = as_pandas(batch).copy(deep=False)
    for j, known in categories.items():
        frame.isetitem(j, pd.Categorical.from_codes(codes(frame.iloc[:, j], known), known))
    return frame


def codes(column: pd.Series, known: Sequence[Any]) -> Array:
    """Find each cell's place among the known categories, or -1.

    Cells are compared as text, since a file does not tell 7 from 7.0 or "7". Whole numbers in
    place of categories that are all words are taken as their codes.
    """
    cells, values = column.array.factorize()
    place = {text(value): code for code, value in enumerate(known)}
    if column.dtype.kind in "iuf" and not any(map(_is_number, place)):
        place = {str(code): code for code in range(len(known))}
    return np.take([*(place.get(text(value), -1) for value in values), -1], np.asarray(cells))


def text(value: Any) -> str:
    """Write a cell as text, in which 7 and 7.0 are the same."""
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if whole else value)


def _is_number(word: str) -> bool:
    try:
        return bool(np.isfinite(float(word)))
    except ValueError:
        return False


def spelled(
    names: Sequence[str], examples: Sequence[Any], spell: Callable[[str], str]
) -> list[str]:
    """Find the data's own labels for columns whose names a library has changed by `spell`."""
    labels = [str(label) for example in examples for label in labels_of(example)]
    own = {spell(label): label for label in labels} | {label: label for label in labels}
    return [own.get(name, name) for name in names]


def labels_of(data: Any) -> list[Any]:
    """List the column labels of a frame, a Series or a mapping."""
    if is_frame(data):
        return list(data.columns)
    return list(data.keys()) if isinstance(data, pd.Series | Mapping) else []

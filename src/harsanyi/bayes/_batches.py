"""The batches of a training, from arrays or from a DataLoader."""

from __future__ import annotations

import hashlib
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from harsanyi._core.checks import whole_number
from harsanyi.bayes._data import (
    as_inputs,
    as_labels,
    infer_task,
    labelled,
)

CHECKED_ROWS = 2048  # enough to tell a collapse


class ArrayBatches:
    """Shuffled batches of arrays; if `balanced`, every class is drawn equally often."""

    def __init__(
        self, model: nn.Module, X: Any, y: Any, task: str | None, size: int | None, balanced: bool
    ) -> None:
        self.inputs, self.targets, self.task = labelled(model, X, y, task)
        if balanced and self.task.regression:
            raise ValueError("balanced=True needs classes, but y holds regression targets.")
        self.rows = len(self.inputs)
        self._size = min(512, max(32, self.rows // 8)) if size is None else size
        self._size = whole_number("batch_size", self._size)
        # Batch normalisation fails on one row, so a last batch of one joins the batch before it.
        self.steps = max(1, math.ceil((self.rows - (self._size > 1)) / self._size))
        self._odds = 1 / self.targets.bincount().double()[self.targets] if balanced else None

    def epoch(self) -> Iterator[tuple[Tensor, Tensor]]:
        if self._odds is None:
            order = torch.randperm(self.rows)
        else:
            order = torch.multinomial(self._odds, self.rows, replacement=True)
        for rows in order.tensor_split([self._size * step for step in range(1, self.steps)]):
            yield self.inputs[rows], self.targets[rows]

    def scored(self, limit: int | None) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the rows on which to score the network: all, or a random `limit`."""
        rows = torch.randperm(self.rows)[:limit]
        yield self.inputs[rows], self.targets[rows]

    def identity(self) -> dict[str, Any]:
        """Give what a checkpoint must agree on."""
        digest = hashlib.sha256()
        for tensor in (self.inputs, self.targets):
            digest.update(tensor.cpu().contiguous().view(torch.uint8).numpy().data)
        return {"data": digest.hexdigest()[:16], "batch_size": self._size}


class LoaderBatches:
    """The (inputs, labels) batches of a DataLoader, which is read once to check and count them."""

    def __init__(self, model: nn.Module, loader: DataLoader[Any], task: str | None) -> None:
        self._model, self._loader = model, loader
        labels, first = [], None
        for x, y in self._checked():
            first = x if first is None else first
            labels.append(y)
        if first is None:
            raise ValueError("The DataLoader gave no batch.")
        self.task = infer_task(model, first, np.concatenate(labels), task)
        self.targets = self.task.encode(np.concatenate(labels))
        self.steps = len(labels)
        # The KL is shared among the rows of the data set, which a sampler may repeat or drop.
        whole = loader.drop_last or getattr(loader.sampler, "replacement", False)
        sized = (
            whole and hasattr(loader.dataset, "__len__") and not hasattr(loader.sampler, "indices")
        )
        self.rows = len(loader.dataset) if sized else len(self.targets)  # type: ignore[arg-type]

    def _checked(self) -> Iterator[tuple[Tensor, Any]]:
        for batch in self._loader:
            if not isinstance(batch, tuple | list) or len(batch) != 2:
                raise ValueError(
                    "The DataLoader must give pairs (inputs, labels), but gave a "
                    f"{type(batch).__name__} of length {len(batch)}."
                )
            inputs = as_inputs(batch[0], self._model)
            yield inputs, as_labels(batch[1], len(inputs))

    def epoch(self) -> Iterator[tuple[Tensor, Tensor]]:
        return ((inputs, self.task.encode(labels)) for inputs, labels in self._checked())

    def scored(self, limit: int | None) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the batches on which to score the network: all, or about `limit` rows."""
        stride = 1 if limit is None else max(1, len(self.targets) // limit)
        return itertools.islice(self.epoch(), 0, None, stride)

    def identity(self) -> dict[str, Any]:
        """Give what a checkpoint must agree on."""
        return {"data": f"a DataLoader of {self.rows} rows", "batch_size": self._loader.batch_size}


Batches = ArrayBatches | LoaderBatches


def batches_of(
    model: nn.Module, X: Any, y: Any, task: str | None, size: int | None, balanced: bool
) -> Batches:
    """Read arrays or a DataLoader, and refuse labels from which nothing can be learned."""
    data: Batches
    if not isinstance(X, DataLoader):
        data = ArrayBatches(model, X, y, task, size, balanced)
    elif y is not None or size is not None or balanced:
        raise ValueError("A DataLoader makes its own batches: omit y, batch_size and balanced.")
    else:
        data = LoaderBatches(model, X, task)
    if (data.targets == data.targets[0]).all():
        name = f" (column {y.name!r})" if isinstance(y, pd.Series) and y.name is not None else ""
        raise ValueError(f"y{name} has the same label in every row; training needs at least two.")
    return data

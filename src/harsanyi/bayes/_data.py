"""Users' inputs and labels as checked tensors, and random streams from a seed."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import pad

from harsanyi._core.checks import as_array, in_row_order, listing, one_of, whole_number
from harsanyi._models.networks.devices import device_of, first_weight, in_mode
from harsanyi._models.networks.ensemble import Ensemble, pool
from harsanyi._models.wrappers import architecture


def as_inputs(X: Any, model: nn.Module) -> Tensor:
    """Convert X to the model's floats; integers stay token ids if the model has an embedding."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"Expected a torch.nn.Module or a MeanField, got {type(model).__name__}.")
    inputs = X.detach() if isinstance(X, Tensor) else torch.tensor(_numbers(X))
    if inputs.ndim == 0 or len(inputs) == 0:
        raise ValueError(f"X must hold at least one row, got shape {tuple(inputs.shape)}.")
    embeds = any(isinstance(layer, nn.Embedding | nn.EmbeddingBag) for layer in model.modules())
    if embeds and not inputs.is_floating_point():
        return inputs.long()
    inputs = inputs.to(first_weight(model).dtype)
    inputs = inputs[:, None] if inputs.ndim == 1 else inputs
    if not inputs.isfinite().all():
        row, position = (~inputs.isfinite()).flatten(1).nonzero()[0].tolist()
        column = X.columns[position] if isinstance(X, pd.DataFrame) else position
        raise ValueError(
            f"X has a missing or infinite value in column {column!r}, first in row {row}. "
            "Fill it in or drop the row."
        )
    return inputs


def _numbers(X: Any) -> NDArray[Any]:
    if isinstance(X, pd.DataFrame):
        if text := [c for c, kind in X.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]:
            raise ValueError(
                f"The columns {text} of X are not numeric. Encode them, or use "
                "bayes.compare_table, which does."
            )
        if not all(isinstance(kind, np.dtype) and kind.kind in "iu" for kind in X.dtypes):
            X = X.to_numpy(np.float64, na_value=np.nan)
    array = np.asarray(X)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"X must be an array of numbers, got {type(X).__name__} of {array.dtype}.")
    return np.ascontiguousarray(array)


def as_labels(y: Any, rows: int, X: Any = None) -> NDArray[Any]:
    """Convert y to an array with one entry, or one row, for each input of X, and none missing."""
    if y is None:
        raise ValueError("y is missing: give labels beside X.")
    name = f"y (column {y.name!r})" if isinstance(y, pd.Series) and y.name is not None else "y"
    labels = as_array(in_row_order("y", y, X))
    if labels.ndim not in (1, 2) or len(labels) != rows:
        raise ValueError(f"X has {rows} rows, but {name} has shape {labels.shape}.")
    missing = ~np.isfinite(labels) if labels.dtype.kind == "f" else pd.isna(labels)
    if missing.any():
        raise ValueError(
            f"{name} has {missing.sum()} missing or infinite labels, the first in row "
            f"{np.argwhere(missing)[0, 0]}. Drop those rows."
        )
    return labels[:, 0] if labels.ndim == 2 and labels.shape[1] == 1 else labels


@dataclass(frozen=True)
class Task:
    """What the outputs mean: `classes` holds the label of each output, or None in regression."""

    classes: tuple[Any, ...] | None

    @property
    def regression(self) -> bool:
        return self.classes is None

    @property
    def name(self) -> str:
        return "regression" if self.regression else "classification"

    @property
    def output(self) -> str:
        """What the network returns, as `output=` spells it."""
        return "value" if self.regression else "logits"

    @property
    def measure(self) -> str:
        return "R²" if self.regression else "accuracy"

    def encode(self, labels: NDArray[Any]) -> Tensor:
        """Turn labels into output indices (rows,), or values (rows, outputs)."""
        if self.classes is None:
            return torch.tensor(labels.astype(np.float64)).reshape(len(labels), -1)
        labels = labels.astype(np.int64) if labels.dtype.kind == "b" else labels
        codes = pd.Index(self.classes).get_indexer(pd.Index(labels))
        if (codes < 0).any():
            unknown = labels[codes < 0].tolist()[0]
            raise ValueError(f"The label {unknown!r} is not among the classes {self.classes}.")
        return torch.tensor(codes, dtype=torch.long)

    def pooled(self, outputs: Iterable[Tensor]) -> Tensor:
        """Average the outputs of draws into probabilities, or values: (rows, outputs)."""
        mean = pool(outputs, self.output)
        return mean if self.regression else mean.exp()


def task_name(task: str | None) -> str | None:
    """Check a user's `task`."""
    return one_of("task", task, ("classification", "regression", None))


def ordinary(module: Any, name: str = "module", remedy: str = "") -> nn.Module:
    """Refuse anything but a torch module without draws."""
    if not isinstance(module, nn.Module) or hasattr(module, "per_draw"):
        found = type(module).__name__
        raise TypeError(f"{name} must be an ordinary torch module, got {found}. {remedy}".strip())
    return module


def log_probabilities(logits: Tensor) -> Tensor:
    """Compute ln p, as (rows, classes). A single logit z stands for the two logits (0, z)."""
    logits = logits.reshape(len(logits), -1)
    if logits.shape[1] == 1:
        logits = pad(logits, (1, 0))
    return logits.log_softmax(1)


def infer_task(model: nn.Module, inputs: Tensor, labels: NDArray[Any], task: str | None) -> Task:
    """Match labels with the network's outputs.

    Labels are classes unless they are fractional, form a matrix, or take values besides 0 and 1
    for a single output. Integers that can be output indices are; other labels go in sorted order.
    """
    task, outputs = task_name(task), count_outputs(model, inputs)
    numeric = labels.dtype.kind in "biuf"
    distinct = pd.unique(labels.ravel()).tolist()
    whole = numeric and all(value == int(value) for value in distinct)
    values = numeric and (not whole or (outputs == 1 and not set(distinct) <= {0, 1}))
    if task == "regression" or (task is None and (values or labels.ndim == 2)):
        columns = labels[0].size if labels.ndim == 2 else 1
        if not numeric or columns != outputs:
            raise ValueError(
                f"Regression needs one numeric column of y for each of the network's {outputs} "
                f"outputs, got {columns} of dtype {labels.dtype}."
            )
        return Task(None)
    for network in _networks(model):
        _check_logits(network)
    size = max(outputs, 2)
    if labels.ndim == 1 and whole and all(0 <= value < size for value in distinct):
        return Task(tuple(range(size)))
    if labels.ndim == 2 or len(distinct) != size:
        raise ValueError(
            f"The network tells {size} classes apart, but y has shape {labels.shape} and "
            f"{len(distinct)} distinct labels, such as {distinct[:5]}. Give one label a row, "
            f"as an output index from 0 to {size - 1}."
        )
    return Task(tuple(sorted(distinct, key=None if numeric else str)))


def _networks(model: nn.Module) -> list[nn.Module]:
    """List the ordinary networks that a model runs."""
    inner = architecture(getattr(model, "architecture", model))  # a MeanField names its own
    return list(inner) if isinstance(inner, nn.ModuleList) else [inner]


def _check_logits(module: nn.Module) -> None:
    last = module[-1] if isinstance(module, nn.Sequential) else None
    if isinstance(last, nn.Softmax | nn.Sigmoid):
        raise ValueError(
            f"The network ends in {type(last).__name__}, but a classifier must return logits. "
            "Pass network[:-1]."
        )


def count_outputs(model: nn.Module, inputs: Tensor, name: str = "X") -> int:
    """Count the network's outputs, by trying it on two rows."""
    batch = inputs[:2].to(device_of(model))
    run = partial(model.run, model.members[0]) if isinstance(model, Ensemble) else model
    try:
        with torch.no_grad(), in_mode(model, training=False):
            output = run(batch.clone())
    except (RuntimeError, IndexError) as error:
        raise ValueError(
            f"The network fails on rows of {name}, which have shape {tuple(inputs.shape[1:])} and "
            f"dtype {inputs.dtype}: {error}"
        ) from error
    if not isinstance(output, Tensor) or output.ndim > 2 or output.shape[:1] != batch.shape[:1]:
        found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        raise ValueError(
            f"The network must return one tensor of shape (rows, outputs), but gave {found} "
            f"for {len(batch)} rows."
        )
    return output[0].numel()


def outputs_of(network: Callable[[Tensor], Tensor], inputs: Tensor, device: torch.device) -> Tensor:
    """Run a network on many rows, and return float64 (rows, outputs) on the CPU."""
    with torch.no_grad():
        parts = [network(part.to(device, copy=True)) for part in inputs.split(1024)]
    return torch.cat(parts).cpu().double().reshape(len(inputs), -1)


def labelled(model: nn.Module, X: Any, y: Any, task: str | None) -> tuple[Tensor, Tensor, Task]:
    """Check the inputs, encode the labels, and infer the task."""
    inputs = as_inputs(X, model)
    labels = as_labels(y, len(inputs), X)
    found = infer_task(model, inputs, labels, task)
    return inputs, found.encode(labels), found


def held_out(test: Any, X: Any = None) -> tuple[Any, Any] | None:
    """Check that `test` is a pair (X, y), and put a frame's columns in the order of X's."""
    if test is None:
        return None
    if not (isinstance(test, tuple | list) and len(test) == 2):
        raise TypeError(f"test must be a pair (X, y), but is a {type(test).__name__}.")
    rows, y = test
    own, wanted = (list(each.columns) if _is_frame(each) else [] for each in (rows, X))
    if not own or not wanted or own == wanted:
        return rows, y
    if missing := [name for name in wanted if name not in own]:
        raise ValueError(f"test lacks the columns {listing(missing)}, which X has.")
    return rows[wanted], y


def _is_frame(rows: Any) -> bool:
    return hasattr(rows, "columns") and hasattr(rows, "dtypes")


def encoded(test: tuple[Any, Any], network: nn.Module, task: Task) -> tuple[Tensor, Tensor]:
    """Convert held-out (X, y) as the training's are, and try the network on them."""
    inputs = as_inputs(test[0], network)
    count_outputs(network, inputs, "test")
    return inputs, task.encode(as_labels(test[1], len(inputs), test[0]))


def split_rows(targets: Tensor, task: Task, seed: int) -> tuple[Tensor, Tensor]:
    """Split into training rows and test rows: a random fifth, of each class if there are any."""
    if len(targets) < 10:
        raise ValueError(f"A comparison needs at least 10 labelled rows, got {len(targets)}.")
    rows = torch.randperm(len(targets), generator=generator(seed, 0, 1))
    if not task.regression:
        rows = rows[targets[rows].argsort(stable=True)]
    held = torch.arange(len(rows)) % 5 == 4
    return rows[~held].sort().values, rows[held].sort().values


def derive(seed: int, *stream: int) -> int:
    """Derive the seed of an independent stream."""
    sequence = np.random.SeedSequence(whole_number("seed", seed, 0), spawn_key=stream)
    return int(sequence.generate_state(1)[0])


def generator(seed: int, *stream: int, device: torch.device | str = "cpu") -> torch.Generator:
    """Make a torch generator for an independent stream."""
    return torch.Generator(device).manual_seed(derive(seed, *stream))

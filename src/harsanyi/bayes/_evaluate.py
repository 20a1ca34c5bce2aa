"""How well a network predicts, and whether that beats a constant."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ._checks import count
from ._data import Task, device_of, labelled
from ._likelihood import in_mode, log_probabilities
from ._mean_field import MeanField

__all__ = ["Score", "accuracy", "members", "predictions", "score"]

_LEAST_GAIN = 0.05


@dataclass(frozen=True)
class Score:
    """Accuracy (R² in regression), its standard error, and that of the best constant."""

    value: float
    se: float
    constant: float
    collapsed: bool


def members(model: nn.Module, draws: int, seed: int) -> Iterator[Callable[[Tensor], Tensor]]:
    """A BNN's fixed draws as functions; an ordinary network is its own only member."""
    if not isinstance(model, MeanField):
        yield model
        return
    weights = model._draws(seed)
    for index in range(count("draws", draws)):
        yield partial(model._run, weights(index))


def predictions(model: nn.Module, inputs: Tensor, task: Task, draws: int, seed: int) -> Tensor:
    """Probabilities, or values, averaged over draws: float64 (rows, outputs) on the CPU."""
    device, total, size = device_of(model), torch.zeros(()), 0
    with torch.no_grad(), in_mode(model, training=False):
        for member in members(model, draws, seed):
            output = torch.cat([member(part.to(device)) for part in inputs.split(1024)])
            output = output.cpu().double().reshape(len(inputs), -1)
            total = total + (output if task.regression else log_probabilities(output).exp())
            size += 1
    return total / size


def score(predicted: Tensor, targets: Tensor, task: Task, *, balanced: bool = False) -> Score:
    """Score predictions. A network has collapsed if it removes under 5% of a constant's error.

    A classifier may show its gain in log-loss, or in accuracy beyond two standard errors.
    """
    rows = len(targets)
    if task.regression:
        errors = (predicted - targets).square().mean(1)
        spread = (targets - targets.mean(0)).square().mean(1)
        ratio = errors.mean() / spread.mean()
        se = (errors - ratio * spread).std(correction=0) / spread.mean() / math.sqrt(rows)
        return Score(1 - float(ratio), float(se), 0.0, not 1 - float(ratio) > _LEAST_GAIN)
    weights = 1 / targets.bincount()[targets].double() if balanced else torch.ones(rows).double()
    value = float(weights[predicted.argmax(1) == targets].sum() / weights.sum())
    weights /= weights.sum()
    shares = targets.bincount(weights)
    se_value, constant = math.sqrt(value * (1 - value) / rows), float(shares.max())
    loss = -float(weights @ predicted[torch.arange(rows), targets].clamp(min=1e-12).log())
    sharper = loss < (1 - _LEAST_GAIN) * float(torch.special.entr(shares).sum())
    righter = value - constant > max(_LEAST_GAIN * (1 - constant), 2 * se_value)
    return Score(value, se_value, constant, not (sharper or righter))


def accuracy(
    model: nn.Module, X: Any, y: Any, *, draws: int = 100, task: str | None = None, seed: int = 0
) -> float:
    """The share of rows classified rightly; in regression, R². A BNN predicts by `draws` draws."""
    inputs, targets, found = labelled(model, X, y, task)
    return score(predictions(model, inputs, found, draws, seed), targets, found).value

"""How well a network predicts, and whether that beats a constant."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from harsanyi._core.checks import whole_number
from harsanyi._models.networks.devices import device_of, in_mode
from harsanyi._models.networks.ensemble import Ensemble

from ._data import Task, labelled, log_probabilities, outputs_of
from ._mean_field import MeanField
from ._sources import as_network

__all__ = ["Score", "accuracy", "evaluate", "members", "predictions", "score_of"]

_SCORING_DRAWS = 32
_LEAST_GAIN = 0.05

Member = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Score:
    """Accuracy (R² in regression), its standard error, and that of the best constant."""

    value: float
    se: float
    constant: float
    collapsed: bool


def members(model: nn.Module, draws: int, seed: int) -> list[Member]:
    """Up to `draws` fixed draws as functions; an ordinary network is its own only member."""
    if isinstance(model, MeanField):
        model = model.per_draw(draws, seed)
    if not isinstance(model, Ensemble):
        return [model]
    return [partial(model.run, index) for index in model.members[: whole_number("draws", draws)]]


def _outputs(model: nn.Module, team: list[Member], inputs: Tensor, task: Task) -> Iterator[Tensor]:
    """Each member's probabilities or values: float64 (rows, outputs) on the CPU."""
    for member in team:
        with in_mode(model, training=False):
            output = outputs_of(member, inputs, device_of(model))
        yield output if task.regression else log_probabilities(output).exp()


def predictions(model: nn.Module, inputs: Tensor, task: Task, draws: int, seed: int) -> Tensor:
    """Probabilities, or values, averaged over draws."""
    team = members(model, draws, seed)
    return sum(_outputs(model, team, inputs, task), torch.zeros(())) / len(team)


def evaluate(
    model: nn.Module,
    batches: Iterable[tuple[Tensor, Tensor]],
    task: Task,
    draws: int = _SCORING_DRAWS,
    seed: int = 0,
) -> Score:
    """Score a network. It has collapsed if it removes under 5% of a constant's error.

    Draws from the bare prior average to a random function, which may fit by luck. So a BNN has
    also collapsed unless the covariance of outputs and labels is clearly positive across draws.
    """
    team = members(model, draws, seed)
    means, labels, products, sums = [], [], [], []
    for inputs, y in batches:
        truth = y if task.classes is None else one_hot(y, len(task.classes)).double()
        total = torch.zeros_like(truth)
        for output in _outputs(model, team, inputs, task):
            total += output
            products.append((output * truth).sum())
            sums.append(output.sum(0))
        means.append(total / len(team))
        labels.append(truth)
    predicted, truth = torch.cat(means), torch.cat(labels)
    score = score_of(predicted, truth, regression=task.regression)
    covariances = torch.stack(products) - torch.stack(sums) @ truth.mean(0)
    by_draw = covariances.view(-1, len(team)).sum(0)
    lucky = len(team) > 1 and not by_draw.mean() > 3 * by_draw.std() / math.sqrt(len(team))
    return Score(score.value, score.se, score.constant, score.collapsed or lucky)


def score_of(predicted: Tensor, truth: Tensor, *, regression: bool) -> Score:
    """From values, or from probabilities and one-hot classes, as (rows, outputs)."""
    return _r2(predicted, truth) if regression else _accuracy(predicted, truth.argmax(1))


def _r2(predicted: Tensor, truth: Tensor) -> Score:
    errors = (predicted - truth).square().mean(1)
    spread = (truth - truth.mean(0)).square().mean(1)
    ratio = float(errors.mean() / spread.mean())
    se = (errors - ratio * spread).std(correction=0) / spread.mean() / math.sqrt(len(truth))
    return Score(1 - ratio, float(se), 0.0, not 1 - ratio > _LEAST_GAIN)


def _accuracy(predicted: Tensor, classes: Tensor) -> Score:
    """A gain may show in log-loss or in accuracy, with rows or with classes weighted equally."""
    rows, counts = len(classes), classes.bincount().double()
    hits = (predicted.argmax(1) == classes).double()
    losses = -predicted[torch.arange(rows), classes].clamp(min=1e-12).log()

    def gains(weights: Tensor) -> bool:
        weights = weights / weights.sum()
        shares = classes.bincount(weights)
        right, constant = float(weights @ hits), float(shares.max())
        se = math.sqrt(constant * abs(1 - constant) * float(weights.square().sum()))
        sharper = weights @ losses < (1 - _LEAST_GAIN) * torch.special.entr(shares).sum()
        return bool(sharper) or right - constant > max(_LEAST_GAIN * (1 - constant), 2 * se)

    value = float(hits.sum()) / rows
    collapsed = not (gains(torch.ones_like(hits)) or gains(1 / counts[classes]))
    return Score(
        value, math.sqrt(value * (1 - value) / rows), float(counts.max()) / rows, collapsed
    )


def accuracy(
    model: Any, X: Any, y: Any, *, draws: int = 100, task: str | None = None, seed: int = 0
) -> float:
    """The share of rows classified rightly; in regression, R².

    A network with draws, or an ensemble of networks, predicts by the mean of up to `draws` of them.
    """
    model = as_network(model)
    inputs, targets, found = labelled(model, X, y, task)
    return evaluate(model, [(inputs, targets)], found, draws, seed).value

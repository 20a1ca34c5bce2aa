"""How well a network predicts, on clean inputs and under attack."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import one_hot

from harsanyi._core.checks import positive_number, whole_number
from harsanyi._models.networks.devices import device_of, differentiating, in_mode
from harsanyi._models.networks.ensemble import Ensemble, pool
from harsanyi.bayes._data import Task, generator, labelled, log_probabilities, outputs_of
from harsanyi.bayes._mean_field import MeanField
from harsanyi.bayes._sources import as_network

SCORING_DRAWS = 32
_LEAST_GAIN = 0.05


@dataclass(frozen=True)
class Performance:
    """Accuracy (R² in regression), its standard error, and that of the best constant."""

    value: float
    se: float
    constant: float
    collapsed: bool
    loss: float  # the mean log-loss, or squared error


def _draw_outputs(model: nn.Module, inputs: Tensor, draws: int, seed: int) -> Iterator[Tensor]:
    """Run each of up to `draws` fixed draws. An ordinary network is its own only draw."""
    runs: list[Callable[[Tensor], Tensor]] = [model]
    if isinstance(model, MeanField):
        model = model.per_draw(draws, seed)
    if isinstance(model, Ensemble):
        runs = [partial(model.run, i) for i in model.members[: whole_number("draws", draws)]]
    for run in runs:
        with in_mode(model, training=False):
            output = outputs_of(run, inputs, device_of(model))
        yield output


def predictions(
    model: nn.Module, inputs: Tensor, task: Task, draws: int = SCORING_DRAWS, seed: int = 0
) -> Tensor:
    """Predict probabilities, or values, by the mean over draws."""
    return task.pooled(_draw_outputs(model, inputs, draws, seed))


def evaluate(
    model: nn.Module,
    batches: Iterable[tuple[Tensor, Tensor]],
    task: Task,
    draws: int = SCORING_DRAWS,
    seed: int = 0,
) -> Performance:
    """Score a network. It has collapsed if it removes under 5% of a constant's error.

    Draws from the bare prior average to a random function, which may fit by luck. So a BNN has
    also collapsed unless the covariance of outputs and labels is clearly positive across draws.
    """
    model = model.per_draw(draws, seed) if isinstance(model, MeanField) else model
    means, labels, products, sums = [], [], [], []

    def tallied(outputs: Iterable[Tensor], truth: Tensor) -> Iterator[Tensor]:
        for output in outputs:
            predicted = task.pooled([output])
            products.append((predicted * truth).sum())
            sums.append(predicted.sum(0))
            yield output

    for inputs, y in batches:
        labels.append(y if task.classes is None else one_hot(y, len(task.classes)).double())
        means.append(task.pooled(tallied(_draw_outputs(model, inputs, draws, seed), labels[-1])))
    truth = torch.cat(labels)
    found = performance(torch.cat(means), truth, regression=task.regression)
    covariances = torch.stack(products) - torch.stack(sums) @ truth.mean(0)
    by_draw = covariances.view(len(labels), -1).sum(0)
    lucky = len(by_draw) > 1 and not by_draw.mean() > 3 * by_draw.std() / math.sqrt(len(by_draw))
    return replace(found, collapsed=found.collapsed or lucky)


def performance(predicted: Tensor, truth: Tensor, *, regression: bool) -> Performance:
    """Score values, or probabilities against one-hot classes. Both are (rows, outputs)."""
    return _r2(predicted, truth) if regression else _accuracy(predicted, truth.argmax(1))


def _r2(predicted: Tensor, truth: Tensor) -> Performance:
    errors = (predicted - truth).square().mean(1)
    spread = (truth - truth.mean(0)).square().mean(1)
    ratio = float(errors.mean() / spread.mean())
    se = (errors - ratio * spread).std(correction=0) / spread.mean() / math.sqrt(len(truth))
    return Performance(1 - ratio, float(se), 0.0, not 1 - ratio > _LEAST_GAIN, float(errors.mean()))


def _accuracy(predicted: Tensor, classes: Tensor) -> Performance:
    """Score classes. A gain may show in log-loss or accuracy, with rows or classes alike."""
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
    se, constant = math.sqrt(value * (1 - value) / rows), float(counts.max()) / rows
    return Performance(value, se, constant, collapsed, float(losses.mean()))


def accuracy(
    model: Any, X: Any, y: Any, *, draws: int = 100, task: str | None = None, seed: int = 0
) -> float:
    """Compute the share of rows classified rightly; in regression, R².

    A network with draws, or an ensemble of networks, predicts by the mean of up to `draws` of them.
    """
    model = as_network(model)
    inputs, targets, found = labelled(model, X, y, task)
    return evaluate(model, [(inputs, targets)], found, draws, seed).value


@dataclass(frozen=True)
class Attack:
    """The attacked inputs, and the accuracy (in regression, R²) on them and on the clean ones."""

    inputs: NDArray[np.floating[Any]]
    accuracy: float
    clean_accuracy: float


@dataclass(frozen=True)
class Attacker:
    """x <- clip(x + step_size * sign(gradient of the loss)), from the clean input."""

    task: Task
    radius: float
    steps: int
    step_size: float
    draws: int = 1
    bounds: tuple[float, float] | None = None

    def __call__(self, model: nn.Module, x: Tensor, y: Tensor, source: torch.Generator) -> Tensor:
        if not x.is_floating_point():
            raise TypeError(
                "PGD needs continuous inputs, but X holds token ids. Attack a module that takes "
                "their embeddings instead."
            )
        low, high = x - self.radius, x + self.radius
        if self.bounds is not None:
            low, high = low.clamp(min=self.bounds[0]), high.clamp(max=self.bounds[1])
        with differentiating(model):
            for _ in range(self.steps):
                x = x.detach().requires_grad_(True)
                outputs = [member(x).reshape(len(x), -1) for member in self._fresh(model, source)]
                (gradient,) = torch.autograd.grad(self._loss(outputs, y), x)
                x = (x.detach() + self.step_size * gradient.sign()).clamp(low, high)
        return x

    def _fresh(self, model: nn.Module, source: torch.Generator) -> list[Callable[..., Tensor]]:
        """Draw the networks that one step attacks together."""
        if isinstance(model, MeanField):
            return [partial(model, generator=source)] * self.draws
        if isinstance(model, Ensemble):
            order = torch.randperm(len(model.members), generator=source, device=source.device)
            return [partial(model.run, model.members[i]) for i in order[: self.draws].tolist()]
        return [model]

    def _loss(self, outputs: list[Tensor], y: Tensor) -> Tensor:
        """Compute the predictive's squared error, or its log-odds against the true class.

        The log-odds has the cross-entropy's gradient direction, and does not saturate.
        """
        if self.task.regression:
            return (pool(outputs, "value") - y).square().sum()
        # Large logits would underflow as probabilities, and leave no gradient.
        pooled = torch.stack([log_probabilities(output) for output in outputs]).logsumexp(0)
        others = pooled.scatter(1, y[:, None], -torch.inf).logsumexp(1)
        return others.sum() - pooled.gather(1, y[:, None]).sum()


def pgd(
    model: Any,
    X: Any,
    y: Any,
    *,
    radius: float = 0.1,
    steps: int = 20,
    step_size: float | None = None,
    draws: int = 10,
    bounds: tuple[float, float] | None = None,
    task: str | None = None,
    seed: int = 0,
) -> Attack:
    """Attack each row within an l-infinity ball. The defaults are the ICML paper's.

    A BNN is attacked through `draws` fresh draws at every step, then scored on 100 others (or
    `draws`, if more): an attack on fixed draws would overstate its robustness. Any other model with
    draws is attacked through `draws` of its own, chosen anew at every step.

    Args:
        model: An ordinary module, a `MeanField`, the result of `dropout` or `from_samples`, or an
            ensemble of modules. It is left unchanged.
        X: Inputs, a row each.
        y: Their labels.
        radius: The largest change of any input value.
        steps: Gradient steps.
        step_size: By default 2 * radius / steps.
        draws: The draws for each step.
        bounds: The lowest and highest valid input value, such as (0, 1) for pixels.
        task: As in `fit`.
        seed: Seeds the draws.
    """
    model = as_network(model)
    inputs, targets, found = labelled(model, X, y, task)
    radius = positive_number("radius", radius, or_zero=True)
    steps = whole_number("steps", steps)
    step_size = 2 * radius / steps if step_size is None else positive_number("step_size", step_size)
    if bounds is not None and not bounds[0] <= inputs.min() <= inputs.max() <= bounds[1]:
        raise ValueError(
            f"X runs from {inputs.min():g} to {inputs.max():g}, outside bounds={bounds}."
        )
    attacker = Attacker(found, radius, steps, step_size, whole_number("draws", draws), bounds)
    device, source = device_of(model), generator(seed, 0, 0)
    batches = zip(inputs.split(512), targets.split(512), strict=True)
    moved = torch.cat(
        [attacker(model, x.to(device), t.to(device), source).cpu() for x, t in batches]
    )
    attacked, clean = (
        evaluate(model, [(x, targets)], found, max(draws, 100), seed).value for x in (moved, inputs)
    )
    moved = moved.to(torch.promote_types(moved.dtype, torch.float32))
    return Attack(moved.numpy(), attacked, clean)

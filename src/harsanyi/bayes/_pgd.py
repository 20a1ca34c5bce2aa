"""Projected gradient descent in the l-infinity norm (Madry et al., 2018)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from harsanyi._core.checks import positive_number, whole_number
from harsanyi._models.networks.devices import device_of, differentiating
from harsanyi._models.networks.ensemble import Ensemble

from ._data import Task, labelled, log_probabilities
from ._evaluate import evaluate
from ._mean_field import MeanField
from ._seeds import generator
from ._sources import as_network

__all__ = ["Attack", "Attacker", "pgd"]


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
        """The networks that one step attacks together."""
        if isinstance(model, MeanField):
            return [partial(model, generator=source)] * self.draws
        if isinstance(model, Ensemble):
            order = torch.randperm(len(model.members), generator=source, device=source.device)
            return [partial(model.run, model.members[i]) for i in order[: self.draws].tolist()]
        return [model]

    def _loss(self, outputs: list[Tensor], y: Tensor) -> Tensor:
        """The predictive's squared error, or its log-odds against the true class.

        The log-odds has the cross-entropy's gradient direction, and does not saturate.
        """
        if self.task.regression:
            return (torch.stack(outputs).mean(0) - y).square().sum()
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
    radius = 0.0 if radius == 0 else positive_number("radius", radius)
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

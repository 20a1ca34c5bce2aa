"""One step on the negative ELBO, and the state that resuming needs."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import nll_loss, softplus

from . import _store
from ._data import Task, device_of
from ._likelihood import gaussian_loss, log_probabilities
from ._mean_field import MeanField

__all__ = ["Trainer"]

_KIND = "training checkpoint"
_NOISE_PACE = 10  # one scalar on a log scale has further to go than any weight


class Trainer:
    """Minimises the mean negative log-likelihood + kl_share * KL."""

    def __init__(
        self,
        model: nn.Module,
        task: Task,
        *,
        kl_share: float,
        noise: float,
        momentum: float | None = None,
        weight_decay: float = 0.0,
    ) -> None:
        self.model, self.task, self.kl_share = model, task, kl_share
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        if not weights:
            raise ValueError("The network has no trainable parameter.")
        self.device = device_of(model)
        self.log_noise = weights[0].new_tensor([math.log(noise)]).requires_grad_(True)
        groups: list[dict[str, Any]] = [
            {"params": weights, "weight_decay": weight_decay},
            {"params": [self.log_noise]},
        ]
        fused = self.device.type in ("cpu", "cuda")
        self.optimizer: torch.optim.Optimizer
        if momentum is None:
            self.optimizer = torch.optim.Adam(groups, fused=fused)
        else:
            self.optimizer = torch.optim.SGD(groups, momentum=momentum, fused=fused)

    @property
    def noise(self) -> float:
        return math.exp(self.log_noise.item())

    def set_rate(self, rate: float) -> None:
        for group, pace in zip(self.optimizer.param_groups, (1, _NOISE_PACE), strict=True):
            group["lr"] = rate * pace

    def step(self, x: Tensor, y: Tensor, source: torch.Generator) -> Tensor:
        """Take a step; return the batch's summed loss and its hits (or squared error)."""
        self.optimizer.zero_grad()
        if isinstance(self.model, MeanField):
            totals = self._bayesian_gradients(self.model, x, y, source)
        else:
            totals = self._gradients(self.model(x), y)
        self.optimizer.step()
        return totals

    def _gradients(self, output: Tensor, y: Tensor) -> Tensor:
        if self.task.regression:
            residuals = output.reshape(y.shape) - y.to(output.dtype)
            loss = gaussian_loss(residuals, self.log_noise)
            tally = residuals.detach().square().mean(1).sum()
        else:
            log_p = log_probabilities(output)
            loss, tally = nll_loss(log_p, y), (log_p.argmax(1) == y).sum()
        loss.backward()
        return torch.stack([loss.detach().float() * len(y), tally.float()])

    def _bayesian_gradients(
        self, bnn: MeanField, x: Tensor, y: Tensor, source: torch.Generator
    ) -> Tensor:
        """Autograd gives g, the gradient in w = mu + sigma * e; the rest is closed form.

        With c = kl_share and prior deviation p, the gradient in mu is g + c mu / p^2, and that in
        rho is (g e + c (sigma / p^2 - 1 / sigma)) sigmoid(rho).
        """
        mu, rho = bnn.mu.detach(), bnn.rho.detach()
        sigma, noise = softplus(rho), bnn._noise(source)
        if bnn.random is not None:
            noise *= bnn.random
        drawn = torch.addcmul(mu, sigma, noise).requires_grad_(True)
        totals = self._gradients(bnn._run(bnn._layout.split(drawn), x), y)
        gradient, pull = drawn.grad, self.kl_share / bnn.prior_sigma**2
        assert gradient is not None
        spread = noise.mul_(gradient).add_(sigma, alpha=pull)
        spread.sub_(sigma.reciprocal_(), alpha=self.kl_share).mul_(rho.sigmoid())
        if bnn.random is not None:
            mu, spread = mu * bnn.random, spread.mul_(bnn.random)
        bnn.mu.grad, bnn.rho.grad = gradient.add_(mu, alpha=pull), spread
        return totals

    def save(
        self, path: _store.PathLike, settings: dict[str, Any], history: list[dict[str, float]]
    ) -> None:
        tensors = {f"model.{name}": value for name, value in self.model.state_dict().items()}
        for index, moments in self.optimizer.state_dict()["state"].items():
            tensors |= {f"adam.{index}.{name}": value for name, value in moments.items()}
        tensors["log_noise"] = self.log_noise
        _store.write(path, _KIND, tensors, settings=settings, history=history)

    def resume(
        self, path: _store.PathLike, settings: dict[str, Any], epochs: int
    ) -> list[dict[str, float]]:
        """Load a checkpoint of the same training; return its history."""
        tensors, header = _store.read(path, _KIND)
        history: list[dict[str, float]] = header["history"]
        stored = {**header["settings"], "epochs": max(len(history), epochs)}
        for name, value in {**settings, "epochs": epochs}.items():
            if stored.get(name) != value:
                raise ValueError(
                    f"The checkpoint {path} is of another training: its {name} is "
                    f"{stored.get(name)!r}, not {value!r}. Give another path, or delete it."
                )
        weights = _store.section(tensors, "model.")
        _store.check_shapes(path, weights, self.model.state_dict())
        self.model.load_state_dict(weights)
        self.log_noise.detach().copy_(tensors["log_noise"])
        state = self.optimizer.state_dict()
        for name, value in _store.section(tensors, "adam.").items():
            index, _, moment = name.partition(".")
            state["state"].setdefault(int(index), {})[moment] = value
        self.optimizer.load_state_dict(state)
        return history

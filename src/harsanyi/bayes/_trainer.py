"""The parts of training: batches, one step on the negative ELBO, and the state that resumes it."""

from __future__ import annotations

import hashlib
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import nll_loss, softplus
from torch.utils.data import DataLoader

from harsanyi._core.checks import whole_number
from harsanyi._models.networks.devices import device_of

from . import _store
from ._data import Task, as_inputs, as_labels, infer_task, labelled, log_probabilities
from ._mean_field import MeanField

__all__ = ["ArrayBatches", "LoaderBatches", "Trainer"]

_KIND = "training checkpoint"
_NOISE_PACE = 10  # one scalar on a log scale has further to go than any weight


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
        """The rows on which to score the network: all, or a random `limit`."""
        rows = torch.randperm(self.rows)[:limit]
        yield self.inputs[rows], self.targets[rows]

    def identity(self) -> dict[str, Any]:
        """What a checkpoint must agree on."""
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
        """The batches on which to score the network: all, or about `limit` rows from throughout."""
        stride = 1 if limit is None else max(1, len(self.targets) // limit)
        return itertools.islice(self.epoch(), 0, None, stride)

    def identity(self) -> dict[str, Any]:
        """What a checkpoint must agree on."""
        return {"data": f"a DataLoader of {self.rows} rows", "batch_size": self._loader.batch_size}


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
            loss = _gaussian_loss(residuals, self.log_noise)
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
        sigma, noise = softplus(rho), bnn.standard_noise(source)
        if bnn.random is not None:
            noise *= bnn.random
        drawn = torch.addcmul(mu, sigma, noise).requires_grad_(True)
        totals = self._gradients(bnn.run(drawn, x), y)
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


def _gaussian_loss(residuals: Tensor, log_noise: Tensor) -> Tensor:
    """The mean over rows of -ln N(residual; 0, noise^2), summed over outputs."""
    terms = (residuals * torch.exp(-log_noise)).square() / 2 + log_noise + math.log(math.tau) / 2
    return terms.sum() / len(residuals)

"""A factorised Gaussian over the weights of any torch module."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import softplus

from harsanyi._core.checks import positive_number, whole_number
from harsanyi._models.networks.devices import in_float64
from harsanyi._models.networks.ensemble import Ensemble, WeightDraws

from . import _store
from ._data import as_inputs, log_probabilities, outputs_of
from ._seeds import generator
from ._weights import INITIAL_SIGMA, GaussianWeights, layer_of

__all__ = ["MeanField", "Prediction"]

_KIND = "mean-field network"


@dataclass(frozen=True)
class Prediction:
    """Class probabilities, or regression values, over weight draws: arrays (rows, outputs)."""

    mean: NDArray[np.float64]
    sd: NDArray[np.float64]
    """The standard deviation over draws, without observation noise."""
    noise: float | None
    """The standard deviation of the observation noise that `fit` learned in regression."""


class MeanField(GaussianWeights):
    """A Bayesian network: q(w) = N(mu, diag sigma^2) with sigma = softplus(rho).

    The means start at the module's weights, so a trained module gives a BNN centred on it. The
    module is copied and never changed. Normalisation layers and padding embeddings stay point
    estimates, and frozen parameters stay frozen. Calling a `MeanField` makes a fresh draw every
    time; to explain it, use `predictive` or `per_draw`, which hold their draws fixed.

    Args:
        module: The architecture, and the initial means.
        sigma: The initial standard deviation: a number, or a mapping from the names of layers or
            parameters to numbers, such as another network's `layer_sigmas()`.
        prior_sigma: The prior is N(0, prior_sigma^2) for every weight.
        task: `"classification"` or `"regression"`; `fit` sets it. Until then, a network whose
            last layer has one output is taken for a regression.
    """

    def __init__(
        self,
        module: nn.Module,
        sigma: float | Mapping[str, float] = INITIAL_SIGMA,
        prior_sigma: float = 1.0,
        *,
        task: str | None = None,
    ) -> None:
        super().__init__(module, sigma)
        if task not in (None, "classification", "regression"):
            raise ValueError(f"task must be 'classification' or 'regression', got {task!r}.")
        self.task = task
        self.noise: float | None = None
        self.prior_sigma = positive_number("prior_sigma", prior_sigma)
        self._generator = generator(0)

    def forward(self, *inputs: Any, generator: torch.Generator | None = None) -> Any:
        """The output under one fresh draw, differentiable in mu and rho."""
        noise = self.standard_noise(self._generator if generator is None else generator)
        return self.run(torch.addcmul(self.mu, self.flat_sigma(), noise), *inputs)

    def kl(self) -> Tensor:
        """KL(q || prior) = sum of ln(p / sigma) + (sigma^2 + mu^2) / (2 p^2) - 1/2 over weights."""
        ratio = softplus(self.rho) / self.prior_sigma
        terms = (ratio.square() + (self.mu / self.prior_sigma).square() - 1) / 2 - ratio.log()
        return (terms if self.random is None else terms * self.random).sum()

    def sigmas(self) -> dict[str, Tensor]:
        """The standard deviation of every weight, by parameter name."""
        return self.layout.split(self.flat_sigma().detach())

    def layer_sigmas(self) -> dict[str, float]:
        """The root of each layer's mean variance, by layer name."""
        layers: dict[str, list[Tensor]] = {}
        for name, sigma in self.sigmas().items():
            if sigma.any():
                layers.setdefault(layer_of(name), []).append(sigma[sigma > 0])
        joined = {layer: in_float64(torch.cat(parts)) for layer, parts in layers.items()}
        return {layer: float(sigma.square().mean().sqrt()) for layer, sigma in joined.items()}

    def mean_network(self) -> nn.Module:
        """A new ordinary module, in eval mode, whose weights are the means."""
        network = copy.deepcopy(self.architecture).eval()
        for name, mean in self.layout.split(self.mu.detach()).items():
            network.get_parameter(name).copy_(mean).requires_grad_(True)
        return network

    def predictive(self, draws: int, seed: int = 0) -> Ensemble:
        """A model that averages probabilities (in regression, values) over fixed draws."""
        return self._ensemble(draws, seed).predictive()

    def per_draw(self, draws: int, seed: int = 0) -> Ensemble:
        """A model with one output for each fixed draw, so that its concepts have a draw axis."""
        return self._ensemble(draws, seed)

    def predict(self, X: Any, *, draws: int = 100, seed: int = 0) -> Prediction:
        """The mean and spread of the predictions, over the same draws as `predictive`."""
        inputs, model = as_inputs(X, self), self.per_draw(whole_number("draws", draws, 2), seed)
        total: Any = 0.0
        squares: Any = 0.0
        for index in model.members:
            values = outputs_of(partial(model.run, index), inputs, self.mu.device)
            values = values if self._regression() else log_probabilities(values).exp()
            if index == 0:
                origin = values  # sums about a draw lose no digits to a large mean
            total = total + (values - origin)
            squares = squares + (values - origin).square()
        variance = (squares - total.square() / draws).clamp(min=0) / (draws - 1)
        return Prediction((origin + total / draws).numpy(), variance.sqrt().numpy(), self.noise)

    def save(self, path: _store.PathLike) -> None:
        """Write the means, spreads and buffers as safetensors. The architecture is not stored."""
        header = {"prior_sigma": self.prior_sigma, "task": self.task, "noise": self.noise}
        _store.write(path, _KIND, self.stored_tensors(), **header)

    @classmethod
    def load(cls, path: _store.PathLike, module: nn.Module) -> MeanField:
        """Read what `save` wrote. `module` gives the architecture and is left unchanged."""
        tensors, header = _store.read(path, _KIND)
        bnn = cls(module, prior_sigma=header.get("prior_sigma", math.nan), task=header.get("task"))
        bnn.noise = header.get("noise")
        bnn.restore(path, tensors)
        return bnn

    def _regression(self) -> bool:
        if self.task is None:
            return self.layout.shapes[-1][:1] in ((), (1,))
        return self.task == "regression"

    def _ensemble(self, draws: int, seed: int) -> Ensemble:
        weights, draws = self.fixed_draws(seed), whole_number("draws", draws)
        output = "value" if self._regression() else "logits"
        return WeightDraws(self.architecture, weights, draws, output)

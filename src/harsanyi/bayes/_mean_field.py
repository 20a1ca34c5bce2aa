"""A factorised Gaussian over the weights of any torch module."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import softplus

from harsanyi._core.checks import positive_number, whole_number
from harsanyi._inputs.networks.ensemble import Ensemble

from . import _store
from ._data import as_inputs
from ._layout import Draws, Layout, layer_of, random_entries
from ._likelihood import in_mode, log_probabilities
from ._seeds import generator

__all__ = ["MeanField", "Prediction"]

_KIND = "mean-field network"
_INITIAL_SIGMA = math.log1p(math.exp(-5))


@dataclass(frozen=True)
class Prediction:
    """Class probabilities, or regression values, over weight draws: arrays (rows, outputs)."""

    mean: NDArray[np.float64]
    sd: NDArray[np.float64]
    """The standard deviation over draws, without observation noise."""
    noise: float | None
    """The standard deviation of the observation noise that `fit` learned in regression."""


class MeanField(nn.Module):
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

    random: Tensor | None

    def __init__(
        self,
        module: nn.Module,
        sigma: float | Mapping[str, float] = _INITIAL_SIGMA,
        prior_sigma: float = 1.0,
        *,
        task: str | None = None,
    ) -> None:
        super().__init__()
        weights = _trainable(module)
        if task not in (None, "classification", "regression"):
            raise ValueError(f"task must be 'classification' or 'regression', got {task!r}.")
        self.task = task
        self.noise: float | None = None
        self.prior_sigma = positive_number("prior_sigma", prior_sigma)
        self._layout = Layout(tuple(weights), tuple(w.shape for w in weights.values()))
        self.mu = nn.Parameter(self._layout.join(weights))
        random = random_entries(module, self._layout)
        self.register_buffer("random", None if random.all() else random.to(self.mu), False)
        spread = _spread(sigma, self._layout, random)
        self.rho = nn.Parameter((spread + torch.log(-torch.expm1(-spread))).to(self.mu))
        self._module = copy.deepcopy(module).requires_grad_(False)
        for layer in self._module.modules():
            if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
                layer.sparse = False  # the flat vector takes dense gradients
        self._generator = generator(0)
        self.training = module.training

    def forward(self, *inputs: Any, generator: torch.Generator | None = None) -> Any:
        """The output under one fresh draw, differentiable in mu and rho."""
        noise = self._noise(self._generator if generator is None else generator)
        return self._run(self._layout.split(torch.addcmul(self.mu, self._sigma(), noise)), *inputs)

    def kl(self) -> Tensor:
        """KL(q || prior) = sum of ln(p / sigma) + (sigma^2 + mu^2) / (2 p^2) - 1/2 over weights."""
        ratio = softplus(self.rho) / self.prior_sigma
        terms = (ratio.square() + (self.mu / self.prior_sigma).square() - 1) / 2 - ratio.log()
        return (terms if self.random is None else terms * self.random).sum()

    def sigmas(self) -> dict[str, Tensor]:
        """The standard deviation of every weight, by parameter name."""
        return self._layout.split(self._sigma().detach())

    def layer_sigmas(self) -> dict[str, float]:
        """The root of each layer's mean variance, by layer name."""
        layers: dict[str, list[Tensor]] = {}
        for name, sigma in self.sigmas().items():
            if sigma.any():
                layers.setdefault(layer_of(name), []).append(sigma[sigma > 0])
        return {k: float(torch.cat(v).double().square().mean().sqrt()) for k, v in layers.items()}

    def mean_network(self) -> nn.Module:
        """A new ordinary module, in eval mode, whose weights are the means."""
        network = copy.deepcopy(self._module).eval()
        for name, mean in self._layout.split(self.mu.detach()).items():
            network.get_parameter(name).copy_(mean).requires_grad_(True)
        return network

    def predictive(self, draws: int, seed: int = 0) -> Ensemble:
        """A model that averages probabilities (in regression, values) over fixed draws."""
        return self._ensemble(draws, seed, pooled=True)

    def per_draw(self, draws: int, seed: int = 0) -> Ensemble:
        """A model with one output for each fixed draw, so that its concepts have a draw axis."""
        return self._ensemble(draws, seed, pooled=False)

    def predict(self, X: Any, *, draws: int = 100, seed: int = 0) -> Prediction:
        """The mean and spread of the predictions, over the same draws as `predictive`."""
        inputs, weights = as_inputs(X, self), self._draws(seed)
        total: Any = 0.0
        squares: Any = 0.0
        with torch.no_grad(), in_mode(self, training=False):
            for index in range(whole_number("draws", draws, 2)):
                draw = weights(index)
                parts = [self._run(draw, part.to(self.mu.device)) for part in inputs.split(1024)]
                values = torch.cat(parts).cpu().double().reshape(len(inputs), -1)
                values = values if self._regression() else log_probabilities(values).exp()
                if index == 0:
                    origin = values  # sums about a draw lose no digits to a large mean
                total, squares = total + (values - origin), squares + (values - origin).square()
        variance = (squares - total.square() / draws).clamp(min=0) / (draws - 1)
        return Prediction((origin + total / draws).numpy(), variance.sqrt().numpy(), self.noise)

    def save(self, path: _store.PathLike) -> None:
        """Write the means, spreads and buffers as safetensors. The architecture is not stored."""
        header = {"prior_sigma": self.prior_sigma, "task": self.task, "noise": self.noise}
        _store.write(path, _KIND, self._tensors(), **header)

    @classmethod
    def load(cls, path: _store.PathLike, module: nn.Module) -> MeanField:
        """Read what `save` wrote. `module` gives the architecture and is left unchanged."""
        tensors, header = _store.read(path, _KIND)
        bnn = cls(module, prior_sigma=header.get("prior_sigma", math.nan), task=header.get("task"))
        bnn.noise = header.get("noise")
        bnn._restore(path, tensors)
        return bnn

    def _tensors(self) -> dict[str, Tensor]:
        """Views of all the state, under the names that files use."""
        means, rhos = (self._layout.split(flat.detach()) for flat in (self.mu, self.rho))
        fixed = {k: v for k, v in self._module.state_dict().items() if k not in means}
        parts = {"mu": means, "rho": rhos, "fixed": fixed}
        return {f"{part}.{k}": v for part, tensors in parts.items() for k, v in tensors.items()}

    def _restore(self, path: _store.PathLike, tensors: Mapping[str, Tensor]) -> None:
        own = self._tensors()
        _store.check_shapes(path, tensors, own)
        for name, view in own.items():
            view.copy_(tensors[name])

    def _sigma(self) -> Tensor:
        sigma = softplus(self.rho)
        return sigma if self.random is None else sigma * self.random

    def _noise(self, source: torch.Generator) -> Tensor:
        return torch.randn(len(self.mu), generator=source, device=source.device).to(self.mu)

    def _run(self, weights: dict[str, Tensor], *inputs: Any) -> Any:
        return functional_call(self._module, weights, inputs)

    def _draws(self, seed: int) -> Draws:
        return Draws(self._layout, self.mu, self._sigma(), whole_number("seed", seed, 0))

    def _regression(self) -> bool:
        if self.task is None:
            return self._layout.shapes[-1][:1] in ((), (1,))
        return self.task == "regression"

    def _ensemble(self, draws: int, seed: int, *, pooled: bool) -> Ensemble:
        weights, draws = self._draws(seed), whole_number("draws", draws)
        return Ensemble(self._module, weights, draws, pooled=pooled, regression=self._regression())


def _trainable(module: nn.Module) -> dict[str, Tensor]:
    if not isinstance(module, nn.Module) or isinstance(module, MeanField):
        raise TypeError(f"Expected an ordinary torch.nn.Module, got {type(module).__name__}.")
    weights: dict[str, Tensor] = {k: w for k, w in module.named_parameters() if w.requires_grad}
    if not weights:
        raise ValueError(
            "The module has no trainable parameter. If it is frozen, call requires_grad_(True)."
        )
    if any(nn.parameter.is_lazy(weight) for weight in weights.values()):
        raise ValueError("The module has lazy layers. Call it once on a batch to give them shapes.")
    kinds = sorted({f"{w.dtype} on {w.device}" for w in weights.values()})
    if len(kinds) > 1:
        raise ValueError(f"The parameters must share a dtype and a device, got {kinds}.")
    return weights


def _spread(sigma: float | Mapping[str, float], layout: Layout, random: Tensor) -> Tensor:
    """The initial sigma of every entry, in float64."""
    if not isinstance(sigma, Mapping):
        return torch.full(random.shape, positive_number("sigma", sigma), dtype=torch.float64)
    layers = list(dict.fromkeys(map(layer_of, layout.names)))
    if unknown := [key for key in sigma if key not in (*layers, *layout.names)]:
        raise ValueError(f"sigma names {unknown}, but the module's layers are {layers}.")
    parts = {}
    for name, marks in layout.split(random).items():
        value = sigma.get(name, sigma.get(layer_of(name), None if marks.any() else _INITIAL_SIGMA))
        value = positive_number(f"sigma for layer {layer_of(name)!r}", value)
        parts[name] = torch.full(marks.shape, value, dtype=torch.float64)
    return layout.join(parts)

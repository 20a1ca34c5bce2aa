"""A module's trainable parameters as one flat vector, with a Gaussian over it."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import softplus
from torch.nn.modules.batchnorm import _NormBase

from harsanyi._core.checks import positive_number, whole_number
from harsanyi._models.networks.ensemble import Ensemble

from . import _store
from ._seeds import generator

__all__ = ["INITIAL_SIGMA", "GaussianWeights", "layer_of"]

INITIAL_SIGMA = math.log1p(math.exp(-5))
_CACHE_BYTES = 256 * 2**20
_NORMALISERS = (_NormBase, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm)


def layer_of(parameter: str) -> str:
    """The name of the layer that owns a parameter: `"fc.0.weight"` gives `"fc.0"`."""
    return parameter.rpartition(".")[0]


@dataclass(frozen=True)
class Layout:
    """Where each parameter lies in the flat vector."""

    names: tuple[str, ...]
    shapes: tuple[torch.Size, ...]

    def join(self, tensors: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([tensors[name].detach().reshape(-1) for name in self.names])

    def split(self, flat: Tensor) -> dict[str, Tensor]:
        parts = flat.split_with_sizes([shape.numel() for shape in self.shapes])
        return {n: p.view(s) for n, p, s in zip(self.names, parts, self.shapes, strict=True)}


class GaussianWeights(nn.Module):
    """What training and storage need of a `MeanField`: w = mu + softplus(rho) * e, e ~ N(0, 1)."""

    random: Tensor | None  # 1 for entries that have a distribution; None if all do

    def __init__(self, module: nn.Module, sigma: float | Mapping[str, float]) -> None:
        super().__init__()
        weights = _trainable(module)
        self.layout = Layout(tuple(weights), tuple(w.shape for w in weights.values()))
        self.mu = nn.Parameter(self.layout.join(weights))
        random = _random_entries(module, self.layout)
        marks = None if random.all() else random.to(self.mu)
        self.register_buffer("random", marks, persistent=False)
        spread = _spread(sigma, self.layout, random)
        inverse_softplus = spread + torch.log(-torch.expm1(-spread))
        self.rho = nn.Parameter(inverse_softplus.to(self.mu))
        self._module = copy.deepcopy(module).requires_grad_(False)  # the name is in checkpoints
        for layer in self._module.modules():
            if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
                layer.sparse = False  # the flat vector takes dense gradients
        self.training = module.training

    @property
    def architecture(self) -> nn.Module:
        return self._module

    def flat_sigma(self) -> Tensor:
        sigma = softplus(self.rho)
        return sigma if self.random is None else sigma * self.random

    def standard_noise(self, source: torch.Generator) -> Tensor:
        return torch.randn(len(self.mu), generator=source, device=source.device).to(self.mu)

    def run(self, weights: Tensor, *inputs: Any) -> Any:
        """The output under one flat vector of weights."""
        return functional_call(self._module, self.layout.split(weights), inputs)

    def fixed_draws(self, seed: int) -> Draws:
        return Draws(self.layout, self.mu, self.flat_sigma(), whole_number("seed", seed, 0))

    def stored_tensors(self) -> dict[str, Tensor]:
        """Views of all the state, under the names that files use."""
        means, rhos = self.layout.split(self.mu.detach()), self.layout.split(self.rho.detach())
        fixed = {k: v for k, v in self._module.state_dict().items() if k not in means}
        parts = {"mu": means, "rho": rhos, "fixed": fixed}
        return {f"{part}.{k}": v for part, tensors in parts.items() for k, v in tensors.items()}

    def restore(self, path: _store.PathLike, tensors: Mapping[str, Tensor]) -> None:
        own = self.stored_tensors()
        _store.check_shapes(path, tensors, own)
        for name, view in own.items():
            view.copy_(tensors[name])


def _random_entries(module: nn.Module, layout: Layout) -> Tensor:
    """Which entries get a distribution: all but normalisation layers and padding embeddings.

    A padding row gets no gradient from the data, so the prior would turn it into pure noise.
    """
    marks = {}
    for name, shape in zip(layout.names, layout.shapes, strict=True):
        layer = module.get_submodule(layer_of(name))
        marks[name] = torch.full(shape, not isinstance(layer, _NORMALISERS))
        if isinstance(layer, nn.Embedding | nn.EmbeddingBag) and layer.padding_idx is not None:
            marks[name][layer.padding_idx] = False
    return layout.join(marks)


class Draws:
    """`draws(i)` gives w_i = mean + sigma * e_i, the same every time and on every device.

    Draws are cached up to 256 MiB; the rest are regenerated from their seeds.
    """

    def __init__(self, layout: Layout, mean: Tensor, sigma: Tensor, seed: int) -> None:
        self._layout, self._seed = layout, seed
        self._mean, self._sigma = mean.detach().clone(), sigma.detach().clone()
        self._cache: dict[int, dict[str, Tensor]] = {}

    def __call__(self, index: int) -> dict[str, Tensor]:
        if index in self._cache:
            return self._cache[index]
        noise = torch.randn(len(self._mean), generator=generator(self._seed, index))
        weights = self._layout.split(torch.addcmul(self._mean, self._sigma, noise.to(self._mean)))
        if (len(self._cache) + 1) * self._mean.nbytes <= _CACHE_BYTES:
            self._cache[index] = weights
        return weights

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_cache": {}}


def _trainable(module: nn.Module) -> dict[str, Tensor]:
    if not isinstance(module, nn.Module) or isinstance(module, GaussianWeights | Ensemble):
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
        unused = None if marks.any() else INITIAL_SIGMA  # a point estimate needs no entry
        value = sigma.get(name, sigma.get(layer_of(name), unused))
        value = positive_number(f"sigma for layer {layer_of(name)!r}", value)
        parts[name] = torch.full(marks.shape, value, dtype=torch.float64)
    return layout.join(parts)

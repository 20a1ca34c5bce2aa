"""A module's trainable parameters as one flat vector, and fixed draws of that vector."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase

from ._seeds import generator

__all__ = ["Draws", "Layout", "layer_of", "random_entries"]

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


def random_entries(module: nn.Module, layout: Layout) -> Tensor:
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

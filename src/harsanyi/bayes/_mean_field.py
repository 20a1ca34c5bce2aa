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
from torch.func import functional_call
from torch.nn.functional import softplus
from torch.nn.modules.batchnorm import _NormBase

from harsanyi._core.checks import positive_number, whole_number
from harsanyi._models.networks.devices import in_float64
from harsanyi._models.networks.ensemble import Ensemble, WeightDraws
from harsanyi.bayes import _store
from harsanyi.bayes._data import Task, as_inputs, generator, ordinary, outputs_of, task_name

_INITIAL_SIGMA = math.log1p(math.exp(-5))
_CACHE_BYTES = 256 * 2**20
_NORMALISERS = (_NormBase, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm)


@dataclass(frozen=True)
class _FlatLayout:
    """Where each parameter lies in the flat vector."""

    names: tuple[str, ...]
    shapes: tuple[torch.Size, ...]

    def join(self, tensors: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([tensors[name].detach().reshape(-1) for name in self.names])

    def split(self, flat: Tensor) -> dict[str, Tensor]:
        parts = flat.split_with_sizes([shape.numel() for shape in self.shapes])
        return {n: p.view(s) for n, p, s in zip(self.names, parts, self.shapes, strict=True)}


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

    random: Tensor | None  # 1 for entries that have a distribution; None if all do

    def __init__(
        self,
        module: nn.Module,
        sigma: float | Mapping[str, float] = _INITIAL_SIGMA,
        prior_sigma: float = 1.0,
        *,
        task: str | None = None,
    ) -> None:
        super().__init__()
        weights = _trainable(ordinary(module))
        self.layout = _FlatLayout(tuple(weights), tuple(w.shape for w in weights.values()))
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
        self.task = task_name(task)
        self.noise: float | None = None
        self.prior_sigma = positive_number("prior_sigma", prior_sigma)
        self._generator = generator(0)

    def forward(self, *inputs: Any, generator: torch.Generator | None = None) -> Any:
        """Run the network under one fresh draw, differentiably in mu and rho."""
        noise = self.standard_noise(self._generator if generator is None else generator)
        return self.run(torch.addcmul(self.mu, self.flat_sigma(), noise), *inputs)

    def kl(self) -> Tensor:
        """Compute KL(q || prior): the sum of ln(p / sigma) + (sigma^2 + mu^2) / (2 p^2) - 1/2."""
        ratio = softplus(self.rho) / self.prior_sigma
        terms = (ratio.square() + (self.mu / self.prior_sigma).square() - 1) / 2 - ratio.log()
        return (terms if self.random is None else terms * self.random).sum()

    def sigmas(self) -> dict[str, Tensor]:
        """Give the standard deviation of every weight, by parameter name."""
        return self.layout.split(self.flat_sigma().detach())

    def layer_sigmas(self) -> dict[str, float]:
        """Give the root of each layer's mean variance, by layer name."""
        layers: dict[str, list[Tensor]] = {}
        for name, sigma in self.sigmas().items():
            if sigma.any():
                layers.setdefault(_layer_of(name), []).append(sigma[sigma > 0])
        joined = {layer: in_float64(torch.cat(parts)) for layer, parts in layers.items()}
        return {layer: float(sigma.square().mean().sqrt()) for layer, sigma in joined.items()}

    def mean_network(self) -> nn.Module:
        """Make an ordinary module, in eval mode, whose weights are the means."""
        network = copy.deepcopy(self.architecture).eval()
        for name, mean in self.layout.split(self.mu.detach()).items():
            network.get_parameter(name).copy_(mean).requires_grad_(True)
        return network

    def predictive(self, draws: int, seed: int = 0) -> Ensemble:
        """Make a model that averages probabilities (in regression, values) over fixed draws."""
        return self.per_draw(draws, seed).predictive()

    def per_draw(self, draws: int, seed: int = 0) -> Ensemble:
        """Make a model with one output for each fixed draw, whose concepts have error bars."""
        draws, seed = whole_number("draws", draws), whole_number("seed", seed, 0)
        weights = _GaussianDraws(self.layout, self.mu, self.flat_sigma(), seed)
        return WeightDraws(self.architecture, weights, draws, self._task().output)

    def predict(self, X: Any, *, draws: int = 100, seed: int = 0) -> Prediction:
        """Predict by the mean over the same draws as `predictive`, and give their spread."""
        inputs, model = as_inputs(X, self), self.per_draw(whole_number("draws", draws, 2), seed)
        task = self._task()
        each = [outputs_of(partial(model.run, i), inputs, self.mu.device) for i in model.members]
        mean = task.pooled(each)
        squares = sum((task.pooled([output]) - mean).square() for output in each)
        return Prediction(mean.numpy(), np.sqrt(np.asarray(squares) / (draws - 1)), self.noise)

    def save(self, path: _store.PathLike) -> None:
        """Write the means, spreads and buffers as safetensors. The architecture is not stored."""
        header = {"prior_sigma": self.prior_sigma, "task": self.task, "noise": self.noise}
        _store.write(path, _store.MEAN_FIELD, self.stored_tensors(), **header)

    @classmethod
    def load(cls, path: _store.PathLike, module: nn.Module) -> MeanField:
        """Read what `save` wrote. `module` gives the architecture and is left unchanged."""
        tensors, header = _store.read(path, _store.MEAN_FIELD)
        bnn = cls(module, prior_sigma=header.get("prior_sigma", math.nan), task=header.get("task"))
        bnn.noise = header.get("noise")
        bnn.restore(path, tensors)
        return bnn

    @property
    def architecture(self) -> nn.Module:
        return self._module

    def flat_sigma(self) -> Tensor:
        sigma = softplus(self.rho)
        return sigma if self.random is None else sigma * self.random

    def standard_noise(self, source: torch.Generator) -> Tensor:
        return torch.randn(len(self.mu), generator=source, device=source.device).to(self.mu)

    def run(self, weights: Tensor, *inputs: Any) -> Any:
        """Run the network under one flat vector of weights."""
        return functional_call(self._module, self.layout.split(weights), inputs)

    def stored_tensors(self) -> dict[str, Tensor]:
        """Give views of all the state, under the names that files use."""
        means, rhos = self.layout.split(self.mu.detach()), self.layout.split(self.rho.detach())
        fixed = {k: v for k, v in self._module.state_dict().items() if k not in means}
        parts = {"mu": means, "rho": rhos, "fixed": fixed}
        return {f"{part}.{k}": v for part, tensors in parts.items() for k, v in tensors.items()}

    def restore(self, path: _store.PathLike, tensors: Mapping[str, Tensor]) -> None:
        own = self.stored_tensors()
        _store.check_shapes(path, tensors, own)
        for name, view in own.items():
            view.copy_(tensors[name])

    def _task(self) -> Task:
        """Tell regression from classification, whose classes are not known here."""
        has_one_output = self.layout.shapes[-1][:1] in ((), (1,))
        is_regression = has_one_output if self.task is None else self.task == "regression"
        return Task(None if is_regression else ())


def _layer_of(parameter: str) -> str:
    """Name the layer that owns a parameter: `"fc.0.weight"` gives `"fc.0"`."""
    return parameter.rpartition(".")[0]


def _random_entries(module: nn.Module, layout: _FlatLayout) -> Tensor:
    """Mark the entries with a distribution: all but normalisation layers and padding embeddings.

    A padding row gets no gradient from the data, so the prior would turn it into pure noise.
    """
    marks = {}
    for name, shape in zip(layout.names, layout.shapes, strict=True):
        layer = module.get_submodule(_layer_of(name))
        marks[name] = torch.full(shape, not isinstance(layer, _NORMALISERS))
        if isinstance(layer, nn.Embedding | nn.EmbeddingBag) and layer.padding_idx is not None:
            marks[name][layer.padding_idx] = False
    return layout.join(marks)


class _GaussianDraws:
    """`draws(i)` gives w_i = mean + sigma * e_i, the same every time and on every device.

    Draws are cached up to 256 MiB; the rest are regenerated from their seeds.
    """

    def __init__(self, layout: _FlatLayout, mean: Tensor, sigma: Tensor, seed: int) -> None:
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


def _spread(sigma: float | Mapping[str, float], layout: _FlatLayout, random: Tensor) -> Tensor:
    """Compute the initial sigma of every entry, in float64."""
    if not isinstance(sigma, Mapping):
        return torch.full(random.shape, positive_number("sigma", sigma), dtype=torch.float64)
    layers = list(dict.fromkeys(map(_layer_of, layout.names)))
    if unknown := [key for key in sigma if key not in (*layers, *layout.names)]:
        raise ValueError(f"sigma names {unknown}, but the module's layers are {layers}.")
    parts = {}
    for name, marks in layout.split(random).items():
        unused = None if marks.any() else _INITIAL_SIGMA  # a point estimate needs no entry
        value = sigma.get(name, sigma.get(_layer_of(name), unused))
        value = positive_number(f"sigma for layer {_layer_of(name)!r}", value)
        parts[name] = torch.full(marks.shape, value, dtype=torch.float64)
    return layout.join(parts)

"""The surrogate DNN of the ICML paper's Section 2.2: feature noise in place of weight noise."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from harsanyi._core.checks import whole_number
from harsanyi._models.networks.devices import in_float64

from ._data import as_inputs, count_outputs
from ._mean_field import MeanField
from ._noisy_network import NoisyNetwork, gaussian_kl, hooks, moments
from ._seeds import generator

__all__ = ["Surrogate", "fit_surrogate"]

_AFFINE = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)
_INPUT = "input"


@dataclass(frozen=True, eq=False)
class Surrogate:
    """The mean network with noise on its input and features, fitted to a BNN at one input."""

    errors: pd.DataFrame
    """By layer: the KL from the BNN's features to the `surrogate`'s and to the `baseline`
    distribution, summed over that layer's `features`."""
    sigmas: Mapping[str, NDArray[Any]] = field(repr=False)
    """The fitted standard deviations on `"input"` and on each layer's output but the last."""
    bnn_features: Mapping[str, NDArray[Any]] = field(repr=False)
    """Each layer's output under the BNN's draws: (draws, features)."""
    surrogate_features: Mapping[str, NDArray[Any]] = field(repr=False)
    """The same under the surrogate's noise."""

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(self.errors.index)

    @property
    def error(self) -> float:
        """The surrogate's KL at the last layer that it mimics, as in the paper's Table 1."""
        return float(self.errors["surrogate"].iloc[-1])

    @property
    def baseline_error(self) -> float:
        """The baseline distribution's KL at the last layer."""
        return float(self.errors["baseline"].iloc[-1])


def fit_surrogate(
    bnn: MeanField,
    x: Any,
    *,
    draws: int = 1000,
    steps: int = 150,
    after_activation: bool = False,
    layers: Sequence[str] | None = None,
    seed: int = 0,
) -> Surrogate:
    """Fit Gaussian noise on the input and features of the mean network to mimic the BNN at `x`.

    For each linear or convolutional layer in turn, the noise on the features before it minimises
    KL(BNN's features || surrogate's features), both taken as Gaussians with independent
    dimensions. The baseline distribution is one Gaussian for all of a layer's features. Errors are
    measured on draws that the fit never saw; sampling alone adds about 2 / draws a feature.

    Args:
        bnn: A feed-forward BNN.
        x: One input, without a batch axis.
        draws: Draws of the weights and of the noise.
        steps: Adam steps for each layer.
        after_activation: Add the noise to what a layer receives, not to the output of the layer
            before. The paper's formulas do the latter, where ReLU then shifts the mean.
        layers: Mimic only these layers, and add no noise before the others. By default all, as in
            the paper. Noise from earlier layers can only widen a later one, so the last layer is
            matched best when it is fitted alone.
        seed: Seeds all draws.
    """
    if not isinstance(bnn, MeanField):
        raise TypeError(f"Expected a MeanField, got {type(bnn).__name__}.")
    draws, steps = whole_number("draws", draws, 10), whole_number("steps", steps)
    batch = as_inputs(x[None] if isinstance(x, Tensor) else np.asarray(x)[None], bnn)
    if not batch.is_floating_point():
        raise TypeError("The surrogate adds noise to its input, so x cannot be token ids.")
    batch = batch.to(bnn.mu.device)
    try:
        count_outputs(bnn, batch)
    except ValueError as error:
        raise ValueError(f"x must be one input, without a batch axis. {error}") from error
    features = _bnn_features(bnn, batch, 2 * draws, seed)
    chosen = _chosen(layers, list(features))
    source = generator(seed, 0, 0)
    noisy = NoisyNetwork(bnn.mean_network(), batch, list(features), source, after_activation)
    for layer, values in features.items():
        if layer in chosen:
            noisy.fit_next(moments(values[draws:]), draws, steps)
        else:
            noisy.skip_next()
    real = {layer: values[:draws] for layer, values in features.items()}
    mimicked = noisy.sample(draws)[1]
    errors = pd.DataFrame(
        [_errors(real[layer], mimicked[layer]) for layer in chosen], pd.Index(chosen, name="layer")
    )
    sigmas = dict(zip([_INPUT, *real], noisy.sigmas, strict=False))
    return Surrogate(errors, _arrays(sigmas), _arrays(real), _arrays(mimicked))


def _chosen(layers: Sequence[str] | None, available: list[str]) -> list[str]:
    """The layers to mimic, in the order in which they run."""
    if layers is None:
        return available
    if isinstance(layers, str) or not layers or not set(layers) <= set(available):
        raise ValueError(f"layers must be a list of some of {available}, but is {layers!r}.")
    return [layer for layer in available if layer in layers]


def _bnn_features(bnn: MeanField, x: Tensor, draws: int, seed: int) -> dict[str, Tensor]:
    """The outputs of the affine layers, in the order in which they run: (draws, features)."""
    found: dict[str, list[Tensor]] = {}

    def keep(name: str, output: Tensor) -> Tensor:
        found.setdefault(name, []).append(output.flatten().clone())
        return output

    model = bnn.per_draw(draws, seed)
    layers = [(m, name) for name, m in model.module.named_modules() if isinstance(m, _AFFINE)]
    edits: list[tuple[nn.Module, Any]] = [(layer, partial(keep, name)) for layer, name in layers]
    with torch.no_grad(), hooks(after=edits):
        for index in model.members:
            model.run(index, x)
    if not found or any(len(values) != draws for values in found.values()):
        raise ValueError("The surrogate needs linear or convolutional layers that each run once.")
    return {name: torch.stack(values) for name, values in found.items()}


def _errors(real: Tensor, mimicked: Tensor) -> dict[str, float]:
    real = in_float64(real)
    wanted = moments(real)
    return {
        "surrogate": float(gaussian_kl(*wanted, *moments(in_float64(mimicked)))),
        "baseline": float(gaussian_kl(*wanted, *moments(real.flatten()))),
        "features": real.shape[1],
    }


def _arrays(tensors: Mapping[str, Tensor]) -> dict[str, NDArray[Any]]:
    return {name: value.float().cpu().numpy() for name, value in tensors.items()}

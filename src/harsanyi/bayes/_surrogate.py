"""The surrogate DNN of the ICML paper's Section 2.2: feature noise in place of weight noise."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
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
from harsanyi.bayes._data import as_inputs, count_outputs, generator
from harsanyi.bayes._mean_field import MeanField

_AFFINE = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)
_INPUT = "input"
_BATCH = 128

Edits = Iterable[tuple[nn.Module, Callable[[Tensor], Tensor]]]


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
    noisy = _NoisyNetwork(bnn.mean_network(), batch, list(features), source, after_activation)
    for layer, values in features.items():
        if layer in chosen:
            noisy.fit_next(_moments(values[draws:]), draws, steps)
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
    """List the layers to mimic, in the order in which they run."""
    if layers is None:
        return available
    if isinstance(layers, str) or not layers or not set(layers) <= set(available):
        raise ValueError(f"layers must be a list of some of {available}, but is {layers!r}.")
    return [layer for layer in available if layer in layers]


def _bnn_features(bnn: MeanField, x: Tensor, draws: int, seed: int) -> dict[str, Tensor]:
    """Collect the outputs of the affine layers, in their running order: (draws, features)."""
    found: dict[str, list[Tensor]] = {}

    def keep(name: str, output: Tensor) -> Tensor:
        found.setdefault(name, []).append(output.flatten().clone())
        return output

    model = bnn.per_draw(draws, seed)
    layers = [(m, name) for name, m in model.module.named_modules() if isinstance(m, _AFFINE)]
    edits: list[tuple[nn.Module, Any]] = [(layer, partial(keep, name)) for layer, name in layers]
    with torch.no_grad(), _hooks(after=edits):
        for index in model.members:
            model.run(index, x)
    if not found or any(len(values) != draws for values in found.values()):
        raise ValueError("The surrogate needs linear or convolutional layers that each run once.")
    return {name: torch.stack(values) for name, values in found.items()}


def _errors(real: Tensor, mimicked: Tensor) -> dict[str, float]:
    real = in_float64(real)
    wanted = _moments(real)
    return {
        "surrogate": float(_gaussian_kl(*wanted, *_moments(in_float64(mimicked)))),
        "baseline": float(_gaussian_kl(*wanted, *_moments(real.flatten()))),
        "features": real.shape[1],
    }


def _arrays(tensors: Mapping[str, Tensor]) -> dict[str, NDArray[Any]]:
    return {name: value.float().cpu().numpy() for name, value in tensors.items()}


class _Reached(Exception):
    """Ends a forward pass at the layer of interest."""


class _NoisyNetwork:
    """Site k feeds layer k: it is that layer's input, or else the output of the layer before."""

    def __init__(
        self,
        network: nn.Module,
        x: Tensor,
        names: list[str],
        source: torch.Generator,
        after_activation: bool,
    ) -> None:
        self.sigmas: list[Tensor] = []
        self._network, self._x, self._source = network.requires_grad_(False), x, source
        self._names, self._layers = names, [network.get_submodule(name) for name in names]
        self._after_activation = after_activation

    def sample(self, draws: int) -> tuple[list[Tensor], dict[str, Tensor]]:
        """Draw the values at every site under the noise so far, and every layer's features."""
        sites: list[Tensor] = []
        features: dict[str, Tensor] = {}

        def visit(value: Tensor) -> Tensor:
            fitted = len(sites) < len(self.sigmas)
            sites.append(self._noisy(value, self.sigmas[len(sites)]) if fitted else value)
            return sites[-1].clone()  # an in-place activation may follow

        def keep(name: str, output: Tensor) -> Tensor:
            features[name] = output.flatten(1).clone()
            return output

        keeps = zip(self._layers, [partial(keep, name) for name in self._names], strict=True)
        visits = [(layer, visit) for layer in self._layers]
        x = self._x.expand(draws, *self._x.shape[1:]).clone()
        if self._after_activation:
            with _hooks(before=visits, after=keeps):
                self._network(x)
        else:
            with _hooks(after=[*keeps, *visits]):
                self._network(visit(x))
        return sites, features

    def fit_next(self, wanted: tuple[Tensor, Tensor], draws: int, steps: int) -> None:
        """Fit the noise at the next site: first the best common level, then each dimension."""
        pool = self.sample(draws)[0][: len(self.sigmas) + 1]

        def loss(log_sigma: Tensor) -> Tensor:
            return _gaussian_kl(*wanted, *_moments(self._next_layer(pool, log_sigma).flatten(1)))

        scale = math.log(float(wanted[1].mean())) / 2
        levels = [torch.full_like(pool[-1][0], scale + shift) for shift in range(-5, 4)]
        log_sigma = min(levels, key=lambda level: float(loss(level))).requires_grad_(True)
        optimizer = torch.optim.Adam([log_sigma])
        with torch.enable_grad():
            for step in range(steps):
                optimizer.param_groups[0]["lr"] = 0.15 * (1 - step / steps)
                if not (value := loss(log_sigma)).requires_grad:
                    raise ValueError(
                        f"Layer {self._names[len(self.sigmas)]!r} does not depend on the layer "
                        "that runs before it. For such a network, pass after_activation=True."
                    )
                (log_sigma.grad,) = torch.autograd.grad(value, log_sigma)
                optimizer.step()
        self.sigmas.append(log_sigma.detach().exp())

    def skip_next(self) -> None:
        """Leave the next site without noise."""
        sites, _ = self.sample(1)
        self.sigmas.append(torch.zeros_like(sites[len(self.sigmas)][0]))

    def _noisy(self, value: Tensor, sigma: Tensor) -> Tensor:
        return value + sigma * torch.randn(value.shape, generator=self._source).to(value)

    def _next_layer(self, pool: list[Tensor], log_sigma: Tensor) -> Tensor:
        """Run the next layer. Earlier layers compute one row, and the pool stands in."""
        rows, site = torch.randint(len(pool[0]), (_BATCH,), generator=self._source), len(pool) - 1
        noisy = self._noisy(pool[site][rows], log_sigma.exp())
        if self._after_activation:
            return self._layers[site](noisy)  # type: ignore[no-any-return]
        values, found = [*(value[rows] for value in pool[:site]), noisy], []

        def stop(output: Tensor) -> Tensor:
            found.append(output)
            raise _Reached

        replays: list[Callable[[Tensor], Tensor]]
        replays = [partial(lambda value, _: value, value) for value in values[1:]]
        idle = [(layer, lambda given: given[:1]) for layer in self._layers[:site]]
        edits = zip(self._layers, [*replays, stop], strict=False)
        with _hooks(before=idle, after=edits), suppress(_Reached):
            self._network(values[0])
        return found[0]


@contextmanager
def _hooks(*, before: Edits = (), after: Edits = ()) -> Iterator[None]:
    """For a while, pass some layers' inputs or outputs through functions."""
    with ExitStack() as stack:
        for layer, edit in before:
            stack.enter_context(layer.register_forward_pre_hook(partial(_edit_input, edit)))
        for layer, edit in after:
            stack.enter_context(layer.register_forward_hook(partial(_edit_output, edit)))
        yield


def _edit_input(edit: Callable[[Tensor], Tensor], _: nn.Module, given: tuple[Tensor]) -> Tensor:
    return edit(given[0])


def _edit_output(edit: Callable[[Tensor], Tensor], _: nn.Module, __: object, out: Tensor) -> Tensor:
    return edit(out)


def _moments(values: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the mean and variance over the first axis."""
    mean = values.mean(0)
    return mean, (values - mean).square().sum(0) / (len(values) - 1) + 1e-20


def _gaussian_kl(mean: Tensor, variance: Tensor, to_mean: Tensor, to_variance: Tensor) -> Tensor:
    """Compute KL(N(mean, variance) || N(to_mean, to_variance)), summed over dimensions."""
    ratio = variance / to_variance
    return (ratio - ratio.log() - 1 + (mean - to_mean).square() / to_variance).sum() / 2

"""An ordinary network with Gaussian noise between its layers, fitted one site at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import torch
from torch import Tensor, nn

__all__ = ["NoisyNetwork", "gaussian_kl", "hooks", "moments"]

Edits = Iterable[tuple[nn.Module, Callable[[Tensor], Tensor]]]

_BATCH = 128


class _Reached(Exception):
    """Ends a forward pass at the layer of interest."""


class NoisyNetwork:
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
        """The values at every site with the noise fitted so far, and every layer's features."""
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
            with hooks(before=visits, after=keeps):
                self._network(x)
        else:
            with hooks(after=[*keeps, *visits]):
                self._network(visit(x))
        return sites, features

    def fit_next(self, wanted: tuple[Tensor, Tensor], draws: int, steps: int) -> None:
        """Fit the noise at the next site: first the best common level, then each dimension."""
        pool = self.sample(draws)[0][: len(self.sigmas) + 1]

        def loss(log_sigma: Tensor) -> Tensor:
            return gaussian_kl(*wanted, *moments(self._next_layer(pool, log_sigma).flatten(1)))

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
        """The next layer's output. Earlier layers compute one row, and the pool stands in."""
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
        with hooks(before=idle, after=edits), suppress(_Reached):
            self._network(values[0])
        return found[0]


@contextmanager
def hooks(*, before: Edits = (), after: Edits = ()) -> Iterator[None]:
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


def moments(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and variance over the first axis."""
    mean = values.mean(0)
    return mean, (values - mean).square().sum(0) / (len(values) - 1) + 1e-20


def gaussian_kl(mean: Tensor, variance: Tensor, to_mean: Tensor, to_variance: Tensor) -> Tensor:
    """KL(N(mean, variance) || N(to_mean, to_variance)), summed over dimensions."""
    ratio = variance / to_variance
    return (ratio - ratio.log() - 1 + (mean - to_mean).square() / to_variance).sum() / 2

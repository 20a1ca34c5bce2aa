"""A torch network under several fixed draws."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.func import functional_call

from harsanyi._core.checks import whole_number
from harsanyi._models.models import GROUPS, group_means
from harsanyi._models.networks.devices import in_float64
from harsanyi._models.networks.returned import Part, tensor_in
from harsanyi._models.wrappers import Drawn


class Ensemble(nn.Module, Drawn):
    """Runs a copy of `module` once for each draw. A subclass says what a draw is.

    A pooled ensemble returns the logarithm of the mean probabilities, or the mean of values.
    Otherwise the outputs are stacked on a leading draw axis.
    """

    drawn = "weight draws"  # what results call them
    adjective = "Bayesian"

    def __init__(self, module: nn.Module, draws: int, output: str | None = None) -> None:
        super().__init__()
        self.module: nn.Module = copy.deepcopy(module).requires_grad_(False)
        self.members = range(draws)
        self.output = output  # of a member: "logits", "probabilities" or "value", where known
        self.pooled = False
        self.halves = False  # pooled: also give means over halves of the draws, on a leading axis
        self.part: Part = None  # of what the module returns
        self.eval()

    def run(self, index: int, *args: Any, **kwargs: Any) -> Tensor:
        """Compute the output of one draw, which is the same function in every call."""
        raise NotImplementedError

    def mean_network(self) -> nn.Module:
        """Make a new ordinary module, in eval mode, at the centre of the draws."""
        raise NotImplementedError

    def predictive(self, draws: int | None = None) -> Self:
        """Make the model that averages probabilities (or values) over the first `draws`, or all."""
        return self._changed(members=self._first(draws), pooled=True)

    def per_draw(self, draws: int | None = None) -> Self:
        """Make the model with one output for each of the first `draws`, or of all."""
        return self._changed(members=self._first(draws), pooled=False)

    @property
    def regression(self) -> bool:
        """Whether the members return quantities, and not scores of classes."""
        return self.output == "value"

    @property
    def rows(self) -> int | None:
        """The length of the leading axis of the output, if it has one."""
        if not self.pooled:
            return len(self.members)
        return GROUPS if self.halves else None

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.combine(self.run(index, *args, **kwargs) for index in self.members)

    def combine(self, outputs: Iterable[Tensor]) -> Tensor:
        """Make the ensemble's output from its members', which are read one at a time."""
        if not self.pooled:
            return torch.stack(list(outputs))
        return pool(outputs, self.output, halves=self.halves)

    def draw_range(self, start: int, stop: int) -> Self:
        return self._changed(members=self.members[start:stop])

    def reading(self, part: Part, output: str | None) -> Self:
        """Explain `part` of the same draws. `output` is what a member returns."""
        return self._changed(part=part, output=self.output or output)

    def replicated(self) -> Self | None:
        return self._changed(halves=True) if self.pooled and len(self.members) >= GROUPS else None

    def _first(self, draws: int | None) -> range:
        if draws is not None and whole_number("draws", draws) > len(self.members):
            raise ValueError(f"draws is {draws:,}, but the model has only {len(self.members):,}.")
        return self.members[:draws]

    def _changed(self, **attributes: Any) -> Self:
        twin = copy.copy(self)
        vars(twin).update(attributes)
        return twin


class WeightDraws(Ensemble):
    """One architecture. `weights(i)` must give the same tensors every time."""

    def __init__(
        self,
        module: nn.Module,
        weights: Callable[[int], Mapping[str, Tensor]],
        draws: int,
        output: str | None = None,
    ) -> None:
        super().__init__(module, draws, output)
        self.weights = weights

    def run(self, index: int, *args: Any, **kwargs: Any) -> Tensor:
        returned = functional_call(self.module, dict(self.weights(index)), args, kwargs)
        return tensor_in(returned, self.part)

    def mean_network(self) -> nn.Module:
        network = copy.deepcopy(self.module)
        tensors = dict(network.named_parameters()) | dict(network.named_buffers())
        draws = [self.weights(index) for index in self.members]
        for name, first in draws[0].items():
            if first.is_floating_point():
                total = sum((draw[name] for draw in draws[1:]), first)
                tensors[name].copy_(total / len(draws))
        return network.requires_grad_(True)


def pool(outputs: Iterable[Tensor], kind: str | None, *, halves: bool = False) -> Tensor:
    """Average the outputs of draws in float64: values, or probabilities, whose logarithm it gives.

    `kind` is what a draw returns, if that is known. With `halves`, means over three halves of the
    draws follow on a leading axis.
    """
    sums: list[Any] = [0] * GROUPS
    count = 0
    for output in outputs:
        # Classes go first, since softmax over a short last axis is slow.
        values = in_float64(output.reshape(len(output), -1).T.contiguous())
        kind = kind or _apparent_kind(values)
        sums[count % GROUPS] = sums[count % GROUPS] + _poolable(values, kind)
        count += 1
    means = group_means(sums, count, halves=halves)
    mean = (torch.stack(means) if halves else means[0]).transpose(-1, -2)
    return mean if kind == "value" else mean.clamp_min(1e-300).log()


def _apparent_kind(values: Tensor) -> str:
    """Tell what `values` of shape (outputs, rows) are, by the convention for any module."""
    if len(values) == 1:
        return "value"
    shares = (values >= 0).all() and ((values.sum(0) - 1).abs() < 1e-2).all()
    return "probabilities" if shares else "logits"


def _poolable(values: Tensor, kind: str) -> Tensor:
    """Return what is averaged: values, or the probabilities of all classes."""
    if kind == "value":
        return values
    if kind == "probabilities":
        return torch.cat([1 - values, values]) if len(values) == 1 else values
    return torch.cat([-values, values]).sigmoid() if len(values) == 1 else values.softmax(0)

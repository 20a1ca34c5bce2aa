"""One architecture under several fixed draws of its weights."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from harsanyi._inputs.networks.devices import in_float64
from harsanyi._inputs.networks.returned import Part, tensor_in

_GROUPS = 4  # of draws; the first with each of the others makes three halves


class Ensemble(nn.Module):
    """Runs `module` once for each draw. `weights(i)` must give the same tensors every time.

    A pooled ensemble returns the logarithm of the mean probabilities, or for regression the
    mean. Otherwise the outputs are stacked on a leading draw axis.
    """

    def __init__(
        self,
        module: nn.Module,
        weights: Callable[[int], Mapping[str, Tensor]],
        draws: int,
        *,
        pooled: bool,
        regression: bool,
    ) -> None:
        super().__init__()
        self.module = copy.deepcopy(module).requires_grad_(False)
        self.weights = weights
        self.members = range(draws)
        self.pooled = pooled
        self.regression = regression
        self.halves = False  # pooled: also give means over halves of the draws, on a leading axis
        self.part: Part = None  # of what the module returns
        self.eval()

    @property
    def rows(self) -> int | None:
        """The length of the leading axis of the output, if it has one."""
        return len(self.members) if not self.pooled else _GROUPS if self.halves else None

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.combine(
            tensor_in(functional_call(self.module, dict(self.weights(i)), args, kwargs), self.part)
            for i in self.members
        )

    def combine(self, outputs: Iterable[Tensor]) -> Tensor:
        """The ensemble's output from its members', which are read one at a time."""
        if not self.pooled:
            return torch.stack(list(outputs))
        sums: list[Any] = [0] * _GROUPS
        for i, output in enumerate(outputs):
            sums[i % _GROUPS] = sums[i % _GROUPS] + self._poolable(output)
        mean: Any = sum(sums) / len(self.members)
        if self.halves:
            counts = [len(self.members[g::_GROUPS]) for g in range(_GROUPS)]
            halves = [(sums[0] + sums[g]) / (counts[0] + counts[g]) for g in range(1, _GROUPS)]
            mean = torch.stack([mean, *halves])
        mean = mean.transpose(-1, -2)
        return mean if self.regression else mean.clamp_min(1e-300).log()  # type: ignore[no-any-return]

    def _poolable(self, output: Tensor) -> Tensor:
        """Float64, with classes first: softmax over a short last axis is slow."""
        values = in_float64(output.reshape(len(output), -1).T.contiguous())
        if self.regression:
            return values
        return torch.cat([-values, values]).sigmoid() if len(values) == 1 else values.softmax(0)

    def draw_range(self, start: int, stop: int) -> "Ensemble":
        part = copy.copy(self)
        part.members = self.members[start:stop]
        return part

    def reading(self, part: Part) -> "Ensemble":
        twin = copy.copy(self)
        twin.part = part
        return twin

    def replicated(self) -> "Ensemble | None":
        if not self.pooled or len(self.members) < _GROUPS:
            return None
        twin = copy.copy(self)
        twin.halves = True
        return twin

"""A target of two classes, `(a, b)`: why a, and not b."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from harsanyi._core.checks import Option, OptionError
from harsanyi._core.lattice import Array, Floats
from harsanyi._models.scores import Score


def classes_in(target: object) -> tuple[object, ...]:
    """No class for the predicted one, one class, or a class and its rival."""
    if not isinstance(target, tuple):
        return () if target is None else (target,)
    if len(target) != 2 or any(part is None for part in target):
        raise OptionError(
            Option("target"), f" takes one class, or two for one against the other, not {target!r}."
        )
    return target


@dataclass(frozen=True)
class Contrast(Score):
    """The target against one rival: log(p / p_rival), or else the difference of their numbers."""

    rival: int

    def __call__(self, outputs: Array) -> Floats:
        if self._is_plain(outputs.shape[-1]):
            return super().__call__(outputs)
        own, other = (side(outputs) for side in self._sides)
        if self._is_ratio:
            own, other = np.log(own.clip(self._least)), np.log(other.clip(self._least))
        return own - other

    def clips(self, outputs: Array) -> bool:
        if self._is_plain(outputs.shape[-1]):
            return super().clips(outputs)
        return self._is_ratio and any((side(outputs) < self._least).any() for side in self._sides)

    def differentiable(self, outputs: Any) -> Any:
        if self._is_plain(outputs.shape[-1]):
            return super().differentiable(outputs)
        own, other = (side.differentiable(outputs) for side in self._sides)
        if self._is_ratio:
            own, other = own.clamp_min(self._least).log(), other.clamp_min(self._least).log()
        return own - other

    def linear(self, width: int) -> tuple[Floats, float] | None:
        if self._is_plain(width):
            return super().linear(width)
        own, other = (side.linear(width) for side in self._sides)
        if self._is_ratio or own is None or other is None:
            return None
        return own[0] - other[0], own[1] - other[1]

    def _is_plain(self, width: int) -> bool:
        """A lone output sets one class against the other already."""
        return width == 1 and self.unit != "probability"

    @property
    def _is_ratio(self) -> bool:
        """Whether it takes the logs of probabilities. A softmax's logits give that directly."""
        return self.unit == "log-odds" and self.output != "logits"

    @property
    def _least(self) -> float:
        return self.floor if self.output.endswith("probabilities") else sys.float_info.min

    @property
    def _sides(self) -> list[Score]:
        of_shares = self._is_ratio or self.unit == "probability"
        unit = "probability" if of_shares else "margin"
        return [Score(self.output, index, self.floor, unit) for index in (self.index, self.rival)]

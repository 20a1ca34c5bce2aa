"""A masker turns masks into a batch of model inputs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from harsanyi._core.lattice import Array, Floats, Masks, Positions
from harsanyi._core.subject import Subject

# Owners of elements that belong to no variable. They index the two columns `padded` adds.
ALWAYS_PRESENT = -1
ALWAYS_MASKED = -2
_RUN = 128  # rows that `select` treats as one, since NumPy is slow on short runs


class Masker(ABC):
    @abstractmethod
    def __call__(self, masks: Masks) -> Any:
        """A fresh batch of inputs, which the model may change in place."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        """That of one input, or () where it is not known."""
        return ()

    def masked_input(self) -> Any:
        """What users see as `game.baseline`."""
        return None

    def null(self) -> Positions:
        """Variables whose masking is known to change no input."""
        return ()

    def describe(self, subject: Subject) -> Subject:
        """`subject`, with what this masker knows of the variables' values."""
        return subject


@dataclass(frozen=True, eq=False)
class ArrayMasker(Masker):
    """Takes each element from `point` where its variable is present, else from `baseline`.

    Only these maskers can be perturbed or have their baseline learned.
    """

    point: Array
    baseline: Array  # of the shape and dtype of `point`
    owner: Array  # each element's variable; has the axes of `point`, and broadcasts to it
    movable: Masks | bool = True  # False for codes, which admit no values between
    scale: Floats | None = None  # each element's standard deviation over the data

    def __call__(self, masks: Masks) -> Any:
        return select(self.present(masks), self.point, self.baseline)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.point.shape

    def present(self, masks: Masks) -> Masks:
        """For each mask, whether each element is present."""
        if self.is_one_to_one(masks.shape[1]):
            return masks
        return padded(masks).take(self.owner, axis=1)

    def is_one_to_one(self, n: int) -> bool:
        return self.owner.shape == (n,) and self._in_order

    @cached_property
    def _in_order(self) -> bool:
        return np.array_equal(self.owner, np.arange(self.owner.size))

    def moved(self, *, point: Array | None = None, baseline: Array | None = None) -> Self:
        """The same masker with other numbers, in floats."""
        dtype = self.point.dtype if self.point.dtype.kind == "f" else np.float64
        return replace(
            self,
            point=(self.point if point is None else point).astype(dtype),
            baseline=(self.baseline if baseline is None else baseline).astype(dtype),
        )

    def masked_input(self) -> Any:
        return self.baseline.copy()


def select(present: Masks, point: Array, baseline: Array) -> Array:
    """`np.where(present, point, baseline)` for a batch, several times faster on many short rows.

    It flips the bits in which the two differ. Arithmetic on the values would spread NaN.
    """
    rows = present.shape[1:] == point.shape and len(present) % _RUN == 0
    if not rows or point.ndim != 1 or point.dtype.kind not in "fiu" or point.itemsize > 8:
        return np.where(present, point, baseline)
    base = np.tile(baseline.astype(point.dtype), _RUN).view(f"u{point.itemsize}")
    bits = present.reshape(-1, len(base)).astype(base.dtype)
    bits *= np.tile(point, _RUN).view(base.dtype) ^ base
    bits ^= base
    return bits.view(point.dtype).reshape(present.shape)


def padded(masks: Masks) -> Masks:
    """Masks with two more columns, for ALWAYS_MASKED and ALWAYS_PRESENT."""
    wide = np.zeros((len(masks), masks.shape[1] + 2), dtype=bool)
    wide[:, :-2], wide[:, ALWAYS_PRESENT] = masks, True
    return wide


def tensor_like(batch: Array, like: Any) -> Any:
    """A batch on the device of the tensor `like`, and in its floats if it has any."""
    import torch

    return torch.from_numpy(batch).to(like.device, like.dtype if like.is_floating_point() else None)

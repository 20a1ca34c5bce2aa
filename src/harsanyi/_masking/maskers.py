"""A masker turns masks into a batch of model inputs. The one for arrays serves every medium."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from harsanyi._core import checks
from harsanyi._core.lattice import Array, Floats, Masks, Positions
from harsanyi._core.subject import Subject

# Owners of elements that belong to no variable. They index the two columns `padded` adds.
ALWAYS_PRESENT = -1
ALWAYS_MASKED = -2
_RUN = 128  # rows that `select` treats as one, since NumPy is slow on short runs


class Masker(ABC):
    @abstractmethod
    def __call__(self, masks: Masks) -> Any:
        """Build a fresh batch of inputs, which the model may change in place."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        """That of one input, or () where it is not known."""
        return ()

    @property
    def simplest(self) -> "Masker":
        """The masker that a model is bound to: a plainer one with the same inputs, if any."""
        return self

    def masked_input(self) -> Any:
        """Return what users see as `game.baseline`."""
        return None

    def null(self) -> Positions:
        """List the variables whose masking is known to change no input."""
        return ()

    def describe(self, subject: Subject) -> Subject:
        """Add what this masker knows of the variables' values to `subject`."""
        return subject


@dataclass(frozen=True, eq=False)
class ArrayMasker(Masker):
    """Takes each element from `point` where its variable is present, else from `baseline`."""

    point: Array
    baseline: Array  # of the shape and dtype of `point`
    owner: Array  # each element's variable; has the axes of `point`, and broadcasts to it
    movable: Masks | bool = True  # False for codes, which admit no values between
    scale: Floats | None = None  # each element's standard deviation over the data
    form: Callable[[Array], Any] = np.asarray  # makes the model's batch, such as a tensor

    def __call__(self, masks: Masks) -> Any:
        return self.form(select(self.present(masks), self.point, self.baseline))

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.point.shape

    def present(self, masks: Masks) -> Masks:
        """Flag, for each mask, the elements that are present."""
        if self.is_one_to_one(masks.shape[1]):
            return masks
        return padded(masks).take(self.owner, axis=1)

    def is_one_to_one(self, n: int) -> bool:
        return self.owner.shape == (n,) and self._in_order

    @cached_property
    def _in_order(self) -> bool:
        return np.array_equal(self.owner, np.arange(self.owner.size))

    def moved(self, *, point: Array | None = None, baseline: Array | None = None) -> Self:
        """Return the same masker with other numbers, in floats."""
        dtype = self.point.dtype if self.point.dtype.kind == "f" else np.float64
        return replace(
            self,
            point=(self.point if point is None else point).astype(dtype),
            baseline=(self.baseline if baseline is None else baseline).astype(dtype),
        )

    def masked_input(self) -> Any:
        return self.baseline.copy()


def select(present: Masks, point: Array, baseline: Array) -> Array:
    """Compute `np.where(present, point, baseline)`, several times faster on many short rows.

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
    """Add two columns to masks, for ALWAYS_MASKED and ALWAYS_PRESENT."""
    wide = np.zeros((len(masks), masks.shape[1] + 2), dtype=bool)
    wide[:, :-2], wide[:, ALWAYS_PRESENT] = masks, True
    return wide


def form_of(given: Any) -> Callable[[Array], Any]:
    """Return the function that makes batches like a user's input: tensors, or else arrays."""
    if hasattr(given, "detach"):
        return partial(tensor_like, like=given.detach().new_empty(0))
    return np.asarray


def tensor_like(batch: Array, like: Any) -> Any:
    """Put a batch on the device of the tensor `like`, and in its floats if it has any."""
    import torch

    return torch.from_numpy(batch).to(like.device, like.dtype if like.is_floating_point() else None)


def common_dtype(own: Array, other: Array) -> Any:
    """Choose the dtype of `own`, unless it is no float and cannot hold the `other` numbers."""
    if own.dtype.kind == "f":
        return own.dtype
    with np.errstate(invalid="ignore"):
        return own.dtype if (other.astype(own.dtype) == other).all() else np.float64


@dataclass(frozen=True)
class Shift:
    """The ICML paper's baseline: each value of the input, moved a step τ towards a centre.

    Its footnote 1 stops at the centre. With `overshoot`, as in its Appendix H, nothing does.
    """

    tau: float
    overshoot: bool = False

    def moved(self, point: Array, centre: Array, scale: Floats | None) -> Floats:
        """Move each value by τ times its standard deviation in `scale`, or else by τ."""
        step = self.tau if scale is None else self.tau * scale
        gap = point.astype(np.float64) - centre
        moved = point - np.sign(gap) * step
        return np.asarray(moved if self.overshoot else np.where(np.abs(gap) > step, moved, centre))

    def text(self, noun: str, centre: str, scale: Floats | None) -> str:
        """Complete "masked variables become ..."."""
        unit = "" if scale is None else " standard deviations"
        return f"each {noun} moved by {self.tau:g}{unit} towards {centre}"


def shift_of(tau: float | None, overshoot: bool) -> Shift | None:
    """Make the shift that a user's options ask for, if any."""
    if tau is not None:
        return Shift(checks.positive_number("tau", tau), overshoot)
    if overshoot:
        raise ValueError("overshoot applies to the shifted baseline. Pass tau as well.")
    return None

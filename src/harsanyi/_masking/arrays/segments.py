"""An array of any shape under masks: which elements form each variable, and their masker.

An `owner` array holds each element's variable, or ALWAYS_PRESENT or ALWAYS_MASKED.
"""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.lattice import Array, Floats
from harsanyi._masking.maskers import (
    ALWAYS_MASKED,
    ALWAYS_PRESENT,
    ArrayMasker,
    common_dtype,
    form_of,
)
from harsanyi._models.models import Model


@dataclass(frozen=True)
class Grid:
    """Patches of an image, numbered row by row."""

    rows: int
    columns: int
    size: tuple[int, int]  # height and width

    @classmethod
    def of(cls, grid: Any, size: tuple[int, int]) -> "Grid":
        """Make a grid from the patches a side, or (rows, columns)."""
        sides = (grid, grid) if isinstance(grid, Integral) else grid
        if not isinstance(sides, tuple | list) or len(sides) != 2:
            raise TypeError(f"grid must be a whole number or (rows, columns), but is {grid!r}.")
        rows, columns = (checks.whole_number("grid", side) for side in sides)
        if rows > size[0] or columns > size[1]:
            raise ValueError(
                f"A grid of {rows} x {columns} is finer than the image's {size[0]} x {size[1]} "
                "pixels."
            )
        return cls(rows, columns, size)

    @property
    def owner(self) -> Array:
        """Each pixel's patch. Where the grid does not divide the size, sides differ by one."""
        height, width = self.size
        down = np.arange(height) * self.rows // height
        across = np.arange(width) * self.columns // width
        return np.asarray(down[:, None] * self.columns + across)

    @property
    def names(self) -> list[str]:
        return [f"r{row + 1}c{column + 1}" for row, column in np.ndindex(self.rows, self.columns)]

    @property
    def central(self) -> Array:
        """The patches that do not touch the border."""
        numbers = np.arange(self.rows * self.columns).reshape(self.rows, self.columns)
        return numbers[1:-1, 1:-1].ravel()


def as_labels(segments: Any) -> Array:
    labels = checks.as_array(segments)
    if labels.dtype.kind not in "biu":
        raise TypeError(f"segments must hold whole numbers, but has dtype {labels.dtype}.")
    return labels.astype(np.int64)


def numbered(labels: Array) -> tuple[Array, list[int]]:
    """Return the owners, and the variables' labels in rising order. Negative ones never mask."""
    used = np.unique(labels[labels >= 0])
    if not len(used):
        raise ValueError("segments has no label of 0 or more in the part that the model sees.")
    return np.where(labels < 0, ALWAYS_PRESENT, np.searchsorted(used, labels)), used.tolist()


def label_names(labels: list[int]) -> list[str]:
    return [f"segment {label}" for label in labels]


def sampled(
    owner: Array, eligible: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draw `count` variables. Return the owners, with the others always masked, and those drawn."""
    chosen = np.sort(rng.choice(eligible, count, replace=False))
    position = np.full(owner.max() + 1, ALWAYS_MASKED)
    position[chosen] = np.arange(count)
    return np.where(owner < 0, owner, position[owner]), chosen


def fitted(name: str, array: Array, shape: tuple[int, ...]) -> Array:
    """Give `array` as many axes as an input of `shape`, to which it must broadcast."""
    missing = len(shape) - array.ndim
    if _broadcasts(array.shape, shape):
        return array.reshape((1,) * missing + array.shape)
    remedy = "Each of its axes, counted from the last, must have the input's length or 1."
    if _broadcasts(array.shape + (1,) * missing, shape):
        remedy = f"To follow the input's first axes, pass {name}[...{', None' * missing}]."
    raise ValueError(f"{name} has shape {array.shape}, but an input has {shape}. {remedy}")


def _broadcasts(own: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    ends = zip(reversed(own), reversed(shape), strict=False)
    return len(own) <= len(shape) and all(length in (1, wanted) for length, wanted in ends)


@dataclass(frozen=True, eq=False, kw_only=True)
class SegmentMasker(ArrayMasker):
    shape: tuple[int, ...]  # of the array; `point` is flat for a model that takes rows

    def masked_input(self) -> Array:
        masked = np.where(self.owner == ALWAYS_PRESENT, self.point, self.baseline)
        return masked.reshape(self.shape)


def segment_masker(
    model: Model, point: Array, baseline: Array, owner: Array, scale: Floats | None, *, like: Any
) -> SegmentMasker:
    """Make the masker of an array, whose batches have the form `like` the user's own input."""
    dtype, shape = common_dtype(point, baseline), point.shape
    if model.width == point.size:
        owner, shape = np.broadcast_to(owner, point.shape).ravel(), (point.size,)
    return SegmentMasker(
        np.array(point, dtype, order="C").reshape(shape),
        np.array(baseline, dtype, order="C").reshape(shape),
        owner,
        scale=None if scale is None else np.array(scale, np.float64).reshape(shape),
        form=form_of(like),
        shape=point.shape,
    )


def untouched(given: Any, masker: SegmentMasker) -> Any:
    """Return a copy of a user's array or tensor as a batch of one, flat if the model takes rows."""
    own = given.detach().clone() if hasattr(given, "detach") else np.array(given)
    return own.reshape(1, *masker.point.shape)


def read_background(background: Any, point: Array) -> Array:
    """Read inputs like `point`, along a first axis."""
    data = checks.as_array(background)
    if data.shape[1:] != point.shape or not len(data) or data.dtype.kind not in "biuf":
        axes = ", ".join(map(str, point.shape))
        raise ValueError(
            f"The background must be model inputs of shape (count, {axes}), but has shape "
            f"{data.shape} and dtype {data.dtype}."
        )
    if data.dtype == np.uint8 and point.dtype != np.uint8:
        raise ValueError(
            "The background holds 8-bit pixels, but the model gets floats. Scale it as the model's "
            "inputs are scaled."
        )
    return data

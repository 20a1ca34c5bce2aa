"""An array of any shape under masks, in the form that its model takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._masking.maskers import ALWAYS_PRESENT, ArrayMasker, tensor_like
from harsanyi._models.models import Model


@dataclass(frozen=True, eq=False, kw_only=True)
class SegmentMasker(ArrayMasker):
    shape: tuple[int, ...]  # of the array; `point` is flat for a model that takes rows
    like: Any = None  # a tensor, whose form the batches take

    def __call__(self, masks: Masks) -> Any:
        batch = super().__call__(masks)
        return batch if self.like is None else tensor_like(batch, self.like)

    def masked_input(self) -> Array:
        masked = np.where(self.owner == ALWAYS_PRESENT, self.point, self.baseline)
        return masked.reshape(self.shape)


def segment_masker(
    model: Model, point: Array, baseline: Array, owner: Array, scale: Floats | None, *, like: Any
) -> SegmentMasker:
    """`like` is the input as the user gave it. Whole numbers stay whole if the baseline does."""
    with np.errstate(invalid="ignore"):
        exact = (baseline.astype(point.dtype) == baseline).all()
    dtype = point.dtype if point.dtype.kind == "f" or exact else np.float64
    flat = model.width == point.size
    if flat:
        owner = np.broadcast_to(owner, point.shape).ravel()
    form = (-1,) if flat else point.shape
    return SegmentMasker(
        np.array(point, dtype, order="C").reshape(form),
        np.array(baseline, dtype, order="C").reshape(form),
        owner,
        scale=None if scale is None else np.array(scale, np.float64).reshape(form),
        shape=point.shape,
        like=like.detach().new_empty(0) if hasattr(like, "detach") else None,
    )


def read_background(background: Any, point: Array) -> Array:
    """Inputs like `point`, along a first axis."""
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

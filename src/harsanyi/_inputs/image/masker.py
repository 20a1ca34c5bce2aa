"""Images under masks, as arrays or tensors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._inputs.image.canvas import Canvas
from harsanyi._inputs.maskers import ALWAYS_PRESENT, ArrayMasker, tensor_like


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageMasker(ArrayMasker):
    shape: tuple[int, ...]  # of the image; `point` is flat for a model that takes rows
    like: Any = None  # a tensor, whose form the batches take

    def __call__(self, masks: Masks) -> Any:
        batch = super().__call__(masks)
        return batch if self.like is None else tensor_like(batch, self.like)

    def masked_input(self) -> Array:
        masked = np.where(self.owner == ALWAYS_PRESENT, self.point, self.baseline)
        return masked.reshape(self.shape)


def image_masker(
    canvas: Canvas, baseline: Array, owner: Array, scale: Floats | None, *, flat: bool, like: Any
) -> ImageMasker:
    shape = canvas.point.shape
    with np.errstate(invalid="ignore"):
        exact = (baseline.astype(canvas.point.dtype) == baseline).all()
    dtype = canvas.point.dtype if canvas.point.dtype.kind == "f" or exact else np.float64
    owner = canvas.laid_out(owner[..., None])
    if flat:
        owner = np.broadcast_to(owner, shape).ravel()
    form = (-1,) if flat else shape
    return ImageMasker(
        np.array(canvas.point, dtype, order="C").reshape(form),
        np.array(baseline, dtype, order="C").reshape(form),
        owner,
        scale=None if scale is None else np.array(scale, np.float64).reshape(form),
        shape=shape,
        like=like.detach().new_empty(0) if hasattr(like, "detach") else None,
    )

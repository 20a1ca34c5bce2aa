"""One image in the model's units, with the way to and from colours."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from harsanyi._core.lattice import Array, Floats
from harsanyi._masking.arrays.preview import thumbnail
from harsanyi._masking.image import reading
from harsanyi._masking.image.preparing import Preparation, one_image


@dataclass(frozen=True, eq=False)
class Canvas:
    point: Array  # as the model takes it
    axis: int | None  # of its channels
    prepare: Preparation
    source: Image.Image | None  # the picture that it was made from

    @property
    def size(self) -> tuple[int, int]:
        """Height and width."""
        height, width, _ = self.planes(self.point).shape
        return height, width

    def planes(self, array: Array) -> Array:
        """An array in the layout of `point`, as (height, width, channels)."""
        return array[..., None] if self.axis is None else np.moveaxis(array, self.axis, -1)

    def laid_out(self, planes: Array) -> Array:
        """The inverse of `planes`."""
        return planes[..., 0] if self.axis is None else np.moveaxis(planes, -1, self.axis)

    def solid(self, colour: str) -> Floats | None:
        """A picture of one colour in the model's units, if they are known."""
        like = self.source or Image.new("RGB", self.size[::-1])
        picture = Image.new("RGB", like.size, colour)
        if self.source is None and not self.prepare.own:
            if self.point.dtype != np.uint8:
                return None
            mode = {3: "RGB", 4: "RGBA"}.get(self.planes(self.point).shape[-1], "L")
            return self.laid_out(np.atleast_3d(np.asarray(picture.convert(mode), dtype=float)))
        with np.errstate(all="ignore"):  # a transform may divide by the picture's own spread
            solid = self.prepare(picture.convert(like.mode)).astype(np.float64)
        return solid if solid.shape == self.point.shape and np.isfinite(solid).all() else None

    def brightness(self, array: Array) -> Floats:
        """An array in the model's units as planes from 0 for black to 1 for white."""
        black, white = self._range
        return np.asarray((self.planes(array) - black) / (white - black))

    @cached_property
    def _range(self) -> tuple[Any, Any]:
        black, white = self.solid("black"), self.solid("white")
        if black is not None and white is not None:
            low, high = (self.planes(ends).mean(axis=(0, 1)) for ends in (black, white))
            if (low != high).all():
                return low, high
        known = self.point[np.isfinite(self.point)].astype(np.float64)
        low, high = known.min(initial=0), known.max(initial=0)
        return (0.0, 1.0) if low == 0 and high <= 1 else (low, high)

    def preview(self, owner: Array) -> tuple[Array, Array]:
        """The picture in RGB and each pixel's variable, both small enough for a page."""
        shades = np.nan_to_num(self.brightness(self.point)).clip(0, 1)
        shades = shades[..., :3] if shades.shape[-1] >= 3 else shades[..., [0, 0, 0]]
        return thumbnail(shades, owner)


def canvas_of(image: Any, prepare: Preparation, *, network: bool) -> Canvas:
    """Files, PIL images and 8-bit pixels are prepared; other numbers are the model's input."""
    prefer = 0 if network or hasattr(image, "detach") else -1
    source = reading.read(image) if reading.is_picture(image) else None
    if source is None:
        point = one_image(image, "image")
        last = reading.channel_axis(point.shape, prefer) == -1
        if (
            prepare.own
            and last
            and point.dtype.kind == "f"
            and 0 <= point.min() <= point.max() <= 1
        ):
            point = np.round(point * 255).astype(np.uint8)  # a picture as matplotlib reads it
        if point.dtype == np.uint8 and (network or prepare.own):
            source = reading.from_array(point)
    if source is not None:
        point = prepare(source)
    return Canvas(point, reading.channel_axis(point.shape, prefer), prepare, source)

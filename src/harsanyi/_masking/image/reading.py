"""Pictures from files, PIL images and 8-bit arrays, upright and in grey or RGB."""

import os
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from harsanyi._core.lattice import Array

CHANNELS = (1, 3, 4)


def is_picture(image: object) -> bool:
    return isinstance(image, str | os.PathLike | Image.Image) or hasattr(image, "read")


def read(image: Any) -> Image.Image:
    """A picture in mode L or RGB, turned as its EXIF tag says."""
    try:
        if isinstance(image, Image.Image):
            return _plain(ImageOps.exif_transpose(image))
        with Image.open(image) as opened:
            return _plain(ImageOps.exif_transpose(opened))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        name = repr(str(image)) if isinstance(image, str | os.PathLike) else "that was given"
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        if isinstance(error, UnidentifiedImageError):
            cause = "it is in no known image format"
        raise ValueError(
            f"The image {name} cannot be read: {cause}. Give a file such as a PNG or a JPEG."
        ) from error


def from_array(pixels: Array) -> Image.Image:
    """A picture from uint8 of shape (height, width), with channels first or last."""
    if pixels.ndim == 3 and channel_axis(pixels.shape) == 0:
        pixels = np.moveaxis(pixels, 0, -1)
    if pixels.ndim == 3 and pixels.shape[-1] not in CHANNELS:
        raise ValueError(
            f"A picture has 1, 3 or 4 channels, but this one has shape {pixels.shape}. Pass "
            "floats, which reach the model as they are."
        )
    return _plain(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))


def channel_axis(shape: tuple[int, ...], prefer: int = 0) -> int | None:
    """0 or -1: the end that looks like channels, or else the shorter end."""
    if len(shape) == 2:
        return None
    likely = [axis for axis in (prefer, -1 - prefer) if shape[axis] in CHANNELS]
    return min(likely or (prefer, -1 - prefer), key=lambda axis: (shape[axis] > 3, shape[axis]))


def _plain(picture: Image.Image) -> Image.Image:
    """Transparent parts lie on white, as in a viewer."""
    if picture.mode.startswith("I;16"):
        return Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.mode in ("I", "F"):
        raise ValueError(
            f"The image holds 32-bit numbers (mode {picture.mode}), whose range is unknown. Pass "
            "it as an array of floats, scaled as the model expects."
        )
    mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
    if picture.has_transparency_data:
        picture = Image.alpha_composite(
            Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")
        )
    return picture.convert(mode)

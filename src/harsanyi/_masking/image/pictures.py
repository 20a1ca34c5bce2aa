"""From a file, a PIL image or pixels to a model's input, and back to colours."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from harsanyi._core import checks
from harsanyi._core.lattice import Array, Floats
from harsanyi._masking.arrays.preview import thumbnail
from harsanyi._models.libraries import transformers as pretrained
from harsanyi._models.models import is_instance

_CHANNELS = (1, 3, 4)


def is_picture(image: object) -> bool:
    return isinstance(image, str | os.PathLike | Image.Image) or hasattr(image, "read")


def read(image: Any) -> Image.Image:
    """Read a picture in mode L or RGB, turned as its EXIF tag says."""
    try:
        if isinstance(image, Image.Image):
            return _grey_or_rgb(ImageOps.exif_transpose(image))
        with Image.open(image) as opened:
            return _grey_or_rgb(ImageOps.exif_transpose(opened))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        name = repr(str(image)) if isinstance(image, str | os.PathLike) else "that was given"
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        if isinstance(error, UnidentifiedImageError):
            cause = "it is in no known image format"
        raise ValueError(
            f"The image {name} cannot be read: {cause}. Give a file such as a PNG or a JPEG."
        ) from error


def _from_array(pixels: Array) -> Image.Image:
    """Make a picture from uint8 of shape (height, width), with channels first or last."""
    if pixels.ndim == 3 and _channel_axis(pixels.shape) == 0:
        pixels = np.moveaxis(pixels, 0, -1)
    if pixels.ndim == 3 and pixels.shape[-1] not in _CHANNELS:
        raise ValueError(
            f"A picture has 1, 3 or 4 channels, but this one has shape {pixels.shape}. Pass "
            "floats, which reach the model as they are."
        )
    return _grey_or_rgb(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))


def _channel_axis(shape: tuple[int, ...], prefer: int = 0) -> int | None:
    """0 or -1: the end that looks like channels, or else the shorter end."""
    if len(shape) == 2:
        return None
    likely = [axis for axis in (prefer, -1 - prefer) if shape[axis] in _CHANNELS]
    return min(likely or (prefer, -1 - prefer), key=lambda axis: (shape[axis] > 3, shape[axis]))


def _grey_or_rgb(picture: Image.Image) -> Image.Image:
    """Convert a picture to mode L or RGB. Transparent parts lie on white, as in a viewer."""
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


@dataclass(frozen=True)
class Preparation:
    """How a picture becomes a model's input."""

    convert: Callable[[Image.Image], Any]
    mode: str | None = "RGB"  # in which the model takes pictures; None for their own
    own: bool = True  # it comes with the model or from the user, and may resize or crop
    standardises: bool = False  # it divides by a declared standard deviation
    processor: Any = None  # of Hugging Face, which `convert` calls in our own way

    def __call__(self, picture: Image.Image) -> Array:
        return _one_image(self.convert(picture.convert(self.mode or picture.mode)), "preprocess")


def preparation(model: Any, preprocess: Any, width: int | None) -> Preparation:
    """Choose how pictures are prepared. `width` counts the inputs of a model of flat rows."""
    if is_instance(preprocess, "transformers.image_processing_base", "ImageProcessingMixin"):
        standardises = bool(getattr(preprocess, "do_normalize", False))
        convert = partial(_processed, preprocess)
        return Preparation(convert, _mode(model) or "RGB", True, standardises, preprocess)
    if preprocess is not None:
        if not callable(preprocess):
            raise TypeError(
                "preprocess must be a function from a PIL image to the model's input, but is "
                f"{type(preprocess).__name__}."
            )
        return Preparation(preprocess, _mode(model))
    config = getattr(getattr(model, "timm_model", model), "pretrained_cfg", None)
    if isinstance(config, Mapping) and {"input_size", "mean", "std"} <= config.keys():
        return Preparation(partial(_as_timm, config), _mode(model) or "RGB", standardises=True)
    if pretrained.is_transformer(model):
        return Preparation(_refuse, own=False)
    if is_instance(model, "torch.nn", "Module"):
        return Preparation(_unit_range, _mode(model), own=False)
    return Preparation(np.asarray, None if width else "RGB", own=False)


def _one_image(value: Any, source: str) -> Array:
    """Copy one image as numbers with two or three axes."""
    array = np.array(checks.as_array(value))
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"{source} gives a {type(value).__name__} that holds no numbers. An image is a file, "
            "a PIL image, an array or a tensor."
        )
    array = array[0] if array.ndim == 4 and len(array) == 1 else array
    if array.ndim not in (2, 3) or not array.size:
        raise ValueError(
            f"{source} gives shape {array.shape}, but one image has shape (height, width), with "
            "channels first, last or not at all. Reshape it; for several, use explain_many."
        )
    return array


def _mode(model: Any) -> str | None:
    """Choose grey or RGB, by the channels of the model's first convolution."""
    parts = model.modules() if is_instance(model, "torch.nn", "Module") else ()
    first = (part.in_channels for part in parts if is_instance(part, "torch.nn", "Conv2d"))
    return {1: "L", 3: "RGB"}.get(next(first, 0))


def _processed(processor: Any, picture: Image.Image) -> Any:
    pixels = np.atleast_3d(np.array(picture))
    return processor(pixels, input_data_format="channels_last")["pixel_values"][0]


def _refuse(picture: Image.Image) -> Any:
    raise ValueError(
        "The model has no image processor that can be found. Pass it as preprocess=, or pass the "
        "pixel values that it makes."
    )


def _unit_range(picture: Image.Image) -> Array:
    return np.moveaxis(np.atleast_3d(np.asarray(picture, dtype=np.float32)), -1, 0) / 255


def _as_timm(config: Mapping[str, Any], picture: Image.Image) -> Array:
    """Apply timm's evaluation transform: resize, crop the centre, standardise."""
    size = np.array(config["input_size"][:0:-1])  # width and height
    outer = np.floor(size / (config.get("crop_pct") or 0.875))
    mean, deviation = (np.float32(config[key]).reshape(-1, 1, 1) for key in ("mean", "std"))
    crop = config.get("crop_mode") or "center"
    if crop not in ("center", "squash"):
        raise ValueError(f"The model's crop_mode is {crop!r}. Pass its transform as preprocess=.")
    if crop == "center":
        outer = np.array(picture.size) * (outer / picture.size).max() + 1e-6
    resample = Image.Resampling[config.get("interpolation", "bicubic").upper()]
    picture = picture.resize((int(outer[0]), int(outer[1])), resample)
    left, top = np.round((picture.size - size) / 2).astype(int)
    pixels = _unit_range(picture.crop((left, top, left + size[0], top + size[1])))
    return np.asarray((pixels - mean) / deviation)


@dataclass(frozen=True, eq=False)
class Canvas:
    """One image in the model's units, with the way to and from colours."""

    point: Array  # as the model takes it
    axis: int | None  # of its channels
    prepare: Preparation
    source: Image.Image | None  # the picture that it was made from

    @property
    def size(self) -> tuple[int, int]:
        """Height and width."""
        height, width, _ = self.planes(self.point).shape
        return height, width

    def untouched(self) -> Any:
        """Return the batch that a Hugging Face processor makes of the picture, if there is one."""
        if self.source is None or self.prepare.processor is None:
            return None
        return self.prepare.processor(self.source.convert(self.prepare.mode), return_tensors="pt")

    def planes(self, array: Array) -> Array:
        """Turn an array in the layout of `point` into (height, width, channels)."""
        return array[..., None] if self.axis is None else np.moveaxis(array, self.axis, -1)

    def laid_out(self, planes: Array) -> Array:
        """Undo `planes`."""
        return planes[..., 0] if self.axis is None else np.moveaxis(planes, -1, self.axis)

    def solid(self, colour: str) -> Floats | None:
        """Make a picture of one colour in the model's units, if they are known."""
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
        """Turn an array in the model's units into planes from 0 for black to 1 for white."""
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
        """Return the picture in RGB and each pixel's variable, both small enough for a page."""
        shades = np.nan_to_num(self.brightness(self.point)).clip(0, 1)
        shades = shades[..., :3] if shades.shape[-1] >= 3 else shades[..., [0, 0, 0]]
        return thumbnail(shades, owner)


def canvas_of(image: Any, prepare: Preparation, *, network: bool) -> Canvas:
    """Prepare a file, a PIL image or 8-bit pixels. Other numbers are the model's input."""
    prefer = 0 if network or hasattr(image, "detach") else -1
    source = read(image) if is_picture(image) else None
    if source is None:
        point = _one_image(image, "image")
        last = _channel_axis(point.shape, prefer) == -1
        is_shaded = point.dtype.kind == "f" and 0 <= point.min() <= point.max() <= 1
        if prepare.own and last and is_shaded:
            point = np.round(point * 255).astype(np.uint8)  # a picture as matplotlib reads it
        if point.dtype == np.uint8 and (network or prepare.own):
            source = _from_array(point)
    if source is not None:
        point = prepare(source)
    return Canvas(point, _channel_axis(point.shape, prefer), prepare, source)

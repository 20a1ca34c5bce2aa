"""How a picture becomes a model's input."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from harsanyi._core import checks
from harsanyi._core.lattice import Array
from harsanyi._models.libraries import transformers as pretrained
from harsanyi._models.models import is_instance


@dataclass(frozen=True)
class Preparation:
    convert: Callable[[Image.Image], Any]
    mode: str | None = "RGB"  # in which the model takes pictures; None for their own
    own: bool = True  # it comes with the model or from the user, and may resize or crop
    standardises: bool = False  # it divides by a declared standard deviation

    def __call__(self, picture: Image.Image) -> Array:
        return one_image(self.convert(picture.convert(self.mode or picture.mode)), "preprocess")


def preparation(model: Any, preprocess: Any, width: int | None) -> Preparation:
    """`width` is the number of inputs of a model that takes flat rows."""
    if is_instance(preprocess, "transformers.image_processing_base", "ImageProcessingMixin"):
        standardises = bool(getattr(preprocess, "do_normalize", False))
        convert = partial(_processed, preprocess)
        return Preparation(convert, _mode(model) or "RGB", standardises=standardises)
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


def one_image(value: Any, source: str) -> Array:
    """A copy of one image as numbers with two or three axes."""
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
    """Grey or RGB, by the channels of the model's first convolution."""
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
    """timm's evaluation transform: resize, crop the centre, standardise."""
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

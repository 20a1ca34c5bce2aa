"""What masked pixels become."""

from typing import Any

import numpy as np
from PIL import ImageColor

from harsanyi._core import checks
from harsanyi._core.lattice import Array, Floats
from harsanyi._masking.arrays.masker import read_background
from harsanyi._masking.image import reading
from harsanyi._masking.image.canvas import Canvas

_BLUR = 0.1  # the Gaussian's standard deviation, over the longer side
_CHUNK = 1 << 22  # elements of a background that are held in float64 at once


def moments(canvas: Canvas, background: Any) -> tuple[Floats, Floats]:
    """The mean of each pixel, and the standard deviation of each channel."""
    data, shape = read_background(background, canvas.point), canvas.point.shape
    mean, step = data.mean(axis=0, dtype=np.float64), max(_CHUNK // canvas.point.size, 1)
    colour = _channel_means(canvas, mean)
    parts = (data[start : start + step] for start in range(0, len(data), step))
    squares = sum((np.square(part - colour).sum(axis=0) for part in parts), np.zeros(shape))
    return mean, np.sqrt(_channel_means(canvas, squares / len(data)))


def reference(canvas: Canvas, baseline: Any, mean: Floats | None) -> tuple[Array, str]:
    """The image with everything masked, and that in words. `mean` is the background's."""
    point = canvas.point
    if baseline is None or (isinstance(baseline, str) and baseline == "mean"):
        if mean is not None:
            return _as_pixels(mean, point), "the background's mean image"
        return _as_pixels(_channel_means(canvas, point), point), "the image's mean colour"
    if isinstance(baseline, str):
        if baseline == "blur":
            return _as_pixels(_blurred(canvas), point), "the blurred image"
        return _coloured(canvas, baseline), f"the colour {baseline}"
    if reading.is_picture(baseline):
        picture = reading.read(baseline)
        baseline = canvas.prepare(picture.convert((canvas.source or picture).mode))
    given = spread(canvas, "baseline", baseline)
    if np.size(checks.as_array(baseline)) > 4:
        return given, "the given image"
    numbers = ", ".join(f"{number:g}" for number in checks.as_array(baseline).flat)
    return given, f"the constant {numbers}"


def spread(canvas: Canvas, name: str, value: Any) -> Array:
    """A number, one for each channel, or a whole input, in the shape of the input."""
    array, shape = checks.as_array(value), canvas.point.shape
    planes = canvas.planes(canvas.point).shape
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise ValueError(f"{name} must hold finite numbers, but is {value!r:.60}.")
    if array.shape in ((), (1,), planes[-1:]):
        return canvas.laid_out(np.broadcast_to(array, planes))
    if array.shape not in (shape, (1, *shape)):
        raise ValueError(
            f"{name} must be a number, one for each of {planes[-1]} channels, or of the input's "
            f"shape {shape}, but has shape {array.shape}."
        )
    return array.reshape(shape)


def _channel_means(canvas: Canvas, array: Array) -> Floats:
    planes = canvas.planes(array)
    means = np.nanmean(planes, axis=(0, 1), dtype=np.float64)
    return canvas.laid_out(np.broadcast_to(means, planes.shape))


def _as_pixels(array: Array, point: Array) -> Array:
    """Whole-number pixels stay whole, since a function may need them so."""
    return array.round() if point.dtype.kind in "iu" else array


def _blurred(canvas: Canvas) -> Array:
    from scipy.ndimage import gaussian_filter

    planes, sigma = canvas.planes(canvas.point).astype(np.float64), _BLUR * max(canvas.size)
    return canvas.laid_out(gaussian_filter(planes, sigma, axes=(0, 1)))


def _coloured(canvas: Canvas, colour: str) -> Floats:
    try:
        ImageColor.getrgb(colour)
    except ValueError:
        raise ValueError(
            f'baseline is {colour!r}, but must be "mean", "blur", a colour such as "black" or '
            '"#808080", a number or an image.'
        ) from None
    solid = canvas.solid(colour)
    if solid is None:
        raise ValueError(
            f"The image is in the model's own units, in which {colour!r} is not known. Pass the "
            "baseline as a number, or as one number for each channel."
        )
    return solid

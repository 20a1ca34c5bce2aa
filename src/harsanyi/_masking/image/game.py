"""`image`: a model, a picture and a baseline, joined into a game."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from harsanyi._core import checks
from harsanyi._core.game import Game
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import Subject
from harsanyi._masking.arrays.segments import (
    Grid,
    as_labels,
    label_names,
    numbered,
    read_background,
    sampled,
    segment_masker,
    untouched,
)
from harsanyi._masking.image.pictures import Canvas, canvas_of, is_picture, preparation, read
from harsanyi._masking.maskers import shift_of
from harsanyi._masking.members import member_by_member
from harsanyi._masking.model_game import connect, first_call
from harsanyi._models import batches
from harsanyi._models.adapt import adapt
from harsanyi._models.libraries import transformers as pretrained
from harsanyi._models.models import Model
from harsanyi._models.wrappers import architecture, is_module

_GRID = 3
_BLUR = 0.1  # the Gaussian's standard deviation, over the longer side
_CHUNK = 1 << 22  # elements of a background that are held in float64 at once


@member_by_member
def image(
    model: Any,
    image: Any,
    *,
    grid: int | tuple[int, int] | None = None,
    segments: Any = None,
    baseline: Any = None,
    target: Any = None,
    output: str | None = None,
    part: int | str | None = None,
    sample: int | None = None,
    background: Any = None,
    tau: float | None = None,
    overshoot: bool = False,
    scale: Any = None,
    preprocess: Callable[[Any], Any] | None = None,
    labels: Sequence[str] | None = None,
    seed: int = 0,
) -> Game:
    """Make the game of a model on one image, whose masked patches take their baseline values.

    Args:
        model: a Hugging Face name or folder; a transformers classifier or pipeline; a timm or
            other torch module; a scikit-learn model over flat rows; or a function of a batch.
        image: a file, a PIL image or 8-bit pixels, which are prepared for the model; or an array
            or tensor of floats, which is the model's input as it is.
        grid: patches a side, or (rows, columns). By default 3.
        segments: in place of a grid, whole numbers of shape (height, width) that give each
            pixel's variable. Pixels with a negative number are never masked.
        baseline: "mean" (the default: the background's mean image, or else this image's mean
            colour), "blur", a colour such as "black", a PIL image, or in the model's units a
            number, one number a channel, or a whole input.
        target: a class label if the model has labels, else an output index. By default, the
            class predicted with every variable present. A tuple of two explains the first against
            the second.
        output: what the model returns: "logits", "probabilities" or "value".
        part: the position or key of the tensor to explain, if a module returns a tuple or a dict.
        sample: the ICML paper's variables: this many patches, drawn from those off the border
            (or from the segments). All others stay masked.
        background: model inputs, such as the training images, that give a mean and a scale.
        tau: the ICML paper's baseline: move each value by this many times the scale (or units,
            without one) towards the baseline above, and stop there.
        overshoot: with `tau`, move the full distance even past it, as in that paper's Appendix H.
        scale: the standard deviation of the model's inputs, or one a channel, for `tau` and
            `learn_baseline`. By default the background's, or 1 where the model standardises.
        preprocess: a function from a PIL image to the model's input, or a Hugging Face image
            processor. By default, what comes with the model.
        labels: class labels, one an output, for a model that has none.
        seed: chooses the `sample`.
    """
    image = read(image) if is_picture(image) else image  # a bad file costs no download
    model, preprocess = pretrained.resolve(model, preprocess, "image")
    adapted = adapt(model, output, part)
    adapted = pretrained.described(adapted, model)
    adapted = pretrained.labelled(adapted, labels)
    network = is_module(model)
    prepare = preparation(architecture(model), preprocess, adapted.width)
    canvas = canvas_of(image, prepare, network=network)
    owner, names = _regions(canvas, grid, segments, sample, checks.whole_number("seed", seed, 0))

    mean, deviation = _statistics(canvas, background, scale)
    masked, wording = _reference(canvas, baseline, mean)
    if shift := shift_of(tau, overshoot):
        masked = shift.moved(canvas.point, masked, deviation)
        wording = shift.text("value", wording, deviation)
    if sample is not None:
        wording += f"; all but the {sample} sampled regions stay masked"

    owners = canvas.laid_out(owner[..., None])
    masker = segment_masker(adapted, canvas.point, masked, owners, deviation, like=image)
    as_given = image if canvas.source is None else masker.form(canvas.point)
    raw = None if sample is not None else canvas.untouched() or untouched(as_given, masker)
    picture, shown = canvas.preview(owner)
    subject = Subject("image", baseline=wording, picture=picture, segments=shown)
    given = f"images of shape (batch, {', '.join(map(str, masker.point.shape))})"
    with first_call(given, "Pass an image in the form that it takes, or preprocess=."):
        batch = batches.of_arrays(adapted, masker.point.shape, canvas.size)
        adapted = replace(adapted, batch=batch)
        target = _label(target, adapted)
        return connect(adapted, masker, names, subject, target=target, raw=raw, costly=True)


def _statistics(canvas: Canvas, background: Any, scale: Any) -> tuple[Floats | None, Floats | None]:
    """Find the mean and the standard deviation of the model's inputs, where they are known."""
    mean = None
    deviation = np.ones(canvas.point.shape) if canvas.prepare.standardises else None
    if background is not None:
        mean, deviation = _moments(canvas, background)
    if scale is not None:
        deviation = _broadcast(canvas, "scale", scale)
        checks.positive_number("scale", deviation.min().item())
    return mean, deviation


def _label(target: Any, model: Model) -> Any:
    """Find the label that lists `target` among synonyms, as ImageNet's "tabby, tabby cat" does."""
    if isinstance(target, tuple):
        return tuple(_label(one, model) for one in target)
    if not isinstance(target, str) or target in (model.labels or ()):
        return target
    matches = [label for label in model.labels or () if target in str(label).split(", ")]
    return matches[0] if len(matches) == 1 else target


def _regions(
    canvas: Canvas, grid: Any, segments: Any, sample: int | None, seed: int
) -> tuple[Array, list[str]]:
    """Find each pixel's variable, of shape (height, width), and the variables' names."""
    if segments is None:
        default = [min(_GRID, length) for length in canvas.size]
        patches = Grid.of(default if grid is None else grid, canvas.size)
        owner, names, eligible = patches.owner, patches.names, patches.central
        kind = f"central patches in a {patches.rows} x {patches.columns} grid"
    elif grid is None:
        owner, used = numbered(_seen_labels(canvas, as_labels(segments)))
        names, eligible, kind = label_names(used), np.arange(len(used)), "segments"
    else:
        raise ValueError("Both grid and segments are given. Pass one of them.")
    if sample is None:
        return owner, names
    if checks.whole_number("sample", sample) > len(eligible):
        raise ValueError(
            f"sample is {sample}, but there are {len(eligible)} {kind}. Sample fewer, or divide "
            "the image more finely."
        )
    owner, chosen = sampled(owner, eligible, sample, np.random.default_rng(seed))
    return owner, [names[i] for i in chosen]


def _seen_labels(canvas: Canvas, labels: Array) -> Array:
    """Return the labels of the pixels that the model sees."""
    original = canvas.size if canvas.source is None else canvas.source.size[::-1]
    if labels.shape not in (original, canvas.size):
        also = "" if original == canvas.size else f" or, as the model sees it, {canvas.size}"
        raise ValueError(f"segments has shape {labels.shape}, but the image has {original}{also}.")
    if canvas.source is not None and canvas.prepare.own and labels.shape == original:
        return _resized_labels(canvas, canvas.source.mode, labels)
    return labels


def _resized_labels(canvas: Canvas, mode: str, labels: Array) -> Array:
    """Resize and crop each segment as the picture is; a pixel goes to what covers most of it."""
    carried, best = np.full(canvas.size, -1), np.full(canvas.size, -np.inf)
    for label in np.unique(labels):
        stencil = Image.fromarray(labels == label).convert(mode)
        cover = canvas.brightness(canvas.prepare(stencil)).mean(axis=-1)
        carried[cover > best], best = label, np.fmax(best, cover)
    return carried


def _moments(canvas: Canvas, background: Any) -> tuple[Floats, Floats]:
    """Compute the mean of each pixel, and the standard deviation of each channel."""
    data, shape = read_background(background, canvas.point), canvas.point.shape
    mean, step = data.mean(axis=0, dtype=np.float64), max(_CHUNK // canvas.point.size, 1)
    colour = _channel_means(canvas, mean)
    parts = (data[start : start + step] for start in range(0, len(data), step))
    squares = sum((np.square(part - colour).sum(axis=0) for part in parts), np.zeros(shape))
    return mean, np.sqrt(_channel_means(canvas, squares / len(data)))


def _reference(canvas: Canvas, baseline: Any, mean: Floats | None) -> tuple[Array, str]:
    """Return the image with everything masked, and that in words. `mean` is the background's."""
    point = canvas.point
    if baseline is None or (isinstance(baseline, str) and baseline == "mean"):
        if mean is not None:
            return _as_pixels(mean, point), "the background's mean image"
        return _as_pixels(_channel_means(canvas, point), point), "the image's mean colour"
    if isinstance(baseline, str):
        if baseline == "blur":
            return _as_pixels(_blurred(canvas), point), "the blurred image"
        return _coloured(canvas, baseline), f"the colour {baseline}"
    if is_picture(baseline):
        picture = read(baseline)
        baseline = canvas.prepare(picture.convert((canvas.source or picture).mode))
    given = _broadcast(canvas, "baseline", baseline)
    if np.size(checks.as_array(baseline)) > 4:
        return given, "the given image"
    numbers = ", ".join(f"{number:g}" for number in checks.as_array(baseline).flat)
    return given, f"the constant {numbers}"


def _broadcast(canvas: Canvas, name: str, value: Any) -> Array:
    """Broadcast a number, one for each channel, or a whole input, to the shape of the input."""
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
    """Round an array if the image has whole-number pixels, since a function may need them so."""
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

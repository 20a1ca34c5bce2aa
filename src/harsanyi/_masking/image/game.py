"""`image`: a model, a picture and a baseline, joined into a game."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.game import Game
from harsanyi._core.lattice import Floats
from harsanyi._core.subject import Subject
from harsanyi._masking.arrays.masker import segment_masker
from harsanyi._masking.image import baselines
from harsanyi._masking.image.canvas import Canvas, canvas_of
from harsanyi._masking.image.preparing import preparation
from harsanyi._masking.image.reading import is_picture, read
from harsanyi._masking.image.regions import regions
from harsanyi._masking.media import first_call
from harsanyi._masking.model_game import connect
from harsanyi._masking.shift import shift_of
from harsanyi._models import batches
from harsanyi._models.adapt import adapt
from harsanyi._models.ensembles import member_by_member
from harsanyi._models.libraries import transformers as pretrained
from harsanyi._models.models import Model, architecture, is_instance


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
    """The game of a model on one image, whose masked patches take their baseline values.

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
    network = is_instance(model, "torch.nn", "Module")
    prepare = preparation(architecture(model), preprocess, adapted.width)
    canvas = canvas_of(image, prepare, network=network)
    owner, names = regions(canvas, grid, segments, sample, checks.whole_number("seed", seed, 0))

    mean, deviation = _statistics(canvas, background, scale)
    masked, wording = baselines.reference(canvas, baseline, mean)
    if shift := shift_of(tau, overshoot):
        masked = shift.moved(canvas.point, masked, deviation)
        wording = shift.text("value", wording, deviation)
    if sample is not None:
        wording += f"; all but the {sample} sampled regions stay masked"

    owners = canvas.laid_out(owner[..., None])
    masker = segment_masker(adapted, canvas.point, masked, owners, deviation, like=image)
    picture, shown = canvas.preview(owner)
    subject = Subject("image", baseline=wording, picture=picture, segments=shown)
    given = f"images of shape (batch, {', '.join(map(str, masker.point.shape))})"
    with first_call(given, "Pass an image in the form that it takes, or preprocess=."):
        batch = batches.of_arrays(adapted, masker.point.shape, canvas.size)
        adapted = replace(adapted, batch=batch)
        target = _label(target, adapted)
        return connect(adapted, masker, names, subject, target=target, costly=True)


def _statistics(canvas: Canvas, background: Any, scale: Any) -> tuple[Floats | None, Floats | None]:
    """The mean and the standard deviation of the model's inputs, where they are known."""
    mean = None
    deviation = np.ones(canvas.point.shape) if canvas.prepare.standardises else None
    if background is not None:
        mean, deviation = baselines.moments(canvas, background)
    if scale is not None:
        deviation = baselines.spread(canvas, "scale", scale)
        checks.positive_number("scale", deviation.min().item())
    return mean, deviation


def _label(target: Any, model: Model) -> Any:
    """ImageNet's labels list synonyms, as in "tabby, tabby cat". One of them is enough."""
    if isinstance(target, tuple):
        return tuple(_label(one, model) for one in target)
    if not isinstance(target, str) or target in (model.labels or ()):
        return target
    matches = [label for label in model.labels or () if target in str(label).split(", ")]
    return matches[0] if len(matches) == 1 else target

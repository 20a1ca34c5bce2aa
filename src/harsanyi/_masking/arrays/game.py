"""`array`: a model and an array in segments, joined into a game."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.game import Game
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import Subject
from harsanyi._masking.arrays.preview import preview
from harsanyi._masking.arrays.segments import (
    as_labels,
    fitted,
    label_names,
    numbered,
    read_background,
    segment_masker,
    untouched,
)
from harsanyi._masking.model_game import connect, first_call
from harsanyi._models import batches
from harsanyi._models.adapt import adapt
from harsanyi._models.libraries import transformers as pretrained


def array(
    model: Any,
    x: Any,
    *,
    segments: Any,
    names: Iterable[str] | Mapping[int, str] | None = None,
    baseline: Any = None,
    background: Any = None,
    target: Any = None,
    output: str | None = None,
    part: int | str | None = None,
    unit: str | None = None,
    labels: Sequence[str] | None = None,
) -> Game:
    """Make the game of a model on one array of any shape, whose masked segments take a baseline.

    Args:
        model: a torch module or a function, which gets batches of shape (m, *x.shape); or a
            scikit-learn model or booster, which gets them as flat rows.
        x: one input as the model takes it, without the batch axis: a time series, a volume, an
            image. A function gets tensors if this is one.
        segments: whole numbers that broadcast to `x` and give each element's variable. For shape
            (channels, steps), `arange(channels)[:, None]` makes each channel a variable, and
            `arange(steps) // 50` each window of 50 steps. Negative ones are never masked.
        names: one for each number in `segments`, in rising order, or a dict from those numbers.
        baseline: what masked elements become: a number, or an array that broadcasts to `x`.
        background: inputs of shape (count, *x.shape), such as the training data. Their mean is
            the default baseline, and their spread is the scale for `learn_baseline`.
        target: a class label if the model has labels, else an output index. By default, the
            class predicted with every variable present. A tuple of two explains the first against
            the second.
        output: what the model returns: "logits", "probabilities" or "value".
        part: the position or key of the tensor to explain, if a module returns a tuple or a dict.
        unit: the scale to explain: "log-odds", "probability" or "margin".
        labels: class labels, one an output, for a model that has none.
    """
    adapted = pretrained.labelled(adapt(model, output, part, unit=unit, examples=(x,)), labels)
    point = _numbers("x", x)
    if not point.ndim:
        raise ValueError(f"x must be an array with at least one axis, but is the number {x}.")
    owner, used = numbered(fitted("segments", as_labels(segments), point.shape))
    mean, deviation = _moments(background, point)
    masked, wording = _reference(baseline, mean, point.shape)
    masker = segment_masker(adapted, point, masked, owner, deviation, like=x)
    picture, shown = preview(point, owner)
    subject = Subject("array", baseline=wording, picture=picture, segments=shown)
    given = f"inputs of shape (batch, {', '.join(map(str, masker.point.shape))})"
    with first_call(given, "Pass x as the model takes one input, without the batch axis."):
        adapted = replace(adapted, batch=batches.of_arrays(adapted, point.shape, point.shape[-2:]))
        return connect(
            adapted,
            masker,
            _names(names, used),
            subject,
            target=target,
            raw=untouched(x, masker),
            costly=True,
            gradual=True,
        )


def _numbers(name: str, value: Any) -> Array:
    if np.ma.is_masked(value):
        raise TypeError(
            f"{name} is a masked array, whose hidden numbers would count. Say what stands in their "
            f"place, as in {name}.filled(np.nan)."
        )
    numbers = checks.as_array(value)
    if numbers.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} must hold real numbers, but is a {type(value).__name__} of dtype "
            f"{numbers.dtype}. For other inputs, use hs.connect."
        )
    if not numbers.size:
        raise ValueError(f"{name} has shape {numbers.shape}, and so holds no number.")
    return numbers


def _names(names: Any, used: list[int]) -> Sequence[str]:
    if names is None:
        return label_names(used)
    if isinstance(names, Mapping):
        if lacking := [label for label in used if label not in names]:
            raise ValueError(f"names has no entry for segment {checks.listing(lacking)}. Add it.")
        names = [names[label] for label in used]
    given = checks.unique_names(names)
    if len(given) != len(used):
        raise ValueError(
            f"There are {len(given)} names, but segments has {len(used)} variables, numbered "
            f"{checks.listing(used)}. Give one name for each, or a dict from numbers to names."
        )
    return given


def _moments(background: Any, point: Array) -> tuple[Floats | None, Floats | None]:
    """Compute each element's mean and standard deviation, over the inputs where it is not NaN."""
    if background is None:
        return None, None
    data = read_background(_numbers("background", background), point)
    counts, sums, squares = np.zeros((3, *point.shape))
    for each in data:  # one at a time, since a copy of all in float64 may not fit in memory
        counts += ~np.isnan(each)
        sums += np.where(np.isnan(each), 0, each)
    with np.errstate(invalid="ignore"):  # an element that is always missing stays so
        mean = sums / counts
        for each in data:
            squares += np.where(np.isnan(each), 0, np.square(each - mean))
    return mean, np.sqrt(squares / np.maximum(counts, 1))


def _reference(baseline: Any, mean: Floats | None, shape: tuple[int, ...]) -> tuple[Array, str]:
    """Return the array with everything masked, and that in words."""
    if baseline is not None:
        given = fitted("baseline", _numbers("baseline", baseline), shape)
        wording = f"the constant {given.item():g}" if given.size == 1 else "the given array"
        return np.broadcast_to(given, shape), wording
    if mean is None:
        raise ValueError(
            "Masked elements need values. Pass the training inputs as background=, whose mean is "
            "then used, or pass a number or an array as baseline=."
        )
    return mean, "the background's mean"

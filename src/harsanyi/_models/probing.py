"""A model is tried on two masks, to settle which number is explained, and that it is its own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.game import not_finite
from harsanyi._core.lattice import Array, Masks
from harsanyi._core.subject import Scalar, Subject, scalar
from harsanyi._masking.maskers import Masker
from harsanyi._models import scores
from harsanyi._models.contrast import Contrast, classes_in
from harsanyi._models.models import Model, Witness
from harsanyi._models.scores import Score

_FLOAT32 = 2.0**-23
_AGREEMENT = 1e-4  # the relative gap that rounding may leave between two ways to one number
_NAMED = 3  # unknown categories


@dataclass(frozen=True, eq=False)
class Findings:
    model: Model  # the adapter to use
    score: Score
    subject: Subject


def probe(
    model: Model, masker: Masker, names: tuple[str, ...], subject: Subject, target: object
) -> Findings:
    """Where raw scores do not give the model's own outputs, its own outputs are read instead."""
    model = model.settled(masker, partial(_settled, names))
    masks = np.array([[True] * len(names), [False] * len(names)])
    run = model.bind(masker)
    outputs, precision = _call(model, run, masks)
    if model.witness and not _agrees(model.witness, outputs, masker, masks):
        return probe(model.witness.model, masker, names, subject, target)
    again = _call(model, run, masks[[1, 0, 0]])[0][..., [1, 0], :]  # in another order and company
    if again.shape != outputs.shape:
        raise ValueError(
            f"The model returned {outputs.shape[-1]} numbers for each of 2 inputs, but "
            f"{again.shape[-1]} for each of 3. It must return the same number for every input."
        )

    decided = None if model.decide is None else checks.as_array(model.decide(masker(masks[:1])))
    output = _kind(model, outputs, precision, decided)
    labels = _labels(model, output, outputs.shape[-1])
    likeliest = scores.predicted_index(output, outputs[..., 0, :])
    predicted = _predicted(model, output, labels, likeliest, decided)
    chosen = [scores.target_index(one, model.labels, len(labels)) for one in classes_in(target)]
    chosen = chosen or [likeliest if predicted is None else predicted]
    score = _score(model, output, chosen, precision)
    with np.errstate(invalid="ignore"):
        values = score(outputs)
    if not np.isfinite(values).all():
        raise not_finite(names, values, masks)

    subject = replace(
        _with_target(masker.describe(subject), score, labels),
        model=model.name,
        predicted=None if predicted is None else scalar(labels[predicted]),
        draws=model.drawn if model.draws else "",
        precision=precision,
        magnitude=_magnitude(score, outputs),
    )
    noise = _noise(outputs, again, precision, output)
    unknown = unknown_categories(model, partial(masker, masks))
    return Findings(model, score, subject.noted(*noise, *unknown))


def shaped(returned: object, count: int, draws: int | None) -> Array:
    """A model's outputs as numbers of shape (m, k) or (draws, m, k)."""
    outputs = checks.as_array(returned)
    if outputs.dtype.kind not in "biuf":
        raise TypeError(
            f"The model must return numbers, but returned {checks.listing(outputs.flat[:2])}. "
            "Give it a function that returns scores or probabilities, not labels."
        )
    rows = (draws, count) if draws else (count,)
    if rows == (1,) and outputs.ndim < 2:  # a model that squeezes its output
        outputs = outputs.reshape(1, -1)
    if outputs.shape[: len(rows)] != rows or outputs.ndim > len(rows) + 1 or not outputs.size:
        raise ValueError(
            f"For {count} inputs the model must return shape {rows} or "
            f"({', '.join(map(str, rows))}, outputs), but it returned shape {outputs.shape}."
        )
    return outputs.reshape(*rows, -1)


def _settled(names: tuple[str, ...], member: Model, masker: Masker) -> Model:
    """An ensemble's member, with what a probe of it alone finds out."""
    found = probe(member, masker, names, Subject(), None)
    output, floor, precision = found.score.output, found.score.floor, found.subject.precision
    return replace(found.model, output=output, floor=floor, precision=precision)


def _call(model: Model, run: Callable[[Masks], Any], masks: Masks) -> tuple[Array, float]:
    """The outputs, and their precision."""
    returned = run(masks.copy())
    precision = max(checks.precision_of(returned), model.precision or 0.0)
    return shaped(returned, len(masks), model.draws).copy(), precision


def _agrees(witness: Witness, raw: Array, masker: Masker, masks: Masks) -> bool:
    """It is asked once, so all games that share the adapter read the model in one way."""
    if not witness.verdict:
        witness.verdict.append(_fits(witness, raw, masker, masks))
    return witness.verdict[0]


def _fits(witness: Witness, raw: Array, masker: Masker, masks: Masks) -> bool:
    own, precision = _call(witness.model, witness.model.bind(masker), masks)
    with np.errstate(all="ignore"):
        linked = witness.link(raw.astype(np.float64))
    if witness.model.output == "probabilities":
        own, linked = _of_both_classes(own), _of_both_classes(linked)
    if own.shape != linked.shape:
        return False
    return np.allclose(linked, own, rtol=_AGREEMENT, atol=8 * precision * np.abs(own).max())


def _of_both_classes(shares: Array) -> Array:
    return np.hstack([1 - shares, shares]) if shares.shape[-1] == 1 else shares


def _kind(model: Model, outputs: Array, precision: float, decided: Array | None) -> str:
    """What the outputs are: as declared, or by convention, unless the model shows otherwise."""
    width = outputs.shape[-1]
    output = model.output or model.convention(width)
    if width > 1 and output == "probabilities":
        has_several_labels = decided is not None and decided.size > 1
        if has_several_labels or not scores.adds_to_one(outputs, 0.02):
            return "separate probabilities"
    if model.output is None and width > 1 and scores.adds_to_one(outputs, 4 * width * precision):
        return "probabilities"  # a softmax inside the module
    return output


def _labels(model: Model, output: str, width: int) -> list[Scalar]:
    count = scores.class_count(output, width)
    if model.labels is None:
        return list(range(count))
    if len(model.labels) != count:
        raise ValueError(
            f"There are {len(model.labels)} class labels, but the model scores {count}. If it "
            "predicts several labels at once, pass a function that returns the score of one."
        )
    return list(model.labels)


def _predicted(
    model: Model, output: str, labels: list[Scalar], likeliest: int, decided: Array | None
) -> int | None:
    """The class that the model gives the input, if it gives one. Its own choice comes first."""
    if decided is None:
        return None if output in scores.QUANTITIES or "separate" in output else likeliest
    if decided.size > 1:
        return None
    if decided.item() not in labels:
        raise ValueError(
            f"{model.name} predicts {decided.item()!r}, which is none of the classes that it "
            f"scores: {checks.listing(labels)}. Pass a function that returns the scores to explain."
        )
    return labels.index(decided.item())


def _score(model: Model, output: str, chosen: list[int], precision: float) -> Score:
    unit, floor = scores.unit_of(output, model.unit, model.name), model.floor or precision / 2
    if len(chosen) == 1:
        return Score(output, chosen[0], floor, unit)
    if chosen[0] == chosen[1]:
        raise ValueError("The target sets a class against itself. Give two different classes.")
    return Contrast(output, chosen[0], floor, unit, rival=chosen[1])


def _with_target(subject: Subject, score: Score, labels: list[Scalar]) -> Subject:
    """A contrast has a name of its own, so that no view pools it with one of its classes."""
    target = scalar(labels[score.index]) if len(labels) > 1 else None
    unit, noun = score.unit, subject.noun
    if isinstance(score, Contrast):
        target, noun = f"{target} vs {labels[score.rival]}", "the contrast"
        unit = "probability difference" if unit == "probability" else unit
    noun = "output" if score.output == "linear predictor" else noun
    return replace(subject, target=target, unit=unit, noun=noun)


def _magnitude(score: Score, outputs: Array) -> float:
    """Logits are rounded at their own size, however small their difference is."""
    if score.output == "logits" and score.unit != "probability":
        return float(np.sqrt(np.mean(np.square(outputs.max(axis=-1), dtype=np.float64))))
    return float(score.output.endswith("probabilities") and score.unit == "log-odds")


def _noise(outputs: Array, again: Array, precision: float, output: str) -> list[str]:
    precision = max(precision, _FLOAT32)  # a function may compute in float32 and return float64
    with np.errstate(invalid="ignore"):
        gap = np.abs(outputs.astype(np.float64) - again)
    # Small logits keep the rounding of the large sums that they come from.
    least = _AGREEMENT if output == "logits" else 1e-12
    if not (gap > 16 * precision * np.abs(outputs).max() + least).any():
        return []
    return [
        f"The model gave different answers for the same input (by up to {np.nanmax(gap):.2g}), "
        "so the concepts hold noise, whose variance doubles with each order. Switch its "
        "sampling off, or draw its random parts once for all inputs of every batch."
    ]


def unknown_categories(model: Model, batch: Callable[[], Any]) -> list[str]:
    """Notes on the first few categories in a batch that the model never saw."""
    if not model.categories:
        return []
    from harsanyi._models.libraries.boosters import unknown_cells

    return [
        f"The model never saw {cell!r} in the column {column!r}, so it counts as missing."
        for column, cell in unknown_cells(batch(), model.categories)[:_NAMED]
    ]

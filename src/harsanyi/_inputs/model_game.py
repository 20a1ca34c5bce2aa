"""The game of a model on one input: masker, then model, then score."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from harsanyi._core import checks
from harsanyi._core.game import Evaluation, Game, Rules, not_finite, rules_of
from harsanyi._core.lattice import Array, Masks
from harsanyi._core.subject import Subject, scalar
from harsanyi._inputs import scores
from harsanyi._inputs.maskers import ArrayMasker, Masker
from harsanyi._inputs.models import Model
from harsanyi._inputs.scores import Score

_NO_PREDICTION = ("value", "separate probabilities")


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelGame(Rules):
    model: Model
    masker: Masker
    scorer: Score

    @cached_property
    def outputs(self) -> Callable[[Masks], Any]:
        return self.model.bind(self.masker)

    def score(self, masks: Masks) -> Evaluation:
        outputs = _shaped(self.outputs(masks), len(masks), self.model.draws)
        with np.errstate(invalid="ignore"):  # the game names the mask that gave NaN
            values = self.scorer(outputs)
        if not self.scorer.clips(outputs):
            return Evaluation(values)
        note = (
            f"Probabilities within {self.scorer.floor:.0e} of 0 or 1 were clipped, to keep the "
            'log-odds finite. Effects depend on that choice; output="value" explains the '
            "probability itself."
        )
        return Evaluation(values, (note,))

    def masked_input(self) -> Any:
        return self.masker.masked_input()

    def using(self, *, model: Model | None = None, masker: Masker | None = None) -> Self:
        """The same target and score, with another model or masker."""
        model, masker = model or self.model, masker or self.masker
        batch = model.batch_for(masker)
        return replace(
            self, model=model, masker=masker, batch=batch, draws=model.draws, null=masker.null()
        )

    def draw_range(self, start: int, stop: int) -> Rules:
        return self.using(model=self.model.draw_range(start, stop))

    def replicated(self) -> Rules | None:
        model = self.model.replicated()
        return None if model is None else self.using(model=model)


def connect(
    model: Model,
    masker: Masker,
    names: Iterable[str],
    subject: Subject,
    *,
    target: object = None,
    costly: bool = False,
) -> ModelGame:
    """Try the model on a few masks to settle the score and the target, and make the game."""
    names = checks.unique_names(names)
    probe = np.array([[True] * len(names), [False] * len(names)])
    outputs, again, precision = _probe(model, model.bind(masker), probe)
    output = _kind(model, outputs, precision)
    count = scores.class_count(output, outputs.shape[-1])
    labels = model.labels
    if labels is not None and len(labels) != count:
        raise ValueError(
            f"There are {len(labels)} class labels, but the model scores {count}. If it predicts "
            "several labels at once, pass a function that returns the score of one."
        )
    predicted = scores.predicted_index(output, outputs[..., 0, :])
    if model.decide is not None and labels is not None:
        predicted = labels.index(checks.as_array(model.decide(masker(probe[:1]))).item())
    index = predicted if target is None else scores.target_index(target, labels, count)
    labels = range(count) if labels is None else labels
    subject = replace(
        masker.describe(subject),
        model=model.name,
        unit=scores.UNITS[output],
        target=scalar(labels[index]) if count > 1 else None,
        predicted=None if output in _NO_PREDICTION else scalar(labels[predicted]),
        draws="weight draws" if model.draws else "",
        precision=precision,
        magnitude=_magnitude(output, outputs),
    )
    score = Score(output, index, model.floor or precision / 2)
    game = ModelGame(
        names=names,
        subject=subject,
        batch=model.batch_for(masker),
        costly=costly,
        draws=model.draws,
        model=model,
        null=masker.null(),
        masker=masker,
        scorer=score,
    )
    with np.errstate(invalid="ignore"):
        values, gap = score(outputs), np.abs(outputs.astype(np.float64) - again)
    if not np.isfinite(values).all():
        raise not_finite(names, values, probe)
    if (gap > 16 * precision * np.abs(outputs).max() + 1e-12).any():
        return game.noted(
            f"The model gave different answers for the same input (by up to {np.nanmax(gap):.2g}), "
            "so the concepts hold noise, whose variance doubles with each order. Switch its "
            "sampling off, or draw its random parts once for all inputs of every batch."
        )
    return game


def _kind(model: Model, outputs: Array, precision: float) -> str:
    """What the outputs are: as declared, or by convention, unless their sums say otherwise."""
    width = outputs.shape[-1]
    output = model.output or model.convention(width)
    if width > 1 and output == "probabilities" and not scores.adds_to_one(outputs, 0.02):
        return "separate probabilities"
    if model.output is None and width > 1 and scores.adds_to_one(outputs, 4 * width * precision):
        return "probabilities"  # a softmax inside the module
    return output


def _probe(model: Model, run: Callable[[Masks], Any], masks: Masks) -> tuple[Array, Array, float]:
    """The outputs of two calls, the second in another order and company, and their precision."""
    returned = run(masks.copy())
    first = _shaped(returned, len(masks), model.draws).copy()
    precision = max(checks.precision_of(returned), model.precision or 0.0)
    again = _shaped(run(masks[[1, 0, 0]]), 3, model.draws)
    return first, again[..., [1, 0], :], precision


def _shaped(returned: object, count: int, draws: int | None) -> Array:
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


def _magnitude(output: str, outputs: Array) -> float:
    """Logits are rounded at their own size, however small their difference is."""
    if output == "logits":
        return float(np.sqrt(np.mean(np.square(outputs.max(axis=-1), dtype=np.float64))))
    return float(output.endswith("probabilities"))


def movable(game: Game, purpose: str) -> tuple[ModelGame, ArrayMasker]:
    """The game and its masker, if the input has numbers that can change a little."""
    rules = rules_of(game, "Make one with tabular, text or image.")
    if isinstance(rules, ModelGame):
        masker = rules.masker
        if isinstance(masker, ArrayMasker) and np.any(masker.movable):
            return rules, masker
    raise ValueError(
        f"{purpose} needs an input with continuous numbers, and this game offers none. Give it a "
        "game from tabular (with a numeric column), from image, or from text with a baseline "
        "embedding, before any perturb and without marginal masking."
    )

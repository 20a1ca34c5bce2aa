"""The game of a model on one input: masker, then model, then score."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.game import Game
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.subject import Subject, scalar
from harsanyi._inputs import scores
from harsanyi._inputs.maskers import ArrayMasker, Masker
from harsanyi._inputs.models import Model
from harsanyi._inputs.scores import Score

_NO_PREDICTION = ("value", "separate probabilities")


class ModelGame(Game):
    def __init__(
        self,
        model: Model,
        masker: Masker,
        score: Score,
        names: Iterable[str],
        subject: Subject,
        costly: bool,
    ) -> None:
        super().__init__(self._scores, names)
        self._model, self._masker, self._score = model, masker, score
        self._subject, self._costly, self._draws = subject, costly, model.draws
        self._outputs, self._batch = model.bind(masker), model.batch_for(masker)

    @property
    def baseline(self) -> Any:
        return self._masker.masked_input()

    def _with(self, *, model: Model | None = None, masker: Masker | None = None) -> "ModelGame":
        """The same target and score, with another model or masker."""
        model, masker = model or self._model, masker or self._masker
        return ModelGame(model, masker, self._score, self.names, self._subject, self._costly)

    def _draw_range(self, start: int, stop: int) -> Game:
        return self._with(model=self._model.draw_range(start, stop))

    def _replicated(self) -> Game | None:
        model = self._model.replicated()
        return None if model is None else self._with(model=model)

    def _scores(self, masks: Masks) -> Floats:
        outputs = _shaped(self._outputs(masks), len(masks), self._model.draws)
        if self._score.clips(outputs):
            self._note(
                f"Probabilities within {self._score.floor:.0e} of 0 or 1 were clipped, to keep the "
                'log-odds finite. Effects depend on that choice; output="value" explains the '
                "probability itself."
            )
        with np.errstate(invalid="ignore"):  # the game names the mask that gave NaN
            return self._score(outputs)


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
    game = ModelGame(model, masker, score, names, subject, costly)
    with np.errstate(invalid="ignore"):
        values, gap = score(outputs), np.abs(outputs.astype(np.float64) - again)
    if not np.isfinite(values).all():
        raise game._not_finite(values, probe)
    if (gap > 16 * precision * np.abs(outputs).max() + 1e-12).any():
        game._note(
            f"The model gave different answers for the same input (by up to {np.nanmax(gap):.2g}), "
            "so the concepts hold noise, whose variance doubles with each order. Fix its seed or "
            "switch its sampling off."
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
    """The outputs of two equal calls, and their precision."""
    returned = run(masks.copy())
    first = _shaped(returned, len(masks), model.draws).copy()
    precision = max(checks.precision_of(returned), model.precision or 0.0)
    return first, _shaped(run(masks.copy()), len(masks), model.draws), precision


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
    checks.instance(game, Game, "Make one with tabular, text or image.")
    if isinstance(game, ModelGame):
        masker = game._masker
        if isinstance(masker, ArrayMasker) and np.any(masker.movable):
            return game, masker
    raise ValueError(
        f"{purpose} needs an input with continuous numbers, and this game offers none. Give it a "
        "game from tabular (with a numeric column), from image, or from text with a baseline "
        "embedding, before any perturb."
    )

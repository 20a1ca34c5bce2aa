"""The game of a model on one input: masker, then model, then score."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from harsanyi._core import checks
from harsanyi._core.game import Evaluation, Game, check_game
from harsanyi._core.lattice import Masks
from harsanyi._core.subject import Subject
from harsanyi._masking.maskers import ArrayMasker, Masker
from harsanyi._models.models import Model
from harsanyi._models.probing import probe, shaped
from harsanyi._models.scores import Score


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelGame(Game):
    model: Model
    masker: Masker
    scorer: Score

    @cached_property
    def outputs(self) -> Callable[[Masks], Any]:
        return self.model.bind(self.masker)

    def score(self, masks: Masks) -> Evaluation:
        outputs = shaped(self.outputs(masks), len(masks), self.model.draws)
        with np.errstate(invalid="ignore"):  # the game names the mask that gave NaN
            values = self.scorer(outputs)
        if not self.scorer.clips(outputs):
            return Evaluation(values)
        note = checks.Message(
            f"Probabilities within {self.scorer.floor:.0e} of 0 or 1 were clipped, to keep the "
            "log-odds finite. Effects depend on that choice; ",
            checks.Option("unit", "probability"),
            " explains the probability itself.",
        )
        return Evaluation(values, (note,))

    @property
    def baseline(self) -> Any:
        return self.masker.masked_input()

    def using(self, *, model: Model | None = None, masker: Masker | None = None) -> Self:
        """The same target and score, with another model or masker."""
        model, masker = model or self.model, masker or self.masker
        batch = model.batch_for(masker)
        return replace(
            self, model=model, masker=masker, batch=batch, draws=model.draws, null=masker.null()
        )

    def draw_range(self, start: int, stop: int) -> Game:
        return self.using(model=self.model.draw_range(start, stop))

    def replicated(self) -> Game | None:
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
    found = probe(model, masker, names, subject, target)
    return ModelGame(
        names=names,
        subject=found.subject,
        batch=found.model.batch_for(masker),
        costly=costly,
        draws=found.model.draws,
        model=found.model,
        null=masker.null(),
        masker=masker,
        scorer=found.score,
    )


def movable(game: Game, purpose: str) -> tuple[ModelGame, ArrayMasker]:
    """The game and its masker, if the input has numbers that can change a little."""
    rules = check_game(game, "Make one with tabular, text or image.")
    if isinstance(rules, ModelGame):
        masker = rules.masker
        if isinstance(masker, ArrayMasker) and np.any(masker.movable):
            return rules, masker
    raise ValueError(
        f"{purpose} needs an input with continuous numbers, and this game offers none. Give it a "
        "game from tabular (with a numeric column), from image, or from text with a baseline "
        "embedding, before any perturb and without marginal masking."
    )

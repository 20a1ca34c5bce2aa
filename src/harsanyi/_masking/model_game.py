"""The game of a model on one input: masker, then model, then score."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from harsanyi._core import checks
from harsanyi._core.game import Evaluation, Game, check_game
from harsanyi._core.lattice import Array, Masks
from harsanyi._core.subject import Subject
from harsanyi._masking.maskers import ArrayMasker, Masker
from harsanyi._models import batches
from harsanyi._models.check import probe
from harsanyi._models.ensembles import Combination
from harsanyi._models.models import Model, shaped
from harsanyi._models.scores import Score
from harsanyi._models.wrappers import is_module


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelGame(Game):
    model: Model
    masker: Masker
    scorer: Score

    @classmethod
    def connect(
        cls,
        model: Model,
        masker: Masker,
        names: Iterable[str],
        subject: Subject,
        *,
        target: object = None,
        raw: Any = None,
        **fields: Any,
    ) -> Self:
        """Try the model on a few masks to settle the score and the target, and make the game.

        `raw` is the user's untouched input, as a batch of one. `fields` are further ones of the
        game, such as `costly`.
        """
        names = checks.unique_names(names)
        found = probe(model, masker.simplest, names, masker.describe(subject), target, raw)
        return cls(
            names=names,
            subject=found.subject,
            batch=batch_for(found.model, masker.simplest),
            draws=found.model.draws,
            check=found.prediction.require,
            null=masker.null(),
            model=found.model,
            masker=masker,
            scorer=found.score,
            **fields,
        )

    @cached_property
    def outputs(self) -> Callable[[Masks], Any]:
        """The function from masks to the model's outputs."""
        return bind(self.model, self.masker.simplest)

    def score(self, masks: Masks) -> Evaluation:
        return self.scored(shaped(self.outputs(masks), len(masks), self.model.draws))

    def scored(self, outputs: Array) -> Evaluation:
        """Take the explained number from each of the model's outputs."""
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

    @property
    def numbers(self) -> ArrayMasker | None:
        """The numbers of the input and of one baseline, for those who move them."""
        return self.masker if isinstance(self.masker, ArrayMasker) else None

    def moved(self, *, point: Array | None = None, baseline: Array | None = None) -> Self:
        """Return the game with other `numbers` in the input, or in the baseline."""
        assert self.numbers is not None
        game = self.using(masker=self.numbers.moved(point=point, baseline=baseline))
        return game if point is None else game.replace(check=None)

    def using(self, *, model: Model | None = None, masker: Masker | None = None) -> Self:
        """Return the game of the same target and score, with another model or masker."""
        check = self.check if model is None else None
        model, masker = model or self.model, masker or self.masker
        return self.replace(
            model=model,
            masker=masker,
            batch=batch_for(model, masker.simplest),
            draws=model.draws,
            null=masker.null(),
            check=check,
        )

    def draw_range(self, start: int, stop: int) -> Game:
        return self.using(model=self.model.draw_range(start, stop))

    def replicated(self) -> Game | None:
        model = self.model.replicated()
        return None if model is None else self.using(model=model)


connect = ModelGame.connect


def bind(model: Model, masker: Masker) -> Callable[[Masks], Any]:
    """Make the function from masks to what the model returns, by the quickest way there is."""
    if isinstance(masker, ArrayMasker) and is_network(model):
        from harsanyi._masking.networks import bind_network

        return bind_network(cast(Any, model), masker)
    if isinstance(model, Combination) and not model.takes_frames:  # all take the masker's batches
        runs = [bind(member, masker) for member in model.members.values()]
        return lambda masks: model.combined(
            [shaped(run(masks.copy()), len(masks), None) for run in runs]
        )
    return lambda masks: model.run(masker(masks))


def batch_for(model: Model, masker: Masker) -> int:
    """Count the most masks in one call of the model."""
    if isinstance(model, Combination):
        return min(model.batch, *(batch_for(one, masker) for one in model.members.values()))
    if is_network(model):
        from harsanyi._masking.networks import network_batch

        return network_batch(cast(Any, model), masker)
    return batches.of_inputs(model.batch, masker.input_shape)


def is_network(model: Model) -> bool:
    """Tell whether it is a `TorchModel`, without importing torch."""
    return is_module(getattr(model, "module", None))


def movable(game: Game, purpose: str) -> tuple[ModelGame, ArrayMasker]:
    """Return the game and its `numbers`, if the input has some that can change a little."""
    check_game(game, "Make one with tabular, text or image.")
    if isinstance(game, ModelGame) and game.numbers is not None and np.any(game.numbers.movable):
        return game, game.numbers
    raise ValueError(
        f"{purpose} needs an input with continuous numbers, and this game offers none. Give it a "
        "game from tabular (with a numeric column), from image, or from text with a baseline "
        "embedding, before any perturb."
    )


@contextmanager
def first_call(given: str, remedy: str) -> Iterator[None]:
    """Say what the model was given, if it fails on the first inputs that it sees."""
    try:
        yield
    except (RuntimeError, IndexError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise ValueError(f"The model failed on {given}: {cause}. {remedy}") from error

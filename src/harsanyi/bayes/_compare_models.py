"""Two models of any kind, compared by the order of their concepts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from harsanyi._core import feedback, lattice
from harsanyi._core.checks import as_array, listing, whole_number
from harsanyi._core.game import Evaluation, Game, check_game
from harsanyi._core.lattice import Array, Masks, Positions
from harsanyi._masking.image import image
from harsanyi._masking.maskers import Masker
from harsanyi._masking.model_game import ModelGame
from harsanyi._masking.tabular import tabular
from harsanyi._masking.tabular.request import Request
from harsanyi._masking.tabular.rows import Rows
from harsanyi._masking.tabular.setup import prepare
from harsanyi._masking.text import text
from harsanyi._models import scores
from harsanyi._models.ensembles import Members
from harsanyi._models.networks.ensemble import Ensemble
from harsanyi._models.probing import shaped
from harsanyi._runs.data import Data

from ._comparison import Comparison, judge
from ._data import as_labels
from ._evaluate import Score, score_of
from ._games import MAX_VARIABLES, measure
from ._mean_field import MeanField
from ._profiles import Profiles

__all__ = ["compare_models"]

_SCORED_ROWS = 4096  # of a table, which are predicted in one call
_SCORED_INPUTS = 200  # of other kinds, each of which needs a game


def compare_models(
    models: Mapping[str, Any],
    X: Any,
    y: Any,
    *,
    test: tuple[Any, Any] | None = None,
    inputs: int = 20,
    draws: int = 100,
    progress: bool = True,
    seed: int = 0,
    **options: Any,
) -> Comparison:
    """Compare the concept strength by order of two trained models.

    A model with draws predicts by their mean. Each input is explained for its true class. Past 12
    variables, 12 are sampled for each input and the rest stay masked.

    Args:
        models: Two names, each with a model: an `ensemble`, a `MeanField`, the result of `dropout`
            or `from_samples`, or any ordinary model. The verdict is about the first.
        X: The training inputs: a table, a list of texts, or images.
        y: Their labels.
        test: Held-out (X, y).
        inputs: How many of X to explain.
        draws: How many draws a `MeanField` gets. Other models use all of their own.
        progress: Show bars on standard error for the steps that look long.
        seed: Chooses the inputs, the variables and a `MeanField`'s draws.
        **options: Passed to `tabular`, `text` or `image`, such as `tokenizer=` or `baseline=`. By
            default a table's masked value moves half a standard deviation towards its mean.
    """
    if not isinstance(models, Mapping) or len(models) != 2:
        raise TypeError('models must name two models, as in {"ensemble": first, "single": second}.')
    data = Data(X)
    labels, rng = as_labels(y, data.count), np.random.default_rng(whole_number("seed", seed, 0))
    if data.count < 2:
        raise ValueError("X holds one input, and a comparison needs at least two.")
    rows = rng.permutation(data.count)[: whole_number("inputs", inputs, 2)].tolist()
    entry = _entry_point(data[0])
    if entry is tabular:
        shifted = {} if {"baseline", "masking"} & set(options) else {"tau": 0.5, "overshoot": True}
        options = {"background": X, **shifted, **options}
    sides = {
        str(name): _Side(_pooled(model, draws, seed), entry, options, data[0], labels)
        for name, model in models.items()
    }
    first, second = sides.values()
    _check_alike(sides)
    with nullcontext() if progress else feedback.quiet():
        profiles = {name: side.profiles(data, rows, name, seed) for name, side in sides.items()}
        trained = {name: side.score(X, y, seed) for name, side in sides.items()}
        tested = {name: side.score(*test, seed) for name, side in sides.items() if test is not None}
    table = pd.DataFrame(
        [_row(trained[name], tested.get(name), side.draws) for name, side in sides.items()],
        pd.Index(list(sides), name="network"),
    )
    unit, (one, other) = "R²" if first.regression else "accuracy", sides
    pair = judge("models", (one, other), profiles, table, unit, trained[one].constant)
    return Comparison(
        profiles={name: found.frame() for name, found in profiles.items()},
        scores=table,
        measure=unit,
        pairs=(pair,),
        notes=_notes(second, len(rows)),
        networks=dict(zip(sides, models.values(), strict=True)),
    )


@dataclass(frozen=True)
class _Side:
    """One of the two models, with the way to its games."""

    model: Any
    entry: Callable[..., Game]
    options: Mapping[str, Any]
    example: Any
    labels: Array  # of the training inputs

    def game(self, item: Any, target: Any = None) -> Game:
        return check_game(self.entry(self.model, item, target=target, **self.options))

    @cached_property
    def probed(self) -> ModelGame:
        """A game that tells what the model returns."""
        game = self.game(self.example)
        single = getattr(game, "single", game)  # under marginal masking
        assert isinstance(single, ModelGame)
        return single

    @property
    def regression(self) -> bool:
        return self.probed.scorer.output in scores.QUANTITIES

    @property
    def draws(self) -> int:
        if isinstance(self.model, Members):
            return len(self.model.models)
        return len(self.model.members) if isinstance(self.model, Ensemble) else 0

    @cached_property
    def classes(self) -> list[Any]:
        """The label in y of each of the model's classes."""
        own, distinct = self.probed.model.labels, sorted(pd.unique(self.labels).tolist())
        if own is not None and set(distinct) <= set(own):
            return list(own)
        width = self.probed.outputs(np.ones((1, len(self.probed.names)), dtype=bool)).shape[-1]
        indices = range(scores.class_count(self.probed.scorer.output, width))
        if set(distinct) <= set(indices) and not isinstance(next(iter(own or ()), ""), int):
            return list(indices)
        if own is None and len(distinct) == len(indices):
            return distinct
        raise ValueError(
            f"y holds {listing(distinct, 5)}, but the classes of {self.probed.model.name} are "
            f"{listing(own or indices, 5)}. Give labels of those."
        )

    def profiles(self, data: Data, rows: Sequence[int], name: str, seed: int) -> Profiles:
        def games() -> Iterator[Game]:
            for row in rows:
                game = self.game(data[row], self._target(self.labels[row]))
                yield _few_variables(game, np.random.default_rng([seed, row]))

        found = measure(games(), len(rows), name)
        return replace(found, model="sample") if isinstance(self.model, Ensemble) else found

    def score(self, X: Any, y: Any, seed: int) -> Score:
        data = Data(X)
        most = _SCORED_ROWS if self.entry is tabular else _SCORED_INPUTS
        rows = np.sort(np.random.default_rng(seed).permutation(data.count)[:most])
        labels = as_labels(y, data.count)[rows]
        if self.entry is tabular:
            layout = prepare(self.probed.model, self.example, Request(background=X)).layout
            batch = _Unmasked(layout.rows(X, "X").take(rows))
            outputs = self._outputs(self.probed.model.bind(batch), len(rows), 1)
        else:
            games: Iterator[Any] = (self.game(data[row]) for row in rows.tolist())
            outputs = np.vstack([self._outputs(g.outputs, 1, len(g.names)) for g in games])
        if self.regression:
            truth = labels.reshape(len(rows), -1).astype(np.float64)
            return score_of(torch.tensor(outputs), torch.tensor(truth), regression=True)
        one_hot = torch.eye(len(self.classes), dtype=torch.float64)
        predicted = [scores.predicted_index(self.probed.scorer.output, row) for row in outputs]
        true = [self._index(label) for label in labels]
        return score_of(one_hot[predicted], one_hot[true], regression=False)

    def _outputs(self, run: Callable[[Masks], Any], rows: int, variables: int) -> Array:
        found = shaped(run(np.ones((rows, variables), dtype=bool)), rows, None)
        return found.astype(np.float64)

    def _index(self, label: Any) -> int:
        if label not in self.classes:
            raise ValueError(f"The label {label!r} is not among {listing(self.classes)}.")
        return self.classes.index(label)

    def _target(self, label: Any) -> Any:
        if self.regression:
            return None
        own, index = self.probed.model.labels, self._index(label)
        return index if own is None else own[index]


@dataclass(frozen=True, eq=False)
class _Unmasked(Masker):
    rows: Rows

    def __call__(self, masks: Masks) -> Any:
        return self.rows.batch()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Sampled(Game):
    """The game of some variables, in which the others stay masked."""

    whole: Game
    positions: Positions

    def score(self, masks: Masks) -> Evaluation:
        width = len(self.whole.names)
        return self.whole.evaluate(lattice.widened(masks, self.positions, width, False))

    def replicated(self) -> Game | None:
        twin = self.whole.replicated()
        return None if twin is None else replace(self, whole=twin, draws=twin.draws)


def _few_variables(game: Game, rng: np.random.Generator) -> Game:
    if len(game.names) <= MAX_VARIABLES:
        return game
    positions = tuple(sorted(rng.choice(len(game.names), MAX_VARIABLES, replace=False).tolist()))
    names = tuple(game.names[position] for position in positions)
    return _Sampled(names=names, subject=game.subject, whole=game, positions=positions)


def _pooled(model: Any, draws: int, seed: int) -> Any:
    if isinstance(model, MeanField):
        return model.predictive(draws, seed)
    return model.predictive() if isinstance(model, Members | Ensemble) else model


def _entry_point(item: Any) -> Callable[..., Game]:
    if isinstance(item, str) or (isinstance(item, tuple) and isinstance(item[0], str)):
        return text
    is_picture = hasattr(item, "getbands") or hasattr(item, "__fspath__")
    shape = getattr(item, "shape", None) or (() if is_picture else as_array(item).shape)
    return image if is_picture or (len(shape) > 1 and shape[-2] > 1) else tabular


def _check_alike(sides: Mapping[str, _Side]) -> None:
    (first, one), (second, other) = ((name, side.probed) for name, side in sides.items())
    if one.subject.unit != other.subject.unit:
        raise ValueError(
            f"The {first} is explained in {one.subject.unit} and the {second} in "
            f"{other.subject.unit}. Say what both return with output=."
        )
    if one.names != other.names:
        raise ValueError(
            f"The {first} has the variables {listing(one.names)}, and the {second} has "
            f"{listing(other.names)}. Both must read the same, in the same order."
        )


def _row(train: Score, test: Score | None, draws: int) -> dict[str, Any]:
    return {
        "train": train.value,
        "test": math.nan if test is None else test.value,
        "test_se": math.nan if test is None else test.se,
        "collapsed": train.collapsed,
        "draws": draws,
    }


def _notes(side: _Side, count: int) -> tuple[str, ...]:
    subject = side.probed.subject
    score = "the output" if side.regression else f"the {subject.unit} of the true class"
    scored = _SCORED_ROWS if side.entry is tabular else _SCORED_INPUTS
    return (
        f"Strength is the mean |effect| on {score}, over {count} training inputs. Masked "
        f"variables become: {subject.baseline}.",
        f"An input with more than {MAX_VARIABLES} variables has {MAX_VARIABLES} of them sampled. "
        f"Scores are taken on up to {scored:,} inputs.",
    )

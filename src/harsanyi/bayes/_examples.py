"""Labelled inputs on which any model is scored, and its concept strength by order measured."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from scipy import special
from torch import Tensor, nn

from harsanyi._core import feedback, lattice
from harsanyi._core.checks import as_array, listing, positive_number, whole_number
from harsanyi._core.game import Game
from harsanyi._core.lattice import Array, Floats
from harsanyi._masking.arrays.game import array
from harsanyi._masking.arrays.segments import Grid, as_labels, fitted, numbered
from harsanyi._masking.image import image
from harsanyi._masking.maskers import Shift
from harsanyi._masking.tables.game import tabular
from harsanyi._masking.text import text
from harsanyi._models.ensembles import Members
from harsanyi._models.networks.ensemble import Ensemble
from harsanyi._runs.data import Data
from harsanyi._solve.exact import monte_carlo_noise
from harsanyi._solve.orders import streamed
from harsanyi.bayes import _data
from harsanyi.bayes._data import Task, derive
from harsanyi.bayes._evaluate import SCORING_DRAWS, Performance, evaluate, performance, predictions
from harsanyi.bayes._mean_field import MeanField
from harsanyi.bayes._ratios import Profiles
from harsanyi.bayes._sources import as_network

_MAX_VARIABLES = 12
_PATCH = 4  # pixels a side: the paper's 7 x 7 grid on MNIST and 8 x 8 on CIFAR-10
_SCORED_ROWS = 4096  # of an array or a table
_SCORED_INPUTS = 200  # of other kinds, each of which needs a game

_Labelled = tuple[Tensor, Tensor]
MakeGame = Callable[[Any, int], Game]  # from a model with fixed draws, and a row


@dataclass(frozen=True)
class Setting:
    """What two models must have in common for their concepts to be compared."""

    names: tuple[str, ...]
    unit: str
    classes: tuple[Any, ...] | None  # None in regression

    @property
    def measure(self) -> str:
        return Task(self.classes).measure

    @property
    def objection(self) -> str:
        """The reason why this unit admits no verdict, if there is one."""
        if not self.unit.startswith("probability"):
            return ""
        return "probabilities saturate, so scale alone changes their complexity; use log-odds"

    def check_alike(self, label: str, other: Setting, other_label: str) -> None:
        if self.unit != other.unit:
            raise ValueError(
                f"The {label} is explained in {self.unit} and the {other_label} in {other.unit}. "
                "Say what both return with output=."
            )
        for what in ("names", "classes"):
            own, others = (getattr(each, what) or () for each in (self, other))
            if set(own) != set(others) or (what == "names" and own != others):
                raise ValueError(
                    f"The {label} has the {what.replace('names', 'variables')} {listing(own)}, "
                    f"and the {other_label} has {listing(others)}. Both must have the same."
                )


class Examples(ABC):
    """Inputs with labels, any held-out ones, and the way in which they are masked."""

    def __init__(self, count: int, has_test: bool, seed: int) -> None:
        if count < 2:
            raise ValueError("X holds one input, and at least two are needed.")
        self.count, self.has_test, self.seed = count, has_test, whole_number("seed", seed, 0)

    @abstractmethod
    def setting(self, model: Any) -> Setting:
        """Find a model's variables, unit and classes."""

    @abstractmethod
    def score(self, model: Any, *, held_out: bool = False) -> Performance:
        """Score a model on X, or on the held-out inputs."""

    @abstractmethod
    def _games(self, model: Any, rows: Sequence[int]) -> MakeGame:
        """Prepare the games of some rows, for the model or for fixed draws of it."""

    @abstractmethod
    def _masking(self, model: Any) -> str:
        """Say in sentences how the inputs are masked."""

    def rows(self, count: int) -> list[int]:
        """Choose random rows. Fewer are the start of more."""
        return list(map(int, self._order(self.count)[:count]))

    def profiles(
        self, trainings: Sequence[Any], rows: Sequence[int], label: str, draws: int = 0
    ) -> Profiles:
        """Measure strength by order. A `MeanField` gets `draws` of its own for each row.

        So an interval across the rows covers the error of those draws too.
        """
        found = []
        task = f"Explaining the {label}" + (f" with {draws} draws" if draws else "")
        with feedback.progress(len(trainings) * len(rows), task, "rows") as advance:
            for index, model in enumerate(trainings):
                make = self._games(model, rows)
                for row in rows:
                    drawn = _fixed_draws(model, draws, derive(self.seed, index, row))
                    found.append(_measure(self._few_variables(make(drawn, row), row)))
                    advance(1)
        strength, noise, most = (
            _stacked(part, len(trainings)) for part in zip(*found, strict=True)
        )
        assert strength is not None
        return Profiles(strength, noise, most)

    def notes(self, model: Any, inputs: int) -> list[str]:
        """Say what is measured."""
        setting, score = self.setting(model), "the output (the first, if there are several)"
        if setting.classes is not None:
            score = f"the {setting.unit} of the true class"
        if len(setting.classes or ()) > 2:
            score += " against the model's likeliest other class"
        rows = "training inputs" if self.has_test else "inputs of X"
        return [
            f"Strength is the mean |effect| on {score}, over {inputs} {rows}. "
            + self._masking(model)
        ]

    def _order(self, count: int) -> Array:
        return np.random.default_rng(self.seed).permutation(count)

    def _few_variables(self, game: Game, row: int) -> Game:
        if len(game.names) <= _MAX_VARIABLES:
            return game
        rng = np.random.default_rng([self.seed, row])
        chosen = np.sort(rng.choice(len(game.names), _MAX_VARIABLES, replace=False))
        return game.restrict(tuple(chosen.tolist()), others_present=False)


def examples_of(
    model: Any, X: Any, y: Any, test: Any, options: Mapping[str, Any], seed: int
) -> Examples:
    """Read the inputs that `compare_models` and `track` were given, for models like this one."""
    if "target" in options:
        raise TypeError("Each input is explained for its true class in y. Leave out target.")
    if options.get("masking") != "segments":
        return MediaExamples(X, y, _data.held_out(test), options, seed)
    layout = {key: value for key, value in options.items() if key not in ("masking", "task")}
    network = as_network(model)
    named = options.get("task", getattr(network, "task", None))
    inputs, targets, task = _data.labelled(network, X, y, named)
    test = _data.held_out(test, X)
    held = test and _data.encoded(test, network, task)
    return SegmentExamples((inputs, targets), held, task, seed, **layout)


def check_weights(label: str, model: Any) -> None:
    """Refuse a network whose training has diverged."""
    weights = model.parameters() if isinstance(model, nn.Module) else ()
    if not all(weight.isfinite().all() for weight in weights):
        raise ValueError(f"The {label} has diverged: its weights are not finite. Leave it out.")


def _fixed_draws(model: Any, draws: int, seed: int) -> Any:
    """Make the model that averages over fixed draws: `draws` of a `MeanField`, or all its own."""
    if isinstance(model, MeanField):
        return model.predictive(draws, seed)
    return model.predictive() if isinstance(model, Members | Ensemble) else model


class SegmentExamples(Examples):
    """An array of any shape for torch networks, masked as in the ICML paper's Appendix H."""

    def __init__(
        self,
        given: _Labelled,
        held: _Labelled | None,
        task: Task,
        seed: int,
        *,
        grid: int | None = None,
        segments: Any = None,
        baseline: Any = None,
        tau: float = 0.5,
    ) -> None:
        super().__init__(len(given[0]), held is not None, seed)
        self._given, self._held, self._task = given, held, task
        self._array = as_array(given[0])
        shape = self._array.shape[1:]
        self._owner, self._eligible, self._noun = _variables(shape, grid, segments)
        self._shift = Shift(positive_number("tau", tau), overshoot=True)
        self._baseline = None if baseline is None else fitted("baseline", as_array(baseline), shape)
        if baseline is None and self._array.dtype.kind != "f":
            raise ValueError(
                "X holds token ids, which have no mean. Pass the padding id as baseline=."
            )

    @property
    def masks(self) -> int:
        """The number of masks of one input."""
        return 1 << min(len(self._eligible), _MAX_VARIABLES)

    @property
    def scored(self) -> int:
        """The number of rows on which one model is scored."""
        return sum(min(len(rows[0]), _SCORED_ROWS) for rows in (self._given, self._held) if rows)

    def setting(self, model: Any) -> Setting:
        outputs = _data.count_outputs(as_network(model), self._given[0])
        if self._task.classes is None:
            return Setting((), "value" if outputs == 1 else f"{outputs} values", None)
        return Setting((), "log-odds", tuple(range(max(outputs, 2))))

    def score(self, model: Any, *, held_out: bool = False) -> Performance:
        rows = self._held if held_out else self._given
        assert rows is not None
        chosen = self._order(len(rows[0]))[:_SCORED_ROWS]
        batch = rows[0][chosen], rows[1][chosen]
        return evaluate(as_network(model), [batch], self._task, seed=self.seed)

    def _games(self, model: Any, rows: Sequence[int]) -> MakeGame:
        inputs, labels = (part[list(rows)] for part in self._given)
        targets: list[Any] = [0] * len(rows) if self._task.regression else labels.tolist()
        if len(self._task.classes or ()) > 2:
            shares = predictions(as_network(model), inputs, self._task, seed=self.seed).numpy()
            targets = list(zip(targets, _rivals(shares, targets), strict=True))
        by_row = dict(zip(rows, targets, strict=True))
        first = self._connect(self._with_output(_fixed_draws(model, 1, self.seed)), rows[0])

        def make(drawn: Any, row: int) -> Game:
            masker = replace(first.masker, **self._numbers(row, first.masker.point.dtype))
            own = first.model
            if isinstance(model, MeanField):
                own = own.with_ensemble(self._with_output(drawn))
            game = first.using(model=own, masker=masker).replace(scorer=own.score(by_row[row]))
            if len(self._eligible) < len(game.names):
                game = game.restrict(self._eligible.tolist(), others_present=False)
            return cast(Game, game)

        return make

    def _connect(self, model: Any, row: int) -> Any:
        """Make and check one game. Those of other rows and draws are changed copies of it."""
        numbers = self._numbers(row, self._array.dtype)
        game = array(
            model,
            numbers["point"],
            segments=self._owner,
            baseline=numbers["baseline"],
            output=self._task.output,
        )
        return game.replace(gradual=False)  # small first batches would cost each draw many calls

    def _numbers(self, row: int, dtype: Any) -> dict[str, Array]:
        point, baseline = self._array[row], self._baseline
        if baseline is None:
            baseline = self._shift.moved(point, *self._moments)
        baseline = np.broadcast_to(baseline, point.shape)
        return {"point": point.astype(dtype), "baseline": baseline.astype(dtype)}

    def _with_output(self, model: Any) -> Any:
        """Tell draws what they return. A `MeanField` that was never fitted has only guessed it."""
        if isinstance(model, Ensemble):
            model = copy.copy(model)
            model.output = self._task.output
        return model

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        return self._array.mean(0, dtype=np.float64), self._array.std(0, dtype=np.float64)

    def _masking(self, model: Any) -> str:
        said = "A masked value takes the given baseline."
        if self._baseline is None:
            said = f"A masked value moves {self._shift.tau:g} standard deviations towards its mean."
        if (size := min(len(self._eligible), _MAX_VARIABLES)) <= self._owner.max():
            said += (
                f" {size} of the {len(self._eligible)} {self._noun} were sampled for each input; "
                "the rest stay at the baseline."
            )
        return f"{said} Scores are taken on up to {_SCORED_ROWS:,} inputs."


class MediaExamples(Examples):
    """A table, texts or images for any model, masked by `tabular`, `text` or `image`."""

    def __init__(self, X: Any, y: Any, test: Any, options: Mapping[str, Any], seed: int) -> None:
        self._X, self._data, self._test = X, Data(X), test
        super().__init__(self._data.count, test is not None, seed)
        self._labels = _data.as_labels(y, self.count, X)
        self._entry, self._options = _entry_point(self._data[0]), dict(options)
        self._latest: tuple[Any, Game] | None = None
        if self._entry is tabular:
            shifted: dict[str, Any] = {"masking": "baseline"}
            if not {"baseline", "masking"} & set(options):
                shifted |= {"tau": 0.5, "overshoot": True}
            self._options = {"background": X, **shifted, **options}

    def setting(self, model: Any) -> Setting:
        game = self._first_game(model)
        classes = self._classes(game)
        return Setting(game.names, game.subject.unit, None if classes is None else tuple(classes))

    def score(self, model: Any, *, held_out: bool = False) -> Performance:
        X, y = self._test if held_out else (self._X, self._labels)
        count, game = Data(X).count, self._first_game(model)
        rows = np.sort(self._order(count)[: self._scored])
        labels, classes = _data.as_labels(y, count, X)[rows], self._classes(game)
        predicted = torch.tensor(self._predict(model, game, X, rows))
        if classes is None:
            self._check_is_amount(model)
            truth = torch.tensor(labels.reshape(len(rows), -1).astype(np.float64))
        else:
            truth = torch.eye(len(classes), dtype=torch.float64)[_indices(labels, classes)]
        return performance(predicted, truth, regression=classes is None)

    def _games(self, model: Any, rows: Sequence[int]) -> MakeGame:
        first = self._first_game(model)
        targets: list[Any] = [None] * len(rows)
        if (classes := self._classes(first)) is not None:
            true = _indices(self._labels[list(rows)], classes)
            own = first.model.labels or range(len(classes))
            targets = [own[index] for index in true]
            if len(classes) > 2:
                rivals = _rivals(self._predict(model, first, self._X, np.array(rows)), true)
                targets = [(one, own[rival]) for one, rival in zip(targets, rivals, strict=True)]
        by_row = dict(zip(rows, targets, strict=True))

        def make(drawn: Any, row: int) -> Game:
            if drawn is model and self._entry is tabular:  # reads the background only once
                return cast(Game, first.with_row(self._data[row], target=by_row[row]))
            return self._entry(drawn, self._data[row], target=by_row[row], **self._options)

        return make

    def _masking(self, model: Any) -> str:
        return (
            f"Masked variables become: {self._first_game(model).subject.baseline}. An input with "
            f"more than {_MAX_VARIABLES} variables has {_MAX_VARIABLES} of them sampled. Scores "
            f"are taken on up to {self._scored:,} inputs."
        )

    @property
    def _scored(self) -> int:
        return _SCORED_ROWS if self._entry is tabular else _SCORED_INPUTS

    def _first_game(self, model: Any) -> Any:
        """Make a game that shows what a model returns. That of the latest model is kept."""
        if self._latest is None or self._latest[0] is not model:
            drawn = _fixed_draws(model, SCORING_DRAWS, self.seed)
            self._latest = model, self._entry(drawn, self._data[0], **self._options)
        return self._latest[1]

    def _classes(self, game: Any) -> list[Any] | None:
        """Find the label in y of each of the model's classes."""
        if not game.model.classifies:
            return None
        own, distinct = game.model.labels, sorted(pd.unique(self._labels).tolist())
        if own is not None and set(distinct) <= set(own):
            return list(own)
        indices = range(len(game.model.targets))
        if set(distinct) <= set(indices) and not isinstance(next(iter(own or ()), ""), int):
            return list(indices)
        if own is None and len(distinct) == len(indices):
            return distinct
        raise ValueError(
            f"y holds {listing(distinct, 5)}, but the classes of {game.model.name} are "
            f"{listing(own or indices, 5)}. Give labels of those."
        )

    def _check_is_amount(self, model: Any) -> None:
        """Refuse to take a network's one output for an amount where y may hold two classes."""
        is_unknown = isinstance(model, nn.Module) and "output" not in self._options
        if is_unknown and len(distinct := pd.unique(self._labels.ravel()).tolist()) == 2:
            raise ValueError(
                f"y holds only {listing(distinct)}, and nothing shows whether the network's one "
                'output is a class\'s logit or an amount. Pass output="logits", "probabilities" '
                'or "value".'
            )

    def _predict(self, model: Any, game: Any, X: Any, rows: Array) -> Floats:
        """Predict probabilities, or values, for some rows of X."""
        if self._entry is tabular:
            table = game.games.table.rows(X, "table X" if X is self._X else "test table")
            outputs = game.model.outputs(table.take(rows).batch())
        else:
            drawn, data = _fixed_draws(model, SCORING_DRAWS, self.seed), Data(X)
            games = (self._entry(drawn, data[row], **self._options) for row in rows.tolist())
            outputs = np.vstack([_unmasked(each) for each in games])
        numbers: Floats = outputs.astype(np.float64)
        if not game.model.classifies:
            is_raw = game.model.output == "linear predictor"
            predicted = game.scorer.to_prediction(numbers) if is_raw else None
            return numbers if predicted is None else predicted
        if not game.model.output.endswith("probabilities"):
            return _data.log_probabilities(torch.tensor(numbers)).exp().numpy()
        return np.hstack([1 - numbers, numbers]) if numbers.shape[1] == 1 else numbers


def _entry_point(item: Any) -> Callable[..., Game]:
    if isinstance(item, str) or (isinstance(item, tuple) and isinstance(item[0], str)):
        return text
    is_picture = hasattr(item, "getbands") or hasattr(item, "__fspath__")
    shape = getattr(item, "shape", None) or (() if is_picture else as_array(item).shape)
    return image if is_picture or (len(shape) > 1 and shape[-2] > 1) else tabular


def _unmasked(game: Any) -> Floats:
    """Run a game's model on its whole input: (1, outputs)."""
    return as_array(game.outputs(np.ones((1, len(game.names)), dtype=bool))).reshape(1, -1)


def _indices(labels: Array, classes: Sequence[Any]) -> list[int]:
    if unknown := [label for label in labels.tolist() if label not in classes]:
        raise ValueError(f"The label {unknown[0]!r} is not among {listing(classes)}.")
    return [classes.index(label) for label in labels.tolist()]


def _rivals(probabilities: Floats, true: Sequence[int]) -> list[int]:
    """Find each row's likeliest other class.

    The log-odds against one class is linear in the logits. That against all others is not, so
    scaling the logits would change its high orders relative to order 1.
    """
    others = probabilities.copy()
    others[np.arange(len(true)), true] = -np.inf
    return list(map(int, others.argmax(1)))


def _variables(shape: tuple[int, ...], grid: int | None, segments: Any) -> tuple[Array, Array, str]:
    """Find each element's variable, the variables that may be sampled, and what to call them."""
    if segments is not None:
        if grid is not None:
            raise ValueError("Both grid and segments are given. Pass one of them.")
        owner, used = numbered(fitted("segments", as_labels(segments), shape))
        return owner, np.arange(len(used)), "variables"
    if len(shape) < 3 and grid is None:
        return np.arange(math.prod(shape)).reshape(shape), np.arange(math.prod(shape)), "variables"
    if len(shape) < 2:
        raise ValueError(f"grid needs images (..., height, width), but an input has shape {shape}.")
    height, width = shape[-2:]
    side = max(min(height, width) // _PATCH, 2) if grid is None else whole_number("grid", grid)
    patches = Grid.of(side, (height, width))
    owner = fitted("grid", patches.owner, shape)
    if len(central := patches.central) >= _MAX_VARIABLES:
        return owner, central, f"central patches of a {side} x {side} grid"
    return owner, np.arange(side * side), "patches"


def _measure(game: Game) -> tuple[Floats, Floats | None, Floats | None]:
    """Measure strength by order and, for a mean over draws, a low and a high estimate of noise.

    Where a few draws hold most of a small probability, a half without them is far off in
    log-odds, which overstates the error of the whole. To first order in the probabilities, it is
    understated.
    """
    if (halves := game.replicated()) is None:
        return streamed(game)[1].strength, None, None
    n = len(game.names)
    values = halves(lattice.mask_range(0, 1 << n, n))
    mean, linear = values[0], values
    if game.subject.unit == "log-odds":
        own = np.exp(special.log_expit(values) - special.log_expit(mean))
        linear = own - np.exp(special.log_expit(-values) - special.log_expit(-mean))
    strength = lattice.mean_by_order(np.abs(lattice.moebius(mean.copy())))
    return strength, monte_carlo_noise(linear), monte_carlo_noise(values)


def _stacked(profiles: Sequence[Floats | None], trainings: int) -> Floats | None:
    """Stack profiles as (trainings, inputs, orders), with NaN after the shorter ones."""
    listed = [profile for profile in profiles if profile is not None]
    if len(listed) < len(profiles):
        return None
    orders = max(map(len, listed))
    padded = [np.pad(each, (0, orders - len(each)), constant_values=np.nan) for each in listed]
    return np.reshape(padded, (trainings, -1, orders))

"""The games on which networks are compared, and their strength by order."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_expit
from torch import Tensor, nn

from harsanyi._core import feedback
from harsanyi._core.checks import as_array, positive_number, whole_number
from harsanyi._core.game import Game
from harsanyi._core.lattice import Array, Floats, mean_by_order, moebius
from harsanyi._core.subject import Subject
from harsanyi._masking.arrays.segments import Grid, as_labels, fitted, numbered, sampled
from harsanyi._masking.maskers import ArrayMasker
from harsanyi._masking.model_game import ModelGame, connect
from harsanyi._masking.shift import Shift
from harsanyi._models.adapt import adapt
from harsanyi._models.libraries.torch import TorchModel
from harsanyi._solve.exact import monte_carlo_noise
from harsanyi._solve.orders import by_order

from ._data import Task
from ._mean_field import MeanField
from ._profiles import Profiles, Ratio
from ._seeds import derive

__all__ = ["MAX_VARIABLES", "Case", "measure", "measure_limit", "sample_cases"]

MAX_VARIABLES = 12
_FIRST_DRAWS = 32
_SETTLED_DRAWS = 100  # past so many, none are spent on the interval of a verdict that stands
_PATCH = 4  # pixels a side: the paper's 7 x 7 grid on MNIST and 8 x 8 on CIFAR-10


@dataclass(frozen=True)
class Case:
    """One input with its variables and its true class."""

    masker: ArrayMasker
    variables: int
    target: int
    output: str

    def rules(self, model: nn.Module) -> ModelGame:
        names = [f"x{i}" for i in range(self.variables)]
        adapted = adapt(model, self.output)
        return connect(adapted, self.masker, names, Subject(), target=self.target)


def measure(games: Iterable[Game], count: int, label: str) -> Profiles:
    frames = []
    with feedback.progress(count, f"Explaining the {label}", "rows") as advance:
        for game in games:
            frames.append(by_order(game))
            advance(1)
    return Profiles.of(frames)


def measure_limit(
    bnn: MeanField,
    cases: Sequence[Case],
    label: str,
    rivals: Sequence[Profiles],
    limit: int,
    seed: int,
) -> tuple[Profiles, int]:
    """A BNN's profiles, and the draws that they took: more, until no rival wants them.

    Each input has draws of its own, so that an interval across inputs covers their error too.
    """
    limit -= limit % 4  # draws come in four equal groups
    first = bnn.predictive(1)
    means = [_Mean(case.rules(first), derive(seed, row, 2)) for row, case in enumerate(cases)]
    draws = min(_FIRST_DRAWS, limit)
    while True:
        task = f"Explaining the {label} with {draws} draws"
        with feedback.progress(len(means), task, "rows") as advance:
            for mean in means:
                mean.extend(bnn, draws)
                advance(1)
        strength = [mean_by_order(np.abs(moebius(mean.values[0].copy()))) for mean in means]
        noise = np.array([monte_carlo_noise(mean.linearised()) for mean in means])
        most = np.array([monte_carlo_noise(mean.values) for mean in means])
        found = Profiles(np.array(strength), noise, "limit", most_noise=most)
        if draws == limit or not any(_wants_more(Ratio(found, rival), draws) for rival in rivals):
            return found, draws
        draws = min(4 * math.ceil(1.5 * draws / 4), limit)


def _wants_more(ratio: Ratio, draws: int) -> bool:
    may_narrow = draws < _SETTLED_DRAWS or ratio.verdict == "unclear"
    return ratio.is_open or (ratio.is_wide and may_narrow)


class _Mean:
    """One input's values under the mean of a growing number of draws, and of halves of them."""

    values: Floats

    def __init__(self, game: ModelGame, seed: int) -> None:
        self._game, self._seed, self._draws = game, seed, 0

    def extend(self, bnn: MeanField, draws: int) -> None:
        """Evaluates only the draws that are new."""
        game, model = self._game, self._game.model
        new = bnn.predictive(draws, self._seed).draw_range(self._draws, draws).replicated()
        assert isinstance(model, TorchModel)
        assert new is not None
        values = game.using(model=model.with_ensemble(new)).table().values
        if self._draws:
            weights = (self._draws / draws, 1 - self._draws / draws)
            pool = _mean_of_values if game.subject.unit == "value" else _mean_of_probabilities
            values = pool(self.values, values, weights)
        self.values, self._draws = values, draws

    def linearised(self) -> Floats:
        """How far each row lies from the first, to first order in the probabilities.

        Where a few draws hold most of a small probability, a half without them is far off in
        log-odds, which overstates the error of the whole. This form understates it.
        """
        values, mean = self.values, self.values[0]
        if self._game.subject.unit == "value":
            return values
        own = np.exp(log_expit(values) - log_expit(mean))
        rest = np.exp(log_expit(-values) - log_expit(-mean))
        return np.asarray(own - rest)


def _mean_of_values(first: Floats, second: Floats, weights: tuple[float, float]) -> Floats:
    return weights[0] * first + weights[1] * second


def _mean_of_probabilities(first: Floats, second: Floats, weights: tuple[float, float]) -> Floats:
    """From log-odds to log-odds, through logarithms, so that nothing saturates."""

    def log_mean(one: Floats, other: Floats) -> Floats:
        parts = log_expit(one) + math.log(weights[0]), log_expit(other) + math.log(weights[1])
        return np.asarray(np.logaddexp(*parts))

    return log_mean(first, second) - log_mean(-first, -second)


def sample_cases(
    inputs: Tensor,
    targets: Tensor,
    task: Task,
    *,
    count: int,
    grid: int | None,
    segments: Any,
    baseline: Any,
    tau: float,
    seed: int,
) -> tuple[list[Case], list[str]]:
    """Cases for `count` random rows, and sentences that say how they were made."""
    data, rng = as_array(inputs), np.random.default_rng(seed)
    owner, candidates, noun = _variables(data.shape[1:], grid, segments)
    rows = rng.choice(len(data), min(whole_number("inputs", count, 2), len(data)), replace=False)
    baselines, masked = _baselines(data, rows, baseline, positive_number("tau", tau))
    size = min(len(candidates), MAX_VARIABLES)
    cases = []
    for row, reference in zip(rows, baselines, strict=True):
        chosen, _ = sampled(owner, candidates, size, rng)
        target, output = (0, "value") if task.regression else (int(targets[row]), "logits")
        cases.append(Case(ArrayMasker(data[row], reference, chosen), size, target, output))
    score = "the log-odds of the true class"
    if task.regression:
        score = "the output" if targets.shape[1] == 1 else "the first output"
    notes = [f"Strength is the mean |effect| on {score}, over {len(rows)} training rows. {masked}"]
    if size < len(np.unique(owner[owner >= 0])):
        notes.append(
            f"{size} of the {len(candidates)} {noun} were sampled for each row; the rest stay "
            "at the baseline."
        )
    return cases, notes


def _variables(shape: tuple[int, ...], grid: int | None, segments: Any) -> tuple[Array, Array, str]:
    """Each element's variable, the variables that may be sampled, and what to call them."""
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
    if len(central := patches.central) >= MAX_VARIABLES:
        return owner, central, f"central patches of a {side} x {side} grid"
    return owner, np.arange(side * side), "patches"


def _baselines(data: Array, rows: Array, baseline: Any, tau: float) -> tuple[list[Array], str]:
    if baseline is not None:
        given = fitted("baseline", as_array(baseline), data.shape[1:])
        fixed = np.broadcast_to(given, data.shape[1:]).astype(data.dtype)
        return [fixed] * len(rows), "A masked value takes the given baseline."
    if data.dtype.kind != "f":
        raise ValueError("X holds token ids, which have no mean. Pass the padding id as baseline=.")
    centre, scale = data.mean(0, dtype=np.float64), data.std(0, dtype=np.float64)
    shift = Shift(tau, overshoot=True)
    moved = [shift.moved(data[row], centre, scale).astype(data.dtype) for row in rows]
    return moved, f"A masked value moves {tau:g} standard deviations towards its mean."

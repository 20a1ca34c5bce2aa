"""The games on which networks are compared: the same rows, variables and baseline for all."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor, nn

from harsanyi._core.checks import as_array, positive_number, whole_number
from harsanyi._core.game import Game, as_game
from harsanyi._core.lattice import Array
from harsanyi._core.subject import Subject
from harsanyi._inputs.adapt import adapt
from harsanyi._inputs.arrays.segments import Grid, as_labels, fitted, numbered, sampled
from harsanyi._inputs.maskers import ArrayMasker
from harsanyi._inputs.model_game import connect
from harsanyi._inputs.shift import Shift

from ._data import Task

__all__ = ["Case", "sample_cases"]

MAX_VARIABLES = 12
_PATCH = 4  # pixels a side: the paper's 7 x 7 grid on MNIST and 8 x 8 on CIFAR-10


@dataclass(frozen=True)
class Case:
    """One input with its variables and its true class."""

    masker: ArrayMasker
    variables: int
    target: int
    output: str

    def game(self, model: nn.Module) -> Game:
        names = [f"x{i}" for i in range(self.variables)]
        adapted = adapt(model, self.output)
        return as_game(connect(adapted, self.masker, names, Subject(), target=self.target))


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

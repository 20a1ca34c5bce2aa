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
from harsanyi._inputs.image.regions import central_patches, patches
from harsanyi._inputs.maskers import ALWAYS_MASKED, ALWAYS_PRESENT, ArrayMasker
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
        chosen = np.where(owner < 0, ALWAYS_PRESENT, ALWAYS_MASKED)
        for position, variable in enumerate(np.sort(rng.choice(candidates, size, replace=False))):
            chosen[owner == variable] = position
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
        owner = _fitted("segments", as_array(segments), shape)
        if grid is not None or owner.dtype.kind not in "iu" or owner.max() < 0:
            raise ValueError("segments must hold integers, some of at least 0, and excludes grid.")
        return owner, np.unique(owner[owner >= 0]), "variables"
    if len(shape) < 3 and grid is None:
        return np.arange(math.prod(shape)).reshape(shape), np.arange(math.prod(shape)), "variables"
    if len(shape) < 2:
        raise ValueError(f"grid needs images (..., height, width), but an input has shape {shape}.")
    height, width = shape[-2:]
    side = max(min(height, width) // _PATCH, 2) if grid is None else whole_number("grid", grid)
    if side > min(height, width):
        raise ValueError(f"A grid of {side} is finer than images of {height} x {width} pixels.")
    owner = _fitted("grid", patches(side, side, (height, width)), shape)
    if len(central := central_patches(side, side)) >= MAX_VARIABLES:
        return owner, central, f"central patches of a {side} x {side} grid"
    return owner, np.arange(side * side), "patches"


def _fitted(name: str, array: Array, shape: tuple[int, ...]) -> Array:
    """`array` with as many axes as an input, to which it broadcasts."""
    try:
        np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(f"{name} has shape {array.shape}, but an input has {shape}.") from None
    return array.reshape((1,) * (len(shape) - array.ndim) + array.shape)


def _baselines(data: Array, rows: Array, baseline: Any, tau: float) -> tuple[list[Array], str]:
    if baseline is not None:
        given = _fitted("baseline", as_array(baseline), data.shape[1:])
        fixed = np.broadcast_to(given, data.shape[1:]).astype(data.dtype)
        return [fixed] * len(rows), "A masked value takes the given baseline."
    if data.dtype.kind != "f":
        raise ValueError("X holds token ids, which have no mean. Pass the padding id as baseline=.")
    centre, scale = data.mean(0, dtype=np.float64), data.std(0, dtype=np.float64)
    shift = Shift(tau, overshoot=True)
    moved = [shift.moved(data[row], centre, scale).astype(data.dtype) for row in rows]
    return moved, f"A masked value moves {tau:g} standard deviations towards its mean."

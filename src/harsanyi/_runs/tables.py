"""The solvers of a review. Each explains rows of one table against its background."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from harsanyi._core.checks import listing
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import Scalar
from harsanyi._core.wording import and_list, value_text
from harsanyi._masking.tables.game import TableGames
from harsanyi._masking.tables.rows import Rows
from harsanyi._masking.tables.table import Table
from harsanyi._models.check import OwnPrediction, prediction_of
from harsanyi._models.difference import DifferenceModel, DifferenceScore
from harsanyi._runs.blocks import Block, Failure, Shard
from harsanyi._runs.data import Data, plain
from harsanyi._runs.measure import NOT_FINITE, Measurer
from harsanyi._runs.shift import declared_categories
from harsanyi._runs.solver import (
    Refusal,
    Solver,
    block_of,
    figures_of,
    other_subject,
    without_failures,
)
from harsanyi._runs.trees import TreeSolver
from harsanyi._solve.explain import explain

if TYPE_CHECKING:  # which keeps numba out of runs that have no trees
    from harsanyi._trees.explainer import TreeExplainer

_COMPARED = 2000  # failed rows, and finished ones, from which what the first share is found
_UNTOUCHED = 32  # rows of a block that are also given to the model as they came
_NOISES = 8  # times the model's difference from itself, within which it is the same model
_TOLERANCE = 1e-5  # relative; float32 networks differ by less from one processor to another


@dataclass(frozen=True, eq=False)
class TableSolver(Solver):
    """Sets aside the rows that fail, checks the others against the model, and adds their cells."""

    table: Table
    targets: tuple[Scalar, ...]
    name: str  # of the output
    used: tuple[int, ...]  # the variables that are known to move it

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.table.notes, *self.table.reference.notes, *self.table.model.notes)

    @abstractmethod
    def blocks(self, rows: Rows, positions: Array, weights: Floats) -> list[Block]:
        """Explain rows that the model can score, for each target in turn."""

    def solve(self, rows: Array, data: Data) -> tuple[Shard, Refusal | None]:
        parts, errors = without_failures(partial(self._solved, rows, data), len(rows))
        errors |= {place: error for _, unscored in parts for place, error in unscored.items()}
        failures = {int(rows[place]): Failure.of(errors[place]) for place in sorted(errors)}
        return Shard([block for blocks, _ in parts for block in blocks], failures), None

    def difference(self, shard: Shard, data: Data) -> str | None:
        """Score every stored row again, and explain the first one again."""
        stored = list(dict.fromkeys(block.subject.target for block in shard.blocks))
        first = shard.finished[:1]
        again = self.blocks(self._rows(data, first), first, np.ones(1))
        if len(stored) != len(again):
            return f"it explained {listing(stored)}"
        for block in shard.blocks:
            place = stored.index(block.subject.target)
            if block.names != again[place].names:
                return f"the variables were {listing(block.names)}"
            if found := other_subject(block.subject, again[place].subject):
                return found
            scores = self.table.scores(self._rows(data, block.rows), [self.targets[place]])[0]
            if len(changed := np.flatnonzero(self._differs(block, block.prediction, scores))):
                before, now = block.prediction[changed[0]], scores[changed[0]]
                return f"row {block.rows[changed[0]]} gave {before:.7g} and now gives {now:.7g}"
            ends = [np.append(own.own[0], own.masked[0]) for own in (block, again[place])]
            if block.rows[0] == first[0] and self._differs(block, *ends).any():
                return f"the effects in row {first[0]} have changed"
        return None

    def shared_by(self, failed: Array, finished: Array, data: Data) -> str:
        if not len(finished):
            return ""
        sides = [rows[:: -(-len(rows) // _COMPARED)] for rows in (failed, finished)]
        read, _ = without_failures(lambda _: self._rows(data, np.concatenate(sides)), 1)
        columns = self.table.values(read[0]) if read else []
        traits = (
            _trait(name, *np.split(plain(column), [len(sides[0])]))
            for name, column in zip(self.table.variables.names, columns, strict=False)
        )
        return and_list([*filter(None, traits)][:3])

    def _rows(self, data: Data, places: Array) -> Rows:
        return self.table.rows(data.table(places))

    def _differs(self, block: Block, before: Floats, now: Floats) -> Array:
        """Tell where a block's numbers moved by more than rounding or the model's noise can."""
        subject = block.subject
        size = max(np.abs(block.prediction).max(), np.abs(block.shapley).max(), subject.magnitude)
        reach = max(_TOLERANCE, 4 * subject.precision) * size + _NOISES * self.table.model.noise
        return np.asarray(~(np.abs(before - now) <= reach))

    def _solved(
        self, positions: Array, data: Data, places: Array
    ) -> tuple[list[Block], dict[int, Exception]]:
        """Explain some of a task's rows. Those that the model cannot score come back as errors."""
        rows = self._rows(data, places)
        scores, errors = self.table.scorable(rows, self.targets)
        unscored = {int(places[place]): error for place, error in errors.items()}
        if len(errors) == len(places):
            return [], unscored
        if errors:
            sound = np.delete(np.arange(len(places)), list(errors))
            rows, places, scores = rows.take(sound), places[sound], scores[:, sound]
        weights = np.ones(len(places)) if data.weights is None else data.weights[places]
        positions, own = positions[places], self._own_prediction(data, places, scores)
        blocks = self.blocks(rows, positions, weights)
        targets = list(dict.fromkeys(block.subject.target for block in blocks))
        shown, outcomes = self._shown(rows, blocks), self._outcomes(rows, data.y is not None)
        notes, about, finished = self.table.unknown_categories(rows), data.about(places), []
        for block in blocks:
            target, kept = targets.index(block.subject.target), positions.searchsorted(block.rows)
            _check(block, replace(own, values=scores[target, kept]))
            inputs = shown | about | outcomes[target]
            subject = replace(block.subject, name=self.name).noted(*notes)
            finished.append(replace(block, subject=subject, **_of_rows(inputs, kept, len(rows))))
        return finished, unscored

    def _own_prediction(self, data: Data, places: Array, scores: Floats) -> OwnPrediction:
        """Check some rows against the untouched model, and learn what rounding can explain."""
        spread = np.linspace(0, len(places) - 1, _UNTOUCHED).astype(int)
        given = data.table(places[np.union1d(spread, np.abs(scores).argmax(axis=1))])
        table, rows = self.table, self.table.rows(given)
        raw = table.layout.untouched(given, np.arange(len(rows)))
        own = prediction_of(table.model, table.scorer(self.targets[0]), rows.batch(), raw)
        return replace(own, tolerance=own.tolerance.max(keepdims=True))

    def _shown(self, rows: Rows, blocks: Sequence[Block]) -> dict[str, Any]:
        """Find the cells and the categories of the variables that the model uses."""
        table, names = self.table, self.table.variables.names
        moving = np.any([block.shapley.any(axis=0) for block in blocks], axis=0)
        stored = sorted({*self.used, *np.flatnonzero(moving).tolist()} - {*table.unused})
        values, declared = table.values(rows), {j: declared_categories(table, j) for j in stored}
        return {
            "cells": {names[j]: plain(values[j]) for j in stored},
            "categories": {names[j]: own for j, own in declared.items() if own},
        }

    def _outcomes(self, rows: Rows, has_labels: bool) -> list[dict[str, Any]]:
        """Find for each target the decisions and old scores that labels or a difference need."""
        model, found = self.table.model, {}
        if model.classifies and (has_labels or model.sides):
            found["predicted"] = _decided(model.decisions(rows.batch()))
        if not isinstance(model, DifferenceModel):
            return [found] * len(self.targets)
        if model.classifies:
            old = model.sides[1].decisions(model.side_batch(1, rows.batch()))
            found["old_predicted"] = _decided(old)
        outputs, scorers = model.outputs(rows.batch()), map(self.table.scorer, self.targets)
        return [
            found | {"old_prediction": scorer.sides(outputs)[1]}
            for scorer in scorers
            if isinstance(scorer, DifferenceScore)
        ]


@dataclass(frozen=True, eq=False)
class FromTrees(TableSolver):
    """Reads a model's trees."""

    solver: TreeSolver
    threads: int | None

    @property
    def rows_at_once(self) -> int:
        return self.solver.rows_at_once

    @property
    def is_threaded(self) -> bool:
        return True

    @property
    def trees(self) -> Sequence["TreeExplainer"]:
        return self.solver.forests

    def blocks(self, rows: Rows, positions: Array, weights: Floats) -> list[Block]:
        found = self.solver.solve(self.solver.encode(rows), weights, threads=self.threads)
        return [replace(block, rows=positions) for block in found]


@dataclass(frozen=True, eq=False)
class FromMeasuring(TableSolver):
    """Measures the model on a few masks and walks for each row."""

    measurer: Measurer

    @property
    def rows_at_once(self) -> int:
        return self.measurer.rows_at_once

    def blocks(self, rows: Rows, positions: Array, weights: Floats) -> list[Block]:
        return self.measurer.blocks(rows, positions)


@dataclass(frozen=True, eq=False)
class FromGames(TableSolver):
    """Evaluates all masks of each row's game, as `explain` does."""

    def blocks(self, rows: Rows, positions: Array, weights: Floats) -> list[Block]:
        names, blocks = self.table.variables.names, []
        for target in self.targets:
            games = (self._games.game(rows.take([row]), target) for row in range(len(rows)))
            figures = [figures_of(explain(game, budget=1 << len(names))) for game in games]
            blocks.append(block_of(positions, names, figures))
        return blocks

    @cached_property
    def _games(self) -> TableGames:
        return TableGames(self.table)


def _check(block: Block, own: OwnPrediction) -> None:
    """Hold a finished block to the model's own scores."""
    if not (np.isfinite(block.shapley).all() and np.isfinite(block.last_steps).all()):
        raise ValueError(NOT_FINITE)
    own.require(block.masked + block.shapley.sum(axis=1), "the review")


def _of_rows(part: Any, kept: Array, count: int) -> Any:
    """Cut every array in a block's fields to some of `count` rows.

    If those are all, the blocks of several classes share the arrays, and a folder stores them once.
    """
    if len(kept) == count:
        return part
    if isinstance(part, dict):
        return {key: _of_rows(own, kept, count) for key, own in part.items()}
    if isinstance(part, tuple):
        return tuple(_of_rows(own, kept, count) for own in part)
    return part[kept] if isinstance(part, np.ndarray) else part


def _decided(decisions: Array | None) -> Array | None:
    return None if decisions is None else plain(decisions)


def _trait(name: str, failed: Array, finished: Array) -> str | None:
    """Describe how a variable sets the failed rows apart from the finished ones, if it does."""
    ours, theirs = pd.Series(failed), pd.Series(finished)
    if ours.isna().all():
        return None if theirs.isna().any() else f"no value of {name}"
    if ours.isna().any() or ours.isin(theirs).any():
        return None
    values = ours.unique().tolist()
    if len(values) <= min(3, len(ours) // 2):
        return f"{name} = {' or '.join(map(value_text, values))}"
    if ours.dtype.kind in "iuf" and min(len(ours), len(theirs)) > 2:
        if ours.min() > theirs.max():
            return f"{name} above {value_text(theirs.max().item())}"
        if ours.max() < theirs.min():
            return f"{name} below {value_text(theirs.min().item())}"
    return None

"""The solver that reads a model's trees, for many rows at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from harsanyi._core.lattice import Floats
from harsanyi._core.subject import Scalar, Subject
from harsanyi._masking.tables.reference import Reference
from harsanyi._masking.tables.rows import Rows
from harsanyi._masking.tables.table import Table
from harsanyi._masking.tables.trees import Encoder, TableTrees
from harsanyi._runs.blocks import Block, Sums, Totals

if TYPE_CHECKING:  # these load numba, which only a model with trees needs
    from harsanyi._trees.explainer import TreeExplainer
    from harsanyi._trees.interactions import Interactions

_SEARCHED_ROWS = 256
_BLOCK_SECONDS = 10.0  # between two signs of progress, unless that leaves a block fewer rows than
_FEWEST_ROWS = 2048


@dataclass(frozen=True, eq=False)
class TreeSolver:
    """The tuples have one entry for each target."""

    names: tuple[str, ...]
    reference: Reference
    encode: Encoder
    forests: tuple[TreeExplainer, ...]
    interactions: tuple[Interactions, ...]
    subjects: tuple[Subject, ...]
    planned_rows: int

    @classmethod
    def of(
        cls,
        table: Table,
        targets: Sequence[Scalar],
        sample: Rows,
        weights: Floats,
        rows: int,
        threads: int | None = None,
    ) -> Self | None:
        """Prepare to solve so many rows, or return None if the trees cannot give the scores.

        `sample` is some of them in random order, on which the trees are checked and searched.
        """
        reader, found = TableTrees(table), []
        for target in targets:
            if (first := reader.of_row(sample, table.scorer(target))) is None:
                return None
            found.append(first.trees)
        reference, encoder = found[0].reference, found[0].encoder
        features, weights = encoder(sample.take(slice(0, _SEARCHED_ROWS))), weights[:_SEARCHED_ROWS]
        forests, interactions = [], []
        for trees in found:
            explainer = replace(trees.explainer, sample_error=trees.sample_error(features[0]))
            forests.append(explainer)
            interactions.append(explainer.interactions(features, weights, rows, threads))
        subjects = tuple(table.subject(target, reference) for target in targets)
        names = table.variables.names
        return cls(names, reference, encoder, tuple(forests), tuple(interactions), subjects, rows)

    @property
    def seconds_per_row(self) -> float:
        """A guess for one thread, which needs no clock."""
        parts = zip(self.forests, self.interactions, strict=True)
        return sum(values.seconds_per_row + sums.seconds_per_row for values, sums in parts)

    @property
    def rows_at_once(self) -> int:
        timely = max(_FEWEST_ROWS, int(_BLOCK_SECONDS / self.seconds_per_row))
        return min(timely, *(explainer.forest.rows_at_once for explainer in self.forests))

    def solve(
        self, features: Floats, weights: Floats, *, threads: int | None = None
    ) -> list[Block]:
        """Explain some encoded rows, in a block for each target. By default all cores work."""
        blocks, planned = [], min(self.planned_rows, self.rows_at_once)
        for explainer, chosen, subject in zip(
            self.forests, self.interactions, self.subjects, strict=True
        ):
            found = explainer.values(features, weights, chosen, planned, threads)
            block = Block(
                rows=np.arange(len(features)),
                names=self.names,
                subject=subject,
                prediction=found.prediction,
                masked=np.full(len(features), explainer.background.base),
                shapley=found.shapley,
                own=found.own,
                last_steps=found.last_steps,
                totals=Totals(chosen.sets, chosen.order, Sums(*found.sums)),
                sample_error=explainer.sample_error,
                features=features,
            )
            blocks.append(block)
        return blocks

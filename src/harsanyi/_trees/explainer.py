"""`TreeExplainer`: one score of a forest against a background, which explains any encoded row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from harsanyi._core.concepts import Concepts
from harsanyi._core.cubes import Cubes
from harsanyi._core.lattice import Array, Floats, Positions
from harsanyi._core.subject import Subject
from harsanyi._trees import listing
from harsanyi._trees.background import SHORT, Background
from harsanyi._trees.dividends import TermFinder
from harsanyi._trees.flat import FlatForest, Splits
from harsanyi._trees.interactions import Interactions, choose_interactions
from harsanyi._trees.kernels import Conjunctions
from harsanyi._trees.row import row_cubes
from harsanyi._trees.shapley import shapley_values

_SEARCH_SHARE = 0.2  # of the time for all rows' values,
_SEARCH_SECONDS = (0.15, 3.0)  # within these bounds
_SPREAD_VARIABLES = 32  # whose own effects are tried for their spread over the background
_SPREAD_ROWS = 256
_SPREAD_PARTNERS = 6


class RowValues(NamedTuple):
    """What a review keeps of some rows. Matrices are (rows, variables)."""

    prediction: Floats  # v(∅) plus the Shapley values, so that a check of it tests them
    shapley: Floats
    own: Floats  # I({j})
    last_steps: Floats  # v(N) - v(N without j)
    sums: Floats  # see `Interactions.sums`


@dataclass(frozen=True, eq=False)
class TreeExplainer:
    background: Background
    sample_error: float = 0.0  # of an effect, if the background is a sample of a larger one

    @property
    def forest(self) -> FlatForest:
        return self.background.forest

    @cached_property
    def _finder(self) -> TermFinder:
        return TermFinder(self.background)

    @cached_property
    def seconds_per_row(self) -> float:
        """A guess at the time for a row's values on one thread."""
        entries, is_short = self.background.patterns.sizes, self.forest.lengths <= SHORT
        return 1e-9 * float(np.where(is_short, 4, 4 + 0.3 * entries).sum() + 50 * self.forest.n)

    def cubes(self, row: Floats) -> Cubes:
        """Write the game of one encoded row as cubes."""
        return row_cubes(self.background, row)

    def result(self, row: Floats, names: tuple[str, ...], subject: Subject) -> Concepts:
        """Explain one encoded row in full."""
        result = listing.result_of_cubes(self.cubes(row), names, subject)
        return result.with_fidelity(sample_error=self.sample_error)

    def dividends(self, features: Floats, concepts: Sequence[Positions]) -> Floats:
        """Compute some non-empty concepts' dividends, in an array of shape (rows, concepts)."""
        wanted = [tuple(sorted(map(int, concept))) for concept in concepts]
        listed, terms = self._finder.terms(dict.fromkeys(wanted))
        lines = {concept: line for line, concept in enumerate(listed)}
        columns = [column for column, concept in enumerate(wanted) if concept in lines]
        table = np.zeros((len(features), len(wanted)))
        for block in self.forest.blocks(len(features)):
            values = terms.values(self.forest.conditions(features[block]))
            own = values[[lines[wanted[column]] for column in columns], : block.stop - block.start]
            table[block, columns] = own.T
        return self.forest.rounded(table)

    def interactions(
        self, sample: Floats, weights: Floats, rows: int, threads: int | None = None
    ) -> Interactions:
        """Choose what `values` measures on so many rows, of which `sample` is some, encoded."""
        seconds = float(np.clip(_SEARCH_SHARE * rows * self.seconds_per_row, *_SEARCH_SECONDS))
        return choose_interactions(self._finder, sample, weights, rows, seconds, threads)

    def values(
        self,
        features: Floats,
        weights: Floats,
        interactions: Interactions,
        planned_rows: int,
        threads: int | None = None,
    ) -> RowValues:
        """Compute what a review keeps of some encoded rows, out of `planned_rows` in all."""
        forest, (used, own_terms) = self.forest, self._own_terms
        planned_rows = min(planned_rows, forest.rows_at_once)
        matrices = np.empty((3, len(features), forest.n))
        sums = np.zeros((7, len(interactions.sets)))
        for block in forest.blocks(len(features)):
            conditions, count = forest.conditions(features[block]), block.stop - block.start
            shapley, last_steps = shapley_values(self.background, conditions, planned_rows, threads)
            own = np.zeros_like(shapley)
            own[used] = forest.rounded(own_terms.values(conditions))
            for matrix, values in zip(matrices, (shapley, own, last_steps), strict=True):
                matrix[block] = values[:, :count].T
            padded = np.pad(weights[block].astype(np.float64), (0, -count % 64))
            sums += interactions.sums(conditions, own, padded, forest.rounding, threads)
        shapley, own, last_steps = matrices
        return RowValues(self.background.base + shapley.sum(axis=1), shapley, own, last_steps, sums)

    def largest_variance(self, owner: Array, row: Floats, rows: Floats, weights: Floats) -> float:
        """Find the largest variance of a row's dividends over some weighted background rows.

        It tries the variables with the most value under their splits, and pairs of the first few.
        `owner` is each feature's variable.
        """
        step, forest, paths = -(-len(rows) // _SPREAD_ROWS), self.forest, self.forest.paths
        rows, weights = rows[::step], weights[::step] / weights[::step].sum()
        stakes = np.bincount(paths.variables, np.abs(paths.values).repeat(forest.lengths), forest.n)
        alone = owner == np.argsort(-stakes, kind="stable")[:_SPREAD_VARIABLES, None]
        first, second = np.triu_indices(min(len(alone), _SPREAD_PARTNERS), 1)
        present = np.vstack([np.zeros_like(alone[:1]), alone, alone[first] | alone[second]])
        inputs = np.where(present[:, None], row, rows).reshape(len(present) * len(rows), len(row))
        scores = forest.predict(inputs).reshape(len(present), -1)
        own, joint = np.split(scores[1:] - scores[0], [len(alone)])
        dividends = np.vstack([own, joint - own[first] - own[second]])
        return float(((dividends - (dividends @ weights)[:, None]) ** 2 @ weights).max())

    def arrays(self) -> dict[str, Array]:
        """Return all that `from_arrays` needs, as plain arrays by name."""
        parts = (self, self.background, self.forest, self.forest.splits)
        values = {name: getattr(part, name) for part in parts for name in _STORED[type(part)]}
        return {name: np.asarray(value) for name, value in values.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """Restore an explainer from the result of `arrays`."""

        def stored(kind: type) -> dict[str, Any]:
            found = {
                name: np.array(arrays[name], own, order="C") for name, own in _STORED[kind].items()
            }
            return {name: own if own.ndim else own.item() for name, own in found.items()}

        forest = FlatForest(splits=Splits(**stored(Splits)), **stored(FlatForest))
        return cls(Background(forest, **stored(Background)), **stored(TreeExplainer))

    @cached_property
    def _own_terms(self) -> tuple[Array, Conjunctions]:
        return self._finder.extensions((), np.ones(self.forest.n, dtype=bool))


# The names and types in a stored run.
_STORED: dict[type, dict[str, str]] = {
    TreeExplainer: {"sample_error": "f8"},
    Background: {"by_leaf": "?", "sizes": "i8", "fails": "u8", "shares": "f8", "base": "f8"},
    FlatForest: {
        "n": "i8",
        "constant": "f8",
        "roots": "i4",
        "children": "i4",
        "split": "i4",
        "variable": "i4",
        "value": "f8",
    },
    Splits: {
        "feature": "i8",
        "threshold": "f8",
        "missing_left": "?",
        "codes": "f8",
        "members": "?",
    },
}

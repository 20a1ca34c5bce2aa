"""Read a model's trees for a prepared table, where their sum is the explained score.

The modules that read them load numba, so they are imported only for a model that has trees.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from harsanyi._core.checks import LimitError, Message, Option
from harsanyi._core.concepts import Concepts
from harsanyi._core.cubes import Cubes
from harsanyi._core.feedback import notify
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.subject import Subject
from harsanyi._masking.tables.masker import TableMasker
from harsanyi._masking.tables.reference import Reference
from harsanyi._masking.tables.rows import Rows
from harsanyi._masking.tables.table import Table
from harsanyi._masking.tables.variables import Variables
from harsanyi._models.check import prediction_of
from harsanyi._models.models import Model
from harsanyi._models.scores import Score
from harsanyi._trees.forest import Forest

if TYPE_CHECKING:
    from harsanyi._trees.explainer import TreeExplainer
    from harsanyi._trees.flat import FlatForest

MOST_NODES = 20_000_000  # reading them takes about 3 GB
_CHECKED = 128  # inputs on which the trees must give the model's own scores
_CELLS = 1 << 21  # encoded at once
_ENUMERATED = 20  # variables, up to which all masks of one baseline row are cheap anyway


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns rows into the numbers that the trees compare, and drops those that none asks about."""

    encode: Callable[[Any], Floats]
    width: int  # of what that returns
    used: Array

    def __call__(self, rows: Rows) -> Floats:
        features = np.empty((len(rows), len(self.used)))
        for block, part in self.blocks(rows):
            features[block] = part
        return features

    def blocks(self, rows: Rows) -> Iterator[tuple[slice, Floats]]:
        step = max(1, _CELLS // max(self.width, 1))
        for start in range(0, len(rows), step):
            block = slice(start, start + step)
            yield block, self.encode(rows.take(block).batch())[:, self.used]


@dataclass(frozen=True, eq=False)
class ScoreTrees:
    """A model's trees on one score, against some reference rows."""

    explainer: TreeExplainer
    reference: Reference
    encoder: Encoder
    owner: Array  # each feature's variable

    def sample_error(self, row: Floats) -> float:
        """Estimate the largest standard error that a sample of the background gives an effect."""
        if self.reference.seed is None:
            return 0.0
        sample = (self._encoded_sample, self.reference.weights)
        variance = self.explainer.largest_variance(self.owner, row, *sample)
        return self.reference.standard_error(variance)

    @cached_property
    def _encoded_sample(self) -> Floats:
        return self.encoder(self.reference.rows)


@dataclass(frozen=True, eq=False)
class RowTrees:
    """The game of one row, from the trees."""

    trees: ScoreTrees
    row: Floats  # encoded

    @property
    def reference(self) -> Reference:
        return self.trees.reference

    def values(self, masks: Masks) -> Floats:
        return self._cubes.values(masks)

    def dividends(self, names: tuple[str, ...], subject: Subject) -> Concepts:
        result = self.trees.explainer.result(self.row, names, subject)
        return result.with_fidelity(sample_error=self.trees.sample_error(self.row))

    @cached_property
    def _cubes(self) -> Cubes:
        return self.trees.explainer.cubes(self.row)


class TableTrees:
    """Reads the trees of one table's model, and its background, once for each score."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._flat: dict[tuple[Score, bytes], tuple[FlatForest, Array] | None] = {}
        self._marginal: dict[Score, ScoreTrees] = {}

    def of_row(
        self,
        rows: Rows,
        scorer: Score,
        baseline: Reference | None = None,
        variables: Variables | None = None,
        model: Model | None = None,
    ) -> RowTrees | None:
        """Make the first row's game, against the background or a baseline.

        The trees must give the settled `model`'s own scores on the rows and their mixtures.
        Otherwise a notice says why the model must be evaluated on masks.
        """
        variables, model = variables or self.table.variables, model or self.table.model
        is_worth_saying = baseline is None or len(variables.names) > _ENUMERATED
        if (found := self._flattened(scorer, variables, is_worth_saying)) is None:
            return None
        forest, owner = found
        others = (baseline or self.table.reference).rows
        pool = others.stacked(rows.take(slice(0, _CHECKED)))
        masker, encoded = TableMasker(pool, variables), self._encoder(pool)
        if gap := _gap(forest, owner, model, scorer, masker, encoded, len(others)):
            _take_general_path(f"The trees of {model.name} miss its own scores by up to {gap:.2g}")
            return None
        row = encoded[len(others)]
        if baseline is not None:
            return RowTrees(self._against(forest, owner, baseline, encoded[:1]), row)
        if scorer not in self._marginal:
            self._marginal[scorer] = self._against(forest, owner, self._background(forest))
        return RowTrees(self._marginal[scorer], row)

    @cached_property
    def _forest(self) -> Forest | None:
        model = self.table.model
        if model.forest is None or (forest := model.forest()) is None:
            return None
        if (nodes := sum(len(tree.left) for tree in forest.trees)) > MOST_NODES:
            raise LimitError(
                f"{model.name} has {nodes:,} nodes, and the limit for reading trees is "
                f"{MOST_NODES:,}. Pass a function that calls the model, which is then evaluated "
                "on masks."
            )
        return forest

    @cached_property
    def _encoder(self) -> Encoder:
        from harsanyi._trees.flat import used_features

        forest = self._forest
        assert forest is not None
        return Encoder(forest.encode, len(forest.sources), used_features(forest.trees))

    def _flattened(
        self, scorer: Score, variables: Variables, is_worth_saying: bool
    ) -> tuple[FlatForest, Array] | None:
        """Add up the trees to a score, and find each used feature's variable."""
        if (forest := self._forest) is None:
            return None
        if (key := (scorer, variables.owner.tobytes())) in self._flat:
            return self._flat[key]
        if variables is not self.table.variables:
            self._flat.clear()  # a sparse row has variables of its own
        used, name, self._flat[key] = self._encoder.used, self.table.model.name, None
        linear = scorer.leaf_weights(forest.output, len(forest.offset))
        owner = np.array([_variable(variables.owner[[*forest.sources[j]]]) for j in used], int)
        if linear is not None and (owner >= 0).all():
            from harsanyi._trees.flat import flatten

            weights, constant = linear
            constant += float(weights @ forest.offset)
            flat = flatten(forest.trees, weights, constant, used, owner, len(variables.names))
            self._flat[key] = flat, owner
        elif is_worth_saying and linear is None:
            unit = Option("unit", scorer.exact_unit(forest.output))
            reason = f"The {scorer.unit} of {name} is no sum over its leaves"
            _take_general_path(reason, " With ", unit, " they are read exactly from the trees.")
        elif is_worth_saying:
            _take_general_path(f"The trees of {name} read features made of several variables")
        return self._flat[key]

    def _background(self, forest: FlatForest) -> Reference:
        """Take all background rows if the trees of every class can afford them, or the sample."""
        from harsanyi._trees.background import is_affordable

        table = self.table
        if table.data is None or table.data is table.reference or table.capped:
            return table.reference
        found = (self._flattened(table.scorer(t), table.variables, False) for t in table.targets)
        forests = [forest, *(own[0] for own in found if own)]
        is_cheap = all(is_affordable(own, len(table.data.rows)) for own in forests)
        return table.background if is_cheap else table.reference

    def _against(
        self, forest: FlatForest, owner: Array, reference: Reference, encoded: Floats | None = None
    ) -> ScoreTrees:
        from harsanyi._trees import background, explainer

        encoder, rows, weights = self._encoder, reference.rows, reference.weights
        if background.can_count(forest) and not reference.baseline:
            blocks = ((features, weights[block]) for block, features in encoder.blocks(rows))
            patterns = background.counted_background(forest, blocks)
        else:
            background.check_size(forest, len(rows))
            encoded = encoder(rows) if encoded is None else encoded
            patterns = background.listed_background(forest, encoded, weights)
        return ScoreTrees(explainer.TreeExplainer(patterns), reference, encoder, owner)


def _gap(
    forest: FlatForest,
    owner: Array,
    model: Model,
    scorer: Score,
    masker: TableMasker,
    pool: Floats,
    others: int,
) -> float:
    """Compare trees and model on mixtures of the encoded pool's first rows with its other ones."""
    rng, count = np.random.default_rng(0), len(masker.pool)
    masks = rng.random((_CHECKED, forest.n)) < rng.random((_CHECKED, 1))
    masks[0], masks[1] = True, False
    own, other = np.resize(range(others, count), _CHECKED), np.resize(range(others), _CHECKED)
    found = forest.predict(np.where(masks[:, owner], pool[own], pool[other]))
    expected = prediction_of(model, scorer, replace(masker, own=own, other=other)(masks))
    return float(np.abs(found - expected.values)[expected.misses(found)].max(initial=0.0))


def _variable(owners: Array) -> int:
    """Find the variable of a feature's columns: -1 for several, and any if none is ever masked."""
    first, *others = set(owners[owners >= 0].tolist()) or {0}
    return -1 if others else int(first)


def _take_general_path(reason: str, *remedy: str | Option) -> None:
    notify(Message(f"{reason}, so concepts come from evaluating the model on masks.", *remedy))

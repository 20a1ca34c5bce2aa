"""Games on a table that take their dividends from the model's trees."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from harsanyi._core.checks import LimitError, Message, Option
from harsanyi._core.concepts import Concepts
from harsanyi._core.feedback import notify
from harsanyi._core.game import Evaluation, Game
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._masking.model_game import ModelGame
from harsanyi._masking.tabular.marginal import Mixer, Sample, sample_text
from harsanyi._masking.tabular.rows import RowMasker, Rows, value_codes
from harsanyi._models.scores import Score
from harsanyi._trees.forest import Forest
from harsanyi._trees.grove import Grove, grove_of
from harsanyi._trees.leaves import paths_of
from harsanyi._trees.reading import Reading, reading_of

MOST_NODES = 20_000_000  # reading them takes about 3 GB
MOST_WALKS = 200_000  # deep trees times background rows, for one row: about a second
_CHECKED = 128  # inputs on which the trees must give the model's own scores
_TOLERANCE = 2e-5  # of the size of the scores; boosters add their leaves in float32
_CELLS = 1 << 21  # encoded at once
_ENUMERATED = 20  # variables, up to which all masks of one baseline row are cheap anyway


@dataclass(frozen=True, eq=False)
class ModelTrees:
    """A model's trees on one score."""

    forest: Forest
    grove: Grove
    owner: Array  # each feature's variable

    def encoded(self, rows: Rows) -> Iterator[Floats]:
        step = max(1, _CELLS // len(self.owner))
        for start in range(0, len(rows), step):
            yield self.forest.encode(rows.take(slice(start, start + step)).batch())

    def misses(self, found: Floats, scores: Floats) -> Masks:
        """Where sums over the trees are further from the model's scores than rounding explains."""
        size = max(np.abs(found).max(), abs(self.grove.constant), np.abs(self.grove.value).max())
        return np.asarray(~(np.abs(found - scores) <= _TOLERANCE * size))


def _row_dividends(game: ModelGame) -> Concepts | None:
    """Read the dividends of one row against one baseline row from the trees."""
    if not isinstance(game.masker, RowMasker):
        return None
    trees = trees_of(game, game.masker.variables.owner, len(game.live) > _ENUMERATED)
    if trees is None:
        return None
    masks = _checked_masks(len(game.names))
    row, baseline = trees.forest.encode(game.masker(masks[:2].copy()))
    if not _agree(game, trees, masks, np.where(masks[:, trees.owner], row, baseline)):
        return None
    route = paths_of(trees.grove, baseline[None]) or trees.grove
    return reading_of(route, [baseline[None]], False).result(row, game.names, game.subject)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TreeGame(Game):
    """Marginal masking of a tree model. Masks too get their values from the trees."""

    single: ModelGame  # scores single inputs
    trees: ModelTrees
    reading: Reading
    background: Rows
    row: Floats  # encoded

    def score(self, masks: Masks) -> Evaluation:
        return Evaluation(self.reading.reader.cubes(self.row).values(masks))

    @property
    def baseline(self) -> Any:
        return self.background.batch()

    def dividends(self) -> Concepts:
        return self.reading.result(self.row, self.names, self.subject)


def row_game(game: ModelGame) -> ModelGame:
    """The same game, with the way through the trees if the model has some."""
    return game if game.model.forest is None else game.replace(read_dividends=_row_dividends)


@dataclass(frozen=True, eq=False)
class TreeGames:
    """Makes the marginal games of one table. For each score it reads the background once."""

    sample: Sample
    walks: int  # deep trees take all background rows while those, times the trees, are no more
    _trees: dict[Score, ModelTrees | None] = field(default_factory=dict)
    _readings: dict[Score, tuple[Reading, Rows]] = field(default_factory=dict)

    def game(self, single: ModelGame, mixer: Mixer) -> TreeGame | None:
        """None where the trees cannot give the score. `single` is the game of the mixer."""
        score, sample = single.scorer, self.sample
        if score not in self._trees:
            self._trees[score] = trees_of(single, mixer.variables.owner, True)
        if (trees := self._trees[score]) is None:
            return None
        pool, masks = np.vstack([*trees.encoded(mixer.pool)]), _checked_masks(len(single.names))
        donors = np.arange(len(masks)) % (len(pool) - 1)
        mixed = np.where(masks[:, trees.owner], pool[-1], pool[donors])
        if not _agree(single.using(masker=replace(mixer, donors=donors)), trees, masks, mixed):
            return None
        if score not in self._readings:
            self._readings[score] = self._read(trees, pool[:-1])
        reading, rows = self._readings[score]
        text = sample_text(len(rows), sample.population, sample.seed)
        null = tuple(
            variable
            for variable, columns in enumerate(mixer.variables.members)
            if not (value_codes(mixer.pool, columns).any() or value_codes(rows, columns).any())
        )
        return TreeGame(
            names=single.names,
            subject=replace(single.subject, baseline=text, rows=len(rows), null=null),
            batch=1 << 20,
            single=single,
            trees=trees,
            reading=reading,
            background=rows,
            row=pool[-1],
        )

    def _read(self, trees: ModelTrees, some: Floats) -> tuple[Reading, Rows]:
        """The reading, and the background rows that it takes. `some` are a few, encoded."""
        paths, rows = paths_of(trees.grove, some), self.sample.most
        if paths is None and len(rows) * len(trees.grove.roots) > self.walks:
            rows = self.sample.rows
        is_sample = len(rows) < self.sample.population
        return reading_of(paths or trees.grove, trees.encoded(rows), is_sample), rows


def trees_of(game: ModelGame, owner: Array, worth_saying: bool) -> ModelTrees | None:
    """The model's trees, if their sum is the score. `owner` is each column's variable."""
    model = game.model
    if model.forest is None or (forest := model.forest()) is None:
        return None
    if (linear := game.scorer.leaf_weights(forest.output, len(forest.offset))) is None:
        if worth_saying:
            unit = Option("unit", game.scorer.exact_unit(forest.output))
            reason = f"The {game.subject.unit} of {model.name} is no sum over its leaves"
            _take_general_path(reason, " With ", unit, " they are read exactly from the trees.")
        return None
    if (nodes := sum(len(tree.left) for tree in forest.trees)) > MOST_NODES:
        raise LimitError(
            f"{model.name} has {nodes:,} nodes, and the limit for reading trees is {MOST_NODES:,}. "
            "Pass a function that calls the model, which is then evaluated on masks."
        )
    weights, constant = linear
    features = np.array([_variable(owner[list(columns)]) for columns in forest.sources])
    constant += float(weights @ forest.offset)
    grove = grove_of(forest.trees, weights, constant, features, len(game.names))
    if grove is None and worth_saying:
        _take_general_path(f"The trees of {model.name} read features made of several variables")
    return None if grove is None else ModelTrees(forest, grove, features)


def _variable(owners: Array) -> int:
    """Of a feature's columns: -1 for several, and any will do if none is ever masked."""
    first, *others = set(owners[owners >= 0].tolist()) or {0}
    return -1 if others else int(first)


def _checked_masks(n: int) -> Masks:
    """The full mask, the empty one, and others of every density."""
    rng = np.random.default_rng(0)
    masks = rng.random((_CHECKED, n)) < rng.random((_CHECKED, 1))
    masks[0], masks[1] = True, False
    return masks


def _agree(game: ModelGame, trees: ModelTrees, masks: Masks, features: Floats) -> bool:
    """Whether the trees, on the masks' encoded inputs, give the model's own scores."""
    found, scores = trees.grove.predict(features), game.evaluate(masks).values
    if not trees.misses(found, scores).any():
        return True
    gap = np.abs(found - scores).max()
    _take_general_path(f"The trees of {game.model.name} miss its own scores by up to {gap:.2g}")
    return False


def _take_general_path(reason: str, *remedy: str | Option) -> None:
    notify(Message(f"{reason}, so concepts come from evaluating the model on masks.", *remedy))

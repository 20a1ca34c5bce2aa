"""Marginal masking: v(T) is the mean score over background rows b, of x on T and b elsewhere."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harsanyi._core import lattice
from harsanyi._core.feedback import progress
from harsanyi._core.game import Evaluation, Game, check_memory
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.subject import Subject
from harsanyi._masking.maskers import Masker
from harsanyi._masking.model_game import ModelGame
from harsanyi._masking.tabular.distinct import Donors, Memo, donors_of
from harsanyi._masking.tabular.rows import Rows
from harsanyi._masking.tabular.variables import Variables

_USUAL_ROWS = 100
_HELD = 1 << 16  # scores of single inputs that are held at once


@dataclass(frozen=True, eq=False)
class Sample:
    """The background rows that masked columns take their values from."""

    rows: Rows
    # Those for a method whose cost hardly grows with them: all, unless the user capped them.
    most: Rows
    population: int
    seed: int

    @property
    def text(self) -> str:
        return sample_text(len(self.rows), self.population, self.seed)


def sample_of(background: Rows, samples: int | None, seed: int) -> Sample:
    population, size = len(background), samples or _USUAL_ROWS
    rows = background
    if size < population:
        chosen = np.random.default_rng(seed).choice(population, size, replace=False)
        rows = background.take(np.sort(chosen))
    return Sample(rows, background if samples is None else rows, population, seed)


def sample_text(rows: int, population: int, seed: int) -> str:
    """Completes "masked variables become ..."."""
    if population == 1:
        return "their values in the background's one row"
    if rows == population:
        return f"their values in each of the {rows:,} background rows"
    return f"their values in {rows:,} of the {population:,} background rows (seed {seed})"


@dataclass(frozen=True, eq=False)
class Mixer(Masker):
    """Fills each mask from a row of the pool. The last row is the one that is explained."""

    pool: Rows
    variables: Variables
    donors: Array | int = 0  # one for each mask, or the same for all

    def __call__(self, masks: Masks) -> Any:
        owner = self.variables.owner
        present = masks if len(owner) == masks.shape[1] else masks.take(owner, axis=1)
        return self.pool.mixed(present, np.broadcast_to(self.donors, len(masks)))

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (len(self.variables.columns),)

    def describe(self, subject: Subject) -> Subject:
        return replace(subject, values=self.variables.values(self.pool.cells(-1).tolist()))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MarginalGame(Game):
    single: ModelGame  # scores single inputs
    mixer: Mixer
    sample: Sample
    donors: Donors
    memo: Memo | None = None  # of one job; without it, each evaluation has its own

    def score(self, masks: Masks) -> Evaluation:
        return self._averaged(masks, self._memo())

    def evaluate(self, masks: Masks) -> Evaluation:
        check_memory(self.draws or 1, len(masks))
        return self._averaged(masks, self._memo()) if len(masks) else super().evaluate(masks)

    def live_table(self) -> Evaluation:
        """Row by row: each has dividends only among the variables in which it differs from x."""
        size, memo = 1 << len(self.live), self._memo()
        check_memory(self.draws or 1, size)
        sums, squares = np.zeros((self.draws or 1, size)), np.zeros(size)
        with progress(self.table_cost(), "Evaluating the model", "inputs") as advance:
            for counts, subsets, dividends in self._row_dividends(memo, advance):
                for draw, part in zip(sums, dividends * counts[:, None], strict=True):
                    np.add.at(draw, subsets.ravel(), part.ravel())
                squared = dividends.mean(axis=0) ** 2 * counts[:, None]
                np.add.at(squares, subsets.ravel(), squared.ravel())
        sums /= len(self.sample.rows)
        squares /= len(self.sample.rows)
        squares -= sums.mean(axis=0) ** 2
        error = self._standard_error(squares[1:].max(initial=0.0))
        values = lattice.subset_sums(sums)
        return Evaluation(values if self.draws else values[0], memo.notes, sample_error=error)

    def table_cost(self) -> int:
        return sum(1 << size for size in self.donors.differs.sum(axis=1).tolist())

    @property
    def baseline(self) -> Any:
        return self.sample.rows.batch()

    def draw_range(self, start: int, stop: int) -> Game:
        return self._around(self.single.draw_range(start, stop))

    def replicated(self) -> Game | None:
        twin = self.single.replicated()
        return None if twin is None else self._around(twin)

    def for_one_job(self) -> Game:
        return replace(self, memo=self._memo())

    def _around(self, single: Game) -> Game:
        assert isinstance(single, ModelGame)
        return replace(self, single=single, draws=single.draws, memo=None)

    def _memo(self) -> Memo:
        return self.memo or Memo(self._score_inputs, self.names, self.single.batch, self.draws or 1)

    def _score_inputs(self, masks: Masks, donors: Array) -> Evaluation:
        mixer = replace(self.mixer, donors=self.donors.rows[donors])
        return self.single.using(masker=mixer).score(masks)

    def _averaged(self, masks: Masks, memo: Memo) -> Evaluation:
        """Any masks. The error is that of a value, which is a sum of effects."""
        draws, count = self.draws or 1, self.inputs
        shares = self.donors.counts / len(self.sample.rows)
        values, variance = np.empty((draws, len(masks))), 0.0
        step = max(1, _HELD // (count * draws))
        with progress(len(masks) * count, "Evaluating the model", "inputs") as advance:
            for start in range(0, len(masks), step):
                part = masks[start : start + step]
                scores = memo.scores(self.donors.under(part)).reshape(draws, len(part), count)
                gaps = scores - scores[..., :1]  # so that equal scores have exactly their mean
                values[:, start : start + step] = scores[..., 0] + gaps @ shares
                spread = gaps.mean(axis=0)
                variance = max(variance, (spread**2 @ shares - (spread @ shares) ** 2).max())
                advance(len(part) * count)
        error = self._standard_error(variance)
        return Evaluation(values if self.draws else values[0], memo.notes, sample_error=error)

    def _row_dividends(
        self, memo: Memo, advance: Callable[[int], None]
    ) -> Iterator[tuple[Array, Array, Floats]]:
        """For some rows at a time: their counts, their subsets' codes, and those dividends."""
        for blocks in self.donors.blocks(max(1, _HELD // (self.draws or 1))):
            subsets = [self.donors.subsets(block) for block in blocks]
            scores = memo.scores(self.donors.within(blocks, subsets))
            advance(scores.shape[1])
            ends = np.cumsum([codes.size for codes in subsets])
            for block, codes, end in zip(blocks, subsets, ends, strict=True):
                tables = scores[:, end - codes.size : end].reshape(-1, *codes.shape)
                yield (
                    self.donors.counts[block],
                    codes,
                    lattice.moebius(np.ascontiguousarray(tables)),
                )

    def _standard_error(self, variance: float) -> float:
        return standard_error(variance, len(self.sample.rows), self.sample.population)


def standard_error(variance: float, rows: int, population: int) -> float:
    """Of a mean over k of K rows, drawn without replacement: √(variance (1 - k / K) / (k - 1)).

    `variance` is the mean squared deviation over the k rows. One row says nothing of it.
    """
    if rows == population:
        return 0.0
    if rows == 1:
        return np.nan
    return float(np.sqrt(max(variance, 0.0) * (1 - rows / population) / (rows - 1)))


def marginal_game(single: ModelGame, mixer: Mixer, sample: Sample) -> MarginalGame:
    """`single` is the game of the mixer, which has settled the score and the target."""
    donors = donors_of(mixer.pool, mixer.variables)
    return MarginalGame(
        names=single.names,
        subject=single.subject,
        draws=single.draws,
        inputs=len(donors.rows),
        null=tuple(np.flatnonzero(~donors.differs.any(axis=0)).tolist()),
        single=single,
        mixer=mixer,
        sample=sample,
        donors=donors,
    )

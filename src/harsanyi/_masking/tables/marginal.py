"""Marginal masking: v(T) is the mean score over background rows b, of x on T and b elsewhere.

The model scores each distinct input once. Each value of a variable has a random tag, that of x
being 0, and an input's key is the sum of its values' tags. A tag is a pair of integers, held as a
complex number so that sums are exact and sorting is one call. With 500 variables, two different
inputs share a key with a chance of 2^-86.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from harsanyi._core import lattice
from harsanyi._core.feedback import progress
from harsanyi._core.game import Evaluation, check_memory, in_batches, not_finite
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._masking.tables.reference import Reference
from harsanyi._masking.tables.rows import Rows
from harsanyi._masking.tables.variables import Variables

_HELD = 1 << 16  # scores of single inputs that are worked on at once
_REMEMBERED = 1 << 19  # scores that one job keeps


class MarginalMean:
    """Averages a row's scores over the background rows, for one job.

    `score` evaluates single inputs, given their masks and their rows of the `reference`.
    """

    def __init__(
        self,
        score: Callable[[Masks, Array], Evaluation],
        distinct: "DistinctRows",
        reference: Reference,
        names: tuple[str, ...],
        batch: int,
        draws: int | None,
    ) -> None:
        def of_distinct(masks: Masks, sources: Array) -> Evaluation:
            return score(masks, distinct.rows[sources])

        self._distinct, self._reference, self._draws = distinct, reference, draws
        self._scores = _Scores(of_distinct, names, batch, draws or 1)

    def evaluate(self, masks: Masks) -> Evaluation:
        """Evaluate any masks. The error is that of a value, which is a sum of effects."""
        draws, weights = self._draws or 1, self._distinct.weights
        check_memory(draws, len(masks))
        values, variance = np.empty((draws, len(masks))), 0.0
        step = max(1, _HELD // (len(weights) * draws))
        with progress(len(masks) * len(weights), "Evaluating the model", "inputs") as advance:
            for start in range(0, len(masks), step):
                part = masks[start : start + step]
                scores = self._scores.scores(self._distinct.under(part))
                scores = scores.reshape(draws, len(part), len(weights))
                gaps = scores - scores[..., :1]  # so that equal scores have exactly their mean
                values[:, start : start + step] = scores[..., 0] + gaps @ weights
                spread = gaps.mean(axis=0)
                variance = max(variance, (spread**2 @ weights - (spread @ weights) ** 2).max())
                advance(len(part) * len(weights))
        return self._evaluation(values, variance)

    def live_table(self) -> Evaluation:
        """Evaluate all masks of the live variables. The error is that of an effect.

        It goes row by row, since each has dividends only where it differs from x.
        """
        draws, size = self._draws or 1, 1 << len(self._distinct.live)
        check_memory(draws, size)
        means, squares = np.zeros((draws, size)), np.zeros(size)
        with progress(self._distinct.table_cost, "Evaluating the model", "inputs") as advance:
            for weights, subsets, dividends in self._row_dividends(advance):
                for draw, part in zip(means, dividends * weights[:, None], strict=True):
                    np.add.at(draw, subsets.ravel(), part.ravel())
                squared = dividends.mean(axis=0) ** 2 * weights[:, None]
                np.add.at(squares, subsets.ravel(), squared.ravel())
        variance = (squares - means.mean(axis=0) ** 2)[1:].max(initial=0.0)
        return self._evaluation(lattice.subset_sums(means), variance)

    def _row_dividends(
        self, advance: Callable[[int], None]
    ) -> Iterator[tuple[Floats, Array, Floats]]:
        """For some rows at a time: their weights, their subsets' codes, and those dividends."""
        distinct = self._distinct
        for blocks in distinct.blocks(max(1, _HELD // (self._draws or 1))):
            subsets = [distinct.subsets(block) for block in blocks]
            scores = self._scores.scores(distinct.within(blocks, subsets))
            advance(scores.shape[1])
            ends = np.cumsum([codes.size for codes in subsets])
            for block, codes, end in zip(blocks, subsets, ends, strict=True):
                tables = scores[:, end - codes.size : end].reshape(-1, *codes.shape)
                yield distinct.weights[block], codes, lattice.moebius(np.ascontiguousarray(tables))

    def _evaluation(self, values: Floats, variance: float) -> Evaluation:
        error = self._reference.standard_error(variance)
        return Evaluation(
            values if self._draws else values[0], self._scores.notes, sample_error=error
        )


@dataclass(frozen=True, eq=False)
class _Inputs:
    sources: Array  # each input's background row, among the distinct ones
    masks: Callable[[Array], Masks]  # those of some of the inputs
    shared: Array  # the inputs that may occur twice,
    keys: Array  # and their keys


@dataclass(frozen=True, eq=False)
class DistinctRows:
    """The distinct background rows, as seen from x."""

    rows: Array  # their places in the pool
    weights: Floats  # their shares of the mean
    tags: Array  # (rows, variables)
    alone: Masks  # (rows, variables): no other row has this value, nor has x

    @cached_property
    def differs(self) -> Masks:
        return np.asarray(self.tags != 0)

    @cached_property
    def live(self) -> Array:
        return np.flatnonzero(self.differs.any(axis=0))

    @property
    def table_cost(self) -> int:
        """The most inputs that all masks need."""
        return sum(1 << size for size in self.differs.sum(axis=1).tolist())

    def under(self, masks: Masks) -> _Inputs:
        """Pair each mask with each row."""
        count = len(self.rows)
        keys = (~masks @ self.tags.T).ravel()
        sources = np.tile(np.arange(count), len(masks))
        return _Inputs(sources, lambda some: masks[some // count], np.arange(len(keys)), keys)

    def blocks(self, limit: int) -> Iterator[list[Array]]:
        """Yield lists of blocks, with about `limit` subsets a list.

        A block holds rows that differ from x in the same number of variables.
        """
        sizes = self.differs.sum(axis=1)
        blocks: list[Array] = []
        held = 0
        for size in np.unique(sizes).tolist():
            alike, step = np.flatnonzero(sizes == size), max(1, limit >> size)
            for start in range(0, len(alike), step):
                block = alike[start : start + step]
                if blocks and held + (len(block) << size) > limit:
                    yield blocks
                    blocks, held = [], 0
                blocks.append(block)
                held += len(block) << size
        yield blocks

    def subsets(self, block: Array) -> Array:
        """List each row's sets of the d variables that differ, as codes over the live ones."""
        places = np.nonzero(self.differs[block][:, self.live])[1]
        return _subset_sums((1 << places.reshape(len(block), -1)).astype(np.uint32))

    def within(self, blocks: list[Array], subsets: list[Array]) -> _Inputs:
        """Pair each row of the blocks with each of its subsets."""
        sources = np.concatenate(
            [b.repeat(s.shape[1]) for b, s in zip(blocks, subsets, strict=True)]
        )
        codes = np.concatenate([part.ravel() for part in subsets])
        shared, keys = zip(*(self._shared(block) for block in blocks), strict=True)
        starts = np.cumsum([0] + [part.size for part in subsets[:-1]])
        places = np.concatenate([own + start for own, start in zip(shared, starts, strict=True)])
        return _Inputs(sources, lambda some: self._masks(codes[some]), places, np.concatenate(keys))

    def _shared(self, block: Array) -> tuple[Array, Array]:
        """The subsets that mask no value which their row has alone, and their keys."""
        differs = self.differs[block]
        tags = self.tags[block][differs].reshape(len(block), -1)
        alone = self.alone[block][differs].reshape(tags.shape)
        common = np.flatnonzero(~alone.all(axis=0))
        masked = _subset_sums(1 << common[None])
        places = (np.arange(1, len(block) + 1)[:, None] << tags.shape[1]) - 1 - masked
        possible = _subset_sums(alone[:, common]) == 0
        return places[possible], _subset_sums(tags[:, common])[possible]

    def _masks(self, codes: Array) -> Masks:
        octets = codes.astype("<u4", copy=False).view(np.uint8)
        bits = np.unpackbits(octets, bitorder="little").reshape(-1, 32).view(np.bool_)
        n = self.tags.shape[1]
        if len(self.live) == n:
            return bits[:, :n]
        places = np.zeros(n, np.intp)  # it is all the same what a null variable gets
        places[self.live] = np.arange(len(self.live))
        return bits.take(places, axis=1)


def distinct_rows(pool: Rows, variables: Variables, weights: Floats) -> DistinctRows:
    """Find the distinct background rows of a pool, whose last row is x."""
    codes = np.column_stack([pool.codes(columns) for columns in variables.members])
    codes[:, list(variables.unused)] = 0
    codes = np.where(codes[:-1] == codes[-1], 0, codes[:-1] + 1)
    whole_rows = codes.view(np.dtype((np.void, codes[0].nbytes))).ravel()
    _, rows, places = np.unique(whole_rows, return_index=True, return_inverse=True)
    n, levels = codes.shape[1], len(pool) + 1
    values = codes[rows] + np.arange(n) * levels
    parts = np.random.default_rng(0).integers(1, 2**52 // n, (2, n * levels))
    differs = codes[rows] != 0
    tags = (parts[0, values] + 1j * parts[1, values]) * differs
    alone = differs & (np.bincount(values.ravel())[values] == 1)
    return DistinctRows(rows, np.bincount(places, weights).astype(float), tags, alone)


@dataclass(eq=False)
class _Scores:
    """Scores inputs during one job, and remembers as many as fit."""

    score: Callable[[Masks, Array], Evaluation]  # of masks and their background rows
    names: tuple[str, ...]
    batch: int
    draws: int
    notes: tuple[str, ...] = ()
    keys: Array = field(default_factory=lambda: np.array([np.inf], complex))  # in rising order
    values: Floats = field(init=False)

    def __post_init__(self) -> None:
        self.values = np.zeros((self.draws, 1))

    def scores(self, inputs: _Inputs) -> Floats:
        """Return the scores, of shape (draws, inputs)."""
        keys, firsts, places = np.unique(inputs.keys, return_index=True, return_inverse=True)
        slots = np.searchsorted(self.keys, keys)
        new = self.keys[slots] != keys
        fresh = inputs.shared[firsts[new]]
        needed = np.ones(len(inputs.sources), dtype=bool)
        needed[inputs.shared] = False
        needed[fresh] = True
        scores = self._asked(inputs, np.flatnonzero(needed))
        values = self.values[:, slots]
        values[:, new] = scores[:, fresh]
        scores[:, inputs.shared] = values[:, places]
        if self.values.size < _REMEMBERED:
            self.keys = np.insert(self.keys, slots[new], keys[new])
            self.values = np.insert(self.values, slots[new], values[:, new], axis=1)
        return scores

    def _asked(self, inputs: _Inputs, needed: Array) -> Floats:
        """Room for the scores of all inputs, with those that are `needed` filled in."""
        scores = np.empty((self.draws, len(inputs.sources)))

        def work(start: int, stop: int) -> Evaluation:
            some = needed[start:stop]
            return self.score(inputs.masks(some), inputs.sources[some])

        for start, stop, found in in_batches(work, len(needed), self.batch):
            some = needed[start:stop]
            if not np.isfinite(found.values).all():
                raise not_finite(self.names, found.values, inputs.masks(some))
            scores[:, some] = found.values
            self.notes = tuple(dict.fromkeys(self.notes + found.notes))
        return scores


def _subset_sums(parts: Array) -> Array:
    """(rows, 2^d) from (rows, d): the sum of each subset of a row's parts."""
    sums = np.zeros((len(parts), 1 << parts.shape[1]), parts.dtype)
    for bit in range(parts.shape[1]):
        np.add(sums[:, : 1 << bit], parts[:, bit, None], out=sums[:, 1 << bit : 2 << bit])
    return sums

"""Which inputs of a marginal game are the same, so that the model scores each once.

An input is the row x with some variables from a background row, its donor. Each value of a variable
has a random tag, that of x being 0, and an input's key is the sum of its values' tags. A tag is a
pair of integers, held as a complex number so that sums are exact and sorting is one call. With 500
variables, two different inputs share a key with a chance of 2^-86.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from harsanyi._core.game import Evaluation, not_finite
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._masking.tabular.rows import Rows, value_codes
from harsanyi._masking.tabular.variables import Variables

_REMEMBERED = 1 << 19  # scores


@dataclass(frozen=True, eq=False)
class Inputs:
    donors: Array
    masks: Callable[[Array], Masks]  # those of some of the inputs
    shared: Array  # the inputs that may occur twice,
    keys: Array  # and their keys


@dataclass(frozen=True, eq=False)
class Donors:
    """The distinct background rows, as seen from x."""

    rows: Array  # their places in the pool
    counts: Array  # how often each occurs
    tags: Array  # (donors, variables)
    alone: Masks  # (donors, variables): no other donor has this value, nor has x

    @cached_property
    def differs(self) -> Masks:
        return np.asarray(self.tags != 0)

    @cached_property
    def _live(self) -> Array:
        return np.flatnonzero(self.differs.any(axis=0))

    def under(self, masks: Masks) -> Inputs:
        """Each mask with each donor."""
        count = len(self.rows)
        keys = (~masks @ self.tags.T).ravel()
        donors = np.tile(np.arange(count), len(masks))
        return Inputs(donors, lambda some: masks[some // count], np.arange(len(keys)), keys)

    def blocks(self, limit: int) -> Iterator[list[Array]]:
        """Lists of blocks, with about `limit` subsets a list.

        A block holds donors that differ from x in the same number of variables.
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
        """(donors, 2^d): the sets of the d variables that differ, as codes over the live ones."""
        places = np.nonzero(self.differs[block][:, self._live])[1]
        return _subset_sums((1 << places.reshape(len(block), -1)).astype(np.uint32))

    def within(self, blocks: list[Array], subsets: list[Array]) -> Inputs:
        """Each donor of the blocks with each of its subsets present."""
        donors = np.concatenate(
            [b.repeat(s.shape[1]) for b, s in zip(blocks, subsets, strict=True)]
        )
        codes = np.concatenate([part.ravel() for part in subsets])
        shared, keys = zip(*(self._shared(block) for block in blocks), strict=True)
        starts = np.cumsum([0] + [part.size for part in subsets[:-1]])
        places = np.concatenate([own + start for own, start in zip(shared, starts, strict=True)])
        return Inputs(donors, lambda some: self._masks(codes[some]), places, np.concatenate(keys))

    def _shared(self, block: Array) -> tuple[Array, Array]:
        """The subsets that mask no value which their donor has alone, and their keys."""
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
        if len(self._live) == n:
            return bits[:, :n]
        places = np.zeros(n, np.intp)  # it is all the same what a null variable gets
        places[self._live] = np.arange(len(self._live))
        return bits.take(places, axis=1)


def donors_of(pool: Rows, variables: Variables) -> Donors:
    """The last row of the pool is x."""
    codes = np.column_stack([value_codes(pool, columns) for columns in variables.members])
    codes = np.where(codes[:-1] == codes[-1], 0, codes[:-1] + 1)
    whole_rows = codes.view(np.dtype((np.void, codes[0].nbytes))).ravel()
    _, rows, counts = np.unique(whole_rows, return_index=True, return_counts=True)
    n, levels = codes.shape[1], len(pool) + 1
    values = codes[rows] + np.arange(n) * levels
    parts = np.random.default_rng(0).integers(1, 2**52 // n, (2, n * levels))
    differs = codes[rows] != 0
    tags = (parts[0, values] + 1j * parts[1, values]) * differs
    return Donors(rows, counts, tags, differs & (np.bincount(values.ravel())[values] == 1))


@dataclass(eq=False)
class Memo:
    """Scores inputs during one job, and remembers as many as fit."""

    score: Callable[[Masks, Array], Evaluation]  # of masks and their donors
    names: tuple[str, ...]
    batch: int
    draws: int
    notes: tuple[str, ...] = ()
    keys: Array = field(default_factory=lambda: np.array([np.inf], complex))  # in rising order
    values: Floats = field(init=False)

    def __post_init__(self) -> None:
        self.values = np.zeros((self.draws, 1))

    def scores(self, inputs: Inputs) -> Floats:
        """(draws, inputs)."""
        keys, firsts, places = np.unique(inputs.keys, return_index=True, return_inverse=True)
        slots = np.searchsorted(self.keys, keys)
        new = self.keys[slots] != keys
        fresh = inputs.shared[firsts[new]]
        needed = np.ones(len(inputs.donors), dtype=bool)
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

    def _asked(self, inputs: Inputs, needed: Array) -> Floats:
        """Room for the scores of all inputs, with those that are `needed` filled in."""
        scores = np.empty((self.draws, len(inputs.donors)))
        for start in range(0, len(needed), self.batch):
            some = needed[start : start + self.batch]
            masks = inputs.masks(some)
            found = self.score(masks, inputs.donors[some])
            if not np.isfinite(found.values).all():
                raise not_finite(self.names, found.values, masks)
            scores[:, some] = found.values
            self.notes = tuple(dict.fromkeys(self.notes + found.notes))
        return scores


def _subset_sums(parts: Array) -> Array:
    """(rows, 2^d) from (rows, d): the sum of each subset of a row's parts."""
    sums = np.zeros((len(parts), 1 << parts.shape[1]), parts.dtype)
    for bit in range(parts.shape[1]):
        np.add(sums[:, : 1 << bit], parts[:, bit, None], out=sums[:, 1 << bit : 2 << bit])
    return sums

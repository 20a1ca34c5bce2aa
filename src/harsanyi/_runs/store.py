"""What a run consists of: a manifest and shards, in memory or wherever a subclass keeps them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from harsanyi._core import checks
from harsanyi._core.concepts import Concepts
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.subject import Scalar
from harsanyi._runs.bins import Bins
from harsanyi._runs.blocks import Block, Failure, Shard
from harsanyi._runs.data import Data, IndexForm, digest_of
from harsanyi._solve.summarize import check_options, summarize

if TYPE_CHECKING:  # which keeps numba out of runs that have no trees
    from harsanyi._trees.explainer import TreeExplainer


@dataclass(frozen=True)
class Settings:
    """The options of a run that decide its numbers and its words."""

    budget: int | None
    seed: int
    size: int | None
    r2: float
    keep: str  # beside the dividends: each row's "summary", "all" of its result, or "nothing"
    gates: str
    max_order: int | None
    name: str = ""  # of the output

    def checked(self) -> "Settings":
        """Check the user's options, and return them as plain values."""
        check_options(self.size, self.r2, "fit", self.gates, self.max_order)
        return replace(
            self,
            budget=None if self.budget is None else checks.whole_number("budget", self.budget),
            seed=checks.whole_number("seed", self.seed, 0),
            size=self.size and int(self.size),
            r2=float(self.r2),
            max_order=self.max_order and int(self.max_order),
            name=checks.instance(self.name, str, 'name is a word for the output, as "rentals".'),
        )

    def summary(self, whole: Concepts) -> Concepts:
        """Summarise a row's result."""
        return summarize(
            whole, size=self.size, r2=self.r2, gates=self.gates, max_order=self.max_order
        )


@dataclass(frozen=True, eq=False)
class BackgroundShares:
    """What a review keeps of its background: no row, and no bins if it is the data itself."""

    bins: Mapping[str, Bins]  # for each variable that the model uses,
    shares: Mapping[str, Floats]  # and the share of the background's weight in each bin
    # Each (targets, variables), where the mean Shapley values are not of all rows on both sides:
    shift: Floats | None = None
    shift_se: Floats | None = None


@dataclass(frozen=True)
class Manifest:
    """What a run is of. Two runs are the same if the fields that are compared are."""

    rows: int
    data: str  # the hash of the inputs,
    outcomes: str  # and that of their labels and weights
    settings: Settings
    index: IndexForm | None = None  # of the data, if it is from pandas
    trees: str | None = None  # the hash of the trees that give the rows' results, if any do
    # The calls that are known to share a model, each by a random name. The last wrote this.
    origins: tuple[str, ...] = field(default=(), compare=False)
    sample: int | None = field(default=None, compare=False)  # random rows to explain, if not all
    background: BackgroundShares | None = field(default=None, compare=False)
    failures_share: str = field(default="", compare=False)  # as in "town = 'Bern'"

    @classmethod
    def of(
        cls, data: Data, settings: Settings, trees: Sequence["TreeExplainer"] = ()
    ) -> "Manifest":
        """Describe a run of some data."""
        outcomes = digest_of([data.y, data.weights])[:16]
        name = trees_digest(trees) if trees else None
        return cls(data.count, data.digest(), outcomes, settings, data.index_form(), name)

    def planned(self) -> Array:
        """Return the rows to explain, in rising order."""
        if self.sample is None:
            return np.arange(self.rows)
        return np.sort(shuffled(self.rows, self.settings.seed)[: self.sample])


def shuffled(count: int, seed: int) -> Array:
    """Put rows in a run's random order. Every sample is a start of it, so it holds the smaller."""
    return np.random.default_rng(seed).permutation(count)


def trees_digest(trees: Sequence["TreeExplainer"]) -> str:
    """Hash the trees of each target, with what they keep of the background."""
    return digest_of(explainer.arrays() for explainer in trees)[:16]


class Store(ABC):
    """The shards of a run, by number."""

    path: Path | None = None

    def __init__(self, manifest: Manifest, contents: Sequence[tuple[Array, Array]]) -> None:
        """`contents` has the finished rows and the failed rows of each shard."""
        self.manifest, self.count = manifest, len(contents)
        self.place = np.full(manifest.rows, -1, np.int32)  # each row's shard
        self.done: Masks = np.zeros(manifest.rows, bool)
        for number, (finished, failed) in enumerate(contents):
            self.place[failed[~self.done[failed]]] = number
            self.place[finished], self.done[finished] = number, True

    @abstractmethod
    def shard(self, number: int) -> Shard: ...

    @abstractmethod
    def trees(self) -> Sequence["TreeExplainer"]:
        """Return the trees of each target, in the order of a shard's blocks, or none."""

    def blocks(self) -> Iterator[Block]:
        """Yield the blocks of all shards."""
        for number in range(self.count):
            yield from self.shard(number).blocks

    @cached_property
    def failures(self) -> dict[int, Failure]:
        rows = np.flatnonzero((self.place >= 0) & ~self.done).tolist()
        return {row: self.shard(self.place[row]).failures[row] for row in rows}

    def find(self, row: int, target: Scalar) -> tuple[Block, int]:
        """Find a row's block for a target, or else its first, and the row's place in it.

        It raises the cause if the row failed.
        """
        if self.place[row] < 0:
            how = "Resume the run to finish it."
            if self.manifest.sample is not None:
                how = 'The review took a sample of the rows: repeat it with rows="all".'
            raise LookupError(f"Row {row} is not explained yet. {how}")
        shard = self.shard(self.place[row])
        if not self.done[row]:
            raise shard.failures[row].exception(row)
        blocks = [block for block in shard.blocks if row in block.rows]
        block = next((own for own in blocks if own.subject.target == target), blocks[0])
        return block, int(block.rows.searchsorted(row))


class MemoryStore(Store):
    """A run that lasts as long as its object."""

    def __init__(
        self, manifest: Manifest, shards: Sequence[Shard], trees: Sequence["TreeExplainer"]
    ) -> None:
        self._shards = sorted(shards, key=lambda shard: shard.finished[:1].tolist())
        self._trees = trees
        contents = [(own.finished, np.array([*own.failures], int)) for own in self._shards]
        super().__init__(manifest, contents)

    def shard(self, number: int) -> Shard:
        return self._shards[number]

    def trees(self) -> Sequence["TreeExplainer"]:
        return self._trees

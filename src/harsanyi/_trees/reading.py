"""A grove against a background, which gives any row its result."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from harsanyi._core import cubes
from harsanyi._core.concepts import Concepts
from harsanyi._core.lattice import Floats
from harsanyi._core.subject import Subject
from harsanyi._trees import listing
from harsanyi._trees.grove import Grove
from harsanyi._trees.leaves import Leaves, Paths, leaves_of
from harsanyi._trees.walk import Walk

_BATCHES = 16  # of a sample, whose spread gives its error


@dataclass(frozen=True, eq=False)
class Reading:
    """Field names are keys in stored runs: add fields with defaults, and rename none."""

    reader: Leaves | Walk
    sample: Floats | None = None  # the encoded background, if it is a sample of a larger one

    def result(self, row: Floats, names: tuple[str, ...], subject: Subject) -> Concepts:
        """The exact result of one encoded row."""
        result = listing.result_of_cubes(self.reader.cubes(row), names, subject)
        if not subject.rows:
            return result
        return result.with_fidelity(sample_error=self.sample_error(row, subject.population))

    def sample_error(self, row: Floats, population: int) -> float:
        """The largest standard error of a dividend, from its spread over parts of the sample."""
        if self.sample is None:
            return 0.0
        if (count := len(self.sample)) == 1:
            return np.nan
        parts = listing.comparable([reader.cubes(row) for reader, _ in self._batches])
        sets, places = cubes.distinct(np.vstack([part.present for part in parts]))
        sizes = [size for _, size in self._batches]
        shares = np.repeat(sizes, [len(part.weights) for part in parts]) / count
        effects = np.concatenate([part.weights for part in parts])
        mean, squares = (np.bincount(places, shares * effects**power) for power in (1, 2))
        variance = (squares - mean**2)[sets.any(axis=1)].max(initial=0.0)
        return float(np.sqrt(variance * (1 - count / population) / (len(parts) - 1)))

    @cached_property
    def _batches(self) -> list[tuple[Leaves | Walk, int]]:
        """A reader for each part of the sample, with its number of rows."""
        assert self.sample is not None
        count = min(_BATCHES, len(self.sample))
        parts = [self.sample[first::count] for first in range(count)]
        if isinstance(self.reader, Walk):
            return [(replace(self.reader, background=part), len(part)) for part in parts]
        return [(leaves_of(self.reader.paths, [part]), len(part)) for part in parts]


def reading_of(route: Paths | Grove, background: Iterable[Floats], is_sample: bool) -> Reading:
    """Short paths count the background as it comes, in blocks. A grove without them keeps it."""
    if isinstance(route, Paths) and not is_sample:
        return Reading(leaves_of(route, background))
    rows = np.vstack(list(background))
    reader = leaves_of(route, [rows]) if isinstance(route, Paths) else Walk(route, rows)
    return Reading(reader, rows if is_sample else None)

"""Which interactions a review of trees measures, and their sums over its rows.

All pairs are measured. So are all larger concepts where they are few. Otherwise a beam search on a
sample of rows adds one variable at a time to the strongest concepts, and its leaders are measured.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, pairwise

import numpy as np

from harsanyi._core import cubes
from harsanyi._core.cubes import Bits
from harsanyi._core.lattice import Array, Floats, Positions
from harsanyi._trees.dividends import TermFinder
from harsanyi._trees.flat import Paths
from harsanyi._trees.kernels import Conjunctions, aligned_zeros, compiled, in_threads

# Every concept is measured where the variables or all leaves' concepts are few, and the terms too.
_FEW_VARIABLES, _FEW_CONCEPTS = 14, 8192
_MOST_WORK = 10**10  # terms times rows, which take a second or two
_COLLECTING = 1000  # rows, on which a term costs as much as it does to collect
_LEADERS = 64
_HIGHEST = 8  # the order at which the search ends
_NARROWEST_BEAM, _WIDEST_BEAM = 4, 400
_PAIRS = 512  # in one family
_HELD = 1 << 19  # dividends of one task, which stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Family:
    """Concepts that come with all their subsets, so that v(S) can be added up from their dividends.

    Its lines are first those of the single variables, and then one for each sum of `terms`.
    """

    singles: Array
    terms: Conjunctions
    steps: Array  # (steps, 2): a line, and one to add to it, in the order of a subset sum
    reported: Array  # the lines whose sums are wanted
    sets: Bits  # their concepts

    @property
    def lines(self) -> int:
        return len(self.singles) + len(self.terms.bounds) - 1


@dataclass(frozen=True, eq=False)
class Interactions:
    """The concepts of two or more variables that are measured on every row."""

    families: tuple[Family, ...]
    sets: Bits
    order: int | None  # up to which none is missing; None for every order

    @property
    def seconds_per_row(self) -> float:
        """A guess at the time for a row's sums on one thread."""
        return 1e-9 * sum(0.3 * len(own.terms.weights) + 3 * own.lines for own in self.families)

    def sums(
        self, conditions: Bits, own: Floats, weights: Floats, rounding: float, threads: int | None
    ) -> Floats:
        """Add up, by the weights of some padded rows, seven figures for each of `sets`.

        They are 1 where I(S) is not zero, 1 where it is positive, |I(S)|, I(S) and its square, and
        v(S) - v(∅) and its square. `own` has the rows' own effects, by variable.
        """

        def work(task: tuple[int, slice]) -> Floats:
            family, rows = self.families[task[0]], task[1]
            lines = aligned_zeros(family.lines, len(weights[rows]))
            lines[: len(family.singles)] = own[family.singles, rows]
            family.terms.add_to(lines[len(family.singles) :], conditions, rows.start // 64)
            sums = np.empty((family.lines, 7))
            _sum_lines(lines, family.steps, weights[rows], rounding, sums)
            return np.asarray(sums[family.reported].T)

        tasks = []
        for number, family in enumerate(self.families):
            step = 64 * int(np.clip(_HELD // family.lines // 64, 2, 16))
            tasks += [(number, slice(at, at + step)) for at in range(0, len(weights), step)]
        totals = [np.zeros((7, len(family.sets))) for family in self.families]
        for (number, _), sums in zip(tasks, in_threads(work, tasks, threads), strict=True):
            totals[number] += sums
        return np.hstack([np.zeros((7, 0)), *totals])


def choose_interactions(
    finder: TermFinder,
    sample: Floats,
    weights: Floats,
    rows: int,
    seconds: float,
    threads: int | None,
) -> Interactions:
    """Choose what to measure on so many rows. A search takes `sample`, for about `seconds`."""
    forest = finder.background.forest
    families = list(_pair_families(finder, threads))
    if is_complete := forest.longest <= 2 or _can_list_all(finder, rows):
        larger = _long_paths(forest.paths)
    else:
        padded = np.pad(weights, (0, -len(weights) % 64))
        search = _Search(finder, forest.conditions(sample), padded, seconds, threads)
        larger = search.leaders(families)
    if larger:
        families.append(_family_around(finder, larger))
    sets = np.vstack([cubes.pack_sets([], forest.n), *(family.sets for family in families)])
    return Interactions(tuple(families), sets, None if is_complete else 2)


def _pair_families(finder: TermFinder, threads: int | None) -> Iterator[Family]:
    """Collect all pairs that have any term."""
    n, firsts = finder.background.forest.n, finder.background.forest.used.tolist()
    found = in_threads(lambda j: finder.extensions((j,), np.arange(n) > j), firsts, threads)
    pairs, parts = [], []
    for first, (seconds, terms) in zip(firsts, found, strict=True):
        pairs += [(first, second) for second in seconds.tolist()]
        parts.append(terms)
        if pairs and (len(pairs) >= _PAIRS or first == firsts[-1]):
            singles, members = np.unique(np.ravel(pairs), return_inverse=True)
            lines = len(singles) + np.arange(len(pairs))
            steps = np.column_stack([lines.repeat(2), members])
            sets = cubes.pack_sets(pairs, n)
            yield Family(singles, Conjunctions.joined(parts), steps, lines, sets)
            pairs, parts = [], []


def _can_list_all(finder: TermFinder, rows: int) -> bool:
    forest = finder.background.forest
    lengths = np.minimum(forest.lengths, 64).astype(float)
    terms = np.minimum(3**lengths, finder.background.patterns.sizes * 2**lengths).sum()
    is_narrow = len(forest.used) <= _FEW_VARIABLES
    are_few = is_narrow or (2**lengths).sum() <= _FEW_CONCEPTS
    return bool(are_few and terms * (rows + _COLLECTING) <= _MOST_WORK)


def _long_paths(paths: Paths) -> list[Positions]:
    """List the distinct sets of three or more variables that make up a path."""
    variables, spans = paths.variables.tolist(), pairwise(paths.starts.tolist())
    return list({tuple(sorted(variables[a:b])) for a, b in spans if b - a > 2})


@dataclass(frozen=True, eq=False)
class _Search:
    finder: TermFinder
    conditions: Bits  # of the sample
    weights: Floats
    seconds: float  # by a guess that needs no clock, so that the result is always the same
    threads: int | None

    def leaders(self, pairs: Sequence[Family]) -> list[Positions]:
        """Grow the strongest pairs, until an order past the third has no leader."""
        dividends = (family.terms.values(self.conditions) for family in pairs)
        strengths = np.concatenate([[], *map(self._strengths, dividends)])
        members = np.concatenate([[], *(own.singles[own.steps[:, 1]] for own in pairs)])
        ranks = np.argsort(-strengths, kind="stable")[:_WIDEST_BEAM]
        beam = list(map(tuple, members.reshape(-1, 2)[ranks].astype(int).tolist()))
        leaders: dict[Positions, float] = {}
        for order in range(3, _HIGHEST + 1):
            found = self._grown(beam, self.seconds / 2 ** (order - 2))
            beam = _strongest(found, _WIDEST_BEAM)
            leaders |= {concept: found[concept] for concept in beam}
            if order > 3 and not set(beam).intersection(_strongest(leaders, _LEADERS)):
                break
        return _strongest(leaders, _LEADERS)

    def _grown(self, beam: list[Positions], seconds: float) -> dict[Positions, float]:
        """Measure the concepts that add a variable to as many of the beam as the time allows."""

        def measure(place: int) -> tuple[dict[Positions, float], float]:
            parent, wanted = beam[place], np.ones(self.finder.background.forest.n, dtype=bool)
            others = (set(earlier).difference(parent) for earlier in beam[:place])
            wanted[[other.pop() for other in others if len(other) == 1]] = False
            dividends, steps = self.finder.measured(parent, wanted, self.conditions)
            added = np.flatnonzero(dividends.any(axis=1))
            concepts = (tuple(sorted((*parent, variable))) for variable in added.tolist())
            strengths = self._strengths(dividends[added]).tolist()
            return dict(zip(concepts, strengths, strict=True)), 3e-4 + 8e-8 * steps

        found: dict[Positions, float] = {}
        for start in range(0, len(beam), _NARROWEST_BEAM):
            places = range(len(beam))[start : start + _NARROWEST_BEAM]
            for strengths, cost in in_threads(measure, places, self.threads):
                found |= strengths
                seconds -= cost
            if seconds <= 0:
                break
        return found

    def _strengths(self, dividends: Floats) -> Floats:
        return np.asarray((np.abs(dividends) * self.weights).sum(axis=1))


def _strongest(strengths: dict[Positions, float], count: int) -> list[Positions]:
    return sorted(strengths, key=strengths.__getitem__, reverse=True)[:count]


def _family_around(finder: TermFinder, concepts: Sequence[Positions]) -> Family:
    """Make the family of some concepts and all their subsets, which reports all but the pairs."""
    members: set[Positions] = set()
    level = set(concepts)
    while level:
        members |= level
        smaller = (
            part for own in level if len(own) > 2 for part in combinations(own, len(own) - 1)
        )
        level = set(smaller) - members
    singles = sorted({variable for concept in concepts for variable in concept})
    listed, terms = finder.terms(sorted(members))
    empty = sorted(members.difference(listed))
    terms = terms._replace(bounds=np.pad(terms.bounds, (0, len(empty)), "edge"))
    lines = {own: at for at, own in enumerate([*((j,) for j in singles), *listed, *empty])}
    steps = sorted(
        (variable, lines[own], lines[own[:place] + own[place + 1 :]])
        for own in members
        for place, variable in enumerate(own)
    )
    larger = [own for own in listed if len(own) > 2]
    return Family(
        np.array(singles),
        terms,
        np.array(steps)[:, 1:].copy(),
        np.array([lines[own] for own in larger], np.intp),
        cubes.pack_sets(larger, finder.background.forest.n),
    )


@partial(compiled, fastmath={"reassoc"})
def _sum_lines(lines: Floats, steps: Array, weights: Floats, rounding: float, sums: Floats) -> None:
    """Add up each line's dividends, turn them into v(S) - v(∅), and add up those."""
    for line in range(len(lines)):
        values, present, positive, size, effect, squared = lines[line], 0.0, 0.0, 0.0, 0.0, 0.0
        for row in range(len(weights)):
            value = values[row] if abs(values[row]) > rounding else 0.0
            weight, values[row] = weights[row], value
            present += weight if value != 0 else 0.0
            positive += weight if value > 0 else 0.0
            size += weight * abs(value)
            effect += weight * value
            squared += weight * value * value
        sums[line, 0], sums[line, 1], sums[line, 2] = present, positive, size
        sums[line, 3], sums[line, 4] = effect, squared
    for step in range(len(steps)):
        larger, smaller = lines[steps[step, 0]], lines[steps[step, 1]]
        for row in range(len(weights)):
            larger[row] += smaller[row]
    for line in range(len(lines)):
        values, effect, squared = lines[line], 0.0, 0.0
        for row in range(len(weights)):
            effect += weights[row] * values[row]
            squared += weights[row] * values[row] * values[row]
        sums[line, 5], sums[line, 6] = effect, squared

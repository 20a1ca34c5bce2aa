"""Measuring any model on a table, at a cost that grows with rows times variables.

Own effects, last steps and the dividend of a named concept are exact, from a few masks each.
Shapley values come from walks: each background row turns into the explained one, variable by
variable, in a random order and in its reverse. Which concepts to name is found on a sample of rows.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from harsanyi._core import cubes, lattice
from harsanyi._core.feedback import progress
from harsanyi._core.lattice import Array, Floats, Masks, Positions
from harsanyi._core.subject import Scalar, Subject
from harsanyi._masking.tables.rows import Rows
from harsanyi._masking.tables.table import Table
from harsanyi._runs.blocks import Block, Dividends
from harsanyi._runs.solver import ROUNDING, without_failures

NOT_FINITE = "The model returned NaN or infinity for a mix of this row and a background row."
_FEW = 6  # variables, all of whose masks cost about as much as walks do
_CELLS = 1 << 22  # of the masks that are held at once
# For one call. An array's cells fit the processor's cache; a call with a frame is slow to start.
_ARRAY_CELLS, _FRAME_CELLS, _FEWEST_MIXED = 1 << 16, 1 << 18, 2048
_INPUTS = 1 << 18  # for the rows that are measured at once
_ORDERS, _FEWEST_ORDERS = 2, 24  # for each background row, and for all of them however few
_REPEATED = 0.25  # of the background rows with one order get a second, which shows the error
_CHECKS = 8  # random masks, which test a row's summary
_MOST_PAIRS = 500
_LEADING_PAIRS, _LEADING_TRIPLES = 12, 3  # that are measured in all rows
_TRIPLED = 6  # variables with the most interaction that no pair explains, whose triples are tried
_UNEXPLAINED = 1e-6  # of the largest interaction; what pairs leave below that is rounding
_SAMPLED = (32, 1000)  # the fewest rows in which all pairs are measured, and the most
_SEARCH_SHARE, _SEARCH_INPUTS = 0.12, 1_000_000  # of the other work, or else so many inputs


@dataclass(frozen=True, eq=False)
class Mixer:
    """Scores inputs that mix two rows of a pool, for several targets at once."""

    table: Table
    targets: tuple[Scalar, ...]
    pool: Rows

    @cached_property
    def codes(self) -> Array:
        """(pool, variables): equal where the model cannot tell two rows' values apart."""
        codes = self.table.codes(self.pool)
        codes[:, list(self.table.unused)] = 0
        return codes

    @cached_property
    def whole(self) -> Floats:
        """(targets, pool): the score of each row as it is."""
        return self.table.scores(self.pool, self.targets)

    def scores(self, masks: Masks, chosen: Array, own: Array, other: Array) -> Floats:
        """Score row `own[i]` where `masks[chosen[i]]`, and row `other[i]` elsewhere."""
        cells = _FRAME_CELLS if self.pool.block is None else _ARRAY_CELLS
        step = max(_FEWEST_MIXED, cells // masks.shape[1])
        found = np.empty((len(self.targets), len(own)))
        for part in (slice(start, start + step) for start in range(0, len(own), step)):
            inputs = masks.take(chosen[part], axis=0), own[part], other[part]
            found[:, part] = self.table.mixed_scores(self.pool, *inputs, self.targets)
        return found

    def walks(self, own: Array, other: Array, rng: np.random.Generator) -> Floats:
        """Split each score of `own` less that of `other` among the variables, without bias.

        Each of the (targets, couples, variables) is the mean of a random order and its reverse.
        """
        n = self.codes.shape[1]
        orders = rng.permuted(np.tile(np.arange(n, dtype=np.int16), (len(own), 1)), axis=1)
        both = np.tile(own, 2), np.tile(other, 2), np.vstack([orders, orders[:, ::-1]])
        step = max(1, _CELLS // n**2)
        parts = [
            self._steps(*(part[start : start + step] for part in both))
            for start in range(0, 2 * len(own), step)
        ]
        forward, backward = np.split(np.concatenate(parts, axis=1), 2, axis=1)
        return (forward + backward) / 2

    def _steps(self, own: Array, other: Array, orders: Array) -> Floats:
        """Find what each variable adds in each order. One that changes nothing takes no input."""
        differs = np.take_along_axis(self.codes[own] != self.codes[other], orders, axis=1)
        changes = np.cumsum(differs, axis=1)
        walk, step = np.nonzero(differs & (changes < changes[:, -1:]))
        ranks = np.argsort(orders, axis=1).astype(np.int16)
        masks = ranks[walk] <= step.astype(np.int16)[:, None]
        # The score of each walk after 0, 1, ... changes:
        after = np.zeros((len(self.targets), len(own), orders.shape[1] + 1))
        after[:, np.arange(len(own)), changes[:, -1]] = self.whole[:, own]
        after[:, :, 0] = self.whole[:, other]
        after[:, walk, changes[walk, step]] = self.scores(
            masks, np.arange(len(walk)), own[walk], other[walk]
        )
        path = np.take_along_axis(after, changes[None], axis=2)
        gains = np.diff(path, axis=2, prepend=after[:, :, :1])
        return np.take_along_axis(gains, ranks[None], axis=2)


class _Ends(NamedTuple):
    """The figures of some rows that need no random order. The first axis is the target's."""

    prediction: Floats
    masked: Floats
    own: Floats
    last_steps: Floats
    noise: Floats  # by target, the most that rounding moves a value
    spread: Floats  # by target, the largest variance of an own effect over the background


class _Sample(NamedTuple):
    """The rows in which all concepts that were looked for are measured."""

    rows: Array  # in the data
    concepts: list[Positions]
    dividends: Floats  # (targets, rows, concepts)
    order: int  # up to which no concept is left out that can have a dividend


@dataclass(frozen=True, eq=False)
class Measurer:
    """Gives the blocks of a table's rows, for all targets from the same model calls."""

    table: Table
    subjects: tuple[Subject, ...]  # one a target
    targets: tuple[Scalar, ...]
    budget: int | None
    seed: int
    leaders: list[Positions] = field(default_factory=list)  # measured in all rows
    sample: _Sample | None = None

    @property
    def n(self) -> int:
        return len(self.table.variables.names)

    @property
    def is_exact(self) -> bool:
        """Whether all masks are measured."""
        return self.n <= _FEW and (self.budget is None or self.budget >= 1 << self.n)

    @property
    def inputs(self) -> int:
        """The most model inputs for one row."""
        background = len(self.table.reference.rows)
        if self.is_exact:
            return background << self.n
        masks = 2 * self.n + _CHECKS + _LEADING_PAIRS + _LEADING_TRIPLES
        orders = self._orders.sum() + self._extra_orders
        return int(masks * background + 2 * (self.n - 1) * orders)

    @property
    def rows_at_once(self) -> int:
        return max(1, _INPUTS // self.inputs)

    def sampled_rows(self, rows: int) -> int:
        """Count those of so many rows in which all pairs are measured."""
        allowed = max(_SEARCH_SHARE * rows * self.inputs, _SEARCH_INPUTS)
        return 0 if self.is_exact else min(rows, int(np.clip(allowed / self._search, *_SAMPLED)))

    def total_inputs(self, rows: int) -> int:
        """Count the most model inputs for so many rows."""
        return rows * self.inputs + self.sampled_rows(rows) * self._search

    def needed_share(self, rows: Rows) -> float:
        """Estimate from some rows the share of `inputs` that repeated values do not spare."""
        mixer, k = self._mixer(rows.take(slice(self.rows_at_once))), len(self.table.reference.rows)
        alone = np.eye(self.n, dtype=bool)
        masks = lattice.mask_range(0, 1 << self.n, self.n) if self.is_exact else alone
        needed = self._distinct(mixer, masks)[2].mean()
        differing = (mixer.codes[k:, None] != mixer.codes[:k]).mean()  # which walks must change
        return float(needed if self.is_exact else (needed + 2 * differing) / 3)

    def searched(self, rows: Rows, positions: Array, weights: Floats) -> "Measurer":
        """Measure pairs and likely triples in a sample of rows, and make the strongest leaders."""
        with progress(len(rows) * self._search, "Looking for interactions", "inputs") as advance:
            kept, joint, _ = self._in_sound_rows(rows, [], advance)
            pairs, order = _likely_pairs(_sizes(joint, weights[kept]))
            kept, joint, found = self._in_sound_rows(rows, pairs, advance)
            rows, positions, weights = rows.take(kept), positions[kept], weights[kept]
            rest = joint - found @ _incidence(pairs, self.n)
            rest[np.abs(rest) <= _UNEXPLAINED * np.abs(joint).max()] = 0
            strengths = dict(zip(pairs, _sizes(found, weights), strict=True))
            triples = _with_subsets(_likely_triples(strengths, _sizes(rest, weights)))
            kept, _, more = self._in_sound_rows(rows, triples, advance)
        columns = dict(zip(pairs, found[:, kept].T, strict=True))
        columns |= dict(zip(triples, more.T, strict=True))
        dividends = np.reshape([*columns.values()], (-1, len(kept), len(self.targets))).T
        sample = _Sample(positions[kept], [*columns], dividends, order)
        return replace(self, leaders=_leaders(sample, weights[kept]), sample=sample)

    def _in_sound_rows(
        self, rows: Rows, concepts: list[Positions], advance: Callable[[int], None]
    ) -> tuple[Array, Floats, Floats]:
        """Return the rows that do not fail, each variable's interactions there, and `concepts`."""
        inputs = (2 * self.n + len(concepts)) * len(self.table.reference.rows)

        def measured(part: Array) -> tuple[Array, Floats, Floats]:
            mixer = self._mixer(rows.take(part))
            ends = self._ends(mixer)
            joint, found = _joint(ends), self._dividends(mixer, ends, concepts)
            if not (np.isfinite(joint).all() and np.isfinite(found).all()):
                raise ValueError(NOT_FINITE)
            advance(len(part) * inputs)
            return part, joint, found

        parts, errors = without_failures(measured, len(rows), max(1, _INPUTS // inputs))
        if not parts:
            raise errors[0]
        kept, joint, found = zip(*parts, strict=True)
        return np.concatenate(kept), np.hstack(joint), np.hstack(found)

    def blocks(self, rows: Rows, positions: Array) -> list[Block]:
        """Measure some rows. Those of the sample come in blocks of their own."""
        step = self.rows_at_once
        parts = [slice(start, start + step) for start in range(0, len(rows), step)]
        units = [self._measured(rows.take(part), positions[part]) for part in parts]
        found = {key: np.concatenate([unit[key] for unit in units], axis=1) for key in units[0]}
        spreads, dividends = found.pop("spread").max(axis=1), found.pop("dividends")
        blocks = []
        for place, subject in enumerate(self.subjects):
            block = Block(
                rows=positions,
                names=self.table.variables.names,
                subject=subject,
                dividends=self._listed(self._concepts, dividends[place], 1),
                sample_error=self.table.reference.standard_error(spreads[place]),
                check_masks=None if self.is_exact else self._check_masks,
                **{key: figures[place] for key, figures in found.items()},
            )
            blocks += self._with_sample(block, place)
        return blocks

    def _measured(self, rows: Rows, positions: Array) -> dict[str, Floats]:
        """Measure a few rows at once. Each figure has the shape (targets, rows, ...)."""
        mixer = self._mixer(rows)
        ends = self._ends(mixer)
        dividends = self._dividends(mixer, ends, self._concepts)
        figures = {
            "prediction": ends.prediction,
            "masked": ends.masked,
            "own": ends.own,
            "last_steps": ends.last_steps,
            "dividends": dividends,
            "spread": ends.spread[:, None],
        }
        if self.is_exact:
            holders = _incidence(self._concepts, self.n)
            shares = holders / holders.sum(axis=1, keepdims=True)
            return figures | {"shapley": ends.own + dividends @ shares}
        shapley, se = self._shapley(mixer, positions)
        return figures | {
            "shapley": _beyond(shapley, ends.noise),
            "shapley_se": _beyond(se, ends.noise),
            "checks": self._values(mixer, self._check_masks)[0],
        }

    def _mixer(self, rows: Rows) -> Mixer:
        """Pool the background's rows, and after them `rows`."""
        return Mixer(self.table, self.targets, self.table.reference.rows.stacked(rows))

    def _values(self, mixer: Mixer, masks: Masks) -> tuple[Floats, Floats]:
        """Find v for each mask and row, and the variance of v - v(∅) over the background's rows.

        Both are (targets, rows, masks). Rows that agree on what a mask keeps share their inputs,
        and so do background rows that agree on the rest.
        """
        weights = self.table.reference.weights
        k, (own, other, is_scored) = len(weights), self._distinct(mixer, masks)
        chosen, rows, others = np.nonzero(is_scored)
        scores = np.empty((len(self.targets), *is_scored.shape))
        scores[:, is_scored] = mixer.scores(masks, chosen, k + rows, others)
        if not is_scored.all():
            each = np.arange(len(masks))[:, None, None]
            scores = scores[:, each, own[:, :, None], other[:, None, :]]
        scores -= mixer.whole[:, None, None, :k]
        gains = scores @ weights
        variances = np.square(scores, out=scores) @ weights - gains**2
        values = gains + (mixer.whole[:, :k] @ weights)[:, None, None]
        return values.swapaxes(1, 2), variances.swapaxes(1, 2)

    def _distinct(self, mixer: Mixer, masks: Masks) -> tuple[Array, Array, Masks]:
        """Find under each mask the first row, and background row, that gives the same inputs.

        The third array says which of (masks, rows, background rows) are those firsts.
        """
        k, hashed = (
            len(self.table.reference.rows),
            mixer.codes.astype(np.uint64) * self._multipliers,
        )
        own = _firsts(masks.astype(np.uint64) @ hashed[k:].T)
        other = _firsts((~masks).astype(np.uint64) @ hashed[:k].T)
        is_own, is_other = (side == np.arange(side.shape[1]) for side in (own, other))
        return own, other, is_own[:, :, None] & is_other[:, None, :]

    def _ends(self, mixer: Mixer) -> _Ends:
        """Measure each variable alone, and left out."""
        weights, alone = self.table.reference.weights, np.eye(self.n, dtype=bool)
        background, prediction = np.split(mixer.whole, [len(weights)], axis=1)
        masked = (background @ weights)[:, None] + np.zeros_like(prediction)
        values, variances = self._values(mixer, np.vstack([alone, ~alone]))
        sizes = np.abs(mixer.whole).max(axis=1)
        noise = ROUNDING * np.array(
            [
                max(subject.precision, 2.0**-46) * max(size, subject.magnitude)
                for subject, size in zip(self.subjects, sizes, strict=True)
            ]
        )
        own = _beyond(values[..., : self.n] - masked[..., None], noise)
        last_steps = _beyond(prediction[..., None] - values[..., self.n :], noise)
        spread = variances[..., : self.n].max(axis=(1, 2))
        return _Ends(prediction, masked, own, last_steps, noise, spread)

    def _dividends(self, mixer: Mixer, ends: _Ends, concepts: Sequence[Positions]) -> Floats:
        """Measure concepts that each come after their subsets: (targets, rows, concepts)."""
        holders = _incidence(concepts, self.n)
        values, _ = self._values(mixer, holders > 0)
        dividends = values - ends.masked[..., None] - ends.own @ holders.T
        places = {concept: place for place, concept in enumerate(concepts)}
        for concept, place in places.items():
            if inner := [places[subset] for subset in _subsets(concept)]:
                dividends[..., place] -= dividends[..., inner].sum(axis=-1)
        return _beyond(dividends, ends.noise[:, None, None] * 2 ** (holders.sum(axis=1) / 2))

    def _shapley(self, mixer: Mixer, positions: Array) -> tuple[Floats, Floats]:
        """Estimate Shapley values and their standard errors, as (targets, rows, variables)."""
        weights = self.table.reference.weights
        values, errors = np.empty((2, len(self.targets), len(positions), self.n))
        for place, position in enumerate(positions.tolist()):
            rng, orders = np.random.default_rng([self.seed, position]), self._orders.copy()
            orders[rng.permutation(np.flatnonzero(orders == 1))[: self._extra_orders]] = 2
            other, starts = np.arange(len(weights)).repeat(orders), np.cumsum(orders) - orders
            gains = mixer.walks(np.full(len(other), len(weights) + place), other, rng)
            means = np.add.reduceat(gains, starts, axis=1) / orders[:, None]
            squares = np.add.reduceat((gains - means[:, other]) ** 2, starts, axis=1)
            variances = squares / np.maximum(orders - 1, 1)[:, None]
            if (orders == 1).any():  # those are like the ones that chance gave a second order
                drawn = variances[:, orders > self._orders].mean(axis=1, keepdims=True)
                variances[:, orders == 1] = drawn
            values[:, place] = weights @ means
            errors[:, place] = np.sqrt((weights**2 / orders) @ variances)
        return values, errors

    def _with_sample(self, block: Block, target: int) -> list[Block]:
        """Split a block, and give the rows of the sample all their dividends."""
        if (sample := self.sample) is None:
            return [block]
        sampled = np.isin(block.rows, sample.rows)
        by_row = np.argsort(sample.rows)
        places = by_row[sample.rows[by_row].searchsorted(block.rows[sampled])]
        dividends = self._listed(sample.concepts, sample.dividends[target, places], sample.order)
        parts = replace(block.take(sampled), dividends=dividends), block.take(~sampled)
        return [part for part in parts if len(part.rows)]

    def _listed(self, concepts: Sequence[Positions], matrix: Floats, order: int) -> Dividends:
        sets = cubes.pack_sets(concepts, self.n)
        return Dividends(sets, None if self.is_exact else order, csr_array(matrix))

    @cached_property
    def _concepts(self) -> list[Positions]:
        """The concepts that are measured in every row."""
        return _with_subsets([tuple(range(self.n))]) if self.is_exact else self.leaders

    @cached_property
    def _orders(self) -> Array:
        """For each background row, its number of orders before any is repeated."""
        reference = self.table.reference
        total: float = max(_ORDERS * len(reference.rows), _FEWEST_ORDERS)
        if self.budget is not None:
            total = len(reference.rows) * (self.budget - 2 * self.n) / (2 * max(self.n - 1, 1))
        return np.asarray(np.maximum(reference.weights * total + 1e-9, 1), dtype=int)

    @property
    def _extra_orders(self) -> int:
        return int(np.ceil(_REPEATED * (self._orders == 1).sum()))

    @property
    def _search(self) -> int:
        """The most model inputs that the search takes for each row of its sample."""
        pairs = min(self.n * (self.n - 1) // 2, _MOST_PAIRS)
        return (pairs + 6 * self.n + 16 * _TRIPLED) * len(self.table.reference.rows)

    @cached_property
    def _check_masks(self) -> Masks:
        return np.random.default_rng(self.seed).random((_CHECKS, self.n)) < 0.5

    @cached_property
    def _multipliers(self) -> Array:
        """Odd numbers, which hash a row's codes into one."""
        return np.random.default_rng(0).integers(1 << 63, size=self.n, dtype=np.uint64) * 2 + 1


def _firsts(keys: Array) -> Array:
    """Find for each key the first position in its row that has the same."""
    order = np.argsort(keys, axis=1, kind="stable")
    ordered, starts = np.take_along_axis(keys, order, axis=1), np.zeros_like(order)
    starts[:, 1:] = (ordered[:, 1:] != ordered[:, :-1]) * np.arange(1, keys.shape[1])
    firsts = np.empty_like(order)
    leading = np.take_along_axis(order, np.maximum.accumulate(starts, axis=1), axis=1)
    np.put_along_axis(firsts, order, leading, axis=1)
    return firsts


def _beyond(figures: Floats, noise: Floats) -> Floats:
    """Set to zero what rounding can explain. `noise` has the target as its first axis."""
    limit = noise if noise.ndim > 1 else noise[:, None, None]
    return np.where(np.abs(figures) <= limit, 0.0, figures)


def _joint(ends: _Ends) -> Floats:
    """Find the sum of all interactions that each variable is in."""
    return _beyond(ends.last_steps - ends.own, 2 * ends.noise)


def _sizes(effects: Floats, weights: Floats) -> Floats:
    """Add up |effect| over the rows, and take the largest sum among the targets."""
    return np.asarray((weights @ np.abs(effects)).max(axis=0))


def _incidence(concepts: Sequence[Positions], n: int) -> Floats:
    return cubes.unpack(cubes.pack_sets(concepts, n), n).astype(np.float64)


def _subsets(concept: Positions) -> list[Positions]:
    """List the proper subsets of two or more variables."""
    return [part for size in range(2, len(concept)) for part in combinations(concept, size)]


def _with_subsets(concepts: Iterable[Positions]) -> list[Positions]:
    """List these and their subsets of two or more variables, the low orders first."""
    found = {part for concept in concepts for part in (concept, *_subsets(concept))}
    return sorted((part for part in found if len(part) > 1), key=lambda part: (len(part), part))


def _likely_pairs(joint: Floats) -> tuple[list[Positions], int]:
    """List the pairs of the variables that interact most, and the order that they complete.

    A variable that is in no interaction is in no pair.
    """
    first, second = np.triu_indices(len(joint), 1)
    chances = joint[first] * joint[second]
    count = int(np.count_nonzero(chances))
    chosen = np.sort(lattice.largest(chances, min(count, _MOST_PAIRS)))
    pairs = list(zip(first[chosen].tolist(), second[chosen].tolist(), strict=True))
    return list(pairs), 2 if count <= _MOST_PAIRS else 1


def _likely_triples(pairs: dict[Positions, float], rest: Floats) -> list[Positions]:
    """List the triples that two strong pairs form, and those of the least explained variables."""
    strong = _strongest(pairs, _TRIPLED)
    unions = {tuple(sorted({*first, *second})) for first, second in combinations(strong, 2)}
    grown = [union for union in unions if len(union) == 3 and rest[list(union)].all()]
    least_explained = _strongest({(j,): size for j, size in enumerate(rest)}, _TRIPLED)
    return [*grown, *combinations(sorted(j for (j,) in least_explained), 3)]


def _strongest(sizes: dict[Positions, float], count: int) -> list[Positions]:
    ranked = sorted(sizes, key=sizes.__getitem__, reverse=True)
    return [concept for concept in ranked[:count] if sizes[concept] > 0]


def _leaders(sample: _Sample, weights: Floats) -> list[Positions]:
    """Choose the strongest pairs, and the triples that are as strong as one of them."""
    sizes = dict(zip(sample.concepts, _sizes(sample.dividends, weights), strict=True))
    pairs = _strongest({own: sizes[own] for own in sizes if len(own) == 2}, _LEADING_PAIRS)
    triples = [own for own in _strongest(sizes, _LEADING_PAIRS) if len(own) == 3]
    return _with_subsets([*pairs, *triples[:_LEADING_TRIPLES]])

"""Fit a few concepts by stepwise least squares, exactly through the empty and the full mask.

Everywhere here `gains` are v(T) - v(∅) on the masks, and `total` is v(N) - v(∅).
"""

import itertools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dger

from harsanyi._core.lattice import Array, Floats, Masks, Positions, largest

_PIN = 1e3  # weight of the full mask during the search, against 1 for all others together
_ROUNDING = 1e-12  # share of the squared gains below which an error counts as none
_MAX_JOINT = 200  # sets in a sparse fit, besides single variables
_CANDIDATES = 100  # new sets weighed in a round
_PAIRS_WORK = 5e8  # multiplications that a scan of all triples may take


class Design:
    """Masks, packed by variable so that a set's column costs a few passes over m / 8 bytes."""

    def __init__(self, masks: Masks) -> None:
        self.count, self.n = masks.shape
        self.signs = 2 * masks.astype(np.float32) - 1
        self._present = np.packbits(np.ascontiguousarray(masks.T), axis=1)

    def ands(self, sets: Sequence[Positions]) -> Array:
        """Return (sets, masks): 1 where all of a set is present, else 0."""
        return self._reduced(np.bitwise_and.reduce, sets).astype(np.float32)

    def parities(self, sets: Sequence[Positions]) -> Array:
        """Return (sets, masks): -1 where an odd number of a set is present, else 1."""
        odd = self._reduced(np.bitwise_xor.reduce, sets).view(np.int8)
        return (1 - 2 * odd).astype(np.float32)

    def rebuild(self, sets: Sequence[Positions], effects: Floats) -> Floats:
        """For each mask, add up the effects (..., sets) of the sets that it holds."""
        values = np.zeros((*effects.shape[:-1], self.count))
        for start in range(0, len(sets), 64):
            values += effects[..., start : start + 64] @ self.ands(sets[start : start + 64])
        return values

    def _reduced(self, reduce: Callable[..., Array], sets: Sequence[Positions]) -> Array:
        packed = np.empty((len(sets), self._present.shape[1]), np.uint8)
        orders = np.fromiter(map(len, sets), int, len(sets))
        for order in np.unique(orders):
            rows = np.flatnonzero(orders == order)
            members = np.array([sets[row] for row in rows.tolist()], int)
            packed[rows] = reduce(self._present[members], axis=1)
        return np.unpackbits(packed, axis=1, count=self.count)


def positions(mask: Masks) -> Positions:
    return tuple(np.flatnonzero(mask).tolist())


def parents_of(members: Positions) -> list[Positions]:
    """List the subsets that lack one variable."""
    return [members[:i] + members[i + 1 :] for i in range(len(members))]


def best_children(
    parents: Sequence[Positions], scores: Array, known: Collection[Positions], count: int
) -> list[Positions]:
    """Pick up to `count` new sets parent + variable, by positive score (parents, variables)."""
    children: dict[Positions, None] = {}
    for index in largest(scores.ravel(), 4 * count).tolist():
        row, variable = divmod(index, scores.shape[1])
        if len(children) == count or scores[row, variable] <= 0:
            break
        if (child := tuple(sorted({*parents[row], variable}))) not in known:
            children[child] = None
    return list(children)


def in_order(sets: Collection[Positions]) -> list[Positions]:
    return sorted(sets, key=lambda members: (len(members), members))


@dataclass(frozen=True)
class SparseFit:
    """A few concepts and their effects (draws, sets)."""

    sets: list[Positions]
    effects: Floats
    spread: Floats  # variance of each effect for noise of variance 1

    def __call__(self, masks: Masks) -> Array:
        return self.effects.astype(np.float32) @ Design(masks).ands(self.sets)

    def mean_on(self, masks: Masks) -> Floats:
        """Predict the mean over the draws, in float64."""
        return Design(masks).rebuild(self.sets, self.effects.mean(axis=0))

    def take(self, chosen: Masks) -> "SparseFit":
        sets = [self.sets[row] for row in np.flatnonzero(chosen)]
        return SparseFit(sets, self.effects[:, chosen], self.spread[chosen])


def fit_sparse(masks: Masks, gains: Floats, hints: Sequence[Positions] = ()) -> SparseFit:
    """Fit gains (draws, masks), of which the first two are the ends. `hints` are tried first."""
    design, mean = Design(masks), gains.mean(axis=0)
    sets = _significant(design, mean, mean[1], hints)
    return SparseFit(sets, *_solve(design.ands(sets), gains, gains[:, 1]))


def threshold(count: int, n: int) -> float:
    """Return the z-score that the best of many idle sets reaches on `count` masks."""
    return math.sqrt(2 * math.log(count * n))


def _solve(columns: Array, gains: Floats, total: Floats) -> tuple[Floats, Floats]:
    """Return least-squares effects that add up to `total`, and their variances for unit noise.

    `columns` is (k, m), `gains` (..., m), `total` (...), and the effects are (..., k).
    """
    k, wide = len(columns), columns.astype(np.float64)
    bordered = np.block([[columns @ columns.T, np.ones((k, 1))], [np.ones(k), 0]])
    inverse = np.linalg.inv(bordered)[:k, :k]
    effects = np.multiply.outer(total, np.full(k, 1 / k))
    for _ in range(2):  # the second pass removes the rounding of the first
        effects += (gains - effects @ wide) @ wide.T @ inverse
    return effects, np.maximum(np.diag(inverse), 0)


def _significant(
    design: Design, gains: Floats, total: float, hints: Sequence[Positions] = ()
) -> list[Positions]:
    """Choose sets each of which explains more than the best of many would by chance.

    Where the masks suffice, the search starts from all single variables: a sum of many
    comparable terms has none that stands out alone.
    """
    m, n = design.count, design.n
    chosen: list[Positions] = [(variable,) for variable in range(n)] if m >= n + 8 else []
    limit = len(chosen) + min(_MAX_JOINT, (m - len(chosen)) // 3)
    chosen = _independent(design, chosen, hints)
    limit = max(limit, len(chosen))
    error, thorough = math.inf, False
    for _ in range(30):
        before, room = error, min(limit, 2 * len(chosen) + 16)
        chosen, error = _improve(design, gains, total, chosen, room, thorough)
        stalled = error > 0.98 * before
        if error == 0 or (stalled and (thorough or len(chosen) == limit)):
            break
        thorough = stalled
    return chosen


def _independent(
    design: Design, chosen: list[Positions], hints: Sequence[Positions]
) -> list[Positions]:
    """Add to `chosen` each hint that the masks tell apart from the sets before it."""
    for hint in hints:
        wider = [*chosen, hint]
        if np.linalg.matrix_rank(design.ands(wider).astype(np.float64)) == len(wider):
            chosen = wider
    return chosen


def _improve(
    design: Design,
    gains: Floats,
    total: float,
    chosen: list[Positions],
    size: int,
    thorough: bool,
) -> tuple[list[Positions], float]:
    """Add, drop and swap among `chosen` and its neighbours, keeping 1 to `size` sets.

    A set must pass `threshold` to be kept. Also return the sum of squared errors, as 0 if it is
    only rounding.
    """
    chosen = chosen or [tuple(range(design.n))]
    pool = chosen + _neighbours(design, gains, total, chosen, thorough)
    columns = design.ands(pool)
    table = np.empty((len(pool) + 1,) * 2, order="F")
    table[:-1, :-1] = columns @ columns.T  # counts, which float32 holds exactly
    table[-1, :-1] = table[:-1, -1] = columns @ gains
    table[-1, -1] = gains @ gains
    floor = _ROUNDING * (table[-1, -1] + design.count * total**2)
    full = np.append(np.ones(len(pool)), total)
    table += _PIN * design.count * np.outer(full, full)
    penalty = threshold(design.count, design.n) ** 2
    kept = _stepwise(table, len(chosen), size, penalty, design.count, floor)
    error = float(table[-1, -1])
    return in_order([pool[index] for index in kept]), error if error > floor else 0.0


def _neighbours(
    design: Design, gains: Floats, total: float, chosen: list[Positions], thorough: bool
) -> list[Positions]:
    """List subsets of the chosen sets, and the extensions that the residual favours."""
    n, columns = design.n, design.ands(chosen)
    residual = gains - _solve(columns, gains, np.asarray(total))[0] @ columns
    near = {part for members in chosen if len(members) < n for part in parents_of(members)}
    parents = {(), *chosen, *near}
    if thorough or n <= 64:
        parents |= {(variable,) for variable in range(n)}
    if thorough and n <= 2 * design.count and math.comb(n, 2) * n * design.count <= _PAIRS_WORK:
        parents |= set(itertools.combinations(range(n), 2))  # finds triples with no margin
    ordered = in_order(parents)
    scores = np.vstack(
        [_slopes(design, ordered[i : i + 256], residual) for i in range(0, len(ordered), 256)]
    )
    children = best_children(ordered, scores, set(chosen), _CANDIDATES)
    near |= {part for child in children[:16] if len(child) <= 4 for part in parents_of(child)}
    near |= _shared(design, residual) | _shared(design, -residual)
    return in_order({*children, *near, tuple(range(n))} - {(), *chosen})


def _shared(design: Design, residual: Floats) -> set[Positions]:
    """Find what the masks with the largest residuals have in common, which may be a high order."""
    common = np.logical_and.accumulate(design.signs[largest(residual, 256)] > 0)
    orders, first = np.unique(common.sum(axis=1), return_index=True)
    return {tuple(np.flatnonzero(row).tolist()) for row in common[first[orders <= 16]]}


def _slopes(design: Design, parents: list[Positions], residual: Floats) -> Array:
    """Return the squared error that each further variable explains where a parent is present."""
    columns = design.ands(parents)
    counts = np.maximum(columns.sum(axis=1, keepdims=True), 1)
    columns *= residual.astype(np.float32)
    return np.asarray((columns @ design.signs) ** 2 / counts)


def _stepwise(
    table: Floats, start: int, size: int, penalty: float, count: int, floor: float
) -> list[int]:
    """Select from a table of cross products, the target last, beginning with the first `start`.

    After sweeping on the columns in use, table[j, -1]² / |table[j, j]| is both what adding
    column j would save and what dropping it would cost.
    """
    used, crowded = np.zeros(len(table) - 1, bool), False
    for index in range(start):
        if table[index, index] > 1e-3:
            _sweep(table, used, index)
    for _ in range(3 * max(size, start) + 30):
        pivots = np.abs(np.diag(table)[:-1])
        change = table[:-1, -1] ** 2 / np.where(used | (pivots > 1e-3), pivots, np.inf)
        best = int(np.where(used, -1, change).argmax())
        worst = int(np.where(used, change, np.inf).argmin())
        needed = max(penalty * table[-1, -1] / (count - used.sum()), floor)
        if not used[best] and change[best] > needed and not crowded:
            _sweep(table, used, best)
            if used.sum() > size:
                cost = table[:-1, -1][used] ** 2 / -np.diag(table)[:-1][used]
                _sweep(table, used, worst := int(np.flatnonzero(used)[cost.argmin()]))
                crowded = worst == best
        elif used.sum() > 1 and change[worst] <= needed:
            _sweep(table, used, worst)
            crowded = False
        else:
            break
    return [int(index) for index in np.flatnonzero(used)]


def _sweep(table: Floats, used: Array, index: int) -> None:
    """Take a column into the regression or out of it, in place."""
    column, pivot = table[:, index].copy(), table[index, index]
    dger(-1 / pivot, column, column, a=table, overwrite_a=True)
    table[index] = table[:, index] = column / abs(pivot)
    table[index, index] = -1 / pivot
    used[index] = not used[index]

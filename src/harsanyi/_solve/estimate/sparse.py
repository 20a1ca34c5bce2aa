"""A few concepts by stepwise least squares, exact at the empty and the full mask.

Everywhere here `gains` are v(T) - v(∅) on the sample, and `total` is v(N) - v(∅).
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg.blas import dger

from harsanyi._core.lattice import Array, Floats, Positions, largest
from harsanyi._solve.estimate.terms import Sample, best_children, in_order, parents_of

_PIN = 1e3  # weight of the full mask during the search, against 1 for all others together
_ROUNDING = 1e-12  # share of the squared gains below which an error counts as none
_MAX_JOINT = 200  # sets in a sparse fit, besides single variables
_CANDIDATES = 100  # new sets weighed in a round
_PAIRS_WORK = 5e8  # multiplications that a scan of all triples may take


def solve(columns: Array, gains: Floats, total: Floats) -> tuple[Floats, Floats]:
    """Least-squares effects that add up to `total`, and their variances for unit noise.

    `columns` is (k, m), `gains` (..., m), `total` (...), and the effects are (..., k).
    """
    k, wide = len(columns), columns.astype(np.float64)
    bordered = np.block([[columns @ columns.T, np.ones((k, 1))], [np.ones(k), 0]])
    inverse = np.linalg.inv(bordered)[:k, :k]
    effects = np.multiply.outer(total, np.full(k, 1 / k))
    for _ in range(2):  # the second pass removes the rounding of the first
        effects += (gains - effects @ wide) @ wide.T @ inverse
    return effects, np.maximum(np.diag(inverse), 0)


def significant(
    sample: Sample, gains: Floats, total: float, hints: Sequence[Positions] = ()
) -> list[Positions]:
    """Sets each of which explains more than the best of many would by chance.

    Where the masks suffice, the search starts from all single variables: a sum of many
    comparable terms has none that stands out alone.
    """
    m, n = sample.count, sample.n
    chosen: list[Positions] = [(variable,) for variable in range(n)] if m >= n + 8 else []
    limit = len(chosen) + min(_MAX_JOINT, (m - len(chosen)) // 3)
    chosen = _independent(sample, chosen, hints)
    limit = max(limit, len(chosen))
    error, thorough = math.inf, False
    for _ in range(30):
        before, room = error, min(limit, 2 * len(chosen) + 16)
        chosen, error = improve(sample, gains, total, chosen, room, 2 * math.log(m * n), thorough)
        stalled = error > 0.98 * before
        if error == 0 or (stalled and (thorough or len(chosen) == limit)):
            break
        thorough = stalled
    return chosen


def _independent(
    sample: Sample, chosen: list[Positions], hints: Sequence[Positions]
) -> list[Positions]:
    """`chosen`, and each hint that the masks tell apart from the sets before it."""
    for hint in hints:
        wider = [*chosen, hint]
        if np.linalg.matrix_rank(sample.ands(wider).astype(np.float64)) == len(wider):
            chosen = wider
    return chosen


def improve(
    sample: Sample,
    gains: Floats,
    total: float,
    chosen: list[Positions],
    size: int,
    penalty: float = 0.0,
    thorough: bool = False,
) -> tuple[list[Positions], float]:
    """Add, drop and swap among `chosen` and its neighbours, keeping 1 to `size` sets.

    A set must lower the squared error by `penalty` times its mean to be kept. Also gives the
    sum of squared errors, as 0 if it is only rounding.
    """
    chosen = chosen or [tuple(range(sample.n))]
    pool = chosen + _neighbours(sample, gains, total, chosen, thorough)
    columns = sample.ands(pool)
    table = np.empty((len(pool) + 1,) * 2, order="F")
    table[:-1, :-1] = columns @ columns.T  # counts, which float32 holds exactly
    table[-1, :-1] = table[:-1, -1] = columns @ gains
    table[-1, -1] = gains @ gains
    floor = _ROUNDING * (table[-1, -1] + sample.count * total**2)
    full = np.append(np.ones(len(pool)), total)
    table += _PIN * sample.count * np.outer(full, full)
    kept = _stepwise(table, len(chosen), size, penalty, sample.count, floor)
    error = float(table[-1, -1])
    return in_order([pool[index] for index in kept]), error if error > floor else 0.0


def _neighbours(
    sample: Sample, gains: Floats, total: float, chosen: list[Positions], thorough: bool
) -> list[Positions]:
    """Subsets of the chosen sets, and the extensions by one variable that the residual favours."""
    n, columns = sample.n, sample.ands(chosen)
    residual = gains - solve(columns, gains, np.asarray(total))[0] @ columns
    near = {part for members in chosen if len(members) < n for part in parents_of(members)}
    parents = {(), *chosen, *near}
    if thorough or n <= 64:
        parents |= {(variable,) for variable in range(n)}
    if thorough and math.comb(n, 2) * n * sample.count <= _PAIRS_WORK:
        parents |= set(itertools.combinations(range(n), 2))  # finds triples with no margin
    ordered = in_order(parents)
    scores = np.vstack(
        [_slopes(sample, ordered[i : i + 256], residual) for i in range(0, len(ordered), 256)]
    )
    children = best_children(ordered, scores, set(chosen), _CANDIDATES)
    near |= {part for child in children[:16] if len(child) <= 4 for part in parents_of(child)}
    near |= _shared(sample, residual) | _shared(sample, -residual)
    return in_order({*children, *near, tuple(range(n))} - {(), *chosen})


def _shared(sample: Sample, residual: Floats) -> set[Positions]:
    """What the masks with the largest residuals have in common: this finds high orders at once."""
    common = np.logical_and.accumulate(sample.signs[largest(residual, 256)] > 0)
    orders, first = np.unique(common.sum(axis=1), return_index=True)
    return {tuple(np.flatnonzero(row).tolist()) for row in common[first[orders <= 16]]}


def _slopes(sample: Sample, parents: list[Positions], residual: Floats) -> Array:
    """(parents, n): the squared error that one more variable explains where a parent is present."""
    columns = sample.ands(parents)
    counts = np.maximum(columns.sum(axis=1, keepdims=True), 1)
    columns *= residual.astype(np.float32)
    return np.asarray((columns @ sample.signs) ** 2 / counts)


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

"""A few concepts by stepwise least squares, exact at the empty and the full mask.

Everywhere here `gains` are v(T) - v(∅) on the sample, and `total` is v(N) - v(∅).
"""

import itertools
import math

import numpy as np
from scipy.linalg import null_space, pinvh
from scipy.linalg.blas import dger

from harsanyi._core.lattice import Array, Floats, Positions
from harsanyi._methods.estimate._terms import Sample, best_children, in_order, parents_of

_PIN = 1e3  # weight of the full mask during the search, against 1 for all others together
_ROUNDING = 1e-12  # share of the squared gains below which an error counts as none
_CANDIDATES = 100  # new sets weighed in a round
_PAIRS_WORK = 5e8  # multiplications that a scan of all triples may take


def solve(columns: Array, gains: Floats, total: Floats) -> tuple[Floats, Floats]:
    """Least-squares effects that add up to `total`, and their variances for unit noise.

    `columns` is (k, m), `gains` (..., m), `total` (...), and the effects are (..., k).
    """
    free = null_space(np.ones((1, len(columns))))
    inverse = free @ pinvh(free.T @ (columns @ columns.T) @ free) @ free.T if free.size else None
    effects = np.multiply.outer(total, np.full(len(columns), 1 / len(columns)))
    if inverse is None:
        return effects, np.zeros(1)
    wide = columns.astype(np.float64)
    for _ in range(2):  # the second pass removes the rounding of the first
        effects += (gains - effects @ wide) @ wide.T @ inverse
    return effects, np.maximum(np.diag(inverse), 0)


def significant(sample: Sample, gains: Floats, total: float, limit: int) -> list[Positions]:
    """At most `limit` sets, each of which explains more than the best of many would by chance."""
    penalty = 2 * math.log(sample.count) + 2 * math.log(sample.n)
    chosen: list[Positions] = []
    thorough = False
    for _ in range(40):
        before, room = chosen, min(limit, 2 * len(chosen) + 16)
        chosen = improve(sample, gains, total, chosen, room, penalty, thorough)
        stalled = chosen == before
        if len(before) == limit or (stalled and thorough):
            break
        thorough = stalled
    return chosen


def improve(
    sample: Sample,
    gains: Floats,
    total: float,
    chosen: list[Positions],
    size: int,
    penalty: float = 0.0,
    thorough: bool = False,
) -> list[Positions]:
    """Add, drop and swap among `chosen` and its neighbours, keeping 1 to `size` sets.

    A set must lower the squared error by `penalty` times its mean to be kept.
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
    kept = _stepwise(table, len(chosen), size, penalty / sample.count, floor)
    return in_order([pool[index] for index in kept])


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
    return in_order({*children, *near, tuple(range(n))} - {(), *chosen})


def _slopes(sample: Sample, parents: list[Positions], residual: Floats) -> Array:
    """(parents, n): the squared error that one more variable explains where a parent is present."""
    columns = sample.ands(parents)
    counts = np.maximum(columns.sum(axis=1, keepdims=True), 1)
    columns *= residual.astype(np.float32)
    return np.asarray((columns @ sample.signs) ** 2 / counts)


def _stepwise(table: Floats, start: int, size: int, penalty: float, floor: float) -> list[int]:
    """Select from a table of cross products, the target last, beginning with the first `start`.

    After sweeping on the columns in use, table[j, -1]² / |table[j, j]| is both what adding
    column j would save and what dropping it would cost.
    """
    used = np.zeros(len(table) - 1, bool)
    for index in range(start):
        if table[index, index] > 1e-3:
            _sweep(table, used, index)
    for _ in range(3 * size + 30):
        pivots = np.abs(np.diag(table)[:-1])
        change = table[:-1, -1] ** 2 / np.where(used | (pivots > 1e-3), pivots, np.inf)
        best = int(np.where(used, -1, change).argmax())
        worst = int(np.where(used, change, np.inf).argmin())
        needed = max(penalty * table[-1, -1], floor)
        if used.sum() > 1 and change[worst] <= needed:
            _sweep(table, used, worst)
        elif used[best] or change[best] <= needed:
            break
        else:
            _sweep(table, used, best)
            if used.sum() > size:
                cost = table[:-1, -1][used] ** 2 / -np.diag(table)[:-1][used]
                _sweep(table, used, worst := int(np.flatnonzero(used)[cost.argmin()]))
                if worst == best:
                    break
    return [int(index) for index in np.flatnonzero(used)]


def _sweep(table: Floats, used: Array, index: int) -> None:
    """Take a column into the regression or out of it, in place."""
    column, pivot = table[:, index].copy(), table[index, index]
    dger(-1 / pivot, column, column, a=table, overwrite_a=True)
    table[index] = table[:, index] = column / abs(pivot)
    table[index, index] = -1 / pivot
    used[index] = not used[index]

"""Compute the sparse AND-OR split of Li and Zhang (2023), which is the linear programme

    minimise    Σ |and(S)| + Σ |or(S)|
    subject to  v(T) = v(∅) + Σ_{S ⊆ T} and(S) + Σ_{S meets T} or(S) + q(T)    for every mask T,
                |q(T)| ≤ tolerance |v(N) - v(∅)|,  and  q(∅) = q(N) = 0.

Douglas-Rachford splitting solves it without building its matrix. It shrinks the unknowns and
projects them onto the equations in turn, until the dual programme proves the sum near its least.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from harsanyi._core import lattice
from harsanyi._core.concepts import Concepts, Origin
from harsanyi._core.feedback import warn
from harsanyi._core.fidelity import r_squared
from harsanyi._core.keys import Term
from harsanyi._core.lattice import Floats
from harsanyi._core.terms import Sparse
from harsanyi._solve import orders

MAX_VARIABLES = 14

_STEP = 0.05  # how far an effect shrinks at once, in standard deviations of v
_SLACK_WEIGHT = 10.0  # how much more freely a projection moves q than an effect
_RELAXATION = 1.8
_ROUNDS, _STEPS_A_ROUND = 200, 50


@dataclass(frozen=True)
class Split:
    """Effects by bit mask. A single variable's effect is among the ANDs, and ∅ has none."""

    ands: Floats
    ors: Floats
    converged: bool = False

    def values(self) -> Floats:
        """For each mask, add up the effects that it switches on."""
        switched_off = lattice.subset_sums(self.ors.copy())[::-1]
        any_present: Floats = self.ors.sum() - switched_off
        return lattice.subset_sums(self.ands.copy()) + any_present


def split_of(source: Concepts, tolerance: float, rounds: int = _ROUNDS) -> Concepts:
    """Split an exact result into fitted concepts with their true R²."""
    n, table = len(source.names), source.terms.table
    split = solve(table, tolerance, rounds)
    effects = np.concatenate([split.ands, split.ors])
    rows = lattice.largest(np.abs(effects), int(np.count_nonzero(effects))).tolist()
    chosen = [Term(lattice.to_positions(row % len(table)), row >= len(table)) for row in rows]
    terms = Sparse.of(n, chosen, np.append(table[0], effects[rows]))
    error = float(np.mean((table - table[0] - split.values()) ** 2))
    result = replace(
        source,
        kind="fitted",
        terms=terms,
        fidelity=replace(source.fidelity, r2=r_squared(error, source.fidelity.variance)),
        origin=Origin(source.terms.shapley_values(), orders.profile(source), table),
    )
    if split.converged:
        return result
    note = "The split stopped short of its optimum. Its R² is true; a larger tolerance is easier."
    warn(note)
    return result.with_note(note)


def solve(values: Floats, tolerance: float, rounds: int = _ROUNDS) -> Split:
    """Split a table of 2^n values, in at most so many rounds."""
    gains = values - values[0]
    scale = float(gains.std()) or 1.0
    programme = _Programme(gains / scale, tolerance)
    state = np.zeros((3, len(values)))
    for _ in range(rounds):
        for _ in range(_STEPS_A_ROUND):
            point = programme.shrink(state)
            projected, multipliers = programme.project(2 * point - state)
            state += _RELAXATION * (projected - point)
        effects = programme.effects(point)
        if converged := programme.accepts(Split(*effects), multipliers):
            break
    return Split(scale * effects[0], scale * effects[1], converged)


class _Programme:
    """A point has three rows: the AND effects, the OR effects and q.

    An OR is 1 less an AND of absences. Those 1s are gathered in the AND effect of ∅, which is free.
    """

    def __init__(self, values: Floats, tolerance: float) -> None:
        n = lattice.width(values)
        self._values = values
        self._slack = np.full(len(values), tolerance * abs(values[-1]))
        self._slack[[0, -1]] = 0
        self._accuracy = float(np.clip(tolerance / 10, 1e-4, 4e-3))
        sizes = lattice.orders(n)
        self._steps = np.stack([np.where(sizes > 0, _STEP, 0), np.where(sizes > 1, _STEP, np.inf)])
        self._normal_equations = _normal_equations(n)

    def shrink(self, point: Floats) -> Floats:
        """Move each effect a step towards 0, and q into its bounds."""
        effects, q = point[:2], point[2]
        shrunk = effects - effects.clip(-self._steps, self._steps)
        return np.vstack([shrunk, q.clip(-self._slack, self._slack)])

    def project(self, point: Floats) -> tuple[Floats, Floats]:
        """Return the nearest point that solves the equations, and their Lagrange multipliers."""
        present, absent = lattice.subset_sums(point[:2].copy())
        missing = self._values - present + absent[::-1] - point[2]
        multipliers = self._normal_equations.solve(missing)
        moves = lattice.superset_sums(np.stack([multipliers, -multipliers[::-1]]))
        return point + np.vstack([moves, _SLACK_WEIGHT * multipliers]), multipliers

    def effects(self, point: Floats) -> Floats:
        """Return a point's effects. The strongest takes what they lack of the prediction."""
        effects = point[:2].copy()
        effects[0, 0] = 0
        if effects.any():
            effects.flat[np.abs(effects).argmax()] += self._values[-1] - effects.sum()
        return effects

    def accepts(self, split: Split, multipliers: Floats) -> bool:
        """Tell whether the split keeps the bounds and has the least sum, up to the accuracy."""
        excess = np.max(np.abs(self._values - split.values()) - self._slack)
        total = np.abs(split.ands).sum() + np.abs(split.ors).sum()
        least = self._lower_bound(multipliers)
        return bool(excess <= self._accuracy and total <= (1 + self._accuracy) * least)

    def _lower_bound(self, y: Floats) -> float:
        """Bound the least sum by (y·v - |y|·slack) / max over concepts of |y·indicator|."""
        ands, absences = lattice.superset_sums(np.stack([y, y[::-1]]))
        steepest = max(np.abs(ands[1:]).max(), np.abs(y.sum() - absences).max())
        gain = y @ self._values - np.abs(y) @ self._slack
        return float(gain / steepest) if gain > 0 else 0.0


class _NormalEquations:
    """Solves (A + B + weight I) y = r, where r is what a point lacks of the values.

    A counts the ANDs that two masks both switch on, and B the ORs that both leave off. Each is a
    Kronecker product over the variables, so the table is read as a matrix with half of them on each
    axis. In the bases of `_blocks` the system is sparse, and so are its LU factors.
    """

    def __init__(self, n: int) -> None:
        self._rows, row_ands, row_ors = _blocks(n // 2)
        self._columns, column_ands, column_ors = _blocks(n - n // 2)
        ands = sparse.kron(row_ands, column_ands, format="csc")
        ors = sparse.kron(row_ors, column_ors, format="csc")
        self._factors = splu(ands + ors + _SLACK_WEIGHT * sparse.eye_array(1 << n, format="csc"))

    def solve(self, table: Floats) -> Floats:
        turned = self._rows.T @ table.reshape(len(self._rows), -1) @ self._columns
        solved: Floats = self._factors.solve(turned.ravel()).reshape(turned.shape)
        return (self._rows @ solved @ self._columns.T).ravel()


_normal_equations = lru_cache(maxsize=2)(_NormalEquations)


def _blocks(n: int) -> tuple[Floats, Any, Any]:
    """Find an orthogonal basis in which A and B have blocks of at most n + 1 rows; turn both.

    Swapping two variables changes neither matrix, so both keep each eigenspace of any weighted sum
    of swaps. Irregular weights make those spaces as small as they can be.
    """
    identity = np.eye(1 << n).reshape(-1, *[2] * n)
    swaps = np.zeros(identity.shape)
    for first, second in combinations(range(1, n + 1), 2):
        weight = np.sqrt(np.pi + first + n * second**2)
        swaps += weight * identity.swapaxes(first, second)
    basis = np.linalg.eigh(swaps.reshape(1 << n, -1)).eigenvectors

    def turned(one_variable: list[list[int]]) -> Any:
        counts: Any = np.ones((1, 1))
        for _ in range(n):
            counts = np.kron(counts, one_variable)
        matrix = basis.T @ counts @ basis
        return sparse.csr_array(np.where(np.abs(matrix) > 1e-8, matrix, 0))

    return basis, turned([[1, 1], [1, 2]]), turned([[2, 1], [1, 1]])

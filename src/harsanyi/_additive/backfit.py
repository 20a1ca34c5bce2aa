"""Tables fitted in turn to what the others leave, each on a grid of its own."""

import copy
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from harsanyi._additive.bins import Bins, Ranges, coarse_groups
from harsanyi._additive.partition import edge_prices, partition
from harsanyi._core.lattice import Array, Floats, Positions

# For each of a table's variables, the group of each bin. A last entry is for unknown values, which
# have a last group to themselves.
Grid = tuple[Array, ...]

_MOST_GROUPS = {1: 40, 2: 24, 3: 12}  # along one axis, by order
_OWN_CELL = 3.0  # the price of a range in a variable's own table, which has every edge
_SHRINKAGE = {1: 0.1, 2: 2.0, 3: 3.0}  # in rows


def explained(mass: Array, sums: Array, order: int) -> float:
    """Return the sum of squares that cells explain, from their weights and their weighted sums."""
    return float((sums**2 / (mass + _SHRINKAGE[order])).sum())


def shape_of(grid: Grid) -> tuple[int, ...]:
    """Return the number of groups along each axis, without those of unknown values."""
    return tuple(int(groups[-1]) for groups in grid)


class Fitted(NamedTuple):
    """One table while it is fitted."""

    grid: Grid
    cells: Array  # of each row
    members: sparse.csr_array  # (cells, rows): the weight of each row, in its cell
    mass: Array  # of each cell
    values: Floats  # (outputs, cells)


class Backfit:
    """An intercept and tables that approach a target of shape (outputs, rows).

    Rows of weight 0 have no say, and their residuals are held-out errors. Weights count rows,
    and `rows` is the number of real ones.
    """

    def __init__(
        self,
        bins: Sequence[Bins],
        codes: Sequence[Array],
        target: Floats,
        weights: Floats,
        rows: float,
    ) -> None:
        self.bins, self.weights, self.target, self.rows = bins, weights, target, rows
        self.codes = [column % (each.size + 1) for column, each in zip(codes, bins, strict=True)]
        self.intercept = target @ weights / weights.sum()
        self.residual = target - self.intercept[:, None]
        self.tables: dict[Positions, Fitted] = {}
        self._prices = [edge_prices(each) for each in bins]

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.tables = dict(self.tables)
        return twin

    def restarted(self) -> Self:
        """Return a fit of the intercept alone."""
        twin = copy.copy(self)
        twin.tables, twin.intercept = {}, self.target @ self.weights / self.weights.sum()
        twin.residual = self.target - twin.intercept[:, None]
        return twin

    def reweighted(self, weights: Floats) -> Self:
        """Return the same tables under other weights, to which sweeps will then fit them."""
        twin = copy.copy(self)
        twin.weights = weights
        twin.tables = {
            concept: twin.empty(table.grid, table.cells)._replace(values=table.values)
            for concept, table in self.tables.items()
        }
        return twin

    @property
    def misses(self) -> Floats:
        """Each row's squared error."""
        return np.asarray((self.residual**2).sum(axis=0))

    @property
    def noise(self) -> float:
        """The mean squared error of the rows that count."""
        return float(self.misses @ self.weights / self.weights.sum())

    def put(self, concept: Positions, grid: Grid) -> None:
        """Fit the concept's table on this grid, in place of any that it had."""
        old = self.tables.get(concept)
        if old is None or not all(map(np.array_equal, old.grid, grid)):
            self.residual = self._partial(concept)
            self.tables[concept] = self.empty(grid, self.cells(concept, grid))
        self.sweep([concept])

    def empty(self, grid: Grid, cells: Array) -> Fitted:
        """Return a table of zeros. Its rows are sorted by cell, which makes their sums quick."""
        size, rows = math.prod(side + 1 for side in shape_of(grid)), len(cells)
        by_row = sparse.csc_array((self.weights, cells, np.arange(rows + 1)), (size, rows))
        members = by_row.tocsr()
        return Fitted(grid, cells, members, members.sum(axis=1), np.zeros((len(self.target), size)))

    def sweep(self, concepts: Iterable[Positions] | None = None) -> None:
        """Refit the values of some tables in turn, or of all."""
        self.residual = self.residual.copy()  # which copies of this fit share
        for concept in list(self.tables if concepts is None else concepts):
            table, shrinkage = self.tables[concept], _SHRINKAGE[len(concept)]
            sums = np.array([table.members @ row for row in self.residual])
            change = (sums - shrinkage * table.values) / (table.mass + shrinkage)
            for row, own in zip(self.residual, change, strict=True):
                row -= own.take(table.cells)
            self.tables[concept] = table._replace(values=table.values + change)

    def converge(self, tolerance: float) -> None:
        """Sweep until the error falls by less than this share."""
        noise = self.noise
        for _ in range(50):
            self.sweep()
            before, noise = noise, self.noise
            if before - noise <= tolerance * before:
                return

    def cells(self, concept: Positions, grid: Grid) -> Array:
        cells, stride = np.zeros(len(self.weights), np.intp), 1
        for variable, groups in zip(concept[::-1], grid[::-1], strict=True):
            cells += (groups * stride).take(self.codes[variable])
            stride *= groups[-1] + 1
        return cells

    def coarse(self, variable: int, most: int) -> Array:
        """Return about `most` groups of a variable's bins, as one axis of a grid."""
        codes, size = self.codes[variable], self.bins[variable].size
        mass = np.bincount(codes, self.weights, size + 1)[:size]
        means = self._sums(codes, self.target, size + 1)[0, :size] / (mass + 1e-12)
        return _as_axis(coarse_groups(self.bins[variable], mass, means.round(9), most))

    def gain(self, concept: Positions, grid: Grid) -> float:
        """Return the sum of squares that a new table would explain."""
        cells = self.cells(concept, grid)
        mass = np.bincount(cells, self.weights)
        return explained(mass, self._sums(cells, self.residual, len(mass)), len(concept))

    def improved(self, concept: Positions, grid: Grid, price: float) -> Grid:
        """Choose the groups along each axis in turn, where a cell must explain `price`."""
        partial, axes = self._partial(concept), list(grid)
        for axis, variable in enumerate(concept):
            bins, others = self.bins[variable], (*axes[:axis], *axes[axis + 1 :])
            across = self.cells(concept[:axis] + concept[axis + 1 :], others)
            shape = (bins.size + 1, math.prod(side + 1 for side in shape_of(others)))
            cells = self.codes[variable] * shape[1] + across
            mass = np.bincount(cells, self.weights, math.prod(shape)).reshape(shape)[:-1]
            sums = self._sums(cells, partial, math.prod(shape)).reshape(-1, *shape)[:, :-1]
            prices = self._prices[variable] * math.prod(shape_of(others))
            if isinstance(bins, Ranges):
                is_new = np.diff(self.shared(variable, without=concept)[:-1], prepend=0) == 0
                if others:
                    prices += _OWN_CELL * is_new
                else:
                    prices *= _OWN_CELL * is_new
            prices, order = price * prices, len(concept)
            groups = partition(bins, mass, sums, _SHRINKAGE[order], prices, _MOST_GROUPS[order])
            axes[axis] = _as_axis(groups)
        return tuple(axes)

    def shared(self, variable: int, *more: Array, without: Positions = ()) -> Array:
        """Return the coarsest axis that has the edges of all the variable's interactions."""
        axes = [
            table.grid[concept.index(variable)]
            for concept, table in self.tables.items()
            if len(concept) > 1 and variable in concept and concept != without
        ]
        bins = self.bins[variable]
        shared = np.maximum(np.arange(bins.size + 1) - (bins.ordered or bins.size) + 1, 0)
        for groups in (*more, *axes):
            shared = np.unique(shared * len(groups) + groups, return_inverse=True)[1]
        return shared

    def _partial(self, concept: Positions) -> Floats:
        if (table := self.tables.get(concept)) is None:
            return np.asarray(self.residual)
        return np.asarray(self.residual + table.values.take(table.cells, axis=1))

    def _sums(self, cells: Array, values: Floats, size: int) -> Floats:
        return np.array([np.bincount(cells, self.weights * row, size) for row in values])


def _as_axis(groups: Array) -> Array:
    return np.append(groups, groups.max() + 1)

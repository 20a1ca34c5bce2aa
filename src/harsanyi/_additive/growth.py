"""The choice of a scorecard's tables: which interactions it has, and on which grids."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, product

import numpy as np

from harsanyi._additive.backfit import Backfit, Grid, explained, shape_of
from harsanyi._core.lattice import Array, Floats, Positions

_CHANCE = 2.0  # times the noise, which a cell must explain
_PER_REAL_ROW = 0.15  # of a real row's share of the error, for an interaction's cell
_WORTH = 1.5e-6  # of the variance, which a cell must explain
_SCREENED = 60  # variables, among which pairs are sought
_SHORTLIST = 24  # candidates, which are screened again at each step
_RENEWED = 5  # steps, after which all are
_TRIED = 3  # candidates, which get a grid at each step
_PATIENCE = 2  # interactions in a row that may fail to earn their place
_SIDES = {2: (4, 16), 3: (3, 6)}  # of the grids that screen, by order


def cell_price(fit: Backfit, order: int) -> float:
    """Return the sum of squares that a cell must explain: more than chance, and worth reading.

    Few real rows keep the model's own effects in detail, but only coarse interactions.
    """
    spread = ((fit.target - fit.intercept[:, None]) ** 2).sum(axis=0) @ fit.weights
    by_real_row = _PER_REAL_ROW * float(fit.weights.sum()) / fit.rows * (order > 1)
    return max(max(_CHANCE, by_real_row) * fit.noise, _WORTH * float(spread), 1e-300)


def fit_additive(fit: Backfit) -> None:
    """Give each variable a table of its own."""
    for variable in range(len(fit.bins)):
        fit.put((variable,), (fit.coarse(variable, 12),))
    fit.converge(0.01)
    regrid(fit)


def regrid(fit: Backfit, markup: float = 1.0) -> None:
    """Choose every table's grid anew. An interaction keeps its grid rather than vanish."""
    own, joint = (markup * cell_price(fit, order) for order in (1, 2))
    for concept in sorted(fit.tables, key=len, reverse=True):
        grid = fit.improved(concept, fit.tables[concept].grid, own if len(concept) == 1 else joint)
        if len(concept) == 1:
            fit.put(concept, (fit.shared(concept[0], grid[0]),))
        elif min(shape_of(grid)) > 1:
            fit.put(concept, grid)


def add_interactions(
    fit: Backfit, most: int, max_order: int, earns: Callable[[Floats], bool] | None
) -> Backfit:
    """Add up to `most` interactions, the best first.

    `earns` judges one by the fall of each row's squared error. Without it, all are taken.
    """
    screen, refused = _Screen(fit, max_order), 0
    while len(fit.tables) < len(fit.bins) + most and refused < _PATIENCE:
        price = cell_price(fit, 2)
        grids = {
            concept: screen.grid(fit, concept, price) for concept in screen.leaders(fit, _TRIED)
        }
        net = {
            concept: fit.gain(concept, grid) - price * math.prod(shape_of(grid))
            for concept, grid in grids.items()
            if min(shape_of(grid)) > 1
        }
        if not net:
            screen.taken.update(grids)
            refused += 1
            continue
        best = max(net, key=net.__getitem__)
        screen.taken.add(best)
        if earns is not None and not earns(_falls(fit, best, grids[best])):
            refused += 1
            continue
        fit, refused = fit.copy(), 0
        fit.put(best, grids[best])
        fit.sweep()
        fit.sweep()
    return fit


def _falls(fit: Backfit, concept: Positions, grid: Grid) -> Floats:
    """Return each row's fall in squared error, beyond what the same edges give the own tables."""
    trial = fit.copy()
    for variable, axis in zip(concept, grid, strict=True):
        own = trial.tables[variable,].grid[0]
        trial.put((variable,), (trial.shared(variable, own, axis),))
    without = trial.copy()
    trial.put(concept, grid)
    for each in (without, trial):
        each.sweep()  # both alike, since a sweep alone lowers the error
    return without.misses - trial.misses


def leading_pairs(fit: Backfit, count: int) -> Iterator[tuple[Positions, Backfit]]:
    """Yield the most promising pairs, each with the fit that has it as its only new table."""
    screen, price = _Screen(fit, 2), cell_price(fit, 2)
    for pair in screen.leaders(fit, count):
        grid = screen.grid(fit, pair, price)
        if min(shape_of(grid)) > 1:
            larger = fit.copy()
            larger.put(pair, grid)
            yield pair, larger


def settle(fit: Backfit, most_cells: int) -> None:
    """Revise all grids now that the tables are known, at a price that keeps to `most_cells`."""
    markup = 1.0
    for revision in range(40):
        fit.converge(0.003)
        regrid(fit, markup)
        excess = count_cells(fit) / most_cells
        if excess <= 1 and revision:
            return
        markup *= max(excess**2, 1.1) if excess > 1 else 1.0


def count_cells(fit: Backfit) -> int:
    sizes = (math.prod(shape_of(table.grid)) for table in fit.tables.values())
    return sum(size for size in sizes if size > 1)


def refit_in_order(fit: Backfit) -> Iterator[tuple[Positions, Backfit]]:
    """Refit the same grids from nothing, and yield the fit of the intercept and after each table.

    The variables' own tables come first, the largest effect first.
    """
    own = [c for c, table in fit.tables.items() if shape_of(table.grid) > (1,) and len(c) == 1]
    own.sort(key=lambda concept: -_variance(fit, concept))
    order, nested = own + [c for c in fit.tables if len(c) > 1], fit.restarted()
    yield (), nested.copy()
    for count, concept in enumerate(order, 1):
        nested.tables[concept] = fit.tables[concept]._replace(values=0 * fit.tables[concept].values)
        nested.sweep([concept])
        if count < len(own):
            nested.sweep(order[max(count - 12, 0) : count])
        else:
            nested.converge(2e-4 if count in (len(own), len(order)) else 5e-3)
        yield concept, nested.copy()


def _variance(fit: Backfit, concept: Positions) -> float:
    table = fit.tables[concept]
    shares = table.mass / table.mass.sum()
    return float((table.values**2 @ shares - (table.values @ shares) ** 2).sum())


# The weight in each cell of a candidate's fine grid, and the cell of its coarse grid that holds it.
_Layout = tuple[Array, Array]


class _Screen:
    """Ranks candidate interactions by what fixed, coarse grids explain beyond chance."""

    def __init__(self, fit: Backfit, max_order: int) -> None:
        self.taken: set[Positions] = set()
        self._max_order, self._steps = max_order, 0
        self._variables = range(min(len(fit.bins), _SCREENED))
        sides = [side for order in range(2, max_order + 1) for side in _SIDES[order]]
        self._axes = {(j, side): fit.coarse(j, side) for j in self._variables for side in sides}
        self._rows = np.flatnonzero(fit.weights)
        self._weights, self._layouts = fit.weights[self._rows], dict[Positions, _Layout]()
        self._codes = {
            (j, order): self._axes[j, _SIDES[order][1]][fit.codes[j][self._rows]].astype(np.int16)
            for j, order in product(self._variables, range(2, max_order + 1))
        }
        self._grids: dict[Positions, Grid] = {}
        self._shortlist: Sequence[Positions] = ()

    def leaders(self, fit: Backfit, count: int) -> Sequence[Positions]:
        renew = self._steps % _RENEWED == 0 or self._max_order > 2
        self._steps += 1
        noise, weighted = fit.noise, fit.residual[:, self._rows] * self._weights
        candidates = [
            c for c in (self._all(fit) if renew else self._shortlist) if c not in self.taken
        ]
        candidates.sort(key=lambda concept: -self._promise(concept, weighted, noise))
        self._shortlist = candidates[:_SHORTLIST]
        return candidates[:count]

    def grid(self, fit: Backfit, concept: Positions, price: float) -> Grid:
        """Find a candidate's grid, starting from the one that it last had."""
        start = self._grids.get(concept)
        if start is None:
            coarse = tuple(self._axes[j, _SIDES[len(concept)][0]] for j in concept)
            start = fit.improved(concept, coarse, price / 4)
        self._grids[concept] = fit.improved(concept, start, price)
        return self._grids[concept]

    def _all(self, fit: Backfit) -> list[Positions]:
        """Every pair, and the triples of the leading variables or around a chosen pair."""
        if self._max_order < 2:
            return []
        candidates: set[Positions] = set(combinations(self._variables, 2))
        if self._max_order > 2:
            candidates.update(combinations(self._variables[:10], 3))
            for pair in (concept for concept in fit.tables if len(concept) == 2):
                others = (j for j in self._variables[:20] if j not in pair)
                candidates.update(tuple(sorted((*pair, j))) for j in others)
        return sorted(candidates)

    def _promise(self, concept: Positions, weighted: Floats, noise: float) -> float:
        order = len(concept)
        cells = self._codes[concept[0], order]
        for variable in concept[1:]:
            cells = cells * (_SIDES[order][1] + 2) + self._codes[variable, order]
        if concept not in self._layouts:
            self._layouts[concept] = self._layout(concept, cells)
        mass, coarse = self._layouts[concept]
        fine = np.array([mass, *(np.bincount(cells, row, len(mass)) for row in weighted)])
        return max(
            explained(each[0], each[1:], order) - 1.5 * noise * np.count_nonzero(each[0])
            for each in (fine, np.array([np.bincount(coarse, row) for row in fine]))
        )

    def _layout(self, concept: Positions, cells: Array) -> _Layout:
        (few, many), coarse = _SIDES[len(concept)], np.zeros(1, np.intp)
        for variable in concept:
            merged = np.zeros(many + 2, np.intp)
            merged[self._axes[variable, many]] = self._axes[variable, few]
            coarse = np.add.outer(coarse * (few + 2), merged).ravel()
        return np.bincount(cells, self._weights, len(coarse)), coarse

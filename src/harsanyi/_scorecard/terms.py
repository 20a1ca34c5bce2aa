"""A scorecard's tables: how rows look them up, how they are made unique, and their trees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from harsanyi._additive.backfit import Backfit, shape_of
from harsanyi._additive.bins import UNKNOWN, Categories
from harsanyi._core.lattice import Array, Floats, Positions
from harsanyi._scorecard.variables import Variable
from harsanyi._trees.forest import Tree


@dataclass(frozen=True, eq=False)
class CardTerm:
    """One table. A row with a value that no bin holds gets 0, which is the table's average."""

    variables: Positions
    groups: tuple[Array, ...]  # along each axis, the place of each of the variable's bins
    effects: Floats  # (*shape, outputs)
    rows: Floats  # (*shape): the weight of the data's rows in each cell

    def places(self, codes: Sequence[Array]) -> tuple[Array, ...]:
        """Find each row's place along each axis, from every variable's bins."""
        axes = zip(self.groups, self.variables, strict=True)
        return tuple(np.append(groups, UNKNOWN)[codes[variable]] for groups, variable in axes)

    def at(self, codes: Sequence[Array]) -> Floats:
        """Look up the effects of rows, in an array of shape (rows, outputs)."""
        return np.asarray(self._padded[self.places(codes)])

    def count(self, codes: Sequence[Array], weights: Floats) -> Floats:
        """Add up the weights of rows by cell, with a last place on each axis for unknown values."""
        counts = np.zeros(self._padded.shape[:-1])
        np.add.at(counts, self.places(codes), weights)
        return counts

    def shapley(self, codes: Sequence[Array], output: int, reference: Floats | None) -> Floats:
        """Share each row's effect among the variables, against reference rows from `count`."""
        order, effects = len(self.variables), self._padded[..., output]
        reference = np.pad(self.rows, (0, 1)) if reference is None else reference
        shares = np.zeros((order, *effects.shape))
        for size in range(order + 1):
            for absent in combinations(range(order), size):
                present = tuple(axis for axis in range(order) if axis not in absent)
                mass = reference.sum(axis=present, keepdims=True) / reference.sum()
                value = (effects * mass).sum(axis=absent, keepdims=True)
                for axis in range(order):
                    others = size - 1 if axis in absent else size
                    sign = -1 if axis in absent else 1
                    shares[axis] += sign * value / (order * math.comb(order - 1, others))
        places = self.places(codes)
        return np.array([share[places] for share in shares])

    def tree(self, first_feature: int) -> Tree:
        """Build the tree that gives this table, where the features are its `places`."""
        effects = self._padded
        nodes: list[tuple[int, int, int, float, Floats]] = []

        def grow(box: list[range]) -> int:
            node, axis = len(nodes), int(np.argmax([len(side) for side in box]))
            side, half = box[axis], len(box[axis]) // 2
            nodes.append((-1, -1, 0, 0.0, effects[tuple(each[0] for each in box)]))
            if half:
                left = grow([*box[:axis], side[:half], *box[axis + 1 :]])
                right = grow([*box[:axis], side[half:], *box[axis + 1 :]])
                nodes[node] = (left, right, first_feature + axis, side[half] - 0.5, nodes[node][4])
            return node

        grow([range(UNKNOWN, side) for side in self.rows.shape])
        left, right, feature, threshold, values = map(np.array, zip(*nodes, strict=True))
        return Tree(left, right, feature, threshold, np.zeros(len(nodes), bool), values)

    @property
    def _padded(self) -> Floats:
        return np.pad(self.effects, [(0, 1)] * len(self.variables) + [(0, 0)])


@dataclass(frozen=True, eq=False)
class Tables:
    """An intercept and the tables that are added to it. Each variable has a table of its own."""

    variables: tuple[Variable, ...]
    terms: tuple[CardTerm, ...]
    intercept: Floats  # (outputs,)

    def scores(self, codes: Sequence[Array], rows: int) -> Floats:
        """Add up the tables, in an array of shape (rows, outputs)."""
        return sum((term.at(codes) for term in self.terms), np.tile(self.intercept, (rows, 1)))

    def scaled(self, units: Floats) -> "Tables":
        """Multiply each output by its unit."""
        terms = tuple(replace(term, effects=term.effects * units) for term in self.terms)
        return Tables(self.variables, terms, self.intercept * units)

    def in_order(self, concepts: Sequence[tuple[str, ...]]) -> "Tables":
        """Sort the tables as these concepts are, with any others last among those of their kind."""
        ranks = {concept: rank for rank, concept in enumerate(concepts)}

        def place(term: CardTerm) -> tuple[bool, int]:
            return len(term.variables) > 1, ranks.get(self.concept(term), len(ranks))

        return replace(self, terms=tuple(sorted(self.terms, key=place)))

    def concept(self, term: CardTerm) -> tuple[str, ...]:
        return tuple(self.variables[variable].name for variable in term.variables)

    def labels(self, term: CardTerm) -> list[list[str]]:
        """Name the places along each axis of a table."""
        axes = zip((self.variables[j] for j in term.variables), term.groups, strict=True)
        return [variable.labels(variable.bins.merged(groups)) for variable, groups in axes]


def finished_tables(
    fit: Backfit, variables: Sequence[Variable], values: Sequence[Array], weights: Floats
) -> Tables:
    """Turn a fit into tables on the coarsest bins that serve, purified under the data's weights.

    `values` holds each variable's values in the rows of the data.
    """
    flat = {concept for concept, table in fit.tables.items() if shape_of(table.grid) == (1,)}
    intercept = fit.intercept + sum(fit.tables[concept].values[:, 0] for concept in sorted(flat))
    fitted_tables = {c: table for c, table in fit.tables.items() if c not in flat}
    used = [concept[0] for concept in fitted_tables if len(concept) == 1]
    used.sort(key=lambda j: variables[j].columns)
    own = {j: _in_order(fit, j) for j in used}
    kept = tuple(replace(variables[j], bins=fit.bins[j].merged(own[j])) for j in used)
    codes = [variable.bins.codes(values[j]) for variable, j in zip(kept, used, strict=True)]
    terms = []
    for concept, table in fitted_tables.items():
        effects = table.values.T.reshape(*(side + 1 for side in shape_of(table.grid)), -1)
        groups = []
        for axis, j in enumerate(concept):
            fitted = table.grid[axis][np.unique(own[j], return_index=True)[1]]
            places, order = _by_appearance(fitted)
            groups.append(places)
            effects = effects.take(order, axis)
        positions = [used.index(j) for j in concept]
        axes = np.argsort(positions)
        effects = effects.transpose(*axes, -1)
        term = CardTerm(tuple(sorted(positions)), tuple(groups[a] for a in axes), effects, effects)
        counts = term.count(codes, weights)[(slice(-1),) * len(concept)]
        terms.append(replace(term, rows=counts))
    return _purified(Tables(kept, tuple(terms), intercept))


def _in_order(fit: Backfit, variable: int) -> Array:
    """The groups of a variable's own table. Those of categories go in the categories' order."""
    groups = fit.tables[(variable,)].grid[0][:-1]
    return _by_appearance(groups)[0] if isinstance(fit.bins[variable], Categories) else groups


def _by_appearance(groups: Array) -> tuple[Array, Array]:
    """Renumber groups as they first appear, and also return the old number of each new one."""
    order = groups[np.sort(np.unique(groups, return_index=True)[1])]
    return np.argsort(order)[groups], order


def _purified(tables: Tables) -> Tables:
    """Move what an interaction shares with a variable into that variable's table, and centre it.

    This is the purification of Lengerich et al. (2020). Afterwards each table has mean 0 over the
    data, and an interaction has mean 0 in each place of each axis.
    """
    effects = {term.variables: term.effects.copy() for term in tables.terms}
    intercept = tables.intercept.copy()
    for term in sorted(tables.terms, key=lambda term: -len(term.variables)):
        shape, table = term.rows.shape, effects[term.variables]
        if len(shape) == 1:
            mean = term.rows @ table / term.rows.sum()
            table -= mean
            intercept += mean
            continue
        places = np.indices(shape).reshape(len(shape), -1)
        design = np.hstack([np.eye(side)[place] for side, place in zip(shape, places, strict=True)])
        root = np.sqrt(term.rows.reshape(-1, 1) / term.rows.sum())
        shared = np.linalg.lstsq(design * root, table.reshape(len(root), -1) * root, rcond=1e-9)[0]
        table -= (design @ shared).reshape(table.shape)
        parts = np.split(shared, np.cumsum(shape)[:-1])
        for variable, groups, part in zip(term.variables, term.groups, parts, strict=True):
            effects[(variable,)] += part[groups]
    terms = tuple(replace(term, effects=effects[term.variables]) for term in tables.terms)
    return Tables(tables.variables, terms, intercept)

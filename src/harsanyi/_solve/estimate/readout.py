"""Turn a function that is cheap to call into concepts, by way of its Fourier terms.

Parities are orthonormal under uniform masks, so thousands can be found and fitted without a
Gram matrix. A family closed under subsets spans the same functions as its AND concepts.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve

from harsanyi._core.lattice import Array, Floats, Masks, Positions, largest
from harsanyi._solve import sampling
from harsanyi._solve.estimate.sparse import Design, best_children, in_order, parents_of

_BLOCK = 64
_PARENTS = 384
_MAX_ORDER = 8
_ANCHORS = 600  # nearly full masks, and as many of any size
_WEIGHTS = (0.3, 0.1)  # of those two kinds, against 1 for uniform masks
_CHANCE = 10  # the squared z-score that the best of many idle candidates reaches


@dataclass(frozen=True)
class Readout:
    sets: list[Positions]  # the empty one first
    effects: Floats  # (draws, sets)
    free: Floats  # the mean effects that fit uniform masks alone, with no regard to the ends
    spread: Floats  # each effect's variance, if every Fourier term errs with variance 1


def read_out(
    predictor: Callable[[Masks], Array],
    ends: Floats,
    n: int,
    size: int,
    tolerance: float,
    rng: np.random.Generator,
) -> Readout:
    """Find about `size` concepts that give `ends` (draws, 2) on the empty and the full mask.

    `predictor` maps masks to (draws, masks), and its mean chooses the sets. The search ends early
    at a mean squared error of `tolerance`.
    """
    masks = sampling.uniform(rng, max(4096, 10 * size), n)
    design, residual = Design(masks), predictor(masks).astype(np.float32)
    sets = _family(design, residual.mean(axis=0, keepdims=True), ends.mean(axis=0), size, tolerance)
    free = np.sum([_project(design, sets, residual) for _ in range(4)], axis=0)
    anchors = np.vstack(
        [sampling.nearly_full(rng, _ANCHORS, n), sampling.any_size(rng, _ANCHORS, n)]
    )
    columns = Design(np.vstack([np.zeros(n, bool), np.ones(n, bool), anchors])).parities(sets)
    terms = _anchored(free, columns, np.hstack([ends, predictor(anchors)]))
    sums = _superset_sums(sets, np.vstack([terms, free.mean(axis=0), np.ones(len(sets))]))
    scale = np.array([(-2.0) ** len(members) for members in sets])
    effects = scale * sums  # I(S) = (-2)^|S| Σ over T ⊇ S of the term of T
    return Readout(sets, effects[:-2], effects[-2], scale * effects[-1])


def _family(
    design: Design, residual: Array, ends: Floats, size: int, tolerance: float
) -> list[Positions]:
    """Grow a family from its strongest members, one variable at a time."""
    sets: list[Positions] = [(), *((variable,) for variable in range(design.n))]
    terms = _project(design, sets, residual)[0] + _project(design, sets, residual)[0]
    while len(sets) < size and (error := float(np.mean(residual**2))) > tolerance:
        strength = np.abs(terms) * [len(members) < _MAX_ORDER for members in sets]
        parents = [sets[row] for row in largest(strength, _PARENTS)]
        weighted = design.signs * (residual.T / design.count)
        scores = np.vstack([design.parities(part) @ weighted for part in _blocks(parents)]) ** 2
        scores -= _CHANCE * error / design.count
        known = set(sets)
        children = best_children(parents, scores, known, min(size // 4, 2 * len(sets)))
        if not (new := _closure(children, known, size - len(sets))):
            break
        sets += new
        terms = np.append(terms, np.zeros(len(new))) + _project(design, sets, residual)[0]
    return in_order(sets + _padding(sets, terms, ends, size // 4, tolerance))


def _padding(
    sets: list[Positions], terms: Floats, ends: Floats, room: int, tolerance: float
) -> list[Positions]:
    """List pairs and triples of strong variables, where too few terms could bend to the ends.

    Sharing a miss d among k terms costs d² / k in mean squared error.
    """
    orders = np.array([len(members) for members in sets])
    misses = ends - [terms.sum(), terms @ (-1.0) ** orders]
    needed = misses @ misses / max(10 * tolerance, 1e-12) - len(sets)
    ranked, known = largest(np.abs(terms[orders == 1]), sum(orders == 1)).tolist(), set(sets)
    small = (
        tuple(sorted((variable, *others)))
        for rank, variable in enumerate(ranked)
        for order in (1, 2)
        for others in itertools.combinations(ranked[:rank], order)
    )
    new = (members for members in small if members not in known)
    return list(itertools.islice(new, int(np.clip(needed, 0, room))))


def _project(design: Design, sets: list[Positions], residual: Array) -> Floats:
    """Move what the sets explain out of `residual`, in one Gauss-Seidel pass, and return it."""
    steps = []
    for part in _blocks(sets):
        columns = design.parities(part)
        steps.append(residual @ columns.T / design.count)
        residual -= steps[-1] @ columns
    return np.hstack(steps).astype(np.float64)


def _blocks(sets: list[Positions]) -> list[list[Positions]]:
    return [sets[start : start + _BLOCK] for start in range(0, len(sets), _BLOCK)]


def _closure(children: list[Positions], known: set[Positions], room: int) -> list[Positions]:
    """Take the leading children with all their missing subsets, until `room` is used up."""
    new: set[Positions] = set()
    for child in children:
        missing = {child} - new
        while missing:
            new |= missing
            missing = {part for members in missing for part in parents_of(members)} - known - new
        if len(new) >= room:
            break
    return in_order(new)


def _anchored(terms: Floats, columns: Array, targets: Floats) -> Floats:
    """Minimise |change of terms|² + Σ weight × squared miss at masks that uniform draws never hit.

    The first term is the mean squared change on uniform masks. The two ends have infinite weight.
    """
    slack = np.concatenate([[0, 0], np.repeat(_ANCHORS / np.array(_WEIGHTS), _ANCHORS)])
    gram, wide = columns.T @ columns + np.diag(slack), columns.astype(np.float64)
    pull = solve(gram, (targets - terms @ wide).T, assume_a="pos")
    return np.asarray(terms + (wide @ pull).T)


def _superset_sums(sets: list[Positions], terms: Floats) -> Floats:
    """For each S add up the terms of all T ⊇ S, one variable at a time."""
    rows, sums = {members: row for row, members in enumerate(sets)}, terms.T.copy()
    steps = sorted(
        (variable, row, rows[parent])
        for row, members in enumerate(sets)
        for variable, parent in zip(members, parents_of(members), strict=True)
    )
    for _, row, parent in steps:
        sums[parent] += sums[row]
    return sums.T

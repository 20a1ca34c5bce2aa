"""A layered layout, from variables at x = 0 to concepts at x = 1, with y in rows."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from harsanyi._core.lattice import Floats, Positions

Point = tuple[float, float]
_SWEEPS = 12


def place(children: Sequence[Positions], n: int, first_concept: int) -> dict[int, Point]:
    """Place each node in use, in the order with the fewest crossings that the sweeps find.

    Each sweep sorts every layer by the mean height of its nodes' neighbours.
    """
    edges = np.array([(child, node) for node, own in enumerate(children) for child in own])
    if not len(edges):
        return {}

    @cache
    def depth(node: int) -> int:
        return 1 + max(map(depth, children[node]), default=-1)

    last = 1 + max(map(depth, range(n, first_concept)), default=0)
    levels = np.array([last if i >= first_concept else depth(i) for i in range(len(children))])
    used = np.unique(edges)
    layers = [used[levels[used] == level] for level in range(last + 1)]
    height = max(map(len, layers))
    x, y = levels / last, np.zeros(len(children))
    rank = _banded_rank(edges, len(children))
    for layer in layers:
        y[layer[np.argsort(rank[layer])]] = _spread(len(layer), height)
    best, fewest = y.copy(), crossings(x, y, edges)
    for sweep in range(_SWEEPS):
        for layer in layers[:: -1 if sweep % 2 else 1]:
            wanted = np.array([y[edges[:, ::-1][edges == node]].mean() for node in layer])
            order = np.argsort(wanted, kind="stable")
            outer = x[layer[0]] in (0, 1)
            y[layer[order]] = (
                _spread(len(layer), height) if outer else _apart(wanted[order], height)
            )
        if (count := crossings(x, y, edges)) < fewest:
            best, fewest = y.copy(), count
    for node in range(n, first_concept):
        best[node] = _clear_height(node, x, best, edges, height)
    return {int(node): (float(x[node]), float(best[node])) for node in used}


def crossings(x: Floats, y: Floats, edges: np.ndarray) -> int:
    """Count the pairs of edges that cross, drawn straight."""
    start, run = (x + 1j * y)[edges[:, 0]], np.diff((x + 1j * y)[edges])[:, 0]
    sides = [((end - start[:, None]) * run.conj()[:, None]).imag for end in (start, start + run)]
    straddles = sides[0] * sides[1] < -1e-12
    return int((straddles & straddles.T).sum()) // 2


def _banded_rank(edges: np.ndarray, count: int) -> np.ndarray:
    """Give the nodes a first order, in which neighbours are close."""
    from scipy.sparse import csgraph, csr_matrix

    links = csr_matrix((np.ones(len(edges)), tuple(edges.T)), shape=(count, count))
    return np.argsort(csgraph.reverse_cuthill_mckee(links))


def _spread(count: int, height: int) -> Floats:
    return (np.arange(count) + 0.5) * height / count - 0.5


def _apart(wanted: Floats, height: int) -> Floats:
    """Choose heights near the sorted `wanted` ones, at least a row apart."""
    steps = np.arange(len(wanted))
    slack = wanted - steps
    middle = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    return np.asarray(middle.clip(0, height - len(wanted)) + steps)


def _clear_height(node: int, x: Floats, y: Floats, edges: np.ndarray, height: int) -> float:
    """Find a height near a coalition's own, at which it sits on no edge that only passes by."""
    passing = edges[(x[edges[:, 0]] < x[node]) & (x[edges[:, 1]] > x[node])]
    share = (x[node] - x[passing[:, 0]]) / np.diff(x[passing])[:, 0]
    heights = y[passing[:, 0]] + share * np.diff(y[passing])[:, 0]
    peers = y[(x == x[node]) & (np.arange(len(x)) != node)]
    options = (y[node] + np.linspace(-1.5, 1.5, 31)).clip(0, height - 1)
    room = np.abs(options[:, None] - heights).min(axis=1, initial=0.45)
    apart = np.abs(options[:, None] - peers).min(axis=1, initial=0.9)
    return float(options[np.argmax(room + 10 * apart - 0.1 * np.abs(options - y[node]))])

"""Coalitions that several concepts share, chosen by minimum description length.

Let c(m) be the sum of |I(S)| over the concepts with node m as a direct child, p = c / Σc and
Z = Σ|I(S)|. The CVPR paper's length is (10 / Z) H(p) - Σ_S (|I(S)| / Z) Σ_m ln p(m), which is
(10 + Σc) H(p) / Z. Effects are scaled to a fixed Z, so that the output's unit does not matter.

A coalition has a gate, and stands only in nodes of that gate: AND(a, b, c) is AND(AND(a, b), c),
and the same holds for OR.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from harsanyi._core import lattice
from harsanyi._core.keys import Term
from harsanyi._core.lattice import Floats

_Z = 50  # typical of a summary in log-odds, the unit for which the paper chose its 10
_PAIRED = 40  # nodes of the largest common set whose pairs are tried one by one


class _Node(NamedTuple):
    children: frozenset[int]
    is_or: bool

    def using(self, part: "_Node", number: int) -> "_Node":
        """The same function, with node `number` standing for `part` if that is inside it."""
        if part.is_or != self.is_or or not part.children <= self.children:
            return self
        return _Node(self.children - part.children | {number}, self.is_or)


def share(concepts: Sequence[Term], effects: Floats, n: int) -> tuple[list[Term], float]:
    """Find the coalitions. Return their nodes and then the concepts', and the description length.

    Nodes 0 to n - 1 are the variables, and node n + i is coalition i.
    """
    weights = np.abs(effects) / (np.abs(effects).sum() or 1.0)
    tops = [_Node(frozenset(term.members), term.is_or) for term in concepts]
    coalitions: list[_Node] = []
    sizes = [1] * n
    while (best := _best(tops, weights, np.array(sizes))) is not None:
        number = len(sizes)
        sizes.append(sum(sizes[part] for part in best.children))
        tops = [node.using(best, number) for node in tops]
        coalitions = [node if node == best else node.using(best, number) for node in coalitions]
        coalitions.append(best)
    length = float(_length(weights @ _incidence(tops, len(sizes)))) if weights.any() else 0.0
    nodes = _shared_only(dict(enumerate([*coalitions, *tops], start=n)), len(sizes))
    numbers = {old: new for new, old in enumerate([*range(n), *nodes])}
    return [
        Term(tuple(sorted(numbers[child] for child in node.children)), node.is_or)
        for node in nodes.values()
    ], length


def _shared_only(nodes: dict[int, _Node], first_concept: int) -> dict[int, _Node]:
    """Dissolve coalitions that were steps to a larger one, and are part of nothing else."""
    for number in [number for number in nodes if number < first_concept]:
        parents = [parent for parent, node in nodes.items() if number in node.children]
        if len(parents) == 1 and parents[0] < first_concept:
            children, is_or = nodes[parents[0]]
            nodes[parents[0]] = _Node(children - {number} | nodes.pop(number).children, is_or)
    return nodes


def _best(tops: list[_Node], weights: Floats, sizes: lattice.Array) -> _Node | None:
    """Find the shared set of nodes that saves most length per variable, if any saves some."""
    candidates = _candidates(tops)
    if not candidates or not weights.any():
        return None
    uses, holds = _incidence(tops, len(sizes)), _incidence(candidates, len(sizes))
    counts = weights @ uses
    inside = holds @ uses.T == holds.sum(axis=1, keepdims=True)
    same_gate = np.equal.outer([node.is_or for node in candidates], [node.is_or for node in tops])
    moved = (inside & same_gate) @ weights
    after = np.column_stack([counts - moved[:, None] * holds, moved])
    gains = ((_length(counts) - _length(after)) / (holds @ sizes)).round(12)
    return candidates[int(gains.argmax())] if gains.max() > 0 else None


def _candidates(tops: list[_Node]) -> list[_Node]:
    """List what two concepts of one gate have in common, and the pairs within that."""
    common = {
        _Node(first.children & second.children, first.is_or)
        for first, second in combinations(tops, 2)
        if first.is_or == second.is_or
    }
    common |= {
        _Node(frozenset(pair), node.is_or)
        for node in common
        if len(node.children) <= _PAIRED
        for pair in combinations(node.children, 2)
    }
    shared = (node for node in common if len(node.children) > 1)
    return sorted(shared, key=lambda node: (node.is_or, sorted(node.children)))


def _incidence(nodes: list[_Node], count: int) -> Floats:
    matrix = np.zeros((len(nodes), count))
    for row, node in zip(matrix, nodes, strict=True):
        row[list(node.children)] = 1
    return matrix


def _length(counts: Floats) -> Floats:
    total = counts.sum(axis=-1)
    shares = np.maximum(counts / total[..., None], 1e-300)
    return np.asarray(-(10 / _Z + total) * (shares * np.log(shares)).sum(axis=-1))

"""Coalitions that several concepts share, chosen by minimum description length.

Let c(m) be the sum of |I(S)| over the concepts with node m as a direct child, p = c / Σc and
Z = Σ|I(S)|. The CVPR paper's length is (10 / Z) H(p) - Σ_S (|I(S)| / Z) Σ_m ln p(m), which is
(10 + Σc) H(p) / Z. Effects are scaled to a fixed Z, so that the output's unit does not matter.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from harsanyi._core import lattice
from harsanyi._core.lattice import Floats, Positions

_Z = 50  # typical of a summary in log-odds, the unit for which the paper chose its 10


def share(concepts: Sequence[Positions], effects: Floats, n: int) -> tuple[list[Positions], float]:
    """The children of each coalition and then of each concept, and the description length.

    Nodes 0 to n - 1 are the variables, and node n + i is coalition i.
    """
    weights = np.abs(effects) / (np.abs(effects).sum() or 1.0)
    children = [frozenset(members) for members in concepts]
    coalitions: list[frozenset[int]] = []
    sizes = [1] * n
    while (best := _best(children, weights, np.array(sizes))) is not None:
        node = len(sizes)
        sizes.append(sum(sizes[part] for part in best))
        children = [own - best | {node} if best <= own else own for own in children]
        coalitions = [own - best | {node} if best < own else own for own in coalitions] + [best]
    length = float(_length(weights @ _incidence(children, len(sizes)))) if weights.any() else 0.0
    nodes = _shared_only(dict(enumerate([*coalitions, *children], start=n)), len(sizes))
    numbers = {old: new for new, old in enumerate([*range(n), *nodes])}
    return [tuple(sorted(numbers[child] for child in own)) for own in nodes.values()], length


def _shared_only(nodes: dict[int, frozenset[int]], first_concept: int) -> dict[int, frozenset[int]]:
    """Dissolve coalitions that were steps to a larger one, and are part of nothing else."""
    for node in [node for node in nodes if node < first_concept]:
        parents = [parent for parent, own in nodes.items() if node in own]
        if len(parents) == 1 and parents[0] < first_concept:
            nodes[parents[0]] = nodes[parents[0]] - {node} | nodes.pop(node)
    return nodes


def _best(
    children: list[frozenset[int]], weights: Floats, sizes: lattice.Array
) -> frozenset[int] | None:
    """The shared set of nodes with the largest decrease in length per variable, if any has one."""
    common = {first & second for first, second in combinations(children, 2)}
    common |= {frozenset(pair) for nodes in common for pair in combinations(nodes, 2)}
    candidates = sorted((nodes for nodes in common if len(nodes) > 1), key=sorted)
    if not candidates or not weights.any():
        return None
    uses, holds = _incidence(children, len(sizes)), _incidence(candidates, len(sizes))
    counts = weights @ uses
    moved = (holds @ uses.T == holds.sum(axis=1, keepdims=True)) @ weights
    after = np.column_stack([counts - moved[:, None] * holds, moved])
    gains = ((_length(counts) - _length(after)) / (holds @ sizes)).round(12)
    return candidates[int(gains.argmax())] if gains.max() > 0 else None


def _incidence(sets: list[frozenset[int]], count: int) -> Floats:
    matrix = np.zeros((len(sets), count))
    for row, nodes in zip(matrix, sets, strict=True):
        row[list(nodes)] = 1
    return matrix


def _length(counts: Floats) -> Floats:
    total = counts.sum(axis=-1)
    shares = np.maximum(counts / total[..., None], 1e-300)
    return np.asarray(-(10 / _Z + total) * (shares * np.log(shares)).sum(axis=-1))

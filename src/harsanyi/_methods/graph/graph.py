"""Variables as leaves, coalitions and concepts as AND nodes, and a root that sums."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from harsanyi._core import checks, wording
from harsanyi._core.concepts import Concepts, as_concepts
from harsanyi._core.feedback import notify
from harsanyi._core.lattice import Floats, Masks, Positions
from harsanyi._core.writing import write_text
from harsanyi._methods.graph import layout, svg
from harsanyi._methods.graph.coalitions import share
from harsanyi._methods.summarize import summarize, without_rounding

_MAX_CONCEPTS = 500


@dataclass(frozen=True, eq=False, repr=False)
class AndOrGraph:
    """What `and_or_graph` returns. `graph(masks)` evaluates it, node by node.

    Attributes:
        summary: the concepts that it draws.
        description_length: the CVPR paper's, with effects scaled to a total strength of 50.
    """

    summary: Concepts
    description_length: float
    _rows: tuple[int, ...]  # of the summary, strongest first
    # The children of every node: the n variables (none), the coalitions, then the concepts.
    _children: tuple[Positions, ...]

    @property
    def coalitions(self) -> tuple[tuple[str, ...], ...]:
        """The variables of each shared AND node."""
        names = self.summary.names
        shared = range(len(names), self._first_concept)
        return tuple(tuple(names[leaf] for leaf in self._leaves(node)) for node in shared)

    @property
    def n_nodes(self) -> int:
        """The variables in use, the coalitions, the concepts and the root."""
        return len({child for own in self._children for child in own}) + len(self._rows) + 1

    @property
    def n_edges(self) -> int:
        """The edges into AND nodes, and one from each concept to the root."""
        return sum(map(len, self._children)) + len(self._rows)

    def __call__(self, masks: ArrayLike) -> Floats:
        batch = checks.as_masks(masks, len(self.summary.names))
        active: dict[int, Masks] = dict(enumerate(batch.T))

        def is_active(node: int) -> Masks:
            if node not in active:
                active[node] = np.all([is_active(child) for child in self._children[node]], axis=0)
            return active[node]

        values = np.full(len(batch), self.summary[()])
        for node, effect in enumerate(self._effects, start=self._first_concept):
            values += effect * is_active(node)
        return values[0] if np.ndim(masks) == 1 else values

    def to_dot(self, path: str | PathLike[str] | None = None) -> str:
        """The graph in Graphviz's DOT language. Also written to `path`."""
        signed = wording.signed_format(self._effects)
        labels = wording.variable_labels(self.summary)
        lines = ["digraph concepts {", "  rankdir=LR;", '  root [label="sum", shape=doublecircle];']
        for leaf in sorted({c for own in self._children for c in own if c < len(labels)}):
            text = labels[leaf].replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
            lines.append(f'  n{leaf} [label="{text}", shape=box];')
        for node in range(len(labels), len(self._children)):
            if node < self._first_concept:
                lines.append(f'  n{node} [label="AND"];')
            else:
                effect = signed(self._effects[node - self._first_concept])
                lines += [f'  n{node} [label="AND\\n{effect}"];', f"  n{node} -> root;"]
            lines += [f"  n{child} -> n{node};" for child in self._children[node]]
        text = "\n".join([*lines, "}\n"])
        if path is not None:
            write_text(path, text)
        return text

    def __repr__(self) -> str:
        return (
            f"And-Or graph of {wording.counted(len(self._rows), 'concept')} "
            f"(R² = {wording.r2_text(self.summary.r2)}): "
            f"{wording.counted(len(self.coalitions), 'shared coalition')}, "
            f"{wording.counted(self.n_nodes, 'node')}, {wording.counted(self.n_edges, 'edge')}"
        )

    def _repr_svg_(self) -> str:
        return svg.draw(self)

    @property
    def _first_concept(self) -> int:
        return len(self._children) - len(self._rows)

    @property
    def _effects(self) -> Floats:
        return self.summary._mean[list(self._rows)]

    @cached_property
    def _places(self) -> dict[int, layout.Point]:
        return layout.place(self._children, len(self.summary.names), self._first_concept)

    def _below(self, node: int) -> set[int]:
        """The node and all that it depends on."""
        return {node}.union(*map(self._below, self._children[node]))

    def _leaves(self, node: int) -> list[int]:
        return sorted(leaf for leaf in self._below(node) if not self._children[leaf])


def and_or_graph(summary: Concepts) -> AndOrGraph:
    """The And-Or graph of a summary, with the same output on every mask.

    Sets of variables that several concepts share become nodes of their own, nested if need be,
    wherever that shortens the description. More than 500 concepts are summarized first.
    """
    if np.count_nonzero(as_concepts(summary)._mean[1:]) > _MAX_CONCEPTS:
        summary = summarize(summary)
        notify(f"Too many concepts for a graph; it shows {wording.count_and_r2(summary)}.")
    elif len(summary) <= _MAX_CONCEPTS:
        summary = without_rounding(summary)
    count = int(np.count_nonzero(summary._mean[1:]))
    rows, n = summary._strongest(count), len(summary.names)
    children, length = share([summary._members(row) for row in rows], summary._mean[rows], n)
    return AndOrGraph(summary, length, tuple(rows), ((),) * n + tuple(children))

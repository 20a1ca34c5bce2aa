"""Variables as leaves, coalitions and concepts as AND or OR nodes, and a root that sums."""

from dataclasses import dataclass
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from harsanyi._core import checks, wording
from harsanyi._core.concepts import Concepts, check_concepts
from harsanyi._core.feedback import for_console, notify
from harsanyi._core.keys import Key
from harsanyi._core.lattice import Floats, Masks
from harsanyi._core.writing import write_text
from harsanyi._solve.graph import svg
from harsanyi._solve.graph.coalitions import share
from harsanyi._solve.graph.nodes import Nodes
from harsanyi._solve.summarize import summary_of, without_rounding

_MAX_CONCEPTS = 500
_DOT_AND, _DOT_OR = ("AND", "", ""), ("OR", ", shape=diamond", " [style=dashed]")


@dataclass(frozen=True, eq=False, repr=False)
class AndOrGraph:
    """What `and_or_graph` returns. `graph(masks)` evaluates it, node by node."""

    _nodes: Nodes

    @property
    def summary(self) -> Concepts:
        """The concepts that it draws."""
        return self._nodes.summary

    @property
    def description_length(self) -> float:
        """The CVPR paper's, with effects scaled to a total strength of 50."""
        return self._nodes.description_length

    @property
    def coalitions(self) -> tuple[Key, ...]:
        """The variables of each shared node: a tuple for an AND, an `AnyOf` for an OR."""
        return self._nodes.coalitions

    @property
    def n_nodes(self) -> int:
        """The variables in use, the coalitions, the concepts and the root."""
        return self._nodes.count

    @property
    def n_edges(self) -> int:
        """The edges into AND and OR nodes, and one from each concept to the root."""
        return self._nodes.edges

    def __call__(self, masks: ArrayLike) -> Floats:
        batch = checks.as_masks(masks, len(self.summary.names))
        active: dict[int, Masks] = dict(enumerate(batch.T))

        def is_active(node: int) -> Masks:
            if node not in active:
                children = np.array([is_active(child) for child in self._nodes.children[node]])
                active[node] = (np.any if node in self._nodes.ors else np.all)(children, axis=0)
            return active[node]

        values = np.full(len(batch), self.summary[()])
        for node, effect in enumerate(self._nodes.effects, start=self._nodes.first_concept):
            values += effect * is_active(node)
        return values[0] if np.ndim(masks) == 1 else values

    def to_dot(self, path: str | PathLike[str] | None = None) -> str:
        """The graph in Graphviz's DOT, with OR nodes as diamonds. Also written to `path`."""
        signed = wording.signed_format(self._nodes.effects)
        labels = wording.drawn_labels(self._nodes.summary.names, self._nodes.summary.subject)
        lines = ["digraph concepts {", "  rankdir=LR;", '  root [label="sum", shape=doublecircle];']
        for leaf in sorted({c for own in self._nodes.children for c in own if c < len(labels)}):
            text = labels[leaf].replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
            lines.append(f'  n{leaf} [label="{text}", shape=box];')
        for node in range(len(labels), len(self._nodes.children)):
            gate, shape, edge = _DOT_OR if node in self._nodes.ors else _DOT_AND
            if node < self._nodes.first_concept:
                lines.append(f'  n{node} [label="{gate}"{shape}];')
            else:
                effect = signed(self._nodes.effects[node - self._nodes.first_concept])
                lines += [f'  n{node} [label="{gate}\\n{effect}"{shape}];', f"  n{node} -> root;"]
            lines += [f"  n{child} -> n{node}{edge};" for child in self._nodes.children[node]]
        text = "\n".join([*lines, "}\n"])
        if path is not None:
            write_text(path, text)
        return text

    def __repr__(self) -> str:
        return for_console(self._nodes.description)

    def _repr_svg_(self) -> str:
        return svg.draw(self._nodes)


def and_or_graph(summary: Concepts) -> AndOrGraph:
    """The And-Or graph of a summary, with the same output on every mask.

    Sets of variables that several concepts share become nodes of their own, nested if need be,
    wherever that shortens the description. More than 500 concepts are summarized first.
    """
    return AndOrGraph(nodes_of(check_concepts(summary)))


def nodes_of(summary: Concepts) -> Nodes:
    if np.count_nonzero(summary.terms.mean[1:]) > _MAX_CONCEPTS or not summary.terms.lists_all:
        summary = summary_of(summary)
        notify(f"Too many concepts for a graph; it shows {summary.count_and_r2()}.")
    elif len(summary.terms) <= _MAX_CONCEPTS:
        summary = without_rounding(summary)
    terms = summary.terms
    rows = terms.strongest(int(np.count_nonzero(terms.mean[1:])))
    gates, length = share([terms.term(row) for row in rows], terms.mean[rows], terms.n)
    children = ((),) * terms.n + tuple(gate.members for gate in gates)
    ors = frozenset(node for node, gate in enumerate(gates, start=terms.n) if gate.is_or)
    return Nodes(summary, length, tuple(rows), children, ors)

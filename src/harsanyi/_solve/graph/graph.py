"""The And-Or graph: variables as leaves, concepts as gates, and a root that sums them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from html import escape
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from harsanyi._core import checks, wording
from harsanyi._core.concepts import Concepts, check_concepts
from harsanyi._core.feedback import for_console, notify
from harsanyi._core.keys import Key, Term
from harsanyi._core.lattice import Floats, Masks, Positions
from harsanyi._core.terms import Sparse
from harsanyi._core.writing import write_text
from harsanyi._solve.graph import layout
from harsanyi._solve.graph.coalitions import share
from harsanyi._solve.graph.layout import Point
from harsanyi._solve.summarize import summarize, without_rounding

_MAX_CONCEPTS = 500
_LEAVES = 30  # variables past which a drawing bundles those that play the same part,
_BUNDLE = 6  # where there are at least this many
_DOT_AND, _DOT_OR = ("AND", "", ""), ("OR", ", shape=diamond", " [style=dashed]")
_ROW, _LINE, _TOP, _LETTER = 25, 13, 42, 6.9  # pixels
_GATE, _ROOT = 12, 17  # half the width of those nodes
_INK, _GREY = "#1f2937", "#6b7280"
_DASHES = ' stroke-dasharray="5 3"'


@dataclass(frozen=True, eq=False, repr=False)
class AndOrGraph:
    """What `and_or_graph` returns. `graph(masks)` evaluates it, node by node.

    Attributes:
        summary: the concepts that it draws.
        description_length: the CVPR paper's, with effects scaled to a total strength of 50.
    """

    summary: Concepts
    description_length: float
    rows: tuple[int, ...]  # of the summary, strongest first
    # The children of every node: the n variables (none), the coalitions, then the concepts.
    children: tuple[Positions, ...]
    ors: frozenset[int]  # the nodes that any one child switches on; the others need all

    @property
    def first_concept(self) -> int:
        return len(self.children) - len(self.rows)

    @property
    def effects(self) -> Floats:
        return self.summary.terms.mean[list(self.rows)]

    @property
    def coalitions(self) -> tuple[Key, ...]:
        """The variables of each shared node: a tuple for an AND, an `AnyOf` for an OR."""
        names = self.summary.names
        shared = range(len(names), self.first_concept)
        return tuple(self.term(node).key(names) for node in shared)

    @property
    def n_nodes(self) -> int:
        """The variables in use, the coalitions, the concepts and the root."""
        return len({child for own in self.children for child in own}) + len(self.rows) + 1

    @property
    def n_edges(self) -> int:
        """The edges into AND and OR nodes, and one from each concept to the root."""
        return sum(map(len, self.children)) + len(self.rows)

    @property
    def description(self) -> str:
        return (
            f"And-Or graph of {wording.counted(len(self.rows), 'concept')} "
            f"(R² = {wording.r2_text(self.summary.r2)}): "
            f"{wording.counted(len(self.coalitions), 'shared coalition')}, "
            f"{wording.counted(self.n_nodes, 'node')}, {wording.counted(self.n_edges, 'edge')}"
        )

    @cached_property
    def bundles(self) -> dict[int, Positions]:
        """Many variables that lead into the very same nodes, by the one that is drawn for all."""
        parents, groups = defaultdict(list), defaultdict(list)
        for node, own in enumerate(self.children):
            for leaf in (child for child in own if not self.children[child]):
                parents[leaf].append(node)
        for leaf, above in parents.items():
            groups[tuple(above)].append(leaf)
        if len(parents) <= _LEAVES:
            return {}
        return {group[0]: tuple(group) for group in groups.values() if len(group) >= _BUNDLE}

    @cached_property
    def drawn_children(self) -> list[Positions]:
        hidden = {leaf for group in self.bundles.values() for leaf in group[1:]}
        return [tuple(child for child in own if child not in hidden) for own in self.children]

    @cached_property
    def places(self) -> dict[int, layout.Point]:
        return layout.place(self.drawn_children, len(self.summary.names), self.first_concept)

    def leaf_labels(self, letters: int, longest: int, *, baselines: bool) -> dict[int, list[str]]:
        """Break the label of each variable that is drawn into lines."""
        return {
            leaf: [f"{len(self.bundles[leaf]):,} other variables"]
            if leaf in self.bundles
            else wording.label_lines(
                self.summary.names, self.summary.subject, leaf, letters, longest, baselines
            )
            for leaf in self.places
            if not self.children[leaf]
        }

    def below(self, node: int) -> set[int]:
        """Return the node and all that it depends on."""
        return {node}.union(*map(self.below, self.children[node]))

    def term(self, node: int) -> Term:
        """Return the variables under a node, and its gate."""
        leaves = sorted(leaf for leaf in self.below(node) if not self.children[leaf])
        return Term(tuple(leaves), node in self.ors)

    def __call__(self, masks: ArrayLike) -> Floats:
        batch = checks.as_masks(masks, len(self.summary.names))
        active: dict[int, Masks] = dict(enumerate(batch.T))

        def is_active(node: int) -> Masks:
            if node not in active:
                children = np.array([is_active(child) for child in self.children[node]])
                active[node] = (np.any if node in self.ors else np.all)(children, axis=0)
            return active[node]

        values = np.full(len(batch), self.summary[()])
        for node, effect in enumerate(self.effects, start=self.first_concept):
            values += effect * is_active(node)
        if isinstance(terms := self.summary.terms, Sparse) and terms.remainder:
            values += terms.remainder.values(batch)
        return values[0] if np.ndim(masks) == 1 else values

    def to_dot(self, path: str | PathLike[str] | None = None) -> str:
        """Return the graph in Graphviz's DOT, with ORs as diamonds, and write it to `path`."""
        signed = wording.signed_format(self.effects)
        labels = wording.drawn_labels(self.summary.names, self.summary.subject)
        lines = ["digraph concepts {", "  rankdir=LR;", '  root [label="sum", shape=doublecircle];']
        for leaf in sorted({c for own in self.children for c in own if c < len(labels)}):
            text = labels[leaf].replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
            lines.append(f'  n{leaf} [label="{text}", shape=box];')
        for node in range(len(labels), len(self.children)):
            gate, shape, edge = _DOT_OR if node in self.ors else _DOT_AND
            if node < self.first_concept:
                lines.append(f'  n{node} [label="{gate}"{shape}];')
            else:
                effect = signed(self.effects[node - self.first_concept])
                lines += [f'  n{node} [label="{gate}\\n{effect}"{shape}];', f"  n{node} -> root;"]
            lines += [f"  n{child} -> n{node}{edge};" for child in self.children[node]]
        if rest := self.summary.remainder:
            lines += [f'  rest [label="remainder\\n{signed(rest)}", shape=box];', "  rest -> root;"]
        text = "\n".join([*lines, "}\n"])
        if path is not None:
            write_text(path, text)
        return text

    def __repr__(self) -> str:
        return for_console(self.description)

    def _repr_svg_(self) -> str:
        return draw_svg(self)


def and_or_graph(summary: Concepts) -> AndOrGraph:
    """Build the And-Or graph of a summary, with the same output on every mask.

    Sets of variables that several concepts share become nodes of their own, nested if need be,
    wherever that shortens the description. More than 500 concepts are summarized first.
    """
    check_concepts(summary)
    if np.count_nonzero(summary.terms.mean[1:]) > _MAX_CONCEPTS or not summary.terms.lists_all:
        summary = summarize(summary)
        notify(f"Too many concepts for a graph; it shows {summary.count_and_r2()}.")
    elif len(summary.terms) <= _MAX_CONCEPTS:
        summary = without_rounding(summary)
    terms = summary.terms
    rows = terms.strongest(int(np.count_nonzero(terms.mean[1:])))
    gates, length = share([terms.term(row) for row in rows], terms.mean[rows], terms.n)
    children = ((),) * terms.n + tuple(gate.members for gate in gates)
    ors = frozenset(node for node, gate in enumerate(gates, start=terms.n) if gate.is_or)
    return AndOrGraph(summary, length, tuple(rows), children, ors)


@dataclass(frozen=True)
class _Frame:
    """Where everything goes, in pixels."""

    labels: dict[int, list[str]]
    at: dict[int, Point]
    left: float  # of the variables' dots
    right: float  # of the concepts' gates
    pill: float  # the width of an effect
    pitch: float  # the height of a variable's label
    root: Point
    size: Point


def draw_svg(graph: AndOrGraph, width: int = 720) -> str:
    """Draw the graph `width` pixels wide, unless its layers need more.

    An AND is a circle marked "&", with solid edges. An OR is a dark diamond marked "or", with
    dashed ones. The data attributes drive a page's script.
    """
    frame = _frame(graph, width)
    across, down = frame.size
    headings = _text(frame.left, 14, "variables", "end", _GREY)
    headings += _text(frame.right + _GATE + frame.pill / 2, 14, "concepts", "middle", _GREY)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" class="graph" width="{across:.0f}" '
            f'height="{down:.0f}" viewBox="0 0 {across:.0f} {down:.0f}" role="img" '
            f'style="max-width: 100%; height: auto" data-pitch="{frame.pitch:.0f}" direction="ltr" '
            f'font-family="system-ui, sans-serif" font-size="12" aria-label="{graph.description}">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            headings,
            *_edges(graph, frame),
            *_nodes(graph, frame),
            _group(frame.root, _circle(_ROOT, "#fff") + _text(0, 0, "sum", "middle")),
            *_remainder(graph, frame),
            *_legend(graph, down - 12),
            "</svg>",
        ]
    )


def _frame(graph: AndOrGraph, width: int) -> _Frame:
    room = int(0.38 * width / _LETTER)
    labels = graph.leaf_labels(room, room, baselines=False)
    letters = (wording.text_width(line) for lines in labels.values() for line in lines)
    left = 14 + _LETTER * max([8, *letters])
    signed = wording.signed_format(graph.effects)
    pill = 12 + _LETTER * max([4, *(len(signed(effect)) for effect in graph.effects)])
    tail = _GATE + pill + 0.1 * width + _ROOT
    layers = len({x for x, _ in graph.places.values()})
    span = max(width - left - tail, 28 * max(layers, 2))
    rows = 1 + max([0, *(y for _, y in graph.places.values())])
    pitch = 5 + _LINE * max([1, *map(len, labels.values())])
    row = max(_ROW, pitch * len(labels) / rows)
    top = _TOP + (pitch - _LINE) / 2 - 5
    at = {node: (left + span * x, top + row * y) for node, (x, y) in graph.places.items()}
    root = (left + span + tail - _ROOT - 2, top + row * (rows - 1) / 2)
    size = (left + span + tail, top + row * (rows - 1) + pitch / 2 + 38)
    return _Frame(labels, at, left, left + span, pill, max(pitch, _ROW), root, size)


def _edges(graph: AndOrGraph, frame: _Frame) -> Iterator[str]:
    for node, (x, y) in frame.at.items():
        for child in graph.drawn_children[node]:
            start_x, start_y = frame.at[child]
            yield (
                f'<path class="edge" data-from="{child}" data-node="{node}" '
                f'd="M{start_x:.0f} {start_y:.0f}L{x:.0f} {y:.0f}" stroke="{_GREY}" '
                f'stroke-opacity="0.6"{_DASHES if node in graph.ors else ""}/>'
            )
    start, (end, level) = frame.right + _GATE + frame.pill, frame.root
    strongest, bend = max(map(abs, graph.effects), default=1.0), (start + end - _ROOT) / 2
    for node, effect in enumerate(graph.effects, start=graph.first_concept):
        y = frame.at[node][1]
        yield (
            f'<path class="edge" data-node="{node}" d="M{start:.0f} {y:.0f}'
            f'C{bend:.0f} {y:.0f} {bend:.0f} {level:.0f} {end:.0f} {level:.0f}" fill="none" '
            f'stroke="{wording.colour(effect)}" stroke-opacity="0.45" '
            f'stroke-width="{1 + 3 * abs(effect) / strongest:.1f}"/>'
        )


def _nodes(graph: AndOrGraph, frame: _Frame) -> Iterator[str]:
    effects, names = graph.effects, wording.drawn_labels(graph.summary.names, graph.summary.subject)
    signed = wording.signed_format(effects)
    for node, place in frame.at.items():
        term = graph.term(node)
        needs = graph.bundles.get(node, term.members)
        marks = f' class="node" data-node="{node}" data-needs="{_ids(needs)}"'
        marks += ' data-any=""' if term.is_or or node in graph.bundles else ""
        shape = _gate(term.is_or) if len(term.members) > 1 else _circle(3.5, _GREY)
        if node in frame.labels:
            marks += "" if node in graph.bundles else f' data-variable="{node}"'
            middle = (len(frame.labels[node]) - 1) / 2
            for i, line in enumerate(frame.labels[node]):
                shape += _text(-9, _LINE * (i - middle), line, "end")
        elif node >= graph.first_concept:
            effect = effects[node - graph.first_concept]
            marks += f' data-path="{_ids(sorted(graph.below(node) & frame.at.keys()))}"'
            shape = (
                f"<title>{escape(wording.concept_label(term, names))}</title>"
                f'<path d="M0 0H{_GATE}" stroke="{_GREY}"/>'
                f'<rect x="{_GATE}" y="-10" rx="5" width="{frame.pill:.0f}" height="20" '
                f'fill="{wording.colour(effect)}"/>{shape}'
                + _text(_GATE + frame.pill / 2, 0, signed(effect), "middle", "#fff")
            )
        yield _group(place, shape, marks)


def _remainder(graph: AndOrGraph, frame: _Frame) -> Iterator[str]:
    if rest := graph.summary.remainder:
        effect = wording.signed_format(graph.effects)(rest)
        yield _text(
            frame.size[0] - 2, frame.size[1] - 30, f"and a remainder of {effect}", "end", _GREY
        )


def _legend(graph: AndOrGraph, y: float) -> Iterator[str]:
    """Draw a legend of the gates in use."""
    gates = {node in graph.ors for node, own in enumerate(graph.children) if len(own) > 1}
    for place, is_or in enumerate(sorted(gates)):
        meaning = "OR: any one is enough" if is_or else "AND: all are needed"
        yield _group((14 + 160 * place, y), _gate(is_or) + _text(16, 0, meaning, "start", _GREY))


def _gate(is_or: bool) -> str:
    if is_or:
        diamond = f'<path d="M-{_GATE + 1} 0L0 -12L{_GATE + 1} 0L0 12Z" fill="{_INK}"/>'
        return diamond + _text(0, -0.5, "or", "middle", "#fff")
    return _circle(9, "#fff") + _text(0, 0, "&", "middle")


def _ids(nodes: Iterable[int]) -> str:
    return " ".join(map(str, nodes))


def _group(place: Point, shapes: str, marks: str = "") -> str:
    return f'<g{marks} transform="translate({place[0]:.0f} {place[1]:.0f})">{shapes}</g>'


def _circle(radius: float, fill: str) -> str:
    return f'<circle r="{radius}" fill="{fill}" stroke="{_GREY}"/>'


def _text(x: float, y: float, text: str, anchor: str, fill: str = _INK) -> str:
    return (
        f'<text x="{x:.0f}" y="{y + 4:.1f}" text-anchor="{anchor}" fill="{fill}">'
        f"{escape(text)}</text>"
    )

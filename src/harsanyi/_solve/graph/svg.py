"""The graph as SVG, for pages and notebooks. Its data attributes drive a page's script.

An AND is a circle marked "&", with solid edges. An OR is a dark diamond marked "or", with dashed
ones.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html import escape

from harsanyi._core import wording
from harsanyi._solve.graph.layout import Point
from harsanyi._solve.graph.nodes import Nodes

_ROW, _LINE, _TOP, _LETTER = 25, 13, 42, 6.9  # pixels
_GATE, _ROOT = 12, 17  # half the width of those nodes
_INK, _GREY = "#1f2937", "#6b7280"
_DASHES = ' stroke-dasharray="5 3"'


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


def draw(graph: Nodes, width: int = 720) -> str:
    """The drawing, `width` pixels wide unless its layers need more."""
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
            *_key(graph, down - 12),
            "</svg>",
        ]
    )


def _frame(graph: Nodes, width: int) -> _Frame:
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


def _edges(graph: Nodes, frame: _Frame) -> Iterator[str]:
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


def _nodes(graph: Nodes, frame: _Frame) -> Iterator[str]:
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


def _key(graph: Nodes, y: float) -> Iterator[str]:
    """What the gates in the drawing mean."""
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

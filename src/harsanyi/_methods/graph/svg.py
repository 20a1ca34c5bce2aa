"""The graph as SVG, for pages and notebooks. Its data attributes drive a page's script."""

from html import escape

from harsanyi._core import wording
from harsanyi._methods.graph.nodes import Nodes

_ROW, _TOP, _LETTER = 26, 46, 7.2  # pixels
_LONG = 44  # letters
_GREY = "#6b7280"


def draw(graph: Nodes) -> str:
    places, first, effects = graph.places, graph.first_concept, graph.effects
    labels, signed = wording.variable_labels(graph.summary), wording.signed_format(effects)
    leaves = [node for node in places if node < len(labels)]
    halves = {leaf: _halves(labels[leaf]) for leaf in leaves}
    left = 20 + _LETTER * max([8, *(wording.text_width(h) for two in halves.values() for h in two)])
    span = 250 + 50 * len({x for x, _ in places.values()})
    pill = 14 + _LETTER * max([4, *(len(signed(effect)) for effect in effects)])
    rows = max([0, *(y for _, y in places.values())])
    at = {node: (left + span * x, _TOP + _ROW * y) for node, (x, y) in places.items()}
    root = (left + span + pill + 110, _TOP + _ROW * rows / 2)
    width, height = root[0] + 50, _TOP + _ROW * (rows + 1)
    strongest = max(map(abs, effects), default=1.0)

    lines, nodes = [], []
    for node, (x, y) in at.items():
        marks = f'data-node="{node}" data-needs="{_ids(graph.leaves(node))}"'
        for child in graph.children[node]:
            lines.append(_line(at[child], (x, y), _GREY, 1, marks))
        if node >= first:
            effect = effects[node - first]
            colour = wording.colour(effect)
            lines.append(_line((x + pill, y), root, colour, 1 + 4 * abs(effect) / strongest, marks))
            marks += f' data-path="{_ids(sorted(graph.below(node)))}"'
            title = " & ".join(labels[leaf] for leaf in graph.leaves(node))
            shape = (
                f'<title>{escape(title)}</title><rect x="{x:.1f}" y="{y - 10:.1f}" rx="10" '
                f'width="{pill:.1f}" height="20" fill="{colour}"/>'
                + _text(x + pill / 2, y, signed(effect), "middle", "#fff")
            )
        elif graph.children[node]:
            shape = _circle(x, y, 9, "#fff") + _text(x, y, "&", "middle")
        else:
            marks += f' data-variable="{node}"'
            shape = _circle(x, y, 4, _GREY) + "".join(
                _text(x - 10, y + 12 * (i - (len(halves[node]) - 1) / 2), half, "end")
                for i, half in enumerate(halves[node])
            )
        nodes.append(f'<g class="node" {marks}>{shape}</g>')

    headings = {"variables": left - 30, "concepts (AND)": left + span + pill / 2, "output": root[0]}
    if graph.coalitions:
        headings["shared parts (AND)"] = left + span / 2
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" class="graph" width="{width:.0f}" '
            f'height="{height:.0f}" viewBox="0 0 {width:.0f} {height:.0f}" role="img" '
            f'style="min-width: {0.75 * width:.0f}px" '
            f'font-family="system-ui, sans-serif" font-size="13" aria-label="{graph.description}">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            *(_text(x, 14, text, "middle", _GREY) for text, x in headings.items()),
            *lines,
            *nodes,
            _circle(*root, 20, "#fff") + _text(*root, "sum", "middle"),
            "</svg>",
        ]
    )


def _halves(label: str) -> list[str]:
    """A long label on two lines, broken at the space nearest its middle if one is near."""
    if wording.text_width(label) <= _LONG:
        return [label]
    middle = len(label) // 2
    cut = min(range(middle - 6, middle + 7), key=lambda i: (label[i] != " ", abs(i - middle)))
    return [label[:cut], label[cut:]]


def _ids(nodes: list[int]) -> str:
    return " ".join(map(str, nodes))


def _line(
    start: tuple[float, float], end: tuple[float, float], colour: str, width: float, marks: str
) -> str:
    return (
        f'<path class="edge" {marks} d="M{start[0]:.1f} {start[1]:.1f}L{end[0]:.1f} {end[1]:.1f}" '
        f'stroke="{colour}" stroke-width="{width:.1f}" stroke-opacity="0.5" fill="none"/>'
    )


def _circle(x: float, y: float, radius: int, fill: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}" fill="{fill}" stroke="{_GREY}"/>'


def _text(x: float, y: float, text: str, anchor: str, fill: str = "#1f2937") -> str:
    return (
        f'<text x="{x:.1f}" y="{y + 4.5:.1f}" text-anchor="{anchor}" fill="{fill}">'
        f"{escape(text)}</text>"
    )

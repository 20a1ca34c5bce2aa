"""The And-Or graph."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

from harsanyi._core import wording
from harsanyi._core.concepts import Concepts, check_concepts
from harsanyi._solve.graph import AndOrGraph, and_or_graph
from harsanyi._solve.graph.layout import Point
from harsanyi._solve.summarize import readable
from harsanyi.plot import _remarks, _style

_LINE, _NAME = 36, 100  # letters past which a label is broken, and a name within it
_BEND = 1.22  # where an edge turns towards the root, past the effect beside its gate at x = 1


def graph(result: AndOrGraph | Concepts, *, ax: Axes | None = None) -> Axes:
    """Draw the variables on the left, then shared coalitions, then the concepts and their sum."""
    if isinstance(result, AndOrGraph):
        drawn = result
    else:
        drawn = and_or_graph(readable(check_concepts(result)))
    places, effects, first = drawn.places, drawn.effects, drawn.first_concept
    labels = drawn.leaf_labels(_LINE, _NAME, baselines=True)
    signed = wording.signed_format(effects)
    marks = _remarks.marks(drawn.summary, list(drawn.rows))
    remarks = _remarks.remarks(drawn.summary, list(drawn.rows), "A diamond is")
    if drawn.summary.remainder:
        remarks.append(f"The sum also has a remainder of {signed(drawn.summary.remainder)}.")
    letters = max([8, *(wording.text_width(line) for lines in labels.values() for line in lines)])
    rows = max([1, *(y for _, y in places.values())])
    tall = max(0.29 * rows, 0.17 * len(labels) * max([1, *map(len, labels.values())]))
    ax = _style.axes(ax, (6.2 + 0.075 * letters, 1.1 + tall + _style.footnote_height(remarks)))
    root, strongest = (1.5, rows / 2), max(map(abs, effects), default=1.0)
    beside = ax.transData + ScaledTranslation(0.16, 0, ax.figure.dpi_scale_trans)

    for node, place in places.items():
        for child in drawn.drawn_children[node]:
            dashes = "--" if node in drawn.ors else "-"
            _edge(ax, places[child], place, color=_style.GREY, linewidth=0.8, linestyle=dashes)
        if node >= first:
            effect, bend = effects[node - first], (_BEND, place[1])
            colour = wording.colour(effect)
            _edge(ax, place, bend, root, color=colour, linewidth=0.7 + 3 * abs(effect) / strongest)
            box = {"boxstyle": "round,pad=0.25", "color": colour}
            text = signed(effect) + marks[node - first].dagger
            _label(ax, place, text, "white", bbox=box, ha="left", transform=beside)
        if node in drawn.ors:
            ax.plot(*place, "D", color=_style.INK, markersize=11.5)
            _label(ax, place, "or", "white")
        elif len(drawn.term(node).members) > 1:
            ax.plot(*place, "o", color=_style.GREY, markerfacecolor="white", markersize=13)
            _label(ax, place, "&", _style.INK)
        else:
            ax.plot(*place, "o", color=_style.GREY, markersize=4)
    circle = {"boxstyle": "circle", "facecolor": "white", "edgecolor": _style.GREY}
    _label(ax, root, "sum", _style.INK, bbox=circle)

    texts = ["\n".join(lines) for lines in labels.values()]
    ax.set_yticks([places[leaf][1] for leaf in labels], texts, **_style.literal())
    headings = {1.08: "concepts", root[0]: "output"}
    headings |= {0.5: "shared parts"} if drawn.coalitions else {}
    ax.set_xticks(list(headings), list(headings.values()))
    ax.tick_params(length=0)
    ax.tick_params(axis="x", labelcolor=_style.GREY)
    ax.set(xlim=(-0.015, 1.6), ylim=(rows + 0.7, -0.7), frame_on=False)
    _style.title(ax, f"{drawn.summary.count_and_r2()}: {drawn.summary.subject.output}")
    _style.footnote(ax, remarks)
    return ax


def _edge(ax: Axes, *points: Point, **style: Any) -> None:
    ax.plot(*zip(*points, strict=True), alpha=0.5, zorder=1, **style)


def _label(ax: Axes, place: Point, text: str, ink: str, ha: str = "center", **style: Any) -> None:
    ax.text(*place, text, ha=ha, va="center", fontsize=8.5, color=ink, **style)

"""The And-Or graph."""

from typing import Any

from matplotlib.axes import Axes

from harsanyi._core import wording
from harsanyi._core.concepts import Concepts, result_of
from harsanyi._methods.graph import AndOrGraph
from harsanyi._methods.graph.graph import nodes_of
from harsanyi._methods.summarize import readable
from harsanyi.plot import _style


def graph(result: AndOrGraph | Concepts, *, ax: Axes | None = None) -> Axes:
    """Variables on the left, then shared coalitions, then concepts, whose effects are summed."""
    if isinstance(result, AndOrGraph):
        drawn = nodes_of(result_of(result.summary))
    else:
        drawn = nodes_of(readable(result_of(result)))
    places, effects, first = drawn.places, drawn.effects, drawn.first_concept
    labels, signed = wording.variable_labels(drawn.summary), wording.signed_format(effects)
    letters = max([8, *(wording.text_width(labels[i]) for i in places if i < len(labels))])
    rows = max([1, *(y for _, y in places.values())])
    ax = _style.axes(ax, (6.2 + 0.075 * letters, 1.1 + 0.27 * rows))
    root, strongest = (1.4, rows / 2), max(map(abs, effects), default=1.0)

    def node(place: tuple[float, float], text: str, shape: str, fill: str = "white") -> None:
        plain = fill == "white"
        box = {"boxstyle": shape, "facecolor": fill, "edgecolor": _style.GREY if plain else fill}
        ink = _style.INK if plain else "white"
        ax.text(*place, text, ha="center", va="center", fontsize=8.5, color=ink, bbox=box)

    def edge(start: tuple[float, float], end: tuple[float, float], **style: Any) -> None:
        ax.plot((start[0], end[0]), (start[1], end[1]), alpha=0.5, **style)

    for index, place in places.items():
        for child in drawn.children[index]:
            edge(places[child], place, color=_style.GREY, linewidth=0.8)
        if index >= first:
            effect = effects[index - first]
            colour = wording.colour(effect)
            edge(place, root, color=colour, linewidth=0.7 + 3 * abs(effect) / strongest)
            node(place, signed(effect), "round,pad=0.25,rounding_size=0.6", colour)
        elif drawn.children[index]:
            node(place, "&", "circle,pad=0.12")
        else:
            ax.plot(*place, "o", color=_style.GREY, markersize=4)
    node(root, "sum", "circle")

    leaves = [index for index in places if index < len(labels)]
    ax.set_yticks([places[i][1] for i in leaves], [labels[i] for i in leaves], **_style.literal())
    headings = {1.0: "concepts (AND)", root[0]: "output"}
    headings |= {0.5: "shared parts (AND)"} if drawn.coalitions else {}
    ax.set_xticks(list(headings), list(headings.values()))
    ax.tick_params(length=0)
    ax.tick_params(axis="x", labelcolor=_style.GREY)
    ax.set(xlim=(-0.015, 1.5), ylim=(rows + 0.7, -0.7), frame_on=False)
    _style.title(ax, f"{wording.count_and_r2(drawn.summary)}: {drawn.summary.subject.output}")
    return ax

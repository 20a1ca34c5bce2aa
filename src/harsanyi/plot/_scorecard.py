"""A scorecard's tables: steps for numbers, bars for categories, and tiles for interactions."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from harsanyi._additive.bins import Ranges
from harsanyi._core import checks, wording
from harsanyi._core.lattice import Floats
from harsanyi._scorecard import Scorecard, findings
from harsanyi._scorecard.terms import CardTerm
from harsanyi._scorecard.variables import MISSING, Variable
from harsanyi.plot import _style

_SIGNED = LinearSegmentedColormap.from_list("signed", [wording.LOWERS, "#f4f4f4", wording.RAISES])
_WELL_KNOWN = 30  # rows, from which a tile has its full size
_LETTERS = 22
_PANEL = (4.1, 3.1)  # inches


def table(card: Scorecard, concept: Any, *, target: Any = None, ax: Axes | None = None) -> Axes:
    """Draw one table of a scorecard, with the rows behind its cells.

    Args:
        card: from `distill`.
        concept: a variable's name, or a tuple of names.
        target: the class or output, of several.
        ax: where to draw; by default on a new figure.
    """
    term, output = _term(_checked(card), concept), card.scale.output(target)
    ax = _style.axes(ax, (6.4, 4.2))
    _draw(ax, card, term, output)
    return ax


def scorecard(
    card: Scorecard,
    concepts: Iterable[Any] | None = None,
    *,
    top: int = 6,
    target: Any = None,
    title: str | None = None,
    figure: Figure | SubFigure | None = None,
) -> Figure | SubFigure:
    """Draw a scorecard's leading tables side by side, and return the figure.

    Args:
        card: from `distill`.
        concepts: the tables to draw. By default a third are the first interactions, and the others
            the variables with the largest gain.
        top: the number of tables, without `concepts`.
        target: the class or output, of several.
        title: by default, the scorecard's size and R². An empty one is left out.
        figure: an empty figure or subfigure to draw on.
    """
    output = _checked(card).scale.output(target)
    if concepts is None:
        terms = _leading(card, checks.whole_number("top", top))
    else:
        terms = [_term(card, concept) for concept in concepts]
    if not terms:
        raise ValueError("There are no tables to draw.")
    columns = 2 if len(terms) == 4 else min(len(terms), 3)
    rows = math.ceil(len(terms) / columns)
    if figure is None:
        from matplotlib import pyplot

        size = (_PANEL[0] * columns, _PANEL[1] * rows + 0.5)
        figure = pyplot.figure(figsize=size, layout="constrained")
    panels = figure.subfigures(rows, columns, squeeze=False, wspace=0.03, hspace=0.04)
    for panel, term in zip(panels.flat, terms, strict=False):
        _draw(_style.axes(panel.add_subplot()), card, term, output)
    title = findings.headline(card.content, card.evidence) if title is None else title
    if title:
        text = "\n".join(textwrap.fill(line, 44 * columns) for line in title.splitlines())
        figure.suptitle(text, x=0.01, ha="left", size=12, color=_style.INK, **_style.literal())
    return figure


def _checked(card: Any) -> Scorecard:
    return checks.instance(card, Scorecard, "Pass the result of distill.")


def _term(card: Scorecard, concept: Any) -> CardTerm:
    names = {concept} if isinstance(concept, str) else set(concept)
    terms = {card.content.concept(term): term for term in card.content.terms}
    for own, term in terms.items():
        if set(own) == names:
            return term
    raise KeyError(f"The scorecard has no table {concept!r}. It has {checks.listing(terms)}.")


def _leading(card: Scorecard, top: int) -> list[CardTerm]:
    ranked = [card.content.terms[i] for i in np.argsort(-card.terms().gain, kind="stable")]
    own = [term for term in ranked if len(term.variables) == 1]
    joint = [term for term in ranked if len(term.variables) > 1][: max(top // 3, top - len(own))]
    return own[: top - len(joint)] + joint


def _draw(ax: Axes, card: Scorecard, term: CardTerm, output: int) -> None:
    scale, variables = card.scale, [card.content.variables[j] for j in term.variables]
    factor = scale.points.factor if scale.points else 1
    effects, sides = term.effects[..., output] * factor, term.rows.shape
    across = max(range(len(sides)), key=lambda a: (variables[a].bins.ordered > 0, sides[a]))
    _style.title(ax, wording.drawn_key_label(card.content.concept(term), 40))
    if len(sides) == 1 and variables[0].bins.ordered:
        axis = _steps(ax, variables[0], effects, term.rows)
    elif len(sides) == 1:
        axis = _bars(ax, card.content.labels(term)[0], effects, term.rows)
    elif len(sides) == 2 and variables[across].bins.ordered > 4 and sides[1 - across] <= 3:
        axis = _curves(ax, card, term, across, output, factor)
    else:
        axis = _tiles(ax, card, term, across, effects)

    subject = scale.subject_of(output)
    if scale.link == "log" and not scale.points:
        _style.effect_axis(axis, subject)
        axis.set_major_formatter(lambda effect, _: f"×{math.exp(effect):.4g}")
        label = f"factor on {subject.name or 'the prediction'}"
    else:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(lambda effect, _: f"{effect:+zg}" if effect else "0")
        label = "points" if scale.points else subject.output
    axis.set_label_text(_short(label, 44), size=8.5, color=_style.GREY, **_style.literal())


def _steps(ax: Axes, variable: Variable, effects: Floats, rows: Floats) -> Any:
    """Draw a variable's ranges as bars, above the density of the rows."""
    lefts, widths = _range_axis(ax, variable, "grey: the rows")
    colours = [wording.colour(effect) for effect in effects]
    ax.bar(lefts, effects, widths, align="edge", color=colours, alpha=0.75, linewidth=0)
    ax.plot(*_stairs(variable, lefts, widths, effects), color=_style.INK, linewidth=1)
    low, high = min(effects.min(), 0), max(effects.max(), 0)
    span, density = (high - low) or 1.0, rows / widths / (rows / widths).max()
    ax.bar(lefts, 0.14 * span * density, widths, low - 0.2 * span, align="edge", color="#c9ced6")
    ax.set_ylim(low - 0.2 * span, high + 0.06 * span)
    return ax.yaxis


def _curves(
    ax: Axes, card: Scorecard, term: CardTerm, across: int, output: int, factor: float
) -> Any:
    """Draw a pair with both its variables' own tables, as a curve for each of a few groups."""
    own = {t.variables[0]: t for t in card.content.terms if len(t.variables) == 1}
    along, other = (own[term.variables[axis]] for axis in (across, 1 - across))
    variable, name = card.content.variables[along.variables[0]], card.content.concept(other)[0]
    lefts, widths = _range_axis(ax, variable, "with both variables' own tables")
    joint = np.moveaxis(term.effects[..., output], across, -1)[:, term.groups[across]]
    groups = term.groups[1 - across]
    totals = np.bincount(groups, other.rows * other.effects[:, output])
    levels = totals / (np.bincount(groups, other.rows) + 1e-300)
    lines = []
    for curve, level, colour in zip(joint, levels, _style.SERIES, strict=False):
        heights = factor * (curve + level + along.effects[:, output])
        lines += ax.plot(*_stairs(variable, lefts, widths, heights), color=colour, linewidth=1.8)
    legend = ax.legend(lines, [" "] * len(lines), frameon=False, fontsize=8, handlelength=1.2)
    for text, label in zip(legend.get_texts(), card.content.labels(term)[1 - across], strict=True):
        text.set(text=f"{_short(name, 14)}: {_short(label, 16)}", **_style.literal())
    return ax.yaxis


def _stairs(variable: Variable, lefts: Floats, widths: Floats, heights: Floats) -> list[Floats]:
    """Return the corners of a step line, which breaks before the missing values."""
    corners = [np.column_stack([lefts, lefts + widths]).ravel(), heights.repeat(2)]
    return [np.insert(each, 2 * variable.bins.ordered, np.nan) for each in corners]


def _range_axis(ax: Axes, variable: Variable, remark: str) -> tuple[Floats, Floats]:
    """Label the x axis with a variable's ranges, and return where each starts and how wide it is.

    They have their true widths, unless a few would then fill the axis.
    """
    bins = variable.bins
    assert isinstance(bins, Ranges)
    gaps, n = np.diff(bins.edges), bins.ordered
    is_true = n > 4 and variable.kind == "number" and gaps.max() < gaps.sum() / 4
    if is_true:
        end = np.median(gaps)
        ends = np.concatenate([bins.edges[:1] - end, bins.edges, bins.edges[-1:] + end])
        ends -= 0.5 * bool(variable.whole)
        ticks = MaxNLocator(6, steps=[1, 2, 5, 10], integer=bool(variable.whole)).tick_values(
            ends[0], ends[-1]
        )
        places = [tick for tick in ticks if ends[0] <= tick <= ends[-1]]
        labels = [f"{place:zg}" for place in places]
    elif n > 4:
        ends, remark = np.arange(n + 1.0), f"{remark}; ranges drawn equally wide"
        places, labels = _edge_ticks(variable, bins.edges)
    else:
        ends = np.arange(n + 1.0)
        places, labels = list(ends[1:] - 0.5), variable.labels(bins)[:n]
    lefts, widths, span = ends[:-1], np.diff(ends), ends[-1] - ends[0]
    if bins.has_missing:
        lefts, widths = np.append(lefts, ends[-1] + span / 8), np.append(widths, span / 10)
        places, labels = [*places, lefts[-1] + widths[-1] / 2], [*labels, MISSING]
    ax.set_xticks(places, labels, size=8)
    ax.set_xlim(lefts[0], lefts[-1] + widths[-1])
    ax.set_xlabel(remark, size=8, color=_style.GREY)
    ax.axhline(0, color=_style.GREY, linewidth=0.6)
    return lefts, widths


def _edge_ticks(variable: Variable, edges: Floats) -> tuple[list[float], list[str]]:
    """Label the roundest edges that keep their distance, where they stand at 1, 2, ..."""
    texts = [variable.edge_text(edge) for edge in edges]
    room = (len(edges) + 1) * max(max(map(len, texts)) + 2, 5) / 36
    chosen: list[int] = []
    for i in sorted(range(len(edges)), key=lambda i: len(texts[i].strip("-0.").removesuffix("5"))):
        if all(abs(i - other) >= room for other in chosen):
            chosen.append(i)
    return [i + 1.0 for i in sorted(chosen)], [texts[i] for i in sorted(chosen)]


def _bars(ax: Axes, labels: Sequence[str], effects: Floats, rows: Floats) -> Any:
    most = max(round(_inches(ax) * 6.5), 4)
    shown = np.argsort(-rows, kind="stable")[:most]
    shown = shown[np.argsort(effects[shown], kind="stable")]
    colours = [wording.colour(effect) for effect in effects[shown]]
    ax.barh(range(len(shown)), effects[shown], 0.7, color=colours, alpha=0.85)
    ax.axvline(0, color=_style.GREY, linewidth=0.6)
    ax.set_yticks(range(len(shown)), [_short(labels[i]) for i in shown], **_style.literal())
    ax.tick_params(axis="y", length=0, labelsize=8)
    ax.spines["left"].set_visible(False)
    counts = ax.secondary_yaxis("right")
    counts.set_yticks(range(len(shown)), [wording.amount_text(rows[i]) for i in shown])
    counts.tick_params(length=0, labelsize=7.5, labelcolor=_style.GREY)
    counts.spines["right"].set_visible(False)
    left_out = f"{len(labels) - len(shown)} rarer cells left out; " * (len(labels) > len(shown))
    ax.set_title(f"{left_out}rows", loc="right", size=7.5, color=_style.GREY)
    return ax.xaxis


def _tiles(ax: Axes, card: Scorecard, term: CardTerm, across: int, effects: Floats) -> Any:
    """Draw each cell in the colour of its effect, and smaller where few rows are behind it."""
    variables = [card.content.variables[j] for j in term.variables]
    labels = card.content.labels(term)
    effects, rows = (
        np.moveaxis(x, across, -1).reshape(-1, x.shape[across]) for x in (effects, term.rows)
    )
    down = [axis for axis in range(len(labels)) if axis != across]

    y, x = np.indices(rows.shape).reshape(2, -1)
    half = 0.47 * np.sqrt(np.clip(rows.ravel() / min(_WELL_KNOWN, rows.max()), 0.06, 1))
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * half[:, None, None]
    limit = abs(effects[rows >= min(_WELL_KNOWN, rows.max())]).max() or 1.0
    tiles = PolyCollection(
        list(corners + np.column_stack([x, y])[:, None]),
        array=effects.ravel(),
        cmap=_SIGNED,
        norm=Normalize(-limit, limit),
        linewidths=0,
    )
    ax.add_collection(tiles)
    ax.set(xlim=(-0.5, rows.shape[1] - 0.5), ylim=(-0.5, rows.shape[0] - 0.5))
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0, labelsize=8)

    names = [
        " / ".join(
            _short(labels[axis][i], _LETTERS // len(down))
            for axis, i in zip(down, cell, strict=True)
        )
        for cell in np.ndindex(*(len(labels[axis]) for axis in down))
    ]
    step = math.ceil(len(names) / (_inches(ax) * 7))
    ax.set_yticks(range(0, len(names), step), names[::step], **_style.literal())
    bins = variables[across].bins.merged(term.groups[across])
    if isinstance(bins, Ranges) and bins.ordered > 4 and not bins.has_missing:
        places, texts = _edge_ticks(variables[across], bins.edges)
        ax.set_xticks(np.subtract(places, 0.5), texts)
        ax.tick_params(axis="x", length=3)
    else:
        _style.named_ticks(ax, [_short(label, 14) for label in labels[across]])
    few = f"; small tiles: under {_WELL_KNOWN} rows" * bool((rows < _WELL_KNOWN).any())
    ax.set_xlabel(
        _short(variables[across].name) + few, size=8, color=_style.GREY, **_style.literal()
    )
    bar = ax.figure.colorbar(tiles, ax=ax, aspect=30, pad=0.02)
    bar.ax.spines[:].set_visible(False)
    bar.ax.tick_params(labelsize=8, length=2, color=_style.GREY)
    return bar.ax.yaxis


def _inches(ax: Axes) -> float:
    return float(ax.bbox.height / ax.figure.dpi)


def _short(text: str, letters: int = _LETTERS) -> str:
    return wording.isolated(text if len(text) <= letters else text[: letters - 1].rstrip() + "…")

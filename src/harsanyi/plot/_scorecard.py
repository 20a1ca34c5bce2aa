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
from matplotlib.ticker import FuncFormatter, MaxNLocator

from harsanyi._additive.bins import Ranges
from harsanyi._core import checks, wording
from harsanyi._core.lattice import Floats
from harsanyi._scorecard import Scorecard, findings
from harsanyi._scorecard.terms import Term
from harsanyi._scorecard.variables import MISSING, Variable
from harsanyi.plot import _style

_SIGNED = LinearSegmentedColormap.from_list("signed", [wording.LOWERS, "#f4f4f4", wording.RAISES])
_WELL_KNOWN = 30  # rows, from which a tile has its full size
_LETTERS, _TICKS = 22, 7
_PANEL = (4.1, 3.1)  # inches
_FACTORS = (1, 1.01, 1.02, 1.05, 1.1, 1.2, 1.5, 2, 3, 5, 10, 30, 100, 1000)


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
    grid = figure.add_gridspec(rows, columns, wspace=0.05, hspace=0.08)
    for place, term in enumerate(terms):
        _draw(_style.axes(figure.add_subplot(grid[place])), card, term, output)
    title = findings.headline(card.content, card.evidence) if title is None else title
    if title:
        text = "\n".join(textwrap.fill(line, 44 * columns) for line in title.splitlines())
        figure.suptitle(text, x=0.01, ha="left", size=12, color=_style.INK, **_style.literal())
    return figure


def _checked(card: Any) -> Scorecard:
    return checks.instance(card, Scorecard, "Pass the result of distill.")


def _term(card: Scorecard, concept: Any) -> Term:
    names = {concept} if isinstance(concept, str) else set(concept)
    terms = {card.content.concept(term): term for term in card.content.terms}
    for own, term in terms.items():
        if set(own) == names:
            return term
    raise KeyError(f"The scorecard has no table {concept!r}. It has {checks.listing(terms)}.")


def _leading(card: Scorecard, top: int) -> list[Term]:
    ranked = [card.content.terms[i] for i in np.argsort(-card.terms().gain, kind="stable")]
    own = [term for term in ranked if len(term.variables) == 1]
    joint = [term for term in ranked if len(term.variables) > 1][: max(top // 3, top - len(own))]
    return own[: top - len(joint)] + joint


def _draw(ax: Axes, card: Scorecard, term: Term, output: int) -> None:
    scale, variable = card.scale, card.content.variables[term.variables[0]]
    effects = term.effects[..., output] * (scale.points.factor if scale.points else 1)
    _style.title(ax, wording.drawn_key_label(card.content.concept(term), 40))
    if len(term.variables) > 1:
        axis = _tiles(ax, card, term, effects)
    elif isinstance(variable.bins, Ranges):
        axis = _steps(ax, variable, variable.bins, effects, term.rows)
    else:
        axis = _bars(ax, card.content.labels(term)[0], effects, term.rows)

    subject = scale.subject_of(output)
    if scale.link == "log" and not scale.points:
        _as_factors(axis)
        label = f"factor on {subject.name or 'the prediction'}"
    else:
        axis.set_major_locator(MaxNLocator(5))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:+zg}" if value else "0"))
        label = "points" if scale.points else subject.output
    axis.set_label_text(_short(label, 44), size=8.5, color=_style.GREY, **_style.literal())


def _as_factors(axis: Any) -> None:
    """Mark an axis of logarithms with round factors that keep their distance."""
    low, high = axis.get_view_interval()
    factors = [1.0]
    for factor in _FACTORS:
        if math.log(factor / factors[-1]) > (high - low) / 8:
            factors.append(factor)
    both = sorted({*factors, *(float(f"{1 / factor:.2g}") for factor in factors)})
    shown = [factor for factor in both if low <= math.log(factor) <= high]
    axis.set_ticks(np.log(shown), [f"×{factor:g}" for factor in shown])


def _steps(ax: Axes, variable: Variable, bins: Ranges, effects: Floats, rows: Floats) -> Any:
    """Draw ranges at their true widths, or all alike where a few would fill the axis."""
    edges, n = bins.edges, bins.ordered
    widths = np.diff(edges)
    is_true = n > 4 and widths.max() < widths.sum() / 4
    widths = widths / np.median(widths) if is_true else np.ones(max(n - 2, 0))
    ends = np.cumsum([0, 1, *widths, 1])[: n + 1]
    lefts, rights = np.append(ends[:-1], 1.05 * ends[-1]), np.append(ends[1:], 1.05 * ends[-1] + 1)
    rights[-1] = max(rights[-1], 1.1 * ends[-1])
    lefts, widths = lefts[: bins.size], (rights - lefts)[: bins.size]

    colours = [wording.colour(effect) for effect in effects]
    ax.bar(lefts, effects, widths, align="edge", color=colours, alpha=0.75, linewidth=0)
    ax.stairs(effects[:n], ends, baseline=None, color=_style.INK, linewidth=1)
    ax.axhline(0, color=_style.GREY, linewidth=0.6)
    low, high = min(effects.min(), 0), max(effects.max(), 0)
    span = (high - low) or 1.0
    density = rows / widths / (rows / widths).max()
    ax.bar(lefts, 0.14 * span * density, widths, low - 0.2 * span, align="edge", color="#c9ced6")
    ax.set(ylim=(low - 0.2 * span, high + 0.06 * span), xlim=(0, lefts[-1] + widths[-1]))

    if n <= 4:
        places, labels = list(lefts + widths / 2), variable.labels(bins)
    else:
        places, labels = _edge_ticks(variable, edges, ends[1:-1])
        if bins.has_missing:
            kept = sum(place < 0.87 * ends[-1] for place in places)
            places, labels = [*places[:kept], lefts[-1] + widths[-1] / 2], [*labels[:kept], MISSING]
    ax.set_xticks(places, labels)
    ax.set_xlabel(
        "grey: the rows" + ", in cells of equal width" * (n > 4 and not is_true),
        size=8,
        color=_style.GREY,
    )
    return ax.yaxis


def _edge_ticks(variable: Variable, edges: Floats, places: Floats) -> tuple[list[float], list[str]]:
    """Label the roundest edges that keep their distance."""
    texts = [variable.edge_text(edge) for edge in edges]
    room = (places[-1] + 1) * max(max(map(len, texts)) + 2, 5) / 44
    chosen: list[int] = []
    for i in sorted(range(len(edges)), key=lambda i: len(texts[i].strip("-0.").removesuffix("5"))):
        if all(abs(places[i] - places[other]) >= room for other in chosen):
            chosen.append(i)
    return [places[i] for i in sorted(chosen)], [texts[i] for i in sorted(chosen)]


def _bars(ax: Axes, labels: Sequence[str], effects: Floats, rows: Floats) -> Any:
    most = max(round(ax.bbox.height / ax.figure.dpi * 6.5), 4)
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


def _tiles(ax: Axes, card: Scorecard, term: Term, effects: Floats) -> Any:
    """Draw each cell in the colour of its effect, and smaller where few rows are behind it."""
    variables = [card.content.variables[j] for j in term.variables]
    labels = card.content.labels(term)
    across = max(
        range(len(labels)), key=lambda a: (isinstance(variables[a].bins, Ranges), len(labels[a]))
    )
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
    step = math.ceil(len(names) / (ax.bbox.height / ax.figure.dpi * 7))
    ax.set_yticks(range(0, len(names), step), names[::step], **_style.literal())
    bins = variables[across].bins.merged(term.groups[across])
    if isinstance(bins, Ranges) and bins.ordered > 4 and not bins.has_missing:
        places, texts = _edge_ticks(variables[across], bins.edges, np.arange(1.0, bins.ordered))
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


def _short(text: str, letters: int = _LETTERS) -> str:
    return wording.isolated(text if len(text) <= letters else text[: letters - 1].rstrip() + "…")

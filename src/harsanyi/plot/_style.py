"""The look that all plots share, set on each axes and never globally."""

import textwrap
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis, YAxis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import Locator, MaxNLocator
from matplotlib.transforms import ScaledTranslation

from harsanyi._core import wording
from harsanyi._core.lattice import Floats
from harsanyi._core.subject import Subject

INK, GREY, FAINT = "#1f2937", "#6b7280", "#e5e7eb"
# Okabe and Ito's colours, safe for colour-blind readers, each with a marker of its own.
SERIES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MARKERS = "os^Dv<>"
RISING = LinearSegmentedColormap.from_list("rising", wording.RAMP)
_BELOW_TICKS, _LETTER = 0.4, 0.065  # inches: room for an axis label, and a letter of a legend
_SMALL_PRINT, _UPRIGHT = 74, 32  # letters a line, in a footnote and along a vertical axis
_LONGEST = 40  # letters of a name or a category
_CROWDED = 0.25  # of their range, within which nine in ten values hide each other
_WIDE_FONTS = ("Noto Sans CJK JP", "Microsoft YaHei", "Hiragino Sans GB", "Segoe UI Emoji")


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 3.8)) -> Axes:
    """`ax`, or the axes of a new figure of `size` inches, in the shared style."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK, labelsize=9)
    ax.set_axisbelow(True)
    return ax


def labelled_rows(ax: Axes | None, labels: list[str], below: float = 0) -> tuple[Axes, Floats]:
    """Make axes with a labelled row for each of `labels`, and return the rows' heights too.

    A new figure is `below` inches taller, for what goes under the axes.
    """
    spans = np.array([1 + 0.6 * text.count("\n") for text in labels])
    letters = max([0, *(wording.text_width(line) for text in labels for line in text.split("\n"))])
    ax = axes(ax, (4.8 + 0.075 * letters, 1.1 + below + 0.29 * max(spans.sum(), 2)))
    heights = spans.cumsum() - spans / 2
    ax.set_yticks(heights, labels, **literal())
    ax.set_ylim(max(spans.sum(), 1), 0)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="y", color=FAINT, linewidth=0.6)
    ax.use_sticky_edges = False
    ax.margins(x=0.17)
    return ax, heights


def note(ax: Axes, text: str, x: float, y: float, rightwards: bool = True) -> None:
    """Write a few words beside a point."""
    ax.annotate(
        text,
        (x, y),
        (6 if rightwards else -6, 0),
        textcoords="offset points",
        ha="left" if rightwards else "right",
        va="center",
        fontsize=8.5,
        color=INK,
        bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.5},
    )


def series(index: int) -> dict[str, Any]:
    """Return the colour and marker of the index-th line."""
    return {"color": SERIES[index % len(SERIES)], "marker": MARKERS[index % len(MARKERS)]}


def literal() -> dict[str, Any]:
    """Text options under which users' words appear as typed: `$` starts no formula."""
    return {"parse_math": False, "usetex": False, "fontfamily": list(_fonts())}


def title(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", fontsize=10, color=INK, **literal())


def label(text: str) -> str:
    """Fit a name or a category on one line. A long one loses its middle, since ends differ."""
    half = _LONGEST // 2
    return wording.isolated(text if len(text) <= _LONGEST else f"{text[:half]}…{text[1 - half :]}")


def effect_axis(axis: Axis, subject: Subject, what: str = "effect on") -> None:
    """Label an axis of effects. Under a log link its ticks are changes in per cent."""
    output = subject.quantity if subject.is_logarithm else subject.output
    text = f"{what} {wording.printable(output)}"
    is_upright = isinstance(axis, YAxis)
    axis.set_label_text(textwrap.fill(text, _UPRIGHT) if is_upright else text, **literal())
    axis.label.set_fontsize(9 if is_upright else 10)
    if subject.is_logarithm:
        axis.set_major_locator(_RoundFactors())
        axis.set_major_formatter(
            lambda x, _: wording.change_text(x).replace(".0%", "%") if x else "0"
        )


class _RoundFactors(Locator):
    """Ticks on an axis of logarithms, at round factors."""

    def __call__(self) -> Sequence[float]:
        assert self.axis is not None
        low, high = np.exp(np.sort(self.axis.get_view_interval()))
        powers = 10.0 ** np.arange(-6, 7)
        factors = np.outer(powers, [1, 2, 5] if high / low < 300 else [1]).ravel()
        factors = np.asarray(MaxNLocator(6).tick_values(low, high)) if high / low < 4 else factors
        return list(np.log(factors[(low <= factors) & (factors <= high)]).round(12))


def value_axis(ax: Axes, values: Floats, name: str) -> None:
    """Label the x axis with a variable. If its values crowd together, they get even steps."""
    distinct, title = np.unique(values[np.isfinite(values)]), label(name)
    least, low, high, most = np.quantile(values[np.isfinite(values)], [0, 0.05, 0.95, 1])
    if high - low < _CROWDED * (most - least):
        reach, ranks = most - least, np.arange(len(distinct))
        knots = np.r_[least - reach, distinct, most + reach]
        steps = np.r_[-len(ranks), ranks, 2 * len(ranks)]
        to_steps, back = (
            partial(np.interp, xp=knots, fp=steps),
            partial(np.interp, xp=steps, fp=knots),
        )
        ax.set_xscale("function", functions=(to_steps, back))
        marked = distinct[np.unique(np.linspace(0, ranks[-1], 6).round().astype(int))]
        ax.set_xticks(marked, [wording.value_text(value) for value in marked.tolist()])
        title += " (uneven steps)"
    ax.set_xlabel(title, **literal())


def named_ticks(ax: Axes, labels: Sequence[str]) -> None:
    """Put labels at 0, 1, ... along the x axis: slanted if they would touch, or every other."""
    longest = max(map(len, labels))
    is_crowded = len(labels) * longest > 45
    slanted: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    step = 2 if is_crowded and longest <= 2 and all(map(str.isdigit, labels)) else 1
    options = slanted if is_crowded and step == 1 else {}
    ax.set_xticks(range(0, len(labels), step), labels[::step], **options, **literal())


def legend(
    ax: Axes, handles: Sequence[Any], labels: Sequence[str], remarks: Sequence[str] = ()
) -> None:
    """Put a legend below the axis and its label, where it can cover no data. Set the ticks first.

    Any `remarks` stand between the two, as a footnote.
    """
    footnote(ax, remarks)
    figure = ax.figure
    ticks = max((tick.get_window_extent().height for tick in ax.get_xticklabels()), default=0)
    below = ticks / figure.dpi + _BELOW_TICKS + footnote_height(remarks)
    drop = ScaledTranslation(0, -below, figure.dpi_scale_trans)
    entries = [0.55 + _LETTER * wording.text_width(text) for text in labels]
    room = ax.bbox.width / figure.dpi
    columns = len(entries) if sum(entries) <= room else int(room / max(entries))
    box = ax.legend(
        handles,
        [" "] * len(labels),
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=ax.transAxes + drop,
        ncols=max(1, columns),
        borderpad=0,
        borderaxespad=0,
        columnspacing=1.4,
        frameon=False,
        fontsize=8.5,
    )
    for entry, text in zip(box.get_texts(), labels, strict=True):
        entry.set(text=text, **literal())  # set late, or a leading underscore would hide it


def footnote(ax: Axes, remarks: Sequence[str], *, below_label: bool = True) -> None:
    """Write small print under the axis label, or under the axes.

    It ends at the right edge: what overhung that would make a layout shrink the axes.
    """
    lines = [line for remark in remarks for line in textwrap.wrap(remark, _SMALL_PRINT)]
    if lines:
        anchor: Any = ("axes fraction", ax.xaxis.label if below_label else "axes fraction")
        place: dict[str, Any] = {"xycoords": anchor, "textcoords": "offset points", "va": "top"}
        small: dict[str, Any] = {"fontsize": 8, "color": GREY, "annotation_clip": False}
        ax.annotate("\n".join(lines), (1, 0), (0, -6), ha="right", **place, **small, **literal())


def footnote_height(remarks: Sequence[str]) -> float:
    """Count the inches that a new figure needs for these remarks."""
    return 0.14 * sum(len(textwrap.wrap(remark, _SMALL_PRINT)) for remark in remarks)


@cache
def _fonts() -> tuple[str, ...]:
    """List the default font, then those installed for scripts that it lacks."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return ("sans-serif", *(name for name in _WIDE_FONTS if name in installed))

"""The look that all plots share, set on each axes and never globally."""

import textwrap
from collections.abc import Sequence
from functools import cache
from typing import Any

from matplotlib import colormaps, font_manager
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.transforms import ScaledTranslation

from harsanyi._core import wording

INK, GREY, FAINT = "#1f2937", "#6b7280", "#e5e7eb"
# Okabe and Ito's colours, safe for colour-blind readers, each with a marker of its own.
SERIES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MARKERS = "os^Dv<>"
# For values from low to high: viridis without its yellow, which is faint on white.
RISING = ListedColormap(colormaps["viridis"](range(225)))
_BELOW_TICKS, _LETTER = 0.4, 0.065  # inches: room for an axis label, and a letter of a legend
_SMALL_PRINT, _UPRIGHT = 74, 32  # letters a line, in a footnote and along a vertical axis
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


def series(index: int) -> dict[str, Any]:
    """The colour and marker of the index-th line."""
    return {"color": SERIES[index % len(SERIES)], "marker": MARKERS[index % len(MARKERS)]}


def literal() -> dict[str, Any]:
    """Text options under which users' words appear as typed: `$` starts no formula."""
    return {"parse_math": False, "usetex": False, "fontfamily": list(_fonts())}


def title(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", fontsize=10, color=INK, **literal())


def ylabel(ax: Axes, text: str) -> None:
    ax.set_ylabel(textwrap.fill(text, _UPRIGHT), fontsize=9, **literal())


def named_ticks(ax: Axes, labels: Sequence[str]) -> None:
    """Labels at 0, 1, ... along the x axis, slanted if they would touch."""
    slanted: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    options = slanted if len(labels) * max(map(len, labels)) > 45 else {}
    ax.set_xticks(range(len(labels)), labels, **options, **literal())


def legend(
    ax: Axes, handles: Sequence[Any], labels: Sequence[str], remarks: Sequence[str] = ()
) -> None:
    """A legend below the axis and its label, where it can cover no data. Set the ticks first.

    Any `remarks` stand between the two, as a footnote.
    """
    footnote(ax, remarks)
    figure = ax.figure
    ticks = max((tick.get_window_extent().height for tick in ax.get_xticklabels()), default=0)
    below = ticks / figure.dpi + _BELOW_TICKS + footnote_height(remarks)
    drop = ScaledTranslation(0, -below, figure.dpi_scale_trans)
    entries = [0.55 + _LETTER * wording.text_width(label) for label in labels]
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
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **literal())  # set late, or a leading underscore would hide it


def footnote(ax: Axes, remarks: Sequence[str], *, below_label: bool = True) -> None:
    """Small print under the axis label, or under the axes.

    It ends at the right edge: what overhung that would make a layout shrink the axes.
    """
    lines = [line for remark in remarks for line in textwrap.wrap(remark, _SMALL_PRINT)]
    if lines:
        anchor: Any = ("axes fraction", ax.xaxis.label if below_label else "axes fraction")
        place: dict[str, Any] = {"xycoords": anchor, "textcoords": "offset points", "va": "top"}
        small: dict[str, Any] = {"fontsize": 8, "color": GREY, "annotation_clip": False}
        ax.annotate("\n".join(lines), (1, 0), (0, -6), ha="right", **place, **small, **literal())


def footnote_height(remarks: Sequence[str]) -> float:
    """The inches that a new figure needs for these remarks."""
    return 0.14 * sum(len(textwrap.wrap(remark, _SMALL_PRINT)) for remark in remarks)


@cache
def _fonts() -> tuple[str, ...]:
    """The default font, then those installed for scripts that it lacks."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return ("sans-serif", *(name for name in _WIDE_FONTS if name in installed))

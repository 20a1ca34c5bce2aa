"""The look that all plots share, set on each axes and never globally."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes

INK, GREY, FAINT = "#1f2937", "#6b7280", "#e5e7eb"
# Okabe and Ito's colours, safe for colour-blind readers, each with a marker of its own.
SERIES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MARKERS = "os^Dv<>"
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


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str], **options: Any) -> None:
    box = ax.legend(handles, [" "] * len(labels), frameon=False, fontsize=8.5, **options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **literal())  # set late, or a leading underscore would hide it


@cache
def _fonts() -> tuple[str, ...]:
    """The default font, then those installed for scripts that it lacks."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return ("sans-serif", *(name for name in _WIDE_FONTS if name in installed))

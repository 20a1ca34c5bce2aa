"""Concepts on the input itself: words in the text, patches on the picture."""

import math
import re

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from harsanyi._core import checks, wording
from harsanyi._core.concepts import Concepts, result_of
from harsanyi._core.result import Result
from harsanyi._methods.summarize import readable
from harsanyi.plot import _style

_LINE = 84  # letters
_ACROSS = 4  # pictures


def highlight(concepts: Concepts, *, top: int = 8, ax: Axes | None = None) -> Axes:
    """The text or picture once for each of the `top` strongest concepts, with its parts marked."""
    summary = readable(result_of(concepts))
    rows = summary.terms.strongest(checks.whole_number("top", top))
    if summary.subject.picture is None and summary.subject.text is None:
        raise ValueError("highlight needs the result of a text or an image. For a table, use bars.")
    ax = (_words if summary.subject.picture is None else _patches)(summary, rows, ax)
    ax.set_axis_off()
    _style.title(ax, f"{wording.count_and_r2(summary)}: {summary.subject.output}")
    return ax


def _words(summary: Result, rows: list[int], ax: Axes | None) -> Axes:
    """Words stand on a grid of monospaced letters, so that no text needs measuring."""
    cells, column, line = [], 0, 0
    for piece, variable in wording.text_pieces(summary.subject):
        for token in re.findall(r"\s+|\S+", piece):
            word = " " if token.isspace() else wording.printable(token)
            width = wording.cell_width(word)
            if column and column + width > _LINE and word != " ":
                column, line = 0, line + 1
            cells.append((word, variable, column, line, width))
            column += width
    block, across = line + 1.3, (_LINE if line else max(column, 50)) + 10
    ax = _style.axes(ax, (0.085 * across, 0.6 + 0.25 * block * max(len(rows), 1)))
    signed, font = wording.signed_format(summary.terms.mean[rows]), _style.literal()
    font["fontfamily"] = ["monospace", *font["fontfamily"]]
    for i, row in enumerate(rows):
        effect, members = summary.terms.mean[row], summary.terms.term(row).members
        colour = wording.colour(effect)
        ax.text(-2, i * block, signed(effect), ha="right", va="center", color=colour, fontsize=9.5)
        for word, variable, x, y, width in cells:
            marked, y_at = variable in members, i * block + y
            if marked:
                ax.add_patch(Rectangle((x - 0.3, y_at - 0.45), width + 0.6, 0.9, color=colour))
            if word != " ":
                ink = "white" if marked else _style.GREY
                ax.text(x, y_at, word, va="center", color=ink, fontsize=9.5, **font)
    ax.set(xlim=(-9, across - 9), ylim=(max(len(rows), 1) * block - 0.6, -0.7))
    return ax


def _patches(summary: Result, rows: list[int], ax: Axes | None) -> Axes:
    picture, segments = summary.subject.picture, summary.subject.segments
    assert picture is not None and segments is not None
    across, down = min(max(len(rows), 1), _ACROSS), max(math.ceil(len(rows) / _ACROSS), 1)
    tall = picture.shape[0] / picture.shape[1]
    ax = _style.axes(ax, (max(1.8 * across, 5.4), 0.4 + 1.7 * (tall + 0.2) * down))
    signed = wording.signed_format(summary.terms.mean[rows])
    for i, row in enumerate(rows):
        effect, inside = summary.terms.mean[row], np.isin(segments, summary.terms.term(row).members)
        x, y = 1.08 * (i % _ACROSS), (tall + 0.2) * (i // _ACROSS)
        faded = np.where(inside[..., None], picture, 0.3 * picture + 0.7 * 255).astype(np.uint8)
        ax.imshow(faded, extent=(x, x + 1, y + tall, y), interpolation="nearest")
        # A border of one pixel closes the outline of patches at the picture's edge.
        ys, xs = ((np.arange(size + 2) - 0.5) / picture.shape[1] for size in inside.shape)
        if inside.any():
            ax.contour(x + xs, y + ys, np.pad(inside, 1), [0.5], colors=wording.colour(effect))
        ax.text(x, y - 0.035, signed(effect), color=wording.colour(effect), fontsize=10)
    ax.set(xlim=(-0.02, 1.08 * across - 0.06), ylim=((tall + 0.2) * down - 0.18, -0.16))
    return ax

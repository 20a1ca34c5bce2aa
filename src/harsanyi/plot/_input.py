"""Concepts on the input itself: words in the text, patches on the picture."""

import math
import re
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from harsanyi._core import checks, wording
from harsanyi._core.concepts import Concepts, check_concepts
from harsanyi._solve.summarize import readable
from harsanyi.plot import _remarks, _style

_LINE = 84  # letters
_ACROSS = 4  # pictures, or half as many of an array, whose headings name their segments
_HEADING = 46  # letters


def highlight(concepts: Concepts, *, top: int = 8, ax: Axes | None = None) -> Axes:
    """Draw the text or picture for each of the `top` strongest concepts, with its parts marked."""
    summary = readable(check_concepts(concepts))
    rows = summary.terms.strongest(checks.whole_number("top", top))
    if summary.subject.picture is None and summary.subject.text is None:
        raise ValueError("highlight needs the result of a text, an image or an array. Use bars.")
    remarks = _remarks.remarks(summary, rows, or_look="Dashed outlines mark")
    draw = _words if summary.subject.picture is None else _patches
    ax = draw(summary, rows, ax, _style.footnote_height(remarks))
    _style.footnote(ax, remarks, below_label=False)
    ax.set_axis_off()
    _style.title(ax, f"{summary.count_and_r2()}: {summary.subject.output}")
    return ax


def _words(summary: Concepts, rows: list[int], ax: Axes | None, below: float) -> Axes:
    """Draw the words on a grid of monospaced letters, so that no text needs measuring."""
    cells, column, line = [], 0, 0
    for piece, variable in wording.text_pieces(summary.subject):
        for token in re.findall(r"\s+|\S+", piece):
            word = " " if token.isspace() else wording.printable(token)
            width = wording.cell_width(word)
            if column and column + width > _LINE and word != " ":
                column, line = 0, line + 1
            cells.append((word, variable, column, line, width))
            column += width
    if wording.is_right_to_left(summary.subject.text or ""):
        end = _LINE if line else column
        cells = [(word, variable, end - x - size, y, size) for word, variable, x, y, size in cells]
    headings = _headings(summary, rows)
    margin = 3 + max(map(len, headings), default=0)
    block, across = line + 1.3, (_LINE if line else max(column, 50)) + margin + 1
    ax = _style.axes(ax, (0.085 * across, 0.6 + below + 0.25 * block * max(len(rows), 1)))
    font = _style.literal()
    font["fontfamily"] = ["monospace", *font["fontfamily"]]
    for i, row in enumerate(rows):
        colour, (members, is_or) = wording.colour(summary.terms.mean[row]), summary.terms.term(row)
        box: dict[str, Any] = {"color": colour, "fill": not is_or, "linestyle": _dashes(is_or)}
        ax.text(-2, i * block, headings[i], ha="right", va="center", color=colour, fontsize=9.5)
        for word, variable, x, y, width in cells:
            marked, y_at = variable in members, i * block + y
            if marked:
                ax.add_patch(Rectangle((x - 0.3, y_at - 0.45), width + 0.6, 0.9, **box))
            if word != " ":
                ink = _style.GREY if not marked else colour if is_or else "white"
                ax.text(x, y_at, word, va="center", color=ink, fontsize=9.5, **font)
    ax.set(xlim=(-margin, across - margin), ylim=(max(len(rows), 1) * block - 0.6, -0.7))
    return ax


def _patches(summary: Concepts, rows: list[int], ax: Axes | None, below: float) -> Axes:
    picture, segments = summary.subject.picture, summary.subject.segments
    assert picture is not None and segments is not None
    is_array = summary.subject.medium == "array"
    zoom, headings = (2, _named(summary, rows)) if is_array else (1, _headings(summary, rows))
    across = min(max(len(rows), 1), _ACROSS // zoom)
    down, tall = max(math.ceil(len(rows) / across), 1), picture.shape[0] / picture.shape[1]
    pitch = tall + 0.2 / zoom
    size = (max(1.8 * zoom * across, 5.4), 0.4 + below + 1.7 * zoom * pitch * down)
    ax = _style.axes(ax, size)
    for i, (row, heading) in enumerate(zip(rows, headings, strict=True)):
        colour, (members, is_or) = wording.colour(summary.terms.mean[row]), summary.terms.term(row)
        inside = np.isin(segments, members)
        x, y = 1.08 * (i % across), pitch * (i // across)
        faded = np.where(inside[..., None], picture, 0.3 * picture + 0.7 * 255).astype(np.uint8)
        ax.imshow(
            faded, extent=(x, x + 1, y + tall, y), interpolation=None if is_array else "nearest"
        )
        # A border of one pixel closes the outline of patches at the picture's edge.
        ys, xs = ((np.arange(size + 2) - 0.5) / picture.shape[1] for size in inside.shape)
        if inside.any():
            outline: dict[str, Any] = {"colors": colour, "linestyles": _dashes(is_or)}
            ax.contour(x + xs, y + ys, np.pad(inside, 1), [0.5], **outline)
        ax.text(x, y - 0.035 / zoom, heading, color=colour, fontsize=10, **_style.literal())
    ax.set(xlim=(-0.02, 1.08 * across - 0.06), ylim=(pitch * down - 0.18 / zoom, -0.16 / zoom))
    return ax


def _headings(summary: Concepts, rows: list[int]) -> list[str]:
    """Write each concept's effect, and its gate if there is an OR among them."""
    signed, marks = wording.signed_format(summary.terms.mean[rows]), _remarks.marks(summary, rows)
    headings = []
    for row, mark in zip(rows, marks, strict=True):
        gate = " any of" if mark.is_or else " all of"
        stated = any(each.is_or for each in marks) and len(summary.terms.term(row).members) > 1
        headings.append(signed(summary.terms.mean[row]) + mark.dagger + gate * stated)
    return headings


def _named(summary: Concepts, rows: list[int]) -> list[str]:
    """Write each concept's effect, and its variables as far as they fit."""
    signed = wording.signed_format(summary.terms.mean[rows])
    labels = wording.drawn_labels(summary.names, summary.subject)
    headings = []
    for row, mark in zip(rows, _remarks.marks(summary, rows), strict=True):
        label = wording.concept_label(summary.terms.term(row), labels)
        heading = f"{signed(summary.terms.mean[row])}{mark.dagger} {label}"
        headings.append(heading if len(heading) <= _HEADING else heading[: _HEADING - 1] + "…")
    return headings


def _dashes(is_or: bool) -> str:
    return "dashed" if is_or else "solid"

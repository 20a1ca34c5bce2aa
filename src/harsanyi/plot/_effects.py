"""Effects, concept by concept."""

import numpy as np
from matplotlib.axes import Axes

from harsanyi._core import checks, wording
from harsanyi._core.concepts import Concepts, check_concepts
from harsanyi._core.lattice import Floats
from harsanyi._solve.summarize import readable
from harsanyi.plot import _remarks, _style

_LINE = 48  # letters, past which a concept gets a line for each variable


def bars(concepts: Concepts, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Plot the effects of the `top` strongest concepts, with bars over 95% of any draws.

    A result with many concepts is summarized first, since its largest alone mislead.
    """
    summary = readable(check_concepts(concepts))
    rows = summary.terms.strongest(checks.whole_number("top", top))
    remarks = _remarks.remarks(summary, rows)
    if summary.remainder:
        remarks.append(f"All other concepts add a remainder of {summary.remainder:+.3g}.")
    ax, heights = _style.labelled_rows(ax, _labels(summary, rows), _style.footnote_height(remarks))
    columns = summary.columns(rows)
    effects = columns["effect"]
    marks = _remarks.marks(summary, rows)
    _draw(ax, heights, np.zeros(len(rows)), effects, columns.get("low"), columns.get("high"), marks)
    ax.axvline(0, color=_style.GREY, linewidth=0.8)
    ax.set_xlabel(f"effect on {summary.subject.output}", **_style.literal())
    shown = f"the {len(rows)} strongest of " if len(rows) < len(summary.terms) else ""
    _style.title(ax, shown + summary.count_and_r2())
    _style.footnote(ax, remarks)
    return ax


def waterfall(concepts: Concepts, *, top: int = 12, ax: Axes | None = None) -> Axes:
    """Plot the steps from the output with everything masked to the prediction, a concept each.

    Concepts past the `top` strongest, and those that a summary left out, make one last step.
    """
    summary = readable(check_concepts(concepts))
    rows = summary.terms.strongest(checks.whole_number("top", top))
    labels, columns = _labels(summary, rows), summary.columns(rows)
    steps, low, high = columns["effect"], columns.get("low"), columns.get("high")
    start, end = summary.masked_output, summary.prediction
    rest = end - start - steps.sum()
    if len(rows) < len(summary.terms) or abs(rest) > 1e-9 * np.abs(steps).sum():
        labels.append("all other concepts")
        steps = np.append(steps, rest)
        if low is not None and high is not None:
            low, high = np.append(low, rest), np.append(high, rest)
    remarks = _remarks.remarks(summary, rows)
    labels = ["everything masked", *labels, "this input"]
    ax, heights = _style.labelled_rows(ax, labels, _style.footnote_height(remarks))
    levels = start + np.concatenate([[0], steps.cumsum()])
    _draw(ax, heights[1:-1], levels[:-1], steps, low, high, _remarks.marks(summary, rows))
    ax.vlines(levels, heights[:-1], heights[1:], color=_style.GREY, linewidth=0.7, zorder=0)
    middle = (levels.min() + levels.max()) / 2
    for value, height in ((start, heights[0]), (end, heights[-1])):
        ax.plot(value, height, "o", color=_style.INK)
        _style.note(ax, summary.output_text(value), value, height, value <= middle)
    ax.set_xlabel(summary.subject.output, **_style.literal())
    _style.title(ax, summary.count_and_r2())
    _style.footnote(ax, remarks)
    return ax


def _labels(summary: Concepts, rows: list[int]) -> list[str]:
    plain = wording.drawn_labels(summary.names, summary.subject)
    first = wording.drawn_labels(summary.names, summary.subject, baselines=True)
    return wording.concept_labels(map(summary.terms.term, rows), plain, first, _LINE)


def _draw(
    ax: Axes,
    heights: Floats,
    starts: Floats,
    steps: Floats,
    low: Floats | None,
    high: Floats | None,
    marks: list[_remarks.Mark],
) -> None:
    marks = marks + [_remarks.Mark()] * (len(steps) - len(marks))
    colours = [wording.colour(step) for step in steps] or None
    for bar, mark in zip(ax.barh(heights, steps, 0.62, starts, color=colours), marks, strict=True):
        if mark.is_or:
            bar.set(hatch="/////", edgecolor=bar.get_facecolor(), facecolor="white")
    tips = steps
    if low is not None and high is not None:
        ax.hlines(heights, starts + low, starts + high, color=_style.INK, linewidth=1.2)
        tips = np.where(steps >= 0, np.maximum(high, steps), np.minimum(low, steps))
    signed = wording.signed_format(steps)
    for step, tip, height, mark in zip(steps, starts + tips, heights, marks, strict=True):
        _style.note(ax, signed(step) + mark.dagger, tip, height, step >= 0)

"""One variable across the rows of a run: its own effect, its partners, and a pair's effect."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle

from harsanyi._core import checks, wording
from harsanyi._core.lattice import Floats
from harsanyi._core.subject import Scalar, Subject
from harsanyi._runs.audit import Audit
from harsanyi._runs.bins import MISSING, OTHERS, is_numeric
from harsanyi._runs.effects import Effects
from harsanyi._runs.run import Run
from harsanyi.plot import _style
from harsanyi.plot._runs import effects_of, error_remarks, some_rows
from harsanyi.plot._style import label, labelled_rows

_POINTS = 31  # values of a curve that are each marked
_LINES = 7  # groups that get a line each
_ROUNDING = 1e-13  # of the largest prediction
_OWN, _WITH_OTHERS = _style.INK, _style.SERIES[5]
# Light enough for dark numbers to stand on it.
_SIGNED = LinearSegmentedColormap.from_list("signed", ["#4d9cc9", "#f1f2f4", "#d68554"])


def own_effect(run: Run, variable: str, *, target: Scalar = None, ax: Axes | None = None) -> Axes:
    """Plot a variable's dividend alone, by its value, over the rows' Shapley values.

    Where the two differ, the variable interacts. Numbers get a curve, and categories a list.
    It shows one target, by default the commonest.
    """
    effects = effects_of(run, target)
    audit = Audit(effects, variable)
    rows = audit.rows(None)
    numeric, floor = is_numeric(rows["value"]), _ROUNDING * rows["prediction"].abs().max()
    if numeric and rows["value"].nunique() > 2:
        ax = _curve(effects, audit.name, _without_rounding(rows, floor), ax)
    else:
        ax = _list(effects, _without_rounding(audit.by_value(), floor), numeric, ax)
    _style.title(ax, f"{label(audit.name)}, alone and with others")
    return ax


def partners(
    run: Run, variable: str, *, top: int = 10, target: Scalar = None, ax: Axes | None = None
) -> Axes:
    """Plot the strength of a variable's `top` strongest pairs, each with its Friedman's H²."""
    effects = _with_pairs(run, target)
    audit = Audit(effects, variable)
    pairs = audit.partners()
    if pairs.empty:
        return _no_partner(audit.name, ax)
    shown, remarks = pairs.head(checks.whole_number("top", top)), error_remarks(effects)
    if "se" in shown:
        remarks.append("Whiskers are standard errors.")
    ax, heights = labelled_rows(ax, [*map(label, shown.index)], _style.footnote_height(remarks))
    ax.barh(heights, shown["strength"], 0.7, xerr=shown.get("se"), color=_style.SERIES[0])
    ends = shown["strength"] + shown.get("se", 0)
    for height, end, h2 in zip(heights, ends, shown["h2"], strict=True):
        _style.note(ax, "" if math.isnan(h2) else f"H² {h2:.3f}", end, height)
    ax.set_xlim(0, 1.2 * ends.max())
    _style.effect_axis(ax.xaxis, effects.subject, "mean |effect| of the pair on")
    some = f", the {len(shown)} strongest of {len(pairs):,}" if len(shown) < len(pairs) else ""
    _style.title(ax, f"partners of {label(audit.name)}{some}")
    _style.footnote(ax, remarks)
    return ax


def joint_effect(
    run: Run,
    variable: str,
    partner: str | None = None,
    *,
    kind: str = "heatmap",
    own: bool = False,
    bins: int | None = None,
    target: Scalar = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a pair's mean dividend, by the values of both variables.

    Args:
        run: a review, or a run of `explain_many` on a table.
        variable: its values go down the heat map, or get a line each.
        partner: its values go across; by default the strongest partner.
        kind: "heatmap" or "lines".
        own: add both variables' own effects. Lines are then parallel where nothing interacts.
        bins: about how many ranges or categories each variable gets; by default, those of
            every other view.
        target: by default the commonest.
        ax: the axes to draw on.
    """
    checks.one_of("kind", kind, ("heatmap", "lines"))
    effects = _with_pairs(run, target)
    audit = Audit(effects, variable)
    if partner is None and audit.partners().empty:
        return _no_partner(audit.name, ax)
    table, remarks = audit.joint(partner, bins=bins, own=own), error_remarks(effects)
    counts = audit.counts(partner, bins=bins).to_numpy(np.float64)
    if kind == "heatmap":
        ax = _heatmap(table, counts, effects.subject, remarks, ax)
    else:
        ax = _lines(table, counts, is_numeric(audit.rows(1)["value"]), remarks, ax)
        _style.effect_axis(ax.yaxis, effects.subject)
    pair = f"{label(audit.name)} & {label(str(table.columns.name))}"
    _style.title(ax, f"{pair}, {'with' if own else 'beyond'} their own effects")
    return ax


def _without_rounding(frame: pd.DataFrame, floor: float) -> pd.DataFrame:
    """Set rounding errors to 0, or the axis of a variable without any effect would show them."""
    columns = frame.filter(["own", "shapley", "low", "high"])
    return frame.assign(**columns.mask(columns.abs() < floor, 0.0))


def _curve(effects: Effects, name: str, rows: pd.DataFrame, ax: Axes | None) -> Axes:
    rows = rows.set_index("row").sort_index().astype({"value": np.float64})
    picks, remarks = some_rows(len(rows))
    finite = np.isfinite(rows["value"])
    if not finite.all():
        remarks.append(
            f"Not drawn: {wording.counted(int((~finite).sum()), 'row')} without a finite value, "
            f"where the own effect is {rows['own'][~finite].mean():+z.3g} on average."
        )
    remarks += error_remarks(effects)
    ax = _style.axes(ax, (6.4, 4.1 + _style.footnote_height(remarks)))
    some, curve = rows.iloc[picks], rows[finite].groupby("value")["own"].mean()
    dots = ax.scatter(
        some["value"], some["shapley"], s=10, color=_WITH_OTHERS, linewidths=0, alpha=0.7
    )
    marker = "o" if len(curve) <= _POINTS else ""
    lines = ax.plot(curve.index, curve.to_numpy(), color=_OWN, linewidth=1.4, marker=marker, ms=3)
    ax.axhline(0, color=_style.FAINT, linewidth=0.8, zorder=0)
    _style.value_axis(ax, rows["value"].to_numpy(), name)
    _style.effect_axis(ax.yaxis, effects.subject)
    _style.legend(ax, [*lines, dots], ["own effect", "a row's Shapley value"], remarks)
    return ax


def _list(effects: Effects, table: pd.DataFrame, ordered: bool, ax: Axes | None) -> Axes:
    if not ordered:
        table = table.iloc[np.lexsort((-table["own"], table.index.isin([OTHERS, MISSING])))]
    remarks = error_remarks(effects)
    counts = [wording.counted(round(count), "row") for count in table["rows"]]
    labels = [f"{label(value)} ({count})" for value, count in zip(table.index, counts, strict=True)]
    ax, heights = labelled_rows(ax, labels, 0.4 + _style.footnote_height(remarks))
    spans = ax.hlines(
        heights, table["low"], table["high"], _WITH_OTHERS, linewidth=5, capstyle="round"
    )
    ax.plot(table["low"], heights, "o", color=_WITH_OTHERS, markersize=4)  # for a span of no width
    dots = ax.plot(table["own"], heights, "o", color=_OWN, markersize=4.5)
    ax.axvline(0, color=_style.GREY, linewidth=0.8, zorder=0)
    ax.margins(x=0.06)
    _style.effect_axis(ax.xaxis, effects.subject)
    _style.legend(ax, [*dots, spans], ["own effect", "Shapley values of 90% of the rows"], remarks)
    return ax


def _heatmap(
    table: pd.DataFrame, counts: Floats, subject: Subject, remarks: list[str], ax: Axes | None
) -> Axes:
    """Draw each cell as a tile whose area grows with its rows."""
    cells, down = table.to_numpy(np.float64), [*map(label, table.index)]
    across, remarks = [*map(label, table.columns)], [*remarks, "Larger tiles have more rows."]
    width = max(2.2 + 0.5 * min(len(across), 14), 4.8) + 0.07 * max(map(wording.text_width, down))
    below = 0.04 * max(map(wording.text_width, across)) + _style.footnote_height(remarks)
    ax = _style.axes(ax, (width, max(1.3 + 0.28 * len(down), 2.8) + below))
    reach, filled = np.nanmax(np.abs(cells)) or 1.0, np.argwhere(counts > 0)
    sides = 0.3 + 0.66 * np.sqrt(counts / counts.max())
    tiles = PatchCollection(
        [
            Rectangle((j - sides[i, j] / 2, i - sides[i, j] / 2), *[sides[i, j]] * 2)
            for i, j in filled
        ],
        array=cells[counts > 0],
        cmap=_SIGNED,
        clim=(-reach, reach),
    )
    ax.add_collection(tiles)
    signed = wording.signed_format([reach * 10 if 1e-3 <= reach < 1e11 else reach])
    signed = wording.change_text if subject.is_logarithm else signed
    for i, j in filled if len(across) <= 14 else ():
        ax.text(j, i, signed(cells[i, j]), ha="center", va="center", fontsize=7, color=_style.INK)
    bar = ax.figure.colorbar(tiles, ax=ax, pad=0.02)
    bar.ax.tick_params(labelsize=8)
    _style.effect_axis(bar.ax.yaxis, subject)
    ax.set(xlim=(-0.5, len(across) - 0.5), ylim=(len(down) - 0.5, -0.5))
    ax.set_yticks(range(len(down)), down, **_style.literal())
    _style.named_ticks(ax, across)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.set_xlabel(label(str(table.columns.name)), **_style.literal())
    ax.set_ylabel(label(str(table.index.name)), **_style.literal())
    _style.footnote(ax, remarks)
    return ax


def _lines(
    table: pd.DataFrame, counts: Floats, ordered: bool, remarks: list[str], ax: Axes | None
) -> Axes:
    """Draw a line for each of a few groups: rising colours for numbers, others for categories."""
    count, remarks = min(len(table), _LINES), [*remarks, "Larger dots have more rows."]
    shown = np.linspace(0, len(table) - 1 if ordered else count - 1, count).round().astype(int)
    remarks += [f"These are {count} of {len(table)} groups."] * (count < len(table))
    across = [*map(label, table.columns)]
    below = 0.04 * max(map(wording.text_width, across)) + _style.footnote_height(remarks)
    ax, lines = _style.axes(ax, (6.4, 3.8 + 0.12 * count + below)), []
    for i, group in enumerate(shown):
        color = _style.RISING(i / (count - 1)) if ordered and count > 2 else _style.SERIES[i]
        effects = table.iloc[group].to_numpy(np.float64)
        lines += ax.plot(effects, linewidth=1.3, color=color)
        areas = 4 + 50 * counts[group] / counts.max()
        ax.scatter(range(len(across)), effects, areas, color=color, marker=_style.MARKERS[i])
    ax.axhline(0, color=_style.FAINT, linewidth=0.8, zorder=0)
    _style.named_ticks(ax, across)
    ax.set_xlim(-0.4, len(across) - 0.6)
    ax.set_xlabel(label(str(table.columns.name)), **_style.literal())
    name = label(str(table.index.name))
    _style.legend(ax, lines, [f"{name} = {label(value)}" for value in table.index[shown]], remarks)
    return ax


def _with_pairs(run: Run, target: Scalar) -> Effects:
    effects = effects_of(run, target)
    if effects.order == 1 and not effects.measured:
        raise ValueError(
            "This run keeps no dividends of pairs, since its rows have too many variables. Use "
            "review, which keeps every pair."
        )
    return effects


def _no_partner(name: str, ax: Axes | None) -> Axes:
    ax = _style.axes(ax, (6.4, 1))
    ax.set_axis_off()
    text = f"{label(name)} has no partner:\nnone of its pairs has any effect."
    place: dict[str, Any] = {"ha": "center", "va": "center", "transform": ax.transAxes}
    ax.text(0.5, 0.5, text, color=_style.INK, **place, **_style.literal())
    return ax

"""One variable across the rows of a run: its own effect, its partners, and a pair's effect."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from harsanyi._core import checks, wording
from harsanyi._core.subject import Scalar
from harsanyi._runs import Run
from harsanyi._runs.audit import Audit
from harsanyi._runs.bins import MISSING, OTHERS, is_numeric
from harsanyi._runs.ledger import Ledger
from harsanyi.plot import _ledgers, _style
from harsanyi.plot._effects import labelled_rows
from harsanyi.plot._ledgers import label

_CATEGORIES = 16  # listed in one plot
_ROUNDING = 1e-13  # of the largest prediction
_OWN, _WITH_OTHERS = _style.INK, _style.SERIES[5]
_SIGNED = LinearSegmentedColormap.from_list("signed", [wording.LOWERS, "white", wording.RAISES])


def own_effect(run: Run, variable: str, *, target: Scalar = None, ax: Axes | None = None) -> Axes:
    """A variable's dividend alone, by its value, over the rows' Shapley values.

    Where the two differ, the variable interacts. Numbers get a curve, and categories a list of the
    commonest. It shows one target, by default the commonest.
    """
    ledger = _ledgers.ledger_of(run, target)
    audit = Audit(ledger, variable)
    rows = audit.rows(None)
    numeric, floor = is_numeric(rows["value"]), _ROUNDING * rows["prediction"].abs().max()
    if numeric and rows["value"].nunique() > 2:
        ax = _curve(ledger, audit.name, _without_rounding(rows, floor), ax)
    else:
        ax = _list(ledger, _without_rounding(audit.by_value(_CATEGORIES), floor), numeric, ax)
    _style.title(ax, f"{label(audit.name)}, alone and with others")
    return ax


def partners(
    run: Run, variable: str, *, top: int = 10, target: Scalar = None, ax: Axes | None = None
) -> Axes:
    """The strength of a variable's `top` strongest pairs, each with its Friedman's H²."""
    ledger = _with_pairs(run, target)
    audit = Audit(ledger, variable)
    pairs = audit.partners()
    if pairs.empty:
        return _no_partner(audit.name, ax)
    shown, remarks = pairs.head(checks.whole_number("top", top)), _ledgers.remarks(ledger)
    if "se" in shown:
        remarks.append("Whiskers are a row's mean standard error.")
    ax, heights = labelled_rows(ax, [*map(label, shown.index)], _style.footnote_height(remarks))
    ax.barh(heights, shown["strength"], 0.7, xerr=shown.get("se"), color=_style.SERIES[0])
    ends = shown["strength"] + shown.get("se", 0)
    for height, end, h2 in zip(heights, ends, shown["h2"], strict=True):
        place: dict[str, Any] = {"xytext": (4, 0), "textcoords": "offset points", "va": "center"}
        text = "" if math.isnan(h2) else f"H² {h2:.3f}"
        ax.annotate(text, (end, height), fontsize=8, color=_style.GREY, **place)
    ax.set_xlim(0, 1.2 * ends.max())
    ax.set_xlabel(f"mean |effect| of the pair on {_ledgers.output(ledger)}", **_style.literal())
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
    bins: int = 8,
    target: Scalar = None,
    ax: Axes | None = None,
) -> Axes:
    """A pair's mean dividend, by the values of both variables.

    Args:
        run: a review, or a run of `explain_many` on a table.
        variable: its values go down the heat map, or get a line each.
        partner: its values go across; by default the strongest partner.
        kind: "heatmap" or "lines".
        own: add both variables' own effects. Lines are then parallel where nothing interacts.
        bins: about how many ranges or categories each variable gets.
        target: by default the commonest.
        ax: the axes to draw on.
    """
    checks.one_of("kind", kind, ("heatmap", "lines"))
    ledger = _with_pairs(run, target)
    audit = Audit(ledger, variable)
    if partner is None and audit.partners().empty:
        return _no_partner(audit.name, ax)
    table, remarks = audit.joint(partner, bins=bins, own=own), _ledgers.remarks(ledger)
    effect = f"effect on {_ledgers.output(ledger)}"
    if kind == "heatmap":
        ax = _heatmap(table, effect, remarks, ax)
    else:
        ax = _lines(table, is_numeric(audit.rows(None)["value"]), effect, remarks, ax)
    pair = f"{label(audit.name)} & {label(str(table.columns.name))}"
    _style.title(ax, f"{pair}, {'with' if own else 'beyond'} their own effects")
    return ax


def _without_rounding(frame: pd.DataFrame, floor: float) -> pd.DataFrame:
    """Or the axis of a variable without any effect would magnify its rounding errors."""
    effects = frame.filter(["own", "shapley", "low", "high"])
    return frame.assign(**effects.mask(effects.abs() < floor, 0.0))


def _curve(ledger: Ledger, name: str, rows: pd.DataFrame, ax: Axes | None) -> Axes:
    rows = rows.set_index("row").sort_index().astype({"value": np.float64})
    picks, remarks = _ledgers.some_rows(ledger)
    finite = np.isfinite(rows["value"])
    if not finite.all():
        remarks.append(
            f"Not drawn: {wording.counted(int((~finite).sum()), 'row')} without a finite value, "
            f"where the own effect is {rows['own'][~finite].mean():+z.3g} on average."
        )
    remarks += _ledgers.remarks(ledger)
    ax = _style.axes(ax, (6.4, 4.1 + _style.footnote_height(remarks)))
    some, curve = rows.iloc[picks], rows[finite].groupby("value")["own"].mean()
    dots = ax.scatter(
        some["value"], some["shapley"], s=10, color=_WITH_OTHERS, linewidths=0, alpha=0.7
    )
    lines = ax.plot(curve.index, curve.to_numpy(), color=_OWN, linewidth=1.4)
    ax.axhline(0, color=_style.FAINT, linewidth=0.8, zorder=0)
    ax.set_xlabel(label(name), **_style.literal())
    _style.ylabel(ax, f"effect on {_ledgers.output(ledger)}")
    _style.legend(ax, [*lines, dots], ["own effect", "a row's Shapley value"], remarks)
    return ax


def _list(ledger: Ledger, table: pd.DataFrame, ordered: bool, ax: Axes | None) -> Axes:
    if not ordered:
        table = table.iloc[np.lexsort((-table["own"], table.index.isin([OTHERS, MISSING])))]
    remarks = _ledgers.remarks(ledger)
    counts = [wording.counted(count, "row") for count in table["rows"]]
    labels = [f"{label(value)} ({count})" for value, count in zip(table.index, counts, strict=True)]
    ax, heights = labelled_rows(ax, labels, 0.4 + _style.footnote_height(remarks))
    spans = ax.hlines(
        heights, table["low"], table["high"], _WITH_OTHERS, linewidth=5, capstyle="round"
    )
    ax.plot(table["low"], heights, "o", color=_WITH_OTHERS, markersize=4)  # for a span of no width
    dots = ax.plot(table["own"], heights, "o", color=_OWN, markersize=4.5)
    ax.axvline(0, color=_style.GREY, linewidth=0.8, zorder=0)
    ax.margins(x=0.06)
    ax.set_xlabel(f"effect on {_ledgers.output(ledger)}", **_style.literal())
    _style.legend(ax, [*dots, spans], ["own effect", "Shapley values of 90% of the rows"], remarks)
    return ax


def _heatmap(table: pd.DataFrame, effect: str, remarks: list[str], ax: Axes | None) -> Axes:
    cells, down = table.to_numpy(np.float64), [*map(label, table.index)]
    if np.isnan(cells).any():
        remarks = [*remarks, "No row falls in a grey cell."]
    across = [*map(label, table.columns)]
    width = max(2.2 + 0.58 * len(across), 4.8) + 0.07 * max(map(wording.text_width, down))
    below = 0.04 * max(map(wording.text_width, across)) + _style.footnote_height(remarks)
    ax = _style.axes(ax, (width, max(1.3 + 0.34 * len(down), 2.8) + below))
    reach = np.nanmax(np.abs(cells)) or 1.0
    colors = _SIGNED.with_extremes(bad=_style.FAINT)
    image = ax.imshow(cells, colors, aspect="auto", vmin=-reach, vmax=reach)
    signed = wording.signed_format([reach * 10 if 1e-3 <= reach < 1e11 else reach])
    for i, j in np.argwhere(~np.isnan(cells)):
        color = "white" if abs(cells[i, j]) > 0.7 * reach else _style.INK
        ax.text(j, i, signed(cells[i, j]), ha="center", va="center", fontsize=7.5, color=color)
    bar = ax.figure.colorbar(image, ax=ax, pad=0.02)
    bar.ax.tick_params(labelsize=8)
    _style.ylabel(bar.ax, effect)
    ax.set_yticks(range(len(down)), down, **_style.literal())
    _style.named_ticks(ax, across)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.set_xlabel(label(str(table.columns.name)), **_style.literal())
    ax.set_ylabel(label(str(table.index.name)), **_style.literal())
    _style.footnote(ax, remarks)
    return ax


def _lines(
    table: pd.DataFrame, ordered: bool, effect: str, remarks: list[str], ax: Axes | None
) -> Axes:
    """Ranges of numbers get rising colours, and categories unrelated ones."""
    across = [*map(label, table.columns)]
    below = 0.04 * max(map(wording.text_width, across)) + _style.footnote_height(remarks)
    ax, lines = _style.axes(ax, (6.4, 3.8 + 0.12 * len(table) + below)), []
    for i, effects in enumerate(table.to_numpy(np.float64)):
        style = _style.series(i)
        style["linestyle"] = "-" if i < len(_style.SERIES) else "--"
        if ordered and len(table) > 2:
            style["color"] = _style.RISING(i / (len(table) - 1))
        lines += ax.plot(effects, markersize=4, linewidth=1.3, **style)
    ax.axhline(0, color=_style.FAINT, linewidth=0.8, zorder=0)
    _style.named_ticks(ax, across)
    ax.set_xlim(-0.4, len(across) - 0.6)
    ax.set_xlabel(label(str(table.columns.name)), **_style.literal())
    _style.ylabel(ax, effect)
    name = label(str(table.index.name))
    _style.legend(ax, lines, [f"{name} = {label(value)}" for value in table.index], remarks)
    return ax


def _with_pairs(run: Run, target: Scalar) -> Ledger:
    ledger = _ledgers.ledger_of(run, target)
    if ledger.outline.order == 1:
        raise ValueError(
            "This run keeps no dividends of pairs, since its rows have too many variables. Use "
            "review, which keeps every pair."
        )
    return ledger


def _no_partner(name: str, ax: Axes | None) -> Axes:
    ax = _style.axes(ax, (6.4, 1))
    ax.set_axis_off()
    text = f"{label(name)} has no partner:\nnone of its pairs has any effect."
    place: dict[str, Any] = {"ha": "center", "va": "center", "transform": ax.transAxes}
    ax.text(0.5, 0.5, text, color=_style.INK, **place, **_style.literal())
    return ax

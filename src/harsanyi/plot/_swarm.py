"""The Shapley values of all rows and variables at once."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from harsanyi._core import checks
from harsanyi._core.lattice import Floats
from harsanyi._core.subject import Scalar
from harsanyi._runs import Run, bins
from harsanyi.plot import _ledgers, _style
from harsanyi.plot._effects import labelled_rows

_ROW = 0.14  # inches added to each row, where categories are named
_HALF = 0.27  # of a row: how far a swarm spreads up and down
_STEPS = 80  # along the axis; the dots of one step make way for each other
_COMMON = 50  # a category is common if it has one row in so many
_PLAIN = "#b6bcc6"
_FEW = 50  # rows, which get larger dots


def beeswarm(run: Run, *, top: int = 12, target: Scalar = None, ax: Axes | None = None) -> Axes:
    """The Shapley values of the `top` most important variables, with a dot for each row.

    A number's dot is coloured by its rank among the rows. Of a variable's common categories, the
    two with the lowest and the highest mean are coloured and named. It shows at most 2,000 rows
    of one target, by default the commonest.
    """
    ledger = _ledgers.ledger_of(run, target)
    names = list(ledger.variables.index[: checks.whole_number("top", top)])
    picks, remarks = _ledgers.some_rows(ledger)
    effects, values = ledger.matrix("shapley", names).iloc[picks], ledger.values(names)
    remarks += _ledgers.remarks(ledger)
    if rest := len(ledger.variables) - len(names):
        remarks.append(f"Of the variables, {rest:,} less important are left out.")
    taller = _ROW * len(names) + _style.footnote_height(remarks)
    ax, heights = labelled_rows(ax, [_ledgers.label(name) for name in names], taller)
    step, ranked = np.ptp(effects.to_numpy()) / _STEPS or 1.0, False
    for name, height in zip(names, heights, strict=True):
        x = effects[name].to_numpy()
        y = height + _spread(np.round(x / step))
        shown = None if values is None else values[name].iloc[picks]
        if shown is None or shown.nunique(dropna=False) == 1:
            colors: Any = _style.GREY
        elif bins.is_numeric(shown):
            colors, ranked = _by_rank(shown), True
        else:
            colors = _name_categories(ax, x, shown, height)
        ax.scatter(x, y, 8 if len(x) > _FEW else 22, colors, linewidths=0, rasterized=True)
    if ranked:
        bar = ax.figure.colorbar(ScalarMappable(cmap=_style.RISING), ax=ax, aspect=35, pad=0.02)
        bar.set_ticks([0, 1], labels=["low", "high"], fontsize=8)
        bar.set_label("the variable's value", fontsize=9, labelpad=-14)
    ax.axvline(0, color=_style.GREY, linewidth=0.8, zorder=0)
    ax.margins(x=0.05)
    ax.set_xlabel(f"Shapley value for {_ledgers.output(ledger)}", **_style.literal())
    _style.footnote(ax, remarks)
    return ax


def _spread(steps: Floats) -> Floats:
    """Offsets for dots, which go up and down in turn where they share a step."""
    turns = pd.Series(steps).groupby(steps).cumcount().to_numpy()
    offsets = (turns + 1) // 2 * np.where(turns % 2, 1.0, -1.0)
    return np.asarray(offsets * _HALF / max(np.abs(offsets).max(), 3))


def _by_rank(values: pd.Series) -> Any:
    ranks = values.rank().to_numpy(np.float64, na_value=np.nan)
    shares = (ranks - np.nanmin(ranks)) / (np.nanmax(ranks) - np.nanmin(ranks) or 1)
    return _style.RISING.with_extremes(bad=_PLAIN)(shares)


def _name_categories(ax: Axes, x: Floats, values: pd.Series, height: float) -> Any:
    """Write the names of the two outermost above a swarm, and return the dots' colours."""
    groups = bins.binned(values, _COMMON)
    effects = pd.Series(x).groupby(groups, observed=True)
    means = effects.mean()[effects.size() * _COMMON >= len(x)].drop(bins.OTHERS, errors="ignore")
    colors = np.full(len(x), _PLAIN)
    if not means.min() < means.max():
        return colors.tolist()
    ends = [(means.idxmin(), "right", _style.SERIES[0]), (means.idxmax(), "left", _style.SERIES[1])]
    for category, side, color in ends:
        colors[groups == category] = color
        place = (means[category], height - _HALF - 0.02)
        text: dict[str, Any] = {"ha": side, "va": "bottom", "fontsize": 7.5, "color": color}
        ax.annotate(_ledgers.label(category), place, **text, **_style.literal())
    return colors.tolist()

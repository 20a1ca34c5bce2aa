"""Plots across the rows of a run: its Shapley values, its concepts, and how its data moved."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.patches import Patch
from matplotlib.ticker import LogFormatter, PercentFormatter

from harsanyi._core import checks, wording
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import Scalar
from harsanyi._runs import findings
from harsanyi._runs.bins import OTHERS, Bins, is_numeric
from harsanyi._runs.effects import Effects
from harsanyi._runs.run import Run
from harsanyi.plot import _style
from harsanyi.plot._style import label, labelled_rows

_SAMPLE = 2000  # rows that are drawn as dots
_TARGETS = 4  # in one plot
_LINE = 40  # letters, past which a concept gets a line for each variable
_ROW = 0.14  # inches added to each row of a swarm, where categories are named
_HALF = 0.27  # of a row: how far a swarm spreads up and down
_STEPS = 80  # along the axis; the dots of one step make way for each other
_COMMON = 50  # a category is common if it has one row in so many
_PLAIN = "#b6bcc6"
_FEW = 50  # rows, which get larger dots


def effects_of(run: Run, target: Scalar) -> Effects:
    """Return the views of one target's rows, by default of the commonest."""
    return checks.instance(run, Run, "Pass the result of review or explain_many.").table(target)


def some_rows(count: int) -> tuple[Array, list[str]]:
    """Choose the rows to draw as dots, with a remark if they are not all."""
    picks = np.random.default_rng(0).permutation(count)[:_SAMPLE]
    return picks, [f"The dots are {_SAMPLE:,} random rows of {count:,}."] * (count > _SAMPLE)


def error_remarks(effects: Effects) -> list[str]:
    return ["Effects are estimated, and have standard errors."] * effects.estimated


def beeswarm(run: Run, *, top: int = 12, target: Scalar = None, ax: Axes | None = None) -> Axes:
    """Plot the Shapley values of the `top` most important variables, with a dot for each row.

    A number's dot is coloured by its rank among the rows. Of a variable's common categories, the
    two with the lowest and the highest mean are coloured and named. It shows at most 2,000 rows
    of one target, by default the commonest.
    """
    effects = effects_of(run, target)
    names = list(effects.variables.index[: checks.whole_number("top", top)])
    picks, remarks = some_rows(len(effects.positions))
    shapley, values = effects.matrix("shapley", names).iloc[picks], effects.cells(names).iloc[picks]
    remarks += error_remarks(effects)
    if rest := len(effects.variables) - len(names):
        remarks.append(f"Of the variables, {rest:,} less important are left out.")
    taller = _ROW * len(names) + _style.footnote_height(remarks)
    ax, heights = labelled_rows(ax, [label(name) for name in names], taller)
    step, ranked = np.ptp(shapley.to_numpy()) / _STEPS or 1.0, False
    for name, height in zip(names, heights, strict=True):
        x, shown = shapley[name].to_numpy(), values[name]
        if shown.nunique(dropna=False) == 1:
            colors: Any = _style.GREY
        elif is_numeric(shown):
            colors, ranked = _by_rank(shown), True
        else:
            colors = _name_categories(ax, x, shown, height)
        y = height + _spread(np.round(x / step))
        ax.scatter(x, y, 8 if len(x) > _FEW else 22, colors, linewidths=0, rasterized=True)
    if ranked:
        bar = ax.figure.colorbar(ScalarMappable(cmap=_style.RISING), ax=ax, aspect=35, pad=0.02)
        bar.set_ticks([0, 1], labels=["low", "high"], fontsize=8)
        bar.set_label("the variable's value", fontsize=9, labelpad=-14)
    ax.axvline(0, color=_style.GREY, linewidth=0.8, zorder=0)
    ax.margins(x=0.05)
    _style.effect_axis(ax.xaxis, effects.subject, "Shapley value for")
    _style.footnote(ax, remarks)
    return ax


def recurring(
    run: Run,
    *,
    other: Run | None = None,
    target: Scalar = None,
    top: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """Plot the strongest concepts across the rows of one target, by default the commonest.

    Each bar is split by how often the concept raises the output and lowers it. With `other`, a
    second model's run on the same rows, it shows both strengths of those that changed most.
    """
    subject, top = effects_of(run, target).subject, checks.whole_number("top", top)
    frame = run.concepts(target=subject.target) if other is None else run.compare(other)
    frame = frame[[own == subject.target for own in frame["target"]]].head(top)
    labels = [wording.drawn_key_label(concept, _LINE) for concept in frame["concept"]]
    ax, heights = labelled_rows(ax, labels)
    if other is None:
        _signed_bars(ax, heights, frame)
    else:
        names = [label(name) for name in run.names_beside(other)]
        _paired_bars(ax, heights, frame[["strength", "strength_other"]], names)
    ax.set_xlim(0, 1.18 * frame.filter(like="strength").to_numpy().max(initial=0) or 1)
    _style.effect_axis(ax.xaxis, subject, "mean |effect| on")
    return ax


def coverage(run: Run, *, ax: Axes | None = None) -> Axes:
    """Plot how much of all strength the strongest concepts cover, for the commonest targets."""
    effects_of(run, None)
    ax, lines, targets, most = _style.axes(ax), [], run.targets[:_TARGETS], 0
    for i, target in enumerate(targets):
        curve = run.coverage(target=target)
        picks = np.unique(np.geomspace(1, max(len(curve), 1), 200).round().astype(int)) - 1
        curve, most = curve.iloc[picks[: len(curve)]], max(most, len(curve))
        style = {"markevery": [-1] if len(curve) else None, "markersize": 4, **_style.series(i)}
        lines += ax.plot(curve["concepts"], curve["covered"], **style)
    if most > 30:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter(LogFormatter())
    else:
        ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ax.set(xlabel="concepts, strongest first", ylabel="share of all strength", ylim=(0, 1.03))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="y", color=_style.FAINT, linewidth=0.6)
    if len(targets) > 1:
        _style.legend(ax, lines, [label(run.table(own).subject.output) for own in targets])
    return ax


def dependence(run: Run, concept: Any, *, target: Scalar = None, ax: Axes | None = None) -> Axes:
    """Plot a concept's effect against one of its variables, coloured by a second one.

    It shows at most 2,000 rows of one target, by default the commonest. Rows in which the concept
    has no effect are grey ticks at zero.
    """
    subject = effects_of(run, target).subject
    frame = run.effects(concept, target=subject.target)
    frame = frame.iloc[some_rows(len(frame))[0]]
    names = list(frame.columns[3:-1])
    if not names:
        raise ValueError("dependence needs variables with values, as the columns of a table have.")
    # The variable with more values says more along an axis than as a colour.
    first, *others = sorted(names, key=lambda n: (not _is_scale(frame[n]), -frame[n].nunique()))
    ax, kept = _style.axes(ax), frame["effect"].to_numpy() != 0
    x = _positions(ax, frame[first], first)
    ax.axhline(0, color=_style.FAINT, linewidth=0.8, zorder=0)
    ax.plot(x[~kept], frame["effect"][~kept], "|", color=_style.GREY, alpha=0.3, markersize=4)
    shown = frame[kept]
    _coloured_dots(
        ax, x[kept], shown["effect"], shown[others[0]] if others and kept.any() else None
    )
    _style.effect_axis(ax.yaxis, subject)
    _style.title(ax, wording.drawn_key_label(tuple(names), _LINE))
    return ax


def shares(run: Run, variable: str, *, ax: Axes | None = None) -> Axes:
    """Plot the share of each of a variable's values in a review's background, and in its data."""
    effects_of(run, None)
    frame = run.shares(variable)
    ax = _style.axes(ax, (6.4, 3.6))
    places = np.arange(len(frame))
    bars = [
        ax.bar(places + 0.4 * (i - 0.5), frame[side], 0.38, color=color)
        for i, (side, color) in enumerate([("before", _PLAIN), ("after", _style.SERIES[0])])
    ]
    _style.named_ticks(ax, [label(value) for value in frame.index])
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    ax.set_ylabel("share of the rows")
    _style.title(ax, label(str(frame.index.name)))
    _style.legend(ax, bars, ["before: the background", "after: these rows"])
    return ax


def _spread(steps: Floats) -> Floats:
    """Offset dots up and down in turn, where they share a step."""
    turns = pd.Series(steps).groupby(steps).cumcount().to_numpy()
    offsets = (turns + 1) // 2 * np.where(turns % 2, 1.0, -1.0)
    return np.asarray(offsets * _HALF / max(np.abs(offsets).max(), 3))


def _by_rank(values: pd.Series) -> Any:
    ranks = values.rank().to_numpy(np.float64, na_value=np.nan)
    places = (ranks - np.nanmin(ranks)) / (np.nanmax(ranks) - np.nanmin(ranks) or 1)
    return _style.RISING.with_extremes(bad=_PLAIN)(places)


def _name_categories(ax: Axes, x: Floats, values: pd.Series, height: float) -> Any:
    """Write the names of the two outermost above a swarm, and return the dots' colours."""
    groups = Bins.of(values, most=_COMMON).binned(values)
    effects = pd.Series(x).groupby(groups, observed=True)
    means = effects.mean()[effects.size() * _COMMON >= len(x)].drop(OTHERS, errors="ignore")
    colors = np.full(len(x), _PLAIN)
    if not means.min() < means.max():
        return colors.tolist()
    ends = [(means.idxmin(), "right", _style.SERIES[0]), (means.idxmax(), "left", _style.SERIES[1])]
    for category, side, color in ends:
        colors[groups == category] = color
        place = (means[category], height - _HALF - 0.02)
        text: dict[str, Any] = {"ha": side, "va": "bottom", "fontsize": 7.5, "color": color}
        ax.annotate(label(category), place, **text, **_style.literal())
    return colors.tolist()


def _signed_bars(ax: Axes, heights: Floats, frame: pd.DataFrame) -> None:
    raising = np.where(frame["effect"] >= 0, frame["consistency"], 1 - frame["consistency"])
    up = frame["strength"] * raising
    ax.barh(heights, up, 0.7, color=wording.RAISES)
    ax.barh(heights, frame["strength"] - up, 0.7, left=up, color=wording.LOWERS)
    for height, end, share in zip(heights, frame["strength"], frame["share"], strict=True):
        _style.note(ax, f"in {findings.share(share)}", end, height)
    signs = [Patch(color=wording.RAISES), Patch(color=wording.LOWERS)]
    _style.legend(ax, signs, ["raises it", "lowers it"])


def _paired_bars(ax: Axes, heights: Floats, sizes: pd.DataFrame, names: list[str]) -> None:
    for i, (_, column) in enumerate(sizes.items()):
        ax.barh(heights + 0.38 * (i - 0.5), column, 0.36, color=_style.SERIES[i])
    _style.legend(ax, [Patch(color=color) for color in _style.SERIES[:2]], names)


def _is_scale(values: pd.Series) -> bool:
    return is_numeric(values) and values.nunique() > 2


def _positions(ax: Axes, values: pd.Series, name: str) -> Floats:
    if _is_scale(values):
        numbers = values.to_numpy(np.float64)
        _style.value_axis(ax, numbers, name)
        return np.asarray(numbers)
    bins = Bins.of(values)
    _style.named_ticks(ax, [label(text) for text in bins.labels])
    ax.set_xlim(-0.6, len(bins.labels) - 0.4)
    ax.set_xlabel(label(name), **_style.literal())
    jitter = (np.arange(len(values)) * 0.618 % 1 - 0.5) * 0.6  # spread evenly, to be seen
    return np.asarray(bins.codes(values) + jitter)


def _coloured_dots(ax: Axes, x: Floats, y: pd.Series, values: pd.Series | None) -> None:
    points: dict[str, Any] = {"s": 12, "linewidths": 0, "alpha": 0.8}
    if values is None:
        ax.scatter(x, y, color=_style.SERIES[0], **points)
    elif _is_scale(values):
        colors = _style.RISING.with_extremes(bad=_style.GREY)
        dots = ax.scatter(x, y, c=values, cmap=colors, plotnonfinite=True, **points)
        bar = ax.figure.colorbar(dots, ax=ax)
        bar.set_label(label(str(values.name)), fontsize=9, **_style.literal())
        bar.ax.tick_params(labelsize=8)
    else:
        bins = Bins.of(values, most=5)
        codes, name = bins.codes(values), label(str(values.name))
        groups = [
            ax.scatter(x[codes == i], y[codes == i], **points, **_style.series(i))
            for i in range(len(bins.labels))
        ]
        _style.legend(ax, groups, [f"{name} = {label(text)}" for text in bins.labels])

"""Plots across the rows of a run."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import LogFormatter, PercentFormatter

from harsanyi._core import checks, wording
from harsanyi._core.subject import Scalar
from harsanyi._runs import Run, display, store_of, views
from harsanyi.plot import _style
from harsanyi.plot._effects import labelled_rows

SAMPLE = 2000  # rows in a scatter plot
_TARGETS = 4  # in one plot
_LEVELS = 12  # categories along an axis
_LINE = 40  # letters, past which a concept gets a line for each variable


def recurring(
    run: Run,
    *,
    other: Run | None = None,
    target: Scalar = None,
    top: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """The concepts that are strongest across the rows of one target, by default the commonest.

    Each bar is split into the part that raises the output and the part that lowers it. With
    `other`, a run of a second model on the same rows, the two models' strengths stand in pairs.
    """
    target = chosen_target(run, target)
    if other is not None:
        return paired(run, other, run.compare(other), target, top, ax)
    frame = views.strongest(store_of(run).concepts, target, top)
    ax, heights = labelled_rows(ax, [_label(concept) for concept in frame["concept"]])
    up = (frame["strength"] + frame["mean"]) / 2
    ax.barh(heights, up, 0.7, color=wording.RAISES)
    ax.barh(heights, frame["strength"] - up, 0.7, left=up, color=wording.LOWERS)
    for height, end, share in zip(heights, frame["strength"], frame["share"], strict=True):
        place: dict[str, Any] = {"xytext": (4, 0), "textcoords": "offset points", "va": "center"}
        text = f"in {display.share(share)}"
        ax.annotate(text, (end, height), fontsize=8, color=_style.GREY, **place)
    signs = [Patch(color=wording.RAISES), Patch(color=wording.LOWERS)]
    _style.legend(ax, signs, ["raises it", "lowers it"])
    _strength_axis(ax, run, target, frame["strength"])
    return ax


def paired(
    run: Run, other: Run, compared: pd.DataFrame, target: Scalar, top: int, ax: Axes | None
) -> Axes:
    frame = views.of_target(views.strongest(compared, None, top), target)
    ax, heights = labelled_rows(ax, [_label(concept) for concept in frame["concept"]])
    for i, column in enumerate(("strength", "strength_other")):
        ax.barh(heights + 0.38 * (i - 0.5), frame[column], 0.36, color=_color(i))
    patches = [Patch(color=_color(i)) for i in range(2)]
    _style.legend(ax, patches, names(run, other))
    _strength_axis(ax, run, target, frame[["strength", "strength_other"]].max(axis=1))
    return ax


def coverage(run: Run, *, ax: Axes | None = None) -> Axes:
    """How much of all strength the strongest concepts cover, for the commonest targets."""
    targets, frame = store_of(run).targets[:_TARGETS], run.coverage()
    ax, lines = _style.axes(ax), []
    for i, (target, _) in enumerate(targets):
        curve = views.of_target(frame, target)
        picks = np.unique(np.geomspace(1, max(len(curve), 1), 200).round().astype(int)) - 1
        curve = curve.iloc[picks[: len(curve)]]
        style = {"markevery": [-1] if len(curve) else None, "markersize": 4, **_style.series(i)}
        lines += ax.plot(curve["concepts"], curve["covered"], **style)
    if len(frame) and frame["concepts"].max() > 30:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter(LogFormatter())
    else:
        ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ax.set(xlabel="concepts, strongest first", ylabel="share of all strength", ylim=(0, 1.03))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="y", color=_style.FAINT, linewidth=0.6)
    if len(targets) > 1:
        _style.legend(ax, lines, [store_of(run).output(t) for t, _ in targets])
    return ax


def dependence(run: Run, concept: Any, *, target: Scalar = None, ax: Axes | None = None) -> Axes:
    """A concept's effect against its first variable's value, coloured by its second one's.

    It shows at most 2,000 rows of one target, by default the commonest. Rows in which the concept
    has no effect are grey ticks at zero.
    """
    target = chosen_target(run, target)
    frame = sample(store_of(run).effects([concept])[0], target)
    return scatter(frame, store_of(run).output(target), ax)


def sample(effects: pd.DataFrame, target: Scalar) -> pd.DataFrame:
    """Some of one target's rows, spread evenly."""
    rows = views.of_target(effects, target)
    return rows.iloc[np.unique(np.linspace(0, len(rows) - 1, SAMPLE).round().astype(int))]


def scatter(frame: pd.DataFrame, output: str, ax: Axes | None) -> Axes:
    variables = list(frame.columns[3:])
    if not variables:
        raise ValueError("dependence needs variables with values, as the columns of a table have.")
    # The variable with more values says more along an axis than as a colour.
    variables.sort(key=lambda name: (not _is_numeric(frame[name]), -frame[name].nunique()))
    ax, kept = _style.axes(ax), frame["effect"].to_numpy() != 0
    x = _positions(ax, frame[variables[0]])
    ax.axhline(0, color=_style.FAINT, linewidth=0.8, zorder=0)
    ax.plot(x[~kept], frame["effect"][~kept], "|", color=_style.GREY, alpha=0.3, markersize=4)
    points: dict[str, Any] = {"s": 12, "linewidths": 0, "alpha": 0.8}
    x, shown = x[kept], frame[kept]
    if len(variables) == 1 or not len(shown):
        ax.scatter(x, shown["effect"], color=_color(0), **points)
    elif _is_numeric(second := shown[variables[1]]):
        dots = ax.scatter(x, shown["effect"], c=second, plotnonfinite=True, **points)
        dots.set_cmap(dots.get_cmap().with_extremes(bad=_style.GREY))
        bar = ax.figure.colorbar(dots, ax=ax)
        bar.set_label(wording.printable(variables[1]), fontsize=9, **_style.literal())
        bar.ax.tick_params(labelsize=8)
    else:
        codes, levels = _levels(second, 5)
        groups = [
            ax.scatter(x[codes == i], shown["effect"][codes == i], **points, **_style.series(i))
            for i in range(len(levels))
        ]
        name = wording.isolated(variables[1])
        _style.legend(ax, groups, [f"{name} = {wording.isolated(level)}" for level in levels])
    ax.set_xlabel(wording.printable(variables[0]), **_style.literal())
    ax.set_ylabel("effect")
    _style.title(ax, f"{_label(tuple(frame.columns[3:]))}\non {output}")
    return ax


def names(run: Run, other: Run) -> list[str]:
    """Two runs by their folders' names."""
    own = [wording.printable(each.path.name) for each in (run, other)]
    return own if own[0] != own[1] else ["this run", "the other run"]


def chosen_target(run: Run, target: Scalar) -> Scalar:
    known = [own for own, _ in store_of(run).targets]
    return known[0] if target is None else checks.one_of("target", target, known)


def _color(index: int) -> str:
    return str(_style.series(index)["color"])


def _label(concept: tuple[str, ...]) -> str:
    return wording.drawn_key_label(concept, _LINE)


def _strength_axis(ax: Axes, run: Run, target: Scalar, strength: pd.Series) -> None:
    ax.set_xlim(0, 1.18 * max(strength, default=0) or 1)
    ax.set_xlabel(f"mean |effect| on {store_of(run).output(target)}", **_style.literal())


def _is_numeric(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf" and values.nunique() > 2


def _levels(values: pd.Series, most: int) -> tuple[Any, list[str]]:
    """Each value's position among the commonest, where the rest share the last."""
    texts = values.astype(object).map(lambda v: wording.value_text(None if pd.isna(v) else v))
    counts = texts.value_counts().index
    levels = sorted(counts if len(counts) <= most else counts[: most - 1])
    codes = pd.Index(levels).get_indexer(texts)
    return np.where(codes < 0, len(levels), codes), levels + ["(others)"] * (len(counts) > most)


def _positions(ax: Axes, values: pd.Series) -> Any:
    if _is_numeric(values):
        return values.to_numpy(np.float64)
    codes, levels = _levels(values, _LEVELS)
    _style.named_ticks(ax, [wording.printable(level) for level in levels])
    ax.set_xlim(-0.6, len(levels) - 0.4)
    return codes + (np.arange(len(codes)) * 0.618 % 1 - 0.5) * 0.6  # spread evenly, to be seen

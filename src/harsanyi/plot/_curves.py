"""Curves over concepts: how sparse they are, how many it takes, and how strong by order."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from harsanyi._core import checks, wording
from harsanyi._core.concepts import Concepts, check_concepts
from harsanyi._core.lattice import Array, Floats
from harsanyi._solve.orders import by_order
from harsanyi._solve.summarize import READABLE, summarize
from harsanyi.plot import _style

_MEASURES = {
    "strength": "strength: mean |effect|",
    "variance": "variance of the effect over draws",
    "stability": "relative stability: |mean| / variance",
}
_LEVELS: dict[str, Any] = {"noise": ("--", "Monte Carlo noise"), "floor": (":", "rounding floor")}


def sparsity(concepts: Concepts | Mapping[str, Concepts], *, ax: Axes | None = None) -> Axes:
    """Plot |effect| of all concepts in falling order, for one result or several by label."""
    ax, results = _style.axes(ax), _by_label(concepts)
    lines = []
    for i, result in enumerate(results.values()):
        strength = np.sort(np.abs(check_concepts(result).terms.mean[1:]))[::-1]
        ranks = np.unique(np.geomspace(1, max(len(strength), 1), 2000).round().astype(int))
        ranks = ranks[ranks <= len(strength)]
        lines += ax.plot(ranks, strength[ranks - 1], color=_style.series(i)["color"])
    partial = not all(check_concepts(result).terms.lists_all for result in results.values())
    listed = "listed concepts (low orders only)" if partial else "concepts"
    ax.set(xlabel=f"{listed}, strongest first", ylabel="|effect|", ylim=(0, None))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if isinstance(concepts, Mapping):
        _style.legend(ax, lines, [*map(wording.isolated, results)])
    return ax


def faithfulness(
    concepts: Concepts, *, size: int = READABLE, gates: str = "and", ax: Axes | None = None
) -> Axes:
    """Plot R² against the number of concepts, up to `size`.

    A complete result gives a curve for each method, the fitted one with these `gates`. A summary
    gives the curve that led to it.
    """
    ax, curves = _style.axes(ax), {}
    checks.whole_number("size", size)
    if check_concepts(concepts).exact:
        curves["fitted"] = _curve(summarize(concepts, size=size, gates=gates), size)
        pruned = summarize(concepts, size=size, method="prune")
        curves["pruned (true dividends)"] = _curve(pruned, size)
    else:
        curves[concepts.kind] = _curve(concepts, size)
    lines = [
        ax.plot(*curve, markersize=3, **_style.series(i))[0]
        for i, curve in enumerate(curves.values())
    ]
    ax.axhline(1, color=_style.GREY, linewidth=0.6)
    ax.set(xlabel="number of concepts", ylabel="R² over masks", ylim=(0, 1.04), xlim=(0, None))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    _style.legend(ax, lines, list(curves))
    return ax


def orders(profile: Any, *, measure: str = "strength", ax: Axes | None = None) -> Axes:
    """Plot a profile by order, with its standard error, Monte Carlo noise and rounding floor.

    Args:
        profile: a frame from `by_order`, anything that `by_order` takes, or a mapping from
            labels to those.
        measure: "strength", "variance" or "stability".
        ax: where to draw.
    """
    checks.one_of("measure", measure, tuple(_MEASURES))
    frames = {
        label: item if isinstance(item, pd.DataFrame) else by_order(item)
        for label, item in _by_label(profile).items()
    }
    if not all(measure in frame for frame in frames.values()):
        raise ValueError(f"{measure!r} needs draws. Explain a perturbed or a per-draw game.")
    partial = any(
        frame["strength"].isna().any() for frame in frames.values() if "strength" in frame
    )
    frames = {label: _reached(frame) for label, frame in frames.items()}
    ax, entries = _style.axes(ax), {}
    for i, (label, frame) in enumerate(frames.items()):
        style, values = _style.series(i), frame[measure]
        entries[wording.isolated(label) or measure] = ax.plot(values, markersize=4, **style)[0]
        if (error := frame.get(f"{measure}_se")) is not None:
            band = {"color": style["color"], "alpha": 0.18, "linewidth": 0}
            ax.fill_between(frame.index, (values - error).clip(lower=0), values + error, **band)
    shown = np.concatenate([frame[measure] for frame in frames.values()])
    if len(shown := shown[shown > 0]):
        ax.set_yscale("log")
        ax.set_ylim(shown.min() / 3, shown.max() * 2)
        if measure == "strength":
            entries |= _levels(ax, list(frames.values()))
    unlisted = " (higher orders are not listed)" if partial else ""
    ax.set(xlabel=f"order: variables in the concept{unlisted}", ylabel=_MEASURES[measure])
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    ax.grid(axis="y", color=_style.FAINT, linewidth=0.6)
    _style.legend(ax, list(entries.values()), list(entries))
    return ax


def _reached(frame: pd.DataFrame) -> pd.DataFrame:
    """Cut a profile after its last order with any strength: a wide model has none in most."""
    reached = np.flatnonzero(frame.get("strength", 0) > 0)
    return frame.iloc[: reached[-1] + 1] if len(reached) else frame


def _levels(ax: Axes, frames: list[pd.DataFrame]) -> dict[str, Line2D]:
    """Draw what error alone would give. A level far below the strength is named, not shown."""
    entries, bottom = {}, ax.get_ylim()[0]
    for key, (dashes, label) in _LEVELS.items():
        levels = {i: frame[key] for i, frame in enumerate(frames) if key in frame}
        for i, level in levels.items():
            ax.plot(level, dashes, color=_style.series(i)["color"], linewidth=1.1)
        if (top := max((level.max() for level in levels.values()), default=0)) > 0:
            if top < bottom / 30:
                label += f" (far below: {top:.0e} at most)"
            else:
                ax.set_ylim(bottom=min(ax.get_ylim()[0], top / 3))
            entries[label] = Line2D([], [], linestyle=dashes, color=_style.GREY)
    return entries


def _by_label(items: Any) -> dict[str, Any]:
    return {str(k): v for k, v in items.items()} if isinstance(items, Mapping) else {"": items}


def _curve(summary: Concepts, size: int) -> tuple[Array, Floats]:
    if (curve := summary.fidelity.curve) is not None:
        return np.arange(1, len(curve) + 1)[:size], curve[:size]
    sizes = np.unique(np.geomspace(1, max(min(size, len(summary)), 1), 8).round().astype(int))
    return sizes, np.array([summarize(summary, size=int(k)).r2 for k in sizes])

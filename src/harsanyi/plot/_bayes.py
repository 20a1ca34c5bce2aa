"""Plots of networks: a training by order, and a surrogate beside its Bayesian network."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from harsanyi._core import checks
from harsanyi.plot import _style

if TYPE_CHECKING:
    from harsanyi.bayes import Surrogate, Track

_PANELS = ("loss", "complexity", "strength")
_MOST_TICKS = 12


def track(result: "Track", *, measure: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot a training's losses, complexity and strength by order, one above the other.

    A dotted line marks the lowest test loss.

    Args:
        result: What `bayes.track` returns.
        measure: Draw only "loss", "complexity" or "strength".
        ax: Where to draw. Three panels share its place, and it becomes the last.
    """
    names = [checks.one_of("measure", measure, _PANELS)] if measure else _PANELS
    ax = _style.axes(ax, (6.4, 1.2 + 2.3 * len(names)))
    frame = result.to_frame()
    numeric = frame.index.dtype.kind in "iuf"
    places = frame.index.to_numpy(float) if numeric else np.arange(len(frame))
    panels = _divided(ax, len(names))
    for name, panel in zip(names, panels, strict=True):
        _DRAW[name](panel, places, result)
        panel.grid(axis="y", color=_style.FAINT, linewidth=0.6)
        if frame["test_loss"].notna().any():
            best = places[np.nanargmin(frame["test_loss"])]
            panel.axvline(best, color=_style.GREY, linestyle=":", linewidth=1)
    if numeric and places.min() >= 0 and places.max() > 20 * np.diff(places).min(initial=np.inf):
        ax.set_xscale("symlog", linthresh=places[places > 0].min(), linscale=0.3)
        ax.xaxis.set_major_formatter("{x:g}")
        ax.set_xlim(places.min() * 0.9, places.max() * 1.1)
    elif numeric:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=frame.index.dtype.kind != "f"))
    else:
        step = -(-len(places) // _MOST_TICKS)
        _style.named_ticks(ax, [str(key) * (i % step == 0) for i, key in enumerate(frame.index)])
    ax.set_xlabel("checkpoint")
    return ax


def _divided(ax: Axes, count: int) -> list[Axes]:
    """Divide the place of `ax` into rows that share its x axis. It becomes the last."""
    if count == 1:
        return [ax]
    if (place := ax.get_subplotspec()) is None:
        raise ValueError("Three panels need a subplot as ax. For other axes, choose one measure=.")
    rows = place.subgridspec(count, 1)
    ax.set_subplotspec(rows[-1])
    above = [_style.axes(ax.figure.add_subplot(rows[i], sharex=ax)) for i in range(count - 1)]
    for panel in above:
        panel.tick_params(labelbottom=False)
    return [*above, ax]


def _losses(ax: Axes, places: Any, result: "Track") -> None:
    frame = result.to_frame()
    for index, column in enumerate(key for key in result.headings if key.endswith("loss")):
        style = {"label": result.headings[column], "markersize": 3, **_style.series(index)}
        ax.plot(places, frame[column], **style)
    ax.set_ylabel("squared error" if result.measure == "R²" else "log-loss", fontsize=9)
    ax.legend(frameon=False, fontsize=8.5)


def _complexity(ax: Axes, places: Any, result: "Track") -> None:
    frame = result.to_frame()
    value, error, fallen = frame["complexity"], frame["complexity_se"], frame["collapsed"]
    ax.plot(places, value, "o-", color=_style.INK, markersize=3)
    ax.fill_between(places, value - error, value + error, color=_style.INK, alpha=0.12, linewidth=0)
    if fallen.any():
        style: dict[str, Any] = {"color": _style.SERIES[1], "label": "no better than a constant"}
        ax.plot(places[fallen], value[fallen], "x", **style)
        ax.legend(frameon=False, fontsize=8.5)
    ax.set_ylabel("complexity:\nhigh orders / order 1", fontsize=9)
    ax.set_ylim(0, None)


def _strengths(ax: Axes, places: Any, result: "Track") -> None:
    strength = result.strength.where(result.strength > 0)
    colours = _style.RISING(np.linspace(0, 1, strength.shape[1]))
    for order, colour in zip(strength, colours, strict=True):
        width = 2.2 if order == 1 else 1.1
        ax.plot(places, strength[order], ".-", color=colour, lw=width, ms=3, label=str(order))
    ax.set_yscale("log" if strength.notna().to_numpy().any() else "linear")
    ax.set_ylabel("strength:\nmean |effect|", fontsize=9)
    beside: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "handlelength": 1}
    ax.legend(
        title="order", frameon=False, fontsize=8, title_fontsize=8, labelspacing=0.2, **beside
    )


_DRAW = {"loss": _losses, "complexity": _complexity, "strength": _strengths}


def surrogate(result: "Surrogate", *, feature: int = 0, ax: Axes | None = None) -> Axes:
    """Plot one feature of each layer: its distribution in the BNN (left) and surrogate (right).

    Both are standardised by the BNN's mean and deviation, so that all layers share one axis.
    `feature` is a position, counted round again in layers with fewer.
    """
    checks.whole_number("feature", feature, 0)
    ax = _style.axes(ax, (max(4.8, 1.4 + 0.8 * len(result.layers)), 3.6))
    edges = np.linspace(-4, 4, 33)
    for x, layer in enumerate(result.layers):
        sides = (result.bnn_features[layer], result.surrogate_features[layer])
        bnn, twin = (side[:, feature % side.shape[1]] for side in sides)
        shares = [
            np.histogram((draws - bnn.mean()) / (bnn.std() or 1), edges)[0] / len(draws)
            for draws in (bnn, twin)
        ]
        for sign, share, colour in zip((-1, 1), shares, _style.SERIES, strict=False):
            outline = x + sign * 0.46 * share / np.max(shares)
            ax.stairs(outline, edges, orientation="horizontal", baseline=x, fill=True, color=colour)
    ax.set_xticks(range(len(result.layers)), result.layers, **_style.literal())
    ax.set(xlabel="layer", ylabel="feature, in the BNN's deviations", ylim=(-4, 4))
    ax.set_xlim(-0.6, len(result.layers) - 0.4)
    handles = [Patch(color=colour) for colour in _style.SERIES[:2]]
    _style.legend(ax, handles, ["BNN", "surrogate"])
    return ax

"""Small figures of tidy tables. No pyplot state is touched."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from PIL import Image

from harsanyi._core.writing import atomic

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")


def panels(
    rows: int, columns: int, *, width: float = 2.9, height: float = 2.4
) -> tuple[Figure, Any]:
    """Make a figure and its (rows, columns) array of axes."""
    size = (max(width * columns, 6), height * rows + 0.4)
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_prop_cycle(color=COLOURS)
    return figure, grid


def lines(axes: Axes, frame: pd.DataFrame, x: str, y: str, hue: str) -> None:
    """Draw a line for each value of `hue`: the mean over seeds, in a band of their range."""
    for colour, (label, part) in zip(COLOURS, frame.groupby(hue, sort=False), strict=False):
        by_seed = part.groupby([x, "seed"])[y].mean()
        values = by_seed.groupby(x).agg(["mean", "min", "max"])
        axes.plot(values["mean"], color=colour, label=label)
        axes.fill_between(values.index, values["min"], values["max"], color=colour, alpha=0.2, lw=0)
    axes.set(xlabel=x, ylabel=y)
    if x == "order":
        axes.locator_params(axis="x", integer=True)


def log_y(axes: Axes) -> None:
    """Set a log scale, which over a short range labels 2 and 5 beside the tens."""
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    if high < 100 * low:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())


def bars(axes: Axes, frame: pd.DataFrame, group: str, value: str, hue: str) -> None:
    """Draw bars of the mean `value`: a cluster for each `group`, a colour for each `hue`."""
    means = frame.pivot_table(value, group, hue, sort=False)
    step = 0.8 / means.shape[1]
    for index, label in enumerate(means):
        places = np.arange(len(means)) - 0.4 + (index + 0.5) * step
        axes.barh(places, means[label], step, label=label, color=COLOURS[index])
    axes.set_yticks(range(len(means)), list(means.index))
    axes.set(xlabel=value, ylim=(len(means) - 0.5, -0.5))


def legend(figure: Figure) -> Figure:
    """Put one legend below the figure, with each label once."""
    handles: dict[str, Any] = {}
    for axes in figure.axes:
        artists, labels = axes.get_legend_handles_labels()
        handles |= dict(zip(labels, artists, strict=True))
    columns = min(len(handles), max(2, int(figure.get_figwidth() / 1.9)))
    figure.legend(
        handles.values(), list(handles), loc="outside lower center", ncols=columns, frameon=False
    )
    return figure


def save(figure: Figure, path: Path) -> None:
    """Save a PNG of 256 colours, a third of the usual size."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100, facecolor="white")
    picture = Image.open(buffer).convert("RGB")
    with atomic(path) as stream:
        picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(stream, "png", optimize=True)

"""ICML Figure 1b: most concepts have next to no effect."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import harsanyi as hs

from .. import _games, _pictures
from .._lab import Lab, Numbers, Outcome, stack, unstack
from .._measures import salient, salient_r2, sorted_curve
from .._results import number, summary
from .._training import Trained

_MODELS = {
    "census": {"MLP-5": "normal", "ResMLP-5": "normal", "MLP-8": "DNN"},
    "tv_news": {"MLP-5": "normal", "ResMLP-5": "normal", "MLP-8": "DNN"},
    "mnist": {"ResNet-20": "SGD", "MLP-5": "DNN"},
    "cifar10": {"LeNet": "DNN"},
    "sst2": {"LSTM": "normal", "CNN": "normal"},
    "cola": {"LSTM": "normal", "CNN": "normal"},
}
_SHARES = np.geomspace(1 / 1024, 1, 25)  # of all concepts: where the sorted curve is kept


def run(lab: Lab) -> Outcome:
    inputs = lab.setting("inputs", (30, 30, 3, 1))
    size = lab.setting("words, and parts of a digit", (10, 10, 8, 4))
    parts = []
    for data in lab.datasets:
        for model, recipe in _MODELS[data.name].items():
            trained = lab.train(data, model, recipe)
            found = lab.cached(_measure, trained, inputs, size).assign(score=trained.score)
            before = lab.cached(_measure, trained.untrained(), inputs, size)
            parts.append(found.assign(untrained=before["salient"]))
    counts, curves = unstack(stack(parts), "rank")
    curves = curves.drop(columns="score")
    return Outcome({"counts": counts, "curves": curves}, {"": _draw(curves)})


def _measure(trained: Trained, inputs: int, size: int) -> pd.DataFrame:
    """A row of medians over the inputs, then the mean sorted curve."""
    rows, curves = [], []
    for concepts in map(hs.explain, _games.papers_games(trained, inputs, size)):
        count = len(concepts)
        rows.append((count, 100 * salient(concepts) / count, salient_r2(concepts, concepts)))
        curves.append(sorted_curve(concepts, _SHARES * count))
    medians = pd.DataFrame([np.median(rows, axis=0)], columns=["concepts", "salient", "R²"])
    return stack([medians, pd.DataFrame({"rank": _SHARES, "strength": np.mean(curves, axis=0)})])


def tables(numbers: Numbers) -> Numbers:
    formats = {
        "score": "{:.3f}",
        "concepts": "{:,.0f}",
        "salient": "{:.1f}%",
        "untrained": "{:.1f}%",
    }
    table = summary(numbers["counts"], ["data", "model"], {**formats, "R²": number})
    names = {"score": "test accuracy", "untrained": "before training", "R²": "R² of the salient"}
    caption = (
        "Medians over inputs. A salient concept has over 5% of the strongest one's effect "
        "(published: few are salient, and they mimic the network)."
    )
    return {caption: table.rename(columns=names)}


def _draw(curves: pd.DataFrame) -> Figure:
    groups = curves.assign(rank=100 * curves["rank"]).groupby("data", sort=False)
    columns = 3 if len(groups) == 6 else len(groups)
    figure, grid = _pictures.panels(len(groups) // columns, columns, width=3.4, height=2.1)
    for axes, (title, part) in zip(grid.flat, groups, strict=True):
        _pictures.lines(axes, part, "rank", "strength", "model")
        axes.set(title=title, xlabel="concepts, strongest first, %", ylabel="|I| / max |I|")
        axes.legend(frameon=False)
    return figure

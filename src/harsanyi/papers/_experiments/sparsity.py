"""ICML Figure 1b: most concepts have next to no effect."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import harsanyi as hs

from .. import _games, _pictures
from .._lab import Lab, Numbers, Outcome, stack
from .._tables import number, summary
from .._terms import squared_error, strongest
from .._training import Trained

_MODELS = {
    "census": {"MLP-5": "normal", "ResMLP-5": "normal", "MLP-8": "DNN"},
    "tv_news": {"MLP-5": "normal", "ResMLP-5": "normal", "MLP-8": "DNN"},
    "mnist": {"ResNet-20": "normal", "MLP-5": "DNN"},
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
    found = stack(parts)
    curves = found[found["rank"].notna()].dropna(axis=1, how="all").drop(columns="score")
    counts = found[found["rank"].isna()].dropna(axis=1, how="all")
    return Outcome({"counts": counts, "curves": curves}, {"": _draw(curves)})


def _played(trained: Trained, inputs: int, size: int) -> Iterator[hs.Game]:
    rows = trained.data.test.sample(inputs)
    if trained.vocabulary is not None:
        return _games.sentence_games(trained, _games.sentences(trained, inputs, size))
    if trained.plan.model == "ResNet-20":
        return _games.digit_games(trained, rows, size)
    if trained.plan.model == _games.ICML_MODELS[trained.data.name]:
        return _games.shifted_games(trained, rows)
    return _games.mean_games(trained, inputs)


def _measure(trained: Trained, inputs: int, size: int) -> pd.DataFrame:
    """A row of medians over the inputs, then the mean sorted curve."""
    rows, curves = [], []
    for concepts in map(hs.explain, _played(trained, inputs, size)):
        count, found = _games.salient(concepts), _games.strengths(concepts)
        error = squared_error(strongest(concepts, count), concepts)
        variance = concepts(_games.all_masks(len(concepts.names))).var()
        rows.append((len(concepts), 100 * count / len(concepts), 1 - error / variance))
        curves.append(np.interp(_SHARES * len(found), np.arange(len(found)) + 1, found / found[0]))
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

"""The CVPR paper's explained ratio and graph size, against the number of concepts kept."""

import pandas as pd
from matplotlib.figure import Figure

import harsanyi as hs

from .. import _pictures
from .._games import mean_games
from .._lab import Lab, Numbers, Outcome, stack
from .._results import summary
from .._training import Trained

_MODELS = ("MLP-2", "MLP-5", "ResMLP-5", "LightGBM", "XGBoost")
_SIZES = (5, 10, 20, 40, 80)
_SHOWN = 40


def run(lab: Lab) -> Outcome:
    inputs = lab.setting("inputs", (100, 10, 2, 1))
    sizes = (10, _SHOWN) if lab.scale == "tiny" else _SIZES
    models = [lab.train(data, model, "normal") for data in lab.datasets for model in _MODELS]
    found = stack(lab.cached(_curves, m, inputs, sizes).assign(score=m.score) for m in models)
    return Outcome({"curves": found}, {"": _draw(found)})


def _curves(trained: Trained, inputs: int, sizes: tuple[int, ...]) -> pd.DataFrame:
    tables = [hs.explain(game) for game in mean_games(trained, inputs)]
    rows = [_measure(concepts, size) for concepts in tables for size in sizes]
    return pd.DataFrame(rows).groupby("concepts").mean().reset_index()


def _measure(concepts: hs.Concepts, size: int) -> dict[str, float]:
    kept = hs.summarize(concepts, size=size, method="prune")
    graph = hs.and_or_graph(kept)
    return {
        "concepts": size,
        "explained ratio": hs.metrics.explained_ratio(kept),
        "R²": kept.r2,
        "R² of a fit": hs.summarize(concepts, size=size).r2,
        "nodes": graph.n_nodes,
        "edges": graph.n_edges,
        "edges unshared": sum(len(concept) + 1 for concept, effect in kept if effect),
    }


def tables(numbers: Numbers) -> Numbers:
    curves = numbers["curves"].rename(columns={"score": "test score"})
    formats = dict.fromkeys(("test score", "explained ratio", "R²", "R² of a fit"), "{:.2f}")
    formats |= dict.fromkeys(("edges", "edges unshared"), "{:.0f}")
    caption = f"With {_SHOWN} concepts kept by pruning. The test score is accuracy, or R² on Bike."
    return {caption: summary(curves[curves["concepts"] == _SHOWN], ["data", "model"], formats)}


def _draw(curves: pd.DataFrame) -> Figure:
    groups = curves.groupby("data", sort=False)
    figure, grid = _pictures.panels(3, len(groups), width=3.3, height=1.9)
    for column, (title, part) in zip(grid.T, groups, strict=True):
        for axes, measure in zip(column, ("explained ratio", "R²", "edges"), strict=True):
            _pictures.lines(axes, part, "concepts", measure, "model")
        unshared = part.groupby("concepts")["edges unshared"].mean()
        column[2].plot(unshared, ":", color="grey", label="no coalitions (mean)")
        column[0].set_title(title)
    return _pictures.legend(figure)

"""The CVPR paper's And-Or graphs, for sentences and digits."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

import harsanyi as hs

from .. import _games
from .._lab import Lab, Numbers, Outcome, stack
from .._tables import summary
from .._training import Trained

_MODELS = {"sst2": ("LSTM", "CNN"), "cola": ("LSTM", "CNN"), "mnist": ("ResNet-20",)}
_VARIABLES, _KEPT = 8, 12


def run(lab: Lab) -> Outcome:
    inputs = lab.setting("inputs", (100, 20, 5, 1))
    parts, pictures = [], {}
    for data in lab.datasets:
        models = [lab.train(data, model, "normal") for model in _MODELS[data.name]]
        parts += [lab.cached(_sizes, model, inputs).assign(score=model.score) for model in models]
        pictures[f"-{data.name}"] = _draw(models[0])
    return Outcome({"means": stack(parts)}, pictures)


def _explained(trained: Trained, inputs: int) -> Iterator[hs.Concepts]:
    if trained.vocabulary is None:
        games = _games.digit_games(trained, trained.data.test.sample(inputs), _VARIABLES)
    else:
        games = _games.sentence_games(trained, _games.sentences(trained, inputs, _VARIABLES))
    return map(hs.explain, games)


def _sizes(trained: Trained, inputs: int) -> pd.DataFrame:
    rows = []
    for concepts in _explained(trained, inputs):
        kept = hs.summarize(concepts, size=_KEPT, method="prune")
        graph = hs.and_or_graph(kept)
        faith = hs.metrics.explained_ratio(kept), kept.r2, hs.summarize(concepts, size=_KEPT).r2
        rows.append((*faith, len(graph.coalitions), graph.n_edges))
    columns = ["explained ratio", "R²", "R² of a fit", "coalitions", "edges"]
    return pd.DataFrame(rows, columns=columns).mean().to_frame().T


def tables(numbers: Numbers) -> Numbers:
    formats = dict.fromkeys(("test accuracy", "explained ratio", "R²", "R² of a fit"), "{:.2f}")
    formats |= dict.fromkeys(("coalitions", "edges"), "{:.1f}")
    means = numbers["means"].rename(columns={"score": "test accuracy"})
    caption = f"Graphs of {_KEPT} pruned concepts over {_VARIABLES} tokens or parts of a digit."
    return {caption: summary(means, ["data", "model"], formats)}


def _draw(trained: Trained) -> Figure:
    """The first input, whether or not it looks good."""
    kept = hs.summarize(next(_explained(trained, 1)), size=_KEPT, method="prune")
    figure = Figure(figsize=(11, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    hs.plot.highlight(kept, top=_KEPT, ax=left)
    hs.plot.graph(kept, ax=right)
    figure.suptitle(f"{trained.plan.model} on {trained.data.title}")
    return figure

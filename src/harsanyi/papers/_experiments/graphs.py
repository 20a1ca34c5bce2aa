"""The CVPR paper's And-Or graphs, for sentences and digits."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

import harsanyi as hs

from .._games import papers_games
from .._lab import Lab, Numbers, Outcome, stack
from .._results import summary
from .._training import Trained

_MODELS = {
    "sst2": {"LSTM": "normal", "CNN": "normal"},
    "cola": {"DistilBERT": "frozen"},
    "mnist": {"ResNet-20": "SGD"},
}
_INPUTS = {"cola": ("inputs on CoLA", (100, 5, 2, 1))}
_VARIABLES, _KEPT = 8, 12


def run(lab: Lab) -> Outcome:
    parts, pictures = [], {}
    for data in lab.datasets:
        inputs = lab.setting(*_INPUTS.get(data.name, ("inputs", (100, 20, 3, 1))))
        models = [lab.train(data, model, recipe) for model, recipe in _MODELS[data.name].items()]
        parts += [lab.cached(_sizes, model, inputs).assign(score=model.score) for model in models]
        pictures[f"-{data.name}"] = _draw(models[0])
    return Outcome({"means": stack(parts)}, pictures)


def _explained(trained: Trained, inputs: int) -> Iterator[hs.Concepts]:
    return map(hs.explain, papers_games(trained, inputs, _VARIABLES))


def _sizes(trained: Trained, inputs: int) -> pd.DataFrame:
    rows = []
    for concepts in _explained(trained, inputs):
        kept = hs.summarize(concepts, size=_KEPT, method="prune")
        graph = hs.and_or_graph(kept)
        rows.append(
            {
                "explained ratio": hs.metrics.explained_ratio(kept),
                "R²": kept.r2,
                "R² of a fit": hs.summarize(concepts, size=_KEPT).r2,
                "coalitions": len(graph.coalitions),
                "edges": graph.n_edges,
            }
        )
    return pd.DataFrame([pd.DataFrame(rows).mean()])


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

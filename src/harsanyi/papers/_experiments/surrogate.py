"""ICML Figure 2 and Table 1: a DNN with feature noise as a surrogate for a BNN."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from harsanyi import bayes

from .. import _pictures
from .._games import ICML_MODELS
from .._lab import Lab, Numbers, Outcome, stack, unstack
from .._results import number, summary
from .._training import Trained

_PUBLISHED = {
    "Census": "0.11 / 4.79",
    "TV news": "0.16 / 4.50",
    "MNIST": "0.16 / 21.38",
    "CIFAR-10": "0.06 / 19.68",
}
_BINS = 24


def run(lab: Lab) -> Outcome:
    inputs = lab.setting("inputs", (3, 3, 1, 1))
    draws = lab.setting("draws", (1000, 1000, 300, 10))
    steps = lab.setting("steps", (150, 150, 50, 2))
    parts = []
    for data in lab.datasets:
        for seed in lab.seeds(data):
            bnn = lab.train(data, ICML_MODELS[data.name], "BNN", seed)
            parts += [lab.cached(_fit, bnn, row, draws, steps) for row in range(inputs)]
    errors, histograms = unstack(stack(parts), "bin")
    shown = histograms.query("seed == 0 and input == 0")
    return Outcome({"errors": errors}, {"": _draw(shown)})


def _fit(bnn: Trained, row: int, draws: int, steps: int) -> pd.DataFrame:
    """A row of errors for each layer, then histograms of one random feature of three layers."""
    seed = bnn.plan.seed
    x = bnn.data.test.sample(row + 1, seed).X[row]
    fit = partial(bayes.fit_surrogate, bnn.model, x, draws=draws, steps=steps, seed=seed)
    paper, after = fit(), fit(after_activation=True)
    parts = [paper.errors.assign(**{"after ReLU": after.errors["surrogate"]}).reset_index()]
    rng = np.random.default_rng(seed)
    for layer in (paper.layers[0], paper.layers[len(paper.layers) // 2], paper.layers[-1]):
        feature = rng.integers(paper.bnn_features[layer].shape[1])
        sides = {"BNN": paper.bnn_features, "mimic": paper.surrogate_features}
        values = {name: features[layer][:, feature] for name, features in sides.items()}
        edges = np.histogram_bin_edges(np.concatenate(list(values.values())), _BINS)
        counts = {name: np.histogram(part, edges)[0] for name, part in values.items()}
        parts.append(pd.DataFrame({"layer": layer, "bin": (edges[1:] + edges[:-1]) / 2, **counts}))
    return stack(parts).assign(input=row)


def tables(numbers: Numbers) -> Numbers:
    last = numbers["errors"].groupby(["data", "seed", "input"], sort=False).tail(1)
    formats = dict.fromkeys(("surrogate", "baseline", "after ReLU"), number)
    table = summary(last, ["data", "model"], formats)
    table.insert(4, "published", table["data"].map(_PUBLISHED))
    table = table.rename(columns={"after ReLU": "surrogate, noise after ReLU"})
    return {"KL divergence from the BNN's last layer, summed over its features.": table}


def _draw(histograms: pd.DataFrame) -> Figure:
    groups = histograms.groupby("data", sort=False)
    figure, grid = _pictures.panels(3, len(groups), height=1.6)
    for column, (title, part) in zip(grid.T, groups, strict=True):
        for axes, (layer, bins) in zip(column, part.groupby("layer", sort=False), strict=True):
            for key, label in (("BNN", "BNN"), ("mimic", "surrogate DNN")):
                axes.fill_between(bins["bin"], bins[key], step="mid", alpha=0.5, label=label)
            axes.set_title(f"{title}, a feature of {layer}", size=10)
            axes.set(yticks=[], ylim=(0, None))
    return _pictures.legend(figure)

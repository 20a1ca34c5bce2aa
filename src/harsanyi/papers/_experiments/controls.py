"""Controls for ICML Tables 1 and 2. Each changes one thing in the experiment."""

import copy
from typing import Any

import numpy as np
import pandas as pd
from torch.nn.functional import softplus

from harsanyi import bayes

from .. import _pictures
from .._lab import Lab, Numbers, Outcome, stack
from .._results import number, summary
from .._training import Trained

_LAST_LAYER = "fc8"


def run(lab: Lab) -> Outcome:
    fits = lab.setting("inputs of a surrogate", (10, 3, 1, 1))
    draws = lab.setting("its draws", (1000, 1000, 300, 10))
    steps = lab.setting("its steps", (150, 150, 30, 1))
    attacked = lab.setting("attacked rows", (10_000, 2000, 500, 16))
    parts: dict[str, list[pd.DataFrame]] = {"surrogate": [], "attack": []}
    for data in lab.datasets:
        bnn = lab.train(data, "MLP-8", "BNN")
        parts["surrogate"].append(lab.cached(_surrogates, bnn, fits, draws, steps))
        parts["attack"].append(lab.cached(_attacks, bnn, attacked))
    numbers = {name: stack(frames) for name, frames in parts.items()}
    groups = numbers["surrogate"].groupby("data", sort=False)
    figure, grid = _pictures.panels(1, len(groups), width=4.5)
    for axes, (title, part) in zip(grid[0], groups, strict=True):
        long = part.melt("fit", ["surrogate", "baseline"], "kind", "KL divergence")
        _pictures.bars(axes, long, "fit", "KL divergence", "kind")
        axes.set(title=title, xscale="log")
        axes.label_outer()
    return Outcome(numbers, {"": _pictures.legend(figure)})


def _narrowed(bnn: bayes.MeanField) -> bayes.MeanField:
    """The same means, with a tenth of each weight's standard deviation."""
    narrow = copy.deepcopy(bnn)
    sigma = softplus(bnn.rho.detach()) / 10
    narrow.rho.detach().copy_(sigma.expm1().log())
    return narrow


def _surrogates(bnn: Trained, inputs: int, draws: int, steps: int) -> pd.DataFrame:
    variants: dict[str, tuple[bayes.MeanField, dict[str, Any]]] = {
        "layer by layer": (bnn.model, {"steps": steps}),
        "three times the steps": (bnn.model, {"steps": 3 * steps}),
        "the last layer alone": (bnn.model, {"steps": steps, "layers": [_LAST_LAYER]}),
        "a tenth of the weight noise": (_narrowed(bnn.model), {"steps": steps}),
    }
    rows = []
    for name, (network, options) in variants.items():
        for x in bnn.data.test.sample(inputs).X:
            fit = bayes.fit_surrogate(network, x, draws=draws, **options)
            real = fit.bnn_features[_LAST_LAYER].std(0)
            mimicked = fit.surrogate_features[_LAST_LAYER].std(0)
            errors = {"surrogate": fit.error, "baseline": fit.baseline_error}
            rows.append({"fit": name, **errors, "spread": float(np.mean(mimicked / real))})
    return pd.DataFrame(rows).groupby("fit", sort=False).mean().reset_index()


def _attacks(bnn: Trained, rows: int) -> pd.DataFrame:
    """The BNN's accuracy under attacks that see it less and less well."""
    test = bnn.data.test[:rows]
    on_mean = bayes.pgd(bnn.model.mean_network(), test.X, test.y)
    accuracies = {
        "mean network": on_mean.accuracy,
        "BNN, 10 draws a step": bayes.pgd(bnn.model, test.X, test.y, draws=10).accuracy,
        "BNN, 1 draw a step": bayes.pgd(bnn.model, test.X, test.y, draws=1).accuracy,
        "BNN, attack on its mean": bayes.accuracy(bnn.model, on_mean.inputs, test.y, draws=100),
    }
    return 100 * pd.DataFrame([accuracies])


def tables(numbers: Numbers) -> Numbers:
    formats = dict.fromkeys(("surrogate", "baseline", "spread"), number)
    surrogates = summary(numbers["surrogate"], ["data", "fit"], formats)
    networks = numbers["attack"].columns.drop(["data", "model", "seed"])
    attacks = summary(numbers["attack"], ["data"], dict.fromkeys(networks, "{:.1f}"))
    return {
        "KL divergence from the last layer of MLP-8. The spread is the standard deviation of the "
        "surrogate's outputs over that of the BNN's.": surrogates,
        "Accuracy of MLP-8 under PGD, in %.": attacks,
    }

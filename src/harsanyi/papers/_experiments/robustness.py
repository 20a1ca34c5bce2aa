"""ICML Table 2: accuracy under PGD of a BNN and its mean network."""

import pandas as pd

from harsanyi import bayes

from .. import _pictures
from .._lab import Lab, Numbers, Outcome, stack
from .._results import summary
from .._training import Trained

_PUBLISHED = {
    ("Census", "BNN"): "77.51",
    ("Census", "mean network"): "75.22",
    ("TV news", "BNN"): "53.54",
    ("TV news", "mean network"): "50.54",
}


def run(lab: Lab) -> Outcome:
    rows = lab.setting("most test rows", (10_000, 10_000, 2000, 32))
    scores = stack(
        lab.cached(_attack, *(lab.train(data, "MLP-8", r, seed) for r in ("BNN", "DNN")), rows=rows)
        for data in lab.datasets
        for seed in lab.seeds(data)
    )
    figure, grid = _pictures.panels(1, 2, width=3.5, height=2.0)
    for axes, column in zip(grid[0], ("clean", "attacked"), strict=True):
        _pictures.bars(axes, scores, "data", column, "network")
        axes.set(xlim=(0, 100), xlabel=f"{column} accuracy, %")
    return Outcome({"scores": scores}, {"": _pictures.legend(figure)})


def _attack(bnn: Trained, dnn: Trained, *, rows: int) -> pd.DataFrame:
    test = bnn.data.test[:rows]
    networks = {"BNN": bnn.model, "mean network": bnn.model.mean_network(), "DNN": dnn.model}
    attacks = {k: bayes.pgd(v, test.X, test.y, seed=bnn.plan.seed) for k, v in networks.items()}
    return pd.DataFrame(
        {"network": name, "clean": 100 * attack.clean_accuracy, "attacked": 100 * attack.accuracy}
        for name, attack in attacks.items()
    )


def tables(numbers: Numbers) -> Numbers:
    by = ["data", "network"]
    table = summary(numbers["scores"], by, {"clean": "{:.2f}", "attacked": "{:.2f}"})
    table["published"] = [_PUBLISHED.get(tuple(key)) for key in table[by].to_numpy()]
    return {"Test accuracy of MLP-8 in %, under 20 steps of 0.01 within a radius of 0.1.": table}

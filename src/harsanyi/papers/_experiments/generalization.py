"""ICML Table 3: how alike the concepts of training and test rows are, by order."""

import numpy as np
import pandas as pd

import harsanyi as hs
from harsanyi import bayes

from .. import _pictures
from .._data import Split
from .._games import shifted_games
from .._lab import Lab, Numbers, Outcome, stack
from .._results import summary
from .._training import Trained

_ORDERS = (1, 3, 5, 7, 9)
_PUBLISHED = {
    "Census": (0.7989, 0.6203, 0.5505, 0.4436, 0.3758),
    "TV news": (0.8156, 0.5854, 0.3860, 0.3322, 0.1522),
}


def run(lab: Lab) -> Outcome:
    rows = lab.setting("rows of each class", (1000, 1000, 100, 3))
    found = stack(
        lab.cached(_similarity, lab.train(data, "MLP-8", "DNN", seed), rows)
        for data in lab.datasets
        for seed in lab.seeds(data)
    )
    groups = found.groupby("data", sort=False)
    figure, grid = _pictures.panels(1, len(groups), width=3.8)
    for axes, (title, part) in zip(grid[0], groups, strict=True):
        _pictures.lines(axes, part, "order", "g", "against")
        axes.plot(_ORDERS, _PUBLISHED[str(title)], "ko", label="published")
        axes.set(title=title, ylim=(0, 1))
    return Outcome({"similarity": found}, {"": _pictures.legend(figure)})


def _similarity(dnn: Trained, rows: int) -> pd.DataFrame:
    """Beside the test rows, a control: as many other training rows."""
    train, test = (split.sample(None, dnn.plan.seed) for split in (dnn.data.train, dnn.data.test))

    def concepts(split: Split, start: int) -> list[hs.Concepts]:
        chosen = [np.flatnonzero(split.y == label)[start : start + rows] for label in (0, 1)]
        return [hs.explain(game) for game in shifted_games(dnn, split[np.concatenate(chosen)])]

    first = concepts(train, 0)
    others = {"test rows": concepts(test, 0), "other training rows": concepts(train, rows)}
    return stack(
        bayes.generalization(first, other).rename("g").reset_index().assign(against=name)
        for name, other in others.items()
    )


def tables(numbers: Numbers) -> Numbers:
    by = ["data", "against"]
    wide = numbers["similarity"].pivot_table("g", [*by, "seed"], "order", sort=False)
    formats = {f"order {order}": "{:.2f}" for order in _ORDERS}
    measured = summary(wide.add_prefix("order ").reset_index(), by, formats)
    rows = []
    for title, part in measured.groupby("data", sort=False):
        rows += [[title, "published", *map("{:.2f}".format, _PUBLISHED[str(title)])]]
        rows += part.to_numpy().tolist()
    caption = "g(m) of MLP-8: the similarity of mean effects on training rows to those on others."
    return {caption: pd.DataFrame(rows, columns=measured.columns)}

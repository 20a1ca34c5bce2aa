"""ICML Figure 5: how far an attack moves the concepts of each order."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import harsanyi as hs
from harsanyi import bayes

from .. import _pictures
from .._games import ICML_MODELS, shifted_games
from .._lab import Lab, Numbers, Outcome, stack
from .._results import summary
from .._training import Trained

_RADIUS = 0.1


def run(lab: Lab) -> Outcome:
    inputs = lab.setting("inputs", (100, 100, 10, 2))
    changes = stack(
        lab.cached(_changes, lab.train(data, ICML_MODELS[data.name], "DNN", seed), inputs)
        for data in lab.datasets
        for seed in lab.seeds(data)
    )
    return Outcome({"changes": changes}, {"": _draw(changes)})


def _changes(dnn: Trained, inputs: int) -> pd.DataFrame:
    """Beside PGD, a control that gives each of its changes a random sign."""
    rows = dnn.data.test.sample(inputs, dnn.plan.seed)
    step = bayes.pgd(dnn.model, rows.X, rows.y, radius=_RADIUS).inputs - rows.X
    signs = np.random.default_rng(dnn.plan.seed).choice(np.array([-1, 1], np.float32), step.shape)
    clean = [hs.explain(game) for game in shifted_games(dnn, rows)]
    parts = []
    for name, change in (("PGD", step), ("random signs", step * signs)):
        moved = map(hs.explain, shifted_games(dnn, rows, change=change))
        parts.append(bayes.change_by_order(clean, moved).reset_index().assign(perturbation=name))
    return stack(parts)


def tables(numbers: Numbers) -> Numbers:
    by = ["data", "perturbation"]
    wide = numbers["changes"].pivot_table("relative", [*by, "seed"], "order", sort=False)
    formats = {f"order {order}": "{:.2f}" for order in (1, 3, 5, 7, 9)}
    caption = "Mean change of a concept over mean strength (published: mainly high orders move)."
    return {caption: summary(wide.add_prefix("order ").reset_index(), by, formats)}


def _draw(changes: pd.DataFrame) -> Figure:
    groups = changes.rename(columns={"relative": "change / strength"}).groupby("data", sort=False)
    figure, grid = _pictures.panels(2, len(groups), height=2.0)
    for (top, bottom), (title, part) in zip(grid.T, groups, strict=True):
        _pictures.lines(top, part, "order", "change", "perturbation")
        _pictures.lines(bottom, part, "order", "change / strength", "perturbation")
        top.set_title(title)
        _pictures.log_y(top)
        bottom.set_ylim(0, None)
    return _pictures.legend(figure)

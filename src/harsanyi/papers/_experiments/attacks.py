"""The ICML paper's appendices: concepts and accuracy on attacked and on held-out inputs."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import harsanyi as hs
from harsanyi import bayes
from harsanyi.papers import _pictures
from harsanyi.papers._data import LabelledRows
from harsanyi.papers._games import ICML_MODELS, shifted_games
from harsanyi.papers._lab import Lab, Numbers, Outcome, stack
from harsanyi.papers._results import summary
from harsanyi.papers._training import Trained

_ORDERS = (1, 3, 5, 7, 9)  # that the tables show

# ICML Figure 5: how far an attack moves the concepts of each order.

_RADIUS = 0.1


def run_attacked_orders(lab: Lab) -> Outcome:
    inputs = lab.setting("inputs", (100, 100, 10, 2))
    changes = stack(
        lab.cached(_changes, lab.train(data, ICML_MODELS[data.name], "DNN", seed), inputs)
        for data in lab.datasets
        for seed in lab.seeds(data)
    )
    return Outcome({"changes": changes}, {"": _draw_attacked_orders(changes)})


def _changes(dnn: Trained, inputs: int) -> pd.DataFrame:
    """Measure the change by order under PGD, and with a random sign on each of its steps."""
    rows = dnn.data.test.sample(inputs, dnn.plan.seed)
    step = bayes.pgd(dnn.model, rows.X, rows.y, radius=_RADIUS).inputs - rows.X
    signs = np.random.default_rng(dnn.plan.seed).choice(np.array([-1, 1], np.float32), step.shape)
    clean = [hs.explain(game) for game in shifted_games(dnn, rows)]
    parts = []
    for name, change in (("PGD", step), ("random signs", step * signs)):
        moved = map(hs.explain, shifted_games(dnn, rows, change=change))
        parts.append(bayes.change_by_order(clean, moved).reset_index().assign(perturbation=name))
    return stack(parts)


def tabulate_attacked_orders(numbers: Numbers) -> Numbers:
    caption = "Mean change of a concept over mean strength (published: mainly high orders move)."
    return {caption: _by_order(numbers["changes"], "relative", ["data", "perturbation"])}


def _by_order(frame: pd.DataFrame, value: str, by: list[str]) -> pd.DataFrame:
    """Make a row for each group of `by`, with a column for each odd order."""
    wide = frame.pivot_table(value, [*by, "seed"], "order", sort=False).add_prefix("order ")
    return summary(wide.reset_index(), by, {f"order {order}": "{:.2f}" for order in _ORDERS})


def _draw_attacked_orders(changes: pd.DataFrame) -> Figure:
    groups = changes.rename(columns={"relative": "change / strength"}).groupby("data", sort=False)
    figure, grid = _pictures.panels(2, len(groups), height=2.0)
    for (top, bottom), (title, part) in zip(grid.T, groups, strict=True):
        _pictures.lines(top, part, "order", "change", "perturbation")
        _pictures.lines(bottom, part, "order", "change / strength", "perturbation")
        top.set_title(title)
        _pictures.log_y(top)
        bottom.set_ylim(0, None)
    return _pictures.legend(figure)


# ICML Table 2: accuracy under PGD of a BNN and its mean network.
# The control is an ordinary network whose training stopped at the BNN's training accuracy.

_ROBUSTNESS_PUBLISHED = {
    ("Census", "BNN"): "77.51",
    ("Census", "mean network"): "75.22",
    ("TV news", "BNN"): "53.54",
    ("TV news", "mean network"): "50.54",
}


def run_robustness(lab: Lab) -> Outcome:
    rows = lab.setting("most test rows", (10_000, 10_000, 2000, 32))
    parts = []
    for data in lab.datasets:
        for seed in lab.seeds(data):
            bnn, dnn = (lab.train(data, "MLP-8", recipe, seed) for recipe in ("BNN", "DNN"))
            parts += [lab.cached(_attack, one, rows) for one in (bnn, lab.matched(bnn), dnn)]
    scores = stack(parts)
    figure, grid = _pictures.panels(1, 2, width=3.5, height=2.4)
    for axes, column in zip(grid[0], ("clean", "attacked"), strict=True):
        _pictures.bars(axes, scores, "data", column, "network")
        axes.set(xlim=(0, 100), xlabel=f"{column} accuracy, %")
    return Outcome({"scores": scores}, {"": _pictures.legend(figure)})


def _attack(trained: Trained, rows: int) -> pd.DataFrame:
    test, plan = trained.data.test[:rows], trained.plan
    networks = {"matched DNN" if "until" in plan.options else plan.recipe: trained.model}
    if plan.recipe == "BNN":
        networks["mean network"] = trained.model.mean_network()
    attacks = {k: bayes.pgd(v, test.X, test.y, seed=plan.seed) for k, v in networks.items()}
    return pd.DataFrame(
        {"network": name, "clean": 100 * attack.clean_accuracy, "attacked": 100 * attack.accuracy}
        for name, attack in attacks.items()
    )


def tabulate_robustness(numbers: Numbers) -> Numbers:
    by = ["data", "network"]
    table = summary(numbers["scores"], by, {"clean": "{:.2f}", "attacked": "{:.2f}"})
    table["published"] = [_ROBUSTNESS_PUBLISHED.get(tuple(key)) for key in table[by].to_numpy()]
    return {"Test accuracy of MLP-8 in %, under 20 steps of 0.01 within a radius of 0.1.": table}


# ICML Table 3: how alike the concepts of training and test rows are, by order.

_GENERALIZATION_PUBLISHED = {
    "Census": (0.7989, 0.6203, 0.5505, 0.4436, 0.3758),
    "TV news": (0.8156, 0.5854, 0.3860, 0.3322, 0.1522),
}


def run_generalization(lab: Lab) -> Outcome:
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
        axes.plot(_ORDERS, _GENERALIZATION_PUBLISHED[str(title)], "ko", label="published")
        axes.set(title=title, ylim=(0, 1))
    return Outcome({"similarity": found}, {"": _pictures.legend(figure)})


def _similarity(dnn: Trained, rows: int) -> pd.DataFrame:
    """Measure g against test rows, and as a control against other training rows."""
    train, test = (split.sample(None, dnn.plan.seed) for split in (dnn.data.train, dnn.data.test))

    def concepts(split: LabelledRows, start: int) -> list[hs.Concepts]:
        chosen = [np.flatnonzero(split.y == label)[start : start + rows] for label in (0, 1)]
        return [hs.explain(game) for game in shifted_games(dnn, split[np.concatenate(chosen)])]

    first = concepts(train, 0)
    others = {"test rows": concepts(test, 0), "other training rows": concepts(train, rows)}
    return stack(
        bayes.generalization(first, other).rename("g").reset_index().assign(against=name)
        for name, other in others.items()
    )


def tabulate_generalization(numbers: Numbers) -> Numbers:
    measured = _by_order(numbers["similarity"], "g", ["data", "against"])
    rows = []
    for title, part in measured.groupby("data", sort=False):
        rows += [[title, "published", *map("{:.2f}".format, _GENERALIZATION_PUBLISHED[str(title)])]]
        rows += part.to_numpy().tolist()
    caption = "g(m) of MLP-8: the similarity of mean effects on training rows to those on others."
    return {caption: pd.DataFrame(rows, columns=measured.columns)}

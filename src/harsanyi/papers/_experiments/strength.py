"""ICML Figure 4: strength by order in the three comparisons."""

import pandas as pd
from matplotlib.figure import Figure

from harsanyi import bayes

from .. import _pictures
from .._data import Dataset
from .._games import ICML_MODELS
from .._lab import Lab, Numbers, Outcome, stack, unstack
from .._results import number, summary
from .._training import Trained

_PAIRS = {
    ("BNN", "mean network"): "1: mean network",
    ("DNN + noise x1", "DNN"): "2: noise × 1",
    ("DNN + noise x0.1", "DNN"): "2: noise × 0.1",
    ("BNN", "matched DNN"): "3: matched DNN",
}
_SCORED_ROWS = 4000
_INPUTS = {"tables": (20, 20, 4, 2), "MNIST": (20, 8, 3, 2), "CIFAR-10": (20, 4, 2, 2)}
_MOST_DRAWS = {
    "tables": (400, 400, 64, 4),
    "MNIST": (400, 200, 32, 4),
    "CIFAR-10": (400, 60, 12, 4),
}


def run(lab: Lab) -> Outcome:
    found = stack(_one(lab, data, seed) for data in lab.datasets for seed in lab.seeds(data))
    pairs, profiles = unstack(found, "order")
    return Outcome({"pairs": pairs, "profiles": profiles}, {"": _draw(profiles)})


def _one(lab: Lab, data: Dataset, seed: int) -> pd.DataFrame:
    kind = "tables" if data.features else data.title
    model = ICML_MODELS[data.name]
    inputs = lab.setting(f"inputs on {kind}", _INPUTS[kind])
    limit = lab.setting(f"most draws on {kind}", _MOST_DRAWS[kind])
    few = lab.setting("few draws", (10, 10, 10, 2))
    bnn, dnn = (lab.train(data, model, recipe, seed) for recipe in ("BNN", "DNN"))
    goal = round(float(lab.cached(_training_accuracy, bnn)["accuracy"].iloc[0]), 4)
    matched = lab.train(data, model, "DNN", seed, until=goal)
    return stack(
        lab.cached(_compare, bnn, dnn, matched, inputs, draws, limit).assign(setting=setting)
        for setting, draws in ((f"{few} draws", few), ("enough draws", None))
    )


def _training_accuracy(bnn: Trained) -> pd.DataFrame:
    rows = bnn.data.train.sample(5 * _SCORED_ROWS)
    return pd.DataFrame({"accuracy": [bayes.accuracy(bnn.model, rows.X, rows.y, draws=32)]})


def _compare(
    bnn: Trained, dnn: Trained, matched: Trained, inputs: int, draws: int | None, limit: int
) -> pd.DataFrame:
    """A row for each pair, then one for each network and order."""
    train, test = (split.sample(_SCORED_ROWS) for split in (bnn.data.train, bnn.data.test))
    result = bayes.compare(
        None,
        train.X,
        train.y,
        test=(test.X, test.y),
        bnn=bnn.model,
        dnn=dnn.model,
        matched=matched.model,
        inputs=inputs,
        draws=draws,
        max_draws=limit,
        seed=bnn.plan.seed,
    )
    pairs = pd.DataFrame(_pair(result, pair) for pair in result.pairs)
    profiles = pd.concat(result.profiles, names=["network"]).reset_index()
    return stack([pairs, profiles.filter(["network", "order", "strength", "noise"])])


def _pair(result: bayes.Comparison, pair: bayes.Pair) -> dict[str, object]:
    own, other = (result.scores.loc[label] for label in (pair.bayesian, pair.ordinary))
    first = [result.profiles[k]["strength"].iloc[0] for k in (pair.bayesian, pair.ordinary)]
    return {
        "comparison": _PAIRS[pair.bayesian, pair.ordinary],
        "draws": int(own["draws"]),
        "ratio": pair.ratio,
        "low": pair.low,
        "high": pair.high,
        "ratio at order 1": first[0] / first[1],
        "verdict": pair.verdict or "collapsed",
        "Bayesian train": own["train"],
        "ordinary train": other["train"],
        "Bayesian test": own["test"],
        "ordinary test": other["test"],
    }


def tables(numbers: Numbers) -> Numbers:
    pairs, by = numbers["pairs"], ["data", "comparison"]
    enough = pairs[pairs["setting"] == "enough draws"]
    few = pairs.drop(enough.index)
    formats = {"ratio": number, "draws": number, "ratio at order 1": "{:.2f}".format}
    table = summary(enough, by, formats).rename(columns={"ratio": "enough draws"})
    table.insert(2, few["setting"].iloc[0], summary(few, by, {"ratio": number})["ratio"])
    groups = enough.groupby(by, sort=False)
    table["draws"] = [f"{draws:.0f}" for draws in groups["draws"].mean()]
    scores = groups[["Bayesian test", "ordinary test"]].mean().to_numpy()
    table["test accuracy"] = [f"{own:.3f} / {other:.3f}" for own, other in scores]
    table["seeds"] = [
        ", ".join(f"{count} {verdict}" for verdict, count in part.value_counts().items())
        for _, part in groups["verdict"]
    ]
    caption = (
        "Strength above order n/2, Bayesian over ordinary network (published: far below 1 in every "
        "comparison). Accuracy is Bayesian / ordinary."
    )
    return {caption: table}


def _draw(profiles: pd.DataFrame) -> Figure:
    titles = profiles["data"].unique()
    figure, grid = _pictures.panels(len(_PAIRS), len(titles), height=2.1)
    for row, ((bayesian, ordinary), name) in zip(grid, _PAIRS.items(), strict=True):
        for axes, title in zip(row, titles, strict=True):
            part = profiles[profiles["data"] == title]
            plain = part[part["network"] == ordinary].assign(setting="ordinary network")
            own = part[part["network"] == bayesian].sort_values("setting", ascending=False)
            own = own.assign(setting="Bayesian, " + own["setting"])
            _pictures.lines(axes, stack([plain, own]), "order", "strength", "setting")
            noise = own[own["setting"] == "Bayesian, enough draws"].groupby("order")["noise"].mean()
            axes.plot(noise, ":", color=_pictures.COLOURS[1], label="noise with enough draws")
            axes.set_title(f"{title}, {name}", size=10)
            _pictures.log_y(axes)
    return _pictures.legend(figure)

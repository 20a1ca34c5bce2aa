"""Beyond the ICML paper: do ensembles and dropout weaken the high orders, as a BNN does?"""

from typing import Any

import pandas as pd

import harsanyi as hs
from harsanyi import bayes

from .. import _pictures
from .._games import shifted_games
from .._lab import Lab, Numbers, Outcome, stack
from .._results import summary
from .._training import Trained

_PLAIN, _ENSEMBLE = "single networks", "ensemble"
_OFF, _ON = "dropout, switched off", "dropout, averaged"
_PAIRS = ((_ENSEMBLE, _PLAIN), (_ON, _OFF), (_OFF, _PLAIN))


def run(lab: Lab) -> Outcome:
    epochs = lab.setting("epochs", (200, 30, 10, 1))
    size = lab.setting("members", (5, 5, 3, 2))
    inputs = lab.setting("inputs", (20, 10, 3, 1))
    draws = lab.setting("dropout draws", (400, 200, 32, 4))
    parts = []
    for data in lab.datasets:
        members = [lab.train(data, "MLP-8", "DNN", seed, epochs=epochs) for seed in range(size)]
        dropping = lab.train(data, "MLP-8 with dropout", "DNN", epochs=epochs)
        parts.append(lab.cached(_profiles, dropping, members, inputs, draws))
    profiles = stack(parts)
    groups = profiles.groupby("data", sort=False)
    figure, grid = _pictures.panels(1, len(groups), width=7 / len(groups), height=2.8)
    for axes, (title, part) in zip(grid[0], groups, strict=True):
        _pictures.lines(axes, part, "order", "strength", "network")
        noise = part[part["network"] == _ON].set_index("order")["noise"]
        axes.plot(noise, ":", color="grey", label="noise of the draws")
        axes.set_title(title)
        _pictures.log_y(axes)
    return Outcome({"profiles": profiles}, {"": _pictures.legend(figure)})


def _profiles(dropping: Trained, members: list[Trained], inputs: int, draws: int) -> pd.DataFrame:
    """Strength by order on the same test rows. The single networks' profiles are averaged."""
    test = dropping.data.test

    def profile(name: str, model: Any) -> pd.DataFrame:
        found = hs.by_order(shifted_games(dropping, test.sample(inputs), model=model))
        accuracy = bayes.accuracy(model, test.X, test.y)
        return found.reindex(columns=["strength", "noise"]).assign(network=name, accuracy=accuracy)

    singles = [member.model for member in members]
    parts = [
        *(profile(_PLAIN, single) for single in singles),
        profile(_ENSEMBLE, hs.ensemble(singles, average=True)),
        profile(_OFF, dropping.model),
        profile(_ON, bayes.dropout(dropping.model, draws=draws).predictive()),
    ]
    return pd.concat(parts).groupby(["network", "order"], sort=False).mean().reset_index()


def _ratios(own: pd.DataFrame, other: pd.DataFrame) -> dict[str, Any]:
    high = own.index > len(own) / 2
    ratio = own["strength"] / other["strength"]
    return {
        "order 1": ratio.iloc[0],
        "order 3": ratio.iloc[2],
        "above n/2": own["strength"][high].mean() / other["strength"][high].mean(),
        "test accuracy": own["accuracy"].iloc[0],
        "that of the other": other["accuracy"].iloc[0],
    }


def tables(numbers: Numbers) -> Numbers:
    rows = []
    for (title, seed), part in numbers["profiles"].groupby(["data", "seed"], sort=False):
        profiles = dict(iter(part.set_index("order").groupby("network")))
        for own, other in _PAIRS:
            labels = {"data": title, "seed": seed, "model": own, "against": other}
            rows.append(labels | _ratios(profiles[own], profiles[other]))
    formats = dict.fromkeys(("order 1", "order 3", "above n/2"), "{:.2f}")
    formats |= dict.fromkeys(("test accuracy", "that of the other"), "{:.3f}")
    table = summary(pd.DataFrame(rows), ["data", "model", "against"], formats)
    return {"The strength of MLP-8's concepts in one model, over that in another.": table}

"""ICML Figure 3: variance and relative stability by order, under input and weight noise."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import harsanyi as hs

from .. import _pictures
from .._games import ICML_MODELS, shifted_games
from .._lab import Lab, Numbers, Outcome, stack
from .._results import summary
from .._training import Trained

_SOURCES = {"DNN": "input noise", "BNN": "weight uncertainty"}
_INPUTS = {"tables": (20, 20, 4, 1), "images": (20, 4, 2, 1)}
_DRAWS = {"tables": (100, 100, 30, 3), "images": (100, 25, 12, 3)}


def run(lab: Lab) -> Outcome:
    parts = []
    for data in lab.datasets:
        kind = "tables" if data.features else "images"
        inputs = lab.setting(f"inputs on {kind}", _INPUTS[kind])
        draws = lab.setting(f"draws on {kind}", _DRAWS[kind])
        for recipe, source in _SOURCES.items():
            for seed in lab.seeds(data):
                trained = lab.train(data, ICML_MODELS[data.name], recipe, seed)
                parts.append(lab.cached(_profile, trained, inputs, draws).assign(source=source))
    profiles = stack(parts)
    return Outcome({"profiles": profiles}, {"": _draw(profiles)})


def _profile(trained: Trained, inputs: int, draws: int) -> pd.DataFrame:
    seed = trained.plan.seed
    rows = trained.data.train.sample(inputs, seed)
    if trained.plan.recipe == "BNN":
        games = shifted_games(trained, rows, model=trained.model.per_draw(draws, seed))
    else:
        games = (
            hs.perturb(game, sigma=0.05, draws=draws, seed=seed * inputs + index)
            for index, game in enumerate(shifted_games(trained, rows))
        )
    return hs.by_order(games)[["variance", "stability"]].reset_index()


def _growth(profile: pd.DataFrame) -> "pd.Series[float]":
    """The factor from one order to the next, by a straight line through the logarithms."""
    logs = np.log(profile[["variance", "stability"]].clip(lower=1e-300))
    slopes = np.polyfit(profile["order"], logs, 1)[0]
    fit = np.corrcoef(profile["order"], logs["variance"])[0, 1] ** 2
    return pd.Series([*np.exp(slopes), fit], ["variance", "stability", "R² of the variance line"])


def tables(numbers: Numbers) -> Numbers:
    groups = numbers["profiles"].groupby(["data", "source", "seed"], sort=False)
    growth = groups[["order", "variance", "stability"]].apply(_growth)
    caption = (
        "Factor from one order to the next (published: variance grows exponentially and stability "
        "falls). Independent noise on each masked output would give the variance a factor of 2."
    )
    formats = dict.fromkeys(growth.columns, "{:.2f}")
    return {caption: summary(growth.reset_index(), ["data", "source"], formats)}


def _draw(profiles: pd.DataFrame) -> Figure:
    figure, grid = _pictures.panels(1, 4, height=2.8)
    for (left, right), source in zip(grid.reshape(2, 2), _SOURCES.values(), strict=True):
        part = profiles[profiles["source"] == source]
        for axes, measure in ((left, "variance"), (right, "stability")):
            _pictures.lines(axes, part, "order", measure, "data")
            axes.set(yscale="log", title=source)
        for _, one in part.groupby("data"):
            variance = one.groupby("order")["variance"].mean()
            line = variance.iloc[0] * 2.0 ** (variance.index - 1)
            left.plot(variance.index, line, ":", color="grey", lw=1, label="2^order")
    return _pictures.legend(figure)

"""The CVPR paper's second technique: a learned baseline makes the concepts sparser."""

import pandas as pd

import harsanyi as hs

from .. import _pictures
from .._games import mean_games
from .._lab import Lab, Numbers, Outcome, stack
from .._measures import salient, strengths
from .._results import arrows, number
from .._training import Trained

_KEPT = 20
_FORMATS = {
    "sum of strengths": number,
    "salient": "{:.0f}".format,
    "explained ratio": "{:.2f}".format,
    "R²": "{:.2f}".format,
}


def run(lab: Lab) -> Outcome:
    inputs = lab.setting("inputs", (100, 10, 2, 1))
    steps = lab.setting("steps", (50, 50, 50, 1))
    found = stack(
        lab.cached(_compare, lab.train(data, model, "normal"), inputs, steps)
        for data in lab.datasets
        for model in ("MLP-2", "MLP-5", "ResMLP-5")
    )
    figure, grid = _pictures.panels(1, 3, width=3.6, height=3.2)
    named = found.assign(network=found["data"] + ", " + found["model"])
    for axes, measure in zip(grid[0], ("sum of strengths", "explained ratio", "R²"), strict=True):
        _pictures.bars(axes, named, "network", measure, "baseline")
        axes.label_outer()
    grid[0, 0].set_xscale("log")
    return Outcome({"means": found}, {"": _pictures.legend(figure)})


def _compare(trained: Trained, inputs: int, steps: int) -> pd.DataFrame:
    rows = []
    for game in mean_games(trained, inputs):
        learned = hs.learn_baseline(game, radius=0.1, steps=steps, scale=1.0)
        for name, concepts in (("mean", hs.explain(game)), ("learned", hs.explain(learned))):
            kept = hs.summarize(concepts, size=_KEPT, method="prune")
            rows.append(
                {
                    "baseline": name,
                    "sum of strengths": strengths(concepts).sum(),
                    "salient": salient(concepts),
                    "explained ratio": hs.metrics.explained_ratio(kept),
                    "R²": kept.r2,
                }
            )
    return pd.DataFrame(rows).groupby("baseline", sort=False).mean().reset_index()


def tables(numbers: Numbers) -> Numbers:
    caption = f"Mean → learned baseline. The last two columns are for {_KEPT} pruned concepts."
    return {caption: arrows(numbers["means"], "baseline", _FORMATS)}

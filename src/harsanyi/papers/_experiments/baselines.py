"""The CVPR paper's second technique: a learned baseline makes the concepts sparser."""

import pandas as pd

import harsanyi as hs

from .. import _pictures
from .._games import mean_games, salient, strengths
from .._lab import Lab, Numbers, Outcome, stack
from .._tables import number, summary
from .._training import Trained

_KEPT = 20
_FORMATS = {
    "sum of strengths": number,
    "salient": "{:.0f}".format,
    "explained ratio": "{:.2f}".format,
    "R²": "{:.2f}".format,
}


def run(lab: Lab) -> Outcome:
    inputs, steps = lab.setting("inputs", (100, 10, 2, 1)), lab.setting("steps", (50, 50, 50, 1))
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
            sparsity = strengths(concepts).sum(), salient(concepts)
            rows.append((name, *sparsity, hs.metrics.explained_ratio(kept), kept.r2))
    frame = pd.DataFrame(rows, columns=["baseline", *_FORMATS])
    return frame.groupby("baseline", sort=False).mean().reset_index()


def tables(numbers: Numbers) -> Numbers:
    cells = summary(numbers["means"], ["data", "model", "baseline"], _FORMATS)
    pairs = cells.groupby(["data", "model"], sort=False)[list(_FORMATS)].agg(" → ".join)
    caption = f"Mean → learned baseline. The last two columns are for {_KEPT} pruned concepts."
    return {caption: pairs.reset_index()}

"""The CVPR slides on adversarial training: sparser concepts, which networks have in common."""

import numpy as np
import pandas as pd

import harsanyi as hs

from .. import _pictures
from .._data import Dataset
from .._games import mean_games
from .._lab import Lab, Numbers, Outcome, stack
from .._measures import salient, strengths
from .._results import arrows, number
from .._training import Trained

_PUBLISHED = {
    ("TV news", "MLP-2"): (0.5965, 0.6109),
    ("TV news", "MLP-5"): (0.3664, 0.6304),
    ("TV news", "ResMLP-5"): (0.3480, 0.5731),
    ("Census", "MLP-2"): (0.4899, 0.6292),
    ("Census", "MLP-5"): (0.2482, 0.4971),
    ("Census", "ResMLP-5"): (0.2764, 0.4489),
    ("Bike", "MLP-5"): (0.3816, 0.4741),
    ("Bike", "ResMLP-5"): (0.3992, 0.4491),
}
_FORMATS = {
    "test score": "{:.3f}".format,
    "sum of strengths": number,
    "salient": "{:.0f}".format,
    "Jaccard": "{:.2f}".format,
}


def run(lab: Lab) -> Outcome:
    epochs = lab.settings["epochs"] = lab.epochs(lab.datasets[0], "adversarial")
    networks = [
        (data, model) for data in lab.datasets for title, model in _PUBLISHED if title == data.title
    ]
    return compare_trainings(lab, networks, epochs)


def compare_trainings(lab: Lab, networks: list[tuple[Dataset, str]], epochs: int) -> Outcome:
    """Train each network from two seeds, both normally and adversarially."""
    inputs = lab.setting("inputs", (200, 50, 10, 1))
    parts = []
    for data, model in networks:
        for recipe in ("normal", "adversarial"):
            twins = [lab.train(data, model, recipe, seed, epochs=epochs) for seed in (0, 1)]
            labels = {"training": recipe, "test score": np.mean([t.score for t in twins])}
            parts.append(lab.cached(_compare, *twins, inputs=inputs).assign(**labels))
    found = stack(parts)
    figure, grid = _pictures.panels(1, 3, width=3.6, height=0.9 + 0.27 * len(networks))
    named = found.assign(network=found["data"] + ", " + found["model"])
    for axes, measure in zip(grid[0], ("sum of strengths", "salient", "Jaccard"), strict=True):
        _pictures.bars(axes, named, "network", measure, "training")
        axes.label_outer()
    grid[0, 0].set_xscale("log")
    return Outcome({"means": found}, {"": _pictures.legend(figure)})


def _compare(first: Trained, second: Trained, *, inputs: int) -> pd.DataFrame:
    """Two networks that differ only in their seed, on the same rows."""
    rows = []
    for games in zip(mean_games(first, inputs), mean_games(second, inputs), strict=True):
        both = [hs.explain(game) for game in games]
        jaccard = hs.metrics.jaccard(*both)
        for concepts in both:
            total = strengths(concepts).sum()
            rows.append(
                {"sum of strengths": total, "salient": salient(concepts), "Jaccard": jaccard}
            )
    return pd.DataFrame([pd.DataFrame(rows).mean()])


def tables(numbers: Numbers) -> Numbers:
    pairs = arrows(numbers["means"], "training", _FORMATS)
    networks = zip(pairs["data"], pairs["model"], strict=True)
    pairs["published"] = ["{:.2f} → {:.2f}".format(*_PUBLISHED[key]) for key in networks]
    caption = (
        "Normal → adversarial training. Jaccard is the similarity of two networks with different "
        "seeds. The test score is accuracy, or R² on Bike."
    )
    return {caption: pairs}

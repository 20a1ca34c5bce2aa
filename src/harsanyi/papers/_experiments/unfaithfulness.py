"""CVPR Table 2: how badly each explanation predicts the network's output on masked inputs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

import harsanyi as hs

from .. import _pictures
from .._games import CLIP, clipped, mean_games
from .._lab import Lab, Numbers, Outcome
from .._measures import Terms, squared_error, strongest
from .._results import number, summary
from .._training import Trained

_PUBLISHED = {
    "Shapley values": "55.6",
    "input × gradient": "408",
    "occlusion": "639",
    "Shapley-Taylor 2": "34.7",
    "Shapley-Taylor 3": "41.0",
    "Shapley interaction": "2,726",
    "all dividends": "8.5e-12",
}
_RIVALS = ("largest dividends", "pruned", "fitted")


def run(lab: Lab) -> Outcome:
    inputs = lab.setting("inputs", (200, 50, 10, 1))
    orders = lab.setting("highest Shapley-Taylor order", (3, 3, 3, 2))
    trained = lab.train(lab.datasets[0], "MLP-5", "normal")
    found = lab.cached(_unfaithfulness, trained, inputs, orders)
    errors = found[~found["clipped"]].drop(columns="clipped")
    controls = found[found["clipped"]].drop(columns="clipped")
    return Outcome({"errors": errors, "clipped": controls}, {"": _draw(errors)})


def _unfaithfulness(trained: Trained, inputs: int, orders: int) -> pd.DataFrame:
    """Each explanation's error. A control repeats some of them with log-odds that saturate."""
    rows, found = trained.data.test.sample(inputs), []
    for game, x, label in zip(mean_games(trained, inputs), rows.X, rows.y, strict=True):
        concepts = hs.explain(game)
        scaled_gradient = _gradient(trained.model, x, label) * x
        for name, size, terms in _explanations(concepts, scaled_gradient, orders):
            found.append((name, size, False, squared_error(terms, concepts)))
        saturated = hs.explain(clipped(hs.Game(concepts, concepts.names)))
        is_flat = abs(concepts.prediction) >= CLIP
        for name, terms in _others(saturated, scaled_gradient * (not is_flat), orders).items():
            found.append((name, len(terms), True, squared_error(terms, saturated)))
    keys = ["method", "terms", "clipped"]
    groups = pd.DataFrame(found, columns=[*keys, "error"]).groupby(keys, sort=False)
    return groups["error"].agg(["mean", "median"]).reset_index()


def _explanations(
    concepts: hs.Concepts, scaled_gradient: Any, orders: int
) -> Iterator[tuple[str, int, Terms]]:
    """Each explanation's name, the number of terms that it may have, and its terms."""
    others = _others(concepts, scaled_gradient, orders)
    for name, terms in others.items():
        yield name, len(terms), terms
    for size in sorted({len(terms) for terms in others.values()}):
        for name, terms in _rivals(concepts, size).items():
            yield name, size, terms
    interactions = hs.interaction_index(concepts, "SII", order=len(concepts.names))
    yield "Shapley interaction", len(concepts), interactions
    yield "all dividends", len(concepts), dict(iter(concepts))


def _gradient(network: torch.nn.Module, x: Any, label: int) -> Any:
    """Of the true class's log-odds."""
    point = torch.tensor(x, requires_grad=True)
    logits = network(point[None])[0]
    return torch.autograd.grad(logits[label] - logits[1 - label], point)[0].numpy()


def _others(concepts: hs.Concepts, scaled_gradient: Any, orders: int) -> dict[str, Terms]:
    values = {
        "Shapley values": hs.shapley_values(concepts),
        "input × gradient": scaled_gradient,
        "occlusion": concepts.prediction - concepts(~np.eye(len(concepts.names), dtype=bool)),
    }
    keys = [(name,) for name in concepts.names]
    found: dict[str, Terms] = {k: dict(zip(keys, v, strict=True)) for k, v in values.items()}
    for order in range(2, orders + 1):
        found[f"Shapley-Taylor {order}"] = hs.interaction_index(concepts, "STII", order=order)
    return found


def _rivals(concepts: hs.Concepts, size: int) -> dict[str, Terms]:
    return {
        "largest dividends": strongest(concepts, size),
        "pruned": dict(iter(hs.summarize(concepts, size=size, method="prune"))),
        "fitted": dict(iter(hs.summarize(concepts, size=size))),
    }


def tables(numbers: Numbers) -> Numbers:
    errors = numbers["errors"]
    own = errors["method"].isin(_RIVALS)
    table = summary(errors[~own], ["method", "terms"], {"mean": number})
    table = table.rename(columns={"mean": "measured"})
    table["published"] = table["method"].map(_PUBLISHED)
    controls = numbers["clipped"].set_index("method")["mean"].map(number)
    table[f"clipped at ±{CLIP}"] = table["method"].map(controls)
    for name, part in errors[own].groupby("method", sort=False):
        table[name] = table["terms"].map(part.set_index("terms")["mean"].map(number))
    caption = (
        "Mean squared error over all masks, for MLP-5 on Census. The last three columns keep as "
        "many concepts as that row has terms."
    )
    return {caption: table}


def _draw(errors: pd.DataFrame) -> Figure:
    shown = errors[errors["terms"] < errors["terms"].max()]
    is_own = shown["method"].isin(_RIVALS)
    best_other = shown[~is_own].sort_values(["terms", "mean"]).drop_duplicates("terms")
    both = pd.concat([best_other.assign(method="best other explanation"), shown[is_own]])
    figure, grid = _pictures.panels(1, 1, width=6.5, height=2.8)
    _pictures.bars(grid[0, 0], both, "terms", "mean", "method")
    grid[0, 0].set(xscale="log", xlabel="unfaithfulness (mean squared error)", ylabel="terms")
    return _pictures.legend(figure)

"""CVPR Table 2: how badly each explanation predicts the network's output on masked inputs."""

from typing import Any

import numpy as np
import pandas as pd
import torch

import harsanyi as hs

from .. import _pictures
from .._games import mean_games
from .._lab import Lab, Numbers, Outcome
from .._tables import number, summary
from .._terms import Terms, squared_error, strongest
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
_CLIP = 16  # about where log-odds saturate when they are taken from float32 probabilities


def run(lab: Lab) -> Outcome:
    inputs = lab.setting("inputs", (200, 50, 10, 1))
    orders = lab.setting("highest Shapley-Taylor order", (3, 3, 3, 2))
    trained = lab.train(lab.datasets[0], "MLP-5", "normal")
    errors, clipped = (lab.cached(m, trained, inputs, orders) for m in (_errors, _clipped))
    shown = errors[errors["terms"] < errors["terms"].max()]
    best = shown.assign(kind="best other explanation").sort_values(["terms", "mean"])
    best = best[~best["method"].isin(_RIVALS)].drop_duplicates("terms")
    own = shown[shown["method"].isin(_RIVALS)]
    figure, grid = _pictures.panels(1, 1, width=6.5, height=2.8)
    both = pd.concat([best, own.assign(kind=own["method"])])
    _pictures.bars(grid[0, 0], both, "terms", "mean", "kind")
    grid[0, 0].set(xscale="log", xlabel="unfaithfulness (mean squared error)", ylabel="terms")
    return Outcome({"errors": errors, "clipped": clipped}, {"": _pictures.legend(figure)})


def _errors(trained: Trained, inputs: int, orders: int) -> pd.DataFrame:
    rows, found = trained.data.test.sample(inputs), []
    for game, x, label in zip(mean_games(trained, inputs), rows.X, rows.y, strict=True):
        concepts = hs.explain(game)
        others = _others(concepts, _gradient(trained.model, x, label) * x, orders)
        methods = [(name, len(terms), terms) for name, terms in others.items()]
        for size in sorted({len(terms) for terms in others.values()}):
            methods += [(name, size, terms) for name, terms in _rivals(concepts, size).items()]
        everything = hs.interaction_index(concepts, "SII", order=len(x))
        methods += [("Shapley interaction", len(concepts), everything)]
        methods += [("all dividends", len(concepts), dict(iter(concepts)))]
        found += [(name, size, squared_error(terms, concepts)) for name, size, terms in methods]
    groups = pd.DataFrame(found, columns=["method", "terms", "error"]).groupby(
        ["method", "terms"], sort=False
    )
    return groups["error"].agg(["mean", "median"]).reset_index()


def _clipped(trained: Trained, inputs: int, orders: int) -> pd.DataFrame:
    """A control: the same network, with log-odds that saturate."""
    rows, found = trained.data.test.sample(inputs), []
    for game, x, label in zip(mean_games(trained, inputs), rows.X, rows.y, strict=True):
        concepts = hs.explain(_saturating(game))
        slope = _gradient(trained.model, x, label) * (abs(concepts.prediction) < _CLIP)
        others = _others(concepts, slope * x, orders)
        found.append({name: squared_error(terms, concepts) for name, terms in others.items()})
    return pd.DataFrame(found).mean().rename_axis("method").reset_index(name="mean")


def _saturating(game: hs.Game) -> hs.Game:
    return hs.Game(lambda masks: game(masks).clip(-_CLIP, _CLIP), game.names)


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
    kept = [dict(iter(hs.summarize(concepts, size=size, method=m))) for m in ("prune", "fit")]
    return dict(zip(_RIVALS, [strongest(concepts, size), *kept], strict=True))


def tables(numbers: Numbers) -> Numbers:
    errors = numbers["errors"]
    own = errors["method"].isin(_RIVALS)
    table = summary(errors[~own], ["method", "terms"], {"mean": number})
    table = table.rename(columns={"mean": "measured"})
    table["published"] = table["method"].map(_PUBLISHED)
    clipped = numbers["clipped"].set_index("method")["mean"].map(number)
    table[f"clipped at ±{_CLIP}"] = table["method"].map(clipped)
    for name, part in errors[own].groupby("method", sort=False):
        table[name] = table["terms"].map(part.set_index("terms")["mean"].map(number))
    caption = (
        "Mean squared error over all masks, for MLP-5 on Census. The last three columns keep as "
        "many concepts as that row has terms."
    )
    return {caption: table}

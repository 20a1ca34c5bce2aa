"""The CVPR paper's claim that a few concepts give a network's true reasons and outputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from numpy.typing import NDArray

import harsanyi as hs
from harsanyi.papers import _pictures
from harsanyi.papers._data import Dataset, LabelledRows
from harsanyi.papers._games import CLIP, clipped, mean_games, papers_games
from harsanyi.papers._lab import Lab, Numbers, Outcome, stack
from harsanyi.papers._measures import Effects, all_masks, squared_error, strongest
from harsanyi.papers._results import number, summary
from harsanyi.papers._training import Trained

# CVPR Table 1: do an explanation's strongest terms match the concepts planted in a function?
# A function of 10 binary variables is a sum of products, or an OR of ANDs. Its concepts on an
# input, with the baseline 0, are the products or ANDs whose variables are all 1.

_Members = tuple[int, ...]

_NAMES = tuple(f"x{i}" for i in range(10))
_PRODUCTS, _CLAUSES = 6, 4
_INDICES = {
    "Shapley interaction": ("SII", len(_NAMES)),
    "Shapley-Taylor 2": ("STII", 2),
    "Shapley-Taylor 3": ("STII", 3),
}
_ALONE = "dividends, where one concept is active"
_PLANTED_PUBLISHED = {"sum": "1.00", "weighted sum": "1.00", "MLP-5": "0.97", "ResMLP-5": "0.98"}


@dataclass(frozen=True)
class _Function:
    """A weighted sum of products. With `is_or`, whether any of the products is 1."""

    products: dict[_Members, float]
    is_or: bool = False

    def __call__(self, X: NDArray[Any]) -> NDArray[np.float64]:
        total = np.zeros(len(X))
        for members, weight in self.products.items():
            total += weight * X[:, list(members)].prod(axis=1)
        return total.clip(max=1) if self.is_or else total

    def concepts(self, x: NDArray[Any]) -> set[tuple[str, ...]]:
        active = [members for members in self.products if x[list(members)].all()]
        return {tuple(_NAMES[i] for i in members) for members in active}


def _members(rng: np.random.Generator, fewest: int) -> _Members:
    """Choose from `fewest` to 4 variables."""
    chosen = rng.choice(len(_NAMES), rng.integers(fewest, 5), replace=False)
    return tuple(sorted(chosen.tolist()))


def _sum_of_products(seed: int, *, weighted: bool) -> _Function:
    """Draw distinct products, with weights of 1 or of ±0.5 to ±2."""
    rng = np.random.default_rng(seed)
    products: dict[_Members, float] = {}
    while len(products) < _PRODUCTS:
        members = _members(rng, 1)
        weight = rng.choice([-1, 1]) * rng.uniform(0.5, 2)
        products[members] = float(weight) if weighted else 1.0
    return _Function(products)


def _and_or(seed: int) -> _Function:
    """Draw an OR of ANDs. None lies inside another, which would then have no effect."""
    rng = np.random.default_rng(seed)
    while True:
        clauses = [_members(rng, 2) for _ in range(_CLAUSES)]
        if not any(set(inner) <= set(outer) for inner, outer in permutations(clauses, 2)):
            return _Function(dict.fromkeys(clauses, 1.0), is_or=True)


def run_planted(lab: Lab) -> Outcome:
    inputs = lab.setting("inputs of each function", (50, 20, 10, 2))
    parts = []
    for seed in range(lab.setting("functions", (10, 5, 4, 1))):
        and_or = _and_or(seed)
        data = _dataset(and_or, seed)
        functions = {
            "sum": _sum_of_products(seed, weighted=False),
            "weighted sum": _sum_of_products(seed, weighted=True),
            "And-Or": and_or,
        }
        for name, function in functions.items():
            found = _overlaps(function, function, data.test, inputs, output="value")
            parts.append(found.assign(model=name, seed=seed))
        for model in ("MLP-5", "ResMLP-5"):
            trained = lab.train(data, model, "planted", seed)
            for unit, label in (("log-odds", model), ("probability", f"{model}, probability")):
                found = lab.cached(_learned, trained, and_or, inputs, unit)
                parts.append(found.drop(columns="data").assign(model=label))
    overlaps = stack(parts)
    figure, grid = _pictures.panels(1, 1, width=7, height=4)
    shown = overlaps[overlaps["method"] != _ALONE]
    _pictures.bars(grid[0, 0], shown, "model", "overlap", "method")
    return Outcome({"overlaps": overlaps}, {"": _pictures.legend(figure)})


def _dataset(function: _Function, seed: int) -> Dataset:
    """List all binary inputs with their classes. A fifth is held out."""
    X = all_masks(len(_NAMES)).astype(np.float32)
    rows = LabelledRows(X, function(X).astype(np.int64)).sample(None, seed)
    return Dataset.split(rows, _NAMES, "And-Or")


def _learned(trained: Trained, function: _Function, inputs: int, unit: str) -> pd.DataFrame:
    return _overlaps(
        trained.model, function, trained.data.test, inputs, target=1, output="logits", unit=unit
    )


def _overlaps(
    model: Any, function: _Function, rows: LabelledRows, inputs: int, **options: Any
) -> pd.DataFrame:
    """Measure intersection over union of the m planted concepts and the m strongest terms."""
    found = []
    with_concepts = [x for x in rows.X if function.concepts(x)]
    for x in with_concepts[:inputs]:
        truth = function.concepts(x)
        concepts = hs.explain(
            hs.tabular(model, x, baseline=0.0, masking="baseline", names=_NAMES, **options)
        )
        methods: dict[str, Any] = {"dividends": concepts}
        for name, (index, order) in _INDICES.items():
            methods[name] = hs.interaction_index(concepts, index, order=order).items()
        if len(truth) == 1:
            methods[_ALONE] = concepts
        tops = {name: set(strongest(terms, len(truth))) for name, terms in methods.items()}
        found.append({name: len(top & truth) / len(top | truth) for name, top in tops.items()})
    return pd.DataFrame(found).mean().rename_axis("method").reset_index(name="overlap")


def tabulate_planted(numbers: Numbers) -> Numbers:
    wide = numbers["overlaps"].pivot_table("overlap", ["model", "seed"], "method", sort=False)
    table = summary(wide.reset_index(), ["model"], dict.fromkeys(wide.columns, "{:.2f}"))
    table.insert(2, "published", table["model"].map(_PLANTED_PUBLISHED))
    caption = (
        "Intersection over union with the planted concepts, ± over functions (published: 0.61 to "
        "0.99 for Shapley interaction, 0.27 to 0.69 for Shapley-Taylor)."
    )
    return {caption: table}


# CVPR Table 2: how badly each explanation predicts the network's output on masked inputs.

_UNFAITHFULNESS_PUBLISHED = {
    "Shapley values": "55.6",
    "input × gradient": "408",
    "occlusion": "639",
    "Shapley-Taylor 2": "34.7",
    "Shapley-Taylor 3": "41.0",
    "Shapley interaction": "2,726",
    "all dividends": "8.5e-12",
}
_RIVALS = ("largest dividends", "pruned", "fitted")


def run_unfaithfulness(lab: Lab) -> Outcome:
    inputs = lab.setting("inputs", (200, 50, 10, 1))
    orders = lab.setting("highest Shapley-Taylor order", (3, 3, 3, 2))
    trained = lab.train(lab.datasets[0], "MLP-5", "normal")
    found = lab.cached(_unfaithfulness, trained, inputs, orders)
    errors = found[~found["clipped"]].drop(columns="clipped")
    controls = found[found["clipped"]].drop(columns="clipped")
    return Outcome({"errors": errors, "clipped": controls}, {"": _draw_unfaithfulness(errors)})


def _unfaithfulness(trained: Trained, inputs: int, orders: int) -> pd.DataFrame:
    """Measure each explanation's error. A control repeats some with log-odds that saturate."""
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
) -> Iterator[tuple[str, int, Effects]]:
    """Yield each explanation's name, the number of terms that it may have, and its terms."""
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
    """Compute the gradient of the true class's log-odds."""
    point = torch.tensor(x, requires_grad=True)
    logits = network(point[None])[0]
    return torch.autograd.grad(logits[label] - logits[1 - label], point)[0].numpy()


def _others(concepts: hs.Concepts, scaled_gradient: Any, orders: int) -> dict[str, Effects]:
    values = {
        "Shapley values": hs.shapley_values(concepts),
        "input × gradient": scaled_gradient,
        "occlusion": concepts.prediction - concepts(~np.eye(len(concepts.names), dtype=bool)),
    }
    keys = [(name,) for name in concepts.names]
    found: dict[str, Effects] = {k: dict(zip(keys, v, strict=True)) for k, v in values.items()}
    for order in range(2, orders + 1):
        found[f"Shapley-Taylor {order}"] = hs.interaction_index(concepts, "STII", order=order)
    return found


def _rivals(concepts: hs.Concepts, size: int) -> dict[str, Effects]:
    return {
        "largest dividends": strongest(concepts, size),
        "pruned": dict(iter(hs.summarize(concepts, size=size, method="prune"))),
        "fitted": dict(iter(hs.summarize(concepts, size=size))),
    }


def tabulate_unfaithfulness(numbers: Numbers) -> Numbers:
    errors = numbers["errors"]
    own = errors["method"].isin(_RIVALS)
    table = summary(errors[~own], ["method", "terms"], {"mean": number})
    table = table.rename(columns={"mean": "measured"})
    table["published"] = table["method"].map(_UNFAITHFULNESS_PUBLISHED)
    controls = numbers["clipped"].set_index("method")["mean"].map(number)
    table[f"clipped at ±{CLIP}"] = table["method"].map(controls)
    for name, part in errors[own].groupby("method", sort=False):
        table[name] = table["terms"].map(part.set_index("terms")["mean"].map(number))
    caption = (
        "Mean squared error over all masks, for MLP-5 on Census. The last three columns keep as "
        "many concepts as that row has terms."
    )
    return {caption: table}


def _draw_unfaithfulness(errors: pd.DataFrame) -> Figure:
    shown = errors[errors["terms"] < errors["terms"].max()]
    is_own = shown["method"].isin(_RIVALS)
    best_other = shown[~is_own].sort_values(["terms", "mean"]).drop_duplicates("terms")
    both = pd.concat([best_other.assign(method="best other explanation"), shown[is_own]])
    figure, grid = _pictures.panels(1, 1, width=6.5, height=2.8)
    _pictures.bars(grid[0, 0], both, "terms", "mean", "method")
    grid[0, 0].set(xscale="log", xlabel="unfaithfulness (mean squared error)", ylabel="terms")
    return _pictures.legend(figure)


# The CVPR paper's explained ratio and graph size, against the number of concepts kept.

_CONCISENESS_MODELS = ("MLP-2", "MLP-5", "ResMLP-5", "LightGBM", "XGBoost")
_SIZES = (5, 10, 20, 40, 80)
_SHOWN = 40


def run_conciseness(lab: Lab) -> Outcome:
    inputs = lab.setting("inputs", (100, 10, 2, 1))
    sizes = (10, _SHOWN) if lab.scale == "tiny" else _SIZES
    models = [
        lab.train(data, model, "normal") for data in lab.datasets for model in _CONCISENESS_MODELS
    ]
    found = stack(lab.cached(_curves, m, inputs, sizes).assign(score=m.score) for m in models)
    return Outcome({"curves": found}, {"": _draw_conciseness(found)})


def _curves(trained: Trained, inputs: int, sizes: tuple[int, ...]) -> pd.DataFrame:
    tables = [hs.explain(game) for game in mean_games(trained, inputs)]
    rows = [_conciseness(concepts, size) for concepts in tables for size in sizes]
    return pd.DataFrame(rows).groupby("concepts").mean().reset_index()


def _conciseness(concepts: hs.Concepts, size: int) -> dict[str, float]:
    kept = hs.summarize(concepts, size=size, method="prune")
    graph = hs.and_or_graph(kept)
    return {
        "concepts": size,
        "explained ratio": hs.metrics.explained_ratio(kept),
        "R²": kept.r2,
        "R² of a fit": hs.summarize(concepts, size=size).r2,
        "nodes": graph.n_nodes,
        "edges": graph.n_edges,
        "edges unshared": sum(len(concept) + 1 for concept, effect in kept if effect),
    }


def tabulate_conciseness(numbers: Numbers) -> Numbers:
    curves = numbers["curves"].rename(columns={"score": "test score"})
    formats = dict.fromkeys(("test score", "explained ratio", "R²", "R² of a fit"), "{:.2f}")
    formats |= dict.fromkeys(("edges", "edges unshared"), "{:.0f}")
    caption = f"With {_SHOWN} concepts kept by pruning. The test score is accuracy, or R² on Bike."
    return {caption: summary(curves[curves["concepts"] == _SHOWN], ["data", "model"], formats)}


def _draw_conciseness(curves: pd.DataFrame) -> Figure:
    groups = curves.groupby("data", sort=False)
    figure, grid = _pictures.panels(3, len(groups), width=3.3, height=1.9)
    for column, (title, part) in zip(grid.T, groups, strict=True):
        for axes, measure in zip(column, ("explained ratio", "R²", "edges"), strict=True):
            _pictures.lines(axes, part, "concepts", measure, "model")
        unshared = part.groupby("concepts")["edges unshared"].mean()
        column[2].plot(unshared, ":", color="grey", label="no coalitions (mean)")
        column[0].set_title(title)
    return _pictures.legend(figure)


# The CVPR paper's And-Or graphs, for sentences and digits.

_GRAPHS_MODELS = {
    "sst2": {"LSTM": "normal", "CNN": "normal"},
    "cola": {"DistilBERT": "frozen"},
    "mnist": {"ResNet-20": "SGD"},
}
_INPUTS = {"cola": ("inputs on CoLA", (100, 5, 2, 1))}
_VARIABLES, _KEPT = 8, 12


def run_graphs(lab: Lab) -> Outcome:
    parts, pictures = [], {}
    for data in lab.datasets:
        inputs = lab.setting(*_INPUTS.get(data.name, ("inputs", (100, 20, 3, 1))))
        models = [
            lab.train(data, model, recipe) for model, recipe in _GRAPHS_MODELS[data.name].items()
        ]
        parts += [lab.cached(_sizes, model, inputs).assign(score=model.score) for model in models]
        pictures[f"-{data.name}"] = _draw_graphs(models[0])
    return Outcome({"means": stack(parts)}, pictures)


def _explained(trained: Trained, inputs: int) -> Iterator[hs.Concepts]:
    return map(hs.explain, papers_games(trained, inputs, _VARIABLES))


def _sizes(trained: Trained, inputs: int) -> pd.DataFrame:
    rows = []
    for concepts in _explained(trained, inputs):
        kept = hs.summarize(concepts, size=_KEPT, method="prune")
        graph = hs.and_or_graph(kept)
        rows.append(
            {
                "explained ratio": hs.metrics.explained_ratio(kept),
                "R²": kept.r2,
                "R² of a fit": hs.summarize(concepts, size=_KEPT).r2,
                "coalitions": len(graph.coalitions),
                "edges": graph.n_edges,
            }
        )
    return pd.DataFrame([pd.DataFrame(rows).mean()])


def tabulate_graphs(numbers: Numbers) -> Numbers:
    formats = dict.fromkeys(("test accuracy", "explained ratio", "R²", "R² of a fit"), "{:.2f}")
    formats |= dict.fromkeys(("coalitions", "edges"), "{:.1f}")
    means = numbers["means"].rename(columns={"score": "test accuracy"})
    caption = f"Graphs of {_KEPT} pruned concepts over {_VARIABLES} tokens or parts of a digit."
    return {caption: summary(means, ["data", "model"], formats)}


def _draw_graphs(trained: Trained) -> Figure:
    """Draw the first input, whether or not it looks good."""
    kept = hs.summarize(next(_explained(trained, 1)), size=_KEPT, method="prune")
    figure = Figure(figsize=(11, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    hs.plot.highlight(kept, top=_KEPT, ax=left)
    hs.plot.graph(kept, ax=right)
    figure.suptitle(f"{trained.plan.model} on {trained.data.title}")
    return figure

"""The ICML paper's theory: noise in the weights, what it shakes, and what is learned under it."""

import copy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from torch.nn.functional import softplus

import harsanyi as hs
from harsanyi import bayes
from harsanyi.papers import _pictures
from harsanyi.papers._data import Dataset, LabelledRows
from harsanyi.papers._games import ICML_MODELS, shifted_games
from harsanyi.papers._lab import Lab, Numbers, Outcome, stack, unstack
from harsanyi.papers._measures import all_masks
from harsanyi.papers._results import number, summary
from harsanyi.papers._training import Trained

# ICML Figure 2 and Table 1: a DNN with feature noise as a surrogate for a BNN.

_SURROGATE_PUBLISHED = {
    "Census": "0.11 / 4.79",
    "TV news": "0.16 / 4.50",
    "MNIST": "0.16 / 21.38",
    "CIFAR-10": "0.06 / 19.68",
}
_BINS = 24


def run_surrogate(lab: Lab) -> Outcome:
    inputs = lab.setting("inputs", (3, 3, 1, 1))
    draws = lab.setting("draws", (1000, 1000, 300, 10))
    steps = lab.setting("steps", (150, 150, 50, 2))
    parts = []
    for data in lab.datasets:
        for seed in lab.seeds(data):
            bnn = lab.train(data, ICML_MODELS[data.name], "BNN", seed)
            parts += [lab.cached(_fit, bnn, row, draws, steps) for row in range(inputs)]
    errors, histograms = unstack(stack(parts), "bin")
    shown = histograms.query("seed == 0 and input == 0")
    return Outcome({"errors": errors}, {"": _draw_surrogate(shown)})


def _fit(bnn: Trained, row: int, draws: int, steps: int) -> pd.DataFrame:
    """Make a row of errors for each layer, then histograms of a feature of three layers."""
    seed = bnn.plan.seed
    x = bnn.data.test.sample(row + 1, seed).X[row]
    fit = partial(bayes.fit_surrogate, bnn.model, x, draws=draws, steps=steps, seed=seed)
    paper, after = fit(), fit(after_activation=True)
    parts = [paper.errors.assign(**{"after ReLU": after.errors["surrogate"]}).reset_index()]
    rng = np.random.default_rng(seed)
    for layer in (paper.layers[0], paper.layers[len(paper.layers) // 2], paper.layers[-1]):
        feature = rng.integers(paper.bnn_features[layer].shape[1])
        sides = {"BNN": paper.bnn_features, "mimic": paper.surrogate_features}
        values = {name: features[layer][:, feature] for name, features in sides.items()}
        edges = np.histogram_bin_edges(np.concatenate(list(values.values())), _BINS)
        counts = {name: np.histogram(part, edges)[0] for name, part in values.items()}
        parts.append(pd.DataFrame({"layer": layer, "bin": (edges[1:] + edges[:-1]) / 2, **counts}))
    return stack(parts).assign(input=row)


def tabulate_surrogate(numbers: Numbers) -> Numbers:
    last = numbers["errors"].groupby(["data", "seed", "input"], sort=False).tail(1)
    formats = dict.fromkeys(("surrogate", "baseline", "after ReLU"), number)
    table = summary(last, ["data", "model"], formats)
    table.insert(4, "published", table["data"].map(_SURROGATE_PUBLISHED))
    table = table.rename(columns={"after ReLU": "surrogate, noise after ReLU"})
    return {"KL divergence from the BNN's last layer, summed over its features.": table}


def _draw_surrogate(histograms: pd.DataFrame) -> Figure:
    groups = histograms.groupby("data", sort=False)
    figure, grid = _pictures.panels(3, len(groups), height=1.6)
    for column, (title, part) in zip(grid.T, groups, strict=True):
        for axes, (layer, bins) in zip(column, part.groupby("layer", sort=False), strict=True):
            for key, label in (("BNN", "BNN"), ("mimic", "surrogate DNN")):
                axes.fill_between(bins["bin"], bins[key], step="mid", alpha=0.5, label=label)
            axes.set_title(f"{title}, a feature of {layer}", size=10)
            axes.set(yticks=[], ylim=(0, None))
    return _pictures.legend(figure)


# Controls for ICML Tables 1 and 2. Each changes one thing in the experiment.

_LAST_LAYER = "fc8"


def run_controls(lab: Lab) -> Outcome:
    fits = lab.setting("inputs of a surrogate", (10, 3, 1, 1))
    draws = lab.setting("its draws", (1000, 1000, 300, 10))
    steps = lab.setting("its steps", (150, 150, 30, 1))
    attacked = lab.setting("attacked rows", (10_000, 2000, 500, 16))
    parts: dict[str, list[pd.DataFrame]] = {"surrogate": [], "attack": []}
    for data in lab.datasets:
        bnn = lab.train(data, "MLP-8", "BNN")
        parts["surrogate"].append(lab.cached(_surrogates, bnn, fits, draws, steps))
        parts["attack"].append(lab.cached(_attacks, bnn, attacked))
    numbers = {name: stack(frames) for name, frames in parts.items()}
    groups = numbers["surrogate"].groupby("data", sort=False)
    figure, grid = _pictures.panels(1, len(groups), width=4.5)
    for axes, (title, part) in zip(grid[0], groups, strict=True):
        long = part.melt("fit", ["surrogate", "baseline"], "kind", "KL divergence")
        _pictures.bars(axes, long, "fit", "KL divergence", "kind")
        axes.set(title=title, xscale="log")
        axes.label_outer()
    return Outcome(numbers, {"": _pictures.legend(figure)})


def _narrowed(bnn: bayes.MeanField) -> bayes.MeanField:
    """Copy a BNN, with a tenth of each weight's standard deviation."""
    narrow = copy.deepcopy(bnn)
    sigma = softplus(bnn.rho.detach()) / 10
    narrow.rho.detach().copy_(sigma.expm1().log())
    return narrow


def _surrogates(bnn: Trained, inputs: int, draws: int, steps: int) -> pd.DataFrame:
    variants: dict[str, tuple[bayes.MeanField, dict[str, Any]]] = {
        "layer by layer": (bnn.model, {"steps": steps}),
        "three times the steps": (bnn.model, {"steps": 3 * steps}),
        "the last layer alone": (bnn.model, {"steps": steps, "layers": [_LAST_LAYER]}),
        "a tenth of the weight noise": (_narrowed(bnn.model), {"steps": steps}),
    }
    rows = []
    for name, (network, options) in variants.items():
        for x in bnn.data.test.sample(inputs).X:
            fit = bayes.fit_surrogate(network, x, draws=draws, **options)
            real = fit.bnn_features[_LAST_LAYER].std(0)
            mimicked = fit.surrogate_features[_LAST_LAYER].std(0)
            errors = {"surrogate": fit.error, "baseline": fit.baseline_error}
            rows.append({"fit": name, **errors, "spread": float(np.mean(mimicked / real))})
    return pd.DataFrame(rows).groupby("fit", sort=False).mean().reset_index()


def _attacks(bnn: Trained, rows: int) -> pd.DataFrame:
    """Measure the BNN's accuracy under attacks that see it less and less well."""
    test = bnn.data.test[:rows]
    on_mean = bayes.pgd(bnn.model.mean_network(), test.X, test.y)
    accuracies = {
        "mean network": on_mean.accuracy,
        "BNN, 10 draws a step": bayes.pgd(bnn.model, test.X, test.y, draws=10).accuracy,
        "BNN, 1 draw a step": bayes.pgd(bnn.model, test.X, test.y, draws=1).accuracy,
        "BNN, attack on its mean": bayes.accuracy(bnn.model, on_mean.inputs, test.y, draws=100),
    }
    return 100 * pd.DataFrame([accuracies])


def tabulate_controls(numbers: Numbers) -> Numbers:
    formats = dict.fromkeys(("surrogate", "baseline", "spread"), number)
    surrogates = summary(numbers["surrogate"], ["data", "fit"], formats)
    networks = numbers["attack"].columns.drop(["data", "model", "seed"])
    attacks = summary(numbers["attack"], ["data"], dict.fromkeys(networks, "{:.1f}"))
    return {
        "KL divergence from the last layer of MLP-8. The spread is the standard deviation of the "
        "surrogate's outputs over that of the BNN's.": surrogates,
        "Accuracy of MLP-8 under PGD, in %.": attacks,
    }


# ICML Figure 3: variance and relative stability by order, under input and weight noise.

_SOURCES = {"DNN": "input noise", "BNN": "weight uncertainty"}
_INPUTS = {"tables": (20, 20, 4, 1), "images": (20, 4, 2, 1)}
_DRAWS = {"tables": (100, 100, 30, 3), "images": (100, 25, 12, 3)}


def run_sensitivity(lab: Lab) -> Outcome:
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
    return Outcome({"profiles": profiles}, {"": _draw_sensitivity(profiles)})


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
    """Fit the factor from one order to the next, by a straight line through the logarithms."""
    logs = np.log(profile[["variance", "stability"]].clip(lower=1e-300))
    slopes = np.polyfit(profile["order"], logs, 1)[0]
    fit = np.corrcoef(profile["order"], logs["variance"])[0, 1] ** 2
    return pd.Series([*np.exp(slopes), fit], ["variance", "stability", "R² of the variance line"])


def tabulate_sensitivity(numbers: Numbers) -> Numbers:
    groups = numbers["profiles"].groupby(["data", "source", "seed"], sort=False)
    growth = groups[["order", "variance", "stability"]].apply(_growth)
    caption = (
        "Factor from one order to the next (published: variance grows exponentially and stability "
        "falls). Independent noise on each masked output would give the variance a factor of 2."
    )
    formats = dict.fromkeys(growth.columns, "{:.2f}")
    return {caption: summary(growth.reset_index(), ["data", "source"], formats)}


def _draw_sensitivity(profiles: pd.DataFrame) -> Figure:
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


# ICML Theorems 2.5 and 2.6: how much of each planted order does a noisy network learn?
# The target is a sum of six ANDs with effect 1, of orders 1 to 6, over separate binary variables.
# Each is active in half of the rows, so that none is rarer than another. The controls are training
# without noise, and noise that is added only after training.

_PLANTED_ORDERS = range(1, 7)
_CONCEPTS = np.split(np.arange(sum(_PLANTED_ORDERS)), np.cumsum(_PLANTED_ORDERS)[:-1])
_THEOREMS = ("Theorem 2.5", "Theorem 2.6")


def run_theorem(lab: Lab) -> Outcome:
    seeds = range(lab.setting("trainings", (5, 2, 1, 1)))
    draws = lab.setting("draws", (400, 200, 50, 4))
    data = _planted_orders(lab.setting("rows", (5120, 5120, 2560, 160)))
    sigmas = (0.1,) if lab.scale == "tiny" else (0.03, 0.1, 0.2, 0.3)
    parts = []
    for seed in seeds:
        plain = lab.train(data, "MLP-2 without dropout", "fixed noise", seed, sigma=0)
        for sigma in (0, *sigmas):
            noisy = lab.train(data, "MLP-2 without dropout", "fixed noise", seed, sigma=sigma)
            found = lab.cached(_shares, noisy, plain, draws).assign(sigma=sigma)
            parts.append(found.assign(**{"test R²": noisy.score}))
    shares = stack(parts)
    return Outcome({"shares": shares}, {"": _draw_theorem(shares)})


def _planted_orders(count: int) -> Dataset:
    """Draw rows of ±1 in which all of a concept's variables are 1, or else any smaller number.

    Near misses must be common, and the inputs centred. Otherwise even a network without noise
    makes do with lower orders, and the control fails.
    """
    rng, columns = np.random.default_rng(0), []
    for order in _PLANTED_ORDERS:
        ones = np.where(rng.random(count) < 0.5, order, rng.integers(order, size=count))
        columns.append(rng.random((count, order)).argsort(1) < ones[:, None])
    X = 2 * np.hstack(columns).astype(np.float32) - 1
    active = np.array([present.all(1) for present in columns], np.float32)
    rows = LabelledRows(X, (active - 0.5).sum(0))
    return Dataset.split(rows, (f"x{i}" for i in range(X.shape[1])), "planted")


def _planted_dividends(model: Any, rows: Any) -> Any:
    """Compute each planted concept's dividend amid each row: (concepts, draws, rows)."""
    found = []
    for members in _CONCEPTS:
        masks = all_masks(len(members))
        inputs = np.repeat(rows[:, None], len(masks), axis=1)
        inputs[..., members] = 2 * masks - 1
        with torch.no_grad():
            values = model(torch.from_numpy(inputs).flatten(0, 1)).double().numpy()
        found.append(values.reshape(-1, len(rows), len(masks)) @ (-1.0) ** (~masks).sum(1))
    return np.array(found)


def _shares(noisy: Trained, plain: Trained, draws: int) -> pd.DataFrame:
    """Measure the dividends, and scale both theorems' curves to the share of order 1."""
    rows, sigma = noisy.data.test.X[:8], noisy.plan.options["sigma"]
    models = {"learned": plain.model}
    if sigma:
        models = {
            "learned": noisy.model.per_draw(draws),
            "its mean network": noisy.model.mean_network(),
            "noise after training": bayes.MeanField(plain.model, sigma).per_draw(draws),
        }
    dividends = {name: _planted_dividends(model, rows) for name, model in models.items()}
    shares = {name: found.mean((1, 2)) for name, found in dividends.items()}
    if sigma:
        mean, variance = shares["learned"], dividends["learned"].var(1, ddof=1).mean(1)
        spread = float(np.sqrt(variance[0]) / abs(mean[0]))
        curve = bayes.variance_curve(len(_CONCEPTS), sigma=spread, tau=1).to_numpy()
        for name, stability in zip(_THEOREMS, (1 / curve, abs(mean) / variance), strict=True):
            shares[name] = mean[0] * stability / stability[0]
    frame = pd.DataFrame(shares, pd.Index(_PLANTED_ORDERS, name="order"))
    return frame.reset_index().melt("order", var_name="curve", value_name="share")


def tabulate_theorem(numbers: Numbers) -> Numbers:
    shares, by = numbers["shares"], ["sigma", "curve"]
    wide = shares.pivot_table("share", [*by, "seed"], "order", sort=False).add_prefix("order ")
    table = wide.groupby(by, sort=False).mean().map("{:.2f}".format).reset_index()
    fits = shares.groupby("sigma")["test R²"].mean().map("{:.3f}".format)
    table["test R²"] = table["sigma"].map(fits).where(table["curve"] == "learned")
    caption = (
        "The dividend of each planted concept, whose true effect is 1, by the weights' standard "
        "deviation. Both theorems are scaled to the learned order 1."
    )
    return {caption: table}


def _draw_theorem(shares: pd.DataFrame) -> Figure:
    groups = shares[shares["sigma"] > 0].groupby("sigma")
    figure, grid = _pictures.panels(1, len(groups), height=2.8)
    for axes, (sigma, part) in zip(grid[0], groups, strict=True):
        _pictures.lines(axes, part, "order", "share", "curve")
        for line in axes.lines:
            line.set_linestyle("--" if line.get_label() in _THEOREMS else "-")
        axes.set(title=f"σ = {sigma}", ylabel="share of the planted effect", ylim=(-1, 1.5))
        axes.axhline(0, color="grey", lw=0.6)
        axes.label_outer()
    return _pictures.legend(figure)

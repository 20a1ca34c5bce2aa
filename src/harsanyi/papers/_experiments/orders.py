"""The ICML paper's main claim: which networks have weaker high orders, and when."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import harsanyi as hs
from harsanyi import bayes
from harsanyi.papers import _pictures
from harsanyi.papers._games import ICML_MODELS, shifted_games
from harsanyi.papers._lab import Lab, Numbers, Outcome, stack, unstack
from harsanyi.papers._results import summary
from harsanyi.papers._training import Trained

# ICML Figure 4: strength by order in the three comparisons.
# The mean network against the matched one shows what was learned. The control is an untrained
# network with noise on its weights, against itself.

_UNTRAINED = "untrained + noise", "untrained"
_UNTRAINED_SIGMA = 0.02
_COMPARISONS = {
    ("BNN", "mean network"): "1: BNN / mean network",
    _UNTRAINED: "control: untrained + noise / untrained",
    ("DNN + noise x1", "DNN"): "2: DNN + noise / DNN",
    ("DNN + noise x0.1", "DNN"): "2: a tenth of that noise",
    ("BNN", "matched DNN"): "3: BNN / matched DNN",
    ("mean network", "matched DNN"): "learned: mean network / matched DNN",
}
_SCORED_ROWS = 4000
_INPUTS = {"tables": (20, 10, 4, 2), "images": (20, 5, 2, 2)}


def run_strength(lab: Lab) -> Outcome:
    seeds = range(lab.setting("trainings", (3, 3, 2, 2)))
    limit = lab.setting("most draws in all", (1200, 400, 64, 8))
    few = lab.setting("few draws", (10, 10, 10, 2))
    parts = []
    for data in lab.datasets:
        kind, model = "tables" if data.features else "images", ICML_MODELS[data.name]
        inputs = lab.setting(f"inputs on {kind}", _INPUTS[kind])
        bnns, dnns = ([lab.train(data, model, r, seed) for seed in seeds] for r in ("BNN", "DNN"))
        trained = bnns, dnns, [lab.matched(bnn) for bnn in bnns]
        for setting, draws in ((f"{few} draws", few), ("noise taken out", None)):
            options = {"inputs": inputs, "draws": draws, "max_draws": limit}
            found = lab.cached(_comparisons, bnns[0], trained, **options)
            parts.append(found.drop(columns="seed").assign(setting=setting))
    pairs, profiles = unstack(stack(parts), "order")
    return Outcome({"pairs": pairs, "profiles": profiles}, {"": _draw_strength(profiles)})


def _comparisons(
    first: Trained, trained: tuple[list[Trained], ...], **options: Any
) -> pd.DataFrame:
    """Make a row for each pair, then one for each network and order."""
    train, test = (split.sample(_SCORED_ROWS) for split in (first.data.train, first.data.test))
    bnns, dnns, matched = ([one.model for one in each] for each in trained)
    given: dict[str, Any] = {"bnn": bnns, "dnn": dnns, "matched": matched, "test": (test.X, test.y)}
    untrained = [dnn.untrained().model for dnn in trained[1]]
    noisy = [bayes.MeanField(network, _UNTRAINED_SIGMA) for network in untrained]
    control = dict(zip(_UNTRAINED, (noisy, untrained), strict=True))
    results = (
        bayes.compare(None, train.X, train.y, **given, **options),
        bayes.compare_models(
            control, train.X, train.y, test=given["test"], masking="segments", **options
        ),
    )
    pairs = pd.DataFrame(_pair(result, pair) for result in results for pair in result.pairs)
    profiles = pd.concat({**results[0].profiles, **results[1].profiles}, names=["network"])
    return stack([pairs, profiles.reset_index().filter(["network", "order", "strength", "noise"])])


def _pair(result: bayes.Comparison, pair: bayes.Pair) -> dict[str, object]:
    own, other = (result.scores.loc[label] for label in (pair.bayesian, pair.ordinary))
    first = [result.profiles[k]["strength"].iloc[0] for k in (pair.bayesian, pair.ordinary)]
    return {
        "comparison": _COMPARISONS[pair.bayesian, pair.ordinary],
        "draws": int(own["draws"]),
        "absolute": pair.absolute,
        "order 1": first[0] / first[1],
        "relative": pair.ratio,
        "low": pair.low,
        "high": pair.high,
        "verdict": pair.verdict or "collapsed",
        "test": own["test"],
        "other test": other["test"],
    }


def tabulate_strength(numbers: Numbers) -> Numbers:
    if "relative" not in numbers["pairs"]:  # stored by 1.0, and not to be derived from its figures
        return {"Ratios of strength above order n/2, for each training.": numbers["pairs"]}
    pairs = numbers["pairs"].set_index(["data", "comparison"])
    order = [
        (title, name) for title in pairs.index.unique("data") for name in _COMPARISONS.values()
    ]
    few, enough = (part.loc[order] for _, part in pairs.groupby("setting", sort=False))
    ratios = {few["setting"].iloc[0]: few["absolute"], "noise out": enough["absolute"]}
    table = pd.DataFrame(ratios | {"order 1": enough["order 1"]}).map("{:.2f}".format)
    for name, form, columns in (
        ("relative (95%)", "{:.2f} ({:.2f} to {:.2f})", ["relative", "low", "high"]),
        ("test accuracy", "{:.3f} / {:.3f}", ["test", "other test"]),
    ):
        table[name] = [form.format(*row) for row in enough[columns].to_numpy()]
    caption = (
        "Ratios of strength above order n/2 (published: far below 1), with the paper's draws and "
        "without Monte Carlo noise; then at order 1, and of the high orders relative to order 1."
    )
    return {caption: table.assign(verdict=enough["verdict"]).reset_index()}


def _draw_strength(profiles: pd.DataFrame) -> Figure:
    groups = profiles[profiles["setting"] == "noise taken out"].groupby("data", sort=False)
    panels = {
        "trained": ("matched DNN", "mean network", "BNN"),
        "noise added after training": ("DNN", "DNN + noise x0.1"),
        "untrained": _UNTRAINED[::-1],
    }
    figure, grid = _pictures.panels(len(groups), len(panels), width=3.3, height=2.6)
    for row, (title, part) in zip(grid, groups, strict=True):
        for axes, (name, labels) in zip(row, panels.items(), strict=True):
            for label in labels:
                curve = part[part["network"] == label].set_index("order")
                (line,) = axes.plot(curve["strength"], label=label)
            axes.plot(curve["noise"], ":", color=line.get_color(), label="its Monte Carlo noise")
            axes.set(xlabel="order", ylabel="strength")
            axes.set_title(f"{title}: {name}", size=10)
            axes.locator_params(axis="x", integer=True)
            _pictures.log_y(axes)
    for axes in grid[-1]:
        axes.legend(frameon=False, fontsize=8, loc="upper center", bbox_to_anchor=(0.5, -0.25))
    return figure


# Beyond the ICML paper: do ensembles and dropout weaken the high orders, as a BNN does?

_PLAIN, _ENSEMBLE = "single networks", "ensemble"
_OFF, _ON = "dropout, switched off", "dropout, averaged"
_PAIRS = ((_ENSEMBLE, _PLAIN), (_ON, _OFF), (_OFF, _PLAIN))


def run_ensembles(lab: Lab) -> Outcome:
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
    """Measure strength by order on the same test rows. Single networks are averaged."""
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


def tabulate_ensembles(numbers: Numbers) -> Numbers:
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


# Beyond the ICML paper: does rising complexity mark the start of overfitting?
# If it does, complexity rises after the lowest test loss, and not before.

_STAGES = (1, 2, 3, 5, 8, 12, 20, 30, 50, 80, 120, 200)  # epochs


def run_overfitting(lab: Lab) -> Outcome:
    inputs = lab.setting("inputs", (100, 20, 5, 2))
    parts = []
    for data in lab.datasets:
        trainings = lab.setting(f"trainings on {data.title}", (3, 3 if data.features else 2, 1, 1))
        for recipe in ("DNN", "BNN"):
            last = lab.epochs(data, recipe)
            epochs = [*(epoch for epoch in _STAGES if epoch < last), last]
            for seed in range(trainings):
                stages = lab.stages(data, ICML_MODELS[data.name], recipe, seed, epochs)
                parts.append(
                    lab.cached(_tracked, stages[last], stages, inputs).assign(network=recipe)
                )
    tracks = stack(parts)
    return Outcome({"tracks": tracks}, {"": _draw_overfitting(tracks)})


def _tracked(last: Trained, stages: dict[int, Trained], inputs: int) -> pd.DataFrame:
    train, test = last.data.train, last.data.test
    checkpoints = {epoch: stage.model for epoch, stage in stages.items()}
    found = bayes.track(
        checkpoints, train.X, train.y, test=(test.X, test.y), inputs=inputs, masking="segments"
    )
    frame = found.to_frame()[["complexity", "loss", "test_loss"]]
    return frame.assign(**{"order 1": found.strength[1]}).rename_axis("epoch").reset_index()


def tabulate_overfitting(numbers: Numbers) -> Numbers:
    rows, by = [], ["data", "network"]
    for labels, part in numbers["tracks"].groupby([*by, "seed"], sort=False):
        first, best, last = (part.iloc[i] for i in (0, part["test_loss"].argmin(), -1))
        rows.append(
            dict(zip([*by, "seed"], labels, strict=True))
            | {"best epoch": best["epoch"], "its test loss": best["test_loss"]}
            | {"last test loss": last["test_loss"], "complexity at epoch 1": first["complexity"]}
            | {"at the best": best["complexity"], "at the last": last["complexity"]}
        )
    frame = pd.DataFrame(rows)
    formats = {"best epoch": "{:.0f}"} | dict.fromkeys(frame.columns[4:], "{:.2f}")
    caption = "The epoch of the lowest test loss, and complexity. A BNN counts as its mean network."
    return {caption: summary(frame, by, formats)}


def _draw_overfitting(tracks: pd.DataFrame) -> Figure:
    groups = tracks.groupby(["data", "network"], sort=False)
    figure, grid = _pictures.panels(2, len(groups), height=2.0)
    red, grey = _pictures.COLOURS[1], _pictures.COLOURS[-1]
    for (top, bottom), (labels, part) in zip(grid.T, groups, strict=True):
        named = part.rename(columns={"loss": "training", "test_loss": "test"})
        losses = named.melt(["epoch", "seed"], ["training", "test"], "rows", "loss")
        _pictures.lines(top, losses, "epoch", "loss", "rows")
        for _, one in part.groupby("seed"):
            best = one.iloc[one["test_loss"].argmin()]
            bottom.plot(one["epoch"], one["complexity"], color=grey, lw=1, label="one training")
            bottom.plot(*best[["epoch", "complexity"]], "o", c=red, label="its lowest test loss")
        top.set(title=", ".join(map(str, labels)), xlabel="")
        bottom.set(xlabel="epoch", ylabel="complexity")
        for axes in (top, bottom):
            axes.set(xscale="log", ylim=(0, None))
            axes.xaxis.set_major_formatter("{x:g}")
    return _pictures.legend(figure)

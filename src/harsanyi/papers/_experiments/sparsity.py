"""Both papers' claim that few concepts are salient, and the means to make them fewer."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

import harsanyi as hs
from harsanyi.papers import _pictures
from harsanyi.papers._data import Dataset, tic_tac_toe
from harsanyi.papers._games import clipped, mean_games, papers_games
from harsanyi.papers._lab import Lab, Numbers, Outcome, stack, unstack
from harsanyi.papers._measures import salient, salient_r2, sorted_curve, strengths
from harsanyi.papers._results import arrows, number, summary
from harsanyi.papers._training import Trained

# ICML Figure 1b: most concepts have next to no effect.

_SPARSITY_MODELS = {
    "census": {"MLP-5": "normal", "ResMLP-5": "normal", "MLP-8": "DNN"},
    "tv_news": {"MLP-5": "normal", "ResMLP-5": "normal", "MLP-8": "DNN"},
    "mnist": {"ResNet-20": "SGD", "MLP-5": "DNN"},
    "cifar10": {"LeNet": "DNN"},
    "sst2": {"LSTM": "normal", "CNN": "normal"},
    "cola": {"LSTM": "normal", "CNN": "normal"},
}
_SPARSITY_SHARES = np.geomspace(1 / 1024, 1, 25)  # of all concepts: where the sorted curve is kept


def run_sparsity(lab: Lab) -> Outcome:
    inputs = lab.setting("inputs", (30, 30, 3, 1))
    size = lab.setting("words, and parts of a digit", (10, 10, 8, 4))
    parts = []
    for data in lab.datasets:
        for model, recipe in _SPARSITY_MODELS[data.name].items():
            trained = lab.train(data, model, recipe)
            found = lab.cached(_salient_share, trained, inputs, size).assign(score=trained.score)
            before = lab.cached(_salient_share, trained.untrained(), inputs, size)
            parts.append(found.assign(untrained=before["salient"]))
    counts, curves = unstack(stack(parts), "rank")
    curves = curves.drop(columns="score")
    return Outcome({"counts": counts, "curves": curves}, {"": _draw_sparsity(curves)})


def _salient_share(trained: Trained, inputs: int, size: int) -> pd.DataFrame:
    """Make a row of medians over the inputs, then the mean sorted curve."""
    rows, curves = [], []
    for concepts in map(hs.explain, papers_games(trained, inputs, size)):
        count = len(concepts)
        rows.append((count, 100 * salient(concepts) / count, salient_r2(concepts, concepts)))
        curves.append(sorted_curve(concepts, _SPARSITY_SHARES * count))
    medians = pd.DataFrame([np.median(rows, axis=0)], columns=["concepts", "salient", "R²"])
    return stack(
        [medians, pd.DataFrame({"rank": _SPARSITY_SHARES, "strength": np.mean(curves, axis=0)})]
    )


def tabulate_sparsity(numbers: Numbers) -> Numbers:
    formats = {
        "score": "{:.3f}",
        "concepts": "{:,.0f}",
        "salient": "{:.1f}%",
        "untrained": "{:.1f}%",
    }
    table = summary(numbers["counts"], ["data", "model"], {**formats, "R²": number})
    names = {"score": "test accuracy", "untrained": "before training", "R²": "R² of the salient"}
    caption = (
        "Medians over inputs. A salient concept has over 5% of the strongest one's effect "
        "(published: few are salient, and they mimic the network)."
    )
    return {caption: table.rename(columns=names)}


def _draw_sparsity(curves: pd.DataFrame) -> Figure:
    groups = curves.assign(rank=100 * curves["rank"]).groupby("data", sort=False)
    columns = 3 if len(groups) == 6 else len(groups)
    figure, grid = _pictures.panels(len(groups) // columns, columns, width=3.4, height=2.1)
    for axes, (title, part) in zip(grid.flat, groups, strict=True):
        _pictures.lines(axes, part, "rank", "strength", "model")
        axes.set(title=title, xlabel="concepts, strongest first, %", ylabel="|I| / max |I|")
        axes.legend(frameon=False)
    return figure


# The claim of sparse concepts, under each training and measure that its authors use.
# Each network is measured untrained and trained, by its dividends and by the sparse AND-OR split.

_SPLIT_MODELS = {"mnist": ("ResNet-20", "SGD"), "sst2": ("LSTM", "normal")}
_UNTRAINED = "untrained"
_TRAININGS = (_UNTRAINED, "Adam", "Adam, clipped", "SGD", "SGD, clipped")
_SPLIT_SHARES = np.geomspace(1 / 1024, 1, 16)  # of all concepts: where the sorted curve is kept
_SPLIT_KEPT = 40


def run_split(lab: Lab) -> Outcome:
    inputs = lab.setting("inputs", (30, 15, 2, 1))
    size = lab.setting("words, and parts of a digit", (10, 10, 8, 4))
    parts = []
    for data in lab.datasets:
        for training, trained, clip in _variants(lab, data):
            labels = {"training": training, "test accuracy": trained.score}
            parts.append(lab.cached(_split_counts, trained, inputs, size, clip).assign(**labels))
    medians, curves = unstack(stack(parts), "rank")
    return Outcome({"medians": medians, "curves": curves}, {"": _draw_split(curves)})


def _variants(lab: Lab, data: Dataset) -> Iterator[tuple[str, Trained, bool]]:
    """Yield each variant's label, its network, and whether its log-odds are clipped."""
    model, *recipes = _SPLIT_MODELS.get(data.name, ("MLP-5", "normal", "SGD"))
    networks = [lab.train(data, model, recipe) for recipe in recipes]
    yield _UNTRAINED, networks[0].untrained(), False
    for trained in networks:
        optimiser = "SGD" if trained.plan.recipe == "SGD" else "Adam"
        yield optimiser, trained, False
        if data.features:
            yield f"{optimiser}, clipped", trained, True


def _split_counts(trained: Trained, inputs: int, size: int, clip: bool) -> pd.DataFrame:
    """Make a row of medians over the inputs, then the mean sorted curves."""
    rows, curves = [], []
    for game in papers_games(trained, inputs, size):
        dividends = hs.explain(clipped(game) if clip else game)
        split = hs.metrics.and_or_split(dividends)
        count = len(dividends)
        rows.append(
            {
                "concepts": count,
                "salient dividends": salient(dividends),
                "their R²": salient_r2(dividends, dividends),
                "salient in the split": salient(split),
                "R² of those": salient_r2(split, dividends),
                "R² of the whole split": split.r2,
                f"R² of {_SPLIT_KEPT} pruned": hs.summarize(
                    dividends, size=_SPLIT_KEPT, method="prune"
                ).r2,
            }
        )
        curves.append([sorted_curve(found, _SPLIT_SHARES * count) for found in (dividends, split)])
    mean_curves = dict(zip(("dividends", "split"), np.mean(curves, axis=0), strict=True))
    medians = pd.DataFrame([pd.DataFrame(rows).median()])
    return stack([medians, pd.DataFrame({"rank": _SPLIT_SHARES, **mean_curves})])


def tabulate_split(numbers: Numbers) -> Numbers:
    medians, by = numbers["medians"], ["data", "model", "training"]

    def table(counted: str, formats: dict[str, str]) -> pd.DataFrame:
        shares = medians.assign(salient=medians[counted], share=medians[counted] / medians.concepts)
        return summary(shares, by, {"salient": "{:,.0f}", "share": "{:.1%}"} | formats)

    fits = dict.fromkeys(("their R²", f"R² of {_SPLIT_KEPT} pruned"), "{:.2f}")
    dividends = table("salient dividends", fits | {"test accuracy": "{:.3f}"})
    split = table(
        "salient in the split", dict.fromkeys(("R² of those", "R² of the whole split"), "{:.2f}")
    )
    return {
        "Dividends, with medians over inputs. The share is of all 2^n - 1 concepts.": dividends,
        "The sparse AND-OR split of the same games. The share is again of 2^n - 1.": split.rename(
            columns={"R² of those": "their R²"}
        ),
    }


def _draw_split(curves: pd.DataFrame) -> Figure:
    networks = curves.groupby(["data", "model"], sort=False)
    figure, grid = _pictures.panels(2, len(networks), height=2.1)
    colours = dict(zip(_TRAININGS, _pictures.COLOURS, strict=False))
    for column, (_, network) in zip(grid.T, networks, strict=True):
        title = ", ".join(network[["data", "model"]].iloc[0])
        for axes, kind in zip(column, ("dividends", "split"), strict=True):
            for training, part in network.groupby("training", sort=False):
                axes.plot(100 * part["rank"], part[kind], color=colours[training], label=training)
            axes.set(xscale="log", xlabel="rank, % of concepts", ylim=(0, 1))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.set_title(f"{title}: {kind}", size=10)
    figure.supylabel("|effect| / the largest", size=10)
    return _pictures.legend(figure)


# The authors' own setting for sparsity: the AND-OR split on tic-tac-toe endgames.
# The control is the same network before training, on the same boards.


def run_tictactoe(lab: Lab) -> Outcome:
    seeds = range(lab.setting("trainings", (5, 2, 1, 1)))
    inputs = lab.setting("inputs", (100, 20, 5, 1))
    networks = [
        lab.train(tic_tac_toe(), model, "small SGD", seed)
        for model in ("MLP-5", "ResMLP-5")
        for seed in seeds
    ]
    counts = stack(lab.cached(_counts, one, inputs).assign(score=one.score) for one in networks)
    figure, grid = _pictures.panels(1, 2, width=3.5, height=1.8)
    for axes, measure in zip(grid[0], ("salient in the split", "salient dividends"), strict=True):
        _pictures.bars(axes, counts, "model", measure, "training")
        axes.label_outer()
    grid[0, 0].axvspan(50, 95, color="grey", alpha=0.25, lw=0, zorder=0, label="published")
    return Outcome({"counts": counts}, {"": _pictures.legend(figure)})


def _counts(trained: Trained, inputs: int) -> pd.DataFrame:
    """Count salient concepts on held-out boards that the trained network gets right."""
    test, found = trained.data.test, []
    with torch.no_grad():
        boards = test[trained.model(torch.from_numpy(test.X)).argmax(1).numpy() == test.y][:inputs]
    for training, model in (("trained", trained.model), ("untrained", trained.untrained().model)):
        for x, label in zip(boards.X, boards.y.tolist(), strict=True):
            game = hs.tabular(
                model, x, baseline=0.0, masking="baseline", target=label, output="logits"
            )
            dividends = hs.explain(game)
            split = hs.metrics.and_or_split(dividends, tolerance=0.04)
            found.append(
                (training, salient(split), salient_r2(split, dividends), salient(dividends))
            )
    columns = ["training", "salient in the split", "their R²", "salient dividends"]
    return pd.DataFrame(found, columns=columns).groupby("training").median().reset_index()


def tabulate_tictactoe(numbers: Numbers) -> Numbers:
    counts = numbers["counts"]
    counts = counts.assign(
        **{"test accuracy": counts["score"].where(counts["training"] == "trained")}
    )
    formats = {
        "salient in the split": "{:.0f}",
        "their R²": "{:.2f}",
        "salient dividends": "{:.0f}",
    }
    caption = (
        "Concepts with over 5% of the strongest one's effect, as medians over boards (published: "
        "50 to 95 in the split, of 511)."
    )
    return {caption: summary(counts, ["model", "training"], formats | {"test accuracy": "{:.3f}"})}


# The CVPR paper's second technique: a learned baseline makes the concepts sparser.

_BASELINES_KEPT = 20
_BASELINES_FORMATS = {
    "sum of strengths": number,
    "salient": "{:.0f}".format,
    "explained ratio": "{:.2f}".format,
    "R²": "{:.2f}".format,
}


def run_baselines(lab: Lab) -> Outcome:
    inputs = lab.setting("inputs", (100, 10, 2, 1))
    steps = lab.setting("steps", (50, 50, 50, 1))
    found = stack(
        lab.cached(_compare_baselines, lab.train(data, model, "normal"), inputs, steps)
        for data in lab.datasets
        for model in ("MLP-2", "MLP-5", "ResMLP-5")
    )
    figure = _draw_means(found, ("explained ratio", "R²"), "baseline", height=3.2)
    return Outcome({"means": found}, {"": figure})


def _draw_means(found: pd.DataFrame, measures: tuple[str, str], hue: str, height: float) -> Figure:
    """Draw each network's sum of strengths and two more measures, with a bar for each `hue`."""
    figure, grid = _pictures.panels(1, 3, width=3.6, height=height)
    named = found.assign(network=found["data"] + ", " + found["model"])
    for axes, measure in zip(grid[0], ("sum of strengths", *measures), strict=True):
        _pictures.bars(axes, named, "network", measure, hue)
        axes.label_outer()
    grid[0, 0].set_xscale("log")
    return _pictures.legend(figure)


def _compare_baselines(trained: Trained, inputs: int, steps: int) -> pd.DataFrame:
    rows = []
    for game in mean_games(trained, inputs):
        learned = hs.learn_baseline(game, radius=0.1, steps=steps, scale=1.0)
        for name, concepts in (("mean", hs.explain(game)), ("learned", hs.explain(learned))):
            kept = hs.summarize(concepts, size=_BASELINES_KEPT, method="prune")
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


def tabulate_baselines(numbers: Numbers) -> Numbers:
    caption = (
        f"Mean → learned baseline. The last two columns are for {_BASELINES_KEPT} pruned concepts."
    )
    return {caption: arrows(numbers["means"], "baseline", _BASELINES_FORMATS)}


# The CVPR slides on adversarial training: sparser concepts, which networks have in common.

_ADVERSARIAL_PUBLISHED = {
    ("TV news", "MLP-2"): (0.5965, 0.6109),
    ("TV news", "MLP-5"): (0.3664, 0.6304),
    ("TV news", "ResMLP-5"): (0.3480, 0.5731),
    ("Census", "MLP-2"): (0.4899, 0.6292),
    ("Census", "MLP-5"): (0.2482, 0.4971),
    ("Census", "ResMLP-5"): (0.2764, 0.4489),
    ("Bike", "MLP-5"): (0.3816, 0.4741),
    ("Bike", "ResMLP-5"): (0.3992, 0.4491),
}
_ADVERSARIAL_FORMATS = {
    "test score": "{:.3f}".format,
    "sum of strengths": number,
    "salient": "{:.0f}".format,
    "Jaccard": "{:.2f}".format,
}


def run_adversarial(lab: Lab) -> Outcome:
    epochs = lab.settings["epochs"] = lab.epochs(lab.datasets[0], "adversarial")
    networks = [
        (data, model)
        for data in lab.datasets
        for title, model in _ADVERSARIAL_PUBLISHED
        if title == data.title
    ]
    return _compare_trainings(lab, networks, epochs)


def _compare_trainings(lab: Lab, networks: list[tuple[Dataset, str]], epochs: int) -> Outcome:
    """Train each network from two seeds, both normally and adversarially."""
    inputs = lab.setting("inputs", (200, 50, 10, 1))
    parts = []
    for data, model in networks:
        for recipe in ("normal", "adversarial"):
            twins = [lab.train(data, model, recipe, seed, epochs=epochs) for seed in (0, 1)]
            labels = {"training": recipe, "test score": np.mean([t.score for t in twins])}
            parts.append(lab.cached(_compare_adversarial, *twins, inputs=inputs).assign(**labels))
    found = stack(parts)
    figure = _draw_means(found, ("salient", "Jaccard"), "training", 0.9 + 0.27 * len(networks))
    return Outcome({"means": found}, {"": figure})


def _compare_adversarial(first: Trained, second: Trained, *, inputs: int) -> pd.DataFrame:
    """Compare two networks that differ only in their seed, on the same rows."""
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


def tabulate_adversarial(numbers: Numbers) -> Numbers:
    pairs = arrows(numbers["means"], "training", _ADVERSARIAL_FORMATS)
    networks = zip(pairs["data"], pairs["model"], strict=True)
    pairs["published"] = [
        "{:.2f} → {:.2f}".format(*_ADVERSARIAL_PUBLISHED[key]) for key in networks
    ]
    caption = (
        "Normal → adversarial training. Jaccard is the similarity of two networks with different "
        "seeds. The test score is accuracy, or R² on Bike."
    )
    return {caption: pairs}


# The CVPR slides on adversarial training, with all of the paper's epochs for two networks.


def run_long_training(lab: Lab) -> Outcome:
    epochs = lab.setting("epochs", (500, 500, 20, 1))
    networks = [(data, model) for data in lab.datasets for model in ("MLP-2", "MLP-5")]
    return _compare_trainings(lab, networks, epochs)

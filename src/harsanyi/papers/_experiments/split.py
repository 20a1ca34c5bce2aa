"""The claim of sparse concepts, under each training and measure that its authors use.

Each network is measured untrained and trained, by its dividends and by the sparse AND-OR split.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import harsanyi as hs

from .. import _games, _pictures
from .._data import Dataset
from .._lab import Lab, Numbers, Outcome, stack, unstack
from .._measures import salient, salient_r2, sorted_curve
from .._results import summary
from .._training import Trained

_OTHER_MODELS = {"mnist": ("ResNet-20", "SGD"), "sst2": ("LSTM", "normal")}
_UNTRAINED = "untrained"
_TRAININGS = (_UNTRAINED, "Adam", "Adam, clipped", "SGD", "SGD, clipped")
_SHARES = np.geomspace(1 / 1024, 1, 16)  # of all concepts: where the sorted curve is kept
_KEPT = 40


def run(lab: Lab) -> Outcome:
    inputs = lab.setting("inputs", (30, 15, 2, 1))
    size = lab.setting("words, and parts of a digit", (10, 10, 8, 4))
    parts = []
    for data in lab.datasets:
        for training, trained, clip in _variants(lab, data):
            labels = {"training": training, "test accuracy": trained.score}
            parts.append(lab.cached(_sparsity, trained, inputs, size, clip).assign(**labels))
    medians, curves = unstack(stack(parts), "rank")
    return Outcome({"medians": medians, "curves": curves}, {"": _draw(curves)})


def _variants(lab: Lab, data: Dataset) -> Iterator[tuple[str, Trained, bool]]:
    """Each variant's label, its network, and whether its log-odds are clipped."""
    model, *recipes = _OTHER_MODELS.get(data.name, ("MLP-5", "normal", "SGD"))
    networks = [lab.train(data, model, recipe) for recipe in recipes]
    yield _UNTRAINED, networks[0].untrained(), False
    for trained in networks:
        optimiser = "SGD" if trained.plan.recipe == "SGD" else "Adam"
        yield optimiser, trained, False
        if data.features:
            yield f"{optimiser}, clipped", trained, True


def _sparsity(trained: Trained, inputs: int, size: int, clip: bool) -> pd.DataFrame:
    """A row of medians over the inputs, then the mean sorted curves."""
    rows, curves = [], []
    for game in _games.papers_games(trained, inputs, size):
        dividends = hs.explain(_games.clipped(game) if clip else game)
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
                f"R² of {_KEPT} pruned": hs.summarize(dividends, size=_KEPT, method="prune").r2,
            }
        )
        curves.append([sorted_curve(found, _SHARES * count) for found in (dividends, split)])
    mean_curves = dict(zip(("dividends", "split"), np.mean(curves, axis=0), strict=True))
    medians = pd.DataFrame([pd.DataFrame(rows).median()])
    return stack([medians, pd.DataFrame({"rank": _SHARES, **mean_curves})])


def tables(numbers: Numbers) -> Numbers:
    medians, by = numbers["medians"], ["data", "model", "training"]

    def table(counted: str, formats: dict[str, str]) -> pd.DataFrame:
        shares = medians.assign(salient=medians[counted], share=medians[counted] / medians.concepts)
        return summary(shares, by, {"salient": "{:,.0f}", "share": "{:.1%}"} | formats)

    fits = dict.fromkeys(("their R²", f"R² of {_KEPT} pruned"), "{:.2f}")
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


def _draw(curves: pd.DataFrame) -> Figure:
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

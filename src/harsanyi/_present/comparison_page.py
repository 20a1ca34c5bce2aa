"""Two models side by side: a comparison by order, and two runs over the same rows."""

from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from harsanyi import plot
from harsanyi._present.page import figure, render
from harsanyi._runs import Run, pairs, store_of, views
from harsanyi.plot import _runs

if TYPE_CHECKING:
    from harsanyi.bayes import Comparison, Pair, Track

_TARGETS = 4
_CONCEPTS = 12
_STRENGTHS = ("strength", "strength_other")


def track_page(track: "Track") -> str:
    """Write the page of a training's checkpoints."""
    chart = figure(lambda ax: plot.track(track, ax=ax), (6.4, 7.2))
    return render("track.html", track=track, chart=chart, rows=track.to_frame().to_dict("index"))


def comparison_page(comparison: "Comparison") -> str:
    """Write the page of models that were compared by order."""

    def profiles(pair: "Pair") -> object:
        return figure(lambda ax: plot.orders(comparison.curves(pair), ax=ax))

    return render(
        "comparison.html",
        comparison=comparison,
        pairs=[(pair, pair.verdict and profiles(pair)) for pair in comparison.pairs],
        scores=comparison.scores.to_dict("index"),
        of_models=comparison.pairs[0].name == "models",
        corrected=any("corrected" in profile for profile in comparison.profiles.values()),
    )


def two_runs(run: Run, other: Run) -> dict[str, Any]:
    """What a run's page shows of it against another."""
    concepts, rows = pairs.compare(store_of(run), store_of(other))
    names, interactions = _runs.names(run, other), concepts[concepts["order"] > 1]
    plots = []
    for target in list(dict.fromkeys(concepts["target"]))[:_TARGETS]:
        chosen = {
            "The strongest concepts": views.of_target(concepts, target),
            "The strongest interactions of each": _of_each(views.of_target(interactions, target)),
        }
        for title, frame in chosen.items():
            if len(frame):
                draw = partial(_runs.paired, run, other, frame, target, _CONCEPTS)
                plots.append((title, figure(draw, (5.2, 4.2))))
    orders = [store_of(each).tally.orders for each in (run, other)]
    if all(profile is not None for profile in orders):
        profiles = dict(zip(names, orders, strict=True))
        plots.append(("Strength by order", figure(lambda ax: plot.orders(profiles, ax=ax))))
    shares = [interactions[column].sum() / (concepts[column].sum() or 1) for column in _STRENGTHS]
    similar = rows["jaccard"].dropna()
    return {
        "names": names,
        "plots": plots,
        "shares": list(zip(names, shares, strict=True)),
        "similar": similar,
        "apart": len(rows) - len(similar),
    }


def _of_each(concepts: pd.DataFrame) -> pd.DataFrame:
    """The strongest concepts of both models, even where all of one's are the weaker."""
    ranks = concepts[list(_STRENGTHS)].rank(ascending=False, method="first")
    return concepts[(ranks <= _CONCEPTS // 2).any(axis=1)]

"""Pages of concept strength by order: models side by side, and the checkpoints of a training."""

from typing import TYPE_CHECKING

from harsanyi import plot
from harsanyi._present.page import figure, render

if TYPE_CHECKING:
    from harsanyi.bayes import Comparison, Pair, Track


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

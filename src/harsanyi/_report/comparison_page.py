"""The page of a comparison between Bayesian and ordinary networks."""

from typing import TYPE_CHECKING, Any

from harsanyi import plot
from harsanyi._report.page import figure, render

if TYPE_CHECKING:
    from harsanyi.bayes import Comparison


def comparison_page(comparison: "Comparison") -> str:
    def profiles(pair: Any) -> object:
        shown = {label: comparison.profiles[label] for label in (pair.ordinary, pair.bayesian)}
        return figure(lambda ax: plot.orders(shown, ax=ax))

    return render(
        "comparison.html",
        comparison=comparison,
        pairs=[(pair, profiles(pair)) for pair in comparison.pairs],
        scores=comparison.scores.to_dict("index"),
    )

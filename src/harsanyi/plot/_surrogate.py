"""The surrogate's feature distributions beside the Bayesian network's."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from harsanyi._core import checks
from harsanyi.plot import _style

if TYPE_CHECKING:
    from harsanyi.bayes import Surrogate


def surrogate(result: "Surrogate", *, feature: int = 0, ax: Axes | None = None) -> Axes:
    """One feature of each layer: its distribution in the BNN (left) and in the surrogate (right).

    Both are standardised by the BNN's mean and deviation, so that all layers share one axis.
    `feature` is a position, counted round again in layers with fewer.
    """
    checks.whole_number("feature", feature, 0)
    ax = _style.axes(ax, (max(4.8, 1.4 + 0.8 * len(result.layers)), 3.6))
    edges = np.linspace(-4, 4, 33)
    for x, layer in enumerate(result.layers):
        sides = (result.bnn_features[layer], result.surrogate_features[layer])
        bnn, twin = (side[:, feature % side.shape[1]] for side in sides)
        shares = [
            np.histogram((draws - bnn.mean()) / (bnn.std() or 1), edges)[0] / len(draws)
            for draws in (bnn, twin)
        ]
        for sign, share, colour in zip((-1, 1), shares, _style.SERIES, strict=False):
            outline = x + sign * 0.46 * share / np.max(shares)
            ax.stairs(outline, edges, orientation="horizontal", baseline=x, fill=True, color=colour)
    ax.set_xticks(range(len(result.layers)), result.layers, **_style.literal())
    ax.set(xlabel="layer", ylabel="feature, in the BNN's deviations", ylim=(-4, 4))
    ax.set_xlim(-0.6, len(result.layers) - 0.4)
    handles = [Patch(color=colour) for colour in _style.SERIES[:2]]
    _style.legend(ax, handles, ["BNN", "surrogate"])
    return ax

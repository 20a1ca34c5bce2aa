"""Plots in matplotlib. Each draws on `ax`, or on a new figure, and returns the axes."""

from harsanyi.plot._audit import joint_effect, own_effect, partners
from harsanyi.plot._bayes import surrogate, track
from harsanyi.plot._curves import faithfulness, orders, sparsity
from harsanyi.plot._effects import bars, waterfall
from harsanyi.plot._graph import graph
from harsanyi.plot._input import highlight
from harsanyi.plot._runs import beeswarm, coverage, dependence, recurring, shares
from harsanyi.plot._scorecard import scorecard, table

__all__ = [
    "bars",
    "beeswarm",
    "coverage",
    "dependence",
    "faithfulness",
    "graph",
    "highlight",
    "joint_effect",
    "orders",
    "own_effect",
    "partners",
    "recurring",
    "scorecard",
    "shares",
    "sparsity",
    "surrogate",
    "table",
    "track",
    "waterfall",
]

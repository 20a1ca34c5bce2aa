"""Plots in matplotlib. Each draws on `ax`, or on a new figure, and returns the axes."""

from harsanyi.plot._curves import faithfulness, orders, sparsity
from harsanyi.plot._effects import bars, waterfall
from harsanyi.plot._graph import graph
from harsanyi.plot._input import highlight
from harsanyi.plot._runs import coverage, dependence, recurring
from harsanyi.plot._surrogate import surrogate

__all__ = [
    "bars",
    "coverage",
    "dependence",
    "faithfulness",
    "graph",
    "highlight",
    "orders",
    "recurring",
    "sparsity",
    "surrogate",
    "waterfall",
]

"""The And-Or graph of a few concepts."""

from harsanyi._solve.graph.graph import AndOrGraph, and_or_graph

__all__ = ["AndOrGraph", "and_or_graph"]

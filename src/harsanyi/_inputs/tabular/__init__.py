"""The game of a model on one row of a table."""

from harsanyi._inputs.tabular.game import tabular

__all__ = ["tabular"]

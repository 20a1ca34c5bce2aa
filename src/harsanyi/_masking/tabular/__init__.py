"""The game of a model on one row of a table."""

from harsanyi._masking.tabular.game import tabular

__all__ = ["tabular"]

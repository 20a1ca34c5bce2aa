"""The experiments of the two papers, as `harsanyi reproduce` runs them."""

from ._reproduce import EXPERIMENTS, reproduce, tables

__all__ = ["EXPERIMENTS", "reproduce", "tables"]

"""The experiments of the two papers, as `harsanyi reproduce` runs them."""

from harsanyi.papers._reproduce import EXPERIMENTS, reproduce, tables

__all__ = ["EXPERIMENTS", "reproduce", "tables"]

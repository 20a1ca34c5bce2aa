"""The experiments of the two papers, as `harsanyi reproduce` runs them."""

from ._catalogue import EXPERIMENTS
from ._reproduce import reproduce, tables

__all__ = ["EXPERIMENTS", "reproduce", "tables"]

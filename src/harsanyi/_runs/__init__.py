"""Whole data sets: explaining many inputs into a folder, and reading that folder."""

from harsanyi._runs.many import explain_many
from harsanyi._runs.review import review
from harsanyi._runs.run import Run, open_run, store_of

__all__ = ["Run", "explain_many", "open_run", "review", "store_of"]

"""Tables and models, read from the files that people have. The command line reads through this."""

from harsanyi.files._models import load_model, model_categories, model_columns
from harsanyi.files._table import columns_called, read_table

__all__ = ["columns_called", "load_model", "model_categories", "model_columns", "read_table"]

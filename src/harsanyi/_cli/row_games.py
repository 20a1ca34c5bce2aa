"""Moved to `model_options`."""

from harsanyi._cli.model_options import ModelRequest, as_polars, model_class

model_and_table = ModelRequest.load

__all__ = ["as_polars", "model_and_table", "model_class"]

"""Moved to `explain` and `model_options`."""

from contextlib import nullcontext as plain_errors

from harsanyi._cli.model_options import media_model

__all__ = ["media_model", "plain_errors"]

"""Moved to `model_game`."""

from harsanyi._masking.model_game import first_call

__all__ = ["first_call"]

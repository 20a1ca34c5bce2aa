"""Moved to `maskers`."""

from harsanyi._masking.maskers import Shift, shift_of

__all__ = ["Shift", "shift_of"]

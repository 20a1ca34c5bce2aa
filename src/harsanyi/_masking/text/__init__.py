"""Games over the words of a text."""

from harsanyi._masking.text.game import text

__all__ = ["text"]

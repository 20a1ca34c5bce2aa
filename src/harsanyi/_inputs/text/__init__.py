"""Games over the words of a text."""

from harsanyi._inputs.text.game import text

__all__ = ["text"]

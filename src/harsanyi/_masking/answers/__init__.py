"""Games over the sources of a language model's answer."""

from harsanyi._masking.answers.game import answer

__all__ = ["answer"]

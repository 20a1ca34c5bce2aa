"""Games over the patches or segments of an image."""

from harsanyi._inputs.image.game import image

__all__ = ["image"]

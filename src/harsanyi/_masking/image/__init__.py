"""Games over the patches or segments of an image."""

from harsanyi._masking.image.game import image

__all__ = ["image"]

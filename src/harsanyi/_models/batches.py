"""Chooses how many inputs of each kind go through a model at once.

A size follows from shapes alone, never from free memory or timings, since float32 results can
depend on it. A change to any number here moves users' results in their last digits.
"""

import math
from typing import TYPE_CHECKING, Any

from harsanyi._models.models import Model

if TYPE_CHECKING:
    from harsanyi._models.libraries.torch import TorchModel

SHARING = 256  # masks of a text, where they share prefixes

_GPU = 16  # a GPU takes so many times what a CPU does
_GPU_TEXT = 32  # and of text, so many
_ELEMENTS = 1 << 22  # in one batch of inputs
_FOLDED = 16384  # masks, over which the cost of folding a first layer is spread
_CHARACTERS = 1 << 14  # in one batch of strings
_TOKEN_FEATURES = 1 << 19  # tokens times embedding width
_LOGITS = 1 << 24  # of a language model, held at once
_PIXELS = 1 << 20  # elements in one batch of images
_IMAGE_FEATURES = 1 << 21  # elements in the first convolution's output
_LEAST_IMAGES = 4


def fitting(budget: int, each: int, least: int = 1) -> int:
    """Find the largest power of two of inputs, of size `each`, that fit in `budget`."""
    if each > budget:
        return least
    return max(1 << (budget // each).bit_length() - 1, least)


def of_inputs(limit: int, shape: tuple[int, ...], *, on_cpu: bool = True) -> int:
    """Count the inputs of this shape that fit in memory, up to `limit`."""
    return min(limit, fitting(_ELEMENTS if on_cpu else _GPU * _ELEMENTS, math.prod(shape)))


def of_folded(shape: tuple[int, ...], *, draws: bool) -> int:
    """Count the masks for a folded first layer, which builds no input unless a hook comes later."""
    return min(_FOLDED // 4 if draws else _FOLDED, fitting(4 * _ELEMENTS, math.prod(shape)))


def of_strings(model: Model, characters: int) -> int:
    return min(model.batch, fitting(_CHARACTERS, characters, least=8))


def of_tokens(model: "TorchModel", length: int, keep: int = 0) -> int:
    """Count texts of `length` tokens, of which the last `keep` get logits over the vocabulary."""
    parts = list(model.module.modules())
    width = max(64, *(getattr(part, "embedding_dim", 0) for part in parts))
    vocabulary = max(getattr(part, "num_embeddings", 1) for part in parts)
    budget = _TOKEN_FEATURES if model.on_cpu else _GPU_TEXT * _TOKEN_FEATURES
    texts = min(model.batch, fitting(budget, length * width))
    return min(texts, of_logits(model, max(keep * vocabulary, 1)))


def of_logits(model: "TorchModel", each: int) -> int:
    """Count inputs to a language model's output layer, which give `each` logits."""
    return fitting(_LOGITS if model.on_cpu else _GPU_TEXT * _LOGITS, each)


def of_arrays(model: Any, shape: tuple[int, ...], size: tuple[int, ...]) -> int:
    """Count inputs of this `shape`. `size` has the lengths that a convolution slides along."""
    limit: int = model.batch
    batch = fitting(_PIXELS, math.prod(shape), _LEAST_IMAGES)
    if not hasattr(model, "module"):
        return min(limit, batch)
    batch = min(batch, fitting(_IMAGE_FEATURES, _first_features(model, size), _LEAST_IMAGES))
    return min(limit, batch if model.on_cpu else _GPU * batch)


def of_gradients(forward: int, *, costly: bool, draws: int) -> int:
    """Take a part of the `forward` batch, since a backward pass keeps every draw's activations."""
    share = 8 if costly else 2
    return max(1, forward // share // math.ceil(draws / 8))


def _first_features(model: "TorchModel", size: tuple[int, ...]) -> int:
    """Count the elements in the first convolution's output for one image, or 1 without any."""
    from torch import nn

    for part in model.module.modules():
        if isinstance(part, nn.Conv2d):
            return max(part.out_channels * math.prod(size) // math.prod(part.stride), 1)
    return 1

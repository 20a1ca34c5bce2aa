"""How many inputs go through a model at once. Every such choice is made here.

A size follows from shapes alone, never from free memory or timings, since float32 results can
depend on it. A change to any number here moves users' results in their last digits.
"""

import math
from typing import TYPE_CHECKING, Any

from harsanyi._masking.maskers import Masker

if TYPE_CHECKING:
    from harsanyi._models.libraries.torch import TorchModel
    from harsanyi._models.models import Model

ROWS = 16384  # the most a call, for a model that is no network
NETWORK_ROWS = 4096  # and for a network on a CPU
GATHERED = 4  # batches of narrow rows are built and scored as one, since each has a fixed cost
NARROW_ROWS = 2048  # of them go through a network at once, so that its layers stay in the cache
SHARING = 256  # masks of a text, where they share prefixes

_GPU = 16  # a GPU takes so many times what a CPU does
_GPU_TEXT = 32  # and of text, so many
_ELEMENTS = 1 << 22  # in one batch of inputs
_NARROW = 32  # elements of a row that counts as narrow
_FOLDED = 16384  # masks, over which the cost of folding a first layer is spread
_CHARACTERS = 1 << 14  # in one batch of strings
_TOKEN_FEATURES = 1 << 19  # tokens times embedding width
_LOGITS = 1 << 24  # of a language model, held at once
_PIXELS = 1 << 20  # elements in one batch of images
_IMAGE_FEATURES = 1 << 21  # elements in the first convolution's output
_LEAST_IMAGES = 4


def fitting(budget: int, each: int, least: int = 1) -> int:
    """The largest power of two of inputs, of size `each`, that fit in `budget`."""
    if each > budget:
        return least
    return max(1 << (budget // each).bit_length() - 1, least)


def network_limit(*, on_cpu: bool) -> int:
    """The most rows that a network gets in one call."""
    return NETWORK_ROWS if on_cpu else _GPU * NETWORK_ROWS


def of_inputs(limit: int, masker: Masker, *, on_cpu: bool = True) -> int:
    """As many of the masker's inputs as fit in memory, up to `limit`."""
    budget = _ELEMENTS if on_cpu else _GPU * _ELEMENTS
    return min(limit, fitting(budget, math.prod(masker.input_shape)))


def is_narrow(masker: Masker) -> bool:
    """Whether the inputs are rows so short that `GATHERED` batches are built as one."""
    return len(masker.input_shape) == 1 and masker.input_shape[0] <= _NARROW


def of_folded(masker: Masker, *, draws: bool) -> int:
    """For a folded first layer, which builds no input unless a hook comes later."""
    masks = _FOLDED // 4 if draws else _FOLDED
    return min(masks, fitting(4 * _ELEMENTS, math.prod(masker.input_shape)))


def of_strings(model: "Model", characters: int) -> int:
    return min(model.batch, fitting(_CHARACTERS, characters, least=8))


def of_tokens(model: "TorchModel", length: int, keep: int = 0) -> int:
    """Texts of `length` tokens, of which the last `keep` get logits over the vocabulary."""
    parts = list(model.module.modules())
    width = max(64, *(getattr(part, "embedding_dim", 0) for part in parts))
    vocabulary = max(getattr(part, "num_embeddings", 1) for part in parts)
    budget = _TOKEN_FEATURES if model.on_cpu else _GPU_TEXT * _TOKEN_FEATURES
    texts = min(model.batch, fitting(budget, length * width))
    return min(texts, of_logits(model, max(keep * vocabulary, 1)))


def of_logits(model: "TorchModel", each: int) -> int:
    """Inputs to a language model's output layer, which give `each` logits."""
    return fitting(_LOGITS if model.on_cpu else _GPU_TEXT * _LOGITS, each)


def of_arrays(model: Any, shape: tuple[int, ...], size: tuple[int, ...]) -> int:
    """`shape` is that of one input, and `size` the lengths that a convolution slides along."""
    limit: int = model.batch
    batch = fitting(_PIXELS, math.prod(shape), _LEAST_IMAGES)
    if not hasattr(model, "module"):
        return min(limit, batch)
    batch = min(batch, fitting(_IMAGE_FEATURES, _first_features(model, size), _LEAST_IMAGES))
    return min(limit, batch if model.on_cpu else _GPU * batch)


def of_gradients(forward: int, *, costly: bool, draws: int) -> int:
    """A part of the `forward` batch, since a backward pass keeps every draw's activations."""
    share = 8 if costly else 2
    return max(1, forward // share // math.ceil(draws / 8))


def _first_features(model: "TorchModel", size: tuple[int, ...]) -> int:
    """The elements in the first convolution's output for one image, or 1 if there is none."""
    from torch import nn

    for part in model.module.modules():
        if isinstance(part, nn.Conv2d):
            return max(part.out_channels * math.prod(size) // math.prod(part.stride), 1)
    return 1

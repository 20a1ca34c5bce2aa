"""How many images go through a model at once."""

import math

from harsanyi._inputs.media import batch_size
from harsanyi._inputs.models import Model

_INPUTS = 1 << 20  # elements in one batch on a CPU
_ACTIVATIONS = 1 << 21  # elements in the first convolution's output
_LEAST = 4  # images


def batch_for(model: Model, shape: tuple[int, ...], size: tuple[int, int]) -> int:
    """`shape` is that of one input, and `size` its height and width."""
    batch = batch_size(_INPUTS, math.prod(shape), _LEAST)
    if not hasattr(model, "module"):
        return min(batch, model.batch)
    from torch import nn

    first = next((part for part in model.module.modules() if isinstance(part, nn.Conv2d)), None)
    if first is not None:
        features = first.out_channels * math.prod(size) // math.prod(first.stride)
        batch = min(batch, batch_size(_ACTIVATIONS, max(features, 1), _LEAST))
    return min(batch * (1 if str(getattr(model, "device", "")) == "cpu" else 16), model.batch)

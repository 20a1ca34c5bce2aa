"""From a network's outputs to probabilities and losses."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional

__all__ = ["gaussian_loss", "in_mode", "log_probabilities"]


@contextmanager
def in_mode(model: nn.Module, *, training: bool) -> Iterator[None]:
    """Set training or eval mode, then give every layer its own mode back."""
    modes = [(layer, layer.training) for layer in model.modules()]
    model.train(training)
    try:
        yield
    finally:
        for layer, mode in modes:
            layer.training = mode


def log_probabilities(logits: Tensor) -> Tensor:
    """ln p, as (rows, classes). A single logit z stands for the two logits (0, z)."""
    logits = logits.reshape(len(logits), -1)
    if logits.shape[1] == 1:
        logits = functional.pad(logits, (1, 0))
    return logits.log_softmax(1)


def gaussian_loss(residuals: Tensor, log_noise: Tensor) -> Tensor:
    """The mean over rows of -ln N(residual; 0, noise^2), summed over outputs."""
    terms = (residuals * torch.exp(-log_noise)).square() / 2 + log_noise + math.log(math.tau) / 2
    return terms.sum() / len(residuals)

"""Independent random streams from one seed."""

from __future__ import annotations

import numpy as np
import torch

from harsanyi._core.checks import whole_number

__all__ = ["derive", "generator"]


def derive(seed: int, *stream: int) -> int:
    """The seed of an independent stream."""
    sequence = np.random.SeedSequence(whole_number("seed", seed, 0), spawn_key=stream)
    return int(sequence.generate_state(1)[0])


def generator(seed: int, *stream: int, device: torch.device | str = "cpu") -> torch.Generator:
    """A torch generator for an independent stream."""
    return torch.Generator(device).manual_seed(derive(seed, *stream))

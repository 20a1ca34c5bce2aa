"""Independent random streams from one seed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from harsanyi._core.checks import whole_number

__all__ = ["derive", "generator", "private_random_state"]


def derive(seed: int, *stream: int) -> int:
    """The seed of an independent stream."""
    sequence = np.random.SeedSequence(whole_number("seed", seed, 0), spawn_key=stream)
    return int(sequence.generate_state(1)[0])


def generator(seed: int, *stream: int, device: torch.device | str = "cpu") -> torch.Generator:
    """A torch generator for an independent stream."""
    return torch.Generator(device).manual_seed(derive(seed, *stream))


@contextmanager
def private_random_state(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed what takes no generator (dropout, initialisers, loaders), then restore torch's state."""
    gpus = [device.index or 0] if device is not None and device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus, device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield

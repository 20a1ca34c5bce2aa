"""Checks of scalar options, and seeds."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real

import numpy as np
import torch

__all__ = ["count", "derive", "generator", "positive", "private_random_state"]


def count(name: str, value: object, *, least: int = 1) -> int:
    """Return `value` if it is an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, got {value!r}.")
    return int(value)


def positive(name: str, value: object, *, or_zero: bool = False) -> float:
    """Return `value` if it is a finite number above zero."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not math.isfinite(number) or number < 0 or (number == 0 and not or_zero):
        bound = "of at least 0" if or_zero else "above 0"
        raise ValueError(f"{name} must be a finite number {bound}, got {value!r}.")
    return number


def derive(seed: int, *stream: int) -> int:
    """The seed of an independent stream."""
    sequence = np.random.SeedSequence(count("seed", seed, least=0), spawn_key=stream)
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

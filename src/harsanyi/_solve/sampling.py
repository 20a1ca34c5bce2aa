"""Random masks of several kinds, and the sequence of them that a seed gives an estimate."""

from collections.abc import Iterator

import numpy as np

from harsanyi._core.lattice import Array, Masks

NEARLY_FULL = 3  # a nearly full mask removes at most this many variables
_ROUND = (14, 1, 1)  # uniform, nearly full and any-size masks in every sixteen
_ROUNDS = 64  # drawn at a time


def uniform(rng: np.random.Generator, count: int, n: int) -> Masks:
    """Draw masks that keep each variable with probability one half."""
    return rng.random((count, n)) < 0.5


def nearly_full(rng: np.random.Generator, count: int, n: int) -> Masks:
    """Draw masks that remove one, two or three variables, each number as likely as the others."""
    return of_sizes(rng, n - rng.integers(1, NEARLY_FULL + 1, count), n)


def any_size(rng: np.random.Generator, count: int, n: int) -> Masks:
    """Draw masks of which every size is equally likely, as in the Shapley value."""
    return of_sizes(rng, rng.integers(1, n, count), n)


def is_nearly_full(masks: Masks) -> Masks:
    removed = np.count_nonzero(~masks, axis=1)
    return np.asarray((removed > 0) & (removed <= NEARLY_FULL))


def new_masks(known: Masks, count: int, seed: int) -> tuple[Masks, Masks]:
    """Return the next `count` masks that are not `known`, and which of them are uniform draws.

    A seed fixes one endless sequence, which starts with the empty and the full mask. So a budget
    spent in two steps measures the same masks as one spent at once.
    """
    seen = {row.tobytes() for row in np.packbits(known, axis=1)}
    masks, is_uniform = np.empty((count, known.shape[1]), bool), np.empty(count, bool)
    sequence, filled = _sequence(known.shape[1], seed), 0
    while filled < count:
        mask, drawn_uniformly = next(sequence)
        if (key := np.packbits(mask).tobytes()) not in seen:
            seen.add(key)
            masks[filled], is_uniform[filled] = mask, drawn_uniformly
            filled += 1
    return masks, is_uniform


def _sequence(n: int, seed: int) -> Iterator[tuple[Masks, bool]]:
    yield np.zeros(n, bool), False
    yield np.ones(n, bool), False
    generators = [np.random.default_rng([seed, stream]) for stream in range(len(_ROUND))]
    while True:
        parts = [
            draw(rng, _ROUNDS * share, n).reshape(_ROUNDS, share, n)
            for draw, rng, share in zip(
                (uniform, nearly_full, any_size), generators, _ROUND, strict=True
            )
        ]
        for place, mask in enumerate(np.concatenate(parts, axis=1).reshape(-1, n)):
            yield mask, place % sum(_ROUND) < _ROUND[0]


def of_sizes(rng: np.random.Generator, sizes: Array, n: int) -> Masks:
    """Draw a mask that keeps so many variables, for each of `sizes`."""
    return rng.permuted(np.arange(n) < sizes[:, None], axis=1)

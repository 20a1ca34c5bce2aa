"""Tables over all subsets of n variables. Entry i belongs to the set of the bits of i.

The transforms work in place along the last axis, in n passes, and return their argument.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Masks = NDArray[np.bool_]
Array = NDArray[Any]
Positions = tuple[int, ...]


def moebius(table: Floats) -> Floats:
    """Turn values into dividends: I(S) = sum over T ⊆ S of (-1)^(|S| - |T|) v(T)."""
    return _sweep(table, np.subtract, into=1)


def subset_sums(table: Floats) -> Floats:
    """Turn dividends into values: v(T) = sum over S ⊆ T of I(S)."""
    return _sweep(table, np.add, into=1)


def moebius_transposed(table: Floats) -> Floats:
    """Compute c(T) = sum over S ⊇ T of (-1)^(|S| - |T|) a(S)."""
    return _sweep(table, np.subtract, into=0)


def superset_sums(table: Floats) -> Floats:
    """Compute c(T) = sum over S ⊇ T of a(S)."""
    return _sweep(table, np.add, into=0)


def _sweep(table: Floats, combine: np.ufunc, into: int) -> Floats:
    if not table.flags.c_contiguous:
        raise ValueError("an in-place transform needs a contiguous table")
    for bit in range(width(table)):
        pairs = table.reshape(-1, 2, 1 << bit)
        target, source = pairs[:, into], pairs[:, 1 - into]
        # NumPy is slow on runs of a few elements, so low bits loop along the long axis.
        combine(target, source, out=target, order="F" if bit < 3 else "C")
    return table


def width(table: Array) -> int:
    """Count the variables of a table."""
    return int(table.shape[-1]).bit_length() - 1


def orders(n: int) -> NDArray[np.uint8]:
    """Return |S| for every entry of a table."""
    sizes = np.zeros(1 << n, np.uint8)
    for bit in range(n):
        np.add(sizes[: 1 << bit], 1, out=sizes[1 << bit : 2 << bit])
    return sizes


def mean_by_order(table: Array, where: Masks | None = None) -> Floats:
    """Average the entries of each order from 1 to n; NaN where `where` leaves none."""
    n = width(table)
    sizes = orders(n)
    if where is not None:
        sizes, table = sizes[where], table[where]
    with np.errstate(invalid="ignore"):
        means = np.bincount(sizes, table, n + 1) / np.bincount(sizes, minlength=n + 1)
    return means[1:]


def to_code(positions: Iterable[int]) -> int:
    """Return the table index of a set."""
    return sum(1 << position for position in positions)


def to_positions(code: int) -> Positions:
    """Return the set at a table index."""
    rest, positions = int(code), []
    while rest:
        positions.append((rest & -rest).bit_length() - 1)
        rest &= rest - 1
    return tuple(positions)


def to_codes(masks: Masks) -> NDArray[np.int64]:
    """Return the table index of each mask."""
    return np.asarray(masks @ (1 << np.arange(masks.shape[-1], dtype=np.int64)))


def mask_range(start: int, stop: int, n: int) -> Masks:
    """Return the masks at table indices start to stop."""
    count = stop - start
    if count & (count - 1) or start % count or count > 1 << 14:
        return _unpacked(start, stop, n)
    # Aligned blocks share their low bits, and each has one value of the high ones.
    block = _first_block(count, n).copy()
    block[:, list(to_positions(start))] = True
    return block


def widened(masks: Masks, positions: Positions, n: int, others: bool) -> Masks:
    """Turn masks of some of n variables into masks of all."""
    wide = np.full((len(masks), n), others)
    wide[:, positions] = masks
    return wide


@lru_cache(maxsize=8)
def _first_block(count: int, n: int) -> Masks:
    return _unpacked(0, count, n)


def _unpacked(start: int, stop: int, n: int) -> Masks:
    octets = np.arange(start, stop, dtype="<u4").view(np.uint8)
    bits = np.unpackbits(octets, bitorder="little").reshape(-1, 32)
    return np.ascontiguousarray(bits[:, :n]).view(np.bool_)


def largest(scores: Floats, count: int) -> NDArray[np.intp]:
    """Return the indices of the `count` largest scores, largest first, with ties in index order."""
    if count <= 0:
        return np.zeros(0, np.intp)
    chosen = np.arange(len(scores))
    if count < len(scores):
        cut = np.partition(scores, -count)[-count]
        above = np.flatnonzero(scores > cut)
        chosen = np.concatenate([above, np.flatnonzero(scores == cut)[: count - len(above)]])
    return chosen[np.argsort(-scores[chosen], kind="stable")]

"""The inner loop of `walk`, compiled. In NumPy it takes six times as long.

This module alone imports numba, and is loaded only for trees with long paths.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from harsanyi._core.cubes import Bits
from harsanyi._core.lattice import Array, Floats

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio


def _compiled(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(cache=True, nogil=True)(function)
    except RuntimeError:  # there is no folder in which to keep the compiled code
        return numba.njit(nogil=True)(function)


@_compiled
def walk(
    nodes: Array,
    value: Floats,
    roots: Array,
    turns: Array,
    everyone: Array,
    lefts: Array,
    keys: Bits,
    weights: Floats,
) -> int:
    """Fill `keys` (present words, then absent) and `weights`. Stops once they are full."""
    width, count = keys.shape[1], 0
    places = np.full(2 * len(keys), -1, np.int32)
    # Two branches wait for each background row at most, and one for each variable.
    waiting = np.zeros((2 * 64 + 64 * width, width + 2), np.uint64)  # a key, a node and rows
    key = np.zeros(width, np.uint64)
    for root in roots:
        for word in range(len(everyone)):
            waiting[0, :width], waiting[0, width], waiting[0, width + 1] = 0, root, everyone[word]
            top = 1
            while top:
                top -= 1
                for i in range(width):
                    key[i] = waiting[top, i]
                node, rows = np.int64(waiting[top, width]), waiting[top, width + 1]
                while nodes[node, 0] >= 0:
                    split, variable = nodes[node, 2], nodes[node, 3]
                    at, bit = variable >> 6, np.uint64(1) << np.uint64(variable & 63)
                    side = np.int64(turns[split])
                    parting = rows & (~lefts[word, split] if side else lefts[word, split])
                    if parting and not key[at] & bit:
                        _wait(waiting, top, key, nodes[node, 1 - side], parting)
                        waiting[top, width // 2 + at] |= bit
                        top += 1
                        if not key[width // 2 + at] & bit:
                            _wait(waiting, top, key, nodes[node, side], parting)
                            waiting[top, at] |= bit
                            top += 1
                        rows ^= parting
                        if not rows:
                            break
                    node = nodes[node, side]
                if rows and value[node]:
                    count = _add(keys, weights, places, count, key, value[node] * _size(rows))
                    if count == len(keys):
                        return len(keys)
    return count


@_compiled
def _wait(waiting: Array, top: int, key: Array, node: int, rows: Any) -> None:
    for i in range(len(key)):
        waiting[top, i] = key[i]
    waiting[top, len(key)], waiting[top, len(key) + 1] = node, rows


@_compiled
def _size(rows: Any) -> int:
    count = 0
    while rows:
        rows &= rows - np.uint64(1)
        count += 1
    return count


@_compiled
def _add(keys: Bits, weights: Floats, places: Array, count: int, key: Array, weight: float) -> int:
    """Add a weight to its cube, found through the hash table `places`. Returns the new count."""
    code = np.uint64(0)
    for word in key:
        code = (code ^ code >> np.uint64(29) ^ word) * _MIXER
    slot = np.int64(code >> np.uint64(36)) & (len(places) - 1)
    while places[slot] >= 0:
        place, same = places[slot], True
        for i in range(len(key)):
            same &= keys[place, i] == key[i]
        if same:
            weights[place] += weight
            return count
        slot = (slot + 1) & (len(places) - 1)
    for i in range(len(key)):
        keys[count, i] = key[i]
    places[slot], weights[count] = count, weight
    return count + 1

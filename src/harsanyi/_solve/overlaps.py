"""Means over uniform masks of games that are sums of cubes, in closed form or on a sample.

Two cubes that agree on their common variables hold together on a share 2^-k of the masks, where
k is the number of variables that either names. Two that disagree never hold together.
"""

from collections.abc import Iterator

import numpy as np

from harsanyi._core import cubes, lattice
from harsanyi._core.cubes import Bits, Cubes
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._solve.candidates import halves

_BLOCK = 1 << 19  # entries of a temporary matrix
_NEVER = 1 << 12  # a power of a half that is 0


def masses(game: Cubes) -> Floats:
    """What each cube adds to the game's mean."""
    return game.weights * halves(cubes.sizes(game.present | game.absent))


def products(probes: Cubes, game: Cubes) -> Floats:
    """For each probe, the mean of the game times the probe's indicator."""
    means = np.zeros(len(probes.weights))
    for part, shares in _overlaps(probes, game):
        means += shares @ part.weights
    return means


def slopes(probes: Cubes, game: Cubes) -> Floats:
    """(probes, n): the same means with a factor of 1 where a variable is present, and else -1.

    They hold for the variables that a probe does not name.
    """
    means = np.zeros((len(probes.weights), game.n))
    for part, shares in _overlaps(probes, game):
        means += shares @ (part.weights[:, None] * _signs(part))
    return means


def values(game: Cubes, masks: Masks) -> Floats:
    """`game.values(masks)` for many cubes and some thousand masks."""
    by_octet = np.zeros((8 * -(-len(masks) // 64), 256))  # by place in a row, and by value
    for part, octets in _holding(game, masks):
        hits = np.flatnonzero(octets != 0)
        rows, places = np.divmod(hits, len(by_octet))
        counts = np.bincount(256 * places + octets.ravel()[hits], part.weights[rows], by_octet.size)
        by_octet += counts.reshape(by_octet.shape)
    return np.asarray(by_octet @ lattice.mask_range(0, 256, 8)).ravel()[: len(masks)]


def sums(probes: Cubes, masks: Masks, numbers: Floats) -> Floats:
    """For each probe, the sum of the numbers of the masks on which it holds."""
    padded = np.pad(numbers, (0, -len(numbers) % 64)).reshape(-1, 8)
    by_octet = padded @ lattice.mask_range(0, 256, 8).T
    places = 256 * np.arange(len(by_octet))
    parts = [by_octet.take(places + octets).sum(axis=1) for _, octets in _holding(probes, masks)]
    return np.concatenate([np.zeros(0), *parts])


def indicators(probes: Cubes, masks: Masks) -> Array:
    """(probes, masks): 1 where a probe holds, and else 0."""
    parts = [cubes.unpack(octets, len(masks)) for _, octets in _holding(probes, masks)]
    return np.vstack([np.zeros((0, len(masks))), *parts], dtype=np.float32)


def _holding(game: Cubes, masks: Masks) -> Iterator[tuple[Cubes, Array]]:
    """The game in parts, each with a row of bits for each cube: the masks on which it holds."""
    by_variable = np.ascontiguousarray(masks.T)
    present, absent = cubes.pack(by_variable), cubes.pack(~by_variable)
    for part in _parts(game, _BLOCK // present.shape[1] // 2):
        holds = np.full((len(part.weights), present.shape[1]), ~np.uint64(0))
        for sets, side in ((part.present, present), (part.absent, absent)):
            for rows, variables in _members(sets):
                holds[rows] &= side[variables]
        yield part, holds.view(np.uint8)


def _members(sets: Bits) -> Iterator[tuple[Array, Array]]:
    """Rows, each with one of its variables, until all variables of all rows have come."""
    for word, column in enumerate(sets.T):
        rows = np.flatnonzero(column)
        rest = column[rows]
        while len(rows):
            lowest = rest & -rest
            yield rows, 64 * word + np.bitwise_count(lowest - 1).astype(np.intp)
            rest ^= lowest
            rows, rest = rows[rest > 0], rest[rest > 0]


def _parts(game: Cubes, step: int) -> Iterator[Cubes]:
    for start in range(0, len(game.weights), step):
        rows = slice(start, start + step)
        yield Cubes(game.n, game.present[rows], game.absent[rows], game.weights[rows])


def _signs(game: Cubes) -> Array:
    """(cubes, n): 1 for a present variable, -1 for an absent one."""
    return cubes.unpack(game.present, game.n).astype(np.int8) - cubes.unpack(game.absent, game.n)


def _overlaps(probes: Cubes, game: Cubes) -> Iterator[tuple[Cubes, Floats]]:
    """The game in parts, each with the share of masks on which a probe and a cube both hold.

    Each variable of a probe halves the cube's share, unless the cube already agrees on it or
    rules it out. So the powers of a half are one sparse matrix product.
    """
    from scipy.sparse import csr_array

    sides = np.hstack([cubes.unpack(probes.present, game.n), cubes.unpack(probes.absent, game.n)])
    named = np.flatnonzero(sides.any(axis=0))
    asked = csr_array(sides[:, named].astype(np.int32))
    sign_asked = np.where(named < game.n, 1, -1).astype(np.int8)[:, None]
    power = np.array([1, 0, _NEVER], np.int32)  # by the product of the signs: 0, 1, -1
    for part in _parts(game, max(1, _BLOCK // max(len(sides), game.n))):
        agreement = _signs(part).T[named % game.n] * sign_asked
        powers = asked @ power.take(agreement) + cubes.sizes(part.present | part.absent)
        yield part, halves(powers)

"""Means over uniform masks of games that are sums of cubes, in closed form.

Two cubes that agree on their common variables hold together on a share 2^-k of the masks, where
k is the number of variables that either names. Two that disagree never hold together.
"""

from collections.abc import Iterator

import numpy as np

from harsanyi._core import cubes, lattice
from harsanyi._core.cubes import Bits, Cubes
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._methods.candidates import halves

_BLOCK = 1 << 19  # entries of a temporary matrix
_NEVER = 1 << 12  # a power of a half that is 0


def all_alike(n: int, sets: Bits, absent: bool) -> Cubes:
    """For each set, the cube of weight 1 in which all its variables are present, or all absent."""
    sides = (np.zeros_like(sets), sets) if absent else (sets, np.zeros_like(sets))
    return Cubes(n, *sides, np.ones(len(sets)))


def masses(game: Cubes) -> Floats:
    """What each cube adds to the game's mean."""
    return game.weights * halves(cubes.sizes(game.present | game.absent))


def products(probes: Cubes, game: Cubes) -> Floats:
    """For each probe, the mean of the game times the probe's indicator."""
    sums = np.zeros(len(probes.weights))
    for part, shares in _overlaps(probes, game):
        sums += shares @ part.weights
    return sums


def slopes(probes: Cubes, game: Cubes) -> Floats:
    """(probes, n): the same means with a factor of 1 where a variable is present, and else -1.

    They hold for the variables that a probe does not name.
    """
    sums = np.zeros((len(probes.weights), game.n))
    for part, shares in _overlaps(probes, game):
        sums += shares @ (part.weights[:, None] * _signs(part))
    return sums


def thinned(game: Cubes, count: int, rng: np.random.Generator) -> Cubes:
    """About `count` cubes whose game is this one in expectation.

    A cube stays with a chance in proportion to its mass, so the heavy ones stay as they are. Added
    cubes of no or one variable restore the game's mean and each variable's mean effect.
    """
    mass = np.abs(masses(game))
    chances = np.minimum(mass * count / (mass.sum() or 1), 1)
    for _ in range(4):  # hand the chances that were cut off at 1 to the lighter cubes
        chances = np.minimum(chances * count / (chances.sum() or 1), 1)
    kept = rng.random(len(mass)) < chances
    few = Cubes(game.n, game.present[kept], game.absent[kept], game.weights[kept] / chances[kept])
    everywhere = all_alike(game.n, cubes.pack_sets([()], game.n), absent=False)
    singles = 2 * (slopes(everywhere, game) - slopes(everywhere, few))[0]
    constant = masses(game).sum() - masses(few).sum() - singles.sum() / 2
    sets = cubes.pack_sets([(), *((j,) for j in range(game.n))], game.n)
    missed = Cubes(game.n, sets, np.zeros_like(sets), np.append(constant, singles))
    return Cubes.joined([few, missed])


def values(game: Cubes, masks: Masks) -> Floats:
    """`game.values(masks)` for many cubes and some thousand masks, 64 masks to a word."""
    by_variable = np.ascontiguousarray(masks.T)
    present, absent = cubes.pack(by_variable), cubes.pack(~by_variable)
    sums = np.zeros((8 * present.shape[1], 256))  # by byte of a row of masks, and by its value
    for part in _parts(game, _BLOCK // len(sums) * 4):
        holds = np.full((len(part.weights), present.shape[1]), ~np.uint64(0))
        for sets, side in ((part.present, present), (part.absent, absent)):
            for rows, variables in _members(sets):
                holds[rows] &= side[variables]
        octets = holds.view(np.uint8).ravel()
        hits = np.flatnonzero(octets != 0)
        rows, places = np.divmod(hits, len(sums))
        counts = np.bincount(256 * places + octets[hits], part.weights[rows], sums.size)
        sums += counts.reshape(sums.shape)
    return np.asarray(sums @ lattice.mask_range(0, 256, 8)).ravel()[: len(masks)]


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

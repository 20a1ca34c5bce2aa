"""Sets of any width as rows of bits, and games that are sums of cubes.

A cube counts when all variables of one set are present and all of another are absent. An AND
concept is a cube, and so is a tree's leaf seen from one background row. An OR is one minus a cube.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harsanyi._core.lattice import Array, Floats, Masks, Positions, mask_range

Bits = NDArray[np.uint64]  # (sets, words): variable j is bit j % 64 of word j // 64
_BLOCK = 1 << 17  # entries of a temporary matrix, which then stays in the cache
_MASKS = 4096  # evaluated at a time
_OCTETS = mask_range(0, 256, 8).astype(np.float64)  # the bits of each byte


def pack(masks: Masks) -> Bits:
    octets = np.zeros((len(masks), 8 * -(-masks.shape[1] // 64)), np.uint8)
    octets[:, : -(-masks.shape[1] // 8)] = np.packbits(masks, axis=1, bitorder="little")
    return octets.view("<u8")


def unpack(bits: Bits, n: int) -> Masks:
    octets = np.ascontiguousarray(bits).view(np.uint8)
    return np.unpackbits(octets, axis=1, count=n, bitorder="little").view(np.bool_)


def pack_sets(sets: Iterable[Positions], n: int) -> Bits:
    width = 8 * -(-n // 64)
    rows = (sum(1 << int(j) for j in members).to_bytes(width, "little") for members in sets)
    return np.frombuffer(b"".join(rows), "<u8").reshape(-1, width // 8)


def singles(n: int) -> Bits:
    """Return each variable as a set of its own."""
    variables, bits = np.arange(n), np.zeros((n, -(-n // 64)), np.uint64)
    bits[variables, variables // 64] = np.uint64(1) << (variables % 64).astype(np.uint64)
    return bits


def incidence(bits: Bits, n: int) -> Any:
    """Return a sparse matrix (sets, n), with 1 where a set holds a variable."""
    from scipy.sparse import csr_array

    octets = np.ascontiguousarray(bits).view(np.uint8)
    rows, columns = np.nonzero(octets)
    filled, offsets = np.nonzero(mask_range(0, 256, 8).take(octets[rows, columns], axis=0))
    ends = np.append(0, np.cumsum(sizes(bits)))
    return csr_array((np.ones(len(filled)), 8 * columns[filled] + offsets, ends), (len(bits), n))


def sizes(bits: Bits) -> Array:
    """Count the variables of each set."""
    counts = np.bitwise_count(bits)
    total = counts[..., 0].astype(np.int64)
    for word in range(1, counts.shape[-1]):  # NumPy is slow to sum along so short an axis
        total += counts[..., word]
    return total


def lowest(bits: Bits) -> Bits:
    """Return the first variable of each set, alone."""
    is_first = np.cumsum(bits != 0, axis=1) == 1
    return np.where(is_first, bits & -bits, 0)


def distinct(bits: Bits) -> tuple[Bits, Array]:
    """Return the distinct rows in rising order, and each row's place among them."""
    order = np.lexsort(bits.T) if bits.shape[1] > 1 else np.argsort(bits[:, 0])
    ordered = bits[order]
    is_new = np.ones(len(bits), dtype=bool)
    is_new[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    places = np.empty(len(bits), np.intp)
    places[order] = np.cumsum(is_new) - 1
    return ordered[is_new], places


@dataclass(frozen=True, eq=False)
class Cubes:
    """v(T) is the sum of the weights of the cubes with `present` inside T and `absent` outside."""

    n: int
    present: Bits
    absent: Bits
    weights: Floats

    @classmethod
    def constant(cls, n: int, value: float) -> "Cubes":
        nothing = pack_sets([()], n)
        return cls(n, nothing, nothing, np.array([value]))

    @classmethod
    def joined(cls, parts: Sequence["Cubes"]) -> "Cubes":
        """Add up several games."""
        present = np.vstack([part.present for part in parts])
        absent = np.vstack([part.absent for part in parts])
        return cls(parts[0].n, present, absent, np.concatenate([part.weights for part in parts]))

    @property
    def prediction(self) -> float:
        """v(N)."""
        return float(self.weights[~self.absent.any(axis=1)].sum())

    def __getitem__(self, rows: slice | Array) -> "Cubes":
        return Cubes(self.n, self.present[rows], self.absent[rows], self.weights[rows])

    def values(self, masks: Masks) -> Floats:
        """Return v on each mask."""
        parts = (MaskSet(masks[start : start + _MASKS]) for start in range(0, len(masks), _MASKS))
        return np.concatenate([np.zeros(0), *(part.values(self) for part in parts)])

    def last_steps(self) -> Floats:
        """Return for each variable j v(N) - v(N without j)."""
        missing = sizes(self.absent)
        losses = _by_variable(self.present[missing == 0], self.weights[missing == 0], self.n)
        return losses - _by_variable(self.absent[missing == 1], self.weights[missing == 1], self.n)

    def benefit(self, variables: Positions, context: Positions = ()) -> float:
        """Σ over L ⊆ T of (-1)^(|T| - |L|) v(L ∪ S), which without a context S is the dividend."""
        inner, outer = pack_sets([variables, context], self.n)
        rows = np.arange(len(self.weights))
        for word in np.argsort(inner == 0):  # words with a variable of T rule out most cubes
            present, absent = self.present[rows, word], self.absent[rows, word]
            misfits = present & ~(inner[word] | outer[word]) | absent & outer[word]
            rows = rows[misfits | inner[word] & ~(present | absent) == 0]
        return float(self.weights[rows] @ (-1.0) ** sizes(self.absent[rows] & inner))

    def shapley_values(self) -> Floats:
        """With a present and b absent, the present share w / C(a + b, a) and the absent lose it."""
        a, b = sizes(self.present), sizes(self.absent)
        shapes, places = np.unique(a * (self.n + 1) + b, return_inverse=True)
        ways = [
            float(comb(sum(pair), pair[0])) for pair in np.transpose(np.divmod(shapes, self.n + 1))
        ]
        stakes = self.weights / np.array(ways)[places]
        gains = _by_variable(self.present, stakes / np.maximum(a, 1), self.n)
        return gains - _by_variable(self.absent, stakes / np.maximum(b, 1), self.n)

    def merged(self) -> "Cubes":
        """Return the same game with each cube once."""
        if self.n <= 32:  # one word sorts several times faster than two
            word: Array = self.absent << 32 | self.present
            both, places = distinct(word)
            present, absent = both & np.uint64(0xFFFFFFFF), both >> np.uint64(32)
        else:
            both, places = distinct(np.hstack([self.present, self.absent]))
            present, absent = np.hsplit(both, 2)
        weights: Array = np.bincount(places, self.weights, len(both))
        return Cubes(self.n, present, absent, weights)

    def expanded(self, limit: int) -> "Cubes | None":
        """Return the same game with nothing absent, so that the weights are its dividends.

        An absent variable is one minus that variable present. None if that passes `limit` cubes.
        """
        cubes = self
        while (split := cubes.absent.any(axis=1)).any():
            bit = lowest(cubes.absent)
            absent = cubes.absent ^ bit
            rest = Cubes(self.n, cubes.present, absent, cubes.weights)
            present = (cubes.present | bit)[split]
            less = Cubes(self.n, present, absent[split], -rest.weights[split])
            cubes = Cubes.joined([rest, less]).merged()
            if len(cubes.weights) > limit:
                return None
        return cubes


class MaskSet:
    """Masks, packed by variable so that one operation tests a cube on 64 of them."""

    def __init__(self, masks: Masks) -> None:
        by_variable = np.ascontiguousarray(masks.T)
        # A row for each variable present, and then for each absent.
        self._literals = pack(np.vstack([by_variable, ~by_variable]))
        self._count, self._words = len(masks), self._literals.shape[1]

    def holding(self, game: Cubes) -> Bits:
        """Return a row of bits for each cube: the masks on which it holds."""
        named = np.hstack([unpack(game.present, game.n), unpack(game.absent, game.n)])
        counts = sizes(game.present) + sizes(game.absent)
        holds = np.empty((len(named), self._words), np.uint64)
        for count in set(counts.tolist()):
            rows = np.flatnonzero(counts == count)
            literals = np.flatnonzero(named[rows]).reshape(len(rows), count) % named.shape[1]
            holds[rows] = np.bitwise_and.reduce(self._literals[literals.T], axis=0)
        return holds

    def values(self, game: Cubes) -> Floats:
        """For each mask, add up the weights of the cubes that hold on it."""
        parts = (game.weights[rows] @ holds for rows, holds in self._blocks(game, np.float64))
        return np.asarray(sum(parts, np.zeros(self._count)))

    def sums(self, game: Cubes, numbers: Floats) -> Floats:
        """For each cube, add up the numbers of the masks on which it holds, in float32."""
        unit = np.abs(numbers).max() or 1.0
        scaled = (numbers / unit).astype(np.float32)
        parts = [holds @ scaled for _, holds in self._blocks(game, np.float32)]
        return np.asarray(unit * np.concatenate([np.zeros(0), *parts]))

    def _blocks(self, game: Cubes, dtype: type) -> Iterator[tuple[slice, Array]]:
        """Yield a few cubes at a time: their rows, and (cubes, masks) with 1 where one holds."""
        step = max(1, 8 * _BLOCK // max(16 * self._words, len(self._literals)))  # as bits
        few = max(1, _BLOCK // (64 * self._words))  # as floats
        for start in range(0, len(game.weights), step):
            holding = self.holding(game[start : start + step])
            for first in range(0, len(holding), few):
                part = unpack(holding[first : first + few], self._count).view(np.uint8)
                yield slice(start + first, start + first + len(part)), part.astype(dtype)


def _by_variable(bits: Bits, shares: Floats, n: int) -> Floats:
    """For each variable, add up the shares of the sets that hold it."""
    octets = np.ascontiguousarray(bits).view(np.uint8)
    filled, width = np.flatnonzero(octets != 0), octets.shape[1]
    rows, places = np.divmod(filled, width)
    by_octet = np.bincount(256 * places + octets.ravel()[filled], shares[rows], 256 * width)
    return np.asarray(by_octet.reshape(width, 256) @ _OCTETS).ravel()[:n]

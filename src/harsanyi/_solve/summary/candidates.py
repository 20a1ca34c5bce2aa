"""Concepts that a summary may take, and their inner products over random masks.

An AND of S is on for a share 2^-|S| of uniform masks, and an OR is off for that share. Both are
off at the empty mask and on at the full one, so the effects of either add up to the prediction.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from harsanyi._core import cubes
from harsanyi._core.cubes import Bits, Cubes
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.terms import Dense, Sparse

_SMALLEST = 256  # smaller powers of a half count as 0, which keeps slow subnormal floats away
_HALVES = np.append(0.5 ** np.arange(_SMALLEST), 0)
_ROOTS = np.sqrt(_HALVES)


def halves(powers: Array) -> Floats:
    """Return 2^-k for whole numbers k."""
    return _HALVES.take(powers, mode="clip")


@dataclass(frozen=True, eq=False)
class Candidates:
    """Sets of variables, each with a gate."""

    sets: Bits
    is_or: Masks

    @classmethod
    def of(cls, sets: Bits, is_or: bool = False) -> Self:
        """Put sets under one gate. One variable alone is an AND under either."""
        return cls(sets, (cubes.sizes(sets) > 1) & is_or)

    @classmethod
    def of_codes(cls, codes: Array, is_or: bool = False) -> Self:
        return cls.of(codes.astype(np.uint64)[:, None], is_or)

    @classmethod
    def of_rows(cls, terms: Dense | Sparse, rows: Array) -> Self:
        if isinstance(terms, Dense):
            return cls.of_codes(rows)
        return cls(terms.sets[rows], terms.is_or[rows])

    @classmethod
    def of_terms(cls, terms: Sparse) -> Self:
        """Take all concepts but the empty one."""
        return cls(terms.sets[1:], terms.is_or[1:])

    @classmethod
    def none(cls, n: int) -> Self:
        return cls.of(cubes.pack_sets([], n))

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        sets, gates = zip(*((part.sets, part.is_or) for part in parts), strict=True)
        return cls(np.vstack(sets), np.concatenate(gates))

    def __len__(self) -> int:
        return len(self.sets)

    def __getitem__(self, rows: Array | list[int] | slice) -> Self:
        return type(self)(self.sets[rows], self.is_or[rows])

    @cached_property
    def sizes(self) -> Array:
        return cubes.sizes(self.sets)

    def distinct(self) -> tuple[Self, Array]:
        """Return each concept once, the ANDs first, and each row's place among them."""
        rows, places = cubes.distinct(np.column_stack([self.sets, self.is_or]))
        return type(self)(np.ascontiguousarray(rows[:, :-1]), rows[:, -1] > 0), places

    def toggled(self, n: int) -> Self:
        """Return each concept with one of the n variables added or removed, in all n ways."""
        sets = (self.sets[:, None] ^ cubes.singles(n)).reshape(-1, self.sets.shape[1])
        return type(self)(sets, np.repeat(self.is_or, n) & (cubes.sizes(sets) > 1))

    def as_cubes(self, n: int) -> Cubes:
        """Return for an AND the cube on which it is on, and for an OR that on which it is off."""
        is_or = self.is_or[:, None]
        return Cubes(n, self.sets * ~is_or, self.sets * is_or, np.ones(len(self)))

    def with_effects(self, n: int, constant: Floats, effects: Floats) -> Sparse:
        """Make terms. `constant` is the empty concept's effect, with a last axis of length one."""
        rows = self.joined([self.of(cubes.pack_sets([()], n)), self])
        return Sparse(n, np.concatenate([constant, effects], axis=-1), rows.sets, rows.is_or)


@dataclass(frozen=True)
class Allowed:
    """Which concepts a summary may hold."""

    ors: bool
    max_order: int
    only: Candidates | None = None  # a longer summary's own concepts

    @property
    def gates(self) -> tuple[bool, ...]:
        """The values that `is_or` may take."""
        return (False, True) if self.ors else (False,)

    def among(self, concepts: Candidates) -> Masks:
        fits = (concepts.sizes > 0) & (concepts.sizes <= self.max_order)
        return np.asarray(fits & (self.ors | ~concepts.is_or))


def uniform_scales(concepts: Candidates) -> Floats:
    """Return the factors that give the indicators unit length over uniform masks."""
    shares = halves(concepts.sizes)
    return np.asarray(np.where(concepts.is_or, 1 - shares, shares) ** -0.5)


def uniform_cosines(first: Candidates, second: Candidates) -> Floats:
    """Return the cosine of each pair of indicators over uniform masks.

    Two ANDs are on together for a share 2^-|S ∪ T|, so their cosine is 2^(-|S △ T| / 2). An OR is
    one minus the cube "all absent", which shares no mask with an AND that it meets.
    """
    if not (first.is_or.any() or second.is_or.any()):
        apart = cubes.sizes(first.sets[:, None] ^ second.sets)
        return np.asarray(_ROOTS.take(apart, mode="clip"))
    union = cubes.sizes(first.sets[:, None] | second.sets)
    a, b, s, t = first.is_or[:, None], second.is_or, first.sizes[:, None], second.sizes
    joint = np.where(a == b, 1.0, -1.0 * (union == s + t)) * halves(union)
    first_alone, second_alone = np.where(a, -1, 1) * halves(s), np.where(b, -1, 1) * halves(t)
    both = joint + a * (b + second_alone) + b * first_alone
    return np.asarray(both * uniform_scales(first)[:, None] * uniform_scales(second))


@dataclass(frozen=True, eq=False)
class Covariances:
    """The covariances of two concepts, summed over several chances of keeping a variable.

    It depends only on the gates, the two sizes and the size of the overlap, which index `table`.
    """

    table: Floats

    @classmethod
    def of(cls, keeps: Floats, weights: Floats, largest: int) -> Self:
        """Tabulate concepts of up to `largest` variables.

        With a chance p, two ANDs have p^|S ∪ T| - p^|S| p^|T|, and two ORs the same in 1 - p. An
        AND and an OR have p^|S| (1 - p)^|T| if they meet, and else nothing.
        """
        s, t, shared = np.ogrid[: largest + 1, : largest + 1, : largest + 1]
        union, powers = np.maximum(s + t - shared, 0), np.arange(2 * largest + 1)
        on, off = keeps[:, None] ** powers, (1 - keeps[:, None]) ** powers
        ands, ors = (sums[union] - sums[s + t] for sums in (weights @ on, weights @ off))
        mixed = (weights * on.T @ off)[s, t] * (shared > 0)
        return cls(np.array([[ands, mixed], [mixed.swapaxes(0, 1), ors]]))

    def between(self, first: Candidates, second: Candidates) -> Floats:
        shared = cubes.sizes(first.sets[:, None] & second.sets)
        a, b, s, t, _ = (stride // self.table.itemsize for stride in self.table.strides)
        rows, columns = a * first.is_or + s * first.sizes, b * second.is_or + t * second.sizes
        return np.asarray(self.table.take(rows[:, None] + columns + shared))

    def variances(self, concepts: Candidates) -> Floats:
        gates, sizes = concepts.is_or.astype(np.intp), concepts.sizes
        return self.table[gates, gates, sizes, sizes, sizes]


def burden(sizes: Array, is_or: Masks, effects: Floats) -> tuple[int, int, float, int]:
    """Rank summaries that fit equally well: by concepts, variables, sum of |effects|, and ORs.

    The sum prefers a + 2 b + 5 (a or b) to 6 a + 7 b - 5 (a and b), whose effects cancel.
    """
    strength = float(f"{np.abs(effects).sum():.6g}")
    return len(sizes), int(sizes.sum()), strength, int(is_or.sum())

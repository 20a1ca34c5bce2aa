"""Concepts that a summary may take, and their inner products over uniform masks.

An AND of S is on for a share 2^-|S| of the masks, and an OR is off for that share. Both are off
at the empty mask and on at the full one, so the effects of either add up to the prediction.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harsanyi._core import cubes
from harsanyi._core.cubes import Bits
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.terms import Dense, Sparse

_SMALLEST = 256  # smaller powers of a half count as 0, which keeps slow subnormal floats away
_HALVES = np.append(0.5 ** np.arange(_SMALLEST), 0)
_ROOTS = np.append(2.0 ** (-np.arange(_SMALLEST) / 2), 0)
_RAREST = 52  # a larger AND costs as much error as one of this size, so that its scale is finite


def halves(powers: Array) -> Floats:
    """2^-k for whole numbers k."""
    return _HALVES.take(powers, mode="clip")


@dataclass(frozen=True, eq=False)
class Candidates:
    sets: Bits
    is_or: Masks

    @classmethod
    def of(cls, sets: Bits, is_or: bool = False) -> "Candidates":
        """Sets under one gate. One variable alone is an AND under either."""
        return cls(sets, (cubes.sizes(sets) > 1) & is_or)

    @classmethod
    def of_codes(cls, codes: Array, is_or: bool = False) -> "Candidates":
        return cls.of(codes.astype(np.uint64)[:, None], is_or)

    @classmethod
    def of_rows(cls, terms: Dense | Sparse, rows: Array) -> "Candidates":
        if isinstance(terms, Dense):
            return cls.of_codes(rows)
        return cls(terms.sets[rows], terms.is_or[rows])

    @classmethod
    def of_terms(cls, terms: Sparse) -> "Candidates":
        """All but the empty concept."""
        return cls(terms.sets[1:], terms.is_or[1:])

    @classmethod
    def none(cls, n: int) -> "Candidates":
        return cls.of(cubes.pack_sets([], n))

    @classmethod
    def joined(cls, parts: Iterable["Candidates"]) -> "Candidates":
        sets, gates = zip(*((part.sets, part.is_or) for part in parts), strict=True)
        return cls(np.vstack(sets), np.concatenate(gates))

    def __len__(self) -> int:
        return len(self.sets)

    def __getitem__(self, rows: Array | list[int] | slice) -> "Candidates":
        return Candidates(self.sets[rows], self.is_or[rows])

    @cached_property
    def sizes(self) -> Array:
        return cubes.sizes(self.sets)

    @cached_property
    def scales(self) -> Floats:
        """The factor that gives each indicator unit length."""
        of_and = 1 / _ROOTS[np.minimum(self.sizes, _RAREST)]
        return np.where(self.is_or, (1 - halves(self.sizes)) ** -0.5, of_and)

    def distinct(self) -> tuple["Candidates", Array]:
        """Each concept once, the ANDs first, and each row's place among them."""
        rows, places = cubes.distinct(np.column_stack([self.sets, self.is_or]))
        return Candidates(np.ascontiguousarray(rows[:, :-1]), rows[:, -1] > 0), places

    def toggled(self, n: int) -> "Candidates":
        """Each concept with one of the n variables added or removed, in all n ways."""
        sets = self.sets[:, None] ^ cubes.pack(np.eye(n, dtype=bool))
        sets = sets.reshape(-1, self.sets.shape[1])
        return Candidates(sets, np.repeat(self.is_or, n) & (cubes.sizes(sets) > 1))

    def on(self, masks: Masks) -> Masks:
        """(masks, concepts): where each is switched on. For a few concepts and many masks."""
        members = cubes.unpack(self.sets, masks.shape[1])
        present = masks.astype(np.float32) @ members.T.astype(np.float32)
        return np.asarray(present >= np.where(self.is_or, 1, self.sizes).astype(np.float32))

    def with_effects(self, n: int, constant: Floats, effects: Floats) -> Sparse:
        """`constant` is the effect of the empty concept, with a last axis of length one."""
        rows = Candidates.joined([Candidates.of(cubes.pack_sets([()], n)), self])
        return Sparse(n, np.concatenate([constant, effects], axis=-1), rows.sets, rows.is_or)


@dataclass(frozen=True)
class Allowed:
    """Which concepts a summary may hold."""

    ors: bool
    max_order: int

    @property
    def gates(self) -> tuple[bool, ...]:
        """The values that `is_or` may take."""
        return (False, True) if self.ors else (False,)

    def among(self, concepts: Candidates) -> Masks:
        fits = (concepts.sizes > 0) & (concepts.sizes <= self.max_order)
        return np.asarray(fits & (self.ors | ~concepts.is_or))


def inner_products(first: Candidates, second: Candidates) -> Floats:
    """The share of masks on which both are on, for each pair.

    That is 2^-|S ∪ T| for two ANDs. An OR is one minus the cube "all absent", which shares no
    mask with an AND that it meets.
    """
    union = cubes.sizes(first.sets[:, None] | second.sets)
    if not (first.is_or.any() or second.is_or.any()):
        return halves(union)
    a, b, s, t = first.is_or[:, None], second.is_or, first.sizes[:, None], second.sizes
    joint = np.where(a == b, 1.0, -1.0 * (union == s + t)) * halves(union)
    first_alone, second_alone = np.where(a, -1, 1) * halves(s), np.where(b, -1, 1) * halves(t)
    return np.asarray(joint + a * (b + second_alone) + b * first_alone)


def cosines(first: Candidates, second: Candidates) -> Floats:
    """The inner products at unit length, which for two ANDs are 2^(-|S △ T| / 2)."""
    of_ands = _ROOTS.take(cubes.sizes(first.sets[:, None] ^ second.sets), mode="clip")
    if not (first.is_or.any() or second.is_or.any()):
        return of_ands
    mixed = inner_products(first, second) * first.scales[:, None] * second.scales
    return np.where(first.is_or[:, None] | second.is_or, mixed, of_ands)


def burden(sizes: Array, is_or: Masks, effects: Floats) -> tuple[int, int, float, int]:
    """Ranks summaries that fit equally well: by concepts, variables, sum of |effects|, and ORs.

    The sum prefers a + 2 b + 5 (a or b) to 6 a + 7 b - 5 (a and b), whose effects cancel.
    """
    strength = float(f"{np.abs(effects).sum():.6g}")
    return len(sizes), int(sizes.sum()), strength, int(is_or.sum())

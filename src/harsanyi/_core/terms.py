"""Concepts with their effects, stored densely or sparsely behind one interface.

Row 0 is the empty concept.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harsanyi._core import checks, cubes, lattice
from harsanyi._core.cubes import Bits, Cubes
from harsanyi._core.keys import Term
from harsanyi._core.lattice import Array, Floats, Masks, Positions

_MAX_LISTED = 1 << 20


@dataclass(frozen=True, eq=False)
class Terms(ABC):
    n: int
    effects: Floats  # (rows,) or (draws, rows)

    def __post_init__(self) -> None:
        if self.effects.ndim not in (1, 2) or self.effects.shape[-1] != len(self) + 1:
            raise ValueError(f"{len(self)} concepts cannot have effects of {self.effects.shape}")
        self.effects.setflags(write=False)

    @abstractmethod
    def __len__(self) -> int:
        """The number of concepts besides the empty one."""

    @property
    @abstractmethod
    def orders(self) -> Array:
        """The number of variables in each row."""

    @abstractmethod
    def term(self, row: int) -> Term: ...

    @abstractmethod
    def row(self, term: Term) -> int | None: ...

    @abstractmethod
    def values(self, masks: Masks) -> Floats:
        """The output that the mean effects give each mask."""

    @abstractmethod
    def shapley_values(self) -> Floats: ...

    @abstractmethod
    def benefit(self, variables: Positions, context: Positions) -> float:
        """The sum of the dividends of `variables` joined with each subset of `context`."""

    @property
    def draws(self) -> int | None:
        return len(self.effects) if self.effects.ndim == 2 else None

    @property
    def has_or(self) -> bool:
        return False

    @property
    def lists_all(self) -> bool:
        """Whether the rows are the whole game, and not just a forest's low orders."""
        return True

    @cached_property
    def mean(self) -> Floats:
        return self.effects if self.draws is None else self.effects.mean(axis=0)

    @cached_property
    def table(self) -> Floats:
        """The output on all 2^n masks."""
        return self.values(lattice.mask_range(0, 1 << self.n, self.n))

    def effect(self, term: Term) -> float:
        row = self.row(term)
        return 0.0 if row is None else float(self.mean[row])

    def without_each(self) -> Floats:
        """The output with each variable alone masked."""
        return self.values(~np.eye(self.n, dtype=bool))

    def strongest(self, top: int | None) -> list[int]:
        """Rows of the non-empty concepts, by falling |effect|."""
        count = len(self) if top is None else min(checks.whole_number("top", top, 0), len(self))
        if count > _MAX_LISTED:
            raise ValueError(
                f"{count:,} concepts are too many to list; the limit is {_MAX_LISTED:,}. "
                "Ask for the strongest with top=, or summarize first."
            )
        return [int(row) + 1 for row in lattice.largest(np.abs(self.mean[1:]), count)]


@dataclass(frozen=True, eq=False)
class Dense(Terms):
    """All 2^n AND concepts. A concept's row is its bit mask."""

    def __len__(self) -> int:
        return (1 << self.n) - 1

    @property
    def orders(self) -> Array:
        return lattice.orders(self.n)

    @cached_property
    def table(self) -> Floats:
        return lattice.subset_sums(self.mean.copy())

    def term(self, row: int) -> Term:
        return Term(lattice.to_positions(row))

    def row(self, term: Term) -> int | None:
        return None if term.is_or else lattice.to_code(term.members)

    def values(self, masks: Masks) -> Floats:
        return self.table[lattice.to_codes(masks)]

    def shapley_values(self) -> Floats:
        values, shares = np.zeros(self.n), self.mean / np.maximum(self.orders, 1)
        for variable in reversed(range(self.n)):  # sum out the highest bit, again and again
            absent, present = shares.reshape(2, -1)
            values[variable], shares = present.sum(), absent + present
        return values

    def benefit(self, variables: Positions, context: Positions) -> float:
        rows = np.array([lattice.to_code(variables)])
        for position in context:
            rows = np.concatenate([rows, rows | 1 << position])
        return float(self.mean[rows].sum())


@dataclass(frozen=True, eq=False)
class Remainder:
    """What a wide summary's concepts leave out, by how many of some variables are present."""

    variables: Masks  # (n,): those that count
    by_count: Floats  # 0 first, and the total last; of the mean where there are draws

    def values(self, masks: Masks) -> Floats:
        return np.asarray(self.by_count[masks[:, self.variables].sum(axis=1)])


@dataclass(frozen=True, eq=False)
class Sparse(Terms):
    """Some sets of any width, each with a gate."""

    sets: Bits
    is_or: Masks
    # The whole game, where it has too many dividends to list. The rows are then its low orders.
    whole: Cubes | None = None
    remainder: Remainder | None = None  # counts in the output, though it is no concept

    @classmethod
    def of(cls, n: int, terms: Sequence[Term], effects: Floats) -> "Sparse":
        """`terms` leaves out the empty concept, and `effects` starts with it."""
        sets = cubes.pack_sets([(), *(term.members for term in terms)], n)
        return cls(n, effects, sets, np.array([False, *(term.is_or for term in terms)]))

    def __len__(self) -> int:
        return len(self.sets) - 1

    @property
    def orders(self) -> Array:
        return cubes.sizes(self.sets)

    @property
    def has_or(self) -> bool:
        return bool(self.is_or.any())

    @property
    def lists_all(self) -> bool:
        return self.whole is None

    @cached_property
    def cubes(self) -> Cubes:
        """The game of the mean effects."""
        if self.whole is not None:
            return self.whole
        is_or, nothing = self.is_or[:, None], np.zeros_like(self.sets)
        weights = np.where(self.is_or, -self.mean, self.mean)
        weights[0] += self.mean[self.is_or].sum()
        present, absent = np.where(is_or, nothing, self.sets), np.where(is_or, self.sets, nothing)
        return Cubes(self.n, present, absent, weights)

    def term(self, row: int) -> Term:
        code = int.from_bytes(self.sets[row].tobytes(), "little")
        return Term(lattice.to_positions(code), bool(self.is_or[row]))

    def row(self, term: Term) -> int | None:
        same = (self.sets == cubes.pack_sets([term.members], self.n)).all(axis=1)
        rows = np.flatnonzero(same & (self.is_or == term.is_or))
        return int(rows[0]) if len(rows) else None

    def effect(self, term: Term) -> float:
        if self.whole is not None and not term.is_or:
            return self.whole.benefit(term.members)
        return super().effect(term)

    def values(self, masks: Masks) -> Floats:
        values = self.cubes.values(masks)
        return values if self.remainder is None else values + self.remainder.values(masks)

    def without_each(self) -> Floats:
        if self.remainder is not None:
            return super().without_each()
        return self.values(np.ones((1, self.n), dtype=bool)) - self.cubes.last_steps()

    def shapley_values(self) -> Floats:
        return self.cubes.shapley_values()

    def benefit(self, variables: Positions, context: Positions) -> float:
        return self.cubes.benefit(variables, context)

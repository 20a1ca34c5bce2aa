"""Shapley values and interaction indices: each shares every dividend among subsets of its concept.

The index of T is the sum over S ⊇ T of w(|S|, |T|) I(S), and the indices differ only in w.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import cache
from itertools import combinations
from math import comb
from typing import TYPE_CHECKING, Any

import numpy as np

from harsanyi._core import checks, lattice
from harsanyi._core.concepts import Concepts, as_concepts
from harsanyi._core.lattice import Positions

if TYPE_CHECKING:
    import pandas as pd

_MAX_TERMS = 5_000_000
Weight = Callable[[int, int, int], float]  # of |S|, |T| and the index's order


def shapley_values(concepts: Concepts) -> "pd.Series":
    """Each variable's equal share of every concept that it is in: the sum of I(S) / |S|.

    Exact for a complete table. For other kinds they are the Shapley values of those concepts.
    """
    import pandas as pd

    concepts = as_concepts(concepts)
    values = np.zeros(len(concepts.names))
    if concepts._sets is None:
        shares = concepts._mean / np.maximum(lattice.orders(len(values)), 1)
        for i in reversed(range(len(values))):  # sum out the highest bit, again and again
            absent, present = shares.reshape(2, -1)
            values[i], shares = present.sum(), absent + present
    else:
        for members, effect in zip(concepts._sets[1:], concepts._mean[1:], strict=True):
            values[list(members)] += effect / len(members)
    return pd.Series(values, index=list(concepts.names), name="shapley_value")


def interaction_index(
    concepts: Concepts, index: str, *, order: int
) -> Mapping[tuple[str, ...], float]:
    """An interaction index for all sets of 1 to `order` variables.

    Args:
        concepts: any result.
        index: "SII" (Shapley), "k-SII" (n-Shapley values), "STII" (Shapley-Taylor), "FSII"
            (faithful Shapley) or "BII" (Banzhaf).
        order: the largest set.

    Returns:
        A mapping from tuples of names, in any order. A set that it lacks gives 0.0.
    """
    concepts = as_concepts(concepts)
    weight = _WEIGHTS[checks.one_of("index", index, tuple(_WEIGHTS))]
    if checks.whole_number("order", order) > len(concepts.names):
        raise ValueError(f"order is {order}, but there are {len(concepts.names)} variables.")
    sizes = [len(concepts.names)] if concepts._sets is None else map(len, concepts._sets)
    if (terms := sum(comb(s, t) for s in sizes for t in range(1, order + 1))) > _MAX_TERMS:
        raise ValueError(
            f"An index of order {order} has {terms:,} terms here, and the limit is "
            f"{_MAX_TERMS:,}. Ask for a lower order."
        )
    share = _share_table if concepts._sets is None else _share_sets
    return _Index(concepts.names, share(concepts, weight, order))


def _share_table(concepts: Concepts, weight: Weight, k: int) -> dict[Positions, float]:
    n = len(concepts.names)
    values: dict[Positions, float] = {}
    sizes = lattice.orders(n)
    for t in range(1, k + 1):
        weights = np.array([weight(s, t, k) if s >= t else 0.0 for s in range(n + 1)])
        sums = lattice.superset_sums(weights[sizes] * concepts._mean)
        values |= {part: float(sums[lattice.to_code(part)]) for part in combinations(range(n), t)}
    return values


def _share_sets(concepts: Concepts, weight: Weight, k: int) -> dict[Positions, float]:
    values: dict[Positions, float] = defaultdict(float)
    for members, effect in zip(concepts._sets or (), concepts._mean.tolist(), strict=True):
        for t in range(1, min(k, len(members)) + 1):
            if share := weight(len(members), t, k) * effect:
                for part in combinations(members, t):
                    values[part] += share
    return dict(sorted(values.items(), key=lambda item: (len(item[0]), item[0])))


@cache
def _bernoulli(m: int) -> Fraction:
    """With B(1) = -1/2."""
    earlier = sum((comb(m + 1, j) * _bernoulli(j) for j in range(m)), Fraction(0))
    return -earlier / (m + 1) if m else Fraction(1)


def _n_shapley(s: int, t: int, k: int) -> float:
    steps = range(min(k, s) - t + 1)
    return float(sum(_bernoulli(j) * comb(s - t, j) / (s - t - j + 1) for j in steps))


def _faithful(s: int, t: int, k: int) -> float:
    if s <= k:
        return float(s == t)
    share = Fraction(t * comb(k, t) * comb(s - 1, k), (k + t) * comb(s + k - 1, k + t))
    return float(-share if (k - t) % 2 else share)


_WEIGHTS: dict[str, Weight] = {
    "SII": lambda s, t, k: 1 / (s - t + 1),
    "k-SII": _n_shapley,
    "STII": lambda s, t, k: 1 / comb(s, k) if t == k else float(s == t),
    "FSII": _faithful,
    "BII": lambda s, t, k: 0.5 ** (s - t),
}


class _Index(Mapping[tuple[str, ...], float]):
    def __init__(self, names: tuple[str, ...], values: dict[Positions, float]) -> None:
        self._names, self._values = names, values

    def __getitem__(self, key: Any) -> float:
        return self._values.get(checks.positions_of(key, self._names), 0.0)

    def __contains__(self, key: object) -> bool:
        return checks.positions_of(key, self._names) in self._values

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        return (tuple(self._names[i] for i in members) for members in self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        strongest = sorted(self.items(), key=lambda item: -abs(item[1]))[:10]
        rest = [f"... {len(self) - 10:,} weaker"] if len(self) > 10 else []
        return (
            "{" + ",\n ".join([*(f"{key}: {value:.4g}" for key, value in strongest), *rest]) + "}"
        )

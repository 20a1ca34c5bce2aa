"""Compute interaction indices, each of which shares every dividend among subsets of its concept.

The index of T is the sum over S ⊇ T of w(|S|, |T|) I(S), and the indices differ only in w.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from functools import cache
from itertools import combinations
from math import comb
from typing import Any

import numpy as np

from harsanyi._core import checks, cubes, lattice
from harsanyi._core.concepts import Concepts, check_concepts
from harsanyi._core.cubes import Cubes
from harsanyi._core.keys import positions_of
from harsanyi._core.lattice import Array, Floats, Positions
from harsanyi._core.terms import Dense

_MAX_TERMS = 5_000_000  # sets in an index
_MAX_SHARES = 100_000_000  # that sparse terms hand to those sets
Weight = Callable[[int, int, int], Fraction]  # of |S|, |T| and the index's order


def interaction_index(
    concepts: Concepts, index: str, *, order: int
) -> Mapping[tuple[str, ...], float]:
    """Compute an interaction index for all sets of 1 to `order` variables.

    Args:
        concepts: any result.
        index: "SII" (Shapley), "k-SII" (n-Shapley values), "STII" (Shapley-Taylor), "FSII"
            (faithful Shapley) or "BII" (Banzhaf).
        order: the largest set.

    Returns:
        A mapping from tuples of names, in any order. A set that it lacks gives 0.0.
    """
    result = check_concepts(concepts)
    weight = _WEIGHTS[checks.one_of("index", index, tuple(_WEIGHTS))]
    if checks.whole_number("order", order) > len(result.names):
        raise ValueError(f"order is {order}, but there are {len(result.names)} variables.")
    result.warn_if_partial("indices")
    if isinstance(result.terms, Dense):
        return _Index(result.names, _share_table(result.terms, weight, order))
    return _Index(result.names, _share_cubes(result.terms.cubes, weight, order))


def _check_work(counts: Iterable[tuple[int, int]], order: int, limit: int) -> None:
    """Refuse an index that is too large. `counts` pairs each size of set with how many have it."""
    work = sum(count * comb(size, t) for size, count in counts for t in range(1, order + 1))
    if work > limit:
        raise ValueError(
            f"An index of order {order} has {work:,} terms here, and the limit is {limit:,}. Ask "
            "for a lower order."
        )


def _share_table(terms: Dense, weight: Weight, k: int) -> dict[Positions, float]:
    n, sizes = terms.n, terms.orders
    _check_work([(n, 1)], k, _MAX_TERMS)
    values: dict[Positions, float] = {}
    for t in range(1, k + 1):
        weights = np.array([float(weight(s, t, k)) if s >= t else 0.0 for s in range(n + 1)])
        sums = lattice.superset_sums(weights[sizes] * terms.mean)
        values |= {part: float(sums[lattice.to_code(part)]) for part in combinations(range(n), t)}
    return values


def _share_cubes(game: Cubes, weight: Weight, k: int) -> dict[Positions, float]:
    """Share out the cubes, at once for all with as many present and absent variables."""
    shapes = np.column_stack([cubes.sizes(game.present), cubes.sizes(game.absent)])
    kinds, counts = np.unique(shapes, axis=0, return_counts=True)
    _check_work(zip(kinds.sum(axis=1).tolist(), counts.tolist(), strict=True), k, _MAX_SHARES)
    values: dict[Positions, float] = defaultdict(float)
    for a, b in kinds.tolist():
        rows = (shapes == (a, b)).all(axis=1)
        sides = (cubes.unpack(side[rows], game.n) for side in (game.present, game.absent))
        members = np.hstack([np.nonzero(side)[1].reshape(rows.sum(), -1) for side in sides])
        for t in range(1, min(k, a + b) + 1):
            places = np.array(list(combinations(range(a + b), t)))
            by_absent = [_cube_share(weight, a, b, t, absent, k) for absent in range(t + 1)]
            shares = np.array(by_absent)[(places >= a).sum(axis=1)]
            _add_shares(values, members[:, places], np.outer(game.weights[rows], shares))
    return dict(sorted(values.items(), key=lambda item: (len(item[0]), item[0])))


def _add_shares(values: dict[Positions, float], parts: Array, shares: Floats) -> None:
    """Add each share to its set, whose variables lie along the last axis of `parts`."""
    sets, places = cubes.distinct(np.sort(parts[shares != 0], axis=1).astype(np.uint64))
    sums = np.bincount(places, shares[shares != 0], len(sets))
    for part, share in zip(sets.tolist(), sums.tolist(), strict=True):
        values[tuple(part)] += share


def _cube_share(weight: Weight, a: int, b: int, t: int, absent: int, k: int) -> float:
    """Return the index of t variables, `absent` of them absent, in a cube of a + b.

    The cube's dividends are (-1)^j for its a present variables with any j of its b absent ones.
    """
    if t - absent > a:
        return 0.0
    return float(
        sum(
            (-1) ** j * comb(b - absent, j - absent) * weight(a + j, t, k)
            for j in range(absent, b + 1)
        )
    )


@cache
def _bernoulli(m: int) -> Fraction:
    """Return a Bernoulli number, with B(1) = -1/2."""
    earlier = sum((comb(m + 1, j) * _bernoulli(j) for j in range(m)), Fraction(0))
    return -earlier / (m + 1) if m else Fraction(1)


def _n_shapley(s: int, t: int, k: int) -> Fraction:
    steps = range(min(k, s) - t + 1)
    return sum((_bernoulli(j) * comb(s - t, j) / (s - t - j + 1) for j in steps), Fraction(0))


def _faithful(s: int, t: int, k: int) -> Fraction:
    if s <= k:
        return Fraction(s == t)
    share = Fraction(t * comb(k, t) * comb(s - 1, k), (k + t) * comb(s + k - 1, k + t))
    return -share if (k - t) % 2 else share


# Fractions, since the shares of a wide OR cancel to far below the rounding of floats.
_WEIGHTS: dict[str, Weight] = {
    "SII": lambda s, t, k: Fraction(1, s - t + 1),
    "k-SII": _n_shapley,
    "STII": lambda s, t, k: Fraction(1, comb(s, k)) if t == k else Fraction(s == t),
    "FSII": _faithful,
    "BII": lambda s, t, k: Fraction(1, 2 ** (s - t)),
}


class _Index(Mapping[tuple[str, ...], float]):
    def __init__(self, names: tuple[str, ...], values: dict[Positions, float]) -> None:
        self._names, self._values = names, values

    def __getitem__(self, key: Any) -> float:
        return self._values.get(positions_of(key, self._names), 0.0)

    def __contains__(self, key: object) -> bool:
        return positions_of(key, self._names) in self._values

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

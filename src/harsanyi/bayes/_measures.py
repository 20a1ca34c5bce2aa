"""What concepts of each order do on other inputs: held-out, attacked and noisy ones."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from harsanyi._core import lattice
from harsanyi._core.checks import listing, positive_number, whole_number
from harsanyi._core.concepts import Concepts, check_concepts
from harsanyi._core.terms import Dense

Many = Concepts | Iterable[Concepts]


def generalization(
    train: Many | Mapping[Hashable, Many], test: Many | Mapping[Hashable, Many]
) -> pd.Series:
    """Measure g(m): how alike the order-m concepts of training and test inputs are (Eq. 18).

    For each class, the mean effects over its training inputs and over its test inputs are split
    into positive and negative parts, a and b, and compared by sum min(a, b) / sum max(a, b).
    g(m) is the mean over classes, leaving out any that has no effect of order m on either side.

    Args:
        train: Exact concepts of training inputs, each explained for its true class. They are
            grouped by their `target`, unless given as a mapping from classes.
        test: The same for test inputs.
    """
    first, second = _class_means(train), _class_means(test)
    if not first or set(first) != set(second):
        raise ValueError(
            f"Both sides need the same classes, but train has [{listing(first)}] and test has "
            f"[{listing(second)}]. Explain inputs of every class on both sides."
        )
    similarities = []
    for label, a in first.items():
        # Over both parts, the minima add to (|a| + |b| - |a - b|) / 2, and the maxima with a plus.
        both, gap = a.strength() + second[label].strength(), a.plus(second[label], -1).strength()
        similarities.append((both - gap) / (both + gap))
    return pd.DataFrame(similarities).mean().rename("generalization")


def change_by_order(clean: Many, attacked: Many) -> pd.DataFrame:
    """Measure how far each order's concepts move from clean to attacked inputs (Appendix D).

    Explain both inputs of a pair for the same class, from the same baseline. With draws, the mean
    effects are compared. Orders that a forest's results do not list are NaN.

    Returns:
        By order: `change`, the mean |I(S | attacked) - I(S | clean)|; `change_se` across pairs;
        the clean `strength`; and `relative`, change over strength.
    """
    changes: list[pd.Series[float]] = []
    strengths: list[pd.Series[float]] = []
    before, after = iter(_many(clean)), iter(_many(attacked))
    for one in before:
        if (other := next(after, None)) is None:
            raise ValueError(f"clean has more results than the {len(changes)} in attacked.")
        effects, moved = _Effects.of(one), _Effects.of(other)
        if one.target != other.target:
            raise ValueError(
                f"A pair explains two classes, {one.target!r} and {other.target!r}. An attack "
                "changes the predicted class, so pass the true one as target= to both games."
            )
        changes.append(moved.plus(effects, -1).strength())
        strengths.append(effects.strength())
    if not changes or next(after, None) is not None:
        raise ValueError(f"clean has {len(changes)} results; attacked needs as many, at least one.")
    change, strength = pd.DataFrame(changes), pd.DataFrame(strengths).mean()
    columns = {"change": change.mean(), "change_se": change.sem(), "strength": strength}
    return pd.DataFrame(columns | {"relative": change.mean() / strength})


def variance_curve(n: int, *, sigma: float = 0.05, tau: float = 0.5) -> pd.Series:
    """Compute Theorem 2.2 at orders 1 to n: Var I(S) / (E I(S))^2 = (1 + (sigma / tau)^2)^|S| - 1.

    It holds for a model that is linear in each variable, under input noise of standard deviation
    `sigma`, where every variable lies `tau` from its baseline.
    """
    orders = pd.RangeIndex(1, whole_number("n", n) + 1, name="order")
    ratio = positive_number("sigma", sigma, or_zero=True) / positive_number("tau", tau)
    return pd.Series(np.expm1(orders.to_numpy() * np.log1p(ratio**2)), orders, name="variance")


def _many(results: Many) -> Iterable[Concepts]:
    return [results] if isinstance(results, Concepts) else results


@dataclass(frozen=True)
class _Effects:
    """The mean effects of an exact result, by the bit mask of each concept that it lists."""

    names: tuple[str, ...]
    values: pd.Series[float]
    known: int  # the highest order of which all concepts are known

    @classmethod
    def of(cls, result: Concepts) -> _Effects:
        if not check_concepts(result).exact:
            raise ValueError(f"This needs every dividend, but got {result.kind} concepts.")
        terms, codes = result.terms, None
        if not isinstance(terms, Dense):
            listed = [lattice.to_code(terms.term(row).members) for row in range(len(terms) + 1)]
            codes = pd.Index(listed, dtype=object)
        known = terms.n if terms.lists_all else int(terms.orders.max())
        return cls(result.names, pd.Series(terms.mean, codes), known)

    def plus(self, other: _Effects, weight: float = 1.0) -> _Effects:
        """Add a multiple of another result's effects, concept by concept."""
        if other.names != self.names:
            raise ValueError(
                f"The variables differ: {listing(self.names)} and {listing(other.names)}."
            )
        values = self.values.add(weight * other.values, fill_value=0)
        return _Effects(self.names, values, min(self.known, other.known))

    def strength(self) -> pd.Series[float]:
        """Average |effect| over all sets of each order, of which those not listed are zero."""
        n, codes = len(self.names), self.values.index
        dense = isinstance(codes, pd.RangeIndex)
        sizes = lattice.orders(n) if dense else [int(code).bit_count() for code in codes]
        sums = np.bincount(sizes, self.values.abs(), n + 1)
        means = [sums[k] * (1 / math.comb(n, k)) for k in range(1, self.known + 1)]
        orders = pd.RangeIndex(1, n + 1, name="order")
        return pd.Series(means, orders[: self.known], np.float64).reindex(orders)


def _class_means(results: Many | Mapping[Hashable, Many]) -> dict[Hashable, _Effects]:
    pairs: Iterable[tuple[Hashable, Concepts]]
    if isinstance(results, Mapping):
        pairs = ((label, one) for label, group in results.items() for one in _many(group))
    else:
        pairs = ((check_concepts(one).subject.target, one) for one in _many(results))
    totals: dict[Hashable, _Effects] = {}
    counts: Counter[Hashable] = Counter()
    for label, one in pairs:
        effects = _Effects.of(one)
        totals[label] = totals[label].plus(effects) if label in totals else effects
        counts[label] += 1
    return {k: replace(total, values=total.values / counts[k]) for k, total in totals.items()}

"""What concepts of each order do on other inputs: held-out, attacked and noisy ones."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import pandas as pd

from harsanyi._core.checks import listing, positive_number, whole_number
from harsanyi._core.concepts import Concepts, check_concepts
from harsanyi._core.lattice import Floats, mean_by_order

__all__ = ["change_by_order", "generalization", "variance_curve"]

Many = Concepts | Iterable[Concepts]


def generalization(
    train: Many | Mapping[Hashable, Many], test: Many | Mapping[Hashable, Many]
) -> pd.Series:
    """g(m): how alike the order-m concepts of training and test inputs are (the paper's Eq. 18).

    For each class, the mean effects over its training inputs and over its test inputs are split
    into positive and negative parts, a and b, and compared by sum min(a, b) / sum max(a, b).
    g(m) is the mean over classes, leaving out any that has no effect of order m on either side.

    Args:
        train: Exact concepts of training inputs, each explained for its true class. They are
            grouped by their `target`, unless given as a mapping from classes.
        test: The same for test inputs.
    """
    names: list[tuple[str, ...]] = []
    first, second = _class_means(train, names), _class_means(test, names)
    if not first or set(first) != set(second):
        raise ValueError(
            f"Both sides need the same classes, but train has [{listing(first)}] and test has "
            f"[{listing(second)}]. Explain inputs of every class on both sides."
        )
    similarities = []
    for label, a in first.items():
        b = second[label]
        shared = np.where(np.sign(a) == np.sign(b), np.minimum(np.abs(a), np.abs(b)), 0)
        with np.errstate(invalid="ignore"):
            similarities.append(mean_by_order(shared) / mean_by_order(abs(a) + abs(b) - shared))
    return _by_order(similarities).mean().rename("generalization")


def change_by_order(clean: Many, attacked: Many) -> pd.DataFrame:
    """How far the concepts of each order move between clean and attacked inputs (Appendix D).

    Explain both inputs of a pair for the same class, from the same baseline. With draws, the mean
    effects are compared.

    Returns:
        By order: `change`, the mean |I(S | attacked) - I(S | clean)|; `change_se` across pairs;
        the clean `strength`; and `relative`, change over strength.
    """
    changes: list[Floats] = []
    strengths: list[Floats] = []
    before, after = iter(_many(clean)), iter(_many(attacked))
    for one in before:
        if (other := next(after, None)) is None:
            raise ValueError(f"clean has more results than the {len(changes)} in attacked.")
        names: list[tuple[str, ...]] = []
        effects, moved = _effects(one, names), _effects(other, names)
        if one.target != other.target:
            raise ValueError(
                f"A pair explains two classes, {one.target!r} and {other.target!r}. An attack "
                "changes the predicted class, so pass the true one as target= to both games."
            )
        changes.append(mean_by_order(np.abs(moved - effects)))
        strengths.append(mean_by_order(np.abs(effects)))
    if not changes or next(after, None) is not None:
        raise ValueError(f"clean has {len(changes)} results; attacked needs as many, at least one.")
    change, strength = _by_order(changes), _by_order(strengths).mean()
    columns = {"change": change.mean(), "change_se": change.sem(), "strength": strength}
    return pd.DataFrame(columns | {"relative": change.mean() / strength})


def variance_curve(n: int, *, sigma: float = 0.05, tau: float = 0.5) -> pd.Series:
    """Theorem 2.2 at orders 1 to n: Var I(S) / (E I(S))^2 = (1 + (sigma / tau)^2)^|S| - 1.

    It holds for a model that is linear in each variable, under input noise of standard deviation
    `sigma`, where every variable lies `tau` from its baseline.
    """
    orders = pd.RangeIndex(1, whole_number("n", n) + 1, name="order")
    ratio = (0.0 if sigma == 0 else positive_number("sigma", sigma)) / positive_number("tau", tau)
    return pd.Series(np.expm1(orders.to_numpy() * np.log1p(ratio**2)), orders, name="variance")


def _many(results: Many) -> Iterable[Concepts]:
    return [results] if isinstance(results, Concepts) else results


def _effects(result: Concepts, names: list[tuple[str, ...]]) -> Floats:
    """All dividends of a result whose variables must be those in `names`, if it has any yet."""
    if not check_concepts(result).exact:
        raise ValueError(f"This needs every dividend, but got {result.kind} concepts.")
    names[:] = names or [result.names]
    if result.names != names[0]:
        raise ValueError(f"The variables differ: {listing(names[0])} and {listing(result.names)}.")
    return check_concepts(result).terms.mean


def _class_means(
    results: Many | Mapping[Hashable, Many], names: list[tuple[str, ...]]
) -> dict[Hashable, Floats]:
    pairs: Iterable[tuple[Hashable, Concepts]]
    if isinstance(results, Mapping):
        pairs = ((label, one) for label, group in results.items() for one in _many(group))
    else:
        pairs = ((check_concepts(one).subject.target, one) for one in _many(results))
    totals: dict[Hashable, tuple[Floats, int]] = {}
    for label, one in pairs:
        total, count = totals.get(label, (np.zeros(1), 0))
        totals[label] = total + _effects(one, names), count + 1
    return {label: total / count for label, (total, count) in totals.items()}


def _by_order(rows: list[Floats]) -> pd.DataFrame:
    frame = pd.DataFrame(rows)
    return frame.set_axis(pd.RangeIndex(1, frame.shape[1] + 1, name="order"), axis=1)

"""Measures of explanations, as the papers define them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from harsanyi._core import checks, lattice
from harsanyi._core.concepts import Concepts, as_concepts
from harsanyi._methods import rounding

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["explained_ratio", "jaccard", "marginal_benefit", "rounding_floor", "unfaithfulness"]


def explained_ratio(concepts: Concepts) -> float:
    """The CVPR paper's share of the output that the kept concepts explain.

    It is Σ|I| / (Σ|I| + |v(N) - v(∅) - ΣI|) over the non-empty concepts. It can be 1 while R² is
    negative, and is 1 for any fit, so only true dividends have one.
    """
    if as_concepts(concepts).kind not in ("complete", "pruned"):
        raise ValueError(
            f"The explained ratio of {concepts.kind} concepts is always 1. Read their .r2, or "
            'summarize with method="prune".'
        )
    kept = float(np.abs(concepts._mean[1:]).sum())
    missed = abs(concepts.prediction - float(concepts._mean.sum()))
    return kept / (kept + missed) if kept + missed else 1.0


def unfaithfulness(concepts: Concepts) -> float:
    """The mean squared error between the concepts and the model, over uniform masks."""
    return (1 - as_concepts(concepts).r2) * concepts._evidence.variance


def jaccard(first: Concepts, second: Concepts) -> float:
    """Σ min(|I|, |I'|) / Σ max(|I|, |I'|) over the non-empty concepts of two results."""
    if as_concepts(first).names != as_concepts(second).names:
        raise ValueError(
            f"Both results need the same variables, but one has {checks.listing(first.names)} "
            f"and the other {checks.listing(second.names)}."
        )
    few, many = sorted((first, second), key=lambda concepts: concepts.exact)
    a, b = np.abs(few._mean[1:]), np.abs(many._mean[1:])
    matched = b if few._sets is None else np.abs([many[members] for members in few._sets[1:]])
    shared = float(np.minimum(a, matched).sum())
    either = float(a.sum() + b.sum()) - shared
    return shared / either if either else 1.0


def marginal_benefit(
    concepts: Concepts, variables: Iterable[str | int], *, context: Iterable[str | int] = ()
) -> float:
    """What `variables` T add together while `context` S is present: Σ over S' ⊆ S of I(T ∪ S')."""
    names = as_concepts(concepts).names
    inner, outer = (set(checks.positions_of(part, names)) for part in (variables, context))
    if inner & outer:
        raise ValueError(
            f"{checks.listing(names[i] for i in sorted(inner & outer))} is in both the variables "
            "and the context. Keep it in one."
        )
    if concepts._sets is not None:
        active = [inner <= set(members) <= inner | outer for members in concepts._sets]
        return float(concepts._mean[active].sum())
    codes = np.array([lattice.to_code(inner)])
    for position in outer:
        codes = np.concatenate([codes, codes | 1 << position])
    return float(concepts._mean[codes].sum())


def rounding_floor(concepts: Concepts) -> "pd.Series":
    """By order, the mean |effect| that rounding the model's outputs would give on its own.

    It is a lower bound: rounding inside the model adds to it.
    """
    import pandas as pd

    floor = rounding.floor(as_concepts(concepts))
    return pd.Series(floor, index=pd.RangeIndex(1, len(floor) + 1, name="order"), name="floor")

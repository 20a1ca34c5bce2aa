"""Measures of explanations, as the papers define them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from harsanyi._core import checks
from harsanyi._core.concepts import Concepts, check_concepts
from harsanyi._core.keys import positions_of
from harsanyi._core.terms import Dense
from harsanyi._solve import exact

if TYPE_CHECKING:
    import pandas as pd

__all__ = [
    "and_or_split",
    "explained_ratio",
    "jaccard",
    "marginal_benefit",
    "rounding_floor",
    "unfaithfulness",
]


def and_or_split(concepts: Concepts, *, tolerance: float = 0.04) -> Concepts:
    """Find the AND and OR concepts of least Σ|effect| that follow the model on every mask.

    The papers' authors measure sparsity on this split (Li and Zhang, 2023). It may hold thousands
    of concepts; for a few that a person can read, use `summarize`. The effects are fitted, add up
    to the prediction, and have their faithfulness in `.r2`. At the default tolerance, their sum
    is within 0.4% of the least. Where several splits tie, the result is a blend of them.

    Args:
        concepts: An exact result of at most 14 variables. Of draws, the mean is split.
        tolerance: How far the concepts may miss the model on a mask, as a share of |v(N) - v(∅)|.
            The solver may exceed that by up to 0.4% of the standard deviation of v.
    """
    from harsanyi._solve import split

    result = check_concepts(concepts, "Pass the result of explain.")
    tolerance = checks.positive_number("tolerance", tolerance, or_zero=True)
    if tolerance >= 1:
        raise ValueError(f"tolerance must be below 1, but is {tolerance:g}. For 4%, pass 0.04.")
    if len(result.names) > split.MAX_VARIABLES:
        raise ValueError(
            f"A split takes at most {split.MAX_VARIABLES} variables, but these concepts have "
            f"{len(result.names):,}. Group the variables, or use summarize."
        )
    if not result.exact:
        raise ValueError(
            f"These concepts are {result.kind}, and a split needs all the true dividends. "
            "Pass the result of explain, without a budget."
        )
    return split.split_of(result, tolerance)


def explained_ratio(concepts: Concepts) -> float:
    """Compute the CVPR paper's share of the output that the kept concepts explain.

    It is Σ|I| / (Σ|I| + |v(N) - v(∅) - ΣI|) over the non-empty concepts. It can be 1 while R² is
    negative, and is 1 for any fit, so only true dividends have one.
    """
    if check_concepts(concepts).kind not in ("complete", "pruned"):
        raise ValueError(
            f"The explained ratio of {concepts.kind} concepts is always 1. Read their .r2, or "
            'summarize with method="prune".'
        )
    if not concepts.terms.lists_all:
        return 1.0
    effects = concepts.terms.mean
    kept = float(np.abs(effects[1:]).sum())
    missed = abs(concepts.prediction - float(effects.sum()))
    return kept / (kept + missed) if kept + missed else 1.0


def unfaithfulness(concepts: Concepts) -> float:
    """Return the mean squared error between the concepts and the model, over uniform masks."""
    fidelity = check_concepts(concepts).fidelity
    return (1 - fidelity.r2) * fidelity.variance


def jaccard(first: Concepts, second: Concepts) -> float:
    """Compute Σ min(|I|, |I'|) / Σ max(|I|, |I'|) over the non-empty concepts of two results."""
    if check_concepts(first).names != check_concepts(second).names:
        raise ValueError(
            f"Both results need the same variables, but one has {checks.listing(first.names)} "
            f"and the other {checks.listing(second.names)}."
        )
    few, many = sorted((first.terms, second.terms), key=len)
    if not (few.lists_all and many.lists_all):
        raise ValueError(
            "The Jaccard similarity needs all concepts, and these trees have too many to list. "
            "Compare their summaries."
        )
    a, b = np.abs(few.mean[1:]), np.abs(many.mean[1:])
    if isinstance(few, Dense) and isinstance(many, Dense):
        matched = b
    else:
        matched = np.abs([many.effect(few.term(row)) for row in range(1, len(few) + 1)])
    shared = float(np.minimum(a, matched).sum())
    either = float(a.sum() + b.sum()) - shared
    return shared / either if either else 1.0


def marginal_benefit(
    concepts: Concepts, variables: Iterable[str | int], *, context: Iterable[str | int] = ()
) -> float:
    """Compute what `variables` T add together while `context` S is present.

    That is Σ over S' ⊆ S of I(T ∪ S').
    """
    names = check_concepts(concepts).names
    inner, outer = (set(positions_of(part, names)) for part in (variables, context))
    if inner & outer:
        raise ValueError(
            f"{checks.listing(names[i] for i in sorted(inner & outer))} is in both the variables "
            "and the context. Keep it in one."
        )
    return concepts.terms.benefit(tuple(inner), tuple(outer))


def rounding_floor(concepts: Concepts) -> "pd.Series":
    """Return by order the mean |effect| that rounding the model's outputs would give alone.

    It is a lower bound: rounding inside the model adds to it.
    """
    import pandas as pd

    floor = exact.rounding_floor(check_concepts(concepts))
    return pd.Series(floor, index=pd.RangeIndex(1, len(floor) + 1, name="order"), name="floor")

"""False concepts that the rounding of a model's outputs makes."""

import numpy as np

from harsanyi._core import lattice
from harsanyi._core.concepts import Concepts
from harsanyi._core.lattice import Floats
from harsanyi._core.subject import Subject


def error(subject: Subject, size: float) -> float:
    """The standard deviation of rounding in a value of that size.

    Floats near x lie 0.72 eps x apart on average, and the error is uniform over one such gap.
    """
    return float(0.72 * subject.precision * max(size, subject.magnitude) / np.sqrt(12))


def floor(result: Concepts) -> Floats:
    """The mean |I(S)| from rounding alone, by order: an error of sd s gives sd 2^(|S|/2) s."""
    orders = np.arange(1, len(result.names) + 1)
    return np.asarray(result.fidelity.rounding * np.sqrt(2 / np.pi) * 2.0 ** (orders / 2))


def dominates_from(result: Concepts) -> int | None:
    """The first order at which rounding makes up half of the strength or more."""
    effects = np.atleast_2d(np.abs(result.terms.effects)).mean(axis=0)
    drowned = np.flatnonzero(lattice.mean_by_order(effects) <= 2 * floor(result))
    return int(drowned[0]) + 1 if len(drowned) else None

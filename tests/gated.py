"""Exact results with planted AND and OR concepts, written down without a search."""

from dataclasses import replace

import numpy as np
from planted import names

import harsanyi as hs
from harsanyi._core.fidelity import Fidelity
from harsanyi._core.keys import Term
from harsanyi._core.subject import Subject
from harsanyi._core.terms import Sparse


def gated_value(effects, masks):
    """`effects` maps tuples (ANDs) and `AnyOf`s (ORs) of positions to numbers."""
    gates = {key: np.any if isinstance(key, hs.AnyOf) else np.all for key in effects}
    return sum(effect * gates[key](masks[..., list(key)], -1) for key, effect in effects.items())


def gated_summary(effects, n, dividends=None, **subject):
    terms = [Term(tuple(sorted(key)), isinstance(key, hs.AnyOf)) for key in effects]
    sparse = Sparse.of(n, terms, np.array([0.0, *effects.values()]))
    true = dividends and np.array([0.0, *dividends])
    return hs.Concepts(
        names=tuple(names(n)),
        kind="fitted",
        prediction=sum(effects.values()),
        calls=2**n,
        terms=sparse,
        subject=Subject(**subject),
        fidelity=Fidelity(variance=1.0, dividends=true),
    )


def wide_result(effects, n):
    """All the dividends of a wide model, as they are read from trees."""
    result = gated_summary(effects, n)
    return replace(result, kind="complete", calls=0)

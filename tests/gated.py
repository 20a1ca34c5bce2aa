"""Exact results with planted AND and OR concepts, written down without a search."""

from dataclasses import replace

import numpy as np
from planted import names

import harsanyi as hs
from harsanyi._core.concepts import result_of
from harsanyi._core.evidence import Evidence
from harsanyi._core.keys import Term
from harsanyi._core.result import Result
from harsanyi._core.subject import Subject
from harsanyi._core.terms import Sparse


def gated_value(effects, masks):
    """`effects` maps tuples (ANDs) and `AnyOf`s (ORs) of positions to numbers."""
    gates = {key: np.any if isinstance(key, hs.AnyOf) else np.all for key in effects}
    return sum(effect * gates[key](masks[..., list(key)], -1) for key, effect in effects.items())


def gated_summary(effects, n, dividends=None, **subject):
    terms = [Term(tuple(sorted(key)), isinstance(key, hs.AnyOf)) for key in effects]
    sparse = Sparse.of(n, terms, np.array([0.0, *effects.values()]))
    evidence = Evidence(calls=2**n, prediction=sum(effects.values()), variance=1.0)
    evidence = replace(evidence, dividends=dividends and np.array([0.0, *dividends]))
    return hs.Concepts(Result(tuple(names(n)), "fitted", sparse, Subject(**subject), evidence))


def wide_result(effects, n):
    """All the dividends of a wide model, as they are read from trees."""
    result = result_of(gated_summary(effects, n)).with_evidence(calls=0)
    return hs.Concepts(replace(result, kind="complete"))

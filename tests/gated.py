"""Exact results with planted AND and OR concepts, written down without a search."""

from dataclasses import replace

import numpy as np
from planted import names

import harsanyi as hs
from harsanyi._core import cubes
from harsanyi._core.cubes import Cubes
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


def rules_result(present, absent, weights, *, listed=True):
    """The exact result of 0.5 plus some rules. Unless `listed`, it lists only orders 1 and 2."""
    n = present.shape[1]
    rules = Cubes(n, cubes.pack(present), cubes.pack(absent), weights)
    game = Cubes.joined([Cubes.constant(n, 0.5), rules])
    dividends = game.expanded(10**6).merged()
    dividends = dividends if listed else dividends[cubes.sizes(dividends.present) <= 2]
    is_or = np.zeros(len(dividends.weights), bool)
    variance = game.values(np.random.default_rng(0).random((4096, n)) < 0.5).var()
    return hs.Concepts(
        names=tuple(names(n)),
        kind="complete",
        prediction=game.prediction,
        calls=0,
        terms=Sparse(n, dividends.weights, dividends.present, is_or, None if listed else game),
        subject=Subject(),
        fidelity=Fidelity(variance=variance),
    )


def random_rules(count, n, seed, size=4):
    """Rules of about `size` variables, most of them present, among which the first are common."""
    rng = np.random.default_rng(seed)
    chances = np.arange(3, n + 3) ** -0.7
    named = rng.random((count, n)) < size * chances / chances.sum()
    is_absent = rng.random((count, n)) < 0.35
    return named & ~is_absent, named & is_absent, rng.normal(size=count) * rng.random(count) ** 2


def rules_value(rules, masks):
    present, absent, weights = rules
    broken = ~masks @ present.T.astype(float) + masks @ absent.T.astype(float)
    return 0.5 + (broken == 0) @ weights

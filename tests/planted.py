"""Games with known answers, and the definitions written out the slow way."""

from itertools import chain, combinations

import numpy as np
from hypothesis import strategies as st

import harsanyi as hs


def names(n):
    return [f"x{i}" for i in range(n)]


def all_masks(n):
    return (np.arange(2**n)[:, None] >> np.arange(n) & 1).astype(bool)


def subsets(items):
    items = tuple(items)
    return chain.from_iterable(combinations(items, k) for k in range(len(items) + 1))


def index(members):
    return sum(1 << i for i in members)


def table_game(values, labels=None):
    n = values.shape[-1].bit_length() - 1
    return hs.Game(lambda masks: values[..., masks @ (1 << np.arange(n))], labels or names(n))


def planted_game(effects, n, labels=None):
    def value(masks):
        return sum(c * masks[:, list(s)].all(axis=1) for s, c in effects.items()) + 0.0

    return hs.Game(value, labels or names(n))


def dividend(values, members):
    return sum((-1) ** (len(members) - len(t)) * values[index(t)] for t in subsets(members))


def smooth_table(n, seed, draws=None):
    """The outputs of a small random network, which has concepts of every order."""
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=(n, 5)) + 0.1 * rng.normal(size=(draws or 1, n, 5))
    values = np.tanh(all_masks(n) @ weights / 2 + rng.normal(size=5)) @ rng.normal(size=5)
    return values if draws else values[0]


def r2(concepts, values):
    return 1 - np.mean((concepts(all_masks(len(concepts.names))) - values) ** 2) / values.var()


def tables(low=1, high=6):
    return st.builds(
        lambda n, seed: np.random.default_rng(seed).normal(size=2**n),
        st.integers(low, high),
        st.integers(0, 2**32),
    )

import types

import numpy as np
import pytest

import harsanyi as hs


class Recorded(hs.Game):
    """A game that keeps every mask it is asked about in `asked`; `truth` keeps none."""

    def __init__(self, fn, n):
        def record(masks):
            self.asked.extend(map(bytes, masks))
            return fn(masks)

        super().__init__(record, [f"x{i}" for i in range(n)])
        self.asked, self.truth = [], fn

    def r2(self, concepts, masks=None):
        """R² against the game itself, by default on fresh uniform masks."""
        if masks is None:
            masks = np.random.default_rng(99).random((4000, len(self.names))) < 0.5
        truth = self.truth(masks)
        return 1 - np.mean((concepts(masks) - truth) ** 2) / truth.var()


def network(n, seed=0):
    rng = np.random.default_rng(seed)
    first = rng.normal(size=(n, 6)) * rng.permutation(np.arange(1, n + 1) ** -0.5)[:, None]
    last = rng.normal(size=6)
    return Recorded(lambda masks: np.maximum((masks - 0.4) @ first, 0) @ last, n)


def planted(effects, n, noise=0.0):
    rng = np.random.default_rng(1)

    def fn(masks):
        values = sum(effect * masks[:, list(s)].all(axis=1) for s, effect in effects.items())
        return values + noise * rng.normal(size=len(masks))

    return Recorded(fn, n)


@pytest.fixture(scope="session")
def games():
    return types.SimpleNamespace(of=Recorded, network=network, planted=planted)


@pytest.fixture(scope="session")
def dense():
    """A small ReLU network on 30 variables, and its estimate."""
    game = network(30)
    return game, hs.explain(game, budget=600)

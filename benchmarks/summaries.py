"""How faithful twenty concepts are, and what they cost.

    python benchmarks/summaries.py [TABLES.npz]

TABLES.npz holds arrays of 2^n model outputs, indexed by bit mask. Without it, the tables come
from an MLP on twelve of scikit-learn's wines.
"""

import sys

import numpy as np
from common import all_masks, mlp, race
from sklearn.datasets import load_wine
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale

import harsanyi as hs
from harsanyi._core import lattice


def wine_tables():
    data, labels = load_wine(return_X_y=True)
    data = scale(data)
    model = MLPClassifier((100, 100), max_iter=500, random_state=0).fit(data, labels)
    return [hs.tabular(model, row, background=data)(all_masks(13)) for row in data[::15]]


def faithfulness(values):
    """R² of each way to choose, worked out afresh from all masks."""
    n = lattice.width(values)
    game = hs.Game(lambda masks: values[lattice.to_codes(masks)], [f"x{i}" for i in range(n)])
    concepts, masks = hs.explain(game), all_masks(n)
    largest = concepts.to_frame(top=20)
    rebuilt = {
        "the 20 largest dividends": values[0]
        + sum(
            effect * masks[:, [game.names.index(name) for name in concept]].all(axis=1)
            for concept, effect in zip(largest.concept, largest.effect, strict=True)
        ),
        **{m: hs.summarize(concepts, size=20, method=m)(masks) for m in ("prune", "fit")},
    }
    assert np.allclose(rebuilt["fit"][[0, -1]], values[[0, -1]], rtol=0, atol=1e-12)
    return {name: 1 - np.mean((v - values) ** 2) / values.var() for name, v in rebuilt.items()}


def cost(n):
    """In transforms of the same size."""
    concepts = hs.explain(hs.tabular(mlp(n), np.linspace(-3, 3, n), baseline=0))
    table = np.zeros(2**n)
    jobs = {
        "transform": lambda: lattice.moebius(table),
        "fit": lambda: hs.summarize(concepts, size=20),
        "prune": lambda: hs.summarize(concepts, size=20, method="prune"),
    }
    seconds = race(jobs, 5)
    return ", ".join(
        f"{k} {s * 1e3:.1f} ms ({s / seconds['transform']:.0f})" for k, s in seconds.items()
    )


if __name__ == "__main__":
    tables = np.load(sys.argv[1]).values() if sys.argv[1:] else wine_tables()
    scores = [faithfulness(values) for values in tables]
    for name in scores[0]:
        r2 = [score[name] for score in scores]
        print(f"{name:<26} mean R² {np.mean(r2):7.4f}, worst {min(r2):7.4f}")
    for n in (16, 20):
        print(f"n = {n}: {cost(n)}")

"""How faithful a few concepts are, and what they cost.

    python benchmarks/summaries.py [TABLES.npz]

It trains three models on data that comes with scikit-learn, and explains four unseen rows of each.
TABLES.npz, in their place, holds arrays of 2^n model outputs, indexed by bit mask.
"""

import sys
import time

import numpy as np
import pandas as pd
from common import all_masks, race
from sklearn import datasets
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import harsanyi as hs
from harsanyi._core import lattice
from harsanyi._core.feedback import quiet

METHODS = {"prune": {"method": "prune"}, "fit": {}, "fit, and-or": {"gates": "and-or"}}
SIZES = (10, 20)


def own_tables():
    """Each name is that of a model, with the number of a row."""
    cases = {
        "wine_mlp": (datasets.load_wine, MLPClassifier((100,) * 4, random_state=0)),
        "cancer_mlp": (datasets.load_breast_cancer, MLPClassifier((100,) * 4, random_state=0)),
        "diabetes_trees": (datasets.load_diabetes, GradientBoostingRegressor(random_state=0)),
    }
    for name, (load, model) in cases.items():
        X, y = load(return_X_y=True)
        train, test, known, _ = train_test_split(scale(X[:, :14]), y, random_state=0)
        model.fit(train, known)
        for i, row in enumerate(test[:4]):
            yield f"{name}_{i}", hs.tabular(model, row, baseline=train.mean(0))(all_masks(len(row)))


def explained(values):
    names = [f"x{i}" for i in range(lattice.width(values))]
    return hs.explain(hs.Game(lambda masks: values[lattice.to_codes(masks)], names))


def faithfulness(values):
    """R² of each way to choose, worked out afresh from the concepts' keys on all masks."""
    concepts, masks = explained(values), all_masks(lattice.width(values))

    def r2(frame):
        rebuilt = np.full(len(values), values[0])
        for key, effect in zip(frame.concept, frame.effect, strict=True):
            present = masks[:, [concepts.names.index(name) for name in key]]
            rebuilt += effect * (present.any(1) if isinstance(key, hs.AnyOf) else present.all(1))
        return 1 - np.mean((rebuilt - values) ** 2) / values.var()

    scores = {}
    for size in SIZES:
        scores[size, "the largest dividends"] = r2(concepts.to_frame(top=size))
        for name, options in METHODS.items():
            scores[size, name] = r2(hs.summarize(concepts, size=size, **options).to_frame())
    return scores


def cost(tables, size):
    """The CPU time of each method, over that of a fit with ANDs alone."""
    results = [explained(values) for values in tables]
    jobs = {
        name: lambda options=options: [hs.summarize(r, size=size, **options) for r in results]
        for name, options in METHODS.items()
    }
    seconds = race(jobs, 3, clock=time.process_time)
    ratios = ", ".join(f"{name} {own / seconds['fit']:.2f}" for name, own in seconds.items())
    return f"{ratios}; a fit takes {1e3 * seconds['fit'] / len(results):.0f} ms"


if __name__ == "__main__":
    with threadpool_limits(1), quiet():
        tables = dict(np.load(sys.argv[1]) if sys.argv[1:] else own_tables())
        scores = pd.DataFrame({name: faithfulness(values) for name, values in tables.items()})
        by_model = scores.T.groupby(lambda name: name.rpartition("_")[0], sort=False).mean().T
        overall = scores.agg(["mean", "min"], axis=1)
        print(overall.join(by_model).round(4).to_string())
        for size in SIZES:
            print(f"Time for {size} concepts: {cost(tables.values(), size)}")

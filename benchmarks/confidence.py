"""Do an estimate's `se` and `confidence` hold with another seed?

    python benchmarks/confidence.py [--inputs 5] [--seeds 3]

A concept is confident at 0.95 or more. It returns if another seed's result holds it too, with an
effect within three of the first result's standard errors. Every ordered pair of seeds counts.
"""

import argparse
import itertools
import warnings

import estimator_games as games
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import harsanyi as hs
from harsanyi._core.feedback import quiet

VIEWS = {
    "the estimate": lambda concepts: concepts,
    "default summary": hs.summarize,
    "20 concepts": lambda concepts: hs.summarize(concepts, size=20),
    "20, both gates": lambda concepts: hs.summarize(concepts, size=20, gates="and-or"),
    "20, pruned": lambda concepts: hs.summarize(concepts, size=20, method="prune"),
}


def planted(index):
    """Twelve concepts of one to three among 40 variables, of which some drown in the noise."""
    rng = np.random.default_rng(index)
    sets = [rng.choice(40, 1 + k % 3, replace=False) for k in range(12)]
    effects = rng.choice([-1, 1], 12) * 10 ** rng.uniform(-1, 0.5, 12)
    phases = rng.uniform(0, 2 * np.pi, 40)

    def fn(masks):
        holding = np.array([masks[:, members].all(axis=1) for members in sets])
        return effects @ holding + 0.3 * np.sin(masks @ phases)

    return 40, fn


MODELS = {  # name: (input -> game, calls)
    "MLP, 30 columns": (lambda index: games.mlp("breast_cancer", index), 1000),
    "MLP, 30 columns, few calls": (lambda index: games.mlp("breast_cancer", index), 300),
    "MLP, 64 columns": (lambda index: games.mlp("digits", index), 600),
    "LightGBM, 100 columns": (games.trees, 600),
    "planted, with noise": (planted, 400),
}


def returns(results):
    """A row for each concept of each result, against each other result."""
    for one, other in itertools.permutations(results, 2):
        effects = dict(iter(other))
        for rank, row in enumerate(one.to_frame().itertuples()):
            gap = abs(effects.get(row.concept, np.inf) - row.effect)
            yield {
                "rank": rank,
                "joint": row.order > 1,
                "confident": row.confidence >= 0.95,
                "returned": gap <= 3 * row.se,
            }


def figures(rows):
    sure = rows[rows.confident]
    return pd.Series(
        {
            "confident": len(sure),
            "returned": sure.returned.mean(),
            "interactions": sure.joint.sum(),
            "returned of those": sure.returned[sure.joint].mean(),
            "top 5 confident": rows.confident[rows["rank"] < 5].mean(),
            "others returned": rows.returned[~rows.confident].mean(),
        }
    )


def report(estimates):
    """`estimates` maps (model, input) to the results of several seeds."""
    rows = pd.DataFrame(
        {"model": model, "view": view, **row}
        for (model, _), results in estimates.items()
        for view, make in VIEWS.items()
        for row in returns(list(map(make, results)))
    )
    for key in ("view", "model"):
        print(rows.groupby(key, sort=False).apply(figures).round(3).to_string(), "\n")
    print(figures(rows).round(3).to_string())
    return rows


def estimate(model, index, seed):
    make, budget = MODELS[model]
    n, fn = make(index)
    return hs.explain(hs.Game(fn, map(str, range(n))), budget=budget, seed=seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--inputs", type=int, nargs="+", default=[5])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    with threadpool_limits(1), quiet(), warnings.catch_warnings(action="ignore"):
        cases = itertools.product(MODELS, options.inputs)
        report({case: [estimate(*case, s) for s in range(options.seeds)] for case in cases})

"""Planted evidence among many sources: ours beside ContextCite's Lasso and leave-one-out.

    python benchmarks/sources.py [--sources 32 300] [--cases 10] [--first 0] [--budget N]

An answer's log-odds rise by 6 to 12 when its evidence is present. Two distractors lower them by
about 1, every source moves them a little, and each prompt has noise of its own, which is larger
without the evidence. The peers get as many calls as `explain` chose to make.
"""

import argparse
import time
import warnings
import zlib

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import harsanyi as hs
from harsanyi._core.feedback import quiet

EVIDENCE = {  # kind: (sources, whether they give the answer)
    "single": (1, lambda kept: kept[:, 0]),
    "joint": (2, lambda kept: kept.all(axis=1)),
    "redundant": (2, lambda kept: kept.any(axis=1)),
    "three redundant": (3, lambda kept: kept.any(axis=1)),
    "a and (b or c)": (3, lambda kept: kept[:, 0] & kept[:, 1:].any(axis=1)),
}


def planted(kind, n, case):
    """The sources of the evidence, and the function from masks to log-odds."""
    (count, rule), rng = EVIDENCE[kind], np.random.default_rng([n, case, len(kind)])
    order, strength = rng.permutation(n), rng.uniform(6, 12)
    slopes = rng.normal(0, 0.5 / np.sqrt(n), n)
    slopes[order[-2:]] -= rng.uniform(0.5, 1.5, 2)

    def log_odds(masks):
        holds = rule(masks[:, order[:count]])
        noise = ndtri([(zlib.crc32(mask.tobytes()) + 0.5) / 2**32 for mask in masks])
        return strength * (holds - 0.6) + masks @ slopes + np.where(holds, 0.1, 0.3) * noise

    return set(order[:count]), log_odds


def lasso(fn, n, calls, rng):
    """ContextCite's fit: uniform masks, standardised, and a penalty of 0.01."""
    masks = rng.random((calls, n)) < 0.5
    fit = make_pipeline(StandardScaler(), Lasso(alpha=0.01, max_iter=10_000))
    return fit.fit(masks.astype(float), fn(masks)).predict, fit[-1].coef_ / fit[0].scale_


def leave_one_out(fn, n, calls, rng):
    """Each source's loss when it alone is removed, for as many sources as the calls allow."""
    tried, losses, whole = rng.permutation(n)[: calls - 1], np.zeros(n), fn(np.ones((1, n), bool))
    losses[tried] = whole - fn(~np.eye(n, dtype=bool)[tried])
    return (lambda masks: whole - ~masks @ losses), losses


def compare(kind, n, case, budget):
    (evidence, fn), rng = planted(kind, n, case), np.random.default_rng(case)
    game = hs.Game(fn, map(str, range(n))).replace(sparse_prior=True)  # as `hs.answer` makes it
    start = time.process_time()
    concepts = hs.explain(game, budget=budget, seed=case)
    row = {"calls": concepts.calls, "seconds": time.process_time() - start}
    methods = {
        "ours": (concepts, hs.shapley_values(concepts).to_numpy()),
        "Lasso": lasso(fn, n, concepts.calls, rng),
        "one out": leave_one_out(fn, n, concepts.calls, rng),
    }
    fresh = rng.random((1000, n)) < 0.5
    truth = fn(fresh)
    for name, (predict, scores) in methods.items():
        row[f"found: {name}"] = set(np.argsort(-scores)[: len(evidence)]) == evidence
        row[f"unexplained: {name}"] = np.mean((predict(fresh) - truth) ** 2) / truth.var()
    row["ratio"] = row["unexplained: ours"] / row["unexplained: Lasso"]
    return row | {"stated": 1 - concepts.r2}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sources", type=int, nargs="+", default=[32, 300])
    parser.add_argument("--cases", type=int, default=10, help="of each kind")
    parser.add_argument("--first", type=int, default=0, help="the first case's seed")
    parser.add_argument("--budget", type=int)
    options = parser.parse_args()
    cases = range(options.first, options.first + options.cases)
    with threadpool_limits(1), quiet(), warnings.catch_warnings(action="ignore"):
        for n in options.sources:
            rows = {(k, c): compare(k, n, c, options.budget) for k in EVIDENCE for c in cases}
            frame = pd.DataFrame.from_dict(rows, orient="index").astype(float)
            means = frame.groupby(level=0, sort=False).mean()
            means.loc["all"] = frame.mean()
            print(f"\n{n} sources, means of {len(cases)} cases\n{means.T.round(3).to_string()}")

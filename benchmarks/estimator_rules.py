"""Does an estimate know when it is wrong? Planted rules that need many variables present.

    python benchmarks/estimator_rules.py [rules] [smooth] [--games 400] [--first 0] [--sources]

Each game is drawn from its own seed. `rules` counts the estimates whose stated R² is more than 0.1
above the true one, and those of them that gave no warning. `smooth` counts false alarms.
With --sources, each game is estimated as an answer with 24 sources is, from 64 calls.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

import harsanyi as hs
from harsanyi._core.feedback import quiet

WIDTHS = (14, 20, 30, 60)
BUDGETS = (100, 100, 300, 300, 1000)
SIZES = (5, 6, 7, 8, 10, 12)  # variables in a rule
SHARES = (0.05, 0.2, 0.5, 0.9)  # of the variance, that each rule would hold alone
BACKGROUNDS = ("additive", "pairwise", "MLP", "logistic")
FRESH = 1500


def smooth(kind, n, rng):
    """A function of masks with variance 1. Most variables push one way, as in a trained model."""
    weights = rng.permutation(np.arange(1, n + 1) ** -0.7)
    slopes = weights * rng.normal(0.7, 1, n)
    pairs = np.triu(rng.normal(0.2, 0.7, (n, n)), 1) * np.outer(weights, weights)
    first, last = weights[:, None] * rng.normal(0.3, 1, (n, 8)), rng.normal(size=8)
    fn = {
        "additive": lambda masks: masks @ slopes,
        "pairwise": lambda masks: masks @ slopes + ((masks @ pairs) * masks).sum(axis=1),
        "MLP": lambda masks: np.maximum((masks - 0.4) @ first, 0) @ last,
        "logistic": lambda masks: expit(3 * (masks - 0.5) @ slopes / np.linalg.norm(slopes)),
    }[kind]
    sd = fn(rng.random((FRESH, n)) < 0.5).std()
    return lambda masks: fn(masks) / sd


def planted(n, count, rng):
    """Rules, as pairs of variables and an effect."""
    rules = []
    for size, share in zip(rng.choice(SIZES, count), rng.choice(SHARES, count), strict=True):
        effect = rng.choice([-1, 1]) * np.sqrt(2.0**size * share / (1 - share))
        rules.append((rng.choice(n, size, replace=False), effect))
    return rules


def true_r2(concepts, fn, rules, rng):
    """Over uniform masks, by importance sampling: plain draws would miss the rules again.

    The sample mixes uniform masks, masks that hold a rule, and masks that keep most variables.
    """
    n = len(concepts.names)
    keeps = [np.full(n, keep) for keep in (0.5, 0.7, 0.9)]
    keeps += [np.where(np.isin(np.arange(n), members), 1, 0.5) for members, _ in rules]
    masks = np.vstack([rng.random((FRESH, n)) < keep for keep in keeps])
    weights = 1 / sum(np.where(masks, 2 * keep, 2 - 2 * keep).prod(axis=1) for keep in keeps)
    truth = fn(masks)
    variance = np.cov(truth, aweights=weights, ddof=0)
    return 1 - np.average((concepts(masks) - truth) ** 2, weights=weights) / variance


def trial(seed, with_rules, sources=False):
    rng = np.random.default_rng(seed)
    n, budget, kind = rng.choice(WIDTHS), rng.choice(BUDGETS), rng.choice(BACKGROUNDS)
    if sources:
        n, budget = 24, 64
    background = smooth(kind, n, rng)
    rules = planted(n, rng.choice([1, 1, 2, 3]) if with_rules else 0, rng)

    def fn(masks):
        parts = (effect * masks[:, members].all(axis=1) for members, effect in rules)
        return background(masks) + sum(parts)

    game = hs.Game(fn, map(str, range(n))).replace(sparse_prior=sources)
    with warnings.catch_warnings(record=True, action="always") as caught:
        concepts = hs.explain(game, budget=budget, seed=seed)
    truth = true_r2(concepts, fn, rules, rng)
    overstated = concepts.r2 > truth + 0.1
    return {
        "seed": seed,
        "variables": n,
        "budget": budget,
        "background": kind,
        "rules": [(len(members), round(float(effect), 1)) for members, effect in rules],
        "stated": concepts.r2,
        "low": concepts.r2_interval[0],
        "true": truth,
        "warned": bool(caught),
        "of a rule": any("near the full input" in str(warning.message) for warning in caught),
        "overstated": overstated,
        "silent": overstated and not caught,
    }


def sweep(part, seeds, sources):
    frame = pd.DataFrame([trial(seed, part == "rules", sources) for seed in seeds])
    columns = {"seed": "size", "stated": "mean", "true": "mean"}
    columns |= dict.fromkeys(["warned", "of a rule", "overstated", "silent"], "sum")
    for key in ("budget", "background"):
        table = frame.groupby(key).agg(columns).rename(columns={"seed": "games"})
        print(f"\n{part}, by {key}\n{table.round(3).to_string()}")
    wrong = frame[frame.silent | (frame.warned & (part == "smooth"))]
    print(f"\nSilent faults and false alarms\n{wrong.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["rules", "smooth"])
    parser.add_argument("--games", type=int, default=400)
    parser.add_argument("--first", type=int, default=0, help="the first game's seed")
    parser.add_argument("--sources", action="store_true")
    options = parser.parse_args()
    with threadpool_limits(1), quiet():
        for name in options.parts:
            sweep(name, range(options.first, options.first + options.games), options.sources)

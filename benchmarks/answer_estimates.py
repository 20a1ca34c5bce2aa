"""Answers with 24 sources, from 64 calls: the estimator against ContextCite's Lasso.

    python benchmarks/answer_estimates.py [flan-t5[:COUNT]] [SmolLM2[:COUNT]] [--development]

The models come from Hugging Face. Their outputs are kept in $HARSANYI_CACHE, or in the temporary
folder. A question takes about 170 calls.
"""

import argparse
import warnings

import estimator_questions as questions
import numpy as np
import pandas as pd
from scipy.special import log_expit
from scipy.stats import spearmanr
from sklearn.linear_model import Lasso, LassoCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import harsanyi as hs
from harsanyi._core.feedback import quiet
from harsanyi._solve.sampling import new_masks

N, CALLS, FRESH = questions.SOURCES, 64, 60


def ours(fn):
    """What `explain` gives for the game of `hs.answer`, whose values `fn` keeps on disk."""
    game = hs.Game(fn, map(str, range(N))).replace(sparse_prior=True)
    with warnings.catch_warnings(record=True, action="always", category=hs.HarsanyiWarning) as said:
        concepts = hs.explain(game, budget=CALLS)
    return concepts, any(warning.category is hs.HarsanyiWarning for warning in said)


def peer(fn, lasso):
    """Its uniform masks begin with the estimator's own, so that both have the same luck."""
    masks, uniform = new_masks(np.zeros((0, N), bool), 2 * CALLS, seed=0)
    masks = masks[uniform][:CALLS]
    return make_pipeline(StandardScaler(), lasso).fit(masks.astype(float), fn(masks))


def drop(fn, scores, top):
    """How far the answer's log-probability falls without the sources of highest score."""
    masks = np.ones((2, N), bool)
    masks[1, np.argsort(-scores)[:top]] = False
    whole, rest = log_expit(fn(masks))
    return whole - rest


def compare(fn):
    fresh = np.random.default_rng(12345).random((FRESH, N)) < 0.5
    truth, (concepts, warned) = fn(fresh), ours(fn)
    lasso, tuned = peer(fn, Lasso(alpha=0.01)), peer(fn, LassoCV(max_iter=10_000))
    guesses = {"ours": concepts(fresh), "Lasso": lasso.predict(fresh)}
    scores = {
        "ours": hs.shapley_values(concepts).to_numpy(),
        "Lasso": lasso[-1].coef_ / lasso[0].scale_,
    }

    def unexplained(guess):
        return np.mean((guess - truth) ** 2) / truth.var()

    row = {
        "ratio": unexplained(guesses["ours"]) / unexplained(guesses["Lasso"]),
        "to tuned": unexplained(guesses["ours"]) / unexplained(tuned.predict(fresh)),
        "R² stated": concepts.r2,
        "warned": float(warned),
    }
    row |= {f"R² {name}": 1 - unexplained(guess) for name, guess in guesses.items()}
    row |= {f"rank {name}": spearmanr(guess, truth).statistic for name, guess in guesses.items()}
    for top in (1, 3, 5):
        row |= {f"top-{top} {name}": drop(fn, each, top) for name, each in scores.items()}
    return row


def report(name, indices):
    rows = {}
    for index in indices:
        rows[index] = compare(questions.game(name, index))
        print(f"{rows[index]['ratio']:.2f}  {questions.QUESTIONS[index][0]}", flush=True)
    frame = pd.DataFrame.from_dict(rows, orient="index")
    frame.loc["mean"] = frame.mean()
    print(f"\n{name}\n{frame.round(3).to_string()}\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=list(questions.MODELS))
    parser.add_argument("--development", action="store_true", help="not the held-out questions")
    options = parser.parse_args()
    first = len(questions.DEVELOPMENT)
    chosen = range(first) if options.development else range(first, len(questions.QUESTIONS))
    with threadpool_limits(1), quiet():
        for model in options.models:
            name, _, count = model.partition(":")
            report(name, chosen[: int(count or len(chosen))])

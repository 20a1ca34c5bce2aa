"""A default review of an MLP on 30 columns and 2,000 rows, against shap's PermutationExplainer.

Both get the same 100 background rows and one thread, and times are CPU seconds. The truth for a few
rows is a review with 40 times the orders. shap explains those rows at two budgets. Its error falls
with the root of the budget, which gives the time at which it would equal ours, for all rows.
"""

import argparse
import copy
import logging
import time
import warnings

import numpy as np
import shap
from sklearn.datasets import load_breast_cancer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import harsanyi as hs

COLUMNS, CHECKED = 30, 50


def independent(rng):
    X = rng.normal(size=(6000, COLUMNS))
    return X, X @ rng.normal(size=COLUMNS) / 3 + X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) * X[:, 3]


def correlated(rng):
    """The breast cancer data's 30 columns, resampled with noise, and the diagnosis as 0 or 1."""
    X, y = load_breast_cancer(return_X_y=True)
    rows = rng.integers(len(X), size=6000)
    return scale(X)[rows] + rng.normal(0, 0.1, (6000, COLUMNS)), y[rows]


CASES = {
    "classifier": (MLPClassifier, correlated),
    "regressor": (MLPRegressor, correlated),
    "independent": (MLPRegressor, independent),
}


def network(case):
    kind, data = CASES[case]
    X, y = data(np.random.default_rng(0))
    with warnings.catch_warnings(action="ignore"):
        return kind(hidden_layer_sizes=(64, 64), max_iter=30, random_state=0).fit(X, y), X


def score_of(model):
    """The number that a review explains, as a function for shap."""
    if isinstance(model, MLPRegressor):
        return model.predict
    raw = copy.copy(model)
    raw.out_activation_ = "identity"  # its probabilities round to 1, and so lose their log-odds
    return lambda rows: raw.predict_proba(rows)[:, 1]


def timed(job):
    start = time.process_time()
    return job(), time.process_time() - start


def error(values, truth):
    return np.sqrt(np.mean((values - truth) ** 2) / np.mean(truth**2))


def reviewed(model, rows, background):
    run = hs.review(model, rows, background=background, rows="all", n_jobs=1)
    return hs.shapley_values(run).to_numpy(), run.variables(), run.interactions()


def main(case, count):
    logging.getLogger("harsanyi").setLevel("ERROR")
    model, X = network(case)
    rows, background = X[:count], X[-100:]
    fine = hs.review(model, rows[:CHECKED], background=background, budget=5000, seed=1, n_jobs=1)
    truth = hs.shapley_values(fine).to_numpy()
    (values, variables, interactions), ours = timed(lambda: reviewed(model, rows, background))
    our_error = error(values[:CHECKED], truth)
    stated = variables["se"][[f"x{j}" for j in range(COLUMNS)]].to_numpy()
    covered = np.mean(np.abs(values[:CHECKED] - truth) <= 1.96 * stated)
    print(f"{case}\nharsanyi: {ours:.1f} s for {count:,} rows, error {our_error:.2%}")
    print(f"  1.96 standard errors cover {covered:.0%} of the true values")
    print(f"  strongest: {', '.join(' & '.join(c) for c in interactions['concept'][:2])}")

    explainer = shap.PermutationExplainer(score_of(model), background, seed=0)
    explainer(rows[:1], silent=True)  # which compiles
    for budget in (500, 2000):
        found, seconds = timed(lambda b=budget: explainer(rows[:CHECKED], max_evals=b, silent=True))
        theirs, seconds = error(found.values, truth), seconds * count / CHECKED
        equal = seconds * (theirs / our_error) ** 2
        print(
            f"shap {shap.__version__}, max_evals={budget}: {seconds:.0f} s, error {theirs:.2%}; "
            f"at our error {equal:.0f} s, of which ours is {ours / equal:.3f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rows", type=int, default=2000)
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.cases:
            main(name, options.rows)

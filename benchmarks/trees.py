"""Whole reviews of tree models beside their peers and `predict`, in CPU seconds on one thread.

    python benchmarks/trees.py [census] [wide] [long] [growth] [difference] [compile] [memory]

A review gives all rows' Shapley values, the variables and the interactions, against 100 background
rows. The peers are timed on a few rows, and scaled up. Training the wide model takes minutes, so
models are kept in the folder HARSANYI_MODELS, if that is set.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import cache

import joblib
import numpy as np
import pandas as pd
from common import CENSUS_COLUMNS, data_file
from threadpoolctl import threadpool_limits

import harsanyi as hs

BACKGROUND = 100
trained = joblib.Memory(os.environ.get("HARSANYI_MODELS"), verbose=0).cache


@cache
def table(name):
    """One-hot Census with 0 or 1 for the income, or 20,000 rows of so many normal columns."""
    if name == "Census":
        path = data_file("adult/adult.data")
        frame = pd.read_csv(path, names=CENSUS_COLUMNS, skipinitialspace=True)
        columns = frame.drop(columns=["fnlwgt", "education", "income"])
        return pd.get_dummies(columns).astype(float), (frame["income"] == ">50K") * 1
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, name)).astype(np.float32)
    y = X @ (rng.normal(size=name) / np.arange(1, name + 1) ** 0.5) + X[:, 0] * X[:, 1]
    y += np.sin(2 * X[:, 2]) * X[:, 3] + (X[:, 4] > 0) * X[:, 5] * X[:, 6]
    return X, y + 0.5 * rng.normal(size=len(X))


@trained
def model_of(library, data, **options):
    import lightgbm
    import xgboost
    from sklearn import ensemble

    module = {"XGB": xgboost, "LGBM": lightgbm, "RandomForest": ensemble}[library]
    kind = getattr(module, library + ("Classifier" if data == "Census" else "Regressor"))
    return kind(n_jobs=1, random_state=0, **options).fit(*table(data))


def timed(job, *arguments, **options):
    start = time.process_time()
    result = job(*arguments, **options)
    return time.process_time() - start, result


def reviewed(model, rows, background, **options):
    run = hs.review(model, rows, background=background, groups={}, **options)
    assert run.finished == len(rows), run.status
    return run, hs.shapley_values(run), run.variables(), run.interactions()


def warm_up():
    from sklearn.tree import DecisionTreeRegressor

    X = np.random.default_rng(0).normal(size=(200, 30))
    reviewed(DecisionTreeRegressor().fit(X, X.sum(axis=1)), X[:9], X[:9])[0][0]


def shap_peer(model, background):
    import shap

    explainer = shap.TreeExplainer(model, background)
    return lambda rows: np.atleast_3d(explainer.shap_values(rows, check_additivity=False))[..., -1]


def contributions_peer(model, background):
    from xgboost import DMatrix

    booster = model.get_booster()
    return lambda rows: booster.predict(DMatrix(rows), pred_contribs=True)


def woodelf_peer(model, background):
    from woodelf import WoodelfExplainer

    def values(rows):
        explainer = WoodelfExplainer(model, pd.DataFrame(background).rename(columns=named))
        return explainer.shap_values(pd.DataFrame(rows).rename(columns=named), verbose=False)

    def named(column):
        return column if isinstance(column, str) else f"f{column}"

    return values


def compare(title, model, X, rows, peers):
    """`peers` maps a name to a peer and its rows. One that fails is reported with its error."""
    background = X[-BACKGROUND:]
    ours, (run, values, *_) = timed(reviewed, model, X[:rows], background)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    bare, _ = timed(model.predict, X[:rows])
    print(f"\n{title}, {rows:,} rows: {ours:.2f} s, {ours / bare:.0f} times predict")
    print(f"  peak of the process {peak:.2f} GB; one row's summary {timed(run.row, 0)[0]:.2f} s")
    for name, (peer, count) in peers.items():
        try:
            seconds, theirs = timed(peer(model, background), X[:count])
        except Exception as error:
            print(f"  {name:<16}fails: {type(error).__name__}: {str(error)[:70]}")
            continue
        seconds *= rows / count
        print(f"  {name:<16}{seconds:8.1f} s from {count:,} rows; ours is {ours / seconds:.3f}")
        if peer is shap_peer:
            print(f"  largest gap to it {np.abs(values[:count] - theirs).to_numpy().max():.0e}")


def census():
    X = table("Census")[0]
    peers = {
        "shap": (shap_peer, 1000),
        "pred_contribs": (contributions_peer, 1000),
        "woodelf": (woodelf_peer, len(X)),  # whose tables are worth it only for many rows
    }
    compare("XGBoost, 100 trees of depth 6", model_of("XGB", "Census"), X, len(X), peers)


def wide():
    model = model_of("XGB", 200, n_estimators=1000, max_depth=8, learning_rate=0.05)
    peers = {"shap": (shap_peer, 30), "pred_contribs": (contributions_peer, 30)}
    compare("XGBoost, 1,000 trees of depth 8, 200 columns", model, table(200)[0], 20_000, peers)


def long():
    for data in ("Census", 50):
        X, name = table(data)[0], data if data == "Census" else f"{data} columns"
        leafy = model_of("LGBM", data, num_leaves=255, verbose=-1)
        compare(f"LightGBM, 255 leaves, {name}", leafy, X, 2000, {"shap": (shap_peer, 50)})
        tried = "sqrt" if data == "Census" else 0.33
        forest = model_of("RandomForest", data, n_estimators=30, max_features=tried)
        compare(f"30 fully grown trees, {name}", forest, X, 2000, {"shap": (shap_peer, 20)})


def growth():
    def seconds(rows, trees, columns):
        model, X = model_of("XGB", columns, n_estimators=trees), table(columns)[0]
        return timed(reviewed, model, X[:rows], X[-BACKGROUND:])[0]

    first = seconds(2000, 50, 20)
    sizes = {"rows": (20_000, 50, 20), "trees": (2000, 500, 20), "columns": (2000, 50, 200)}
    for name, size in sizes.items():
        print(f"Ten times the {name}: {seconds(*size) / first:.1f} times as long")


def difference():
    X = table("Census")[0]
    new, old = model_of("XGB", "Census"), model_of("LGBM", "Census", verbose=-1)
    models = (hs.difference(new, old), new, old)
    both, *each = (timed(reviewed, model, X[:10_000], X[-BACKGROUND:])[0] for model in models)
    print(f"XGBoost less LightGBM: {both / sum(each):.2f} of the two reviews")


def first_compile():
    with tempfile.TemporaryDirectory() as folder:
        for _ in ("compiling", "cached"):
            in_own_process("warm", NUMBA_CACHE_DIR=folder)


def memory():
    for copies in (1, 10):
        in_own_process("copies", str(copies))


def in_own_process(*arguments, **environment):
    subprocess.run([sys.executable, __file__, *arguments], check=True, env=os.environ | environment)


def copies(count):
    X = table("Census")[0].astype(np.float32)
    rows = pd.concat([X] * count, ignore_index=True)
    with tempfile.TemporaryDirectory() as folder:
        options = {"background": X[-BACKGROUND:], "out": folder}
        seconds, _ = timed(hs.review, model_of("XGB", "Census"), rows, **options)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    data = rows.memory_usage().sum() / 2**30
    print(f"{len(rows):>8,} rows: {seconds:.0f} s, peak {peak:.2f} GB, of which data {data:.2f}")


# A new process starts with its parent's peak of memory, so those come first.
PARTS = {"memory": memory, "compile": first_compile}
PARTS |= {part.__name__: part for part in (census, wide, long, growth, difference)}

if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    with threadpool_limits(1):
        if sys.argv[1:2] == ["warm"]:
            print(f"A process's first review and row: {timed(warm_up)[0]:.1f} s")
        elif sys.argv[1:2] == ["copies"]:
            copies(int(sys.argv[2]))
        else:
            for name in sys.argv[1:] or PARTS:
                if name not in ("memory", "compile"):
                    warm_up()
                PARTS[name]()

"""Whole reviews of tree models beside shap, shapiq and woodelf, in CPU seconds on one thread.

    python benchmarks/trees.py [census] [peers] [growth]

`census` reviews all rows, then ten times as many, each in a process of its own. It comes first,
since a new process starts with the peak memory of its parent.
"""

import resource
import subprocess
import sys
import tempfile
import time
from functools import cache

import numpy as np
import pandas as pd
from common import CENSUS_COLUMNS, data_file, race
from threadpoolctl import threadpool_limits

import harsanyi as hs

ROWS, BACKGROUND = 1000, 100
FOREST_ROWS = 100


@cache
def tables():
    """Census with one-hot columns, the same with categories, and 0 or 1 for the income."""
    frame = pd.read_csv(data_file("adult/adult.data"), names=CENSUS_COLUMNS, skipinitialspace=True)
    y = (frame["income"] == ">50K") * 1
    frame = frame.drop(columns=["fnlwgt", "education", "income"])
    words = dict.fromkeys(frame.select_dtypes(exclude="number"), "category")
    return pd.get_dummies(frame).astype(float), frame.astype(words), y


@cache
def xgboost_model():
    from xgboost import XGBClassifier

    one_hot, _, y = tables()
    return XGBClassifier(n_estimators=100, max_depth=6, n_jobs=1).fit(one_hot, y)


def cases():
    from lightgbm import LGBMClassifier
    from sklearn.ensemble import RandomForestClassifier

    one_hot, categories, y = tables()
    yield "XGBoost, 100 trees of depth 6", xgboost_model(), one_hot, ROWS
    lightgbm = LGBMClassifier(verbose=-1, n_jobs=1).fit(categories, y)
    yield "LightGBM with categories", lightgbm, categories, ROWS
    forest = RandomForestClassifier(30, random_state=0).fit(one_hot, y)
    yield "fully grown forest, 30 trees", forest, one_hot, FOREST_ROWS


def reviewed(model, rows, background, **options):
    run = hs.review(model, rows, background=background, n_jobs=1, **options)
    return hs.shapley_values(run), run.variables(), run.interactions()


def with_shap(model, rows, background):
    import shap

    values = shap.TreeExplainer(model, background).shap_values(rows, check_additivity=False)
    return values[..., 1] if values.ndim == 3 else values


def with_shapiq(model, rows, background):
    from shapiq import TreeExplainer

    options = {"mode": "interventional", "index": "k-SII", "max_order": 2, "backend": "shapiq"}
    explainer = TreeExplainer(model, reference_dataset=background.to_numpy(), **options)
    return [explainer.explain(row) for row in rows.to_numpy()]


def with_woodelf(model, rows, background):
    from woodelf import WoodelfExplainer

    return WoodelfExplainer(model, background).shap_interaction_values(rows, verbose=False)


def peers():
    """A peer that is missing, or cannot read a model, is reported with its error."""
    for name, model, table, count in cases():
        given = (model, table[:count], table[-BACKGROUND:])
        jobs = {
            "review": lambda given=given: reviewed(*given),
            "review, columns apart": lambda given=given: reviewed(*given, groups={}),
        }
        others = {"shap, values": with_shap}
        if count == ROWS:
            others |= {"shapiq, pairs": with_shapiq, "woodelf, pairs": with_woodelf}
        print(f"\n{name}: {count:,} rows, {BACKGROUND} background rows")
        for label, peer in others.items():
            try:
                peer(model, table[:2], table[-BACKGROUND:])
                jobs[label] = lambda peer=peer, given=given: peer(*given)
            except Exception as error:
                print(f"  {label:<24}fails: {type(error).__name__}: {str(error)[:70]}")
        seconds = race(jobs, 1, clock=time.process_time)
        for label, spent in seconds.items():
            ratio = spent / seconds.get("shap, values", np.nan)
            print(f"  {label:<24}{spent:7.2f} s {ratio:6.2f} of shap")
        if "shap, values" in jobs:
            gap = np.abs(reviewed(*given, groups={})[0] - with_shap(*given)).to_numpy().max()
            print(f"  largest gap to shap's values: {gap:.1e}")


def growth():
    model, table = xgboost_model(), tables()[0]
    sizes = [(ROWS, BACKGROUND), (10 * ROWS, BACKGROUND), (ROWS, 10 * BACKGROUND)]
    jobs = {
        size: lambda size=size: reviewed(model, table[: size[0]], table[-size[1] :])
        for size in sizes
    }
    seconds = race(jobs, 1, clock=time.process_time)
    for (rows, background), spent in seconds.items():
        print(
            f"{rows:>7,} rows, {background:>6,} background rows: {spent / seconds[sizes[0]]:.1f}x"
        )


def census():
    for copies in (1, 10):
        subprocess.run([sys.executable, __file__, "copies", str(copies)], check=True)


def copies(count):
    model, table = xgboost_model(), tables()[0].astype(np.float32)
    rows = pd.concat([table] * count, ignore_index=True)
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        reviewed(model, rows, table, out=folder)
        spent = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{len(rows):>8,} rows against {len(table):,}: {spent:.0f} s, peak {peak:.2f} GB")


if __name__ == "__main__":
    with threadpool_limits(1):
        if sys.argv[1:2] == ["copies"]:
            copies(int(sys.argv[2]))
        else:
            for part in sys.argv[1:] or ("census", "peers", "growth"):
                {"peers": peers, "growth": growth, "census": census}[part]()

"""Scorecards beside the models that they mimic, and beside interpret's EBM."""

import argparse
import io
import json
import logging
import tempfile
import time
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import CENSUS_COLUMNS, data_file
from scipy.special import logit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_diabetes, load_svmlight_file
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, mean_poisson_deviance, r2_score
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer
from threadpoolctl import threadpool_limits

import harsanyi as hs

INTERACTIONS = 10


def census():
    options = {"names": CENSUS_COLUMNS, "skipinitialspace": True, "na_values": "?"}
    frame = pd.read_csv(data_file("adult/adult.data"), **options)
    X = frame.drop(columns=["fnlwgt", "education", "income"])
    words = X.select_dtypes(exclude="number")
    return X.astype(dict.fromkeys(words, "category")), (frame.income == ">50K") * 1


def bike():
    frame = pd.read_csv(data_file("bike/hour.csv"))
    return frame.drop(columns=["instant", "dteday", "casual", "registered", "cnt"]), frame.cnt


def tv_news():
    with zipfile.ZipFile(data_file("tv_news/tv_news_bbc_ndtv_subset.zip")) as archive:
        names = sorted(
            name for name in archive.namelist() if name.endswith(("BBC.txt", "NDTV.txt"))
        )
        X, y = load_svmlight_file(io.BytesIO(b"".join(map(archive.read, names))), zero_based=False)
    X = pd.DataFrame(X[:, [*range(17), 4123, 4124]].toarray()).add_prefix("x")
    return X, pd.Series((y > 0) * 1)


DATA = {"Census": census, "bike": bike, "TV news": tv_news}


def loss(name, model, X, y):
    if name == "bike":
        return mean_poisson_deviance(y, model.predict(X))
    return log_loss(y, model.predict_proba(X))


def ebm(name, seed, split, cache):
    """The held-out loss and the CPU seconds of an EBM with two bags, which is fitted only once."""
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    path = cache / f"ebm-{name}-{seed}.json"
    if not path.exists():
        X, X_test, y, y_test = split
        options = {"interactions": INTERACTIONS, "outer_bags": 2, "n_jobs": 1}
        if name == "bike":
            model = ExplainableBoostingRegressor(objective="poisson_deviance", **options)
        else:
            model = ExplainableBoostingClassifier(**options)
        start = time.process_time()
        model.fit(X, y)
        seconds = time.process_time() - start
        cells = sum(np.size(scores) for scores in model.term_scores_)
        figures = {"loss": loss(name, model, X_test, y_test), "seconds": seconds, "cells": cells}
        path.write_text(json.dumps(figures))
    return json.loads(path.read_text())


def lightgbm(name):
    from lightgbm import LGBMClassifier, LGBMRegressor

    options = {"n_jobs": 1, "verbose": -1}
    if name == "bike":
        return LGBMRegressor(n_estimators=300, objective="poisson", **options)
    return LGBMClassifier(n_estimators=150, **options)


def xgboost(name):
    from xgboost import XGBClassifier, XGBRegressor

    options = {"max_depth": 5, "learning_rate": 0.1, "enable_categorical": True, "n_jobs": 1}
    if name == "bike":
        return XGBRegressor(n_estimators=400, objective="count:poisson", **options)
    return XGBClassifier(n_estimators=150, **options)


def mlp(name):
    """Two layers of 64, on one-hot categories and on numbers that are made normal."""
    numbers = QuantileTransformer(n_quantiles=200, output_distribution="normal", random_state=0)
    words = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    named = (
        ["hr", "weekday", "mnth"]
        if name == "bike"
        else make_column_selector(dtype_include="category")
    )
    prepare = make_column_transformer((words, named), remainder=numbers)
    options = {"hidden_layer_sizes": (64, 64), "early_stopping": True, "random_state": 0}
    if name == "bike":
        network = MLPRegressor(loss="poisson", max_iter=60, **options)
    else:
        network = MLPClassifier(max_iter=25, **options)
    return make_pipeline(prepare, network)


MODELS = {"LightGBM": lightgbm, "XGBoost": xgboost, "MLP": mlp}


def scores(name, model, X):
    return np.log(model.predict(X)) if name == "bike" else logit(model.predict_proba(X)[:, 1])


def distilled(name, kind, split):
    """Train a model and distill it, and measure both on the quarter that neither saw."""
    X, X_test, y, y_test = split
    start = time.process_time()
    model = MODELS[kind](name).fit(X, y)
    trained = time.process_time()
    card = hs.distill(model, X, size=INTERACTIONS)
    done = time.process_time()
    return {
        "stated R²": card.r2,
        "fresh R²": r2_score(scores(name, model, X_test), scores(name, card, X_test)),
        "cells": card.terms().cells.sum(),
        "model's loss": loss(name, model, X_test, y_test),
        "loss": loss(name, card, X_test, y_test),
        "training s": trained - start,
        "distill s": done - trained,
    }


def beside_ebm(splits, cache):
    rows = []
    for name, load in DATA.items():
        X, y = load()
        for seed in range(splits):
            split = train_test_split(X, y, random_state=seed)
            peer = ebm(name, seed, split, cache)
            for kind in MODELS:
                row = {"data": name, "model": kind, **distilled(name, kind, split)}
                row |= {"EBM's loss": peer["loss"], "EBM s": peer["seconds"]}
                row["time / EBM's"] = (row["training s"] + row["distill s"]) / peer["seconds"]
                rows.append(row)
                line = pd.DataFrame([row], [seed])
                print(
                    line.to_string(header=len(rows) == 1, float_format="{:.4f}".format), flush=True
                )
    frame = pd.DataFrame(rows)
    print(
        frame.groupby(["data", "model"], sort=False).mean().to_string(float_format="{:.4f}".format)
    )


def limits(splits):
    """Two misses, each without its cause: rows that the booster never saw, and triples."""
    rows = []
    for seed in range(splits):
        X, X_test, y, _ = train_test_split(*tv_news(), random_state=seed)
        seen, unseen, y, _ = train_test_split(X, y, test_size=0.5, random_state=seed)
        booster = lightgbm("TV news").fit(seen, y)
        hours, test_hours, counts, _ = train_test_split(*bike(), random_state=seed)
        network = mlp("bike").fit(hours, counts)
        cases = {
            "on its training rows": ("TV news", booster, seen, X_test, 2),
            "on as many other rows": ("TV news", booster, unseen, X_test, 2),
            "MLP with triples": ("bike", network, hours, test_hours, 3),
        }
        for case, (name, model, data, fresh, order) in cases.items():
            card = hs.distill(model, data, size=INTERACTIONS, max_order=order)
            r2 = r2_score(scores(name, model, fresh), scores(name, card, fresh))
            rows.append((name, case, card.r2, r2, card.terms().cells.sum()))
    frame = pd.DataFrame(rows, columns=["data", "case", "stated R²", "fresh R²", "cells"])
    print(frame.groupby(["data", "case"]).mean().to_string(float_format="{:.4f}".format))


def few_rows(splits):
    """On 331 rows, beside the summed own effects, as R² to the model on the other 111."""
    rows = []
    for seed in range(splits):
        X, X_test, y, _ = train_test_split(*load_diabetes(return_X_y=True), random_state=seed)
        model = GradientBoostingRegressor(random_state=0).fit(X, y)
        own = np.full(len(X_test), (1 - X.shape[1]) * model.predict(X).mean())
        for column, values in enumerate(X_test.T):
            mixed = np.tile(X, (len(values), 1))
            mixed[:, column] = values.repeat(len(X))
            own += model.predict(mixed).reshape(len(values), -1).mean(axis=1)
        card, additive = hs.distill(model, X), hs.distill(model, X, size=0)
        fits = {
            "own effects": own,
            "size=0": additive.predict(X_test),
            "default": card.predict(X_test),
        }
        row = {label: r2_score(model.predict(X_test), fit) for label, fit in fits.items()}
        rows.append(row | {"stated": card.r2, "cells": card.terms().cells.sum()})
    print(pd.DataFrame(rows).to_string(float_format="{:.3f}".format))


def more_rows():
    """The CPU seconds for ten times the rows, which are Census rows with a fresh age each."""
    X, y = census()
    model, seconds = lightgbm("Census").fit(X, y), {}
    for count in (16_000, 160_000):
        rows = X.sample(count, replace=True, random_state=0)
        rows["age"] += np.random.default_rng(0).random(count)
        start = time.process_time()
        hs.distill(model, rows, size=INTERACTIONS)
        seconds[count] = time.process_time() - start
    print({count: round(taken, 1) for count, taken in seconds.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["ebm", "limits", "few", "rows"])
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the EBMs' figures")
    arguments = parser.parse_args()
    logging.getLogger("harsanyi").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", ConvergenceWarning)
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        if "ebm" in arguments.parts:
            beside_ebm(arguments.splits, arguments.cache or Path(folder))
        if "limits" in arguments.parts:
            limits(arguments.splits)
        if "few" in arguments.parts:
            few_rows(2 * arguments.splits)
        if "rows" in arguments.parts:
            more_rows()

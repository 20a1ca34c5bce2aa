import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import harsanyi as hs

JOBS = ["clerk", "=cmd|' /C calc'!A0", "O'Brien\"; --", "<b>cook</b>", "$x$", None]
DEBT = 'debt "ratio"'


def applicants(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 70, rows),
            DEBT: np.where(rng.random(rows) < 0.1, np.nan, rng.uniform(-1, 1, rows)),
            "job": rng.choice(np.array(JOBS, dtype=object), rows),
            "owner": rng.random(rows) < 0.4,
            "ignored": rng.normal(size=rows),
        },
        index=pd.RangeIndex(1000, 1000 + rows),
    )


def log_odds(X):
    """Four steps and one interaction, which a scorecard can hold exactly."""
    job = X["job"].astype(object).map(dict(zip(JOBS[:5], [0, 1, 1, -1, 0.5], strict=True)))
    debt = np.where(X[DEBT].isna(), 0.7, -1.0 * (X[DEBT] >= 0.5))
    return np.asarray(
        job.fillna(-0.5) + debt + (X["age"] >= 30) * (0.5 + 2 * X["owner"]) - 1, float
    )


@pytest.fixture(scope="session")
def credit():
    """The planted model, its rows, fresh rows, and its scorecard with labels."""
    X, fresh = applicants(6000, 0), applicants(400, 1)
    y = (np.random.default_rng(2).random(len(X)) < expit(log_odds(X))) * 1
    return log_odds, X, fresh, hs.distill(log_odds, X, y=y, output="logits")


@pytest.fixture(scope="session")
def wines():
    """A booster of three classes, its rows, and its scorecard."""
    lightgbm = pytest.importorskip("lightgbm")
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 2)).round(1), columns=["acid", "sugar"])
    y = np.where(X.acid > 0.5, "red", np.where(X.acid * X.sugar > 0, "rosé", "white"))
    model = lightgbm.LGBMClassifier(n_estimators=8, num_leaves=6, n_jobs=1, verbose=-1).fit(X, y)
    return model, X, hs.distill(model, X, y=y)

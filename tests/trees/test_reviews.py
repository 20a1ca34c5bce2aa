"""Whole reviews of tree models, against shap, brute force and single rows."""

import numpy as np
import pandas as pd
import pytest
from planted import all_masks
from pytest import approx
from sklearn import ensemble

import harsanyi as hs

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(400, 24)), columns=[f"x{j}" for j in range(24)])
Y = X["x0"] * X["x1"] + 4 * (X[["x2", "x3", "x4"]] > 0).all(axis=1) + X["x5"]


@pytest.fixture(scope="module")
def boosted():
    model = ensemble.GradientBoostingRegressor(n_estimators=25, max_depth=6, max_features=8)
    return model.set_params(random_state=0).fit(X, Y)


@pytest.fixture(scope="module")
def deep():
    return ensemble.ExtraTreesRegressor(4, max_features=2, random_state=0).fit(X, Y)


def dividends(model, concept, rows, background):
    """Each row's dividend, from the model's predictions on the concept's corners."""
    masks = np.zeros((2 ** len(concept), X.shape[1]), bool)
    masks[:, X.columns.get_indexer(concept)] = all_masks(len(concept))
    inputs = np.where(masks[:, None, None], rows.to_numpy()[:, None], background.to_numpy())
    scores = model.predict(pd.DataFrame(inputs.reshape(-1, X.shape[1]), columns=X.columns))
    signs = (-1.0) ** (len(concept) - masks.sum(axis=1))
    return signs @ scores.reshape(len(masks), len(rows), -1).mean(axis=2)


@pytest.mark.parametrize("name", ["boosted", "deep"])
def test_values_and_listed_strengths_are_exact(name, request):
    model, rows, background = request.getfixturevalue(name), X[:60], X[300:340]
    run = hs.review(model, rows, background=background)
    found = run.interactions(top=None)
    for concept, strength in found.groupby("order").head(2)[["concept", "strength"]].to_numpy():
        assert strength == approx(np.abs(dividends(model, concept, rows, background)).mean())
    assert found["order"].max() > 2 and "on a sample of the rows" in " ".join(repr(run).split())
    if name == "boosted":
        assert found.query("order > 2")["concept"].iloc[0] == ("x2", "x3", "x4")
    values = pytest.importorskip("shap").TreeExplainer(model, background).shap_values(rows)
    assert hs.shapley_values(run).to_numpy() == approx(values, abs=1e-6)


@pytest.mark.parametrize("name", ["boosted", "deep"])
def test_a_row_alone_equals_its_row_in_a_review_whose_folder_holds_no_background(
    name, request, tmp_path
):
    model, background = request.getfixturevalue(name), X[100:]
    hs.review(model, X[:3], background=background, out=tmp_path / "run")
    run, alone = (
        hs.load(tmp_path / "run"),
        hs.explain(hs.tabular(model, X[:1], background=background)),
    )
    assert hs.shapley_values(run).iloc[0].to_numpy() == approx(hs.shapley_values(alone).to_numpy())
    assert alone[()] == approx(model.predict(background).mean())
    assert run[0].prediction == approx(alone.prediction)

    stored = np.concatenate([own.ravel() for own in run.store.trees()[0].arrays().values()])
    cells = background.to_numpy().astype(np.float32)
    assert not np.isin(cells, stored).any()


def test_weights_equal_repeated_rows(boosted):
    counts = RNG.integers(1, 4, size=30)
    repeated = X[:30].iloc[np.arange(30).repeat(counts)]
    weighted, plain = hs.review(boosted, X[:30], sample_weight=counts), hs.review(boosted, repeated)
    assert weighted.h2 == approx(plain.h2)
    for run in (weighted, plain):
        strongest = run.interactions(top=1).iloc[0]
        truth = dividends(boosted, strongest["concept"], repeated, repeated)
        assert strongest["strength"] == approx(np.abs(truth).mean())


def test_a_difference_is_read_exactly_across_libraries(deep):
    other = pytest.importorskip("lightgbm").LGBMRegressor(n_estimators=5, verbose=-1).fit(X, Y)
    values = [
        hs.shapley_values(hs.review(model, X[:20], background=X[50:80])).to_numpy()
        for model in (hs.difference(other, deep), other, deep)
    ]
    assert values[0] == approx(values[1] - values[2], abs=1e-12)
    assert hs.explain(hs.tabular(hs.difference(other, deep), X[:1], background=X[:9])).calls == 0


@pytest.mark.parametrize("name", ["boosted", "deep"])
def test_a_model_against_itself_gives_exactly_nothing(name, request):
    model = request.getfixturevalue(name)
    run = hs.review(hs.difference(model, model), X[:20])
    assert not hs.shapley_values(run).to_numpy().any() and run.interactions().empty
    alone = hs.explain(hs.tabular(hs.difference(model, model), X[:1], background=X))
    assert (alone.calls, alone.prediction, alone[()], len(alone)) == (0, 0, 0, 0)

"""Dividends read from trees, against the models' own predictions and shap."""

import json
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from planted import all_masks
from pytest import approx
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import harsanyi as hs
from harsanyi._models.adapt import adapt

RNG = np.random.default_rng(0)
# Few distinct values, so that many cells lie on a threshold.
FULL = pd.DataFrame(RNG.normal(size=(240, 4)).round(1), columns=[*"abcd"])
HOLES = FULL.assign(a=FULL["a"].mask(RNG.random(240) < 0.2))
WORDS = HOLES.assign(d=pd.Categorical(RNG.choice([*"pqrst"], 240)))
SIZE = FULL["a"] * FULL["b"] + FULL["c"] + HOLES["a"].isna() + 2 * WORDS["d"].isin([*"pr"])
TWO, THREE = (SIZE > 1) * 1, np.digitize(SIZE, [0, 2])


def booster(library, kind, **options):
    module = pytest.importorskip(library)
    prefix, usual = {
        "xgboost": ("XGB", {"enable_categorical": True, "n_jobs": 1}),
        "lightgbm": ("LGBM", {"verbose": -1, "min_child_samples": 5, "min_data_per_group": 5}),
        "catboost": ("CatBoost", {"verbose": 0, "allow_writing_files": False, "thread_count": 1}),
    }[library]
    return getattr(module, prefix + kind)(n_estimators=8, max_depth=4, **usual, **options)


def marginal(model, row, data, **options):
    return hs.tabular(model, row, background=data, **options)


def brute_force(score, row, data, masks):
    """The mean score over the rows of `data`, with the masks' columns taken from `row`."""
    both = pd.concat([data, row], ignore_index=True)
    others = np.tile(np.arange(len(data)), len(masks))
    columns = {
        name: both[name].array.take(np.where(masks[:, j].repeat(len(data)), len(data), others))
        for j, name in enumerate(data)
    }
    return score(pd.DataFrame(columns)).reshape(len(masks), -1).mean(axis=1, dtype=float)


def assert_read(model, score, data, rows=(0, 7), **options):
    masks = all_masks(data.shape[1])
    for row in rows:
        for background, game in (
            (data[100:140], marginal(model, data.iloc[[row]], data[100:140], **options)),
            (data[9:10], hs.tabular(model, data.iloc[[row]], baseline=data[9:10], **options)),
        ):
            concepts, truth = (
                hs.explain(game),
                brute_force(score, data[row:][:1], background, masks),
            )
            assert (concepts.exact, concepts.kind, concepts.calls) == (True, "complete", 0)
            assert concepts(masks) == approx(truth, abs=1e-5)
            assert game(masks) == approx(truth, abs=1e-5)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
def test_boosters_with_categories_and_missing_values(library):
    codes = {"cat_features": ["d"], "one_hot_max_size": 8} if library == "catboost" else {}
    seen = WORDS["d"] != "t"
    model = booster(library, "Regressor", **codes).fit(WORDS[seen], SIZE[seen])
    assert_read(model, model.predict, WORDS, rows=(int(HOLES["a"].isna().argmax()), seen.argmin()))


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
def test_log_odds_of_two_classes(library):
    model = booster(library, "Classifier").fit(HOLES, TWO)

    def log_odds(rows):
        return -np.diff(np.log(model.predict_proba(rows).astype(float)))

    assert_read(model, log_odds, HOLES, rows=[3], target=0)


@pytest.mark.parametrize(
    ("model", "y", "data", "method", "unit"),
    [
        (DecisionTreeRegressor(), SIZE, HOLES, "predict", None),
        (ensemble.RandomForestClassifier(5), THREE, HOLES, "predict_proba", "probability"),
        (ensemble.GradientBoostingClassifier(n_estimators=5), THREE, FULL, "decision", "margin"),
        (ensemble.HistGradientBoostingRegressor(max_iter=5), SIZE, WORDS, "predict", None),
    ],
)
def test_scikit_learn(model, y, data, method, unit):
    model.set_params(random_state=0).fit(data, y)
    if unit is None:
        assert_read(model, model.predict, data)
    else:
        outputs = getattr(model, method.replace("decision", "decision_function"))
        assert_read(model, lambda rows: outputs(rows)[:, 2], data, target=2, unit=unit)


def test_a_pipeline_that_works_column_by_column():
    data = FULL.assign(d=WORDS["d"].astype(str))
    steps = make_column_transformer((OneHotEncoder(), ["d"]), remainder=StandardScaler())
    model = make_pipeline(steps, DecisionTreeRegressor(max_depth=6, random_state=0))
    assert_read(model.fit(data, SIZE), model.predict, data)


@pytest.fixture(scope="module")
def small():
    return ensemble.GradientBoostingRegressor(n_estimators=20, random_state=0).fit(FULL, SIZE)


def test_groups(small, recwarn):
    concepts = hs.explain(marginal(small, FULL[:1], FULL[:30], groups={"ac": ["a", "c"]}))
    assert not recwarn
    masks = all_masks(3)
    truth = brute_force(small.predict, FULL[:1], FULL[:30], masks[:, [0, 1, 0, 2]])
    assert concepts.calls == 0 and concepts(masks) == approx(truth)


def test_all_background_rows_count_unless_they_are_capped(small):
    whole = hs.explain(marginal(small, FULL[:1], FULL))
    assert whole[()] == approx(small.predict(FULL).mean())
    assert "each of the 240 background rows" in repr(whole) and "sampling" not in repr(whole)
    samples = [hs.explain(marginal(small, FULL[:1], FULL, samples=48, seed=s)) for s in range(25)]
    assert "48 of the 240 background rows" in repr(samples[0])
    spread = np.std([[effect for _, effect in sample] for sample in samples], axis=0).max()
    stated = np.mean([sample.fidelity.sample_error for sample in samples])
    assert stated == approx(spread, rel=0.35)


def test_a_variable_that_equals_every_background_row_is_named(small):
    data = FULL.assign(b=0.5, c=np.arange(240) == 239).astype(float)
    assert "was used in 'b', so" in " ".join(
        repr(hs.explain(marginal(small, data[:1], data))).split()
    )


def test_a_budget_still_asks_for_an_estimate():
    X = RNG.normal(size=(200, 8))
    model = DecisionTreeRegressor(max_depth=5, random_state=0).fit(X, X.sum(axis=1))
    game = marginal(model, X[0], X)
    assert hs.explain(game, budget=60).kind == "estimated"
    assert hs.explain(game, budget=256).calls == 0


def test_what_is_no_sum_over_leaves_takes_the_general_path(caplog):
    model = ensemble.RandomForestClassifier(5, min_samples_leaf=30, random_state=0).fit(FULL, TWO)
    concepts = hs.explain(marginal(model, FULL[:1], FULL[:9], target=1, unit="log-odds"))
    assert concepts.calls == 16 and 'unit="probability"' in caplog.text

    mixed = make_pipeline(PCA(2), DecisionTreeRegressor(max_depth=3)).fit(FULL, SIZE)
    truth = brute_force(mixed.predict, FULL[:1], FULL[:9], all_masks(4))
    assert hs.explain(marginal(mixed, FULL[:1], FULL[:9]))(all_masks(4)) == approx(truth)


@pytest.mark.parametrize("options", [{}, {"masking": "baseline"}])
def test_trees_that_miss_the_models_predictions_are_not_used(small, caplog, options):
    adapted = adapt(small)
    forest = adapted.forest()
    wrong = replace(adapted, forest=lambda: replace(forest, trees=forest.trees[:-1]))
    concepts = hs.explain(hs.tabular(wrong, FULL[:1], background=FULL[:9], **options))
    assert concepts.calls == 16 and "miss its own scores" in caplog.text
    assert concepts.prediction == approx(small.predict(FULL[:1])[0])


WIDE = RNG.normal(size=(300, 70))
WIDE_Y = WIDE[:, 0] * WIDE[:, 69] + WIDE[:, 3] + np.sin(WIDE[:, 5:30]).sum(axis=1) / 3


def masked_scores(model, masks, data=WIDE[:70]):
    inputs = np.where(masks[:, None], WIDE[99], data).reshape(-1, data.shape[1])
    return model.predict(inputs).reshape(len(masks), -1).mean(axis=1)


@pytest.mark.parametrize("depth", [4, None])
def test_wide_forests(depth, tmp_path):
    """Fully grown, they have too many dividends to list."""
    model = ensemble.ExtraTreesRegressor(80, max_depth=depth, max_features=1, random_state=0).fit(
        WIDE, WIDE_Y
    )
    concepts = hs.explain(marginal(model, WIDE[99], WIDE[:70]))
    masks = np.random.default_rng(1).random((200, 70)) < 0.5
    truth = masked_scores(model, masks)
    assert (concepts.exact, concepts.calls) == (True, 0)
    assert concepts(masks) == approx(truth)
    assert ("too many dividends" in repr(concepts)) == (depth is None)

    shap = pytest.importorskip("shap")
    values = shap.TreeExplainer(model, WIDE[:70]).shap_values(WIDE[99])
    assert hs.shapley_values(concepts).to_numpy() == approx(values, abs=1e-6)
    for pair, effect in sorted(concepts, key=lambda item: (len(item[0]) != 2, -abs(item[1])))[:3]:
        corners = np.zeros((4, 70), bool)
        corners[:, [concepts.names.index(name) for name in pair]] = all_masks(2)
        assert effect == approx(masked_scores(model, corners) @ [1, -1, -1, 1])

    summary = hs.summarize(concepts, size=10, gates="and-or")
    assert summary.r2 == approx(1 - np.mean((summary(masks) - truth) ** 2) / truth.var(), abs=0.1)
    hs.save(concepts, tmp_path / "wide.npz")
    assert hs.load(tmp_path / "wide.npz") == concepts
    with nullcontext() if depth else pytest.warns(hs.HarsanyiWarning, match="above order 2"):
        assert hs.by_order(concepts)["strength"][2] > 0


def test_a_model_past_the_limit_is_refused(small):
    adapted = adapt(small)
    forest = adapted.forest()
    padded = replace(forest.trees[0], left=np.broadcast_to(-1, 20_000_001))
    padded = replace(padded, feature=np.broadcast_to(0, 20_000_001))
    huge = replace(adapted, forest=lambda: replace(forest, trees=(*forest.trees, padded)))
    with pytest.raises(ValueError, match="the limit for reading trees is 20,000,000"):
        marginal(huge, FULL[:1], FULL)


def test_the_deleted_nodes_of_xgboost_do_not_count():
    model = booster("xgboost", "Regressor", tree_method="exact", gamma=3)
    model.set_params(enable_categorical=False).fit(FULL, SIZE)
    stored = json.loads(model.get_booster().save_raw("json"))["learner"]["gradient_booster"]
    assert any(int(tree["tree_param"]["num_deleted"]) for tree in stored["model"]["trees"])
    assert_read(model, model.predict, FULL)


def test_to_shap(small):
    shap = pytest.importorskip("shap")
    theirs = shap.TreeExplainer(small, FULL[:50])(FULL[60:61])[0]
    concepts = hs.explain(marginal(small, FULL[60:61], FULL[:50]))
    for ours in (concepts.to_shap(), hs.summarize(concepts, size=2).to_shap()):
        assert isinstance(ours, shap.Explanation) and ours.feature_names == theirs.feature_names
        for field in ("values", "base_values", "data"):
            assert getattr(ours, field) == approx(getattr(theirs, field), abs=1e-6)
    assert shap.plots.waterfall(ours, show=False).figure.axes[0].patches


def test_a_model_without_trees_needs_no_compiler():
    program = (
        "import sys, numpy as np, harsanyi as hs\n"
        "run = hs.review(lambda rows: rows.sum(axis=1), np.eye(3))\n"
        "assert run.finished == 3 and 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)

"""Reviews of whole models, against Friedman's definitions by brute force."""

import gc
import json
import pickle
import shutil
from itertools import combinations
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression

import harsanyi as hs
from harsanyi._runs import entries, tree_job
from harsanyi._trees import leaves

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(40, 4)), [f"r{i}" for i in range(40)], [*"abcd"])
Y = X["a"] * X["b"] + X["c"] + X["a"] * X["c"] * X["d"]
TREES = GradientBoostingRegressor(n_estimators=15, max_depth=4, random_state=0).fit(X, Y)


def function(rows):
    return TREES.predict(rows)


def dependence(names, predict=function, data=X):
    """Partial dependence on some variables at each row, centred as Friedman has it."""
    mixed = data.iloc[np.tile(np.arange(len(data)), len(data))].copy()
    for name in names:
        mixed[name] = data[name].to_numpy().repeat(len(data))
    values = predict(mixed).reshape(len(data), -1).mean(axis=1)
    return values - predict(data).mean()


def dividend(names):
    parts = (part for size in range(len(names) + 1) for part in combinations(names, size))
    return sum((-1) ** (len(names) - len(part)) * dependence(part) for part in parts)


@pytest.fixture(params=["counted", "walked", "function", "explain_many"])
def run(request, tmp_path, monkeypatch):
    """Each way to a run's dividends, in several shards, with few of them stored by row."""
    monkeypatch.setattr(tree_job, "_BLOCK", 16)
    if request.param == "explain_many":
        game = hs.tabular(function, X[:1], background=X, masking="marginal")
        return hs.explain_many(game.with_row, X, out=tmp_path, n_jobs=1)
    monkeypatch.setattr(entries, "MOST_DIVIDENDS", 4)
    if request.param == "walked":
        monkeypatch.setattr(leaves, "_MOST_SLOTS", 0)
    return hs.review(function if request.param == "function" else TREES, X)


def test_friedmans_statistics(run):
    whole, own = dependence(X.columns), {name: dependence([name]) for name in X}
    assert run.additive_share == approx(1 - np.var(whole - sum(own.values())) / whole.var())
    variables = run.variables()
    for name in X:
        rest = dependence(X.columns.drop(name))
        assert variables["h2"][name] == approx(np.var(whole - own[name] - rest) / whole.var())

    truth = {concept: dividend(concept) for k in (2, 3, 4) for concept in combinations(X, k)}
    found = run.interactions().set_index("concept")
    assert found["strength"].is_monotonic_decreasing
    assert set(found.index) == {c for c, effects in truth.items() if np.abs(effects).max() > 1e-9}
    for concept, row in found.iterrows():
        assert row["strength"] == approx(np.abs(truth[concept]).mean())
        assert row["h2"] == approx(truth[concept].var() / dependence(concept).var())
    assert set(run.interactions(order=3, top=2)["order"]) == {3}
    strongest = run.interactions(order=2)["concept"][0]
    assert variables["partner"][strongest[0]] == strongest[1]

    shapley = {
        name: own[name] + sum(e / len(c) for c, e in truth.items() if name in c) for name in X
    }
    pd.testing.assert_frame_equal(hs.shapley_values(run), pd.DataFrame(shapley, X.index))
    assert variables["importance"].to_dict() == approx(pd.DataFrame(shapley).abs().mean().to_dict())
    assert hs.shapley_values(run[5]).to_numpy() == approx(hs.shapley_values(run).iloc[5])
    assert run.effects(("b", "a"))["effect"].to_numpy() == approx(truth["a", "b"])
    strengths = dict(run.concepts()[["concept", "strength"]].to_numpy())
    assert strengths["d",] == approx(np.abs(own["d"]).mean())


def test_a_weak_pair_beside_strong_main_effects():
    data = pd.DataFrame(RNG.normal(size=(30, 6)), columns=[*"abcdef"])
    run = hs.review(lambda x: 50 * (x.a + np.sin(x.b) + x.c**2) + x.d + 0.01 * x.e * x.f, data)
    assert list(run.interactions()["concept"]) == [("e", "f")]
    assert 0.9999 < run.additive_share < 1
    assert run.variables()["partner"].to_dict() == dict.fromkeys("abcd") | {"e": "f", "f": "e"}
    assert "nearly additive" in repr(run) and "e & f" in repr(run)


def test_an_additive_model():
    run = hs.review(LinearRegression().fit(X, Y), X[:8])
    assert run.additive_share == approx(1) and run.interactions().empty
    assert "no variables interact" in repr(run)


def test_runs_do_not_understate_weak_variables(tmp_path):
    def make_game(row):
        return hs.tabular(lambda x: 100 * x.a + 0.5 * x.b, row, baseline=0)

    run = hs.explain_many(make_game, X[:9], out=tmp_path, n_jobs=1, size=1)
    effects = run.effects("b")
    assert effects["effect"].to_numpy() == approx(0.5 * X["b"][:9]) and not effects["kept"].all()
    weak = run.concepts().set_index("concept").loc[[("b",)]].iloc[0]
    assert weak["strength"] == approx(0.5 * X["b"][:9].abs().mean())
    assert weak["effect"] == approx(0.5 * X["b"][:9].mean())


def test_an_estimated_review_states_its_cost_and_its_error(caplog):
    data = RNG.normal(size=(2, 24))
    run = hs.review(lambda x: x.sum(axis=1) + 3 * x[:, 0] * x[:, 1], data, budget=200, n_jobs=1)
    assert "an estimate from 200 masks" in caplog.text and "at most 800 model inputs" in caplog.text
    assert run.interactions()["concept"][0] == ("x0", "x1")
    assert "se" in run.interactions() and "se" in run.variables() and "estimated" in repr(run)
    own = data[:, 5] - data[:, 5].mean()
    assert run.effects("x5")["effect"].to_numpy() == approx(own, abs=1e-9)


def test_one_class_for_all_rows_on_the_scale_of_the_trees(caplog):
    labels = np.array(["low", "mid", "high"])[np.digitize(Y, [-1, 1])]
    forest = RandomForestClassifier(4, random_state=0).fit(X, labels)
    run = hs.review(forest, X)
    assert (run[0].target, run[0].unit, run[0].calls) == ("mid", "probability", 0)
    assert "'mid', the most often predicted" in caplog.text
    total = hs.shapley_values(run).sum(axis=1) + run[0][()]
    assert total.to_numpy() == approx(forest.predict_proba(X)[:, 2])
    two = hs.review(LogisticRegression().fit(X, np.where(Y > 0, "yes", "no")), X[:6])
    assert set(two.to_frame()["target"]) == {"yes"}


def test_views_never_pool_two_targets(tmp_path):
    model = LogisticRegression().fit(X, Y > 0)
    run = hs.explain_many(lambda r: hs.tabular(model, r, baseline=0), X[:9], out=tmp_path, n_jobs=1)
    with pytest.raises(ValueError, match="different targets"):
        run.variables()
    assert len(run.variables(target=True)) == 4
    with pytest.warns(hs.HarsanyiWarning, match="mixes their signs"):
        hs.shapley_values(run)


@pytest.fixture(scope="module")
def planted():
    data = pd.DataFrame({"pay": RNG.integers(0, 100, 24), "town": RNG.choice([*"NS"], 24)})
    data = pd.get_dummies(data.assign(same=1.0).set_axis(range(600, 624)))
    return data, hs.review(lambda x: x.pay * (1 + x.town_S) / 10, data)


def test_an_audit(planted):
    data, run = planted
    south, audit = data["town_S"], run.audit("town")
    assert list(run.variables().index) == ["pay", "town", "same"]
    assert audit.by_value()["rows"].to_dict() == {"N": (~south).sum(), "S": south.sum()}
    assert np.ptp(audit.by_value()["own"]) == approx(data["pay"].mean() / 10)
    assert list(audit.partners().index) == ["pay"]
    slopes = np.diff(audit.joint(bins=3).loc[["N", "S"]])
    assert (slopes[0] < 0).all() and (slopes[1] > 0).all()
    top = hs.shapley_values(run)["town"].abs().idxmax()
    assert audit.rows(1).index[0] == top and audit.rows(1)["row"].item() == top - 600
    assert run.audit("pay").by_value(5)["rows"].sum() == 24 and "town" in repr(audit)
    with pytest.raises(ValueError, match="no partner"):
        run.audit("same").joint()
    with pytest.raises(KeyError, match="no variable 'tow'"):
        run.audit("tow")


def test_to_shap_and_json(planted):
    shap = pytest.importorskip("shap")
    data, run = planted
    explanation = run.to_shap()
    assert explanation.values == approx(hs.shapley_values(run).to_numpy())
    assert explanation[:, "pay"].data == approx(data["pay"])
    assert set(explanation[:, "town"].display_data) == {"N", "S"}
    assert shap.plots.beeswarm(explanation, show=False).collections
    assert json.loads(run.to_json())["additive_share"] == run.additive_share


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-01-01", periods=4, tz="Europe/Oslo", name="day"),
        pd.MultiIndex.from_product([["x", "y"], [1.5, 2.5]], names=["k", "v"]),
        pd.Index([7, 7, 3, 3]),
        pd.Index(pd.date_range("2020-01-01", periods=4).date),
    ],
)
def test_the_index_is_kept(index, tmp_path):
    hs.review(TREES, X[:4].set_axis(index), out=tmp_path)
    run = hs.load(tmp_path)
    for frame in (hs.shapley_values(run), run.to_frame(), run.effects("a"), run.similarity(run)):
        assert frame.index.equals(index) and frame.index.names == index.names


@pytest.mark.parametrize("model", [TREES, function])
def test_rows_that_fail_lose_no_others(model):
    data = X[:12].copy()
    data.iloc[[0, 7], 1] = np.nan
    with pytest.warns(hs.HarsanyiWarning) as caught:
        run = hs.review(model, data)
    assert any("leaves out 2 of its 12 rows" in str(each.message) for each in caught)
    assert list(run.failures) == [0, 7] and "NaN" in run.failures[7]
    clean = hs.shapley_values(hs.review(model, data.dropna()))
    pd.testing.assert_frame_equal(hs.shapley_values(run), clean)


def test_one_row():
    run = hs.review(TREES, X[:1], background=X)
    assert np.isnan(run.additive_share) and "no telling" in repr(run)
    assert len(run.variables()) == 4


def test_resuming(tmp_path, monkeypatch):
    monkeypatch.setattr(tree_job, "_BLOCK", 16)
    truth = hs.review(TREES, X, out=tmp_path).interactions()
    sorted(tmp_path.glob("shards/0*"))[1].unlink()
    assert len(hs.shapley_values(hs.load(tmp_path))) == 24
    next(tmp_path.glob("shards/trees*")).write_bytes(b"damaged")
    with pytest.raises(ValueError, match="missing or damaged"):
        hs.load(tmp_path)[0]
    pd.testing.assert_frame_equal(hs.review(TREES, X, out=tmp_path).interactions(), truth)

    other = GradientBoostingRegressor(n_estimators=3).fit(X, Y)
    for model, options in ((other, {}), (TREES, {"background": X[:9]}), (function, {})):
        with pytest.raises(ValueError, match="different model"):
            hs.review(model, X, out=tmp_path, **options)
    with pytest.raises(ValueError, match="another index"):
        hs.review(TREES, X.reset_index(drop=True), out=tmp_path)


def test_rows_that_two_shards_hold_count_once(tmp_path, monkeypatch):
    truth = hs.review(TREES, X, out=tmp_path / "one").interactions()
    monkeypatch.setattr(tree_job, "_BLOCK", 16)
    two = hs.review(TREES, X, out=tmp_path / "two").path
    sorted(two.glob("shards/0*"))[-1].unlink()
    shutil.copytree(tmp_path / "one/shards", two / "shards", dirs_exist_ok=True)
    pd.testing.assert_frame_equal(hs.review(TREES, X, out=two).interactions(), truth)


def test_on_a_cluster(cluster):
    from distributed import Client

    with Client(cluster), joblib.parallel_config("dask"):
        run = hs.review(TREES, X)
    pd.testing.assert_frame_equal(run.variables(), hs.review(TREES, X).variables())


def test_a_review_without_a_folder_leaves_nothing_behind():
    run = hs.review(TREES, X[:3])
    path = run.path
    assert pickle.loads(pickle.dumps(run))[1] == run[1]
    del run
    gc.collect()
    assert not path.exists()


def test_a_run_of_format_1_says_what_it_lacks():
    run = hs.load(Path(__file__).parent / "stored/format-1")
    assert len(run.concepts()) and "format 1" in repr(run)
    for view in (hs.shapley_values, hs.Run.variables, lambda own: own.additive_share):
        with pytest.raises(ValueError, match="only their summaries"):
            view(run)

"""Reviews of whole models, against Friedman's definitions by brute force."""

import json
import pickle
import shutil
import tempfile
from itertools import combinations

import joblib
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression

import harsanyi as hs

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


@pytest.fixture(params=["trees", "function", "stored", "explain_many"])
def run(request, tmp_path):
    """Each way to a run's dividends."""
    if request.param == "explain_many":
        return hs.explain_many(hs.tabular(function, X[:1], background=X).with_row, X, n_jobs=1)
    if request.param == "stored":
        return hs.load(hs.review(TREES, X, out=tmp_path).path)
    return hs.review(function if request.param == "function" else TREES, X)


def test_friedmans_statistics(run):
    whole, own = dependence(X.columns), {name: dependence([name]) for name in X}
    assert run.h2 == approx(np.var(whole - sum(own.values())) / whole.var())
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
    shares = dict(run.concepts()[["concept", "share"]].to_numpy())
    assert shares["a", "b"] == approx(np.mean(np.abs(truth["a", "b"]) > 1e-9))


@pytest.mark.parametrize("columns", [4, 8])
@pytest.mark.parametrize("kind", [LinearRegression, GradientBoostingRegressor])
def test_a_row_explained_alone_is_that_row_of_a_review(kind, columns):
    data = np.random.default_rng(1).normal(size=(130, columns))
    model = kind().fit(data, data[:, 0] * data[:, 1] + data[:, 2])
    model = model if kind is not LinearRegression else lambda x, m=model: np.tanh(m.predict(x))
    run = hs.review(model, data[:3], background=data, gates="and")
    alone = hs.explain(hs.tabular(model, data[1], background=data))
    assert hs.shapley_values(run).iloc[1].to_numpy() == approx(hs.shapley_values(alone), abs=1e-9)
    assert dict(run[1]) == approx(dict(hs.summarize(alone)))


def test_a_weak_pair_beside_strong_main_effects():
    data = pd.DataFrame(RNG.normal(size=(60, 6)), columns=[*"abcdef"])
    run = hs.review(lambda x: 50 * (x.a + np.sin(x.b) + x.c**2) + x.d + 0.01 * x.e * x.f, data)
    assert list(run.interactions()["concept"]) == [("e", "f")]
    assert 0.9999 < run.additive_share < 1
    assert run.variables()["partner"].to_dict() == dict.fromkeys("abcd") | {"e": "f", "f": "e"}
    assert "nearly additive" in repr(run) and "e & f" in repr(run)


@pytest.mark.parametrize("columns", [4, 9, 25])
@pytest.mark.parametrize("kind", ["regression", "classifier", "float32"])
def test_a_linear_model_is_additive_with_no_interaction(kind, columns):
    data = np.random.default_rng(2).normal(3, 2, size=(12, columns))
    model = {
        "regression": LinearRegression().fit(data, data.sum(axis=1) + 1000),
        "classifier": LogisticRegression().fit(data, np.arange(12) % 2),
        "float32": lambda x: x.astype(np.float32) @ np.arange(columns, dtype=np.float32),
    }[kind]
    run = hs.review(model, data)
    assert (run.additive_share, run.h2) == (1, 0) and run.interactions().empty
    assert run.variables()["partner"].isna().all() and not run.variables()["h2"].any()
    assert "no variables interact" in repr(run)


def test_a_constant_model_is_additive():
    run = hs.review(GradientBoostingRegressor(n_estimators=2).fit(X, np.ones(len(X))), X)
    assert run.additive_share == 1 and "No variable moves" in repr(run)


def test_runs_do_not_understate_weak_variables(tmp_path):
    def make_game(row):
        return hs.tabular(lambda x: 100 * x.a + 0.5 * x.b, row, baseline=0)

    run = hs.explain_many(make_game, X[:9], out=tmp_path, n_jobs=1, size=1)
    effects = run.effects("b")
    assert effects["effect"].to_numpy() == approx(0.5 * X["b"][:9])
    weak = run.concepts().set_index("concept").loc[[("b",)]].iloc[0]
    assert weak["strength"] == approx(0.5 * X["b"][:9].abs().mean())
    assert weak["effect"] == approx(0.5 * X["b"][:9].mean())


def test_a_review_covers_every_class(caplog):
    data = pd.DataFrame(RNG.normal(size=(120, 3)), columns=["income", "sex", "age"])

    def logits(x):
        both = 2 * np.sign(x["sex"]) * np.sign(x["age"])
        rest = np.log(np.exp(both) + np.exp(-both))
        return np.column_stack([both - rest, x["income"] + 1, -both - rest])

    run = hs.review(logits, data, output="logits")
    assert run.targets == (1, 0, 2) and run[0].target == 1 and run.row(0, target=2).target == 2
    assert run.variables(target=1)["importance"]["sex"] == 0 < run.variables()["importance"]["sex"]
    assert run.table(1).verdict.share == 1 and run.additive_share < 0.5 < run.h2
    assert run.interactions()["concept"][0] == ("sex", "age")
    assert "not additive" in repr(run) and "sex & age" in repr(run)
    assert set(run.concepts()["target"]) == {0, 1, 2} and len(run.to_frame()) == len(data)
    assert hs.shapley_values(run).equals(hs.shapley_values(run, target=1))
    assert "effects on class 1. For another" in caplog.text
    assert hs.review(logits, data[:5], output="logits", target=2).targets == (2,)
    with pytest.raises(ValueError, match="target is 5, but this run has 1, 0, 2"):
        run.audit("sex", target=5)


def test_every_class_of_a_forest_is_on_the_scale_of_its_trees(tmp_path):
    labels = np.array(["low", "mid", "high"])[np.digitize(Y, [-1, 1])]
    forest = RandomForestClassifier(4, random_state=0).fit(X, labels)
    run = hs.load(hs.review(forest, X, out=tmp_path).path)
    assert (run[0].target, run[0].unit, run[0].calls) == ("mid", "probability", 0)
    for target, truth in zip(forest.classes_, forest.predict_proba(X).T, strict=True):
        total = hs.shapley_values(run, target=target).sum(axis=1) + truth.mean()
        assert total.to_numpy() == approx(truth)
        assert run.row(3, target=target).prediction == approx(truth[3])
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
    assert json.loads(run.to_json())["h2"] == run.h2


@pytest.mark.parametrize("how", ["review", "explain_many"])
def test_ordered_categories_keep_their_order(how, tmp_path):
    pytest.importorskip("shap")
    levels = ["low", "medium", "high"]
    data = pd.DataFrame({"level": pd.Categorical(levels[::-1] * 2, levels, True), "x": range(6)})

    def model(x):
        return x["level"].cat.codes * x["x"]

    if how == "review":
        hs.review(model, data, out=tmp_path)
    else:
        game = hs.tabular(model, data[:1], background=data)
        hs.explain_many(game.with_row, data, out=tmp_path, n_jobs=1)
    run = hs.load(tmp_path)
    assert run.to_shap()[:, "level"].data.tolist() == [2, 1, 0] * 2
    assert list(run.audit("level").by_value().index) == levels


def test_each_of_few_values_has_a_bin_in_every_view():
    data = pd.DataFrame({"hour": np.arange(96) % 24, "work": np.arange(96) // 48})
    audit = hs.review(lambda x: (x["hour"] == 8) * x["work"], data).audit("hour")
    assert list(audit.by_value().index) == list(audit.joint().index) == [*map(str, range(24))]
    assert (audit.counts() == 2).all(axis=None)
    assert audit.joint(own=True).loc["8"].tolist() == approx([-1 / 48, 1 - 1 / 48])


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


def test_resuming(tmp_path):
    truth = hs.review(TREES, X).interactions()
    assert hs.review(TREES, X, out=tmp_path, rows=24).finished == 24
    assert hs.review(TREES, X, out=tmp_path).status == "24 of 40 rows explained, a random sample."
    with pytest.raises(LookupError, match='rows="all"'):
        list(hs.load(tmp_path))
    next(tmp_path.glob("shards/trees*")).write_bytes(b"damaged")
    with pytest.raises(ValueError, match="missing or damaged"):
        next(hs.load(tmp_path).items())
    resumed = hs.review(TREES, X, out=tmp_path, rows="all")
    pd.testing.assert_frame_equal(resumed.interactions(), truth)

    with pytest.raises(ValueError, match="other labels or weights"):
        hs.review(TREES, X, out=tmp_path, y=Y.to_numpy())
    other = GradientBoostingRegressor(n_estimators=3).fit(X, Y)
    for model, options in ((other, {}), (TREES, {"background": X[:9]}), (function, {})):
        with pytest.raises(ValueError, match="different model"):
            hs.review(model, X, out=tmp_path, **options)
    with pytest.raises(ValueError, match="another index"):
        hs.review(TREES, X.reset_index(drop=True), out=tmp_path)


def test_a_function_that_changed_is_not_resumed(tmp_path):
    hs.review(function, X[:9], background=X, out=tmp_path)
    assert hs.review(function, X[:9], background=X, out=tmp_path).finished == 9
    changed = lambda rows: function(rows) + (rows["a"] == X["a"].iloc[5])  # noqa: E731
    for model, background in ((changed, X), (function, X[:20])):
        with pytest.raises(ValueError, match="different model"):
            hs.review(model, X[:9], background=background, out=tmp_path)


@pytest.mark.filterwarnings("ignore:.*different answers")
def test_a_model_that_samples_is_still_itself(tmp_path):
    def noisy(rows):
        return rows["a"] + RNG.normal(0, 0.01, len(rows))

    for _ in range(2):
        assert hs.review(noisy, X[:5], out=tmp_path).finished == 5


@pytest.mark.parametrize("model", [TREES, function])
def test_rows_that_two_shards_hold_count_once(model, tmp_path):
    truth = hs.review(model, X, out=tmp_path / "one").interactions()
    two = hs.review(model, X, out=tmp_path / "two", rows=16).path
    shutil.copytree(tmp_path / "one/shards", two / "shards", dirs_exist_ok=True)
    pd.testing.assert_frame_equal(hs.review(model, X, out=two, rows="all").interactions(), truth)


def test_on_a_cluster(cluster):
    from distributed import Client

    with Client(cluster), joblib.parallel_config("dask"):
        run = hs.review(TREES, X)
    pd.testing.assert_frame_equal(run.variables(), hs.review(TREES, X).variables())


def test_a_review_without_a_folder_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    seen = []
    run = hs.review(lambda rows: seen.extend(tmp_path.iterdir()) or function(rows), X[:3])
    assert run.path is None and not seen and not [*tmp_path.iterdir()]
    assert pickle.loads(pickle.dumps(run))[1] == run[1]

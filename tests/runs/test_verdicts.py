"""What a review concludes: on real rows, with labels and weights, and where rows fail."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import harsanyi as hs

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.integers(0, 4, size=(400, 3)), columns=[*"abc"]).astype(float)


def said(run):
    return " ".join(repr(run).split())


def test_an_interaction_that_real_rows_lack_is_marked_and_earns_nothing():
    def model(x):
        return x["a"] * x["twin"] + x["b"]

    dependent = hs.review(model, X.assign(twin=X["a"]))
    assert dependent.h2 > 0.05 and dependent.additive_interval[0] > 0.99
    pair = dependent.interactions().iloc[0]
    assert pair["gain"] < 1e-3 and pair["dependent"] == (("a", "twin"),)
    assert "nearly additive" in said(dependent) and "the data lacks" in said(dependent)

    apart = hs.review(model, X.assign(twin=X["c"]))
    low, high = apart.additive_interval
    assert low < apart.additive_share < high < 0.9 and low < 1 - apart.h2 < high
    assert apart.interactions()["gain"][0] == approx(apart.h2, abs=0.03)
    assert "not additive" in said(apart) and "a & twin adds" in said(apart)
    assert "lacks" not in said(apart)


def test_a_rare_interaction_is_named_behind_many_stronger_ones(monkeypatch):
    monkeypatch.setattr("harsanyi._additive.verdict._STRONGEST", {2: 1})
    rows = pd.DataFrame(np.random.default_rng(0).integers(5, size=(6000, 6)), columns=[*"abcdef"])

    def model(x):
        return (x.a - 2) * (x.b - 2) / 4 + 20.0 * ((x.c == 0) & (x.d == 0) & (x.e == 0) & (x.f < 2))

    run = hs.review(DecisionTreeRegressor().fit(rows, model(rows)), rows)
    found = run.interactions().set_index("concept")
    assert found.index[0] == ("a", "b") and found["gain"].idxmax() == ("c", "d", "e", "f")
    assert "rows, c & d & e & f adds" in said(run)


@pytest.mark.parametrize("cap", [150, 500])
def test_whole_weights_equal_repeated_rows_past_the_cap_on_rows(cap, monkeypatch):
    monkeypatch.setattr("harsanyi._runs.effects._ASSESSED_ROWS", cap)
    rng = np.random.default_rng(0)
    rows, weights = X + rng.random(X.shape).round(2), rng.integers(5, size=len(X))
    y = rows.a * rows.b + rng.normal(size=len(X))
    model = GradientBoostingRegressor(n_estimators=10).fit(rows, y)
    again = rng.permutation(np.repeat(np.arange(len(X)), weights))
    weighted = hs.review(model, rows, y=y, sample_weight=weights, background=X[:50])
    repeated = hs.review(model, rows.iloc[again], y=y.iloc[again], background=X[:50])
    assert weighted.additive_interval == approx(repeated.additive_interval)
    pd.testing.assert_frame_equal(weighted.interactions(), repeated.interactions())


def test_too_few_rows_give_no_verdict():
    run = hs.review(lambda x: x["a"] * x["b"], X[:12])
    assert np.isnan([run.additive_share, *run.additive_interval]).all() and run.h2 > 0
    assert "12 rows are too few" in said(run)


def test_labels_tell_a_true_interaction_from_one_that_the_model_made_up():
    y = (X["a"] * X["b"] + RNG.normal(size=len(X))).rename("rent")
    run = hs.review(lambda x: x["a"] * x["b"] + (x["b"] - 1.5) * (x["c"] - 1.5), X, y=y)
    found = run.interactions().set_index("concept")
    true, false = (found.loc[[pair]].iloc[0] for pair in (("a", "b"), ("b", "c")))
    assert true["loss_gain"] > 2 * true["loss_se"] and false["loss_gain"] < -2 * false["loss_se"]
    assert "explains: rent" in said(run) and run[0].subject.name == "rent"


def test_a_classifiers_labels_give_losses_and_mistakes():
    classes = np.array([*"xyz"])[(X["a"] + X["b"] + RNG.integers(2, size=len(X))).astype(int) // 3]
    model = LogisticRegression().fit(X, classes)
    run = hs.review(model, X, y=classes)
    assert run.interactions()["loss_se"].notna().all()
    mistakes = run.mistakes(5)
    assert (model.predict(X)[mistakes["row"]] == mistakes["predicted"]).all()
    assert (mistakes["label"] != mistakes["predicted"]).all() and (mistakes["effect"] > 0).all()


@pytest.mark.parametrize("kind", ["trees", "function"])
def test_whole_weights_are_repeated_rows(kind):
    data, weights = X[:60], RNG.integers(0, 4, 60)
    y = data["a"] * data["b"] + data["c"] + RNG.normal(size=60)
    trees = GradientBoostingRegressor(n_estimators=10, random_state=0).fit(data, y)
    model = trees if kind == "trees" else lambda x: trees.predict(x)
    weighted = hs.review(model, data, y=y, sample_weight=weights)
    rows = np.arange(60).repeat(weights)
    repeated = hs.review(model, data.iloc[rows], y=y.iloc[rows])
    for view in (hs.Run.variables, hs.Run.interactions, hs.Run.concepts):
        pd.testing.assert_frame_equal(view(weighted), view(repeated), atol=1e-9)
    for view in ("by_value", "joint"):
        frames = (getattr(run.audit("a"), view)() for run in (weighted, repeated))
        pd.testing.assert_frame_equal(*frames, atol=1e-9)
    assert weighted.additive_share == approx(repeated.additive_share)
    other = hs.review(model, data[:5], background=data, background_weight=weights)
    assert hs.shapley_values(other).to_numpy() == approx(hs.shapley_values(weighted)[:5])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": [1, 0]}, "one label for each of the 400 rows"),
        ({"y": [None, *[1] * 399]}, "no label for 1 of the 400"),
        ({"y": ["yes"] * 400}, "holds 'yes', but the model's classes are False, True"),
        ({"sample_weight": [1, 2]}, "one number for each"),
        ({"sample_weight": -np.ones(400)}, "sample_weight must be finite and not negative"),
        ({"background_weight": np.ones(3)}, "background_weight must hold"),
        ({"rows": "some"}, "rows"),
        ({"name": 3}, "a word for the output"),
    ],
)
def test_bad_labels_and_weights_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hs.review(LogisticRegression().fit(X, X["a"] > 1), X, **options)


def test_a_log_link_reads_as_per_cent_and_the_base_value_says_what_it_is():
    rentals = (100 * 1.5 ** (X["a"] > 1)).rename("rentals")
    model = HistGradientBoostingRegressor(loss="poisson", max_iter=60).fit(X, rentals)
    text = said(hs.review(model, X, y=rentals))
    assert "the logarithm of rentals" in text and "22% 0.000 a" in text
    assert f"({np.exp(np.log(rentals).mean()):.0f} rentals), the background's geometric" in text


TOWNS = X.assign(town=np.where(np.arange(len(X)) % 8 < 5, "Bern", "Zug"))


@pytest.mark.filterwarnings("ignore::harsanyi.HarsanyiWarning")
@pytest.mark.parametrize("rows", [8, 400])
def test_failures_that_could_change_the_verdict_withhold_it(rows, tmp_path):
    encoded = ColumnTransformer([("town", OneHotEncoder(), ["town"])], remainder="passthrough")
    known = TOWNS[TOWNS["town"] == "Zug"]
    model = make_pipeline(encoded, LinearRegression()).fit(known, known["a"])
    run = hs.load(hs.review(model, TOWNS[:rows], out=tmp_path).path)
    assert len(run.failures) == rows * 5 // 8 and np.isnan(run.additive_share)
    assert "There is no verdict" in said(run) and "have town = Bern" in said(run)
    assert "is additive" not in said(run)


@pytest.mark.filterwarnings("ignore::harsanyi.HarsanyiWarning")
def test_one_failure_among_many_leaves_the_verdict():
    data = X.copy()
    data.loc[7, "a"] = np.nan
    run = hs.review(LinearRegression().fit(X, X["a"]), data)
    assert run.additive_share == 1 and "have no value of a" in said(run)


@pytest.mark.filterwarnings("ignore::harsanyi.HarsanyiWarning")
def test_a_mix_that_the_model_rejects_costs_only_its_rows():
    def model(x):
        if ((x["a"] == 9) & (x["b"] == 0)).any():
            raise ValueError("no such case")
        return x["a"] * x["b"]

    data = X[:20].copy()
    data.loc[4, ["a", "b"]] = 9, 1
    assert hs.review(model, data, background=X).failures == {4: "ValueError: no such case"}


def stored(folder):
    """Every byte of a run, unpacked."""
    members = (own for path in folder.glob("shards/*") for own in np.load(path).values())
    return (folder / "run.json").read_bytes() + b"".join(own.tobytes() for own in members)


@pytest.mark.parametrize("kind", ["pipeline", "trees", "function"])
def test_a_column_that_the_model_never_uses_is_stored_nowhere(kind, tmp_path):
    data = X[:40].assign(number=RNG.uniform(1e6, 2e6, 40), who=[f"person{i}" for i in range(40)])
    kept = ColumnTransformer([("kept", "passthrough", ["a", "b"])])
    final = DecisionTreeRegressor() if kind == "trees" else LinearRegression()
    fitted = make_pipeline(kept, final).fit(data, data["a"] * data["b"])
    model = (lambda x: x["a"] * x["b"]) if kind == "function" else fitted
    run = hs.review(model, data[:20], background=data[20:], out=tmp_path)
    content = stored(tmp_path)
    assert b"person" not in content and run.table().used == ("a", "b")
    assert not any(
        own.tobytes() in content or b"%d" % own in content for own in data["number"].values
    )
    assert "person" not in repr(run[0])
    assert list(run.audit("who").by_value().index) == ["(not used)"]


def test_no_background_row_is_stored(tmp_path):
    train = RNG.normal(size=(300, 20))
    deep = DecisionTreeRegressor(random_state=0).fit(train, np.exp(3 * train).sum(axis=1))
    hs.review(deep, train[:3], background=train, out=tmp_path)
    content = stored(tmp_path)
    assert train[0, deep.tree_.feature[0]].tobytes() in content
    for row in train[3::10]:  # one cell may be a split's threshold, or the edge of a bin
        forms = (row, row.astype(np.float32), row.astype(np.float32).astype(np.float64))
        assert max(sum(cell.tobytes() in content for cell in form) for form in forms) < 3


def test_workers_get_the_configuration_of_sklearn():
    import sklearn

    encoded = ColumnTransformer([("kept", "passthrough", ["a", "b"])])
    second = ColumnTransformer([("again", "passthrough", ["kept__a"])])
    with sklearn.config_context(transform_output="pandas"):
        model = make_pipeline(encoded, second, LinearRegression()).fit(X, X["a"])
        run = hs.review(model, X[:4], n_jobs=2)
        assert run.to_json() == hs.review(model, X[:4], n_jobs=1).to_json() and run.finished == 4

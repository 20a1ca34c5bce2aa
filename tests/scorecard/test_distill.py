"""What `distill` finds, against planted models and fresh rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

import harsanyi as hs


def normal(rows, columns="ab", seed=0, digits=1):
    numbers = np.random.default_rng(seed).normal(size=(rows, len(columns))).round(digits)
    return pd.DataFrame(numbers, columns=list(columns))


def interactions(card):
    return [concept for concept in card.tables() if len(concept) > 1]


def test_a_planted_model_is_recovered_in_its_own_terms(credit):
    model, X, fresh, card = credit
    tables = card.tables()
    assert interactions(card) == [("age", "owner")]
    assert ("ignored",) not in tables
    assert tables["age",].index.tolist() == ["≤ 29", "≥ 30"]
    assert tables[X.columns[1],].index.tolist() == ["< 0.5", "≥ 0.5", "(missing)"]
    assert len(tables["job",]) == 5  # two jobs have one effect
    assert card.score_rows(fresh) == pytest.approx(model(fresh), abs=0.005)
    assert card.predict_proba(fresh)[:, 1] == pytest.approx(expit(model(fresh)), abs=0.005)
    assert card.terms().gain.sum() == pytest.approx(card.r2) and card.r2 > 0.9999
    assert card.terms().cells.tolist() == [len(table) for table in tables.values()]


def test_tables_are_purified_and_count_their_rows(credit):
    _, X, _, card = credit
    effects = card.contributions(X)
    assert effects.mean().abs().max() < 1e-9
    for side in (X.owner, X.age >= 30):
        assert effects["age", "owner"].groupby(side).mean().abs().max() < 1e-9
    assert card.tables()["age", "owner"].rows["≥ 30", "True"] == ((X.age >= 30) & X.owner).sum()


def test_losses_are_those_of_fresh_labels(credit):
    model, X, _, card = credit
    p, losses = expit(model(X)), card.losses()
    entropy = -(p * np.log(p) + (1 - p) * np.log(1 - p)).mean()
    assert losses.index.tolist() == ["model", "additive", "+ age & owner"]
    assert losses.low["model"] < entropy < losses.high["model"]
    assert losses.loss_gain.iloc[2] == pytest.approx(-losses.loss.diff().iloc[2])
    assert losses.loss_gain.iloc[2] > 2 * losses.loss_se.iloc[2]
    assert card.missed().empty


def test_an_interaction_that_the_model_misses_is_named():
    X = normal(3000, "abc")
    y = X.a + X.b * X.c + normal(3000, "e", seed=1).e
    card = hs.distill(lambda X: X.a, X, y=y)
    assert card.missed().concept.tolist() == [("b", "c")]
    assert "b & c" in repr(card)


def test_the_stated_r2_is_that_of_fresh_rows_and_budgets_are_kept():
    def model(X):
        return np.sin(2 * X.a) + X.a * X.b + X.b * X.c / 2 + X.a * X.b * X.c / 2

    X, fresh = normal(8000, "abc"), normal(8000, "abc", seed=1)
    small = hs.distill(model, X, size=1, max_cells=120)
    assert interactions(small) == [("a", "b")] and small.terms().cells.sum() <= 120
    assert (
        small.r2_interval[0]
        < r2_score(model(fresh), small.score_rows(fresh))
        < small.r2_interval[1]
    )
    triples = hs.distill(model, X, max_order=3, size=3)
    assert ("a", "b", "c") in interactions(triples) and triples.r2 > small.r2 + 0.1


def test_rare_categories_are_kept_unless_they_only_name_the_rows():
    rng = np.random.default_rng(0)
    effects = {f"town {k}": effect for k, effect in enumerate(rng.normal(size=500))}
    X = pd.DataFrame({"town": rng.choice([*effects], 1000)})
    card = hs.distill(lambda X: X.town.map(effects), X)
    assert r2_score(X.town.map(effects), card.predict(X)) > 0.98 > card.r2
    assert not hs.distill(lambda X: X.town.map(effects), X.drop_duplicates()).tables()


def test_columns_that_depend_on_each_other_need_no_interaction():
    month = np.random.default_rng(0).integers(12, size=3000)
    X = pd.DataFrame({"season": month // 3, "month": month})
    card = hs.distill(lambda X: X.month + 9.0 * (X.season == 2) * (X.month >= 6), X)
    assert not interactions(card) and card.r2 > 0.999


def test_few_rows_do_no_worse_than_the_summed_own_effects():
    X, fresh, y, _ = train_test_split(*load_diabetes(return_X_y=True), random_state=0)
    X, fresh = X[:, [2, 3, 6, 8]], fresh[:, [2, 3, 6, 8]]
    model = GradientBoostingRegressor(n_estimators=40, random_state=0).fit(X, y)
    own = np.zeros(len(fresh))
    for j in range(4):
        mixed = np.tile(X, (len(fresh), 1))
        mixed[:, j] = fresh[:, j].repeat(len(X))
        own += model.predict(mixed).reshape(len(fresh), -1).mean(axis=1)
    scores = model.predict(fresh)
    floor = r2_score(scores, own - 3 * model.predict(X).mean())
    assert r2_score(scores, hs.distill(model, X).predict(fresh)) > floor
    assert r2_score(scores, hs.distill(model, X, size=0).predict(fresh)) > floor - 0.01


@pytest.mark.parametrize("correlation", [0.0, 0.9])
def test_proxies_take_over_what_they_know_of_an_excluded_column(correlation):
    X = normal(6000, "ab")
    X["b"] = (correlation * X.a + np.sqrt(1 - correlation**2) * X.b).round(1)
    card = hs.distill(lambda X: X.a + X.b, X, exclude="a")
    assert card.proxies().taken_over["a"] == pytest.approx(correlation**2, abs=0.06)
    assert card.score_rows(X[["b"]]).shape == (6000,)
    assert card.interaction_constraints() == "[[1]]"


def test_whole_weights_equal_repeated_rows():
    def model(X):
        return X.a * X.b + X.a

    X, weights = normal(500, digits=2), np.random.default_rng(0).integers(4, size=500)
    y, repeated = model(X) + normal(500, "e", seed=1).e, np.repeat(np.arange(500), weights)[::-1]
    weighted = hs.distill(model, X, y=y, sample_weight=weights)
    plain = hs.distill(model, X.iloc[repeated], y=y.iloc[repeated])
    assert weighted.score_rows(X) == pytest.approx(plain.score_rows(X))
    pd.testing.assert_frame_equal(weighted.terms(), plain.terms())
    pd.testing.assert_frame_equal(weighted.tables()["a",], plain.tables()["a",])


@pytest.mark.parametrize("ages", [5, 60])
def test_exposure_in_days_is_no_evidence_of_more_policies(ages):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers([ages, 4, 4, 8], size=(3000, 4)), columns=[*"abcd"])
    days = rng.integers(20, 366, len(X))
    model = PoissonRegressor().fit(X, 0.3 + X.sum(axis=1) / ages / 10)
    rates = rng.poisson(model.predict(X) * days / 365) / days * 365
    cards = [hs.distill(model, X, y=rates, sample_weight=days / each) for each in (1, 365)]
    in_days, in_years = (card.losses().eval("high - low")["model"] for card in cards)
    assert 0.8 < in_days / in_years < 2 and cards[0].missed().empty


def test_counts_read_as_factors():
    X = pd.DataFrame({"urban": np.arange(200) % 2, "band": np.arange(200) % 5})
    model = PoissonRegressor(alpha=0).fit(X, 3 * 2.0**X.urban * 1.1**X.band)
    card = hs.distill(model, X, name="claims")
    factors = card.tables()["urban",].factor
    assert factors.iloc[1] / factors.iloc[0] == pytest.approx(2, rel=0.01)
    assert card.predict(X) == pytest.approx(model.predict(X), rel=0.01)
    assert "logarithm of claims" in repr(card)


def test_every_class_is_scored(wines):
    model, X, card = wines
    assert card.score_rows(X) == pytest.approx(model.predict(X, raw_score=True), abs=0.05)
    assert card.predict_proba(X) == pytest.approx(model.predict_proba(X), abs=0.02)
    assert (card.predict(X) == model.predict(X)).all()
    assert card.losses().loss["model"] == pytest.approx(
        log_loss(card.predict(X), model.predict_proba(X)), abs=0.03
    )


@pytest.mark.parametrize(
    ("model", "classes", "target"),
    [
        (LogisticRegression(), 3, None),
        (GaussianNB(), 3, None),
        (LogisticRegression(), 2, "no"),
        (LinearSVC(), 2, None),
        (RandomForestClassifier(5, max_depth=3, random_state=0), 2, "no"),
    ],
)
def test_classifiers_keep_their_scale_and_are_explained_exactly(model, classes, target):
    X = normal(600, digits=0)
    y = np.array(["no", "yes", "maybe"])[np.digitize(X.a + X.b / 2, [0.1, 1.1][: classes - 1])]
    card = hs.distill(model.fit(X, y), X, y=y, target=target)
    assert (card.predict(X) == model.predict(X)).mean() > 0.99
    if hasattr(model, "predict_proba"):
        assert card.predict_proba(X) == pytest.approx(model.predict_proba(X), abs=0.05)
    unit = "margin" if classes > 2 else None
    game = hs.tabular(card, X.iloc[0], background=X, target=target or "yes", unit=unit)
    moved = hs.explain(game).prediction - game([False, False])
    scores = card.score_rows(X).reshape(len(X), -1)[:, -1]
    assert moved == pytest.approx(scores[0] - scores.mean())


def test_outputs_on_different_scales_count_alike():
    X = normal(600)
    model = LinearRegression().fit(X, np.c_[1000 * X.a, X.b / 1000])
    fits = r2_score(model.predict(X), hs.distill(model, X).predict(X), multioutput="raw_values")
    assert fits.min() > 0.99


def test_cells_that_hold_lists_are_categories():
    X = pd.DataFrame({"a": np.arange(300.0) % 7, "tags": [["x"], ["x", "y"], []] * 100})
    card = hs.distill(lambda rows: rows.a + rows.tags.map(len) / 2, X)
    assert card.score_rows(X) == pytest.approx(X.a + X.tags.map(len) / 2, abs=0.02)


def test_a_constant_model_has_no_tables():
    card = hs.distill(lambda X: np.full(len(X), 2.5), normal(100))
    assert card.terms().empty and card.predict(normal(3)) == pytest.approx([2.5] * 3)
    assert "no tables" in repr(card)


def test_rows_that_the_model_cannot_score_are_left_out():
    X = normal(300)
    with pytest.warns(hs.HarsanyiWarning) as caught:
        card = hs.distill(lambda X: X.a.where(X.b < 2), X)
    assert any(f"leaves out {(X.b >= 2).sum()} rows" in str(w.message) for w in caught)
    assert card.tables()["a",].rows.sum() == (X.b < 2).sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": [1, 2]}, "each of the 100 rows"),
        ({"y": ["x"] * 100}, "finite numbers"),
        ({"y": [2] * 100, "output": "logits"}, "the model's classes are 0, 1"),
        ({"sample_weight": [1, 2]}, "each of the 100 rows"),
        ({"sample_weight": [-1] * 100}, "not negative"),
        ({"sample_weight": [1] * 9 + [0] * 91}, "at least 30"),
        ({"exclude": ["sex"]}, "'sex', which is no column"),
        ({"groups": {"both": ["a", "b"]}}, "one-hot"),
        ({"max_order": 4}, "max_order"),
        ({"size": -1}, "size"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        hs.distill(lambda X: X.a, normal(100), **options)

"""What changed between two models or two periods, and which concepts recur in texts."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.linear_model import LinearRegression, PoissonRegressor

import harsanyi as hs

RNG = np.random.default_rng(0)


def period(rows, rainy):
    weather = RNG.choice([0, 1], rows, p=[1 - rainy, rainy])
    return pd.DataFrame(
        {"hour": RNG.integers(0, 6, rows), "work": RNG.integers(0, 2, rows)}
    ).assign(temp=RNG.normal(size=rows).round(1), rain=weather)


OLD, NEW = period(400, 0.1), period(150, 0.6)


def demand(x):
    return 5 * x["hour"] + 3 * x["hour"] * x["work"] + x["temp"] - 2 * x["rain"]


def said(run):
    return " ".join(repr(run).split())


@pytest.mark.parametrize("options", [{}, {"samples": 20}, {"rows": 40}])
@pytest.mark.parametrize("kind", ["function", "trees"])
def test_the_shift_adds_up_to_the_move_of_the_mean(kind, options, tmp_path):
    trees = GradientBoostingRegressor(n_estimators=30, random_state=0).fit(OLD, demand(OLD))
    model, score = (demand, demand) if kind == "function" else (trees, trees.predict)
    weights = RNG.uniform(size=len(NEW))
    hs.review(model, NEW, background=OLD, sample_weight=weights, out=tmp_path, **options)
    shift = hs.load(tmp_path).shift()
    move = np.average(score(NEW), weights=weights) - score(OLD).mean()
    assert shift["shift"].sum() == approx(move)
    if kind == "function":
        rain = np.average(NEW["rain"], weights=weights) - OLD["rain"].mean()
        assert shift["shift"]["rain"] == approx(-2 * rain)


def test_the_shift_shows_which_values_became_more_common():
    run = hs.review(demand, NEW, background=OLD, name="rentals")
    rain = run.shift().loc["rain"]
    assert rain["value"] == "1"
    shares = [OLD["rain"].mean(), NEW["rain"].mean()]
    assert [rain["share_before"], rain["share_after"]] == approx(shares)
    assert run.shares("rain").loc["1"].tolist() == approx(shares)
    assert said(run).startswith("From the background to these rows, the mean of rentals moves")
    assert "from rain" in said(run) and "rain = 1 went from" in said(run)

    assert "From the background" not in said(hs.review(demand, OLD[:150], background=OLD[150:]))
    assert not hs.review(demand, OLD).shift()["shift"].any()


def test_the_shift_on_the_scale_of_the_prediction():
    model = PoissonRegressor(alpha=0).fit(OLD, demand(OLD) + 10)
    shift = hs.review(model, NEW, background=OLD, unit="prediction").shift()
    assert shift["shift"].sum() == approx(model.predict(NEW).mean() - model.predict(OLD).mean())


@pytest.mark.parametrize(
    ("change", "concept"),
    [
        (lambda x: 4 * x["rain"], ("rain",)),  # which only turns its sign
        (lambda x: (x["work"] - 0.5) * x["temp"], ("work", "temp")),
    ],
)
def test_a_planted_change_comes_first(change, concept, tmp_path):
    def retrained(x):
        return demand(x) + change(x)

    old = hs.review(demand, OLD, out=tmp_path / "may")
    new = hs.review(retrained, OLD, out=tmp_path / "june")
    compared = new.compare(old)
    assert compared["concept"][0] == concept and compared["change"].is_monotonic_decreasing
    assert compared.attrs["names"] == ("june", "may")
    assert not old.compare(old)["change"].any()
    difference = hs.review(hs.difference(retrained, demand), OLD)
    assert difference.concepts()["concept"][0] == concept
    assert difference.concepts()["strength"][0] == approx(compared["change"][0])
    assert "The change comes most from" in said(difference)


def test_a_difference_says_how_far_scores_and_decisions_moved_and_for_whom():
    busy = demand(OLD) > 15
    old, new = (
        GradientBoostingClassifier(n_estimators=20, random_state=0).fit(OLD, labels)
        for labels in (busy, busy & (OLD["rain"] == 0))
    )
    text = said(hs.review(hs.difference(new, old), OLD))
    flipped = (new.predict(OLD) != old.predict(OLD)).sum()
    change = (new.decision_function(OLD) - old.decision_function(OLD))[OLD["rain"] == 1]
    assert f"decides otherwise for {flipped} of 400 rows" in text and "most from rain" in text
    assert f"The {len(change)} rows with rain = 1 move by {change.mean():.2f}" in text


@pytest.mark.parametrize("kind", [LinearRegression, GradientBoostingRegressor])
def test_a_model_against_itself_gives_nothing(kind):
    model = kind().fit(OLD, demand(OLD))
    run = hs.review(hs.difference(model, model), OLD[:50])
    assert not hs.shapley_values(run).to_numpy().any() and run.concepts().empty
    assert said(run).startswith("Nothing changed")


TEXTS = [
    "Not bad at all",
    "it is not bad",
    "bad it is not",
    "not not bad",
    "NOT a bad bad film",
    "a bad film",
    "a fine film",
]


def sentiment(texts):
    words = [text.lower().split() for text in texts]
    return np.array([("bad" in w) * (3.0 * ("not" in w) - 2) + 0.5 * ("fine" in w) for w in words])


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    def make_game(text):
        return hs.text(sentiment, text, output="logits", target=1)

    labels, out = [1, 1, 0, 1, 1, 0, 1], tmp_path_factory.mktemp("texts")
    return hs.load(hs.explain_many(make_game, TEXTS, y=labels, out=out, n_jobs=1).path)


def test_letter_case_order_and_repeats_are_pooled(texts):
    found = {frozenset(row.concept): row for row in texts.concepts().itertuples()}
    assert found.keys() == {frozenset(own) for own in (["not", "bad"], ["bad"], ["fine"])}
    pair = found[frozenset(["not", "bad"])]
    assert (pair.rows, pair.texts, pair.share, pair.effect) == approx((5, 5, 1, 3))
    assert pair.strength == approx(3 * 5 / 7)
    assert texts.effects(["bad", "Not"])["effect"].to_dict() == approx(dict.fromkeys(range(5), 3))
    assert "5 of 5" in repr(texts)


def test_wrong_predictions_come_with_the_concepts_that_misled_them(texts):
    (mistake,) = texts.mistakes().to_dict("records")
    assert (mistake["text"], mistake["label"], mistake["predicted"]) == ("bad it is not", 0, 1)
    assert (set(mistake["concept"]), mistake["effect"]) == ({"not", "bad"}, approx(3))
    assert "wrong on 1 of 7" in said(texts)


def test_views_of_a_table_are_refused_for_texts(texts):
    for view in ("additive_share", "additive_interval", "h2"):
        with pytest.raises(ValueError, match="same variables"):
            getattr(texts, view)


def test_labels_of_another_kind_than_the_classes_stop_the_run():
    def make_game(text):
        return hs.text(sentiment, text, output="logits")

    with pytest.raises(ValueError, match="holds names, but the model's classes are numbers"):
        hs.explain_many(make_game, TEXTS, y=["good"] * len(TEXTS), n_jobs=1)

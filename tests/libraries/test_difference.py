"""The difference of two models, and the mean of several, as models."""

import copy

import numpy as np
import pandas as pd
import pytest
from planted import all_masks
from pytest import approx
from scipy import special
from sklearn import ensemble, linear_model, svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import harsanyi as hs

xgboost = pytest.importorskip("xgboost")
lightgbm = pytest.importorskip("lightgbm")
catboost = pytest.importorskip("catboost")

X = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 4)), columns=list("abcd"))
SIZE = X["a"] * X["b"] + X["c"] - X["d"]
Y = {
    "size": SIZE,
    "count": np.exp(SIZE / 3),
    "two": np.where(SIZE > 0, 1, 0),
    "three": np.digitize(SIZE, [-1, 1]),
}
BACKGROUND, MASKS = X[:12], all_masks(4)


def xgb(kind="Regressor", **options):
    return getattr(xgboost, f"XGB{kind}")(n_estimators=4, max_depth=3, n_jobs=1, **options)


def lgbm(kind="Regressor", **options):
    small = {"n_estimators": 4, "min_child_samples": 3, "num_leaves": 6, "verbose": -1}
    return getattr(lightgbm, f"LGBM{kind}")(n_jobs=1, **small | options)


def cat(kind="Regressor"):
    small = {"iterations": 4, "depth": 3, "thread_count": 1, "allow_writing_files": False}
    return getattr(catboost, f"CatBoost{kind}")(verbose=0, **small)


def forest(kind="Regressor"):
    return getattr(ensemble, f"RandomForest{kind}")(3, max_depth=3, random_state=0)


def game(model, **options):
    return hs.tabular(model, X.iloc[[20]], background=BACKGROUND, **options)


def brute_force(function):
    """Each mask's mean over the background of a function of frames."""
    mixed = np.where(MASKS[:, None], X.iloc[20], BACKGROUND).reshape(-1, 4)
    return np.reshape(function(pd.DataFrame(mixed, columns=X.columns)), (16, -1)).mean(axis=1)


def log_odds(model, column=1):
    return lambda rows: special.logit(model.predict_proba(rows)[:, column].astype(float))


@pytest.mark.parametrize(
    ("new", "old", "y", "unit", "own"),
    [
        (xgb(), lgbm(), "size", "value", lambda m: m.predict),
        (cat(), make_pipeline(StandardScaler(), forest()), "size", "value", lambda m: m.predict),
        (xgb("Classifier"), cat("Classifier"), "two", "log-odds", log_odds),
        (
            *(xgb(objective="count:poisson"), lgbm(objective="poisson"), "count", "margin"),
            lambda m: lambda rows: np.log(m.predict(rows)),
        ),
        (
            *(forest("Classifier"), ensemble.ExtraTreesClassifier(2, max_depth=3), "three"),
            *("probability", lambda m: lambda rows: m.predict_proba(rows)[:, 1]),
        ),
    ],
)
def test_two_tree_models_are_read_exactly(new, old, y, unit, own):
    new, old = new.fit(X, Y[y]), old.fit(X[50:], Y[y][50:])
    made = game(hs.difference(new, old), target=1 if y in ("two", "three") else None)
    concepts = made.dividends()  # which evaluates no mask
    assert concepts.unit == unit
    assert concepts(MASKS) == approx(brute_force(own(new)) - brute_force(own(old)), abs=1e-5)


def test_a_planted_change_is_found_first():
    def old(rows):
        return 5 * rows["a"] * rows["b"] + rows["c"]

    changed = hs.difference(lambda rows: old(rows) + rows["c"] * rows["d"], old)
    concepts = hs.explain(hs.tabular(changed, X.iloc[[20]], baseline=0))
    strong = {concept: effect for concept, effect in concepts if abs(effect) > 1e-12}
    assert strong == {("c", "d"): approx(X["c"][20] * X["d"][20])}


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (xgb(), "size"),
        (lgbm("Classifier"), "three"),
        (cat("Classifier"), "two"),
        (make_pipeline(StandardScaler(), forest("Classifier")), "three"),
        (ensemble.HistGradientBoostingRegressor(max_iter=3), "size"),
        (svm.SVR(), "size"),
        (linear_model.LogisticRegression(), "three"),
    ],
    ids=lambda part: part if isinstance(part, str) else type(part).__name__,
)
@pytest.mark.filterwarnings("error::harsanyi.HarsanyiWarning")
def test_a_model_against_itself_gives_exactly_nothing(model, y):
    model.fit(X, Y[y])
    for old in (model, copy.deepcopy(model)):
        concepts = hs.explain(game(hs.difference(model, old)))
        assert not concepts(MASKS).any()


@pytest.mark.parametrize("make", [xgb, linear_model.Ridge])
def test_models_with_different_columns_work_on_their_union(make):
    new, old = make().fit(X[["c", "a", "b"]], SIZE), lgbm().fit(X[["d", "a"]], SIZE)
    concepts = hs.explain(game(hs.difference(new, old)))
    assert concepts.names == ("c", "a", "b", "d")
    expected = brute_force(lambda x: new.predict(x[["c", "a", "b"]]) - old.predict(x[["d", "a"]]))
    assert concepts(MASKS[:, [2, 0, 1, 3]]) == approx(expected, abs=1e-5)


def test_a_function_beside_a_model_with_named_columns_gets_all_of_the_datas():
    old = linear_model.Ridge().fit(X[["b", "a"]], SIZE)
    found = game(hs.difference(lambda rows: rows["d"] ** 2, old))(MASKS)
    assert found == approx(brute_force(lambda rows: rows["d"] ** 2 - old.predict(rows[["b", "a"]])))


@pytest.mark.filterwarnings("ignore:X has feature names")
def test_every_target_keeps_its_meaning_between_kinds_of_outputs():
    torch = pytest.importorskip("torch")
    labels = np.array(["low", "mid", "top"])[Y["three"]]
    new, old = linear_model.LogisticRegression().fit(X, labels), torch.nn.Linear(4, 3).double()

    def ratio(shares):
        return np.log(shares[:, 2] / shares[:, 0])

    def shares_of_old(rows):
        return old(torch.tensor(rows.to_numpy())).softmax(1).detach().numpy()

    both = hs.difference(new, old)
    expected = brute_force(lambda rows: ratio(new.predict_proba(rows)) - ratio(shares_of_old(rows)))
    assert game(both, target=("top", "low"))(MASKS) == approx(expected)
    expected = brute_force(lambda rows: (new.predict_proba(rows) - shares_of_old(rows))[:, 1])
    assert game(both, target="mid", unit="probability")(MASKS) == approx(expected)
    assert hs.explain(game(both)).target == new.predict(X.iloc[[20]]).item()


def test_texts_images_and_arrays():
    def counting(word):
        return lambda texts: np.array([2.0 * (word in text) + ("day" in text) for text in texts])

    words = hs.explain(hs.text(hs.difference(counting("good"), counting("a ")), "a good day"))
    assert [words[name] for name in words.names] == approx([-2, 2, 0])
    corner = hs.difference(lambda x: x[:, 0, 0, 0] + x[:, 0, 3, 3], lambda x: x[:, 0, 3, 3])
    picture = np.full((1, 4, 4), 0.5)
    patches = hs.explain(hs.image(corner, picture, grid=2, baseline=0))
    assert [patches[name] for name in patches.names] == approx([0.5, 0, 0, 0])
    rows = hs.explain(hs.array(corner, picture, segments=np.arange(4)[:, None], baseline=0))
    assert [rows[name] for name in rows.names] == approx([0.5, 0, 0, 0])


def test_different_classes_or_scales_are_refused_naming_both():
    two, counts = xgb("Classifier").fit(X, Y["two"]), xgb().fit(X, Y["count"])
    for old, message in [
        (xgb("Classifier").fit(X, Y["three"]), "has 0, 1 and the old model has 0, 1, 2"),
        (counts, "has scores of classes and the old model has amounts"),
        (svm.LinearSVC().fit(X, Y["two"]), "has log-odds and the old model has a decision"),
    ]:
        with pytest.raises(ValueError, match=f"the new model {message}"):
            game(hs.difference(two, old))
    logarithms = lgbm(objective="poisson").fit(X, Y["count"])
    with pytest.raises(ValueError, match=r"the log link and the old model .* the identity link"):
        game(hs.difference(logarithms, counts), unit="margin")
    with pytest.raises(ValueError, match="member 0 has log and member 1 has identity"):
        game(hs.ensemble([logarithms, counts], average=True), unit="margin")


def test_different_links_are_compared_as_predictions():
    new, old = lgbm(objective="poisson").fit(X, Y["count"]), xgb().fit(X, Y["count"])
    expected = brute_force(lambda rows: new.predict(rows) - old.predict(rows))
    assert game(hs.difference(new, old))(MASKS) == approx(expected, abs=1e-6)


def test_the_mean_of_tree_models_is_read_exactly():
    members = [model.fit(X, SIZE) for model in (xgb(), lgbm(), cat(), forest())]
    mean = hs.ensemble(members, average=True)
    expected = brute_force(lambda rows: np.mean([m.predict(rows) for m in members], axis=0))
    assert game(mean).dividends()(MASKS) == approx(expected, abs=1e-5)
    against_one = game(hs.difference(mean, members[0])).dividends()
    assert against_one(MASKS) == approx(expected - brute_force(members[0].predict), abs=1e-5)


def test_the_mean_of_boosted_classifiers_is_that_of_probabilities_unless_margins_are_asked_for():
    members = [model.fit(X, Y["two"]) for model in (xgb("Classifier"), lgbm("Classifier"))]
    mean = hs.ensemble(members, average=True)
    shares = brute_force(
        lambda rows: special.logit(np.mean([m.predict_proba(rows)[:, 1] for m in members], axis=0))
    )
    assert game(mean, target=1)(MASKS) == approx(shares, abs=1e-5)
    margins = np.mean([brute_force(log_odds(member)) for member in members], axis=0)
    assert game(mean, target=1, unit="margin").dividends()(MASKS) == approx(margins, abs=1e-5)
    change, first = hs.difference(mean, members[0]), brute_force(log_odds(members[0]))
    assert game(change, target=1)(MASKS) == approx(shares - first, abs=1e-5)
    read = game(change, target=1, unit="margin").dividends()
    assert read(MASKS) == approx(margins - first, abs=1e-5)


def test_a_difference_is_no_member():
    both = hs.difference(np.sum, np.max)
    for join in (lambda: hs.ensemble([both, both]), lambda: hs.difference(np.sum, both)):
        with pytest.raises(TypeError, match="Take the difference last"):
            join()

"""Every library and objective gives its own numbers, as estimator, booster and file."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from planted import all_masks
from pytest import approx
from scipy import sparse, special
from sklearn.ensemble import VotingRegressor

import harsanyi as hs
from harsanyi._cli import main
from harsanyi.files import load_model

xgboost = pytest.importorskip("xgboost")
lightgbm = pytest.importorskip("lightgbm")
catboost = pytest.importorskip("catboost")

X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["a", "b b", "c"])
SCORE = X["a"] * X["b b"] + X["c"]
Y = {"two": (SCORE > 0) * 1, "three": np.digitize(SCORE, [-0.5, 0.5]), "size": np.exp(SCORE / 2)}
MASKS = all_masks(3)
MASKED = pd.DataFrame(np.where(MASKS, X.iloc[3], X.mean()), columns=X.columns)
FOREST = {"boosting_type": "RF", "subsample": 0.7, "subsample_freq": 1}


def make(library, kind, objective=None, **options):
    if library == "xgboost":
        options = {"n_estimators": 5, "n_jobs": 1, **options}
        options |= {"objective": objective} if objective else {}
        return getattr(xgboost, f"XGB{kind}")(**options)
    if library == "lightgbm":
        small = {"n_estimators": 5, "n_jobs": 1, "verbose": -1, "min_data_per_group": 2}
        return getattr(lightgbm, f"LGBM{kind}")(objective=objective, **small | options)
    small = {"iterations": 5, "depth": 3, "thread_count": 1, "allow_writing_files": False}
    return getattr(catboost, f"CatBoost{kind}")(
        loss_function=objective, verbose=0, **small | options
    )


def saved(model, folder):
    name = {"XGB": "m.json", "LGB": "m.txt", "Cat": "m.cbm"}[type(model).__name__[:3]]
    getattr(model, "booster_", model).save_model(str(folder / name))
    return folder / name


def forms(model, folder):
    native = model.get_booster() if hasattr(model, "get_booster") else None
    native = getattr(model, "booster_", native)
    return [model, load_model(saved(model, folder)), *([] if native is None else [native])]


def margins(model, rows):
    if hasattr(model, "get_booster"):
        return model.predict(rows, output_margin=True)
    if hasattr(model, "booster_"):
        return model.predict(rows, raw_score=True) / (5 if model.boosting_type == "RF" else 1)
    return model.predict(rows, prediction_type="RawFormulaVal")


def game(model, **options):
    return hs.tabular(model, X.iloc[3], background=X, masking="baseline", **options)


@pytest.mark.parametrize(
    ("library", "objective", "y", "options"),
    [
        ("xgboost", "binary:logistic", "two", {}),
        ("xgboost", "binary:logistic", "two", {"booster": "gblinear"}),
        ("xgboost", "reg:logistic", "two", {}),
        ("xgboost", "multi:softprob", "three", {}),
        ("xgboost", "multi:softmax", "three", {}),
        ("lightgbm", "binary", "two", {}),
        ("lightgbm", "binary", "two", {"sigmoid": 2.5}),
        ("lightgbm", "binary", "two", FOREST),
        ("lightgbm", "xentropy", "two", {}),
        ("lightgbm", "softmax", "three", {}),
        ("lightgbm", "ova", "three", {}),
        ("lightgbm", "multiclassova", "three", {"sigmoid": 0.5}),
        ("catboost", "Logloss", "two", {}),
        ("catboost", "CrossEntropy", "two", {}),
        ("catboost", "MultiClass", "three", {}),
        ("catboost", "MultiClassOneVsAll", "three", {}),
    ],
)
def test_classifiers(tmp_path, library, objective, y, options):
    model = make(library, "Classifier", objective, **options).fit(X, Y[y])
    predicted = model.predict(X.iloc[[3]]).item()
    shares = model.predict_proba(MASKED).astype(float)
    raw = margins(model, MASKED)
    raw = np.column_stack([-raw, raw]) if raw.ndim == 1 else raw
    # A bare booster does not know that a regression's objective was used to classify.
    for form in forms(model, tmp_path)[: 2 if objective == "reg:logistic" else 3]:
        concepts = hs.explain(game(form))
        assert (concepts.target, concepts.unit) == (predicted, "log-odds")
        assert concepts(MASKS) == approx(special.logit(shares[:, predicted]), abs=1e-4)
        for scale in ({"unit": "probability"}, {"output": "value"}):
            assert game(form, target=0, **scale)(MASKS) == approx(shares[:, 0], abs=1e-6)
        assert game(form, target=0, unit="margin")(MASKS) == approx(raw[:, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("library", "objective", "has_log_link"),
    [
        ("xgboost", "reg:squarederror", False),
        ("xgboost", "reg:absoluteerror", False),
        ("xgboost", "reg:logistic", False),
        ("xgboost", "count:poisson", True),
        ("xgboost", "reg:gamma", True),
        ("xgboost", "reg:tweedie", True),
        ("lightgbm", "l2", False),
        ("lightgbm", "quantile", False),
        ("lightgbm", "poisson", True),
        ("lightgbm", "gamma", True),
        ("lightgbm", "tweedie", True),
        ("catboost", "RMSE", False),
        ("catboost", "Poisson", True),
        ("catboost", "Tweedie:variance_power=1.5", True),
    ],
)
def test_regressors(tmp_path, library, objective, has_log_link):
    model = make(library, "Regressor", objective).fit(X, Y["size"] / Y["size"].max())
    for form in forms(model, tmp_path):
        concepts = hs.explain(game(form))
        assert (concepts.target, concepts.unit) == (None, "value")
        assert concepts(MASKS) == approx(model.predict(MASKED), rel=1e-5)
        for scale in [{"unit": "margin"}, {"output": "logits"}][: 1 + has_log_link]:
            concepts = hs.explain(game(form, **scale))
            assert (concepts.target, concepts.unit) == (None, "margin")
            assert concepts(MASKS) == approx(margins(model, MASKED), rel=1e-5)
            assert "probability" not in str(concepts)
    if has_log_link:
        with pytest.raises(ValueError, match="no probability"):
            game(model, output="probabilities")


def test_xgboost_objectives_without_probabilities():
    for objective, unit in [("binary:hinge", "decision function"), ("binary:logitraw", "log-odds")]:
        model = make("xgboost", "Classifier", objective).fit(X, Y["two"])
        for form in (model, model.get_booster()):
            concepts = hs.explain(game(form, target=1))
            assert (concepts.unit, concepts(MASKS)) == (unit, approx(margins(model, MASKED)))


@pytest.mark.parametrize(("library", "loss"), [("xgboost", None), ("catboost", "MultiLogloss")])
def test_several_labels_at_once(library, loss):
    model = make(library, "Classifier", loss).fit(X, (X > 0).to_numpy() * 1)
    assert game(model, target=2)(MASKS) == approx(margins(model, MASKED)[:, 2])


def test_a_subclass_is_followed_where_it_predicts_in_its_own_way():
    class Tempered(xgboost.XGBClassifier):
        def predict_proba(self, rows):
            return special.softmax(np.log(super().predict_proba(rows)) / 3, axis=1)

    model = Tempered(n_estimators=3, n_jobs=1).fit(X, Y["two"])
    expected = special.logit(model.predict_proba(MASKED)[:, 1])
    assert game(model, target=1)(MASKS) == approx(expected, abs=1e-5)


def with_categories():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({
        "rooms": rng.integers(0, 3, 200),
        "grade": pd.Categorical(rng.choice([30, 10, 20], 200), [30, 10, 20], ordered=True),
        "town": pd.Categorical(rng.choice(["Zug", "Bern", "Chur"], 200), ["Zug", "Bern", "Chur"]),
    })  # fmt: skip
    score = frame["rooms"] + 2 * (frame["grade"] == 10) + 3 * (frame["town"] == "Bern")
    return frame, score + rng.normal(size=200)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
def test_categories_are_read_by_their_values(tmp_path, library):
    frame, score = with_categories()
    options, fitting = {}, {}
    if library == "xgboost":
        options = {"enable_categorical": True, "early_stopping_rounds": 2, "n_estimators": 30}
        fitting = {"eval_set": [(frame[:20], np.arange(20) % 2)], "verbose": False}
    elif library == "catboost":
        options = {"cat_features": ["grade", "town"]}
    model = make(library, "Classifier", **options).fit(frame, (score > 3) * 1, **fitting)
    path = saved(model, tmp_path)
    reordered = frame.assign(town=frame["town"].cat.reorder_categories(["Chur", "Zug", "Bern"]))
    plain = frame.astype({"grade": int, "town": str})
    plain.to_csv(tmp_path / "d.csv", index=False)
    for row in range(3):
        expected = hs.tabular(model, frame.iloc[row], background=frame, target=1)(MASKS)
        assert expected[-1] == approx(margins(model, frame.iloc[[row]]).item(), abs=1e-6)
        for data in (reordered, plain):
            found = hs.tabular(load_model(path), data.iloc[row], background=data, target=1)
            assert found(MASKS) == approx(expected)
    command = ["explain", str(path), str(tmp_path / "d.csv"), "--row", "2", "--target", "1"]
    printed = json.loads(CliRunner().invoke(main, [*command, "--json"]).stdout)
    whole = hs.explain(hs.tabular(model, frame.iloc[2], background=frame, target=1))
    assert printed == json.loads(hs.summarize(whole, r2=0.95).to_json())


def test_a_category_that_the_model_never_saw_is_named():
    frame, score = with_categories()
    model = make("lightgbm", "Regressor").fit(frame, score)
    plain = frame.astype({"town": str})
    with pytest.warns(hs.HarsanyiWarning, match="never saw 'Rome' in the column 'town'"):
        found = hs.tabular(model, {**plain.iloc[0], "town": "Rome"}, background=plain)
    absent = frame.iloc[[0]].assign(town=pd.Categorical([None], frame["town"].cat.categories))
    assert found([True] * 3) == approx(model.predict(absent))


def test_text_is_refused_where_a_booster_knows_codes_only():
    frame, score = with_categories()
    codes = frame[["rooms"]].assign(town=frame["town"].cat.codes)
    matrix = xgboost.DMatrix(codes, score, feature_types=["q", "c"], enable_categorical=True)
    booster = xgboost.train({"nthread": 1}, matrix, 2)
    found = hs.tabular(booster, frame.iloc[[0]], background=frame)
    assert found([True, True]) == approx(booster.predict(matrix)[0])
    with pytest.raises(ValueError, match="'town' holds text"):
        hs.tabular(booster, frame.iloc[0], background=frame.astype({"town": str}))


def test_catboost_as_a_ranker_and_in_a_wrapper():
    ranker = make("catboost", "Ranker", "YetiRank").fit(X, Y["two"], group_id=np.arange(200) // 10)
    assert game(ranker)(MASKS) == approx(ranker.predict(MASKED))
    coded = X.assign(c=np.arange(200) % 7 // 2)
    model = VotingRegressor([("only", make("catboost", "Regressor", cat_features=("c",)))])
    found = hs.tabular(model.fit(coded, SCORE), coded.iloc[5], background=coded)
    assert found.baseline["c"].item() == 0
    assert found([True] * 3) == approx(model.predict(coded[5:6]))


@pytest.mark.parametrize(("library", "loss"), [("lightgbm", "l2"), ("xgboost", "reg:squarederror")])
def test_a_classifier_with_a_regressions_objective_keeps_its_class(library, loss):
    model = make(library, "Classifier", loss).fit(X, Y["two"])
    for row in (Y["two"].argmin(), Y["two"].argmax()):
        concepts = hs.explain(hs.tabular(model, X.iloc[row], background=X))
        assert concepts.target == model.predict(X.iloc[[row]])


def test_catboost_takes_integer_codes_in_arrays():
    rows = np.column_stack([X["a"], np.arange(200) % 7 // 2])
    typed = rows.astype(object)
    typed[:, 1] = rows[:, 1].astype(int)
    model = make("catboost", "Regressor", cat_features=[1]).fit(typed, SCORE + rows[:, 1])
    found = hs.tabular(model, rows[5], background=rows)
    assert found.baseline[1] == 0
    assert found([True, True]) == approx(model.predict(typed[[5]]))


@pytest.mark.parametrize("names", [None, ["a", "b", "c"]])
def test_absent_entries_stay_missing_for_xgboost(names):
    rows = sparse.csr_matrix(X.where(X.abs() > 0.6, 0))
    y = SCORE + 5 * (rows[:, 0].toarray().ravel() == 0)
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(rows, y, feature_names=names), 5)
    expected = booster.predict(xgboost.DMatrix(rows[0], feature_names=names))
    assert hs.explain(hs.tabular(booster, rows[0], background=rows)).prediction == approx(expected)


def test_xgboosts_own_missing_value_stays_out_of_the_baseline():
    holes = X.assign(a=X["a"].where(X["c"] < 0.5, -999))
    model = make("xgboost", "Regressor", missing=-999).fit(holes, SCORE)
    for given in (model, VotingRegressor([("only", model)]).fit(holes, SCORE)):
        baseline = hs.tabular(given, holes.iloc[3], background=holes).baseline
        assert baseline["a"].item() == approx(X["a"][X["c"] < 0.5].mean())


def test_a_bare_booster_is_given_its_class_names(tmp_path):
    model = make("lightgbm", "Classifier").fit(X, Y["two"])
    X.assign(sold=np.where(Y["two"], "yes", "no")).to_csv(tmp_path / "d.csv", index=False)
    files = [str(saved(model, tmp_path)), str(tmp_path / "d.csv")]

    def run(*options):
        return CliRunner().invoke(main, ["explain", *files, "--label=sold", "--row=3", *options])

    assert "--classes no,yes" in run().stderr
    assert "--classes no,yes" in run("--true-class").stderr
    printed = json.loads(run("--true-class", "--classes", "no,yes", "--json").stdout)
    assert printed["target"] == ["no", "yes"][Y["two"][3]]
    assert "3 class labels" in run("--classes", "no,yes,maybe").stderr

"""What is read from each kind of model."""

import numpy as np
import pandas as pd
import pytest
from planted import all_masks
from pytest import approx
from sklearn import (
    compose,
    ensemble,
    linear_model,
    multiclass,
    naive_bayes,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline

import harsanyi as hs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, SPECIES = load_iris(return_X_y=True, as_frame=True)
MASKED = pd.DataFrame(np.where(all_masks(4), X.iloc[70], X.mean()), columns=X.columns)


def values(model, **options):
    return hs.tabular(model, X.iloc[70], background=X, masking="baseline", **options)(all_masks(4))


def log_odds(probabilities, column):
    return np.log(probabilities[:, column] / np.delete(probabilities, column, 1).sum(axis=1))


def boosted(name, **options):
    package = pytest.importorskip("lightgbm" if name.startswith("LGBM") else "xgboost")
    quiet = {"verbose": -1} if name.startswith("LGBM") else {}
    return getattr(package, name)(n_estimators=8, n_jobs=1, **quiet, **options)


@pytest.mark.parametrize("y", [SPECIES, (SPECIES == 1).astype(int)], ids=["three", "two"])
@pytest.mark.parametrize(
    "model",
    [
        linear_model.LogisticRegression(),
        linear_model.SGDClassifier("log_loss", alpha=0.1, random_state=0),
        make_pipeline(preprocessing.StandardScaler(), neural_network.MLPClassifier(max_iter=30)),
        ensemble.GradientBoostingClassifier(n_estimators=5),
        ensemble.HistGradientBoostingClassifier(max_iter=5),
        "LGBMClassifier",
        "XGBClassifier",
    ],
    ids=lambda model: str(model)[:12],
)
def test_classifiers_give_the_log_odds_of_their_probabilities(model, y):
    model = (boosted(model) if isinstance(model, str) else clone(model)).fit(X, y)
    probabilities = model.predict_proba(MASKED)
    for target in (0, 1):
        assert values(model, target=target) == approx(log_odds(probabilities, target), abs=1e-4)
        assert values(model, target=target, output="value") == approx(probabilities[:, target])
    assert values(model) == approx(log_odds(probabilities, probabilities[-1].argmax()), abs=1e-4)


@pytest.mark.parametrize("model", [svm.SVR(), "LGBMRegressor", "XGBRegressor"], ids=str)
@pytest.mark.parametrize("form", [pd.DataFrame, np.array])
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_regressors_give_their_prediction(model, form):
    model = (boosted(model) if isinstance(model, str) else clone(model)).fit(form(X), SPECIES)
    assert values(model) == approx(model.predict(form(MASKED)))


@pytest.mark.parametrize("name", ["LGBMClassifier", "XGBClassifier"])
def test_boosters_take_categories(name):
    frame = X.assign(size=pd.cut(X.iloc[:, 2], 3, labels=["s", "m", "l"])).iloc[:, [0, 4]]
    model = boosted(name, **({"enable_categorical": True} if "XGB" in name else {}))
    model.fit(frame, SPECIES)
    expected = log_odds(model.predict_proba(frame.iloc[[120]]), 2)[0]
    for form in (model, model.get_booster() if "XGB" in name else model.booster_):
        concepts = hs.explain(
            hs.tabular(form, frame.iloc[120], background=frame, masking="baseline")
        )
        assert (concepts.target, concepts.prediction) == (2, approx(expected, abs=1e-4))
        assert abs(concepts["size"]) > 0.1


def test_a_pipeline_selects_by_name_and_other_columns_are_set_aside():
    frame = X.assign(kind=np.where(X.iloc[:, 3] > 1, "wide", "slim"))
    encode = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), ["kind"]), ("passthrough", ["sepal width (cm)"])
    )
    model = make_pipeline(encode, linear_model.Ridge()).fit(frame, SPECIES)
    labelled = frame.assign(label=SPECIES).iloc[:, ::-1]
    concepts = hs.explain(
        hs.tabular(model, labelled.iloc[0], background=labelled, masking="baseline")
    )
    assert concepts.names == tuple(frame.columns)
    assert concepts["kind"] == approx(model[-1].coef_[0] - model[-1].coef_[1])


def test_the_target_is_a_label():
    model = linear_model.LogisticRegression().fit(X, SPECIES + 1)
    assert values(model, target=1) == approx(log_odds(model.predict_proba(MASKED), 0))
    assert values(model.predict_proba, target=1) == approx(values(model, target=1))
    with pytest.raises(ValueError, match="target is 0, but the classes are 1, 2, 3"):
        values(model, target=0)


def test_certain_probabilities_are_clipped_with_a_notice():
    with pytest.warns(UserWarning, match="clipped"):
        concepts = hs.explain(
            hs.tabular(
                tree.DecisionTreeClassifier().fit(X, SPECIES),
                X.iloc[0],
                background=X,
                masking="baseline",
            )
        )
    assert np.isfinite(concepts.to_frame().effect).all()
    assert "clipped" in str(concepts)


@pytest.mark.parametrize("logit", [30, 800])
def test_large_logits_stay_as_they_are(logit):
    model = linear_model.LogisticRegression().fit([[0], [1]], [0, 1])
    model.coef_[:], model.intercept_[:] = logit, 0
    assert hs.explain(hs.tabular(model, [1.0], baseline=0))["x0"] == logit
    game = hs.tabular(lambda x: x * [logit, 0, -np.inf], [1.0], baseline=0.5, output="logits")
    assert game([True]) == logit


def test_a_decision_function_is_explained_on_its_scale():
    model = svm.LinearSVC().fit(X, np.where(SPECIES == 0, "setosa", "other"))
    assert values(model, target="setosa") == approx(model.decision_function(MASKED))
    printed = str(hs.explain(hs.tabular(model, X.iloc[70], background=X)))
    assert "decision function of class 'other'" in printed


def test_a_noisy_model_gets_a_warning():
    rng = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="hold noise"):
        values(lambda x: rng.normal(size=len(x)))


@pytest.mark.parametrize(
    ("model", "options", "error", "message"),
    [
        (lambda x: x, {}, ValueError, "4 numbers.*output="),
        (lambda x: x, {"output": "probabilities"}, ValueError, "between 0 and 1"),
        (lambda x: x, {"output": "logits", "target": 4}, ValueError, "0 to 3"),
        (lambda x: x.sum(), {}, ValueError, r"\(2,\).*\(4,\)"),
        (lambda x: ["yes"] * len(x), {}, TypeError, "not labels"),
        (lambda x: np.where(x.iloc[:, 0] == 5.9, 1, np.nan), {}, ValueError, "keeps no variable"),
        (linear_model.Ridge(), {}, ValueError, "not fitted"),
        ("model.pkl", {}, TypeError, "is a str"),
    ],
)
def test_bad_models_are_named(model, options, error, message):
    with pytest.raises(error, match=message):
        values(model, **options)


def test_42_features_need_no_large_table():
    concepts = hs.explain(hs.tabular(lambda x: x[:, 0] * x[:, 41], np.ones(42), baseline=0))
    assert (concepts.kind, concepts[0, 41]) == ("estimated", approx(1))


def test_clipping_never_ranks_a_certainty_below_a_near_certainty():
    def model(x):
        return np.exp(-400 * x.sum(axis=1)) * 0.5

    with pytest.warns(UserWarning, match="clipped"):
        found = hs.tabular(model, [1.0, 1.0], baseline=0, output="probabilities")(all_masks(2))
    assert found[0] == 0 < found[1] <= found[3]


def test_naive_bayes_keeps_its_huge_log_odds():
    model = naive_bayes.GaussianNB().fit(X, SPECIES == 0)
    assert values(model) == approx(model.predict_joint_log_proba(MASKED) @ [1, -1])


def test_labels_that_do_not_exclude_each_other_get_their_own_log_odds():
    y = np.column_stack([SPECIES > 0, SPECIES > 0, SPECIES == 0]).astype(int)
    model = multiclass.OneVsRestClassifier(linear_model.LogisticRegression()).fit(X, y)
    assert values(model, target=0) == approx(model.estimators_[0].decision_function(MASKED))


def test_the_default_target_follows_the_models_own_threshold():
    model = FixedThresholdClassifier(linear_model.LogisticRegression(), threshold=0.01)
    model = make_pipeline(preprocessing.StandardScaler(), model).fit(X, SPECIES == 2)
    assert model.predict_proba(X.iloc[[70]])[0, 1] < 0.5 < model.predict(X.iloc[[70]])[0]
    assert hs.explain(hs.tabular(model, X.iloc[70], background=X)).target is True


@pytest.mark.parametrize("kind", ["pipeline", "histogram", "lightgbm"])
def test_codes_that_the_model_declares_get_no_mean(kind):
    frame = X.iloc[:, :1].assign(code=np.arange(150) % 7 // 2)
    if kind == "pipeline":
        encode = compose.make_column_transformer((preprocessing.OneHotEncoder(), ["code"]))
        model = make_pipeline(encode, linear_model.Ridge()).fit(frame, SPECIES)
    elif kind == "histogram":
        model = ensemble.HistGradientBoostingRegressor(categorical_features=[1], max_iter=2)
        model.fit(frame, SPECIES)
    else:
        model = boosted("LGBMRegressor").fit(frame, SPECIES, categorical_feature=["code"])
    baseline = hs.tabular(model, frame.iloc[5], background=frame).baseline
    assert baseline.iloc[0].tolist() == [approx(X.iloc[:, 0].mean()), 0]


def test_the_rounding_of_large_sums_in_small_logits_is_no_noise(recwarn):
    def logit(x):
        return x[:, 0] / 10 + 1e-5 * (len(x) % 2)

    hs.tabular(logit, np.ones(2), baseline=0, output="logits")
    assert not recwarn

"""Every scikit-learn predictor, bare and wrapped, is explained as it predicts, or is refused."""

import numpy as np
import pandas as pd
import pytest
from planted import all_masks
from pytest import approx
from scipy import special
from sklearn import calibration, cluster, compose, ensemble, multiclass, multioutput, svm
from sklearn import linear_model as linear
from sklearn import model_selection as selection
from sklearn.base import is_classifier, is_regressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import all_estimators

import harsanyi as hs

pytestmark = pytest.mark.filterwarnings("ignore")
X = pd.DataFrame(np.random.default_rng(0).uniform(0, 3, size=(60, 3)), columns=["a", "b", "c"])
SIZE = X["a"] * X["b"] + X["c"]
TWO, THREE = np.where(SIZE > 3, "yes", "no"), np.digitize(SIZE, [2.5, 4.5]) + 1
MASKS = all_masks(3)
MASKED = pd.DataFrame(np.where(MASKS, X.iloc[3], X.mean()), columns=X.columns)
QUICK = {"n_estimators": 2, "max_iter": 5, "cv": 2, "Cs": 2, "max_trials": 3, "random_state": 0}
QUICK |= {"thresholds": 3, "optimizer": None}


def game(model, **options):
    return hs.tabular(model, X.iloc[3], background=X, masking="baseline", **options)


def assert_own(model, made=None):
    made = made or game(model)
    concepts = hs.explain(made)
    masked = pd.DataFrame(np.where(MASKS, X.iloc[3], made.baseline), columns=X.columns)
    if not is_classifier(model) and not hasattr(model, "predict_proba"):
        method = getattr(model, "decision_function", model.predict)
        assert concepts(MASKS) == approx(np.ravel(method(masked)))
        return
    assert concepts.target == model.predict(X.iloc[[3]]).item()
    column = list(getattr(model, "classes_", [0, 1])).index(concepts.target)  # or components
    if hasattr(model, "predict_proba"):
        shares = model.predict_proba(masked)[:, column]
        assert special.expit(concepts(MASKS)) == approx(shares, abs=2e-4)
    else:
        scores = model.decision_function(masked)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        assert (concepts.unit, concepts(MASKS)) == ("decision function", approx(scores[:, column]))


def build(kind):
    parts = [linear.LogisticRegression()] if "Regress" not in kind.__name__ else [linear.Ridge()]
    for arguments in ([], parts, [[("only", parts[0])]]):
        try:
            model = kind(*arguments)
            model.set_params(**{k: v for k, v in QUICK.items() if k in model.get_params(False)})
            model.set_params(**{"n_components": 2} if "Mixture" in kind.__name__ else {})
            return model.fit(X, TWO if is_classifier(model) else SIZE)
        except Exception:  # it needs other arguments or other data
            continue
    return None


def test_all_estimators():
    refused, explained = set(), 0
    for name, kind in all_estimators():
        model = build(kind) if hasattr(kind, "predict") else None
        if not hasattr(model, "predict"):
            continue
        for y in (TWO, THREE) if is_classifier(model) else (SIZE,):
            if "Threshold" in name and y is THREE:
                continue
            try:
                made = game(model.fit(X, y) if y is THREE else model)
            except ValueError as error:
                assert "Pass a function" in str(error), name
                refused.add(name)
            else:
                assert_own(model, made)
                explained += 1
    assert explained > 100
    clusterers = {name for name, _ in all_estimators("cluster")}
    assert "KMeans" in refused
    assert refused - clusterers == {"OutputCodeClassifier", "VotingClassifier"}


WRAPPERS = {
    "pipeline": lambda m: make_pipeline("passthrough", m),
    "search": lambda m: selection.GridSearchCV(m, {}, cv=2),
    "calibration": lambda m: calibration.CalibratedClassifierCV(m, cv=2),
    "threshold": lambda m: selection.FixedThresholdClassifier(m, threshold=0.01),
    "one against the rest": multiclass.OneVsRestClassifier,
    "voting": lambda m: ensemble.VotingClassifier([("a", m)], voting="soft"),
    "stacking": lambda m: ensemble.StackingClassifier([("a", m)], cv=2),
    "bagging": lambda m: ensemble.BaggingClassifier(m, 2, random_state=0),
    "nested": lambda m: selection.GridSearchCV(multiclass.OneVsOneClassifier(m), {}, cv=2),
    "regressor: voting": lambda m: ensemble.VotingRegressor([("a", m)]),
    "regressor: stacking": lambda m: ensemble.StackingRegressor([("a", m)], cv=2),
    "regressor: target": lambda m: compose.TransformedTargetRegressor(
        m, func=np.log, inverse_func=np.exp
    ),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_wrappers_are_seen_through(name):
    regresses = name.startswith("regressor")
    last, y = (linear.Ridge(), SIZE) if regresses else (linear.LogisticRegression(), TWO)
    assert_own(WRAPPERS[name](make_pipeline(StandardScaler(), last)).fit(X, y))

    coded = X.assign(b=np.arange(60) % 7 // 2)
    one_hot = (OneHotEncoder(handle_unknown="ignore"), [1])
    encode = compose.make_column_transformer(one_hot, remainder="passthrough")
    model = WRAPPERS[name](make_pipeline(encode, last)).fit(coded, y)
    baseline = hs.tabular(model, coded.iloc[5], background=coded).baseline
    assert baseline.iloc[0].tolist() == approx([X["a"].mean(), 0, X["c"].mean()])


class Doubled:
    """A user's wrapper, which says nothing of its columns."""

    def __init__(self, model):
        self.model = model

    def predict(self, rows):
        return 2 * self.model.predict(rows)


def test_a_users_wrapper_and_a_bare_method_keep_codes():
    coded = X.assign(b=np.arange(60) % 7 // 2)
    for data, column in ((coded.iloc[:, [1, 0, 2]], "b"), (coded.to_numpy()[:, [1, 0, 2]], 0)):
        encode = compose.make_column_transformer(
            (OneHotEncoder(), [column]), remainder="passthrough"
        )
        model = make_pipeline(encode, linear.Ridge()).fit(data, SIZE)
        for given in (Doubled(model), model.predict):
            baseline = hs.tabular(given, data[5:6], background=data).baseline
            assert np.ravel(baseline) == approx([0, X["a"].mean(), X["c"].mean()])


def test_numbers_of_groups_from_a_bare_method_are_amounts_only_if_the_user_says_so():
    for model in (linear.LogisticRegression(), make_pipeline(cluster.KMeans(2, n_init=1))):
        with pytest.raises(ValueError, match=r'which are no amounts.*output="value"'):
            game(model.fit(X, THREE).predict)
        assert game(model.predict, output="value")(MASKS) == approx(model.predict(MASKED))


def test_only_wrappers_that_hand_votes_on_clip_as_votes_do():
    forest = ensemble.RandomForestClassifier(2, random_state=0)
    far = pd.Series(3.0, X.columns)
    for name in ("search", "one against the rest"):
        found = hs.tabular(
            WRAPPERS[name](forest).fit(X, TWO), far, background=X, masking="baseline"
        )
        assert found([True] * 3) == approx(np.log(1e4))
    model = WRAPPERS["calibration"](forest).fit(X, TWO)
    for fold in model.calibrated_classifiers_:
        fold.calibrators[0].b_ = -15.0
    expected = special.logit(model.predict_proba(far.to_frame().T)[:, 1])
    assert hs.tabular(model, far, background=X, masking="baseline")([True] * 3) == approx(
        expected, rel=1e-4
    )


def test_a_wrapper_that_hands_scores_on_keeps_large_logits():
    model = selection.GridSearchCV(linear.LogisticRegression(), {}, cv=2).fit(X, TWO)
    model.best_estimator_.coef_ *= 100
    assert game(model, target="yes")(MASKS) == approx(model.decision_function(MASKED))


def test_another_link_than_the_expected_one_is_followed():
    model = linear.LogisticRegression().fit(X, THREE)
    model.predict_proba = model._predict_proba_lr  # as with multi_class="ovr" in older releases
    assert_own(model)


def test_a_class_that_is_not_the_likeliest_is_followed_and_a_strange_one_refused():
    class Cautious(linear.LogisticRegression):
        def predict(self, rows):
            return np.array([self.answer] * len(rows))

    model = Cautious().fit(X, THREE)
    for model.answer in (1, 2, 3):
        assert hs.explain(game(model)).target == model.answer
    model.answer = "unsure"
    with pytest.raises(ValueError, match="predicts 'unsure', which is none of the classes"):
        game(model)


def test_clusters_are_refused_inside_wrappers_too():
    model = make_pipeline(StandardScaler(), cluster.KMeans(2, n_init=1))
    with pytest.raises(ValueError, match="membership of cluster 0"):
        game(selection.GridSearchCV(model, {}, cv=2).fit(X))


def test_several_labels_or_outputs():
    labels = (X > 1.5).to_numpy() * 1
    network = MLPClassifier(max_iter=5, random_state=0).fit(X, labels)
    expected = special.logit(network.predict_proba(MASKED)[:, 1])
    assert game(network, target=1)(MASKS) == approx(expected)
    with pytest.raises(ValueError, match="3 labels at once"):
        game(multioutput.MultiOutputClassifier(svm.SVC()).fit(X, labels))
    model = linear.Ridge().fit(X, np.column_stack([SIZE, -SIZE]))
    assert "output 1 of the model" in str(hs.explain(game(model, target=1)))


def test_a_run_keeps_several_outputs_apart(tmp_path):
    model = linear.LinearRegression().fit(X, X[["a", "b"]].to_numpy())
    rows = X[:8]
    first = game(model)

    def larger_output(row):
        return first.with_row(row, target=int(np.argmax(np.ravel(row)[:2])))

    run = hs.explain_many(larger_output, rows, out=tmp_path / "run", n_jobs=1)
    assert [summary.target for summary in run] == (rows["b"] > rows["a"]).tolist()
    strong = run.concepts().query("strength > 1e-9")
    assert set(zip(strong["target"], strong["concept"], strict=True)) == {(0, ("a",)), (1, ("b",))}
    with pytest.raises(ValueError, match="Choose one"):
        run.by_order()


@pytest.mark.parametrize(
    "model",
    [
        linear.PoissonRegressor(),
        linear.GammaRegressor(),
        linear.TweedieRegressor(power=1.5),
        selection.GridSearchCV(make_pipeline(StandardScaler(), linear.GammaRegressor()), {}, cv=2),
    ],
)
def test_a_glm_is_additive_on_its_link_scale(model):
    assert is_regressor(model.fit(X, SIZE))
    for scale in ({"unit": "margin"}, {"output": "logits"}):
        concepts = hs.explain(game(model, **scale))
        assert concepts(MASKS) == approx(np.log(model.predict(MASKED)))
        assert (concepts.unit, concepts["a", "b"]) == ("margin", approx(0))

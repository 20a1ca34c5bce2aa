"""An ONNX export gives the explanation of the estimator that it came from."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from planted import all_masks
from pytest import approx
from scipy import special
from sklearn import ensemble, multiclass, neighbors, svm
from sklearn import linear_model as linear
from sklearn.compose import make_column_transformer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

import harsanyi as hs
from harsanyi._cli import main
from harsanyi.files import load_model, read_table

onnxruntime = pytest.importorskip("onnxruntime")
skl2onnx = pytest.importorskip("skl2onnx")
pytestmark = pytest.mark.filterwarnings("ignore")

X = np.random.default_rng(0).normal(size=(90, 3)).astype(np.float32)
SCORE = X[:, 0] * X[:, 1] + X[:, 2]
Y = {"two": np.where(SCORE > 0, "yes", "no"), "three": np.digitize(SCORE, [-0.5, 0.5]) + 1}


def exported(model, folder, data=X):
    (folder / "m.onnx").write_bytes(skl2onnx.to_onnx(model, data[:1]).SerializeToString())
    return load_model(folder / "m.onnx")


def assert_same(loaded, model, data=X, **options):
    for row in range(2):
        cells = data.iloc[row] if isinstance(data, pd.DataFrame) else data[row]
        games = (
            hs.tabular(m, cells, background=data, masking="baseline", **options)
            for m in (loaded, model)
        )
        ours, theirs = map(hs.explain, games)
        assert (ours.target, ours.unit) == (theirs.target, theirs.unit)
        assert ours(all_masks(3)) == approx(theirs(all_masks(3)), rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("y", Y)
@pytest.mark.parametrize(
    "model",
    [
        svm.SVC(),
        svm.NuSVC(kernel="linear"),
        svm.LinearSVC(),
        linear.SGDClassifier(random_state=0),
        linear.SGDClassifier("log_loss", alpha=0.1, random_state=0),
        linear.RidgeClassifier(),
        linear.LogisticRegression(),
        multiclass.OneVsRestClassifier(linear.LogisticRegression()),
        MLPClassifier((4,), max_iter=5, random_state=0),
        ensemble.RandomForestClassifier(4, random_state=0),
        ensemble.GradientBoostingClassifier(n_estimators=3),
        neighbors.KNeighborsClassifier(3),
    ],
    ids=lambda model: type(model).__name__,
)
def test_classifiers(tmp_path, model, y):
    assert_same(exported(model.fit(X, Y[y]), tmp_path), model)


@pytest.mark.parametrize("y", Y)
def test_large_logits_and_margins(tmp_path, y):
    model = linear.LogisticRegression().fit(X, Y[y])
    model.coef_ *= 50
    for unit in (None, "margin"):
        assert_same(exported(model, tmp_path), model, unit=unit)


def test_a_unanimous_vote_is_clipped_as_the_estimators_is(tmp_path):
    model = ensemble.RandomForestClassifier(4, random_state=0).fit(X, X[:, 0] > 0)
    with pytest.warns(hs.HarsanyiWarning, match="within 1e-04 of 0 or 1 were clipped"):
        hs.explain(
            hs.tabular(exported(model, tmp_path), [3.0, 0.0, 0.0], background=X, masking="baseline")
        )


def test_a_log_link(tmp_path):
    model = linear.PoissonRegressor().fit(X, np.exp(SCORE / 2))
    assert_same(exported(model, tmp_path), model, unit="margin")


def test_scores_of_pairs_of_classes_are_refused(tmp_path):
    with pytest.raises(ValueError, match="pairs of classes"):
        exported(svm.SVC(decision_function_shape="ovo").fit(X, Y["three"]), tmp_path)


def test_columns_keep_their_names_and_codes(tmp_path):
    frame = pd.DataFrame({"hours-per-week": X[:, 0], "2nd (m²)": X[:, 2]})
    frame["zip code"] = np.arange(90) % 7 // 2
    encode = make_column_transformer((OneHotEncoder(), [2]), remainder="passthrough")
    model = make_pipeline(encode, linear.LogisticRegression()).fit(frame, Y["two"])
    loaded = exported(model, tmp_path, frame)
    assert_same(loaded, model, frame.iloc[:, ::-1])
    assert hs.tabular(loaded, frame.iloc[0], background=frame).names == tuple(frame)
    frame.to_csv(tmp_path / "d.csv", index=False)
    files = [str(tmp_path / "m.onnx"), str(tmp_path / "d.csv")]
    printed = json.loads(CliRunner().invoke(main, ["explain", *files, "--row=0", "--json"]).stdout)
    assert printed["prediction"] == approx(abs(model.decision_function(frame[:1])[0]), abs=1e-4)


@pytest.mark.parametrize("encoder", [OneHotEncoder(), OrdinalEncoder(encoded_missing_value=5)])
@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_missing_text_is_the_category_that_the_encoder_learned(tmp_path, encoder, gap):
    frame = pd.DataFrame({"a": X[:, 0], "town": pd.Series(["x", gap, "y"] * 30, dtype=object)})
    encode = make_column_transformer((encoder, ["town"]), remainder="passthrough")
    model = make_pipeline(encode, linear.LogisticRegression()).fit(frame, frame.town.isna())
    loaded = exported(model, tmp_path, frame)
    frame.to_csv(tmp_path / "d.csv", index=False)
    for data in (frame, read_table(tmp_path / "d.csv", model=loaded)):
        found = hs.explain(hs.tabular(loaded, data[1:2], background=data))
        scores = model.decision_function(frame)
        assert (found.prediction, found.masked_output) == approx((scores[1], scores.mean()), 1e-4)


@pytest.mark.parametrize("y", [SCORE > 0, Y["three"]], ids=Y)
def test_catboost(tmp_path, y):
    catboost = pytest.importorskip("catboost")
    model = catboost.CatBoostClassifier(3, verbose=0, thread_count=1, allow_writing_files=False)
    model.fit(X, y * 1).save_model(str(tmp_path / "m.onnx"), format="onnx")
    assert_same(load_model(tmp_path / "m.onnx"), model)


def converted(model, folder):
    tools = pytest.importorskip("onnxmltools")
    convert = tools.convert_lightgbm if hasattr(model, "booster_") else tools.convert_xgboost
    rows = tools.convert.common.data_types.FloatTensorType([None, 3])
    (folder / "m.onnx").write_bytes(convert(model, initial_types=[("x", rows)]).SerializeToString())
    return load_model(folder / "m.onnx")


def booster(library, objective, y, **options):
    prefix, quiet = ("XGB", {}) if library == "xgboost" else ("LGBM", {"verbose": -1})
    name = prefix + ("Regressor" if y == "size" else "Classifier")
    kind = getattr(pytest.importorskip(library), name)
    values = {"two": (SCORE > 0) * 1, "three": Y["three"] - 1, "size": np.exp(SCORE / 2)}[y]
    return kind(objective=objective, n_estimators=3, n_jobs=1, **quiet | options).fit(X, values)


@pytest.mark.parametrize(
    ("library", "objective", "y", "unit"),
    [
        ("xgboost", "binary:logistic", "two", None),
        ("xgboost", "multi:softprob", "three", None),
        ("xgboost", "reg:squarederror", "size", None),
        ("xgboost", "count:poisson", "size", None),
        ("xgboost", "reg:gamma", "size", "margin"),
        ("lightgbm", "binary", "two", "margin"),
        ("lightgbm", "multiclass", "three", None),
        ("lightgbm", "l2", "size", None),
        ("lightgbm", "tweedie", "size", "margin"),
    ],
)
def test_boosters(tmp_path, library, objective, y, unit):
    model = booster(library, objective, y)
    assert_same(converted(model, tmp_path), model, unit=unit)


def test_trees_that_give_raw_scores(tmp_path):
    model = booster("xgboost", "multi:softmax", "three")
    concepts = hs.explain(hs.tabular(converted(model, tmp_path), X[0], background=X))
    assert (concepts.target, concepts.unit) == (model.predict(X[:1]), "decision function")
    assert concepts.prediction == approx(model.predict(X[:1], output_margin=True).max(), abs=1e-5)


@pytest.mark.parametrize(
    ("objective", "y", "options"),
    [
        ("binary", "two", {"sigmoid": 2}),
        ("binary", "two", {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}),
        ("multiclassova", "three", {}),
    ],
)
def test_the_graph_is_followed_where_its_converter_changed_the_model(
    tmp_path, objective, y, options
):
    loaded = converted(booster("lightgbm", objective, y, **options), tmp_path)
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    (label,), (shares,) = session.run(None, {"x": X[:1]})
    concepts = hs.explain(hs.tabular(loaded, X[0], background=X))
    assert concepts.target == label
    assert special.expit(concepts.prediction) == approx(shares[label], abs=1e-5)

import json
import os
import pickle
import struct
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC

import harsanyi as hs
from harsanyi.files import load_model, model_categories

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 3)), columns=["a", "b", "c"])
SCORE = X["a"] * X["b"] + X["c"]
THREE = np.digitize(SCORE, [-0.5, 0.5]) + 1


@pytest.fixture(autouse=True)
def own_search_path(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])


def assert_same(loaded, model, data=X, tolerance=1e-4, **options):
    games = (
        hs.tabular(m, data.iloc[3], background=data, masking="baseline", **options)
        for m in (loaded, model)
    )
    ours, theirs = map(hs.explain, games)
    assert (ours.target, ours.unit) == (theirs.target, theirs.unit)
    assert dict(ours) == pytest.approx(dict(theirs), abs=tolerance)
    assert max(map(abs, dict(theirs).values())) > 0.01


def to_onnx(model, path, sample=None, **options):
    pytest.importorskip("onnxruntime")
    sample = X.to_numpy(np.float32)[:1] if sample is None else sample
    path.write_bytes(
        pytest.importorskip("skl2onnx").to_onnx(model, sample, **options).SerializeToString()
    )
    return path


def test_code_from_a_file_and_a_module(tmp_path, monkeypatch):
    (tmp_path / "own_weights.py").write_text("WEIGHT = 3\ndef g(X): return X['c']\n")
    (tmp_path / "m.py").write_text("from own_weights import WEIGHT\nf = lambda X: WEIGHT * X.a\n")
    assert load_model(f"{tmp_path}/m.py:f")(X).equals(3 * X["a"])
    monkeypatch.chdir(tmp_path)
    assert load_model("own_weights:g")(X).equals(X["c"])
    with pytest.raises(ValueError, match=r"m.py has no 'model'. It has 'f'"):
        load_model("m.py:model")
    with pytest.raises(ValueError, match=r"as in m.py:model"):
        load_model("m.py")
    (tmp_path / "broken.py").write_text("1 / 0")
    with pytest.raises(ValueError, match="failed with ZeroDivisionError"):
        load_model("broken.py:f")


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize(
    "name", ["m.pkl", "m.joblib", "m.pt", "m.pt2", "m.onnx", "m.skops", "m.json", "m"]
)
def test_no_pickle_runs_without_trust_whatever_its_name(tmp_path, name):
    (tmp_path / name).write_bytes(pickle.dumps(MakesFolder(tmp_path / "ran")))
    with pytest.raises((ValueError, ImportError)):
        load_model(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_joblib_needs_trust_and_says_why(tmp_path):
    model = LinearRegression().fit(X, SCORE)
    joblib.dump(model, tmp_path / "m.joblib", compress=3)
    with pytest.raises(ValueError, match=r"can run any code.*--trust"):
        load_model(tmp_path / "m.joblib")
    assert_same(load_model(tmp_path / "m.joblib", trust=True), model)


def test_torch_files(tmp_path):
    torch = pytest.importorskip("torch")
    model = torch.nn.Linear(3, 1)
    torch.nn.init.ones_(model.weight)
    torch.save(model, tmp_path / "m.pt")
    assert_same(load_model(tmp_path / "m.pt", trust=True), model)
    torch.export.save(torch.export.export(model, (torch.ones(2, 3),)), tmp_path / "m.pt2")
    assert_same(load_model(tmp_path / "m.pt2", trust=True), model)
    torch.save(model.state_dict(), tmp_path / "m.pt")
    with pytest.raises(ValueError, match="weights, but no network"):
        load_model(tmp_path / "m.pt", trust=True)


def test_skops(tmp_path):
    skops = pytest.importorskip("skops.io")
    model = LogisticRegression().fit(X, THREE)
    skops.dump(model, tmp_path / "m.skops")
    assert_same(load_model(tmp_path / "m.skops"), model)
    skops.dump(FunctionTransformer(os.path.join), tmp_path / "m.skops")
    with pytest.raises(ValueError, match=r"path.join.*--trust"):
        load_model(tmp_path / "m.skops")


@pytest.mark.parametrize(
    ("model", "labels", "options"),
    [
        (LogisticRegression(), np.array(["low", "mid", "high"])[THREE - 1], None),
        (LogisticRegression(), THREE, {"zipmap": False}),
        (MLPClassifier((4,), max_iter=30, random_state=0), THREE, None),
        (MLPClassifier((4,), max_iter=30, random_state=0), THREE, {"zipmap": False}),
        (LinearSVC(), SCORE > 0, None),
        (LinearRegression(), SCORE, None),
    ],
)
def test_onnx_matches_the_estimator_it_came_from(tmp_path, model, labels, options):
    model.fit(X.to_numpy(), labels)
    loaded = load_model(to_onnx(model, tmp_path / "m.onnx", options=options))
    assert_same(pickle.loads(pickle.dumps(loaded)), model)


@pytest.mark.parametrize("batch", [1, 3, 20])
def test_onnx_with_a_fixed_batch_size(tmp_path, batch):
    types = pytest.importorskip("skl2onnx.common.data_types")
    model = LinearRegression().fit(X.to_numpy(), SCORE)
    fixed = [("X", types.FloatTensorType([batch, 3]))]
    loaded = load_model(to_onnx(model, tmp_path / "m.onnx", initial_types=fixed))
    assert_same(loaded, model)
    with pytest.raises(ValueError, match="takes 3 columns by position, but got 4"):
        loaded.predict(X.assign(label=1))


def test_onnx_with_an_input_for_each_column(tmp_path):
    types = pytest.importorskip("skl2onnx.common.data_types")
    data = X[["a"]].assign(kind=np.where(X["c"] > 0, "up", "down"))
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(encode, LogisticRegression()).fit(data, THREE)
    inputs = [("a", types.FloatTensorType([None, 1])), ("kind", types.StringTensorType([None, 1]))]
    loaded = load_model(to_onnx(model, tmp_path / "m.onnx", initial_types=inputs))
    assert_same(loaded, model, data[["kind", "a"]].assign(extra=1))
    assert model_categories(loaded) == {"kind": ["down", "up"]}


def test_lightgbm(tmp_path):
    lightgbm = pytest.importorskip("lightgbm")
    model = lightgbm.LGBMClassifier(n_estimators=9, min_child_samples=3, verbose=-1).fit(
        X, THREE - 1
    )
    model.booster_.save_model(path := tmp_path / "m.txt")
    assert_same(load_model(path), model)
    text = path.read_text()
    path.write_bytes(text.replace("\n", "\r\n").encode())
    assert_same(load_model(path), model)
    for damaged in (text[: len(text) // 3], text.replace("num_leaves=", "leaves=")):
        path.write_text(damaged)
        with pytest.raises(ValueError, match="Cannot load"):
            load_model(path)


@pytest.mark.parametrize("name", ["m.json", "m.ubj"])
def test_xgboost_stops_at_its_best_round(tmp_path, name):
    xgboost = pytest.importorskip("xgboost")
    model = xgboost.XGBRegressor(n_estimators=30, early_stopping_rounds=3, learning_rate=0.9)
    model.fit(X[:60], SCORE[:60], eval_set=[(X[60:], SCORE[60:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    model.save_model(tmp_path / name)
    booster = load_model(tmp_path / name)
    assert_same(booster, model)
    assert booster.predict(xgboost.DMatrix(X)) == pytest.approx(model.predict(X))


def test_unknown_and_absent_files(tmp_path):
    (tmp_path / "m.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match=r"no kind of model file.*file.py:name"):
        load_model(tmp_path / "m.csv")
    with pytest.raises(FileNotFoundError, match="no model file"):
        load_model(tmp_path / "absent.onnx")


def test_xgboosts_missing_number_is_given_as_its_file_is_loaded(tmp_path):
    xgboost = pytest.importorskip("xgboost")
    holes = X.assign(a=X["a"].where(X["c"] < X["c"][3], -999))
    model = xgboost.XGBRegressor(n_estimators=5, missing=-999, n_jobs=1).fit(holes, SCORE)
    model.save_model(path := tmp_path / "m.json")
    loaded = pickle.loads(pickle.dumps(load_model(path, missing=-999)))
    assert_same(loaded, model, holes)
    without = hs.tabular(load_model(path), holes.iloc[3], baseline=0)([True] * 3)
    assert without != pytest.approx(model.predict(holes[3:4])[0], abs=0.01)
    joblib.dump(LinearRegression().fit(X, SCORE), tmp_path / "m.joblib")
    with pytest.raises(ValueError, match="XGBoost models only, but this is a LinearRegression"):
        load_model(tmp_path / "m.joblib", trust=True, missing=-999)


@pytest.mark.parametrize("lowest", [0, 1])
def test_lightgbm_with_integer_categories_among_other_integers(tmp_path, lowest):
    lightgbm = pytest.importorskip("lightgbm")
    plain = pd.DataFrame(np.random.default_rng(0).integers(0, 3, (90, 2)), columns=["a", "b"])
    plain["b"] += lowest
    typed = plain.astype({"b": pd.CategoricalDtype(range(lowest, lowest + 3), ordered=True)})
    model = lightgbm.LGBMRegressor(n_estimators=3, min_child_samples=3, n_jobs=1, verbose=-1)
    model.fit(typed, plain["a"] + 3 * plain["b"]).booster_.save_model(path := tmp_path / "m.txt")
    rows = plain[plain.isin([1, 2]).all(axis=1)]  # in which either column could be the category

    def prediction(**options):
        return hs.tabular(load_model(path, **options), rows[:1], background=rows)([True, True])

    own = pytest.approx(model.predict(typed.loc[rows.index[:1]])[0])
    assert prediction(category_columns=["b"]) == own
    if lowest:
        with pytest.raises(ValueError, match=r"such as 1, 2, 3.*category_columns="):
            prediction()
    else:  # the categories are their own codes
        assert prediction() == own
    with pytest.raises(ValueError, match="must name 1 of the columns 'a', 'b'"):
        load_model(path, category_columns=["c"])


def test_files_that_no_library_loads_are_named_with_a_way_to_convert_them(tmp_path):
    booster = pytest.importorskip("lightgbm").LGBMRegressor(n_estimators=1, verbose=-1)
    (tmp_path / "m.json").write_text(json.dumps(booster.fit(X, SCORE).booster_.dump_model()))
    with pytest.raises(ValueError, match=r"LightGBM's dump_model.*save_model"):
        load_model(tmp_path / "m.json")
    trees = pytest.importorskip("xgboost").XGBRegressor(n_estimators=1).fit(X, SCORE).get_booster()
    for form in ("json", "text"):
        trees.dump_model(tmp_path / f"dump.{form}", dump_format=form)
        with pytest.raises(ValueError, match=r"dump of XGBoost's trees.*save_model"):
            load_model(tmp_path / f"dump.{form}")
    # The old format: 136 bytes of settings, then the objective's and the booster's names.
    settings = struct.pack("<fIiiiII", 0.5, 3, 0, 1, 0, 1, 7).ljust(136, b"\0")
    names = b"".join(struct.pack("<Q", len(n)) + n for n in (b"reg:squarederror", b"gbtree"))
    for start in (b"", b"binf"):
        (tmp_path / "m.model").write_bytes(start + settings + names + bytes(200))
        with pytest.raises(ValueError, match=r"old binary format.*earlier XGBoost"):
            load_model(tmp_path / "m.model")

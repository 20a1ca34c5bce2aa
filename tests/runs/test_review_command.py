import json
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import harsanyi as hs
from harsanyi._cli import main

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": RANDOM.integers(20, 70, 40),
        "pay rate": RANDOM.normal(size=40).round(2),
        "city": RANDOM.choice(["Zug", "Bern", "Basel"], 40),
    }
)
Y = X["age"] * X["pay rate"] + 30 * (X["city"] == "Zug")
NUMBERS = X[["age", "pay rate"]]
MODELS = """
def score(X):
    return X["age"] * X["pay rate"] + 30 * (X["city"] == "Zug")

def in_polars(X):
    return X["age"] * X["pay rate"] + 30 * (X["city"] == "Zug").cast(int)
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("m.py").write_text(MODELS, encoding="utf-8")
    X.assign(y=Y).to_csv("d.csv", index=False)


@pytest.fixture
def no_page(monkeypatch):
    """Pages take longer than these reviews, and one test writes them."""
    monkeypatch.setattr(hs, "report", lambda run, path, **_: path)


def review(line, status=0):
    result = CliRunner().invoke(main, ["review", *line.split()], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_without_options_it_prints_a_screen_and_writes_a_run_and_its_page():
    joblib.dump(GradientBoostingRegressor(n_estimators=5).fit(NUMBERS, Y), "model.joblib")
    result = review("model.joblib d.csv --trust")
    page = Path("model-review/report.html")
    assert result.stdout == f"{hs.load('model-review')}\n"
    assert "additive" in result.stdout and len(result.output.splitlines()) <= 30
    assert "does not read 'city', 'y'" in result.stderr and f"Wrote {page}" in result.stderr
    again = CliRunner().invoke(main, ["report", "model-review", "--out", "again.html"])
    assert again.exit_code == 0 and Path("again.html").read_bytes() == page.read_bytes()


def xgboost_file(frame):
    model = pytest.importorskip("xgboost").XGBRegressor(n_estimators=5, enable_categorical=True)
    model.fit(frame, Y).save_model("model.json")
    return model, "model.json"


def lightgbm_file(frame):
    options = {"min_child_samples": 2, "min_data_per_group": 2, "verbose": -1}
    model = pytest.importorskip("lightgbm").LGBMRegressor(n_estimators=5, **options)
    model.fit(frame, Y).booster_.save_model("model.txt")
    return model, "model.txt"


def catboost_file(frame):
    options = {"cat_features": ["city"], "verbose": 0, "allow_writing_files": False}
    model = pytest.importorskip("catboost").CatBoostRegressor(iterations=5, depth=3, **options)
    model.fit(frame, Y).save_model("model.cbm")
    return model, "model.cbm"


def skops_file(frame):
    from sklearn.ensemble import HistGradientBoostingRegressor

    model = HistGradientBoostingRegressor(max_iter=5, min_samples_leaf=2).fit(frame, Y)
    pytest.importorskip("skops.io").dump(model, "model.skops")
    return model, "model.skops --trust"


@pytest.mark.parametrize("saved", [xgboost_file, lightgbm_file, catboost_file, skops_file])
def test_a_saved_model_with_categories_gives_its_own_predictions(saved, no_page):
    frame = X.astype({"city": pd.CategoricalDtype(["Zug", "Basel", "Bern"])})
    model, file = saved(frame)
    review(f"{file} d.csv --rows 6")
    values = hs.shapley_values(hs.load("model-review"))
    predictions = model.predict(frame)
    assert values.shape == (6, 3)
    expected = predictions[values.index] - predictions.mean()
    np.testing.assert_allclose(values.sum(axis=1), expected, atol=1e-3)


def test_flags_reach_the_review(no_page):
    classes = np.digitize(Y, [-10, 20])
    model = RandomForestClassifier(3, max_depth=3, random_state=0).fit(NUMBERS.to_numpy(), classes)
    joblib.dump(model, "forest.pkl")
    X[:9].to_csv("b.csv", index=False)
    flags = "--trust --label y --drop city --background b.csv --classes a,b,c --target c --json"
    printed = json.loads(review(f"forest.pkl d.csv {flags} --out here").stdout)
    run = hs.review(model, NUMBERS.to_numpy(), background=NUMBERS[:9].to_numpy(), target=2)
    assert printed["target"] == "c"
    assert printed["additive_share"] == pytest.approx(run.additive_share)
    assert json.loads(review(f"forest.pkl d.csv {flags} --out here").stdout) == printed
    failed = review("forest.pkl d.csv --trust", status=1)
    assert "Set any aside with --label or --drop" in failed.stderr


@pytest.mark.parametrize("model", ["score", "in_polars --polars"])
def test_a_function_states_its_cost(model, no_page, caplog):
    if "polars" in model:
        pytest.importorskip("polars")
    line = f"m.py:{model} d.csv --label y --rows 4 --samples 5 --jobs 1 --json"
    printed = json.loads(review(line).stdout)
    assert [found["concept"] for found in printed["interactions"]] == [["age", "pay rate"]]
    assert "Each of 4 rows" in caplog.text and "at most 160 model inputs" in caplog.text
    assert Path(f"{model.split()[0]}-review").is_dir()


def test_minus_reviews_the_change_between_files_of_two_libraries(no_page):
    frame = X.astype({"city": "category"})
    (new, _), (old, _) = xgboost_file(frame), lightgbm_file(frame[["age", "city"]])
    printed = json.loads(review("model.json d.csv --minus model.txt --json").stdout)
    change = new.predict(frame) - old.predict(frame[["age", "city"]])
    run = hs.load("model-minus-model-review")
    totals = hs.shapley_values(run).sum(axis=1)
    np.testing.assert_allclose(totals, change - change.mean(), atol=1e-3)
    assert "new model moves" in printed["findings"][0]
    assert f"{change.mean():+.2f}" in printed["findings"][0]
    assert "is in use" in review("model.json d.csv --minus model.txt --html model.txt", 2).stderr


def test_weights_equal_repeated_rows_and_are_no_input(no_page):
    weights = np.arange(40) % 3
    X.assign(w=weights).to_csv("weighted.csv", index=False)
    X.loc[X.index.repeat(weights)].to_csv("repeated.csv", index=False)
    lines = ("weighted.csv --weight w --out a", "repeated.csv --out b")
    weighted, repeated = (
        pd.DataFrame(json.loads(review(f"m.py:score {line} --json").stdout)["variables"])
        for line in lines
    )
    pd.testing.assert_frame_equal(weighted, repeated)
    assert "--weight names 'v'" in review("m.py:score weighted.csv --weight v", 1).stderr


def test_the_output_takes_the_name_of_the_label_or_the_given_one(no_page):
    X.assign(rentals=Y).to_csv("d.csv", index=False)
    assert "explains:   rentals" in review("m.py:score d.csv --label rentals --out a").stdout
    named = review("m.py:score d.csv --label rentals --name bikes --out b")
    assert "explains:   bikes" in named.stdout


def test_a_background_gives_the_shift_and_rows_a_sample_or_all(no_page):
    X.assign(city="Bern").to_csv("before.csv", index=False)
    line = "m.py:score d.csv --label y --background before.csv --json"
    printed = json.loads(review(f"{line} --rows all --out a").stdout)
    shift = pd.DataFrame(printed["shift"]).set_index("variable")["shift"]
    assert printed["finished"] == 40
    assert shift["city"] == pytest.approx(30 * (X["city"] == "Zug").mean())
    assert shift.sum() == pytest.approx(shift["city"])
    assert json.loads(review(f"{line} --rows 7 --out b").stdout)["finished"] == 7


def test_labels_are_matched_to_the_classes_or_else_left_out(no_page):
    labels = np.where(Y > 10, " high", " low")
    model = LogisticRegression().fit(NUMBERS, labels)
    joblib.dump(model, "m.joblib")
    NUMBERS.assign(y=labels, other=X["city"]).to_csv("d.csv", index=False)
    review("m.joblib d.csv --trust --label y --out a")
    assert len(hs.load("a").mistakes()) == (model.predict(NUMBERS) != labels).sum() > 0
    result = review("m.joblib d.csv --trust --label other --out b")
    assert "The labels are not used. --label holds " in result.stderr
    assert hs.load("b").finished == 40


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--against a", "--against needs --target"),
        ("--jobs 2 --scheduler x", "the cluster sets"),
        ("--rows some", "not a valid integer"),
        ("--html d.csv", "is in use"),
        ("--html page.pdf", "End it in .html"),
    ],
)
def test_wrong_usage_stops_before_the_work(flags, said):
    assert said in review(f"m.py:score d.csv {flags}", status=2).stderr
    assert not Path("score-review").exists()

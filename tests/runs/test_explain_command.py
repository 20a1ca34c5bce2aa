import json
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image
from sklearn.linear_model import LogisticRegression

import harsanyi as hs
from harsanyi._cli import main

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "age": RANDOM.integers(20, 70, 12),
        "pay rate": RANDOM.normal(size=12).round(2),
        "city": ["Zürich", "Bern", "Bern"] * 4,
        "label": [1, 2] * 6,
    }
)
X = DATA.drop(columns="label")
MODELS = """
import numpy as np

def score(X):
    return X["age"] * X["pay rate"] + 10 * (X["city"] == "Zürich")

def picky(X):
    if (X["age"] == AGE).any():
        raise RuntimeError("not this age")
    return score(X)

def in_polars(X):
    return X["age"] * X["pay rate"] + 10 * (X["city"] == "Zürich").cast(int)

def two(X):
    return np.column_stack([score(X), -score(X)])

def words(texts):
    return [float("not good" in text) for text in texts]

def corner(images):
    return np.asarray(images).reshape(len(images), -1)[:, 0]
""".replace("AGE", str(DATA["age"][0]))


def score(X):
    return X["age"] * X["pay rate"] + 10 * (X["city"] == "Zürich")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("m.py").write_text(MODELS, encoding="utf-8")
    DATA.to_csv("d.csv", index=False)


def explain(line, *more, status=0):
    result = CliRunner().invoke(main, ["explain", *line.split(), *more], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def answer(line, *more):
    return json.loads(explain(f"{line} --json", *more).stdout)


def library(model, row, background=X, **options):
    game = hs.tabular(model, row, background=background, **options)
    return hs.summarize(hs.explain(game))


def test_gates_and_max_order():
    Path("either.py").write_text(
        "def f(texts):\n    return [float(any(w in t for w in 'abc')) for t in texts]\n"
    )
    line, text = "either.py:f --gates and-or --size 2", "a b c"
    found = answer(line, "--text", text)["concepts"]
    assert [(row["gate"], row["concept"]) for row in found] == [("or", ["a", "b", "c"])]
    assert "any of: a | b | c" in explain(line, "--text", text).stdout
    found = answer("either.py:f --max-order 1 --size 3", "--text", text)["concepts"]
    assert {row["order"] for row in found} == {1}


def test_one_row_in_every_form():
    truth, line = library(score, X.iloc[3]), "m.py:score d.csv --label label --row 3"
    assert explain(line).stdout == f"{truth}\n"
    assert explain(f"{line} --json --out r.npz --html r.html").stdout == truth.to_json()
    assert dict(hs.load("r.npz")) == dict(truth)
    assert "pay rate" in Path("r.html").read_text(encoding="utf-8")
    explain(f"{line} --out r.npz --keep all")
    assert hs.load("r.npz").exact


def test_column_names_in_another_letter_case_give_the_same_json(caplog):
    joblib.dump(LogisticRegression().fit(X[["age", "pay rate"]], DATA["label"]), "m.joblib")
    DATA.rename(columns=str.upper).to_csv("upper.csv", index=False)
    options = "--trust --label label --drop city --categorical age --row 2"
    clean = answer(f"m.joblib d.csv {options}")
    assert answer(f"m.joblib upper.csv {options}") == clean
    assert answer(f"m.joblib d.csv {options} --background upper.csv") == clean
    assert "'AGE' is the model's 'age'" in caplog.text


def test_a_name_that_fits_two_columns_is_refused():
    DATA.assign(Label=0).to_csv("two.csv", index=False)
    message = explain("m.py:score two.csv --label LABEL --row 0", status=1).stderr
    assert "'label', 'Label'" in message


def test_a_german_spreadsheet_gives_the_same_json():
    DATA.to_csv("de.csv", index=False, sep=";", decimal=",", encoding="cp1252")
    assert answer("m.py:score de.csv --drop label --row 0") == answer(
        "m.py:score d.csv --label label --row 0"
    )


def test_columns_are_matched_by_name_and_classes_by_label():
    model = LogisticRegression().fit(X[["pay rate", "age"]], DATA["label"])
    joblib.dump(model, "m.joblib")
    result = explain("m.joblib d.csv --trust --row 0 --target 2 --json")
    assert result.stdout == library(model, X.iloc[0], X[["pay rate", "age"]], target=2).to_json()
    assert "does not read 'city', 'label'" in result.stderr
    explain("m.joblib d.csv --trust --all --out run --jobs 1 --label label --true-class")
    assert hs.load("run").to_frame()["target"].tolist() == DATA["label"].tolist()


def test_background_groups_and_codes():
    X[5:].to_csv("train.csv", index=False)
    found = explain(
        "m.py:score d.csv --label label --row 1 --json --background train.csv --categorical age",
        *("--group", "rest=pay rate,city", "--baseline", "mean"),
    )
    options = {"groups": {"rest": ["pay rate", "city"]}, "categorical": ["age"], "baseline": "mean"}
    assert found.stdout == library(score, X.iloc[1], X[5:], **options).to_json()


@pytest.mark.parametrize("package", ["lightgbm", "xgboost"])
def test_boosters_get_their_categories_back(package):
    boost, rows = pytest.importorskip(package), pd.concat([DATA] * 10, ignore_index=True)
    rows["label"] = (rows["label"] * 5).astype("category")
    rows["city"] = pd.Categorical(rows["city"].replace("Zürich", "Zug"), ["Zug", "Basel", "Bern"])
    truth = score(rows) + 30 * (rows["label"] == 10) + 50 * (rows["city"] == "Zug")
    if package == "lightgbm":
        small = {"min_child_samples": 2, "min_data_per_group": 2, "verbose": -1}
        model = boost.LGBMRegressor(n_estimators=8, **small).fit(rows, truth)
        model.booster_.save_model(name := "m.txt")
    else:
        model = boost.XGBRegressor(n_estimators=8, enable_categorical=True).fit(rows, truth)
        model.save_model(name := "m.json")
    rows[1:13].to_csv("d.csv", index=False)
    expected = library(model, rows.iloc[3], rows[1:13])
    assert answer(f"{name} d.csv --row 2") == json.loads(expected.to_json())


def test_the_number_that_an_xgboost_file_read_as_missing():
    xgboost = pytest.importorskip("xgboost")
    rows = pd.DataFrame({"age": [-999, 1, 2, 8, 9] * 6})
    model = xgboost.XGBRegressor(n_estimators=3, missing=-999).fit(rows, [9, 1, 2, 8, 9] * 6)
    model.save_model("m.json")
    rows.to_csv("d.csv", index=False)
    found = answer("m.json d.csv --row 0 --model-missing -999")["prediction"]
    assert found == pytest.approx(model.predict(rows)[0])
    assert found != pytest.approx(answer("m.json d.csv --row 0")["prediction"])


def test_lightgbm_with_whole_numbers_as_categories_names_a_remedy_that_works():
    lightgbm = pytest.importorskip("lightgbm")
    rows = pd.DataFrame({"a": RANDOM.choice([1, 5, 9], 90), "b": RANDOM.choice([1, 5, 9], 90)})
    typed = rows.astype({"b": "category"})
    small = {"min_child_samples": 2, "min_data_per_group": 2, "verbose": -1, "n_estimators": 5}
    model = lightgbm.LGBMRegressor(**small).fit(typed, rows["a"] * (rows["b"] == 5))
    model.booster_.save_model("m.txt")
    rows.to_csv("d.csv", index=False)
    row = int((rows["b"] == 5).idxmax())
    found = answer(f"m.txt d.csv --row {row} --category-columns b")["prediction"]
    assert found == pytest.approx(model.predict(typed)[row])


def test_categories_that_xgboost_garbles_are_never_misread():
    xgboost = pytest.importorskip("xgboost")
    rows = X.assign(city=pd.Categorical(X["city"], ["Zürich", "Bern"]))
    model = xgboost.XGBRegressor(n_estimators=3, enable_categorical=True)
    model.fit(rows, X["city"] == "Bern").save_model("m.json")
    result = CliRunner().invoke(main, ["explain", "m.json", "d.csv", "--row", "0", "--json"])
    if result.exit_code:
        assert "beyond ASCII" in result.stderr
    else:  # a release that stores them whole
        assert json.loads(result.stdout)["prediction"] == pytest.approx(model.predict(rows)[0])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {"masking": "marginal"}),
        ("--samples 5", {"masking": "marginal", "samples": 5}),
        ("--masking baseline", {"baseline": "mean"}),
        ("--baseline median", {"baseline": "median"}),
        ("--baseline AGE=18 --baseline city=Zürich", {"baseline": {"age": 18, "city": "Zürich"}}),
        ("--output logits --unit probability", {"output": "logits", "unit": "probability"}),
    ],
)
def test_masking_options_give_what_python_gives(flags, options):
    truth = json.loads(library(score, X.iloc[1], **options).to_json())
    assert answer(f"m.py:score d.csv --label label --row 1 {flags}") == truth


def test_a_model_may_ask_for_polars():
    pytest.importorskip("polars")
    line = "d.csv --label label --row 3"
    ours, truth = answer(f"m.py:in_polars {line} --polars"), answer(f"m.py:score {line}")
    assert ours | {"model": ""} == truth | {"model": ""}


def test_a_run_warns_once_of_its_background_and_keeps_the_note():
    coded = pd.get_dummies(DATA, columns=["label"], dtype=int)
    coded.to_csv("coded.csv", index=False)
    result = explain("m.py:score coded.csv --masking baseline --all --out run --jobs 1")
    assert result.stderr.count("Join them with --group") == 1
    assert "'label' are one-hot" in hs.load("run")[1].notes[0]


def test_cells_are_read_as_the_model_was_trained():
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    rows = [f"{7_310_000 + i}, {20 + i}, {['Private', '?', 'State'][i % 3]}" for i in range(30)]
    Path("adult.csv").write_text("\n".join(["id, age, work", *rows]))
    frame = pd.read_csv("adult.csv")
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((encoder, [" work"]), ("passthrough", [" age"]))
    model = make_pipeline(columns, LogisticRegression()).fit(frame, frame[" work"] == " ?")
    joblib.dump(model, "m.joblib")
    result = explain("m.joblib adult.csv --trust --row 1 --json --html row.html")
    found = json.loads(result.stdout)
    assert found["prediction"] == pytest.approx(model.decision_function(frame)[1])
    assert found["concepts"][0]["concept"] == [" work"]
    assert "7310001" not in (result.stdout + Path("row.html").read_text("utf-8")).replace(",", "")
    assert "It shows the row's values" in result.stderr


def test_a_saved_bayesian_network():
    pytest.importorskip("torch")
    from harsanyi import bayes

    quick = {"comparisons": ("mean",), "inputs": 2, "draws": 4, "training": {"epochs": 1}}
    network = bayes.compare_table(pd.concat([DATA] * 4), "label", **quick).networks["BNN"]
    network.save("bnn.safetensors")
    line = "bnn.safetensors d.csv --row 0 --target 2"
    chance = network.predict_proba(X[:1])[0, 1]
    assert answer(line)["prediction"] == pytest.approx(np.log(chance / (1 - chance)), abs=1e-5)
    found = answer(f"{line} --draws 5")
    assert (found["draws"], found["target"]) == (5, 2)


def test_all_rows_end_in_a_page_and_a_failure_in_the_status():
    line = "m.py:picky d.csv --label label --all --out run --jobs 1 --json --masking baseline"
    first = explain(line, status=1)
    failed = [entry["row"] for entry in json.loads(first.stdout)["failures"]]
    assert failed == DATA.index[DATA["age"] == DATA["age"][0]].tolist()
    assert "not this age" in Path("run/report.html").read_text(encoding="utf-8")
    second = json.loads(explain(line.replace("picky", "score")).stdout)
    assert (second["finished"], second["failures"]) == (12, [])
    assert hs.load("run")[3].to_json() == library(score, X.iloc[3], baseline="mean").to_json()
    other = explain(line.replace("picky", "two") + " --output logits", status=1)
    assert "different model" in other.stderr


def test_a_cluster_gives_the_same_json(cluster):
    line = "m.py:score d.csv --label label --all"
    remote = answer(f"{line} --out there --scheduler {cluster.scheduler_address}")
    assert remote == answer(f"{line} --out here --jobs 1")


def test_a_console_in_cp932_gets_text_and_valid_json():
    DATA.assign(**{"größe😀": 1}).to_csv("d.csv", index=False)
    line = ["explain", "m.py:score", "d.csv", "--row", "0"]
    console = CliRunner(charset="cp932")
    assert "R2" in console.invoke(main, line, catch_exceptions=False).stdout
    assert "größe😀" in json.loads(console.invoke(main, [*line, "--json"]).stdout)["names"]


def test_a_text_and_an_image():
    found = answer("m.py:words", "--text", "it is not good")
    assert [(c["concept"], c["effect"]) for c in found["concepts"]] == [(["not", "good"], 1.0)]
    Image.linear_gradient("L").resize((8, 8)).save("i.png")
    found = answer("m.py:corner --image i.png --grid 2")
    assert [c["concept"] for c in found["concepts"]] == [found["names"][:1]]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("m.py:score d.csv", 2, "one of --row, --all"),
        ("m.py:score --row 0", 2, "need the table"),
        ("m.py:score d.csv --all", 2, "--out DIR"),
        ("m.py:score d.csv --row 0 --jobs 2", 2, "--jobs needs --all"),
        ("m.py:score d.csv --row 0 --html d.csv", 2, "in use"),
        ("m.py:score d.csv --row 0 --out m.py", 2, "in use"),
        ("m.py:score d.csv --row 0 --out r.json", 2, "use --json"),
        ("m.py:score d.csv --row 0 --baseline 0 --samples 5", 1, "but --baseline sets one"),
        ("m.py:score d.csv --row 12", 1, "from 0 to 11"),
        ("m.py:score d.csv --row 0 --label y", 1, "--label names 'y'"),
        ("m.py:score d.csv --row 0 --draws 5", 1, "needs a Bayesian network"),
        ("m.py:score d.csv --row 0 --group age", 1, "as in size=a,b"),
        ("m.py:score d.csv --row 0 --header 99", 1, "Give another --header."),
        ("m.py:score d.csv --row 0 --as-text zip", 1, "--as-text names 'zip'"),
        ("m.py:score d.csv --row 0 --budget 3", 1, "groups (--group, "),
        ("m.py:score absent.csv --row 0", 1, "no file absent.csv"),
        ("m.py:two d.csv --row 0", 1, "--output logits"),
        ("m.py:picky d.csv --row 0", 1, "RuntimeError: not this age"),
        ("m.py:score d.csv --all --out run --drop age", 1, "KeyError: age"),
        ("m.py:score one.csv --row 0", 1, "--background"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(line, status, message):
    DATA[:1].to_csv("one.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = explain(line, status=status)
    assert message in result.stderr
    assert not result.stdout
    assert before == {path: path.read_bytes() for path in Path().iterdir()}

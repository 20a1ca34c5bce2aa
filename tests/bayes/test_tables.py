import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import harsanyi as hs
from harsanyi import bayes
from harsanyi._cli import main

QUICK = {"trainings": 1, "inputs": 2, "draws": 8, "training": {"epochs": 15, "lr": 0.02}}
STORED = Path(__file__).with_name("network-format-1.safetensors")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    size, colour = rng.normal(50, 10, 200), rng.choice(["red", "green", "=blue"], 200)
    return pd.DataFrame(
        {
            "size": size,
            "colour": colour,
            "count": pd.array([None, *rng.integers(5, size=199)], "Int64"),
            "day": pd.date_range("2020-01-01", periods=200),
            "id": [f"row {i}" for i in range(200)],
            "site": "A",
            "sold": np.where(size + 15 * (colour == "red") > 55, "yes", "no"),
        }
    )


@pytest.fixture(scope="module")
def result(table):
    return bayes.compare_table(table.assign(sold=table["sold"][3:]), "sold", **QUICK)


def test_a_messy_table_is_handled_and_every_choice_is_told(result):
    notes = " ".join(result.notes)
    for told in (
        "in 'sold' were left out: 3",
        "each: 'colour'",
        "repeats: 'id'",
        "constant: 'site'",
    ):
        assert told in notes
    assert len(result.profiles["BNN"]) == 4
    assert result.scores["test"]["BNN"] > 0.85


@pytest.mark.parametrize("label", ["BNN", "DNN"])
def test_saved_networks_explain_the_raw_table(result, table, label, tmp_path):
    result.networks[label].save(tmp_path / "net.safetensors")
    network = bayes.load_network(tmp_path / "net.safetensors")
    reordered = table[table.columns[::-1]]
    assert np.array_equal(
        network.predict_proba(reordered), result.networks[label].predict_proba(table)
    )
    assert (network.predict(table) == table["sold"]).mean() > 0.9

    inputs = table[network.feature_names_in_]
    row = inputs.iloc[[5]].assign(size=80.0)
    concepts = hs.explain(hs.tabular(network, row, background=inputs))
    assert concepts.target == "yes"
    assert hs.shapley_values(concepts).idxmax() == "size"
    with pytest.raises(ValueError, match="'colour'"):
        network.predict(table.drop(columns="colour"))
    with pytest.raises(ValueError, match="'size' must hold a number"):
        network.predict(table.assign(size="big"))


def test_a_target_around_a_million_is_learned_in_its_own_unit(table):
    frame = table.assign(sold=1e6 + 1e3 * table["size"])
    result = bayes.compare_table(frame, "sold", comparisons=["mean"], **QUICK)
    assert result.measure == "R²"
    assert np.abs(result.networks["BNN"].predict(frame) - frame["sold"]).mean() < 2e3


def test_past_twelve_columns_twelve_are_sampled():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 15)))
    result = bayes.compare_table(frame.assign(y=frame[0] > 0), "y", comparisons=["mean"], **QUICK)
    assert len(result.profiles["BNN"]) == 12
    assert "12 of the 15 variables were sampled" in str(result)
    assert result.networks["BNN"].classes_.tolist() == [False, True]


@pytest.mark.parametrize(
    ("change", "label", "message"),
    [
        (lambda t: t, "site", "'site' holds only the value 'A'"),
        (lambda t: t.assign(sold=None), "sold", "'sold' holds no value"),
        (lambda t: t, "id", "'id' has 200 different values"),
        (lambda t: t, "price", "no column 'price'"),
        (lambda t: t.assign(size=np.inf), "sold", "'size' holds an infinite"),
        (lambda t: t.rename(columns={"id": "size"}), "sold", "'size' repeats"),
        (lambda t: t[["id", "sold"]], "sold", "No column.*'id'"),
        (lambda t: t[:8], "sold", "at least 10"),
    ],
)
def test_unusable_tables_name_the_column(table, change, label, message):
    with pytest.raises(ValueError, match=message):
        bayes.compare_table(change(table), label)


def test_a_network_of_format_1_still_loads():
    network = bayes.load_network(STORED)
    frame = pd.DataFrame({"size": [40.0, 70.0], "colour": ["green", "red"]})
    assert (network.label, network.predict(frame).tolist()) == ("sold", ["no", "yes"])
    assert network.predict_proba(frame)[:, 1] == pytest.approx([0.103, 0.85], abs=0.01)


def test_the_command_prints_plots_and_saves(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_csv("shop.csv", index=False)
    options = [
        "--epochs",
        "40",
        "--only",
        "mean",
        "--trainings",
        "2",
        "--inputs",
        "3",
        "--draws",
        "10",
        "--drop",
        "day",
        "--json",
    ]
    mine = tmp_path / "shop-comparison" / "comparison.html"
    mine.parent.mkdir()
    mine.write_text("my own page")
    run = CliRunner().invoke(main, ["compare", "shop.csv", "--label", "sold", *options])
    assert run.exit_code == 0, run.output
    printed, out = json.loads(run.stdout), tmp_path / "shop-comparison"
    assert printed == json.loads((out / "comparison.json").read_text())
    assert printed["profiles"]["BNN"]["order"] == [1, 2, 3]
    assert (out / "comparison.png").read_bytes().startswith(b"\x89PNG")
    assert mine.read_text() == "my own page"
    assert printed["pairs"][0]["covers_seed"] and printed["scores"]["BNN"]["trainings"] == 2
    assert "mean network" in (out / "comparison-2.html").read_text(encoding="utf-8")
    assert (
        bayes.load_network(out / "bnn.safetensors").predict(table) == table["sold"]
    ).mean() > 0.9


def test_the_command_refuses_in_one_line_and_writes_nothing(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_csv("shop.csv", index=False)
    run = CliRunner().invoke(main, ["compare", "shop.csv", "--label", "site"])
    assert (run.exit_code, run.stdout) == (1, "")
    assert "'site'" in run.stderr.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["shop.csv"]


def test_a_table_bnn_gives_error_bars_around_its_own_prediction(result, table):
    network = result.networks["BNN"]
    inputs = table[network.feature_names_in_]
    game = hs.tabular(network.per_draw(8), inputs.iloc[[5]], background=inputs, target="yes")
    odds = game([True] * 4)
    assert np.mean(1 / (1 + np.exp(-odds))) == pytest.approx(
        network.predict_proba(inputs)[5, 1], 1e-4
    )
    assert hs.explain(game).to_frame()["sd"].iloc[0] > 0
    assert game.draw_range(2, 5)([True] * 4) == pytest.approx(odds[2:5])
    with pytest.raises(ValueError, match="no draws"):
        result.networks["DNN"].per_draw(8)

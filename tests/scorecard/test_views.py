"""A scorecard's plots, its page and its command."""

import json
import sqlite3

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib import pyplot
from pages.conftest import browser, show  # noqa: F401

import harsanyi as hs
from harsanyi._cli import main


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_plots_draw_the_tables_values(credit):
    _, X, _, card = credit
    tables, debt = card.tables(), X.columns[1]
    ax = hs.plot.table(card, debt)
    assert [bar.get_height() for bar in ax.containers[0]] == pytest.approx(tables[debt,].effect)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == tables[debt,].index.tolist()

    ax = hs.plot.table(card, "job")
    assert [bar.get_width() for bar in ax.containers[0]] == pytest.approx(
        sorted(tables["job",].effect)
    )
    assert not any(tick.get_parse_math() for tick in ax.get_yticklabels())

    tiles = hs.plot.table(card, ("owner", "age")).collections[0]
    assert sorted(tiles.get_array()) == pytest.approx(sorted(tables["age", "owner"].effect))
    with pytest.raises(KeyError, match="has no table"):
        hs.plot.table(card, "ignored")

    figure = hs.plot.scorecard(card, top=3)
    titles = [panel.axes[0].get_title("left") for panel in figure.subfigs]
    assert titles[-1] == "age & owner" and len(titles) == 3
    assert "held-out rows" in figure.get_suptitle()


def test_a_pair_with_few_groups_is_drawn_as_whole_curves():
    X = pd.DataFrame({"hour": np.arange(480) % 8, "weekend": np.arange(480) % 5 == 0})
    card = hs.distill(lambda X: X.hour * (1 + X.weekend), X)
    *_, weekdays, weekend = hs.plot.table(card, ("hour", "weekend")).lines
    for line, slope in ((weekdays, 1), (weekend, 2)):
        heights = line.get_ydata()[:16:2] + card.intercept
        assert heights == pytest.approx(slope * np.arange(8), abs=0.1)


def test_the_page_scores_a_row_and_keeps_text_as_text(credit, show):  # noqa: F811
    _, X, _, card = credit
    card = card.with_points(600, at=50, double=20)
    page = show(card, viewport={"width": 360, "height": 740})
    row = {"age": 45, X.columns[1]: None, "job": "<b>cook</b>", "owner": True}
    for name, label in zip(row, ["≥ 30", "(missing)", "<b>cook</b>", "True"], strict=True):
        page.locator("label", has_text=name).locator("select").select_option(label=label)
    shown = page.locator("output").inner_text()
    assert f"{card.predict_proba(row)[0, 1]:.1%}" in shown
    assert f"{card.points(row)[0]:.1f} points" in shown
    assert page.locator(".chosen").count() == len(card.terms())
    assert page.locator("[data-cell]").count() == card.terms().cells.sum()
    assert page.locator("td.words b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.emulate_media(media="print")
    assert not page.locator("select").first.is_visible()


def test_the_page_of_several_classes_has_each_ones_tables(wines, tmp_path):
    card = wines[2]
    page = hs.report(card, tmp_path / "card.html").read_text(encoding="utf-8")
    assert page.count('data-cell="0"') == 3 * len(card.terms())
    assert "Against the labels: log-loss" in page


def test_the_command_ships_a_scorecard_that_the_other_commands_load(wines, tmp_path, monkeypatch):
    model, X, _ = wines
    monkeypatch.chdir(tmp_path)
    model.booster_.save_model("wine.txt")
    X.assign(kind=model.predict(X), cases=2).to_csv("cellar.csv", index=False)
    (tmp_path / "wine-scorecard.npz").write_text("mine")

    def run(*arguments):
        return CliRunner().invoke(main, arguments)

    done = run(
        *("distill", "wine.txt", "cellar.csv", "--label", "kind", "--weight", "cases", "--json"),
        *("--classes", "red,rosé,white", "--exclude", "Sugar", "--points", "600,1,20"),
        *("--sql", "card.sql", "--excel", "card.xlsx"),
    )
    assert done.exit_code == 0, done.output
    printed = json.loads(done.stdout)
    assert [term["concept"] for term in printed["terms"]] == [["acid"]]
    assert printed["loss"] == "log-loss" and printed["excluded"][0]["variable"] == "sugar"
    assert all((tmp_path / path).is_file() for path in printed["files"].values())
    assert (tmp_path / "wine-scorecard.npz").read_text() == "mine"

    stored = printed["files"]["scorecard"]
    card = hs.load(stored)
    assert card.tables()["acid",].rows.sum() == 2 * len(X)
    with sqlite3.connect(":memory:") as connection:
        X.to_sql("cellar", connection)
        found = pd.read_sql((tmp_path / "card.sql").read_text(encoding="utf-8"), connection)
    assert found.score_red.to_numpy() == pytest.approx(card.score_rows(X)[:, 0])

    reviewed = run("review", stored, "cellar.csv", "--label", "kind", "--rows", "60", "--json")
    assert reviewed.exit_code == 0, reviewed.output
    assert json.loads(reviewed.stdout)["additive_share"] == 1

    refused = run("distill", "wine.txt", "cellar.csv", "--exclude", "colour")
    assert refused.exit_code == 1 and "'colour', which is no column" in refused.stderr

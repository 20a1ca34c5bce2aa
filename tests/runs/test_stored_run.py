"""The stored folders are as releases wrote them. Every later one must open them: rewrite none."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import harsanyi as hs

STORED = Path(__file__).parent / "stored" / "format-1"
DATA = pd.DataFrame({"size": [2.0, -1.0, 3.0], "weight": [3.0, 5.0, 0.5], "kind": list("aéa")})


def make_game(row):
    def model(X):
        return X["size"] * X["weight"] + 4 * (X["kind"] == "a")

    return hs.tabular(model, row, baseline={"size": 0.0, "weight": 0.0, "kind": "é"})


def test_a_run_of_format_1_opens():
    run = hs.load(STORED)
    assert (len(run), run.finished) == (3, 2)
    assert dict(run[0]) == {("size", "weight"): 6.0, ("kind",): 4.0}
    assert dict(run[1]) == {("size", "weight"): -5.0}
    assert run.effects("kind")["kind"].tolist() == ["a", "é"]
    assert run.by_order()["strength"].tolist() == pytest.approx([2 / 3, 11 / 6, 0])
    with pytest.raises(ValueError, match="the scale was broken"):
        run[2]


def test_a_run_of_format_1_resumes(tmp_path):
    out = shutil.copytree(STORED, tmp_path / "run")
    run = hs.explain_many(make_game, DATA, out=out, n_jobs=1, r2=1.0)
    assert dict(run[2]) == {("size", "weight"): 1.5, ("kind",): 4.0}
    assert run[0] == hs.load(STORED)[0]


CORNERS = pd.DataFrame({"a": [0.0, 0.0, 1.0, 1.0], "b": [0.0, 1.0, 0.0, 1.0]}, index=list("wxyz"))
MODELS = {
    "function": lambda X: 4 * X["a"] * X["b"],
    "trees": DecisionTreeRegressor(random_state=0).fit(CORNERS, [0, 0, 0, 4]),
}


@pytest.mark.parametrize("kind", MODELS)
def test_a_review_of_format_2_opens_and_resumes(kind, tmp_path):
    out = shutil.copytree(STORED.with_name(f"format-2-{kind}"), tmp_path / "run")
    for run in (hs.load(out), hs.review(MODELS[kind], CORNERS, out=out)):
        assert hs.shapley_values(run).loc["z"].tolist() == pytest.approx([1.5, 1.5])
        assert run.additive_share == pytest.approx(2 / 3)
        assert run.interactions()["strength"].tolist() == pytest.approx([1])
        assert run[3]([True, True]) == pytest.approx(4)

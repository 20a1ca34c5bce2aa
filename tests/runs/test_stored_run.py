"""`format-1` is as the first release wrote it. Every later one must open it: never rewrite it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import harsanyi as hs

STORED = Path(__file__).with_name("format-1")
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

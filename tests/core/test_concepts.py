import csv
import json

import numpy as np
import pytest
from planted import all_masks, planted_game, smooth_table, table_game

import harsanyi as hs
from harsanyi._core import lattice

ODD = ["=SUM(A1)", "<script>alert(1)</script>", "$a$, b", "名" * 60]


@pytest.fixture
def concepts():
    effects = {(): 1.0, (0,): 2.0, (0, 1): -3.0, (1, 2): 0.5}
    return hs.explain(planted_game(effects, 3, ["age", "sex", "job"]))


def test_lookup(concepts):
    assert concepts["age", "sex"] == concepts["sex", "age"] == concepts[0, 1] == -3
    assert (concepts[()], concepts["age"], concepts["job"]) == (1, 2, 0)
    assert (len(concepts), concepts.kind, concepts.r2, concepts.calls) == (7, "complete", 1, 8)
    assert dict(iter(concepts))["sex", "job"] == 0.5
    with pytest.raises(KeyError, match=r"'weight'.*'age', 'sex', 'job'"):
        concepts["weight"]
    with pytest.raises(IndexError, match="0 to 2"):
        concepts[3]


def test_is_immutable(concepts):
    with pytest.raises(AttributeError):
        concepts.names = ("a", "b", "c")
    concepts(all_masks(3))[:] = 0
    assert concepts([1, 1, 1]) == concepts.prediction == 0.5


def test_concepts_are_a_game(concepts):
    assert list(hs.explain(hs.summarize(concepts, size=3))) == list(concepts)


def test_frame_is_strongest_first(concepts):
    assert concepts.to_frame(top=2).to_dict("list") == {
        "concept": [("age", "sex"), ("age",)],
        "order": [2, 1],
        "effect": [-3, 2],
    }


def test_draws_give_intervals_and_certain_signs():
    effects = np.random.default_rng(0).normal([3, 0], 1, size=(4000, 2))
    concepts = hs.explain(table_game(effects @ all_masks(2).T))
    frame = concepts.to_frame(top=2)
    assert frame[["effect", "sd", "low", "high"]].to_numpy() == pytest.approx(
        np.array([[3, 1, 1.04, 4.96], [0, 1, -1.96, 1.96]]), abs=0.12
    )
    assert list(frame.certain) == [True, False]


@pytest.mark.parametrize("draws", [2, 3, 5, 6, 8])
def test_pure_noise_is_seldom_certain(draws):
    effects = np.random.default_rng(0).normal(size=(draws, 1 << 12))
    concepts = hs.explain(table_game(lattice.subset_sums(effects)))
    assert concepts.to_frame(top=4095).certain.mean() <= 0.05


def test_names_stay_whole_and_literal(tmp_path):
    concepts = hs.explain(table_game(smooth_table(4, 0), ODD))
    concepts.to_csv(tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as stream:
        rows = list(csv.DictReader(stream))
    assert all(row["concept"].startswith("[") for row in rows)
    from_csv = {tuple(json.loads(row["concept"])): float(row["effect"]) for row in rows}
    assert from_csv == dict(iter(concepts)) | {(): concepts[()]}
    document = json.loads(concepts.to_json())
    assert {tuple(c["concept"]): c["effect"] for c in document["concepts"]} == dict(iter(concepts))
    assert all(name in str(concepts) for name in ODD)
    assert "<script>" not in concepts._repr_html_()
    assert "&lt;script&gt;" in concepts._repr_html_()


def test_names_cannot_steer_a_terminal():
    assert "\x1b" not in str(hs.explain(planted_game({(0,): 1.0}, 1, ["\x1b[2J"])))

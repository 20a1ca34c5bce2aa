"""Summaries with OR concepts."""

import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import all_masks, names, r2, smooth_table, table_game, tables
from pytest import approx

import harsanyi as hs

PLANTED = {hs.AnyOf("x0", "x2", "x3", "x6"): 2.0, ("x1", "x4"): -1.5, ("x5",): 0.7}


def rebuilt(concepts, masks):
    """What the keys of some concepts say, whatever the library makes of them."""
    total = np.zeros(len(masks))
    for key, effect in concepts:
        present = masks[:, [int(name[1:]) for name in key]]
        total += effect * (present.any(1) if isinstance(key, hs.AnyOf) else present.all(1))
    return total


def game_of(effects, n):
    return hs.Game(lambda masks: 0.3 + rebuilt(effects.items(), masks), names(n))


def both(concepts, **options):
    return hs.summarize(concepts, gates="and-or", **options)


@pytest.fixture(scope="module")
def summary():
    return both(hs.explain(game_of(PLANTED, 7)))


@pytest.mark.parametrize("n", [7, 12])
@pytest.mark.parametrize("size", [None, 10])
def test_a_planted_or_is_one_concept(n, size):
    found = both(hs.explain(game_of(PLANTED, n)), size=size)
    assert dict(iter(found)) == approx(PLANTED)
    assert found.r2 == approx(1)


def test_a_planted_or_is_one_concept_of_an_estimate():
    game = game_of(PLANTED, 30)
    estimate = hs.explain(game, budget=300)
    found = both(estimate)
    assert dict(iter(found)) == approx(PLANTED)
    assert found.r2 == approx(1)
    pairs, masks = both(estimate, size=3, max_order=2), np.random.default_rng(0).random((9999, 30))
    truth = game(masks < 0.5)
    r2_on_masks = 1 - np.mean((pairs(masks < 0.5) - truth) ** 2) / truth.var()
    assert pairs.r2 == approx(r2_on_masks, abs=0.03)
    assert pairs.r2 < 0.9


def test_a_key_names_one_gate(summary):
    assert summary[hs.AnyOf("x6", "x3", "x2", "x0")] == approx(2)
    assert summary["x0", "x2", "x3", "x6"] == summary[hs.AnyOf("x1", "x4")] == 0
    assert summary[hs.AnyOf("x5")] == summary["x5"] == approx(0.7)


@settings(max_examples=20)
@given(tables(high=6), st.integers(1, 12), st.sampled_from([None, 1, 2]))
def test_a_summary_is_what_its_keys_say(values, size, max_order):
    found = both(hs.explain(table_game(values)), size=size, max_order=max_order)
    masks = all_masks(len(found.names))
    assert found(masks) == approx(values[0] + rebuilt(found, masks))
    assert found(masks[-1]) == approx(values[-1])
    assert found.r2 == approx(r2(found, values), abs=1e-8)
    assert len(found) <= size
    assert found.to_frame().order.max() <= (max_order or 6)


@pytest.mark.parametrize("seed", range(6))
def test_ors_never_cost_faithfulness(seed):
    concepts = hs.explain(table_game(smooth_table(8, seed)))
    assert both(concepts, size=6).r2 >= hs.summarize(concepts, size=6).r2 - 1e-12


def test_two_variables_do_not_pose_as_an_and_with_its_or():
    effects = {("x0",): 2.0, ("x1",): 2.0, ("x0", "x1"): 0.05, ("x2",): 0.6, ("x3",): -0.3}
    effects |= {("x4",): 0.3}
    found = both(hs.explain(game_of(effects, 5)), size=3)
    assert {key for key, _ in found} == {("x0",), ("x1",), ("x2",)}


def test_max_order_shows_its_price():
    concepts = hs.explain(game_of({("x0", "x1", "x2"): 4.0, ("x3",): 1.0}, 5))
    with pytest.warns(hs.HarsanyiWarning, match="max_order=2"):
        pairs = hs.summarize(concepts, max_order=2)
    assert pairs.to_frame().order.max() == 2
    assert pairs.r2 == approx(r2(pairs, concepts(all_masks(5))))
    assert pairs.r2 < 0.95
    assert hs.summarize(concepts, max_order=3).r2 == approx(1)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("options", [{}, {"size": 20}])
def test_an_additive_model_keeps_its_own_terms(dtype, options):
    weights = np.array([5, -3, 2, 0.5, 0.02, -0.01, 0], dtype)
    concepts = hs.explain(hs.Game(lambda masks: masks.astype(dtype) @ weights, names(7)))
    assert dict(iter(both(concepts, **options))) == {(x,): concepts[x] for x in names(6)}


@pytest.mark.parametrize(
    "effects",
    [
        {("x0",): 1.0, ("x1",): 2.0, hs.AnyOf("x0", "x1"): 5.0},
        {("x0",): 3.0, ("x1",): 2.0, ("x0", "x1"): 1.0},
        {hs.AnyOf("x0", "x1"): 1.0, hs.AnyOf("x1", "x2", "x3"): -2.0, ("x0", "x3"): 1.5},
    ],
)
def test_of_equal_fits_the_plainest_wins(effects):
    assert dict(iter(both(hs.explain(game_of(effects, 5)), size=12))) == approx(effects)


def test_error_bars_are_the_spread_of_each_draws_effects():
    weights = np.random.default_rng(0).normal([2, -1.5, 0.7], 0.2, (8, 3))
    columns = np.array([rebuilt([(key, 1)], all_masks(7)) for key in PLANTED])
    frame = both(hs.explain(table_game(weights @ columns))).to_frame()
    assert list(frame.concept) == list(PLANTED)
    assert frame.effect.to_numpy() == approx(weights.mean(axis=0))
    assert frame.sd.to_numpy() == approx(weights.std(axis=0, ddof=1))


@pytest.mark.parametrize("index", ["SII", "k-SII", "STII", "FSII", "BII"])
def test_indices_of_an_or_are_those_of_its_dividends(summary, index):
    concepts = hs.explain(game_of(PLANTED, 7))
    found = hs.interaction_index(summary, index, order=3)
    for key, value in hs.interaction_index(concepts, index, order=3).items():
        assert found[key] == approx(value, abs=1e-9)


def test_every_output_states_the_gate(summary, tmp_path):
    assert "any of: x0 | x2 | x3 | x6" in str(summary)
    assert "x1 & x4" in str(summary)
    assert "nan" not in str(summary) + summary.to_csv() + summary._repr_html_()
    assert list(summary.to_frame().gate) == ["or", "and", "and"]
    lines = list(csv.DictReader(io.StringIO(summary.to_csv())))[1:]
    for rows in (lines, json.loads(summary.to_json())["concepts"]):
        assert [row["gate"] for row in rows] == ["or", "and", "and"]
    hs.save(summary, tmp_path / "summary.npz")
    assert hs.load(tmp_path / "summary.npz") == summary


def test_a_shorter_summary_keeps_its_gates():
    values = smooth_table(7, 1) + 3 * all_masks(7)[:, :3].any(axis=1)
    short = hs.summarize(both(hs.explain(table_game(values)), size=15), size=4)
    assert hs.AnyOf("x0", "x1", "x2") in short
    assert short.r2 == approx(r2(short, values))


def test_the_summary_of_a_split_states_its_true_r2():
    values = smooth_table(6, 2)
    short = hs.summarize(hs.metrics.and_or_split(hs.explain(table_game(values))), size=5)
    assert short.r2 == approx(r2(short, values))


def test_a_run_keeps_the_gates_apart(tmp_path):
    keys = [hs.AnyOf("x0", "x1"), ("x0", "x1"), hs.AnyOf("x0", "x1")]

    def run_with(**options):
        return hs.explain_many(
            lambda i: game_of({keys[i]: 1.0}, 3), [0, 1, 2], out=tmp_path, n_jobs=1, **options
        )

    run = run_with(gates="and-or", max_order=2)
    frame = run.concepts()
    rows = dict(zip(frame.concept, frame.rows, strict=True))
    assert (rows[keys[0]], rows[keys[1]]) == (2, 3)  # the pair has a dividend in an OR's rows too
    assert "any of: x0 | x1" in str(run)
    assert {row["gate"] for row in json.loads(run.to_json())["concepts"]} == {"or", "and"}
    with pytest.raises(ValueError, match="its gates is 'and-or'"):
        run_with(max_order=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gates": "or"}, "'and', 'and-or'"),
        ({"max_order": 0}, "at least 1"),
        ({"gates": "and-or", "method": "prune"}, "true dividends"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        hs.summarize(hs.explain(game_of(PLANTED, 7)), **options)

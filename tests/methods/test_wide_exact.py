"""Summaries, orders and indices of exact results that are too wide for a table."""

from itertools import combinations
from math import comb

import numpy as np
import pytest
from gated import random_rules, rules_result, rules_value
from planted import all_masks, names
from pytest import approx

import harsanyi as hs
from harsanyi._solve.sampling import nearly_full

N = 70
USED = np.arange(0, 64, 5) + 5  # so few that a table gives the truth


def widened(masks):
    wide = np.zeros((len(masks), N), bool)
    wide[:, USED] = masks
    return wide


def r2_on(masks, summary, rules):
    truth = rules_value(rules, masks)
    return 1 - np.mean((summary(masks) - truth) ** 2) / truth.var()


@pytest.fixture(scope="module")
def rules():
    present, absent, weights = random_rules(60, len(USED), seed=0)
    return widened(present), widened(absent), weights


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("options", [{}, {"gates": "and-or"}, {"method": "prune"}])
def test_with_few_variables_in_use_the_stated_r2_is_exact(rules, listed, options):
    summary = hs.summarize(rules_result(*rules, listed=listed), size=8, **options)
    assert summary.r2 == approx(r2_on(widened(all_masks(len(USED))), summary, rules))
    assert summary.r2_interval is None
    assert {int(name[1:]) for key, _ in summary for name in key} <= set(USED)
    assert "method" in options or summary.r2 > 0.6


@pytest.mark.parametrize("gates", ["and", "and-or"])
def test_a_wide_summary_holds_near_the_full_input_and_keeps_the_rest_apart(gates):
    rules, rng = random_rules(1500, 120, seed=1), np.random.default_rng(5)
    concepts = rules_result(*rules, listed=False)
    summary = hs.summarize(concepts, size=30, gates=gates)
    assert len(summary) == 30
    assert summary.to_frame().order.max() <= 7
    total = summary[()] + summary.to_frame().effect.sum() + summary.remainder
    assert total == approx(concepts.prediction) == summary(np.ones(120))
    assert summary(np.zeros(120)) == approx(concepts[()])

    uniform, (low, high) = rng.random((8000, 120)) < 0.5, summary.r2_interval
    assert 0.4 < low < summary.r2 < high < low + 0.07
    assert summary.r2 == approx(r2_on(uniform, summary, rules), abs=high - low)
    near = r2_on(nearly_full(rng, 3000, 120), summary, rules)
    assert near > 0.8 * summary.r2
    assert summary.nearly_full_r2 == approx(near, abs=0.08)

    short = hs.summarize(summary, size=10)
    assert all(key in summary for key, _ in short)
    assert short.r2_interval[0] < r2_on(uniform, short, rules) < short.r2_interval[1]


def test_many_small_effects_go_to_the_remainder_and_leave_the_large_ones_true():
    weights = np.append([5, -4, 3], np.full(N - 3, 0.1))
    concepts = rules_result(np.eye(N, dtype=bool), np.zeros((N, N), bool), weights)
    summary = hs.summarize(concepts, size=3)
    assert dict(iter(summary)) == approx({("x0",): 5, ("x1",): -4, ("x2",): 3}, abs=0.03)
    assert summary.remainder == approx(6.7, abs=0.05)
    assert summary.nearly_full_r2 > 0.99


def test_the_remainder_earns_no_r2():
    concepts = rules_result(np.eye(N, dtype=bool), np.zeros((N, N), bool), np.ones(N))
    assert hs.summarize(concepts, size=35, max_order=1).r2 == approx(0.5, abs=0.07)


@pytest.mark.parametrize("count", [4, 12])
@pytest.mark.parametrize("size", [None, 10])
def test_a_planted_or_is_one_concept(count, size):
    """An OR of twelve has 4,095 dividends."""
    present, absent = np.zeros((2, 4, N), bool)
    absent[0, 50 : 50 + count] = present[2, [1, 2, 3]] = present[3, [4, 5, 6, 7, 69]] = True
    concepts = rules_result(present, absent, np.array([-20.0, 20, 1, -2]))
    summary = hs.summarize(concepts, size=size, r2=0.9999, gates="and-or")
    assert dict(iter(summary)) == approx(
        {
            hs.AnyOf(*names(N)[50 : 50 + count]): 20,
            ("x1", "x2", "x3"): 1,
            ("x4", "x5", "x6", "x7", "x69"): -2,
        }
    )
    assert (summary.r2, summary.remainder) == (approx(1), 0)


def test_a_wide_additive_model_keeps_all_its_terms():
    weights = np.linspace(1, 2, N)
    concepts = rules_result(np.eye(N, dtype=bool), np.zeros((N, N), bool), weights)
    summary = hs.summarize(concepts, gates="and-or")
    assert [summary[name] for name in names(N)] == list(weights)
    assert set(hs.summarize(concepts, size=9, gates="and-or").to_frame().order) == {1}


def test_orders_are_means_over_all_sets(rules):
    concepts = rules_result(*rules)
    strength = hs.by_order(concepts).strength
    for order in (1, 2, 3):
        total = sum(abs(concepts[members]) for members in combinations(USED, order))
        assert strength[order] == approx(total / comb(N, order))


def test_unlisted_dividends_are_never_taken_for_zero(rules):
    listed, concepts = rules_result(*rules), rules_result(*rules, listed=False)
    with pytest.warns(hs.HarsanyiWarning, match="no strength above order 2"):
        strength = hs.by_order(concepts).strength
    assert list(strength.loc[:2]) == approx(list(hs.by_order(listed).strength.loc[:2]))
    assert strength.loc[3:].isna().all()
    frame = hs.summarize(concepts, size=20).to_frame()
    assert frame.order.max() > 2
    assert list(frame.dividend) == approx([listed[key] for key in frame.concept])
    assert "pruning chose among" in hs.summarize(concepts, size=5, method="prune").notes[0]


@pytest.mark.parametrize("gate", ["all", "any"])
def test_a_true_concept_of_many_variables_is_found_and_not_called_a_remainder(gate):
    def values(masks):
        return (
            40.0 * getattr(masks[:, :9], gate)(axis=1) + 2 * masks[:, 0] + masks[:, 9:].sum(1) / 20
        )

    concepts = hs.explain(hs.Game(values, names(21)), budget=2**21)
    summary = hs.summarize(concepts, size=2, gates="and-or")
    assert summary.to_frame().order.tolist() == [9, 1] and summary.r2 > 0.99
    assert "together is the remainder" not in " ".join(summary.cautions())

"""Summaries, orders and indices of exact results that are too wide for a table."""

from itertools import combinations
from math import comb

import numpy as np
import pytest
from planted import all_masks, names
from pytest import approx

import harsanyi as hs
from harsanyi._core import cubes
from harsanyi._core.cubes import Cubes
from harsanyi._core.subject import Subject
from harsanyi._solve import sums
from harsanyi._trees import listing

N = 70
USED = np.arange(0, 64, 4) + 5  # so few that a table gives the truth


def result(present, absent, weights):
    game = Cubes.joined(
        [Cubes.constant(N, 0.5), Cubes(N, cubes.pack(present), cubes.pack(absent), weights)]
    )
    return listing.result_of_cubes(game, tuple(names(N)), Subject())


def widened(masks):
    wide = np.zeros((len(masks), N), bool)
    wide[:, USED] = masks
    return wide


@pytest.fixture(scope="module")
def rules():
    """Sixty random rules, and their sum on all masks of the variables in use."""
    rng = np.random.default_rng(0)
    kinds = rng.choice(3, (60, len(USED)), p=[0.75, 0.15, 0.1])
    weights = rng.normal(size=60) * rng.random(60) ** 2
    masks, table = np.arange(2 ** len(USED)), np.full(2 ** len(USED), 0.5)
    for kind, weight in zip(kinds, weights, strict=True):
        present, absent = ((kind == side) @ (1 << np.arange(len(USED))) for side in (1, 2))
        table += weight * (masks & (present | absent) == present)
    return (widened(kinds == 1), widened(kinds == 2), weights), table


@pytest.fixture(params=["closed form", "searched on masks", "measured on masks", "unlisted"])
def concepts(request, rules, monkeypatch):
    if request.param.endswith("masks"):
        monkeypatch.setattr(sums, "_FEW", 10)
    if request.param == "measured on masks":
        monkeypatch.setattr(sums, "_EXACT", 10)
    if request.param == "unlisted":
        monkeypatch.setattr(listing, "_MOST_WORK", 0)
    return result(*rules[0])


@pytest.mark.parametrize("options", [{}, {"gates": "and-or"}, {"method": "prune"}])
def test_stated_faithfulness_is_the_true_one(concepts, rules, options):
    summary, table = hs.summarize(concepts, size=8, **options), rules[1]
    true = 1 - np.mean((summary(widened(all_masks(len(USED)))) - table) ** 2) / table.var()
    low, high = summary.r2_interval or (summary.r2, summary.r2)
    assert low - 1e-9 <= summary.r2 <= high + 1e-9
    assert low - 1e-9 <= true <= high + 1e-9
    assert high - low < 0.2 * (1 - true)
    assert ("sample of masks" in str(summary)) == (low < high)
    assert {int(name[1:]) for key, _ in summary for name in key} <= set(USED)
    if "method" not in options:
        assert summary(np.ones(N)) == approx(table[-1])
        assert true > 0.6


def test_nearly_full_masks_have_their_own_figure(rules):
    concepts = result(*rules[0])
    summary = hs.summarize(concepts, size=8, gates="and-or")
    rng = np.random.default_rng(1)
    masks = rng.permuted(np.arange(N) >= rng.integers(1, 4, (5000, 1)), axis=1)
    unexplained = np.mean((summary(masks) - concepts(masks)) ** 2) / concepts(masks).var()
    assert 1 - summary.nearly_full_r2 == approx(unexplained, rel=0.3)


@pytest.mark.parametrize("count", [4, 12])
@pytest.mark.parametrize("size", [None, 10])
def test_a_planted_or_is_one_concept(count, size):
    """An OR of twelve has 4,095 dividends."""
    present, absent = np.zeros((2, 4, N), bool)
    absent[0, 50 : 50 + count] = present[2, [1, 2, 3]] = present[3, [4, 5, 6, 7, 69]] = True
    concepts = result(present, absent, np.array([-20.0, 20, 1, -2]))
    summary = hs.summarize(concepts, size=size, r2=0.9999, gates="and-or")
    assert dict(iter(summary)) == approx(
        {
            hs.AnyOf(*names(N)[50 : 50 + count]): 20,
            ("x1", "x2", "x3"): 1,
            ("x4", "x5", "x6", "x7", "x69"): -2,
        }
    )
    assert summary.r2 == approx(1)


def test_a_wide_additive_model_keeps_all_its_terms():
    weights = np.linspace(1, 2, N)
    concepts = result(np.eye(N, dtype=bool), np.zeros((N, N), bool), weights)
    summary = hs.summarize(concepts, gates="and-or")
    assert [summary[name] for name in names(N)] == list(weights)
    assert set(hs.summarize(concepts, size=9, gates="and-or").to_frame().order) == {1}


def test_orders_are_means_over_all_sets(rules):
    concepts = result(*rules[0])
    strength = hs.by_order(concepts).strength
    for order in (1, 2, 3):
        total = sum(abs(concepts[members]) for members in combinations(USED, order))
        assert strength[order] == approx(total / comb(N, order))


def test_unlisted_dividends_are_never_taken_for_zero(rules, monkeypatch):
    listed = result(*rules[0])
    monkeypatch.setattr(listing, "_MOST_WORK", 0)
    concepts = result(*rules[0])
    with pytest.warns(hs.HarsanyiWarning, match="no strength above order 2"):
        strength = hs.by_order(concepts).strength
    assert list(strength.loc[:2]) == approx(list(hs.by_order(listed).strength.loc[:2]))
    assert strength.loc[3:].isna().all()
    found = hs.interaction_index(concepts, "k-SII", order=3)
    for key, value in hs.interaction_index(listed, "k-SII", order=3).items():
        assert found[key] == approx(value, abs=1e-9)
    summary = hs.summarize(concepts, size=5)
    assert list(hs.shapley_values(summary)) == approx(list(hs.shapley_values(listed)))
    assert not summary.notes
    assert "pruning chose among" in hs.summarize(concepts, size=5, method="prune").notes[0]
    assert hs.metrics.explained_ratio(concepts) == 1
    with pytest.raises(ValueError, match="Compare their summaries"):
        hs.metrics.jaccard(concepts, listed)

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from planted import all_masks, dividend, planted_game, smooth_table, table_game
from pytest import approx

import harsanyi as hs
from harsanyi._solve import orders


def test_opposite_effects_do_not_cancel():
    results = (hs.explain(planted_game({(0,): sign}, 1)) for sign in (1.0, -1.0))
    assert hs.by_order(results).loc[1, ["strength", "strength_se"]].tolist() == [1, 0]


def test_profile_matches_the_definitions():
    values = smooth_table(5, 0, draws=7)
    profile = hs.by_order(hs.explain(table_game(values)))
    for order in range(1, 6):
        effects = np.array([dividend(values.T, s) for s in combinations(range(5), order)])
        variance = effects.var(axis=1, ddof=1)
        assert profile.strength[order] == approx(np.abs(effects).mean())
        assert profile.variance[order] == approx(variance.mean())
        assert profile.stability[order] == approx((np.abs(effects.mean(axis=1)) / variance).mean())


def test_standard_errors_count_the_inputs_that_have_the_order():
    results = [hs.explain(table_game(smooth_table(n, n))) for n in (2, 3, 4)]
    third = [hs.by_order(result).strength[3] for result in results[1:]]
    assert hs.by_order(results).strength_se[3] == approx(np.std(third, ddof=1) / np.sqrt(2))


def test_streaming_and_summaries_give_the_same_profile():
    game = hs.perturb(
        hs.tabular(lambda x: np.tanh(x.sum(axis=1)), np.ones(4), baseline=0), draws=11
    )
    concepts = hs.explain(game)
    streamed = orders.streamed(game, held=3 * 16)[1]  # three draws at a time
    for name, values in vars(orders.profile(concepts)).items():
        assert getattr(streamed, name) == approx(values)
    pd.testing.assert_frame_equal(hs.by_order(game), hs.by_order(concepts), atol=1e-12)
    pd.testing.assert_frame_equal(
        hs.by_order(hs.summarize(concepts, size=3)), hs.by_order(concepts)
    )


def test_the_floor_predicts_the_false_concepts_of_an_additive_game():
    weights = np.random.default_rng(0).normal(size=12)
    concepts = hs.explain(table_game((all_masks(12) @ weights + 5).astype(np.float32)))
    ratio = (hs.by_order(concepts).strength / hs.metrics.rounding_floor(concepts)).loc[3:9]
    assert ratio.between(0.5, 2).all()


def test_half_precision_names_the_order_where_rounding_dominates():
    weights = np.random.default_rng(0).normal(size=8)
    with pytest.warns(UserWarning, match="dominates from order 2"):
        hs.explain(table_game((all_masks(8) @ weights + 5).astype(np.float16)))


def test_input_noise_gives_the_variance_of_theorem_2_2():
    game = hs.tabular(lambda x: x.prod(axis=1), np.full(3, 0.5), baseline=0)
    noisy = hs.perturb(game, sigma=0.05, draws=3000)
    assert hs.by_order(noisy).variance[3] == approx(0.5**6 * (1.01**3 - 1), rel=0.1)
    assert hs.explain(noisy)[()] == 0  # the baseline takes no noise

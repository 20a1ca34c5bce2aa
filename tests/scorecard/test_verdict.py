"""The best additive model and each interaction's gain, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harsanyi._additive.bins import bins_of, roundest
from harsanyi._additive.losses import Labels
from harsanyi._additive.sample import deal
from harsanyi._additive.verdict import assess


def product(rows, correlation=0.0, seed=0):
    """x0 + x0 x1 on normal columns. The best additive model leaves (1 - r²)² / (1 + r²)."""
    covariance = [[1, correlation, 0], [correlation, 1, 0], [0, 0, 1]]
    X = np.random.default_rng(seed).multivariate_normal(np.zeros(3), covariance, rows)
    a, b = X[:, 0], X[:, 1]
    dividends = {(0, 1): a * b + correlation, (0, 2): np.zeros(rows)}
    return list(X.T), a + a * b, X * [1, 0, 0], dividends


@pytest.mark.parametrize("r", [0.0, 0.6, 0.9])
def test_the_share_is_the_best_additive_models(r):
    verdict = assess(*product(8000, r))
    truth = 1 - (1 - r**2) ** 2 / (1 + r**2) / (2 + r**2)
    assert verdict.share == pytest.approx(truth, abs=0.025)
    assert verdict.own_share == pytest.approx(1 / (2 + r**2), abs=0.04)
    assert verdict.gains[0, 1].earns
    assert not verdict.gains[0, 2].earns


def test_the_interval_covers_the_truth():
    intervals = [assess(*product(300, seed=seed)[:3]).interval for seed in range(40)]
    assert sum(low < 0.5 < high for low, high in intervals) >= 34
    assert np.mean([high - low for low, high in intervals]) < 0.35


def test_a_dividend_gains_all_that_is_left_and_tables_alone_gain_most_of_it():
    columns, scores, own, dividends = product(4000)
    verdict = assess(columns, scores, own, dividends)
    assert verdict.share + verdict.gains[0, 1].gain == pytest.approx(1, abs=0.01)
    assert verdict.gains[0, 1].dependent == ()
    unmeasured = assess(columns, scores, own, {(0, 1): None}).gains[0, 1]
    assert 0.8 < unmeasured.gain / verdict.gains[0, 1].gain < 1


def test_a_triple_gains_nothing_from_its_pair():
    columns, scores, own, dividends = product(4000)
    gains = assess(columns, scores, own, dividends | {(0, 1, 2): np.zeros(4000)}).gains
    assert gains[0, 1, 2].gain < 0.005


def test_an_interaction_on_rows_that_do_not_exist_is_marked():
    month = np.random.default_rng(0).integers(12, size=2000)
    season = np.array(["winter", "spring", "summer", "autumn"])[month // 3]
    a, b = (season == "summer") - 0.25, (month >= 6) - 0.5
    verdict = assess([season, month], a + b + 4 * a * b, np.c_[a, b], {(0, 1): 4 * a * b})
    assert verdict.own_share < 0.8 and verdict.share > 0.9999
    assert verdict.gains[0, 1].dependent == ((0, 1),)
    assert not verdict.gains[0, 1].earns


def test_an_additive_model_is_exactly_so_and_few_rows_give_no_verdict():
    own = np.random.default_rng(0).normal(size=(200, 3))
    verdict = assess(list(own.T), own.sum(axis=1) + 7, own.astype(np.float32))
    assert (verdict.share, verdict.interval) == (1, (1, 1))
    assert np.isnan(assess(*product(12)).share)
    assert np.isnan(assess(list(own.T), np.full(200, 0.1), 0 * own).share)


def test_labels_support_a_true_interaction_and_not_a_false_one():
    columns, scores, own, dividends = product(3000)
    noise = np.random.default_rng(1).normal(size=3000)
    for truth, sign in ((scores, 1), (own[:, 0], -1)):
        labels = Labels(truth + noise, "identity")
        gain = assess(columns, scores, own, dividends, labels=labels).gains[0, 1]
        assert gain.loss_gain == pytest.approx(sign, abs=3 * gain.loss_se + 0.05)
        assert gain.loss_se < 0.1


@pytest.mark.parametrize("digits", [0, 6])
def test_whole_weights_equal_repeated_rows_in_any_order(digits):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(400, 2)).round(digits), rng.integers(4, size=400)
    y = rng.integers(2, size=400) * 1.0

    def figures(rows, weights):
        a, b = X[rows].T
        labels, own = Labels(y[rows], "logit"), np.c_[a, 0 * b]
        found = assess([a, b], a + a * b, own, {(0, 1): a * b}, weights=weights, labels=labels)
        gain = found.gains[0, 1]
        return [found.share, *found.interval, gain.gain, gain.se, gain.loss_gain, gain.loss_se]

    repeated = rng.permutation(np.repeat(np.arange(400), weights))
    assert figures(np.arange(400), weights) == pytest.approx(figures(repeated, None), rel=1e-6)


def test_copies_of_a_rare_row_stay_in_one_fold_and_common_rows_are_spread():
    rare = list(np.random.default_rng(0).normal(size=(2, 500)))
    assert len(deal(rare, np.full(500, 3.0), 0, 1000)) == 500
    assert len(deal(rare, np.arange(500.0) + 20, 0, 1000)) == 500
    common = deal([np.arange(4.0)], np.full(4, 100.0), 0, 1000)
    assert (pd.crosstab(common.rows, common.folds) == 1).all(axis=None)
    assert common.count == pytest.approx(400)


def test_a_missing_value_is_not_taken_for_zero():
    sample = deal([np.array([0.0, np.nan, 1.0])], np.ones(3), 0, 10)
    assert sorted(sample.rows) == [0, 1, 2]


def test_edges_are_round():
    low, high = np.array([0.4993, 4101, -0.2, 17, 0.24]), np.array([0.5012, 5178, 3, 18, 0.26])
    assert roundest(low, high).tolist() == [0.5, 5000, 0, 18, 0.25]


@given(st.lists(st.floats(-1e30, 1e30) | st.just(np.nan), min_size=1, max_size=60))
def test_bins_keep_the_order_of_values_and_hold_them_all(numbers):
    values = np.sort(numbers)
    bins = bins_of(values, np.ones(len(values)), 8)
    codes = bins.codes(values)
    assert (np.diff(codes) >= 0).all() and codes.min() >= 0 and codes.max() < bins.size

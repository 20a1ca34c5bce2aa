"""The sparse AND-OR split, against a general solver of linear programmes and planted concepts."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import harsanyi as hs
from harsanyi._solve import split


def all_masks(n):
    return (np.arange(1 << n)[:, None] >> np.arange(n) & 1).astype(bool)


def explained(values):
    n = len(values).bit_length() - 1
    game = hs.Game(lambda masks: values[masks @ (1 << np.arange(n))], [f"x{i}" for i in range(n)])
    return hs.explain(game)


def least_sum(values, tolerance):
    codes = np.arange(len(values))
    shared = codes[:, None] & codes[1:]
    indicators = np.hstack([shared == codes[1:], shared > 0]).astype(float)
    both_signs = np.hstack([indicators, -indicators])
    gains = values - values[0]
    slack = np.full(len(values), tolerance * abs(gains[-1]))
    slack[-1] = 0
    limits = np.concatenate([slack + gains, slack - gains])
    return linprog(np.ones(both_signs.shape[1]), np.vstack([both_signs, -both_signs]), limits).fun


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 6), st.integers(0, 999), st.sampled_from([0, 0.04, 0.3]), st.integers(-6, 6))
def test_the_sum_is_the_least_and_the_r2_is_true(n, seed, tolerance, exponent):
    rng, scale = np.random.default_rng(seed), 10.0**exponent
    unscaled = np.tanh(all_masks(n) @ rng.normal(size=(n, 3))) @ rng.normal(size=3) + 5
    values = scale * unscaled
    found = hs.metrics.and_or_split(explained(values), tolerance=tolerance)
    total = sum(abs(effect) for _, effect in found)
    assert total == pytest.approx(scale * least_sum(unscaled, tolerance), rel=0.01)

    errors = found(all_masks(n)) - values
    assert np.abs(errors).max() <= tolerance * abs(values[-1] - values[0]) + 0.004 * values.std()
    assert errors[[0, -1]] / scale == pytest.approx(0, abs=1e-9)
    assert found.r2 == pytest.approx(1 - np.mean(errors**2) / values.var())


def test_planted_concepts_come_back_with_their_gates(tmp_path):
    masks = all_masks(11)
    values = 7 + 2 * masks[:, :4].any(1) - 3 * masks[:, 3:6].all(1) + 0.5 * masks[:, 8]
    concepts = explained(values)
    found = hs.metrics.and_or_split(concepts, tolerance=0)
    planted = {("x3", "x4", "x5"): -3, hs.AnyOf("x0", "x1", "x2", "x3"): 2, ("x8",): 0.5}
    assert dict(iter(found)) == pytest.approx(planted, abs=1e-3)
    assert found.kind == "fitted" and found[()] == 7
    hs.save(found, tmp_path / "split.harsanyi")
    assert hs.load(tmp_path / "split.harsanyi") == found


def test_a_constant_has_no_concepts():
    found = hs.metrics.and_or_split(explained(np.full(8, 0.1)))
    assert len(found) == 0 and found.r2 == 1


def test_a_split_that_stops_early_says_so():
    concepts = explained(np.random.default_rng(0).normal(size=256))
    with pytest.warns(hs.HarsanyiWarning, match="stopped short"):
        assert "stopped short" in split.split_of(concepts, 0, rounds=1).notes[-1]


def test_what_cannot_be_split_is_refused():
    with pytest.raises(ValueError, match=r"at most 14 variables.* 15"):
        hs.metrics.and_or_split(explained(np.arange(2.0**15)))
    concepts = explained(np.arange(16.0) ** 2)
    with pytest.raises(ValueError, match="are fitted"):
        hs.metrics.and_or_split(hs.summarize(concepts, size=2))
    for tolerance in (-1, 4, np.nan):
        with pytest.raises(ValueError, match="tolerance"):
            hs.metrics.and_or_split(concepts, tolerance=tolerance)

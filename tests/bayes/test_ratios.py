"""The intervals behind verdicts, on simulated strengths whose true ratio is known."""

import numpy as np
import pytest

from harsanyi._core import lattice
from harsanyi.bayes._compare_models import _stages
from harsanyi.bayes._ratios import Profiles, Quotient, Ratio, ratio_interval


@pytest.mark.parametrize(("trainings", "seed_spread"), [((1, 1), 0), ((3, 3), 0.4), ((2, 5), 0.4)])
def test_the_interval_covers_the_true_ratio(trainings, seed_spread):
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        shared = rng.lognormal(0, 0.5, 20)
        top, bottom = (
            shared * rng.lognormal(0, seed_spread, (k, 1)) * rng.lognormal(0, 0.5, (k, 20))
            for k in trainings
        )
        found = ratio_interval(Quotient.of(0.5 * top), Quotient.of(bottom))
        covered.append(found.low < 0.5 < found.high)
    assert 0.92 < np.mean(covered) < 0.995


def test_further_rows_narrow_the_interval_and_keep_its_cover():
    rng, covered, widths = np.random.default_rng(0), 0, []
    for _ in range(300):
        shared, top, bottom = rng.lognormal(0, [[[0.3]], [[0.2]], [[0.8]]], (3, 1, 180))
        top, bottom = shared * top / np.exp(0.2**2 / 2), shared * bottom / np.exp(0.8**2 / 2)
        few = Quotient.of(top[:, :20])
        found, paired = (ratio_interval(few, Quotient.of(bottom[:, :n])) for n in (180, 20))
        covered += found.low < 1 < found.high
        widths.append((found.high - found.low) / (paired.high - paired.low))
    assert covered / 300 > 0.91
    assert np.mean(widths) < 0.7


def by_order(effects):
    return np.array([[lattice.mean_by_order(np.abs(row)) for row in effects]])


@pytest.mark.parametrize("signal", [0.0, 0.3, 1.0])
def test_the_interval_holds_at_every_stage_at_once(signal):
    """So it holds wherever the draws stop. At first the noise matches the rival's effects."""
    rng, orders, covered, decided = np.random.default_rng(0), lattice.orders(7), 0, 0
    scale = np.where(orders == 1, 20, 1)
    for _ in range(60):
        own, rival = rng.normal(size=(2, 20, len(orders))) * rng.lognormal(0, 0.3, (2, 20, 1))
        own, bottom = own * np.where(orders == 1, 20, signal), Profiles(by_order(rival * scale))
        ratios = []
        for draws, share in _stages(1000):
            error, estimated = rng.normal(size=(2, *own.shape)) * np.sqrt(32 / draws)
            noise = by_order(estimated)
            top = Profiles(by_order(own + error), noise, noise, "limit", draws, share)
            ratios.append(Ratio(top, bottom))
        covered += all(ratio.relative.low <= signal <= ratio.relative.high for ratio in ratios)
        decided += next((r for r in ratios if not r.wants_draws), ratios[-1]).direction != "unclear"
    assert covered >= 56
    assert (decided <= 3) if signal == 1 else (decided >= 54)


@pytest.mark.parametrize("limit", [1, 30, 64, 333, 100_000])
def test_the_stages_share_one_error_and_end_at_the_limit(limit):
    draws, shares = zip(*_stages(limit), strict=True)
    assert sum(shares) == 1 and list(draws) == sorted(set(draws))
    assert draws[-1] == max(limit // 4 * 4, 4)


@pytest.mark.parametrize(
    ("ratio", "noise", "direction"),
    [(0.5, 0.5, "weaker"), (1.0, 0.0, "unclear"), (2.0, 0.1, "stronger"), (2.0, 1.9, "unclear")],
)
def test_noise_that_is_left_in_cannot_fake_a_direction(ratio, noise, direction):
    bottom, top = np.random.default_rng(0).uniform(0.9, 1.1, (2, 1, 20, 4))
    error = top * [0, 0, noise, noise]
    sample, plain = Profiles(top * [1, 1, ratio, ratio], error, error, "sample"), Profiles(bottom)
    assert Ratio(sample, plain).direction == direction
    assert (Ratio(plain, sample).direction == "unclear") == (direction == "unclear")


def test_a_tiny_but_certain_difference_is_none():
    strength = np.random.default_rng(0).uniform(0.9, 1.1, (1, 20, 4))
    ratio = Ratio(Profiles(strength * [1, 1, 0.99, 0.99]), Profiles(strength))
    assert ratio.relative.high < 1 and ratio.direction == "unclear"

"""The ICML paper's lemma and theorems against simulation, and where they stop holding."""

import math
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import harsanyi as hs
from harsanyi import bayes

TAU, SIGMA = 0.5, 0.1


def game(model, x, baseline=0.0):
    return hs.tabular(model, np.array(x, dtype=float), baseline=baseline)


def subsets(n):
    return [s for size in range(1, n + 1) for s in combinations(range(n), size)]


def factors(n, sigma=SIGMA, draws=200_000):
    """sign(x' - r) (x' - r) / tau for variables on both sides of their baselines."""
    noise = np.random.default_rng(0).normal(0, sigma, (draws, n))
    return np.abs(TAU * (-1) ** np.arange(n) + noise) / TAU


def moment(power, sigma=SIGMA):
    """E (1 + e / tau)^power."""
    return stats.norm(1, sigma / TAU).moment(power)


def test_lemma_2_1_a_dividend_is_the_sum_of_its_taylor_terms():
    w, r = np.array([0.8, -1.1, 0.5]), np.array([0.2, 0.1, -0.3])
    x = r + TAU * np.array([1.0, -1.3, 0.7])
    concepts = hs.explain(game(lambda X: np.exp(X @ w), x, r))
    for members in subsets(3):
        s, total = list(members), 0.0
        for degree in map(np.array, product(range(1, 13), repeat=len(s))):
            derivative, sign = np.exp(w @ r) * np.prod(w[s] ** degree), np.sign(x - r)[s]
            factorials = math.prod(map(math.factorial, degree))
            u = TAU ** degree.sum() / factorials * derivative * np.prod(sign**degree)
            total += u * np.prod((sign * (x - r)[s] / TAU) ** degree)
        assert concepts[members] == pytest.approx(total, rel=1e-8)


def test_lemma_2_1_fails_across_a_relu_kink():
    """The network is zero around its baseline, as is every Taylor term; the dividend is 1."""

    def network(X):
        return np.maximum(X.sum(1) - 1, 0)

    assert not network(np.random.default_rng(0).uniform(-0.4, 0.4, (1000, 2))).any()
    assert hs.explain(game(network, [1, 1]))[0, 1] == 1


def test_theorem_2_2_gives_the_variance_of_a_multilinear_model():
    clean = game(lambda X: np.prod(1 + X / TAU, axis=1), TAU * (-1) ** np.arange(5))  # |U| = 1
    noisy = hs.explain(hs.perturb(clean, sigma=SIGMA, draws=2000))
    curve = bayes.variance_curve(5, sigma=SIGMA, tau=TAU)
    assert hs.by_order(noisy)["variance"].tolist() == pytest.approx(curve.tolist(), rel=0.1)
    assert dict(noisy) == pytest.approx(dict(hs.explain(clean)), abs=0.04)


def test_theorem_2_2_is_nearly_linear_at_the_papers_noise():
    curve = bayes.variance_curve(12)
    assert curve[1] == pytest.approx(0.01)
    assert curve[12] / curve[1] == pytest.approx(12.68, abs=0.01)


degrees = st.lists(st.integers(1, 3), min_size=1, max_size=3)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(degrees)
def test_theorem_2_3_gives_the_moments_of_a_term(degree):
    term = np.prod(factors(len(degree)) ** degree, axis=1)
    mean = math.prod(map(moment, degree))
    assert term.mean() == pytest.approx(mean, rel=0.01)
    assert term.var() == pytest.approx(math.prod(moment(2 * d) for d in degree) - mean**2, rel=0.05)


def test_theorem_2_3_needs_noise_well_below_tau():
    assert moment(1, sigma=TAU) == 1
    assert factors(1, sigma=TAU).mean() == pytest.approx(1.167, abs=0.005)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(degrees, degrees)
def test_theorem_2_4_a_larger_concept_varies_more_and_is_less_stable(degree, added):
    powers = factors(len(degree + added)) ** (degree + added)
    small, large = powers[:, : len(degree)].prod(1), powers.prod(1)
    bound = math.prod(map(moment, added))
    assert bound >= 1
    assert large.var() / small.var() > bound**2
    assert (large.mean() / large.var()) / (small.mean() / small.var()) < 1 / bound


def learned(activations):
    """The effects that minimise Eq. 15 for y = 1, and each activation's mean over its variance."""
    effects = np.linalg.lstsq(activations, np.ones(len(activations)))[0]
    return effects / effects[0], activations.mean(0) / activations.var(0)


def test_theorem_2_5_holds_for_disjoint_concepts():
    f = factors(6)
    effects, stability = learned(np.stack([f[:, 0], f[:, 1:3].prod(1), f[:, 3:].prod(1)], 1))
    assert effects == pytest.approx(stability / stability[0], rel=0.03)


def test_theorem_2_5_fails_for_nested_concepts():
    """Beside {1}, the concept {1, 2} adds only noise: it gets nothing, not half."""
    f = factors(2)
    effects, stability = learned(np.stack([f[:, 0], f.prod(1)], 1))
    assert stability[1] / stability[0] == pytest.approx(0.49, abs=0.01)
    assert effects[1] == pytest.approx(0, abs=0.01)


def test_theorem_2_6_bounds_the_stability_of_activations():
    w, x = np.array([0.8, -1.1, 1.5]), np.full(3, TAU)
    clean = hs.explain(game(lambda X: np.exp(X @ w), x))
    noisy = hs.perturb(game(lambda X: np.exp(X @ w), x), sigma=SIGMA, draws=1500)
    frame = hs.explain(noisy).to_frame()
    inputs = x + np.random.default_rng(1).normal(0, SIGMA, (50_000, 3))
    sizes = [abs(effect) for _, effect in clean]
    for concept, effect, sd in zip(frame["concept"], frame["effect"], frame["sd"], strict=True):
        members = [clean.names.index(name) for name in concept]
        activation = np.expm1(inputs * w)[:, members].prod(1) / clean[concept]
        ratio = (abs(activation.mean()) / activation.var()) / (abs(effect) / sd**2)
        assert ratio == pytest.approx(abs(clean[concept]), rel=0.15)
        assert 0.85 * min(sizes) <= ratio <= 1.15 * max(sizes)  # tight at both ends

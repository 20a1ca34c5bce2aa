import copy

import numpy as np
import pytest
import torch
from torch import nn

from harsanyi import bayes


@pytest.mark.parametrize("gain", [1.0, 1e4])  # at 1e4 the cross-entropy's gradient is zero
@pytest.mark.parametrize("bayesian", [False, True])
def test_a_linear_model_is_attacked_optimally(bayesian, gain):
    x, w = np.random.default_rng(0).normal(size=(300, 3)), np.array([1.0, -2.0, 0.5])
    y, network = (x @ w > 0).astype(int), nn.Linear(3, 1, bias=False)
    network.weight.data = torch.tensor(gain * w[None]).float()
    attack = bayes.pgd(bayes.MeanField(network, 1e-5) if bayesian else network, x, y)

    assert attack.inputs == pytest.approx(x - 0.1 * np.outer(2 * y - 1, np.sign(w)), abs=1e-5)
    assert attack.accuracy == np.mean(np.abs(x @ w) > 0.1 * np.abs(w).sum())
    assert attack.clean_accuracy == 1
    assert network.weight.grad is None


def test_every_step_meets_fresh_draws():
    """With weights of mean zero, fresh draws make a random walk; fixed ones reach the edge."""
    network = nn.Linear(50, 1, bias=False)
    nn.init.zeros_(network.weight)
    bnn, x = bayes.MeanField(network, sigma=1.0), np.zeros((2, 50))
    attack = bayes.pgd(bnn, x, [0, 1], radius=1.0, steps=100, step_size=0.01, draws=1)
    assert attack.inputs[0].std() == pytest.approx(0.1, rel=0.3)


def test_bounds_and_seeds(trained, blobs):
    x, y = blobs[0][:50].clip(-1, 1), blobs[1][:50]
    one, two = (bayes.pgd(trained, x, y, steps=3, bounds=(-1, 1)).inputs for _ in "ab")
    assert np.array_equal(one, two)
    assert np.abs(one).max() == 1
    with pytest.raises(ValueError, match="outside bounds"):
        bayes.pgd(trained, x, y, bounds=(0, 1))


def test_adversarial_training_drops_a_fragile_feature():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    x = (2 * y - 1)[:, None] * [1.0, 0.08] + rng.normal(size=(400, 2)) * [0.8, 0.005]
    plain = nn.Linear(2, 2)
    robust = copy.deepcopy(plain)
    bayes.fit(plain, x, y, epochs=30, lr=0.3)
    bayes.fit(robust, x, y, epochs=30, lr=0.3, adversarial=0.2, adversarial_steps=2)
    fragile, hardened = (bayes.pgd(net, x, y, radius=0.2).accuracy for net in (plain, robust))
    assert fragile < 0.3 < 0.75 < hardened

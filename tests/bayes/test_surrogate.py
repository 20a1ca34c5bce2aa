import numpy as np
import pytest
import torch
from torch import nn

from harsanyi import bayes


def test_input_noise_for_one_weight_is_closed_form():
    """w x with w ~ N(2, 0.1^2) at x = 3 equals 2 (x + e) with e ~ N(0, 0.15^2)."""
    network = nn.Linear(1, 1, bias=False)
    nn.init.constant_(network.weight, 2.0)
    surrogate = bayes.fit_surrogate(bayes.MeanField(network, sigma=0.1), [3.0])
    assert surrogate.sigmas["input"][0] == pytest.approx(0.15, rel=0.08)
    assert surrogate.error < 0.01


def test_the_baseline_is_one_gaussian_for_all_features():
    """Features N(-1, 1) and N(1, 1) against N(0, 2): each has a KL of ln(2) / 2."""
    network = nn.Linear(1, 2, bias=False)
    network.weight.data = torch.tensor([[-1.0], [1.0]])
    surrogate = bayes.fit_surrogate(bayes.MeanField(network, sigma=1.0), [1.0], draws=2000, steps=9)
    assert surrogate.baseline_error == pytest.approx(np.log(2), rel=0.08)


@pytest.mark.parametrize("after_activation", [False, True])
def test_a_small_lenet_is_mimicked_layer_by_layer(after_activation):
    features = nn.Conv2d(1, 3, 3), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Flatten()
    bnn = bayes.MeanField(
        nn.Sequential(*features, nn.Linear(27, 9), nn.ReLU(), nn.Linear(9, 3)), 0.02
    )
    surrogate = bayes.fit_surrogate(
        bnn, torch.randn(1, 8, 8), draws=300, steps=60, after_activation=after_activation
    )
    assert surrogate.layers == ("0", "4", "6")
    assert list(surrogate.sigmas) == ["input", "0", "4"]
    assert (surrogate.errors["surrogate"] < surrogate.errors["baseline"] / 10).all()
    real, mimicked = surrogate.bnn_features["6"], surrogate.surrogate_features["6"]
    assert mimicked.std(0) == pytest.approx(real.std(0), rel=0.25)


def test_the_last_layer_alone_takes_all_the_noise():
    """Two weights N(2, 0.1^2) in a row give x = 1 a deviation of 0.283, or 2 times 0.1415."""
    network = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    for layer in network:
        nn.init.constant_(layer.weight, 2.0)
    bnn = bayes.MeanField(network, sigma=0.1)
    surrogate = bayes.fit_surrogate(bnn, [1.0], steps=50, layers=["1"])
    assert surrogate.layers == ("1",) and surrogate.sigmas["input"][0] == 0
    assert surrogate.sigmas["0"][0] == pytest.approx(0.1415, rel=0.08)
    with pytest.raises(ValueError, match=r"some of \['0', '1'\]"):
        bayes.fit_surrogate(bnn, [1.0], draws=10, layers=["last"])


def test_a_wrong_input_is_refused(trained):
    with pytest.raises(ValueError, match=r"one input.*\(3,\)"):
        bayes.fit_surrogate(trained, np.zeros(3))
    with pytest.raises(ValueError, match="batch axis"):
        bayes.fit_surrogate(trained, np.zeros((5, 4)))

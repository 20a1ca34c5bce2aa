from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import harsanyi as hs
from harsanyi._masking.networks import baseline_gradient

torch = pytest.importorskip("torch")
nn = torch.nn


class Product(nn.Module):
    """One concept alone when the baseline is (0.05, -0.03, 0)."""

    def forward(self, x):
        return (x - torch.tensor([0.05, -0.03, 0])).prod(dim=1)


def strength(game):
    return sum(abs(effect) for _, effect in hs.explain(game))


def as_function(module):
    return lambda x: module(torch.tensor(x).float()).detach()


def network(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(5, 16), nn.Tanh(), nn.Linear(16, 1))


@pytest.mark.parametrize("wrap", [lambda module: module, as_function])
def test_it_finds_the_sparse_baseline(wrap):
    learned = hs.learn_baseline(hs.tabular(wrap(Product()), np.ones(3), baseline=-0.05), scale=2)
    assert learned.after <= 0.95 * 1.03 + 0.005 < learned.before


@settings(max_examples=8)
@given(st.integers(0, 99), st.booleans(), st.sampled_from([np.float32, np.float64]))
def test_it_stays_in_its_box_and_never_gets_worse(seed, gradients, dtype):
    data = (np.random.default_rng(seed).normal(size=(50, 5)) * [1, 2, 3, 4, 5]).astype(dtype)
    module = network(seed)
    game = hs.tabular(
        module if gradients else as_function(module), data[0], background=data, masking="baseline"
    )
    learned = hs.learn_baseline(game, steps=6)
    moved = np.abs(learned.baseline.astype(float) - game.baseline)
    assert (moved <= 0.1 * data.std(axis=0, dtype=float) + 1e-12).all()
    assert [learned.before, learned.after] == approx([strength(game), strength(learned)], rel=1e-4)
    assert learned.after <= learned.before
    assert learned(np.ones(5)) == approx(game(np.ones(5)), abs=1e-6)
    assert module.training and all(weight.grad is None for weight in module.parameters())


def test_the_gradient_adds_up_over_batches():
    module, weights = network(0).double(), np.random.default_rng(0).normal(size=32)
    game = hs.tabular(module, np.ones(5), baseline=0)
    model = replace(game.model, batch=16)

    def total(baseline):
        return hs.tabular(module, np.ones(5), baseline=baseline).table().values @ weights

    expected = [(total(step) - total(-step)) / 2e-6 for step in 1e-6 * np.eye(5)]
    found = baseline_gradient(model, game.scorer, game.numbers, weights, costly=False)
    assert found == approx(expected, abs=1e-6)


def test_the_scale_of_the_output_does_not_matter():
    small, large = network(1).double(), network(1).double()
    large[2].weight.data *= 2**20
    games = [hs.tabular(module, np.ones(5), baseline=0) for module in (small, large)]
    first, second = (hs.learn_baseline(game, scale=1, steps=10).baseline for game in games)
    assert first == approx(second)


def test_categories_stay_valid():
    frame = pd.DataFrame({"job": ["a", "b", "b"], "code": [1, 2, 2], "age": [10, 40, 40]})

    def model(x):
        return (x.job == "a") * x.code * x.age

    game = hs.tabular(model, frame.iloc[0], background=frame, categorical=["code"])
    learned = hs.learn_baseline(game, steps=4)
    assert learned.baseline.iloc[0].tolist() == ["b", 2, approx(30 - 0.1 * np.sqrt(200))]
    assert "learned" in str(hs.explain(learned))


def test_a_recurrent_network_learns_with_cudnn_off():
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(1, 1, batch_first=True)

        def forward(self, x):
            assert not (torch.is_grad_enabled() and torch.backends.cudnn.enabled)
            return self.lstm(x[..., None])[0][:, -1]

    learned = hs.learn_baseline(hs.tabular(Recurrent(), np.ones(3), baseline=0), scale=1, steps=3)
    assert learned.after < learned.before
    assert torch.backends.cudnn.enabled


@pytest.mark.parametrize(
    ("game", "message"),
    [
        (lambda: hs.tabular(Product(), np.ones(3), baseline=0), "background=.*scale="),
        (
            lambda: hs.tabular(
                lambda x: x[:, 0], np.ones(30), background=np.arange(60.0).reshape(2, 30)
            ),
            "groups",
        ),
        (lambda: hs.Game(lambda masks: masks[:, 0], ["a"]), "continuous numbers"),
    ],
)
def test_refusals_say_what_to_give(game, message):
    with pytest.raises(ValueError, match=message):
        hs.learn_baseline(game())


def test_under_marginal_masking_it_starts_from_the_typical_row():
    data = np.random.default_rng(0).normal(size=(20, 5))
    marginal, typical = (
        hs.learn_baseline(hs.tabular(network(0), data[0], background=data, masking=way), steps=2)
        for way in ("marginal", "baseline")
    )
    assert (marginal.before, marginal.after) == approx((typical.before, typical.after))
    assert marginal.after == approx(strength(marginal), rel=1e-4)

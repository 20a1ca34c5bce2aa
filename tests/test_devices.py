"""Devices and torch's flags. `pytest -m cuda` runs the checks that need an NVIDIA GPU."""

import copy
import warnings
from functools import partial

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

import harsanyi as hs  # noqa: E402
from harsanyi import bayes  # noqa: E402
from harsanyi._core.lattice import mask_range  # noqa: E402
from harsanyi._models.networks import devices  # noqa: E402

ROW, MASKS = np.array([0.5, 1.5, -1.5, 1.0]), mask_range(0, 16, 4)
X = np.random.default_rng(0).normal(size=(64, 4))
Y = (X[:, 0] > 0).astype(int)
CUDNN = torch.backends.cudnn


@pytest.fixture(autouse=True)
def seeded():
    with devices.private_random_state(0):
        yield


@pytest.fixture
def allow_tf32(request):
    """Through the flags of the installed torch, which refuses a mix of old and new ones."""

    def change(backend, flag, value):
        request.addfinalizer(partial(setattr, backend, flag, getattr(backend, flag)))
        setattr(backend, flag, value)

    def allow(*, convolutions, products):
        if torch.__version__ < "2.9":
            change(CUDNN, "allow_tf32", convolutions)
            change(torch.backends.cuda.matmul, "allow_tf32", products)
            return
        wanted = {CUDNN.conv: convolutions, CUDNN.rnn: convolutions}
        for backend, allowed in (wanted | {torch.backends.cuda.matmul: products}).items():
            change(backend, "fp32_precision", "tf32" if allowed else "ieee")

    return allow


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps, self.head = nn.LSTM(1, 8, 2, batch_first=True, dropout=0.3), nn.Linear(8, 2)
        self.flags = set()

    def forward(self, rows):
        self.flags.add((torch.is_grad_enabled(), CUDNN.enabled, CUDNN.benchmark))
        return self.head(self.steps(rows[..., None])[0][:, -1])


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.lift, self.head = nn.Linear(1, 8), nn.Linear(8, 2)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.3, batch_first=True)

    def forward(self, rows):
        return self.head(self.layer(self.lift(rows[..., None])).mean(1))


def perceptron():
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Dropout(0.3), nn.Linear(8, 2))


def test_an_attack_switches_off_cudnn_for_gradients_only_and_keeps_its_other_flags(monkeypatch):
    monkeypatch.setattr(CUDNN, "benchmark", True)
    network = Recurrent()
    bayes.pgd(network, X, Y, steps=1)
    assert network.flags == {(True, False, True), (False, True, True)}
    assert (CUDNN.enabled, CUDNN.benchmark) == (True, True)


@pytest.mark.parametrize("products", [False, True])
@pytest.mark.parametrize("convolutions", [False, True])
def test_tf32_follows_the_flag_of_each_kind_of_layer(allow_tf32, convolutions, products):
    allow_tf32(convolutions=convolutions, products=products)
    assert devices.allows_tf32(nn.Linear(1, 1)) == products
    for layer in (nn.Conv2d(1, 1, 1), nn.LSTM(1, 1)):
        assert devices.allows_tf32(layer) == (convolutions or products)
        assert devices.precision(layer) == 2.0**-23  # a CPU never rounds to TF32


class OnMps(torch.Tensor):
    """Stands in for a tensor on Apple's GPU, which has no float64."""

    is_mps = True

    def cpu(self):
        return self.as_subclass(torch.Tensor)

    def double(self):
        raise TypeError("Cannot convert a MPS Tensor to float64 dtype")


class ReturningOnMps(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, rows):
        return self.inner(rows).as_subclass(OnMps)


def test_no_float64_is_asked_of_a_device_that_has_none():
    def found(network):
        bnn = bayes.MeanField(network, 0.1)
        plain = hs.tabular(network, ROW, baseline=0.0)
        pooled = hs.tabular(bnn.predictive(4), ROW, baseline=0.0)(MASKS)
        learned = hs.learn_baseline(plain, scale=1.0, steps=2).after
        return [*plain(MASKS), *pooled, learned, bayes.accuracy(bnn, X, Y, draws=4)]

    network = perceptron()
    assert found(ReturningOnMps(network)) == pytest.approx(found(network))


def test_the_dropout_operator_of_gpus_gives_the_draws_of_the_cpu():
    class Fused(nn.Module):
        def forward(self, rows):
            return torch.native_dropout(rows, 0.3, self.training)[0]

    def draws(layer):
        return hs.tabular(bayes.dropout(layer, draws=8), ROW, baseline=0, output="value", target=1)

    assert draws(Fused())(MASKS) == pytest.approx(draws(nn.Dropout(0.3))(MASKS))


SOURCES = {
    "ordinary": lambda network: network,
    "per_draw": lambda network: bayes.MeanField(network, 0.1).per_draw(4),
    "predictive": lambda network: bayes.MeanField(network, 0.1).predictive(4),
    "dropout": lambda network: bayes.dropout(network, draws=4),
    "ensemble": lambda network: hs.ensemble([network, copy.deepcopy(network).cpu()]),
}


@pytest.mark.cuda
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("kind", [perceptron, Recurrent, Attending])
def test_a_gpu_gives_the_values_of_the_cpu(kind, source, allow_tf32):
    allow_tf32(convolutions=False, products=False)
    network = kind()
    cpu, gpu = (
        hs.tabular(SOURCES[source](each), ROW, baseline=0.0, target=1)(MASKS)
        for each in (network, copy.deepcopy(network).cuda())
    )
    assert gpu == pytest.approx(cpu, abs=1e-4)


@pytest.mark.cuda
def test_a_gpu_differentiates_a_recurrent_network_in_eval_mode():
    network = Recurrent().cuda()
    learned = hs.learn_baseline(hs.tabular(network, ROW, baseline=0.0), scale=1.0, steps=5)
    assert learned.after <= learned.before
    assert np.abs(bayes.pgd(network, X, Y, steps=2).inputs - X).max() == pytest.approx(0.1, 1e-3)
    assert CUDNN.enabled


@pytest.mark.cuda
def test_the_rounding_floor_holds_under_tf32(allow_tf32):
    """A linear network has no interactions, so all that it shows above order 1 is rounding."""
    if torch.cuda.get_device_capability()[0] < 8:
        pytest.skip("this GPU has no TF32")
    allow_tf32(convolutions=True, products=True)
    layers = [nn.Conv2d(3, 64, 3), nn.Conv2d(64, 64, 3), nn.Flatten(), nn.LazyLinear(1)]
    network, picture = nn.Sequential(*layers).cuda(), torch.randn(3, 18, 18)
    network(picture[None].cuda())
    with warnings.catch_warnings(action="ignore"):
        concepts = hs.explain(hs.image(network, picture, baseline=0.0))
    profile = hs.by_order(concepts).loc[2:]
    assert "TF32" in " ".join(concepts.notes)
    assert (profile["strength"] < 4 * profile["floor"]).all()

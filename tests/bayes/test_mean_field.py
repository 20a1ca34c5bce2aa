import copy
import json
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from harsanyi import bayes


class Reader(nn.Module):
    def __init__(self, cell=nn.LSTM):
        super().__init__()
        self.embed = nn.Embedding(9, 6, padding_idx=0, sparse=True)
        self.cell = cell(6, 8, batch_first=True)
        self.head = nn.Linear(8, 2)

    def forward(self, ids):
        return self.head(self.cell(self.embed(ids))[0][:, -1])


def convolutional():
    layers = nn.Conv2d(1, 3, 3), nn.BatchNorm2d(3), nn.ReLU(), nn.Flatten(), nn.Linear(12, 2)
    return nn.Sequential(*layers)


def tied():
    network = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 2))
    network[2].weight = network[0].weight
    return network


def example(name):
    if name in ("lstm", "gru"):
        x = torch.randint(0, 9, (120, 4))
        return Reader(nn.LSTM if name == "lstm" else nn.GRU), x, (x[:, -1] > 4).long()
    x = torch.randn(120, 2) if name == "tied" else torch.randn(120, 1, 4, 4)
    return tied() if name == "tied" else convolutional(), x, (x.flatten(1).sum(1) > 0).long()


@pytest.mark.parametrize("name", ["lstm", "gru", "convolutional", "tied"])
def test_any_module_trains_saves_and_stays_unchanged(name, tmp_path):
    module, x, y = example(name)
    before = copy.deepcopy(module.state_dict())
    bnn = bayes.MeanField(module)
    assert torch.equal(bnn.mean_network()(x), copy.deepcopy(module).eval()(x))

    bayes.fit(bnn, x, y, epochs=15, lr=0.03)
    bnn.save(tmp_path / "bnn.safetensors")
    loaded = bayes.MeanField.load(tmp_path / "bnn.safetensors", module)

    assert bayes.accuracy(bnn, x, y, draws=10) > 0.85
    assert np.array_equal(loaded.predict(x, draws=3).mean, bnn.predict(x, draws=3).mean)
    assert all(torch.equal(before[key], value) for key, value in module.state_dict().items())
    assert module.training
    assert all(p.requires_grad and p.grad is None for p in module.parameters())


def test_padding_normalisation_and_frozen_weights_get_no_noise():
    module, x, y = example("lstm")
    module.head.bias.requires_grad_(False)
    bnn = bayes.MeanField(module)
    bayes.fit(bnn, x, y, epochs=8, lr=0.03)
    assert not bnn.sigmas()["embed.weight"][0].any()
    assert not bnn.mean_network().embed.weight[0].any()
    assert torch.equal(bnn.mean_network().head.bias, module.head.bias)
    assert list(bayes.MeanField(convolutional()).layer_sigmas()) == ["0", "4"]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.floats(1e-6, 50), st.floats(0.01, 10))
def test_kl_is_that_of_torch_distributions(sigma, prior):
    module = nn.Linear(3, 2).double()
    means = torch.cat([p.flatten() for p in module.parameters()])
    normal = torch.distributions.Normal
    expected = torch.distributions.kl_divergence(normal(means, sigma), normal(0 * means, prior))
    kl = bayes.MeanField(module, sigma, prior).kl()
    assert kl.item() == pytest.approx(expected.sum().item(), rel=1e-6)


def test_spread_of_a_linear_model_is_closed_form():
    module, x = nn.Linear(2, 1), np.array([[3.0, 4.0], [0.0, 0.0]])
    prediction = bayes.MeanField(module, sigma=0.2).predict(x, draws=2000)
    assert prediction.sd[:, 0] == pytest.approx(0.2 * np.sqrt([26, 1]), rel=0.06)
    assert prediction.mean == pytest.approx(module(torch.tensor(x).float()).detach(), abs=0.08)


def test_sigmas_by_layer(mlp):
    sigma = {"0": 0.3, "2": 0.01}
    assert bayes.MeanField(mlp(2, 3, 2), sigma).layer_sigmas() == pytest.approx(sigma, rel=1e-5)
    with pytest.raises(TypeError, match="layer '2'"):
        bayes.MeanField(mlp(2, 3, 2), {"0": 0.3})
    with pytest.raises(ValueError, match=r"\['fc'\].*\['0', '2'\]"):
        bayes.MeanField(mlp(2, 3, 2), {"fc": 0.3})


def test_fixed_draws_survive_pickling_and_further_training(trained, blobs):
    bnn, x = copy.deepcopy(trained), torch.tensor(blobs[0][:5]).float()
    model = bnn.per_draw(6, seed=1)
    twin, first = pickle.loads(pickle.dumps(model)), model(x)
    assert first.softmax(-1).mean(0) == pytest.approx(bnn.predict(x, draws=6, seed=1).mean, 1e-5)
    bayes.fit(bnn, *blobs, epochs=1)
    assert torch.equal(twin(x), first)
    assert not torch.equal(first, trained.per_draw(6, seed=2)(x))
    assert not torch.equal(bnn(x), bnn(x))


def test_wrong_files_are_refused(mlp, tmp_path):
    path = tmp_path / "bnn.safetensors"
    bayes.MeanField(mlp(2, 3, 2)).save(path)
    with pytest.raises(ValueError, match=r"'mu.0.weight' is \(3, 2\) in the file and \(4, 2\)"):
        bayes.MeanField.load(path, mlp(2, 4, 2))
    with pytest.raises(ValueError, match="holds a mean-field network"):
        bayes.load_network(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="damaged"):
        bayes.MeanField.load(path, mlp(2, 3, 2))
    safetensors.torch.save_file({}, path, {"harsanyi": json.dumps({"format": 2, "kind": ""})})
    with pytest.raises(ValueError, match="Upgrade"):
        bayes.load_network(path)


@pytest.mark.cuda
@pytest.mark.parametrize("name", ["lstm", "convolutional"])
def test_everything_runs_on_a_gpu(name, tmp_path):
    module, x, y = example(name)
    bnn = bayes.MeanField(module).cuda()
    for epochs in (5, 15):
        bayes.fit(bnn, x, y, epochs=epochs, lr=0.03, checkpoint=tmp_path / "state.safetensors")
    on_cpu = copy.deepcopy(bnn).cpu()
    assert bnn.predict(x).mean == pytest.approx(on_cpu.predict(x).mean, abs=0.01)
    result = bayes.compare(None, x, y, bnn=bnn, comparisons="mean", baseline=0, draws=8, inputs=2)
    assert result.scores["train"]["BNN"] > 0.85
    if name == "convolutional":
        assert bayes.pgd(bnn, x, y, radius=0.5).accuracy < 0.5
        surrogate = bayes.fit_surrogate(bnn, x[0], draws=200, steps=30)
        assert surrogate.error < surrogate.baseline_error

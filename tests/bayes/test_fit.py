import copy

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from harsanyi import bayes
from harsanyi.bayes._data import Task
from harsanyi.bayes._fit import Trainer

quick = pytest.mark.filterwarnings("ignore::harsanyi.bayes.CollapseWarning")


def test_a_sine_is_fitted(mlp):
    x = np.linspace(-np.pi, np.pi, 200)
    bnn = bayes.MeanField(mlp(1, 50, 50, 1))
    history = bayes.fit(bnn, x, np.sin(x), epochs=150, lr=0.01, final_lr=1e-3)
    assert np.abs(bnn.predict(x).mean[:, 0] - np.sin(x)).mean() < 0.06
    assert np.allclose(history["loss"], history["fit"] + history["kl"])


@pytest.mark.parametrize("kl_weight", [1.0, 0.25])
def test_linear_regression_recovers_the_gaussian_posterior(kl_weight):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 2)) * [1.0, 0.1]
    y = x @ [1.0, -2.0] + rng.normal(scale=0.5, size=200)
    bnn = bayes.MeanField(nn.Linear(2, 1, bias=False), sigma=0.1, prior_sigma=0.5)
    bayes.fit(bnn, x, y, epochs=600, batch_size=100, lr=0.1, final_lr=3e-3, kl_weight=kl_weight)

    precision = x.T @ x / bnn.noise**2 / kl_weight + np.eye(2) / 0.5**2
    mean = np.linalg.solve(precision, x.T @ y / bnn.noise**2 / kl_weight)
    assert bnn.noise == pytest.approx(0.5, rel=0.1)
    assert bnn.mu.tolist() == pytest.approx(mean, abs=0.06)
    assert bnn.sigmas()["weight"][0].tolist() == pytest.approx(np.diag(precision) ** -0.5, rel=0.15)


def test_closed_form_gradients_are_those_of_autograd():
    module = nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.Tanh(), nn.Linear(4, 2)).double()
    bnn = bayes.MeanField(module, sigma=0.3, prior_sigma=0.7)
    twin, x, y = copy.deepcopy(bnn), torch.randn(8, 3).double(), torch.arange(8) % 2
    Trainer(bnn, Task((0, 1)), kl_share=0.1, noise=1).step(x, y, torch.Generator().manual_seed(1))
    output = twin(x, generator=torch.Generator().manual_seed(1))
    (nn.functional.cross_entropy(output, y) + 0.1 * twin.kl()).backward()
    assert torch.allclose(bnn.mu.grad, twin.mu.grad)
    assert torch.allclose(bnn.rho.grad, twin.rho.grad)


@quick
@pytest.mark.parametrize("bayesian", [True, False])
def test_an_interrupted_training_resumes_exactly(bayesian, blobs, tmp_path, monkeypatch):
    module = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
    whole, broken, resumed = (
        (bayes.MeanField if bayesian else copy.deepcopy)(module) for _ in "abc"
    )
    data, path = (blobs[0], blobs[0][:, 0]), tmp_path / "state.safetensors"
    options = {
        "epochs": 4,
        "final_lr": 1e-4,
        "adversarial": 0.1,
        "adversarial_steps": 1,
        "track": True,
    }
    state = torch.get_rng_state()
    expected = bayes.fit(whole, *data, **options)
    assert torch.equal(state, torch.get_rng_state())

    step, calls = Trainer.step, iter(range(20))
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", lambda *args: (next(calls), step(*args))[1])
        with pytest.raises(StopIteration):
            bayes.fit(broken, *data, checkpoint=path, **options)
    assert path.exists()
    assert bayes.fit(resumed, *data, checkpoint=path, **options).equals(expected)
    assert all(torch.equal(v, resumed.state_dict()[k]) for k, v in whole.state_dict().items())
    assert expected["lr"].iloc[-1] == pytest.approx(1e-4)
    with pytest.raises(ValueError, match="its seed is 0, not 1"):
        bayes.fit(resumed, *data, checkpoint=path, seed=1, **options)
    with pytest.raises(ValueError, match="its data is"):
        bayes.fit(resumed, data[0] + 1, data[1], checkpoint=path, **options)


def test_a_loader_shares_the_kl_among_its_rows(mlp, blobs):
    loader = DataLoader(TensorDataset(*map(torch.tensor, blobs)), 64, shuffle=True, drop_last=True)
    bnn = bayes.MeanField(mlp(4, 16, 2))
    history = bayes.fit(bnn, loader, epochs=15, lr=0.03)
    assert history["kl"].iloc[-1] == pytest.approx(bnn.kl().item() / 400)
    assert bayes.accuracy(bnn, *blobs) > 0.85


def test_balanced_sampling_moves_the_boundary():
    rng = np.random.default_rng(0)
    y = (rng.random(2000) < 0.1).astype(int)
    x = rng.normal(size=2000) + 2 * y - 1  # log-odds: 2 x + ln(prior odds)
    for balanced, bias in ((True, 0.0), (False, np.log(1 / 9))):
        network = nn.Linear(1, 1)
        bayes.fit(network, x, y, epochs=25, lr=0.2, final_lr=0.01, balanced=balanced)
        assert network.bias.item() == pytest.approx(bias, abs=0.25)


def test_text_labels_and_early_stopping(mlp, blobs):
    network, labels = mlp(4, 16, 2), np.array(["no", "yes"])[blobs[1]]
    history = bayes.fit(network, blobs[0], labels, lr=0.01, until=0.8)
    assert history.attrs["classes"] == ("no", "yes")
    assert len(history) < 20
    assert 0.8 <= bayes.accuracy(network, *blobs) < 0.9


def test_a_collapsed_network_raises_a_warning(mlp, blobs):
    with pytest.warns(bayes.CollapseWarning, match="smaller network"):
        bayes.fit(bayes.MeanField(mlp(4, 8, 8, 2)), *blobs, epochs=25, lr=0.1, kl_weight=1e3)


X = pd.DataFrame({"a": [0.0, 1, 2, 3], "b": [1.0, 0, 1, 0]})


@pytest.mark.parametrize(
    ("x", "y", "outputs", "message"),
    [
        (X, pd.Series([0, 1, None, 1], name="sick"), 2, "'sick'.*1 missing.*row 2"),
        (X, pd.Series([1, 1, 1, 1], name="sick"), 2, "'sick'.*same label"),
        (X.assign(b=list("wxyz")), [0, 1, 0, 1], 2, r"\['b'\].*not numeric"),
        (X.assign(b=[1, np.nan, 1, 1]), [0, 1, 0, 1], 2, "column 'b'.*row 1"),
        (X, [0, 1, 0], 2, r"4 rows.*\(3,\)"),
        (X, [0, 1, 2, 3], 2, "2 classes.*4 distinct"),
        (X, [0.5, 1, 2, 3], 2, "Regression needs"),
        (X[["a"]], [0, 1, 0, 1], 2, r"shape \(1,\)"),
        (X, 1e6 + np.arange(4.0), 1, r"scale.*1e\+06"),
    ],
)
def test_bad_data_is_named_and_changes_nothing(x, y, outputs, message):
    bnn = bayes.MeanField(nn.Linear(2, outputs))
    before = bnn.mu.clone()
    with pytest.raises(ValueError, match=message):
        bayes.fit(bnn, x, y)
    assert torch.equal(bnn.mu, before)


def test_probabilities_are_not_taken_for_logits():
    with pytest.raises(ValueError, match="Softmax"):
        bayes.fit(nn.Sequential(nn.Linear(2, 2), nn.Softmax(1)), X, [0, 1, 0, 1])


def test_defaults_reach_84_percent_on_census(mlp, data_dir):
    frame = pd.read_csv(data_dir / "adult" / "adult.data", header=None, na_values=" ?").dropna()
    columns = frame.drop(columns=[2, 3]).items()
    data = np.stack(
        [c if c.dtype.kind == "i" else c.factorize(sort=True)[0] for _, c in columns], 1
    )
    data = np.random.default_rng(0).permutation(data)
    x, y = (data[:, :-1] - data[:, :-1].mean(0)) / data[:, :-1].std(0), data[:, -1]
    bnn, cut = bayes.MeanField(mlp(12, *[100] * 7, 2)), len(x) * 4 // 5
    bayes.fit(bnn, x[:cut], y[:cut])
    assert bayes.accuracy(bnn, x[cut:], y[cut:]) >= 0.84


@quick
def test_sgd_takes_the_textbook_steps_also_when_resumed(blobs, tmp_path):
    x, y = torch.tensor(blobs[0][:64]).float(), torch.arange(64) % 2
    start = nn.Linear(4, 2)
    twin, velocities = copy.deepcopy(start), [0, 0]
    for _ in range(3):
        slopes = torch.autograd.grad(nn.functional.cross_entropy(twin(x), y), [*twin.parameters()])
        for index, weight in enumerate(twin.parameters()):
            velocities[index] = 0.9 * velocities[index] + slopes[index] + 0.2 * weight.data
            weight.data -= 0.1 * velocities[index]

    options = {"batch_size": 64, "lr": 0.1, "weight_decay": 0.2, "checkpoint": tmp_path / "state"}
    for epochs in (1, 3):
        network = copy.deepcopy(start)
        bayes.fit(network, x, y, epochs=epochs, momentum=0.9, **options)
    assert torch.allclose(network.weight, twin.weight, atol=1e-6)
    with pytest.raises(ValueError, match=r"its momentum is 0\.9, not None"):
        bayes.fit(network, x, y, **options)
    with pytest.raises(ValueError, match="prior_sigma"):
        bayes.fit(bayes.MeanField(start), x, y, weight_decay=0.2)

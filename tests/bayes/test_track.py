import copy
import pickle
import weakref
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from matplotlib.figure import Figure
from sklearn.metrics import log_loss
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import harsanyi as hs
from harsanyi import bayes

X = np.random.default_rng(0).choice([-1.0, 1.0], (60, 4))
VALUES = X.sum(1) + 0.5 * X.prod(1)
STORED = Path(__file__).parent


pytestmark = pytest.mark.filterwarnings("ignore:The data hardly ever", "ignore:Detected pickle")


def planted(gain, top):
    """From the baseline 0, order 1 has the strength `gain`, and order 4 `gain * top`."""
    return lambda x: gain * (x.sum(1) + top * x.prod(1))


def tracked(models, **options):
    return bayes.track(models, X, VALUES, baseline=0.0, output="value", inputs=4, **options)


@pytest.fixture(scope="module")
def overfitted():
    models = {10: planted(1, 1.2), 1: planted(0.5, 0.1), 2: planted(1, 0.5)}
    return tracked(models, test=(X[:20], VALUES[:20]))


@pytest.fixture(scope="module")
def networks(mlp, blobs):
    network, found = mlp(4, 8, 2), {}
    for epoch in (4, 8):
        bayes.fit(network, *blobs, epochs=4, lr=0.03)
        found[epoch] = copy.deepcopy(network)
    return found


def test_complexity_and_losses_are_the_planted_ones(overfitted):
    frame = overfitted.to_frame()
    assert frame.index.tolist() == [1, 2, 10]
    assert frame["complexity"].tolist() == pytest.approx([0.1 / 5, 0.5 / 5, 1.2 / 5])  # of 5 sets
    assert overfitted.strength.loc[1].tolist() == pytest.approx([0.5, 0, 0, 0.05])
    assert frame["test_loss"][[2, 10]].tolist() == pytest.approx([0, 0.7**2])
    assert frame["loss"][1] == pytest.approx(np.mean((planted(0.5, 0.1)(X) - VALUES) ** 2))
    assert overfitted.verdict == "rises"
    assert "from checkpoint 2 to 10, complexity changes by a factor of 2.40" in overfitted.text


def test_growing_outputs_are_no_growing_complexity():
    found = tracked({"early": planted(0.5, 0.5), "late": planted(1, 0.5)})
    assert found.verdict == "unclear" and "order 1 by 2.00" in found.text
    assert "loss on X" in str(found) and "training loss" not in str(found)


def test_the_plot_draws_the_frame(overfitted):
    figure = Figure()
    strength = hs.plot.track(overfitted, ax=figure.add_subplot())
    _, losses, complexity = figure.axes
    frame = overfitted.to_frame()
    drawn = {line.get_label(): line.get_ydata() for line in losses.lines}
    assert np.array_equal(drawn["training loss"], frame["loss"])
    assert np.array_equal(drawn["test loss"], frame["test_loss"])
    assert np.array_equal(complexity.lines[0].get_ydata(), frame["complexity"])
    assert np.array_equal(strength.lines[3].get_xydata().T, [frame.index, overfitted.strength[4]])
    assert list(strength.lines[-1].get_xdata()) == [2, 2]


def test_the_page_keeps_names_as_text(tmp_path):
    found = tracked({"<b>$a$": planted(1, 0.2), "z": planted(1, 0.5)})
    page = hs.report(found, tmp_path / "track.html").read_text("utf-8")
    assert "Complexity rises" in page and "0.100 ± 0.000" in page
    assert "&lt;b&gt;$a$" in page and "<b>$a$" not in page and "training loss" not in page


@pytest.mark.parametrize("form", ["dict", "torch", "nested", "safetensors", "bnn", "function"])
def test_every_form_of_checkpoint_gives_the_same_track(form, networks, mlp, blobs, tmp_path):
    def stored(epoch, network):
        path, state = tmp_path / str(epoch), network.state_dict()
        writers = {
            "torch": partial(torch.save, state),
            "nested": partial(torch.save, {"epoch": epoch, "state_dict": state}),
            "safetensors": partial(safetensors.torch.save_file, state),
            "bnn": bayes.MeanField(network).save,
        }
        if form in writers:
            writers[form](path)
        return {"dict": state, "function": partial(copy.deepcopy, network)}.get(form, path)

    checkpoints = {epoch: stored(epoch, network) for epoch, network in networks.items()}
    found = bayes.track(checkpoints, *blobs, module=mlp(4, 8, 2, seed=5), inputs=2).to_frame()
    pd.testing.assert_frame_equal(found, bayes.track(networks, *blobs, inputs=2).to_frame())
    shares = networks[8](torch.tensor(blobs[0]).float()).softmax(1).detach().double()
    assert found["loss"][8] == pytest.approx(
        log_loss(blobs[1], shares / shares.sum(1, keepdim=True)), 1e-4
    )


def test_checkpoints_are_loaded_one_at_a_time(networks, blobs):
    loaded, alive = [], []

    def load():
        alive.append(sum(each() is not None for each in loaded))
        loaded.append(weakref.ref(network := copy.deepcopy(networks[4])))
        return network

    found = bayes.track(dict.fromkeys(range(4), load), *blobs, inputs=2)
    assert max(alive) <= 1
    assert found.verdict is None and "the same model" in found.text


def test_checkpoints_that_do_not_fit_are_named(networks, mlp, blobs, tmp_path):
    with pytest.raises(ValueError, match=r"Checkpoints 4 and 9 are not of one training.*\(6, 4\)"):
        bayes.track({4: networks[4], 9: mlp(4, 6, 2)}, *blobs, inputs=2)
    with pytest.raises(ValueError, match="'1' is ReLU in the first and Tanh in the second"):
        bayes.track({4: networks[4], 9: mlp(4, 8, 2, activation=nn.Tanh)}, *blobs, inputs=2)
    torch.save(networks[4].state_dict(), path := tmp_path / "4.pt")
    with pytest.raises(ValueError, match="module="):
        bayes.track({4: path}, *blobs)
    with pytest.raises(ValueError, match="another architecture"):
        bayes.track({4: path}, *blobs, module=mlp(4, 6, 2))
    for content in (pickle.dumps(networks[4]), b"", b"no checkpoint at all"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged, or holds more than weights"):
            bayes.track({4: path}, *blobs, module=networks[4])
    diverged = copy.deepcopy(networks[4]).requires_grad_(False)
    diverged[0].weight.fill_(torch.nan)
    with pytest.raises(ValueError, match="checkpoint 9 has diverged"):
        bayes.track({4: networks[4], 9: diverged}, *blobs, inputs=2)
    with pytest.raises(TypeError, match="dict from epochs"):
        bayes.track(list(networks.values()), *blobs)


def test_a_network_that_collapses_gets_no_verdict(networks, blobs, tmp_path):
    dead = copy.deepcopy(networks[8]).requires_grad_(False)
    dead[2].weight.zero_()
    found = bayes.track(networks | {9: dead}, *blobs, inputs=2)
    assert found.verdict is None and "no better than a constant" in found.text
    assert found.to_frame()["collapsed"].tolist() == [False, False, True]
    assert "No verdict" in hs.report(found, tmp_path / "track.html").read_text("utf-8")


@pytest.mark.parametrize("bayesian", [True, False])
def test_fit_records_what_track_finds_and_trains_as_it_would_without(bayesian, blobs):
    module = nn.Sequential(
        nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 2)
    )
    plain, watched = ((bayes.MeanField if bayesian else copy.deepcopy)(module) for _ in "ab")
    x, y = blobs[0], np.array(["no", "yes"])[blobs[1]]
    expected = bayes.fit(plain, x, y, epochs=8, lr=0.03)
    history = bayes.fit(watched, x, y, epochs=8, lr=0.03, track=True, test=(x[:50], y[:50]))
    assert history.drop(columns="complexity").equals(expected)
    assert all(torch.equal(v, watched.state_dict()[k]) for k, v in plain.state_dict().items())
    frame = history.attrs["track"].to_frame()
    assert history["complexity"].dropna().equals(frame["complexity"]) and frame.index[-1] == 8
    later = bayes.track({8: plain}, x, y, test=(x[:50], y[:50]), inputs=2).to_frame()
    scores = ["loss", "test_loss", "score", "test_score"]
    assert frame.loc[8, scores].tolist() == pytest.approx(later.loc[8, scores].tolist(), abs=1e-5)


def test_a_track_of_fit_ends_where_the_training_stops(mlp, blobs):
    network = mlp(4, 16, 2)
    loader = DataLoader(TensorDataset(*map(torch.tensor, blobs)), 64, shuffle=True)
    history = bayes.fit(network, loader, epochs=40, lr=0.02, track={"baseline": 0.0}, until=0.9)
    assert history.attrs["track"].to_frame().index[-1] == len(history) < 40
    with pytest.raises(ValueError, match="track=True"):
        bayes.fit(network, *blobs, test=blobs)


@pytest.mark.filterwarnings("ignore::harsanyi.bayes.CollapseWarning")
def test_files_of_format_1_are_resumed_and_tracked(mlp, blobs, tmp_path):
    """The first release wrote this checkpoint, two epochs into the same training."""
    path = tmp_path / "checkpoint.safetensors"
    path.write_bytes((STORED / "checkpoint-format-1.safetensors").read_bytes())
    early = bayes.track({2: path}, *blobs, module=mlp(4, 4, 2), inputs=2).to_frame()
    whole, resumed = (bayes.MeanField(mlp(4, 4, 2)) for _ in "ab")
    expected = bayes.fit(whole, *blobs, epochs=4, lr=0.03)
    history = bayes.fit(resumed, *blobs, epochs=4, lr=0.03, checkpoint=path, track=True)
    pd.testing.assert_frame_equal(history.drop(columns="complexity"), expected, atol=1e-4)
    assert early["loss"][2] > history.attrs["track"].to_frame()["loss"][4]

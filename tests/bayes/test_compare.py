import copy
import json

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import harsanyi as hs
from harsanyi import bayes
from harsanyi.bayes._comparison import judge
from harsanyi.bayes._data import Task
from harsanyi.bayes._games import sample_cases
from harsanyi.bayes._profiles import Profiles, ratio_interval

QUICK = {"epochs": 25, "lr": 0.02}


def test_three_comparisons_from_an_untrained_module(mlp, blobs):
    module = mlp(4, 16, 2)
    before = copy.deepcopy(module.state_dict())
    result, again = (
        bayes.compare(module, *blobs, inputs=4, draws=10, training=QUICK) for _ in range(2)
    )
    scores, networks = result.scores, result.networks

    assert [pair.name for pair in result.pairs] == ["mean", "noise", "noise", "matched"]
    assert scores["draws"].tolist() == [10, 0, 0, 10, 10, 0]
    assert (scores["test"] > 0.8).all()
    assert 0 <= scores["train"]["matched DNN"] - scores["train"]["BNN"] < 0.03
    tenth = {layer: sigma / 10 for layer, sigma in networks["BNN"].layer_sigmas().items()}
    assert networks["DNN + noise x0.1"].layer_sigmas() == pytest.approx(tenth, rel=1e-4)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False)) == again.to_dict()
    assert all(torch.equal(before[key], value) for key, value in module.state_dict().items())


def test_profiles_are_those_of_the_public_interface(trained, blobs):
    x, y = blobs[0][:12], blobs[1][:12]
    result = bayes.compare(None, x, y, bnn=trained, comparisons=["mean"], inputs=12, draws=8)
    baselines = x - 0.5 * x.std(0) * np.sign(x - x.mean(0))
    models = {"BNN": trained.predictive(8), "mean network": trained.mean_network()}
    for label, model in models.items():
        cases = zip(x, baselines, y, strict=True)
        expected = hs.by_order(hs.tabular(model, a, baseline=b, target=c) for a, b, c in cases)
        found = result.profiles[label]
        pd.testing.assert_frame_equal(found, expected[found.columns], atol=1e-4)


def test_the_default_takes_more_draws_for_a_noisier_network(trained, blobs):
    draws = []
    for sigma in (1e-4, 0.3):
        bnn = bayes.MeanField(trained.mean_network(), sigma)
        result = bayes.compare(None, *blobs, bnn=bnn, comparisons="mean", inputs=4)
        draws.append(result.scores["draws"]["BNN"])
        high = [profile.loc[3:].mean() for profile in result.profiles.values()]
        assert high[0]["noise"] < 0.25 * max(part["strength"] for part in high)
    assert draws[0] == 32 < draws[1]


@pytest.mark.parametrize("seed", range(6))
def test_the_bare_prior_gets_no_verdict(mlp, blobs, seed):
    module = mlp(4, 8, 2)
    nn.utils.vector_to_parameters(torch.zeros(58), module.parameters())
    options = {"comparisons": "mean", "inputs": 2, "draws": 4, "seed": seed}
    result = bayes.compare(None, *blobs, bnn=bayes.MeanField(module, sigma=1.0), **options)
    assert result.scores["collapsed"]["BNN"]
    assert result.pairs[0].verdict is None
    assert "No verdict" in str(result)
    assert result.to_dict()["pairs"][0]["ratio"] is None


@pytest.mark.parametrize(
    ("ratio", "noise", "verdict"),
    [(0.5, 0.5, "weaker"), (1.0, 0.0, "unclear"), (2.0, 0.1, "stronger"), (2.0, 1.9, "unclear")],
)
def test_noise_cannot_fake_a_verdict(ratio, noise, verdict):
    bottom, top = np.random.default_rng(0).uniform(0.9, 1.1, (2, 20, 4))
    profiles = {"b": Profiles(ratio * top, noise * top), "d": Profiles(bottom, None)}
    scores = pd.DataFrame({"train": [0.9, 0.8], "collapsed": False}, ["b", "d"])
    pair = judge("matched", ("b", "d"), profiles, scores, "accuracy", 0.5)
    assert pair.verdict == verdict
    assert "0.900 against 0.800, a poor match" in pair.text
    assert judge("noise", ("b", "d"), profiles, scores, "accuracy", 0.795).verdict is None


def test_the_interval_covers_the_true_ratio():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        shared, top, bottom = rng.lognormal(0, 0.5, (3, 20))
        _, low, high = ratio_interval(0.5 * shared * top, shared * bottom)
        covered += low < 0.5 < high
    assert 0.9 < covered / 400 < 0.98


@pytest.mark.parametrize(("side", "central"), [(28, 25), (32, 36)])
def test_images_get_twelve_central_patches(side, central):
    options = {"count": 3, "grid": None, "segments": None, "baseline": 0.0, "tau": 0.5, "seed": 0}
    cases, notes = sample_cases(
        torch.ones(3, 2, side, side), torch.ones(3), Task((0, 1)), **options
    )
    images = [case.masker(np.ones((1, 12), bool))[0] for case in cases]
    assert all(image.sum() == image[:, 4:-4, 4:-4].sum() == 12 * 16 * 2 for image in images)
    assert not np.array_equal(*images[:2])
    assert f"12 of the {central} central patches" in notes[1]


def test_trained_image_networks_are_compared():
    x = torch.randn(60, 1, 6, 6)
    y = (x.sum((1, 2, 3)) > 0).long()
    dnn = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Tanh(), nn.Flatten(), nn.Linear(32, 1))
    bayes.fit(dnn, x, y, **QUICK)
    given = {"bnn": bayes.MeanField(dnn, 1e-6), "dnn": dnn, "matched": dnn}
    result = bayes.compare(None, x, y, grid=2, inputs=3, draws=4, **given)
    assert [pair.ratio for pair in result.pairs] == pytest.approx([1] * 4, abs=0.01)
    assert given["bnn"].task is None


def test_missing_networks_and_bad_options_fail_before_training(trained, mlp, blobs):
    with pytest.raises(ValueError, match=r"need \['dnn', 'matched'\]"):
        bayes.compare(None, *blobs, bnn=trained)
    with pytest.raises(TypeError, match="goes in bnn="):
        bayes.compare(trained, *blobs)
    with pytest.raises(ValueError, match="checkpoint"):
        bayes.compare(mlp(4, 2), *blobs, training={"checkpoint": "x"})
    with pytest.raises(ValueError, match=r"baseline has shape \(3,\).*\(4,\)"):
        bayes.compare(mlp(4, 2), *blobs, baseline=np.zeros(3))

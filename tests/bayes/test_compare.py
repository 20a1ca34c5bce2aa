import copy
import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from torch import nn

import harsanyi as hs
from harsanyi import bayes
from harsanyi._core import lattice
from harsanyi.bayes._comparison import judge
from harsanyi.bayes._data import Task
from harsanyi.bayes._games import _Mean, sample_cases
from harsanyi.bayes._profiles import Profiles, Ratio, ratio_interval

QUICK = {"epochs": 25, "lr": 0.02}
LAYOUT = {"grid": None, "segments": None, "baseline": 0.0, "tau": 0.5, "seed": 0}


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
    for sigma in (1e-4, 0.5):
        bnn = bayes.MeanField(trained.mean_network(), sigma)
        result = bayes.compare(None, *blobs, bnn=bnn, comparisons="mean", inputs=4, max_draws=72)
        draws.append(result.scores["draws"]["BNN"])
    assert draws[0] == 32 < draws[1]
    assert "mean network: the BNN with every weight fixed at its mean" in str(result)


@pytest.mark.parametrize("outputs", [1, 2])
def test_draws_that_are_added_join_those_before(mlp, blobs, outputs):
    bnn = bayes.MeanField(mlp(4, 8, outputs), sigma=0.5)
    task = Task(None if outputs == 1 else (0, 1))
    x, y = torch.tensor(blobs[0]).float(), torch.ones(400, 1)
    case = sample_cases(x, y, task, count=2, **LAYOUT)[0][0]
    mean = _Mean(case.rules(bnn.predictive(1)), seed=3)
    for draws in (4, 12):
        mean.extend(bnn, draws)
    whole = case.rules(bnn.predictive(12, seed=3)).replicated().table().values
    assert mean.values == pytest.approx(whole, abs=1e-9)


@pytest.mark.parametrize("signal", [0.0, 0.3, 1.0])
def test_the_corrected_interval_holds_a_planted_ratio(signal):
    """Effects of known size, under noise as large as the rival's effects."""
    rng, orders, covered = np.random.default_rng(0), lattice.orders(8), 0

    def by_order(effects):
        return np.array([lattice.mean_by_order(np.abs(row)) for row in effects])

    for _ in range(40):
        own, rival = rng.normal(size=(2, 20, len(orders))) * rng.lognormal(0, 0.3, (2, 20, 1))
        error, estimated = rng.normal(size=(2, 20, len(orders)))
        top = Profiles(by_order(signal * own + error), by_order(estimated), "limit")
        ratio = Ratio(top, Profiles(by_order(rival)))
        covered += ratio.interval.low <= signal <= ratio.interval.high
        assert ratio.measured.low > 0.6  # the noise alone hides a weak signal
        assert ratio.verdict == "weaker" or signal == 1
    assert covered >= 37


def test_further_rows_narrow_the_interval_and_keep_its_cover():
    rng, covered, widths = np.random.default_rng(0), 0, []
    for _ in range(400):
        shared, top, bottom = rng.lognormal(0, [[0.3], [0.2], [0.8]], (3, 180))
        top, bottom = shared * top / np.exp(0.2**2 / 2), shared * bottom / np.exp(0.8**2 / 2)
        found = ratio_interval(top[:20], bottom[:20], bottom[20:])
        paired = ratio_interval(top[:20], bottom[:20])
        covered += found.low < 1 < found.high
        widths.append((found.high - found.low) / (paired.high - paired.low))
    assert covered / 400 > 0.91
    assert np.mean(widths) < 0.7


def test_dropout_is_compared_with_its_own_network(trained, blobs):
    first, activation, last = trained.mean_network()
    model = bayes.dropout(nn.Sequential(first, activation, nn.Dropout(1e-9), last), draws=4)
    result = bayes.compare(None, *blobs, bnn=model, inputs=3)
    assert [(pair.name, pair.ratio) for pair in result.pairs] == [
        ("mean", pytest.approx(1, abs=1e-3))
    ]
    assert result.scores["draws"].tolist() == [4, 0]


def test_any_two_models_are_compared_by_their_own_accuracy_and_concepts(blobs, tmp_path):
    frame, y = pd.DataFrame(blobs[0], columns=list("abcd")), np.array(["no", "yes"])[blobs[1]]
    trees = [DecisionTreeClassifier(max_features=2, random_state=i).fit(frame, y) for i in range(4)]
    models = {"trees": hs.ensemble(trees), "line": LogisticRegression().fit(frame, y)}
    with pytest.warns(hs.HarsanyiWarning, match="clipped"):
        result = bayes.compare_models(models, frame, y, test=(frame[:50], y[:50]), inputs=12)
    assert result.scores["train"].tolist() == [1, models["line"].score(frame, y)]
    assert result.scores["test"]["line"] == models["line"].score(frame[:50], y[:50])
    assert result.profiles["line"]["strength"][1:].max() < 1e-9
    assert result.profiles["trees"]["noise"][1] > 0
    assert result.pairs[0].verdict == "stronger"
    assert "Which model" in hs.report(result, tmp_path / "page.html").read_text("utf-8")


def test_texts_of_any_length_are_compared_on_at_most_twelve_words():
    def liking(gain):
        return lambda texts: np.array([gain * ("good" in t and "fun" in t) - 1.0 for t in texts])

    texts, y = ["good fun", "good fun film", "dull film", "dull " * 14], [1, 1, 0, 0]
    result = bayes.compare_models({"a": liking(2), "b": liking(8)}, texts, y, output="logits")
    assert result.scores["train"].tolist() == [1, 1]
    assert len(result.profiles["a"]) == 12
    assert result.pairs[0].ratio == pytest.approx(0.25)


def test_models_that_cannot_be_compared_are_named(mlp, blobs):
    with pytest.raises(ValueError, match="The a is explained in log-odds and the b in value"):
        bayes.compare_models({"a": mlp(4, 2), "b": mlp(4, 1)}, *blobs)
    with pytest.raises(ValueError, match="y holds 5, 6, but the classes"):
        bayes.compare_models({"a": mlp(4, 3), "b": mlp(4, 3)}, blobs[0], blobs[1] + 5)
    with pytest.raises(TypeError, match="must name two models"):
        bayes.compare_models([mlp(4, 2), mlp(4, 2)], *blobs)


@pytest.mark.parametrize("seed", range(3))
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
    profiles = {"b": Profiles(ratio * top, noise * top, "sample"), "d": Profiles(bottom)}
    scores = pd.DataFrame({"train": [0.9, 0.8], "collapsed": False}, ["b", "d"])
    pair = judge("matched", ("b", "d"), profiles, scores, "accuracy", 0.5)
    assert pair.verdict == verdict
    assert "0.900 against 0.800, a poor match" in pair.text
    if noise > 1:  # nor can it on the other side
        assert judge("models", ("d", "b"), profiles, scores, "accuracy", 0.5).verdict == "unclear"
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
    options = {"count": 3, **LAYOUT}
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

import copy
import json
import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from torch import nn

import harsanyi as hs
from harsanyi import bayes

QUICK = {"epochs": 25, "lr": 0.02}


class Mapped(nn.Module):
    """A network whose logits pass through a function that also sees the inputs."""

    def __init__(self, network, change):
        super().__init__()
        self.network, self.change = network, change

    def forward(self, x):
        return self.change(self.network(x), x)


@pytest.fixture(scope="module")
def seeds(mlp, blobs):
    """Six trainings of one recipe."""
    networks = [mlp(4, 16, 2, seed=seed) for seed in range(6)]
    for seed, network in enumerate(networks):
        bayes.fit(network, *blobs, epochs=12, lr=0.02, seed=seed)
    return networks


def pair_of(first, second, *data, **options):
    models = {"first": first, "second": second}
    return bayes.compare_models(models, *data, masking="segments", **options).pairs[0]


def test_all_comparisons_from_an_untrained_module(mlp, blobs):
    module, state = mlp(4, 16, 2), torch.get_rng_state()
    before = copy.deepcopy(module.state_dict())
    options = {"inputs": 2, "draws": 8, "trainings": 2, "training": QUICK}
    result = bayes.compare(module, *blobs, **options)
    scores, networks, pairs = result.scores, result.networks, result.pairs

    assert [pair.name for pair in pairs] == ["mean", "noise", "noise", "matched", "learned"]
    assert scores["draws"].tolist() == [8, 0, 0, 8, 8, 0]
    assert (scores["test"] > 0.8).all() and (scores["trainings"] == 2).all()
    assert all(pair.covers_seed for pair in pairs if pair.verdict)
    assert pairs[3].unaveraged == pytest.approx(pairs[4].ratio)
    assert 0 <= scores["train"]["matched DNN"] - scores["train"]["BNN"] < 0.03
    tenth = {layer: sigma / 10 for layer, sigma in networks["BNN"].layer_sigmas().items()}
    assert networks["DNN + noise x0.1"].layer_sigmas() == pytest.approx(tenth, rel=1e-4)
    assert "320 rows trained the networks and 80 tested" in str(result)
    again = bayes.compare(module, *blobs, comparisons="mean", **options).to_dict()
    assert (
        json.loads(json.dumps(result.to_dict(), allow_nan=False))["pairs"][0] == again["pairs"][0]
    )
    assert all(torch.equal(before[key], value) for key, value in module.state_dict().items())
    assert torch.equal(state, torch.get_rng_state())


def test_trainings_start_from_different_weights(mlp, blobs):
    """With a rate this small they stay where they started, and a frozen layer stays for good."""
    module, starts = mlp(4, 4, 2), []
    module[0].requires_grad_(False)
    module.register_forward_hook(
        lambda net, *_: starts.append([net[i].bias[0].item() for i in (0, 2)])
    )
    options = {"inputs": 2, "draws": 1, "training": {"epochs": 1, "lr": 1e-12}}
    bayes.compare(module, *blobs, comparisons="learned", **options)
    assert len({frozen for frozen, _ in starts}) == 1
    own = {round(bias, 6) for _, bias in starts[-6:]}
    assert len(own) > 1


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("factor", [0.1, 0.7])
def test_scaling_the_logits_earns_no_verdict(mlp, blobs, classes, factor):
    x, y = blobs[0], blobs[1] + (classes - 2) * (blobs[0][:, 3] > 0)
    network = mlp(4, 16, classes)
    bayes.fit(network, x, y, epochs=8, lr=0.03)
    models = {"scaled": Mapped(network, lambda logits, _: factor * logits), "own": network}
    for options in ({}, {"masking": "segments"}):
        (pair,) = bayes.compare_models(models, x, y, inputs=6, **options).pairs
        assert pair.verdict == "unclear"
        assert (pair.ratio, pair.absolute) == pytest.approx((1, factor), abs=1e-3)
    (pair,) = bayes.compare_models(models, x, y, inputs=6, unit="probability").pairs
    assert pair.verdict == "unclear" and "probabilities saturate" in pair.text


@pytest.mark.parametrize("options", [{}, {"masking": "segments"}])
def test_held_out_columns_go_by_name_and_labels_by_position(seeds, blobs, options):
    frame, y = pd.DataFrame(blobs[0], columns=list("abcd")), pd.Series(blobs[1])
    compare = partial(bayes.compare_models, {"a": seeds[0], "b": seeds[1]}, inputs=2, **options)
    scores = compare(frame, y, test=(frame[list("dcba")], y)).scores
    assert scores["test"].equals(scores["train"])
    with pytest.raises(ValueError, match=r"test.* lacks.*'d'"):
        compare(frame, y, test=(frame[list("abc")], y))
    with pytest.raises(ValueError, match=r"test.*3"):
        compare(*blobs, test=(blobs[0][:, :3], y))
    with pytest.raises(ValueError, match="y has the index of the rows in another order"):
        compare(frame, y[::-1])


def test_a_seed_earns_no_verdict_about_a_recipe_and_a_planted_order_does(seeds, blobs):
    def planted(logits, x):
        return logits + torch.tensor([0, 3.0]) * (2 * torch.pi * x).sin().prod(1, keepdim=True) / 2

    null = pair_of(seeds[:3], seeds[3:], *blobs)
    assert (null.verdict, null.covers_seed) == ("unclear", True)
    assert "the interval covers the seed" in null.text
    changed = [Mapped(network, planted) for network in seeds[:3]]
    found = pair_of(changed, seeds[3:], *blobs, tau=0.25)
    mirrored = pair_of(seeds[3:], changed, *blobs, tau=0.25)
    assert (found.verdict, mirrored.verdict) == ("stronger", "weaker")
    assert mirrored.high == pytest.approx(1 / found.low)


def test_one_training_a_side_is_about_those_two_only(seeds, blobs):
    for first, second in ((seeds[0], seeds[1]), ([seeds[0]] * 3, [seeds[1]] * 3)):
        pair = pair_of(first, second, *blobs, inputs=4)
        assert "these two networks only" in pair.text and not pair.covers_seed
    assert "this one second only" in pair_of(seeds[:2], seeds[2], *blobs, inputs=4).text


def test_averaging_alone_earns_no_verdict_about_learning(mlp):
    x = np.random.default_rng(0).normal(size=(300, 8))
    y = (x.sum(1) > 0).astype(int)
    network = mlp(8, 64, 2)
    bayes.fit(network, x, y, epochs=5, lr=0.01)
    pair = pair_of(bayes.MeanField(network, 0.08), network, x, y, inputs=10, max_draws=128)
    assert (pair.verdict, pair.unaveraged) == ("averaging", 1)
    assert pair.high < 0.9 and "nothing about learning" in pair.text
    untrained = mlp(8, 64, 2, seed=1)
    assert (
        pair_of(bayes.MeanField(untrained, 0.08), untrained, x, y, inputs=2, draws=4).verdict
        is None
    )


def test_rows_are_called_training_rows_only_beside_a_test(seeds, blobs, tmp_path):
    models = {"first": seeds[0], "second": seeds[1]}
    for test, heading in ((None, "accuracy on X"), (blobs, "training accuracy")):
        result = bayes.compare_models(models, *blobs, test=test, inputs=2)
        for shown in (str(result), hs.report(result, tmp_path / "page.html").read_text("utf-8")):
            assert heading in shown
            assert bool(re.search("training (accuracy|inputs|rows)", shown)) == (test is not None)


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


def test_draws_are_added_only_while_noise_leaves_the_verdict_open(trained, blobs):
    def draws(sigma):
        bnn = bayes.MeanField(trained.mean_network(), sigma)
        result = bayes.compare(None, *blobs, bnn=bnn, comparisons="mean", inputs=4, max_draws=72)
        assert "mean network: the BNN with every weight fixed at its mean" in str(result)
        return result.scores["draws"]["BNN"]

    assert (draws(1e-4), draws(0.5)) == (32, 72)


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
    assert result.pairs[0].absolute == pytest.approx(0.25)
    assert "no concepts of order 1" in result.pairs[0].text


def test_models_that_cannot_be_compared_are_named(mlp, blobs):
    with pytest.raises(ValueError, match="The a is explained in log-odds and the b in value"):
        bayes.compare_models({"a": mlp(4, 2), "b": mlp(4, 1)}, *blobs)
    with pytest.raises(ValueError, match=r'logit or an amount\. Pass output="logits"'):
        bayes.compare_models({"a": mlp(4, 1), "b": mlp(4, 1)}, *blobs)
    with pytest.raises(ValueError, match="y holds 5, 6, but the classes"):
        bayes.compare_models({"a": mlp(4, 3), "b": mlp(4, 3)}, blobs[0], blobs[1] + 5)
    with pytest.raises(TypeError, match="must name two models"):
        bayes.compare_models([mlp(4, 2), mlp(4, 2)], *blobs)
    with pytest.raises(ValueError, match="training 2 of the b has 0, 1, 2"):
        bayes.compare_models({"a": mlp(4, 2), "b": [mlp(4, 2), mlp(4, 3)]}, *blobs)
    diverged = mlp(4, 2)
    nn.init.constant_(diverged[0].weight, torch.nan)
    with pytest.raises(ValueError, match="training 2 of the b has diverged"):
        bayes.compare_models({"a": mlp(4, 2), "b": [mlp(4, 2), diverged]}, *blobs)
    with pytest.raises(TypeError, match="Leave out target"):
        bayes.compare_models({"a": mlp(4, 2), "b": mlp(4, 2)}, *blobs, target=1)
    with pytest.raises(ValueError, match="list for 'b' is empty"):
        bayes.compare_models({"a": mlp(4, 2), "b": []}, *blobs)
    with pytest.raises(TypeError, match="with and without draws"):
        bayes.compare_models({"a": mlp(4, 2), "b": [mlp(4, 2), bayes.MeanField(mlp(4, 2))]}, *blobs)


def test_one_collapsed_training_withholds_the_verdict(seeds, mlp, blobs):
    constant = Mapped(mlp(4, 2), lambda logits, _: 0 * logits)
    pair = pair_of([seeds[0], constant], seeds[2:4], *blobs, inputs=2)
    assert pair.verdict is None and "a training of the first is hardly better" in pair.text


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


@pytest.mark.parametrize(("side", "central"), [(28, 25), (32, 36)])
def test_images_get_twelve_central_patches(side, central):
    seen = []

    def watch(logits, x):
        seen.extend(x[x.flatten(1).sum(1) == 12 * 16])
        return logits

    network = Mapped(nn.Sequential(nn.Flatten(), nn.Linear(side * side, 2)), watch)
    x, options = torch.ones(2, 1, side, side), {"masking": "segments", "baseline": 0.0}
    result = bayes.compare_models({"a": network, "b": network}, x, [0, 1], **options)
    assert all(image[:, 4:-4, 4:-4].sum() == 12 * 16 for image in seen)
    assert len({image.numpy().tobytes() for image in seen}) == 2
    assert f"12 of the {central} central patches" in result.notes[0]


def test_trained_image_networks_are_compared():
    x = torch.randn(60, 1, 6, 6)
    y = (x.sum((1, 2, 3)) > 0).long()
    dnn = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Tanh(), nn.Flatten(), nn.Linear(32, 1))
    bayes.fit(dnn, x, y, **QUICK)
    given = {"bnn": bayes.MeanField(dnn, 1e-6), "dnn": dnn, "matched": dnn}
    result = bayes.compare(None, x, y, grid=2, inputs=3, draws=4, **given)
    assert [pair.ratio for pair in result.pairs] == pytest.approx([1] * 5, abs=0.01)
    assert given["bnn"].task is None


def test_missing_networks_and_bad_options_fail_before_training(trained, mlp, blobs):
    with pytest.raises(ValueError, match=r"need \['dnn', 'matched'\]"):
        bayes.compare(None, *blobs, bnn=trained)
    with pytest.raises(TypeError, match="goes in bnn="):
        bayes.compare(trained, *blobs)
    with pytest.raises(ValueError, match="bnn has 1, trainings has 3"):
        bayes.compare(mlp(4, 2), *blobs, bnn=trained, trainings=3)
    with pytest.raises(ValueError, match="checkpoint"):
        bayes.compare(mlp(4, 2), *blobs, training={"checkpoint": "x"})
    with pytest.raises(ValueError, match=r"baseline has shape \(3,\).*\(4,\)"):
        bayes.compare(mlp(4, 2), *blobs, baseline=np.zeros(3))

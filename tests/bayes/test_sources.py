"""Draws from ensembles, dropout and samples, against the members explained one by one."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from torch import nn

import harsanyi as hs
from harsanyi import bayes
from harsanyi._core.lattice import mask_range

ROW, MASKS = np.array([0.5, 1.5, -1.5, 1.0]), mask_range(0, 16, 4)


def values(model, **options):
    return hs.tabular(model, ROW, baseline=0.0, **{"target": 1} | options)(MASKS)


def pooled(log_odds):
    return torch.tensor(np.array(log_odds)).sigmoid().mean(0).logit().numpy()


def test_members_of_any_kind_are_draws_or_are_averaged(mlp, blobs):
    frame, y = pd.DataFrame(blobs[0], columns=list("abcd")), np.array(["no", "yes"])[blobs[1]]
    linear = LogisticRegression().fit(frame, y)
    tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(frame, y)
    members = [linear, tree, mlp(4, 8, 2), nn.Sequential(mlp(4, 2), nn.Softmax(1))]

    def game(model, target="yes"):
        return hs.tabular(model, frame.iloc[3], background=frame, masking="baseline", target=target)

    targets = ["yes", "yes", 1, 1]
    each = [game(*pair)(MASKS) for pair in zip(members, targets, strict=True)]
    assert game(hs.ensemble(members))(MASKS) == pytest.approx(np.array(each), abs=1e-5)
    mean = game(hs.ensemble(members, average=True))
    assert mean(MASKS) == pytest.approx(pooled(each), abs=1e-5)
    assert "noise" in hs.by_order(mean)
    concepts = hs.explain(game(hs.ensemble(members)))
    assert (concepts.draws, concepts.target) == (4, "yes")
    assert "4 members" in str(concepts)


def test_a_lone_logit_joins_two_and_regressors_are_averaged(mlp):
    members = [mlp(4, 8, 1), mlp(4, 8, 2)]
    each = [values(member, output="logits", target=0) for member in members]
    found = values(hs.ensemble(members), output="logits", target=0)
    assert found == pytest.approx(np.array(each), abs=1e-6)
    sums = hs.ensemble([lambda x: x.sum(1), lambda x: 3 * x.sum(1)], average=True)
    assert values(sums, target=None) == pytest.approx(2 * MASKS @ ROW)


def test_the_mean_of_members_is_taken_before_the_mean_over_rows(blobs):
    members = [LogisticRegression(C=c).fit(*blobs) for c in (0.01, 10)]
    options = {"background": blobs[0][:5], "masking": "marginal", "target": 1}

    def mean(rows):
        return np.mean([member.predict_proba(rows) for member in members], axis=0)

    found = hs.tabular(hs.ensemble(members, average=True), ROW, **options)(MASKS)
    assert found == pytest.approx(hs.tabular(mean, ROW, output="probabilities", **options)(MASKS))


def test_members_that_disagree_are_named(mlp, blobs):
    frame, y = pd.DataFrame(blobs[0], columns=list("abcd")), blobs[1]
    first = LogisticRegression().fit(frame, y)
    with pytest.raises(ValueError, match=r"same classes.*member 0 has 0, 1 and member 1 has 1, 2"):
        hs.ensemble([first, LogisticRegression().fit(frame, y + 1)])
    renamed = LogisticRegression().fit(frame.rename(columns={"d": "e"}), y)
    with pytest.raises(ValueError, match=r"same columns.*only member 'new' has 'e'"):
        hs.ensemble({"old": first, "new": renamed})
    with pytest.raises(ValueError, match="member 0 has 2 and member 1 has 3"):
        values(hs.ensemble([mlp(4, 2), mlp(4, 3)]))
    with pytest.raises(ValueError, match=r"kind of output.*member 1 has value"):
        values(hs.ensemble([mlp(4, 2), LinearRegression().fit(*blobs)]))
    with pytest.raises(ValueError, match="member 1 has draws of its own"):
        values(hs.ensemble([mlp(4, 2), bayes.MeanField(mlp(4, 2)).per_draw(2)]))
    with pytest.raises(TypeError, match="is one Sequential"):
        hs.ensemble(mlp(4, 2))


@pytest.mark.parametrize("form", ["list", "stacked", "matrix"])
def test_samples_are_the_networks_that_they_came_from(mlp, form):
    networks = [mlp(4, 8, 2, seed=seed) for seed in range(4)]
    states = [network.state_dict() for network in networks]
    flat = [nn.utils.parameters_to_vector(network.parameters()) for network in networks]
    stacked = {name: torch.stack([state[name] for state in states]) for name in states[0]}
    given = {"list": states, "stacked": stacked, "matrix": torch.stack(flat)}[form]
    model = bayes.from_samples(mlp(4, 8, 2, seed=9), given)
    each = [values(network) for network in networks]
    assert values(model) == pytest.approx(np.array(each), abs=1e-6)
    assert values(hs.ensemble(model, average=True)) == pytest.approx(pooled(each), abs=1e-6)
    assert torch.allclose(model.mean_network()[0].weight, stacked["0.weight"].mean(0))


def test_samples_of_a_network_that_ends_in_softmax_are_probabilities(mlp):
    networks = [nn.Sequential(mlp(4, 3, seed=seed), nn.Softmax(1)) for seed in range(2)]
    model = bayes.from_samples(networks[0], [network.state_dict() for network in networks])
    each = [values(network) for network in networks]
    assert values(model) == pytest.approx(np.array(each), abs=1e-5)
    assert values(model.predictive()) == pytest.approx(pooled(each), abs=1e-5)


def test_samples_that_do_not_fit_are_named(mlp):
    network = mlp(4, 2)
    state = network.state_dict()
    with pytest.raises(ValueError, match=r"'0.weight' has shape \(3, 4\) in sample 1"):
        bayes.from_samples(network, [state, mlp(4, 3).state_dict()])
    with pytest.raises(ValueError, match="Sample 0 holds 'w', which the module lacks"):
        bayes.from_samples(network, [{"w": torch.zeros(2)}])
    with pytest.raises(ValueError, match="pass a list"):
        bayes.from_samples(network, state)
    with pytest.warns(hs.HarsanyiWarning, match="samples are equal"):
        bayes.from_samples(network, [state, state])


def test_dropout_keeps_each_unit_at_its_rate_and_fakes_no_interaction():
    network = nn.Sequential(nn.Dropout(0.25), nn.Linear(4, 1, bias=False)).double()
    nn.init.ones_(network[1].weight)
    found = values(bayes.dropout(network, draws=400), target=None)
    effects = found[:, [1, 2, 4, 8]]
    kept = effects / ROW * 0.75
    assert set(kept.round(9).ravel()) == {0, 1}
    assert kept.mean(0) == pytest.approx([0.75] * 4, abs=0.07)
    assert np.corrcoef(kept.T) == pytest.approx(np.eye(4), abs=0.15)
    assert found == pytest.approx(effects @ MASKS.T)


class Mixed(nn.Module):
    """Reads four numbers as a sequence, with the rows of a batch along the second axis."""

    def __init__(self, kind):
        super().__init__()
        self.kind, self.lift, self.norm = kind, nn.Linear(1, 8), nn.BatchNorm1d(8)
        self.attention = nn.MultiheadAttention(8, 2, dropout=0.5)
        self.recurrent, self.head = nn.LSTM(8, 8, 2, dropout=0.5), nn.Linear(8, 2)

    def forward(self, rows):
        steps = self.lift(rows.T[..., None])
        if self.kind == "recurrent":
            steps = self.recurrent(steps)[0]
        elif self.kind == "flattened":
            flat = nn.functional.dropout(steps.flatten(0, 1), training=self.training)
            steps = flat.view_as(steps)
        else:
            steps = self.attention(steps, steps, steps, need_weights=self.kind == "weights")[0]
        return self.head(self.norm(steps.mean(0)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["attention", "weights", "recurrent", "flattened"])
def test_a_dropout_draw_is_the_same_in_every_batch(kind):
    network = Mixed(kind)
    before, state = copy.deepcopy(network.state_dict()), torch.get_rng_state()
    model = bayes.dropout(network, draws=3)
    game = hs.tabular(model, ROW, baseline=0.0, target=1)
    together = game(MASKS)
    assert game(MASKS[[9, 2, 15]]) == pytest.approx(together[:, [9, 2, 15]], abs=1e-5)
    assert game(MASKS[7]) == pytest.approx(together[:, 7], abs=1e-5)
    assert together[:, -1].std() > 1e-4
    assert np.array_equal(values(pickle.loads(pickle.dumps(model))), together)
    assert not np.allclose(values(bayes.dropout(network, draws=3, seed=1)), together)
    assert network.training
    assert torch.equal(state, torch.get_rng_state())
    assert all(torch.equal(before[k], value) for k, value in model.module.state_dict().items())


def test_a_network_without_dropout_is_refused(mlp):
    with pytest.raises(ValueError, match="uses no dropout"):
        values(bayes.dropout(mlp(4, 2)))


def linear(weights):
    layer = nn.Linear(3, 1, bias=False)
    layer.weight.data = torch.tensor(weights)[None]
    return nn.Sequential(nn.Dropout(0.2), layer)


@pytest.mark.parametrize("source", ["ensemble", "samples", "dropout"])
def test_every_source_is_attacked_and_scored(source):
    networks = [linear([1.0, -2.0, 0.5]), linear([1.2, -1.8, 0.4])]
    model = {
        "ensemble": hs.ensemble(networks),
        "samples": bayes.from_samples(networks[0], [each.state_dict() for each in networks]),
        "dropout": bayes.dropout(networks[0], draws=20),
    }[source]
    x = np.random.default_rng(0).normal(size=(200, 3))
    y = (x @ [1.0, -2.0, 0.5] > 0).astype(int)
    attack = bayes.pgd(model, x, y, steps=4)
    assert attack.inputs == pytest.approx(x - 0.1 * np.outer(2 * y - 1, [1, -1, 1]), abs=1e-5)
    assert attack.accuracy < 0.9 < attack.clean_accuracy == bayes.accuracy(model, x, y)


def test_a_run_keeps_the_error_bars_of_an_ensemble(mlp, blobs, tmp_path):
    model = hs.ensemble([mlp(4, 8, 2, seed=seed) for seed in range(3)])
    options = {"out": tmp_path, "n_jobs": 1}
    run = hs.explain_many(lambda row: hs.tabular(model, row, baseline=0.0), blobs[0][:3], **options)
    assert run[0].draws == 3

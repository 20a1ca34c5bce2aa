"""Explaining real BNNs: intervals, summaries, profiles and their Monte Carlo noise."""

from itertools import combinations

import numpy as np
import pytest
import torch
from torch import nn

import harsanyi as hs
from harsanyi import bayes


def game(model, row, **options):
    return hs.tabular(model, row, baseline=0.0, **options)


def test_a_linear_bnn_has_gaussian_effects_and_no_interactions():
    """Fresh noise for each mask would fake interactions. 13 variables take several batches."""
    network = nn.Linear(13, 1).double()
    network.weight.data = torch.tensor([[1.0, 0.05, *[0.0] * 11]]).double()
    model = bayes.MeanField(network, sigma=0.1).per_draw(400)
    concepts = hs.explain(game(model, np.full(13, 2.0)))
    effects = concepts.to_frame(top=13).set_index("concept")
    first, second = (effects.loc[[(name,)]].iloc[0] for name in concepts.names[:2])

    assert [first["low"], first["high"]] == pytest.approx([2 - 0.392, 2 + 0.392], abs=0.07)
    assert (first["certain"], second["certain"]) == (True, False)
    profile = hs.by_order(concepts)
    assert profile["variance"][1] == pytest.approx(0.04, rel=0.1)
    assert profile["strength"][1:].max() < 1e-12


def test_both_games_match_brute_force(trained, blobs):
    row, per_draw = blobs[0][0], trained.per_draw(8)
    each = hs.explain(game(per_draw, row, target=1))
    pooled = hs.explain(game(trained.predictive(8), row, target=1))
    expected = np.zeros(2)
    for kept in [s for size in range(4) for s in combinations(range(3), size)]:
        logits = per_draw(torch.tensor(row * np.isin(range(4), kept)).float()[None])[:, 0].double()
        values = logits.diff().mean(), logits.softmax(1)[:, 1].mean().logit()
        expected += (-1) ** (3 - len(kept)) * np.array(values)
    assert [each[0, 1, 2], pooled[0, 1, 2]] == pytest.approx(expected, abs=1e-4)
    assert (each.draws, pooled.draws) == (8, None)


@pytest.mark.parametrize("method", ["fit", "prune"])
def test_a_summary_keeps_error_bars_on_the_planted_interaction(trained, method):
    concepts = hs.explain(game(trained.per_draw(50), np.array([0.5, 1.5, 1.5, 0.5]), target=1))
    summary = hs.summarize(concepts, size=3, method=method)
    top = summary.to_frame().iloc[0]
    assert summary.draws == 50
    assert top["concept"] == concepts.names[1:3]
    assert 0 < top["low"] < top["effect"] < top["high"]


def test_the_noise_estimate_is_the_actual_monte_carlo_error(trained, blobs):
    errors, estimates = [], []
    for seed, row in enumerate(blobs[0][:12]):
        few, many = (
            hs.explain(game(trained.predictive(draws, seed + draws), row, target=1))
            for draws in (16, 200)
        )
        errors.append(bayes.change_by_order(many, few)["change"])
        estimates.append(hs.by_order(few)["noise"])
    assert np.mean(estimates) == pytest.approx(np.mean(errors), rel=0.35)


def test_a_regression_predictive_is_the_mean_over_draws(mlp):
    bnn, row = bayes.MeanField(mlp(3, 8, 1), sigma=0.2), np.array([1.0, -1.0, 2.0])
    each, pooled = (hs.explain(game(model(10), row)) for model in (bnn.per_draw, bnn.predictive))
    assert pooled.unit == "value"
    assert dict(pooled) == pytest.approx(dict(each), abs=1e-5)

"""What an estimate says of itself, against fresh masks."""

import json
from itertools import permutations

import numpy as np
import pytest

import harsanyi as hs
from harsanyi._solve.sampling import nearly_full


def test_stated_r2_does_not_overstate_and_its_interval_covers(games):
    gaps, covered = [], 0
    for seed in range(10):
        game = games.network(25, seed)
        concepts = hs.explain(game, budget=200, seed=seed)
        low, high = concepts.r2_interval
        assert low < concepts.r2 < high < low + 0.25
        gaps.append(concepts.r2 - game.r2(concepts))
        covered += low <= game.r2(concepts) <= high
    assert -0.03 < np.mean(gaps) < 0.015
    assert covered >= 8  # a true 95% interval fails this once in 87 times


def test_nearly_full_masks_are_reported_apart(dense):
    game, concepts = dense
    masks = nearly_full(np.random.default_rng(7), 1000, 30)
    assert set(30 - masks.sum(axis=1)) == {1, 2, 3}
    error = np.sqrt(np.mean((concepts(masks) - game.truth(masks)) ** 2))
    assert 0.5 < json.loads(concepts.to_json(top=0))["nearly_full_error"] / error < 2
    assert "one to three variables removed" in " ".join(repr(concepts).split())


def test_trouble_near_the_full_mask_shows_in_that_figure_and_warns(games):
    rng = np.random.default_rng(0)
    game = games.of(lambda m: m[:, 0] + (40 - m.sum(1) == 2) * rng.normal(size=len(m)), 40)
    with pytest.warns(hs.HarsanyiWarning, match="fails near the full input"):
        figures = json.loads(hs.explain(game, budget=400).to_json(top=0))
    assert figures["r2"] > 0.9
    assert figures["nearly_full_r2"] < 0.5


def test_noise_is_called_unreliable(games):
    with pytest.warns(UserWarning, match="too small to find anything reliable"):
        concepts = hs.explain(games.planted({(): 0.0}, 30, noise=1.0), budget=300)
    assert concepts.r2 < 0.05
    assert (concepts.to_frame().confidence <= 0.5).all()
    assert "too small" in repr(concepts)
    assert "not reliable" in repr(hs.summarize(concepts, size=3))


def test_confident_concepts_return_with_another_seed_and_strong_ones_are_confident(games):
    returned, unsure = {1: [], 2: []}, []
    for model in range(2):
        pair, smooth = (3 + model, 11), games.network(22, model).truth
        game = games.of(lambda m, p=pair, f=smooth: f(m) + 4.0 * m[:, p].all(axis=1), 22)
        estimates = [hs.explain(game, budget=300, seed=seed) for seed in range(3)]
        for view in (lambda c: c, hs.summarize, lambda c: hs.summarize(c, size=15)):
            for one, other in permutations(map(view, estimates), 2):
                frame = one.to_frame(top=40)
                back = [
                    row.concept in other and abs(other[row.concept] - row.effect) <= 3 * row.se
                    for row in frame.itertuples()
                ]
                frame, sure = frame.assign(back=back), frame.confidence >= 0.95
                returned[1] += list(frame.back[sure & (frame.order == 1)])
                returned[2] += list(frame.back[sure & (frame.order > 1)])
                unsure += list(frame.back[frame.confidence < 0.5])
                planted = frame[frame.concept == (f"x{pair[0]}", "x11")].iloc[0]
                assert planted.confidence >= 0.95
                assert planted.se < 0.25 * planted.effect
    assert min(np.mean(returned[1]), np.mean(returned[2])) >= 0.9
    assert np.mean(unsure) < 0.6  # so the figure tells concepts apart


def test_a_planted_concept_in_the_noise_is_not_confident(games):
    effects = {(0,): 2.0, (1, 2): -2.0, (3, 4): 0.16, (5, 6): 0.14, (7, 8): 0.12}
    weak = []
    for seed in range(4):
        frame = hs.explain(games.planted(effects, 20, noise=0.3), budget=400, seed=seed).to_frame()
        assert (frame.confidence[:2] > 0.99).all()
        weak += list(frame.confidence[2:])
    assert weak and max(weak) < 0.95


@pytest.mark.parametrize("method", ["fit", "prune"])
@pytest.mark.parametrize("size", [5, 60])
def test_a_summary_states_its_r2_on_fresh_masks(dense, method, size):
    game, concepts = dense
    summary = hs.summarize(concepts, size=size, method=method)
    assert (len(summary), summary.kind) == (size, "fitted" if method == "fit" else "pruned")
    assert 1 - summary.r2 == pytest.approx(1 - game.r2(summary), rel=0.2)
    assert method == "fit" or all(effect == pytest.approx(concepts[c]) for c, effect in summary)


def test_a_summary_is_the_fewest_that_reach_r2(dense):
    summary = hs.summarize(dense[1], r2=0.8)
    assert hs.summarize(dense[1], size=len(summary) - 3).r2 < 0.8 <= summary.r2
    assert 1 - hs.summarize(summary, size=3).r2 == pytest.approx(
        1 - dense[0].r2(hs.summarize(summary, size=3)), rel=0.15
    )


def test_a_summary_says_when_r2_is_out_of_reach(dense):
    with pytest.warns(UserWarning, match="out of reach.*Add calls"):
        summary = hs.summarize(dense[1], r2=0.9999)
    assert len(summary) <= 50
    assert summary.notes


def test_a_pruned_summary_is_final(dense):
    with pytest.raises(ValueError, match="pruned already"):
        hs.summarize(hs.summarize(dense[1], size=9, method="prune"), size=3)


def test_saving_keeps_every_figure(dense, tmp_path):
    for concepts in (dense[1], hs.summarize(dense[1], size=4)):
        hs.save(concepts, tmp_path / "result.npz")
        loaded = hs.load(tmp_path / "result.npz")
        assert loaded == concepts
        assert repr(loaded) == repr(concepts)


def test_graphs_work_far_past_2_to_the_n(games):
    game = games.network(80)
    concepts = hs.explain(game, budget=300)
    summary = hs.summarize(concepts, size=12)
    masks = np.random.default_rng(0).random((50, 80)) < 0.5
    assert hs.and_or_graph(summary)(masks) == pytest.approx(summary(masks))
    assert hs.shapley_values(concepts).sum() == pytest.approx(concepts.prediction - concepts[()])


def test_a_jump_at_the_full_mask_is_the_remainder_and_no_concept():
    game = hs.Game(lambda m: 2.0 * m[:, 0] + 9.0 * m.all(axis=1), [f"x{i}" for i in range(30)])
    summary = hs.summarize(hs.explain(game, budget=200), size=2)
    assert dict(iter(summary)) == pytest.approx({("x0",): 2})
    assert summary.remainder == pytest.approx(9)
    masks = ~np.eye(31, 30, dtype=bool)
    assert summary(masks) == pytest.approx(game(masks))

"""Estimates against games whose concepts are known."""

import numpy as np
import pytest

import harsanyi as hs
from harsanyi._solve.estimate import kernel


def found(concepts):
    return {tuple(int(name[1:]) for name in concept): effect for concept, effect in concepts}


@pytest.mark.parametrize("seed", range(6))
def test_ten_planted_concepts_among_fifty_variables(games, seed):
    rng, effects = np.random.default_rng(seed), {}
    while len(effects) < 10:
        members = rng.choice(50 if seed % 2 else 9, rng.integers(1, 4), replace=False)
        effects[tuple(sorted(members.tolist()))] = rng.choice([-1, 1]) * 10 ** rng.uniform(-2, 1)
    concepts = hs.explain(games.planted(effects | {(): 3.0}, 50), budget=2000, seed=seed)
    assert found(concepts) == pytest.approx(effects, abs=1e-10)
    assert concepts[()] == 3.0
    assert concepts.r2 == 1.0
    assert (concepts.to_frame().confidence == 1).all()


def test_a_parity_that_no_variable_or_pair_gives_away(games):
    effects = {(4,): 1, (20,): 1, (41,): 1, (4, 20): -2, (4, 41): -2, (20, 41): -2, (4, 20, 41): 4}
    effects |= {(7,): 0.5, (8, 9): 3, (10, 30, 49): -1}
    assert found(hs.explain(games.planted(effects, 50), budget=2000)) == pytest.approx(effects)


@pytest.mark.parametrize("members", [tuple(range(3, 10)), tuple(range(40))])
def test_a_concept_of_high_order(games, members):
    effects = {(0,): 1.0, (1, 2): -1.0, members: 2.0}
    assert found(hs.explain(games.planted(effects, 40), budget=1500)) == pytest.approx(effects)


def test_five_hundred_variables(games):
    effects = {(499,): 1.0, (3, 250): -2.0, (64, 65, 400): 1.5}
    concepts = hs.explain(games.planted(effects, 500), budget=800)
    assert found(concepts) == pytest.approx(effects)
    assert hs.shapley_values(concepts)["x400"] == pytest.approx(0.5)
    assert hs.interaction_index(concepts, "SII", order=2)["x64", "x65"] == pytest.approx(0.75)
    assert found(hs.summarize(concepts, size=3)) == pytest.approx(effects)


def test_planted_concepts_under_noise_lie_within_their_errors(games):
    effects = {(0,): 2.0, (1, 2): -2.0, (3, 4, 5): 3.0}
    frame = hs.explain(games.planted(effects, 20, noise=0.1), budget=400).to_frame(3)
    for concept, effect, se in zip(frame.concept, frame.effect, frame.se, strict=True):
        assert effect == pytest.approx(effects[tuple(int(name[1:]) for name in concept)], abs=0.2)
        assert 0.003 < se < 0.2


def test_an_additive_game_is_exact_from_few_more_calls_than_variables(games):
    weights = np.random.default_rng(0).normal(size=120)
    concepts = hs.explain(games.of(lambda masks: masks @ weights, 120), budget=150)
    assert hs.shapley_values(concepts).to_numpy() == pytest.approx(weights, abs=1e-9)
    assert len(concepts) == 120


def test_an_outlier_at_the_empty_mask_spoils_little(games):
    weights = np.random.default_rng(0).normal(size=30)
    game = games.of(lambda masks: masks @ weights + 10 * masks.any(axis=1), 30)
    assert game.r2(hs.explain(game, budget=400)) > 0.95


def test_a_network_is_fitted_far_better_than_by_linear_regression(dense):
    game, concepts = dense
    masks = np.random.default_rng(5).random((20_000, 30)) < 0.5
    design = np.column_stack([masks, np.ones(len(masks))])
    best = np.linalg.lstsq(design, game.truth(masks), rcond=None)[0]
    linear = game.r2(lambda fresh: fresh @ best[:-1] + best[-1])
    assert 1 - game.r2(concepts) < 0.25 * (1 - linear)


def test_shapley_values_are_close_to_the_exact_ones(games):
    game = games.network(14)
    truth, ours = (hs.shapley_values(hs.explain(game, budget=b)) for b in (1 << 14, 400))
    assert np.linalg.norm(ours - truth) < 0.06 * np.linalg.norm(truth)


def test_masks_beyond_the_kernels_centres_still_teach_it(games):
    masks = np.random.default_rng(0).random((2300, 20)) < 0.5
    signs, truth = 2 * masks.astype("f4") - 1, games.network(20).truth(masks).astype("f4")[:, None]
    fits = (kernel.fit(signs[:count], truth[:count], most=150)[0] for count in (150, 1300))
    few, many = (np.mean((fit(signs[1300:]) - truth[1300:]) ** 2) for fit in fits)
    assert many < 0.5 * few


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0.0), (1e30, 0.0), (1.0, 1e8)])
def test_the_unit_of_the_output_does_not_matter(games, scale, offset):
    plain = games.network(12)
    scaled = games.of(lambda masks: scale * plain.truth(masks) + offset, 12)
    first, second = (hs.explain(game, budget=100) for game in (plain, scaled))
    assert scaled.r2(second) == pytest.approx(plain.r2(first), abs=0.01)


def test_a_constant_game_has_no_concepts(games):
    concepts = hs.explain(games.planted({(): 2.5}, 30), budget=64)
    assert (len(concepts), concepts[()], concepts.r2) == (0, 2.5, 1.0)
    assert len(hs.summarize(concepts)) == 0


def test_draws_of_planted_concepts(games):
    slopes = np.array([[1.0], [2.0], [3.0]])
    game = games.of(lambda m: slopes * (m[:, 0] & m[:, 1]) - slopes**2 * m[:, 25] + slopes, 30)
    frame = hs.explain(game, budget=200).to_frame()
    assert frame.concept.tolist() == [("x25",), ("x0", "x1")]
    assert frame.effect.tolist() == pytest.approx([-14 / 3, 2])
    assert frame.sd.tolist() == pytest.approx([np.std([1, 4, 9], ddof=1), 1])


def test_each_draw_of_a_dense_game_keeps_its_own_effects_and_ends(games):
    plain, scales = games.network(15), np.array([[0.5], [1.0], [1.5]])
    game = games.of(lambda masks: scales * plain.truth(masks) + scales, 15)
    concepts = hs.explain(game, budget=200)
    for result in (concepts, hs.summarize(concepts, size=8)):
        assert result.draws == 3
        assert result.terms.effects[2, 1:] == pytest.approx(
            3 * result.terms.effects[0, 1:], abs=1e-2
        )
        assert result.terms.effects[:, 0] == pytest.approx(game(np.zeros(15)))
    assert concepts.terms.effects.sum(axis=1) == pytest.approx(game(np.ones(15)))

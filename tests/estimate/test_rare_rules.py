"""Rules that need many variables present, which uniform masks seldom meet."""

import json
import warnings

import numpy as np
import pytest
from scipy.special import expit

import harsanyi as hs
from harsanyi._core.lattice import mask_range
from harsanyi._solve.sampling import new_masks

EVERY_MASK = mask_range(0, 1 << 14, 14)
EIGHT = tuple(range(8))


def additive(n, seed):
    return {(i,): slope for i, slope in enumerate(np.random.default_rng(seed).normal(size=n))}


def explained(game, **options):
    """The concepts, and whether a warning came with them."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        concepts = hs.explain(game, **options)
    rechecked = 8 if "resume" in options else 0
    assert len(game.asked) - rechecked == len(set(game.asked)) == options["budget"]
    return concepts, bool(caught)


@pytest.mark.parametrize("budget", [100, 300])
@pytest.mark.parametrize("seed", range(3))
def test_a_rule_of_eight_among_fourteen_additive_variables_is_found(games, budget, seed):
    game = games.planted(additive(14, seed) | {EIGHT: 40.0}, 14)
    concepts, warned = explained(game, budget=budget, seed=seed)
    assert concepts(EVERY_MASK) == pytest.approx(game.truth(EVERY_MASK))
    assert (len(concepts), concepts.r2, warned) == (15, 1.0, False)


@pytest.mark.parametrize("seed", range(6))
def test_an_overstated_r2_comes_with_a_warning(games, seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(5, 12, 1 + seed % 3)
    effects = {tuple(rng.permutation(14)[:k]): rng.normal() * 2 ** (k / 2 + 1) for k in sizes}
    rules, background = games.planted(effects, 14).truth, games.network(14, seed).truth
    game = games.of(lambda masks: rules(masks) + background(masks), 14)
    concepts, warned = explained(game, budget=100, seed=seed)
    assert warned or concepts.r2 < game.r2(concepts, EVERY_MASK) + 0.1


def test_rules_that_cancel_on_the_full_mask_are_found(games):
    game = games.planted(additive(14, 0) | {EIGHT: 50.0, tuple(range(5, 14)): -50.0}, 14)
    concepts = hs.explain(game, budget=200)
    assert concepts(EVERY_MASK) == pytest.approx(game.truth(EVERY_MASK))


@pytest.mark.filterwarnings("ignore:The estimate fails near")
@pytest.mark.parametrize("size", [5, 6])
def test_the_variance_beside_rules_that_nearly_cancel_is_the_true_one(games, size):
    """An OR is many such rules. A variance of 0 gave its exact fit an R² of 0."""
    slopes = np.random.default_rng(1).normal(0, 0.1, 14)

    def truth(masks):
        return 10 * masks[:, :size].any(axis=1) + masks @ slopes + np.sin(9 * masks @ slopes) / 20

    concepts = hs.explain(games.of(truth, 14), budget=1000)
    assert concepts.fidelity.variance == pytest.approx(truth(EVERY_MASK).var(), rel=0.02)
    assert hs.summarize(concepts, gates="and-or").r2 > 0.95


def test_a_threshold_is_not_taken_for_one_rule(games):
    game = games.of(lambda m: m @ np.linspace(-1, 2, 14) + 30 * (m.sum(axis=1) >= 12), 14)
    with pytest.warns(hs.HarsanyiWarning, match="fails near the full input"):
        hs.explain(game, budget=100, seed=1)


def test_a_rule_beside_a_network_keeps_each_draw_and_both_ends(games):
    scales, background = np.array([[1.0], [3.0]]), games.network(20).truth
    game = games.of(lambda m: background(m) + 100 * scales * m[:, :10].all(axis=1), 20)
    concepts = hs.explain(game, budget=200)
    assert len(game.asked) == 200
    top = concepts.to_frame(top=1).iloc[0]
    assert top.concept == game.names[:10]
    assert (top.effect, top.sd) == pytest.approx((200, np.std([100, 300], ddof=1)), rel=0.02)
    ends = np.array([[False] * 20, [True] * 20])
    assert concepts(ends) == pytest.approx(game.truth(ends).mean(axis=0))


def test_draws_that_are_made_in_a_call_are_not_mixed_with_another_calls(games):
    rng = np.random.default_rng(0)
    game = games.of(lambda masks: rng.normal(3, 1, (5, 1)) * masks[:, 0], 14)
    concepts = hs.explain(game, budget=100)
    assert (len(concepts), concepts.r2, len(game.asked)) == (1, 1.0, 100)


def test_too_few_calls_warn_and_resuming_finds_the_rule(games, tmp_path):
    rule = tuple(range(0, 60, 6))
    game = games.planted(additive(60, 0) | {rule: 400.0}, 60)
    with pytest.warns(hs.HarsanyiWarning, match="fails near the full input"):
        hs.save(hs.explain(game, budget=100), tmp_path / "first.npz")
    first = hs.load(tmp_path / "first.npz")
    assert "fails near the full input" in " ".join(repr(first).split())
    assert not json.loads(first.to_json(top=0))["reliable"]

    second, warned = explained(game, budget=220, resume=first)
    assert second[tuple(f"x{i}" for i in rule)] == pytest.approx(400)
    assert not warned
    hs.save(second, tmp_path / "second.npz")
    assert hs.explain(game, budget=220, resume=hs.load(tmp_path / "second.npz")) == second


def test_the_same_seed_hunts_the_same_way(games):
    first, again = (games.planted(additive(14, 0) | {EIGHT: 40.0}, 14) for _ in range(2))
    assert hs.explain(first, budget=100) == hs.explain(again, budget=100)
    assert first.asked == again.asked


@pytest.mark.parametrize("link", [np.positive, np.square, expit, lambda sums: np.maximum(sums, 0)])
def test_a_smooth_model_gets_the_seeds_masks_and_no_warning(games, link):
    slopes = np.random.default_rng(0).normal(size=20)
    game = games.of(lambda masks: link((masks - 0.4) @ slopes), 20)
    assert not explained(game, budget=200)[1]
    assert game.asked == list(map(bytes, new_masks(np.zeros((0, 20), bool), 200, 0)[0]))


@pytest.mark.parametrize("seed", range(3))
def test_a_rule_inside_another_is_not_taken_for_two_longer_ones(games, seed):
    effects = {(*range(9), 13): -16.0, (0, 2, 5, 7, 8, 13): -8.0, (4, 7, 8, 10, 11, 12): 4.0}
    rules, background = games.planted(effects, 14).truth, games.network(14, seed).truth
    game = games.of(lambda masks: rules(masks) + background(masks), 14)
    concepts, warned = explained(game, budget=300, seed=seed)
    assert warned or concepts.r2 < game.r2(concepts, EVERY_MASK) + 0.1

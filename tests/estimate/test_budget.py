"""What `explain` spends, chooses and refuses."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import harsanyi as hs

RECHECKED = 8  # masks that a resumed estimate asks again
SPARSE = {(0,): 1.0, (1, 2): -2.0}


@pytest.mark.filterwarnings("ignore:The budget was too small")
@settings(max_examples=12)
@given(n=st.integers(6, 30), budget=st.integers(32, 63), seed=st.integers(0, 2**40))
def test_budget_distinct_masks_and_both_ends(games, n, budget, seed):
    game = games.network(n, seed)
    concepts = hs.explain(game, budget=budget, seed=seed)
    assert len(game.asked) == len(set(game.asked)) == concepts.calls == budget
    assert (concepts.kind, concepts.exact) == ("estimated", False)
    ends = np.array([[False] * n, [True] * n])
    for result in (concepts, hs.summarize(concepts, size=3)):
        assert result(ends) == pytest.approx(game.truth(ends), abs=1e-9)


def test_a_budget_that_covers_every_mask_is_exact(games):
    assert hs.explain(games.network(6), budget=64).exact
    assert hs.explain(games.network(6), budget=10**9).calls == 64


def test_the_default_is_exact_where_affordable_and_else_announced(games, caplog):
    assert hs.explain(games.planted(SPARSE, 13)).exact
    assert "estimated" not in caplog.text
    costly = games.planted(SPARSE, 13)
    costly = costly.replace(costly=True)
    assert hs.explain(costly).calls == 2000
    assert "estimated from 2,000 model calls" in caplog.text
    assert hs.explain(games.planted(SPARSE, 110)).calls == 2200


def test_the_time_that_is_announced_is_that_of_the_whole_budget(games, caplog, monkeypatch):
    game = games.planted(SPARSE, 20)
    monkeypatch.setattr("harsanyi._core.feedback.time.monotonic", lambda: 0.1 * len(game.asked))
    hs.explain(game, budget=300)
    assert caplog.messages[0] == "Evaluating the model: 300 calls, about 30 seconds."


def test_the_seed_decides_and_global_random_state_is_left_alone(games):
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    first, again, other = (hs.explain(games.network(12), budget=80, seed=s) for s in (1, 1, 2))
    assert first == again != other
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


@pytest.mark.parametrize(
    ("n", "budget", "message"),
    [(501, None, "limit of 500.*groups"), (100, 50, "at least 102.*groups"), (4, 10, "least 16")],
)
def test_limits_are_refused_before_any_call(games, n, budget, message):
    game = games.planted(SPARSE, n)
    with pytest.raises(ValueError, match=message):
        hs.explain(game, budget=budget)
    assert not game.asked


@pytest.mark.parametrize("budget", [1000.0, True, "many"])
def test_a_budget_is_a_whole_number(games, budget):
    with pytest.raises(TypeError, match="whole number"):
        hs.explain(games.planted(SPARSE, 30), budget=budget)


def test_resuming_a_saved_result_equals_spending_the_budget_at_once(games, tmp_path):
    game = games.planted({(i, i + 1): 1.0 + i for i in range(19)} | {(3, 7, 9): 5}, 20)
    hs.save(hs.explain(game, budget=100), tmp_path / "first.npz")
    resumed = hs.explain(game, budget=160, resume=hs.load(tmp_path / "first.npz"))
    assert len(game.asked) - RECHECKED == len(set(game.asked)) == 160
    assert resumed == hs.explain(game, budget=160)


def test_resuming_under_another_seed_repeats_only_the_masks_of_its_check(games):
    game = games.planted(SPARSE, 8)
    resumed = hs.explain(game, budget=250, seed=5, resume=hs.explain(game, budget=100))
    assert len(game.asked) - RECHECKED == len(set(game.asked)) == resumed.calls == 250


def test_resuming_without_a_budget_doubles_it(games):
    game = games.planted(SPARSE, 21)
    assert (
        hs.explain(game, resume=hs.explain(game, budget=1200)).calls == len(set(game.asked)) == 2400
    )


@pytest.mark.parametrize("scales", [1.0, np.array([[1.0], [2.0]])])
def test_resuming_up_to_the_complete_table(games, scales):
    game = games.of(lambda masks: scales * (masks.sum(axis=1) + 1.0) ** 2, 8)
    complete = hs.explain(game, budget=256, resume=hs.explain(game, budget=100))
    tried = 2 if np.ndim(scales) else 0  # the ends, to see whether the draws stay the same
    assert len(game.asked) - RECHECKED - tried == len(set(game.asked)) == 256
    assert hs.explain(game, resume=complete) is complete
    assert complete == hs.explain(game)


def test_what_cannot_be_resumed(games):
    game = games.planted(SPARSE, 10)
    earlier = hs.explain(game, budget=100)
    with pytest.raises(ValueError, match="pass budget=150"):
        hs.explain(game, budget=50, resume=earlier)
    with pytest.raises(ValueError, match="has the variables"):
        hs.explain(games.planted(SPARSE, 11), budget=200, resume=earlier)
    with pytest.raises(ValueError, match="different model"):
        hs.explain(games.of(lambda masks: masks.T[:2], 10), budget=200, resume=earlier)
    with pytest.raises(ValueError, match="hold no measured masks"):
        hs.explain(game, resume=hs.summarize(hs.explain(game)))
    with pytest.raises(TypeError, match="earlier result"):
        hs.explain(game, resume="first.npz")
    assert dataclasses.replace(earlier) == hs.explain(game, budget=100, resume=earlier)


def test_another_row_cannot_resume():
    first, second = (hs.tabular(lambda X: X.sum(axis=1), np.full(9, x), baseline=0) for x in (1, 2))
    earlier = hs.explain(first, budget=60)
    assert hs.explain(first, budget=80, resume=earlier).calls == 80
    with pytest.raises(ValueError, match="another input"):
        hs.explain(second, budget=80, resume=earlier)


@pytest.mark.parametrize("budget", [60, 512])
def test_a_result_from_before_retraining_cannot_resume(budget):
    weights = np.ones(9)
    game = hs.tabular(lambda X: X @ weights, np.ones(9), baseline=0)
    earlier = hs.explain(game, budget=budget)
    weights[:2] = 1.5, 0.5  # which leaves the prediction and the masked output as they were
    with pytest.raises(ValueError, match=r"different model: a masked input gave"):
        hs.explain(game, budget=budget + 20, resume=earlier)


def test_a_model_that_samples_resumes_its_own_estimate():
    rng = np.random.default_rng(0)
    game = hs.Game(
        lambda masks: masks.sum(axis=1) + rng.normal(0, 0.1, len(masks)), list("abcdefghi")
    )
    assert hs.explain(game, budget=120, resume=hs.explain(game, budget=100)).calls == 120


@pytest.mark.parametrize("budget", [60, 256])
def test_the_finished_result_goes_to_the_games_check(games, budget):
    game, seen = games.network(8), []
    hs.explain(game.replace(check=seen.append), budget=budget)
    assert seen == [pytest.approx(game.truth(np.ones((1, 8), bool)))]

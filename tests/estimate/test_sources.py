"""Few calls on an answer's sources, of which few matter."""

import warnings

import numpy as np
import pytest
from scipy.special import log_expit
from sklearn.linear_model import Lasso

import harsanyi as hs
from harsanyi._solve.estimate import prior
from harsanyi._solve.explain import explain_together

FRESH = np.random.default_rng(99).random((1000, 24)) < 0.5


def answer_game(log_odds, n=24):
    """The game of a served model, and the masks that it is asked about once it is made."""
    sources, asked = [f"<{i}>" for i in range(n)], []

    def served(prompts, answer):
        masks = np.array([[source in prompt for source in sources] for prompt in prompts])
        asked.extend(map(bytes, masks))
        return log_expit(log_odds(masks))

    game = hs.answer(served, "Why?", sources, answer="So.")
    asked.clear()
    return game, asked


def wavering(masks):
    """Either of two sources gives the answer. Without both, three others and chance move it."""
    small = masks @ np.random.default_rng(0).normal(0, 0.1, 24)
    chance = 0.3 * np.sin(masks @ np.arange(24) ** 2)
    unsure = -8 - 2 * masks[:, [5, 9]].any(axis=1) + 1.5 * masks[:, 20] + 2 * small + chance
    return np.where(masks[:, [3, 14]].any(axis=1), 3 + small, unsure)


def test_64_calls_leave_far_less_unexplained_than_a_lasso():
    game, asked = answer_game(wavering)
    concepts = hs.explain(game, budget=64)
    assert len(asked) == len(set(asked)) == 64
    ends = np.array([[False] * 24, [True] * 24])
    assert concepts(ends) == pytest.approx(wavering(ends))

    truth, masks = wavering(FRESH), FRESH[:64]
    lasso = Lasso(alpha=0.01).fit(2.0 * masks, wavering(masks))
    error = np.mean((concepts(FRESH) - truth) ** 2)
    assert error < 0.1 * np.mean((lasso.predict(2.0 * FRESH) - truth) ** 2)
    assert concepts.r2 == pytest.approx(1 - error / truth.var(), abs=0.05)
    assert set(np.argsort(hs.shapley_values(concepts).to_numpy())[-2:]) == {3, 14}

    # A quarter of uniform masks lack both sources, and the doubt lies there.
    steered = np.array([np.frombuffer(mask, bool) for mask in asked[-30:]])
    assert np.mean(~steered[:, [3, 14]].any(axis=1)) > 0.35


def test_a_few_concepts_are_found_exactly_and_resumed():
    def planted(masks):
        return 6.0 * masks[:, [1, 2]].any(axis=1) - 3

    game, asked = answer_game(planted, 14)
    first = hs.explain(game, budget=64)
    assert first == hs.explain(answer_game(planted, 14)[0], budget=64)
    second = hs.explain(game, budget=70, resume=first)
    assert len(asked) - 8 == len(set(asked)) == 70
    assert len(second) == 3
    assert second(FRESH[:, :14]) == pytest.approx(planted(FRESH))


def test_an_answer_that_ignores_its_sources_has_no_concepts():
    game, asked = answer_game(lambda masks: np.ones(len(masks)), 6)
    concepts = hs.explain(game, budget=63)  # all masks but one, so the steered ones run short
    assert (len(concepts), len(set(asked))) == (0, 63)


def test_a_rule_of_many_sources_is_found():
    game, _ = answer_game(lambda masks: masks[:, 10] + 25.0 * masks[:, :7].all(axis=1) - 12, 14)
    assert hs.explain(game, budget=80)[game.names[:7]] == pytest.approx(25)


def test_a_rule_of_more_sources_than_are_sought_is_found_or_warned_of():
    game, _ = answer_game(lambda masks: 0.1 * masks[:, 20] + 25.0 * masks[:, :11].all(axis=1) - 12)
    with warnings.catch_warnings(record=True, action="always") as caught:
        concepts = hs.explain(game)
    is_found = concepts[game.names[:11]] == pytest.approx(25)
    assert is_found != any("fails near the full input" in str(w.message) for w in caught)


RULES = {  # the evidence, and when it gives the answer
    (17,): lambda kept: kept[:, 0],
    (5, 250): lambda kept: kept.all(axis=1),
    (40, 41, 199): lambda kept: kept.any(axis=1),
    (8, 120, 299): lambda kept: kept[:, 0] & kept[:, 1:].any(axis=1),
}
SLOPES = np.random.default_rng(0).normal(0, 0.02, 300)


def sentence(evidence, asked):
    """One sentence's game on 300 sources, of which all move it a little."""

    def log_odds(masks):
        asked.append(set(map(bytes, masks)))
        return masks @ SLOPES + (9.0 * RULES[evidence](masks[:, evidence]) - 5 if evidence else 0)

    return hs.Game(log_odds, map(str, range(300))).replace(sparse_prior=True, probed=True)


def leading(concepts, count):
    return set(np.argsort(-concepts.shapley_values())[:count])


@pytest.mark.parametrize("evidence", [(5, 250), (40, 41, 199)])
def test_by_default_300_sources_are_narrowed_down_in_few_calls(evidence):
    game = sentence(evidence, [])
    concepts = hs.explain(game)
    assert concepts.calls < 90
    assert leading(concepts, len(evidence)) == set(evidence)
    masks = np.ones((2 ** len(evidence), 300), bool)
    masks[:, evidence] = np.arange(len(masks))[:, None] >> np.arange(len(evidence)) & 1
    assert concepts(masks) == pytest.approx(game(masks), abs=0.6)


def test_sentences_share_their_calls_and_one_without_evidence_gets_nothing_sure():
    asked = {evidence: [] for evidence in (*RULES, ())}
    *cited, flat = explain_together([sentence(*item) for item in asked.items()])
    masks = [set().union(*batches) for batches in asked.values()]
    assert all(each == masks[0] for each in masks)
    assert {concepts.calls for concepts in cited} == {len(masks[0])}
    assert len(masks[0]) < 140
    for evidence, concepts in zip(RULES, cited, strict=True):
        assert leading(concepts, len(evidence)) == set(evidence)
    assert np.abs(flat.shapley_values()).max() < 0.5
    assert (flat.to_frame().confidence <= 0.5).all()


def test_a_budget_below_the_number_of_sources_is_kept():
    concepts = hs.explain(sentence((17,), []), budget=40)
    assert (concepts.calls, leading(concepts, 1)) == (40, {17})
    with pytest.raises(ValueError, match="at least 32"):
        hs.explain(sentence((17,), []), budget=20)


@pytest.mark.parametrize(("n", "exact"), [(7, True), (8, False)])
def test_a_few_sources_get_all_masks(n, exact):
    game, _ = answer_game(lambda masks: 6.0 * masks[:, [1, 2]].all(axis=1) - 3, n)
    concepts = hs.explain(game)
    assert (concepts.exact, concepts.calls < 64) == (exact, not exact)
    assert concepts[1, 2] == pytest.approx(6)


@pytest.mark.parametrize("centre", [0.0, 1.0])
def test_the_kernel_is_that_of_and_terms_or_of_or_terms(centre):
    relevance, masks = np.array([0.3, 0.8]), np.array([[0, 0], [0, 1], [1, 0], [1, 1]], bool)
    kernel = prior.Prior(relevance, np.full(2, centre), np.zeros(2), 0, 0).covariance(masks, masks)
    a, b = (masks != centre).T * np.sqrt(np.expm1(2 * relevance))[:, None]
    terms = np.array([np.ones(4), a, b, a * b])
    expected = terms.T @ terms / np.exp(relevance.sum())
    assert kernel - kernel.min() == pytest.approx(expected - expected.min())

"""Every kind of result through every consumer: summaries, indices, orders and measures."""

import functools
from contextlib import nullcontext

import numpy as np
import pytest
from gated import random_rules, rules_result, rules_value
from planted import names
from pytest import approx

import harsanyi as hs

pytestmark = pytest.mark.filterwarnings("ignore::harsanyi.HarsanyiWarning")
NARROW, WIDE = random_rules(12, 7, seed=3, size=2), random_rules(40, 24, seed=4, size=2)


def game_of(rules, scales=1.0):
    return hs.Game(lambda masks: scales * rules_value(rules, masks), names(rules[0].shape[1]))


def padded(rules, n):
    """The rules among n variables, and their game, which knows that the others are null."""
    used = rules[0].shape[1]
    wide = (*(np.pad(side, ((0, 0), (0, n - used))) for side in rules[:2]), rules[2])
    return wide, game_of(wide).replace(null=tuple(range(used, n)))


DRAWS = np.array([[0.5], [1.0], [1.5]])
KINDS = {  # name: (the rules behind it, how it is made)
    "dense": (NARROW, lambda: hs.explain(game_of(NARROW))),
    "dense with draws": (NARROW, lambda: hs.explain(game_of(NARROW, DRAWS))),
    "dense with null variables": (padded(NARROW, 10)[0], lambda: hs.explain(padded(NARROW, 10)[1])),
    "sparse": (NARROW, lambda: rules_result(*NARROW)),
    "narrow and unlisted": (NARROW, lambda: rules_result(*NARROW, listed=False)),
    "wide with null variables": (padded(NARROW, 70)[0], lambda: hs.explain(padded(NARROW, 70)[1])),
    "wide": (WIDE, lambda: rules_result(*WIDE)),
    "wide and unlisted": (WIDE, lambda: rules_result(*WIDE, listed=False)),
    "estimate": (WIDE, lambda: hs.explain(game_of(WIDE), budget=160)),
    "estimate with draws": (WIDE, lambda: hs.explain(game_of(WIDE, DRAWS), budget=160)),
    "estimate with null variables": (
        padded(WIDE, 30)[0],
        lambda: hs.explain(padded(WIDE, 30)[1], budget=160),
    ),
    "summary with ORs": (NARROW, lambda: hs.summarize(made("dense"), size=7, gates="and-or")),
    "wide summary with ORs": (WIDE, lambda: hs.summarize(made("wide"), size=14, gates="and-or")),
    "summary of an estimate": (WIDE, lambda: hs.summarize(made("estimate with draws"), size=14)),
    "pruned": (NARROW, lambda: hs.summarize(made("dense"), size=9, method="prune")),
    "split": (NARROW, lambda: hs.metrics.and_or_split(made("dense"))),
}


@functools.cache
def made(kind):
    return KINDS[kind][1]()


@pytest.fixture(params=KINDS)
def case(request):
    """A result, and the exact result of the same game."""
    return made(request.param), rules_result(*KINDS[request.param][0])


def refused(is_refused, message):
    return pytest.raises(ValueError, match=message) if is_refused else nullcontext()


@pytest.mark.parametrize(
    "options", [{}, {"gates": "and-or"}, {"max_order": 1}, {"method": "prune"}]
)
def test_summaries(case, options):
    result, truth = case
    n, is_pruned = len(result.names), "method" in options
    with refused(result.kind == "pruned" or (result.is_summary and is_pruned), "already"):
        summary = hs.summarize(result, size=4, **options)
        masks = np.random.default_rng(0).random((4000, n)) < 0.5
        r2 = 1 - np.mean((summary(masks) - truth(masks)) ** 2) / truth(masks).var()
        assert summary.r2 == approx(r2, abs=0.06, rel=0.06)
        assert summary.fidelity.curve[-1] == summary.r2
        assert 1 < len(summary) <= 4 and summary.draws == result.draws
        assert is_pruned or summary(np.ones(n)) == approx(truth.prediction)
        assert list(hs.shapley_values(summary)) == approx(list(hs.shapley_values(result)))
        frame = summary.to_frame()
        assert ("confidence" in frame) == result.fidelity.estimated
        assert not {result.names[j] for j in result.subject.null} & set().union(*frame.concept)


def test_shapley_values_and_indices(case):
    result, truth = case
    expected = hs.shapley_values(truth).to_numpy()
    error = np.linalg.norm(hs.shapley_values(result) - expected) / np.linalg.norm(expected)
    assert error < (0.25 if result.fidelity.estimated else 1e-9)
    index, true_index = (hs.interaction_index(c, "k-SII", order=2) for c in (result, truth))
    effects = result(np.ones(len(result.names))) - result[()] - result.remainder
    assert sum(index.values()) == approx(effects)
    if result.exact:
        assert [index[key] for key in true_index] == approx(list(true_index.values()), abs=1e-9)


def test_orders(case):
    result, truth = case
    with refused(result.fidelity.estimated, "needs a complete table"):
        strength, expected = (hs.by_order(c).strength.loc[:2] for c in (result, truth))
        assert list(strength) == approx(list(expected))


def test_measures(case):
    result, truth = case
    metrics, n = hs.metrics, len(result.names)
    assert (metrics.unfaithfulness(result) > 1e-12) == (result.r2 < 1 - 1e-12)
    assert len(metrics.rounding_floor(result)) == n
    corners = np.array([np.isin(range(n), kept) for kept in ([0, 1, 2], [0, 2], [1, 2], [2])])
    benefit = metrics.marginal_benefit(result, [0, 1], context=[2])
    assert result.remainder or benefit == approx(result(corners) @ [1, -1, -1, 1])
    with refused(result.kind in ("fitted", "estimated"), "always 1"):
        assert (metrics.explained_ratio(result) == approx(1)) == result.exact
    with refused(not result.terms.lists_all, "Compare their summaries"):
        similarity = metrics.jaccard(result, truth)
        assert similarity == approx(1) if result.exact else 0 < similarity <= 1
    with refused(n > 14 or not result.exact, "at most 14 variables|needs all the true"):
        assert metrics.and_or_split(result).r2 > 0.99

"""The seven axioms and four connections of the CVPR paper, on random games."""

from itertools import permutations
from math import comb, factorial

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from planted import all_masks, dividend, index, planted_game, subsets, table_game, tables
from pytest import approx

import harsanyi as hs
from harsanyi._core import lattice


def explain(values):
    return hs.explain(table_game(values))


def everyone(values):
    return range(len(values).bit_length() - 1)


def derivative(values, members, context):
    signs = {part: (-1) ** (len(members) - len(part)) for part in subsets(members)}
    return sum(sign * values[index(part + context)] for part, sign in signs.items())


@given(tables())
def test_dividends_match_their_definition(values):
    concepts = explain(values)
    for members in subsets(everyone(values)):
        assert concepts[members] == approx(dividend(values, members))


@given(tables())
def test_concepts_rebuild_every_mask(values):
    assert explain(values)(all_masks(len(everyone(values)))) == approx(values)


@given(tables())
def test_transposed_transforms_are_adjoint(values):
    other = np.cos(np.arange(len(values)))
    for forward, back in [
        (lattice.moebius, lattice.moebius_transposed),
        (lattice.subset_sums, lattice.superset_sums),
    ]:
        assert forward(values.copy()) @ other == approx(values @ back(other.copy()))


@given(tables())
def test_efficiency(values):
    concepts = explain(values)
    assert concepts[()] + sum(effect for _, effect in concepts) == approx(values[-1])


@given(tables())
def test_linearity(values):
    other = np.sin(np.arange(len(values)))
    first, second = explain(values), explain(other)
    for concept, effect in explain(values + other):
        assert effect == approx(first[concept] + second[concept])


@given(tables())
def test_nullity(values):
    dummy = len(everyone(values))
    concepts = explain(np.concatenate([values, values + 2.5]))
    for members in subsets(range(dummy)):
        assert concepts[*members, dummy] == approx(0 if members else 2.5, abs=1e-12)


@given(tables(low=2))
def test_symmetry(values):
    values = values.copy()
    values[1::4] = values[2::4]
    concepts = explain(values)
    for members in subsets(everyone(values)[2:]):
        assert concepts[0, *members] == approx(concepts[1, *members])


@given(tables(), st.randoms())
def test_anonymity(values, random):
    moved = random.sample(everyone(values), len(everyone(values)))
    shuffled = np.empty_like(values)
    for members in subsets(everyone(values)):
        shuffled[index(moved[i] for i in members)] = values[index(members)]
    before, after = explain(values), explain(shuffled)
    for members in subsets(everyone(values)):
        assert before[members] == approx(after[[moved[i] for i in members]])


@given(tables(low=2))
def test_recursion(values):
    last = everyone(values)[-1]
    concepts, with_last = explain(values), explain(values[len(values) // 2 :])
    for members in subsets(range(last)):
        assert concepts[*members, last] == approx(with_last[members] - concepts[members])


@given(st.sets(st.integers(0, 5), min_size=1), st.floats(-9, 9))
def test_interaction_distribution(members, effect):
    concepts = hs.explain(planted_game({tuple(members): effect}, 6))
    for other in subsets(range(6)):
        assert concepts[other] == (effect if set(other) == members else 0)


@given(tables(high=5))
def test_shapley_value_is_the_mean_over_orderings(values):
    players = everyone(values)
    expected = np.zeros(len(players))
    for order in permutations(players):
        for k, player in enumerate(order):
            expected[player] += derivative(values, (player,), order[:k]) / factorial(len(players))
    assert hs.shapley_values(explain(values)).to_numpy() == approx(expected)


@given(tables(low=2, high=5))
def test_marginal_benefit(values):
    concepts = explain(values)
    listed = hs.summarize(concepts, size=len(concepts), method="prune")
    for context in subsets(everyone(values)[2:]):
        for result in (concepts, listed):
            found = hs.metrics.marginal_benefit(result, (0, "x1"), context=context)
            assert found == approx(derivative(values, (0, 1), context))


@given(tables(low=2))
def test_shapley_interaction_index(values):
    n = len(everyone(values))
    expected = sum(
        derivative(values, (0, 1), s) / ((n - 1) * comb(n - 2, len(s)))
        for s in subsets(range(2, n))
    )
    assert hs.interaction_index(explain(values), "SII", order=2)["x1", "x0"] == approx(expected)


@given(tables(low=3))
def test_shapley_taylor_index(values):
    n = len(everyone(values))
    expected = sum(
        2 / n * derivative(values, (0, 1), s) / comb(n - 1, len(s)) for s in subsets(range(2, n))
    )
    found = hs.interaction_index(explain(values), "STII", order=2)
    assert found["x0", "x1"] == approx(expected)
    assert found["x0"] == approx(values[1] - values[0])
    assert found["x0", "x1", "x2"] == 0

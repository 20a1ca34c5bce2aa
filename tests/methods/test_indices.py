import numpy as np
import pytest
from planted import planted_game, subsets, table_game

import harsanyi as hs


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("index", ["SII", "k-SII", "STII", "FSII", "BII"])
def test_indices_match_shapiq(index, order):
    shapiq = pytest.importorskip("shapiq")
    game = table_game(np.random.default_rng(order).normal(size=64))
    oracle = shapiq.ExactComputer(n_players=6, game=game)(index, order)
    concepts = hs.explain(game)
    for result in (concepts, hs.summarize(concepts, size=63, method="prune")):
        found = hs.interaction_index(result, index, order=order)
        for members in subsets(range(6)):
            if 1 <= len(members) <= order:
                assert found[members] == pytest.approx(oracle[members], abs=1e-5)


def test_indices_of_a_summary_are_sparse():
    summary = hs.summarize(hs.explain(planted_game({(0, 1, 2): 3.0, (4,): 1.0}, 6)), size=5)
    found = hs.interaction_index(summary, "STII", order=2)
    assert dict(found) == {("x4",): 1, ("x0", "x1"): 1, ("x0", "x2"): 1, ("x1", "x2"): 1}
    assert found["x3", "x5"] == 0
    assert list(hs.shapley_values(summary)) == [1, 1, 1, 0, 1, 0]


@pytest.mark.parametrize("n", [6, 16])
def test_a_summary_gives_the_shapley_values_of_all_concepts(n):
    concepts = hs.explain(planted_game({(0,): 9.0, (1, 2): 5.0, (3, 4, 5): 0.3}, n))
    summary = hs.summarize(concepts, size=2, gates="and-or")
    assert list(hs.shapley_values(summary))[:6] == pytest.approx([9, 2.5, 2.5, 0.1, 0.1, 0.1])
    with pytest.warns(hs.HarsanyiWarning, match="not the model's"):
        hs.interaction_index(summary, "SII", order=2)


def test_a_summary_that_lacks_them_warns():
    """As a row of a run in format 1 does."""
    summary = hs.summarize(hs.explain(planted_game({(0,): 9.0, (1, 2): 0.3}, 3)), size=1)
    summary = summary.with_origin(shapley=None, table=None)
    with pytest.warns(hs.HarsanyiWarning, match="not the model's"):
        hs.shapley_values(summary)


def test_jaccard():
    first = hs.explain(planted_game({(): 9.0, (0,): 1.0, (0, 1): -2.0}, 3))
    second = hs.explain(planted_game({(0,): 3.0, (2,): 1.0, (0, 1): 2.0}, 3))
    for a in (first, hs.summarize(first, size=3)):
        for b in (second, hs.summarize(second, size=3)):
            assert hs.metrics.jaccard(a, b) == pytest.approx(3 / 6)
    with pytest.raises(ValueError, match="same variables"):
        hs.metrics.jaccard(first, hs.explain(planted_game({(0,): 1.0}, 2)))

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import all_masks, index, planted_game, r2, smooth_table, subsets, table_game, tables
from pytest import approx

import harsanyi as hs


def explain(values):
    return hs.explain(table_game(values))


def indicators(n, sets):
    return np.column_stack([all_masks(n)[:, list(s)].all(axis=1) for s in sets]).astype(float)


def pinned_fit(values, n, sets):
    """Least squares with both ends pinned by a heavy weight."""
    design, weights = indicators(n, sets), np.ones(2**n)
    weights[-1] = 1e6
    effects = np.linalg.lstsq(design * weights[:, None], (values - values[0]) * weights)[0]
    return effects, 1 - np.mean((design @ effects + values[0] - values) ** 2) / values.var()


@given(tables(high=7), st.integers(1, 30), st.sampled_from(["fit", "prune"]))
def test_reported_faithfulness_is_the_true_one(values, size, method):
    summary = hs.summarize(explain(values), size=size, method=method)
    assert len(summary) == min(size, len(values) - 1)
    assert summary.r2 == approx(r2(summary, values), abs=1e-8)
    assert hs.metrics.unfaithfulness(summary) == approx((1 - summary.r2) * values.var())
    assert not summary.exact


@given(tables(low=3, high=7), st.integers(1, 12))
def test_fit_is_least_squares_through_both_ends(values, size):
    concepts = explain(values)
    summary, n = hs.summarize(concepts, size=size), len(concepts.names)
    assert summary(all_masks(n)[[0, -1]]) == approx(values[[0, -1]], abs=1e-12)
    frame = summary.to_frame()
    sets = [[int(name[1:]) for name in concept] for concept in frame.concept]
    assert frame.effect.to_numpy() == approx(pinned_fit(values, n, sets)[0], abs=1e-6)
    assert list(frame.dividend) == [concepts[concept] for concept in frame.concept]


@pytest.mark.parametrize("seed", range(4))
def test_fit_finds_the_best_three(seed):
    values = smooth_table(4, seed)
    choices = combinations(list(subsets(range(4)))[1:], 3)
    best = max(pinned_fit(values, 4, sets)[1] for sets in choices)
    assert hs.summarize(explain(values), size=3).r2 == approx(best, abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_prune_is_the_papers_greedy_removal(seed):
    values = smooth_table(6, seed)
    concepts = explain(values)
    kept = sorted(list(subsets(range(6)))[1:], key=lambda s: abs(concepts[s]))

    def error(sets):
        return np.sum((indicators(6, sets) @ [concepts[s] for s in sets] + values[0] - values) ** 2)

    while len(kept) > 8:
        kept.remove(min(kept[:20], key=lambda s: error([t for t in kept if t != s])))
    pruned = hs.summarize(concepts, size=8, method="prune")
    assert dict(iter(pruned)) == {tuple(f"x{i}" for i in s): concepts[s] for s in kept}
    total = sum(abs(concepts[s]) for s in kept)
    missed = abs(values[-1] - values[0] - sum(concepts[s] for s in kept))
    assert hs.metrics.explained_ratio(pruned) == approx(total / (total + missed))


@pytest.mark.parametrize("method", ["fit", "prune"])
def test_planted_concepts_come_back_alone(method):
    effects = {(0,): 1.1, (1, 2): -2.3, (3, 4, 5): 0.7, tuple(range(2, 13)): 0.01}
    summary = hs.summarize(hs.explain(planted_game(effects, 14)), size=20, method=method)
    assert len(summary) == 4
    assert [summary[s] for s in effects] == approx(list(effects.values()))


@pytest.mark.parametrize("method", ["fit", "prune"])
def test_a_wanted_r2_takes_few_concepts(method):
    values = smooth_table(13, 1)
    concepts = explain(values)
    summary = hs.summarize(concepts, r2=0.8, method=method)
    assert r2(summary, values) == approx(summary.r2)
    assert summary.r2 >= 0.8 > hs.summarize(concepts, size=len(summary) - 2, method=method).r2


def test_an_r2_out_of_reach_is_said():
    with pytest.warns(UserWarning, match="out of reach"):
        summary = hs.summarize(explain(np.random.default_rng(0).normal(size=1024)))
    assert len(summary) == 50
    assert "out of reach" in str(summary)


def test_a_poor_summary_of_many_words_suggests_sentences():
    words = [f"w{i}" for i in range(13)]
    noise = np.random.default_rng(0).normal(size=2**13)

    def model(texts):
        return [noise[index(i for i in range(13) if words[i] in text.split())] for text in texts]

    concepts = hs.explain(hs.text(model, " ".join(words), baseline="_"), budget=2**13)
    with pytest.warns(hs.HarsanyiWarning, match='13 words .* variables="sentences"'):
        hs.summarize(concepts)


def test_pruning_that_can_keep_nothing_says_how_little_that_explains():
    concepts = hs.explain(planted_game({(0, 1): 1.0}, 3))
    pruned = hs.summarize(concepts, size=2, method="prune", max_order=1)
    assert (len(pruned), pruned.r2) == (0, approx(r2(pruned, concepts(all_masks(3)))))


def test_a_fit_can_be_shortened():
    values = smooth_table(8, 2)
    short = hs.summarize(hs.summarize(explain(values), size=20), size=5)
    assert short.r2 == approx(r2(short, values))
    assert short(np.ones(8)) == approx(values[-1])


def test_summaries_keep_draws():
    values = smooth_table(6, 3, draws=9)
    frame = hs.summarize(explain(values), size=6).to_frame()
    sets = [[int(name[1:]) for name in concept] for concept in frame.concept]
    effects = np.array([pinned_fit(draw, 6, sets)[0] for draw in values])
    assert frame.effect.to_numpy() == approx(effects.mean(axis=0), abs=1e-6)
    assert frame.sd.to_numpy() == approx(effects.std(axis=0, ddof=1), abs=1e-6)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e6)])
def test_the_unit_does_not_matter(scale, shift):
    values = smooth_table(8, 4)
    plain, other = (hs.summarize(explain(v), size=9) for v in (values, values * scale + shift))
    assert [index(map(plain.names.index, c)) for c, _ in plain] == [
        index(map(other.names.index, c)) for c, _ in other
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"size": 0}, "at least 1"), ({"r2": 95}, "0.95"), ({"method": "top"}, "'fit', 'prune'")],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        hs.summarize(explain(smooth_table(3, 0)), **options)


def test_a_fit_has_no_explained_ratio():
    with pytest.raises(ValueError, match="always 1"):
        hs.metrics.explained_ratio(hs.summarize(explain(smooth_table(5, 0))))

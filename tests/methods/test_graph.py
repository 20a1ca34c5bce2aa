from dataclasses import replace
from itertools import combinations, pairwise
from math import log

import numpy as np
import pytest
from gated import gated_summary, gated_value, wide_result
from hypothesis import given
from hypothesis import strategies as st
from planted import all_masks, planted_game, smooth_table, table_game

import harsanyi as hs

NESTED = {(0, 1, 2, 3, 4): 1.0, (0, 1, 2, 3, 5): -1.0, (0, 1, 6): 2.0, (0, 1, 7): 1.5}


def graph_of(effects, n, labels=None):
    concepts = hs.explain(planted_game(effects, n, labels))
    return hs.and_or_graph(hs.summarize(concepts, size=len(effects), method="prune"))


def description_length(children, effects):
    """The paper's formula, term by term, with the effects scaled to a total of 50."""
    weights = 50 * np.abs(effects) / np.abs(effects).sum()
    counts = {
        node: sum(w for w, own in zip(weights, children, strict=True) if node in own)
        for node in set().union(*children)
    }
    p = {node: count / sum(counts.values()) for node, count in counts.items()}
    entropy = -sum(share * log(share) for share in p.values())
    codes = sum(w * log(p[node]) for w, own in zip(weights, children, strict=True) for node in own)
    return (10 * entropy - codes) / 50


@given(
    st.dictionaries(
        st.frozensets(st.integers(0, 7), min_size=1).map(tuple),
        st.integers(-40, 40).filter(bool).map(lambda k: k / 8),
        min_size=1,
        max_size=25,
    )
)
def test_the_graph_is_lossless_and_never_longer(effects):
    graph = graph_of(effects, 8)
    assert graph(all_masks(8)) == pytest.approx(planted_game(effects, 8)(all_masks(8)))
    assert graph.description_length <= description_length(effects, [*effects.values()]) + 1e-9


def test_coalitions_nest():
    graph = graph_of(NESTED, 8)
    assert sorted(graph.coalitions) == [("x0", "x1"), ("x0", "x1", "x2", "x3")]
    assert (graph.n_nodes, graph.n_edges) == (8 + 2 + 4 + 1, 2 + 3 + 4 * 2 + 4)
    children = [{"big", 4}, {"big", 5}, {"small", 6}, {"small", 7}]
    assert graph.description_length == pytest.approx(description_length(children, [1, 1, 2, 1.5]))


def test_the_unit_changes_nothing():
    values = smooth_table(8, 1)
    summaries = [hs.summarize(hs.explain(table_game(values * k)), size=40) for k in (1, 2**20)]
    plain, scaled = map(hs.and_or_graph, summaries)
    assert plain.coalitions == scaled.coalitions != ()
    assert plain.places == scaled.places


def test_the_layout_untangles_a_chain():
    chain = [5, 0, 7, 2, 4, 1, 6, 3]
    graph = graph_of({pair: 1.0 + pair[0] for pair in pairwise(chain)}, 8)
    y = {node: place[1] for node, place in graph.places.items()}
    edges = [(child, node) for node, own in enumerate(graph.children) for child in own]
    assert not any((y[a] - y[c]) * (y[b] - y[d]) < 0 for (a, b), (c, d) in combinations(edges, 2))


def test_dot_has_every_edge_and_quotes_names(tmp_path):
    graph = graph_of(NESTED, 8, ['say "hi"\\', *"bcdefgh"])
    dot = graph.to_dot(tmp_path / "graph.dot")
    assert dot.count("->") == graph.n_edges
    assert r'label="say \"hi\"\\"' in dot
    assert (tmp_path / "graph.dot").read_text() == dot


def test_a_large_table_is_summarized_first(caplog):
    concepts = hs.explain(table_game(smooth_table(10, 0)))
    assert hs.and_or_graph(concepts).summary == hs.summarize(concepts)
    assert "Too many concepts" in caplog.text


def test_rounding_makes_no_nodes():
    values = (all_masks(8) @ np.linspace(1, 2, 8) + 0.1).astype(np.float32)
    assert hs.and_or_graph(hs.explain(table_game(values))).n_edges == 2 * 8


@given(
    st.dictionaries(
        st.frozensets(st.integers(0, 5), min_size=1).map(lambda s: tuple(sorted(s)))
        | st.frozensets(st.integers(0, 5), min_size=2).map(lambda s: hs.AnyOf(*s)),
        st.integers(-40, 40).filter(bool).map(lambda k: k / 8),
        min_size=1,
        max_size=25,
    )
)
def test_a_graph_of_both_gates_is_lossless(effects):
    graph = hs.and_or_graph(gated_summary(effects, 6))
    assert graph(all_masks(6)) == pytest.approx(gated_value(effects, all_masks(6)))


def test_each_gate_shares_its_own_coalitions():
    effects = {hs.AnyOf(0, 1, 2, last): 1.0 for last in (3, 4, 5)}
    effects |= {(0, 1, 2, last): 1.0 for last in (3, 4, 5)}
    graph = hs.and_or_graph(gated_summary(effects, 6))
    assert set(graph.coalitions) == {hs.AnyOf("x0", "x1", "x2"), ("x0", "x1", "x2")}
    dot = graph.to_dot()
    assert dot.count('label="OR') == dot.count("diamond") == dot.count('label="AND') == 4
    assert dot.count("dashed") == graph._repr_svg_().count("stroke-dasharray") == 3 + 3 * 2


def test_a_drawing_bundles_the_many_variables_of_one_concept():
    graph = hs.and_or_graph(gated_summary({tuple(range(500)): 1.0, (3, 7): 2.0}, 500))
    drawing = graph._repr_svg_()
    assert "498 other variables" in drawing and len(drawing) < 10_000
    assert graph(np.arange(500) != 250) == 2


def test_a_forest_is_drawn_from_its_whole_function_and_not_its_listed_orders():
    low = {(0,): 4.0, (1, 2): -5.0}
    effects = low | {(3, 4, 5): 6.0}
    listed, whole = (wide_result(each, 40) for each in (low, effects))
    forest = replace(whole, terms=replace(listed.terms, whole=whole.terms.cubes))
    masks = np.random.default_rng(0).random((50, 40)) < 0.7
    assert hs.and_or_graph(forest)(masks) == pytest.approx(gated_value(effects, masks))

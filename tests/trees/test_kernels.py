"""The compiled routes through random trees, against the trees' own predictions on all masks."""

from itertools import combinations
from math import factorial

import numpy as np
import pytest
from planted import all_masks
from pytest import approx

from harsanyi._core import cubes, lattice
from harsanyi._core.checks import LimitError
from harsanyi._trees import background as backgrounds
from harsanyi._trees.explainer import TreeExplainer
from harsanyi._trees.flat import flatten, used_features
from harsanyi._trees.forest import Forest, Tree
from harsanyi._trees.row import row_cubes


def random_tree(rng, features, splits, thin=False):
    """Feature 0 holds categories. A thin tree grows at its newest leaves, and so has long paths."""
    count = 2 * splits + 1
    left, leaves = np.full(count, -1), [0]
    for child in range(1, count, 2):
        node = leaves.pop(-1 - rng.integers(min(2, len(leaves)) if thin else len(leaves)))
        left[node], leaves = child, [*leaves, child, child + 1]
    feature = rng.integers(features, size=count)
    coded = np.flatnonzero((feature == 0) & (left >= 0)).tolist()
    return Tree(
        left=left,
        right=np.where(left < 0, -1, left + 1),
        feature=feature,
        threshold=rng.integers(4, size=count).astype(float),
        missing_left=rng.random(count) < 0.5,
        values=rng.normal(size=(count, 1)),  # those of inner nodes must not count
        categories={node: rng.choice(4, 2, replace=False) for node in coded},
    )


def random_rows(rng, count, features):
    rows = rng.integers(5, size=(count, features)).astype(float)
    return np.where(rng.random(rows.shape) < 0.1, np.nan, rows)


def explainer_of(trees, owner, rows, weights, counted):
    flat = flatten(trees, np.ones(1), 0.5, np.arange(len(owner)), owner, owner.max() + 1)
    if counted:
        blocks = [(rows[:7], weights[:7]), (rows[7:], weights[7:])]
        return TreeExplainer(backgrounds.counted_background(flat, blocks))
    return TreeExplainer(backgrounds.listed_background(flat, rows, weights))


def masked_scores(trees, owner, row, rows, weights, masks):
    inputs = np.where(masks[:, None, owner], row, rows).reshape(-1, len(owner))
    forest = Forest(tuple(trees), np.array([0.5]), "value", np.asarray, ())
    return forest.predict(inputs).reshape(len(masks), -1) @ weights


@pytest.mark.parametrize("counted", [True, False])
@pytest.mark.parametrize("planned_rows", [1, 8192])  # which chooses matching, or tables
@pytest.mark.parametrize("seed", range(3))
def test_every_figure_equals_brute_force(seed, planned_rows, counted):
    rng, n = np.random.default_rng(seed), 5
    owner = np.array([0, 1, 2, 3, 4, 1, 1])
    trees = [random_tree(rng, len(owner), splits) for splits in (0, 1, 12, 30)]
    rows, data = random_rows(rng, 70, len(owner)), random_rows(rng, 9, len(owner))
    weights, row_weights = rng.dirichlet(np.ones(70)), rng.random(9)
    explainer = explainer_of(trees, owner, rows, weights, counted)
    explainer = TreeExplainer.from_arrays(explainer.arrays())
    masks = all_masks(n)
    tables = np.array([masked_scores(trees, owner, row, rows, weights, masks) for row in data])
    dividends = lattice.moebius(tables.copy())

    chosen = explainer.interactions(data, row_weights, 9)
    found = explainer.values(data, row_weights, chosen, planned_rows)
    singles = 1 << np.arange(n)
    assert explainer.background.base == approx(tables[0, 0])
    assert found.prediction == approx(tables[:, -1])
    assert found.shapley == approx(dividends @ (masks / np.maximum(masks.sum(axis=1), 1)[:, None]))
    assert found.own == approx(dividends[:, singles])
    assert found.last_steps == approx(tables[:, -1:] - tables[:, 31 - singles])

    codes = chosen.sets[:, 0].astype(int)
    own, joint = dividends[:, codes].round(11), tables[:, codes] - tables[:, :1]
    terms = (own != 0, own > 0, np.abs(own), own, own**2, joint, joint**2)
    assert chosen.order is None and found.sums == approx(row_weights @ np.array(terms), abs=1e-9)
    assert np.delete(dividends, [0, *singles, *codes], axis=1) == approx(0)

    concepts = [lattice.to_positions(code)[::-1] for code in range(1, 32)]
    assert explainer.dividends(data, concepts) == approx(dividends[:, 1:])
    assert explainer.cubes(data[0]).values(masks) == approx(tables[0])


@pytest.mark.parametrize(("n", "splits"), [(12, 40), (20, 60), (150, 400)])
def test_long_paths_against_each_background_rows_cubes(n, splits):
    """Paths fill two planes of a table, or more than a table holds, or more than a word."""
    rng, owner = np.random.default_rng(n), np.arange(n)
    trees = [random_tree(rng, n, splits, thin=True) for _ in range(2)]
    for tree in trees:  # most rows turn towards the larger child, and so get far
        tree.threshold[:] = np.where(tree.left[tree.left] > tree.left[tree.right], 3, 0)
    common = rng.choice([1.0, 2.0], size=(24, n))
    rows, data = np.split(np.where(rng.random((24, n)) < 3 / n, random_rows(rng, 24, n), common), 2)
    weights = rng.dirichlet(np.ones(12))
    explainer = explainer_of(trees, owner, rows, weights, counted=False)
    assert explainer.forest.longest > {12: 8, 20: 16, 150: 64}[n]

    chosen = explainer.interactions(data, np.ones(12), 10**9)
    found = explainer.values(data, np.ones(12), chosen, 8192)
    masks = np.vstack([~np.eye(n, dtype=bool), rng.random((8, n)) < 0.7])
    for place in (0, 11):
        game = explainer.cubes(data[place])
        truth = masked_scores(trees, owner, data[place], rows, weights, masks)
        assert game.values(masks) == approx(truth)
        assert found.shapley[place] == approx(game.shapley_values())
        assert found.last_steps[place] == approx(found.prediction[place] - truth[:n])
    members = [np.flatnonzero(own) for own in cubes.unpack(chosen.sets[-40:], n)]
    games = [explainer.cubes(row) for row in data]
    sizes = [sum(abs(game.benefit(own)) for game in games) for own in members]
    assert found.sums[2, -40:] == approx(sizes, abs=1e-9)


def test_a_conjunction_of_many_variables_has_its_closed_form():
    n, nodes = 30, np.arange(61)
    is_inner = (nodes % 2 == 0) & (nodes < 60)
    left, values = np.where(is_inner, nodes + 1, -1), (nodes == 60)[:, None] * 1.0
    chain = Tree(left, left + is_inner, nodes // 2 % n, np.zeros(61), is_inner, values)
    rows = np.array([[0.0] * 10 + [1.0] * 20])
    explainer = explainer_of([chain], np.arange(n), rows, np.ones(1), counted=False)
    row = np.array([[1.0] * 25 + [0.0] * 5])
    found = explainer.values(row, np.ones(1), explainer.interactions(row, np.ones(1), 1), 1)
    stake = factorial(10) * factorial(5) / factorial(15)
    assert found.shapley[0] == approx([stake / 10] * 10 + [0] * 15 + [-stake / 5] * 5, abs=1e-15)


def test_no_digit_depends_on_the_threads_or_on_the_other_rows():
    rng, n = np.random.default_rng(0), 16
    trees = [random_tree(rng, n, 60) for _ in range(40)]
    rows, data, weights = random_rows(rng, 20, n), random_rows(rng, 1100, n), rng.random(1100)
    explainer = explainer_of(trees, np.arange(n), rows, np.full(20, 0.05), counted=False)

    def values(count, threads):
        chosen = explainer.interactions(data[:64], weights[:64], 1100, threads)
        return explainer.values(data[:count], weights[:count], chosen, 1100, threads)

    alone, shared, few = values(1100, 1), values(1100, 3), values(5, 1)
    assert all(map(np.array_equal, alone, shared))
    assert all(np.array_equal(part[:5], own) for part, own in zip(alone[:4], few, strict=False))


def test_the_search_finds_a_parity_of_weak_variables():
    """No pair of it has much of a dividend, and deep trees on other variables drown its leaves."""
    rng, n, nodes = np.random.default_rng(0), 40, np.arange(31)
    left = np.where(nodes < 15, 2 * nodes + 1, -1)
    feature = 36 + np.minimum(np.log2(nodes + 1).astype(int), 3)
    values = (-1.0) ** np.bitwise_count(nodes + 1)[:, None]
    parity = Tree(left, left + (left > 0), feature, np.ones(31), nodes < 0, values)
    trees = [parity, *(random_tree(rng, 36, 80) for _ in range(6))]
    rows, data = rng.integers(4, size=(2, 100, n)).astype(float)
    explainer = explainer_of(trees, np.arange(n), rows, np.full(100, 0.01), counted=False)
    chosen = explainer.interactions(data, np.ones(100), 10**6)
    sizes = explainer.values(data, np.ones(100), chosen, 100).sums[2]
    is_larger = cubes.sizes(chosen.sets) > 2
    strongest = cubes.unpack(chosen.sets[is_larger], n)[sizes[is_larger].argmax()]
    assert chosen.order == 2 and np.flatnonzero(strongest).tolist() == [36, 37, 38, 39]

    triples = list(combinations(range(n), 3))
    truth = np.sort(np.abs(explainer.dividends(data, triples)).sum(axis=0))
    assert np.sort(sizes[cubes.sizes(chosen.sets) == 3])[-10:] == approx(truth[-10:])


def test_nodes_that_no_row_can_reach_do_not_count():
    """Pruning made node 1 a leaf, and left its subtree, with a split on feature 2, in place."""
    left, values = np.array([1, -1, -1, 4, -1, -1]), np.array([[0.0, 1, 2, 0, 50, 70]]).T
    tree = Tree(
        left, left + (left > 0), np.array([1, 0, 0, 2, 0, 0]), np.zeros(6), left > 9, values
    )
    used = used_features([tree])
    flat = flatten([tree], np.ones(1), 0.0, used, np.array([1]), 3)
    assert used.tolist() == [1] and flat.predict(np.array([[-1.0], [1.0]])).tolist() == [1, 2]
    assert len(flat.value) == 3


def test_a_trees_entries_do_not_follow_the_order_of_the_rows():
    rng, owner = np.random.default_rng(0), np.arange(6)
    trees, rows = [random_tree(rng, 6, 20) for _ in range(3)], random_rows(rng, 32, 6)
    first, second = (
        explainer_of(trees, owner, own, np.full(32, 1 / 32), counted=False).arrays()
        for own in (rows, rng.permutation(rows))
    )
    assert all(np.array_equal(first[name], second[name]) for name in ("fails", "shares", "sizes"))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("children", lambda children: np.where(children == 2, 1, children)),
        ("children", lambda children: children[:-1]),
        ("variable", lambda variable: variable + 6),
        ("split", lambda split: split - 1),
        ("sizes", lambda sizes: sizes + 64),
        ("fails", lambda fails: fails[:-1]),
    ],
)
def test_damaged_arrays_never_reach_compiled_code(name, damage):
    rng = np.random.default_rng(0)
    trees, rows = [random_tree(rng, 6, 9)], random_rows(rng, 8, 6)
    arrays = explainer_of(trees, np.arange(6), rows, np.full(8, 1 / 8), counted=True).arrays()
    with pytest.raises(ValueError, match="trees"):
        TreeExplainer.from_arrays(arrays | {name: damage(arrays[name])})


def test_limits():
    rng = np.random.default_rng(0)
    rows = random_rows(rng, 20, 6)
    explainer = explainer_of([random_tree(rng, 6, 63)], np.arange(6), rows, np.ones(20) / 20, False)
    with pytest.raises(LimitError, match="at most 67,637,280 background rows"):
        backgrounds.check_size(explainer.forest, 10**8)
    with pytest.raises(LimitError, match="more than 2 distinct paths"):
        row_cubes(explainer.background, rows[0], most_words=4)

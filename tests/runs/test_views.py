"""Views of a run, against the closed form of a planted model."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import harsanyi as hs

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "a": RANDOM.normal(size=24),
        "b": RANDOM.normal(size=24),
        "target": np.tile([0.0, 1.0, -3.0], 8),  # a name that the views use as well
    }
)
PAIR, SINGLE = 2 * DATA["a"] * DATA["b"], DATA["target"]


def explained(folder, model, data=DATA, run=None, **options):
    def make_game(row):
        return hs.tabular(model, row, baseline=0.0, **options)

    return hs.explain_many(make_game, data, out=folder, n_jobs=1, **(run or {"r2": 1.0}))


def planted(X):
    return 2 * X["a"] * X["b"] + X["target"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return explained(tmp_path_factory.mktemp("first"), planted)


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return explained(tmp_path_factory.mktemp("second"), lambda X: X["a"] - 2 * X["target"])


@pytest.fixture(scope="module")
def by_class(tmp_path_factory):
    return explained(tmp_path_factory.mktemp("classes"), planted, output="logits")


def new_axes():
    return Figure().add_subplot()


def test_recurring_concepts(run):
    found = {row.concept: row for row in run.concepts().itertuples()}
    assert set(found) == {("a", "b"), ("target",)}
    pair, single = found["a", "b"], found[("target",)]
    assert (pair.rows, pair.share, pair.order, pair.target) == (24, 1.0, 2, None)
    assert (pair.strength, pair.effect) == pytest.approx((PAIR.abs().mean(), PAIR.mean()))
    assert pair.consistency == max((PAIR > 0).mean(), (PAIR < 0).mean())
    assert (single.rows, single.consistency) == (16, 0.5)
    assert (single.share, single.strength, single.effect) == pytest.approx((2 / 3, 4 / 3, -1))
    assert run.concepts(top=1)["strength"].tolist() == [max(pair.strength, single.strength)]
    top = max(pair.strength, single.strength) / (pair.strength + single.strength)
    assert run.coverage()["covered"].tolist() == pytest.approx([top, 1])


def test_opposite_effects_do_not_cancel(tmp_path):
    run = explained(tmp_path, lambda X: X[:, 0], np.array([[1.0], [-1.0]]))
    assert run.concepts()[["strength", "effect"]].to_numpy().tolist() == [[1, 0]]
    assert run.by_order()["strength"].tolist() == [1]


def test_effects_are_pooled_within_one_class(by_class):
    positive = planted(DATA) > 0
    for target, rows, sign in ((1, positive, 1), (0, ~positive, -1)):
        found = {row.concept: row for row in by_class.concepts(target=target).itertuples()}
        assert found["a", "b"].rows == rows.sum()
        assert found["a", "b"].effect == pytest.approx(sign * PAIR[rows].mean())
        assert by_class.coverage(target=target)["concepts"].tolist() == [1, 2]
    with pytest.raises(ValueError, match="target is 2, but this run has"):
        by_class.concepts(target=2)


def test_by_order_agrees_with_complete_tables_of_any_size_and_with_draws(tmp_path):
    def make_game(n):
        weights = np.random.default_rng(n).normal(size=(n, 5))
        return hs.Game(lambda masks: np.tanh(masks @ weights).T, [f"v{i}" for i in range(n)])

    sizes = [2, 4, 3, 4]
    found = hs.explain_many(make_game, sizes, out=tmp_path, n_jobs=1).by_order()
    truth = hs.by_order([hs.explain(make_game(n)) for n in sizes])
    assert found.pop("rows").tolist() == [4, 4, 3, 2]
    pd.testing.assert_frame_equal(found, truth)


def test_a_concept_against_its_values(run):
    pair = run.effects(["b", "a"])
    np.testing.assert_allclose(pair["effect"], PAIR)
    np.testing.assert_array_equal(pair[["a", "b"]], DATA[["a", "b"]])
    single = run.effects("target")
    assert single["kept"].tolist() == (SINGLE != 0).tolist()
    np.testing.assert_allclose(single["effect"], single["target (value)"], atol=1e-12)
    with pytest.raises(KeyError, match="no variable 'z'"):
        run.effects("z")


def test_the_worst_rows(run, tmp_path):
    assert set(run.worst(16).index) == set(DATA.index[SINGLE != 0])  # those need two concepts
    short = explained(tmp_path, planted, run={"size": 1})
    assert short.worst(3)["r2"].tolist() == sorted(summary.r2 for summary in short)[:3]


def test_two_models(run, other, by_class, tmp_path):
    found = {row.concept: row for row in run.compare(other).itertuples()}
    single = found[("target",)]
    assert (single.strength, single.strength_other) == pytest.approx((4 / 3, 8 / 3))
    assert single.agreement == 0
    assert (found["a", "b"].strength_other, found[("a",)].share) == (0, 0)
    truth = [hs.metrics.jaccard(first, second) for first, second in zip(run, other, strict=True)]
    np.testing.assert_allclose(run.similarity(other)["jaccard"], truth)
    assert (run.similarity(run)["jaccard"] > 1 - 1e-12).all()
    with pytest.raises(ValueError, match="different inputs"):
        run.compare(explained(tmp_path, planted, DATA[:2]))
    with pytest.raises(ValueError, match="must agree"):
        run.compare(by_class)


def test_rows_of_different_targets_are_not_compared(by_class, tmp_path, caplog):
    fixed = explained(tmp_path, planted, output="logits", target=1)
    assert by_class.similarity(fixed)["jaccard"].notna().tolist() == (planted(DATA) > 0).tolist()
    assert "differ in target" in caplog.text


def test_json_is_the_same_in_another_folder(run, tmp_path):
    assert run.to_json() == explained(tmp_path, planted).to_json()
    assert json.loads(run.to_json())["finished"] == 24


def test_plots_show_the_frames(run, other):
    bars = hs.plot.recurring(run, ax=new_axes()).containers
    lengths = np.sum([container.datavalues for container in bars], axis=0)
    np.testing.assert_allclose(lengths, run.concepts()["strength"])
    bars = hs.plot.recurring(run, other=other, ax=new_axes()).containers
    np.testing.assert_allclose(bars[1].datavalues, run.compare(other)["strength_other"])
    curve = hs.plot.coverage(run, ax=new_axes()).lines[0]
    np.testing.assert_allclose(curve.get_ydata(), run.coverage()["covered"])
    dots = hs.plot.dependence(run, ["a", "b"], ax=new_axes()).collections[0]
    drawn = np.column_stack([dots.get_offsets(), dots.get_array()])
    truth = np.column_stack([DATA["a"], PAIR, DATA["b"]])
    np.testing.assert_allclose(sorted(drawn.tolist()), sorted(truth.tolist()))


@pytest.mark.filterwarnings("ignore:.*rows failed")
@pytest.mark.parametrize(
    ("make_game", "phrase"),
    [
        (lambda n: hs.Game(lambda masks: np.ones(len(masks)), ["v"]), "No input moves"),
        (lambda n: hs.text(lambda texts: [t.count("a") for t in texts], "a b " * n), "is “a”."),
        (lambda n: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_pages_of_unusual_runs(tmp_path, make_game, phrase):
    run = hs.explain_many(make_game, [1, 2], out=tmp_path / "run", n_jobs=1)
    assert phrase in hs.report(run, tmp_path / "page.html").read_text(encoding="utf-8")
    assert json.loads(run.to_json())["rows"] == 2
    assert "of 2 rows" in str(run)

import json
import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from PIL import Image

import harsanyi as hs

ROWS = np.random.default_rng(0).normal(size=(12, 4))


def planted(X):
    return 2 * X[:, 0] * X[:, 1] - X[:, 2]


def game_of(row, model=planted, baseline=0.0):
    return hs.tabular(model, row, baseline=baseline)


class Counting:
    """A make_game that notes its rows, and fails on some."""

    def __init__(self, failing=(), error=None):
        self.rows, self.failing, self.error = [], failing, error or KeyError("no such key")

    def __call__(self, row):
        position = int(np.flatnonzero((row == ROWS).all(axis=1))[0])
        self.rows.append(position)
        if position in self.failing:
            raise self.error
        return game_of(row)


@pytest.fixture
def explain(tmp_path):
    def explain(make_game=game_of, inputs=ROWS, **options):
        options = {"out": tmp_path / "run", "n_jobs": 1, "r2": 1.0} | options
        return hs.explain_many(make_game, inputs, **options)

    return explain


def test_each_row_has_its_planted_concepts(explain):
    run = hs.load(explain().path)
    assert len(run) == run.finished == 12
    for row, summary in zip(ROWS, run, strict=True):
        truth = {("x0", "x1"): 2 * row[0] * row[1], ("x2",): -row[2]}
        assert dict(summary) == pytest.approx(truth)
    assert run[-1] == run[11] == run[10:][1] == pickle.loads(pickle.dumps(run))[11]
    with pytest.raises(IndexError, match="from 0 to 11"):
        run[12]


def test_a_run_keeps_summaries_unless_asked_for_all(explain, tmp_path):
    rows = np.random.default_rng(1).normal(size=(3, 13))

    def make_game(row):
        return game_of(row, lambda X: np.tanh(X.sum(axis=1) / 8))

    small = explain(make_game, rows, size=5)
    assert sum(path.stat().st_size for path in small.path.rglob("*.npz")) < 3 * 4000
    exact = hs.explain(make_game(rows[1]))
    pd.testing.assert_frame_equal(hs.by_order(small[1]), hs.by_order(exact))
    whole = explain(make_game, rows, size=5, keep="all", out=tmp_path / "all")
    assert whole[1] == exact
    pd.testing.assert_frame_equal(whole.concepts(), small.concepts())


def test_estimates_use_the_seed_of_their_row(explain):
    rows = np.random.default_rng(2).normal(size=(2, 24))
    run = explain(game_of, rows, budget=120, seed=5, r2=0.9)
    alone = hs.summarize(hs.explain(game_of(rows[1]), budget=120, seed=6), r2=0.9)
    assert dict(run[1]) == pytest.approx(dict(alone))
    assert "estimated" in str(run)
    with pytest.raises(ValueError, match="needs complete tables"):
        run.by_order()


def test_a_rerun_does_only_what_is_missing(explain, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        explain(Counting([7], KeyboardInterrupt()))
    partial = hs.load(tmp_path / "run")
    assert 0 < partial.finished <= 7
    with pytest.raises(LookupError, match="not explained yet"):
        partial[11]
    again, written = Counting(), list(partial.path.glob("shards/*"))
    run = explain(again)
    assert again.rows == list(range(12))  # the stored rows are checked, and the rest explained
    assert all(path.exists() for path in written)
    assert run.finished == 12


def test_a_failing_row_is_recorded_and_tried_again(explain):
    with pytest.warns(UserWarning, match="2 of 12 rows failed, first row 3: KeyError"):
        run = hs.load(explain(Counting([3, 8])).path)
    assert run.failures == dict.fromkeys([3, 8], "KeyError: 'no such key'")
    with pytest.raises(KeyError, match=r"Row 3 failed with.*no such key"):
        run[3]
    assert [row for row, _ in run.items()] == run.to_frame().index.tolist()
    assert run.finished == 10
    assert not explain().failures


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        (json.JSONDecodeError("bad", "", 0), ValueError),
        (UnicodeDecodeError("utf-8", b"", 0, 1, "bad"), ValueError),
        (IndexError("bad"), IndexError),
        (SystemExit("bad"), RuntimeError),
    ],
)
def test_iteration_raises_the_cause_as_its_nearest_builtin(explain, error, raised):
    with pytest.warns(UserWarning, match="1 of 2"):
        run = explain(Counting([1], error), ROWS[:2])
    with pytest.raises(raised, match=f"{type(error).__name__}.*bad"):
        list(run)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"inputs": ROWS[::-1]}, "different data"),
        ({"inputs": ROWS[:5]}, "12 rows, not 5"),
        ({"seed": 1}, "its seed is 0"),
        ({"size": 1}, "its size is None"),
        ({"make_game": lambda row: game_of(row, lambda X: planted(X) * 1.001)}, "different model"),
        ({"make_game": lambda row: game_of(row, baseline=0.1)}, "different model, baseline"),
        ({"make_game": lambda row: game_of(row[:3])}, "variables were"),
    ],
)
def test_another_run_is_refused_and_changes_nothing(explain, change, message):
    folder = explain().path
    before = {path: path.read_bytes() for path in folder.rglob("[!.]*.*")}
    with pytest.raises(ValueError, match=message):
        explain(**change)
    assert before == {path: path.read_bytes() for path in folder.rglob("[!.]*.*")}


def test_rounding_and_sampling_are_not_another_model(explain, tmp_path):
    explain()
    assert explain(lambda row: game_of(row, lambda X: planted(X) * (1 + 1e-7))).finished == 12
    noise = np.random.default_rng(0)

    def noisy(row):
        return game_of(row, lambda X: planted(X) + noise.normal(0, 0.01, len(X)))

    with pytest.warns(UserWarning, match="different answers") as caught:
        explain(noisy, out=tmp_path / "noisy", r2=0.5)
    assert len(caught) == 1
    assert explain(noisy, out=tmp_path / "noisy", r2=0.5).finished == 12


def test_a_run_without_one_result_binds_nothing(explain):
    with pytest.warns(UserWarning, match="must return a game"):
        run = explain(lambda row: None)
    assert "0 of 12 rows explained, 12 failed" in str(run)
    assert explain(inputs=ROWS[:3], seed=4).finished == 3


def word_game(text):
    return hs.text(lambda texts: [float("not good" in t) for t in texts], text)


def picture_game(picture):
    return hs.image(lambda batch: np.asarray(batch).reshape(len(batch), -1)[:, 0], picture, grid=2)


FRAME = pd.DataFrame({"n": [1, 2, 3], "kind": pd.Categorical(["a", "b", "b"])}, index=[9, 9, 4])
INPUTS = {
    "frame": (
        lambda row: hs.tabular(lambda X: X["n"] * (X["kind"] == "a"), row, background=FRAME),
        FRAME,
        FRAME.assign(kind=["a", "b", "a"]),
    ),
    "sparse": (
        lambda row: game_of(row.toarray()),
        scipy.sparse.coo_matrix(ROWS[:3]),
        scipy.sparse.coo_matrix(ROWS[1:4]),
    ),
    "texts": (word_game, ["not good", "it is not good"], ["not goo", "dit is not good"]),
    "series": (word_game, pd.Series(["not good", "good"], index=[1, 0]), ["good", "not good"]),
    "images": (
        picture_game,
        [Image.linear_gradient("L").resize((8, 8))],
        [Image.radial_gradient("L").resize((8, 8))],
    ),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_kinds_of_input(explain, kind):
    make_game, inputs, others = INPUTS[kind]
    first = getattr(inputs, "iloc", inputs)[0] if kind != "sparse" else inputs.tocsr()[[0]]
    run = explain(make_game, inputs)
    alone = hs.summarize(hs.explain(make_game(first)), r2=1.0)
    assert len(alone)
    assert run[0].to_json() == alone.to_json()
    assert explain(make_game, pickle.loads(pickle.dumps(inputs))).finished == len(run)
    with pytest.raises(ValueError, match="different data"):
        explain(make_game, others)


def test_a_path_counts_by_its_content(explain, tmp_path):
    (path := tmp_path / "text.txt").write_text("not good")
    explain(lambda file: word_game(file.read_text()), [path])
    path.write_text("good")
    with pytest.raises(ValueError, match="different data"):
        explain(lambda file: word_game(file.read_text()), [path])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": "data.csv"}, "read_table"),
        ({"inputs": []}, "empty"),
        ({"make_game": game_of(ROWS[0])}, "must be a function"),
        ({"r2": 95}, "at most 1"),
        ({"n_jobs": 0}, "at least 1"),
        ({"keep": "table"}, "one of"),
    ],
)
def test_bad_arguments_write_nothing(explain, tmp_path, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        explain(**options)
    assert not (tmp_path / "run").exists()


def test_a_folder_of_other_files_is_left_alone(explain, tmp_path):
    (tmp_path / "thesis.tex").write_text("precious")
    with pytest.raises(ValueError, match=r"thesis.tex"):
        explain(out=tmp_path)
    with pytest.raises(ValueError, match="holds no run"):
        hs.load(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_the_callers_threads_and_warning_filters_come_back(explain, request):
    import torch
    from threadpoolctl import threadpool_info, threadpool_limits

    # Torch hands its restored count on to MKL, where threadpool_limits cannot take it back.
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))

    def threads():
        return {pool["num_threads"] for pool in threadpool_info()}

    seen, filters = set(), list(warnings.filters)
    with threadpool_limits(2):
        before = threads()
        explain(lambda row: seen.update(threads()) or game_of(row), ROWS[:2])
        assert threads() == before
    assert seen == {1}
    assert warnings.filters == filters

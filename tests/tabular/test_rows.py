"""What the model is given, for rows as people have them."""

import numpy as np
import pandas as pd
import pytest
from planted import all_masks
from pytest import approx
from scipy import sparse

import harsanyi as hs


def batch_for(row, **options):
    """The inputs that the model gets for all masks of one baseline, and the game."""
    seen = []
    options = {"masking": "baseline"} | options
    game = hs.tabular(lambda x: seen.append(x) or np.zeros(x.shape[0]), row, **options)
    game(all_masks(len(game.names)))
    return seen[-1], game


@pytest.fixture
def people():
    return pd.DataFrame(
        {
            "job": pd.Categorical(["cook", "nurse", "nurse", "pilot"]),
            "town": pd.array(["Oslo", "Lima", "Lima", None], dtype="string"),
            "note": pd.Series(["a", "b", "b", "c"], dtype=object),
            "owner": [True, False, False, False],
            "kids": pd.array([0, None, 3, 3], dtype="Int64"),
            "born": pd.to_datetime(["1990-01-02", "1980-05-06", "1980-05-06", "1970-01-01"]),
            "height": np.array([1.5, 2, 2, 2.5], dtype=np.float32),
            "age": [20, 30, 40, 50],
        }
    )


@pytest.mark.parametrize(
    "pick",
    [
        lambda frame: frame.iloc[0],
        lambda frame: frame.iloc[[0]],
        lambda frame: frame.iloc[0].to_dict(),
        lambda frame: frame.iloc[0].tolist(),
        lambda frame: frame.iloc[0, ::-1],
    ],
)
def test_names_and_dtypes_reach_the_model(people, pick):
    before = people.copy()
    batch, game = batch_for(pick(people), background=people)
    pd.testing.assert_series_equal(batch.dtypes, people.dtypes)
    assert batch.iloc[-1].tolist() == people.iloc[0].tolist()
    typical = ["nurse", "Lima", "b", False, 2, pd.Timestamp("1980-05-06"), 2.0, 35]
    assert batch.iloc[0].tolist() == game.baseline.iloc[0].tolist() == typical
    pd.testing.assert_frame_equal(people, before)


def test_missing_cells_of_a_frame_stay_missing(people):
    batch, _ = batch_for(people.iloc[1], background=people)
    assert list(batch.isna().sum()) == [0, 0, 0, 0, 128, 0, 0, 0]
    game = hs.tabular(
        lambda x: x.isna().sum(axis=1), people.iloc[1], background=people, baseline="mean"
    )
    assert "+1.00  kids = missing" in str(hs.explain(game))


@pytest.mark.parametrize("form", [np.array, pd.Series])
def test_a_fractional_baseline_is_not_truncated(form):
    batch, _ = batch_for(form([1, 2]), baseline=0.5)
    assert np.asarray(batch).tolist() == [[0.5, 0.5], [1, 0.5], [0.5, 2], [1, 2]]
    assert np.asarray(batch_for(form([1, 2]), baseline=0)[0]).dtype.kind == "i"


@pytest.mark.parametrize("form", [np.array, pd.Series])
def test_nan_spreads_to_no_other_column(form):
    batch, _ = batch_for(form([np.nan, 1]), baseline=form([2, np.nan]))
    np.testing.assert_equal(np.asarray(batch), [[2, np.nan], [np.nan] * 2, [2, 1], [np.nan, 1]])


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
def test_a_one_hot_group_never_gets_an_invalid_code(form):
    data = np.array([[1, 0, 0, 1.0], [0, 1, 0, 2], [0, 0, 1, 3], [0, 0, 1, 4], [0, 1, 0, 5]])
    batch, game = batch_for(data[0], background=form(data), groups={"colour": [0, 1, 2]})
    assert game.names == ("colour", "x3")
    assert {tuple(row) for row in np.asarray(batch)[:, :3]} <= {tuple(row) for row in data[:, :3]}
    assert np.asarray(batch)[0, 3] == 3


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
def test_codes_take_their_most_frequent_value_and_means_skip_nan(form):
    data = np.array([[0, 1.0], [7, np.nan], [7, 5]])
    batch, _ = batch_for(data[0], background=form(data), categorical=[0])
    assert np.asarray(batch)[0].tolist() == [7, 3]


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
def test_shifted_baseline(form):
    data, row = form([[-2.0, -2, -2], [2, 2, 2]]), np.array([3, 0.4, -2])
    assert np.ravel(batch_for(row, background=data, tau=0.5)[1].baseline) == approx([2, 0, -1])
    overshot = batch_for(row, background=data, tau=0.5, overshoot=True)[1].baseline
    assert np.ravel(overshot) == approx([2, -0.6, -1])


def test_a_sparse_row_stays_sparse():
    data = sparse.csr_matrix(np.array([[0, 2.0, 4], [2, 0, 0]]))
    batch, _ = batch_for(data[0], background=data)
    assert sparse.issparse(batch)
    assert batch.toarray()[[0, -1]].tolist() == [[1, 1, 2], [0, 2, 4]]


def test_a_wide_sparse_row_has_a_variable_for_each_entry():
    row = sparse.csr_array(([3.0, 4.0], ([0, 0], [7, 4000])), shape=(1, 5000))
    concepts = hs.explain(hs.tabular(lambda x: x.sum(axis=1), row, baseline=0))
    assert dict(iter(concepts)) == {("x7",): 3, ("x4000",): 4, ("x7", "x4000"): 0}


def test_a_model_may_scribble_on_its_input():
    def scribble(batch):
        batch *= 2
        return batch.sum(axis=1)

    for row in (np.arange(1.0, 16), pd.Series(np.arange(1.0, 16))):
        concepts = hs.explain(hs.tabular(scribble, row, baseline=0))
        assert list(hs.shapley_values(concepts)) == approx(list(2 * np.arange(1, 16)))
        assert row[0] == 1


AB = pd.DataFrame({"a": [1.0, 2], "b": [3.0, 4]})


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        (AB.iloc[0][["a"]], {"background": AB}, "row lacks the column 'b'"),
        (AB.iloc[0], {"background": AB[["a"]]}, "background lacks the column 'b'"),
        (AB.set_axis(["a", "a"], axis=1).iloc[[0]], {"baseline": 0}, "several columns named 'a'"),
        (AB, {"background": AB}, r"one row.*\(2, 2\)"),
        (AB.iloc[0], {"background": AB.iloc[:0]}, "no rows"),
        (AB.iloc[0], {"baseline": [1, 2, 3]}, "3 columns.*2"),
        ({"a": "x", "b": 1}, {"background": AB}, "'a' holds numbers, but got 'x'"),
        ([1, 2], {"baseline": [1, 2, 3]}, "3 columns.*2"),
        ([1, 2], {"background": np.ones((4, 3))}, "3 columns.*2"),
        ([1, 2], {}, "background=.*baseline="),
        ([1, 2, 3], {"baseline": 0, "groups": {"g": [0, 1], "h": [1, 2]}}, "'x1' is in both"),
        ([1, 2], {"baseline": 0, "groups": {"g": ["z"]}}, "'z', which is no column"),
    ],
)
def test_bad_input_is_named(row, options, message):
    with pytest.raises(ValueError, match=message):
        batch_for(row, **options)


def test_two_one_hot_blocks_and_a_number_in_one_group():
    data = np.array([[1, 0, 1, 0, 1.5], [0, 1, 0, 1, 2], [0, 1, 0, 1, 5.5]])
    game = batch_for(data[0], background=data, groups={"all": range(5)})[1]
    assert game.baseline.tolist() == [0, 1, 0, 1, 3]


def test_numbers_name_columns_where_the_frame_has_them():
    frame = pd.DataFrame([[1.0, 2, 3], [4, 4, 4], [4, 5, 9]], columns=[1, 2, 3])
    game = batch_for(frame.iloc[0], background=frame, groups={"g": [1, 2]})[1]
    assert game.names == ("g", "3")
    flagged = batch_for(frame.iloc[0], background=frame, categorical=[True, False, False])[1]
    assert flagged.baseline.iloc[0].tolist() == approx([4, 11 / 3, 16 / 3])


def test_arrow_and_sparse_columns():
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame({"a": [True, False, False], "b": [1, 2, 4], "c": ["x", "y", "y"]})
    frame = frame.convert_dtypes(dtype_backend="pyarrow").assign(d=pd.arrays.SparseArray([0, 0, 3]))
    batch, _ = batch_for(frame.iloc[0], background=frame)
    assert batch.iloc[[0, -1]].to_numpy().tolist() == [[False, 7 / 3, "y", 1], [True, 1, "x", 0]]

"""polars frames are read as pandas frames are, and the model gets polars."""

import sys
from datetime import date, datetime

import numpy as np
import pytest
from planted import all_masks
from pytest import approx

import harsanyi as hs

pl = pytest.importorskip("polars")


@pytest.fixture
def people():
    return pl.DataFrame(
        {
            "job": pl.Series(["cook", "nurse", "nurse", None], dtype=pl.Categorical),
            "size": pl.Series(["L", "S", "S", None], dtype=pl.Enum(["S", "M", "L"])),
            "town": [None, "Lima", "Lima", "Oslo"],
            "owner": [True, False, None, False],
            "kids": pl.Series([0, None, 3, 3], dtype=pl.UInt8),
            "born": [date(1990, 1, 2), date(1980, 5, 6), date(1980, 5, 6), None],
            "seen": pl.Series([datetime(2020, 1, d) for d in (1, 2, 2, 3)]).dt.replace_time_zone(
                "Europe/Oslo"
            ),
            "height": pl.Series([None, 1.5, 2, 2.5], dtype=pl.Float32),
            "weight": [np.nan, 60, 70, 80],
            "age": [20, 30, 40, 50],
        }
    )


def batch_for(row, **options):
    seen = []
    options = {"masking": "baseline"} | options
    game = hs.tabular(lambda x: seen.append(x) or np.zeros(len(x)), row, **options)
    game(all_masks(len(game.names))[[0, -1]])
    return seen[-1]


@pytest.mark.parametrize(
    "pick",
    [
        lambda frame: frame[0],
        lambda frame: frame[0].select(frame.columns[::-1]),
        lambda frame: frame.row(0, named=True),
        lambda frame: frame.row(0),
    ],
)
def test_names_dtypes_and_nulls_reach_the_model(people, pick):
    batch = batch_for(pick(people), background=people)
    assert batch.schema == people.schema
    assert batch[1].equals(people[0])
    typical = ("nurse", "S", "Lima", False, 2, date(1980, 5, 6), people["seen"][1], 2, 70, 35)
    assert batch.row(0) == typical


def test_marginal_masking_gives_the_real_rows(people):
    batch = batch_for(people[0], background=people, masking="marginal")
    assert batch.schema == people.schema
    assert batch.sort("age").equals(people)


def test_columns_are_matched_by_name_and_fractions_kept():
    def model(frame):
        return frame.select(pl.col("a") * 1000 + pl.col("b")).to_series()

    data = pl.DataFrame({"b": [0, 1], "a": [0, 0]})
    game = hs.tabular(model, pl.DataFrame({"a": [1], "b": [1]}), background=data)
    assert game([[1, 1], [0, 0]]).tolist() == [1001, 0.5]


@pytest.mark.parametrize("masking", ["baseline", "marginal"])
def test_a_pipeline_gives_what_it_gives_on_pandas(masking):
    import pandas as pd
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    cells = {"town": ["Oslo", "Lima", "Lima"] * 4, "area": list(range(12))}
    found = []
    for data in (pd.DataFrame(cells), pl.DataFrame(cells).cast({"town": pl.Categorical})):
        encode = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
        model = make_pipeline(encode, Ridge()).fit(data, np.arange(12) % 3 + np.arange(12))
        found.append(hs.tabular(model, data[:1], background=data, masking=masking)(all_masks(2)))
    assert found[0] == approx(found[1])


def test_no_pyarrow_is_needed(people, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert batch_for(people[0], background=people).schema == people.schema


def test_what_does_not_fit_is_named(people):
    with pytest.raises(ValueError, match="row lacks the column 'age'"):
        batch_for(people[0].drop("age"), background=people)
    with pytest.raises(ValueError, match="no category 'XL'"):
        batch_for(people[0], background=people, baseline={"size": "XL"})
    with pytest.raises(ValueError, match="no rows"):
        batch_for(people[0], background=people.clear(), masking="marginal")
    with pytest.raises(TypeError, match="collect"):
        batch_for(people[0], background=people.lazy())


def test_null_and_nan_stay_two_values():
    data = pl.DataFrame({"a": [None, np.nan, 2.0, 2.0]})

    def model(rows):
        return 10 * rows["a"].is_null().cast(int) + rows["a"].is_nan().cast(int).fill_null(0)

    game = hs.tabular(model, data[2], background=data)
    assert game([[0], [1]]).tolist() == [11 / 4, 0]


def test_a_row_of_one_library_with_a_background_of_another(people):
    import pandas as pd

    data = people.select("town", "age")
    twin = pd.DataFrame(data.to_dict(as_series=False))
    batch = batch_for(data[1], background=twin, masking="marginal")
    assert batch.sort("age").equals(data)
    for row in (twin.iloc[1], twin.iloc[[1]]):
        batch = batch_for(row, background=data, masking="marginal")
        pd.testing.assert_frame_equal(batch.sort_values("age", ignore_index=True), twin)

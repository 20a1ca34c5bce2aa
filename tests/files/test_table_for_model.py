"""A file read for a model gives the predictions that the model gave on its training frame."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from harsanyi.files import read_table

TOWNS = ["Oslo", "Lima", "New York"]
# The cells in the file, and what the model was trained on in their place.
CELLS = {
    "a category ?": (["Oslo", "?", "Lima"], ["Oslo", "?", "Lima"]),
    "a category NA": (["EU", "NA", "AS"], ["EU", "NA", "AS"]),
    "spaces that pandas kept": ([" Oslo", " ?", " Lima"], [" Oslo", " ?", " Lima"]),
    "spaces that the file has lost": (TOWNS, [f" {town}" for town in TOWNS]),
    "spaces that pandas dropped": ([f" {town} " for town in TOWNS], TOWNS),
    "a word with and without its space": (["Oslo", " Oslo", "Lima"], ["Oslo", " Oslo", "Lima"]),
    "None, which pandas read as missing": (["Oslo", "None", "Lima"], ["Oslo", np.nan, "Lima"]),
    "None as a word": (["Oslo", "None", "Lima"], ["Oslo", "None", "Lima"]),
    "? for a missing value": (["Oslo", "?", "Lima"], ["Oslo", np.nan, "Lima"]),
    "an empty word": (["Oslo", "", "Lima"], ["Oslo", "", "Lima"]),
    "None for a missing value": (["True", "", "False"], [True, None, False]),
    "truths as text": (["TRUE", "FALSE", "FALSE"], ["TRUE", "FALSE", "FALSE"]),
    "truths for codes": (["True", "False", "False"], [1, 0, 0]),
    "numbers as text": (["1.0", "2.0", "3.5"], ["1.0", "2.0", "3.5"]),
    "postcodes": (["01234", "99999", "00501"], ["01234", "99999", "00501"]),
    "padded numbers": (["01234", "99999", "00501"], [1234, 99999, 501]),
    "lower case": ([town.lower() for town in TOWNS], TOWNS),
}


def trained_on(cells):
    frame = pd.DataFrame({"age": np.arange(30) % 7 + 20.5, "town": cells * 10})
    return frame, frame["age"] + [0, 10, 30] * 10


def pipeline(frame, y, unknown="ignore"):
    encoder = OneHotEncoder(handle_unknown=unknown)
    columns = make_column_transformer((encoder, ["town"]), remainder="passthrough")
    return make_pipeline(columns, Ridge(0.01)).fit(frame, y)


def behind_a_function(frame, y, unknown="ignore"):
    model = pipeline(frame, y, unknown)
    return lambda rows: model.predict(rows)


def catboost(frame, y):
    if frame["town"].isna().any():
        pytest.skip("CatBoost takes no missing categories")
    model = pytest.importorskip("catboost").CatBoostRegressor
    options = {"one_hot_max_size": 5, "allow_writing_files": False, "thread_count": 1}
    return model(8, 0.9, cat_features=["town"], verbose=0, **options).fit(frame, y)


MODELS = {
    "pipeline": pipeline,
    "function": behind_a_function,
    "strict function": lambda frame, y: behind_a_function(frame, y, "error"),
    "catboost": catboost,
}


@pytest.fixture
def read(tmp_path):
    def read(cells, model, header="age,town", **options):
        lines = (f"{i % 7 + 20.5},{cell}" for i, cell in enumerate(cells * 10))
        (tmp_path / "t.csv").write_text("\n".join([header, *lines]), encoding="utf-8")
        return read_table(tmp_path / "t.csv", model=model, **options)

    return read


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("case", CELLS)
def test_the_model_decides_what_a_cell_means(read, case, kind):
    written, meant = CELLS[case]
    frame, y = trained_on(meant)
    model = MODELS[kind](frame, y)
    predict = getattr(model, "predict", model)
    assert predict(read(written, model)) == approx(predict(frame))


@pytest.mark.parametrize("package", ["lightgbm", "xgboost"])
def test_a_boosters_categories_decide(read, package):
    boost = pytest.importorskip(package)
    frame, y = trained_on([" Oslo", " ?", "NA"])
    frame["town"] = frame["town"].astype("category")
    small = {"min_child_samples": 2, "min_data_per_group": 2, "verbose": -1}
    if package == "lightgbm":
        model = boost.LGBMRegressor(n_estimators=3, **small).fit(frame, y)
    else:
        model = boost.XGBRegressor(n_estimators=3, enable_categorical=True).fit(frame, y)
    assert read(["oslo", "?", "NA"], model)["town"].tolist() == frame["town"].tolist()


def test_a_cell_is_matched_only_where_one_category_fits(read, caplog):
    model = pipeline(*trained_on(["Oslo", "OSLO", "Lima"]))
    assert read(["oslo", "OSLO", "lima"], model)["town"][:3].tolist() == ["oslo", "OSLO", "Lima"]
    assert "line 4 has 'lima' in the column 'town', which is the model's 'Lima'" in caplog.text


@pytest.mark.parametrize("kind", ["pipeline", "function"])
def test_the_users_own_markers_win(read, kind):
    model = MODELS[kind](*trained_on(["Oslo", "?", "Lima"]))
    assert read(["Oslo", "?", "Lima"], model, missing=["?"])["town"].isna().sum() == 10


@pytest.mark.parametrize("kind", ["pipeline", "function"])
def test_an_empty_column_of_categories_is_one_that_the_model_takes(read, kind):
    frame, y = trained_on(["Oslo", np.nan, "Lima"])
    model = MODELS[kind](frame, y)
    predict = getattr(model, "predict", model)
    assert predict(read(["", "", ""], model))[1] == approx(predict(frame)[1])


def test_columns_take_the_models_names(read):
    frame, y = trained_on(TOWNS)
    model = Ridge().fit(frame[["age"]].rename(columns={"age": " age in years"}), y)
    assert list(read(TOWNS, model, header="Age_in_Years,town")) == [" age in years", "town"]


@pytest.mark.parametrize(
    "model",
    [
        lambda rows: rows["age"],
        lambda rows: rows["town"].str.len().fillna(-1),
        lambda rows: rows["town"].fillna("").str.isupper(),
        lambda rows: np.random.default_rng().random(len(rows)),
        lambda rows: rows["absent"],
    ],
    ids=["ignores it", "reads it as text", "reads its case", "is noisy", "always fails"],
)
def test_a_model_that_shows_no_categories_changes_no_cell(read, model):
    cells = [" oslo", "?", "None"]
    pd.testing.assert_frame_equal(read(cells, model), read(cells, None))


def weekday(rows):
    return rows["town"].dt.dayofweek


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %B %Y 00:00"])
def test_dates_are_read_for_a_model_that_needs_them(read, spelling):
    days = pd.to_datetime(["2024-03-01", "2024-03-14", "2024-12-02"])
    cells = days.strftime(spelling).tolist()
    assert read(cells, weekday)["town"][:3].tolist() == days.tolist()
    assert read(cells, lambda rows: rows["town"].str.len())["town"][:3].tolist() == cells


def test_days_and_months_that_could_be_swapped_are_never_guessed(read):
    cells = ["01/02/2024", "03/02/2024", "05/06/2024"]
    with pytest.raises(ValueError, match=r"line 2 has '01/02/2024'.*either order.*--date-format"):
        read(cells, weekday)
    assert read(cells, weekday, date_format="%d/%m/%Y")["town"][0] == pd.Timestamp("2024-02-01")


def test_parquet_words_take_the_models_spelling(tmp_path):
    pytest.importorskip("pyarrow")
    frame, y = trained_on(["Oslo", np.nan, "Lima"])
    frame.assign(town=frame["town"].str.lower()).to_parquet(tmp_path / "t.parquet")
    found = read_table(tmp_path / "t.parquet", model=pipeline(frame, y))
    pd.testing.assert_frame_equal(found, frame)


def test_times_with_several_offsets_get_a_zone_and_it_is_asked_for_where_it_counts(read):
    times = pd.to_datetime(["2024-01-05 23:30", "2024-07-05 08:00", "2024-12-01 00:10"])
    times = times.tz_localize("Europe/Berlin")
    cells = list(map(str, times))
    assert read(cells, lambda rows: (rows.town - times[0]).dt.days).town[:3].tolist() == [*times]
    with pytest.raises(ValueError, match=r"line 2 has .* several UTC offsets.*--time-zone"):
        read(cells, lambda rows: rows.town.dt.hour)
    found = read(cells, lambda rows: rows.town.dt.hour, time_zone="Europe/Berlin")
    assert found.town.dt.hour[:3].tolist() == [23, 8, 0]
    with pytest.raises(ValueError, match="is no zone"):
        read(cells, weekday, time_zone="Berlin")


def test_a_spreadsheets_day_numbers_are_dates_for_a_model_that_needs_them(read):
    assert read(["45292", "45351", "45352"], weekday).town[1] == pd.Timestamp("2024-02-29")


@pytest.mark.parametrize(
    ("cells", "known"),
    [(["Ko\u0308ln", "Oslo", "Lima"], "Köln"), ([" 01234 ", "99999", "00501"], "01234")],
)
def test_a_model_that_lists_no_categories_gets_cells_composed_and_trimmed(read, cells, known):
    prices = {known: 1, cells[1]: 2, cells[2]: 3}
    assert read(cells, lambda rows: rows.town.map(prices).fillna(0)).town[0] == known

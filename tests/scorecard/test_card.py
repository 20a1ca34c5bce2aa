"""A scorecard as a model: what it reads, its reasons and points, and its exports."""

import sqlite3

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression

import harsanyi as hs


@pytest.fixture(scope="module")
def odd(credit):
    """Fresh rows with values on edges, beyond the range, unseen, and newly missing."""
    rows = credit[2].astype({"age": float})
    rows.iloc[:5, 0] = [30, 29.5, 500, -1, np.nan]
    rows.iloc[5:9, 1] = [0.5, np.inf, -np.inf, np.nan]
    rows.iloc[9, 2] = "pilot"
    return rows


@pytest.fixture(scope="module")
def coded():
    """One-hot columns without their first, codes and dates."""
    rng = np.random.default_rng(0)
    X = pd.get_dummies(pd.DataFrame({"town": rng.choice([*"abc"], 900)}), drop_first=True)
    X["zone"] = pd.Categorical(rng.choice([10.0, 20.0, 30.0], 900))
    X["day"] = pd.Timestamp("2024-02-20") + pd.to_timedelta(rng.integers(20, size=900), "D")

    def model(X):
        return 2.0 * X.town_b - X.town_c + (X.zone == 20) + 3 * (X.day >= "2024-03-01")

    return model, X, hs.distill(model, X)


def run_sql(engine, query, frame):
    if engine == "sqlite":
        with sqlite3.connect(":memory:") as connection:
            frame.to_sql("my rows", connection, index=False)
            return pd.read_sql(query, connection)
    connection = pytest.importorskip("duckdb").connect()
    connection.register("my rows", frame)
    return connection.execute(query).df()


def test_values_that_the_data_lacked_are_handled_as_stated(credit, odd):
    card = credit[3]
    effects, ages = card.contributions(odd), card.tables()["age",].effect
    assert effects["age",].iloc[:5].tolist() == [*ages.iloc[[1, 0, 1, 0]], 0]
    assert effects["age", "owner"].iloc[4] == effects["job",].iloc[9] == 0
    assert effects.index.equals(odd.index)
    assert card.intercept + effects.sum(axis=1).to_numpy() == pytest.approx(card.score_rows(odd))


def test_rows_come_in_any_form(credit):
    _, _, X, card = credit
    polars, scores = pytest.importorskip("polars"), card.score_rows(X)
    records = X.astype(object).where(X.notna(), None).to_dict("records")
    for form in (X.iloc[:, 3::-1], X.to_numpy(), records, polars.DataFrame(records)):
        assert card.score_rows(form) == pytest.approx(scores)
    for row in (X.iloc[0], records[0], X.iloc[0].tolist()):
        assert card.score_rows(row) == pytest.approx(scores[:1])
    assert card.predict(X[:0]).shape == (0,) and card.reasons(X[:0]).empty
    with pytest.raises(ValueError, match="reads the column 'age'"):
        card.predict(X.drop(columns="age"))
    with pytest.raises(ValueError, match="rows of 5 columns"):
        card.predict(np.zeros((2, 3)))
    with pytest.raises(ValueError, match="reads numbers in the column 'age'"):
        card.predict(X.assign(age="old"))


def test_sparse_rows_are_read():
    X = sparse.csr_matrix(np.random.default_rng(0).integers(3, size=(200, 2)))
    model = LinearRegression().fit(X, X @ [1, -2])
    assert hs.distill(model, X).predict(X) == pytest.approx(model.predict(X), abs=0.01)


def test_one_hot_columns_codes_and_dates_keep_their_terms(coded):
    model, X, card = coded
    assert card.predict(X) == pytest.approx(model(X), abs=0.01)
    labels = {concept[0]: table.index.tolist() for concept, table in card.tables().items()}
    assert sorted(labels["town"]) == ["(other)", "b", "c"] and labels["zone"] == ["10, 30", "20"]
    assert labels["day"] == ["≤ 2024-02-29", "≥ 2024-03-01"]


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_the_query_equals_score_rows(engine, credit, odd, coded, wines):
    card = credit[3].with_points(600, at=50, double=20)
    found = run_sql(engine, card.to_sql("my rows", keep=["job"]), odd)
    assert found.score.to_numpy() == pytest.approx(card.score_rows(odd), abs=1e-12)
    assert found.points.to_numpy() == pytest.approx(card.points(odd))
    assert found.job[9] == "pilot"

    _, X, card = coded
    assert run_sql(engine, card.to_sql("my rows"), X).score.to_numpy() == pytest.approx(
        card.predict(X)
    )
    _, X, card = wines
    found = run_sql(engine, card.to_sql("my rows"), X.astype(np.float32))
    by_class = found[["score_red", "score_rosé", "score_white"]].to_numpy()
    assert by_class == pytest.approx(card.score_rows(X.astype(np.float32)))
    with pytest.raises(Exception, match="sugar"):
        run_sql(engine, card.to_sql("my rows"), X[["acid"]])


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York"])
def test_dates_are_cut_on_the_clock_of_their_zone(zone, tmp_path):
    X = pd.DataFrame({"at": pd.date_range("2024-10-20", periods=20 * 48, freq="30min", tz=zone)})
    steps = [pd.Timestamp(time, tz=zone) for time in ("2024-10-24", "2024-11-07")]
    X = X[X["at"].dt.hour < 6]
    hs.save(hs.distill(lambda X: sum(1.0 * (X["at"] >= at) for at in steps), X), tmp_path / "c.npz")
    card = hs.load(tmp_path / "c.npz")
    assert card.tables()["at",].index[1] == "2024-10-24 to < 2024-11-07"

    scores, polars = card.score_rows(X), pytest.importorskip("polars")
    elsewhere = X.assign(at=X["at"].dt.tz_convert("Asia/Tokyo"))
    for form in (elsewhere, polars.from_pandas(elsewhere), X["at"].dt.tz_localize(None).to_frame()):
        assert (card.score_rows(form) == scores).all()
    for engine, rows in (("sqlite", X), ("duckdb", elsewhere)):
        assert run_sql(engine, card.to_sql("my rows"), rows).score.to_numpy() == pytest.approx(
            scores
        )


@pytest.mark.parametrize("separator", " T")
def test_dates_in_text_are_ranges_and_keep_their_offsets(separator):
    times = pd.date_range("2024-10-25", periods=100, freq="h", tz="Europe/Berlin")
    X = pd.DataFrame({"at": [time.isoformat(separator) for time in times]})

    def model(X):
        return sum(1.0 * (pd.to_datetime(X["at"], utc=True) >= times[k]) for k in (30, 85))

    card = hs.distill(model, X, sample_weight=np.full(100, 20))
    assert card.tables()["at",].index[1] == "2024-10-26 06:00:00 to < 2024-10-28 12:00:00"
    for engine, rows in (("sqlite", X), ("duckdb", X), ("duckdb", pd.DataFrame({"at": times}))):
        found = run_sql(engine, card.to_sql("my rows"), rows).score.to_numpy()
        assert found == pytest.approx(model(X).to_numpy(), abs=0.01)


def test_durations_are_days_and_have_no_query():
    X = pd.DataFrame({"wait": pd.to_timedelta(np.arange(200) % 5, "D")})
    card = hs.distill(lambda X: 1.0 * (X.wait.dt.days > 2), X)
    assert card.tables()["wait",].high.iloc[0] == 3
    assert (card.predict(X.astype(object)) == card.predict(X)).all()
    with pytest.raises(ValueError, match="holds durations"):
        card.to_sql("rows")


def test_nan_is_missing_in_a_database_that_tells_it_from_null(credit, odd):
    polars, card = pytest.importorskip("polars"), credit[3]
    frame = polars.from_pandas(odd, nan_to_null=False)
    found = run_sql("duckdb", card.to_sql("my rows"), frame)
    assert found.score.to_numpy() == pytest.approx(card.score_rows(odd))


def test_the_workbook_holds_every_cell_and_no_formula(credit, tmp_path):
    card = credit[3].with_points(600, at=50, double=20)
    card.to_excel(tmp_path / "card.xlsx")
    book = pytest.importorskip("openpyxl").load_workbook(tmp_path / "card.xlsx")
    assert {cell.data_type for sheet in book for row in sheet for cell in row} == {"s", "n"}
    for number, (concept, table) in enumerate(card.tables().items(), 1):
        header, *rows = book[f"Table {number}"].values
        stored = pd.DataFrame(rows, columns=header).set_index(list(concept))
        assert stored.index.tolist() == table.index.tolist()
        assert stored.points.tolist() == pytest.approx(table.points.tolist())
    assert dict(book["Summary"].values)["intercept"] == pytest.approx(card.intercept)
    with pytest.raises(ValueError, match="xlsx"):
        card.to_excel(tmp_path / "card.csv")


def test_points_double_the_odds(credit, coded):
    _, _, X, card = credit
    p = card.predict_proba(X)
    points = card.with_points(600, at=50, double=20).points(X)
    assert points == pytest.approx(600 + 20 * np.log2(p[:, 1] / p[:, 0] / 50))
    _, X, card = coded
    assert card.with_points(100, at=2, per_unit=10).points(X) == pytest.approx(
        80 + 10 * card.predict(X)
    )
    with pytest.raises(ValueError, match="per_unit"):
        card.with_points(100, at=2, double=10)


def test_reasons_are_the_lowest_shapley_values(credit, odd):
    _, X, _, card = credit
    rows, accepted = odd[:12].replace([np.inf, -np.inf], 0), X[X.owner | (X.age < 25)][:80]
    reasons = card.reasons(rows, top=5, background=accepted)
    for label, row in rows.iterrows():
        game = hs.tabular(card.score_rows, rows.loc[[label]], background=accepted)
        values = pd.Series(hs.shapley_values(hs.explain(game))).sort_values()
        adverse = values[values < -1e-9]
        assert reasons.loc[label].iloc[:5].dropna().tolist() == adverse.index.tolist(), row
        assert reasons.loc[label].iloc[5:].dropna().tolist() == pytest.approx(adverse.tolist())
    pd.testing.assert_frame_equal(card.reasons(rows), card.reasons(rows, background=X))


def test_a_review_reads_the_tables_exactly(credit):
    _, X, _, card = credit
    run = hs.review(card, X[:300], background=X)
    values = hs.shapley_values(run)
    assert values.sum(axis=1).to_numpy() + card.intercept == pytest.approx(card.score_rows(X[:300]))
    assert values.min(axis=1).clip(upper=0).to_numpy() == pytest.approx(
        card.reasons(X[:300]).effect_1.fillna(0).to_numpy(), abs=1e-9
    )
    assert run.interactions().concept.tolist() == [("age", "owner")]


def test_saving_keeps_everything(credit, coded, wines, tmp_path):
    pointed = credit[3].with_points(600, at=50, double=20)
    for card, X in ((pointed, credit[2]), (coded[2], coded[1]), (wines[2], wines[1])):
        hs.save(card, tmp_path / "card.npz")
        loaded = hs.load(tmp_path / "card.npz")
        assert (loaded.predict(X) == card.predict(X)).all()
        assert (repr(loaded), loaded.to_sql("t")) == (repr(card), card.to_sql("t"))
        assert repr(loaded.evidence) == repr(card.evidence)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_boosters_keep_to_the_constraints(library):
    booster = pytest.importorskip(library)
    X = pd.DataFrame(np.random.default_rng(0).integers(3, size=(600, 3)), columns=[*"abc"])
    constraints = hs.distill(lambda X: X.a * X.c + X.b, X).interaction_constraints()
    assert constraints == "[[1],[0,2]]"
    make = getattr(booster, "XGBRegressor", None) or booster.LGBMRegressor
    options = {"n_estimators": 10, "n_jobs": 1, "verbosity": -(library == "lightgbm")}
    y = X.a * X.c + X.a * X.b

    def with_b(model):
        corners = pd.DataFrame([[0, 0, 1], [2, 2, 1], [0, 2, 1], [2, 0, 1]], columns=X.columns)
        return model.fit(X, y).predict(corners) @ [1, 1, -1, -1]

    assert with_b(make(**options)) > 1
    assert with_b(make(**options, interaction_constraints=constraints)) == pytest.approx(
        0, abs=1e-5
    )

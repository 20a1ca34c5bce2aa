"""The prepared table that single rows, reviews and scorecards share."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import harsanyi as hs
from harsanyi._masking.tables import frames
from harsanyi._masking.tables.table import prepare_table
from harsanyi._models.adapt import adapt

RANDOM = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "id": 7_310_000 + np.arange(300),
        "age": RANDOM.integers(20, 70, 300),
        "gain": np.where(RANDOM.random(300) < 0.1, 9000.0, 0),
        "town": RANDOM.choice(["Oslo", "Lima", "Rome"], 300),
    }
)
PAY = PEOPLE["age"] * (1 + (PEOPLE["town"] == "Oslo")) + PEOPLE["gain"] / 100


def pipeline(last, y=PAY, unknown="error"):
    encoder = OneHotEncoder(handle_unknown=unknown, sparse_output=False)
    columns = make_column_transformer((encoder, ["town"]), ("passthrough", ["age", "gain"]))
    return make_pipeline(columns, last).fit(PEOPLE, y)


@pytest.mark.parametrize("form", ["array", "sparse", "pandas", "polars"])
def test_rows_of_any_storage_are_mixed_and_scored_for_all_classes(form):
    rng = np.random.default_rng(1)
    data = rng.integers(0, 4, (30, 3)) * 1.0
    frame = pd.DataFrame(data, columns=list("abc")).astype({"b": int})
    given = {"array": data, "sparse": sparse.csr_matrix(data), "pandas": frame}.get(form)
    if form == "polars":
        given = pytest.importorskip("polars").DataFrame(frame.to_dict("list"))

    def model(rows):
        return np.sin(rows.toarray() if form == "sparse" else np.asarray(rows, float))

    options = {"output": "value", "groups": {"ends": [0, 2]}}
    table = prepare_table(model, given[:1], background=given, **options)
    rows, masks = table.rows(given), rng.random((50, 2)) < 0.5
    own, other = rng.integers(0, 30, (2, 50))
    mixed = np.where(masks[:, [0, 1, 0]], data[own], data[other])
    assert table.targets == (0, 1, 2)
    assert table.scores(rows) == approx(np.sin(data).T)
    assert table.mixed_scores(rows, masks, own, other) == approx(np.sin(mixed).T)
    assert table.mixed_scores(rows, masks, own, other, [2])[0] == approx(np.sin(mixed[:, 2]))
    assert table.values(rows)[1].tolist() == data[:, 1].tolist()


@pytest.mark.parametrize(
    "last",
    [
        LogisticRegression(max_iter=1000),
        GradientBoostingClassifier(n_estimators=5, random_state=0),
        RandomForestClassifier(5, max_depth=3, random_state=0),
    ],
    ids=lambda last: type(last).__name__,
)
def test_a_row_explained_alone_equals_that_row_in_a_review(last):
    coded = pd.get_dummies(PEOPLE.drop(columns="id"), dtype=float)
    model = last.fit(coded, PAY > 70)
    reviewed = hs.review(model, coded[:6], background=coded, n_jobs=1)[4]
    alone = hs.explain(hs.tabular(model, coded.iloc[4], background=coded, target=True))
    assert (alone.names, alone.unit) == (reviewed.names, reviewed.unit)
    assert list(hs.shapley_values(alone)) == approx(list(hs.shapley_values(reviewed)), abs=1e-6)


@pytest.mark.parametrize("hidden", [False, True], ids=["pipeline", "function"])
def test_a_rejected_value_is_named_after_a_few_calls(hidden):
    model, calls = pipeline(Ridge()), []
    data = pd.concat([PEOPLE] * 20, ignore_index=True).replace({"town": {"Oslo": "Bern"}})
    count = (data["town"] == "Bern").sum()

    def counted(rows):
        calls.append(len(rows))
        return model.predict(rows)

    with pytest.warns(hs.HarsanyiWarning) as caught:
        game = hs.tabular(counted if hidden else model, PEOPLE.iloc[0], background=data)
    assert f"'town' is 'Bern', as in {count:,} rows" in " ".join(str(w.message) for w in caught)
    assert game.reference.population == len(data) - count and len(calls) < 70
    with pytest.warns(hs.HarsanyiWarning), pytest.raises(ValueError, match="'town' is 'Bern'"):
        game.with_row(data[data["town"] == "Bern"][:1])


def test_a_cell_is_not_blamed_for_what_two_cells_do_together():
    def picky(rows):
        if ((rows["town"] == "Oslo") & (rows["age"] > 60)).any():
            raise ValueError("too old for Oslo")
        return rows["age"]

    young = PEOPLE[PEOPLE["age"] < 40]
    table = prepare_table(picky, young[:1], background=young)
    scores, errors = table.scorable(table.rows(PEOPLE))
    failing = (PEOPLE["town"] == "Oslo") & (PEOPLE["age"] > 60)
    assert list(errors) == PEOPLE.index[failing].tolist()
    np.testing.assert_array_equal(scores[0], PEOPLE["age"].mask(failing))


def test_categories_that_the_model_ignores_are_named_with_their_count():
    data = PEOPLE.replace({"town": {"Oslo": "oslo"}})
    count = (data["town"] == "oslo").sum()
    with pytest.warns(hs.HarsanyiWarning, match=rf"'oslo' in the column 'town' \({count} rows"):
        hs.tabular(pipeline(Ridge(), unknown="ignore"), PEOPLE.iloc[0], background=data)


@pytest.mark.parametrize("options", [{}, {"masking": "baseline"}, {"groups": {"g": ["id", "age"]}}])
def test_a_column_that_the_model_never_reads_is_stored_nowhere(options, tmp_path):
    game = hs.tabular(pipeline(Ridge()), PEOPLE.iloc[[7]], background=PEOPLE, **options)
    concepts = hs.explain(game)
    page = hs.report(concepts, tmp_path / "page.html").read_text(encoding="utf-8")
    shown = page + concepts.to_json() + repr(vars(concepts.subject))
    assert str(PEOPLE["age"][7]) in repr(concepts.subject.values)
    assert not any(spelled in shown for spelled in ("7310007", "7,310,007", "7.31e", "731014"))


@pytest.mark.parametrize("masking", ["marginal", "baseline"])
def test_a_fault_in_our_reading_of_a_frame_is_refused(masking, monkeypatch):
    gather = frames.FrameRows._gathered
    monkeypatch.setattr(
        frames.FrameRows, "_gathered", lambda rows, picks: gather(rows, picks).assign(age=1)
    )
    with pytest.raises(ValueError, match="for the input as you passed it"):
        hs.tabular(pipeline(Ridge()), PEOPLE.iloc[[0]], background=PEOPLE, masking=masking)


@pytest.mark.parametrize("masking", ["marginal", "baseline"])
@pytest.mark.parametrize("dtype", [float, object, "string", "category", "Int64", "datetime64[ns]"])
def test_an_empty_column_is_in_no_concept(dtype, masking):
    data = PEOPLE[["age"]].assign(nothing=pd.Series([None] * 300, dtype=dtype))
    game = hs.tabular(lambda rows: rows["age"], data.iloc[0], background=data, masking=masking)
    assert hs.explain(game).calls == 2


def test_a_table_reaches_a_worker():
    table = prepare_table(np.sin, [1.0], background=np.arange(5.0))
    twin = pickle.loads(pickle.dumps(table))
    assert twin.scores(twin.reference.rows)[0] == approx(np.sin(np.arange(5)))


def test_members_whose_outputs_differ_in_shape_share_a_background():
    numbers, rich = PEOPLE[["id", "age"]] % 100, PAY > 70
    members = [kind().fit(numbers, rich) for kind in (LogisticRegression, GaussianNB)]
    game = hs.tabular(hs.ensemble(members), numbers[:1], background=numbers[:9], target=True)
    odds = [np.diff(member.predict_log_proba(numbers[:9])).mean() for member in members]
    assert game([0, 0]) == approx(odds, rel=1e-6)


def test_dropped_columns_cost_nothing_and_a_wrong_list_of_them_is_not_believed():
    data = PEOPLE.assign(**{f"extra {j}": RANDOM.random(300) for j in range(25)})
    columns = make_column_transformer(("passthrough", ["age", "gain"]))
    model = make_pipeline(columns, Ridge()).fit(data, PAY)
    concepts = hs.explain(hs.tabular(model, data[:1], background=data))
    assert concepts.exact and concepts.calls == 4
    assert "equals every background row" not in " ".join(str(concepts).split())
    mistaken = replace(adapt(model), dropped=(1,))
    assert "(not used)" not in hs.tabular(mistaken, data[:1], background=data).subject.values


@pytest.mark.parametrize("options", [{}, {"masking": "baseline"}, {"budget": 40}])
def test_a_column_that_a_function_never_uses_is_in_no_result(options):
    data = pd.DataFrame(RANDOM.normal(size=(40, 6))).add_prefix("x")
    data = data.assign(who=[f"person {i}" for i in range(40)], gate=[0] + [0, 1, 0] * 13)
    budget = options.get("budget")

    def model(rows):  # where the gate is shut, x0 has no effect against a baseline
        return np.tanh(rows.iloc[:, 1:6].sum(axis=1)) + rows.x0 * rows.gate

    game = hs.tabular(model, data[:1], background=data, masking=options.get("masking"))
    concepts = hs.explain(game, budget=budget)
    assert "person" not in hs.summarize(concepts).to_json()
    assert concepts.subject.values == (*data.iloc[0, :6], "(not used)", 0)
    assert "person" not in hs.explain(game, resume=concepts).to_json()


def test_a_run_keeps_a_column_that_moves_few_of_its_rows():
    data = PEOPLE[["id", "age", "gain"]].assign(rare=[1] + [0] * 299)

    def game_of(row):
        return hs.tabular(lambda x: x.age + x.gain * x.rare, row, background=data[1:20])

    run = hs.explain_many(game_of, data[:4].assign(gain=[7, 8, 9, 10]), n_jobs=1)
    assert run.table().used == ("age", "gain", "rare")
    assert run.table().cells().gain[0] == 7


def test_an_unused_column_stays_out_where_the_model_refuses_a_background_row():
    def model(rows):
        if (rows.age == PEOPLE.age[5]).any():
            raise ValueError("Not this age.")
        return rows.age * rows.gain

    data = PEOPLE[["id", "age", "gain"]][:40]
    row = data[data.age != PEOPLE.age[5]][-1:]
    game = hs.tabular(model, row, background=data, masking="baseline")
    assert hs.explain(game).subject.values[0] == "(not used)"

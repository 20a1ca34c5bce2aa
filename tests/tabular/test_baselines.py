"""Medians, overrides, one-hot columns, and what a result says of its baseline."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from planted import all_masks
from pytest import approx
from scipy import sparse

import harsanyi as hs
from harsanyi._models.adapt import adapt

pytestmark = pytest.mark.filterwarnings("ignore::harsanyi.HarsanyiWarning")


def nothing(batch):
    return np.zeros(batch.shape[0])


def marginal(data, row=None, model=nothing, **options):
    if row is None:
        row = data.iloc[0] if hasattr(data, "iloc") else data[0]
    return hs.tabular(model, row, background=data, **options)


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, 600),
            "gain": np.where(rng.random(600) < 0.08, rng.lognormal(9, 1, 600), 0),
            "male": (np.arange(600) % 25 < 17) * 1,
            "job": rng.choice(["cook", "nurse", "self_made"], 600, p=[0.5, 0.3, 0.2]),
            "home_town": rng.choice(["Oslo", "Lima", "Rome"], 600),
        }
    )


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, sparse.csr_matrix])
def test_median_and_overrides(form):
    data = np.array([[0, 1, 5], [0, 2, 7], [0, np.nan, 7], [4, 9, 0], [6, 10, 1.0]])

    def baseline(given, **options):
        game = hs.tabular(nothing, data[0], background=form(data), baseline=given, **options)
        return np.ravel(game.baseline).tolist()

    assert baseline("median") == [0, 5.5, 5]
    assert baseline("median", categorical=[2]) == [0, 5.5, 7]
    assert baseline("mean") == baseline({}) == [2, 5.5, 4]
    assert baseline({2: -1, "x0": "median"}) == [0, 5.5, -1]
    assert baseline({2: 30, 0: 10, 1: 20}) == [10, 20, 30]


def test_overrides_in_a_frame(people):
    row, given = people.iloc[0], {"job": "self_made", "age": None}
    game = hs.tabular(nothing, row, background=people, baseline=given)
    cells = game.baseline.iloc[0]
    assert (cells.job, cells.male, np.isnan(cells.age)) == ("self_made", approx(0.68), True)
    assert "but as given for 'job', 'age'" in str(hs.explain(game))
    whole = people.iloc[1].to_dict()
    game = hs.tabular(nothing, row, background=people, baseline=whole | {"label": 1})
    assert game.baseline.iloc[0].to_dict() == whole
    named = hs.tabular(nothing, [1.0, 2], background=np.eye(2), baseline={"a": 3, "b": 4})
    assert named.names == ("a", "b") and named.baseline.tolist() == [3, 4]


@pytest.mark.parametrize(
    ("baseline", "message"),
    [({"gian": 0}, "'gian', which is no column"), ({"age": "old"}, "'age' holds numbers")],
)
def test_a_wrong_override_is_named(people, baseline, message):
    with pytest.raises(ValueError, match=message):
        hs.tabular(nothing, people.iloc[0], background=people, baseline=baseline)


def test_a_median_needs_data():
    with pytest.raises(ValueError, match="background="):
        hs.tabular(nothing, [1.0, 2], baseline="median")


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, sparse.csr_matrix])
@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_the_models_missing_number_is_left_out(form, statistic):
    data = np.array([[1, -999], [-999, -999], [3, 4], [-999, -999], [-999, 4.0]])
    model = replace(adapt(nothing), missing=-999.0)
    game = hs.tabular(model, data[0], background=form(data), baseline=statistic, categorical=[1])
    assert np.ravel(game.baseline).tolist() == [2, 4]


def test_text_shows_baselines_and_says_what_equals_them():
    row, baseline = {"a": 2.0, "b": 3.0, "c": 7.0}, {"a": 0.5, "b": 1.0, "c": 7.0}
    game = hs.tabular(lambda x: x.a * x.b * x.c, row, baseline=baseline)
    text = " ".join(str(hs.summarize(hs.explain(game), r2=1)).split())
    assert text.count("a = 2 (vs 0.5)") == text.count("b = 3 (vs 1)") == 1
    assert "equals the baseline in 'c'" in text
    assert "equals the baseline" not in str(hs.explain(hs.perturb(game, draws=2)))


def test_the_mean_of_a_constant_equals_it():
    data = np.column_stack([np.full(1000, 0.1), np.arange(1000)])
    assert hs.explain(hs.tabular(nothing, data[0], background=data, baseline="mean")).calls == 2


@pytest.mark.parametrize("options", [{}, {"dtype": float}, {"drop_first": True}])
def test_one_hot_columns_are_joined_under_their_stem(people, options):
    data = pd.get_dummies(people, **options)
    data = data[np.random.default_rng(0).permutation(data.columns)]
    seen = []
    game = marginal(data, model=lambda x: seen.append(x) or x.job_self_made * 2.0, samples=600)
    assert sorted(game.names) == sorted(people.columns)
    concepts = hs.explain(game)
    assert concepts["job"] == approx(2 * (data.job_self_made[0] - data.job_self_made.mean()))
    assert f"job = {'cook' if 'job_cook' in data else '(other)'}" in str(concepts)
    assert all(batch.filter(like="job_").sum(axis=1).max() <= 1 for batch in seen)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_one_hot_columns_without_names_are_found_by_position(people, form):
    data = form(pd.get_dummies(people).to_numpy(float))
    assert marginal(data).names == ("x0", "x1", "x2", "x3 / x4 / x5", "x6 / x7 / x8")


@pytest.mark.parametrize("seed", range(10))
def test_separate_flags_stay_apart(seed):
    rng = np.random.default_rng(seed)
    flags = rng.random((rng.integers(20, 300), 8)) < rng.choice([0.01, 0.1, 0.5], 8)
    data = pd.DataFrame(flags, columns=[f"has{j // 2}_{j}" for j in range(8)])
    assert marginal(data).names == tuple(data.columns)


def test_explicit_groups_win(people):
    data = pd.get_dummies(people)
    names = marginal(data, groups={"mine": ["job_cook", "age"]}).names
    assert names == ("mine", "gain", "male", "job_nurse", "job_self_made", "home_town")
    assert marginal(data, groups={}).names == tuple(data.columns)
    assert "job_cook / job_nurse / job_self_made" in marginal(data.assign(job=2.5)).names


def test_baseline_masking_warns_of_one_hot_columns(people):
    data = pd.get_dummies(people.drop(columns=["gain", "male"]), dtype=float)
    with pytest.warns(hs.HarsanyiWarning, match="'job', 'home_town' are one-hot") as caught:
        game = hs.tabular(nothing, data.iloc[0], background=data, masking="baseline")
    assert game.names == tuple(data.columns) and len(caught) == 1
    groups = {name: list(data.filter(like=name)) for name in ("job", "town")}
    with warnings.catch_warnings(action="error"):
        hs.tabular(nothing, data.iloc[0], background=data, groups=groups, masking="baseline")


@pytest.mark.parametrize("options", [{"tau": 0.5}, {"masking": "marginal", "samples": 9}])
def test_another_row_gets_the_game_that_tabular_gives_it(options):
    data = np.random.default_rng(0).normal(size=(20, 3))
    options = options | {"background": data, "output": "logits", "target": 1}
    other = hs.tabular(np.sin, data[0], **options).with_row(data[5])
    assert hs.explain(other) == hs.explain(hs.tabular(np.sin, data[5], **options))
    assert (other.with_row(data[5], target=2)(all_masks(3)) != other(all_masks(3))).all()


def test_the_mean_of_a_standardised_column_is_shown_as_zero():
    game = hs.tabular(lambda x: x.a + x.b, {"a": 1.5, "b": 2e-9}, baseline={"a": 1e-17, "b": 1e-9})
    printed = str(hs.explain(game))
    assert "a = 1.5 (vs 0)" in printed and "(vs 1e-09)" in printed

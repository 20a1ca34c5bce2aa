"""Reviews of the models and the data that users bring."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import harsanyi as hs

X = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 3)), columns=[*"abc"])


def additive(rows):
    return rows["a"] + 10 * rows["b"]


def values_of(model, data, **options):
    return hs.shapley_values(hs.review(model, data, **options))


@pytest.mark.parametrize("average", [False, True])
def test_an_ensemble_gives_the_mean_of_its_members(average):
    members = [kind().fit(X, X["a"] * X["b"]) for kind in (LinearRegression, DecisionTreeRegressor)]
    mean = sum(values_of(member, X[:3], background=X) for member in members) / 2
    found = values_of(hs.ensemble(members, average=average), X[:3], background=X)
    assert found.to_numpy() == approx(mean.to_numpy())


def test_a_module_in_training_mode_is_left_as_it_was():
    torch = pytest.importorskip("torch")
    module = torch.nn.Sequential(torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 1))
    found = values_of(module, X)
    assert module.training and not module[0].running_mean.any()
    true = (X - X.mean()) * module[1].weight.detach().numpy()
    assert found.to_numpy() == approx(true.to_numpy(), abs=1e-4)


def test_an_infinite_row_loses_no_others_and_is_told_once():
    data = X.copy()
    data.loc[0, "a"] = np.inf
    with pytest.warns(hs.HarsanyiWarning) as caught:
        run = hs.review(additive, data)
    assert sum("leaves out 1 of its 8" in str(each.message) for each in caught) == 1
    assert list(run.failures) == [0]
    assert hs.shapley_values(run)["a"].to_numpy() == approx(X["a"][1:] - X["a"][1:].mean())


def test_records_are_matched_by_name():
    records = X[["c", "b", "a"]].to_dict("records")
    true = ((X - X.mean()) * [1, 10, 0]).to_numpy()
    assert values_of(additive, X, background=records).to_numpy() == approx(true)
    assert values_of(additive, iter(records))[[*"abc"]].to_numpy() == approx(true)


@pytest.mark.parametrize("data", [X.iloc[0], X["a"], X.to_numpy()[0]])
def test_one_axis_is_no_table(data):
    with pytest.raises(ValueError, match=r"rows and columns, but has shape \(\d,\)"):
        hs.review(additive, data, background=X)


def test_categories_that_the_background_or_the_model_lacks():
    lightgbm = pytest.importorskip("lightgbm")
    train = pd.DataFrame({"kind": pd.Categorical([*"pqr"] * 20), "a": np.arange(60.0)})
    model = lightgbm.LGBMRegressor(n_estimators=3, min_child_samples=2, verbose=-1, n_jobs=1)
    model.fit(train, train["kind"].cat.codes)
    data = pd.DataFrame({"kind": pd.Categorical([*"rpz"]), "a": 1.0})
    known = data[1:2].assign(kind=pd.Categorical(["p"]))
    for rows, background in ((data, known), (known, data)):
        with pytest.warns(hs.HarsanyiWarning, match="never saw 'z'"):
            run = hs.review(model, rows, background=background)
        gains = model.predict(rows) - model.predict(background).mean()
        assert hs.shapley_values(run).sum(axis=1).to_numpy() == approx(gains)
        assert "never saw 'z'" in repr(run)


def test_dates_are_audited_in_ranges():
    data = X.assign(c=pd.date_range("2020-01-01", periods=8))
    own = hs.review(lambda rows: rows["c"].dt.day, data).audit("c").by_value(2)["own"]
    assert own.to_dict() == {"2020-01-01 to 2020-01-04": -2, "2020-01-05 to 2020-01-08": 2}


def test_shap_can_format_a_missing_value():
    shap = pytest.importorskip("shap")
    data = X.assign(c=[None, *"pqpqpqp"])
    shown = hs.review(lambda rows: rows["c"].isna() * 1.0, data).to_shap().display_data[0]
    assert shap.utils.format_value(shown[2], "%0.03f") == "nan"

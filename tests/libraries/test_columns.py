"""What a model knows of its columns: their categories, and which of them it never reads."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, feature_selection, impute, linear_model, model_selection, tree
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

import harsanyi as hs
from harsanyi._models.adapt import adapt
from harsanyi.files import model_categories

RNG = np.random.default_rng(0)
X = pd.DataFrame({
    "id": np.arange(60),
    "job": RNG.choice(["?", " Private", "NA"], 60),
    "size": RNG.normal(size=60),
    "code": RNG.choice([7, 9], 60),
})  # fmt: skip
Y = X["size"] + (X["job"] == "?")
KNOWN = {"job": [" Private", "?", "NA"], "code": [7, 9]}


def encoding(*before):
    return make_column_transformer(
        (make_pipeline(*before, pre.OneHotEncoder(handle_unknown="ignore")), ["job"]),
        (pre.OrdinalEncoder(), ["code"]),
        (pre.StandardScaler(), ["size"]),
    )


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: model_selection.GridSearchCV(model, {}, cv=2),
        lambda model: ensemble.VotingRegressor([("only", model)]),
    ],
)
def test_a_pipeline_tells_its_categories_and_what_it_drops(wrap):
    filled = encoding(impute.SimpleImputer(strategy="most_frequent"))
    model = wrap(make_pipeline(filled, linear_model.Ridge())).fit(X, Y)
    assert model_categories(model) == KNOWN
    assert (adapt(model).rejecting, adapt(model).unused_columns()) == ((3,), (0,))


def test_categories_are_unknown_where_a_step_may_change_them():
    lowered = encoding(pre.FunctionTransformer(lambda cells: cells.map(str.lower)))
    model = make_pipeline(lowered, linear_model.Ridge()).fit(X, Y)
    assert (model_categories(model), adapt(model).categorical) == ({"code": [7, 9]}, (1, 3))


def test_histogram_boosting_tells_its_categories():
    typed = X.astype({"job": "category", "code": "category"})
    assert (
        model_categories(ensemble.HistGradientBoostingRegressor(max_iter=1).fit(typed, Y)) == KNOWN
    )


def test_columns_that_are_not_selected_or_in_no_split_are_unused():
    numbers = X.drop(columns="job")
    best = feature_selection.SelectKBest(feature_selection.f_regression, k=1)
    selecting = make_pipeline(pre.StandardScaler(), best, linear_model.Ridge()).fit(numbers, Y)
    stump = tree.DecisionTreeRegressor(max_depth=1).fit(numbers, Y)
    mixing = make_pipeline(pre.Normalizer(), clone(best), linear_model.Ridge())
    assert adapt(selecting).unused_columns() == adapt(stump).unused_columns() == (0, 2)
    assert adapt(mixing.fit(numbers, Y)).unused_columns() == ()
    other = linear_model.Ridge().fit(numbers[["code"]], Y)
    assert adapt(hs.difference(stump, other)).unused_columns() == (0,)


def test_a_word_that_an_imputer_fills_in_is_one_of_the_models_categories():
    rows = pd.DataFrame({"work": ["farm", "shop", "?", "shop"]})
    imputer = impute.SimpleImputer(missing_values="?", strategy="most_frequent")
    model = make_pipeline(imputer, pre.OneHotEncoder(), linear_model.Ridge())
    assert model_categories(model.fit(rows, range(4))) == {"work": ["farm", "shop", "?"]}

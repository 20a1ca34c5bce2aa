"""The explained number is the untouched model's own, also when our own code is broken."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special
from sklearn import calibration, ensemble, linear_model, model_selection
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import harsanyi as hs
from harsanyi._models import check, frames, wrappers
from harsanyi._models.adapt import adapt

xgboost = pytest.importorskip("xgboost")
lightgbm = pytest.importorskip("lightgbm")
catboost = pytest.importorskip("catboost")

RNG = np.random.default_rng(0)
X = pd.DataFrame({
    "size": RNG.normal(size=120),
    "month": pd.Series(RNG.integers(1, 5, 120), dtype="int32").astype("category"),
    "open": RNG.random(120) < 0.5,
})  # fmt: skip
Y = X["size"] + 3 * (X["month"] == 2) + 9 * X["open"]
NUMBERS = X.astype(float)
ROW = int(np.flatnonzero(X["open"] & (X["month"] == 2))[0])
MASKINGS = pytest.mark.parametrize("masking", ["marginal", "baseline"])


def xgb(kind="Regressor", **options):
    options = {"n_estimators": 4, "n_jobs": 1, "enable_categorical": True, **options}
    return getattr(xgboost, f"XGB{kind}")(**options)


def lgbm():
    small = {"min_child_samples": 3, "min_data_per_group": 2, "cat_smooth": 1, "verbose": -1}
    return lightgbm.LGBMRegressor(n_estimators=4, learning_rate=0.5, n_jobs=1, **small)


def cat(**options):
    small = {"iterations": 8, "depth": 3, "thread_count": 1, "allow_writing_files": False}
    coded = {"cat_features": ("month", "open"), "one_hot_max_size": 4}
    return catboost.CatBoostRegressor(verbose=0, learning_rate=0.5, **small | coded | options)


def explained(model, data=X, **options):
    return hs.explain(hs.tabular(model, data.iloc[[ROW]], background=data, **options))


def full_mask(concepts):
    """The finished result's own sum, and not the prediction that it stores."""
    return concepts([True] * len(concepts.names))


@MASKINGS
@pytest.mark.parametrize("dtype", [bool, "boolean", object, "category"])
def test_catboost_with_booleans_as_categories(masking, dtype):
    data = X.astype({"open": dtype})
    model = cat().fit(data, Y)
    concepts = explained(model, data, masking=masking)
    assert full_mask(concepts) == approx(model.predict(data.iloc[[ROW]])[0])
    forest = adapt(model).forest()
    assert forest.predict(forest.encode(data))[:, 0] == approx(model.predict(data))


@MASKINGS
def test_nodes_that_xgboost_has_pruned_do_not_count(masking, caplog):
    labels = (Y + RNG.normal(0, 4, len(Y)) > 5) * 1
    model = xgb("Classifier", tree_method="exact", gamma=1, enable_categorical=False)
    model.fit(NUMBERS, labels)
    assert re.search(rb'"num_deleted":"[1-9]', model.get_booster().save_raw("json"))
    concepts = explained(model, NUMBERS, masking=masking, target=1)
    own = model.predict(NUMBERS.iloc[[ROW]], output_margin=True)[0]
    assert full_mask(concepts) == approx(own, abs=1e-5)
    assert "evaluating the model" not in caplog.text


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model_selection.GridSearchCV(model, {}, cv=2),
        lambda model: calibration.CalibratedClassifierCV(model, cv=2),
    ],
)
def test_narrow_integer_categories_inside_a_wrapper(wrap):
    model = wrap(xgb("Classifier")).fit(X, (Y > 5) * 1)
    own = model.predict_proba(X.iloc[[ROW]])[0, 1]
    for data in (X, X.astype({"month": "int64"})):
        concepts = explained(model, data, target=1, unit="probability", samples=5)
        assert full_mask(concepts) == approx(own, abs=1e-6)


def reversed_codes(column, known, codes=frames.codes):
    return len(known) - 1 - codes(column, known)


@MASKINGS
@pytest.mark.parametrize(
    ("make", "name", "broken"),
    [
        (xgb, "codes", reversed_codes),
        (lgbm, "codes", reversed_codes),
        (cat, "text", lambda value: f"{value}.0"),
        (lambda: ensemble.VotingRegressor([("only", xgb())]), "codes", reversed_codes),
        (lambda: model_selection.GridSearchCV(lgbm(), {}, cv=2), "codes", reversed_codes),
        (lambda: make_pipeline(FunctionTransformer(), xgb()), "codes", reversed_codes),
    ],
    ids=["xgboost", "lightgbm", "catboost", "vote", "search", "pipeline"],
)
def test_a_broken_preparation_is_left_out(monkeypatch, masking, make, name, broken):
    model = make().fit(X, Y)
    options = {"masking": masking, "samples": 8 if masking == "marginal" else None}
    sound, own = explained(model, **options), model.predict(X.iloc[[ROW]])[0]
    monkeypatch.setattr(frames, name, broken)
    assert adapt(model).outputs(X.iloc[[ROW]]).item() != approx(own, abs=0.1)
    concepts = explained(model, **options)
    assert full_mask(concepts) == approx(own, abs=1e-5)
    assert dict(concepts) == approx(dict(sound), abs=1e-4)


def test_a_wrong_link_is_left_out():
    model = linear_model.LogisticRegression().fit(NUMBERS, Y > 5)
    wrong = replace(adapt(model), predict=lambda rows: 2 * model.decision_function(rows))
    own = model.decision_function(NUMBERS.iloc[[ROW]])[0]
    assert full_mask(explained(wrong, NUMBERS, samples=3)) == approx(own)


@MASKINGS
def test_trees_that_are_read_wrongly_are_left_out(masking):
    model = ensemble.RandomForestRegressor(3, max_depth=3, random_state=0).fit(NUMBERS, Y)
    forest = adapt(model).forest()
    wrong = replace(adapt(model), forest=lambda: replace(forest, offset=forest.offset + 1))
    own = model.predict(NUMBERS.iloc[[ROW]])[0]
    assert full_mask(explained(wrong, NUMBERS, masking=masking)) == approx(own)


def test_a_module_whose_inputs_are_built_wrongly_is_refused():
    torch = pytest.importorskip("torch")
    model, raw = adapt(torch.nn.Linear(3, 1)), NUMBERS.to_numpy()[:2]
    assert check.settle(model, lambda some: raw[some], 2, raw=raw).output == "value"
    with pytest.raises(check.MismatchError, match="as you passed it"):
        check.settle(model, lambda some: raw[some][:, ::-1], 2, raw=raw)


def test_a_model_that_reads_what_masking_loses_is_refused():
    with pytest.raises(ValueError, match=r"as you passed it.*an index"):
        explained(lambda rows: rows["size"] + 10 * (rows.index == ROW), baseline="mean")


def test_a_finished_result_that_misses_the_model_is_refused():
    weights = np.ones(3)
    game = hs.tabular(lambda rows: rows @ weights, [1.0, 2, 3], baseline=0)
    weights[0] = 5
    with pytest.raises(ValueError, match="gives 10, but the model itself gives 6"):
        hs.explain(game)


class Passing:
    def __init__(self, model):
        self.model = model

    def predict(self, rows):
        return self.model.predict(rows)


class Capping(Passing):
    def predict(self, rows):
        return np.minimum(self.model.predict(rows), 50.0)


class Branching(Passing):
    def predict(self, rows):
        return self.model.predict(rows.abs() if isinstance(rows, pd.DataFrame) else rows)


def subclasses(base):
    class Training(base):
        def fit(self, rows, y):
            return super().fit(rows, y)

    class Logging(base):
        def predict(self, rows):
            self.used = True
            return super().predict(rows)

    class Capped(base):
        def predict(self, rows):
            return np.minimum(super().predict(rows), 5.0)

    return Training, Logging, Capped


@pytest.mark.parametrize(
    "made", [ensemble.RandomForestRegressor(3), xgb(), lgbm(), cat()], ids=type
)
def test_trees_are_read_behind_whatever_returns_their_scores_untouched(made):
    settings = {k: v for k, v in made.get_params().items() if k != "cat_features"}
    training, logging, capped = (
        kind(**settings).fit(NUMBERS, Y) for kind in subclasses(type(made))
    )
    for model in (training, logging, Passing(training)):
        assert type(wrappers.architecture(model)) is type(made)
        assert adapt(model).forest() is not None
    for model in (capped, Capping(training), Branching(training)):
        assert adapt(model).forest is None
    for model in (logging, capped):
        own = model.predict(NUMBERS.iloc[[ROW]])[0]
        assert full_mask(explained(model, NUMBERS, samples=4)) == approx(own, abs=1e-5)


def test_a_subclass_that_changes_a_helper_of_predict_is_only_called():
    class Tempered(linear_model.LogisticRegression):
        def decision_function(self, rows):
            return super().decision_function(rows) / 3

    model = Tempered().fit(NUMBERS, Y > 5)
    assert wrappers.layers(model) == [model]
    own = special.logit(model.predict_proba(NUMBERS.iloc[[ROW]])[0, 1])
    assert full_mask(explained(model, NUMBERS, samples=3)) == approx(own)


def test_a_subclass_is_followed_where_it_differs_on_masked_inputs_only():
    class Floored(xgboost.XGBClassifier):
        def predict_proba(self, rows):
            shares = super().predict_proba(rows)[:, 1].clip(0.4)
            return np.column_stack([1 - shares, shares])

    model = Floored(n_estimators=4, n_jobs=1).fit(NUMBERS, (Y > 5) * 1)
    game = hs.tabular(model, NUMBERS.iloc[[ROW]], baseline=0, target=1)
    assert game([True] * 3) > 0
    assert game([False] * 3) == approx(special.logit(0.4))


class Smoothed(ensemble.RandomForestClassifier):
    def predict_proba(self, rows):
        return super().predict_proba(rows).round(2)


@pytest.mark.parametrize(
    "model",
    [
        Smoothed(3, random_state=0),
        calibration.CalibratedClassifierCV(
            make_pipeline(StandardScaler(), linear_model.LogisticRegression()),
            method="isotonic",
            cv=2,
        ),
    ],
    ids=["subclass", "isotonic"],
)
@pytest.mark.filterwarnings("error")
def test_the_probability_is_explained_where_real_rows_have_no_log_odds(model):
    concepts = explained(model.fit(NUMBERS, Y > 5), NUMBERS, target=True, samples=10)
    own = model.predict_proba(NUMBERS.iloc[[ROW]])[0, 1]
    assert (concepts.unit, full_mask(concepts)) == ("probability", approx(own))

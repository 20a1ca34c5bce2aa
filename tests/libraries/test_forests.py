"""The trees that are read from each library give that library's own numbers."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse
from sklearn import compose, decomposition, ensemble, feature_selection, impute, tree
from sklearn import preprocessing as pre
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union

import harsanyi as hs
from harsanyi._models.adapt import adapt
from harsanyi.files import load_model

xgboost = pytest.importorskip("xgboost")
lightgbm = pytest.importorskip("lightgbm")
catboost = pytest.importorskip("catboost")

RNG = np.random.default_rng(0)
FULL = pd.DataFrame(RNG.normal(size=(300, 3)).round(1), columns=["a", "b", "c"])
HOLES = FULL.assign(a=FULL["a"].mask(RNG.random(300) < 0.2))
WORDS = HOLES.assign(
    kind=pd.Categorical.from_codes(RNG.integers(0, 40, 300), [f"k{i}" for i in range(40)]),
    side=pd.Categorical(RNG.choice(["up", "down"], 300)),
).iloc[:, [0, 3, 1, 4, 2]]
SCORE = FULL["a"] * FULL["b"] + FULL["c"] + HOLES["a"].isna()
SCORE += WORDS["kind"].cat.codes % 3 * (WORDS["side"] == "up")
Y = {
    "value": SCORE,
    "size": np.exp(SCORE / 3),
    "two": (SCORE > 0.5) * 1,
    "three": np.digitize(SCORE, [0, 1]),
    "pair": np.column_stack([SCORE, FULL["b"]]),
}


def xgb(kind="Regressor", **options):
    options = {"n_estimators": 4, "n_jobs": 1, "enable_categorical": True, **options}
    return getattr(xgboost, f"XGB{kind}")(**options)


def lgbm(kind="Regressor", **options):
    small = {"min_child_samples": 3, "min_data_per_group": 2, "cat_smooth": 1, "n_estimators": 4}
    return getattr(lightgbm, f"LGBM{kind}")(n_jobs=1, verbose=-1, **small | options)


def cat(kind="Regressor", **options):
    small = {"iterations": 6, "depth": 4, "thread_count": 1, "allow_writing_files": False}
    return getattr(catboost, f"CatBoost{kind}")(verbose=0, **small | options)


def hard_rows(data, forest, missing=True):
    """Numbers at and beside the thresholds, missing values, and categories in new company."""
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(
        {name: data[name].sample(300, random_state=j).array for j, name in enumerate(data)}
    )
    cuts = np.concatenate([t.threshold[t.left >= 0] for t in forest.trees])
    cuts = cuts[np.abs(cuts) < 1e30]
    single = cuts.astype(np.float32)
    near = [cuts, np.nextafter(cuts, 9), single, np.nextafter(single, 9), np.nextafter(single, -9)]
    for name in ("a", "b", "c"):
        rows.loc[:199, name] = rng.choice(np.concatenate(near), 200)
        rows.loc[rng.random(300) < 0.1, name] = 0.0
        rows.loc[rng.random(300) < 0.1 * missing, name] = np.nan
    return rows


def assert_read(model, data, missing=True):
    votes = adapt(model).floor and not adapt(model, unit="margin").inverse_link
    adapted = adapt(model, unit="probability" if votes and hasattr(model, "classes_") else "margin")
    forest = adapted.forest()
    rows = hard_rows(data, forest, missing)
    features = forest.encode(rows)
    expected = np.reshape(adapted.predict(rows), (len(rows), -1))
    assert forest.predict(features) == approx(expected, abs=1e-5)
    assert adapted.forest().trees is forest.trees
    for j, name in enumerate(rows):  # a column changes only the features that list it
        changed = forest.encode(rows.assign(**{name: rows[name].array[::-1]}))
        others = [j not in sources for sources in forest.sources]
        np.testing.assert_array_equal(changed[:, others], features[:, others])
    return forest


CATEGORIES = {"cat_features": ["kind", "side"]}


@pytest.mark.parametrize(
    ("model", "data", "y", "output"),
    [
        (xgb(), WORDS, "value", "value"),
        (xgb(missing=0.0), HOLES, "value", "value"),
        (xgb(objective="count:poisson"), HOLES, "size", "margins"),
        (xgb(booster="dart", rate_drop=0.5), WORDS, "value", "value"),
        (xgb(tree_method="exact", gamma=3, enable_categorical=False), HOLES, "value", "value"),
        (xgb(), HOLES, "pair", "value"),
        (xgb(multi_strategy="multi_output_tree"), HOLES, "pair", "value"),
        (xgb("Classifier"), WORDS, "two", "logits"),
        (xgb("Classifier", num_parallel_tree=2, subsample=0.5), WORDS, "three", "logits"),
        (xgb("RFClassifier"), HOLES, "two", "logits"),
        (lgbm(), WORDS, "value", "value"),
        (lgbm(zero_as_missing=True), HOLES, "value", "value"),
        (lgbm(use_missing=False), HOLES, "value", "value"),
        (lgbm(objective="gamma", boosting_type="dart"), HOLES, "size", "margins"),
        (lgbm("Classifier"), WORDS, "three", "logits"),
        (lgbm("Classifier", boosting_type="rf", colsample_bytree=0.6), WORDS, "two", "logits"),
        (cat(), HOLES, "value", "value"),
        (cat(nan_mode="Max", loss_function="Poisson"), HOLES, "size", "margins"),
        (cat(loss_function="MultiRMSE"), HOLES, "pair", "value"),
        (cat(**CATEGORIES, iterations=30, learning_rate=0.5), WORDS, "value", "value"),
        (cat("Classifier", **CATEGORIES), WORDS, "three", "logits"),
        (cat("Classifier", **CATEGORIES, grow_policy="Lossguide"), WORDS, "three", "logits"),
        (cat(**CATEGORIES, grow_policy="Depthwise", one_hot_max_size=50), WORDS, "value", "value"),
        (tree.DecisionTreeClassifier(), HOLES, "three", "probabilities"),
        (tree.ExtraTreeRegressor(), HOLES, "pair", "value"),
        (
            ensemble.RandomForestClassifier(3, class_weight="balanced"),
            HOLES,
            "two",
            "probabilities",
        ),
        (ensemble.ExtraTreesRegressor(3), FULL, "value", "value"),
        (ensemble.GradientBoostingRegressor(n_estimators=3, loss="huber"), FULL, "value", "value"),
        (ensemble.GradientBoostingClassifier(n_estimators=3), FULL, "three", "logits"),
        (ensemble.HistGradientBoostingClassifier(max_iter=3), HOLES, "three", "logits"),
        (
            ensemble.HistGradientBoostingRegressor(loss="gamma", max_iter=3),
            HOLES,
            "size",
            "margins",
        ),
        (
            ensemble.HistGradientBoostingRegressor(max_iter=3, categorical_features=[1, 3]),
            *(WORDS, "value", "value"),
        ),
        (GridSearchCV(lgbm(), {"num_leaves": [3, 5]}, cv=2), WORDS, "value", "value"),
    ],
    ids=lambda part: part if isinstance(part, str) else type(part).__name__,
)
def test_trees_give_the_models_own_output(model, data, y, output):
    model.fit(data, Y[y])
    takes_nan = not type(model).__name__.startswith("GradientBoosting")
    assert assert_read(model, data, takes_nan).output == output


@pytest.mark.parametrize("name", ["m.json", "m.txt", "m.cbm", "cat.json"])
def test_early_stopping_and_files(tmp_path, name):
    stop = {"early_stopping_rounds": 2, "learning_rate": 0.9}
    held_out = [(WORDS[200:], SCORE[200:])]
    if name == "m.json":
        model = xgb(n_estimators=40, **stop).fit(WORDS[:200], SCORE[:200], eval_set=held_out)
    elif name == "m.txt":
        model = lgbm(n_estimators=40, **stop).fit(WORDS[:200], SCORE[:200], eval_set=held_out)
    else:
        model = cat(iterations=40, **CATEGORIES, **stop)
        model.fit(WORDS[:200], SCORE[:200], eval_set=held_out)
    form = {"format": "json"} if name == "cat.json" else {}
    getattr(model, "booster_", model).save_model(str(tmp_path / name), **form)
    for given in (model, load_model(tmp_path / name)):
        forest = assert_read(given, WORDS)
        assert len(forest.trees) < 40
        assert forest.predict(forest.encode(WORDS))[:, 0] == approx(model.predict(WORDS), abs=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        lgbm(),
        cat(**CATEGORIES),
        ensemble.HistGradientBoostingRegressor(max_iter=3, categorical_features=[1, 3]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_unseen_categories(model):
    forest = adapt(model.fit(WORDS, SCORE)).forest()
    rows = WORDS.assign(kind=WORDS["kind"].cat.rename_categories({"k1": "new", "k2": "other"}))
    assert forest.predict(forest.encode(rows))[:, 0] == approx(model.predict(rows))


@pytest.mark.parametrize("model", [xgb(), lgbm(), cat(), tree.DecisionTreeRegressor()], ids=type)
def test_sparse_rows_and_retraining(model):
    rows = sparse.csr_matrix(FULL.where(FULL.abs() > 0.5, 0))
    for y in (SCORE, -SCORE):
        forest = adapt(model.fit(rows, y)).forest()
        assert forest.predict(forest.encode(rows))[:, 0] == approx(model.predict(rows), abs=1e-5)


def numeric(*steps):
    encode = (pre.OneHotEncoder(min_frequency=8, drop="first"), ["kind"])
    branches = [encode, (make_pipeline(*steps), ["c", "a"]), (pre.OrdinalEncoder(), [3])]
    return compose.make_column_transformer(*branches, remainder="passthrough")


@pytest.mark.parametrize(
    "steps",
    [
        [numeric(impute.SimpleImputer(add_indicator=True), pre.StandardScaler())],
        [numeric(impute.SimpleImputer(), pre.KBinsDiscretizer(3, strategy="uniform"))],
        [numeric(make_union(pre.FunctionTransformer(np.tanh), pre.MinMaxScaler()))],
        [numeric(impute.SimpleImputer()), impute.SimpleImputer(), feature_selection.SelectKBest()],
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_pipelines_that_work_column_by_column(steps):
    forest = assert_read(make_pipeline(*steps, xgb()).fit(WORDS, Y["three"]), WORDS)
    assert all(len(sources) == 1 for sources in forest.sources)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(decomposition.PCA(), xgb()),
        make_pipeline(pre.Normalizer(), xgb()),
        make_pipeline(pre.PolynomialFeatures(), xgb()),
        make_pipeline(impute.KNNImputer(), xgb()),
        make_pipeline(pre.FunctionTransformer(lambda rows: rows - rows.mean()), xgb()),
        compose.TransformedTargetRegressor(xgb(), func=np.log, inverse_func=np.exp),
        ensemble.GradientBoostingRegressor(n_estimators=2, init=tree.DecisionTreeRegressor()),
        lgbm(linear_tree=True),
        xgb(booster="gblinear"),
    ],
)
def test_other_models_have_no_forest(model):
    read = adapt(model.fit(FULL, Y["size"])).forest
    assert read is None or read() is None


@pytest.mark.parametrize(
    ("model", "y", "exact"),
    [
        (xgb("Classifier"), "two", {None, "log-odds", "margin"}),
        (lgbm("Classifier"), "three", {"margin"}),
        (lgbm("Classifier", objective="ova"), "three", {None, "log-odds", "margin"}),
        (lgbm("Classifier", sigmoid=2), "two", {"margin"}),
        (ensemble.RandomForestClassifier(3), "three", {"probability"}),
        (xgb(objective="reg:gamma"), "size", {"margin"}),
        (cat(loss_function="MultiRMSE"), "pair", {None, "margin"}),
        (tree.DecisionTreeRegressor(), "value", {None, "margin"}),
    ],
)
@pytest.mark.filterwarnings("ignore:Probabilities within")
def test_leaf_weights_give_the_explained_number(model, y, exact):
    model.fit(FULL, Y[y])
    units = {None, *exact}
    units |= {"log-odds", "probability"} if y in ("two", "three") else set()
    for unit in units:
        game = hs.tabular(model, FULL.iloc[0], baseline=FULL.mean(), target=0, unit=unit)
        rules = game
        forest = rules.model.forest()
        linear = rules.scorer.leaf_weights(forest.output, len(forest.offset))
        assert (linear is not None) == (unit in exact)
        if linear is None:
            assert rules.scorer.exact_unit(forest.output) in exact
        else:
            outputs = forest.predict(forest.encode(FULL[:1]))
            assert outputs @ linear[0] + linear[1] == approx(game([True] * 3), abs=1e-5)

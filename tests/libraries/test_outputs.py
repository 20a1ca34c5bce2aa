"""What an output is comes from the model or from the user, and is never guessed."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from planted import all_masks
from pytest import approx
from sklearn import compose, linear_model, svm, tree

import harsanyi as hs
from harsanyi._models import wrappers

torch = pytest.importorskip("torch")
nn = torch.nn

X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))
SIZE, THREE = np.exp(X["a"] + X["b"]), np.digitize(X["a"], [-0.5, 0.5])
ROW, MASKS = np.array([1.0, -2, 0.5]), all_masks(3)
WEIGHTS = np.array([[3.0, 0, 0], [0, 1, 0], [1, 0, 1]])  # of each output


def layer():
    made = nn.Linear(3, 3, bias=False)
    made.weight.data = torch.tensor(WEIGHTS, dtype=torch.float32)
    return made


class Ending(nn.Module):
    def __init__(self, end):
        super().__init__()
        self.layer, self.end = layer(), end

    def forward(self, rows):
        return self.end(self.layer(rows))


def exported(module, **options):
    return torch.export.export(module, (torch.ones(3, 3),), **options)


def values(model, **options):
    return hs.tabular(model, ROW, baseline=0, **options)(MASKS)


def heads(scores):
    return torch.stack([column.sigmoid() for column in scores.T], dim=1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Sequential(layer(), nn.Sigmoid()),
        lambda: Ending(torch.sigmoid),
        lambda: Ending(heads),
        lambda: nn.DataParallel(Ending(torch.sigmoid)),
        lambda: torch.jit.trace(Ending(torch.sigmoid), torch.ones(2, 3)),
        lambda: exported(Ending(torch.sigmoid)).module(),
    ],
    ids=["sequential", "function", "heads", "parallel", "traced", "exported"],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_sigmoid_outputs_each_get_their_own_log_odds(make):
    concepts = hs.explain(hs.tabular(make(), ROW, baseline=0))
    assert (concepts.target, concepts.unit) == (0, "log-odds")
    assert concepts(MASKS) == approx(MASKS * ROW @ WEIGHTS[0], abs=1e-4)


@pytest.mark.parametrize("end", [nn.functional.softplus, torch.exp, lambda x: 1 / (1 + (-x).exp())])
def test_outputs_that_cannot_be_logits_are_asked_about(end):
    with pytest.raises(ValueError, match=r"3 outputs of Ending come from.*output="):
        values(Ending(end))
    own = end(torch.tensor(MASKS * ROW @ WEIGHTS[0]))
    assert values(Ending(end), output="value") == approx(own.numpy(), abs=1e-5)


def test_logits_that_happen_to_lie_between_0_and_1_stay_logits():
    module = nn.Sequential(layer(), nn.Sigmoid(), nn.Linear(3, 2, bias=False))
    module[2].weight.data = torch.tensor([[1.0, 0, 0], [0, 1, 0]])  # so they equal two sigmoids
    logits = module(torch.tensor(MASKS * ROW).float()).detach().numpy()
    assert values(module, target=0) == approx(logits[:, 0] - logits[:, 1], abs=1e-6)


def test_the_mean_over_draws_of_sigmoid_outputs_is_asked_about():
    from harsanyi._models.networks.ensemble import WeightDraws

    network = WeightDraws(Ending(torch.sigmoid), lambda draw: {}, 2)
    assert values(network, target=0)[0] == approx(MASKS * ROW @ WEIGHTS[0], abs=1e-4)
    with pytest.raises(ValueError, match="come from its sigmoid"):
        values(network.predictive(2))


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_exported_module_takes_any_number_of_masks(dynamic):
    module = nn.Sequential(layer(), nn.Dropout(), nn.Tanh(), layer()).eval()
    shapes = ({0: torch.export.Dim("rows")},) if dynamic else None
    program = exported(module, dynamic_shapes=shapes)
    for given in (program, program.module()):
        assert values(given) == approx(values(module), abs=1e-6)


def test_torch_wrappers_are_found_by_their_structure():
    class Handing(nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def forward(self, *args, **kwargs):
            return self.inner(*args, **kwargs)

    inner = layer()
    compiled = torch.compile(Handing(inner), backend="eager")
    assert wrappers.layers(nn.DataParallel(compiled))[1:] == [compiled, compiled._orig_mod, inner]
    with_a_head = Handing(inner)
    with_a_head.head = nn.Linear(3, 1)
    assert wrappers.architecture(with_a_head) is with_a_head


def test_a_network_of_two_inputs_is_shown_the_function_to_write():
    class Two(nn.Module):
        def forward(self, sizes, colours):
            return sizes.sum(1) * colours.sum(1)

    parts = [np.ones(3), np.ones(2)]
    for make in (
        lambda: hs.tabular(Two(), parts, baseline=0),
        lambda: hs.array(Two(), parts, segments=[0, 1], baseline=0),
        lambda: hs.tabular(Two(), np.ones(5), baseline=0),
        lambda: hs.connect(Two(), lambda masks: [masks * 1.0, masks[:, :1] * 1.0], ["a", "b"]),
    ):
        with pytest.raises(TypeError, match=r"np.hstack.*lambda x: model\(x\[:, :width_of_a\]"):
            make()


class Served:
    """Has only `predict`, as an MLflow pyfunc does."""

    def __init__(self, predict):
        self.call = predict

    def predict(self, rows):
        return self.call(rows)


class Holding:
    def __init__(self, model):
        self.model = model

    def predict(self, rows):
        return self.model.predict(rows) * 1.0


def test_class_numbers_are_not_taken_for_amounts():
    classifier = linear_model.LogisticRegression().fit(X, THREE)
    for model, masking in [
        (Served(classifier.predict), "baseline"),
        (Served(classifier.predict).predict, "baseline"),
        (Served(lambda rows: classifier.predict(rows) * 1.0), "marginal"),
        (Holding(classifier), "baseline"),
    ]:
        options = {"background": X, "masking": masking}
        with pytest.raises(ValueError, match=r'classes or amounts.*output="value"'):
            hs.tabular(model, X.iloc[0], **options)
        game = hs.tabular(model, X.iloc[0], output="value", **options)
        assert game([True] * 3) == classifier.predict(X[:1])
    amounts = Served(linear_model.Ridge().fit(X, SIZE).predict)
    assert hs.explain(hs.tabular(amounts, X.iloc[0], background=X)).unit == "value"


@pytest.mark.parametrize(
    "model",
    [
        lambda rows: rows["a"],
        svm.SVR().fit(X, SIZE),
        compose.TransformedTargetRegressor(func=np.log, inverse_func=np.exp).fit(X, SIZE),
    ],
)
def test_the_margin_is_refused_where_no_link_is_known(model):
    with pytest.raises(ValueError, match=r'unit="margin" does not apply.*no known link'):
        hs.tabular(model, X.iloc[0], background=X, unit="margin")


def test_the_prediction_is_a_regressors_own_scale():
    booster = pytest.importorskip("lightgbm").LGBMRegressor(objective="poisson", verbose=-1)
    own = booster.set_params(n_estimators=3, n_jobs=1).fit(X, SIZE).predict(X[:1])[0]
    found = {
        unit: hs.explain(hs.tabular(booster, X.iloc[0], background=X[:5], unit=unit))
        for unit in (None, "prediction")
    }
    assert (found[None].subject.link, found[None].prediction) == ("log", approx(np.log(own)))
    assert (found["prediction"].subject.link, found["prediction"].prediction) == ("", approx(own))
    classifier = linear_model.LogisticRegression().fit(X, THREE)
    with pytest.raises(ValueError, match=r'predicts no amount.*unit="probability"'):
        hs.tabular(classifier, X.iloc[0], background=X, unit="prediction")


@pytest.mark.parametrize("masking", ["marginal", "baseline"])
def test_a_regressor_with_several_outputs_explains_the_first(masking):
    catboost = pytest.importorskip("catboost")
    small = {"iterations": 3, "depth": 2, "thread_count": 1, "allow_writing_files": False}
    uncertain = catboost.CatBoostRegressor(loss_function="RMSEWithUncertainty", verbose=0, **small)
    two = linear_model.Ridge().fit(X, np.column_stack([SIZE, SIZE + 100]))
    for model in (uncertain.fit(X, 100 * X["a"]), two):
        own = model.predict(X[:1])[0]
        concepts = hs.explain(hs.tabular(model, X.iloc[0], background=X[:9], masking=masking))
        assert own[1] > own[0]
        assert (concepts.target, concepts.prediction) == (0, approx(own[0]))


def test_a_function_that_hands_on_class_numbers_is_asked_about_and_a_count_is_not():
    classifier = linear_model.LogisticRegression().fit(X, THREE)
    counted = tree.DecisionTreeRegressor().fit(X, THREE)

    def chosen(rows):
        return classifier.predict(rows)

    for function in (
        chosen,
        lambda rows: chosen(rows) * 1.0,
        lambda rows: (rows @ WEIGHTS).to_numpy().argmax(axis=1),
        partial(linear_model.LogisticRegression.predict, classifier),
    ):
        with pytest.raises(ValueError, match=r'classes or amounts.*output="value"'):
            hs.tabular(function, X.iloc[0], background=X)
        hs.tabular(function, X.iloc[0], background=X, output="value")
    for function in (
        lambda rows: (rows > 0).sum(axis=1),
        lambda rows: chosen(rows) == 2,
        lambda rows: counted.predict(rows),
    ):
        assert hs.tabular(function, X.iloc[0], background=X)([True] * 3) == sum(function(X[:1]))

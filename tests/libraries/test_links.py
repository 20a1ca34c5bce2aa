"""statsmodels' and interpret's models are additive before their links."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special

import harsanyi as hs
from harsanyi.files import model_categories

sm = pytest.importorskip("statsmodels.api")
smf = pytest.importorskip("statsmodels.formula.api")

RNG = np.random.default_rng(0)
X = pd.DataFrame({
    "a": RNG.normal(size=150),
    "b b": RNG.uniform(1, 3, 150),
    "town": RNG.choice(["Bern", "Chur", "Zug"], 150),
    "floor": RNG.integers(0, 3, 150),
})  # fmt: skip
SUM = X["a"] + np.log(X["b b"]) + (X["town"] == "Zug") - 0.3 * X["floor"]
DATA = X.assign(
    yes=(SUM + RNG.logistic(size=150) > 0.5) * 1,
    count=RNG.poisson(np.exp(SUM / 2)),
    grade=np.digitize(SUM + RNG.logistic(size=150), [0, 1.5]) + 1,
)
TERMS = "a + np.log(Q('b b')) + town + C(floor)"
NUMBERS = sm.add_constant(X[["a", "b b"]])
ROW, QUIET = X.iloc[[3]], {"disp": 0}


def explained(model, data=DATA, **options):
    return hs.explain(hs.tabular(model, data[3:4], background=data[:20], **options))


def assert_additive(concepts):
    assert max(abs(effect) for concept, effect in concepts if len(concept) == 1) > 0.05
    assert [effect for concept, effect in concepts if len(concept) > 1 and abs(effect) > 1e-9] == []


@pytest.mark.parametrize(
    ("fit", "data"),
    [
        (lambda: smf.logit(f"yes ~ {TERMS}", DATA).fit(**QUIET), DATA),
        (lambda: smf.glm(f"yes ~ {TERMS}", DATA, family=sm.families.Binomial()).fit(), DATA),
        (lambda: sm.Logit(DATA["yes"], NUMBERS).fit(**QUIET), NUMBERS),
        (lambda: sm.Logit(DATA["yes"], NUMBERS.to_numpy()).fit(**QUIET), NUMBERS.to_numpy()),
    ],
)
def test_a_logit_is_additive_in_its_log_odds(fit, data):
    model = fit()
    concepts = explained(model, data, target=1)
    own = special.logit(np.ravel(model.predict(data[3:4]))[0])
    assert (concepts.unit, concepts.prediction) == ("log-odds", approx(own))
    assert_additive(concepts)
    assert_additive(explained(model.predict, data, output="probabilities"))


@pytest.mark.parametrize(
    "fit",
    [
        lambda: smf.glm(f"count ~ {TERMS}", DATA, family=sm.families.Poisson()).fit(),
        lambda: smf.poisson(f"count ~ {TERMS}", DATA).fit(**QUIET),
        lambda: smf.negativebinomial(f"count ~ {TERMS}", DATA).fit(**QUIET),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_count_model_is_additive_on_the_margin(fit):
    model = fit()
    own, concepts = model.predict(ROW).item(), explained(model, unit="margin")
    assert concepts.names == tuple(X.columns)
    assert (concepts.prediction, concepts.subject.link) == (approx(np.log(own)), "log")
    assert_additive(concepts)
    for unit in (None, "prediction"):
        assert explained(model, unit=unit).prediction == approx(own)


def test_other_links_are_not_taken_for_the_logit():
    family = sm.families.Binomial(sm.families.links.CLogLog())
    formula = f"yes ~ {TERMS}"
    for model in (
        smf.probit(formula, DATA).fit(**QUIET),
        smf.glm(formula, DATA, family=family).fit(),
    ):
        own = model.predict(ROW).item()
        assert explained(model, target=1).prediction == approx(special.logit(own))
        margin = explained(model, target=1, unit="margin")
        assert margin.prediction == approx(model.predict(ROW, which="linear").item())
        assert_additive(margin)


def test_models_of_several_classes_know_their_labels():
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    by_formula = smf.mnlogit(f"grade ~ {TERMS}", DATA).fit(**QUIET)
    by_columns = sm.MNLogit(DATA["grade"], NUMBERS).fit(**QUIET)
    ordered = OrderedModel(DATA["grade"], X[["a", "b b"]]).fit(method="bfgs", **QUIET)
    for model, data in ((by_formula, X), (by_columns, NUMBERS), (ordered, X[["a", "b b"]])):
        own = np.ravel(model.predict(data[3:4]))[2]
        assert explained(model, data, target=3).prediction == approx(special.logit(own))
    assert_additive(explained(by_formula, target=(3, 1)))


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
def test_a_formula_tells_its_columns_and_categories(monkeypatch, engine):
    from statsmodels import formula

    monkeypatch.setattr(formula.options, "formula_engine", engine)
    model = smf.ols("count ~ a * town + C(floor)", DATA).fit()
    assert model_categories(model) == {"town": ["Bern", "Chur", "Zug"], "floor": [0, 1, 2]}
    concepts = explained(model, baseline="mean", unit="margin")
    assert concepts.names == ("a", "town", "floor")
    assert concepts.prediction == approx(model.predict(ROW).item())


def test_what_cannot_be_read_is_refused():
    with pytest.raises(ValueError, match="not fitted"):
        explained(smf.ols("count ~ a", DATA))
    inflated = sm.ZeroInflatedPoisson(DATA["count"], NUMBERS).fit(
        maxiter=2, warn_convergence=False, **QUIET
    )
    with pytest.raises(ValueError, match="no known link"):
        explained(inflated, NUMBERS, unit="margin")


@pytest.mark.parametrize(
    ("kind", "y", "options", "unit"),
    [
        ("Classifier", "yes", {}, None),
        ("Classifier", "grade", {}, "margin"),
        ("Regressor", "count", {"objective": "poisson_deviance"}, "margin"),
    ],
)
def test_an_ebm_is_the_sum_of_its_terms(kind, y, options, unit):
    glassbox = pytest.importorskip("interpret.glassbox")
    types = ["continuous", "continuous", "nominal", "nominal"]
    quick = {"outer_bags": 1, "max_rounds": 20, "smoothing_rounds": 0, "n_jobs": 1}
    model = getattr(glassbox, f"ExplainableBoosting{kind}")(
        feature_types=types, interactions=0, learning_rate=0.2, **quick, **options
    ).fit(X, DATA[y])
    terms = model.eval_terms(X[:20])
    terms = terms[..., 0] if y == "grade" else terms
    target = None if kind == "Regressor" else 1
    concepts = explained(model, X, unit=unit, target=target)
    assert [concepts[name] for name in X] == approx(terms[3] - terms.mean(axis=0))
    assert_additive(concepts)
    assert model_categories(model)["floor"] == ["0", "1", "2"]
    typical = hs.tabular(model, ROW, background=X, masking="baseline").baseline
    assert typical["floor"].item() == X["floor"].mode().item()


@pytest.mark.parametrize("outcome", [DATA["yes"] == 1, DATA["yes"].map({0: "no", 1: "yes"})])
def test_a_binomial_model_of_words_or_truths_predicts_the_class_that_it_lists_first(outcome):
    binomial = sm.families.Binomial()
    model = smf.glm(f"said ~ {TERMS}", DATA.assign(said=outcome), family=binomial).fit()
    of_ones = smf.glm(f"yes ~ {TERMS}", DATA, family=binomial).fit().predict(ROW).item()
    concepts = explained(model, target=outcome.max())
    assert concepts.prediction == approx(special.logit(of_ones))

"""`unit` for functions and torch modules."""

import numpy as np
import pytest
from planted import all_masks
from pytest import approx
from scipy import special

import harsanyi as hs
from harsanyi._models.scores import UNITS, Score

WEIGHTS = np.array([[1.0, -2.0, 0.5], [0.3, 1.0, -1.0]])
MASKS = all_masks(2)
LOGITS = MASKS @ WEIGHTS


def values(model, **options):
    return hs.connect(model, lambda masks: masks * 1.0, ["a", "b"], **options)(MASKS)


def test_each_unit_from_logits():
    shares = special.softmax(LOGITS, axis=1)[:, 1]
    expected = {"probability": shares, "log-odds": special.logit(shares), "margin": LOGITS[:, 1]}
    for unit, numbers in expected.items():
        assert values(lambda x: x @ WEIGHTS, output="logits", target=1, unit=unit) == approx(
            numbers
        )
    lone = values(lambda x: x @ WEIGHTS[:, 0], output="logits", target=0, unit="probability")
    assert lone == approx(special.expit(-LOGITS[:, 0]))


def test_a_torch_module():
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(2, 3, bias=False).double()
    layer.weight.data = torch.tensor(WEIGHTS.T)
    for module in (layer, torch.nn.Sequential(layer, torch.nn.Softmax(1))):
        found = [
            hs.tabular(module, [1.0, 1.0], baseline=0, target=2, unit=unit)(MASKS)
            for unit in ("probability", "margin")
        ]
        assert found == [approx(special.softmax(LOGITS, axis=1)[:, 2]), approx(LOGITS[:, 2])]


@pytest.mark.parametrize("width", [1, 2, 3])
def test_the_differentiable_score_is_the_same_number(width):
    torch = pytest.importorskip("torch")
    outputs = np.random.default_rng(0).dirichlet(np.ones(max(width, 2)), 5)[:, :width]
    for output, units in UNITS.items():
        for unit in units:
            score = Score(output, 0, 1e-12, unit)
            assert score.differentiable(torch.tensor(outputs)).numpy() == approx(score(outputs))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unit": "probability"}, 'gives a value.*output="logits"'),
        ({"unit": "margin", "output": "probabilities"}, 'no raw score.*unit="probability"'),
        ({"unit": "odds"}, "unit must be one of"),
    ],
)
def test_units_that_do_not_apply(options, message):
    with pytest.raises(ValueError, match=message):
        values(lambda x: x.mean(axis=1), **options)

"""A target of one class against another."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from planted import all_masks
from pytest import approx
from scipy import special
from sklearn.linear_model import LogisticRegression

import harsanyi as hs
from harsanyi._cli import main
from harsanyi._models.scores import UNITS, Contrast

WEIGHTS = np.array([[1.0, -2.0, 0.5], [0.3, 1.0, -1.0]])
MASKS = all_masks(2)
LOGITS = MASKS @ WEIGHTS
SHARES = special.softmax(LOGITS, axis=1)
APART = special.expit(LOGITS)


@pytest.mark.parametrize(
    ("outputs", "output", "unit", "expected"),
    [
        (LOGITS, "logits", None, np.log(SHARES[:, 1] / SHARES[:, 0])),
        (SHARES, "probabilities", None, LOGITS[:, 1] - LOGITS[:, 0]),
        (APART, "probabilities", None, np.log(APART[:, 1] / APART[:, 0])),
        (LOGITS, "logits", "probability", SHARES[:, 1] - SHARES[:, 0]),
        (LOGITS, "logits", "margin", LOGITS[:, 1] - LOGITS[:, 0]),
        (LOGITS, "value", None, LOGITS[:, 1] - LOGITS[:, 0]),
        (LOGITS[:, 0], "logits", None, LOGITS[:, 0]),
        (APART[:, 0], "probabilities", "probability", 2 * APART[:, 0] - 1),
    ],
)
def test_each_scale(outputs, output, unit, expected):
    def build(masks):
        return (masks[:, None] == MASKS).all(axis=2).argmax(axis=1)

    options = {"target": (1, 0), "output": output, "unit": unit}
    concepts = hs.explain(hs.connect(outputs.__getitem__, build, ["a", "b"], **options))
    assert (concepts.target, concepts(MASKS)) == ("1 vs 0", approx(expected))
    assert (concepts.unit == "probability difference") == (unit == "probability")


@pytest.mark.parametrize("width", [1, 2, 3])
def test_gradients_and_leaf_weights_give_the_same_number(width):
    torch = pytest.importorskip("torch")
    outputs = np.random.default_rng(0).dirichlet(np.ones(max(width, 2)), 5)[:, :width]
    for output, units in UNITS.items():
        for unit in units:
            score = Contrast(output, 0, 1e-12, unit, rival=1)
            assert score.differentiable(torch.tensor(outputs)).numpy() == approx(score(outputs))
            if (linear := score.linear(width)) is not None:
                assert outputs @ linear[0] + linear[1] == approx(score(outputs))
    assert Contrast("logits", 0, 0, "log-odds", rival=2).leaf_weights("logits", 3)[0] == approx(
        [1, 0, -1]
    )


def test_only_the_two_classes_can_be_clipped():
    shares = np.array([[0.5, 0.5, 0.0]])
    assert not Contrast("probabilities", 0, 1e-4, "log-odds", rival=1).clips(shares)
    assert Contrast("probabilities", 0, 1e-4, "log-odds", rival=2).clips(shares)


def test_texts_and_images():
    def counts(texts):
        return np.array([[text.count(word) for word in ("red", "green", "blue")] for text in texts])

    options = {"output": "logits", "labels": ["r", "g", "b, navy"]}
    words = hs.explain(hs.text(counts, "red green blue", target=("r", "g"), **options))
    assert [words[name] for name in words.names] == approx([1, -1, 0])
    picture = np.ones((3, 4, 4)) * np.array([0.9, 0.5, 0.2])[:, None, None]
    options |= {"target": ("r", "navy"), "grid": 2, "baseline": 0}
    patches = hs.explain(hs.image(lambda batch: batch.mean(axis=(2, 3)), picture, **options))
    assert (patches.target, patches["r1c1"]) == ("r vs b, navy", approx(0.7 / 4))


X = np.random.default_rng(0).normal(size=(60, 2))
MODEL = LogisticRegression().fit(X, (X @ WEIGHTS).argmax(axis=1) + 1)


@pytest.mark.parametrize(
    ("target", "message"),
    [((1, 1), "against itself"), ((1, 2, 3), "or two"), ((None, 1), "or two"), ((1, 0), "1, 2, 3")],
)
def test_bad_pairs(target, message):
    with pytest.raises(ValueError, match=message):
        hs.tabular(MODEL, X[0], background=X, target=target)


def test_the_command_line(tmp_path):
    import joblib

    joblib.dump(MODEL, tmp_path / "m.joblib")
    np.savetxt(tmp_path / "d.csv", X, delimiter=",", header="a,b", comments="")
    command = ["explain", str(tmp_path / "m.joblib"), str(tmp_path / "d.csv"), "--trust", "--row=0"]
    printed = CliRunner().invoke(main, [*command, "--target=3", "--against=1", "--json"]).stdout
    shares = MODEL.predict_proba(X[:1])[0]
    assert json.loads(printed)["prediction"] == approx(np.log(shares[2] / shares[0]))
    assert "--against needs --target" in CliRunner().invoke(main, [*command, "--against=1"]).stderr

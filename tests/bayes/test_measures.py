import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import harsanyi as hs
from harsanyi import bayes


def planted(a, b, both, target=0):
    def model(X):
        return np.repeat((X @ [a, b] + both * X.prod(1))[:, None], 2, axis=1)

    return hs.explain(hs.tabular(model, np.ones(2), baseline=0.0, output="value", target=target))


def test_generalization_by_hand():
    train = [planted(1, 0, 1), planted(3, 2, 1), planted(1, 1, 4, target=1)]
    test = [planted(1, -1, 1), planted(1, 1, 1, target=1)]
    # Class 0 compares (2, 1) with (1, -1): 1 shared, of 2 + 1 + 1.
    expected = [(1 / 4 + 1) / 2, (1 + 1 / 4) / 2]
    assert bayes.generalization(train, test).tolist() == pytest.approx(expected)
    assert bayes.generalization({"a": train[:2]}, {"a": test[0]}).tolist() == [0.25, 1.0]
    with pytest.raises(ValueError, match="same classes"):
        bayes.generalization(train, test[:1])


effects = st.tuples(*[st.integers(-5, 5).filter(bool)] * 3)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(effects, effects)
def test_generalization_is_equation_19(one, other):
    a, b = (np.maximum([*v[:2], *np.negative(v[:2])], 0) for v in (one, other))
    found = bayes.generalization(planted(*one), planted(*other))
    assert found[1] == pytest.approx(np.minimum(a, b).sum() / np.maximum(a, b).sum())


def test_change_by_hand():
    clean, attacked = [planted(1, 1, 2)] * 2, [planted(2, 0, 2), planted(1, 1, -2)]
    change = bayes.change_by_order(clean, iter(attacked))
    assert change.to_dict("list") == {
        "change": [0.5, 2.0],
        "change_se": [0.5, 2.0],
        "strength": [1.0, 2.0],
        "relative": [0.5, 1.0],
    }


@pytest.mark.parametrize(
    ("attacked", "message"),
    [
        (lambda: planted(1, 1, 1, target=1), "two classes"),
        (lambda: hs.summarize(planted(1, 1, 1), size=1), "every dividend"),
        (lambda: [planted(1, 1, 1)] * 2, "as many"),
        (list, "more results"),
    ],
)
def test_unlike_pairs_are_refused(attacked, message):
    with pytest.raises(ValueError, match=message):
        bayes.change_by_order(planted(1, 1, 1), attacked())


@pytest.mark.parametrize("n", [6, 30, 70])
def test_wide_exact_results_are_aligned_by_concept(n):
    """Variables at their baseline are in no concept, so two results list different ones."""

    def explained(*present):
        row = np.isin(range(n), present).astype(float)
        game = hs.tabular(
            lambda X: X.sum(1) + 3 * X[:, 0] * X[:, -1], row, baseline=0.0, output="value"
        )
        return hs.explain(game)

    clean, attacked = explained(0, 1, n - 1), explained(0, 2)
    change, pairs = bayes.change_by_order(clean, attacked), n * (n - 1) / 2
    assert change["change"].tolist() == pytest.approx([3 / n, 3 / pairs] + [0] * (n - 2))
    assert change["strength"][:2].tolist() == pytest.approx([3 / n, 3 / pairs])
    assert bayes.generalization([clean, attacked], attacked)[:2].tolist() == pytest.approx([0.5, 0])

"""The words on which sources an answer needs, against planted rules."""

import numpy as np
import pytest

import harsanyi as hs
from harsanyi._core.support import find_support

NAMES = [f"[{number}] a passage" for number in range(1, 13)]


def words(rule, names=NAMES, noise=0.0, **options):
    """`rule` gets each source's presence by its number, and gives the answer's log-odds."""

    def odds(masks):
        return rule([None, *masks.T.astype(int)]) + np.zeros(len(masks)) + masks @ drift

    drift = np.random.default_rng(0).normal(0, noise, len(names))
    concepts = hs.explain(hs.Game(odds, names))
    importances = hs.shapley_values(concepts)[names].to_numpy()
    return find_support(concepts, importances, **options).in_words(names)


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize(
    ("rule", "said"),
    [
        (lambda s: 6 * s[4] - 3, "rests on [4]."),
        (lambda s: 6 * s[1] * s[2] * s[7] - 3, "needs [1], [2] and [7] together."),
        (
            lambda s: 6 * (s[6] | s[9]) - 3,
            "needs [6] or [9]. Sources [6] and [9] back each other up.",
        ),
        (
            lambda s: 6 * (s[3] & (s[6] | s[9])) - 3,
            "needs [3], and [6] or [9]. Sources [6] and [9] back each other up.",
        ),
        (
            lambda s: 9 * (s[9] & (s[1] | s[2] | s[3] | s[4])) - 6,
            "needs [9], and [1], [2], [3] or [4]. "
            "Sources [1], [2], [3] and [4] back each other up.",
        ),
        (lambda s: 4 * s[1] + 3 * s[5] - 4, "rests on [1] and [5], each on its own."),
        (
            lambda s: 6 * s[1] * s[2] + 3 * s[5] - 7,
            "needs [1] and [2] together. It also rests on [5].",
        ),
        (lambda s: 5 * s[1] + 5 * s[5] - 2, "rests on [1] and [5], each on its own."),
        (lambda s: 7 * s[2] - 90, "rests on [2]."),
        (lambda s: 6 * s[1] - 2 * (s[2] | s[3]) - 3, "rests on [1]."),
    ],
)
def test_a_planted_rule_is_put_in_words(rule, said, noise):
    assert words(rule, noise=noise) == f"The answer {said}"


@pytest.mark.parametrize(
    "rule",
    [
        lambda s: -1,
        lambda s: 5 + 6 * s[1],  # certain with it and without
        lambda s: 2 * s[1] - 60,  # as unlikely either way
        lambda s: -4 * s[2],
        lambda s: sum(s[1:5]) - 27,  # each nudges it, as any context does
    ],
)
def test_an_answer_that_rests_on_no_source(rule):
    assert "rests on no source" in words(rule)


def test_support_that_is_spread_over_all_sources():
    assert "many sources and needs none" in words(lambda s: 6 * np.any(s[1:], axis=0) - 3)
    assert "many sources and needs none" in words(lambda s: sum(s[1:]) - 9)


def test_nothing_is_claimed_from_an_unreliable_fit():
    said = words(lambda s: 6 * s[4] - 3, measured=np.array([-3, 3.0]), reliable=False)
    assert "did not settle" in said and "[4]" not in said
    assert "no source" in words(lambda s: -9, measured=np.array([-9.1, -2]), reliable=False)


def test_named_sources_keep_their_names():
    assert words(lambda s: 6 * s[1] * s[2] - 3, ["cv", "mail"]).endswith("cv and mail together.")

import logging
import time
import tracemalloc

import numpy as np
import pytest
from planted import all_masks, names, planted_game

import harsanyi as hs


@pytest.mark.parametrize(
    ("labels", "error", "message"),
    [
        (["a", "a"], ValueError, "'a' repeats"),
        ([0, 1], TypeError, "strings"),
        ("ab", TypeError, "list of strings"),
        ([], ValueError, "no variables"),
    ],
)
def test_bad_names(labels, error, message):
    with pytest.raises(error, match=message):
        hs.Game(np.sum, labels)


def test_masks_are_checked_and_left_alone():
    def scribble(masks):
        values = masks.sum(axis=1)
        masks[:] = False
        return values

    game, masks = hs.Game(scribble, names(3)), all_masks(3)
    assert list(game(masks)) == [0, 1, 1, 2, 1, 2, 2, 3]
    assert (masks == all_masks(3)).all()
    assert game([1, 0, 1]) == 2
    with pytest.raises(ValueError, match=r"\(m, 3\).*\(8, 2\)"):
        game(masks[:, :2])
    with pytest.raises(ValueError, match="only True"):
        game([[0, 2, 1]])


def test_each_mask_is_asked_for_once():
    seen = []
    hs.explain(hs.Game(lambda masks: seen.append(masks) or np.zeros(len(masks)), names(14)))
    assert (np.concatenate(seen) == all_masks(14)).all()


def test_nan_names_its_mask():
    game = hs.Game(lambda m: np.where(m[:, 0] & m[:, 2], np.nan, 0), ["age", "sex", "job"])
    with pytest.raises(ValueError, match="NaN for the mask that keeps 'age', 'job';"):
        hs.explain(game)


def test_wrong_shape_gives_both():
    with pytest.raises(ValueError, match=r"\(8,\).*\(8, 3\)"):
        hs.explain(hs.Game(lambda masks: masks * 1.0, names(3)))


def test_running_out_of_memory_halves_the_batch():
    def cramped(masks):
        if len(masks) > 100:
            raise MemoryError
        return masks.sum(axis=1)

    assert hs.explain(hs.Game(cramped, names(9)))["x8"] == 1


def test_too_many_draws_are_refused_before_allocating():
    game = hs.Game(lambda masks: np.zeros((300, len(masks))), names(20))
    tracemalloc.start()
    with pytest.raises(ValueError, match="at most 256 draws"):
        hs.explain(game)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_a_budget_buys_a_larger_table_in_little_more_memory():
    tracemalloc.start()
    concepts = hs.explain(planted_game({(0, 20): 2.0}, 21), budget=2**21)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (concepts.exact, concepts.calls, concepts[0, 20]) == (True, 2**21, 2)
    assert peak < 2 * 8 * 2**21


def test_long_work_states_its_cost_and_can_be_interrupted(monkeypatch, caplog):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    def slow(masks):
        clock[0] += 10
        if clock[0] > 25:
            raise KeyboardInterrupt
        return masks.sum(axis=1)

    with caplog.at_level(logging.WARNING), pytest.raises(KeyboardInterrupt):
        hs.explain(hs.Game(slow, names(15)))
    assert "32,768 calls, about 80 seconds" in caplog.text
    assert "20% done" in caplog.text

"""An answer's sources, each with its own importance, in print and on the page."""

import math

import numpy as np
import pytest

import harsanyi as hs

SOURCES = ["Ada was born in <b>Bath</b>.", "Tom is from Oslo.", "Eve is from Rome.", "It rained."]


def distracted(prompts, answer):
    """The evidence gives 3, and either distractor takes 8."""
    odds = [3 * ("born" in prompt) - 8 * ("from" in prompt) for prompt in prompts]
    return [[("In", -1.0), (" Bath", -math.log1p(math.exp(-each)))] for each in odds]


@pytest.fixture(scope="module")
def concepts():
    return hs.explain(hs.answer(distracted, "Where?", SOURCES, answer="In Bath", span="Bath"))


def test_distractors_cannot_pass_for_the_evidence_in_print(concepts):
    assert concepts[1, 2] == pytest.approx(8)
    for result in (concepts, hs.summarize(concepts)):
        words = " ".join(str(result).split())
        assert "+3.00 [1] Ada was born in <b>Bath</b>. -4.00 [2]" in words
        assert "(1 source with little or none)" in words
        assert "Oslo. & [3] Eve is from Rome.” has a positive effect, but it is no evid" in words
        assert "&lt;b&gt;" in result._repr_html_() and "importance" in result._repr_html_()
    assert "no evidence" not in str(hs.summarize(concepts, gates="and-or"))


def test_the_page_shows_sources_answer_and_concepts(concepts, show, sizes):
    page = show(concepts, viewport=sizes[1])
    assert page.inner_text("#answer") == "In Bath" and page.inner_text("#answer mark") == "Bath"
    assert page.locator(".sources button span").all_inner_texts() == SOURCES
    shown = page.locator(".sources .effect").all_inner_texts()
    assert shown == ["+3.00", "-4.00", "-4.00", "+0.00"]
    assert "[2] -4.00, [3] -4.00" in page.inner_text(".concept[data-any] .own")
    assert page.evaluate("document.documentElement.scrollWidth") <= sizes[1]["width"]
    for position in (1, 2):
        page.click(f".sources [data-variable='{position}']")
    assert page.inner_text("#model-output").startswith("3.00")


def test_an_arrays_page_masks_a_channel_in_the_picture_and_by_name(show):
    options = {"segments": [[0], [1]], "names": ["heat", "shake"], "baseline": 0}
    game = hs.array(lambda batch: batch.mean(2).prod(1), np.full((2, 30), 2.0), **options)
    page = show(hs.explain(game))
    page.click(".patch[data-variable='1']")
    assert page.inner_text(".chips .off") == "shake"
    assert page.inner_text("#model-output").startswith("0.00")

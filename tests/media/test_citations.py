"""`hs.cite` against planted evidence and a model's own likelihoods, in print and on the page."""

import json

import numpy as np
import pytest
from media.servers import ANSWER, PASSAGES, planted, split
from pages.conftest import browser, show, sizes  # noqa: F401
from planted import all_masks

import harsanyi as hs

FINDINGS = (
    "It needs [1], and [2] or [3]. Sources [2] and [3] back each other up.",
    "It rests on [4].",
    "It rests on no source: it is not much less likely without them.",
)


def model(prompts, answer):
    return [[(token, planted(prompt, token)) for token in split(answer)] for prompt in prompts]


def cite(sources=PASSAGES, answer=ANSWER, function=model, **options):
    return hs.cite(function, "Where?", sources, answer=answer, **options)


def test_each_sentence_gets_its_sources_from_one_set_of_calls():
    seen = []
    citations = cite(
        function=lambda prompts, answer: seen.extend(prompts) or model(prompts, answer)
    )
    assert citations.sentences == ("She was born in Bath.", "It rained there.", "Cats purr.")
    assert citations.findings == FINDINGS and citations.unsupported == ("Cats purr.",)
    assert citations.cited == (citations.names[:3], citations.names[3:4], ())
    assert citations.calls == 32 and len(seen) == 32 + 1
    frame = citations.to_frame()
    assert (tuple(frame.index), tuple(frame.columns)) == (citations.sentences, citations.names)
    shares = frame.iloc[:2].div(frame.iloc[:2].sum(axis=1), axis=0)
    np.testing.assert_allclose(shares, np.array([[4, 1, 1, 0, 0], [0, 0, 0, 6, 0]]) / 6, atol=1e-9)
    first = json.loads(citations.to_json())["sentences"][0]
    assert first["backups"] == [list(citations.names[1:3])] and first["support"] == "sources"


@pytest.mark.parametrize("count", [32, 300])
def test_many_sources_take_few_calls_and_only_those_that_matter_are_printed(count):
    sources = [f"Filler number {i}." for i in range(count)]
    places = [2, 5, 8, count - 3]
    for place, passage in zip(places, PASSAGES, strict=False):
        sources[place] = passage
    citations = cite(sources)
    assert citations.findings[0].startswith("It needs [3], and [6] or [9].")
    assert citations.findings[1:] == (f"It rests on [{count - 2}].", FINDINGS[2])
    assert citations.calls < (128 if count == 32 else 300)
    assert "Filler" not in str(citations) + citations._repr_html_()


def test_noise_is_not_cited():
    def noisy(prompts, answer):
        seeds = ([*prompt.encode()] for prompt in prompts)
        return [-np.random.default_rng(seed).uniform(0.1, 6) for seed in seeds]

    citations = cite([f"Filler number {i}." for i in range(20)], "Bath", noisy, budget=48)
    assert citations.cited == ((),) and "did not settle" in str(citations)


def test_sentences_add_up_to_the_models_own_likelihood(causal, byte_pairs):
    options = {"tokenizer": byte_pairs, "answer": "the cat sat. the film was bad!", "whole": True}
    citations = hs.cite(causal(), "who?", ["the mat", "not bad"], **options)
    logs = [-np.logaddexp(0, -each([1, 0])) for each in (*citations.concepts, citations.whole)]
    assert len(logs) == 3 and logs[0] + logs[1] == pytest.approx(logs[2], abs=1e-3)


def test_sentences_in_lists_and_after_titles():
    answer = "Dr. Ada says:\n\n1. It rained.\n---\n2. It cost 3.5 pounds! 很好。好。"
    parts = ("Dr. Ada says:", "1. It rained.", "2. It cost 3.5 pounds!", "很好。", "好。")
    assert cite(PASSAGES[3:], answer).sentences == parts
    parts = ("**Yes.**", "वह आई।", "هل ولدت؟", "„Ja.“", "Fine")
    assert cite(PASSAGES[3:], " ".join(parts)).sentences == parts


def test_a_function_that_scores_only_the_whole_answer():
    def total(prompts, answer):
        return [sum(log for _, log in row) for row in model(prompts, answer)]

    with pytest.warns(hs.HarsanyiWarning, match="cited as one"):
        citations = cite(function=total)
    assert citations.sentences == (ANSWER.strip(),) and citations.cited == (citations.names[:4],)


def retrained(prompts, answer):
    """Knows the town from either passage on it alone, and that it rained from any prompt."""
    return model([f"Ada wrote it. Showers. {prompt}" for prompt in prompts], answer)


def test_a_difference_says_which_sources_do_more_or_less():
    citations = cite(function=hs.difference(retrained, model))
    assert citations.findings == (
        "In the new model, it gets more from [2] and [3], and less from [1].",
        "In the new model, it gets less from [4].",
        "It gets about as much from each source in the new model as in the old.",
    )
    assert not citations.unsupported and "2 use 4 of 5 sources differently" in str(citations)
    expected = cite(function=retrained).to_frame() - cite().to_frame()
    np.testing.assert_allclose(citations.to_frame(), expected, atol=1e-9)
    wide = [*PASSAGES, *(f"Filler number {i}." for i in range(40))]
    assert cite(wide, function=hs.difference(retrained, model)).findings == citations.findings
    assert cite(wide, function=hs.difference(model, model)).cited == ((), (), ())


def test_sources_that_were_needed_together_and_now_back_each_other_up_have_changed():
    def needing(gate):
        return lambda prompts, _: [
            gate(w in p for w in ("wrote", "birth")) * 4 - 5 for p in prompts
        ]

    citations = cite(answer="Bath", function=hs.difference(needing(any), needing(all)))
    assert citations.findings == ("In the new model, it gets less from [1] and [2].",)


@pytest.mark.filterwarnings("ignore:The model had not finished")
@pytest.mark.parametrize("old_tokenizer", ["byte_pairs", "llama_chat"])
def test_a_difference_is_that_of_two_models_own_scores(
    causal, byte_pairs, old_tokenizer, request, tmp_path
):
    new, old, sources = tmp_path / "new", tmp_path / "old", ["the mat", "not bad", "a cat"]
    for folder, tokenizer in ((new, byte_pairs), (old, request.getfixturevalue(old_tokenizer))):
        causal().save_pretrained(folder), tokenizer.save_pretrained(folder)
    masks, options = all_masks(3), {"answer": "the cat sat", "span": [None, "cat"]}
    games = (hs.answer(m, "who?", sources, **options) for m in (hs.difference(new, old), new, old))
    for both, first, second in zip(*games, strict=True):
        assert hs.explain(both)(masks) == pytest.approx(first(masks) - second(masks), abs=1e-3)
    nothing = hs.answer(hs.difference(new, new), "who?", sources, max_new_tokens=6)
    assert nothing.answer == hs.answer(new, "who?", sources, max_new_tokens=6).answer
    assert not hs.explain(nothing)(masks).any() and "not finished" in nothing.subject.notes[0]


@pytest.mark.parametrize(("fillers", "whole"), [(0, False), (9, True)])
def test_citations_are_saved_and_loaded(fillers, whole, tmp_path):
    citations = cite([*PASSAGES, *(f"Filler {i}." for i in range(fillers))], whole=whole)
    hs.save(citations, tmp_path / "why.npz")
    loaded = hs.load(tmp_path / "why.npz")
    assert loaded == citations and str(loaded) == str(citations)


def test_a_sentence_lights_its_sources_on_the_page(show, sizes):  # noqa: F811
    passages = [PASSAGES[0] + " <script>alert(1)</script>", *PASSAGES[1:]]
    citations = cite(passages, ANSWER + " <b>Bold</b>")
    for size in sizes:
        page = show(citations, viewport=size)
        assert page.locator(".sentence .text").all_inner_texts() == list(citations.sentences)
        for number, lit in ((1, passages[3:4]), (2, []), (0, passages[:3])):
            page.locator(".sentence").nth(number).click()
            assert page.locator(".lit .passage").all_inner_texts() == lit
            assert page.inner_text("#finding").strip() == FINDINGS[number]
        roles = ["needed", "backed up by [3]", "backed up by [2]"]
        assert page.locator(".role:visible").all_inner_texts() == roles
        page.keyboard.press("Tab")
        assert page.inner_text("#finding").strip() == FINDINGS[1]
        assert page.locator(".sentence .caution").all_inner_texts() == ["no source"] * 2
        shown = np.array(page.locator("td.number").all_text_contents(), float).reshape(4, 4)
        np.testing.assert_allclose(shown, citations.to_frame().iloc[:, :4], atol=0.006)
        assert not page.locator("#source-5").is_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]

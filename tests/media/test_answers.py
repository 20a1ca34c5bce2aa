"""`hs.answer` against the models' own forward passes, and against planted answers."""

import copy
import logging
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import harsanyi as hs
from harsanyi._core.lattice import mask_range

torch = pytest.importorskip("torch")
from harsanyi._masking.text import continuation  # noqa: E402

SOURCES = ["the cat sat.", "on the zoo mat", "the film was not bad!"]
TEMPLATE = "{context}\n{question}\n"
CHAT = "{% for m in messages %}<|end|>{{ m.role }}\n{{ m.content | trim }}<|end|>{% endfor %}bot\n"
MASKS = mask_range(0, 8, 3)
PASSAGES = ["Ada wrote it.", "Ada was born in Bath.", "Bath is Ada's home town.", "It rained."]


def prompts(separator=" "):
    return [f"{separator.join(np.array(SOURCES)[mask])}\nwho?\n" for mask in MASKS]


def log_odds(logits, ids):
    """Of all `ids`, from the logits of the last positions."""
    logs = logits[0, -len(ids) :].detach().double().log_softmax(-1)
    return logs[range(len(ids)), ids].sum().exp().logit().item()


def forced(model, prompt, ids):
    return log_odds(model(torch.tensor([prompt + ids[:-1]])).logits, ids)


def ask(model, tokenizer, sources=SOURCES, **options):
    options = {"answer": "the cat", "template": TEMPLATE} | options
    return hs.answer(model, "who?", sources, tokenizer=tokenizer, **options)


def planted(prompts, answer):
    """The first passage is needed, together with either of the next two."""
    known = [("wrote" in prompt) and ("born" in prompt or "home" in prompt) for prompt in prompts]
    return [-math.log1p(math.exp(2 - 6 * each)) for each in known]


@pytest.fixture
def chatty(byte_pairs):
    tokenizer = copy.deepcopy(byte_pairs)
    tokenizer.chat_template = CHAT
    return tokenizer


@pytest.fixture
def seq2seq(transformers, byte_pairs):
    def make(kind):
        ends = {"vocab_size": len(byte_pairs), "decoder_start_token_id": 1, "eos_token_id": 0}
        if kind == "T5":
            sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
            return transformers.T5ForConditionalGeneration(transformers.T5Config(**ends, **sizes))
        sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
        sizes = {f"{side}coder_{name}": n for name, n in sizes.items() for side in ("en", "de")}
        config = transformers.BartConfig(
            d_model=16, init_std=0.5, forced_eos_token_id=None, **ends, **sizes
        )
        return transformers.BartForConditionalGeneration(config)

    return make


@pytest.mark.parametrize("architecture", [*continuation.ARCHITECTURES, "BloomForCausalLM"])
def test_scores_are_the_models_own(architecture, causal, byte_pairs, packs):
    model, ids = causal(architecture), byte_pairs.encode("the cat")
    before, after = "x" * 150, "y" * 30  # long enough for several packs
    game = ask(model, byte_pairs, template=before + TEMPLATE + after, answer="\nthe cat")
    packs.clear()
    ids = byte_pairs.encode("\n") + ids
    own = [forced(model, byte_pairs.encode(before + prompt + after), ids) for prompt in prompts()]
    np.testing.assert_allclose(hs.explain(game)(MASKS), own, atol=2e-3)
    assert len(packs) > 1 if architecture in continuation.ARCHITECTURES else not packs


def test_sources_whose_tokens_merge_are_tokenised_as_one_text(causal, byte_pairs):
    model, ids = causal(), byte_pairs.encode("the cat")
    game = ask(model, byte_pairs, ["th", "e c", "at"], separator="")
    own = forced(model, byte_pairs.encode("the cat\nwho?\n"), ids)
    assert game([1, 1, 1]) == pytest.approx(own, abs=1e-3)


def test_the_template_is_wrapped_in_the_chat_template(causal, chatty):
    model, ids = causal("LlamaForCausalLM"), chatty.encode("the cat")
    turns = [[{"role": "user", "content": prompt}] for prompt in prompts("\n\n")]
    chats = chatty.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
    game = ask(model, chatty, separator="\n\n")
    np.testing.assert_allclose(game(MASKS), [forced(model, c, ids) for c in chats], atol=1e-3)
    assert game.prompt == chatty.decode(chats[-1]) and game.baseline == chatty.decode(chats[0])
    assert ask(model, chatty, chat=False).prompt == prompts()[-1]


@pytest.mark.parametrize("kind", ["T5", "Bart"])
def test_an_encoder_decoder(kind, seq2seq, byte_pairs):
    model, ids = seq2seq(kind), byte_pairs.encode("the cat")
    values = ask(model, byte_pairs)(MASKS)
    assert model.training
    inputs = [torch.tensor([byte_pairs.encode(prompt)]) for prompt in prompts()]
    own = [log_odds(model.eval()(each, labels=torch.tensor([ids])).logits, ids) for each in inputs]
    np.testing.assert_allclose(values, own, atol=1e-3)


@pytest.mark.parametrize("kind", ["GPT2", "T5"])
def test_a_generated_answer_is_greedy_and_leaves_out_its_end(kind, causal, seq2seq, byte_pairs):
    model = causal() if kind == "GPT2" else seq2seq(kind).eval()
    prompt = byte_pairs.encode(prompts()[-1])
    greedy = model.generate(torch.tensor([prompt]), max_new_tokens=4)[0, -4:].tolist()
    model.generation_config.do_sample = True
    with pytest.warns(hs.HarsanyiWarning, match="not finished after 4 tokens"):
        game = ask(model, byte_pairs, answer=None, max_new_tokens=4)
    assert game.answer == byte_pairs.decode(greedy)
    if kind == "T5":
        own = log_odds(model(torch.tensor([prompt]), labels=torch.tensor([greedy])).logits, greedy)
        assert game([1, 1, 1]) == pytest.approx(own, abs=1e-3)
        return
    model.generation_config.eos_token_id = end = greedy[-1]
    ids = greedy[: greedy.index(end)]
    ended = ask(model, byte_pairs, answer=None)
    assert ended([1, 1, 1]) == pytest.approx(forced(model, prompt, ids), abs=1e-3)
    model.generation_config.eos_token_id = greedy[0]
    with pytest.raises(ValueError, match="answer is empty"):
        ask(model, byte_pairs, answer=None)


def test_an_answer_follows_its_cue_as_a_new_word(causal, byte_pairs):
    model = causal()
    game = ask(model, byte_pairs, template=None, answer="cat<|end|>")
    own = forced(model, byte_pairs.encode(game.prompt), byte_pairs.encode(" cat"))
    assert game.prompt.endswith("Answer:") and game([1, 1, 1]) == pytest.approx(own, abs=1e-3)


def test_log_odds_stay_exact_near_certainty(causal, byte_pairs):
    model, (cat,) = causal("PhiForCausalLM"), byte_pairs.encode(" cat")
    with torch.no_grad():
        model.lm_head.weight.zero_()
        model.lm_head.bias.zero_()[cat] = 900
    value = ask(model, byte_pairs, answer=" cat cat cat")([1, 0, 1])
    assert value == pytest.approx(900 - math.log(3 * (len(byte_pairs) - 1)), abs=1e-3)
    nearly = hs.answer(lambda prompts, answer: [-1e-30] * len(prompts), "q", "a.", answer="b")
    assert nearly([1]) == pytest.approx(30 * math.log(10))


def test_spans_are_scored_after_what_precedes_them_and_share_calls(causal, byte_pairs, packs):
    model, ids = causal(), byte_pairs.encode("the cat sat on")
    games = ask(model, byte_pairs, answer="the cat sat on", span=[None, "cat sat", (1, 2)])
    whole = hs.explain(games[0])
    packs.clear()
    middle, first = hs.explain(games[1]), hs.explain(games[2])
    assert not packs
    assert (whole.target, middle.target, first.target) == ("the cat sat on", "cat sat", "the")
    own = [forced(model, byte_pairs.encode(prompt) + ids[:1], ids[1:3]) for prompt in prompts()]
    np.testing.assert_allclose(middle(MASKS), own, atol=1e-3)
    alone = ask(model, byte_pairs, answer="the cat sat on", span="cat sat")
    np.testing.assert_allclose(alone(MASKS), own, atol=1e-3)


def test_each_prefix_goes_through_once_and_only_answers_reach_the_output_layer(
    causal, byte_pairs, packs, monkeypatch
):
    model, rows = causal(), []
    game = ask(model, byte_pairs, [" cat sat"] * 2 + [" on the", " mat and", " film was"][:3])
    linear = torch.nn.functional.linear

    def counted(states, weight, bias=None):
        rows.extend([states[..., 0].numel()] if weight is model.lm_head.weight else [])
        return linear(states, weight, bias)

    monkeypatch.setattr(torch.nn.functional, "linear", counted)
    packs.clear()
    hs.explain(game)
    tail = len(byte_pairs.encode("\nwho?\nthe"))
    assert sum(rows) == 32 * 2 and sum(packs) <= 32 * (3 + tail)


@pytest.mark.parametrize("chat", [True, False])
def test_braces_and_special_tokens_in_a_source_stay_text(chat, causal, chatty):
    model, ids = causal(), chatty.encode("the cat")
    game = ask(
        model,
        chatty,
        ["{question} {0", "a<|end|>b"],
        template="<|end|>{context}{question}\n",
        chat=chat,
    )
    before, after = game.prompt.split("a<|end|>b")
    assert before.endswith("<|end|>{question} {0 ")
    spelled = chatty.encode("<|end|>", split_special_tokens=True)
    prompt = chatty.encode(before + "a") + spelled + chatty.encode("b" + after)
    assert prompt.count(0) == (3 if chat else 1)
    assert game([1, 1]) == pytest.approx(forced(model, prompt, ids), abs=1e-3)


def test_a_folder_and_a_pipeline(causal, seq2seq, byte_pairs, transformers, tmp_path):
    for name, model in {"t5": seq2seq("T5"), "gpt": causal()}.items():
        model.save_pretrained(tmp_path / name), byte_pairs.save_pretrained(tmp_path / name)
        own = ask(model, byte_pairs)(MASKS)
        np.testing.assert_allclose(ask(tmp_path / name, None)(MASKS), own, atol=1e-3)
    pipeline = transformers.pipeline("text-generation", model, tokenizer=byte_pairs, device="cpu")
    np.testing.assert_allclose(ask(pipeline, None)(MASKS), own, atol=1e-3)


def test_passages_that_are_needed_together_and_that_back_each_other_up():
    together = hs.answer(planted, "Where?", PASSAGES[:2] + PASSAGES[3:], answer="Bath")
    found = {key: effect for key, effect in hs.explain(together) if abs(effect) > 1e-9 and key}
    assert found == {("[1] Ada wrote it.", "[2] Ada was born in Bath."): pytest.approx(6)}
    either = hs.explain(hs.answer(planted, "Who wrote it?", PASSAGES[1:], answer="Bath"))
    assert [either[0], either[1], either[0, 1]] == pytest.approx([6, 6, -6])


def test_a_function_may_score_each_token():
    calls = []

    def tokens(prompts, answer):
        calls.extend(prompts)
        return [[("In", -0.5), (" Bath", each), (".", 0.0)] for each in planted(prompts, answer)]

    whole, town, stop = hs.answer(
        tokens, "?", PASSAGES, answer="In Bath.", span=[None, "Bath", "."]
    )
    assert town([1, 1, 0, 0]) == pytest.approx(4)
    odds = math.exp(whole([1, 1, 0, 0]))
    assert odds / (1 + odds) == pytest.approx(math.exp(-0.5) / (1 + math.exp(-4)))
    with pytest.warns(hs.HarsanyiWarning, match="clipped"):
        assert stop([1, 1, 0, 0]) == pytest.approx(36.7, abs=0.1)
    assert len(calls) == 2  # one when the games were made


@given(
    st.lists(st.text("a{}%\n é", min_size=1).filter(str.strip), min_size=1, max_size=4),
    st.text("{\n ", max_size=2),
)
def test_any_sources_reach_a_function_as_they_are(sources, separator):
    seen = []

    def model(prompts, answer):
        seen.extend(prompts)
        return [-1.0] * len(prompts)

    game = hs.answer(model, "", sources, answer="a", template="{context}", separator=separator)
    game(np.arange(len(sources)) % 2)
    assert seen == [separator.join(sources), separator.join(sources[1::2])]


def test_a_text_is_split_into_sentences_and_keeps_its_layout():
    text = "Dr. J. Ada wrote it. She was born in Bath!\n\n1. It rained"
    game = hs.answer(planted, "", text, answer="Bath", template="{context}")
    assert game.names == (
        "[1] Dr. J. Ada wrote it.",
        "[2] She was born in Bath!",
        "[3] 1. It rained",
    )
    assert game.prompt == text
    assert hs.answer(planted, "?", {"cv": "a", "mail": "b"}, answer="c").names == ("cv", "mail")


def test_a_result_is_stored_with_its_question_and_answer(tmp_path):
    concepts = hs.explain(hs.answer(planted, "Where?", PASSAGES, answer="Bath"))
    hs.save(concepts, tmp_path / "a.npz")
    assert str(hs.load(tmp_path / "a.npz")) == str(concepts)
    assert "log-odds of the answer 'Bath'" in str(concepts)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"sources": ["the cat"] * 40}, ValueError, r"prompt has \d+ tokens.*at most 32"),
        ({"answer": "cat " * 30}, ValueError, r"and the answer \d+.*at most 32"),
        ({"answer": " "}, ValueError, "answer is empty"),
        ({"answer": "<|end|>"}, ValueError, "is empty"),
        ({"template": "{question}"}, ValueError, "no {context}"),
        ({"template": "{context}"}, ValueError, "no {question}"),
        ({"template": "{context:.5}{question}"}, ValueError, "cannot be filled"),
        ({"template": '{context}{question} {"a": 1}'}, ValueError, "brace twice"),
        ({"template": "{context}{question}}"}, ValueError, "brace twice"),
        ({"sources": []}, ValueError, "no sources"),
        ({"sources": ["a", ""]}, ValueError, "Source 2 is empty"),
        ({"sources": ["a", None]}, TypeError, "Source 2 must be a string"),
        ({"sources": {"a", "b"}}, TypeError, "list of passages"),
        ({"span": "dog"}, ValueError, "not in 'the cat'"),
        ({"span": (0, 99)}, ValueError, "<= 7"),
        ({"span": []}, ValueError, "empty list"),
        ({"tokenizer": None}, TypeError, "tokenizer="),
    ],
)
def test_bad_input_gets_a_plain_message(options, error, message, causal, byte_pairs):
    with pytest.raises(error, match=message):
        ask(causal(n_positions=32), **{"tokenizer": byte_pairs, "sources": ["cat"]} | options)


@pytest.mark.parametrize(
    ("returns", "options", "message"),
    [
        (-1.0, {}, "list of 1 log-probabilities"),
        ([-1.0, -2.0], {}, "returned 2 results"),
        ([0.7], {}, "at most 0"),
        ([[-1.0, -2.0]], {}, "pairs"),
        ([[("In", -1.0)]], {}, "spell 'In'"),
        ([float("nan")], {}, "NaN for the mask"),
        ([-float("inf")], {}, "for the mask"),
        ([-1.0], {"span": "Bath"}, "each token's"),
        ([-1.0], {"answer": None}, "cannot generate"),
    ],
)
def test_a_function_that_returns_something_else(returns, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        hs.answer(lambda *_: returns, "?", ["a"], **{"answer": "In Bath"} | options)([1])


def test_a_classifier_is_refused(bert, wordpiece):
    with pytest.raises(TypeError, match="generates text"):
        ask(bert, wordpiece)


@pytest.mark.parametrize("kind", ["game", "text", "answer"])
def test_slow_work_states_its_time_from_the_first_calls(kind, caplog, monkeypatch):
    calls, unannounced = [], []

    def slow(batch, *answer):
        unannounced.extend([] if caplog.records else batch)
        calls.extend(batch)
        return [-1.0] * len(batch)

    monkeypatch.setattr("harsanyi._core.feedback.time.monotonic", lambda: 0.1 * len(calls))
    game = {
        "game": lambda: hs.Game(slow, list("abcdefgh")),
        "text": lambda: hs.text(slow, "a b c d e f g h"),
        "answer": lambda: hs.answer(slow, "?", list("abcdefg"), answer="a"),
    }[kind]()
    with caplog.at_level(logging.WARNING, "harsanyi"):
        hs.explain(game)
    announced = "128 calls, about 13 seconds" if kind == "answer" else "256 calls, about 26 seconds"
    assert announced in caplog.text and len(unannounced) <= 14


def test_relative_positions_go_past_the_tokenizers_length(seq2seq, byte_pairs):
    model, tokenizer = seq2seq("T5").eval(), copy.deepcopy(byte_pairs)
    tokenizer.model_max_length = 8
    prompt, ids = tokenizer.encode(prompts()[-1]), tokenizer.encode("the cat")
    own = log_odds(model(torch.tensor([prompt]), labels=torch.tensor([ids])).logits, ids)
    assert len(prompt) > 8 and ask(model, tokenizer)([1, 1, 1]) == pytest.approx(own, abs=1e-3)


def test_a_forced_end_does_not_hide_that_an_answer_was_cut_off(seq2seq, byte_pairs):
    model = seq2seq("Bart")
    model.generation_config.forced_eos_token_id = 0
    model.final_logits_bias[0, byte_pairs.encode(" cat")] = 50
    with pytest.warns(hs.HarsanyiWarning, match="not finished after 3 tokens"):
        assert ask(model, byte_pairs, answer=None, max_new_tokens=3).answer == " cat" * 3
    assert model.generation_config.forced_eos_token_id == 0


def test_a_finished_result_is_checked_against_the_model(causal, byte_pairs):
    model = causal()
    game = ask(model, byte_pairs, span="cat")
    model.transformer.wpe.weight.data.neg_()
    with pytest.raises(ValueError, match="the model itself gives"):
        hs.explain(game)


def test_sources_that_begin_alike_get_names_that_differ():
    start = "The designer of the Orla Bridge was "
    sources = [start + "born in Split.", "It rained.", start + "raised by the sea."]
    names = hs.answer(planted, "?", sources, answer="a").names
    assert names == ("[1] …was born in Split.", "[2] It rained.", "[3] …was raised by the sea.")

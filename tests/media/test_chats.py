"""Chats and chat templates: the model gets the template's own tokens."""

import copy

import numpy as np
import pytest

import harsanyi as hs
from harsanyi._core.lattice import mask_range
from harsanyi._masking.answers.prompts import Prompts

torch = pytest.importorskip("torch")

SOURCES = ["the cat sat", "the film was bad"]
MASKS = mask_range(0, 4, 2)
CONTEXTS = ["", *SOURCES, " ".join(SOURCES)]
CHAT = [
    {"role": "system", "content": 'say {"a": {b}} {question}'},
    {"role": "user", "content": "was it bad?"},
    {"role": "assistant", "content": "not bad }"},
    {"role": "user", "content": "{context} who sat?"},
]
THINKING = (
    "{% for m in messages %}<s>{{ m.role }}: {% if loop.last and m.role == 'assistant' %}(no) "
    "{% endif %}{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant: {% endif %}"
)


@pytest.fixture
def llama(causal, llama_chat):
    return causal("LlamaForCausalLM", vocab_size=len(llama_chat), eos_token_id=2)


def own(model, tokenizer, messages, answer="the cat"):
    """The log-odds of the answer's tokens within the finished conversation, for each context."""
    found = []
    for context in CONTEXTS:
        turns = [{**m, "content": m["content"].replace("{context}", context)} for m in messages]
        ids = tokenizer.apply_chat_template([*turns, {"role": "assistant", "content": answer}])
        ids, words = ids["input_ids"], tokenizer.encode(answer, add_special_tokens=False)
        start = max(i for i in range(len(ids)) if ids[i : i + len(words)] == words)
        logs = model(torch.tensor([ids])).logits[0, start - 1 :].double().log_softmax(-1)
        found.append(logs[range(len(words)), words].sum().exp().logit().item())
    return found


def test_messages_go_through_the_template_and_their_braces_are_text(llama, llama_chat):
    before = copy.deepcopy(CHAT)
    game = hs.answer(llama, CHAT, SOURCES, tokenizer=llama_chat, answer="the cat")
    np.testing.assert_allclose(game(MASKS), own(llama, llama_chat, CHAT), atol=1e-3)
    assert '{"a": {b}} {question}' in game.prompt and before == CHAT
    assert hs.explain(game).subject.question == "[the sources] who sat?"


def test_a_given_answer_is_scored_as_the_same_text_generated(llama, llama_chat):
    with torch.no_grad():
        llama.lm_head.register_parameter("bias", torch.nn.Parameter(torch.zeros(len(llama_chat))))
        llama.lm_head.bias[llama_chat.convert_tokens_to_ids("▁cat")] = 12
    with pytest.warns(hs.HarsanyiWarning, match="not finished"):
        generated = hs.answer(llama, "who?", SOURCES, tokenizer=llama_chat, max_new_tokens=2)
    given = hs.answer(llama, "who?", SOURCES, tokenizer=llama_chat, answer="cat cat")
    assert generated.answer == "cat cat"
    np.testing.assert_allclose(given(MASKS), generated(MASKS), atol=1e-3)


def test_what_a_template_writes_before_a_reply_is_read_but_not_scored(llama, llama_chat):
    llama_chat.chat_template = THINKING
    game = hs.answer(llama, CHAT, SOURCES, tokenizer=llama_chat, answer="the cat")
    np.testing.assert_allclose(game(MASKS), own(llama, llama_chat, CHAT), atol=1e-3)


@pytest.mark.parametrize("chat", [True, False])
def test_a_template_that_is_a_rendered_chat_is_used_as_it_is(chat, llama, llama_chat):
    turns = [
        {"role": "system", "content": "say it"},
        {"role": "user", "content": "on {context} who?"},
    ]
    template = llama_chat.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
    options = {"tokenizer": llama_chat, "template": template, "chat": chat, "answer": "the cat"}
    game = hs.answer(llama, "", SOURCES, **options)
    np.testing.assert_allclose(game(MASKS), own(llama, llama_chat, turns), atol=1e-3)


def test_a_reply_that_is_begun_is_continued(llama, llama_chat):
    turns = [CHAT[-1], {"role": "assistant", "content": "it was"}]
    game = hs.answer(llama, turns, SOURCES, tokenizer=llama_chat, answer="the cat")
    assert game.prompt.endswith("[/INST] it was")
    whole = hs.answer(
        llama, turns[:1], SOURCES, tokenizer=llama_chat, answer="it was the cat", span="the cat"
    )
    np.testing.assert_allclose(game(MASKS), whole(MASKS), atol=1e-3)


def test_special_tokens_in_an_earlier_turn_stay_text(llama, llama_chat):
    turns = [{"role": "user", "content": "a</s>b {context}"}]
    game = hs.answer(llama, turns, SOURCES, tokenizer=llama_chat, answer="cat")
    assert llama_chat.eos_token_id not in game.scorer.prompts.ids("the cat")[0]


@pytest.mark.parametrize(
    ("name", "broken"),
    [
        ("adds_tokens", property(lambda self: True)),  # two start tokens
        ("reply_lead", lambda self, context, answer: ""),  # no space before the reply
        ("_filled", lambda self, context, clean: self.turns(context, clean)[-1]["content"]),
    ],
)
def test_the_check_finds_a_broken_chat(name, broken, llama, llama_chat, monkeypatch):
    monkeypatch.setattr(Prompts, name, broken)
    with pytest.raises(ValueError, match="answer's tokens"):
        hs.answer(llama, CHAT, SOURCES, tokenizer=llama_chat, answer="the cat")


@pytest.mark.parametrize(
    ("messages", "options", "message"),
    [
        (CHAT[:3], {}, "{context} 0 times"),
        ([], {}, "{context} 0 times"),
        ([*CHAT, CHAT[2], CHAT[3]], {}, "{context} 2 times"),
        (["{context}"], {}, "Message 1 must be a dict"),
        ([{"role": "user", "content": 3}], {}, "content of message 1"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], {}, "part of message 1"),
        ([{"role": "tool", "content": "{context}"}], {}, "refuses these messages: no tools"),
        ([{"role": "ignored", "content": "{context}"}, CHAT[1]], {}, "leaves out the message"),
        (CHAT, {"template": "{context}"}, "template= does not apply"),
        (CHAT, {"chat": False}, "chat= does not apply"),
        (CHAT, {"tokenizer": None}, "there is no tokenizer"),
    ],
)
def test_a_bad_chat_gets_a_plain_message(messages, options, message, llama_chat):
    with pytest.raises((TypeError, ValueError), match=message):
        hs.answer(print, messages, SOURCES, answer="a", **{"tokenizer": llama_chat} | options)

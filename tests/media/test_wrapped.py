"""Transformers behind wrappers, in adapter folders and in differences, and the check of each."""

import copy
import io
import json
from dataclasses import replace

import numpy as np
import pytest

import harsanyi as hs
from harsanyi._core.lattice import mask_range

torch = pytest.importorskip("torch")
peft = pytest.importorskip("peft")
from harsanyi._masking.answers import local  # noqa: E402
from harsanyi._masking.text import continuation, networks, tokens  # noqa: E402

PAIR = ("the cat sat", "a good film")
SOURCES = ["the cat sat.", "not bad"]


class HandsOn(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, *args, **options):
        return self.inner(*args, **options)


def lora(model, task=None):
    modules = ["query", "value"] if hasattr(model, "bert") else ["q_proj", "v_proj"]
    config = peft.LoraConfig(task_type=task, target_modules=modules, init_lora_weights=False, r=2)
    return peft.get_peft_model(model, config).eval()


WRAPPERS = {
    "lora": lambda model: lora(model, "SEQ_CLS" if hasattr(model, "bert") else "CAUSAL_LM"),
    "compiled": lambda model: torch.compile(model, backend="eager"),
    "parallel": torch.nn.DataParallel,
    "all three": lambda model: torch.nn.DataParallel(HandsOn(lora(model))),
}


@pytest.fixture(autouse=True)
def _uncompiled():
    """The wrapper of `torch.compile` is tested, and not the compiler, which takes many seconds."""
    with torch.compiler.set_stance("force_eager"):
        yield


def logits(model, tokenizer, *texts):
    with torch.no_grad():
        return model(**tokenizer(*texts, return_tensors="pt")).logits[0].double()


def likelihood(model, tokenizer, prompt, answer):
    """The answer's log-odds, from the model's own loss."""
    ids, count = torch.tensor([tokenizer.encode(prompt + answer)]), len(tokenizer.encode(answer))
    labels = ids.masked_fill(torch.arange(ids.shape[1]) < ids.shape[1] - count, -100)
    loss = model(input_ids=ids, attention_mask=torch.ones_like(ids), labels=labels).loss
    return pytest.approx((-count * loss.double()).exp().logit().item(), abs=2e-3)


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapped_classifier_on_a_pair(wrapper, multi_label, bert, wordpiece):
    bert.config.problem_type = "multi_label_classification" if multi_label else None
    model = WRAPPERS[wrapper](bert)
    for baseline, first in {None: "the [MASK] sat", "": "the sat"}.items():
        game = hs.text(model, PAIR, tokenizer=wordpiece, target="sweet", baseline=baseline)
        sour, sweet = logits(model, wordpiece, first, PAIR[1])
        own = sweet if multi_label else sweet - sour
        assert game([1, 0, 1, 1, 1, 1]) == pytest.approx(own.item(), abs=1e-4)


def prompt_tuned(model):
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    return peft.get_peft_model(model, config).eval()


@pytest.mark.filterwarnings("ignore:Position ids", "ignore:The model had not finished")
@pytest.mark.parametrize("wrap", [*WRAPPERS.values(), prompt_tuned], ids=[*WRAPPERS, "prompt"])
def test_a_wrapped_language_model(wrap, causal, byte_pairs):
    model = wrap(causal("LlamaForCausalLM"))
    own = logits(model, byte_pairs, "the sat")[-1].softmax(0)[7].logit().item()
    game = hs.text(model, "the cat sat", tokenizer=byte_pairs, target=7)
    assert game([1, 0, 1]) == pytest.approx(own, abs=1e-3)
    game = hs.answer(model, "who?", SOURCES, tokenizer=byte_pairs, answer=" the cat")
    assert hs.explain(game)([0, 0]) == likelihood(model, byte_pairs, game.baseline, " the cat")
    game = hs.answer(model, "who?", SOURCES, tokenizer=byte_pairs, max_new_tokens=1)
    assert game.answer == byte_pairs.decode(logits(model, byte_pairs, game.prompt)[-1].argmax())


def test_an_adapters_folder_for_a_language_model(causal, byte_pairs, tmp_path):
    base = causal("LlamaForCausalLM")
    base.save_pretrained(tmp_path / "base"), byte_pairs.save_pretrained(tmp_path / "base")
    model = lora(type(base).from_pretrained(tmp_path / "base"), "CAUSAL_LM")
    model.save_pretrained(tmp_path / "adapter")
    game = hs.answer(tmp_path / "adapter", "who?", SOURCES, answer=" the cat")
    assert game([1, 1]) == likelihood(model, byte_pairs, game.prompt, " the cat")
    assert game([1, 1]) != likelihood(base, byte_pairs, game.prompt, " the cat")
    own = logits(model, byte_pairs, "the cat")[-1].softmax(0).max().logit().item()
    assert hs.text(tmp_path / "adapter", "the cat")([1, 1]) == pytest.approx(own, abs=1e-3)


def test_an_adapters_folder_that_brings_its_head_and_its_words(bert, wordpiece, tmp_path):
    bert.bert.save_pretrained(tmp_path / "base")
    tokenizer = copy.deepcopy(wordpiece)
    tokenizer.add_tokens(["zebra"])
    base = type(bert).from_pretrained(tmp_path / "base", id2label=dict(enumerate("abc")))
    base.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model = lora(base, "SEQ_CLS")
    model.save_pretrained(tmp_path / "adapter", save_embedding_layers=True)
    tokenizer.save_pretrained(tmp_path / "adapter")
    state, own = torch.get_rng_state(), logits(model, tokenizer, "a zebra").softmax(0).max().logit()
    assert hs.text(tmp_path / "adapter", "a zebra")([1, 1]) == pytest.approx(own.item(), abs=1e-4)
    assert torch.equal(state, torch.get_rng_state())


def test_the_difference_of_a_tuned_classifier_and_its_base(bert, wordpiece):
    tuned, masks = lora(copy.deepcopy(bert), "SEQ_CLS"), mask_range(0, 8, 3)
    new, old, change, none = (
        hs.text(model, "not bad film", tokenizer=wordpiece, target="sweet")
        for model in (tuned, bert, hs.difference(tuned, bert), hs.difference(bert, bert))
    )
    np.testing.assert_allclose(hs.explain(change)(masks), new(masks) - old(masks), atol=1e-5)
    assert np.abs(change(masks)).max() > 0.01 and not none(masks).any()


def test_the_difference_of_language_models_is_about_the_new_ones_token(causal, byte_pairs):
    new, old, masks = causal("PhiForCausalLM"), causal(), mask_range(0, 4, 2)
    (letter,) = byte_pairs.encode("s")  # it continues the last word
    new.lm_head.bias.data[letter] = 20
    concepts = hs.explain(hs.text(hs.difference(new, old), "the cat", tokenizer=byte_pairs))
    sides = [hs.text(m, "the cat", tokenizer=byte_pairs, target=letter)(masks) for m in (new, old)]
    np.testing.assert_allclose(concepts(masks), sides[0] - sides[1], atol=1e-3)
    assert concepts.target == "s"


@pytest.fixture
def marian(transformers, tmp_path):
    """Its source and target vocabularies cut the same words into other pieces."""
    sentencepiece = pytest.importorskip("sentencepiece")
    pieces = ["</s>", "<unk>", "<pad>"]
    for side, kind in {"source": "char", "target": "word"}.items():
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(["the cat sat. not bad"]),
            model_writer=(trained := io.BytesIO()),
            model_type=kind,
            hard_vocab_limit=False,
            vocab_size=30,
            minloglevel=2,
        )
        (tmp_path / side).write_bytes(trained.getvalue())
        own = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())
        pieces += own.id_to_piece(list(range(3, len(own))))
    vocabulary = {piece: i for i, piece in enumerate(dict.fromkeys(pieces))}
    (tmp_path / "vocab").write_text(json.dumps(vocabulary))
    files = (str(tmp_path / name) for name in ("source", "target", "vocab"))
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    sizes = {f"{side}coder_{name}": n for name, n in sizes.items() for side in ("en", "de")}
    ends = {"pad_token_id": 2, "decoder_start_token_id": 2, "eos_token_id": 0}
    config = transformers.MarianConfig(
        vocab_size=len(vocabulary), d_model=16, init_std=0.5, **sizes, **ends
    )
    return transformers.MarianMTModel(config).eval(), transformers.MarianTokenizer(*files)


def translate(marian, **options):
    options = {"template": "{context}", "answer": "the cat"} | options
    return hs.answer(marian[0], "", SOURCES, tokenizer=marian[1], **options)


@pytest.mark.filterwarnings("ignore:Recommended")
def test_a_target_has_its_own_tokenizer(marian):
    model, tokenizer = marian
    inputs = tokenizer(SOURCES[0], text_target="the cat", return_tensors="pt")
    logs = model(**inputs).logits[0].double().log_softmax(-1)[[0, 1], inputs["labels"][0, :2]]
    whole, cat = (game([1, 0]) for game in translate(marian, span=[None, "cat"]))
    own = torch.stack([logs.sum(), logs[1]]).exp().logit().tolist()
    assert [whole, cat] == pytest.approx(own, abs=1e-3)


@pytest.mark.filterwarnings("ignore:Recommended")
@pytest.mark.parametrize("fault", ["source tokens", "decoder start"])
def test_the_check_finds_a_broken_target(fault, marian, monkeypatch):
    if fault == "source tokens":
        encode = local.Prompts.encode
        monkeypatch.setattr(local.Prompts, "encode", lambda *a, target=0, **k: encode(*a, **k))
    else:
        monkeypatch.setattr(local, "_decoder_lead", lambda *_: [0])
    with pytest.raises(ValueError, match="as its library documents"):
        translate(marian)


@pytest.mark.parametrize("baseline", [None, "", "embedding"])
@pytest.mark.parametrize("fault", ["type ids", "separator"])
def test_the_check_finds_a_broken_pair(fault, baseline, bert, wordpiece, monkeypatch):
    if fault == "type ids":
        monkeypatch.setattr(networks, "_takes", lambda *_, **__: False)
    else:
        encode = tokens._from_pretrained
        monkeypatch.setattr(tokens, "_from_pretrained", lambda t, p: encode(t, [" ".join(p)]))
    with pytest.raises(ValueError, match="as you passed it"):
        hs.text(lora(bert, "SEQ_CLS"), PAIR, tokenizer=wordpiece, baseline=baseline)


def test_the_check_finds_a_broken_prompt(causal, llama_chat, monkeypatch):
    model, encode = causal(vocab_size=len(llama_chat)), tokens._from_pretrained

    def without_start(tokenizer, parts):
        found = encode(tokenizer, parts)
        return replace(found, ids=found.ids[1:], offsets=found.offsets[1:], extras={})

    monkeypatch.setattr(tokens, "_from_pretrained", without_start)
    with pytest.raises(ValueError, match="as you passed it"):
        hs.text(model, "the cat", tokenizer=llama_chat)


def test_the_check_finds_a_broken_string(monkeypatch):
    monkeypatch.setattr("harsanyi._masking.text.strings.StringMasker._filled", lambda *_: "a")
    with pytest.raises(ValueError, match="as you passed it"):
        hs.text(lambda texts: list(map(len, texts)), "the cat")


def test_an_answer_leaves_a_tree_of_prefixes_that_is_wrong(causal, byte_pairs, monkeypatch):
    model, run = causal(), continuation.run_pack
    monkeypatch.setattr(
        continuation, "run_pack", lambda m, i, d, p: run(m, i, d, p) + (d.max() > 9)
    )
    game = hs.answer(model, "who?", SOURCES, tokenizer=byte_pairs, answer=" the cat")
    assert game([1, 1]) == likelihood(model, byte_pairs, game.prompt, " the cat")

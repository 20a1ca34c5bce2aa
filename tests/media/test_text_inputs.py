"""Pairs, padding and deletion: the model gets what its own tokenizer would give it."""

import copy
import re
from pathlib import Path

import numpy as np
import pytest

import harsanyi as hs
from harsanyi._core.lattice import mask_range

torch = pytest.importorskip("torch")
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 16, "initializer_range": 0.5}


def margin(model, **inputs):
    logits = model(**{name: torch.as_tensor(rows) for name, rows in inputs.items()}).logits
    return pytest.approx((logits[0, 1] - logits[0, 0]).item(), abs=1e-4)


def test_a_pair_has_the_tokenizers_separator_and_type_ids(bert, wordpiece):
    own = margin(bert, **wordpiece(["the cat sat"], ["a [MASK] cat"]))
    for tokenizer in (wordpiece, wordpiece.backend_tokenizer):
        game = hs.text(bert, ("the cat sat", "a good cat"), tokenizer=tokenizer, target="sweet")
        assert game.names == ("the", "cat#1", "sat", "a", "good", "cat#2")
        assert game([1, 1, 1, 1, 0, 1]) == own


def test_a_pair_through_a_tokenizer_without_offsets(bert, transformers):
    bert.resize_token_embeddings(400, mean_resizing=False)
    tokenizer = transformers.ByT5Tokenizer()
    game = hs.text(bert, ("ab c", "d e"), tokenizer=tokenizer, baseline="_", target="sweet")
    assert game([0, 1, 0, 1]) == margin(bert, **tokenizer(["__ c"], ["_ e"]))


def test_a_function_gets_pairs():
    game = hs.text(lambda pairs: [len(a) - len(b) for a, b in pairs], ("a b.", "c"), baseline="__")
    assert game.baseline == ("__ __.", "__") and game([1, 0, 1]) == 4


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (("a", " "), {}, "second text is empty"),
        (("a", 1), {}, "second text must be a string"),
        (("a", "b", "c"), {}, "tuple of two"),
        (("a", "cat"), {"variables": [(0, 5)]}, "runs from the first text"),
        (("a", "cat"), {"tokenizer": {"a": 1, "cat": 2}}, "knows how to join"),
    ],
)
def test_a_bad_pair(text, options, message, bert, wordpiece):
    with pytest.raises((TypeError, ValueError), match=message):
        hs.text(bert, text, **{"tokenizer": wordpiece} | options)


def test_a_typed_special_token_is_warned_of(bert, wordpiece):
    cases = [
        (bert, wordpiece),
        (bert, wordpiece.backend_tokenizer),
        (lambda t: [0] * len(t), wordpiece),
    ]
    for model, tokenizer in cases:
        with pytest.warns(hs.HarsanyiWarning, match=r"'\[SEP\]'.*\(first, second\)"):
            game = hs.text(model, "a cat [SEP] it sat", tokenizer=tokenizer)
        assert "[SEP]" in str(hs.explain(game))


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("baseline", [None, "pad", ""])
def test_a_tokenizer_that_pads(side, baseline, bert, wordpiece):
    backend = copy.deepcopy(wordpiece.backend_tokenizer)
    backend.enable_padding(length=12, direction=side)
    game = hs.text(bert, ("not bad", "good"), tokenizer=backend, target="sweet", baseline=baseline)
    for mask, first in {
        (1, 1, 1): "not",
        (0, 1, 1): {None: "[MASK]", "pad": "[PAD]", "": ""}[baseline],
    }.items():
        own = backend.encode(f"{first} bad", "good")
        rows = {"attention_mask": [own.attention_mask], "token_type_ids": [own.type_ids]}
        assert game(mask) == margin(bert, input_ids=[own.ids], **rows)


@pytest.mark.parametrize("baseline", [0, ""])
def test_decoders_do_not_read_padding(baseline, causal, byte_pairs):
    backend = copy.deepcopy(byte_pairs.backend_tokenizer)
    backend.enable_padding(length=9, pad_token="<|end|>")
    for model in (causal(), causal("GPT2ForSequenceClassification", pad_token_id=0)):
        padded, plain = (
            hs.text(model, "the cat sat", tokenizer=tokenizer, baseline=baseline, fixed="the")
            for tokenizer in (backend, byte_pairs)
        )
        np.testing.assert_allclose(
            padded(mask_range(0, 4, 2)), plain(mask_range(0, 4, 2)), atol=1e-4
        )


@pytest.mark.parametrize("kind", ["Roberta", "MPNet", "Longformer", "GPT2", "Llama"])
def test_the_pad_token_changes_only_the_masked_word(kind, transformers, wordpiece):
    """The truth is the model on another token, which is given the pad token's embedding."""
    head = getattr(transformers, f"{kind}ForSequenceClassification")
    options = {"vocab_size": len(wordpiece), "pad_token_id": 1, "attention_window": 4}
    model = head(head.config_class(**SIZES, **options)).eval()
    table, other = model.get_input_embeddings().weight.data, wordpiece.vocab["review"]
    table[other] = table[1]
    words = {word: wordpiece.vocab[word] for word in ("the", "cat", "sat")}
    game = hs.text(model, "the cat sat", tokenizer=words | {"<pad>": 1}, target="LABEL_1")
    for mask in mask_range(0, 8, 3):
        assert game(mask) == margin(model, input_ids=np.where(mask, [*words.values()], other)[None])
    assert not model.get_input_embeddings()._forward_hooks


def test_a_module_that_counts_its_padding_is_warned_of():
    class Last(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding = torch.nn.Embedding(5, 2)

        def forward(self, ids):
            return self.embedding(ids).cumsum(1)[range(len(ids)), (ids != 0).sum(1) - 1]

    with pytest.warns(hs.HarsanyiWarning, match="as padding"):
        hs.text(Last(), "a b c", tokenizer={"<pad>": 0, "a": 1, "b": 2, "c": 3})


def test_deletion_gives_the_models_output_on_the_shorter_text(bert, wordpiece, causal, byte_pairs):
    texts = [",", "the,", " cat,", "the cat,", ", sat", "the, sat", " cat, sat", "the cat, sat"]
    masks, options = mask_range(0, 8, 3), {"text": texts[-1], "baseline": ""}
    game = hs.text(bert, tokenizer=wordpiece, target="sweet", **options)
    assert game(masks).tolist() == [margin(bert, **wordpiece([text])) for text in texts]
    assert game.baseline == ","
    for model in (causal(), causal("BloomForCausalLM")):
        game = hs.text(model, tokenizer=byte_pairs, target=7, **options)
        logits = [model(torch.tensor([byte_pairs.encode(text)])).logits[0, -1] for text in texts]
        own = torch.stack(logits).detach().double().softmax(-1)[:, 7].logit()
        np.testing.assert_allclose(hs.explain(game)(masks), own, atol=1e-3)


def test_deleting_a_whole_text_or_half_a_pair(bert, wordpiece, causal, byte_pairs):
    game = hs.text(bert, ("cat", "sat"), tokenizer=wordpiece, baseline="", target="sweet")
    assert game([1, 0]) == margin(
        bert, input_ids=[[2, wordpiece.vocab["cat"], 3, 3]], token_type_ids=[[0, 0, 0, 1]]
    )
    model = causal("GPT2ForSequenceClassification")
    game = hs.text(model, "the cat", tokenizer=byte_pairs, baseline="", target="LABEL_1")
    assert game([0, 0]) == margin(model, input_ids=[[0]])


def test_deletion_for_bayesian_draws():
    from harsanyi import bayes

    model = torch.nn.Sequential(torch.nn.EmbeddingBag(4, 3), torch.nn.Linear(3, 2))
    draws = bayes.MeanField(model, sigma=0.1).per_draw(3)
    game = hs.text(draws, "a b", tokenizer={"<pad>": 0, "a": 1, "b": 2}, baseline="", target=1)
    logits = torch.cat([draws(torch.tensor([ids])) for ids in ([1, 2], [2])], dim=1)
    np.testing.assert_allclose(game([[1, 1], [0, 1]]), logits.diff()[..., 0], atol=1e-6)


def test_a_language_model_deletes_by_default_and_the_next_word_keeps_its_token(
    causal, byte_pairs, llama_chat
):
    for tokenizer in (byte_pairs, llama_chat):
        model, ids = causal(vocab_size=len(tokenizer)), tokenizer.encode("the cat sat")
        game = hs.text(model, "the cat sat", tokenizer=tokenizer, target=7)
        own = model(torch.tensor([ids[:-3] + ids[-2:]])).logits[0, -1].softmax(0)[7].logit()
        assert game([0, 1, 1]) == pytest.approx(own.item(), abs=1e-3)


def test_a_model_without_a_tokenizer_deletes_by_default(wordpiece, byte_pairs):
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    model = make_pipeline(CountVectorizer(analyzer="char_wb"), LogisticRegression())
    model.fit(["a sunken junk", "good"], [1, 0])
    game = hs.text(model, "good film", target=1)
    assert game([1, 0]) == pytest.approx(model.decision_function(["good"])[0])
    masked = [hs.text(model, "good", tokenizer=t).baseline for t in (byte_pairs, wordpiece)]
    assert masked == ["", "[MASK]"]


@pytest.fixture(scope="module")
def recipes():
    """What the manual's section on other tasks defines."""
    page = (Path(__file__).parents[2] / "docs/text.md").read_text("utf-8")
    names = {"hs": hs, "torch": torch}
    for block in re.findall(r"```py\n(.*?)```", page.partition("## Other tasks")[2], re.S):
        exec(block, names)
    return names


def test_the_recipe_for_extractive_answers(recipes, bert, wordpiece, transformers):
    model = transformers.BertForQuestionAnswering(bert.config).eval()
    game = recipes["start_game"](model, wordpiece, "it is", "the cat sat")
    full, masked = (
        model(**wordpiece("it is", context, return_tensors="pt")).start_logits[0].softmax(0)
        for context in ("the cat sat", "the [MASK] sat")
    )
    assert game.names == ("the", "cat", "sat")
    assert game([1, 0, 1]) == pytest.approx(masked[full.argmax()].logit().item(), abs=1e-4)


def test_the_recipe_for_a_tokens_label(recipes, bert, wordpiece, transformers):
    model = transformers.BertForTokenClassification(bert.config).eval()
    concepts = hs.explain(recipes["label_game"](model, wordpiece, "the cat sat", "cat"))
    shares = model(**wordpiece("the cat sat", return_tensors="pt")).logits[0, 2].softmax(0)
    assert concepts.target == model.config.id2label[int(shares.argmax())]
    assert concepts.prediction == pytest.approx(shares.max().logit().item(), abs=1e-4)


def test_the_recipe_for_similarity(recipes):
    def embed(texts):
        return torch.tensor([[float("cat" in text), float("sat" in text)] for text in texts])

    concepts = hs.explain(recipes["similarity_game"](embed, "a cat", "the cat"))
    assert {key: effect for key, effect in concepts if effect} == {("cat#1", "cat#2"): 1}

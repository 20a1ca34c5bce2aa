import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import harsanyi as hs

torch = pytest.importorskip("torch")
nn = torch.nn
VOCABULARY = {w: i for i, w in enumerate(["<pad>", "<unk>", "a", "good", "film", "'s", "it", "."])}


def lengths(texts):
    return [len(text) for text in texts]


def log_odds(model, tokenizer, text):
    with torch.no_grad():
        sour, sweet = model(**tokenizer(text, return_tensors="pt")).logits[0]
    return pytest.approx(float(sweet - sour), abs=1e-4)


class Lstm(nn.Module):
    def __init__(self, batch_first=True):
        super().__init__()
        self.batch_first = batch_first
        self.embedding = nn.Embedding(len(VOCABULARY), 6, padding_idx=0)
        self.lstm, self.head = nn.LSTM(6, 5), nn.Linear(5, 2)

    def forward(self, ids):
        steps = self.embedding(ids).transpose(0, 1) if self.batch_first else self.embedding(ids.T)
        return self.head(self.lstm(steps)[0][-1])


def margin(model, ids):
    logits = model(torch.tensor([ids]))[0].detach()
    return pytest.approx(float(logits[1] - logits[0]), abs=1e-6)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("not bad, unbelievable!", ("not", "bad", "unbelievable")),
        ("the film the cat", ("the#1", "film", "the#2", "cat")),
        ("good 👍🏽 film 👨‍👩‍👧", ("good", "👍🏽", "film", "👨‍👩‍👧")),
        ("  not  bad \n film ", ("not", "bad", "film")),
        ("很好 film", ("很", "好", "film")),
        ("it's well-made, 3.5 cafe\u0301", ("it's", "well-made", "3.5", "cafe\u0301")),
        ("good", ("good",)),
    ],
)
def test_a_word_is_one_variable_and_the_full_mask_is_the_model(
    text, names, bert, wordpiece, causal, byte_pairs
):
    game = hs.text(bert, text, tokenizer=wordpiece, target="sweet")
    assert game.names == names
    assert game(np.ones(len(names))) == log_odds(bert, wordpiece, text)
    assert hs.text(causal(), text, tokenizer=byte_pairs).names == names
    assert hs.text(lengths, text).names == names


def test_masks_swap_all_tokens_of_a_word_and_keep_special_tokens(bert, wordpiece):
    with pytest.warns(hs.HarsanyiWarning, match="special token"):
        game = hs.text(bert, "not unbelievable! [SEP] good", tokenizer=wordpiece, target="sweet")
    assert game.names == ("not", "unbelievable", "good")
    assert game([1, 0, 1]) == log_odds(bert, wordpiece, "not [MASK] [MASK] [MASK]! [SEP] good")
    assert wordpiece.decode(game.baseline).count("[SEP]") == 2
    assert "the mask token '[MASK]'" in str(hs.explain(game))


@pytest.mark.parametrize(
    ("baseline", "token"), [("pad", "[PAD]"), ("unknown", "[UNK]"), ("the", "the"), (1, "[UNK]")]
)
def test_other_baseline_tokens(baseline, token, bert, wordpiece):
    game = hs.text(bert, "not bad", tokenizer=wordpiece, baseline=baseline, target="sweet")
    assert game([0, 1]) == log_odds(bert, wordpiece, f"{token} bad")


def test_the_text_is_not_tokenised_for_each_mask(bert, wordpiece, monkeypatch):
    calls, encode = [], type(wordpiece).__call__
    monkeypatch.setattr(
        type(wordpiece), "__call__", lambda *a, **k: calls.append(a) or encode(*a, **k)
    )
    hs.explain(hs.text(bert, "the film was not bad", tokenizer=wordpiece))
    assert len(calls) == 2  # the second is for the check against the untouched model


@pytest.mark.parametrize(
    ("options", "names", "masked"),
    [
        ({"fixed": "Review:"}, ("a#1", "cat", "Not", "a#2", "film"), "Review: _ _. _ _ _!"),
        ({"fixed": ["a", (0, 6)]}, ("cat", "Not", "film"), "Review: a _. _ a _!"),
        ({"variables": "sentences"}, ("Review: a cat.", "Not a film!"), "_ _ _ _ _ _"),
        (
            {"variables": "sentences", "fixed": "Review:"},
            ("a cat.", "Not a film!"),
            "Review: _ _ _ _ _",
        ),
        ({"variables": ["Not", "a", "!"]}, ("Not", "a", "!"), "Review: a cat. _ _ film_"),
        ({"variables": [(15, 20), (8, 13)]}, ("a cat", "Not a"), "Review: _ _. _ _ film!"),
    ],
)
def test_spans_sentences_and_fixed_parts(options, names, masked):
    game = hs.text(lengths, "Review: a cat. Not a film!", baseline="_", **options)
    assert (game.names, game.baseline) == (names, masked)


@given(st.text(max_size=30))
def test_any_text_comes_back_whole_under_the_full_mask(tail):
    text, seen = "a " + tail, []
    game = hs.text(lambda texts: seen.extend(texts) or lengths(texts), text)
    assert seen[0] == text
    starts, stops = np.array(game.subject.spans).T
    assert (starts < stops).all() and (stops[:-1] <= starts[1:]).all()


@given(tail=st.text("the cat'.很👍é \n", max_size=12))
def test_every_token_of_a_word_is_masked_with_it(tail, byte_pairs):
    class Count(nn.Module):
        def forward(self, ids):
            return ids.float().sum(1)

    game = hs.text(Count(), "a " + tail, tokenizer=byte_pairs)
    left = byte_pairs.decode([index for index in game.baseline if index])
    assert not set(left) - set("'. \n")


def test_a_planted_concept_is_found_through_a_function():
    def sentiment(texts):
        return [3.0 * ("not" in t and "bad" in t) - ("bad" in t) for t in texts]

    concepts = hs.explain(hs.text(sentiment, "it was not bad"))
    found = {concept: effect for concept, effect in concepts if concept and effect}
    assert found == {("not", "bad"): 3.0, ("bad",): -1.0}
    assert hs.text(sentiment, "not bad.", baseline="").baseline == " ."


def test_a_scikit_learn_pipeline_gets_strings():
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    model = make_pipeline(CountVectorizer(), LogisticRegression())
    model.fit(["good film", "bad film"], ["pos", "neg"])
    concepts = hs.explain(hs.text(model, "good film"))
    assert concepts.target == "pos"
    assert concepts["good"] == pytest.approx(model[1].coef_[0, model[0].vocabulary_["good"]])


def test_a_module_with_a_vocabulary():
    model = Lstm()
    game = hs.text(
        model, "it 's a zany film .", tokenizer=VOCABULARY, labels=["no", "yes"], target="yes"
    )
    assert game.names == ("it", "'s", "a", "zany", "film")
    assert game([1, 0, 1, 1, 0]) == margin(model, [6, 0, 2, 1, 0, 7])


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_tokenizer_function_may_pad_and_add_tokens(side):
    def encode(text):
        ids = [VOCABULARY.get(word, 1) for word in text.split()]
        padding = [0] * (7 - len(ids))
        return [7, *padding, *ids] if side == "left" else [*ids, 7, *padding]

    model = Lstm()
    game = hs.text(model, "a good  good film", tokenizer=encode, baseline=1, target=1)
    assert game.names == ("a", "good#1", "good#2", "film")
    assert game([1, 1, 0, 0]) == margin(model, encode("a good ? ?"))


def test_offsets_traced_through_a_function_match_the_tokenizers_own(wordpiece, byte_pairs):
    class Weighted(nn.Module):
        def forward(self, ids):
            return (ids * torch.arange(1, ids.shape[1] + 1)).double().sum(1)

    for tokenizer, text in {
        wordpiece: "a unbelievable cat, 很好!",
        byte_pairs: "zoo cat,很好",
    }.items():
        own, traced, backend = (
            hs.explain(hs.text(Weighted(), text, tokenizer=t, baseline=0))
            for t in (tokenizer, tokenizer.encode, tokenizer.backend_tokenizer)
        )
        assert list(own) == list(traced) == list(backend)


def test_words_that_a_tokenizer_drops_are_reported():
    with pytest.warns(UserWarning, match="drops 'film'"):
        game = hs.text(
            Lstm(),
            "a good film",
            tokenizer=lambda t: [VOCABULARY[w] for w in t.split()][:2],
            baseline=0,
        )
    assert game.names == ("a", "good")


@pytest.mark.parametrize("batch_first", [True, False])
def test_the_pad_embedding_masks_as_the_pad_token_does(batch_first):
    model = Lstm(batch_first)
    tokens, vectors, zeros = (
        hs.text(model, "a good film .", tokenizer=VOCABULARY, baseline=baseline)
        for baseline in ("pad", "embedding", np.zeros(6))
    )
    masks = np.random.default_rng(0).random((4, 3)) < 0.5
    np.testing.assert_allclose(vectors(masks), tokens(masks), atol=1e-6)
    np.testing.assert_allclose(zeros(masks), tokens(masks), atol=1e-6)
    assert not model.embedding._forward_hooks and model.training


def test_a_baseline_embedding_is_learned_within_the_papers_box(bert, wordpiece):
    game = hs.text(bert, "not bad film", tokenizer=wordpiece, baseline="embedding", target="sweet")
    learned = hs.learn_baseline(game, steps=10)
    assert learned.after < learned.before
    assert 0 < np.abs(learned.baseline - game.baseline).max() <= 0.05 + 1e-6
    assert learned([1, 1, 1]) == log_odds(bert, wordpiece, "not bad film")
    assert all(weight.grad is None for weight in bert.parameters())
    assert hs.explain(hs.perturb(game, draws=3)).draws == 3


def test_bayesian_draws_over_token_ids():
    from harsanyi import bayes

    draws = bayes.MeanField(Lstm(), sigma=0.1).per_draw(3)
    game = hs.text(draws, "a good film", tokenizer=VOCABULARY, target=1)
    logits = draws(torch.tensor([[2, 0, 4]]))[:, 0]
    np.testing.assert_allclose(game([1, 0, 1]), logits[:, 1] - logits[:, 0], atol=1e-6)
    with pytest.raises(ValueError, match="mean network"):
        hs.text(draws, "a good film", tokenizer=VOCABULARY, baseline="embedding")


def test_a_folder_and_a_pipeline_give_the_same_concepts(bert, wordpiece, transformers, tmp_path):
    bert.save_pretrained(tmp_path), wordpiece.save_pretrained(tmp_path)
    pipeline = transformers.pipeline("text-classification", bert, tokenizer=wordpiece, device="cpu")
    state = torch.get_rng_state()
    results = [hs.explain(hs.text(model, "not bad")) for model in (tmp_path, pipeline)]
    assert torch.equal(state, torch.get_rng_state())
    assert results[0].target == results[1].target == pipeline("not bad")[0]["label"]
    assert results[0]["not", "bad"] == pytest.approx(results[1]["not", "bad"], abs=1e-4)


def test_labels_that_do_not_compete_are_explained_alone(bert, wordpiece):
    bert.config.problem_type = "multi_label_classification"
    game = hs.text(bert, "good", tokenizer=wordpiece, target="sweet")
    logits = bert(**wordpiece("good", return_tensors="pt")).logits.detach()
    assert game([1]) == pytest.approx(float(logits[0, 1]), abs=1e-5)


def test_a_decoder_classifier_without_a_pad_token(causal, byte_pairs):
    model = causal("GPT2ForSequenceClassification")
    game = hs.text(model, "the cat", tokenizer=byte_pairs, target="LABEL_1")
    assert game([[1, 1], [1, 0]])[0] == log_odds(model, byte_pairs, "the cat")


@pytest.mark.parametrize(
    ("text", "options", "error", "message"),
    [
        ("", {}, ValueError, "empty"),
        (" \n", {}, ValueError, "empty"),
        ("?!", {}, ValueError, "no word"),
        (["a"], {}, TypeError, "one string"),
        ("a \udc80", {}, ValueError, "not valid Unicode"),
        ("good " * 40, {}, ValueError, "42 tokens.*at most 32"),
        ("a cat", {"fixed": "at"}, ValueError, "not in the text"),
        ("a cat", {"fixed": "a cat"}, ValueError, "no word"),
        ("a cat", {"variables": "letters"}, ValueError, "'sentences'"),
        ("a cat", {"variables": [(0, 3), (2, 5)]}, ValueError, "overlap"),
        ("a cat", {"variables": [(0, 9)]}, ValueError, "<= 5"),
        ("a cat", {"variables": [1]}, TypeError, "pairs"),
        ("a cat", {"baseline": "zebra"}, ValueError, "no token 'zebra'"),
        ("a cat", {"baseline": 999}, ValueError, "failed on token ids"),
        ("a cat", {"baseline": np.zeros(3)}, ValueError, "16 finite numbers"),
        ("a cat", {"target": "happy"}, ValueError, "'sour', 'sweet'"),
        ("a cat", {"tokenizer": None}, TypeError, "needs tokenizer="),
    ],
)
def test_bad_input_gets_a_plain_message(text, options, error, message, bert, wordpiece):
    with pytest.raises(error, match=message):
        hs.text(bert, text, **{"tokenizer": wordpiece} | options)

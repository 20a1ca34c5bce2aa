import functools

import numpy as np
import pytest

import harsanyi as hs
from harsanyi._core.lattice import mask_range
from harsanyi._solve.exact import affordable

torch = pytest.importorskip("torch")
from harsanyi._masking.text import continuation  # noqa: E402

TEXT = "the cat sat on the mat"


def by_hand(model, tokenizer, game, masks, index):
    """Whole forward passes, scored through float64 probabilities."""
    rows = [tokenizer.encode(text) or [0] for text in game.masker(masks)]
    with torch.no_grad():
        logits = torch.cat([model(torch.tensor(np.array([row]))).logits[:, -1] for row in rows])
    return logits.double().softmax(-1)[:, index].logit().numpy()


def test_the_target_is_the_likeliest_token_or_the_one_named(causal, byte_pairs):
    model = causal()
    likeliest = int(model(torch.tensor([byte_pairs.encode(TEXT)])).logits[0, -1].argmax())
    concepts = hs.explain(hs.text(model, TEXT, tokenizer=byte_pairs))
    assert concepts.target == byte_pairs.decode([likeliest])
    (film,) = byte_pairs.encode(" film")
    for target in (" film", "film", film):
        game = hs.text(model, TEXT, tokenizer=byte_pairs, target=target)
        masks = mask_range(0, 64, 6)
        np.testing.assert_allclose(
            game(masks), by_hand(model, byte_pairs, game, masks, film), atol=1e-3
        )
    assert f"next token ' film' (the model predicts {concepts.target!r})" in str(hs.explain(game))


@pytest.mark.parametrize("baseline", [0, "embedding"])
def test_one_token_against_another(causal, byte_pairs, baseline):
    model, words = causal(), (" film", " cat")
    game = hs.text(model, TEXT, tokenizer=byte_pairs, target=words, baseline=baseline)
    ids = byte_pairs.encode(TEXT)
    with torch.no_grad():
        logits = model(torch.tensor([ids, [0] * len(ids)])).logits[:, -1]
    film, cat = (logits[:, byte_pairs.encode(word)[0]] for word in words)
    concepts = hs.explain(game)
    found = [concepts.prediction, concepts([False] * 6).item()]
    np.testing.assert_allclose(found, film - cat, atol=1e-3)
    assert "log-odds of the contrast ' film vs  cat'" in str(concepts)


@pytest.mark.parametrize(
    ("target", "message"), [(" zebra", "one token"), ("", "one token"), (9999, "ids run from")]
)
def test_a_bad_next_token(target, message, causal, byte_pairs):
    with pytest.raises(ValueError, match=message):
        hs.text(causal(), TEXT, tokenizer=byte_pairs, target=target)


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("architecture", continuation.ARCHITECTURES)
def test_shared_prefixes_equal_whole_passes(architecture, attention, causal, byte_pairs, packs):
    model = causal(architecture, attn_implementation=attention)
    text = "film: the zoo, sat on it" + "." * 12
    game = hs.text(model, text, tokenizer=byte_pairs, fixed="film", target=5)
    packs.clear()
    table = game.table().values
    assert len(packs) > 1 and max(packs) <= continuation.PACK
    np.testing.assert_allclose(
        table, by_hand(model, byte_pairs, game, mask_range(0, 32, 5), 5), atol=1e-3
    )


@pytest.mark.parametrize(("baseline", "steps"), [(0, 2**11), (None, 2**10 + 1)])
def test_each_prefix_is_evaluated_once_across_batches(baseline, steps, causal, byte_pairs, packs):
    text = "the film was not bad and " + TEXT
    game = hs.text(causal(), text, tokenizer=byte_pairs, fixed="the film", baseline=baseline)
    packs.clear()
    hs.explain(game)
    assert sum(packs) == steps
    assert max(packs) <= continuation.PACK


def test_masks_in_any_order_with_repeats(causal, byte_pairs):
    model = causal()
    game = hs.text(model, TEXT, tokenizer=byte_pairs, target=7)
    masks = np.random.default_rng(0).random((100, 6)) < 0.5
    np.testing.assert_allclose(game(masks), by_hand(model, byte_pairs, game, masks, 7), atol=1e-3)
    assert game(masks[0]) == pytest.approx(game(masks)[0], abs=1e-3)
    assert game(masks[:0]).shape == (0,)


def test_nothing_is_kept_from_before_a_change_of_weights(causal, byte_pairs):
    model, masks = causal(), mask_range(0, 16, 4)
    game = hs.text(model, TEXT, tokenizer=byte_pairs, fixed="the cat", target=7)
    game(masks)
    with torch.no_grad():
        model.transformer.wpe.weight.neg_()
    np.testing.assert_allclose(game(masks), by_hand(model, byte_pairs, game, masks, 7), atol=1e-3)


@pytest.mark.parametrize("change", ["hook", "later hook", "subclass", "patch", "window", "unknown"])
def test_anything_unusual_takes_the_plain_path(change, causal, byte_pairs, packs):
    def mix(module, args, output):
        return output + output.mean(1, keepdim=True)

    model = causal()
    if change == "hook":
        model.transformer.wte.register_forward_hook(mix)
    elif change == "subclass":
        model.__class__ = type("GPT2LMHeadModel", (type(model),), {"__module__": __name__})
    elif change == "patch":
        model.transformer.drop.forward = lambda hidden: mix(None, None, hidden)
    elif change == "window":
        model = causal("MistralForCausalLM", sliding_window=3)
    elif change == "unknown":
        model = causal("BloomForCausalLM")
    game = hs.text(model, TEXT, tokenizer=byte_pairs, target=7)
    if change == "later hook":
        model.transformer.wte.register_forward_hook(mix)
        packs.clear()
    masks = mask_range(0, 64, 6)
    np.testing.assert_allclose(
        game.table().values, by_hand(model, byte_pairs, game, masks, 7), atol=1e-3
    )
    assert not packs


def test_a_tree_that_disagrees_with_the_model_is_not_used(causal, byte_pairs, monkeypatch):
    model = causal()
    forward = type(model.transformer).forward
    ignoring = functools.wraps(forward)(lambda *a, position_ids=None, **k: forward(*a, **k))
    monkeypatch.setattr(type(model.transformer), "forward", ignoring)
    game, masks = hs.text(model, TEXT, tokenizer=byte_pairs, target=7), mask_range(0, 64, 6)
    np.testing.assert_allclose(game(masks), by_hand(model, byte_pairs, game, masks, 7), atol=1e-3)


def test_running_out_of_memory_halves_the_batch(causal, byte_pairs, monkeypatch):
    model, run = causal(), continuation.run_pack
    game, masks = hs.text(model, TEXT, tokenizer=byte_pairs, target=7), mask_range(0, 64, 6)

    def cramped(model, ids, *rest):
        if len(ids) > 25:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return run(model, ids, *rest)

    monkeypatch.setattr(continuation, "run_pack", cramped)
    np.testing.assert_allclose(
        game.table().values, by_hand(model, byte_pairs, game, masks, 7), atol=1e-3
    )


def test_a_baseline_embedding_for_a_language_model(causal, byte_pairs):
    model, masks = causal(), mask_range(0, 8, 3)
    tokens, vectors = (
        hs.text(model, "the cat sat", tokenizer=byte_pairs, baseline=b) for b in (0, "embedding")
    )
    np.testing.assert_allclose(vectors(masks), tokens(masks), atol=1e-3)
    learned = hs.learn_baseline(vectors, steps=5)
    assert learned.after < learned.before


def test_exact_is_the_default_up_to_twelve_words(causal, byte_pairs):
    game = hs.text(causal(), TEXT + " and " + TEXT, tokenizer=byte_pairs)
    assert (len(game.names), affordable(game)) == (13, 12)

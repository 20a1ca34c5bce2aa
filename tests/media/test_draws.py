"""Dropout, samples and ensembles on text and images."""

import copy

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import harsanyi as hs  # noqa: E402
from harsanyi import bayes  # noqa: E402
from harsanyi._core.lattice import mask_range  # noqa: E402

MASKS = mask_range(0, 16, 4)
PAIR = ("not bad", "good film")
PICTURE = np.random.default_rng(0).integers(256, size=(24, 24, 3), dtype=np.uint8)


def shaken(network):
    other = copy.deepcopy(network)
    for weight in other.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    return other


@pytest.mark.filterwarnings("error::harsanyi.HarsanyiWarning")
@pytest.mark.parametrize("baseline", [None, ""])
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_attention_dropout_is_fixed_in_a_draw(bert, wordpiece, attention, baseline):
    bert.config.update({"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.3})
    network = type(bert)(bert.config)
    network.set_attn_implementation(attention)
    game = hs.text(bayes.dropout(network, draws=3), PAIR, tokenizer=wordpiece, baseline=baseline)
    together = game(MASKS)
    assert together[:, -1].std() > 0.01
    assert game(MASKS[[15, 3, 5]]) == pytest.approx(together[:, [15, 3, 5]], abs=1e-4)


def test_dropout_draws_spread_as_the_network_does_in_training(bert, wordpiece):
    model = bayes.dropout(bert, draws=150)
    found = hs.text(model, PAIR, tokenizer=wordpiece, target="sweet")(MASKS[[15, 15]])[:, 0]
    batch = wordpiece([PAIR[0]] * 2000, [PAIR[1]] * 2000, return_tensors="pt")
    own = bert.train()(**batch).logits.diff().detach().numpy()
    assert found.mean() == pytest.approx(own.mean(), abs=3 * own.std() / np.sqrt(150))
    assert found.std() == pytest.approx(own.std(), rel=0.25)


@pytest.mark.parametrize("source", ["ensemble", "samples"])
@pytest.mark.parametrize("medium", ["text", "image"])
def test_each_draw_is_its_members_own_game(bert, wordpiece, resnet, medium, source):
    def game(model):
        if medium == "text":
            return hs.text(model, PAIR, tokenizer=wordpiece, target="sour")
        return hs.image(model, PICTURE, preprocess=resnet[1], grid=2, target="tabby")

    first = bert if medium == "text" else resnet[0]
    members = [first, shaken(first)]
    model = hs.ensemble(members)
    if source == "samples":
        model = bayes.from_samples(first, [member.state_dict() for member in members])
    each = np.array([game(member)(MASKS) for member in members])
    assert game(model)(MASKS) == pytest.approx(each, abs=1e-4)
    mean = torch.tensor(each).sigmoid().mean(0).logit().numpy()
    assert game(model.predictive())(MASKS) == pytest.approx(mean, abs=1e-4)


def test_a_mean_over_draws_is_explained_with_all_that_the_tokenizer_made(bert, wordpiece):
    game = hs.text(bayes.dropout(bert, draws=4).predictive(), PAIR, tokenizer=wordpiece)
    assert hs.explain(game).prediction == pytest.approx(game(MASKS[15]), abs=1e-4)


def test_an_ensemble_sets_one_class_against_another(resnet):
    options = {"preprocess": resnet[1], "grid": 2, "target": ("daisy", "tabby")}
    own = hs.image(resnet[0], PICTURE, **options)(MASKS)
    assert hs.image(hs.ensemble(resnet[:1]), PICTURE, **options)(MASKS)[0] == pytest.approx(own)


def test_text_members_with_other_labels_are_named(bert, wordpiece):
    other = copy.deepcopy(bert)
    other.config.id2label = {0: "sweet", 1: "sour"}
    with pytest.raises(ValueError, match=r"member 1 has 'sweet', 'sour' \(the order differs"):
        hs.text(hs.ensemble([bert, other]), PAIR, tokenizer=wordpiece)


def test_language_models_share_one_next_token(causal, byte_pairs):
    members, options = [causal(), causal()], {"tokenizer": byte_pairs, "baseline": ""}
    each = [hs.text(one, "the cat sat on", target=" the", **options)(MASKS) for one in members]
    found = hs.text(hs.ensemble(members), "the cat sat on", target=" the", **options)(MASKS)
    assert found == pytest.approx(np.array(each), abs=1e-4)
    with pytest.raises(TypeError, match="ensemble of language models"):
        hs.text(bayes.dropout(members[0]), "the cat sat on", **options)

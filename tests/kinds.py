"""Every kind of game, for the one list of checks in test_kinds.py. A new kind is one more entry.

Networks are left in training mode, with dropout or batch norm, as users leave them.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

import harsanyi as hs
from harsanyi import bayes


@dataclass(frozen=True)
class Kind:
    make: Callable[[], Any]  # the game
    own: Any  # the model's output on the whole input, found without the library; one a draw
    held: tuple = ()  # the user's model and data


KINDS: dict[str, Callable[[], Kind]] = {}
ROWS = np.random.default_rng(0).normal(size=(40, 4))
FRAME = pd.DataFrame(ROWS[:, :3], columns=list("abc")).assign(d=pd.Categorical(list("xy") * 20))
LABELS = np.where(ROWS[:, 0] * ROWS[:, 1] > 0, "yes", "no")
WORDS = "[PAD] [UNK] [CLS] [SEP] [MASK] the film was not bad good it ?"
SOURCES = ["the film was good", "it was not", "bad"]


def kind(entry):
    KINDS[entry.__name__] = entry
    return entry


def network(*first):
    """Two logits from whatever `first` turns into eight features."""
    first = first or [nn.Linear(4, 8)]
    return nn.Sequential(*first, nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(), nn.Linear(8, 2))


def evaluated(model, *inputs, **options):
    with torch.no_grad():
        returned = copy.deepcopy(model).eval()(*inputs, **options)
    return getattr(returned, "logits", returned).double()


def log_odds(model, x):
    """Of class 1, for one input and for each draw."""
    return evaluated(model, torch.as_tensor(x).float()[None]).diff().squeeze().numpy()


def forced(logits, ids):
    """The log-odds of `ids` at the last positions."""
    logs = logits[0, -len(ids) :].log_softmax(-1)[range(len(ids)), ids]
    return logs.sum().exp().logit().item()


def pipeline():
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures

    columns = make_column_transformer((OneHotEncoder(), ["d"]), remainder=PolynomialFeatures())
    return make_pipeline(columns, LogisticRegression()).fit(FRAME, LABELS)


def forest():
    from sklearn.ensemble import RandomForestRegressor

    return RandomForestRegressor(3, max_depth=4, random_state=0).fit(ROWS, ROWS.prod(1))


def transformer(architecture, **options):
    """A tiny random model of transformers, and its tokenizer."""
    import transformers

    tokenizer = transformers.BertTokenizer({word: i for i, word in enumerate(WORDS.split())})
    model = getattr(transformers, architecture)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    ends = {"bos_token_id": 2, "eos_token_id": 3, "vocab_size": len(tokenizer)}
    return model(model.config_class(**sizes, **ends, **options)).train(), tokenizer


def bert():
    return transformer("BertForSequenceClassification", intermediate_size=8, initializer_range=0.7)


def gpt():
    return transformer("GPT2LMHeadModel", initializer_range=0.7)


def bumpy(x):
    return np.sin(x.reshape(len(x), -1) @ np.arange(1.0, 1 + x[0].size))


@kind
def function():
    return Kind(lambda: hs.Game(bumpy, list("abc"), unit="volts"), math.sin(6))


@kind
def function_with_draws():
    def draws(masks):
        return np.outer([1, 2, 4], bumpy(masks))

    return Kind(lambda: hs.Game(draws, list("abc")), np.array([1, 2, 4]) * math.sin(6))


@kind
def result_as_a_game():
    summary = hs.summarize(hs.explain(hs.Game(bumpy, list("abcd"))), size=6, gates="and-or")
    return Kind(lambda: summary, math.sin(10))


@kind
def connected():
    model, x = network(), ROWS[0].copy()

    def make():
        return hs.connect(model, lambda masks: masks[:, [0, 1, 2, 2]] * x, list("abc"), target=1)

    return Kind(make, log_odds(model, x), (model, x))


@kind
def time_series():
    model, x = network(nn.Conv1d(3, 8, 20), nn.Flatten()), torch.randn(3, 20)
    options = {"segments": np.arange(3)[:, None], "background": torch.randn(5, 3, 20), "target": 1}
    return Kind(lambda: hs.array(model, x, **options), log_odds(model, x), (model, x, options))


@kind
def volume_through_a_function_that_overwrites():
    def model(batch):
        batch *= 2
        return bumpy(batch)

    x, options = ROWS.reshape(4, 5, 8).copy(), {"segments": np.arange(8) // 3, "baseline": 0}
    return Kind(lambda: hs.array(model, x, **options), bumpy(2 * x[None])[0], (x, options))


@kind
def table_of_numbers():
    model, rows = network(), ROWS.copy()
    own, options = log_odds(model, rows[0]), {"masking": "baseline", "target": 1}
    return Kind(lambda: hs.tabular(model, rows[0], background=rows, **options), own, (model, rows))


def frame_kind(**options):
    model, frame = pipeline(), FRAME.copy()
    options |= {"background": frame, "target": "yes"}
    own = model.decision_function(frame[:1])[0]
    return Kind(lambda: hs.tabular(model, frame[:1], **options), own, (model, frame))


@kind
def table_of_mixed_columns():
    return frame_kind(masking="baseline")


@kind
def marginal_masking():
    return frame_kind(samples=5)


def tree_kind(masking):
    model, rows = forest(), ROWS.copy()
    options, own = {"background": rows, "masking": masking}, model.predict(rows[:1])[0]
    return Kind(lambda: hs.tabular(model, rows[0], **options), own, (model, rows))


@kind
def trees():
    return tree_kind("baseline")


@kind
def trees_with_marginal_masking():
    return tree_kind("marginal")


@kind
def difference_of_two_models():
    new, rows = forest(), ROWS.copy()
    model, own = hs.difference(new, bumpy), new.predict(rows[:1])[0] - bumpy(rows[:1])[0]
    return Kind(lambda: hs.tabular(model, rows[0], background=rows), own, (new, rows))


@kind
def scorecard():
    card, rows = hs.distill(lambda x: x[:, 0] - x[:, 1], ROWS), ROWS.copy()
    return Kind(lambda: hs.tabular(card, rows[0], background=rows), card.predict(rows)[0], (rows,))


@kind
def restricted():
    return Kind(lambda: hs.Game(bumpy, list("abcd")).restrict([0, 2]), math.sin(10))


@kind
def learned_baseline():
    model, rows = network(), ROWS.copy()

    def make():
        return hs.learn_baseline(hs.tabular(model, rows[0], background=rows, target=1), steps=2)

    return Kind(make, log_odds(model, rows[0]), (model, rows))


@kind
def perturbed():
    model, row = network(), ROWS[0].copy()
    noise = [np.random.default_rng([0, draw]).normal(0, 0.1, 4) for draw in range(3)]

    def make():
        return hs.perturb(hs.tabular(model, row, baseline=0, target=1), sigma=0.1, draws=3)

    return Kind(make, [log_odds(model, row + each) for each in noise], (model, row))


def draws_kind(model, own):
    return Kind(lambda: hs.tabular(model, ROWS[0], baseline=0, target=1), own, (model,))


@kind
def weight_draws():
    model = bayes.MeanField(network(), sigma=0.2).per_draw(3)
    return draws_kind(model, log_odds(model, ROWS[0]))


@kind
def mean_over_weight_draws():
    bnn = bayes.MeanField(network(), sigma=0.2)
    share = torch.as_tensor(log_odds(bnn.per_draw(4), ROWS[0])).sigmoid().mean()
    return draws_kind(bnn.predictive(4), share.logit().item())


@kind
def dropout_draws():
    model = bayes.dropout(network(), draws=3)
    return draws_kind(model, log_odds(model, ROWS[0]))


@kind
def ensemble_members():
    members = [network(), network()]
    own = [log_odds(member, ROWS[0]) for member in members]

    def make():
        return hs.tabular(hs.ensemble(members), ROWS[0], baseline=0, target=1)

    return Kind(make, own, tuple(members))


def spelled(texts):
    return [math.sin(sum("".join(text).encode())) for text in texts]


@kind
def text_as_strings():
    return Kind(lambda: hs.text(spelled, "not bad, 很好"), spelled(["not bad, 很好"])[0])


@kind
def pair_as_strings():
    pair = ("not bad", "good")
    return Kind(lambda: hs.text(spelled, pair), spelled([pair])[0])


def classifier_kind(*texts, **options):
    model, tokenizer = bert()
    own = evaluated(model, **tokenizer(*texts, return_tensors="pt")).diff().item()
    text = texts if len(texts) > 1 else texts[0]
    options |= {"tokenizer": tokenizer, "target": "LABEL_1"}
    return Kind(lambda: hs.text(model, text, **options), own, (model,))


@kind
def text_as_tokens():
    return classifier_kind("it was not bad")


@kind
def text_as_embeddings():
    return classifier_kind("it was not bad", baseline="embedding")


@kind
def pair_as_tokens():
    return classifier_kind("not bad", "good")


@kind
def pair_with_deletion():
    return classifier_kind("not bad", "good", baseline="")


@kind
def next_token():
    model, tokenizer = gpt()
    own = forced(evaluated(model, torch.tensor([tokenizer.encode("the film was")])), [10])
    options = {"tokenizer": tokenizer, "target": 10}
    return Kind(lambda: hs.text(model, "the film was", **options), own, (model,))


@kind
def image():
    model, x = network(nn.Conv2d(3, 8, 6), nn.Flatten()), torch.rand(3, 6, 6)
    return Kind(lambda: hs.image(model, x, grid=2, target=1), log_odds(model, x), (model, x))


@kind
def image_through_a_folded_layer():
    model, x = network(nn.Flatten(), nn.Linear(144, 8)), torch.rand(12, 12)
    return Kind(lambda: hs.image(model, x, grid=(1, 5), target=1), log_odds(model, x), (model, x))


def ask(model, **options):
    template = "{context} {question} "
    return hs.answer(model, "?", SOURCES, answer="not bad", template=template, **options)


@kind
def answer_of_a_causal_model():
    model, tokenizer = gpt()
    ids = torch.tensor([[*tokenizer.encode(" ".join(SOURCES) + " ?"), 8]])
    own = forced(evaluated(model, ids), [8, 9])
    return Kind(lambda: ask(model, tokenizer=tokenizer), own, (model,))


@kind
def answer_of_an_encoder_decoder():
    sizes = {"d_kv": 4, "d_ff": 8, "num_decoder_layers": 1, "decoder_start_token_id": 0}
    model, tokenizer = transformer("T5ForConditionalGeneration", **sizes)
    ids = torch.tensor([tokenizer.encode(" ".join(SOURCES) + " ?")])
    own = forced(evaluated(model, ids, decoder_input_ids=torch.tensor([[0, 2, 8]])), [8, 9])
    return Kind(lambda: ask(model, tokenizer=tokenizer), own, (model,))


@kind
def spans_of_a_served_answer():
    def served(prompts, answer):
        logs = -np.logaddexp(0, -np.array(spelled(prompts)))
        return [[("not", -1.0), (" bad", log)] for log in logs]

    own = spelled([" ".join(SOURCES) + " ? "])[0]
    return Kind(lambda: ask(served, span=[None, "bad"])[1], own)

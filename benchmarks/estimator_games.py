"""The models and inputs of `estimator.py`, as plain functions from masks to log-odds."""

import functools
import hashlib
import os
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.special import logsumexp
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale

CACHE = Path(os.environ.get("HARSANYI_CACHE", Path(tempfile.gettempdir(), "harsanyi-benchmarks")))
BERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SENTENCES = [
    "The first hour drags badly and the jokes rarely land, but a wonderful final act and two warm "
    "performances make this little film well worth seeing",
    "I wanted to love this restaurant because the staff were so kind, yet the soup was cold, the "
    "bread was stale and the bill was not small",
    "Nobody would call the plot original, and still the director finds so much humour and sorrow "
    "in these ordinary people that you never once look at your watch",
    "Despite a gifted cast and some lovely photography, the story never comes alive, and by the "
    "end it is hard to care who wins or who goes home",
    "The battery lasts for days and the screen is bright, although the camera is not very good at "
    "night and the software can be slow after an update",
]

Function = Callable[[np.ndarray], np.ndarray]


def log_odds(logits: np.ndarray, target: int) -> np.ndarray:
    if logits.shape[1] == 1:
        return logits[:, 0] * (1 if target else -1)
    return logits[:, target] - logsumexp(np.delete(logits, target, axis=1), axis=1)


@functools.cache
def table(name: str, columns: int | None = None) -> list[np.ndarray]:
    """Standardised training rows, test rows and their labels; a baseline of 0 is the mean."""
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return train_test_split(scale(X[:, :columns]), y, random_state=0)


@functools.cache
def network(name: str, columns: int | None) -> MLPClassifier:
    X, _, y, _ = table(name, columns)
    with warnings.catch_warnings(action="ignore"):
        return MLPClassifier((100,) * 4, max_iter=60, random_state=0).fit(X, y)


def mlp(name: str, index: int, columns: int | None = None) -> tuple[int, Function]:
    """A five-layer ReLU network on one test row."""
    model, (_, X, _, y) = network(name, columns), table(name, columns)

    def fn(masks: np.ndarray) -> np.ndarray:
        h = np.where(masks, X[index], 0.0)
        for w, b in zip(model.coefs_[:-1], model.intercepts_[:-1], strict=True):
            h = np.maximum(h @ w + b, 0)
        return log_odds(h @ model.coefs_[-1] + model.intercepts_[-1], y[index])

    return X.shape[1], fn


@functools.cache
def forest():
    from lightgbm import LGBMClassifier

    X, y = datasets.make_classification(5000, 100, n_informative=25, n_redundant=25, random_state=0)
    return LGBMClassifier(random_state=0, verbose=-1).fit(X[100:], y[100:]), X


def trees(index: int) -> tuple[int, Function]:
    """LightGBM with default settings on a synthetic table of 100 columns, half of them useful."""
    model, X = forest()
    mean = X.mean(axis=0)
    return 100, lambda masks: model.booster_.predict(
        np.where(masks, X[index], mean), raw_score=True
    )


@functools.cache
def bert():
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model = AutoModelForSequenceClassification.from_pretrained(BERT).eval()
    return model, AutoTokenizer.from_pretrained(BERT)


def sentence(index: int, words: int | None = None) -> tuple[int, Function]:
    """DistilBERT's log-odds of "positive", with the tokens of absent words set to [MASK]."""
    split = SENTENCES[index].split()[:words]

    def fn(masks: np.ndarray) -> np.ndarray:
        import torch

        model, tokenizer = bert()
        encoded = tokenizer(split, is_split_into_words=True)
        owner = [-1 if word is None else word for word in encoded.word_ids()]
        kept = np.column_stack([masks, np.ones(len(masks), bool)])[:, owner]
        ids = torch.as_tensor(np.where(kept, encoded["input_ids"], tokenizer.mask_token_id))
        with torch.inference_mode():
            logits = torch.cat([model(batch).logits for batch in ids.split(32)])
        return log_odds(logits.double().numpy(), 1)

    return len(split), remembered(fn, " ".join([BERT, *split]))


def remembered(fn: Function, key: str) -> Function:
    """Keep every answer of `fn` on disk, so that no run pays for a mask twice."""
    path = CACHE / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.npz"

    def lookup(masks: np.ndarray) -> np.ndarray:
        known = {}
        if path.exists():
            with np.load(path) as stored:
                known = dict(zip(map(bytes, stored["masks"]), stored["values"], strict=True))
        if new := [mask for mask in np.unique(masks, axis=0) if bytes(mask) not in known]:
            known.update(zip(map(bytes, new), fn(np.array(new)), strict=True))
            CACHE.mkdir(parents=True, exist_ok=True)
            keys = [np.frombuffer(mask, bool) for mask in known]
            np.savez(path, masks=keys, values=list(known.values()))
        return np.array([known[bytes(mask)] for mask in masks])

    return lookup

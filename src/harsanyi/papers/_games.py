"""The games that the papers play."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans

import harsanyi as hs

from ._data import Split
from ._training import Trained

__all__ = [
    "CLIP",
    "ICML_MODELS",
    "clipped",
    "mean_games",
    "papers_games",
    "sentence_games",
    "shifted_games",
]

ICML_MODELS = {"census": "MLP-8", "tv_news": "MLP-8", "mnist": "MLP-5", "cifar10": "LeNet"}
_LABELS = {"sst2": ("negative", "positive"), "cola": ("unacceptable", "acceptable")}
CLIP = 16  # where the authors' log-odds saturate, since they take them from probabilities
_PATCH = 4  # pixels a side


def papers_games(trained: Trained, count: int, size: int) -> Iterator[hs.Game]:
    """A network's games on test inputs, masked as in its paper. `size` counts words or strokes."""
    if trained.data.is_text:
        return sentence_games(trained, _sentences(trained, count, size))
    rows = trained.data.test.sample(count)
    if trained.plan.model == "ResNet-20":
        return _digit_games(trained, rows, size)
    if trained.plan.model == ICML_MODELS.get(trained.data.name):
        return shifted_games(trained, rows)
    return mean_games(trained, count)


def shifted_games(
    trained: Trained, rows: Split, *, model: Any = None, change: NDArray[Any] | None = None
) -> Iterator[hs.Game]:
    """The ICML paper's games: a masked value moves 0.5 towards its mean, which is 0.

    An image's variables are 12 of its central patches. With `change`, the inputs move by it and
    the baselines stay where the clean inputs put them.
    """
    model = trained.model if model is None else model
    for index, (x, label) in enumerate(zip(rows.X, rows.y.tolist(), strict=True)):
        make: Any = hs.tabular if x.ndim == 1 else hs.image
        options = {"target": label, "output": "logits"}
        if x.ndim > 1:
            options |= {"grid": x.shape[-1] // _PATCH, "sample": 12, "seed": index}
        game = make(model, x, baseline=0.0, tau=0.5, overshoot=True, **options)
        if change is not None:
            game = make(model, x + change[index], baseline=game.baseline, **options)
        yield game


def mean_games(trained: Trained, count: int) -> Iterator[hs.Game]:
    """The CVPR paper's games on random test rows: a masked value takes its mean, which is 0."""
    data = trained.data
    rows = data.test.sample(count)
    for x, label in zip(rows.X, rows.y.tolist(), strict=True):
        target = label if data.outputs > 1 else None
        yield hs.tabular(trained.model, x, baseline=0.0, target=target, names=data.features)


def clipped(game: hs.Game) -> hs.Game:
    """The game with its log-odds cut off at ±16, as in the authors' code."""
    return hs.Game(lambda masks: game(masks).clip(-CLIP, CLIP), game.names)


def _sentences(trained: Trained, count: int, words: int) -> Split:
    """Random test sentences of `words` tokens, or else those nearest to it, cut to that length."""
    rows = trained.data.test.sample(None)
    distances = [abs(len(sentence.split()) - words) for sentence in rows.X]
    nearest = rows[np.argsort(distances, kind="stable")[:count]]
    texts = [" ".join(sentence.split()[:words]) for sentence in nearest.X]
    return Split(np.array(texts, dtype=object), nearest.y)


def sentence_games(trained: Trained, rows: Split) -> Iterator[hs.Game]:
    """A masked token becomes the padding, whose embedding is 0, or the encoder's mask token."""
    labels = _LABELS[trained.data.name]
    for text, label in zip(rows.X, rows.y.tolist(), strict=True):
        tokens = [match.span() for match in re.finditer(r"\S+", text)]
        yield hs.text(
            trained.model,
            text,
            tokenizer=trained.tokenizer,
            variables=tokens,
            baseline=trained.tokenizer.blank,
            labels=labels,
            target=labels[label],
        )


def _digit_parts(image: NDArray[Any], parts: int) -> NDArray[Any]:
    """Each inked pixel's part of the stroke, by k-means on positions; -1 for the background."""
    ink = image[0] > 0
    segments = np.full(ink.shape, -1)
    segments[ink] = KMeans(parts, random_state=0, n_init=4).fit_predict(np.argwhere(ink))
    return segments


def _digit_games(trained: Trained, rows: Split, parts: int) -> Iterator[hs.Game]:
    """A masked part of the stroke is erased."""
    for x, label in zip(rows.X, rows.y.tolist(), strict=True):
        yield hs.image(
            trained.model, x, segments=_digit_parts(x, parts), baseline=0.0, target=label
        )

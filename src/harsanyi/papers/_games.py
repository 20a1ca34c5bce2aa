"""The games of the papers' networks, masked as each paper does."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from torch import nn

import harsanyi as hs
from harsanyi.papers._data import LabelledRows
from harsanyi.papers._training import Trained

ICML_MODELS = {"census": "MLP-8", "tv_news": "MLP-8", "mnist": "MLP-5", "cifar10": "LeNet"}
_LABELS = {"sst2": ("negative", "positive"), "cola": ("unacceptable", "acceptable")}
CLIP = 16  # where the authors' log-odds saturate, since they take them from probabilities
_PATCH = 4  # pixels a side


def papers_games(trained: Trained, count: int, size: int) -> Iterator[hs.Game]:
    """Make games on test inputs as a network's paper does. `size` counts words or strokes."""
    if trained.data.is_text:
        return sentence_games(trained, _sentences(trained, count, size))
    rows = trained.data.test.sample(count)
    if trained.plan.model == "ResNet-20":
        return _digit_games(trained, rows, size)
    if trained.plan.model == ICML_MODELS.get(trained.data.name):
        return shifted_games(trained, rows)
    return mean_games(trained, count)


def shifted_games(
    trained: Trained, rows: LabelledRows, *, model: Any = None, change: NDArray[Any] | None = None
) -> Iterator[hs.Game]:
    """Make the ICML paper's games: a masked value moves 0.5 towards its mean, which is 0.

    An image's variables are 12 of its central patches. With `change`, the inputs move by it and
    the baselines stay where the clean inputs put them.
    """
    model = trained.model if model is None else model
    for index, (x, label) in enumerate(zip(rows.X, rows.y.tolist(), strict=True)):
        make: Any = hs.tabular if x.ndim == 1 else hs.image
        options = {"target": label, "output": "logits"}
        if x.ndim == 1:
            options |= {"masking": "baseline"}
        else:
            options |= {"grid": x.shape[-1] // _PATCH, "sample": 12, "seed": index}
        game = make(model, x, baseline=0.0, tau=0.5, overshoot=True, **options)
        if change is not None:
            game = make(model, x + change[index], baseline=game.baseline, **options)
        yield game


def mean_games(trained: Trained, count: int) -> Iterator[hs.Game]:
    """Make the CVPR paper's games on test rows: a masked value takes its mean, which is 0."""
    data = trained.data
    rows = data.test.sample(count)
    options: dict[str, Any] = {"masking": "baseline", "names": data.features}
    if isinstance(trained.model, nn.Module):  # trees say themselves what they return
        options["output"] = "logits" if data.outputs > 1 else "value"
    for x, label in zip(rows.X, rows.y.tolist(), strict=True):
        target = label if data.outputs > 1 else None
        yield hs.tabular(trained.model, x, baseline=0.0, target=target, **options)


def clipped(game: hs.Game) -> hs.Game:
    """Cut a game's log-odds off at ±16, as in the authors' code."""
    return hs.Game(lambda masks: game(masks).clip(-CLIP, CLIP), game.names)


def _sentences(trained: Trained, count: int, words: int) -> LabelledRows:
    """Choose the test sentences nearest to `words` tokens, and cut them to that length."""
    rows = trained.data.test.sample(None)
    distances = [abs(len(sentence.split()) - words) for sentence in rows.X]
    nearest = rows[np.argsort(distances, kind="stable")[:count]]
    texts = [" ".join(sentence.split()[:words]) for sentence in nearest.X]
    return LabelledRows(np.array(texts, dtype=object), nearest.y)


def sentence_games(trained: Trained, rows: LabelledRows) -> Iterator[hs.Game]:
    """Make games whose masked token becomes the padding, or the encoder's mask token."""
    labels = _LABELS[trained.data.name]
    for text, label in zip(rows.X, rows.y.tolist(), strict=True):
        tokens = [match.span() for match in re.finditer(r"\S+", text)]
        yield hs.text(
            trained.model,
            text,
            tokenizer=trained.tokenizer,
            variables=tokens,
            baseline=trained.tokenizer.blank,
            output="logits",
            labels=labels,
            target=labels[label],
        )


def _digit_parts(image: NDArray[Any], parts: int) -> NDArray[Any]:
    """Give each inked pixel a part of the stroke, by k-means; -1 is the background."""
    ink = image[0] > 0
    segments = np.full(ink.shape, -1)
    segments[ink] = KMeans(parts, random_state=0, n_init=4).fit_predict(np.argwhere(ink))
    return segments


def _digit_games(trained: Trained, rows: LabelledRows, parts: int) -> Iterator[hs.Game]:
    """Make games whose masked part of the stroke is erased."""
    for x, label in zip(rows.X, rows.y.tolist(), strict=True):
        yield hs.image(
            trained.model,
            x,
            segments=_digit_parts(x, parts),
            baseline=0.0,
            target=label,
            output="logits",
        )

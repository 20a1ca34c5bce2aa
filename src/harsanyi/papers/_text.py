"""Sentences as token ids, and a classifier of sentences on a pretrained encoder."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.utils.data import DataLoader

from harsanyi import bayes

from ._data import Split

__all__ = ["Vocabulary", "probe"]

_PADDING, _UNKNOWN = 0, 1
_ENCODER = "distilbert/distilbert-base-uncased"
_HEAD_EPOCHS = 30


class _Tokenizer(ABC):
    blank: int  # the id that a masked word gets

    @abstractmethod
    def __call__(self, sentence: str) -> list[int]: ...

    def batches(self, split: Split, size: int) -> list[tuple[Tensor, Tensor]]:
        """Batches of sentences of one length, so that padding only ever means a masked word."""
        by_length: dict[int, list[tuple[list[int], int]]] = {}
        for sentence, label in zip(split.X, split.y.tolist(), strict=True):
            ids = self(sentence)
            by_length.setdefault(len(ids), []).append((ids, label))
        found: list[tuple[Tensor, Tensor]] = []
        for rows in by_length.values():
            tokens = torch.tensor([ids for ids, _ in rows])
            labels = torch.tensor([label for _, label in rows])
            found += zip(tokens.split(size), labels.split(size), strict=True)
        return found

    def loader(self, split: Split, size: int) -> DataLoader[Any]:
        batches: Any = self.batches(split, size)
        return DataLoader(batches, batch_size=None, shuffle=True)


class Vocabulary(_Tokenizer):
    """The words that occur at least twice, after the padding and the unknown word."""

    blank = _PADDING

    def __init__(self, sentences: Iterable[str]) -> None:
        counts = Counter(word for sentence in sentences for word in sentence.split())
        known = sorted(word for word, count in counts.items() if count > 1)
        self._ids = {word: index for index, word in enumerate(known, start=_UNKNOWN + 1)}

    def __len__(self) -> int:
        return len(self._ids) + 2

    def __call__(self, sentence: str) -> list[int]:
        return [self._ids.get(word, _UNKNOWN) for word in sentence.split()]


class _WordPieces(_Tokenizer):
    """The encoder's tokens, without the special ones."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self.blank = tokenizer.mask_token_id

    def __call__(self, sentence: str) -> list[int]:
        return list(self._tokenizer.encode(sentence, add_special_tokens=False))


class _MeanState(nn.Module):
    """The mean of an encoder's last hidden states, over a sentence between its special tokens."""

    def __init__(self, encoder: nn.Module, first: int, last: int) -> None:
        super().__init__()
        self.encoder, self.first, self.last = encoder, first, last

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = nn.functional.pad(tokens, (1, 0), value=self.first)
        tokens = nn.functional.pad(tokens, (0, 1), value=self.last)
        states: Tensor = self.encoder(tokens).last_hidden_state
        return states.mean(1)


def probe(rows: Split, store: Path) -> tuple[nn.Module, _Tokenizer]:
    """A frozen DistilBERT with a linear head, and its tokenizer. `store` keeps the trained head."""
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(_ENCODER)
    encoder = AutoModel.from_pretrained(_ENCODER)
    body = _MeanState(encoder, tokenizer.cls_token_id, tokenizer.sep_token_id).eval()
    pieces = _WordPieces(tokenizer)
    head = nn.utils.skip_init(nn.Linear, encoder.config.hidden_size, 2)
    if store.exists():
        head.load_state_dict(load_file(store))
    else:
        _fit_head(head, body, pieces.batches(rows, 64))
        save_file(head.state_dict(), store)
    return nn.Sequential(body, head).eval(), pieces


def _fit_head(head: nn.Module, body: nn.Module, batches: list[tuple[Tensor, Tensor]]) -> None:
    with torch.no_grad():
        features = torch.cat([body(tokens) for tokens, _ in batches])
    labels = torch.cat([labels for _, labels in batches])
    for weight in head.parameters():
        nn.init.zeros_(weight)
    bayes.fit(head, features, labels, epochs=_HEAD_EPOCHS, batch_size=64, weight_decay=1e-3)

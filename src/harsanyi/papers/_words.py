"""Sentences as token ids."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from ._data import Split

__all__ = ["Vocabulary"]

_PADDING, _UNKNOWN = 0, 1


class Vocabulary:
    """The words that occur at least twice, after the padding and the unknown word."""

    def __init__(self, sentences: Iterable[str]) -> None:
        counts = Counter(word for sentence in sentences for word in sentence.split())
        known = sorted(word for word, count in counts.items() if count > 1)
        self._ids = {word: index for index, word in enumerate(known, start=_UNKNOWN + 1)}

    def __len__(self) -> int:
        return len(self._ids) + 2

    def __call__(self, sentence: str) -> list[int]:
        return [self._ids.get(word, _UNKNOWN) for word in sentence.split()]

    def batches(self, split: Split, size: int) -> list[tuple[Tensor, Tensor]]:
        """Batches of sentences of one length, so that padding only ever means a masked word."""
        lengths: dict[int, list[tuple[list[int], int]]] = {}
        for ids, label in zip(map(self, split.X), split.y.tolist(), strict=True):
            lengths.setdefault(len(ids), []).append((ids, label))
        found: list[tuple[Tensor, Tensor]] = []
        for rows in lengths.values():
            tokens, labels = (torch.tensor(column) for column in zip(*rows, strict=True))
            found += zip(tokens.split(size), labels.split(size), strict=True)
        return found

    def loader(self, split: Split, size: int) -> DataLoader[Any]:
        batches: Any = self.batches(split, size)
        return DataLoader(batches, batch_size=None, shuffle=True)

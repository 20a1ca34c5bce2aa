"""The papers' architectures, and the tokenizers of those for sentences."""

import math
from abc import ABC, abstractmethod
from collections import Counter, OrderedDict
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.utils.data import DataLoader

from harsanyi import bayes
from harsanyi.papers._data import LabelledRows

_WIDTH = 100


def build(name: str, shape: tuple[int, ...], outputs: int, seed: int) -> nn.Module:
    """Build a network for inputs of `shape`; for text, that is (size of the vocabulary,)."""
    size = math.prod(shape)
    makers = {
        "MLP-2": lambda: _mlp(shape, outputs, layers=2, dropout=0.5),
        "MLP-2 without dropout": lambda: _mlp(shape, outputs, layers=2),
        "MLP-5": lambda: _mlp(shape, outputs, layers=5),
        "MLP-8": lambda: _mlp(shape, outputs, layers=8),
        "MLP-8 with dropout": lambda: _mlp(shape, outputs, layers=8, dropout=0.1),
        "ResMLP-5": lambda: _res_mlp(size, outputs),
        "LeNet": lambda: _lenet(shape, outputs),
        "ResNet-20": lambda: _resnet(shape[0], outputs),
        "LSTM": lambda: _Lstm(size, outputs),
        "CNN": lambda: _TextCnn(size, outputs),
    }
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return makers[name]()


def _mlp(shape: tuple[int, ...], outputs: int, *, layers: int, dropout: float = 0) -> nn.Module:
    parts: dict[str, nn.Module] = {"flatten": nn.Flatten()} if len(shape) > 1 else {}
    widths = [math.prod(shape), *[_WIDTH] * (layers - 1), outputs]
    for index, sizes in enumerate(pairwise(widths), start=1):
        parts[f"fc{index}"] = nn.Linear(*sizes)
        if index < layers:
            parts[f"relu{index}"] = nn.ReLU()
        if index < layers and dropout:
            parts[f"dropout{index}"] = nn.Dropout(dropout)
    return nn.Sequential(OrderedDict(parts))


class _Residual(nn.Module):
    """h <- ReLU(shortcut(h) + branch(h))."""

    def __init__(self, branch: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.branch, self.shortcut = branch, nn.Identity() if shortcut is None else shortcut

    def forward(self, h: Tensor) -> Tensor:
        return torch.relu(self.shortcut(h) + self.branch(h))


def _res_mlp(inputs: int, outputs: int) -> nn.Module:
    blocks = [_Residual(nn.Linear(_WIDTH, _WIDTH)) for _ in range(3)]
    return nn.Sequential(nn.Linear(inputs, _WIDTH), nn.ReLU(), *blocks, nn.Linear(_WIDTH, outputs))


class _ChannelsLast(nn.Module):
    """Changes no value; convolution and pooling on a CPU are quicker in this layout."""

    def forward(self, x: Tensor) -> Tensor:
        return x.contiguous(memory_format=torch.channels_last)


def _lenet(shape: tuple[int, ...], outputs: int) -> nn.Module:
    channels, *sides = shape
    flat = 16 * math.prod((side - 12) // 4 for side in sides)
    return nn.Sequential(
        OrderedDict(
            layout=_ChannelsLast(),
            conv1=nn.Conv2d(channels, 6, 5),
            pool1=nn.MaxPool2d(2),
            relu1=nn.ReLU(),
            conv2=nn.Conv2d(6, 16, 5),
            pool2=nn.MaxPool2d(2),
            relu2=nn.ReLU(),
            flatten=nn.Flatten(),
            fc1=nn.Linear(flat, 120),
            relu3=nn.ReLU(),
            fc2=nn.Linear(120, 84),
            relu4=nn.ReLU(),
            fc3=nn.Linear(84, outputs),
        )
    )


def _resnet(channels: int, outputs: int) -> nn.Module:
    """Build three stages of three blocks, 16, 32 and 64 channels wide (He et al., 2016)."""

    def convolution(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Module:
        layer = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
        return nn.Sequential(layer, nn.BatchNorm2d(after))

    def block(before: int, after: int) -> nn.Module:
        stride = after // before
        branch = [convolution(before, after, 3, stride), nn.ReLU(), convolution(after, after)]
        shortcut = convolution(before, after, 1, stride) if stride > 1 else None
        return _Residual(nn.Sequential(*branch), shortcut)

    blocks = [block(*pair) for pair in pairwise([16] * 4 + [32] * 3 + [64] * 3)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, outputs)]
    return nn.Sequential(convolution(channels, 16), _ChannelsLast(), nn.ReLU(), *blocks, *head)


def _embedding(words: int) -> nn.Embedding:
    """Build an embedding whose token 0 masks a word. A small start lets a few epochs suffice."""
    layer = nn.Embedding(words, _WIDTH, padding_idx=0)
    layer.weight.detach().mul_(0.1)
    return layer


class _Lstm(nn.Module):
    def __init__(self, words: int, outputs: int) -> None:
        super().__init__()
        self.embedding = _embedding(words)
        self.lstm = nn.LSTM(_WIDTH, _WIDTH, num_layers=2, batch_first=True)
        self.head = nn.Linear(_WIDTH, outputs)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.lstm(self.embedding(tokens))[0][:, -1])  # type: ignore[no-any-return]


class _TextCnn(nn.Module):
    def __init__(self, words: int, outputs: int) -> None:
        super().__init__()
        self.embedding = _embedding(words)
        self.filters = nn.ModuleList(nn.Conv1d(_WIDTH, _WIDTH, k, padding=2) for k in (3, 4, 5))
        self.head = nn.Linear(3 * _WIDTH, outputs)

    def forward(self, tokens: Tensor) -> Tensor:
        vectors = self.embedding(tokens).transpose(1, 2)
        peaks = torch.cat([layer(vectors).amax(2) for layer in self.filters], dim=1)
        return self.head(peaks.relu())  # type: ignore[no-any-return]


_PADDING, _UNKNOWN = 0, 1
_ENCODER = "distilbert/distilbert-base-uncased"


class _Tokenizer(ABC):
    blank: int  # the id that a masked word gets

    @abstractmethod
    def __call__(self, sentence: str) -> list[int]: ...

    def batches(self, split: LabelledRows, size: int) -> list[tuple[Tensor, Tensor]]:
        """Batch sentences by length, so that padding only ever means a masked word."""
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

    def loader(self, split: LabelledRows, size: int) -> DataLoader[Any]:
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


def probe(
    rows: LabelledRows, store: Path, source: str = _ENCODER, epochs: int = 30
) -> tuple[nn.Module, _Tokenizer]:
    """Train a linear head on a frozen DistilBERT, unless `store` has it. Give the tokenizer too."""
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(source)
    encoder = AutoModel.from_pretrained(source)
    body = _MeanState(encoder, tokenizer.cls_token_id, tokenizer.sep_token_id).eval()
    pieces = _WordPieces(tokenizer)
    head = nn.utils.skip_init(nn.Linear, encoder.config.hidden_size, 2)
    if store.exists():
        head.load_state_dict(load_file(store))
    else:
        _fit_head(head, body, pieces.batches(rows, 64), epochs)
        save_file(head.state_dict(), store)
    return nn.Sequential(body, head).eval(), pieces


def _fit_head(
    head: nn.Module, body: nn.Module, batches: list[tuple[Tensor, Tensor]], epochs: int
) -> None:
    with torch.no_grad():
        features = torch.cat([body(tokens) for tokens, _ in batches])
    labels = torch.cat([labels for _, labels in batches])
    for weight in head.parameters():
        nn.init.zeros_(weight)
    bayes.fit(head, features, labels, epochs=epochs, batch_size=64, weight_decay=1e-3)

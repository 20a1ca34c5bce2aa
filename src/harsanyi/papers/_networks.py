"""The papers' architectures."""

import math
from collections import OrderedDict
from itertools import pairwise

import torch
from torch import Tensor, nn

__all__ = ["build"]

_WIDTH = 100


def build(name: str, shape: tuple[int, ...], outputs: int, seed: int) -> nn.Module:
    """A new network for inputs of `shape`; for text, that is (size of the vocabulary,)."""
    size = math.prod(shape)
    makers = {
        "MLP-2": lambda: _mlp(shape, outputs, layers=2, dropout=0.5),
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
    """Three stages of three blocks, 16, 32 and 64 channels wide (He et al., 2016)."""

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
    """Token 0 is the padding that masks a word. A small start lets a few epochs suffice."""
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

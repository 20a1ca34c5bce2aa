"""Adversarial training of MLP-2 with the attack's gradient in closed form.

It takes the same steps as `bayes.fit(adversarial=...)`, whose time goes to autograd's overhead in
so small a network.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from ._data import Split

__all__ = ["attacked_batches"]


def attacked_batches(
    network: Any, rows: Split, size: int, radius: float, steps: int
) -> DataLoader[Any]:
    """Batches with two balanced classes, each attacked on the network as it is at that moment."""
    batches = _Batches(network, rows, size, radius, steps)
    return DataLoader(batches, batch_size=None, generator=torch.Generator())


class _Batches(IterableDataset[tuple[Tensor, Tensor]]):
    def __init__(self, network: Any, rows: Split, size: int, radius: float, steps: int) -> None:
        self._network, self._size, self._radius, self._steps = network, size, radius, steps
        self._x, self._y = torch.tensor(rows.X), torch.tensor(rows.y)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        odds = 1 / self._y.bincount().double()[self._y]
        for rows in torch.multinomial(odds, len(odds), replacement=True).split(self._size):
            yield self._attack(self._x[rows], self._y[rows]), self._y[rows]

    @torch.no_grad()
    def _attack(self, x: Tensor, y: Tensor) -> Tensor:
        """The log-odds against y has the gradient ((W x + b > 0) * (V[1 - y] - V[y])) W."""
        hidden, last = self._network.fc1, self._network.fc2
        pull = last.weight[1 - y] - last.weight[y]
        low, high = x - self._radius, x + self._radius
        step = 2 * self._radius / self._steps
        for _ in range(self._steps):
            gradient = hidden(x).gt_(0).mul_(pull) @ hidden.weight
            x = (x + step * gradient.sign()).clamp(low, high)
        return x

"""Batches of masked inputs as tensors, built on the model's device."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from harsanyi._core import lattice
from harsanyi._core.lattice import Masks
from harsanyi._masking.maskers import ArrayMasker, padded, select

_NARROWEST = 64  # elements an input, for a table to pay
_TABLE = 1 << 18  # elements, so that it stays in a CPU's cache
_GROUPS = 8  # rows of the table that make one input, at most


class Selection:
    """`selection(masks)` takes each element from `point` where present, else from `baseline`.

    On a CPU, choosing element by element takes longer than a small network's forward pass. So
    variables form groups, a table holds each group's elements under each of its masks, with zeros
    elsewhere, and an input is the sum of one row a group. Adding zeros is exact.
    """

    def __init__(self, masker: ArrayMasker, point: Tensor, baseline: Tensor) -> None:
        self._masker, self._point, self._baseline = masker, point, baseline
        self._n = int(masker.owner.max()) + 1
        self._simple = point.is_cpu and not baseline.requires_grad and baseline.dtype == point.dtype
        self._bits = _group_size(self._n, point) if self._simple else 0

    def __call__(self, masks: Masks) -> Tensor:
        n, bits = self._n, self._bits
        if not bits or masks.shape[1] != n or len(masks) < 1 << bits:
            return self._elementwise(masks)
        groups = -(-n // bits)
        octets = np.zeros((len(masks), groups, 8), dtype=bool)
        for group in range(groups):
            part = masks[:, group * bits : (group + 1) * bits]
            octets[:, group, : part.shape[1]] = part
        codes = np.packbits(octets, bitorder="little").reshape(-1, groups)
        rows = torch.from_numpy(codes + (np.arange(groups) << bits))
        return embedding_bag(rows, self._table, mode="sum").view(-1, *self._point.shape)

    def _elementwise(self, masks: Masks) -> Tensor:
        if self._simple and self._point.ndim == 1 and self._point.dtype != torch.bfloat16:
            rows = select(self._masker.present(masks), self._point.numpy(), self._baseline.numpy())
            return torch.from_numpy(rows)
        if self._masker.is_one_to_one(masks.shape[1]):
            present = torch.from_numpy(masks).to(self._point.device)
        else:
            present = torch.from_numpy(padded(masks)).to(self._point.device)[:, self._owner]
        return torch.where(present, self._point, self._baseline)

    @cached_property
    def _owner(self) -> Tensor:
        return torch.tensor(self._masker.owner, device=self._point.device).long()

    @cached_property
    def _table(self) -> Tensor:
        n, bits = self._n, self._bits
        inputs = self._elementwise(
            lattice.mask_range(0, 1 << bits, bits).take(np.arange(n) % bits, 1)
        )
        group = self._owner.clamp_min(0) // bits  # elements of no variable join the first
        return torch.cat([inputs.where(group == g, 0) for g in range(-(-n // bits))]).flatten(1)


def _group_size(n: int, point: Tensor) -> int:
    """The most variables in a group whose table fits, or 0 for no table."""
    size = point.numel()
    if size < _NARROWEST or point.dtype != torch.float32:
        return 0
    counts = {bits: -(-n // bits) for bits in range(1, min(n, 8) + 1)}
    fitting = [
        b for b, groups in counts.items() if groups <= _GROUPS and groups * size << b <= _TABLE
    ]
    return min(fitting, key=counts.__getitem__, default=0)

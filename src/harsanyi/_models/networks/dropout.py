"""Dropout in which a draw is one fixed sub-network.

Every kind of dropout in torch, also that inside attention and recurrent layers, comes down to one
of two operators. They are answered here with patterns that follow from the draw, the place in the
network and each element's coordinates. So a pattern is the same for every row of every batch, and
at the same position of texts that differ in length.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from harsanyi._core.lattice import Array
from harsanyi._models.networks import devices
from harsanyi._models.networks.ensemble import Ensemble
from harsanyi._models.networks.returned import tensor_in

Shape = tuple[int, ...]
Inputs = tuple[tuple[Any, ...], dict[str, Any]]  # a call's arguments, by position and by name

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class _Site:
    """One use of dropout in a forward pass."""

    shape: Shape  # for one row
    axis: int | None  # along which rows follow each other


class Dropout(Ensemble):
    """Monte Carlo dropout. Layers that keep running statistics stay in eval mode."""

    drawn = "dropout draws"
    adjective = "dropout"

    def __init__(self, module: nn.Module, draws: int, seed: int) -> None:
        super().__init__(module, draws)
        self._seed = seed
        self._sites: dict[tuple[Shape, ...], list[_Site] | None] = {}  # by the inputs' shapes

    def mean_network(self) -> nn.Module:
        return copy.deepcopy(self.module).requires_grad_(True)

    def run(self, index: int, *args: Any, **kwargs: Any) -> Tensor:
        inputs = (args, kwargs)
        shapes = tuple(tuple(tensor.shape[1:]) for tensor in _tensors(inputs))
        if shapes not in self._sites:
            self._sites[shapes] = self._find_sites(inputs)
        rows, sites = len(_tensors(inputs)[0]), self._sites[shapes]
        if sites is not None and rows > 1:
            return self._thinned(index, inputs, sites)[0]
        singles = (self._thinned(index, _rows(inputs, [row]))[0] for row in range(rows))
        return torch.cat([single.reshape(1, *single.shape[1:]) for single in singles])

    def _find_sites(self, inputs: Inputs) -> list[_Site] | None:
        """Find where the rows lie at each site, from batches of two and of three copies of a row.

        None if a batch does not give what its rows give alone. Rows then run one at a time.
        """
        pair, triple = _rows(inputs, [0, 0]), _rows(inputs, [0, 0, 0])
        with torch.no_grad():
            two, three = self._thinned(0, pair)[1], self._thinned(0, triple)[1]
            if not two:
                raise ValueError(
                    f"{type(self.module).__name__} uses no dropout, so all draws would be equal. "
                    "Give a network that was trained with a dropout rate above 0."
                )
            sites = [_site(*shapes) for shapes in zip(two, three, strict=False)]
            try:
                together = self._thinned(0, triple, sites)[0].reshape(3, -1)
            except _Misplaced:
                return None
            alone = self._thinned(0, _rows(inputs, [0]))[0].reshape(1, -1)
        tolerance = 64 * devices.precision(self.module) * float(alone.abs().max())
        return sites if float((together - alone).abs().max()) <= tolerance else None

    def _thinned(
        self, index: int, inputs: Inputs, sites: Sequence[_Site] | None = None
    ) -> tuple[Tensor, list[Shape]]:
        """Return a draw's output and the shape at each site. Without `sites`, it is one row."""
        key = np.random.SeedSequence(self._seed, spawn_key=(index,)).generate_state(1, np.uint64)
        patterns = _Patterns(key, sites, len(_tensors(inputs)[0]))
        # The seed fixes whatever else the network draws in training, such as whole layers to skip.
        seeded = devices.private_random_state(int(key[0] >> 32), devices.device_of(self.module))
        with seeded, _dropping(self.module), patterns:
            returned = self.module(*inputs[0], **inputs[1])
        return tensor_in(returned, self.part), patterns.shapes


class _Misplaced(RuntimeError):
    """The network used dropout otherwise than it did for the rows that were tried."""


class _Patterns(TorchDispatchMode):
    """Answers the two operators of dropout, and notes the shapes that they were asked for."""

    def __init__(self, key: Array, sites: Sequence[_Site] | None, rows: int) -> None:
        super().__init__()
        self.shapes: list[Shape] = []
        self._key, self._sites, self._rows = key, sites, rows

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first call would import torch's compiler, which takes seconds

    def __torch_dispatch__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.ops.aten.bernoulli_.float:
            noise, keep = args[0], args[1] if len(args) > 1 else 0.5
            return noise.copy_(self._kept(noise, keep))
        if func is torch.ops.aten.native_dropout.default and args[2] is not False:
            features, keep = args[0], 1 - args[1]
            kept = self._kept(features, keep).expand_as(features).contiguous()
            return features * kept / (keep or 1), kept
        return func(*args, **(kwargs or {}))

    def _kept(self, like: Tensor, keep: float) -> Tensor:
        """Draw booleans that broadcast to `like`."""
        place, shape = len(self.shapes), tuple(like.shape)
        self.shapes.append(shape)
        site = _Site(shape, None) if self._sites is None else self._expected(place, shape)
        kept = _uniform(_mixed(self._key + np.uint64(place)), site.shape) < keep
        if site.axis is not None and site.shape[site.axis] > 1:
            kept = np.concatenate([kept] * self._rows, axis=site.axis)
        return torch.from_numpy(np.asarray(kept)).to(like.device)

    def _expected(self, place: int, shape: Shape) -> _Site:
        assert self._sites is not None
        if place < len(self._sites):
            site = self._sites[place]
            sizes = [n * self._rows if i == site.axis else n for i, n in enumerate(site.shape)]
            if tuple(sizes) == shape:
                return site
        raise _Misplaced(
            f"The network applies dropout to a tensor of shape {shape}, which depends on its "
            "input's values or on the draw. So a draw cannot be one fixed sub-network. If it skips "
            "layers at random, set its layerdrop to 0"
        )


@contextmanager
def _dropping(module: nn.Module) -> Iterator[None]:
    """Set training mode where it switches dropout on, and bar fused kernels that would hide it."""
    parts = [part for part in devices.parts_of(module) if not part.training and _may_train(part)]
    gradients = torch.is_grad_enabled()
    try:
        for part in parts:
            part.training = True
        with (
            torch.inference_mode(False),
            torch.set_grad_enabled(gradients),
            sdpa_kernel(SDPBackend.MATH),
            devices.without_cudnn_rnn(module),
        ):
            yield
    finally:
        for part in parts:
            part.training = False


def _may_train(part: nn.Module) -> bool:
    return not hasattr(part, "track_running_stats") and not isinstance(part, nn.RReLU)


def _site(two: Shape, three: Shape) -> _Site:
    """Locate a site, from its shapes in batches of two and of three rows."""
    axis = next((i for i, (a, b) in enumerate(zip(two, three, strict=False)) if a != b), None)
    return _Site(tuple(size // 2 if i == axis else size for i, size in enumerate(two)), axis)


def _tensors(inputs: Inputs) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(inputs) if isinstance(leaf, Tensor)]


def _rows(inputs: Inputs, rows: list[int]) -> Inputs:
    chosen: Inputs = tree_map(lambda leaf: leaf[rows] if isinstance(leaf, Tensor) else leaf, inputs)
    return chosen


def _uniform(key: Array, shape: Shape) -> Array:
    """Draw numbers in [0, 1), each of which follows from `key` and its own coordinates alone."""
    state = key
    for size in shape:
        state = _mixed(state[..., None] + _GOLDEN * np.arange(1, size + 1, dtype=np.uint64))
    return np.asarray((state[0] >> np.uint64(11)) * 2.0**-53)


def _mixed(state: Array) -> Array:
    """Apply the output function of the SplitMix64 generator."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(state ^ (state >> np.uint64(31)))

"""A first linear layer, folded over the variables.

The masked input is x(T) = c + Σ_{i∈T} p_i + Σ_{i∉T} b_i, where p_i and b_i hold variable i's
present and masked values, and c those that never change. So W x(T) is a sum of the 2n + 1 vectors
W c, W p_i and W b_i, however long x is. They are computed anew for each batch, so that the game
follows the weights as the plain path does.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain, pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import linear

from harsanyi._core.lattice import Array, Masks
from harsanyi._masking.maskers import ALWAYS_MASKED, ArrayMasker
from harsanyi._models.networks.devices import parts_of
from harsanyi._models.networks.ensemble import WeightDraws
from harsanyi._models.networks.returned import tensor_in

_NARROWEST = 96  # inputs; a layer with fewer costs less than folding it
_ELEMENTS = 1 << 24  # in the 2n + 1 vectors
_ROWS = 1024  # at a time, so that their features stay in a CPU's cache
_RELU = nn.ReLU(inplace=True)


def is_untouched(module: nn.Module) -> bool:
    """Whether calling `module` runs its classes' own code, in its own precision, and no more."""
    registry = nn.modules.module
    if registry._global_forward_hooks or registry._global_forward_pre_hooks:  # noqa: SLF001
        return False
    if torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda"):
        return False
    return not any(
        part._forward_hooks or part._forward_pre_hooks or "forward" in vars(part)  # noqa: SLF001
        for part in parts_of(module)
    )


def split(module: nn.Module, shape: tuple[int, ...]) -> tuple[nn.Linear, list[nn.Module]] | None:
    """The linear layer that first sees inputs of `shape`, whole, and the layers after it."""
    layers = _layers(module.module if type(module) is WeightDraws else module)
    for layer in layers:
        if type(layer) is nn.Flatten and (layer.start_dim, layer.end_dim) == (1, -1):
            shape = (int(np.prod(shape)),)
        elif type(layer) is nn.Linear and shape == (layer.in_features,):
            ordinary = type(layer.weight) in (nn.Parameter, Tensor)
            return (layer, list(layers)) if ordinary else None
        elif type(layer) not in (nn.Identity, nn.Dropout):
            break
    return None


def _layers(module: nn.Module) -> Iterator[nn.Module]:
    if type(module) is nn.Sequential:
        for child in module:
            yield from _layers(child)
    else:
        yield module


class Fold:
    """`fold(masks)` is the module's output in eval mode, or None where the plain path must run."""

    def __init__(self, module: nn.Module, parts: Tensor, shape: tuple[int, ...]) -> None:
        self._module, self._parts, self._shape = module, parts, shape

    def __call__(self, masks: Masks) -> Tensor | None:
        module, parts = self._module, self._parts
        worthwhile = len(masks) >= 2 * len(parts) and len(parts) == 2 * masks.shape[1] + 1
        layers = split(module, self._shape) if worthwhile and is_untouched(module) else None
        if layers is None:
            return None
        first, rest = layers[0], _Later(*layers)
        chosen = np.concatenate([masks, ~masks, np.ones((len(masks), 1), dtype=bool)], axis=1)
        choice = torch.from_numpy(chosen.view(np.uint8)).to(parts.device).to(parts.dtype)

        def vectors(weight: Tensor, bias: Tensor | None) -> Tensor:
            products = linear(parts, weight)
            if bias is not None:
                products[-1] += bias
            return products

        if not isinstance(module, WeightDraws):
            return rest.forward(choice, vectors(first.weight, first.bias))
        names = {id(tensor): name for name, tensor in _tensors(module.module)}
        head, tail = ([(k, names[id(t)], t) for k, t in _tensors(part)] for part in (first, rest))

        def member(draw: Mapping[str, Tensor]) -> Tensor:
            own, later = ({k: draw.get(name, t) for k, name, t in part} for part in (head, tail))
            arguments = (choice, vectors(own["weight"], own.get("bias")))
            return tensor_in(functional_call(rest, later, arguments))

        return module.combine(member(module.weights(i)) for i in module.members)


class _Later(nn.Module):
    """Sums the chosen vectors, and runs the later layers on them."""

    def __init__(self, first: nn.Module, later: list[nn.Module]) -> None:
        super().__init__()
        # Nothing else holds a linear layer's output, so a ReLU can overwrite it.
        self.layers = nn.ModuleList(
            _RELU if (type(before), type(layer)) == (nn.Linear, nn.ReLU) else layer
            for before, layer in pairwise([first, *later])
        )

    def forward(self, choice: Tensor, vectors: Tensor) -> Tensor:
        outputs = []
        for rows in choice.split(_ROWS if choice.is_cpu else len(choice)):
            features = rows @ vectors
            for layer in self.layers:
                features = layer.forward(features)  # no layer has hooks
            outputs.append(tensor_in(features))
        return torch.cat(outputs)


def _tensors(module: nn.Module) -> Iterator[tuple[str, Tensor]]:
    return chain(module.named_parameters(), module.named_buffers())


def is_foldable(module: nn.Module, masker: ArrayMasker) -> bool:
    """Whether the module starts with a linear layer that is cheaper folded."""
    if (size := masker.point.size) < _NARROWEST:
        return False
    rows = 2 * int(masker.owner.max()) + 3
    return 2 * rows <= size <= _ELEMENTS // rows and split(module, masker.point.shape) is not None


def fold(module: nn.Module, masker: ArrayMasker, tensor: Callable[[Array], Tensor]) -> Fold | None:
    """A foldable module folded, if that is the same function."""
    size, n = masker.point.size, int(masker.owner.max()) + 1
    rows, shape = 2 * n + 1, masker.point.shape
    point, baseline = tensor(masker.point), tensor(masker.baseline)
    # Half precision would round each vector, and 0 times NaN would reach masks that exclude it.
    finite = point.isfinite().all() and baseline.isfinite().all()
    if point.dtype not in (torch.float32, torch.float64) or not finite:
        return None
    owner = torch.tensor(np.broadcast_to(masker.owner, shape).ravel(), device=point.device).long()
    point, baseline = point.flatten(), baseline.flatten()
    # Elements at their baseline join c, so that a variable made of them has no effect at all.
    constant = (owner < 0) | (point == baseline)
    columns, parts = torch.arange(size, device=point.device), point.new_zeros(rows, size)
    parts[owner.where(~constant, -1), columns] = point.where(owner != ALWAYS_MASKED, baseline)
    parts[(owner + n)[~constant], columns[~constant]] = baseline[~constant]
    return Fold(module, parts, shape)

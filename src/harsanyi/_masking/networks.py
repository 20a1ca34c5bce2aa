"""Quick ways from masks to a torch module's outputs, and to their gradient by the baseline."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import embedding_bag, linear

from harsanyi._core import lattice
from harsanyi._core.game import in_batches
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._masking.maskers import ALWAYS_MASKED, ArrayMasker, Masker, padded, select
from harsanyi._models import batches
from harsanyi._models.libraries.torch import TorchModel, is_untouched
from harsanyi._models.networks.devices import in_float64
from harsanyi._models.networks.ensemble import WeightDraws
from harsanyi._models.networks.returned import tensor_in
from harsanyi._models.scores import Score

_GATHERED = 4  # batches of narrow rows are built and scored as one, since each has a fixed cost
_TABLED = 64  # elements an input, from which a table pays
_TABLE = 1 << 18  # elements, so that it stays in a CPU's cache
_GROUPS = 8  # rows of the table that make one input, at most
_FOLDED = 96  # inputs; a layer with fewer costs less than folding it
_ELEMENTS = 1 << 24  # in the 2n + 1 vectors of a folded layer
_ROWS = 1024  # of a folded network at a time, so that their features stay in a CPU's cache
_RELU = nn.ReLU(inplace=True)


def bind_network(model: TorchModel, masker: ArrayMasker) -> Callable[[Masks], Any]:
    """Make the function from masks to outputs, which builds its inputs on the model's device."""
    inputs = Selection(masker, model.tensor(masker.point), model.tensor(masker.baseline))
    folded = _fold(model.module, masker, model.tensor) if _may_fold(model, masker) else None

    def outputs(masks: Masks) -> Any:
        with model.evaluating():
            shared = None if folded is None else folded(masks)
            return model.run(inputs(masks)) if shared is None else shared

    return outputs


def network_batch(model: TorchModel, masker: Masker) -> int:
    """Count the most masks in one call of a network."""
    shape = masker.input_shape
    if model.on_cpu and _may_fold(model, masker) and is_untouched(model.module):
        return batches.of_folded(shape, draws=bool(model.draws))
    batch = batches.of_inputs(model.batch, shape, on_cpu=model.on_cpu)
    return batch * _GATHERED if model.takes_in_parts(shape) else batch


def baseline_gradient(
    model: TorchModel, score: Score, masker: ArrayMasker, weights: Floats, *, costly: bool
) -> Floats | None:
    """Compute the gradient of Σ_T weights(T) v(T) over all masks, or None if the model has none.

    It adds up batch by batch, so memory does not grow with the number of masks.
    """
    masker, n = masker.moved(), len(weights).bit_length() - 1
    baseline = model.tensor(masker.baseline).requires_grad_()
    inputs = Selection(masker, model.tensor(masker.point), baseline)

    def accumulate(start: int, stop: int) -> None:
        with model.evaluating(gradients=True):
            returned = model.predict(inputs(lattice.mask_range(start, stop, n)))
            outputs = in_float64(tensor_in(returned)).reshape(model.draws or 1, stop - start, -1)
            values = score.differentiable(outputs).mean(dim=0)
            if values.requires_grad:
                shares = torch.from_numpy(weights[start:stop]).to(values)
                values.backward(shares, inputs=[baseline])  # and so to no weight of the model

    forward = min(network_batch(model, masker), model.batch)
    draws = len(getattr(model.module, "members", [0]))
    size = batches.of_gradients(forward, costly=costly, draws=draws)
    for _ in in_batches(accumulate, len(weights), size):
        pass
    return None if baseline.grad is None else in_float64(baseline.grad).cpu().numpy()


def _may_fold(model: TorchModel, masker: Masker) -> bool:
    is_plain = model.predict is model.module and isinstance(masker, ArrayMasker)
    return is_plain and _is_foldable(model.module, masker)  # type: ignore[arg-type]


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
    """Find the most variables in a group whose table fits, or 0 for no table."""
    size = point.numel()
    if size < _TABLED or point.dtype != torch.float32:
        return 0
    counts = {bits: -(-n // bits) for bits in range(1, min(n, 8) + 1)}
    fitting = [
        b for b, groups in counts.items() if groups <= _GROUPS and groups * size << b <= _TABLE
    ]
    return min(fitting, key=counts.__getitem__, default=0)


def _split(module: nn.Module, shape: tuple[int, ...]) -> tuple[nn.Linear, list[nn.Module]] | None:
    """Find the linear layer that first sees inputs of `shape`, whole, and the layers after it."""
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
    """A module whose first linear layer is folded over the variables.

    The masked input is x(T) = c + Σ_{i∈T} p_i + Σ_{i∉T} b_i, where p_i and b_i hold variable i's
    present and masked values, and c those that never change. So W x(T) is a sum of the 2n + 1
    vectors W c, W p_i and W b_i, however long x is. They are computed anew for each batch, so that
    the game follows the weights as the plain path does. A call gives None where that path must run.
    """

    def __init__(self, module: nn.Module, parts: Tensor, shape: tuple[int, ...]) -> None:
        self._module, self._parts, self._shape = module, parts, shape

    def __call__(self, masks: Masks) -> Tensor | None:
        module, parts = self._module, self._parts
        worthwhile = len(masks) >= 2 * len(parts) and len(parts) == 2 * masks.shape[1] + 1
        layers = _split(module, self._shape) if worthwhile and is_untouched(module) else None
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


def _is_foldable(module: nn.Module, masker: ArrayMasker) -> bool:
    """Tell whether the module starts with a linear layer that is cheaper folded."""
    if (size := masker.point.size) < _FOLDED:
        return False
    rows = 2 * int(masker.owner.max()) + 3
    return 2 * rows <= size <= _ELEMENTS // rows and _split(module, masker.point.shape) is not None


def _fold(module: nn.Module, masker: ArrayMasker, tensor: Callable[[Array], Tensor]) -> Fold | None:
    """Fold a foldable module, if that gives the same function."""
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

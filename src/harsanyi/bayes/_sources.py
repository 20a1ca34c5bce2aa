"""Draws from elsewhere: dropout, samples of the weights, and several networks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from harsanyi._core.checks import listing, whole_number
from harsanyi._core.feedback import warn
from harsanyi._models.ensembles import Members
from harsanyi._models.networks.dropout import Dropout
from harsanyi._models.networks.ensemble import Ensemble, WeightDraws
from harsanyi._models.networks.returned import tensor_in
from harsanyi.bayes._data import ordinary


def dropout(module: nn.Module, *, draws: int = 100, seed: int = 0) -> Ensemble:
    """Turn a network with dropout into a model whose concepts have error bars.

    A draw is one fixed sub-network: it drops the same units, and the same attention weights, for
    every mask in every batch. `.predictive()` of the result averages over the draws instead.

    Args:
        module: A network that was trained with dropout. It is copied and never changed.
        draws: How many sub-networks.
        seed: Chooses them.
    """
    return Dropout(ordinary(module), whole_number("draws", draws), whole_number("seed", seed, 0))


def from_samples(module: nn.Module, state_dicts: Any) -> Ensemble:
    """Turn samples of a network's weights into a model whose concepts have error bars.

    They may come from MCMC, a Laplace approximation, SWAG or checkpoints. `.predictive()` of the
    result averages over them instead.

    Args:
        module: The architecture, which also gives every weight that the samples leave out. It is
            copied and never changed.
        state_dicts: A list of state dicts, one a draw. Also a dict of tensors whose first axis is
            the draw, or a matrix whose rows hold all trainable parameters in order.
    """
    module = ordinary(module)
    samples = [
        _checked_sample(module, sample, index)
        for index, sample in enumerate(_samples(module, state_dicts))
    ]
    if not samples:
        raise ValueError("state_dicts is empty; it needs one state dict for each draw.")
    for index, sample in enumerate(samples):
        if odd := sorted(sample.keys() ^ samples[0].keys()):
            raise ValueError(
                f"All samples must hold the same tensors, but only one of samples 0 and {index} "
                f"has {listing(odd)}."
            )
    equal = (torch.equal(value, other[k]) for other in samples for k, value in samples[0].items())
    if len(samples) > 1 and all(equal):
        warn(
            f"All {len(samples)} samples are equal, so there are no error bars. state_dict() "
            "returns the live weights: collect copy.deepcopy(module.state_dict())."
        )
    return WeightDraws(module, samples.__getitem__, len(samples))


class ModuleEnsemble(Ensemble):
    """An `ensemble` of torch modules, as one module."""

    drawn = "members"
    module: nn.ModuleList

    def run(self, index: int, *args: Any, **kwargs: Any) -> Tensor:
        return tensor_in(self.module[index](*args, **kwargs), self.part)


def as_network(model: Any) -> nn.Module:
    """Turn an `ensemble` of torch modules into one module; leave any other model as it is."""
    if not isinstance(model, Members):
        return model  # type: ignore[no-any-return]
    for name, member in model.named:
        ordinary(member, f"The ensemble's {name}", "compare_models takes models of any kind.")
    return ModuleEnsemble(nn.ModuleList(model.models), len(model.models))


def without_averaging(model: Any) -> list[Any]:
    """List the ordinary models behind one that averages: its members, or its mean network."""
    if isinstance(model, Members):
        return list(model.models)
    return [model.mean_network()] if hasattr(model, "mean_network") else [model]


def _samples(module: nn.Module, given: Any) -> Iterator[Any]:
    """Yield one mapping for each draw, from any of the three forms."""
    if isinstance(given, Mapping):
        yield from _unstacked(module, given)
    elif hasattr(given, "shape"):
        yield from _split(module, torch.as_tensor(given))
    elif isinstance(given, Iterable) and not isinstance(given, str):
        yield from given
    else:
        raise TypeError(f"state_dicts must be a list of state dicts, got {type(given).__name__}.")


def _unstacked(module: nn.Module, stacks: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    own = module.state_dict()
    counts = {tuple(stack.shape[:1]) for stack in stacks.values()}
    single = any(name in own and stack.ndim == own[name].ndim for name, stack in stacks.items())
    if single or len(counts) != 1:
        raise ValueError(
            "state_dicts is one dict, so each of its tensors needs a first axis of the same "
            "draws. For state dicts, pass a list with one for each draw."
        )
    for draw in range(counts.pop()[0]):
        yield {name: stack[draw] for name, stack in stacks.items()}


def _split(module: nn.Module, matrix: Tensor) -> Iterator[dict[str, Tensor]]:
    shapes = {name: w.shape for name, w in module.named_parameters() if w.requires_grad}
    sizes = [shape.numel() for shape in shapes.values()]
    if matrix.ndim != 2 or matrix.shape[1] != sum(sizes):
        raise ValueError(
            f"A matrix of samples must have shape (draws, {sum(sizes)}), for all trainable "
            f"parameters, but has {tuple(matrix.shape)}. For some layers only, pass state dicts."
        )
    for row in matrix:
        parts = zip(shapes.items(), row.split(sizes), strict=True)
        yield {name: part.reshape(shape) for (name, shape), part in parts}


def _checked_sample(module: nn.Module, sample: Any, index: int) -> dict[str, Tensor]:
    """Copy a sample in the module's dtypes, with each tied weight under one name."""
    if not isinstance(sample, Mapping) or not sample:
        raise TypeError(
            f"Sample {index} must be a state dict, but is {type(sample).__name__}, or empty. "
            "For whole networks, use harsanyi.ensemble."
        )
    own = module.state_dict(keep_vars=True)
    if unknown := [name for name in sample if name not in own]:
        raise ValueError(
            f"Sample {index} holds {listing(unknown, 4)}, which the module lacks. Its tensors are "
            f"{listing(own, 6)}."
        )
    names = {id(t): name for name, t in chain(module.named_parameters(), module.named_buffers())}
    fitted = {}
    for name, given in sample.items():
        value = torch.as_tensor(given).detach()
        if value.shape != own[name].shape:
            raise ValueError(
                f"{name!r} has shape {tuple(value.shape)} in sample {index}, and "
                f"{tuple(own[name].shape)} in the module."
            )
        fitted[names[id(own[name])]] = value.to(own[name], copy=True)
    return fitted

"""Masking by a vector in place of a token's embedding."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from harsanyi._core.checks import as_array
from harsanyi._core.lattice import Array
from harsanyi._inputs.libraries.torch import TorchModel
from harsanyi._inputs.maskers import ArrayMasker
from harsanyi._inputs.networks.ensemble import Ensemble
from harsanyi._inputs.text.tokens import Tokens

_SCALE = 0.5  # so that learn_baseline's default radius of 0.1 gives the CVPR paper's box of ±0.05


def embedded(
    model: TorchModel, tokens: Tokens, owner: Array, start: int | Array
) -> tuple[TorchModel, ArrayMasker]:
    """The model as a function of embeddings, and their masker. `start` is an id or a vector."""
    ids = model.tensor(np.array(tokens.ids))
    layer = _layer(model, ids)
    with model.evaluating():
        point = as_array(layer(ids))
        vector = as_array(layer(ids.new_tensor(start))) if isinstance(start, int) else start
    if vector.shape not in (point.shape, point.shape[1:]) or not np.isfinite(vector).all():
        raise ValueError(
            f"A baseline embedding must be {point.shape[1]} finite numbers, or that many for each "
            f"of the {len(point)} tokens, but it has shape {vector.shape}."
        )
    movable = np.broadcast_to(owner[:, None] >= 0, point.shape)
    baseline = np.where(movable, vector, point).astype(point.dtype)

    def predict(embeddings: Tensor) -> Any:
        batch = ids.repeat(len(embeddings), 1)

        def swap(module: nn.Module, given: Tensor) -> Tensor | None:
            if torch.equal(given, batch):
                return embeddings
            return embeddings.transpose(0, 1) if torch.equal(given, batch.T) else None

        with _watching([layer], swap):
            return model.predict(batch)

    masker = ArrayMasker(point, baseline, owner[:, None], movable, np.full(point.shape, _SCALE))
    return replace(model, predict=predict), masker


def _layer(model: TorchModel, ids: Tensor) -> nn.Module:
    """The embedding that the model gives its ids to."""
    if isinstance(model.module, Ensemble):
        raise ValueError(
            "A Bayesian network has other embeddings in each draw, so no one vector can mask a "
            "word. Use a token as the baseline, or explain its mean network."
        )
    batch, found = ids.repeat(len(ids) % 2 + 2, 1), []

    def note(module: nn.Module, given: Tensor) -> None:
        if torch.equal(given, batch) or torch.equal(given, batch.T):
            found.append(module)

    layers = [part for part in model.module.modules() if isinstance(part, nn.Embedding)]
    with model.evaluating(), _watching(layers, note):
        model.predict(batch.clone())
    decoder = getattr(getattr(model.module, "config", None), "is_encoder_decoder", False)
    if len(set(found)) != 1 or decoder:
        raise ValueError(
            "A baseline embedding needs a model that passes its ids to exactly one nn.Embedding, "
            "and this one does not. Use a token as the baseline."
        )
    return found[0]


@contextmanager
def _watching(
    layers: Iterable[nn.Module], see: Callable[[nn.Module, Tensor], Tensor | None]
) -> Iterator[None]:
    """For a while, and in this thread only, `see` may replace the output of `layers`."""
    thread = threading.get_ident()

    def hook(module: nn.Module, args: tuple[Any, ...], output: Tensor) -> Tensor | None:
        return see(module, args[0].long()) if args and threading.get_ident() == thread else None

    with ExitStack() as stack:
        for layer in layers:
            stack.enter_context(layer.register_forward_hook(hook))
        yield

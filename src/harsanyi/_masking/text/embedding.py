"""Masking at the embedding layer, where a model's other uses of its ids cannot see it."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from harsanyi._core.checks import as_array
from harsanyi._core.lattice import Array
from harsanyi._masking.maskers import ArrayMasker
from harsanyi._masking.text.tokens import Tokens
from harsanyi._models.libraries.torch import TorchModel
from harsanyi._models.libraries.transformers import is_transformer, marked_ids
from harsanyi._models.networks.ensemble import Ensemble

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


def hiding(model: TorchModel, ids: list[int], token: int) -> TorchModel | None:
    """The model for which `token`, in place of one of `ids`, is its embedding and no more.

    Models also read their pad token's id, to number positions or to find a text's end. Here the
    model gets a spare id, and only its embedding layer is handed `token` for it.
    None if the model has no one table of words.
    """
    layers = _word_tables(model.module)
    if not layers:
        return None
    taken = {token, *ids, *marked_ids(model.module, "token_id")}
    spare = next((i for i in reversed(range(layers[0].num_embeddings)) if i not in taken), token)
    original = model.tensor(np.array(ids))

    def swap(module: nn.Module, given: Tensor) -> Tensor:
        vectors: Tensor = module.forward(given.where(given != spare, token))
        return vectors

    def predict(inner: TorchModel, masked: Tensor) -> Any:
        with _watching(layers, swap):
            return inner.predict(masked.where(masked == original, spare))

    return model.wrapped(lambda inner: partial(predict, inner))


def _word_tables(module: nn.Module) -> list[nn.Embedding]:
    """The layers that share the words' weights: a transformer's, or else a module's only table."""
    tables = [part for part in module.modules() if isinstance(part, nn.Embedding)]
    inner: Any = next(filter(is_transformer, module.modules()), None)
    if inner is None:
        return tables if len(tables) == 1 else []
    weight = getattr(inner.get_input_embeddings(), "weight", None)
    return [table for table in tables if table.weight is weight]


def _layer(model: TorchModel, ids: Tensor) -> nn.Module:
    """The embedding that the model gives its ids to."""
    if isinstance(model.module, Ensemble):
        raise ValueError(
            "A network with draws has other embeddings in each of them, so no one vector can mask "
            "a word. Use a token as the baseline, or explain its mean network."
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

"""Causal language models evaluate each prefix once.

Sorted by mask, the masked texts are the paths of a tree. Its nodes go through the model a pack at
a time, as one sequence in which each token has its own position and sees only its ancestors.
Between packs, only the keys and values of the last path are kept, so memory is bounded by one
pack and one text. A complete table of n one-token words takes 2^(n+1) - 2 steps, not n 2^n.
"""

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, fields, replace
from itertools import pairwise
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from harsanyi._core import lattice
from harsanyi._core.game import Evaluation
from harsanyi._core.lattice import Array, Masks
from harsanyi._inputs.libraries.torch import TorchModel
from harsanyi._inputs.maskers import ArrayMasker, Masker
from harsanyi._inputs.model_game import ModelGame
from harsanyi._inputs.networks.folding import is_untouched
from harsanyi._inputs.text.next_token import NextToken

# Tokens meet only in attention that obeys a given mask, positions come only from position_ids,
# and the logits are the output embeddings of the last state.
ARCHITECTURES = (
    "GPT2LMHeadModel",
    "GPTNeoXForCausalLM",
    "GemmaForCausalLM",
    "LlamaForCausalLM",
    "MistralForCausalLM",
    "OPTForCausalLM",
    "PhiForCausalLM",
    "Qwen2ForCausalLM",
    "Qwen3ForCausalLM",
)
_BATCH = 256  # masks
_PACK = 288  # tokens, give or take a text; attention costs their square
_WORTHWHILE = 0.9  # the tree's share of all tokens


@dataclass
class _Path:
    """The last text that went through the model, with its keys and values by layer."""

    ids: Array = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    states: list[tuple[Tensor, Tensor]] = field(default_factory=list)


# Paths last for one call of a game, since the weights may change before the next.
_paths: ContextVar[dict["LanguageModel", _Path] | None] = ContextVar("paths", default=None)


def can_share(model: Any, length: int) -> bool:
    """Whether the tree gives the model's own outputs on texts of `length` tokens."""
    config, kind = model.config, type(model)
    homes = ("transformers.models.", "transformers.activations", "transformers.pytorch_utils")
    rotation = getattr(config, "rope_parameters", None) or {}
    return (
        kind.__name__ in ARCHITECTURES
        and all(type(p).__module__.startswith((*homes, "torch.nn.")) for p in model.modules())
        and is_untouched(model)
        and config._attn_implementation in ("eager", "sdpa")  # noqa: SLF001
        and getattr(config, "is_causal", True)
        and not getattr(config, "use_bidirectional_attention", False)
        and not getattr(config, "add_cross_attention", False)
        and (getattr(config, "sliding_window", None) or length) >= length
        # The other kinds depend on the longest position in a call.
        and rotation.get("rope_type", "default") in ("default", "linear", "llama3", "yarn")
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class LanguageModel(TorchModel):
    choice: NextToken
    plain_batch: int  # the most whole texts in one pass

    def shortcut(self, masker: Masker) -> Callable[[Masks], Tensor] | None:
        assert isinstance(masker, ArrayMasker)
        inputs = self.inputs(masker)

        def outputs(masks: Masks) -> Tensor:
            shared = self.through_tree(masker, masks)
            if shared is not None:
                return shared
            return torch.cat([self.predict(ids) for ids in inputs(masks).split(self.plain_batch)])

        return outputs

    def through_tree(self, masker: ArrayMasker, masks: Masks) -> Tensor | None:
        order, paths = tree_order(masks), _paths.get()
        path = _Path() if paths is None else paths.setdefault(self, _Path())
        ids = masker(masks[order])
        length = ids.shape[1]
        known = _known(ids, path.ids)
        steps = np.cumsum(length - known)
        if steps[-1] > _WORTHWHILE * ids.size or not can_share(self.module, length):
            return None
        packs = [slice(*ends) for ends in pairwise(_cuts(steps))]
        states = [self._pack(ids[rows], known[rows], path) for rows in packs]
        return self._head(states)[self.tensor(np.argsort(order))]

    def _head(self, states: list[Tensor]) -> Tensor:
        """One product for all packs, since the vocabulary's matrix is slow to read."""
        head = cast(Any, self.module).get_output_embeddings()
        return self.choice(head(torch.cat(states)))

    def agrees(self, masker: ArrayMasker, n: int) -> bool:
        """Tries a branch and a kept path, since a later transformers may read them otherwise."""
        masks = np.ones((3, n), dtype=bool)
        masks[1, n // 2] = masks[2, -1] = False
        ids, path = masker(masks), _Path()
        with self.evaluating():
            plain = self.predict(self.tensor(ids))
            try:
                packs = [self._pack(p, _known(p, path.ids), path) for p in (ids[:2], ids[2:])]
            except (TypeError, ValueError, AttributeError, RuntimeError):
                return False
            gap = (self._head(packs) - plain).abs().max()
        return bool(gap <= max(1e-4, 4 * (self.precision or 0)) * (1 + plain.abs().max()))

    def _pack(self, ids: Array, known: Array, path: _Path) -> Tensor:
        """Each row's last state. Rows share `known` tokens with the row, or `path`, before."""
        from transformers import DynamicCache

        kept, length = int(known[0]), ids.shape[1]
        rows, positions = np.nonzero(np.arange(length) >= known[:, None])
        nodes = np.zeros(ids.shape, dtype=np.int64)  # each token's place among keys: cache, pack
        nodes[0, :kept], nodes[rows, positions] = np.arange(kept), kept + np.arange(len(rows))
        places, depths = self.tensor(np.maximum.accumulate(nodes)), self.tensor(positions)
        upto = torch.arange(length, device=self.device).minimum(depths[:, None])
        ancestors = places[self.tensor(rows)].gather(1, upto)
        shape, barred = (len(rows), kept + len(rows)), torch.finfo(self.dtype).min
        visible = torch.full(shape, barred, dtype=self.dtype, device=self.device)
        cache = DynamicCache()
        for layer, (keys, values) in enumerate(path.states if kept else ()):
            cache.update(keys[:, :, :kept], values[:, :, :kept], layer)
        body = self.module.get_submodule(str(self.module.base_model_prefix))
        accepted = inspect.signature(body.forward).parameters
        hidden: Tensor = body(
            self.tensor(ids[rows, positions])[None],
            position_ids=depths[None],
            attention_mask=visible.scatter_(1, ancestors, 0.0)[None, None],
            use_cache=True,
            **{"cache" if "cache" in accepted else "past_key_values": cache},
        )[0]
        last = places[-1]
        states = [(layer.keys[:, :, last], layer.values[:, :, last]) for layer in cache.layers]
        path.ids, path.states = ids[-1], states
        return hidden[0, places[:, -1] - kept]


def tree_order(masks: Masks) -> Array:
    """The order in which neighbours share the longest prefixes."""
    return np.lexsort(masks.T[::-1])


def _cuts(steps: Array) -> list[int]:
    """Where packs begin and end. They are of like size, since each reads all the weights."""
    shares = np.linspace(0, steps[-1], -(-steps[-1] // _PACK) + 1)
    return sorted(set(steps.searchsorted(shares, "right").tolist()))


def _known(ids: Array, before: Array) -> Array:
    """How many tokens each row shares with the one above. Its last token is always its own."""
    same = ids == np.vstack([before if len(before) else np.full_like(ids[0], -1), ids[:-1]])
    same[:, -1] = False
    return np.asarray(same.argmin(axis=1))


class PrefixGame(ModelGame):
    """Takes masks in the tree's order, so that batches share prefixes too."""

    def evaluate(self, masks: Masks) -> Evaluation:
        order = tree_order(masks)
        found = super().evaluate(masks[order])
        return replace(found, values=found.values[np.argsort(order)])

    def table(self) -> Evaluation:
        n = len(self.names)
        found = self.in_batches(1 << n, lambda a, b: lattice.mask_range(a, b, n)[:, ::-1].copy())
        # Transposing reverses the bits of every index.
        return replace(found, values=found.values.reshape((2,) * n).T.ravel())

    def in_batches(self, count: int, masks: Callable[[int, int], Masks]) -> Evaluation:
        token = _paths.set({})
        try:
            return super().in_batches(count, masks)
        finally:
            _paths.reset(token)


def sharing(game: ModelGame, choice: NextToken) -> ModelGame:
    """The same game of a language model over token ids, sharing prefixes if it can."""
    plain, masker = game.model, game.masker
    assert isinstance(plain, TorchModel) and isinstance(masker, ArrayMasker)
    if not can_share(plain.module, len(masker.point)):
        return game
    model = LanguageModel(
        **vars(replace(plain, batch=_BATCH)), choice=choice, plain_batch=plain.batch
    )
    if not model.agrees(masker, len(game.names)):
        return game
    parts = {part.name: getattr(game, part.name) for part in fields(game)}
    return PrefixGame(**parts).using(model=model)

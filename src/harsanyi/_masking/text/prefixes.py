"""Causal language models evaluate each prefix once.

Sorted by mask, the masked texts are the paths of a tree. Its nodes go through the model depth
first, a pack at a time, as one sequence in which each token has its own position and sees only its
ancestors. Between packs, only the keys and values of the last path are kept, so memory is bounded
by one pack and one text. A complete table of n one-token words takes 2^(n+1) - 2 steps, not n 2^n.
"""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harsanyi._core.lattice import Array, Masks
from harsanyi._masking.text import tree
from harsanyi._models.libraries.torch import TorchModel
from harsanyi._models.networks.folding import is_untouched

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
PACK = 288  # tokens on a CPU; attention costs their square
_GPU_PACKS = 8  # go as one
_WORTHWHILE = 0.9  # the tree's share of all tokens


@dataclass
class Path:
    """The last text that went through the model, with its keys and values by layer."""

    ids: Array = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    states: list[tuple[Tensor, Tensor]] = field(default_factory=list)


def can_share(model: Any, length: int) -> bool:
    """Whether the tree gives the model's own outputs on texts of up to `length` tokens."""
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


def shared_states(model: TorchModel, texts: Sequence[Array], keep: int) -> Tensor | None:
    """As `last_states`, going on from the game's last batch. None where sharing does not pay."""
    paths = tree.paths.get()
    path = Path() if paths is None else paths.setdefault(model, Path())
    lengths = [len(text) for text in texts]
    steps = sum(lengths) - sum(_known(texts, path.ids, keep))
    apart = len(texts) > 1 and steps > _WORTHWHILE * sum(lengths)
    if apart or not can_share(model.module, max(lengths)):
        return None
    return last_states(model, texts, keep, path)


def last_states(model: TorchModel, texts: Sequence[Array], keep: int, path: Path) -> Tensor:
    """The hidden states of each text's last `keep` tokens, as (texts * keep, width).

    It goes on from `path`, and leaves the last text there.
    """
    tails = list(zip(texts, _known(texts, path.ids, keep), strict=True))
    ids = np.concatenate([text[start:] for text, start in tails])
    depths = np.concatenate([np.arange(start, len(text)) for text, start in tails])
    wanted = np.concatenate([np.arange(start, len(t)) >= len(t) - keep for t, start in tails])
    size = PACK if model.on_cpu else PACK * _GPU_PACKS
    states = []
    # Packs are of like size, since each reads all the weights.
    for nodes in np.array_split(np.arange(len(ids)), -(-len(ids) // size)):
        hidden = run_pack(model, ids[nodes], depths[nodes], path)
        states.append(hidden[model.tensor(np.flatnonzero(wanted[nodes]))])
    return torch.cat(states)


def run_pack(model: TorchModel, ids: Array, depths: Array, path: Path) -> Tensor:
    """The hidden states of some nodes. `path` holds the first's ancestors, and then the last's."""
    from transformers import DynamicCache

    kept, cache = int(depths[0]), DynamicCache()
    for layer, (keys, values) in enumerate(path.states if kept else ()):
        cache.update(keys[:, :, :kept], values[:, :, :kept], layer)
    visible = _ancestry(depths)
    barred = torch.from_numpy(~visible).to(model.device)
    bias = torch.zeros_like(barred, dtype=model.dtype)
    body = model.module.get_submodule(str(model.module.base_model_prefix))
    accepted = inspect.signature(body.forward).parameters
    hidden: Tensor = body(
        model.tensor(ids)[None],
        position_ids=model.tensor(depths)[None],
        attention_mask=bias.masked_fill_(barred, torch.finfo(model.dtype).min)[None, None],
        use_cache=True,
        **{"cache" if "cache" in accepted else "past_key_values": cache},
    )[0]
    last = model.tensor(np.flatnonzero(visible[-1]))
    path.states = [(layer.keys[:, :, last], layer.values[:, :, last]) for layer in cache.layers]
    path.ids = np.concatenate([path.ids[:kept], ids])[visible[-1]]
    return hidden[0]


def _ancestry(depths: Array) -> Masks:
    """Which keys each node sees, of those kept from the path and then the pack's own.

    In depth-first order, a key's descendants last until the next node that is no deeper.
    """
    nodes, keys = np.arange(len(depths))[:, None], np.arange(-depths[0], len(depths))
    key_depths = np.concatenate([np.arange(depths[0]), depths])
    left = (nodes > keys) & (depths[:, None] <= key_depths)
    return np.asarray((nodes >= keys) & ~np.logical_or.accumulate(left, axis=0))


def _known(texts: Sequence[Array], before: Array, keep: int) -> list[int]:
    """How many tokens each text shares with the one before. Its last `keep` are its own."""
    counts = []
    for text, above in zip(texts, [before, *texts], strict=False):
        most = min(len(text) - keep, len(above))
        differences = np.flatnonzero(text[:most] != above[:most])
        counts.append(int(differences[0]) if len(differences) else most)
    return counts

"""How likely a causal language model finds some given tokens after each of many prompts.

Where it can, the model evaluates each prefix once. Sorted by mask, the prompts are the paths of a
tree. Its nodes go through the model depth first, a pack at a time, as one sequence in which each
token has its own position and sees only its ancestors. Between packs, only the keys and values of
the last path are kept, so memory is bounded by one pack and one text. A complete table of n
one-token words takes 2^(n+1) - 2 steps, not n 2^n.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from harsanyi._core.lattice import Array, Masks
from harsanyi._models import batches
from harsanyi._models.libraries.torch import TorchModel, is_untouched
from harsanyi._models.wrappers import architecture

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
# What each model keeps between batches. It lasts for one evaluation of a game, since the weights
# may change before the next.
_paths: ContextVar[dict[TorchModel, "PrefixPath"] | None] = ContextVar("paths", default=None)


@dataclass(frozen=True, eq=False)
class Continuation:
    """A causal language model under teacher forcing."""

    model: TorchModel
    ids: Array  # of the tokens that follow each prompt
    shares: bool = False  # whether prompts may go through the tree of prefixes
    rival: int | None = None  # the one token that they are set against, in place of all others

    def __call__(self, prompts: Sequence[Array]) -> Tensor:
        """Return the `pairs` of each prompt's tokens, as (prompts, tokens, 2)."""
        texts, keep = [np.concatenate([prompt, self.ids[:-1]]) for prompt in prompts], len(self.ids)
        states = _shared_states(self.model, texts, keep) if self.shares else None
        if states is not None:
            return self.read(states)
        # Padding is not the same to every architecture, so only texts of one length go together.
        return by_length(
            texts,
            lambda rows: self.whole(self.model.tensor(np.stack([texts[row] for row in rows]))),
            lambda length: batches.of_tokens(self.model, length, keep),
        )

    def whole(self, texts: Tensor) -> Tensor:
        """Run one plain pass over texts that end in all but the last of the tokens."""
        return pairs(last_logits(self.model.module, texts, len(self.ids)), self.ids, self.rival)

    def sharing(self, prompt: Array) -> "Continuation":
        """Return the same, through the tree if that gives the model's own outputs.

        A branch and a kept path are tried, since a later transformers may read them otherwise.
        """
        model, start = self.model, np.resize(prompt, 5)
        if not _can_share(model.module, len(prompt) + len(self.ids) - 1):
            return self
        trial, texts = replace(self, ids=self.ids[:1]), np.tile(start, (3, 1))
        texts[1:, 1], texts[2, 3] = np.abs(start[[1, 3]] - 1)  # other tokens
        path = PrefixPath()
        try:
            with model.evaluating():
                plain = trial.whole(model.tensor(texts))
                parts = [list(texts[:2]), list(texts[2:])]
                states = torch.cat([_last_states(model, part, 1, path) for part in parts])
                gap = (trial.read(states) - plain).abs().max()
        except (TypeError, ValueError, AttributeError, RuntimeError, IndexError):
            return self
        allowed = max(1e-4, 4 * (model.precision or 0)) * (1 + plain.abs().max())
        return replace(self, shares=bool(gap <= allowed))

    def read(self, states: Tensor) -> Tensor:
        """Put hidden states through the output layer, many at once since it is slow to load."""
        head = cast(Any, self.model.module).get_output_embeddings()
        ids = np.resize(self.ids, len(states))
        size = batches.of_logits(self.model, len(head.weight))
        parts = [slice(start, start + size) for start in range(0, len(states), size)]
        found = [pairs(head(states[part])[None], ids[part], self.rival)[0] for part in parts]
        return torch.cat(found).reshape(-1, len(self.ids), 2)


def pairs(logits: Tensor, ids: Array, rival: int | None = None) -> Tensor:
    """Pair the logit of each of `ids` with the rival's, or the logsumexp of all others'.

    Their difference is the token's log-odds, which does not saturate as a probability would.
    Logits are (texts, tokens, vocabulary). The result is (texts, tokens, 2), the token's last.
    """
    flat = logits.flatten(0, 1)
    wanted = torch.as_tensor(np.resize(ids, len(flat)), device=flat.device)[:, None]
    size = 4 if flat.is_cpu else 4096  # a few rows at a time stay in a CPU's cache
    found = []
    for rows, own in zip(flat.split(size), wanted.split(size), strict=True):
        rows = rows.to(torch.promote_types(rows.dtype, torch.float32))
        others = rows.scatter(1, own, -torch.inf) if rival is None else rows[:, [rival]]
        found.append(torch.cat([others.logsumexp(1, keepdim=True), rows.gather(1, own)], dim=1))
    return torch.cat(found).reshape(len(logits), -1, 2)


def last_logits(module: Any, texts: Tensor, keep: int) -> Tensor:
    """Compute the logits that follow each text's last `keep` tokens. No others are computed."""
    accepted = inspect.signature(architecture(module).forward).parameters
    savings = {"logits_to_keep": keep, "use_cache": False}
    options = {name: value for name, value in savings.items() if name in accepted}
    logits: Tensor = module(
        input_ids=texts, attention_mask=torch.ones_like(texts), **options
    ).logits
    return logits[:, -keep:]


def by_length(
    texts: Sequence[Sequence[int] | Array],
    run: Callable[[Array], Tensor],
    size: Callable[[int], int],
    axis: int = 0,
) -> Tensor:
    """Call `run(rows)` on texts of one length, `size(length)` at a time, and join them in order."""
    lengths = np.array([len(text) for text in texts])
    passes = []
    for length in np.unique(lengths).tolist():
        rows = np.flatnonzero(lengths == length)
        passes += np.array_split(rows, -(-len(rows) // size(length)))
    outputs = torch.cat([run(rows).clone() for rows in passes], dim=axis)
    order = torch.as_tensor(np.argsort(np.concatenate(passes)), device=outputs.device)
    return outputs.index_select(axis, order)


# The tree of prefixes


@contextmanager
def keeping_paths() -> Iterator[None]:
    """Let each batch go on from the last text of the batch before it."""
    token = _paths.set({})
    try:
        yield
    finally:
        _paths.reset(token)


@dataclass
class PrefixPath:
    """The last text that went through the model, with its keys and values by layer."""

    ids: Array = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    states: list[tuple[Tensor, Tensor]] = field(default_factory=list)


def _can_share(model: Any, length: int) -> bool:
    """Whether the tree gives the model's own outputs on texts of up to `length` tokens."""
    if type(model).__name__ not in ARCHITECTURES:
        return False
    config = model.config
    homes = ("transformers.models.", "transformers.activations", "transformers.pytorch_utils")
    rotation = getattr(config, "rope_parameters", None) or {}
    return (
        all(type(p).__module__.startswith((*homes, "torch.nn.")) for p in model.modules())
        and is_untouched(model)
        and config._attn_implementation in ("eager", "sdpa")  # noqa: SLF001
        and getattr(config, "is_causal", True)
        and not getattr(config, "use_bidirectional_attention", False)
        and not getattr(config, "add_cross_attention", False)
        and (getattr(config, "sliding_window", None) or length) >= length
        # The other kinds depend on the longest position in a call.
        and rotation.get("rope_type", "default") in ("default", "linear", "llama3", "yarn")
    )


def _shared_states(model: TorchModel, texts: Sequence[Array], keep: int) -> Tensor | None:
    """As `_last_states`, going on from the game's last batch. None where sharing does not pay."""
    paths = _paths.get()
    path = PrefixPath() if paths is None else paths.setdefault(model, PrefixPath())
    lengths = [len(text) for text in texts]
    steps = sum(lengths) - sum(_known(texts, path.ids, keep))
    apart = len(texts) > 1 and steps > _WORTHWHILE * sum(lengths)
    if apart or not _can_share(model.module, max(lengths)):
        return None
    return _last_states(model, texts, keep, path)


def _last_states(model: TorchModel, texts: Sequence[Array], keep: int, path: PrefixPath) -> Tensor:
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


def run_pack(model: TorchModel, ids: Array, depths: Array, path: PrefixPath) -> Tensor:
    """Compute some nodes' hidden states. `path` holds the first's ancestors, then the last's."""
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

"""How likely a language model finds some given tokens after each of many prompts."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from harsanyi._core import checks
from harsanyi._core.feedback import notify
from harsanyi._core.lattice import Array
from harsanyi._masking.text import prefixes
from harsanyi._masking.text.tokens import is_pretrained
from harsanyi._models import batches
from harsanyi._models.libraries.torch import TorchModel


@dataclass(frozen=True, eq=False)
class Continuation:
    """A causal language model under teacher forcing."""

    model: TorchModel
    ids: Array  # of the tokens that follow each prompt
    shares: bool = False  # whether prompts may go through the tree of prefixes
    rival: int | None = None  # the one token that they are set against, in place of all others

    def __call__(self, prompts: Sequence[Array]) -> Tensor:
        """The `pairs` of each prompt's tokens, as (prompts, tokens, 2)."""
        texts, keep = [np.concatenate([prompt, self.ids[:-1]]) for prompt in prompts], len(self.ids)
        states = prefixes.shared_states(self.model, texts, keep) if self.shares else None
        if states is not None:
            return self.read(states)
        # Padding is not the same to every architecture, so only texts of one length go together.
        return by_length(
            texts,
            lambda rows: self.whole(self.model.tensor(np.stack([texts[row] for row in rows]))),
            lambda length: batches.of_tokens(self.model, length, keep),
        )

    def whole(self, texts: Tensor) -> Tensor:
        """One plain pass over texts that end in all but the last of the tokens."""
        return pairs(last_logits(self.model.module, texts, len(self.ids)), self.ids, self.rival)

    def sharing(self, prompt: Array) -> "Continuation":
        """The same, through the tree if that gives the model's own outputs.

        A branch and a kept path are tried, since a later transformers may read them otherwise.
        """
        model, start = self.model, np.resize(prompt, 5)
        if not prefixes.can_share(model.module, len(prompt) + len(self.ids) - 1):
            return self
        trial, texts = replace(self, ids=self.ids[:1]), np.tile(start, (3, 1))
        texts[1:, 1], texts[2, 3] = np.abs(start[[1, 3]] - 1)  # other tokens
        path = prefixes.Path()
        try:
            with model.evaluating():
                plain = trial.whole(model.tensor(texts))
                parts = [list(texts[:2]), list(texts[2:])]
                states = torch.cat([prefixes.last_states(model, part, 1, path) for part in parts])
                gap = (trial.read(states) - plain).abs().max()
        except (TypeError, ValueError, AttributeError, RuntimeError, IndexError):
            return self
        allowed = max(1e-4, 4 * (model.precision or 0)) * (1 + plain.abs().max())
        return replace(self, shares=bool(gap <= allowed))

    def read(self, states: Tensor) -> Tensor:
        """Hidden states through the output layer, many at once since it is slow to load."""
        head = cast(Any, self.model.module).get_output_embeddings()
        ids = np.resize(self.ids, len(states))
        size = batches.of_logits(self.model, len(head.weight))
        parts = [slice(start, start + size) for start in range(0, len(states), size)]
        found = [pairs(head(states[part])[None], ids[part], self.rival)[0] for part in parts]
        return torch.cat(found).reshape(-1, len(self.ids), 2)


def pairs(logits: Tensor, ids: Array, rival: int | None = None) -> Tensor:
    """For each of `ids`, the logsumexp of all other tokens' logits, or the rival's, and its own.

    Their difference is the token's log-odds, which does not saturate as a probability would.
    Logits are (texts, tokens, vocabulary), and the result is (texts, tokens, 2).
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
    """The logits that follow each text's last `keep` tokens. No others are computed."""
    accepted = inspect.signature(module.forward).parameters
    savings = {"logits_to_keep": keep, "use_cache": False}
    options = {name: value for name, value in savings.items() if name in accepted}
    logits: Tensor = module(texts, attention_mask=torch.ones_like(texts), **options).logits
    return logits[:, -keep:]


def by_length(
    texts: Sequence[Sequence[int] | Array],
    run: Callable[[Array], Tensor],
    size: Callable[[int], int],
    axis: int = 0,
) -> Tensor:
    """`run(rows)` on texts of one length, `size(length)` at a time, joined in the texts' order."""
    lengths = np.array([len(text) for text in texts])
    passes = []
    for length in np.unique(lengths).tolist():
        rows = np.flatnonzero(lengths == length)
        passes += np.array_split(rows, -(-len(rows) // size(length)))
    outputs = torch.cat([run(rows).clone() for rows in passes], dim=axis)
    order = torch.as_tensor(np.argsort(np.concatenate(passes)), device=outputs.device)
    return outputs.index_select(axis, order)


def token_index(target: Any, tokenizer: Any, text: str, size: int) -> int:
    """The id of `target`, which is an id or the text of one token."""
    if isinstance(target, Integral) and not isinstance(target, bool):
        if not 0 <= int(target) < size:
            raise ValueError(f"target is {target}, but token ids run from 0 to {size - 1}.")
        return int(target)
    if not isinstance(target, str) or not is_pretrained(tokenizer):
        raise TypeError(
            f"target is {target!r}, but must be a token id or, with a Hugging Face tokenizer, the "
            "text of the next token."
        )
    if target[:1].isascii() and target[:1].isalnum() and text[-1].isascii() and text[-1].isalnum():
        notify(f"The target {target!r} is read as a new word, {' ' + target!r}.")
        target = " " + target
    before, after, alone = (
        tokenizer.encode(part, add_special_tokens=False) for part in (text, text + target, target)
    )
    ids = after[len(before) :] if after[: len(before)] == before else alone
    if len(ids) != 1:
        pieces = checks.listing(tokenizer.decode([index]) for index in ids)
        raise ValueError(
            f"target must be one token, but {target!r} is {len(ids)}: {pieces or 'none'}. Explain "
            "the first, or explain them all with hs.answer."
        )
    if ids[0] == tokenizer.unk_token_id and target.strip() != tokenizer.unk_token:
        raise ValueError(f"target is {target!r}, which is not in the model's vocabulary.")
    return int(ids[0])


def token_label(index: int, tokenizer: Any) -> str | int:
    return str(tokenizer.decode([index])) if is_pretrained(tokenizer) else index

"""A causal language model as a choice between one next token and all others."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from harsanyi._core import checks
from harsanyi._core.feedback import notify
from harsanyi._inputs.text.tokens import is_pretrained


@dataclass(frozen=True)
class NextToken:
    index: int

    def __call__(self, logits: Tensor) -> Tensor:
        """Two logits from a vocabulary's: the logsumexp of all other tokens, and this token's."""
        # A few rows at a time stay in a CPU's cache.
        return torch.cat([self._pair(rows) for rows in logits.split(4 if logits.is_cpu else 4096)])

    def _pair(self, logits: Tensor) -> Tensor:
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
        sides = (logits[:, : self.index], logits[:, self.index + 1 :])
        rest = torch.logaddexp(*(side.logsumexp(-1).double() for side in sides))
        return torch.stack([rest, logits[:, self.index].double()], dim=-1)


def last_logits(model: Any) -> Callable[[Tensor], Tensor]:
    """The function from ids to the logits that follow them."""
    accepted = inspect.signature(model.forward).parameters
    savings = {"logits_to_keep": 1, "use_cache": False}
    options = {name: value for name, value in savings.items() if name in accepted}
    return lambda ids: model(ids, attention_mask=torch.ones_like(ids), **options).logits[:, -1]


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
            "the first, and add it to the text to explain the next."
        )
    if ids[0] == tokenizer.unk_token_id and target.strip() != tokenizer.unk_token:
        raise ValueError(f"target is {target!r}, which is not in the model's vocabulary.")
    return int(ids[0])


def token_label(index: int, tokenizer: Any) -> str | int:
    return str(tokenizer.decode([index])) if is_pretrained(tokenizer) else index

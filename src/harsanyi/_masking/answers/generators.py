"""Causal and encoder-decoder models of transformers, which generate an answer and score it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from harsanyi._core import checks
from harsanyi._core.feedback import notify
from harsanyi._core.lattice import Array, Floats
from harsanyi._masking.answers.prompts import Prompts
from harsanyi._masking.answers.readers import Reader
from harsanyi._masking.media import first_call
from harsanyi._masking.text.continuation import Continuation, pairs
from harsanyi._masking.text.spans import Span
from harsanyi._models import batches
from harsanyi._models.libraries.torch import TorchModel, adapt_module
from harsanyi._models.libraries.transformers import token_limit

_PASSES = 8  # over prompts with every source, that make one batch of masks
_MOST = 256  # masks a batch


@dataclass(frozen=True, eq=False)
class _Answer:
    text: str
    ids: list[int]
    offsets: list[Span]
    lead: list[int]  # what an encoder-decoder's decoder reads first, which is not scored
    notes: tuple[str, ...] = ()


def generator_reader(
    module: Any, prompts: Prompts, context: str, given: str | None, max_new_tokens: int
) -> Reader:
    """`context` has all sources, and `given` is the answer if the model is not to generate it."""
    model = replace(adapt_module(module), codes=True)
    limit = token_limit(module, prompts.tokenizer) or np.inf
    prompt = _prompt_ids(prompts, context)
    room = limit if module.config.is_encoder_decoder else limit - len(prompt)
    if len(prompt) > limit or room < 1:
        raise _too_long(f"The prompt has {len(prompt):,} tokens before any answer", limit)
    with first_call(f"a prompt of {len(prompt):,} tokens", "Check that the tokenizer is its own."):
        if given is None:
            answer = _generated(model, prompts.tokenizer, prompt, int(min(max_new_tokens, room)))
        else:
            answer = _given(module, prompts, context, given)
        if len(answer.lead[1:] + answer.ids) > room:
            sizes = f"The prompt has {len(prompt):,} tokens and the answer {len(answer.ids):,}"
            raise _too_long(sizes, limit)
        score = _scorer(model, prompt, answer)
        with model.evaluating():
            logits = checks.as_array(score([prompt])).max(axis=-1)

    def read(contexts: list[str]) -> Floats:
        with model.evaluating():
            found = checks.as_array(score([_prompt_ids(prompts, each) for each in contexts]))
        return np.asarray(found[..., 1].astype(np.float64) - found[..., 0])

    batch = _PASSES * batches.of_tokens(model, len(prompt) + len(answer.ids))
    return Reader(
        read,
        answer.text,
        answer.offsets,
        name=Path(module.name_or_path).name or model.name,
        batch=min(batch, _MOST),
        precision=model.precision or 0.0,
        magnitude=float(np.linalg.norm(logits)),
        notes=answer.notes,
    )


def _too_long(sizes: str, limit: float) -> ValueError:
    return ValueError(
        f"{sizes}, but the model takes at most {limit:,}. Give fewer or shorter sources; nothing "
        "is cut off for you."
    )


def _prompt_ids(prompts: Prompts, context: str) -> Array:
    """No model takes zero tokens, so an empty prompt is the start of a document."""
    starts = (prompts.tokenizer.bos_token_id, prompts.tokenizer.eos_token_id)
    ids = prompts.ids(context)[0] or [index for index in starts if index is not None][:1]
    if not ids:
        raise ValueError(
            "With every source deleted the prompt is empty, and the tokenizer has no start token. "
            "Give the template some text of its own."
        )
    return np.array(ids)


def _scorer(
    model: TorchModel, prompt: Array, answer: _Answer
) -> Callable[[Sequence[Array]], Tensor]:
    """The function from prompts to the `pairs` of the answer's tokens."""
    ids = np.array(answer.ids)
    if not answer.lead:
        return Continuation(model, ids).sharing(prompt)
    forced = model.tensor(np.array(answer.lead + answer.ids[:-1]))

    def one_pass(prompts: list[Array]) -> Tensor:
        rows = [model.tensor(each) for each in prompts]
        logits = model.module(
            input_ids=pad_sequence(rows, batch_first=True),
            attention_mask=pad_sequence([torch.ones_like(row) for row in rows], batch_first=True),
            decoder_input_ids=forced.repeat(len(rows), 1),
            use_cache=False,
        ).logits
        return pairs(logits[:, -len(ids) :], ids)

    def score(prompts: Sequence[Array]) -> Tensor:
        """An encoder reads both ways, so nothing is shared. Like lengths go together."""
        order = np.argsort([len(each) for each in prompts])
        size = batches.of_tokens(model, len(prompts[order[-1]]) + len(forced), len(forced))
        passes = np.array_split(order, -(-len(order) // size))
        found = torch.cat([one_pass([prompts[row] for row in rows]) for rows in passes])
        return found[model.tensor(np.argsort(order))]

    return score


def _generated(model: TorchModel, tokenizer: Any, prompt: Array, most: int) -> _Answer:
    """The greedy answer, in the very tokens that the model chose."""
    module: Any = model.module
    ends, batch = _end_ids(module, tokenizer), model.tensor(prompt[None])
    with model.evaluating():
        output = module.generate(
            batch,
            attention_mask=torch.ones_like(batch),
            do_sample=False,
            num_beams=1,
            num_return_sequences=1,
            max_length=None,
            max_new_tokens=most,
            eos_token_id=ends or None,
            pad_token_id=ends[0] if ends else None,
            return_dict_in_generate=False,
        )[0].tolist()
    lead = []
    if module.config.is_encoder_decoder:
        marks = set(tokenizer.all_special_ids) - {*ends, tokenizer.unk_token_id}
        lead = [output[0], *takewhile(marks.__contains__, output[1:])]
    new = output[len(lead) or len(prompt) :]
    ids = list(takewhile(lambda index: index not in ends, new))
    text, offsets = _decoded(tokenizer, ids)
    if not text.strip():
        raise ValueError(
            "The model's answer is empty: it ends its text at once. Try another template, or give "
            "the answer to explain."
        )
    unfinished = (
        f"The model had not finished after {most:,} tokens, so only those are explained. Allow "
        "more new tokens, or give the answer to explain."
    )
    return _Answer(text, ids, offsets, lead, (unfinished,) if ids == new else ())


def _end_ids(module: Any, tokenizer: Any) -> list[int]:
    own = module.generation_config.eos_token_id
    ends = [*(own if isinstance(own, list) else [own]), tokenizer.eos_token_id]
    return [index for index in dict.fromkeys(ends) if index is not None]


def _decoded(tokenizer: Any, ids: list[int]) -> tuple[str, list[Span]]:
    """The text of some tokens, and each one's characters. Several may share a character."""
    starts = [ids[:count] for count in range(len(ids) + 1)]
    texts = [tokenizer.decode(start, clean_up_tokenization_spaces=False) for start in starts]
    # A character of which only some bytes have come is decoded as U+FFFD.
    ends = [len(text if texts[-1].startswith(text) else text.rstrip("\ufffd")) for text in texts]
    return texts[-1], [(a, max(b, a + 1)) for a, b in pairwise(ends)]


def _given(module: Any, prompts: Prompts, context: str, text: str) -> _Answer:
    tokenizer = prompts.tokenizer
    for end in tokenizer.convert_ids_to_tokens(_end_ids(module, tokenizer)):
        text = text.removesuffix(end or "")
    if module.config.is_encoder_decoder:
        ids, offsets = prompts.encode(text, prompts.blanked(text), add_special_tokens=False)
        lead, shift = _decoder_lead(module, tokenizer), 0
    else:
        ids, offsets, shift = _continued(prompts, context, text)
        lead = []
    if not ids or not text.strip():
        raise ValueError(f"The answer {text!r} is empty to the tokenizer. Give at least one word.")
    if offsets is None:
        text, offsets = _decoded(tokenizer, ids)
    else:
        offsets = [(max(start - shift, 0), stop - shift) for start, stop in offsets]
    unknown = [
        text[a:b] for i, (a, b) in zip(ids, offsets, strict=True) if i == tokenizer.unk_token_id
    ]
    note = (
        f"The model's vocabulary lacks {checks.listing(unknown)} in the answer, so its unknown "
        "token is scored there."
    )
    return _Answer(text, ids, offsets, lead, (note,) if unknown else ())


def _decoder_lead(module: Any, tokenizer: Any) -> list[int]:
    """The decoder's start token, and those that the tokenizer puts before a target's words."""
    labels = tokenizer(text_target="a", return_special_tokens_mask=True)
    before = labels["input_ids"][: labels["special_tokens_mask"].index(0)]
    if hasattr(module, "prepare_decoder_input_ids_from_labels"):
        shifted = module.prepare_decoder_input_ids_from_labels(torch.tensor([labels["input_ids"]]))
        return [int(shifted[0, 0]), *before]
    return [module.generation_config.decoder_start_token_id, *before]


def _continued(
    prompts: Prompts, context: str, text: str
) -> tuple[list[int], list[Span] | None, int]:
    """An answer's tokens as they follow the prompt, their offsets, and the offset of its start."""
    prompt = prompts.text(context)
    glued = prompt[-1:] + text[:1]
    space = ""
    if not prompts.chat and glued.isascii() and re.fullmatch(r"[\w:?.!]\w", glued):
        space = " "
        notify(f"The answer is read as a new word, with a space after {prompt[-12:]!r}.")
    before = prompts.ids(context)[0]
    ids, offsets = prompts.ids(context, space + text)
    if ids[: len(before)] == before:
        return ids[len(before) :], offsets and offsets[len(before) :], len(prompt + space)
    # The prompt's last token would join the answer's first, which the model cannot do.
    spaced = space + text
    ids, offsets = prompts.encode(spaced, prompts.blanked(spaced), add_special_tokens=False)
    return ids, offsets, len(space)

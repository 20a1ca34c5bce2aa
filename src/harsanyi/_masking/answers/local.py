"""Causal and encoder-decoder models of transformers, which generate an answer and score it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import partial
from itertools import accumulate, pairwise, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from harsanyi._core import checks
from harsanyi._core.lattice import Array, Floats
from harsanyi._masking.answers.prompts import Prompts, apply_template
from harsanyi._masking.answers.scorers import AnswerScorer, check_generated, touched_by_offsets
from harsanyi._masking.model_game import first_call
from harsanyi._masking.text.continuation import Continuation, keeping_paths, last_logits, pairs
from harsanyi._masking.text.spans import Span
from harsanyi._models import batches, check
from harsanyi._models.libraries.torch import TorchModel, adapt_module
from harsanyi._models.libraries.transformers import token_limit
from harsanyi._models.served import legible
from harsanyi._models.wrappers import architecture, layers

_PASSES = 8  # over prompts with every source, that make one batch of masks
_MOST = 256  # masks a batch

Forcing = Callable[[Sequence[Array]], Tensor]  # from prompts to the `pairs` of the answer's tokens


@dataclass(frozen=True, eq=False)
class _Answer:
    text: str
    ids: list[int]
    offsets: list[Span]
    lead: list[int]  # what an encoder-decoder's decoder reads first, which is not scored
    has_own_ids: bool  # as when generated: the library cannot make them again from the text
    notes: tuple[str, ...] = ()


def local_scorer(
    module: Any, prompts: Prompts, context: str, given: str | None, max_new_tokens: int
) -> AnswerScorer:
    """Generate the answer from all sources unless it is `given`, and make its scorer."""
    network, model = architecture(module), replace(adapt_module(module), codes=True)
    two_sided, space = network.config.is_encoder_decoder, ""
    if given is not None and not two_sided:
        prompts, space = prompts.before(context, given)
    limit = token_limit(network, prompts.tokenizer) or np.inf
    prompt = _prompt_ids(prompts, context)
    room = limit if two_sided else limit - len(prompt)
    if len(prompt) > limit or room < 1:
        raise _too_long(f"The prompt has {len(prompt):,} tokens before any answer", limit)
    with first_call(f"a prompt of {len(prompt):,} tokens", "Check that the tokenizer is its own."):
        if given is None:
            answer = _generated(model, prompts.tokenizer, prompt, int(min(max_new_tokens, room)))
        else:
            answer = _given(network, prompts, context, given, space)
        if len(answer.lead[1:] + answer.ids) > room:
            sizes = f"The prompt has {len(prompt):,} tokens and the answer {len(answer.ids):,}"
            raise _too_long(sizes, limit)
        with model.evaluating():
            own = _own_logits(model, prompts, context, answer)
            force, full = _checked_forcing(model, prompt, answer, own)

    def log_odds(contexts: list[str]) -> Floats:
        with model.evaluating():
            found = checks.as_array(force([_prompt_ids(prompts, each) for each in contexts]))
        return np.asarray(found[..., 1].astype(np.float64) - found[..., 0])

    return AnswerScorer(
        log_odds,
        prompts,
        answer.text,
        len(answer.ids),
        partial(touched_by_offsets, answer.offsets),
        name=Path(network.name_or_path).name or type(network).__name__,
        batch=min(_PASSES * batches.of_tokens(model, len(prompt) + len(answer.ids)), _MOST),
        precision=model.precision or 0.0,
        magnitude=float(np.linalg.norm(own[:, 0])),
        notes=answer.notes,
        checked=full[:, 1] - full[:, 0],
        prefix_cache=keeping_paths,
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


# Teacher forcing, and its check against the untouched model


def _checked_forcing(
    model: TorchModel, prompt: Array, answer: _Answer, own: Floats
) -> tuple[Forcing, Floats]:
    """The fastest way to score the answer that gives the model's `own` logits, and its `pairs`."""
    precision = model.precision or 0.0
    ways: list[Forcing]
    if answer.lead:
        ways = [_decoder_forcing(model, answer)]
    else:
        plain = Continuation(model, np.array(answer.ids))
        shared = plain.sharing(prompt)
        ways = [shared, plain] if shared.shares else [plain]
    for force in ways:
        found = checks.as_array(force([prompt]))[0].astype(np.float64)
        ours = np.stack([np.logaddexp(*found.T), found[:, 1]], axis=1)
        if check.agree(ours, own, precision):
            return force, found
    theirs, mine = (np.diff(logits).sum() for logits in (own, ours))
    raise check.MismatchError(
        f"The model gives the answer's tokens a log-probability of {theirs:.4f} when it is called "
        f"as its library documents, but {mine:.4f} as the prompt is rebuilt for deleting sources. "
        "Its tokenizer or its chat template does something unusual. Pass a function (prompts, "
        "answer) that scores the answer as the model needs it."
    )


def _decoder_forcing(model: TorchModel, answer: _Answer) -> Forcing:
    ids, forced = np.array(answer.ids), model.tensor(np.array(answer.lead + answer.ids[:-1]))

    def one_pass(prompts: list[Array]) -> Tensor:
        rows = [model.tensor(each) for each in prompts]
        logits = model.module(
            input_ids=pad_sequence(rows, batch_first=True),
            attention_mask=pad_sequence([torch.ones_like(row) for row in rows], batch_first=True),
            decoder_input_ids=forced.repeat(len(rows), 1),
            use_cache=False,
        ).logits
        return pairs(logits[:, -len(ids) :], ids)

    def force(prompts: Sequence[Array]) -> Tensor:
        """An encoder reads both ways, so nothing is shared. Like lengths go together."""
        order = np.argsort([len(each) for each in prompts])
        size = batches.of_tokens(model, len(prompts[order[-1]]) + len(forced), len(forced))
        passes = np.array_split(order, -(-len(order) // size))
        found = torch.cat([one_pass([prompts[row] for row in rows]) for rows in passes])
        return found[model.tensor(np.argsort(order))]

    return force


def _own_logits(model: TorchModel, prompts: Prompts, context: str, answer: _Answer) -> Floats:
    """For each of the answer's tokens, the logsumexp of all logits and its own, from one call.

    The tokens are the library's own, unless the user's texts spell control tokens, which it
    would not keep as text.
    """
    if prompts.typed_controls(context, "" if answer.has_own_ids else answer.text):
        prompt, answer = prompts.ids(context)[0], replace(answer, has_own_ids=True)
    else:
        prompt = _own_prompt(prompts, context)
    if answer.lead:
        logits, ids = _own_decoding(model, prompts.tokenizer, prompt, answer)
    else:
        whole = _own_chat(prompts, context, answer) or prompt + answer.ids
        ids = whole[-len(answer.ids) :]
        logits = last_logits(model.module, model.tensor(np.array([whole[:-1]])), len(ids))[0]
    columns = [logits.float().logsumexp(-1), logits.float()[range(len(ids)), ids]]
    return checks.as_array(torch.stack(columns, dim=1)).astype(np.float64)


def _own_prompt(prompts: Prompts, context: str) -> list[int]:
    tokenizer = prompts.tokenizer
    if prompts.form == "chat" and not prompts.ending:
        return list(apply_template(tokenizer, prompts.turns(context), tokenize=True))
    options = {"add_special_tokens": prompts.adds_tokens, "verbose": False}
    return list(tokenizer(prompts.text(context), **options)["input_ids"])


def _own_chat(prompts: Prompts, context: str, answer: _Answer) -> list[int]:
    """The chat template's tokens up to the end of a given reply, if it writes that as it is."""
    turns = prompts.turns(context) if prompts.form == "chat" else []
    if answer.has_own_ids or not turns or turns[-1]["role"] == "assistant":
        return []
    prompt = apply_template(prompts.tokenizer, turns, tokenize=True)
    turns.append({"role": "assistant", "content": answer.text})
    try:
        whole = list(apply_template(prompts.tokenizer, turns, tokenize=True))
    except ValueError:
        return []
    as_it_is = answer.text == answer.text.strip() and whole[: len(prompt)] == prompt
    return whole if as_it_is else []


def _own_decoding(
    model: TorchModel, tokenizer: Any, prompt: list[int], answer: _Answer
) -> tuple[Tensor, list[int]]:
    """The decoder's logits for the answer's tokens, and those tokens."""
    inputs = {"input_ids": model.tensor(np.array([prompt]))}
    inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
    if answer.has_own_ids:
        forced = model.tensor(np.array([answer.lead + answer.ids[:-1]]))
        logits = model.module(**inputs, decoder_input_ids=forced).logits
        return logits[0, -len(answer.ids) :], answer.ids
    target = tokenizer(text_target=answer.text, return_special_tokens_mask=True)
    labels, words = np.array(target["input_ids"]), np.equal(target["special_tokens_mask"], 0)
    logits = model.module(**inputs, labels=model.tensor(labels[None])).logits
    return logits[0, -len(labels) :][np.flatnonzero(words).tolist()], labels[words].tolist()


# The answer's tokens


def _generated(model: TorchModel, tokenizer: Any, prompt: Array, most: int) -> _Answer:
    """The greedy answer, in the very tokens that the model chose."""
    network = architecture(model.module)
    generator = next(layer for layer in layers(model.module) if hasattr(layer, "generate"))
    ends, batch = _end_ids(network, tokenizer), model.tensor(prompt[None])
    with model.evaluating():
        output = generator.generate(
            input_ids=batch,
            attention_mask=torch.ones_like(batch),
            do_sample=False,
            num_beams=1,
            num_return_sequences=1,
            max_length=None,
            max_new_tokens=most,
            eos_token_id=ends or None,
            forced_eos_token_id=None,  # it would pass off a cut answer as a finished one
            pad_token_id=ends[0] if ends else None,
            return_dict_in_generate=False,
        )[0].tolist()
    lead = []
    if network.config.is_encoder_decoder:
        marks = set(tokenizer.all_special_ids) - {*ends, tokenizer.unk_token_id}
        lead = [output[0], *takewhile(marks.__contains__, output[1:])]
    new = output[len(lead) or len(prompt) :]
    ids = list(takewhile(lambda index: index not in ends, new))
    text, offsets = _decoded(tokenizer, ids)
    if text[:1].isspace() and not lead:  # decoding may have dropped one space of several
        text, offsets = _decoded(tokenizer, ids, tokenizer.encode("a", add_special_tokens=False))
    notes = check_generated(text, most, finished=ids != new)
    return _Answer(text, ids, offsets, lead, True, notes)


def _end_ids(network: Any, tokenizer: Any) -> list[int]:
    own = network.generation_config.eos_token_id
    ends = [*(own if isinstance(own, list) else [own]), tokenizer.eos_token_id]
    return [index for index in dict.fromkeys(ends) if index is not None]


def _decoded(tokenizer: Any, ids: list[int], after: Sequence[int] = ()) -> tuple[str, list[Span]]:
    """The text of some tokens, and each one's characters. Several may share a character."""
    starts = [[*after, *ids[:count]] for count in range(len(ids) + 1)]
    texts = [tokenizer.decode(start, clean_up_tokenization_spaces=False) for start in starts]
    texts = [text[len(texts[0]) :] for text in texts]
    # A character of which only some bytes have come is decoded as U+FFFD.
    ends = [len(text if texts[-1].startswith(text) else text.rstrip("\ufffd")) for text in texts]
    return texts[-1], [(a, max(b, a + 1)) for a, b in pairwise(ends)]


def _given(network: Any, prompts: Prompts, context: str, text: str, space: str) -> _Answer:
    tokenizer, lead = prompts.tokenizer, []
    for end in tokenizer.convert_ids_to_tokens(_end_ids(network, tokenizer)):
        text = text.removesuffix(end or "")
    if network.config.is_encoder_decoder:
        blanked, lead = prompts.blanked(text), _decoder_lead(network, tokenizer)
        ids, offsets = prompts.encode(text, blanked, target=True, add_special_tokens=False)
    else:
        ids, offsets = _continued(prompts, context, space, text)
    if not ids or not text.strip():
        raise ValueError(f"The answer {text!r} is empty to the tokenizer. Give at least one word.")
    offsets = offsets or _aligned(text, tokenizer.convert_ids_to_tokens(ids))
    unknown = [
        text[a:b] for i, (a, b) in zip(ids, offsets, strict=True) if i == tokenizer.unk_token_id
    ]
    note = (
        f"The model's vocabulary lacks {checks.listing(unknown)} in the answer, so its unknown "
        "token is scored there."
    )
    return _Answer(text, ids, offsets, lead, False, (note,) if unknown else ())


def _aligned(text: str, tokens: Sequence[str]) -> list[Span]:
    """Find each token's characters in a text, for a tokenizer that gives no offsets."""
    pieces = list(map(legible, tokens))
    spelled = "".join(pieces)
    reached = np.zeros(len(spelled) + 1, dtype=int)  # in the text, after so many of their letters
    for there, here, size in SequenceMatcher(None, spelled, text, False).get_matching_blocks():
        reached[there + 1 : there + size + 1] = range(here + 1, here + size + 1)
    ends = np.maximum.accumulate(reached)[[0, *accumulate(map(len, pieces))]].tolist()
    return [(start, max(stop, start + 1)) for start, stop in pairwise(ends)]


def _decoder_lead(network: Any, tokenizer: Any) -> list[int]:
    """The decoder's start token, and those that the tokenizer puts before a target's words."""
    labels = tokenizer(text_target="a", return_special_tokens_mask=True)
    before = labels["input_ids"][: labels["special_tokens_mask"].index(0)]
    if hasattr(network, "prepare_decoder_input_ids_from_labels"):
        shifted = network.prepare_decoder_input_ids_from_labels(torch.tensor([labels["input_ids"]]))
        return [int(shifted[0, 0]), *before]
    return [network.generation_config.decoder_start_token_id, *before]


def _continued(
    prompts: Prompts, context: str, space: str, text: str
) -> tuple[list[int], list[Span] | None]:
    """An answer's tokens as they follow the prompt and a `space`, with their offsets in `text`."""
    before, spaced = prompts.ids(context)[0], space + text
    ids, offsets = prompts.ids(context, spaced)
    skipped, start = len(before), len(prompts.text(context) + space)
    if ids[:skipped] != before:  # the prompt's last token would join the answer's first
        ids, offsets = prompts.encode(spaced, prompts.blanked(spaced), add_special_tokens=False)
        skipped, start = 0, len(space)
    return ids[skipped:], offsets and [(max(a - start, 0), b - start) for a, b in offsets[skipped:]]

"""A text's tokens from any kind of tokenizer, and the variable that owns each."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.lattice import Array
from harsanyi._inputs.maskers import ALWAYS_PRESENT
from harsanyi._inputs.models import is_instance
from harsanyi._inputs.text.spans import Span, trimmed, words

ROLES = ("mask", "pad", "unknown")  # of the tokens that can stand for a masked word, best first
_SPELLINGS = {
    role: (f"[{short.upper()}]", f"<{short}>", f"<{short.upper()}>")
    for role, short in zip(ROLES, ("mask", "pad", "unk"), strict=True)
}
_NOWHERE = (0, 0)


@dataclass(frozen=True, eq=False)
class Tokens:
    ids: list[int]
    offsets: list[Span]  # each token's characters; empty for those that the tokenizer adds
    lookup: Callable[[str], int | None]  # the id of a token, if there is one
    roles: Mapping[str, str] = field(default_factory=dict)  # the token for each of ROLES
    specials: tuple[Span, ...] = ()  # special tokens that are written out in the text
    extras: Mapping[str, list[int]] = field(default_factory=dict)  # such as the attention mask


def is_pretrained(tokenizer: object) -> bool:
    return is_instance(tokenizer, "transformers.tokenization_utils_base", "PreTrainedTokenizerBase")


def roles_of(tokenizer: Any) -> dict[str, str]:
    tokens = (tokenizer.mask_token, tokenizer.pad_token, tokenizer.unk_token)
    return {role: token for role, token in zip(ROLES, tokens, strict=True) if token}


def tokenize(tokenizer: Any, text: str, limit: int | None) -> Tokens:
    """`limit` is the most tokens that the model takes, if that is known."""
    if is_pretrained(tokenizer):
        return _from_pretrained(tokenizer, text, limit)
    if is_instance(tokenizer, "tokenizers", "Tokenizer"):
        tokens = _from_backend(tokenizer, text)
    elif isinstance(tokenizer, Mapping):
        tokens = _from_vocabulary(tokenizer, text)
    elif callable(tokenizer):
        ids = _ids(tokenizer, text)
        _check_length(len(ids), limit)
        tokens = Tokens(ids, _traced(tokenizer, text, ids), lambda token: None)
    else:
        raise TypeError(
            "A torch model needs tokenizer=: a Hugging Face tokenizer, a dict from words to ids, "
            f"or a function from a text to ids. It is {type(tokenizer).__name__}."
        )
    _check_length(len(tokens.ids), limit)
    return tokens


def _check_length(count: int, limit: int | None) -> None:
    if limit is not None and count > limit:
        raise ValueError(
            f"The text has {count:,} tokens, and the model takes at most {limit:,}. Shorten it; "
            "nothing is cut off for you."
        )


def _from_pretrained(tokenizer: Any, text: str, limit: int | None) -> Tokens:
    encoded = dict(tokenizer(text, return_offsets_mapping=tokenizer.is_fast, verbose=False))
    ids = encoded.pop("input_ids")
    _check_length(len(ids), min(tokenizer.model_max_length, limit or len(ids)))
    offsets = encoded.pop("offset_mapping", None) or _traced(tokenizer.encode, text, ids)

    def lookup(token: str) -> int | None:
        index: int | None = tokenizer.convert_tokens_to_ids(token)
        return None if index == tokenizer.unk_token_id and token != tokenizer.unk_token else index

    added = tokenizer.added_tokens_decoder.values()
    specials = {*tokenizer.all_special_tokens, *(token.content for token in added if token.special)}
    written = _written(text, offsets, specials)
    return Tokens(ids, offsets, lookup, roles_of(tokenizer), written, encoded)


def _from_backend(tokenizer: Any, text: str) -> Tokens:
    encoded = tokenizer.encode(text)
    if encoded.overflowing:
        raise ValueError(
            f"The tokenizer cuts the text off at {len(encoded.ids):,} tokens. Shorten the text, "
            "or call tokenizer.no_truncation()."
        )
    added = tokenizer.get_added_tokens_decoder().values()
    written = _written(text, encoded.offsets, {token.content for token in added if token.special})
    lookup = tokenizer.token_to_id
    return Tokens(encoded.ids, encoded.offsets, lookup, _usual_roles(lookup), written)


def _from_vocabulary(vocabulary: Mapping[str, int], text: str) -> Tokens:
    """The text is split at white space, and each piece is looked up as it is."""
    roles, pieces = _usual_roles(vocabulary.get), list(re.finditer(r"\S+", text))
    unknown = [piece[0] for piece in pieces if piece[0] not in vocabulary]
    if unknown and "unknown" not in roles:
        raise ValueError(
            f"The vocabulary lacks {checks.listing(unknown)}, and has no '<unk>' to stand in. Add "
            "one, or pass a function from a text to ids."
        )
    ids = [int(vocabulary[p[0] if p[0] in vocabulary else roles["unknown"]]) for p in pieces]
    offsets = [piece.span() for piece in pieces]
    return Tokens(ids, offsets, vocabulary.get, roles, _written(text, offsets, set(roles.values())))


def _usual_roles(lookup: Callable[[str], int | None]) -> dict[str, str]:
    return {role: s for role in ROLES for s in _SPELLINGS[role] if lookup(s) is not None}


def _written(text: str, offsets: list[Span], specials: set[str]) -> tuple[Span, ...]:
    return tuple(span for span in offsets if text[slice(*span)].strip() in specials)


def _ids(encode: Callable[[str], Any], text: str) -> list[int]:
    ids = checks.as_array(encode(text))
    if ids.size and (ids.dtype.kind not in "iu" or ids.size != ids.shape[-1]):
        raise TypeError(
            f"The tokenizer must return one list of ids, but returned {ids.dtype} of shape "
            f"{ids.shape}."
        )
    return list(ids.ravel().tolist())


def _traced(encode: Callable[[str], Any], text: str, ids: list[int]) -> list[Span]:
    """Offsets for a tokenizer that gives none: a token ends where a prefix first yields it."""
    added = set(_ids(encode, ""))
    positions = [j for j, index in enumerate(ids) if index not in added]
    offsets, done, start = [_NOWHERE] * len(ids), 0, 0
    for stop in sorted({len(text), *(end for span in words(text) for end in span)}):
        if not text[start:stop].strip():
            continue
        # Spaces before a word are left out, since many tokenizers join them to that word.
        prefix = text[:stop].rstrip() if stop < len(text) else text
        seen = [index for index in _ids(encode, prefix) if index not in added]
        while done < min(len(seen), len(positions)) and seen[done] == ids[positions[done]]:
            offsets[positions[done]] = (start, stop)
            done += 1
        start = stop if done == len(seen) else start
    return offsets


def assign(tokens: Tokens, text: str, spans: list[Span]) -> tuple[Array, list[Span], list[Span]]:
    """Each token's variable, the variables' spans, and the spans that have no token.

    A span grows to hold its tokens whole, and spans that share a token become one variable.
    """
    starts, stops = np.array(spans).T
    left, right = np.array(tokens.offsets, dtype=int).reshape(-1, 2).T
    first, after = stops.searchsorted(left, "right"), starts.searchsorted(right)
    owner, covered = np.full(len(left), ALWAYS_PRESENT), np.zeros(len(spans), dtype=bool)
    merged: list[Span] = []
    for j in np.flatnonzero((first < after) & (left < right)):
        pieces = [*trimmed(text, [tokens.offsets[j]]), *spans[first[j] : after[j]]]
        if merged and min(pieces)[0] < merged[-1][1]:
            pieces.append(merged.pop())
        start, stop = min(pieces)[0], max(stop for _, stop in pieces)
        merged.append((start, stop))
        owner[j], covered[first[j] : after[j]] = len(merged) - 1, True
    return owner, merged, [spans[i] for i in np.flatnonzero(~covered)]

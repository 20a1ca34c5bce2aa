"""A text's tokens from any kind of tokenizer, and the variable that owns each."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.lattice import Array
from harsanyi._masking.maskers import ALWAYS_PRESENT
from harsanyi._masking.text.spans import Span, joined, trimmed, words
from harsanyi._models.models import is_instance

ROLES = ("mask", "pad", "unknown")  # of the tokens that can stand for a masked word, best first
_SPELLINGS = {
    role: (f"[{short.upper()}]", f"<{short}>", f"<{short.upper()}>")
    for role, short in zip(ROLES, ("mask", "pad", "unk"), strict=True)
}
_NOWHERE = (0, 0)


@dataclass(frozen=True, eq=False)
class Encoding:
    ids: list[int]
    extras: Mapping[str, list[int]] = field(default_factory=dict)  # such as the attention mask
    offsets: list[Span] | None = None  # where the tokenizer gives them


@dataclass(frozen=True, eq=False)
class Tokens:
    ids: list[int]
    extras: Mapping[str, list[int]]
    offsets: list[Span]  # each token's characters; empty for those that the tokenizer adds
    lookup: Callable[[str], int | None]  # the id of a token, if there is one
    roles: Mapping[str, str]  # the token for each of ROLES
    specials: tuple[Span, ...]  # special tokens that are written out in the text


def is_pretrained(tokenizer: object) -> bool:
    return is_instance(tokenizer, "transformers.tokenization_utils_base", "PreTrainedTokenizerBase")


def _is_backend(tokenizer: object) -> bool:
    wrapped = is_instance(tokenizer, "tokenizers.implementations", "BaseTokenizer")
    return wrapped or is_instance(tokenizer, "tokenizers", "Tokenizer")


def roles_of(tokenizer: Any) -> dict[str, str]:
    tokens = (tokenizer.mask_token, tokenizer.pad_token, tokenizer.unk_token)
    return {role: token for role, token in zip(ROLES, tokens, strict=True) if token}


def special_tokens(tokenizer: Any) -> set[str]:
    """Collect the texts that a Hugging Face tokenizer reads as special tokens."""
    if is_pretrained(tokenizer):
        named, added = tokenizer.all_special_tokens, tokenizer.added_tokens_decoder
    elif _is_backend(tokenizer):
        named, added = [], tokenizer.get_added_tokens_decoder()
    else:
        return set()
    return {*named, *(token.content for token in added.values() if token.special)}


def encode(tokenizer: Any, parts: Sequence[str]) -> Encoding:
    """Tokenise one text or a pair as its model gets it. Offsets count in the `joined` parts."""
    if is_pretrained(tokenizer):
        return _from_pretrained(tokenizer, parts)
    if _is_backend(tokenizer):
        return _from_backend(tokenizer, parts)
    if not isinstance(tokenizer, Mapping) and not callable(tokenizer):
        raise TypeError(
            "A torch model needs tokenizer=: a Hugging Face tokenizer, a dict from words to ids, "
            f"or a function from a text to ids. It is {type(tokenizer).__name__}."
        )
    if len(parts) > 1:
        raise TypeError(
            "A pair of texts needs a Hugging Face tokenizer, which knows how to join them, but the "
            f"tokenizer is a {type(tokenizer).__name__}. Join them yourself, and name the "
            "separator in fixed=."
        )
    if isinstance(tokenizer, Mapping):
        return _from_vocabulary(tokenizer, parts[0])
    return Encoding(_ids(tokenizer, parts[0]))


def tokenize(tokenizer: Any, parts: Sequence[str], limit: int | None) -> Tokens:
    """Tokenise a text and place each token in it. The model takes at most `limit` tokens."""
    text, encoded = joined(parts), encode(tokenizer, parts)
    if limit is not None and len(encoded.ids) > limit:
        raise ValueError(
            f"The text has {len(encoded.ids):,} tokens, and the model takes at most {limit:,}. "
            "Shorten it; nothing is cut off for you."
        )

    def prefix_ids(prefix: str) -> list[int]:
        cut = len(parts[0])
        return encode(tokenizer, (prefix[:cut], prefix[cut + 1 :])[: len(parts)]).ids

    offsets = encoded.offsets or _traced(prefix_ids, text, encoded.ids)
    lookup = _lookup(tokenizer)
    roles = roles_of(tokenizer) if is_pretrained(tokenizer) else _usual_roles(lookup)
    specials = special_tokens(tokenizer) or set(roles.values())
    written = tuple(span for span in offsets if text[slice(*span)].strip() in specials)
    return Tokens(encoded.ids, encoded.extras, offsets, lookup, roles, written)


def _from_pretrained(tokenizer: Any, parts: Sequence[str]) -> Encoding:
    # As a batch of one, since an empty second text would otherwise lose its separator.
    batches = ([part] for part in parts)
    encoded = tokenizer(*batches, return_offsets_mapping=tokenizer.is_fast, verbose=False)
    extras = {name: rows[0] for name, rows in encoded.items()}
    ids, offsets = extras.pop("input_ids"), extras.pop("offset_mapping", None)
    return Encoding(ids, extras, offsets and _placed(offsets, encoded.sequence_ids(), parts))


def _from_backend(tokenizer: Any, parts: Sequence[str]) -> Encoding:
    encoded = tokenizer.encode(*parts)
    if encoded.overflowing:
        raise ValueError(
            f"The tokenizer cuts the text off at {len(encoded.ids):,} tokens. Shorten the text, "
            "or call tokenizer.no_truncation()."
        )
    extras = {"attention_mask": encoded.attention_mask}
    if len(parts) > 1:  # it has them for every model, and GPT-2 would embed a lone text's zeros
        extras["token_type_ids"] = encoded.type_ids
    return Encoding(encoded.ids, extras, _placed(encoded.offsets, encoded.sequence_ids, parts))


def _placed(offsets: list[Span], sequences: list[int | None], parts: Sequence[str]) -> list[Span]:
    """Offsets in the joined parts, from offsets in each."""
    shifts = [len(parts[0]) + 1 if sequence else 0 for sequence in sequences]
    return [(a + shift, b + shift) for (a, b), shift in zip(offsets, shifts, strict=True)]


def _from_vocabulary(vocabulary: Mapping[str, int], text: str) -> Encoding:
    """The text is split at white space, and each piece is looked up as it is."""
    roles, pieces = _usual_roles(vocabulary.get), list(re.finditer(r"\S+", text))
    unknown = [piece[0] for piece in pieces if piece[0] not in vocabulary]
    if unknown and "unknown" not in roles:
        raise ValueError(
            f"The vocabulary lacks {checks.listing(unknown)}, and has no '<unk>' to stand in. Add "
            "one, or pass a function from a text to ids."
        )
    ids = [int(vocabulary[p[0] if p[0] in vocabulary else roles["unknown"]]) for p in pieces]
    return Encoding(ids, offsets=[piece.span() for piece in pieces])


def _lookup(tokenizer: Any) -> Callable[[str], int | None]:
    def known(token: str) -> int | None:
        index: int | None = tokenizer.convert_tokens_to_ids(token)
        return None if index == tokenizer.unk_token_id and token != tokenizer.unk_token else index

    if is_pretrained(tokenizer):
        return known
    if _is_backend(tokenizer):
        return lambda token: tokenizer.token_to_id(token)
    return tokenizer.get if isinstance(tokenizer, Mapping) else lambda token: None


def _usual_roles(lookup: Callable[[str], int | None]) -> dict[str, str]:
    return {role: s for role in ROLES for s in _SPELLINGS[role] if lookup(s) is not None}


def _ids(tokenizer: Callable[[str], Any], text: str) -> list[int]:
    ids = checks.as_array(tokenizer(text))
    if ids.size and (ids.dtype.kind not in "iu" or ids.size != ids.shape[-1]):
        raise TypeError(
            f"The tokenizer must return one list of ids, but returned {ids.dtype} of shape "
            f"{ids.shape}."
        )
    return list(ids.ravel().tolist())


def _traced(to_ids: Callable[[str], list[int]], text: str, ids: list[int]) -> list[Span]:
    """Offsets for a tokenizer that gives none: a token ends where a prefix first yields it."""
    added = set(to_ids(""))
    positions = [j for j, index in enumerate(ids) if index not in added]
    offsets, done, start = [_NOWHERE] * len(ids), 0, 0
    for stop in sorted({len(text), *(end for span in words(text) for end in span)}):
        if not text[start:stop].strip():
            continue
        # Spaces before a word are left out, since many tokenizers join them to that word.
        prefix = text[:stop].rstrip() if stop < len(text) else text
        seen = [index for index in to_ids(prefix) if index not in added]
        while done < min(len(seen), len(positions)) and seen[done] == ids[positions[done]]:
            offsets[positions[done]] = (start, stop)
            done += 1
        start = stop if done == len(seen) else start
    return offsets


def assign(tokens: Tokens, text: str, spans: list[Span]) -> tuple[Array, list[Span], list[Span]]:
    """Find each token's variable, the variables' spans, and the spans that have no token.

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

"""Masked texts as strings, for models that do their own tokenising."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from harsanyi._core.lattice import Masks
from harsanyi._inputs.maskers import Masker
from harsanyi._inputs.text.spans import Span, words
from harsanyi._inputs.text.tokens import ROLES, is_pretrained, roles_of

_UNKNOWN = "[UNK]"


@dataclass(frozen=True, eq=False)
class StringMasker(Masker):
    pieces: tuple[tuple[str, str], ...]  # each variable with the text before it: masked, present
    tail: str

    def __call__(self, masks: Masks) -> list[str]:
        rows = masks.tolist()
        return ["".join(map(tuple.__getitem__, self.pieces, row)) + self.tail for row in rows]

    def masked_input(self) -> str:
        return self(np.zeros((1, len(self.pieces)), dtype=bool))[0]


def string_masker(text: str, spans: list[Span], filler: str) -> StringMasker:
    """A masked variable becomes one `filler` for each of its words."""
    pieces, end = [], 0
    for start, stop in spans:
        masked = " ".join([filler] * max(len(words(text[start:stop])), 1)) if filler else ""
        pieces.append((text[end:start] + masked, text[end:stop]))
        end = stop
    return StringMasker(tuple(pieces), text[end:])


def filler_for(baseline: Any, tokenizer: Any) -> tuple[str, str]:
    """What a masked word becomes, and that in words."""
    if tokenizer is not None and not is_pretrained(tokenizer):
        raise TypeError(
            "A function gets strings, so its tokenizer can only be a Hugging Face one, which "
            "names the mask token. To work on token ids, pass a torch module."
        )
    if baseline is not None and (not isinstance(baseline, str) or baseline == "embedding"):
        raise TypeError(
            'A function gets strings, so baseline must be the text for a masked word, or "" to '
            "remove it. Token ids and embeddings need a torch module."
        )
    roles = {"unknown": _UNKNOWN} if tokenizer is None else roles_of(tokenizer)
    role = next(iter(roles), "mask") if baseline is None else baseline
    if role in roles:
        return roles[role], f"the {role} token {roles[role]!r}"
    if role in ROLES:
        raise ValueError(
            f"The function's {role} token is not known. Pass its text, as in baseline='[MASK]', or "
            "a tokenizer that has one."
        )
    return role, f"the text {role!r}" if role else "nothing (the words are removed)"

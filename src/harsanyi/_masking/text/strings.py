"""Masked texts as strings, for models that do their own tokenising."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from harsanyi._core.lattice import Masks
from harsanyi._masking.maskers import Masker
from harsanyi._masking.text.spans import Span, words
from harsanyi._masking.text.tokens import ROLES, is_pretrained, roles_of

_UNKNOWN = "[UNK]"
DELETED = "nothing (the words are removed)"


@dataclass(frozen=True, eq=False)
class StringMasker(Masker):
    words: tuple[str, ...]  # each variable's text
    gaps: tuple[str, ...]  # the text before each, and after the last
    fillers: tuple[str, ...] | None  # what each becomes; None deletes it with the space before it

    def __call__(self, masks: Masks) -> list[str]:
        build = self._closed if self.fillers is None else self._filled
        return [build(row) for row in masks.tolist()]

    def masked_input(self) -> str:
        return self(np.zeros((1, len(self.words)), dtype=bool))[0]

    @cached_property
    def _pieces(self) -> list[tuple[str, str]]:
        """Each variable with the text before it: masked, and present."""
        triples = zip(self.gaps, self.fillers or (), self.words, strict=False)
        return [(gap + filler, gap + word) for gap, filler, word in triples]

    def _filled(self, row: list[bool]) -> str:
        return "".join(map(tuple.__getitem__, self._pieces, row)) + self.gaps[-1]

    def _closed(self, row: list[bool]) -> str:
        text = self.gaps[0]
        for word, gap, present in zip(self.words, self.gaps[1:], row, strict=True):
            if present:
                text += word + gap
            elif not text or text.endswith("\n"):
                text += gap.lstrip(" ")
            else:
                text = text.rstrip(" ") + gap
        return text


@dataclass(frozen=True, eq=False)
class PairMasker(Masker):
    first: StringMasker
    second: StringMasker

    def __call__(self, masks: Masks) -> list[tuple[str, str]]:
        cut = len(self.first.words)
        return list(zip(self.first(masks[:, :cut]), self.second(masks[:, cut:]), strict=True))

    def masked_input(self) -> tuple[str, str]:
        return self.first.masked_input(), self.second.masked_input()


def string_masker(parts: Sequence[str], spans: Sequence[Span], filler: str | None) -> Masker:
    """A masked variable becomes one `filler` for each of its words. None closes its gap."""
    if len(parts) == 1:
        return _one_text(parts[0], spans, filler)
    shift = len(parts[0]) + 1
    first = [span for span in spans if span[0] < shift]
    second = [(start - shift, stop - shift) for start, stop in spans if start >= shift]
    return PairMasker(_one_text(parts[0], first, filler), _one_text(parts[1], second, filler))


def _one_text(text: str, spans: Sequence[Span], filler: str | None) -> StringMasker:
    ends = [0, *(end for span in spans for end in span), len(text)]
    pieces = tuple(text[start:stop] for start, stop in pairwise(ends))
    variables, gaps = pieces[1::2], pieces[::2]
    if filler is None:
        return StringMasker(variables, gaps, None)
    counts = (max(len(words(variable)), 1) if filler else 0 for variable in variables)
    return StringMasker(variables, gaps, tuple(" ".join([filler] * count) for count in counts))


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
    return role, f"the text {role!r}" if role else DELETED

"""What a user asks of `text`, and the strings that masks make of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.lattice import Masks
from harsanyi._core.subject import Subject
from harsanyi._masking.maskers import Masker
from harsanyi._masking.text import spans
from harsanyi._masking.text.spans import Span
from harsanyi._masking.text.tokens import special_tokens

DELETED = "nothing (the words are removed)"


@dataclass(frozen=True, eq=False)
class TextRequest:
    """The arguments of `text` that say what is masked, and how."""

    parts: tuple[str, ...]  # one text, or a pair
    tokenizer: Any
    target: Any
    variables: Any
    fixed: Any
    baseline: Any

    @property
    def text(self) -> str:
        return spans.joined(self.parts)

    @property
    def embeds(self) -> bool:
        """Whether masking swaps embeddings, not ids."""
        if isinstance(self.baseline, str):
            return self.baseline == "embedding"
        return self.baseline is not None and not isinstance(self.baseline, Integral)

    def choose(self, kept: Iterable[Span] = ()) -> list[Span]:
        """Find the variables' characters, leaving out those `kept`."""
        chosen = spans.choose(self.text, self.variables, self.fixed, kept)
        for start, stop in chosen:
            if start < len(self.parts[0]) < stop:
                raise ValueError(
                    f"The variable {self.text[start:stop]!r} runs from the first text into the "
                    "second. Give one variable for each."
                )
        return chosen

    def subject(self, chosen: Sequence[Span], baseline: str) -> Subject:
        """Describe the game, with a warning if the text spells a special token."""
        subject = Subject("text", baseline=baseline, text=self.text, spans=tuple(chosen))
        typed = sorted(token for token in special_tokens(self.tokenizer) if token in self.text)
        if not typed:
            return subject
        return subject.noted(
            f"The text has the special token {checks.listing(typed)} typed into it, and the "
            "tokenizer reads it as that token. If it is meant to separate two texts, pass them as "
            "a pair, as in hs.text(model, (first, second)): the output can be far from this one."
        )


@dataclass(frozen=True, eq=False)
class StringMasker(Masker):
    """Puts each variable's filler where it is masked."""

    words: tuple[str, ...]  # each variable's text
    gaps: tuple[str, ...]  # the text before each, and after the last
    fillers: tuple[str, ...] | None  # what each becomes; None deletes it with the space before it
    strips: bool = False  # whether a word that comes to stand first loses its space too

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
            elif self.strips and (not text or text.endswith("\n")):
                text += gap.lstrip(" ")
            else:
                text = text.rstrip(" ") + gap
        return text


@dataclass(frozen=True, eq=False)
class PairMasker(Masker):
    """Masks two texts, whose variables follow each other."""

    first: StringMasker
    second: StringMasker

    def __call__(self, masks: Masks) -> list[tuple[str, str]]:
        cut = len(self.first.words)
        return list(zip(self.first(masks[:, :cut]), self.second(masks[:, cut:]), strict=True))

    def masked_input(self) -> tuple[str, str]:
        return self.first.masked_input(), self.second.masked_input()


def string_masker(
    parts: Sequence[str], chosen: Sequence[Span], filler: str | None, *, strips: bool = False
) -> Masker:
    """Make the masker that writes one `filler` for each masked word. None closes its gap."""

    def of_part(text: str, own: Sequence[Span]) -> StringMasker:
        ends = [0, *(end for span in own for end in span), len(text)]
        pieces = tuple(text[start:stop] for start, stop in pairwise(ends))
        variables, gaps = pieces[1::2], pieces[::2]
        if filler is None:
            return StringMasker(variables, gaps, None, strips)
        counts = (max(len(spans.words(variable)), 1) if filler else 0 for variable in variables)
        return StringMasker(variables, gaps, tuple(" ".join([filler] * count) for count in counts))

    if len(parts) == 1:
        return of_part(parts[0], chosen)
    shift = len(parts[0]) + 1
    first = [span for span in chosen if span[0] < shift]
    second = [(start - shift, stop - shift) for start, stop in chosen if start >= shift]
    return PairMasker(of_part(parts[0], first), of_part(parts[1], second))

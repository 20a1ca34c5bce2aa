"""What a user asks of `text`, checked, and what to tell them of it."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from harsanyi._core import checks
from harsanyi._masking.text import spans
from harsanyi._masking.text.spans import Span
from harsanyi._masking.text.tokens import special_tokens


@dataclass(frozen=True, eq=False)
class Request:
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

    @property
    def deletes(self) -> bool:
        return isinstance(self.baseline, str) and not self.baseline

    def choose(self, kept: Iterable[Span] = ()) -> list[Span]:
        """The variables' characters, which leave out those `kept`."""
        chosen = spans.choose(self.text, self.variables, self.fixed, kept)
        for start, stop in chosen:
            if start < len(self.parts[0]) < stop:
                raise ValueError(
                    f"The variable {self.text[start:stop]!r} runs from the first text into the "
                    "second. Give one variable for each."
                )
        return chosen

    def notes(self) -> list[str]:
        """A typed separator looks like a pair's, but the model then gets other type ids."""
        typed = sorted(token for token in special_tokens(self.tokenizer) if token in self.text)
        if not typed:
            return []
        return [
            f"The text has the special token {checks.listing(typed)} typed into it, and the "
            "tokenizer reads it as that token. If it is meant to separate two texts, pass them as "
            "a pair, as in hs.text(model, (first, second)): the output can be far from this one."
        ]


def parts_of(text: object) -> tuple[str, ...]:
    if isinstance(text, str):
        return (checked_text("The text", text),)
    if not isinstance(text, tuple) or len(text) != 2:
        raise TypeError(
            f"text must be one string or a tuple of two, but is a {type(text).__name__}. For "
            "several texts, use explain_many."
        )
    return checked_text("The first text", text[0]), checked_text("The second text", text[1])


def checked_text(what: str, text: object, *, empty: bool = False) -> str:
    """`text`, if it is a string that a tokenizer can read."""
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a string, but is a {type(text).__name__}.")
    if not text.strip() and not empty:
        raise ValueError(f"{what} is empty. Give at least one word.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ValueError(
            f"{what} is not valid Unicode at character {error.start}. Read it with the encoding "
            "that it was written in."
        ) from None
    return str(text)

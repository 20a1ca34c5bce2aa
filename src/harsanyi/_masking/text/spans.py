"""A text's words and sentences, and which of its characters form each variable."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import regex

from harsanyi._core.checks import one_of
from harsanyi._core.feedback import notify
from harsanyi._core.lattice import Masks

Span = tuple[int, int]

_WORD = regex.compile(
    r"""(?V1x)
      (?=[\p{Han}\p{So}\p{Extended_Pictographic}]) \X       # one Chinese character or one emoji
    | \p{Hiragana} [\p{Hiragana}\p{M}ー]*
    | \p{Katakana} [\p{Katakana}\p{M}ー]*
    | (?P<letter> [[\p{L}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}]] )
      (?: (?&letter) | [\p{M}\u200c\u200d\u00ad]
        | ['’_\-] (?=(?&letter))                            # don't, well-made
        | (?<=\d) [.,:] (?=\d)                              # 3.5, 1,000
      )*+
    """
)
_SENTENCE_END = regex.compile(
    r"""(?x)
      [。！？｡]++ [”」』）*]*+
    | (?<![\p{Sentence_Terminal}…]) [\p{Sentence_Terminal}…]++ ["'“”’»«)\]*]*+ (?=\s)
    | \n
    """
)
# An initial, a title or a list's number, after which a full stop ends no sentence.
_ABBREVIATION = regex.compile(
    r"(?:\b(?:[A-Z]|Mrs?|Ms|Dr|Prof|St|Mt|Fig|approx|cf|vs|e\.g|i\.e)|^\d+)\.$"
)
_CONTENT = regex.compile(r"\S(?:.*\S)?", regex.DOTALL)


def checked_text(what: str, text: object, *, empty: bool = False) -> str:
    """Return `text` if it is a string that a tokenizer can read."""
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


def joined(parts: Iterable[str]) -> str:
    """Join a pair into the text in which spans are counted. No word or sentence is in both."""
    return "\n".join(parts)


def words(text: str) -> list[Span]:
    return [match.span() for match in _WORD.finditer(text)]


def sentences(text: str) -> list[Span]:
    """Split a text at line breaks, and at the marks that end a sentence before a space."""
    ends = [0, *(match.end() for match in _SENTENCE_END.finditer(text)), len(text)]
    found: list[Span] = []
    for start, stop in trimmed(text, pairwise(ends)):
        last = found[-1] if found else (0, 0)
        goes_on = _ABBREVIATION.search(text[slice(*last)]) and "\n" not in text[last[1] : start]
        found.append((found.pop()[0] if goes_on else start, stop))
    return found


def choose(text: str, variables: Any, fixed: Any, kept: Iterable[Span] = ()) -> list[Span]:
    """Find the spans that `variables` asks for, in order, less what is `fixed` or `kept`."""
    if isinstance(variables, str):
        one_of("variables, unless it is a list,", variables, ("words", "sentences"))
        spans = words(text) if variables == "words" else sentences(text)
    else:
        spans = _given(text, variables)
    free = np.ones(len(text), dtype=bool)
    for start, stop in (*_fixed(text, fixed), *kept):
        free[start:stop] = False
    spans = trimmed(text, (part for span in spans for part in _free_parts(span, free)))
    if not spans:
        raise ValueError(
            f"The text {text[:40]!r} has no word that is free to be masked. Punctuation and fixed "
            "parts are not variables, unless variables= lists the punctuation."
        )
    return spans


def names(text: str, spans: Iterable[Span]) -> list[str]:
    """Name each span by its text. Repeats are numbered, as in "the#1" and "the#2"."""
    plain = [" ".join(text[start:stop].split()) for start, stop in spans]
    totals, seen, unique = Counter(plain), Counter[str](), []
    for word in plain:
        name = word
        while totals[word] > 1 and name in totals:
            seen[word] += 1
            name = f"{word}#{seen[word]}"
        unique.append(name)
    return unique


def trimmed(text: str, spans: Iterable[Span]) -> list[Span]:
    return [match.span() for span in spans if (match := _CONTENT.search(text, *span))]


def locate(option: str, text: str, part: Any) -> Span:
    """Find the characters of a (start, stop) pair, or of a phrase's first use as words."""
    if not isinstance(part, str):
        return _span(option, part, len(text))
    within = _within_words(text)
    matches = regex.finditer(regex.escape(part), text) if part else ()
    found: list[Span] = [match.span() for match in matches]
    found = [(a, b) for a, b in found if not (within[a] or within[b])] or found
    if not found:
        raise ValueError(
            f"{option} is {part!r}, which is not in {text!r}. Copy it exactly, or give its (start, "
            "stop) characters."
        )
    if len(found) > 1:
        notify(f"{part!r} occurs {len(found)} times, and {option} is the first, {found[0]}.")
    return found[0]


def _free_parts(span: Span, free: Masks) -> list[Span]:
    inside = free[span[0] : span[1]]
    if inside.all():
        return [span]
    edges = span[0] + np.flatnonzero(np.diff(inside, prepend=False, append=False))
    return [(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]


def _given(text: str, variables: Any) -> list[Span]:
    """A phrase stands for its first occurrence after the item before it."""
    within, spans = _within_words(text), [(0, 0)]
    for item in _items("variables", variables):
        if isinstance(item, str):
            found = _occurrences("variables", text, item, within)
            unused = [span for span in found if span not in spans] or found
            spans.append(next((span for span in unused if span[0] >= spans[-1][1]), unused[0]))
        else:
            spans.append(_span("variables", item, len(text)))
    spans = sorted(spans[1:])
    for one, other in pairwise(spans):
        if other[0] < one[1]:
            raise ValueError(
                f"The variables {text[slice(*one)]!r} and {text[slice(*other)]!r} overlap. Each "
                "character can belong to one variable at most."
            )
    return spans


def _fixed(text: str, fixed: Any) -> list[Span]:
    """A phrase stands for all its occurrences."""
    if fixed is None:
        return []
    within, spans = _within_words(text), []
    for item in [fixed] if isinstance(fixed, str) or is_pair(fixed) else _items("fixed", fixed):
        if isinstance(item, str):
            spans += _occurrences("fixed", text, item, within)
        else:
            spans.append(_span("fixed", item, len(text)))
    return spans


def _items(option: str, value: Any) -> list[Any]:
    if not isinstance(value, Iterable):
        raise TypeError(f"{option} must list phrases or (start, stop) pairs, but is {value!r}.")
    return list(value)


def _within_words(text: str) -> Masks:
    """For each gap between characters, whether it lies inside a word."""
    within = np.zeros(len(text) + 1, dtype=bool)
    for start, stop in words(text):
        within[start + 1 : stop] = True
    return within


def _occurrences(option: str, text: str, phrase: str, within: Masks) -> list[Span]:
    spans = [match.span() for match in regex.finditer(regex.escape(phrase), text)]
    spans = [(start, stop) for start, stop in spans if not (within[start] or within[stop])]
    if not spans or not phrase.strip():
        raise ValueError(
            f"{option} has {phrase!r}, which is not in the text as whole words. Copy it exactly, "
            "or give its (start, stop) characters."
        )
    return spans


def is_pair(item: Any) -> bool:
    sized = isinstance(item, tuple | list | np.ndarray) and len(item) == 2
    return sized and all(isinstance(end, Integral) for end in item)


def _span(option: str, item: Any, length: int) -> Span:
    if not is_pair(item):
        raise TypeError(f"{option} must list phrases or (start, stop) pairs, but has {item!r}.")
    start, stop = map(int, item)
    if not 0 <= start < stop <= length:
        raise ValueError(
            f"{option} has the span {(start, stop)}, but needs 0 <= start < stop <= {length}, "
            "the length of the text."
        )
    return start, stop

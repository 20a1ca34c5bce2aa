"""The labels and remarks of drawn results: pages, plots and graphs."""

import textwrap
import unicodedata

from harsanyi._core import wording
from harsanyi._core.keys import AnyOf, Key
from harsanyi._core.result import Result


def isolated(text: str) -> str:
    """A user's text that keeps its place in a label, even if it is written from right to left."""
    text = wording.printable(text)
    if any(unicodedata.bidirectional(letter) in ("R", "AL", "AN") for letter in text):
        return f"\N{FIRST STRONG ISOLATE}{text}\N{POP DIRECTIONAL ISOLATE}"
    return text


def is_right_to_left(text: str) -> bool:
    """Whether the first letter that has a direction is read from the right."""
    kinds = (unicodedata.bidirectional(letter) for letter in text)
    return next((kind != "L" for kind in kinds if kind in ("L", "R", "AL")), False)


def labels(result: Result, *, baselines: bool = False) -> list[str]:
    """Each variable with its value, as in "age = 52" or, with `baselines`, "age = 52 (vs 38.6)"."""
    return [
        " ".join(before + isolated(text) + after for before, text, after in parts)
        for parts in (_parts(result, variable, baselines) for variable in range(len(result.names)))
    ]


def label_lines(
    result: Result, variable: int, letters: int, longest: int, baselines: bool
) -> list[str]:
    """A variable's label in lines of about `letters`.

    Lines break between the name and the values, and inside one only past `longest` letters.
    """
    lines: list[str] = []
    for before, text, after in _parts(result, variable, baselines):
        pieces = [isolated(piece) for piece in _wrapped(wording.printable(text), longest)]
        pieces[0] = before + pieces[0]
        pieces[-1] += after
        if lines and wording.text_width(lines[-1] + pieces[0]) < letters:
            lines[-1] += " " + pieces.pop(0)
        lines += pieces
    return lines


def _parts(result: Result, variable: int, baselines: bool) -> list[tuple[str, str, str]]:
    """The user's texts in a label, each with what stands before and after it."""
    subject, parts = result.subject, [("", result.names[variable], "")]
    if subject.values:
        parts.append(("= ", wording.value_text(subject.values[variable]), ""))
    if subject.values and subject.baselines and baselines:
        parts.append(("(vs ", wording.value_text(subject.baselines[variable]), ")"))
    return parts


def _wrapped(text: str, letters: int) -> list[str]:
    if wording.text_width(text) <= letters:
        return [text]
    return textwrap.wrap(text, max(1, int(letters * len(text) / wording.text_width(text)))) or [""]


def key_label(key: Key, wrap: float) -> str:
    """A concept by the names of its variables."""
    names = tuple(isolated(str(name)) for name in key)
    return wording.key_label(AnyOf(*names) if isinstance(key, AnyOf) else names, wrap)


def opposed(result: Result, rows: list[int]) -> list[int]:
    """Those of `rows` whose fitted effect and true dividend show opposite signs."""
    dividends, effects = result.evidence.dividends, result.terms.mean
    if dividends is None:
        return []
    signed = wording.signed_format(effects[rows])
    return [
        row
        for row in rows
        if effects[row] * dividends[row] < 0
        and signed(0.0) not in (signed(effects[row]), signed(dividends[row]))
    ]

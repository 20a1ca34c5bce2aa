"""The words, number formats and colours that printed results, plots and pages share."""

import math
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from harsanyi._core.checks import listing
from harsanyi._core.keys import AnyOf, Key, Term
from harsanyi._core.subject import Scalar, Subject

GATES = "An AND (a & b) counts when all its variables are present, an OR (a | b) when any is."
RAISES, LOWERS = "#c4510a", "#0072b2"  # vermilion and blue differ to every kind of colour vision
RAMP = ("#440154", "#414487", "#2a788e", "#22a884", "#7ad151")  # viridis, from low values to high
WIDE = 20  # a result of more variables is wide: uniform masks say little of its nearly full ones
_REORDERING = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")  # Unicode's classes


def colour(effect: float) -> str:
    return RAISES if effect >= 0 else LOWERS


def cell_width(text: str) -> int:
    """Count the cells that a text takes in a monospaced font."""
    return len(text) + sum(unicodedata.east_asian_width(c) in "WF" for c in text)


def text_width(text: str) -> float:
    """Estimate a text's width in a proportional font, in average letters."""
    return cell_width(text) + sum(0.6 * (c in "MWmw@") + 0.3 * c.isupper() for c in text)


def text_pieces(subject: Subject) -> list[tuple[str, int | None]]:
    """Cut the explained text into pieces, each with its variable, or None between variables."""
    text, end = subject.text or "", 0
    pieces: list[tuple[str, int | None]] = []
    for (start, stop), variable in sorted((span, i) for i, span in enumerate(subject.spans)):
        pieces += [(text[end:start], None), (text[start:stop], variable)]
        end = stop
    return [piece for piece in (*pieces, (text[end:], None)) if piece[0]]


def printable(text: str) -> str:
    """Spell out the characters that could steer a terminal, or reorder or break a line."""
    if text.isprintable():
        return text
    return "".join(repr(c)[1:-1] if _steers(c) else c for c in text)


def _steers(character: str) -> bool:
    is_control = unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")
    return is_control or unicodedata.bidirectional(character) in _REORDERING


def and_list(items: Sequence[str], word: str = "and") -> str:
    """Join items as in "a, b and c"."""
    return f" {word} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def value_text(value: Scalar) -> str:
    """Write a cell's value. Four digits have no comma, since they may be a year or a code."""
    if isinstance(value, float):
        return f"{value:,.0f}" if 9999.5 <= abs(value) < 1e12 else f"{value:.4g}"
    return "missing" if value is None else str(value)


def places(values: Iterable[float]) -> int | None:
    """Count the decimals that give the largest value three or more digits; None for exponents."""
    top = max((abs(value) for value in values if math.isfinite(value)), default=0.0) or 1.0
    if not 1e-4 <= top < 1e12:
        return None
    return max(0, (3 if top >= 10 else 2) - math.floor(math.log10(top)))


def signed_format(values: Iterable[float]) -> Callable[[float], str]:
    """Make one format for numbers that stand together."""
    digits = places(values)
    return lambda value: format(value, "+z.2e" if digits is None else f"+z,.{digits}f")


def r2_text(r2: float) -> str:
    """Write R² to three places, where 1.000 is kept for a fit that misses nothing."""
    if math.isnan(r2):
        return "undefined"
    return f"{r2 if r2 > 1 - 1e-9 else min(r2, 0.999):z.3f}"


def variable_labels(
    names: Sequence[str],
    subject: Subject,
    *,
    baselines: bool = False,
    safe: Callable[[str], str] = printable,
) -> list[str]:
    """Label each variable as in "age = 52" or, with `baselines`, "age = 52 (vs 38.6)"."""
    return [
        " ".join(before + safe(text) + after for before, text, after in parts)
        for parts in (_parts(names, subject, variable, baselines) for variable in range(len(names)))
    ]


def concept_label(term: Term, labels: list[str], wrap: float = math.inf) -> str:
    """Label a concept by its variables, or by those that it leaves out where that is far shorter.

    An AND reads "a & b", and an OR "any of: a | b".
    """
    members, absent = term.members, [x for i, x in enumerate(labels) if i not in term.members]
    if len(members) > 5 and not absent:
        form = "any of the {} variables" if term.is_or else "all {} variables together"
        return form.format(len(labels))
    if len(members) > 6 and 3 * len(absent) <= len(members):
        start = "any variable except " if term.is_or else "all together except "
        return _joined(start, absent, ", ", wrap)
    if len(members) > WIDE:
        start = "any of {} variables: " if term.is_or else "{} variables together: "
        shown = [*(labels[i] for i in members[:3]), "…"]
        return _joined(start.format(len(members)), shown, ", ", wrap)
    return _gated([labels[i] for i in members], term.is_or, wrap)


def concept_labels(
    terms: Iterable[Term], plain: list[str], first: list[str], wrap: float = math.inf
) -> list[str]:
    """Label concepts, with a variable's `first` label where it first appears, and then `plain`."""
    labels, texts = first.copy(), []
    for term in terms:
        texts.append(concept_label(term, labels, wrap))
        for variable in term.members:
            if labels[variable] in texts[-1]:
                labels[variable] = plain[variable]
    return texts


def key_label(key: Key) -> str:
    """Label a concept by the names of its variables."""
    return _gated([printable(str(name)) for name in key], isinstance(key, AnyOf), math.inf)


def _gated(labels: list[str], is_or: bool, wrap: float) -> str:
    return _joined("any of: ", labels, " | ", wrap) if is_or else _joined("", labels, " & ", wrap)


def _joined(start: str, parts: list[str], joint: str, wrap: float) -> str:
    """Join parts, with a line break between two wherever a line passes `wrap` letters."""
    lines = [start + parts[0]]
    for part in parts[1:]:
        if len(lines[-1]) + len(part) < wrap:
            lines[-1] += joint + part
        else:
            lines[-1:] = [lines[-1] + joint.rstrip(), part]
    return "\n".join(lines)


def probability(log_odds: float) -> float:
    return 0.5 * (1 + math.tanh(log_odds / 2))


def percent(share: float) -> str:
    return "> 99.9%" if share > 0.999 else "< 0.1%" if share < 0.001 else f"{share:.1%}"


def amount_text(amount: float) -> str:
    """Write a quantity with three or more digits."""
    return f"{amount:,.0f}" if 100 <= abs(amount) < 1e12 else f"{amount:z.3g}"


def change_text(log_factor: float) -> str:
    """Write an effect under a log link as a change in per cent, or as a factor if it is large."""
    factor = math.exp(min(log_factor, 700))
    if factor >= 11:
        return f"×{amount_text(factor)}"
    return f"{factor - 1:+z.{1 if abs(factor - 1) < 0.0995 else 0}%}"


def output_text(subject: Subject, value: float, beside: Iterable[float] = ()) -> str:
    """Write an output, with the probability or the amount that it stands for.

    It has the decimal places that suit the numbers `beside` it.
    """
    number = signed_format([value, *beside])(value).removeprefix("+")
    if subject.is_log_odds:
        return f"{number} (probability {in_own_terms(subject, value)})"
    if subject.is_logarithm and subject.is_difference:
        return f"{number} ({in_own_terms(subject, value)})"
    if subject.is_logarithm:
        return f"{number} ({in_own_terms(subject, value)} {subject.name or 'as a prediction'})"
    return number


def in_own_terms(subject: Subject, value: float) -> str:
    """Write the probability that a log-odds stands for, or the amount that a logarithm does."""
    if subject.is_log_odds:
        return percent(probability(value))
    if subject.is_logarithm and subject.is_difference:
        return change_text(value)
    return amount_text(math.exp(min(value, 700)) if subject.is_logarithm else value)


def base_meaning(subject: Subject) -> str:
    """Say what the output with everything masked is, where background rows stand in."""
    if subject.rows < 2:
        return ""
    if subject.is_log_odds:
        return "the background's mean log-odds, not the class's rate"
    return f"the background's {'geometric ' * subject.is_logarithm}mean"


def importance(subject: Subject) -> str:
    """Say what the number beside a source means."""
    if subject.is_difference:
        return (
            "A source's importance is its Shapley value in the new model less that in the old, in "
            "log-odds. It is positive where the source does more for the answer than it did."
        )
    return (
        "A source's importance is its Shapley value: its share of all that the sources do for the "
        "answer, in log-odds. Evidence has a positive one, and a distractor a negative one."
    )


def null_lines(names: Sequence[str], subject: Subject) -> list[str]:
    """Say why the null variables have no effect."""
    lines, unchanged = [], subject.unchanged
    if unread := [names[variable] for variable in subject.null if variable not in unchanged]:
        lines.append(f"The model does not read {listing(unread)}.")
    if unchanged:
        other = "every background row that was used" if subject.rows else "the baseline"
        lines.append(
            f"The input equals {other} in {listing(names[j] for j in unchanged)}, so masking "
            "changes nothing there. That alone makes the effect 0: the model may still depend on "
            f"{'it' if len(unchanged) == 1 else 'them'}."
        )
    return lines


def isolated(text: str) -> str:
    """Mark a user's text so that it keeps its place in a label, even if it runs right to left."""
    text = printable(text)
    if any(unicodedata.bidirectional(letter) in ("R", "AL", "AN") for letter in text):
        return f"\N{FIRST STRONG ISOLATE}{text}\N{POP DIRECTIONAL ISOLATE}"
    return text


def is_right_to_left(text: str) -> bool:
    """Tell whether the first letter that has a direction is read from the right."""
    kinds = (unicodedata.bidirectional(letter) for letter in text)
    return next((kind != "L" for kind in kinds if kind in ("L", "R", "AL")), False)


def drawn_labels(names: Sequence[str], subject: Subject, *, baselines: bool = False) -> list[str]:
    """Label each variable as `variable_labels` does, for a plot or a page."""
    return variable_labels(names, subject, baselines=baselines, safe=isolated)


def label_lines(
    names: Sequence[str],
    subject: Subject,
    variable: int,
    letters: int,
    longest: int,
    baselines: bool,
) -> list[str]:
    """Break a variable's label into lines of about `letters`.

    Lines break between the name and the values, and inside one only past `longest` letters.
    """
    lines: list[str] = []
    for before, text, after in _parts(names, subject, variable, baselines):
        pieces = [isolated(piece) for piece in _wrapped(printable(text), longest)]
        pieces[0] = before + pieces[0]
        pieces[-1] += after
        if lines and text_width(lines[-1] + pieces[0]) < letters:
            lines[-1] += " " + pieces.pop(0)
        lines += pieces
    return lines


def _parts(
    names: Sequence[str], subject: Subject, variable: int, baselines: bool
) -> list[tuple[str, str, str]]:
    """List the user's texts in a label, each with what stands before and after it."""
    parts = [("", names[variable], "")]
    if subject.values:
        parts.append(("= ", value_text(subject.values[variable]), ""))
    if subject.values and subject.baselines and baselines:
        parts.append(("(vs ", value_text(subject.baselines[variable]), ")"))
    return parts


def _wrapped(text: str, letters: int) -> list[str]:
    if text_width(text) <= letters:
        return [text]
    return textwrap.wrap(text, max(1, int(letters * len(text) / text_width(text)))) or [""]


def drawn_key_label(key: Key, wrap: float = math.inf) -> str:
    """Label a concept as `key_label` does, for a plot or a page."""
    names = [isolated(str(name)) for name in key]
    return _gated(names, isinstance(key, AnyOf), wrap)

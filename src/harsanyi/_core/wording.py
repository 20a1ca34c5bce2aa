"""The words, number formats and colours that printed results, plots and pages share."""

import math
import unicodedata
from collections.abc import Callable, Iterable

import numpy as np

from harsanyi._core.checks import listing
from harsanyi._core.keys import AnyOf, Key, Term
from harsanyi._core.result import Result
from harsanyi._core.subject import Scalar, Subject

GATES = "An AND (a & b) counts when all its variables are present, an OR (a | b) when any is."
RAISES, LOWERS = "#c4510a", "#0072b2"  # vermilion and blue differ to every kind of colour vision
WIDE = 20  # a result of more variables is wide: uniform masks say little of its nearly full ones
_FEW = 8  # variables, beyond which hardly a mask holds all of a set, or none


def colour(effect: float) -> str:
    return RAISES if effect >= 0 else LOWERS


def cell_width(text: str) -> int:
    """The cells that a text takes in a monospaced font."""
    return len(text) + sum(unicodedata.east_asian_width(c) in "WF" for c in text)


def text_width(text: str) -> float:
    """About how many average letters wide a text is in a proportional font."""
    return cell_width(text) + sum(0.6 * (c in "MWmw@") + 0.3 * c.isupper() for c in text)


def text_pieces(subject: Subject) -> list[tuple[str, int | None]]:
    """The explained text in order, each piece with its variable, or None between variables."""
    text, end = subject.text or "", 0
    pieces: list[tuple[str, int | None]] = []
    for (start, stop), variable in sorted((span, i) for i, span in enumerate(subject.spans)):
        pieces += [(text[end:start], None), (text[start:stop], variable)]
        end = stop
    return [piece for piece in (*pieces, (text[end:], None)) if piece[0]]


def printable(text: str) -> str:
    """Text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def value_text(value: Scalar) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
    return "missing" if value is None else str(value)


def places(values: Iterable[float]) -> int | None:
    """Decimal places that give the largest value three or more digits; None for exponents."""
    top = max((abs(value) for value in values if math.isfinite(value)), default=0.0) or 1.0
    if not 1e-4 <= top < 1e12:
        return None
    return max(0, (3 if top >= 10 else 2) - math.floor(math.log10(top)))


def signed_format(values: Iterable[float]) -> Callable[[float], str]:
    """One format for numbers that stand together."""
    digits = places(values)
    return lambda value: format(value, "+z.2e" if digits is None else f"+z,.{digits}f")


def r2_text(r2: float) -> str:
    """R² to three places, where 1.000 is kept for a fit that misses nothing."""
    return f"{r2 if r2 > 1 - 1e-9 else min(r2, 0.999):z.3f}"


def variable_labels(result: Result) -> list[str]:
    """Each variable with its value in the input, as in "age = 52"."""
    values = result.subject.values
    if not values:
        return [printable(name) for name in result.names]
    return [printable(f"{n} = {value_text(v)}") for n, v in zip(result.names, values, strict=True)]


def with_baseline(label: str, baseline: Scalar) -> str:
    return printable(f"{label} (vs {value_text(baseline)})")


def concept_label(term: Term, labels: list[str], wrap: float = math.inf) -> str:
    """The variables of a concept, or those that it leaves out where that is far shorter.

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
    """A variable has its `first` label where it first appears, and its `plain` one after that."""
    labels, texts = first.copy(), []
    for term in terms:
        texts.append(concept_label(term, labels, wrap))
        for variable in term.members:
            if labels[variable] in texts[-1]:
                labels[variable] = plain[variable]
    return texts


def key_label(key: Key, wrap: float = math.inf) -> str:
    """A concept by the names of its variables."""
    return _gated([printable(str(name)) for name in key], isinstance(key, AnyOf), wrap)


def _gated(labels: list[str], is_or: bool, wrap: float) -> str:
    return _joined("any of: ", labels, " | ", wrap) if is_or else _joined("", labels, " & ", wrap)


def _joined(start: str, parts: list[str], joint: str, wrap: float) -> str:
    """Lines break between parts once they pass `wrap` letters."""
    lines = [start + parts[0]]
    for part in parts[1:]:
        if len(lines[-1]) + len(part) < wrap:
            lines[-1] += joint + part
        else:
            lines[-1:] = [lines[-1] + joint.rstrip(), part]
    return "\n".join(lines)


def probability(log_odds: float) -> float:
    return 0.5 * (1 + math.tanh(log_odds / 2))


def output_text(result: Result, value: float) -> str:
    """An output of the game, with its probability where it is a log-odds."""
    number = signed_format([result.evidence.prediction, result.masked_output])(value).removeprefix(
        "+"
    )
    if result.subject.unit != "log-odds":
        return number
    return f"{number} (probability {percent(probability(value))})"


def percent(share: float) -> str:
    return "> 99.9%" if share > 0.999 else "< 0.1%" if share < 0.001 else f"{share:.1%}"


def count_and_r2(result: Result) -> str:
    count = counted(len(result.terms), f"{'exact' if result.exact else result.kind} concept")
    return f"{count}, R² = {r2_text(result.evidence.r2)}"


def headline(result: Result) -> str:
    if not result.evidence.calls:
        return f"{count_and_r2(result)}, from the model's trees"
    noun = "averaged mask" if result.subject.rows > 1 else "model call"
    return f"{count_and_r2(result)}, from {counted(result.evidence.calls, noun)}"


def facts(result: Result) -> list[tuple[str, str]]:
    """What was explained, as (heading, text) pairs."""
    subject = result.subject
    other = subject.predicted is not None and subject.predicted != subject.target
    remark = f" (the model predicts {subject.predicted!r})" if other else ""
    pairs = [
        ("question", subject.question.strip()),
        ("answer", subject.answer.strip()),
        ("explains", subject.output + remark),
        ("baseline", subject.baseline),
        ("sampling", sampling_text(result)),
        ("all masked", output_text(result, result.masked_output)),
        ("this input", output_text(result, result.evidence.prediction)),
        ("draws", f"{result.terms.draws:,} {subject.draws}".strip() if result.terms.draws else ""),
    ]
    return [(heading, printable(text)) for heading, text in pairs if text]


def sampling_text(result: Result) -> str:
    """How far the choice of background rows could move an effect, if they were sampled."""
    error = result.evidence.sample_error
    if result.subject.rows == result.subject.population:
        return ""
    if math.isnan(error):
        return "one row cannot tell how far other rows would move the effects"
    return f"other rows could move an effect by about {error:.2g} (the largest standard error)"


def cautions(result: Result) -> list[str]:
    """What a reader should know before relying on the concepts."""
    measured = result.evidence.measured
    lines = [*(measured.lines() if measured else ()), *result.notes]
    if result.is_summary:
        lines = [*_wide_lines(result), *lines, *_stand_in_lines(result)]
    if result.subject.null:
        lines.append(_null_text(result))
    return [printable(line) for line in lines]


def _wide_lines(summary: Result) -> list[str]:
    """What R² alone does not say of the summary of a wide exact result."""
    lines = []
    low, high = map(r2_text, summary.evidence.r2_interval or (1, 1))
    if low != high:
        lines.append(f"R² comes from a sample of masks: it is {low} to {high} (95% interval).")
    near = summary.evidence.nearly_full_r2
    if near is not None and near < 1 - 1e-9:
        lines.append(f"With only one to three variables removed, R² is {r2_text(near)}.")
    return lines


def _null_text(result: Result) -> str:
    subject = result.subject
    names = listing(result.names[variable] for variable in subject.null)
    other = "every background row that was used" if subject.rows else "the baseline"
    return (
        f"The input equals {other} in {names}, so masking changes nothing there. That alone "
        "makes the effect 0: the model may still depend on "
        f"{'it' if len(subject.null) == 1 else 'them'}."
    )


def _stand_in_lines(summary: Result) -> list[str]:
    """What the concepts of all variables are for."""
    orders, lines = summary.terms.orders, []
    for row in np.flatnonzero(orders == orders.max())[:2]:
        term = summary.terms.term(int(row))
        if is_remainder(summary, term):
            lines.append(
                f"The effect of all {len(term.members)} variables together is the remainder that "
                "makes the effects add up to the prediction. It stands for the concepts left out."
            )
        elif len(term.members) > _FEW and _stands_in(summary, term):
            lines.append(
                f"One of {len(term.members)} variables is nearly always present, so their OR acts "
                "as a constant. It stands for the mean of the concepts left out."
            )
    return lines


def is_remainder(result: Result, term: Term) -> bool:
    """Whether a concept is there only to take a fit through the prediction."""
    return not term.is_or and _stands_in(result, term)


def _stands_in(result: Result, term: Term) -> bool:
    """Whether a concept holds all variables that the fit of a wide input could use."""
    count, terms = len(term.members), result.terms
    if result.evidence.measured is not None:
        return count == len(result.names) - len(result.subject.null)
    is_rough = result.kind == "fitted" and result.evidence.r2 < 1 - 1e-9
    if not is_rough or len(result.names) <= WIDE or count <= _FEW:
        return False
    return count == len({j for row in range(len(terms) + 1) for j in terms.term(row).members})

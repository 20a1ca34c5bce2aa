"""How a page shows the explained input.

A kind of input has a function here, listed in `_VIEWS`, and a template in `templates/inputs` with
three macros: `style()`, `whole(view)` for the input itself, and `within(view, row)` for a concept's
row in the table. An element that carries `variable(i)` from `parts.html` masks variable i.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harsanyi._core import wording
from harsanyi._core.concepts import Concepts
from harsanyi._present.picture import picture

_IN_GRID = re.compile(r"r\d+c\d+")
_SHORT_TEXT = 140  # letters up to which each concept repeats the text
_IN_SIGHT = 24  # variables past which those in no concept are folded away


@dataclass(frozen=True)
class View:
    template: str
    noun: str  # what the page calls a variable
    values: dict[str, Any]  # the macros' `view`
    title: str = ""  # of the page, if the usual one does not suit
    lead: str = ""  # what a reader must know before the concepts


def view_of(summary: Concepts) -> View:
    return next(view for make in _VIEWS if (view := make(summary)))


def _answer(summary: Concepts) -> View | None:
    """The question, the answer, and each source with its own importance."""
    subject = summary.subject
    if not subject.answer:
        return None
    own = summary.shapley_values()
    texts = list(map(wording.signed_format(own), own))
    low, spread = own.min(initial=0), (own.max(initial=0) - own.min(initial=0)) / 100 or 1
    rows = [
        {
            "key": _key(name, i),
            "text": (subject.text or "")[slice(*subject.spans[i])],
            "importance": texts[i],
            "sign": "up" if own[i] >= 0 else "down",
            "bar": ((min(own[i], 0) - low) / spread, abs(own[i]) / spread),
        }
        for i, name in enumerate(summary.names)
    ]
    start, stop = subject.part or (0, len(subject.answer))
    values = {
        "question": subject.question.strip(),
        "before": subject.answer[:start].lstrip(),
        "explained": subject.answer[start:stop].strip(),
        "after": subject.answer[stop:],
        "sources": rows,
        "zero": -low / spread,
        "meaning": wording.importance(subject),
        "estimated": summary.fidelity.estimated,
    }
    title = f"The sources behind “{subject.short_target}”"
    lead = " ".join([summary.support().in_words(summary.names), *summary.distractor_lines()])
    return View("inputs/answer.html", "source", values, title, wording.printable(lead))


def _key(name: str, position: int) -> str:
    """A source's name, without the first words that a numbered one repeats."""
    number = f"[{position + 1}]"
    return number if name.startswith(number) else wording.printable(name)


def _array(summary: Concepts) -> View | None:
    """The picture, and below it the segments by name."""
    if summary.subject.medium != "array" or (image := _image(summary)) is None:
        return None
    return View("inputs/array.html", "segment", image.values | _variables(summary).values)


def _image(summary: Concepts) -> View | None:
    if (shown := picture(summary.subject, len(summary.names))) is None:
        return None
    labels = wording.drawn_labels(summary.names, summary.subject)
    return View(
        "inputs/image.html",
        "patch",
        shown | {"labels": labels, "is_grid": all(map(_IN_GRID.fullmatch, labels))},
    )


def _text(summary: Concepts) -> View | None:
    if not (text := summary.subject.text):
        return None
    values = {
        "pieces": wording.text_pieces(summary.subject),
        "short": len(text) <= _SHORT_TEXT,
        "direction": "rtl" if wording.is_right_to_left(text) else "ltr",
    }
    return View("inputs/text.html", "word", values)


def _variables(summary: Concepts) -> View:
    """A tile for each variable, with its value and its baseline where it has them."""
    subject, terms = summary.subject, summary.terms
    tiles = [
        {
            "position": i,
            "name": wording.printable(name),
            "value": _cell(subject.values, i),
            "baseline": _cell(subject.baselines, i),
            "unchanged": i in subject.unchanged,
        }
        for i, name in enumerate(summary.names)
    ]
    concepts = [terms.term(row).members for row in range(1, len(terms) + 1)]
    used = set().union(*(members for members in concepts if len(members) <= _IN_SIGHT))
    first = used if len(tiles) > _IN_SIGHT and used else set(range(_IN_SIGHT))
    values = {
        "tiles": [tile for i, tile in enumerate(tiles) if i in first],
        "folded": [tile for i, tile in enumerate(tiles) if i not in first],
        "baseline": "every background row" if subject.rows else "its baseline",
    }
    return View("inputs/variables.html", "variable", values)


def _cell(cells: tuple[Any, ...], position: int) -> str | None:
    return wording.printable(wording.value_text(cells[position])) if cells else None


# The first that fits is used.
_VIEWS: tuple[Callable[[Concepts], View | None], ...] = (_answer, _array, _image, _text, _variables)

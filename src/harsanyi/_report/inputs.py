"""How a page shows the explained input.

A kind of input has a function here, listed in `_VIEWS`, and a template in `templates/inputs` with
three macros: `style()`, `whole(view)` for the input itself, and `within(view, row)` for a concept's
row in the table. An element that carries `variable(i)` from `parts.html` masks variable i.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harsanyi._core import captions, wording
from harsanyi._core.result import Result
from harsanyi._report.picture import picture

_SHORT_TEXT = 140  # letters up to which each concept repeats the text
_IN_SIGHT = 24  # variables past which those in no concept are folded away


@dataclass(frozen=True)
class View:
    template: str
    noun: str  # what the page calls a variable
    values: dict[str, Any]  # the macros' `view`


def view_of(summary: Result) -> View:
    return next(view for make in _VIEWS if (view := make(summary)))


def _image(summary: Result) -> View | None:
    if (shown := picture(summary.subject, len(summary.names))) is None:
        return None
    return View("inputs/image.html", "patch", shown | {"labels": captions.labels(summary)})


def _text(summary: Result) -> View | None:
    if not (text := summary.subject.text):
        return None
    values = {
        "pieces": wording.text_pieces(summary.subject),
        "short": len(text) <= _SHORT_TEXT,
        "direction": "rtl" if captions.is_right_to_left(text) else "ltr",
    }
    noun = "word" if summary.subject.medium == "text" else "part"
    return View("inputs/text.html", noun, values)


def _variables(summary: Result) -> View:
    """A tile for each variable, with its value and its baseline where it has them."""
    subject, terms = summary.subject, summary.terms
    tiles = [
        {
            "position": i,
            "name": wording.printable(name),
            "value": _cell(subject.values, i),
            "baseline": _cell(subject.baselines, i),
            "unchanged": i in subject.null,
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


_VIEWS: tuple[Callable[[Result], View | None], ...] = (_image, _text, _variables)  # first that fits

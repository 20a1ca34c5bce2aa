"""The page of a scorecard: how faithful it is, every table, and a row to try."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from harsanyi._additive.sample import Z
from harsanyi._core import wording
from harsanyi._present.page import render
from harsanyi._scorecard import Scorecard, findings
from harsanyi._scorecard.terms import CardTerm

_FEW_ROWS = 30
_MOST_COLUMNS = 12  # that still fit a printed page


@dataclass(frozen=True)
class ShownCell:
    index: int  # in the table's own order
    text: str
    second: str  # the same effect in another form, or nothing
    share: float  # of the largest effect, from -1 to 1
    rows: float


def scorecard_page(card: Scorecard) -> str:
    """Write the page. Of several classes, the main one comes first."""
    tables, scale, evidence = card.content, card.scale, card.evidence
    main = scale.output()
    outputs = sorted(range(len(scale.targets)), key=lambda output: output != main)
    return render(
        "scorecard.html",
        subject=scale.subject,
        evidence=evidence,
        headline=findings.headline(tables, evidence),
        sentences=findings.sentences(tables, evidence),
        cautions=findings.cautions(scale, evidence),
        facts=findings.facts(tables, scale, main),
        unknown_values=findings.UNKNOWN_VALUES,
        terms=card.terms().to_dict("records"),
        losses=card.losses() if evidence.model_loss else None,
        sections=[_section(card, output) for output in outputs],
        headings=_headings(card),
        choices=[_choice(card, term) for term in tables.terms if len(term.variables) == 1],
        lookup=_lookup(card, outputs),
        few_rows=_FEW_ROWS,
        z=Z,
        label=wording.key_label,
        amount=wording.amount_text,
    )


def _headings(card: Scorecard) -> tuple[str, str]:
    """Name the form in which a cell shows its effect, and any second one."""
    scale = card.scale
    if scale.points:
        return "points", ""
    if scale.link == "log":
        return "factor", "change"
    return "effect", "odds" * (scale.link == "logit")


def _section(card: Scorecard, output: int) -> dict[str, Any]:
    terms = card.content.terms
    filled = [term.effects[term.rows >= min(_FEW_ROWS, term.rows.max()), output] for term in terms]
    sizes = [float(abs(effects).max()) for effects in filled]
    views = []
    for number, (term, size) in enumerate(zip(terms, sizes, strict=True)):
        # Bars share one scale, so that variables can be compared. Colours show one table's pattern.
        limit = size if len(term.variables) > 1 else max(sizes)
        cells = _cells(card, term, output, limit, sizes)
        views.append({"number": number, **_view(card, term, cells)})
    return {
        "score": wording.printable(card.scale.subject_of(output).output),
        "start": dict(findings.facts(card.content, card.scale, output))["starts at"],
        "own": [view for view in views if len(view["concept"]) == 1],
        "joint": [view for view in views if len(view["concept"]) > 1],
    }


def _cells(card: Scorecard, term: CardTerm, output: int, limit: float, sizes: list[float]) -> Any:
    """Word each cell's effect, in an array of the table's shape."""
    factor = card.scale.points.factor if card.scale.points else 1
    forms = {
        "effect": wording.signed_format(sizes),
        "points": lambda effect: wording.signed_format([factor * max(sizes), 100])(factor * effect),
        "factor": lambda effect: f"×{np.exp(effect):#.3g}".rstrip("."),
        "change": wording.change_text,
        "": lambda _: "",
    }
    first, second = (forms[name.replace("odds", "factor")] for name in _headings(card))
    cells = [
        ShownCell(index, first(effect), second(effect), np.clip(effect / (limit or 1), -1, 1), rows)
        for index, (effect, rows) in enumerate(
            zip(term.effects[..., output].flat, term.rows.flat, strict=True)
        )
    ]
    return np.array(cells, dtype=object).reshape(term.rows.shape)


def _view(card: Scorecard, term: CardTerm, cells: Any) -> dict[str, Any]:
    """Lay a table out in lines. An interaction has the axis that needs least room across."""
    concept = card.content.concept(term)
    labels = [list(map(_unbroken, axis)) for axis in card.content.labels(term)]
    if len(concept) == 1:
        return {"concept": concept, "lines": list(zip(labels[0], cells, strict=True))}
    room = [(len(axis) > _MOST_COLUMNS, sum(max(len(x), 8) for x in axis)) for axis in labels]
    across = room.index(min(room))
    down = [axis for axis in range(len(concept)) if axis != across]
    cells = np.moveaxis(cells, across, -1)
    return {
        "concept": concept,
        "across": concept[across],
        "down": [concept[axis] for axis in down],
        "columns": labels[across],
        "lines": [
            ([labels[axis][i] for axis, i in zip(down, line, strict=True)], cells[line])
            for line in np.ndindex(cells.shape[:-1])
        ],
    }


def _unbroken(label: str) -> str:
    """Keep a sign with its number when a line breaks."""
    return re.sub(r"([<≤≥]) ", "\\1\N{NO-BREAK SPACE}", wording.printable(label))


def _choice(card: Scorecard, term: CardTerm) -> dict[str, Any]:
    return {
        "variable": term.variables[0],
        "name": wording.printable(card.content.concept(term)[0]),
        "labels": card.content.labels(term)[0],
        "commonest": int(term.rows.argmax()),
    }


def _lookup(card: Scorecard, outputs: list[int]) -> dict[str, Any]:
    """What the script needs to score the row that a reader chooses."""
    points = card.scale.points
    return {
        "link": card.scale.link,
        "points": points and [points.offset, points.factor],
        "intercepts": card.content.intercept[outputs].tolist(),
        "terms": [
            {
                "variables": term.variables,
                "places": [groups.tolist() for groups in term.groups],
                "shape": term.rows.shape,
                "effects": [term.effects[..., output].ravel().tolist() for output in outputs],
            }
            for term in card.content.terms
        ],
    }

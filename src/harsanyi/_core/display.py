"""Concepts as a short table, for terminals and notebooks."""

import textwrap
from html import escape
from typing import TYPE_CHECKING

from harsanyi._core import wording

if TYPE_CHECKING:
    from harsanyi._core.concepts import Concepts

_IN_OUTPUT_UNITS = ("effect", "low", "high", "dividend", "se")


def as_text(concepts: "Concepts") -> str:
    table, remarks = _table(concepts)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [wording.headline(concepts)]
    lines += [f"  {heading + ':':<12}{text}" for heading, text in wording.facts(concepts)]
    if len(concepts):
        lines.append("")
        for *numbers, label in table:
            cells = [cell.rjust(width) for cell, width in zip(numbers, widths, strict=False)]
            lines.append("  " + "  ".join([*cells, label]))
    if remarks:
        lines += ["", *(textwrap.fill(remark, 96) for remark in remarks)]
    return "\n".join(lines)


def as_html(concepts: "Concepts") -> str:
    table, remarks = _table(concepts)

    def row(cells: list[str], tag: str) -> str:
        numbers = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells[:-1])
        return f'<tr>{numbers}<{tag} style="text-align:left">{escape(cells[-1])}</{tag}></tr>'

    facts = "".join(f"<br>{name}: {escape(text)}" for name, text in wording.facts(concepts))
    body = "".join(row(cells, "td") for cells in table[1:])
    return (
        # The classes stop notebooks from reading $...$ in a name as mathematics.
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><b>{wording.headline(concepts)}</b>{facts}</p>"
        f"<table><thead>{row(table[0], 'th')}</thead><tbody>{body}</tbody></table>"
        f"{''.join(f'<p>{escape(remark)}</p>' for remark in remarks)}</div>"
    )


def cells(concepts: "Concepts", rows: list[int]) -> dict[str, list[str]]:
    """The numbers shown beside each of `rows`, as text by column."""
    columns = concepts._columns(rows)
    signed = wording.signed_format(columns["effect"])

    def cell(key: str, value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, float):
            text = signed(value) if key in _IN_OUTPUT_UNITS else f"{value:.2f}"
            return text.removeprefix("+") if key == "se" else text
        return str(value)

    return {
        key: [cell(key, value) for value in column.tolist()]
        for key, column in columns.items()
        if key not in ("concept", "order", "sd")
    }


def _table(concepts: "Concepts") -> tuple[list[list[str]], list[str]]:
    """A header and rows of cells, the concept last, and the remarks that go below them."""
    rows = concepts._strongest(10 if concepts.exact or len(concepts) > 50 else 50)
    labels = wording.variable_labels(concepts)
    columns = cells(concepts, rows)
    columns["concept"] = [wording.concept_label(concepts._members(row), labels) for row in rows]
    remarks = wording.cautions(concepts)
    if len(rows) < len(concepts):
        remarks.insert(
            0,
            f"These {len(rows)} are the largest of {len(concepts):,}, and alone they can mislead. "
            "summarize() gives a few that stand for all.",
        )
    elif "dividend" in columns and rows:
        remarks.insert(0, "Effects are fitted to stand for all concepts; dividends are exact.")
    return [list(columns), *map(list, zip(*columns.values(), strict=True))], remarks

"""A result laid out for a terminal or a notebook: a headline, facts, tables and remarks."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from harsanyi._core.feedback import for_console, was_shown

Table = list[list[str]]  # a header and rows of cells, with the label last
_WIDTH = 96


@dataclass(frozen=True)
class Printout:
    """What a result shows of itself. All of it is plain text."""

    headline: str
    facts: Sequence[tuple[str, str]] = ()
    tables: Sequence[Table] = ()
    remarks: Sequence[str] = ()

    def as_text(self) -> str:
        """Lay it out in characters that standard output can encode."""
        lines = [_filled(self.headline)]
        lines += [f"  {heading + ':':<12}{text}" for heading, text in self.facts]
        for table in self.tables:
            lines += ["", *_aligned(table)] if len(table) > 1 else []
        if remarks := [remark for remark in self.remarks if not was_shown(remark)]:
            lines += ["", *map(_filled, remarks)]
        return for_console("\n".join(lines))

    def as_html(self) -> str:
        """Lay it out for a notebook, with every text escaped."""
        facts = "".join(f"<br>{escape(name)}: {escape(text)}" for name, text in self.facts)
        tables = "".join(map(_html_table, self.tables))
        remarks = "".join(f"<p>{escape(remark)}</p>" for remark in self.remarks)
        return (
            # The classes stop notebooks from reading $...$ in a name as mathematics.
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><b>{escape(self.headline)}</b>{facts}</p>{tables}{remarks}</div>"
        )


def _filled(paragraph: str) -> str:
    return textwrap.fill(paragraph, _WIDTH, break_on_hyphens=False)


def _aligned(table: Table) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  " + "  ".join([*map(str.rjust, row[:-1], widths), row[-1]]) for row in table]


def _html_table(table: Table) -> str:
    def row(cells: list[str], tag: str) -> str:
        numbers = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells[:-1])
        return f'<tr>{numbers}<{tag} style="text-align:left">{escape(cells[-1])}</{tag}></tr>'

    body = "".join(row(cells, "td") for cells in table[1:])
    return f"<table><thead>{row(table[0], 'th')}</thead><tbody>{body}</tbody></table>"

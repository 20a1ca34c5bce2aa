"""Concepts as a short table, for terminals and notebooks."""

import math
import textwrap
from html import escape

from harsanyi._core import sources, wording
from harsanyi._core.result import Result

_IN_OUTPUT_UNITS = ("effect", "low", "high", "dividend", "se")
Table = list[list[str]]  # a header and rows of cells, with the label last


def as_text(result: Result) -> str:
    tables, remarks = _tables(result)
    lines = [wording.headline(result)]
    lines += [f"  {heading + ':':<12}{text}" for heading, text in wording.facts(result)]
    for table in tables:
        lines += ["", *_aligned(table)] if len(table) > 1 else []
    if remarks:
        lines += ["", *(textwrap.fill(remark, 96, break_on_hyphens=False) for remark in remarks)]
    return "\n".join(lines)


def _aligned(table: Table) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  " + "  ".join([*map(str.rjust, row[:-1], widths), row[-1]]) for row in table]


def as_html(result: Result) -> str:
    tables, remarks = _tables(result)
    facts = "".join(f"<br>{name}: {escape(text)}" for name, text in wording.facts(result))
    return (
        # The classes stop notebooks from reading $...$ in a name as mathematics.
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><b>{wording.headline(result)}</b>{facts}</p>{''.join(map(_html_table, tables))}"
        f"{''.join(f'<p>{escape(remark)}</p>' for remark in remarks)}</div>"
    )


def _html_table(table: Table) -> str:
    def row(cells: list[str], tag: str) -> str:
        numbers = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells[:-1])
        return f'<tr>{numbers}<{tag} style="text-align:left">{escape(cells[-1])}</{tag}></tr>'

    body = "".join(row(cells, "td") for cells in table[1:])
    return f"<table><thead>{row(table[0], 'th')}</thead><tbody>{body}</tbody></table>"


def cells(result: Result, rows: list[int]) -> dict[str, list[str]]:
    """The numbers shown beside each of `rows`, as text by column."""
    columns = result.columns(rows)
    signed = wording.signed_format(columns["effect"])

    def cell(key: str, value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, float) and math.isnan(value):
            return ""
        if isinstance(value, float):
            text = signed(value) if key in _IN_OUTPUT_UNITS else f"{value:.2f}"
            return text.removeprefix("+") if key == "se" else text
        return str(value)

    return {
        key: [cell(key, value) for value in column.tolist()]
        for key, column in columns.items()
        if key not in ("concept", "gate", "order", "sd")
    }


def _concept_labels(result: Result, rows: list[int]) -> list[str]:
    plain, baselines = wording.variable_labels(result), result.subject.baselines
    first = list(map(wording.with_baseline, plain, baselines)) if baselines else plain
    return wording.concept_labels(map(result.terms.term, rows), plain, first)


def _tables(result: Result) -> tuple[list[Table], list[str]]:
    """The concepts, after the sources if it explains an answer, and the remarks below them."""
    concepts, remarks = _concepts(result)
    if not result.subject.answer:
        return [concepts], remarks
    labels, texts = wording.variable_labels(result), sources.importance_texts(result)
    order = (-sources.importances(result)).argsort(kind="stable")
    ranked = [["importance", "source"], *([texts[i], labels[i]] for i in order)]
    return [ranked, concepts], [sources.MEANING, *sources.cautions(result), *remarks]


def _concepts(result: Result) -> tuple[Table, list[str]]:
    rows = result.terms.strongest(10 if result.exact or len(result.terms) > 50 else 50)
    columns = cells(result, rows)
    columns["concept"] = _concept_labels(result, rows)
    remarks = wording.cautions(result)
    if len(rows) < len(result.terms):
        remarks.insert(
            0,
            f"These {len(rows)} are the largest of {len(result.terms):,}, and alone they can "
            "mislead. summarize() gives a few that stand for all.",
        )
    elif "dividend" in columns and rows:
        remarks.insert(0, "Effects are fitted to stand for all concepts; dividends are exact.")
    if result.terms.has_or:
        remarks.insert(0, wording.GATES)
    return [list(columns), *map(list, zip(*columns.values(), strict=True))], remarks

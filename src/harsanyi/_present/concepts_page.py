"""The page of one prediction."""

from functools import partial
from typing import Any

import numpy as np
from markupsafe import Markup

from harsanyi import plot
from harsanyi._core import wording
from harsanyi._core.concepts import Concepts
from harsanyi._present import outputs
from harsanyi._present.inputs import view_of
from harsanyi._present.page import figure, render
from harsanyi._solve.graph.graph import AndOrGraph, and_or_graph, draw_svg
from harsanyi._solve.summarize import readable

_GRAPH_WIDTHS = {"wide": 490, "narrow": 340}  # pixels, beside the table and on a phone


def concepts_page(result: Concepts) -> str:
    graph = and_or_graph(readable(result))
    summary = graph.summary
    rows, notes = _rows(graph), [wording.printable(note) for note in summary.notes]
    return render(
        "concepts.html",
        summary=summary,
        subject=summary.subject,
        measured=summary.fidelity if summary.fidelity.estimated else None,
        view=view_of(summary),
        start=summary.output_text(summary.masked_output),
        end=summary.output_text(summary.prediction),
        rebuilt=summary.output_text(float(summary.terms.mean.sum()) + summary.remainder),
        in_own_terms=partial(wording.in_own_terms, summary.subject),
        base_meaning=wording.base_meaning(summary.subject),
        shapley=_shapley_rows(result),
        remainder=summary.remainder and wording.signed_format(graph.effects)(summary.remainder),
        notes=notes,
        cautions=[line for line in summary.cautions() if line not in notes],
        sampling=summary.sampling_text(),
        rows=rows,
        columns=list(rows[0]["cells"]) if rows else [],
        has_or=summary.terms.has_or,
        graphs={name: Markup(draw_svg(graph, width)) for name, width in _GRAPH_WIDTHS.items()},
        figures=_figures(summary),
        data=outputs.script_data(result, summary, list(graph.rows)),
    )


def _rows(graph: AndOrGraph) -> list[dict[str, Any]]:
    """Each concept, with its bar and interval in percent of a shared axis."""
    summary, rows = graph.summary, list(graph.rows)
    columns, texts = summary.columns(rows), summary.cells(rows)
    labels, opposed = (
        wording.drawn_labels(summary.names, summary.subject),
        summary.unsupported(rows),
    )
    effects = columns["effect"]
    ends = np.array(
        [0 * effects, effects, columns.get("low", effects), columns.get("high", effects)]
    )
    zero, tip, low, high = 100 * (ends - ends.min(initial=0)) / (np.ptp(ends) if rows else 1)
    terms = [summary.terms.term(row) for row in rows]
    return [
        {
            "node": graph.first_concept + i,
            "members": term.members,
            "is_or": term.is_or,
            "path": sorted(graph.below(graph.first_concept + i) & graph.places.keys()),
            "labels": [labels[member] for member in term.members],
            "label": wording.concept_label(term, labels),
            "whole": len(term.members) == len(labels),
            "remainder": summary.is_remainder(term),
            "opposed": row in opposed,
            "sign": "up" if effects[i] >= 0 else "down",
            "cells": {key: column[i] for key, column in texts.items()},
            "zero": zero[i],
            "bar": (min(zero[i], tip[i]), abs(tip[i] - zero[i])),
            "interval": (low[i], high[i] - low[i]) if summary.terms.draws else None,
        }
        for i, (row, term) in enumerate(zip(rows, terms, strict=True))
    ]


def _shapley_rows(result: Concepts) -> list[dict[str, Any]]:
    """List the variables by the size of their Shapley values, with bars in percent of an axis."""
    values = result.shapley_values()
    labels, signed = (
        wording.drawn_labels(result.names, result.subject),
        wording.signed_format(values),
    )
    low = values.min(initial=0)
    unit = (values.max(initial=0) - low) / 100 or 1
    return [
        {
            "variable": variable,
            "label": labels[variable],
            "text": signed(values[variable]),
            "change": wording.change_text(values[variable]),
            "sign": "up" if values[variable] >= 0 else "down",
            "zero": -low / unit,
            "bar": ((min(values[variable], 0) - low) / unit, abs(values[variable]) / unit),
        }
        for variable in np.argsort(-np.abs(values), kind="stable").tolist()
    ]


def _figures(summary: Concepts) -> dict[str, Markup]:
    figures: dict[str, Markup] = {}
    if summary.fidelity.variance == 0 or len(summary.names) == 1:
        return figures
    if summary.exact or summary.fidelity.curve is not None:
        figures["faithfulness"] = figure(lambda ax: plot.faithfulness(summary, ax=ax))
    if summary.exact or summary.origin.profile is not None:
        figures["orders"] = figure(lambda ax: plot.orders(summary, ax=ax))
    return figures

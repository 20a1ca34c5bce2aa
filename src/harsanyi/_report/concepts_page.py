"""The page of one prediction."""

import base64
from typing import Any

import numpy as np
from markupsafe import Markup

from harsanyi import plot
from harsanyi._core import display, wording
from harsanyi._core.concepts import Concepts
from harsanyi._core.result import Result
from harsanyi._methods.graph import svg
from harsanyi._methods.graph.graph import nodes_of
from harsanyi._methods.graph.nodes import Nodes
from harsanyi._methods.summarize import readable
from harsanyi._report.page import figure, render
from harsanyi._report.picture import picture

_EMBEDDED = 16  # variables up to which the page holds the model's output on every mask
_SHORT_TEXT = 140  # letters up to which each concept repeats the text


def concepts_page(result: Result) -> str:
    summary = readable(result)
    graph, subject = nodes_of(summary), summary.subject
    labels = wording.variable_labels(summary)
    return render(
        "concepts.html",
        summary=Concepts(summary),
        estimated=summary.evidence.measured is not None,
        subject=subject,
        labels=labels,
        masked_as=[wording.value_text(value) for value in subject.baselines],
        pieces=wording.text_pieces(subject),
        short_text=len(subject.text or "") <= _SHORT_TEXT,
        picture=picture(subject, len(labels)),
        start=wording.output_text(summary, summary.masked_output),
        end=wording.output_text(summary, summary.evidence.prediction),
        rebuilt=wording.output_text(summary, float(summary.terms.mean.sum())),
        probability=wording.probability,
        cautions=wording.cautions(summary),
        rows=_rows(graph, labels),
        beside=len(graph.rows) <= 30 and max(map(wording.text_width, labels)) <= 40,
        graph_svg=Markup(svg.draw(graph)),
        figures=_figures(result, summary),
        data=_script_data(result, graph),
    )


def _rows(graph: Nodes, labels: list[str]) -> list[dict[str, Any]]:
    """Each concept, with its bar and interval in percent of a shared axis."""
    summary, rows = graph.summary, list(graph.rows)
    columns, texts = summary.columns(rows), display.cells(summary, rows)
    effects = columns["effect"]
    ends = np.array(
        [0 * effects, effects, columns.get("low", effects), columns.get("high", effects)]
    )
    zero, tip, low, high = 100 * (ends - ends.min(initial=0)) / (np.ptp(ends) if rows else 1)
    return [
        {
            "node": node,
            "members": graph.leaves(node),
            "path": sorted(graph.below(node)),
            "parts": wording.concept_label(summary.terms.term(row), labels, wrap=0).split("\n"),
            "remainder": wording.is_remainder(summary, summary.terms.term(row)),
            "sign": "up" if effects[i] >= 0 else "down",
            "cells": {key: column[i] for key, column in texts.items()},
            "zero": zero[i],
            "bar": (min(zero[i], tip[i]), abs(tip[i] - zero[i])),
            "interval": (low[i], high[i] - low[i]) if summary.terms.draws else None,
        }
        for i, (node, row) in enumerate(enumerate(rows, start=graph.first_concept))
    ]


def _figures(result: Result, summary: Result) -> dict[str, Markup]:
    figures: dict[str, Markup] = {}
    if summary.evidence.variance == 0 or len(summary.names) == 1:
        return figures
    if result.exact or summary.evidence.curve is not None:
        source = result if result.exact and len(result.names) <= _EMBEDDED else summary
        figures["faithfulness"] = figure(lambda ax: plot.faithfulness(Concepts(source), ax=ax))
    if summary.exact or summary.evidence.profile is not None:
        figures["orders"] = figure(lambda ax: plot.orders(Concepts(summary), ax=ax))
    return figures


def _script_data(result: Result, graph: Nodes) -> dict[str, Any]:
    """What the script needs to work out both outputs for any mask."""
    summary, n = graph.summary, len(result.names)
    table = result.terms.table if result.exact and n <= _EMBEDDED else summary.evidence.table
    known = {"": summary.evidence.prediction, " ".join(map(str, range(n))): summary.masked_output}
    measured = result.evidence.measured
    if measured is not None and measured.masks is not None and measured.values is not None:
        values = np.atleast_2d(measured.values).mean(axis=0)
        for i in np.flatnonzero((~measured.masks).sum(axis=1) <= 3)[:5000]:
            known[" ".join(map(str, np.flatnonzero(~measured.masks[i])))] = float(values[i])
    changes = None if table is None else (table - summary.masked_output).astype("<f4").tobytes()
    return {
        "n": n,
        "base": summary.masked_output,
        "concepts": [
            (summary.terms.term(row).members, summary.terms.mean[row]) for row in graph.rows
        ],
        "table": changes and base64.b64encode(changes).decode(),
        "known": known,  # by the positions of the masked variables
        "places": wording.places([summary.evidence.prediction, summary.masked_output]),
        "logOdds": summary.subject.unit == "log-odds",
    }

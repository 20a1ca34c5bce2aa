"""What a scorecard says of itself, in sentences that its print, page and workbook share."""

import math

from harsanyi._core import wording
from harsanyi._core.printing import Printout, Table
from harsanyi._core.wording import and_list, counted, key_label, percent, printable, r2_text
from harsanyi._scorecard import frames
from harsanyi._scorecard.evidence import Evidence
from harsanyi._scorecard.scale import Scale
from harsanyi._scorecard.terms import Tables

UNKNOWN_VALUES = (
    "A number beyond the data's range counts as the nearest range. An unseen category, or a "
    "missing value in a column that had none, adds nothing in its tables, which is their average."
)
_FLATTERY = "If the model was trained on these labels, they flatter it. Fresh rows compare fairly."
_SHOWN = 6  # variables, and interactions
_POOR = 0.9  # R²


def headline(tables: Tables, evidence: Evidence) -> str:
    """Say how large the scorecard is, and how closely it follows the model."""
    if not tables.terms and math.isnan(evidence.r2):
        return "The model gives all these rows one score, so the scorecard has no tables."
    cells, (low, high) = sum(term.rows.size for term in tables.terms), evidence.r2_interval
    size = f"{counted(len(tables.terms), 'table')} and {counted(cells, 'cell')}"
    return (
        f"A scorecard of {size} follows the model with an R² of {r2_text(evidence.r2)} "
        f"({r2_text(low)} to {r2_text(high)}) on {evidence.held_out:,} held-out rows."
    )


def sentences(tables: Tables, evidence: Evidence) -> list[str]:
    """Say what the interactions add, what the labels show, and what became of excluded columns."""
    lines = []
    if count := sum(len(term.variables) > 1 for term in tables.terms):
        without = r2_text(evidence.additive_r2)
        lines.append(f"Without its {counted(count, 'interaction')} the R² is {without}.")
    if evidence.loss and evidence.model_loss and evidence.additive_loss:
        additive = f", or {evidence.additive_loss[0]:.4g} without interactions" * bool(count)
        lines.append(
            f"Its {evidence.loss_name} is {evidence.loss[0]:.4g}{additive}, against the model's "
            f"{evidence.model_loss[0]:.4g}."
        )
    if evidence.missed:
        pairs = and_list([key_label(concept) for concept, _ in evidence.missed])
        lines.append(f"The labels support interactions that the model misses: {pairs}.")
    for proxy in evidence.proxies:
        fate = f"and other columns took over {proxy.taken_over:.0%} of its effect"
        if math.isnan(proxy.taken_over):
            fate = "which the model does not use"
        lines.append(f"It leaves out {printable(proxy.variable)}, {fate}.")
    return lines


def cautions(scale: Scale, evidence: Evidence) -> list[str]:
    lines = [printable(note) for note in scale.subject.notes]
    if evidence.r2 < _POOR:
        lines.append("These tables miss much of what the model does, so they do not explain it.")
    return lines + [_FLATTERY] * bool(evidence.model_loss)


def facts(tables: Tables, scale: Scale, output: int) -> list[tuple[str, str]]:
    """Say what the score is, where it starts, and what its points mean."""
    subject, intercept = scale.subject_of(output), float(tables.intercept[output])
    others = f", and {len(scale.targets) - 1:,} more" * (len(scale.targets) > 1)
    found = [
        ("mimics", printable(subject.model)),
        ("score", printable(subject.output) + others),
        ("starts at", wording.output_text(subject, intercept)),
    ]
    if points := scale.points:
        step = points.factor * (math.log(2) if scale.has_factors else 1)
        what = "prediction" if scale.link == "log" else "odds"
        meaning = f"double the {what}" if scale.has_factors else "add 1 to the score"
        start = points.offset + points.factor * intercept
        found.append(("points", f"start at {start:,.1f}, and {step:g} more {meaning}"))
    return found


def printout(tables: Tables, scale: Scale, evidence: Evidence) -> Printout:
    """Lay out the sentences, with the leading tables of one variable and of several."""
    terms = frames.terms(tables, evidence).sort_values("gain", ascending=False, kind="stable")
    shown: list[Table] = []
    for noun, part in (
        ("variable", terms[terms.order == 1]),
        ("interaction", terms[terms.order > 1]),
    ):
        rows = [
            [percent(max(term.gain, 0)), f"{term.cells:,}", key_label(term.concept)]
            for term in part.head(_SHOWN).itertuples()
        ]
        if len(rest := part.iloc[_SHOWN:]):
            rows.append(
                [percent(max(rest.gain.sum(), 0)), f"{rest.cells.sum():,}", f"{len(rest):,} more"]
            )
        shown.append([["gain", "cells", noun], *rows])
    return Printout(
        " ".join([headline(tables, evidence), *sentences(tables, evidence)]),
        facts(tables, scale, scale.output()),
        shown,
        cautions(scale, evidence),
    )

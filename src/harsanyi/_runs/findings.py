"""What a review found, in plain sentences and short tables."""

import math
import textwrap
from typing import Any

from harsanyi._core import wording
from harsanyi._core.wording import counted, printable
from harsanyi._runs.ledger import Ledger

_SHOWN = 6  # variables, and interactions
_NEARLY, _MOSTLY = 0.99, 0.9  # additive shares


def sentences(ledger: Ledger) -> list[str]:
    """Whether the model is additive, what matters most, and what interacts."""
    variables = ledger.variables
    used = [printable(name) for name in variables.index[variables["importance"] > 0][:3]]
    if not used:
        return [
            "No variable moves the output: the model gives these rows what it gives the background."
        ]
    lines = [_additivity(ledger), f"{_matters(used)} most."]
    joint = ledger.concepts[ledger.concepts["order"] >= 2]
    if len(joint):
        best, first = joint.iloc[0], variables.iloc[0]
        lines.append(
            f"The strongest interaction is {wording.key_label(best['concept'])}. It moves the "
            f"output by {best['strength']:.2g} on average, against {first['importance']:.2g} for "
            f"{used[0]} in all."
        )
    return lines


def cautions(ledger: Ledger) -> list[str]:
    outline, lines = ledger.outline, []
    if outline.estimated:
        r2 = ledger.rows["r2"]
        lines.append(
            "Rows were estimated from samples of masks, with a median R² of "
            f"{wording.r2_text(r2.median())} (the lowest is {wording.r2_text(r2.min())}). Shapley "
            "values and interactions carry that error."
        )
    if outline.sample_error > 0:
        lines.append(
            "Other background rows could move an effect by about "
            f"{outline.sample_error:.2g} (the largest standard error)."
        )
    if outline.order is not None:
        lines.append(
            f"Interactions are listed up to {outline.order} variables. Shapley values, the "
            "additive share and each variable's H² count those of every order."
        )
    return lines + [printable(note) for note in outline.notes[:5]]


def as_lines(ledger: Ledger) -> list[str]:
    subject = ledger.outline.subject
    lines = [
        printable(f"  explains:   {subject.output}"),
        printable(f"  baseline:   {subject.baseline}"),
        "",
        textwrap.fill(" ".join(sentences(ledger)), 100),
    ]
    variables = ledger.variables.head(_SHOWN)
    labels = [
        printable(name if partner is None else f"{name} (most with {partner})")
        for name, partner in variables["partner"].items()
    ]
    lines += _table("importance", variables["importance"], variables["h2"], "variable", labels)
    joint = ledger.concepts[ledger.concepts["order"] >= 2].head(_SHOWN)
    if len(joint):
        labels = [wording.key_label(concept) for concept in joint["concept"]]
        lines += _table("strength", joint["strength"], joint["h2"], "interaction", labels)
    return lines + [f"\n{textwrap.fill(caution, 100)}" for caution in cautions(ledger)]


def as_entries(ledger: Ledger, top: int) -> dict[str, Any]:
    """For JSON."""
    subject = ledger.outline.subject
    joint = ledger.concepts[ledger.concepts["order"] >= 2].head(top)
    return {
        "target": subject.target,
        "unit": subject.unit,
        "baseline": subject.baseline,
        "notes": cautions(ledger),
        "additive_share": ledger.additive_share,
        "variables": ledger.variables.reset_index().to_dict("records"),
        "interactions": joint.drop(columns=["rows", "effect", "consistency"]).to_dict("records"),
    }


def percent(share: float) -> str:
    """To one decimal place, where 100% is kept for a share that misses nothing."""
    return f"{share if share > 1 - 1e-9 else min(share, 0.999):z.1%}"


def _additivity(ledger: Ledger) -> str:
    share, rows = ledger.additive_share, counted(len(ledger.rows), "row")
    if math.isnan(share):
        return f"The output does not vary over {rows}, so there is no telling how additive it is."
    if not (ledger.concepts["order"] >= 2).any() and share > 1 - 1e-9:
        return f"The model is additive on these {rows}: no variables interact."
    if share <= 0:
        return f"The model is not additive: over these {rows}, own effects explain nothing."
    verdict = "nearly" if share >= _NEARLY else "mostly" if share >= _MOSTLY else "not"
    return (
        f"The model is {verdict} additive: the variables' own effects explain {percent(share)} of "
        f"its variance over these {rows}."
    )


def _matters(names: list[str]) -> str:
    if len(names) == 1:
        return f"The variable {names[0]} matters"
    return f"The variables {', '.join(names[:-1])} and {names[-1]} matter"


def _table(measure: str, sizes: Any, shares: Any, noun: str, labels: list[str]) -> list[str]:
    number = wording.signed_format(sizes)
    rows = []
    for size, h2, label in zip(sizes, shares, labels, strict=True):
        share = "" if math.isnan(h2) else f"{h2:.3f}"
        rows.append(f"  {number(size).removeprefix('+'):>10}  {share:>6}  {label}")
    return ["", f"  {measure:>10}  {'H²':>6}  {noun}", *rows]

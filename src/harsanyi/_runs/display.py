"""A run in words, for terminals and pages, and as JSON for programs."""

import json
import textwrap
from dataclasses import asdict

import pandas as pd

from harsanyi._core import wording
from harsanyi._core.export import strict
from harsanyi._core.keys import Key
from harsanyi._core.wording import counted, printable
from harsanyi._runs import findings
from harsanyi._runs.store import SUMMARIES_ONLY, Store
from harsanyi._runs.views import of_target, strongest

_TARGETS, _CONCEPTS = 3, 8  # printed


def label(concept: Key) -> str:
    return wording.key_label(concept)


def facts(run: Store) -> list[tuple[str, str]]:
    tally = run.tally
    sizes, r2 = tally.rows["concepts"], tally.rows["r2"]
    entries = [
        ("baseline", tally.subject.baseline),
        ("summaries", f"median {sizes.median():g} concepts ({sizes.min()} to {sizes.max()})"),
        ("R²", f"median {wording.r2_text(r2.median())}, lowest {wording.r2_text(r2.min())}"),
        ("estimated", f"{counted(tally.estimated, 'row')}, from samples of masks"),
    ]
    return [(name, printable(text)) for name, text in entries[: 3 + bool(tally.estimated)] if text]


def cautions(run: Store) -> list[str]:
    notes = run.tally.notes
    lines = [printable(f"On {counted(count, 'row')}, for example: {note}") for note, count in notes]
    if not run.has_dividends:
        lines.append(SUMMARIES_ONLY)
    if run.tally.separate:
        lines.append(
            "The rows explain different outputs of the model (without a target, each its largest), "
            "which the views keep apart. Give a target to explain one output on all rows."
        )
    return lines


def cells(concepts: pd.DataFrame) -> list[list[str]]:
    """A header and rows of text for part of `Run.concepts`, the concept last."""
    signed = wording.signed_format(concepts["effect"])
    rows = [
        [
            *(signed(row["strength"]).removeprefix("+"), share(row["share"])),
            *(signed(row["effect"]), share(row["consistency"]), label(row["concept"])),
        ]
        for row in concepts.to_dict("records")
    ]
    return [["strength", "in rows", "mean effect", "same sign", "concept"], *rows]


def share(fraction: float) -> str:
    """A percentage, where 0% and 100% are kept for none and all."""
    return "<1%" if 0 < fraction < 0.01 else ">99%" if 0.99 < fraction < 1 else f"{fraction:.0%}"


def as_text(run: Store) -> str:
    lines = [run.status]
    if run.finished and run.is_review:
        lines += findings.as_lines(run.ledger(None))
    elif run.finished:
        lines += [f"  {name + ':':<12}{text}" for name, text in facts(run)]
        found, concepts = run.targets, strongest(run.concepts, None, _CONCEPTS)
        for target, count in found[:_TARGETS]:
            table = cells(of_target(concepts, target))
            widths = [max(map(len, column)) for column in zip(*table, strict=True)][:-1]
            lines += ["", f"Strongest concepts in {run.output(target)} ({counted(count, 'row')}):"]
            lines += ["  ".join(["", *map(str.rjust, row, widths), row[-1]]) for row in table]
        if len(found) > _TARGETS:
            lines += ["", f"Not shown: {counted(len(found) - _TARGETS, 'rarer target')}."]
        lines += [f"\n{textwrap.fill(caution, 100)}" for caution in cautions(run)]
    for row, cause in list(run.failures.items())[:3]:
        lines += ["", textwrap.shorten(printable(f"Row {row} failed with {cause}"), 300)]
    return "\n".join(lines)


def as_json(run: Store, top: int) -> str:
    document = {
        "rows": run.manifest.rows,
        "finished": run.finished,
        "settings": asdict(run.manifest.settings),
        "failures": [{"row": row, "cause": cause} for row, cause in run.failures.items()],
    }
    if run.finished and run.is_review:
        document |= findings.as_entries(run.ledger(None), top)
    elif run.finished:
        tally = run.tally
        concepts = strongest(run.concepts, None, top).drop(columns="mean")
        orders = [] if tally.orders is None else tally.orders.reset_index().to_dict("records")
        document |= {
            "unit": tally.subject.unit,
            "baseline": tally.subject.baseline,
            "notes": cautions(run),
            "targets": [{"target": target, "rows": count} for target, count in run.targets],
            "concepts": concepts.to_dict("records"),
            "by_order": orders,
            "worst": run.worst(10).reset_index().to_dict("records"),
        }
    return json.dumps(strict(document), indent=2, ensure_ascii=False) + "\n"

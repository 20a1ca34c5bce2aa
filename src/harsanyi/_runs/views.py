"""Tables across the rows of a run, each from one pass that keeps no row's concepts."""

import re
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core import checks
from harsanyi._core.concepts import Concepts
from harsanyi._core.feedback import notify
from harsanyi._core.keys import term_of
from harsanyi._core.subject import Scalar, Subject
from harsanyi._runs.ledger import Ledger
from harsanyi._runs.recurrence import Recurrence
from harsanyi._runs.sheets import Sheet
from harsanyi._solve.orders import Pool

Summaries = Iterable[tuple[int, Concepts]]

CONCEPT_COLUMNS = [
    *("target", "concept", "order", "rows", "share"),
    *("strength", "effect", "consistency", "mean"),
]
_ROW_COLUMNS = ("row", "prediction", "masked_output", "concepts", "r2")
_MOST_NOTES = 20


@dataclass(frozen=True)
class Tally:
    rows: pd.DataFrame
    concepts: pd.DataFrame
    orders: pd.DataFrame | None
    subject: Subject  # of the first row
    estimated: int  # rows
    notes: list[tuple[str, int]]  # an example of each kind, and the number of rows with one
    separate: bool  # whether the targets are several outputs, which need not share a scale


def tally(summaries: Summaries, sheets: Iterable[Sheet] | None = None) -> Tally:
    """The strength of concepts comes from the same rows' `sheets`, where there are any."""
    recurrence, numbers, targets = Recurrence(), array("d"), []
    pool = Pool()
    notes: dict[str, tuple[str, int]] = {}
    shared: dict[Scalar, Scalar] = {}
    subject, estimated = None, 0
    for row, summary in summaries:
        subject = subject or summary.subject
        if summary.subject.unit != subject.unit:
            raise ValueError(
                f"Row {row} is in {summary.subject.unit} and earlier rows are in "
                f"{subject.unit}; effects in different units cannot be pooled."
            )
        recurrence.add(summary)
        numbers.extend(
            (
                row,
                summary.prediction,
                summary.masked_output,
                len(summary.terms),
                summary.r2,
            )
        )
        targets.append(shared.setdefault(summary.subject.target, summary.subject.target))
        estimated += summary.fidelity.estimated
        if summary.origin.profile is not None:
            pool.add(summary, summary.origin.profile)
        for note in summary.notes:
            if (kind := re.sub(r"[-\d.]+", "", note)) in notes or len(notes) < _MOST_NOTES:
                example, count = notes.get(kind, (note, 0))
                notes[kind] = (example, count + 1)
    assert subject is not None
    if sheets is not None:
        recurrence.use_dividends(sheets)
    rows = pd.DataFrame(np.reshape(numbers, (-1, len(_ROW_COLUMNS))), columns=_ROW_COLUMNS)
    rows.insert(0, "target", pd.Series(targets, dtype=object))
    rows = rows.astype({"row": np.int64, "concepts": np.int64}).set_index("row")
    separate = len(shared) > 1 and not subject.is_class
    orders = pool.frame() if pool.inputs and not separate else None
    return Tally(rows, recurrence.frame(), orders, subject, estimated, [*notes.values()], separate)


def of_target(frame: pd.DataFrame, target: Scalar) -> pd.DataFrame:
    return frame[np.array([own == target for own in frame["target"]], dtype=bool)]


def check_target(target: Scalar, targets: list[Scalar]) -> None:
    if target not in targets:
        raise ValueError(f"target is {target!r}, but this run has {checks.listing(targets)}.")


def strongest(concepts: pd.DataFrame, target: Scalar, top: int | None) -> pd.DataFrame:
    if target is not None:
        check_target(target, list(dict.fromkeys(concepts["target"])))
        concepts = of_target(concepts, target)
    if top is not None:
        groups = concepts.groupby(_codes(concepts), sort=False)
        concepts = groups.head(checks.whole_number("top", top))
    return concepts.reset_index(drop=True)


def interactions(ledger: Ledger, order: int | None, top: int | None) -> pd.DataFrame:
    found, highest = ledger.concepts, ledger.outline.order
    if order is not None:
        checks.whole_number("order", order, 2)
    if highest is not None and (order is None or order > highest):
        limit = (
            f"The rows have too many concepts to keep all, and this run has up to order {highest}."
        )
        if order is not None:
            raise ValueError(f"{limit} Ask for a lower order, or join variables into groups.")
        notify(f"{limit} Shapley values, the additive share and each variable's H² count all.")
    found = found[found["order"] >= 2 if order is None else found["order"] == order]
    found = found if top is None else found.head(checks.whole_number("top", top))
    return found.drop(columns=["rows", "effect", "consistency"]).reset_index(drop=True)


def coverage(concepts: pd.DataFrame) -> pd.DataFrame:
    groups = concepts["strength"].groupby(_codes(concepts), sort=False)
    covered = groups.cumsum() / groups.transform("sum")
    columns = {"concepts": groups.cumcount() + 1, "covered": covered.clip(upper=1.0)}
    return pd.DataFrame({"target": concepts["target"], **columns})


def _codes(frame: pd.DataFrame) -> Any:
    """Targets as integers, since grouping would drop the target None."""
    return pd.factorize(frame["target"], use_na_sentinel=False)[0]


def effects(summaries: Summaries, concepts: Sequence[Any]) -> list[pd.DataFrame]:
    """A frame for each concept, without the rows that lack one of its variables."""
    found: list[list[dict[str, Any]]] = [[] for _ in concepts]
    unknown: LookupError | None = None
    for row, summary in summaries:
        for concept, entries in zip(concepts, found, strict=True):
            try:
                term = term_of(concept, summary.names)
            except LookupError as error:
                unknown = unknown or error
                continue
            entry = {"row": row, "target": summary.subject.target}
            entry |= {
                "effect": summary.terms.effect(term),
                "kept": summary.terms.row(term) is not None,
            }
            values = summary.subject.values
            for name, value in ((summary.names[i], values[i]) for i in term.members if values):
                entry[f"{name} (value)" if name in entry else name] = value
            entries.append(entry)
    if unknown and not all(found):
        raise unknown
    return [pd.DataFrame(entries).set_index("row") for entries in found]


def true_effects(ledger: Ledger, concepts: Sequence[Any]) -> list[pd.DataFrame]:
    """The same from a ledger alone, where `kept` says whether the concept has an effect."""
    rows = pd.Index(ledger.outline.positions, name="row")
    targets = pd.Series([ledger.outline.subject.target] * len(rows), rows)
    values = ledger.values(list(dict.fromkeys(name for concept in concepts for name in concept)))
    assert values is not None
    frames = []
    for concept, effect in zip(concepts, ledger.dividends(concepts).T, strict=True):
        frame = pd.DataFrame({"target": targets, "effect": effect, "kept": effect != 0})
        for name in concept:
            frame[f"{name} (value)" if name in frame else name] = values[name].set_axis(rows)
        frames.append(frame)
    return frames

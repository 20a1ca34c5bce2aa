"""Two models on the same rows."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core.concepts import Concepts
from harsanyi._core.feedback import notify
from harsanyi._core.keys import unordered
from harsanyi._runs.recurrence import Key, Recurrence, with_gates
from harsanyi._runs.store import Store

_MEASURES = ("share", "strength", "effect")
_ROW_COLUMNS = ("row", "target", "target_other", "prediction", "prediction_other", "jaccard")


def compare(run: Store, other: Store) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The comparison by concept, and by row."""
    if run.manifest.data != other.manifest.data:
        raise ValueError(
            f"The runs in {run.folder} and {other.folder} are of different inputs. Explain the "
            "same rows, with the same columns, under both models."
        )
    sides, rows = (Recurrence(), Recurrence()), []
    both: Counter[Key] = Counter()
    alike: Counter[Key] = Counter()
    for row in np.flatnonzero(run.index.done & other.index.done).tolist():
        a, b = run.explained(row).summary, other.explained(row).summary
        if a.subject.unit != b.subject.unit:
            raise ValueError(
                f"One run is in {a.subject.unit} and the other in {b.subject.unit}; they must "
                "agree."
            )
        overlap = np.nan
        if a.subject.target == b.subject.target:
            sides[0].add(a)
            sides[1].add(b)
            first, second = _effects(a), _effects(b)
            both.update(shared := [key for key in first if key in second])
            alike.update(key for key in shared if (first[key] > 0) == (second[key] > 0))
            overlap = _jaccard(first, second)
        rows.append(
            (
                row,
                a.subject.target,
                b.subject.target,
                a.prediction,
                b.prediction,
                overlap,
            )
        )
    by_row = pd.DataFrame(rows, columns=_ROW_COLUMNS).set_index("row")
    _check_targets(by_row)
    if run.has_dividends and other.has_dividends:
        compared = np.isin(np.arange(run.manifest.rows), by_row.dropna(subset="jaccard").index)
        for side, opposite, store in zip(sides, sides[::-1], (run, other), strict=True):
            side.include(opposite)
            side.use_dividends(store.sheets(compared))
    return _side_by_side(sides[0].frame(), sides[1].frame(), both, alike), by_row


def _effects(summary: Concepts) -> dict[Key, float]:
    return {
        (summary.subject.target, unordered(concept)): effect for concept, effect in iter(summary)
    }


def _jaccard(first: dict[Key, float], second: dict[Key, float]) -> float:
    """`metrics.jaccard` by name, since the models may read different columns."""
    shared = sum(min(abs(effect), abs(second.get(key, 0.0))) for key, effect in first.items())
    either = sum(map(abs, first.values())) + sum(map(abs, second.values())) - shared
    return shared / either if either else 1.0


def _check_targets(by_row: pd.DataFrame) -> None:
    apart = int(by_row["jaccard"].isna().sum())
    remedy = "Give both runs one target, or each row's true label."
    if apart == len(by_row):
        raise ValueError(f"No row is finished in both runs with the same target. {remedy}")
    if apart:
        notify(f"{apart:,} of {len(by_row):,} rows differ in target and are left out. {remedy}")


def _side_by_side(
    first: pd.DataFrame, second: pd.DataFrame, both: Counter[Key], alike: Counter[Key]
) -> pd.DataFrame:
    entries: dict[Key, dict[str, Any]] = {}
    for suffix, frame in (("", first), ("_other", second)):
        for found in frame.to_dict("records"):
            key = (found["target"], unordered(found["concept"]))
            entry = entries.setdefault(key, {c: found[c] for c in ("target", "concept", "order")})
            entry |= {f"{measure}{suffix}": found[measure] for measure in _MEASURES}
            entry["agreement"] = alike[key] / both[key] if both[key] else np.nan
    rank = {target: i for i, target in enumerate(dict.fromkeys(key[0] for key in entries))}
    ordered = sorted(
        entries.values(),
        key=lambda e: (rank[e["target"]], -max(e.get("strength", 0), e.get("strength_other", 0))),
    )
    measures = [f"{measure}{suffix}" for measure in _MEASURES for suffix in ("", "_other")]
    frame = pd.DataFrame(ordered, columns=["target", "concept", "order", *measures, "agreement"])
    frame["target"] = pd.Series([entry["target"] for entry in ordered], dtype=object)
    return with_gates(frame.fillna(dict.fromkeys(measures[:4], 0.0)))

"""The summaries of rows: all that a review stores, or a sample where trees must make each one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harsanyi._core import wording
from harsanyi._core.concepts import Concepts
from harsanyi._core.feedback import progress
from harsanyi._present.review import packing
from harsanyi._runs.store import Store

_NODES = 300_000  # summaries times the nodes of the trees: a few seconds
_FEWEST, _MOST = 8, 60  # summaries that are made from trees
_CONCEPTS = 40  # that are shown of one summary
_NAMED = 8  # variables of a concept, beyond which it is described


@dataclass(frozen=True)
class Summaries:
    entries: dict[int, dict[str, Any]]  # by position
    chosen: int  # the rows that were taken for their interactions, if the rows are a sample

    def worst(self, count: int) -> list[int]:
        """In the order of `Run.worst`."""

        def badness(row: int) -> tuple[float, int, int]:
            return self.entries[row]["r2"], -self.entries[row]["count"], row

        return sorted(self.entries, key=badness)[:count]


def summaries_of(
    store: Store, ranks: dict[str, int], featured: Sequence[int], shuffled: Sequence[int]
) -> Summaries:
    """Up to half of a sample are the first `featured` rows, and the rest the first `shuffled`."""
    count = len(shuffled)
    if store.trees is not None:
        nodes = len(store.trees.reading.reader.grove.value)
        count = min(max(_NODES // nodes, _FEWEST), _MOST, count)
    chosen = featured[: count // 2] if count < len(shuffled) else []
    entries = {}
    with progress(count, "Summarising rows for the page", "rows") as advance:
        for row in sorted([*dict.fromkeys([*chosen, *shuffled])][:count]):
            entries[row] = _entry(store.explained(row).summary, ranks)
            advance(1)
    return Summaries(entries, len(chosen))


def _entry(summary: Concepts, ranks: dict[str, int]) -> dict[str, Any]:
    rows = list(summary.terms.strongest(_CONCEPTS))
    opposed = summary.unsupported(rows)
    concepts = []
    for row in rows:
        term = summary.terms.term(row)
        concept: dict[str, Any] = {
            "any": bool(term.is_or),
            "effect": packing.number(summary.terms.mean[row]),
            "opposed": row in opposed,
            "remainder": bool(summary.is_remainder(term)),
        }
        if len(term.members) > _NAMED:
            concept["label"] = wording.concept_label(
                term, wording.drawn_labels(summary.names, summary.subject)
            )
        else:
            concept["members"] = [ranks[summary.names[member]] for member in term.members]
        concepts.append(concept)
    return {
        "r2": round(float(summary.r2), 9),
        "fit": wording.r2_text(summary.r2),
        "count": len(summary.terms),
        "concepts": concepts,
        "cautions": summary.cautions(),
    }

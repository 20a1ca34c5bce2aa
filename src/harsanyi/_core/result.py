"""What a `Concepts` holds: terms, what they explain, and how far they can be trusted."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from harsanyi._core import records
from harsanyi._core.evidence import Evidence
from harsanyi._core.keys import Key, Term, gate_of
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import Subject
from harsanyi._core.terms import Dense, Sparse

FORMAT = 2  # of stored results and runs
Kind = Literal["complete", "pruned", "fitted", "estimated"]
_ENOUGH_DRAWS = 6  # fewer share a sign by chance more than one time in twenty
_UNLISTED = (
    "These trees have too many dividends to list, so only those of one or two variables are. "
    "Shapley values, summaries and the effect of any set that you name use all of them."
)


@dataclass(frozen=True, eq=False)
class Result:
    """Field names are keys in stored results: add fields with defaults, and rename none."""

    names: tuple[str, ...]
    kind: Kind  # how the effects were found, which says nothing of how they are stored
    terms: Dense | Sparse = field(metadata={"prefix": ""})  # of its arrays' names in a file
    subject: Subject
    evidence: Evidence

    @property
    def exact(self) -> bool:
        return self.kind == "complete"

    @property
    def is_summary(self) -> bool:
        return self.kind in ("pruned", "fitted")

    @property
    def masked_output(self) -> float:
        return float(self.terms.mean[0])

    @property
    def notes(self) -> tuple[str, ...]:
        unlisted = isinstance(self.terms, Sparse) and self.terms.whole is not None
        return (*self.subject.notes, *self.evidence.notes, *([_UNLISTED] if unlisted else []))

    def with_evidence(self, **changes: Any) -> "Result":
        return replace(self, evidence=replace(self.evidence, **changes))

    def with_note(self, note: str) -> "Result":
        return self.with_evidence(notes=(*self.evidence.notes, note))

    def key(self, row: int) -> Key:
        return self.terms.term(row).key(self.names)

    def items(self) -> Iterator[tuple[Any, float]]:
        """Each non-empty concept with its mean effect."""
        mean = self.terms.mean
        return ((self.key(row), float(mean[row])) for row in range(1, len(mean)))

    def columns(self, rows: list[int]) -> dict[str, Any]:
        """The columns that are shown for some rows."""
        keys, evidence = [self.key(row) for row in rows], self.evidence
        columns: dict[str, Array] = {
            "order": np.array([len(key) for key in keys], dtype=np.int64),
            "effect": self.terms.mean[rows],
        }
        if self.terms.has_or:
            columns = {"gate": np.array([gate_of(key) for key in keys], dtype=object), **columns}
        if self.terms.draws is not None:
            columns |= _spread(self.terms.effects[:, rows])
        if evidence.dividends is not None:
            columns["dividend"] = evidence.dividends[rows]
        if evidence.measured is not None:
            columns |= {name: part[rows] for name, part in evidence.measured.columns().items()}
        return {"concept": keys, **columns}

    def exported(self, rows: list[int]) -> dict[str, Any]:
        """For frames and files, whose columns do not depend on how a wide game was explained."""
        columns = self.columns(rows)
        if self.evidence.is_wide_exact:
            columns |= {"se": np.zeros(len(rows)), "confidence": np.ones(len(rows))}
        return columns


def restore_result(tree: dict[str, Any], arrays: Any) -> Result:
    """Undo `records.flatten`, for any format up to `FORMAT`."""
    if "terms" in tree:
        return records.restore(Result, tree, arrays)
    # Format 1 has the effects beside a list of AND sets, which a complete table lacks.
    n, effects, sets = len(tree["names"]), arrays[tree["effects"]["array"]], tree["sets"]
    terms: Dense | Sparse
    if sets is None:
        terms = Dense(n, effects)
    else:
        terms = Sparse.of(n, [Term(tuple(members)) for members in sets[1:]], effects)
    return records.restore(Result, tree | {"terms": terms}, arrays)


def _spread(draws: Floats) -> dict[str, Array]:
    count = len(draws)
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    sd = draws.std(axis=0, ddof=min(1, count - 1))
    certain = ((low > 0) | (high < 0)) & (count > 1)
    if 1 < count < _ENOUGH_DRAWS:
        from scipy.special import stdtrit

        certain &= np.abs(draws.mean(axis=0)) > stdtrit(count - 1, 0.99) * sd / np.sqrt(count)
    return {"sd": sd, "low": low, "high": high, "certain": certain}

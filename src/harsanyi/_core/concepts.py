"""A set of concepts with their effects, which is itself a game."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from harsanyi._core import checks, display, export, lattice, records
from harsanyi._core.evidence import Evidence
from harsanyi._core.lattice import Array, Floats, Positions
from harsanyi._core.subject import Scalar, Subject

if TYPE_CHECKING:
    import pandas as pd

Kind = Literal["complete", "pruned", "fitted", "estimated"]
_MAX_ROWS = 1 << 20


@dataclass(frozen=True, eq=False, repr=False)
class Concepts:
    """Concepts and their effects, as `explain`, `summarize` and `load` return them.

    `c["age", "sex"]` and `c[0, 3]` give an effect: 0.0 for a concept that is not held, the mean
    where there are draws. `c[()]` is the output with everything masked. `c(masks)` rebuilds the
    model's output. `len(c)` and iteration, which gives (concept, effect) pairs, leave out the
    empty concept.

    Attributes:
        names: the variables.
        kind: "complete", "pruned", "fitted" or "estimated".
    """

    names: tuple[str, ...]
    kind: Kind
    # (k,) or (draws, k). Entry 0 is the empty concept. A complete table has no `_sets`,
    # and is indexed by bit mask.
    _effects: Floats
    _sets: tuple[Positions, ...] | None
    _subject: Subject
    _evidence: Evidence

    def __post_init__(self) -> None:
        count = 1 << len(self.names) if self._sets is None else len(self._sets)
        if self._effects.ndim not in (1, 2) or self._effects.shape[-1] != count:
            raise ValueError(f"{count} concepts cannot have effects of shape {self._effects.shape}")
        self._effects.setflags(write=False)

    @property
    def exact(self) -> bool:
        """Whether the effects are the true dividends of a complete table."""
        return self.kind == "complete"

    @property
    def r2(self) -> float:
        """Faithfulness to the model: 1 - mean squared error / variance, over uniform masks."""
        return self._evidence.r2

    @property
    def r2_interval(self) -> tuple[float, float] | None:
        """Where `r2` is estimated, its 95% interval."""
        measured = self._evidence.measured
        return None if measured is None else (measured.r2_low, measured.r2_high)

    @property
    def nearly_full_r2(self) -> float | None:
        """For an estimate, R² on masks that remove only one to three variables."""
        measured = self._evidence.measured
        return None if measured is None else measured.nearly_full_r2

    @property
    def calls(self) -> int:
        """The number of masks on which the model was evaluated."""
        return self._evidence.calls

    @property
    def prediction(self) -> float:
        """The model's output on the unmasked input, in `unit`."""
        return self._evidence.prediction

    @property
    def target(self) -> Scalar:
        """The class or output explained; None for a model with one output."""
        return self._subject.target

    @property
    def unit(self) -> str:
        """The scale of the effects: log-odds, probability, decision function or value."""
        return self._subject.unit

    @property
    def draws(self) -> int | None:
        """The number of draws behind each effect, if there are any."""
        return len(self._effects) if self._effects.ndim == 2 else None

    @property
    def notes(self) -> tuple[str, ...]:
        """Reasons to read this result with care."""
        return self._subject.notes + self._evidence.notes

    def __len__(self) -> int:
        return int(self._effects.shape[-1]) - 1

    def __getitem__(self, concept: Any) -> float:
        row = self._row(checks.positions_of(concept, self.names))
        return 0.0 if row is None else float(self._mean[row])

    def __contains__(self, concept: object) -> bool:
        return self._row(checks.positions_of(concept, self.names)) is not None

    def __iter__(self) -> Iterator[tuple[tuple[str, ...], float]]:
        return ((self._concept(row), float(self._mean[row])) for row in range(1, len(self) + 1))

    def __call__(self, masks: ArrayLike) -> Floats:
        """For each mask, the sum of the effects of the concepts whose variables are all present."""
        batch = checks.as_masks(masks, len(self.names))
        if self._sets is None:
            values = self._values[lattice.to_codes(batch)]
        else:
            columns, values = np.ascontiguousarray(batch.T), np.zeros(len(batch))
            for members, effect in zip(self._sets, self._mean, strict=True):
                values += effect * columns[list(members)].all(axis=0)
        return values[0] if np.ndim(masks) == 1 else values

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Concepts) and records.equal(self, other)

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)

    def to_frame(self, top: int | None = None) -> "pd.DataFrame":
        """One row for each of the `top` strongest concepts (by default all), strongest first.

        The columns are `concept`, `order` and `effect`. Draws add `sd`, `low` and `high`, which
        bound 95% of the draws, and `certain`: whether both bounds have one sign. Fitted
        concepts add their true `dividend`, and estimated ones say how sure they are.
        """
        import pandas as pd

        return pd.DataFrame(self._columns(self._strongest(top)))

    def to_csv(self, path: str | PathLike[str] | None = None, *, top: int | None = None) -> str:
        """The rows of `to_frame` after the empty concept, as CSV. Also written to `path`."""
        return export.as_csv(self, path, top)

    def to_json(self, path: str | PathLike[str] | None = None, *, top: int | None = None) -> str:
        """What was explained, how well, and the concepts, as JSON. Also written to `path`."""
        return export.as_json(self, path, top)

    @cached_property
    def _mean(self) -> Floats:
        return self._effects if self.draws is None else self._effects.mean(axis=0)

    @cached_property
    def _values(self) -> Floats:
        """The rebuilt output on all 2^n masks."""
        if self._sets is None:
            return lattice.subset_sums(self._mean.copy())
        table = np.zeros(1 << len(self.names))
        table[[lattice.to_code(members) for members in self._sets]] = self._mean
        return lattice.subset_sums(table)

    @cached_property
    def _rows(self) -> dict[Positions, int]:
        return {members: row for row, members in enumerate(self._sets or ())}

    def _row(self, members: Positions) -> int | None:
        return lattice.to_code(members) if self._sets is None else self._rows.get(members)

    def _members(self, row: int) -> Positions:
        return lattice.to_positions(row) if self._sets is None else self._sets[row]

    def _concept(self, row: int) -> tuple[str, ...]:
        return tuple(self.names[position] for position in self._members(row))

    def _strongest(self, top: int | None) -> list[int]:
        """Rows of the non-empty concepts, by falling |effect|."""
        count = len(self) if top is None else min(checks.whole_number("top", top, 0), len(self))
        if count > _MAX_ROWS:
            raise ValueError(
                f"{count:,} concepts are too many to list; the limit is {_MAX_ROWS:,}. "
                "Ask for the strongest with top=, or summarize first."
            )
        return [int(row) + 1 for row in lattice.largest(np.abs(self._mean[1:]), count)]

    def _columns(self, rows: list[int]) -> dict[str, Any]:
        concepts = [self._concept(row) for row in rows]
        columns: dict[str, Array] = {
            "order": np.array([len(concept) for concept in concepts], dtype=np.int64),
            "effect": self._mean[rows],
        }
        if self.draws is not None:
            draws = self._effects[:, rows]
            low, high = np.quantile(draws, [0.025, 0.975], axis=0)
            sd = draws.std(axis=0, ddof=min(1, self.draws - 1))
            certain = ((low > 0) | (high < 0)) & (self.draws > 1)
            columns |= {"sd": sd, "low": low, "high": high, "certain": certain}
        if self._evidence.dividends is not None:
            columns["dividend"] = self._evidence.dividends[rows]
        if self._evidence.measured is not None:
            columns |= {key: part[rows] for key, part in self._evidence.measured.columns().items()}
        return {"concept": concepts, **columns}


def as_concepts(value: object) -> Concepts:
    return checks.instance(value, Concepts, "Pass the result of explain or summarize.")

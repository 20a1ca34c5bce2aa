"""Scores rows in batches, and finds the rows on which a model fails, and the cells to blame."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from harsanyi._core.feedback import progress
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import scalar
from harsanyi._core.wording import counted
from harsanyi._masking.tables.rows import Rows

_GIVE_UP = 64  # failed rows before any that works, after which the fault is no row's
_LONE_BLAMES = 8  # searches that explained one row only, after which none is tried
_CONFIRMED = 3  # other rows with the same cell, which must fail too


class CellError(ValueError):
    """The model fails wherever one column holds one value."""


@dataclass(eq=False)
class RowScorer:
    """Halves a batch that fails until one row is left, and then asks which cell is to blame.

    All rows with that cell then count as failed, so that 2,000 of them cost a few calls.
    """

    score: Callable[[Any], Floats]  # from a batch to an array whose last axis is its rows
    rows: Rows
    columns: tuple[str, ...]
    sound: Rows | None = None  # one row that the model scores
    errors: dict[int, Exception] = field(default_factory=dict)
    _unexplained: list[int] = field(default_factory=list)
    _lone_blames: int = 0

    def run(self, size: int) -> list[tuple[Array, Floats]]:
        """Return the positions and scores of batches of at most `size` rows, and fill `errors`."""
        count, done = len(self.rows), []
        waiting = np.split(np.arange(count), range(size, count, size))[::-1]
        scored = reported = 0
        with progress(count, "Scoring the rows", "rows") as advance:
            while waiting:
                positions = waiting.pop()
                positions = positions[~np.isin(positions, list(self.errors))]
                found = self._tried(positions) if len(positions) else None
                if isinstance(found, Exception) and len(positions) > 1:
                    waiting += self._halves(positions)
                elif isinstance(found, Exception):
                    self._fail(int(positions[0]), found)
                elif found is not None:
                    done.append((positions, found))
                    scored += len(positions)
                    self.sound = self.rows.take(positions[:1]) if self.sound is None else self.sound
                self._blame()
                # The time of the first searches says nothing of what is left.
                if scored >= size or self._lone_blames >= _LONE_BLAMES:
                    advance(scored + len(self.errors) - reported)
                    reported = scored + len(self.errors)
        return done

    def _tried(self, positions: Array) -> Floats | Exception:
        return self._answer(self.rows.take(positions).batch())

    def _answer(self, batch: Any) -> Floats | Exception:
        try:
            return self.score(batch)
        except Exception as error:  # a model may refuse in any way
            return error

    def _halves(self, positions: Array) -> list[Array]:
        """Until a row has worked they are random, since those that fail may follow a pattern."""
        if self.sound is None:
            positions = np.random.default_rng(0).permutation(positions)
        return np.array_split(positions, 2)[::-1]

    def _fail(self, position: int, error: Exception) -> None:
        self.errors[position] = error
        self._unexplained.append(position)
        if self.sound is None and len(self.errors) == min(_GIVE_UP, len(self.rows)):
            raise next(iter(self.errors.values()))

    def _blame(self) -> None:
        while self.sound is not None and self._unexplained and self._lone_blames < _LONE_BLAMES:
            position = self._unexplained.pop()
            if isinstance(error := self.errors[position], CellError):
                continue
            column = self._culprit(self.sound.stacked(self.rows.take([position])))
            alike = [] if column is None else self._failing_alike(position, column)
            self._lone_blames += len(alike) < 2
            if column is not None and alike:
                value = scalar(self.rows.cell(position, column))
                cause = str(error).strip().partition("\n")[0].rstrip(".")
                named = CellError(
                    f"The model fails where {self.columns[column]!r} is "
                    f"{'missing' if value is None else repr(value)}, as in "
                    f"{counted(len(alike), 'row')} ({type(error).__name__}: {cause})."
                )
                named.__cause__ = error
                self.errors |= dict.fromkeys(alike, named)

    def _culprit(self, pair: Rows) -> int | None:
        """The column whose cell in the second row makes the first fail, if one alone does."""

        def fails(columns: Array) -> bool:
            present = np.isin(np.arange(len(self.columns)), columns)[None]
            return isinstance(self._answer(pair.mixed(present, 1, np.zeros(1, int))), Exception)

        suspects = np.flatnonzero(pair.varies())
        if fails(suspects[:0]):  # the first row works in company only
            return None
        while len(suspects) > 1:
            suspects = next(filter(fails, np.array_split(suspects, 2)), suspects[:0])
        return int(suspects[0]) if len(suspects) else None

    def _failing_alike(self, position: int, column: int) -> list[int]:
        """The rows that share a failed row's cell, or none if some of those work."""
        codes = self.rows.codes([column])
        alike = np.flatnonzero(codes == codes[position])
        tried = np.unique(alike[np.linspace(0, len(alike) - 1, _CONFIRMED).astype(int)])
        others = (self._tried(np.array([row])) for row in tried if row != position)
        return alike.tolist() if all(isinstance(found, Exception) for found in others) else []

"""The work of a run: how rows are explained, and how stored rows are checked against the model."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from harsanyi._core.checks import LimitError
from harsanyi._core.concepts import Concepts
from harsanyi._core.game import Game, check_game
from harsanyi._runs import probe, threads
from harsanyi._runs.data import Data
from harsanyi._runs.entries import Entry, entry_of, sheet_of, stored_form
from harsanyi._runs.shards import Explained, Failure, Probe, Settings, Shard
from harsanyi._runs.sheets import Sheet
from harsanyi._solve.explain import concepts_of

LONGEST = 4.0  # seconds, after which a task hands back the rows that it has not begun
_LARGEST = 1 << 22  # effects in one task, which then ends likewise


@dataclass
class Done:
    """The first rows of a task. A row that the run's trees can give again has no result."""

    results: dict[int, Explained | Failure | None] = field(default_factory=dict)
    sheets: list[Sheet] = field(default_factory=list)
    probe: Probe | None = None
    refusal: LimitError | None = None  # of the last row
    alike: bool = False  # whether the other rows have as many variables as that one


class Job(ABC):
    """It is pickled for the workers."""

    label = "The model"  # in a message

    @property
    def block(self) -> int:
        """The fewest rows that are worth a task."""
        return 1

    @property
    def notes(self) -> tuple[str, ...]:
        """The warnings that hold for all rows, and were given before the work."""
        return ()

    @abstractmethod
    def explain(self, rows: list[int], data: Data, settings: Settings) -> Done:
        """`data` holds those rows, in order."""

    @abstractmethod
    def difference(self, shard: Shard, data: Data) -> str | None:
        """How the model departs from the one that explained a shard's rows, if it does."""


class GameJob(Job):
    """Explains and summarises row by row."""

    @abstractmethod
    def game(self, data: Data, position: int) -> Game: ...

    def whole(self, game: Game, budget: int | None, seed: int) -> tuple[Concepts, Entry]:
        result = concepts_of(game, budget, seed)
        return result, entry_of(result)

    def explain(self, rows: list[int], data: Data, settings: Settings) -> Done:
        done, start, size = Done(), time.monotonic(), 0
        entries: dict[tuple[Any, ...], dict[int, Entry]] = {}
        for position, row in enumerate(rows):
            try:
                game = self.game(data, position)
                done.alike = game.subject.medium == "table"
                threads.include_torch()
                # With one seed, estimates would share their errors, which would seem to recur.
                whole, entry = self.whole(game, settings.budget, settings.seed + row)
                done.results[row] = _stored(whole, settings)
                done.probe = done.probe or probe.take_probe(game, row)
            except (Exception, SystemExit) as error:
                done.results[row] = Failure.of(error)
                done.refusal = LimitError(*error.args) if isinstance(error, LimitError) else None
            else:
                kind = (whole.names, whole.subject.target, whole.subject.unit)
                entries.setdefault(kind, {})[row] = entry
                size += whole.terms.effects.size if settings.keep == "all" else len(entry.sets)
            if done.refusal or time.monotonic() - start > LONGEST or size > _LARGEST:
                break
        for (names, *_), alike in entries.items():
            sheet = sheet_of([*alike], names, [*alike.values()])
            done.sheets.append(stored_form(sheet, settings.review))
        return done

    def difference(self, shard: Shard, data: Data) -> str | None:
        asked = shard.header.probe
        for row in shard.header.rows:
            if isinstance(stored := shard[row], Explained):
                own = asked if asked and asked.row == row else None
                if found := probe.difference(self.game(data, row), stored.summary, own):
                    return f"in row {row}, {found}"
        return None


@dataclass(frozen=True)
class FunctionJob(GameJob):
    """A function of the user's makes each game."""

    make_game: Callable[[Any], Game]
    label = "make_game"

    def game(self, data: Data, position: int) -> Game:
        game = self.make_game(data[position])
        return check_game(game, "make_game must return a game, as tabular does.")


def _stored(whole: Concepts, settings: Settings) -> Explained:
    summary = settings.summary(whole)
    summary = replace(summary, measured=None).with_origin(table=None)
    return Explained(summary, whole if settings.keep == "all" else None)

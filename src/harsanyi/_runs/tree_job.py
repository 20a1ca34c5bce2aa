"""The work of reviewing a tree model: blocks of rows through its trees, with no summaries."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import Subject, scalars
from harsanyi._masking.tabular.rows import Rows
from harsanyi._masking.tabular.setup import Setup
from harsanyi._masking.tabular.trees import TreeGame
from harsanyi._models.probing import shaped, unknown_categories
from harsanyi._runs.data import Data
from harsanyi._runs.jobs import Done, Job
from harsanyi._runs.shards import Failure, Settings, Shard
from harsanyi._runs.sheets import shared_subject
from harsanyi._runs.sifting import sift
from harsanyi._runs.tree_sheets import TreeSheets
from harsanyi._trees.leaves import Leaves

_BLOCK = 2048  # rows
_WALKS = 300_000  # in one block of deep trees: a few seconds


@dataclass(frozen=True, eq=False)
class TreeJob(Job):
    setup: Setup
    first: TreeGame  # of any row

    @property
    def block(self) -> int:
        reader = self.first.reading.reader
        if isinstance(reader, Leaves):
            return min(_BLOCK, 4 * reader.paths.rows_at_once)
        return min(_BLOCK, max(1, _WALKS // (len(reader.background) * len(reader.grove.roots))))

    def explain(self, rows: list[int], data: Data, settings: Settings) -> Done:
        rows = rows[: self.block]
        read, errors = sift(lambda some: self._read(data, some), len(rows))
        done = Done(dict.fromkeys(rows))
        done.results |= {rows[place]: Failure.of(error) for place, error in errors.items()}
        if not read:
            return done
        kept = np.delete(rows, list(errors))
        features, scores, values, notes = map(np.concatenate, zip(*read, strict=True))
        subject = self._subject.noted(*notes)
        sheet = self._sheets.sheet(kept, features, self.first.names, subject)
        missed = self.first.trees.misses(sheet.prediction, scores)
        for place in np.flatnonzero(missed):
            done.results[int(kept[place])] = _mismatch(sheet.prediction[place], scores[place])
        if missed.all():
            return done
        if missed.any():
            sheet = self._sheets.sheet(kept[~missed], features[~missed], sheet.names, sheet.subject)
        columns = tuple(map(scalars, values[~missed].T.tolist()))
        done.sheets.append(replace(sheet, values=columns, sample_error=self._sample_error))
        return done

    def difference(self, shard: Shard, data: Data) -> str | None:
        """The trees are known to be the same, but what comes before them may have changed."""
        for sheet in shard.sheets:
            features = self._encoded(self._rows(data, sheet.rows))
            assert sheet.features is not None
            if not np.array_equal(features, sheet.features, equal_nan=True):
                return "its trees read the rows as other numbers"
            if (sheet.names, sheet.subject.target) != (self.first.names, self._subject.target):
                return "its variables or its class have other names"
        return None

    def _read(self, data: Data, positions: Array) -> tuple[Floats, Floats, Array, Array]:
        """Some rows as the trees read them, their scores by the model, their values, and notes."""
        rows, single = self._rows(data, positions), self.first.single
        scores = single.scorer(shaped(single.model.predict(rows.batch()), len(rows), None))
        values = np.column_stack([column.astype(object) for column in self.setup.values(rows)])
        notes = np.array(unknown_categories(single.model, rows.batch), object)
        return self._encoded(rows), scores, values, notes

    def _rows(self, data: Data, positions: Array) -> Rows:
        return self.setup.layout.rows(data.table(positions), "data")

    def _encoded(self, rows: Rows) -> Floats:
        return np.vstack([*self.first.trees.encoded(rows)])

    @cached_property
    def _sheets(self) -> TreeSheets:
        return TreeSheets(self.first.reading)

    @cached_property
    def _subject(self) -> Subject:
        return shared_subject([self.first.subject])

    @cached_property
    def _sample_error(self) -> float:
        return self.first.reading.sample_error(self.first.row, self.first.subject.population)


def _mismatch(found: float, score: float) -> Failure:
    cause = f"The trees give {found:.7g} for this row, but the model itself gives {score:.7g}."
    return Failure.of(ValueError(cause))

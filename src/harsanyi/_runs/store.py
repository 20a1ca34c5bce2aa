"""What is in a run's folder, read as it is needed. `Run` is its public face."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core import checks
from harsanyi._core.concepts import Concepts
from harsanyi._core.feedback import progress, warn
from harsanyi._core.keys import AnyOf, term_of
from harsanyi._core.lattice import Masks
from harsanyi._core.subject import Scalar, Subject
from harsanyi._core.wording import counted, printable
from harsanyi._runs import folders, views
from harsanyi._runs.entries import entry_of, sheet_of
from harsanyi._runs.ledger import Ledger
from harsanyi._runs.shards import Explained, Failure, Manifest, Shard
from harsanyi._runs.sheets import Sheet
from harsanyi._runs.threads import single_threaded
from harsanyi._runs.tree_sheets import TreeSheets

SUMMARIES_ONLY = (
    "Rows stored in format 1 have only their summaries, which leave out weak variables and "
    "interactions. Explain the rows again, into a new folder, to have their true dividends."
)


class Store:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self._shard = lru_cache(maxsize=4)(open_shard)
        self._from_trees = lru_cache(maxsize=64)(self._explain)
        self._ledgers: dict[Scalar, Ledger] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.folder, self.manifest)

    @property
    def is_review(self) -> bool:
        return self.manifest.settings.review

    @property
    def has_dividends(self) -> bool:
        return self.index.format > 1 or self.manifest.settings.keep == "all"

    @property
    def finished(self) -> int:
        return int(self.index.done.sum())

    @property
    def failures(self) -> dict[int, str]:
        rows = np.flatnonzero((self.index.place >= 0) & ~self.index.done).tolist()
        stored = ((row, self._shard_of(row)[row]) for row in rows)
        return {row: failure.cause for row, failure in stored if isinstance(failure, Failure)}

    @property
    def status(self) -> str:
        rows, failed = self.manifest.rows, len(self.failures)
        parts = [f"{self.finished:,} of {counted(rows, 'row')} explained"]
        if failed:
            parts.append(f"{failed:,} failed")
        if waiting := rows - self.finished - failed:
            parts.append(f"{waiting:,} not done yet")
        return ", ".join(parts) + "."

    @property
    def subject(self) -> Subject:
        """Of some finished row."""
        self._check_finished()
        return next(self.sheets()).subject if self.is_review else self.tally.subject

    @property
    def targets(self) -> list[tuple[Scalar, int]]:
        """Each target with its number of rows, the commonest first."""
        if self.is_review:
            return [(self.subject.target, self.finished)]
        return Counter(self.tally.rows["target"]).most_common()

    def output(self, target: Scalar) -> str:
        """The explained number in words."""
        return printable(replace(self.subject, target=target).output)

    def orders_of(self, target: Scalar) -> pd.DataFrame | None:
        views.check_target(target, [own for own, _ in self.targets])
        rows = views.of_target(self.tally.rows, target).index
        return views.tally((row, self.explained(row).summary) for row in rows).orders

    def worst(self, top: int) -> pd.DataFrame:
        rows = self.tally.rows
        return rows.iloc[np.lexsort((-rows["concepts"], rows["r2"].round(9)))[:top]].copy()

    def labelled(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A review's rows go by the data's index, with their positions as the last column."""
        if not self.is_review:
            return frame
        ledger = self.ledger(None)
        labels = ledger.index[ledger.outline.positions.searchsorted(frame.index)]
        name = "row" if "row" not in frame else "row (position)"
        return frame.assign(**{name: frame.index}).set_axis(labels)

    @cached_property
    def index(self) -> folders.Index:
        index = folders.scan(self.folder, self.manifest)
        if not index.one_model and index.done.any():
            raise ValueError(
                f"{self.folder} holds shards of separate runs, which may be of different models. "
                "Move them apart or, if the model is the same, resume the run: that checks every "
                "row against it."
            )
        if index.damaged:
            warn(
                f"{self.folder} has {counted(len(index.damaged), 'damaged shard')}, whose rows "
                "count as not done. Resume the run to explain them again."
            )
        return index

    @cached_property
    def tally(self) -> views.Tally:
        return views.tally(self.summaries(), self.sheets() if self.has_dividends else None)

    @cached_property
    def concepts(self) -> pd.DataFrame:
        """The columns of `Run.concepts`, and `mean`: the mean effect over a target's rows."""
        if not self.is_review:
            return self.tally.concepts
        found = self.ledger(None).concepts
        share = found["rows"] / self.finished
        target = pd.Series([self.subject.target] * len(found), dtype=object)
        found = found.assign(target=target, share=share, mean=found["effect"] * share)
        return found[views.CONCEPT_COLUMNS]

    def ledger(self, target: Scalar) -> Ledger:
        """Of one target's rows. None stands for the run's only target."""
        if not self.has_dividends:
            raise ValueError(SUMMARIES_ONLY)
        known = [own for own, _ in self.targets]
        if target is None and len(known) > 1:
            raise ValueError(
                f"The rows explain different targets, {checks.listing(known)}, whose effects "
                f"cannot be pooled. Choose one, as in run.variables(target={known[0]!r}), or "
                "explain one target on all rows, as review does."
            )
        target = known[0] if target is None else target
        views.check_target(target, known)
        if target not in self._ledgers:
            sheets = partial(self._sheets_of, target)
            self._ledgers[target] = Ledger(sheets, self.manifest.index, self.trees)
        return self._ledgers[target]

    def effects(self, concepts: Sequence[Any]) -> list[pd.DataFrame]:
        """For each concept the frame of `Run.effects`, by position."""
        if self.is_review and not any(isinstance(concept, AnyOf) for concept in concepts):
            ledger = self.ledger(None)
            names = ledger.outline.names
            keys = [term_of(concept, names).key(names) for concept in concepts]
            if ledger.holds(max(map(len, keys))):
                return views.true_effects(ledger, keys)
        frames = views.effects(self.summaries(), concepts)
        if not self.has_dividends:
            return frames
        return [self._with_dividends(*pair) for pair in zip(frames, concepts, strict=True)]

    def _with_dividends(self, frame: pd.DataFrame, concept: Any) -> pd.DataFrame:
        names = self.explained(frame.index[0]).summary.names
        key, ledger = term_of(concept, names).key(names), self.pooled
        if isinstance(key, AnyOf):
            return frame
        if not ledger.holds(len(key)):
            warn(
                f"This run does not keep each row's dividends of {len(key)} variables, so these "
                "effects are those of the summaries, with 0 where a summary lacks the concept."
            )
            return frame
        true = pd.Series(ledger.dividends([key])[:, 0], ledger.outline.positions)
        return frame.assign(effect=true[frame.index].fillna(frame["effect"]))

    @cached_property
    def pooled(self) -> Ledger:
        """Of all rows, for views that keep each row apart."""
        self._check_finished()
        if not self.has_dividends:
            raise ValueError(SUMMARIES_ONLY)
        return (
            self.ledger(None) if self.is_review else Ledger(self.sheets, self.manifest.index, None)
        )

    @cached_property
    def trees(self) -> TreeSheets | None:
        if self.manifest.trees is None:
            return None
        return TreeSheets(folders.read_trees(self.folder, self.manifest.trees))

    def sheets(self, rows: Masks | None = None) -> Iterator[Sheet]:
        """Of all finished rows, or of those among `rows`."""
        for place, path in enumerate(self.index.shards):
            shard = self._shard(path)
            for sheet in shard.sheets if shard.header.manifest.format > 1 else _derived(shard):
                kept = self.index.place[sheet.rows] == place
                kept &= True if rows is None else rows[sheet.rows]
                if kept.any():
                    yield sheet if kept.all() else self._part(sheet.only(kept))

    def summaries(self) -> Iterator[tuple[int, Concepts]]:
        """Of all finished rows."""
        self._check_finished()
        with progress(self.finished, "Reading the summaries", "rows") as advance:
            for row in np.flatnonzero(self.index.done).tolist():
                yield row, self.explained(row).summary
                advance(1)

    def explained(self, row: int) -> Explained:
        if isinstance(result := self._shard_of(row)[row], Failure):
            raise result.exception(row)
        return result or self._from_trees(row)

    def _explain(self, row: int) -> Explained:
        """A row of a tree model is summarised when it is asked for."""
        (sheet,) = self._shard_of(row).sheets
        assert self.trees is not None and sheet.features is not None
        place = int(sheet.rows.searchsorted(row))
        subject = replace(sheet.subject, values=tuple(column[place] for column in sheet.values))
        whole = self.trees.reading.result(sheet.features[place], sheet.names, subject)
        with single_threaded():  # which also keeps its warnings, as notes, in the summary
            return Explained(self.manifest.settings.summary(whole))

    def _part(self, sheet: Sheet) -> Sheet:
        """Some rows of a sheet, with their sums if trees can give those again."""
        if self.trees is None or sheet.features is None:
            return sheet
        again = self.trees.sheet(sheet.rows, sheet.features, sheet.names, sheet.subject)
        return replace(again, values=sheet.values, labels=sheet.labels)

    def _sheets_of(self, target: Scalar) -> Iterator[Sheet]:
        return (sheet for sheet in self.sheets() if sheet.subject.target == target)

    def _shard_of(self, row: int) -> Shard:
        if (place := self.index.place[row]) < 0:
            raise LookupError(f"Row {row} is not explained yet. Resume the run to finish it.")
        return self._shard(self.index.shards[place])

    def _check_finished(self) -> None:
        if not self.finished:
            raise ValueError(f"No row of this run has a result. {self.status}")


def open_shard(path: Path) -> Shard:
    if (data := folders.read_shard(path)) is None:
        raise ValueError(f"{path} has changed since the run was opened. Load the run again.")
    return Shard(data)


def _derived(shard: Shard) -> Iterator[Sheet]:
    """The sheets of a format-1 shard that kept its rows' whole results."""
    for row in shard.header.rows:
        if isinstance(stored := shard[row], Explained) and stored.whole:
            yield sheet_of([row], stored.whole.names, [entry_of(stored.whole)])

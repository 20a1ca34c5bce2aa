"""What is in a run's folder, read as it is needed. `Run` is its public face."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core.feedback import warn
from harsanyi._core.result import Result
from harsanyi._core.subject import Scalar
from harsanyi._core.wording import counted, printable
from harsanyi._workflows.runs import folders, views
from harsanyi._workflows.runs.shards import Explained, Failure, Manifest, Shard


class Store:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self._shard = lru_cache(maxsize=4)(open_shard)

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.folder, self.manifest)

    @property
    def finished(self) -> int:
        return int(self.index.done.sum())

    @property
    def failures(self) -> dict[int, str]:
        rows = np.flatnonzero((self.index.place >= 0) & ~self.index.done).tolist()
        stored = ((row, self._stored(row)) for row in rows)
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
    def targets(self) -> list[tuple[Scalar, int]]:
        """Each target with its number of rows, the commonest first."""
        return Counter(self.tally.rows["target"]).most_common()

    def output(self, target: Scalar) -> str:
        """The explained number in words."""
        return printable(replace(self.tally.subject, target=target).output)

    def orders_of(self, target: Scalar) -> pd.DataFrame | None:
        views.check_target(target, [own for own, _ in self.targets])
        rows = views.of_target(self.tally.rows, target).index
        return views.tally((row, self.explained(row).summary) for row in rows).orders

    def worst(self, top: int) -> pd.DataFrame:
        rows, settings = self.tally.rows, self.manifest.settings
        reached = np.minimum(rows["r2"], 1.0 if settings.size else settings.r2)
        order = np.lexsort((rows["r2"], -rows["concepts"], reached))
        return rows.iloc[order[:top]].copy()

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
        return views.tally(self.summaries())

    def summaries(self, most: int | None = None) -> Iterator[tuple[int, Result]]:
        """Of all finished rows, or of `most` that are spread evenly among them."""
        rows = np.flatnonzero(self.index.done)
        if not len(rows):
            raise ValueError(f"No row of this run has a result. {self.status}")
        if most is not None and len(rows) > most:
            rows = rows[np.linspace(0, len(rows) - 1, most).astype(int)]
        return ((int(row), self.explained(int(row)).summary) for row in rows)

    def explained(self, row: int) -> Explained:
        if isinstance(result := self._stored(row), Failure):
            raise result.exception(row)
        return result

    def _stored(self, row: int) -> Explained | Failure:
        if (place := self.index.place[row]) < 0:
            raise LookupError(f"Row {row} is not explained yet. Resume the run to finish it.")
        return self._shard(self.index.shards[place])[row]


def open_shard(path: Path) -> Shard:
    if (data := folders.read_shard(path)) is None:
        raise ValueError(f"{path} has changed since the run was opened. Load the run again.")
    return Shard(data)

"""`Run`: a folder of results, as a lazy sequence with views across its rows."""

import operator
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from harsanyi._core import checks
from harsanyi._core.concepts import Concepts
from harsanyi._core.feedback import warn
from harsanyi._core.subject import Scalar
from harsanyi._core.wording import counted
from harsanyi._workflows.runs import display, folders, pairs, views
from harsanyi._workflows.runs.shards import Explained, Failure, Manifest, Shard

if TYPE_CHECKING:
    import pandas as pd


class Run(Sequence[Concepts]):
    """The results of `explain_many`, read from their folder as they are needed.

    `run[i]` is the result of row i. It raises the cause if that row failed, and LookupError if it
    is not done yet. The views leave such rows out, and pool effects only within one target.
    A run shows the folder as it was at first use; `load` it again to see later rows.
    """

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self._folder, self._manifest = folder, manifest
        self._shard = lru_cache(maxsize=4)(_open_shard)

    @property
    def path(self) -> Path:
        """The run's folder."""
        return self._folder

    @property
    def finished(self) -> int:
        """The number of rows that have a result."""
        return int(self._index.done.sum())

    @property
    def failures(self) -> dict[int, str]:
        """The cause of each failed row."""
        rows = np.flatnonzero((self._index.place >= 0) & ~self._index.done).tolist()
        stored = ((row, self._stored(row)) for row in rows)
        return {row: failure.cause for row, failure in stored if isinstance(failure, Failure)}

    def __len__(self) -> int:
        return self._manifest.rows

    @overload
    def __getitem__(self, row: int) -> Concepts: ...
    @overload
    def __getitem__(self, row: slice) -> list[Concepts]: ...
    def __getitem__(self, row: int | slice) -> Concepts | list[Concepts]:
        if isinstance(row, slice):
            return [self[i] for i in range(len(self))[row]]
        if not -len(self) <= operator.index(row) < len(self):
            raise IndexError(f"There is no row {row}: they run from 0 to {len(self) - 1}.")
        result = self._explained(int(row) % len(self))
        return result.summary if result.whole is None else result.whole

    def __iter__(self) -> Iterator[Concepts]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return display.as_text(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Run, (self._folder, self._manifest)

    def items(self) -> Iterator[tuple[int, Concepts]]:
        """(row, result) for each finished row."""
        return ((int(row), self[int(row)]) for row in np.flatnonzero(self._index.done))

    def to_frame(self) -> "pd.DataFrame":
        """By finished row: `target`, `prediction`, `masked_output`, `concepts` and `r2`."""
        return self._tally.rows.copy()

    def to_json(self, *, top: int = 50) -> str:
        """The counts, the failures and the main views, with the `top` concepts of each target."""
        return display.as_json(self, top)

    def concepts(self, *, target: Scalar = None, top: int | None = None) -> "pd.DataFrame":
        """The concepts of the summaries, the `top` strongest first for each target.

        - `rows` and `share`: how many of the target's rows have it in their summary.
        - `strength`: its mean |effect| over all of the target's rows, with 0 where it is absent.
        - `effect`: its mean effect where it is present.
        - `consistency`: the share of those rows in which it has its more common sign.
        """
        return views.strongest(self._tally.concepts, target, top)

    def coverage(self, *, target: Scalar = None) -> "pd.DataFrame":
        """For each target, the share of all strength `covered` by its strongest `concepts`."""
        return views.coverage(self.concepts(target=target))

    def by_order(self) -> "pd.DataFrame":
        """`harsanyi.by_order` over the rows that were explained exactly, counted in `rows`."""
        if self._tally.orders is None:
            raise ValueError(
                "Strength by order needs complete tables, and every row of this run is estimated. "
                "Explain fewer variables (use groups), or give a budget of 2**n."
            )
        return self._tally.orders.copy()

    def effects(self, concept: Any) -> "pd.DataFrame":
        """By row, one concept's `effect` beside the `target` and the values of its variables.

        `kept` says whether the row's summary has the concept; where not, the effect is 0.
        """
        return views.effects(self._summaries(), [concept])[0]

    def worst(self, top: int = 10) -> "pd.DataFrame":
        """The rows of `to_frame` that fall furthest short of the wanted R², then the longest."""
        rows, settings = self._tally.rows, self._manifest.settings
        reached = np.minimum(rows["r2"], 1.0 if settings.size else settings.r2)
        order = np.lexsort((rows["r2"], -rows["concepts"], reached))
        return rows.iloc[order[: checks.whole_number("top", top)]].copy()

    def compare(self, other: "Run") -> "pd.DataFrame":
        """`concepts` of two models side by side, with `_other` on the second one's columns.

        The runs must be of the same inputs. Only rows that both explain for one target count, so
        give both the true label as target. `agreement` is the share of rows with the concept in
        both summaries that give it the same sign.
        """
        return pairs.compare(self, other)[0]

    def similarity(self, other: "Run") -> "pd.DataFrame":
        """By row, both models' targets and predictions, and the `jaccard` of their summaries."""
        return pairs.compare(self, other)[1]

    @cached_property
    def _index(self) -> folders.Index:
        index = folders.scan(self._folder, self._manifest)
        if index.damaged:
            warn(
                f"{self._folder} has {counted(len(index.damaged), 'damaged shard')}, whose rows "
                "count as not done. Resume the run to explain them again."
            )
        return index

    @cached_property
    def _tally(self) -> views.Tally:
        return views.tally(self._summaries())

    def _summaries(self, most: int | None = None) -> Iterator[tuple[int, Concepts]]:
        """Of all finished rows, or of `most` that are spread evenly among them."""
        rows = np.flatnonzero(self._index.done)
        if not len(rows):
            raise ValueError(f"No row of this run has a result. {display.status(self)}")
        if most is not None and len(rows) > most:
            rows = rows[np.linspace(0, len(rows) - 1, most).astype(int)]
        return ((int(row), self._explained(int(row)).summary) for row in rows)

    def _explained(self, row: int) -> Explained:
        if isinstance(result := self._stored(row), Failure):
            raise result.exception(row)
        return result

    def _stored(self, row: int) -> Explained | Failure:
        if (place := self._index.place[row]) < 0:
            raise LookupError(f"Row {row} is not explained yet. Resume the run to finish it.")
        return self._shard(self._index.shards[place])[row]


def _open_shard(path: Path) -> Shard:
    if (data := folders.read_shard(path)) is None:
        raise ValueError(f"{path} has changed since the run was opened. Load the run again.")
    return Shard(data)


def open_run(path: str | PathLike[str]) -> Run:
    folder = Path(path).expanduser().resolve()
    if (manifest := folders.read_manifest(folder)) is None:
        raise ValueError(
            f"{path} holds no run: it has no readable run.json and no shards. Give the folder "
            "that explain_many wrote, or a file from save."
        )
    return Run(folder, manifest)

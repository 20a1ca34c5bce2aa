"""`Run`: a folder of results, as a lazy sequence with views across its rows."""

import operator
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from harsanyi._core import checks
from harsanyi._core.concepts import Concepts
from harsanyi._core.feedback import for_console
from harsanyi._core.subject import Scalar
from harsanyi._workflows.runs import display, folders, pairs, views
from harsanyi._workflows.runs.store import Store

if TYPE_CHECKING:
    import pandas as pd


class Run(Sequence[Concepts]):
    """The results of `explain_many`, read from their folder as they are needed.

    `run[i]` is the result of row i. It raises the cause if that row failed, and LookupError if it
    is not done yet. The views leave such rows out, and pool effects only within one target.
    A run shows the folder as it was when opened; `load` it again to see later rows.
    """

    def __init__(self, store: Store) -> None:
        self._store = store

    @property
    def path(self) -> Path:
        """The run's folder."""
        return self._store.folder

    @property
    def finished(self) -> int:
        """The number of rows that have a result."""
        return self._store.finished

    @property
    def failures(self) -> dict[int, str]:
        """The cause of each failed row."""
        return self._store.failures

    def __len__(self) -> int:
        return self._store.manifest.rows

    @overload
    def __getitem__(self, row: int) -> Concepts: ...
    @overload
    def __getitem__(self, row: slice) -> list[Concepts]: ...
    def __getitem__(self, row: int | slice) -> Concepts | list[Concepts]:
        if isinstance(row, slice):
            return [self[i] for i in range(len(self))[row]]
        if not -len(self) <= operator.index(row) < len(self):
            raise IndexError(f"There is no row {row}: they run from 0 to {len(self) - 1}.")
        result = self._store.explained(int(row) % len(self))
        return Concepts(result.whole or result.summary)

    def __iter__(self) -> Iterator[Concepts]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return for_console(display.as_text(self._store))

    def items(self) -> Iterator[tuple[int, Concepts]]:
        """(row, result) for each finished row."""
        return ((int(row), self[int(row)]) for row in np.flatnonzero(self._store.index.done))

    def to_frame(self) -> "pd.DataFrame":
        """By finished row: `target`, `prediction`, `masked_output`, `concepts` and `r2`."""
        return self._store.tally.rows.copy()

    def to_json(self, *, top: int = 50) -> str:
        """The counts, the failures and the main views, with the `top` concepts of each target."""
        return display.as_json(self._store, top)

    def concepts(self, *, target: Scalar = None, top: int | None = None) -> "pd.DataFrame":
        """The concepts of the summaries, the `top` strongest first for each target.

        - `rows` and `share`: how many of the target's rows have it in their summary.
        - `strength`: its mean |effect| over all of the target's rows, with 0 where it is absent.
        - `effect`: its mean effect where it is present.
        - `consistency`: the share of those rows in which it has its more common sign.
        """
        return views.strongest(self._store.tally.concepts, target, top)

    def coverage(self, *, target: Scalar = None) -> "pd.DataFrame":
        """For each target, the share of all strength `covered` by its strongest `concepts`."""
        return views.coverage(self.concepts(target=target))

    def by_order(self, *, target: Scalar = None) -> "pd.DataFrame":
        """`harsanyi.by_order` over the rows that were explained exactly, counted in `rows`.

        Without `target` it pools all classes, but never two outputs of a regressor.
        """
        store = self._store
        if target is None and store.tally.separate:
            outputs = checks.listing(own for own, _ in store.targets)
            raise ValueError(
                f"The rows explain the outputs {outputs} of the model, which need not share a "
                "scale. Choose one, as in by_order(target=0)."
            )
        orders = store.tally.orders if target is None else store.orders_of(target)
        if orders is None:
            raise ValueError(
                "Strength by order needs complete tables, and every row of this run is estimated. "
                "Explain fewer variables (use groups), or give a budget of 2**n."
            )
        return orders.copy()

    def effects(self, concept: Any) -> "pd.DataFrame":
        """By row, one concept's `effect` beside the `target` and the values of its variables.

        `kept` says whether the row's summary has the concept; where not, the effect is 0.
        """
        return views.effects(self._store.summaries(), [concept])[0]

    def worst(self, top: int = 10) -> "pd.DataFrame":
        """The rows of `to_frame` that fall furthest short of the wanted R², then the longest."""
        return self._store.worst(checks.whole_number("top", top))

    def compare(self, other: "Run") -> "pd.DataFrame":
        """`concepts` of two models side by side, with `_other` on the second one's columns.

        The runs must be of the same inputs. Only rows that both explain for one target count, so
        give both the true label as target. `agreement` is the share of rows with the concept in
        both summaries that give it the same sign.
        """
        return pairs.compare(self._store, store_of(other))[0]

    def similarity(self, other: "Run") -> "pd.DataFrame":
        """By row, both models' targets and predictions, and the `jaccard` of their summaries."""
        return pairs.compare(self._store, store_of(other))[1]


def store_of(run: object) -> Store:
    return checks.instance(run, Run, "Pass the result of explain_many.")._store  # noqa: SLF001


def open_run(path: str | PathLike[str]) -> Run:
    folder = Path(path).expanduser().resolve()
    if (manifest := folders.read_manifest(folder)) is None:
        raise ValueError(
            f"{path} holds no run: it has no readable run.json and no shards. Give the folder "
            "that explain_many wrote, or a file from save."
        )
    store = Store(folder, manifest)
    _ = store.index  # which refuses a folder of several runs
    return Run(store)

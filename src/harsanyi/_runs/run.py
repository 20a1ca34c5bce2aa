"""`Run`: a folder of results, as a lazy sequence with views across its rows."""

import operator
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from harsanyi._core import checks, export
from harsanyi._core.concepts import Concepts
from harsanyi._core.feedback import for_console
from harsanyi._core.subject import Scalar
from harsanyi._runs import display, folders, pairs, views
from harsanyi._runs.audit import Audit
from harsanyi._runs.store import Store

if TYPE_CHECKING:
    import pandas as pd


class Run(Sequence[Concepts]):
    """The results of `review` or `explain_many`, read from their folder as they are needed.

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

    @property
    def additive_share(self) -> float:
        """How much of the output's variance over the rows the variables' own effects account for.

        It is 1 for an additive model, and NaN for a single row.
        """
        return self._store.ledger(None).additive_share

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
        return result.whole or result.summary

    def __iter__(self) -> Iterator[Concepts]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return for_console(display.as_text(self._store))

    def items(self) -> Iterator[tuple[int, Concepts]]:
        """(row, result) for each finished row."""
        return ((int(row), self[int(row)]) for row in np.flatnonzero(self._store.index.done))

    def to_frame(self) -> "pd.DataFrame":
        """By finished row: `target`, `prediction`, `masked_output`, `concepts` and `r2`.

        The last two are of the row's summary. A review of trees makes each summary when it is
        first asked for, so this takes longer than the review did.
        """
        return self._store.labelled(self._store.tally.rows.copy())

    def to_json(self, *, top: int = 50) -> str:
        """The counts, the failures and the main views, with the `top` concepts of each target."""
        return display.as_json(self._store, top)

    def variables(self, *, target: Scalar = None) -> "pd.DataFrame":
        """By variable, the most important first, from true dividends.

        - `importance`: the mean of its |Shapley value|.
        - `h2`: Friedman's H², the share of the output's variance that its interactions make.
        - `partner`: the variable with which it has the strongest pair, or None.
        - `own`: the mean of its |dividend| alone.
        - `se`, if rows were estimated: a bound on the standard error of a row's Shapley value.
        """
        return self._store.ledger(target).variables.copy()

    def interactions(
        self, *, order: int | None = None, top: int | None = None, target: Scalar = None
    ) -> "pd.DataFrame":
        """The concepts of two or more variables, or of one `order`, the `top` strongest first.

        - `strength`: the mean of its |dividend| over the rows.
        - `h2`: Friedman's H², the variance of that dividend over the variance of the variables'
          joint effect. It is large wherever their own effects are tiny, so rank by strength.
        - `se`, if rows were estimated: the mean standard error of a row's dividend.
        """
        return views.interactions(self._store.ledger(target), order, top)

    def audit(self, variable: str, *, target: Scalar = None) -> Audit:
        """One variable of a table: its own effect by value, its partners, and where it matters."""
        return Audit(self._store.ledger(target), variable)

    def to_shap(self, *, target: Scalar = None) -> Any:
        """The rows' Shapley values as a `shap.Explanation`, for shap's plots. It needs shap."""
        ledger = self._store.ledger(target)
        values, masked = ledger.matrix("shapley"), ledger.rows["masked_output"].to_numpy()
        return export.shap_explanation(values, masked, ledger.values(ledger.outline.names))

    def concepts(self, *, target: Scalar = None, top: int | None = None) -> "pd.DataFrame":
        """The concepts that recur, the `top` strongest first for each target.

        - `rows` and `share`: how many of the target's rows have it in their summary. In a review
          they count the rows in which it has an effect.
        - `strength`: the mean of its |dividend| over all of the target's rows.
        - `effect`: its mean dividend in the rows where it has one.
        - `consistency`: the share of those rows in which it has its more common sign.

        An OR has no dividend, so its figures are those of the summaries. So are the figures of
        orders that the run does not keep, and of a run in format 1.
        """
        return views.strongest(self._store.concepts, target, top).drop(columns="mean")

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
        """By row, a concept's dividend as `effect`, beside the `target` and its variables' values.

        `kept` says whether the row's summary has the concept or, in a review, whether it has an
        effect. An OR's effect is that of the summary, and 0 where the summary lacks it.
        """
        return self._store.labelled(self._store.effects([concept])[0])

    def worst(self, top: int = 10) -> "pd.DataFrame":
        """The rows of `to_frame` with the lowest R², and among equals the longest summaries."""
        return self._store.labelled(self._store.worst(checks.whole_number("top", top)))

    def compare(self, other: "Run") -> "pd.DataFrame":
        """`concepts` of two models side by side, with `_other` on the second one's columns.

        The runs must be of the same inputs. Only rows that both explain for one target count, so
        give both the true label as target. `agreement` is the share of rows with the concept in
        both summaries that give it the same sign.
        """
        return pairs.compare(self._store, store_of(other))[0]

    def similarity(self, other: "Run") -> "pd.DataFrame":
        """By row, both models' targets and predictions, and the `jaccard` of their summaries."""
        return self._store.labelled(pairs.compare(self._store, store_of(other))[1])


def store_of(run: object) -> Store:
    return checks.instance(run, Run, "Pass the result of review or explain_many.")._store  # noqa: SLF001


def open_run(path: str | PathLike[str]) -> Run:
    folder = Path(path).expanduser().resolve()
    if (manifest := folders.read_manifest(folder)) is None:
        raise ValueError(
            f"{path} holds no run: it has no readable run.json and no shards. Give the folder "
            "that review or explain_many wrote, or a file from save."
        )
    store = Store(folder, manifest)
    _ = store.index  # which refuses a folder of several runs
    return Run(store)

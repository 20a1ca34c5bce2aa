"""`Run`: the results of many rows, as a lazy sequence with views across them."""

import math
import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pandas as pd

from harsanyi._core import checks, export
from harsanyi._core.checks import Message, Option
from harsanyi._core.concepts import Concepts
from harsanyi._core.feedback import notify, progress, warn
from harsanyi._core.keys import AnyOf, Key, positions_of, term_of, unordered
from harsanyi._core.lattice import Array
from harsanyi._core.subject import Scalar, Subject, scalar
from harsanyi._core.wording import printable
from harsanyi._runs import recurrence, rows
from harsanyi._runs.audit import Audit
from harsanyi._runs.blocks import Block
from harsanyi._runs.effects import Effects
from harsanyi._runs.findings import Findings, listing_limit
from harsanyi._runs.store import Store
from harsanyi._solve import orders

if TYPE_CHECKING:  # which keeps numba out of runs that have no trees
    from harsanyi._trees.explainer import TreeExplainer

_SAME_TARGET = "Give both runs one target, or each row's true label."


class Run(Sequence[Concepts]):
    """The results of `review` or `explain_many`, in memory or read from a folder as needed.

    `run[i]` is the result of the row at position i. It raises the cause if that row failed, and
    LookupError if it is not done. The views leave such rows out, and never add up the effects of
    two targets. Frames go by the data's index, and give the position as `row`.
    A run shows its folder as it was when opened; `load` it again to see later rows.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self._summary = lru_cache(maxsize=256)(self._make_summary)

    def __reduce__(self) -> tuple[Any, ...]:
        return Run, (self.store,)

    @property
    def path(self) -> Path | None:
        """The run's folder, if it has one."""
        return self.store.path

    @property
    def finished(self) -> int:
        """The number of rows that have a result."""
        return int(self.store.done.sum())

    @property
    def failures(self) -> dict[int, str]:
        """The cause of each failed row."""
        return {row: failure.cause for row, failure in self.store.failures.items()}

    @cached_property
    def targets(self) -> tuple[Scalar, ...]:
        """The classes or outputs that are explained. The first is the main one, the commonest."""
        counts: Counter[Scalar] = Counter()
        for block in self.store.blocks():
            counts[block.subject.target] += len(block.rows)
        return tuple(target for target, _ in counts.most_common())

    @property
    def additive_share(self) -> float:
        """The R² of the best additive model on held-out rows, for the least additive class.

        It is NaN where the rows are too few, or where those that failed could change it.
        """
        return math.nan if self._lacks_verdict() else self.findings.least_additive.verdict.share

    @property
    def additive_interval(self) -> tuple[float, float]:
        """The 95% interval of `additive_share`."""
        if self._lacks_verdict():
            return math.nan, math.nan
        return self.findings.least_additive.verdict.interval

    @property
    def h2(self) -> float:
        """Friedman's total H²: the share of the variance that the summed own effects leave.

        Of several classes, it is the largest.
        """
        self._require_same_targets()
        return max(effects.h2 for effects in self._tables.values())

    def __len__(self) -> int:
        return self.store.manifest.rows

    @overload
    def __getitem__(self, row: int) -> Concepts: ...
    @overload
    def __getitem__(self, row: slice) -> list[Concepts]: ...
    def __getitem__(self, row: int | slice) -> Concepts | list[Concepts]:
        if isinstance(row, slice):
            return [self[i] for i in range(len(self))[row]]
        return self.row(row)

    def __iter__(self) -> Iterator[Concepts]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return self.findings.printout().as_text()

    def _repr_html_(self) -> str:
        return self.findings.printout().as_html()

    def row(self, row: int, *, target: Scalar = None) -> Concepts:
        """Return what `run[row]` does, for any class of a review."""
        block, place = self._find(row, target)
        return block.wholes[place] if len(block.wholes) else self.summary(row, target=target)

    def items(self) -> Iterator[tuple[int, Concepts]]:
        """Yield (row, result) for each finished row."""
        return ((row, self[row]) for row in np.flatnonzero(self.store.done).tolist())

    def to_frame(self) -> pd.DataFrame:
        """List each finished row's `target`, `prediction`, `masked_output`, `concepts` and `r2`.

        The last two are of the row's summary. A review makes each summary when it is first asked
        for, so this can take far longer than the review did.
        """
        return self._frame.copy()

    def to_json(self, *, top: int = 50) -> str:
        """Return the counts, the failures and the main views, with the `top` concepts, as JSON."""
        findings, top = self.findings, checks.whole_number("top", top)
        document: dict[str, Any] = {
            "rows": len(self),
            "finished": self.finished,
            "settings": asdict(self.store.manifest.settings),
            "failures": [{"row": row, "cause": cause} for row, cause in self.failures.items()],
        }
        if self.finished:
            document |= {
                "findings": findings.sentences(),
                "notes": findings.cautions(),
                "unit": self.subject.unit,
                "baseline": self.subject.baseline,
                "target": self.targets[0],
                "targets": [
                    {"target": t, "rows": len(e.positions)} for t, e in self._tables.items()
                ],
                "concepts": self.concepts(top=top).to_dict("records"),
            }
        if self.finished and self.is_table:
            document |= {
                "additive_share": self.additive_share,
                "additive_interval": self.additive_interval,
                "h2": self.h2,
                "variables": findings.variables.reset_index().to_dict("records"),
                "interactions": findings.interactions.head(top).to_dict("records"),
            }
        if self.finished and self.has_background:
            document["shift"] = findings.shift(self.table()).reset_index().to_dict("records")
        if self.finished and self.has_summaries:
            by_order = self._orders(self._each) if self._share_a_scale else None
            document["by_order"] = (
                [] if by_order is None else by_order.reset_index().to_dict("records")
            )
            document["worst"] = self.worst().to_dict("records")
        return export.as_json(document, None)

    def variables(self, *, target: Scalar = None) -> pd.DataFrame:
        """List the variables, the most important first.

        - `importance`: the mean of its |Shapley value|.
        - `h2`: Friedman's H², the share of the output's variance that its interactions make.
        - `partner`: the variable with which it has the strongest pair, or None.
        - `own`: the mean of its |dividend| alone.
        - `se`, unless all is exact: the standard error of one row's Shapley value.
        - `importance_se`: that of the importance.
        - `target`, in a review of several classes: without a `target`, each variable has the
          figures of the class in which it matters most.
        """
        if target is not None:
            return self.table(target).variables.copy()
        self._require_same_targets()
        return self.findings.variables.copy()

    def interactions(
        self, *, order: int | None = None, top: int | None = None, target: Scalar = None
    ) -> pd.DataFrame:
        """List the concepts of two or more variables, or of one `order`, the `top` strongest first.

        - `strength`: the mean of its |dividend| over the rows.
        - `h2`: Friedman's H², the variance of that dividend over the variance of the variables'
          joint effect. It is large wherever their own effects are tiny, so rank by strength.
        - `se`, unless all is exact: the standard error of the strength.
        - `gain`: the share of the output's variance that it adds to the best additive model, on
          held-out rows. Past the 100 strongest pairs and 15 triples, it is NaN for a concept whose
          dividend varies too little to add 0.02%. Of larger concepts, at most the 20 that vary
          most have one.
        - `loss_gain` and `loss_se`, with labels: by how much it lowers their loss.
        - `dependent`: for a concept that is strong mainly on combinations which the data lacks,
          the pairs of columns that depend on each other.
        - `target`: as in `variables`.
        """
        if target is None:
            self._require_same_targets()
        effects = self.table(target)
        found = self.findings.interactions if target is None else effects.interactions
        if order is not None:
            checks.whole_number("order", order, 2)
        if effects.order is not None and (order or math.inf) > effects.order and len(found):
            if order is not None and order > found["order"].max() and not effects.measured:
                raise ValueError(f"{listing_limit(effects)} Ask for a lower order, or use groups.")
            notify(f"{listing_limit(effects)} Shapley values and each variable's H² count all.")
        found = found if order is None else found[found["order"] == order]
        return _head(found, top).reset_index(drop=True)

    def audit(self, variable: str, *, target: Scalar = None) -> Audit:
        """Look at one variable: its own effect by value, its partners, and where it matters."""
        return Audit(self._one(target), variable)

    def shift(self, *, target: Scalar = None) -> pd.DataFrame:
        """Split the move of the mean score, from the background to the data, among the variables.

        - `shift`: a variable's part. The parts add up to the move exactly.
        - `se`, unless all is exact: its standard error.
        - `value`: the variable's value, or range of values, that became more common by most.
        - `share_before` and `share_after`: its share of the background, and of the data.
        """
        return self.findings.shift(self._one(target))

    def shares(self, variable: str) -> pd.DataFrame:
        """List a variable's values with their shares `before`, in the background, and `after`."""
        effects, background = self.table(), self.store.manifest.background
        name = effects.names[positions_of([variable], effects.names)[0]]
        if background is None or name not in background.bins:
            raise ValueError(
                f"This run has no earlier values of {name!r}. A review has them for the variables "
                "that the model uses, if it got the older rows as its background."
            )
        return self.findings.shares(effects, [name])[name]

    def to_shap(self, *, target: Scalar = None) -> Any:
        """Return the rows' Shapley values as a `shap.Explanation`, for shap's plots."""
        effects = self._one(target)
        cells = effects.cells() if effects.used else None
        return export.shap_explanation(effects.matrix("shapley"), effects.masked, cells)

    def concepts(self, *, target: Scalar = None, top: int | None = None) -> pd.DataFrame:
        """List the concepts that recur, the `top` strongest first for each target.

        - `rows`: those of the target's rows in which it has an effect.
        - `share`: their share of the rows that have its variables.
        - `strength`: the mean of its |dividend| over all of the target's rows.
        - `effect`: its mean dividend in the rows where it has one.
        - `consistency`: the share of those rows in which it has its more common sign.
        - `texts`, in a run over texts: those that hold its words, in any letter case and order.

        An OR has no dividend, so its figures are those of the stored summaries. So are the figures
        of orders that the run does not keep.
        """
        tables = self._tables.values() if target is None else [self.table(target)]
        self._require_rows()
        frames = {own.subject.target: _head(self.findings.recurring(own), top) for own in tables}
        return recurrence.with_gates(_by_target(frames))

    def coverage(self, *, target: Scalar = None) -> pd.DataFrame:
        """List for each target the share of all strength `covered` by its strongest `concepts`."""
        frames = {}
        for effects in self._tables.values() if target is None else [self.table(target)]:
            strength = self.findings.recurring(effects)["strength"]
            covered = (strength.cumsum() / strength.sum()).clip(upper=1.0)
            frames[effects.subject.target] = pd.DataFrame(
                {"concepts": np.arange(1, len(covered) + 1), "covered": covered}
            )
        return _by_target(frames)

    def by_order(self, *, target: Scalar = None) -> pd.DataFrame:
        """Return `harsanyi.by_order` over the rows that were explained exactly, counted in `rows`.

        Without `target` it takes each row's own class, but never pools two outputs of a regressor.
        """
        if target is None and not self._share_a_scale:
            raise ValueError(
                f"The rows explain the outputs {checks.listing(self.targets)} of the model, which "
                "need not share a scale. Choose one, as in by_order(target=0)."
            )
        found = self._orders(self._each if target is None else self.table(target))
        if found is None:
            raise ValueError(
                "Strength by order needs complete tables, and every row of this run is estimated. "
                "Explain fewer variables (use groups), or give a budget of 2**n."
            )
        return found

    def effects(self, concept: Any, *, target: Scalar = None) -> pd.DataFrame:
        """List by row a concept's dividend as `effect`, beside its variables' values.

        `kept` says whether it has an effect. Rows that lack one of its variables are left out, and
        so are those in which a review did not measure it. An OR's effect is that of the summary.
        """
        whole = self._each if target is None else self.table(target)
        effects = recurrence.pooled(whole)
        key = _key(effects, concept)
        holding = ~np.isnan(effects.dividends([[str(name)] for name in key])).any(axis=1)
        effect = np.full(len(effects.positions), np.nan)
        if not isinstance(key, AnyOf):
            effect = effects.dividends([key])[:, 0]
        unknown = holding & np.isnan(effect)
        if unknown.any() and (isinstance(key, AnyOf) or not effects.measured):
            effect[unknown] = self._from_summaries(whole, key, effects.positions[unknown], target)
        columns = {"target": self._row_targets(effects), "effect": effect, "kept": effect != 0}
        frame = pd.DataFrame(columns).assign(row=effects.positions).set_axis(effects.index)
        for name, cells in effects.cells([*map(str, key)]).items() if effects.used else ():
            column = f"{name} (value)" if name in frame else name
            frame.insert(frame.shape[1] - 1, column, cells.array)
        return frame[~np.isnan(effect)]

    def worst(self, top: int = 10) -> pd.DataFrame:
        """List the rows of `to_frame` with the lowest R², among equals the longest summaries."""
        frame = self._frame
        order = np.lexsort((-frame["concepts"], frame["r2"].round(9)))
        return frame.iloc[order[: checks.whole_number("top", top)]].copy()

    def mistakes(self, top: int | None = None) -> pd.DataFrame:
        """List the rows whose class the model gets wrong, the surest first. It needs labels.

        Each has its `text` if it is one, its `label`, the `predicted` class, the `concept` of its
        summary that did most for the error with its `effect`, and all such `concepts`.
        """
        effects = self._each
        if effects.y is None or effects.predicted is None:
            raise ValueError(
                "Mistakes need a classifier and each row's true class. Pass the labels as y."
            )
        wrong = np.flatnonzero(effects.y != effects.predicted)
        wrong = wrong[np.argsort(-self._sureness(effects)[wrong], kind="stable")]
        wrong, found = wrong if top is None else wrong[: checks.whole_number("top", top)], []
        with progress(len(wrong), "Summarising the mistakes", "rows") as advance:
            for place in wrong:
                target = scalar(effects.predicted[place]) if self.findings.covers_classes else None
                summary = self.summary(effects.positions[place], target=target)
                found.append(recurrence.misleading(effects, summary, effects.y[place]))
                advance(1)
        columns = {
            **({} if effects.texts is None else {"text": effects.texts[wrong]}),
            "label": effects.y[wrong],
            "predicted": effects.predicted[wrong],
            "concept": pd.Series([own[0][0] if own else None for own in found], dtype=object),
            "effect": [own[0][1] if own else math.nan for own in found],
            "concepts": pd.Series(map(tuple, found), dtype=object),
            "row": effects.positions[wrong],
        }
        return pd.DataFrame(columns).set_axis(effects.index[wrong])

    def compare(self, other: "Run") -> pd.DataFrame:
        """Set two models' `concepts` side by side, the largest `change` first.

        The second one's columns end in `_other`, and `attrs["names"]` says what to call both.
        `change` is the mean |difference| of a row's two dividends; past the 300 strongest concepts
        it is the difference of the strengths. `agreement` is the share of the rows with an effect
        in both that give it the same sign. Only rows that both explain for one target count.
        """
        pairs = self._paired(other)
        frames = {target: recurrence.compared(*pair) for target, pair in pairs.items()}
        frame = _by_target(frames).sort_values("change", ascending=False, kind="stable")
        frame = recurrence.with_gates(frame.reset_index(drop=True))
        frame.attrs["names"] = self.names_beside(other)
        return frame

    def similarity(self, other: "Run") -> pd.DataFrame:
        """List by row both models' targets and predictions, and their summaries' `jaccard`."""
        self._paired(other)
        effects, records = self._each, []
        shared = np.flatnonzero(other.store.done[effects.positions])
        with progress(len(shared), "Comparing the summaries", "rows") as advance:
            for row in effects.positions[shared].tolist():
                ours = self.summary(row)
                covered = other.findings.covers_classes and ours.target in other.targets
                theirs = other.summary(row, target=ours.target if covered else None)
                sides = (recurrence.summary_effects(effects, own) for own in (ours, theirs))
                overlap = recurrence.jaccard(*sides) if ours.target == theirs.target else math.nan
                predictions = ours.prediction, theirs.prediction
                records.append((ours.target, theirs.target, *predictions, overlap, row))
                advance(1)
        columns = ["target", "target_other", "prediction", "prediction_other", "jaccard", "row"]
        return pd.DataFrame(records, effects.index[shared], columns)

    # What plots, pages and scorecards build on.

    @cached_property
    def findings(self) -> Findings:
        return Findings(self.store, tuple(self._tables.values()))

    @property
    def status(self) -> str:
        return self.findings.status

    @property
    def subject(self) -> Subject:
        """What the main target's rows have in common."""
        return self.table().subject

    @property
    def is_table(self) -> bool:
        """Whether all rows have the same variables, with values, and the same targets."""
        return self.findings.is_one_table

    @property
    def has_summaries(self) -> bool:
        """Whether the rows' summaries are stored, and so cost nothing."""
        return self.table().has_summaries

    @property
    def has_background(self) -> bool:
        """Whether it is a review against other rows than its own."""
        background = self.store.manifest.background
        return background is not None and bool(background.bins)

    def table(self, target: Scalar = None) -> Effects:
        """Return the views of one target's rows, by default of the main one."""
        self._require_rows()
        if target is None or target in self._tables:
            return self._tables[self.targets[0] if target is None else target]
        raise ValueError(f"target is {target!r}, but this run has {checks.listing(self.targets)}.")

    def summary(self, row: int, *, target: Scalar = None) -> Concepts:
        """Return a row's summary, even where the run keeps its whole result."""
        block, place = self._find(row, target)
        return self._summary(int(block.rows[place]), block.subject.target)

    def shapley_values(self, *, target: Scalar = None) -> pd.DataFrame:
        """Tabulate the Shapley values of the finished rows, under the data's index."""
        if target is not None or len(self.targets) == 1 or self.findings.covers_classes:
            return self._one(target).matrix("shapley")
        values = self._each.matrix("shapley")
        warn(
            f"The rows explain different targets, {checks.listing(self.targets)}, so a column "
            'mixes their signs. run.to_frame()["target"] says which; review explains the same '
            "targets on all rows."
        )
        return values

    def names_beside(self, other: "Run") -> tuple[str, str]:
        """Name two runs so that a reader can tell them apart: by folder, by model or by order."""
        folders = (own.path.name if own.path else "" for own in (self, other))
        for ours, theirs in (folders, (own.subject.model for own in (self, other))):
            if ours and theirs and ours != theirs:
                return ours, theirs
        return "the first model", "the second model"

    @cached_property
    def _tables(self) -> dict[Scalar, Effects]:
        def blocks(target: Scalar) -> Iterator[Block]:
            return (block for block in self.store.blocks() if block.subject.target == target)

        return {
            target: Effects(self.store, partial(blocks, target), place)
            for place, target in enumerate(self.targets)
        }

    @cached_property
    def _each(self) -> Effects:
        """Each row once: for its own target or, where it has several, for the main one."""
        is_mixed = len(self.targets) > 1 and not self.findings.covers_classes
        return Effects(self.store, self.store.blocks) if is_mixed else self.table()

    @property
    def _share_a_scale(self) -> bool:
        return len(self.targets) == 1 or self.subject.is_class

    @cached_property
    def _frame(self) -> pd.DataFrame:
        effects, sizes = self._each, []
        with progress(len(effects.positions), "Reading the summaries", "rows") as advance:
            for row in effects.positions.tolist():
                summary = self.summary(row)
                sizes.append((len(summary), summary.r2))
                advance(1)
        columns = {
            "target": self._row_targets(effects),
            "prediction": effects.prediction,
            "masked_output": effects.masked,
            **dict(zip(("concepts", "r2"), zip(*sizes, strict=True), strict=True)),
            "row": effects.positions,
        }
        return pd.DataFrame(columns).set_axis(effects.index)

    def _require_rows(self) -> None:
        if not self.finished:
            raise ValueError(f"No row of this run has a result. {self.status}")

    def _require_same_targets(self) -> None:
        self._require_rows()
        if len(self.targets) > 1 and not self.findings.covers_classes:
            raise ValueError(
                f"The rows explain different targets, {checks.listing(self.targets)}, whose "
                "effects cannot be pooled. Choose one, as in "
                f"run.variables(target={self.targets[0]!r}), or explain the same target on all "
                "rows, as review does."
            )

    def _lacks_verdict(self) -> bool:
        self._require_same_targets()
        return not self.findings.has_share or self.findings.is_withheld

    def _one(self, target: Scalar) -> Effects:
        """Choose the views of a target, and say which if that is one class of several."""
        if target is None:
            self._require_same_targets()
        if target is None and len(self.targets) > 1:
            said = f"These are the effects on class {self.targets[0]!r}. For another, pass "
            notify(Message(printable(said), Option("target"), "."))
        return self.table(target)

    def _find(self, row: int, target: Scalar) -> tuple[Block, int]:
        if not -len(self) <= operator.index(row) < len(self):
            raise IndexError(f"There is no row {row}: they run from 0 to {len(self) - 1}.")
        block, place = self.store.find(int(row) % len(self), target)
        if target is not None and block.subject.target != target:
            self.table(target)
            raise ValueError(f"Row {row} explains {block.subject.target!r}, and not {target!r}.")
        return block, place

    def _trees(self, block: Block) -> "TreeExplainer | None":
        return None if block.features is None else self.table(block.subject.target).trees

    def _make_summary(self, row: int, target: Scalar) -> Concepts:
        block, place = self.store.find(row, target)
        return rows.summary(block, place, self._trees(block), self.store.manifest.settings)

    def _row_targets(self, effects: Effects) -> pd.Series:
        targets = np.empty(len(effects.positions), dtype=object)
        for block in effects.blocks():
            targets[effects.positions.searchsorted(block.rows)] = block.subject.target
        return pd.Series(targets, dtype=object)

    def _sureness(self, effects: Effects) -> Array:
        """Find how high each row's predicted class scores, or else how low its true one does."""
        if self.findings.covers_classes:
            return np.asarray(np.max([own.prediction for own in self._tables.values()], axis=0))
        is_true = self._row_targets(effects).to_numpy() == effects.y
        return np.where(is_true, -effects.prediction, effects.prediction)

    def _from_summaries(
        self, effects: Effects, key: Key, positions: Array, target: Scalar
    ) -> list[float]:
        if not isinstance(key, AnyOf):
            warn(
                f"This run does not keep each row's dividends of {len(key)} variables, so these "
                "effects are those of the summaries, with 0 where a summary lacks the concept."
            )
        summaries = (self.summary(row, target=target) for row in positions)
        found = (recurrence.summary_effects(effects, summary) for summary in summaries)
        return [own.get(unordered(key), (key, 0.0))[1] for own in found]

    def _orders(self, effects: Effects) -> pd.DataFrame | None:
        pool = orders.Pool()
        with progress(len(effects.positions), "Reading the results", "rows") as advance:
            for row in effects.positions.tolist():
                block, place = self.store.find(row, effects.subject.target)
                if len(block.summaries):
                    result: Concepts | None = block.summaries[place]
                else:
                    result = rows.exact_result(block, place, self._trees(block))
                if result is not None and (result.exact or result.origin.profile):
                    pool.add(result, orders.profile(result))
                advance(1)
        return pool.frame() if pool.inputs else None

    def _paired(self, other: "Run") -> dict[Scalar, tuple[Effects, Effects]]:
        """Pair the views of the targets for which both runs explain some of the same rows."""
        checks.instance(other, Run, "Pass the result of review or explain_many.")
        if self.store.manifest.data != other.store.manifest.data:
            raise ValueError(
                "The two runs are of different inputs. Explain the same rows, with the same "
                "columns, under both models."
            )
        if self.subject.unit != other.subject.unit:
            raise ValueError(
                f"One run is in {self.subject.unit} and the other in {other.subject.unit}; they "
                "must agree."
            )
        pairs = {t: (self.table(t), other.table(t)) for t in self.targets if t in other.targets}
        shared = {t: np.intersect1d(a.positions, b.positions) for t, (a, b) in pairs.items()}
        compared = len(np.unique(np.concatenate([[], *shared.values()])))
        if not compared:
            raise ValueError(
                f"No row is finished in both runs with the same target. {_SAME_TARGET}"
            )
        if (both := int((self.store.done & other.store.done).sum())) > compared:
            apart = f"{both - compared:,} of {both:,} rows differ in target and are left out."
            notify(f"{apart} {_SAME_TARGET}")
        return {target: pair for target, pair in pairs.items() if len(shared[target])}


def _key(effects: Effects, concept: Any) -> Key:
    """Spell a concept that the user names, or raise an error that lists the variables."""
    items = [concept] if isinstance(concept, str | int) else concept
    if all(isinstance(item, str) for item in items):
        items = recurrence.key_in(effects, items)
    return term_of(items, effects.names).key(effects.names)


def _head(frame: pd.DataFrame, top: int | None) -> pd.DataFrame:
    return frame.copy() if top is None else frame.head(checks.whole_number("top", top)).copy()


def _by_target(frames: dict[Scalar, pd.DataFrame]) -> pd.DataFrame:
    """Stack the frames of several targets, with `target` as the first column."""
    frame = pd.concat(frames.values(), ignore_index=True)
    targets = [target for target, own in frames.items() for _ in range(len(own))]
    frame.insert(0, "target", pd.Series(targets, dtype=object))
    return frame

"""One target's effects over the rows of a run: by row, by variable and by concept.

With v(T) the partial dependence on T, Friedman's statistics are variances over the rows:

- the total H² is Var(v(N) - Σ I({j})) / Var v(N);
- a variable's H² is Var(v(N) - v({j}) - v(N without j)) / Var v(N);
- a concept's H² is Var I(S) / Var v(S).

Each v(T) is taken less its row's v(∅), which under marginal masking is the same for all rows.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from harsanyi._additive.bins import as_column
from harsanyi._additive.losses import LOSS_NAMES, Labels
from harsanyi._additive.sample import hashed, thinned
from harsanyi._additive.verdict import Gain, Verdict, assess, worth_measuring
from harsanyi._core import cubes
from harsanyi._core.game import MAX_VALUES
from harsanyi._core.keys import Concept, positions_of
from harsanyi._core.lattice import Array, Floats, Positions
from harsanyi._core.subject import UNUSED, Scalar, Subject
from harsanyi._runs.bins import Bins, are_dates, column_of
from harsanyi._runs.blocks import Block, places
from harsanyi._runs.data import plain
from harsanyi._runs.store import Store, shuffled
from harsanyi._runs.strength import concept_frame, running

if TYPE_CHECKING:  # which keeps numba out of runs that have no trees
    from harsanyi._trees.explainer import TreeExplainer

_ROUNDING = 1e-12  # of the size of the predictions, at least
_SINGLE_PRECISION = 1e-13  # of the effects' mean square: what a model may round on its inside
_ASSESSED_ROWS, _ASSESSED_CELLS = 40_000, 8_000_000  # to which the additive model is fitted
# By unit, how a score predicts a label, where the subject has no link.
_LINKS = {
    "value": "identity",
    "prediction": "identity",
    "probability": "probability",
    "decision function": "decision",
}
_VECTORS = ("prediction", "masked", "y", "predicted", "texts", "old_prediction", "old_predicted")


@dataclass(frozen=True)
class _Outline:
    """What one pass over the blocks finds of all rows."""

    subject: Subject
    names: tuple[str, ...]  # the variables of all rows
    alike: bool  # whether every row has them all
    used: tuple[str, ...]
    categories: dict[str, tuple[Scalar, ...]]
    vectors: dict[str, Array]  # each with an entry a row, in the data's order
    labels: list[Array]
    order: int | None
    sample_error: float
    kinds: frozenset[str]  # which of some optional fields any block has


@dataclass(frozen=True, eq=False)
class Effects:
    """The views of one target's rows. Each makes a pass over the blocks, in the data's order."""

    store: Store
    blocks: Callable[[], Iterator[Block]]
    place: int = 0  # of the target among the store's trees

    def only(self, positions: Array) -> "Effects":
        """Narrow the views to some rows."""

        def blocks() -> Iterator[Block]:
            kept = ((block, np.isin(block.rows, positions)) for block in self.blocks())
            return (block.take(some) for block, some in kept if some.any())

        return self if len(positions) == len(self.positions) else replace(self, blocks=blocks)

    @property
    def subject(self) -> Subject:
        return self._outline.subject

    @property
    def names(self) -> tuple[str, ...]:
        return self._outline.names

    @property
    def used(self) -> tuple[str, ...]:
        """The variables whose cells are stored."""
        return self._outline.used

    @property
    def is_alike(self) -> bool:
        """Whether the rows have the same variables and all their effects, as a table's do."""
        outline = self._outline
        return outline.alike and outline.subject.medium != "text" and self.has_shapley_values

    @property
    def has_shapley_values(self) -> bool:
        return "no shapley" not in self._outline.kinds

    @property
    def is_table(self) -> bool:
        """Whether the variables also have values."""
        return self.is_alike and (bool(self.used) or self.subject.medium == "table")

    @property
    def has_summaries(self) -> bool:
        return "summaries" in self._outline.kinds

    @property
    def measured(self) -> bool:
        """Whether Shapley values come from random orders, and concepts from a sample of rows."""
        return "checks" in self._outline.kinds

    @property
    def estimated(self) -> bool:
        """Whether Shapley values have standard errors."""
        return "shapley_se" in self._outline.kinds

    @property
    def order(self) -> int | None:
        """The order up to which no concept is left out; None for every order."""
        return self._outline.order

    @property
    def sample_error(self) -> float:
        return self._outline.sample_error

    @property
    def positions(self) -> Array:
        return self._outline.vectors["rows"]

    @property
    def weights(self) -> Floats:
        return self._outline.vectors["weights"]

    @property
    def prediction(self) -> Floats:
        return self._outline.vectors["prediction"]

    @property
    def masked(self) -> Floats:
        return self._outline.vectors["masked"]

    @property
    def interaction(self) -> Floats:
        """For each row, what all concepts of two or more variables add."""
        return self._outline.vectors["interaction"]

    @property
    def y(self) -> Array | None:
        return self._outline.vectors.get("y")

    @property
    def predicted(self) -> Array | None:
        """The model's own class for each row, where the run needs it."""
        return self._outline.vectors.get("predicted")

    @property
    def texts(self) -> Array | None:
        return self._outline.vectors.get("texts")

    @property
    def old_prediction(self) -> Floats | None:
        """For a difference of two models, the old one's scores. The new one's add `prediction`."""
        return self._outline.vectors.get("old_prediction")

    @property
    def old_predicted(self) -> Array | None:
        return self._outline.vectors.get("old_predicted")

    @cached_property
    def index(self) -> pd.Index:
        """The data's own labels of the rows or, where it has none, their positions."""
        form = self.store.manifest.index
        return pd.Index(self.positions) if form is None else form.index(self._outline.labels)

    def mean(self, values: Array) -> Any:
        """Average something over the rows, by their weights."""
        return self.weights @ values / self.weights.sum()

    def variance(self, values: Floats) -> float:
        return float(self.mean((values - self.mean(values)) ** 2))

    def matrix(self, field: str, names: Sequence[str] | None = None) -> pd.DataFrame:
        """Tabulate "shapley" or "own" by row and variable, with NaN where a row lacks one."""
        names = self.names if names is None else names
        if not self.has_shapley_values:
            raise ValueError(" ".join(self.subject.notes))
        if (size := len(names) * len(self.positions)) > MAX_VALUES:
            raise ValueError(
                f"A matrix of these rows by their {len(names):,} variables has {size:,} numbers, "
                f"and the limit is {MAX_VALUES:,}. Take the rows one by one, as in run[0]."
            )
        table = self._stacked(lambda block: _columns(block, field, names), len(names))
        return pd.DataFrame(table, self.index, pd.Index(names), copy=False)

    def cells(self, names: Sequence[str] | None = None) -> pd.DataFrame:
        """Tabulate what variables show in each row. One that the model never uses says so."""
        names = self.names if names is None else names
        rows, used, parts = [], set(self.used), {name: list[Array]() for name in names}
        for block in self.blocks():
            rows.append(block.rows)
            for name, column in parts.items():
                if name in block.cells:
                    column.append(block.cells[name])
                else:
                    filler = np.array([np.nan if name in used else UNUSED], dtype=object)
                    column.append(filler.repeat(len(block.rows)))
        order, categories = np.argsort(np.concatenate(rows)), self._outline.categories
        columns = {
            name: column_of(_joined(column)[order], categories.get(name, ()))
            for name, column in parts.items()
        }
        return pd.DataFrame(columns, pd.RangeIndex(len(order))).set_axis(self.index)

    def bins(self, name: str, most: int | None = None) -> Bins:
        """Choose a variable's bins, which all tables and plots share unless they ask for `most`."""
        return Bins.of(self.cells([name])[name], self.weights, most)

    def dividends(self, concepts: Sequence[Sequence[str]]) -> Floats:
        """Find (rows, concepts), with NaN where a row lacks a variable or was not measured."""
        table = self._stacked(lambda block: self._dividends(block, concepts), len(concepts))
        if self.measured:  # a variable that is in no interaction is in none of these
            for column, concept in zip(table.T, concepts, strict=True):
                if len(concept) > 1 and not self._interacting.issuperset(concept):
                    column[:] = 0
        return table

    def holds(self, concept: Sequence[str]) -> bool:
        """Tell whether any row has a concept's dividend."""
        return bool(self.store.manifest.trees) or not np.isnan(self.dividends([concept])).all()

    @cached_property
    def is_additive(self) -> bool:
        """Whether no variable is in any interaction, beyond what rounding explains."""
        self.require_alike()
        return not self._interacting

    @cached_property
    def h2(self) -> float:
        """Friedman's total H²: the share of the variance that the own effects leave."""
        self.require_alike()
        return float(self._share(0.0 if self.is_additive else self.variance(self.interaction)))

    @cached_property
    def variables(self) -> pd.DataFrame:
        """By variable, the columns of `Run.variables`."""
        self.require_alike()
        means, index = self._means, pd.Index(self.names, name="variable")
        pairs = self.concepts[self.concepts["order"] == 2]["concept"]
        partners = {a: b for pair in pairs[::-1] for a, b in (pair, pair[::-1])}
        spread = np.maximum(means["joint_squared"] - means["joint"] ** 2, 0)
        columns = {
            "importance": means["importance"],
            "h2": self._share(spread * index.isin(self._interacting)),
            "partner": pd.Series([partners.get(name) for name in index], index, object),
            "own": means["own"],
        }
        if self.estimated:
            columns["se"] = np.sqrt(means["error"])
        if self.estimated or self._population:
            rows = self.weights.sum() ** 2 / (self.weights @ self.weights)
            left = 1 - len(self.positions) / (self._population or len(self.positions))
            sampling = left * np.maximum(means["shapley_squared"] - means["importance"] ** 2, 0)
            columns["importance_se"] = np.sqrt((means["error"] + sampling) / rows)
        frame = pd.DataFrame(columns, index)
        return frame.sort_values("importance", ascending=False, kind="stable")

    @cached_property
    def concepts(self) -> pd.DataFrame:
        """Every concept that has a dividend in some row, the strongest first."""
        self.require_alike()
        found = concept_frame(self.blocks, self.names, self._population)
        is_real = found["strength"] > found["share"] * math.sqrt(self._floor)
        found = found[is_real & ((found["order"] == 1) | (not self.is_additive))]
        return found.reset_index(drop=True)

    @cached_property
    def interactions(self) -> pd.DataFrame:
        """The concepts of two or more variables, with the columns of `Run.interactions`."""
        found = self.concepts[self.concepts["order"] >= 2].reset_index(drop=True)
        found = found.drop(columns=["rows", "share", "effect", "consistency", "variance"])
        if not self.is_table:
            return found
        unknown = Gain(math.nan, math.nan, math.nan, math.nan, ())
        gains = [self.gains.get(concept, unknown) for concept in found["concept"]]
        fields = ["gain"] if self._labels(self) is None else ["gain", "loss_gain", "loss_se"]
        found = found.assign(**{key: [getattr(gain, key) for gain in gains] for key in fields})
        dependent = [tuple(map(self.used_names, gain.dependent)) for gain in gains]
        return found.assign(dependent=pd.Series(dependent, dtype=object))

    @cached_property
    def verdict(self) -> Verdict:
        """How well the best additive model does on real rows. Variables go by place in `used`."""
        if not self.is_table:
            self.require_alike()
            raise ValueError(
                "The best additive model needs variables with values, as the columns of a table "
                "have. See run.h2 for the share that the variables' own effects leave."
            )
        found = self.concepts[self.concepts["order"] >= 2]
        found = found.loc[found["concept"].map({*self.used}.issuperset).astype(bool)]
        variances = dict(zip(found["concept"], found["variance"], strict=True))
        candidates = worth_measuring(variances, self.variance(self.prediction))
        width = max(len(self.used), len(candidates), 1)
        some, weights = self._assessed(min(_ASSESSED_ROWS, _ASSESSED_CELLS // width))
        keys = [positions_of(concept, self.used) for concept in candidates]
        verdict = assess(
            [_fitted_column(column) for _, column in some.cells(self.used).items()],
            some.prediction,
            some.matrix("own", self.used).to_numpy(),
            dict(zip(keys, some.dividends(candidates).T, strict=True)),
            weights=weights,
            labels=self._labels(some),
            seed=self.store.manifest.settings.seed,
        )
        is_exact = self.is_additive and len(self.positions) > 1
        return replace(verdict, share=1.0, interval=(1.0, 1.0)) if is_exact else verdict

    @cached_property
    def gains(self) -> dict[Concept, Gain]:
        """What each concept that is worth measuring adds to the best additive model."""
        return {self.used_names(members): gain for members, gain in self.verdict.gains.items()}

    def used_names(self, members: Positions) -> Concept:
        return tuple(self.used[member] for member in members)

    def require_alike(self) -> None:
        """Refuse a view that compares each variable across the rows, if the rows differ in them."""
        if not self.has_shapley_values:
            raise ValueError(" ".join(self.subject.notes))
        if not self.is_alike:
            raise ValueError(
                "This view compares rows that have the same variables, as those of a table do, "
                "and the rows of this run differ in theirs. See run.concepts() for what recurs."
            )

    @cached_property
    def _outline(self) -> _Outline:
        names: dict[tuple[str, ...], None] = {}
        subjects, labels, orders, errors = [], [], [], []
        kinds, used, categories = set[str](), set[str](), dict[str, tuple[Scalar, ...]]()
        vectors: dict[str, list[Array]] = {}
        for block in self.blocks():
            subjects.append(block.subject)
            labels.append(block.labels)
            listing = block.totals or block.dividends
            orders.append((listing.order or math.inf) if listing else 1)
            errors.append(block.sample_error)
            names[block.names] = None
            used |= block.cells.keys()
            categories |= block.categories
            kinds |= _kinds(block)
            for key, vector in _vectors(block).items():
                vectors.setdefault(key, []).append(vector)
        _check_units(subjects)
        by_row = np.argsort(np.concatenate(vectors["rows"]))
        all_names = tuple(dict.fromkeys(name for own in names for name in own))
        notes = tuple(dict.fromkeys(note for subject in subjects for note in subject.notes))
        # Rows in which more was measured stand for the others. Rows that kept more do not.
        order = max(orders) if "checks" in kinds else min(orders)
        return _Outline(
            subject=replace(subjects[0], notes=notes),
            names=all_names,
            alike=len(names) == 1,
            used=tuple(name for name in all_names if name in used),
            categories=categories,
            vectors={k: _joined(v)[by_row] for k, v in vectors.items() if len(v) == len(subjects)},
            labels=[_joined(level)[by_row] for level in zip(*labels, strict=True)],
            order=None if order == math.inf else int(order),
            sample_error=max(errors),
            kinds=frozenset(kinds),
        )

    @cached_property
    def _means(self) -> dict[str, Floats]:
        """For each variable, the means over the rows that its figures come from."""
        sums: dict[str, Floats] = {}
        for block in self.blocks():
            joint = block.last_steps - block.own
            terms = {
                "importance": np.abs(block.shapley),
                "shapley": block.shapley,
                "shapley_squared": block.shapley**2,
                "own": np.abs(block.own),
                "joint": joint,
                "joint_squared": joint**2,
                "error": 0 * joint if block.shapley_se is None else block.shapley_se**2,
            }
            for key, term in terms.items():
                earlier = sums.get(key, np.zeros(len(self.names)))
                sums[key] = running(earlier, block.row_weights[:, None] * term)
        return {key: total / self.weights.sum() for key, total in sums.items()}

    @property
    def mean_shapley(self) -> tuple[Floats, Floats]:
        """Each variable's mean Shapley value, and the standard deviation of a row's."""
        means = self._means
        variance = np.maximum(means["shapley_squared"] - means["shapley"] ** 2, 0)
        return means["shapley"], np.sqrt(variance)

    @cached_property
    def _interacting(self) -> frozenset[str]:
        """The variables that are in some interaction, unless all interactions are rounding."""
        joint, gains = self._means["joint_squared"], self.prediction - self.masked
        largest = max(joint.max(), self.mean(self.interaction**2))
        if largest <= self._floor + _SINGLE_PRECISION * self.mean(gains**2):
            return frozenset()
        return frozenset(np.array(self.names, object)[joint > self._floor])

    @cached_property
    def _floor(self) -> float:
        """The mean square that rounding the model's outputs can give an effect."""
        size = max(self.mean(self.prediction**2), self.subject.magnitude**2)
        return float(max(_ROUNDING, 2 * self.subject.precision) ** 2 * size)

    @property
    def _population(self) -> int | None:
        """The number of rows for which any sample of them stands, if there is one."""
        manifest = self.store.manifest
        if manifest.sample is not None:
            return manifest.rows
        return len(self.positions) if self.measured else None

    def _share(self, variance: Any) -> Any:
        """Divide a variance by that of the output. One row has neither; a constant has no share."""
        whole = self.variance(self.prediction - self.masked)
        if whole > self._floor:
            return np.where(variance > self._floor, variance / whole, 0.0)
        return np.where((variance <= self._floor) & (len(self.positions) > 1), 0.0, np.nan)

    def _assessed(self, most: int) -> tuple["Effects", Floats]:
        """Choose at most so many rows, and weigh them. Whole weights choose as repeated rows do."""
        if len(self.positions) <= most or (self.weights % 1).any() or not self.used:
            some = self.only(self.positions[shuffled(len(self.positions), 0)[:most]])
            return some, some.weights
        keys = np.empty(len(self.positions), np.uint64)
        for block in self.blocks():
            absent = np.full(len(block.rows), np.nan)
            cells = [as_column(block.cells.get(name, absent)) for name in self.used]
            keys[self.positions.searchsorted(block.rows)] = hashed(cells, 0).sum(axis=0)
        rows, counts = thinned([keys] if self.y is None else [keys, self.y], self.weights, most)
        return self.only(self.positions[rows]), counts

    def _labels(self, some: "Effects") -> Labels | None:
        """Say how the scores predict the labels of some rows, where the scale tells."""
        subject, y = self.subject, some.y
        if y is None or subject.is_difference:
            return None
        link = "logit" if subject.is_log_odds else _LINKS.get(subject.unit)
        if not subject.is_class or subject.target is None:
            link = link or ("log" if subject.is_logarithm else subject.link or None)
            is_known = link in LOSS_NAMES and y.dtype.kind in "biuf"
            return Labels(y.astype(np.float64), link) if link and is_known else None
        hits = (y == subject.target).astype(np.float64)
        if subject.unit == "margin" and (rivals := self._rivals(some.positions)) is not None:
            return Labels(hits, "logit", -rivals)
        return Labels(hits, link) if link else None

    def _rivals(self, rows: Array) -> Floats | None:
        """Add up the other classes' margins as a softmax does, if the run has them."""
        total = np.full(self.store.manifest.rows, -np.inf)
        for block in self.store.blocks():
            if block.subject.target != self.subject.target:
                total[block.rows] = np.logaddexp(total[block.rows], block.prediction)
        return total[rows] if np.isfinite(total[rows]).all() else None

    def _dividends(self, block: Block, concepts: Sequence[Sequence[str]]) -> Floats:
        table = np.full((len(block.rows), len(concepts)), np.nan)
        where = {name: place for place, name in enumerate(block.names)}
        larger: dict[int, Positions] = {}
        for column, concept in enumerate(concepts):
            if where.keys() >= set(concept):
                members = tuple(sorted(where[name] for name in concept))
                if len(members) > 1:
                    larger[column] = members
                else:
                    table[:, column] = block.own[:, members[0]] if members else block.masked
        if larger and block.features is not None:
            table[:, [*larger]] = self.trees.dividends(block.features, [*larger.values()])
        elif larger and block.dividends is not None:
            sets, columns = cubes.pack_sets(larger.values(), len(where)), np.array([*larger])
            listed = places(sets, block.dividends.sets)
            table[:, columns[block.dividends.covers(sets)]] = 0
            table[:, columns[listed >= 0]] = block.dividends.matrix[
                :, listed[listed >= 0]
            ].toarray()
        return table

    @property
    def trees(self) -> "TreeExplainer":
        return self.store.trees()[self.place]

    def _stacked(self, part: Callable[[Block], Array], width: int) -> Floats:
        table = np.empty((len(self.positions), width))
        for block in self.blocks():
            table[self.positions.searchsorted(block.rows)] = part(block)
        return table


def strongest_of(frames: dict[Scalar, pd.DataFrame], key: str, size: str) -> pd.DataFrame:
    """Keep for each `key` the row of the class where its `size` is largest, named as `target`."""
    named = [
        frame.assign(target=pd.Series([target] * len(frame), frame.index, object))
        for target, frame in frames.items()
    ]
    ranked = pd.concat(named).sort_values(size, ascending=False, kind="stable")
    return ranked[~np.asarray(ranked.get(key, ranked.index).duplicated())]


def _kinds(block: Block) -> set[str]:
    found = {key for key in ("checks", "shapley_se") if getattr(block, key) is not None}
    found |= {"summaries"} if len(block.summaries) else set()
    return found | ({"no shapley"} if np.isnan(block.shapley[0]).any() else set())


def _vectors(block: Block) -> dict[str, Array]:
    vectors = {key: vector for key in _VECTORS if (vector := getattr(block, key)) is not None}
    interaction = block.prediction - block.masked - block.own.sum(axis=1)
    return vectors | {"rows": block.rows, "weights": block.row_weights, "interaction": interaction}


def _check_units(subjects: Sequence[Subject]) -> None:
    first, *others = dict.fromkeys(subject.unit for subject in subjects)
    if others:
        raise ValueError(
            f"Some rows are in {first} and others in {others[0]}; effects in different units "
            "cannot be pooled."
        )


def _joined(parts: Sequence[Array]) -> Array:
    """Concatenate the parts of a column, which may each have settled on another dtype."""
    kinds = {part.dtype.kind for part in parts}
    if len(kinds) == 1 or kinds <= set("iuf"):
        return np.concatenate(parts)
    return plain([cell for part in parts for cell in part.tolist()])


def _columns(block: Block, field: str, names: Sequence[str]) -> Floats:
    matrix: Floats = getattr(block, field)
    if block.names == names:
        return matrix
    where = pd.Index(block.names).get_indexer(pd.Index(names))
    return np.where(where < 0, np.nan, matrix[:, where])


def _fitted_column(column: pd.Series) -> Any:
    """Give the additive fit dates as numbers, since it takes any text for a category."""
    if not are_dates(column):
        return column
    times = pd.to_datetime(column, format="ISO8601", utc=True)
    return (times - times.min()).dt.total_seconds()

"""`distill`: from a model and its rows to a scorecard, with the evidence for it."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_expit

from harsanyi._additive.bins import bins_of
from harsanyi._additive.losses import LOSS_NAMES, Labels
from harsanyi._additive.sample import FEWEST_ROWS, Sample, deal
from harsanyi._core import checks
from harsanyi._core.checks import Option, OptionError
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.wording import counted
from harsanyi._masking.tables.rows import Rows
from harsanyi._masking.tables.table import Table, prepare_table
from harsanyi._masking.tables.variables import locate
from harsanyi._runs.data import Data, as_table
from harsanyi._scorecard.card import Scorecard
from harsanyi._scorecard.evidence import Evidence, Step, missed_pairs, proxies
from harsanyi._scorecard.fit import FEW_ROWS, HELD_OUT, Mixed, Training, mix
from harsanyi._scorecard.scale import Scale
from harsanyi._scorecard.terms import finished_tables
from harsanyi._scorecard.variables import Columns, Variable, kind_of

_MOST_ROWS = 200_000  # distinct ones
_MOST_THRESHOLDS = 256
_HIGHEST_STAKE = 5.0
_PROBED_ROWS = 200  # in which each variable is swapped, to see whether it matters
_AUDITED_ROWS, _OTHER_VALUES = 1500, 32  # for the effect of an excluded variable


def distill(
    model: Any,
    data: Any,
    *,
    y: Any = None,
    sample_weight: Any = None,
    size: int | None = None,
    max_order: int = 2,
    exclude: Iterable[Hashable] = (),
    max_cells: int = 2000,
    target: Any = None,
    name: str | None = None,
    unit: str | None = None,
    groups: Mapping[str, Iterable[Hashable]] | None = None,
    categorical: Iterable[Hashable] | None = None,
    output: str | None = None,
    part: int | str | None = None,
    names: Iterable[str] | None = None,
    seed: int = 0,
) -> Scorecard:
    """Fit a few small tables that mimic a model on real rows, and return them as a scorecard.

    A fifth of the rows choose nothing, and give every stated R², gain and loss. The chosen tables
    are then refitted on all rows. Rows that the model cannot score are left out, with a warning.

    Args:
        model: any model that `review` takes.
        data: the rows, without their labels: a pandas or polars DataFrame, an array or a matrix.
        y: each row's outcome. It measures the scorecard and the model, and never shapes a table.
        sample_weight: one weight a row, such as exposure. Whole numbers equal repeated rows.
        size: the number of interactions, as far as the model has any. By default they are added
            while they earn their place on held-out rows.
        max_order: the most variables in one table: 1, 2 or 3.
        exclude: columns or variables that the scorecard may not read.
        max_cells: the most cells in all tables together.
        target: of two classes, the one that is scored; by default the second. Of more, or of
            several outputs, all are scored, and this one is shown first.
        name: what the model predicts, such as "rentals". By default it is the name of `y`.
        unit: as in `tabular`. By default it is a review's, but the margin under a log link or
            a softmax.
        groups: one-hot columns that make up one variable. Most are found without it.
        categorical: columns of numbers that are codes, and have no order.
        output: as in `tabular`.
        part: as in `tabular`.
        names: column names, for data that has none.
        seed: deals the rows into folds, and draws the mixed rows.
    """
    size = None if size is None else checks.whole_number("size", size, 0)
    checks.one_of("max_order", checks.whole_number("max_order", max_order), (1, 2, 3))
    checks.whole_number("max_cells", max_cells)
    data = as_table(data)
    given = Data(data, "data", weights=sample_weight, y=y)
    prepare = partial(
        prepare_table,
        model,
        given.table([0]),
        background=data,
        background_weight=given.weights,
        groups=groups,
        categorical=categorical,
        output=output,
        part=part,
        names=names,
        seed=seed,
    )
    if isinstance(target, tuple):
        raise ValueError(f"target must be one class or output, but is {target!r}.")
    table = _on_a_known_link(prepare, unit)
    columns = Columns(data, table.layout.columns)
    variables = _variables(table, columns, given.categories())
    excluded = _excluded(table, exclude)

    targets, rows = _targets(table, target), table.rows(data)
    scores, errors = table.scorable(rows, targets)
    weights = np.ones(given.count) if given.weights is None else given.weights.copy()
    weights[list(errors)] = 0
    scale = _scale(table, targets, target, scores, weights, name, y)
    if unit is None and table.model.output == "probabilities":
        scale = scale.as_softmax()
    if errors:
        scale = replace(scale, subject=scale.subject.noted(_failures(errors)))
    labels = None if given.y is None else scale.labels(given.y)

    values = [variable.values(columns) for variable in variables]
    distiller = _Distiller(table, scale, rows, variables, values, scores, weights, excluded, seed)
    return distiller.scorecard(size, max_order, max_cells, labels, hasattr(data, "columns"))


def _on_a_known_link(prepare: Callable[..., Table], unit: str | None) -> Table:
    """Prepare the model in a review's unit, unless that hides a link or has none.

    A model that adds up before its link would not add up after it.
    """
    table = prepare(unit=unit)
    model, score = table.model, table.scorer(None)
    if unit is not None or model.sides:
        return table
    if model.link == "log" and score.link == "identity":
        return prepare(unit="margin")
    if score.output == "logits" and score.unit == "log-odds" and len(model.targets) > 2:
        return prepare(unit="margin")
    if score.unit == "margin" and score.link is None and "logits" not in score.output:
        return prepare(unit="log-odds" if model.classifies else "prediction")
    return table


def _targets(table: Table, target: Any) -> tuple[Any, ...]:
    """Of two classes one is enough, unless the scores are a softmax's separate margins."""
    model = table.model
    chosen = table.scorer(target).label
    is_margin = table.scorer(None).link is None and model.output == "logits" and model.count == 2
    if len(model.targets) == 2 and _has_classes(table) and not is_margin:
        return (model.targets[1] if target is None else chosen,)
    return tuple(model.targets)


def _has_classes(table: Table) -> bool:
    """Tell whether the model gives each row one class, and not amounts or several labels."""
    model, row = table.model, table.reference.rows.take([0])
    return model.classifies and (bool(model.sides) or model.decisions(row.batch()) is not None)


def _scale(
    table: Table,
    targets: tuple[Any, ...],
    target: Any,
    scores: Floats,
    weights: Floats,
    name: str | None,
    y: Any,
) -> Scale:
    model, score = table.model, table.scorer(None)
    classes = tuple(model.targets) if _has_classes(table) and not model.sides else ()
    if model.sides:
        link = "identity"
        if y is not None:
            raise ValueError("A difference of two models predicts no label. Leave y out.")
    elif score.unit == "probability":
        link = "probability"
    elif score.link is not None:
        link = score.link
    elif "logits" in score.output:
        link = "softmax" if score.output == "logits" and len(targets) > 1 else "logit"
    else:
        link = "decision" if model.classifies else "identity"

    if target is None:
        likeliest = np.bincount(np.nan_to_num(scores).argmax(axis=0), weights).argmax()
        target = targets[int(likeliest) if classes else 0]
    if name is None and isinstance(getattr(y, "name", None), str) and not classes:
        name = y.name
    return Scale(replace(table.subject(target), name=name or ""), link, targets, classes)


def _variables(table: Table, columns: Columns, orders: Mapping[str, Any]) -> list[Variable]:
    """Settle how each variable is read. `orders` has the categories that a dtype puts in order."""
    variables = [_variable(table, columns, j) for j in range(len(table.variables.names))]
    return [replace(each, order=orders.get(each.name, ())) for each in variables]


def _variable(table: Table, columns: Columns, variable: int) -> Variable:
    name, members = table.variables.names[variable], tuple(table.variables.members[variable])
    if len(members) == 1:
        are_codes = table.layout.numeric[members[0]] and not table.movable[members[0]]
        declared = table.layout.categories(members[0]) is not None
        kind = "category" if are_codes or declared else kind_of(columns[members[0]])
        return Variable(name, members, kind)
    flags = np.column_stack([pd.to_numeric(columns[j], errors="coerce") for j in members])
    if not (np.isin(flags, (0, 1)).all() and flags.sum(axis=1).max() <= 1):
        raise ValueError(
            f"A table's axis is one column, or columns in one-hot code, but the group {name!r} is "
            "neither. Leave it out of groups."
        )
    hot = tuple(table.variables.categories.get(j, columns.names[j]) for j in members)
    return Variable(name, members, "one-hot", hot)


def _excluded(table: Table, exclude: Iterable[Hashable]) -> list[int]:
    """Find the variables that are named, or that hold a column which is."""
    variables, found = table.variables, []
    for name in [exclude] if isinstance(exclude, str | int) else exclude:
        if name in variables.names:
            found.append(variables.names.index(name))
        else:
            found += variables.owner[locate([name], variables.columns, "exclude")].tolist()
    return sorted(set(found))


def _failures(errors: Mapping[int, Exception]) -> str:
    row, error = next(iter(errors.items()))
    cause = str(error).partition("\n")[0].rstrip(".")
    rows = counted(len(errors), "row")
    return f"The scorecard leaves out {rows} that the model cannot score. Row {row}: {cause}."


@dataclass(eq=False)
class _Distiller:
    """Asks the model what a scorecard needs, and puts the tables and their evidence together."""

    table: Table
    scale: Scale
    rows: Rows
    variables: Sequence[Variable]
    values: Sequence[Array]  # of each variable, in all rows of the data
    scores: Floats  # (outputs, rows)
    weights: Floats
    excluded: Sequence[int]
    seed: int

    def __post_init__(self) -> None:
        self.scores, self.sample = self._on_scale(self.scores), self._dealt(None)
        if round(self.sample.count) < FEWEST_ROWS:
            raise ValueError(
                f"A scorecard needs at least {FEWEST_ROWS} different rows that the model can "
                f"score, but the data counts as {self.sample.count:.0f}. Pass more rows."
            )
        # Amounts on different scales count alike. Scores of classes share one scale.
        own = self.scores[:, self.sample.rows]
        deviations = np.sqrt([self.sample.variance(row) for row in own])
        is_apart = len(own) > 1 and self.scale.link in ("identity", "log") and deviations.all()
        self.units = deviations if is_apart else np.ones(len(own))

    def scorecard(
        self, size: int | None, max_order: int, max_cells: int, labels: Labels | None, named: bool
    ) -> Scorecard:
        sample, used = self.sample, self._used()
        variables = self._binned(used)
        bins = [variable.bins for variable in variables]
        real = [each.codes(self.values[j][sample.rows]) for each, j in zip(bins, used, strict=True)]
        mixed = mix(sample, len(self.variables), self.seed)
        if (size == 0 or max_order == 1) and sample.count < FEW_ROWS and not self.excluded:
            mixed_scores = self._summed_own_effects(mixed, used, real)
        else:
            mixed_scores = self._mixed_scores(mixed)
        scored = np.isfinite(mixed_scores).all(axis=0)
        mixed = mixed.where(scored)
        codes = [np.append(own, mixed.pick(j, own)) for own, j in zip(real, used, strict=True)]
        scores = np.hstack([self.scores[:, sample.rows], mixed_scores[:, scored]])
        stakes = self._stakes(scores)
        training = Training(sample, mixed, bins, codes, scores / self.units[:, None], stakes)
        path, fit = training.fit(size, max_order, max_cells)

        tables = finished_tables(fit, variables, [self.values[j] for j in used], self.weights)
        tables = tables.scaled(self.units)
        if (cells := sum(term.rows.size for term in tables.terms)) > max_cells:
            raise OptionError(
                f"These tables need {cells:,} cells at least, but max_cells is {max_cells:,}. "
                "Raise ",
                *(Option("max_cells"), " or lower ", Option("size"), "."),
            )
        named_path = [(self._names([used[j] for j in concept]), left) for concept, left in path]
        evidence = self._evidence(named_path)
        if labels is not None:
            evidence = self._with_losses(evidence, named_path, labels)
        ranks = {concept: rank for rank, (concept, _) in enumerate(named_path)}
        terms = sorted(
            tables.terms,
            key=lambda term: (len(term.variables) > 1, ranks.get(tables.concept(term), len(ranks))),
        )
        tables = replace(tables, terms=tuple(terms))
        return Scorecard(self.table.layout.columns, named, tables, self.scale, evidence)

    def _dealt(self, labels: Labels | None) -> Sample:
        read = [values for j, values in enumerate(self.values) if j not in self.table.unused]
        outcomes = None if labels is None else labels.values
        return deal(read or self.values, self.weights, self.seed, _MOST_ROWS, outcomes)

    def _stakes(self, scores: Floats) -> Floats:
        """Under a log link a miss costs more where the amount is large, so half goes by amount."""
        if self.scale.link != "log":
            return np.ones(scores.shape[1])
        amounts = np.exp(scores - scores.max()).mean(axis=0)
        relative = amounts / self.sample.mean(amounts[: len(self.sample)])
        return np.asarray((1 + relative.clip(max=_HIGHEST_STAKE)) / 2)

    def _names(self, concept: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.variables[j].name for j in sorted(concept))

    def _mixed_scores(self, mixed: Mixed) -> Floats:
        own, other = self.sample.rows[mixed.own], self.sample.rows[mixed.other]
        with np.errstate(all="ignore"):
            targets = self.scale.targets
            return self._on_scale(
                self.table.mixed_scores(self.rows, mixed.present, own, other, targets)
            )

    def _on_scale(self, scores: Floats) -> Floats:
        """Turn log-odds into the centred logarithms of probabilities, where a softmax is wanted."""
        if self.scale.link != "softmax" or self.table.scorer(None).link != "logit":
            return scores
        logarithms = log_expit(scores)
        return np.asarray(logarithms - logarithms.mean(axis=0))

    def _swapped(self, variables: Sequence[int], own: Array, other: Array) -> Floats:
        """Score the sample's entries `own`, with some variables taken from the entries `other`."""
        present = ~np.isin(np.arange(len(self.variables)), variables)
        return self._mixed_scores(Mixed(own, other, np.tile(present, (len(own), 1))))

    def _drawn(self, shape: int | tuple[int, int]) -> Array:
        shares = self.sample.weights / self.sample.count
        return np.asarray(np.random.default_rng(self.seed).choice(len(shares), shape, p=shares))

    def _used(self) -> list[int]:
        """Find the variables that move the model's score, those that move it most first."""
        allowed = set(range(len(self.variables))) - {*self.excluded, *self.table.unused}

        def effect(variables: Sequence[int], own: Array, other: Array) -> float:
            scores = self.scores[:, self.sample.rows[own]]
            change = np.nan_to_num(
                self._swapped(variables, own, other) - scores, nan=0, posinf=0, neginf=0
            )
            rounding = 8 * (self.table.model.precision or 0) * abs(scores).max()
            return float((change**2).mean()) * bool(abs(change).max() > rounding)

        effects = {j: effect([j], *self._drawn((2, _PROBED_ROWS))) for j in sorted(allowed)}
        unseen = [j for j in effects if not effects[j]]
        many = self._drawn((2, min(4 * len(self.sample), 20_000)))
        if unseen and effect(unseen, *many):
            effects |= {j: effect([j], *many) for j in unseen}
        return sorted((j for j in effects if effects[j]), key=lambda j: -float(f"{effects[j]:.6g}"))

    def _binned(self, used: Sequence[int]) -> list[Variable]:
        """Give variables their finest bins, which the tables then merge."""
        thresholds, weights = self._thresholds(used), self.sample.weights
        return [
            self.variables[j].binned(self.values[j][self.sample.rows], weights, thresholds.get(j))
            for j in used
        ]

    def _thresholds(self, variables: Sequence[int]) -> dict[int, Floats]:
        """Read a tree model's commonest thresholds, and put them in the data's own terms."""
        forest = self.table.model.forest and self.table.model.forest()
        if not forest or not forest.trees:
            return {}
        rows = self.sample.rows[:30_000]
        encoded = forest.encode(self.rows.take(rows).batch())
        features = np.concatenate([np.where(t.left < 0, -1, t.feature) for t in forest.trees])
        thresholds = np.concatenate([tree.threshold for tree in forest.trees])
        numeric = {
            self.variables[j].columns: j for j in variables if self.values[j].dtype != object
        }
        steps: dict[int, list[Floats]] = {}
        for feature, source in enumerate(forest.sources):
            if (j := numeric.get(source)) is None:
                continue
            values = self.values[j][rows]
            known = np.isfinite(values) & np.isfinite(encoded[:, feature])
            seen, first = np.unique(encoded[known, feature], return_index=True)
            if len(seen):
                found = np.interp(thresholds[features == feature], seen, values[known][first])
                steps.setdefault(j, []).append(found)
        counted = {
            j: np.unique(np.concatenate(own), return_counts=True) for j, own in steps.items()
        }
        return {
            j: found[np.argsort(-uses, kind="stable")[:_MOST_THRESHOLDS]]
            for j, (found, uses) in counted.items()
        }

    def _summed_own_effects(
        self, mixed: Mixed, used: Sequence[int], codes: Sequence[Array]
    ) -> Floats:
        """Score mixed rows by the model's own effects alone, which spares an additive fit noise."""
        background = self._drawn(2 * _OTHER_VALUES)
        base = self.scores[:, self.sample.rows[background]].mean(axis=1, keepdims=True)
        total = np.tile(base, len(mixed.own))
        for j, own in zip(used, codes, strict=True):
            _, examples, places = np.unique(own, return_index=True, return_inverse=True)
            pairs = np.tile(background, len(examples)), examples.repeat(len(background))
            means = self._swapped([j], *pairs).reshape(len(base), len(examples), -1).mean(axis=2)
            total += (means - base)[:, mixed.pick(j, places)]
        return total

    def _evidence(self, path: Sequence[tuple[tuple[str, ...], Floats]]) -> Evidence:
        held_out = self.sample.folds == HELD_OUT
        judge = self.sample.where(held_out)
        scores = self.scores[:, judge.rows] / self.units[:, None]
        spread = sum((row - judge.mean(row)) ** 2 * (np.ptp(row) > 0) for row in scores)
        fits = [judge.r2((left[held_out] ** 2).sum(axis=1), spread) for _, left in path]
        gains = np.diff([0.0, *(r2 for r2, _ in fits[1:])]).tolist()
        rows = int(self.weights.sum() if not (self.weights % 1).any() else (self.weights > 0).sum())
        return Evidence(
            rows=rows,
            held_out=round(rows * judge.count / self.sample.count),
            r2=fits[-1][0],
            r2_interval=fits[-1][1],
            additive_r2=fits[sum(len(concept) == 1 for concept, _ in path)][0],
            steps=tuple(Step(c, gain) for (c, _), gain in zip(path[1:], gains, strict=True)),
            proxies=self._proxies(path[-1][1]) if self.excluded else (),
        )

    def _proxies(self, residual: Floats) -> tuple[Any, ...]:
        audited = self.sample.folds == HELD_OUT
        audited &= np.cumsum(audited) <= _AUDITED_ROWS
        own, others = np.flatnonzero(audited), self._drawn(_OTHER_VALUES)
        scores, effects = self.scores[:, self.sample.rows[own]], []
        for j in self.excluded:
            swapped = self._swapped([j], own.repeat(len(others)), np.tile(others, len(own)))
            without = swapped.reshape(len(scores), len(own), -1).mean(axis=2)
            effects.append(np.nan_to_num(scores - without).T / self.units)
        names, judge = self._names(self.excluded), self.sample.where(audited)
        return proxies(names, np.array(effects), residual[own], scores.T / self.units, judge)

    def _with_losses(
        self, evidence: Evidence, path: Sequence[tuple[tuple[str, ...], Floats]], labels: Labels
    ) -> Evidence:
        sample = self._dealt(labels)
        labels, held_out = labels.take(sample.rows), sample.folds == HELD_OUT
        judge, scores = sample.where(held_out), self.scores[:, sample.rows].T

        def loss(residual: Floats | float) -> Floats:
            return labels.take(held_out).loss(self.scale.for_loss(scores[held_out] - residual))

        losses = [loss(left[judge.places] * self.units) for _, left in path]
        steps = tuple(
            replace(step, loss=judge.estimate(after), loss_gain=judge.estimate(before - after))
            for step, (before, after) in zip(evidence.steps, pairwise(losses), strict=True)
        )
        return replace(
            evidence,
            steps=steps,
            loss_name=LOSS_NAMES[labels.link],
            model_loss=judge.estimate(loss(0.0)),
            additive_loss=judge.estimate(losses[sum(len(concept) == 1 for concept, _ in path)]),
            excess_loss=judge.estimate(losses[-1] - loss(0.0)),
            missed=self._missed(self.scale.for_loss(scores), labels, sample),
        )

    def _missed(self, scores: Floats, labels: Labels, sample: Sample) -> tuple[Any, ...]:
        """Seek interactions among all variables, also those that the model ignores."""
        allowed = [j for j in range(len(self.variables)) if j not in self.excluded]
        columns = [self.values[j][sample.rows] for j in allowed]
        bins = [bins_of(column, sample.weights, 32) for column in columns]
        codes = [each.codes(column) for each, column in zip(bins, columns, strict=True)]
        found = missed_pairs(bins, codes, scores, labels, sample, sample.folds <= HELD_OUT + 1)
        return tuple((self._names(allowed[j] for j in pair), gain) for pair, gain in found)

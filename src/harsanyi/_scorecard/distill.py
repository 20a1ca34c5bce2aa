"""`distill`: from a model and its rows to a scorecard, with the evidence for it."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core import checks
from harsanyi._core.checks import Option, OptionError
from harsanyi._core.lattice import Floats
from harsanyi._core.wording import counted
from harsanyi._masking.tables.table import Table, prepare_table
from harsanyi._masking.tables.variables import locate
from harsanyi._runs.data import Data, as_table
from harsanyi._scorecard import held_out
from harsanyi._scorecard.card import Scorecard
from harsanyi._scorecard.fit import FEW_ROWS, Training, mix
from harsanyi._scorecard.scale import Scale
from harsanyi._scorecard.scored import ScoredData
from harsanyi._scorecard.terms import Tables, finished_tables
from harsanyi._scorecard.variables import Columns, Variable, dated, kind_of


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
    if isinstance(target, tuple):
        raise ValueError(f"target must be one class or output, but is {target!r}.")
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

    dropped = set(table.model.dropped)  # whose cells may be anything
    values = [
        np.zeros(given.count) if dropped.issuperset(variable.columns) else variable.values(columns)
        for variable in variables
    ]
    scored = ScoredData(table, scale, rows, variables, values, scores, weights, seed)
    tables, path = _fitted(scored, excluded, size, max_order, max_cells, seed)
    evidence = held_out.measure(scored, path, labels, excluded)
    return Scorecard(table.layout.columns, hasattr(data, "columns"), tables, scale, evidence)


def _fitted(
    data: ScoredData,
    excluded: Sequence[int],
    size: int | None,
    max_order: int,
    max_cells: int,
    seed: int,
) -> tuple[Tables, held_out.Path]:
    """Fit the tables, and return them with the residuals that the held-out fold is to judge."""
    sample, used = data.sample, data.used(excluded)
    variables, values = data.binned(used), [data.values[j] for j in used]
    bins = [variable.bins for variable in variables]
    real = [each.codes(column[sample.rows]) for each, column in zip(bins, values, strict=True)]
    mixed = mix(sample, len(data.variables), real, seed)
    if (size == 0 or max_order == 1) and sample.count < FEW_ROWS and not excluded:
        mixed_scores = data.summed_own_effects(mixed, used, real)
    else:
        mixed_scores = data.mixed_scores(mixed)
    is_finite = np.isfinite(mixed_scores.sum(axis=0))
    mixed = mixed.where(is_finite)
    codes = [np.append(own, mixed.pick(j, own)) for own, j in zip(real, used, strict=True)]
    scores = np.hstack([data.scores[:, sample.rows], mixed_scores[:, is_finite]])

    training = Training(
        sample, mixed, bins, codes, scores / data.units[:, None], data.stakes(scores)
    )
    residuals, fit = training.fit(size, max_order, max_cells)
    tables = finished_tables(fit, variables, values, data.weights).scaled(data.units)
    if (cells := sum(term.rows.size for term in tables.terms)) > max_cells:
        raise OptionError(
            f"These tables need {cells:,} cells at least, but the limit is {max_cells:,}. Raise ",
            *(Option("max_cells"), " or lower ", Option("size"), "."),
        )
    path = [(data.names(used[j] for j in concept), left) for concept, left in residuals]
    return tables.in_order([concept for concept, _ in path]), path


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
    """Settle what the scores mean. The main class is the one that is most often predicted."""
    model, score = table.model, table.scorer(None)
    classes = tuple(model.targets) if _has_classes(table) and not model.sides else ()
    if model.sides:
        link = "identity"
        if y is not None:
            raise OptionError(
                "A difference of models predicts no label. Leave ", Option("y"), " out."
            )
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
        plain = Variable(name, members, kind)
        return dated(plain, columns[members[0]]) if kind == "date" else plain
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

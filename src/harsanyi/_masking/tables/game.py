"""`tabular`: the game of a model on one row of a table."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from harsanyi._core import checks
from harsanyi._core.checks import Option, OptionError
from harsanyi._core.concepts import Concepts
from harsanyi._core.game import Evaluation, Game
from harsanyi._core.lattice import Array, Masks, Positions
from harsanyi._masking.maskers import ArrayMasker, Masker
from harsanyi._masking.model_game import ModelGame
from harsanyi._masking.tables.baselines import STATISTICS
from harsanyi._masking.tables.failures import CellError
from harsanyi._masking.tables.marginal import DistinctRows, MarginalMean, distinct_rows
from harsanyi._masking.tables.masker import TableMasker, unmoving
from harsanyi._masking.tables.reference import Reference, baseline_reference
from harsanyi._masking.tables.rows import ArrayLayout, Rows, dense
from harsanyi._masking.tables.table import BaselineOptions, Table, prepare_table
from harsanyi._masking.tables.trees import RowTrees, TableTrees
from harsanyi._models.models import Model

_WIDE = 20  # in a sparse row past this width, columns at their baseline are no variables
_SLACK = (1e-4, 0.5)  # of the largest Shapley value: what a zero may come to, at least and at most


def tabular(
    model: Any,
    row: Any,
    *,
    background: Any = None,
    background_weight: Any = None,
    baseline: Any = None,
    target: Any = None,
    groups: Mapping[str, Iterable[Hashable]] | None = None,
    output: str | None = None,
    part: int | str | None = None,
    categorical: Iterable[Hashable] | None = None,
    names: Iterable[str] | None = None,
    tau: float | None = None,
    overshoot: bool = False,
    masking: str | None = None,
    samples: int | None = None,
    seed: int = 0,
    unit: str | None = None,
) -> "TableGame":
    """Make the game of a model on one row, whose masked columns take the values of other rows.

    Args:
        model: a scikit-learn estimator or Pipeline, a LightGBM, XGBoost or CatBoost model, a
            torch module, or a function of a batch of rows. A function gets rows in the form given.
        row: an array, tensor, list, Series, dict, SciPy sparse row, or a pandas or polars
            DataFrame of one row.
        background: real rows, such as the training data. Masked columns take their values from
            each in turn, and the scores are averaged.
        background_weight: one weight for each background row. Whole numbers equal repeated rows.
        baseline: the one row that masked columns take instead: a row or a number; "mean" or
            "median" of the background, with its most frequent categories; or a mapping that gives
            some columns other values than the mean.
        target: a class label if the model has labels, else an output index. By default, the
            class predicted for the row. A tuple of two explains the first against the second.
        groups: maps a name to the columns that form one variable. Marginal masking also
            joins the one-hot columns that it finds among the others, unless `groups` is empty.
        output: what the model returns: "logits", "probabilities" or "value". The first two are
            explained as log-odds. For an estimator that classifies, "value" explains the
            probability itself.
        part: the position or key of the tensor to explain, if a module returns a tuple or a dict.
        categorical: numeric columns that hold codes, and so have no mean, by name or position,
            besides those that the model is known to encode.
        names: column names, for data that has none.
        tau: the ICML paper's baseline: move each number by this many standard deviations of the
            background (or units, without one) towards the baseline above, and stop there.
        overshoot: with `tau`, move the full distance even past it, as in that paper's Appendix H.
        masking: "marginal" averages over the background's rows, as SHAP and `review` do.
            "baseline" takes one row, as the papers do. By default it is "baseline" only if
            `baseline` or `tau` is given.
        samples: the most background rows for marginal masking; by default 100, and all
            for a model whose trees are read.
        seed: chooses those rows.
        unit: the scale to explain: "log-odds", "probability", a regressor's "prediction", or
            "margin", the raw score before the link. By default, a class's log-odds or a
            regressor's prediction; under marginal masking, a tree model gets the scale on which
            its trees add up.
    """
    options = BaselineOptions(baseline=baseline, tau=tau, overshoot=overshoot)
    is_marginal = _is_marginal(masking, background, options, samples)
    table = prepare_table(
        model,
        row,
        background=background,
        background_weight=background_weight,
        groups=groups,
        unit=unit,
        output=output,
        part=part,
        names=names,
        samples=samples,
        seed=seed,
        categorical=categorical,
        one_baseline=None if is_marginal else options,
    )
    return TableGames(table).of_user_row(row, target)


def _is_marginal(
    masking: str | None, background: Any, options: BaselineOptions, samples: int | None
) -> bool:
    """Choose the masking, and refuse the options that it cannot honour."""
    checks.one_of("masking", masking, (None, "baseline", "marginal"))
    given = [
        name for name, value in vars(options).items() if value is not None and value is not False
    ]
    is_marginal = masking == "marginal" or (masking is None and not given)
    is_statistic = isinstance(options.baseline, str) and options.baseline in STATISTICS
    if background is None and (masking == "marginal" or is_statistic):
        asked = Option("baseline", options.baseline) if is_statistic else Option("masking", masking)
        raise OptionError(asked, " needs real rows. Pass background= (such as the training data).")
    if background is None and options.baseline is None:
        raise ValueError(
            "A masked column needs a value to take. Pass background= (such as the training "
            "data) or baseline= (a row, or one number)."
        )
    if is_marginal and given:
        raise OptionError(
            *(Option(given[0]), " sets one baseline row, but ", Option("masking", "marginal")),
            " averages over the background's rows. Leave out one of the two.",
        )
    if samples is not None and not is_marginal:
        raise OptionError(
            *(Option("samples"), " counts the rows of marginal masking, but "),
            Option(given[0]) if given else Option("masking", "baseline"),
            " sets one baseline row. Leave out one of the two.",
        )
    return is_marginal


class TableGames:
    """Makes the games of one table's rows, which share what was read from the model's trees."""

    def __init__(self, table: Table) -> None:
        self.table, self.trees = table, TableTrees(table)

    def of_user_row(self, given: Any, target: Any, model: Model | None = None) -> "TableGame":
        """Make the game of a row as the user gave it, and check it against the untouched model."""
        row = self.table.layout.row(given, "row")
        return self.game(row, target, self.table.layout.untouched_row(given, row), model)

    def game(
        self, row: Rows, target: Any = None, raw: Any = None, model: Model | None = None
    ) -> "TableGame":
        """Make the game of one row.

        `raw` is that row untouched, as a batch of one. A baseline table's model is settled by its
        first game, whose `model` saves that work.
        """
        table, reference = self.table, self.table.reference
        if not table.is_marginal:
            reference = table.baseline.reference(row, table.layout)
        masker = self._masker(row, reference)
        unknown = table.unknown_categories(row if table.is_marginal else masker.pool)
        try:
            game = TableGame.connect(
                table.model if table.is_marginal or model is None else model,
                masker,
                masker.variables.names,
                table.blank_subject(reference).noted(*unknown),
                target=target,
                raw=raw,
                games=self,
                row=row,
                reference=reference,
                asked=target,
            )
        except Exception as error:
            if isinstance(blamed := _row_error(error, table, row), CellError):
                raise blamed from error
            _add_hints(error, table)
            raise
        return game.routed()

    def _masker(self, row: Rows, reference: Reference) -> TableMasker:
        table, pool = self.table, reference.rows.stacked(row)
        variables, layout = table.variables, table.layout
        is_wide = isinstance(layout, ArrayLayout) and layout.sparse and len(variables.names) > _WIDE
        if is_wide and not table.is_marginal and (varies := pool.varies()).any():
            variables = variables.only(np.unique(variables.owner[varies]))
        return TableMasker(pool, variables)


def _row_error(error: Exception, table: Table, row: Rows) -> Exception | None:
    """The model's error on the row alone, which names the cell to blame if there is one."""
    is_rejected = table.is_marginal and type(error) is ValueError
    return table.scorable(row)[1].get(0) if is_rejected else None


def _add_hints(error: Exception, table: Table) -> None:
    if "categor" in str(error).lower() or "indices" in str(error):
        if not table.is_marginal:
            hint = ("If a column of numbers holds codes, list it in ", Option("categorical"))
            error.add_note(checks.Message(*hint, ", or its baseline is a mean."))
        error.add_note("A Series forgets the category dtype: pass X.iloc[[i]] as the row.")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TableGame(ModelGame):
    """The game of a model on one row. `with_row` makes that of another.

    A mask's value is the weighted mean score over the reference rows. It comes from the model's
    trees if they were read, else from one input for a baseline, else from all distinct inputs.
    """

    masker: TableMasker
    games: TableGames
    row: Rows
    reference: Reference
    asked: Any  # the target, as the user gave it
    trees: RowTrees | None = None
    distinct: DistinctRows | None = None  # of several reference rows
    job: MarginalMean | None = None  # without one, each evaluation has its own

    def with_row(self, row: Any, *, target: Any = None) -> "TableGame":
        """Make the game of another row with the same options, without reading the background."""
        return self.games.of_user_row(row, self.asked if target is None else target, self.model)

    @property
    def baseline(self) -> Any:
        """A copy of the baseline row. Under marginal masking it is the background's typical row."""
        pool = self._against_baseline().pool
        batch = pool.take([0]).batch()
        is_frame = hasattr(batch, "columns")
        return batch if is_frame or pool.block is None else dense(pool.block.data)[0].copy()

    @cached_property
    def numbers(self) -> ArrayMasker:
        masker, baseline = self._against_baseline(), self.games.table.baseline
        if isinstance(masker.simplest, ArrayMasker):
            return replace(masker.simplest, movable=baseline.movable, scale=baseline.scale)
        pair = np.zeros((2, len(baseline.movable)))
        pair[:, baseline.movable] = masker.pool.numbers(np.flatnonzero(baseline.movable))
        return ArrayMasker(
            pair[1], pair[0], masker.variables.owner, baseline.movable, baseline.scale
        )

    def moved(self, *, point: Array | None = None, baseline: Array | None = None) -> Self:
        """Return the game with other numbers. Moving the baseline ends marginal masking."""
        table, row, reference = self.games.table, self.row, self.reference
        columns = np.flatnonzero(self.numbers.movable)
        if point is not None:
            row = table.layout.with_numbers(row, columns, point[columns])
        if baseline is not None:
            start = self._against_baseline().pool.take([0])
            end = table.layout.with_numbers(start, columns, baseline[columns])
            reference = baseline_reference(end, reference.baseline or table.baseline.text)
        elif table.is_marginal and not reference.baseline:
            reference = table.reference
        masker = replace(self.masker, pool=reference.rows.stacked(row))
        subject = reference.describe(masker.describe(self.subject))
        game = self.using(masker=masker).replace(row=row, reference=reference, subject=subject)
        return (game if point is None else game.replace(check=None)).routed()

    def routed(self) -> Self:
        """Return the same game with the quickest way to its values."""
        plain = self.replace(trees=None, distinct=None, job=None, inputs=1, read_dividends=None)
        if self.reference.baseline:
            return plain.replace(read_dividends=_dividends)
        if (trees := self.read_trees()) is not None:
            variables, rows = self.masker.variables, trees.reference.rows
            unchanged = (i for i in self.null if i not in variables.unused)
            varied = {i for i in unchanged if rows.codes(variables.members[i]).any()}
            null = tuple(i for i in self.null if i not in varied)
            return plain.replace(
                subject=replace(trees.reference.describe(self.subject), null=null),
                null=null,
                batch=1 << 20,
                reference=trees.reference,
                trees=trees,
                read_dividends=_dividends,
            )
        if len(self.reference.rows) == 1:
            return plain
        distinct = distinct_rows(self.masker.pool, self.masker.variables, self.reference.weights)
        null = tuple(np.flatnonzero(~distinct.differs.any(axis=0)).tolist())
        return plain.replace(distinct=distinct, inputs=len(distinct.rows), null=null)

    def read_trees(self) -> RowTrees | None:
        """Read the row's game from the model's trees, if their sum is the score."""
        if self.model.forest is None:
            return None
        baseline = self.reference if self.reference.baseline else None
        parts = (self.row, self.scorer, baseline, self.masker.variables, self.model)
        return self.games.trees.of_row(*parts)

    def unused(self, result: Concepts) -> Positions:
        """Of the variables without an effect, find those that move no background row either.

        A model's trees have told already which columns they use.
        """
        table = self.games.table
        if not result.calls or table.data is None or len(table.data.rows) < 2:
            return ()
        sizes = np.abs(result.shapley_values())
        missed = 1 - min(result.r2, result.nearly_full_r2 or 1.0, 1.0)  # by an estimate
        idle = sizes <= sizes.max() * np.clip(4 * np.sqrt(np.nan_to_num(missed)), *_SLACK)
        idle[list(self.masker.variables.unused)] = False
        if not idle.any() or (self.model.forest and self.model.forest()):
            return ()
        pool = (table.reference if table.is_marginal else table.data).rows.stacked(self.row)
        for j in self.null:  # which is to cost no call, unless its cells tell the rows apart
            idle[j] &= 2 * pool.codes(self.masker.variables.members[j]).max() >= len(pool)
        suspects = np.flatnonzero(idle)
        try:
            return unmoving(self.model, replace(self.masker, pool=pool), suspects)
        except Exception:  # the model refuses some trade, so that only an exact result can tell
            return tuple(suspects.tolist()) if result.exact else ()

    def using(self, *, model: Model | None = None, masker: Masker | None = None) -> Self:
        return super().using(model=model, masker=masker).replace(job=None)

    def score(self, masks: Masks) -> Evaluation:
        if self.trees is not None:
            return Evaluation(self.trees.values(masks))
        if self.distinct is not None:
            return self._mean().evaluate(masks)
        return replace(super().score(masks), sample_error=self.reference.standard_error(0.0))

    def evaluate(self, masks: Masks) -> Evaluation:
        return self._mean().evaluate(masks) if self.distinct else super().evaluate(masks)

    def live_table(self) -> Evaluation:
        return self._mean().live_table() if self.distinct else super().live_table()

    def table_cost(self) -> int:
        return self.distinct.table_cost if self.distinct else super().table_cost()

    def for_one_job(self) -> Game:
        return self.replace(job=self._mean()) if self.distinct else self

    def _mean(self) -> MarginalMean:
        def score(masks: Masks, sources: Array) -> Evaluation:
            return self.scored(self.model.outputs(replace(self.masker, other=sources)(masks)))

        assert self.distinct is not None
        parts = (self.distinct, self.reference, self.names, self.batch, self.draws)
        return self.job or MarginalMean(score, *parts)

    def _against_baseline(self) -> TableMasker:
        if self.reference.baseline:
            return self.masker
        return replace(self.masker, pool=self.games.table.baseline.row.stacked(self.row))


def _dividends(game: TableGame) -> Concepts | None:
    """Under a baseline the trees are read only now, since few masks are quicker without them."""
    trees = game.trees or game.read_trees()
    return None if trees is None else trees.dividends(game.names, game.subject)

"""A model and a table, prepared once for all rows: the unit, the variables and the background."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.checks import Message, Option
from harsanyi._core.game import in_batches
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.subject import UNUSED, Subject, scalar
from harsanyi._core.wording import counted
from harsanyi._masking.maskers import shift_of
from harsanyi._masking.model_game import batch_for
from harsanyi._masking.tables import baselines
from harsanyi._masking.tables.baselines import Baseline, Statistics
from harsanyi._masking.tables.failures import RowScorer
from harsanyi._masking.tables.masker import TableMasker
from harsanyi._masking.tables.reference import Reference, background_reference
from harsanyi._masking.tables.rows import (
    Layout,
    Rows,
    array_layout,
    check_width,
    is_labelled,
    one_row,
)
from harsanyi._masking.tables.variables import (
    OneHot,
    Variables,
    find_one_hot,
    group_of_columns,
    locate,
    variables_of,
)
from harsanyi._models.adapt import adapt
from harsanyi._models.check import agree, default_unit, settle
from harsanyi._models.models import Model
from harsanyi._models.scores import Score

_USUAL_ROWS = 100  # of the background
_MORE_ROWS = 5000  # of the background, among which a certain one changes the default unit
_CHECKED_ROWS = 100  # on which the model is settled
_TYPICAL_ROWS = 10_000  # that are drawn by their weights, for a typical row
_NAMED = 3  # causes in one note
_NOT_FINITE = "The model returned NaN or infinity for this row."


@dataclass(frozen=True, kw_only=True)
class BaselineOptions:
    """The arguments of `tabular` that describe one baseline row."""

    baseline: Any = None
    tau: float | None = None
    overshoot: bool = False


@dataclass(frozen=True, eq=False)
class Table:
    """All that the games on the rows of one table share."""

    model: Model
    layout: Layout
    variables: Variables
    movable: Masks  # the columns that are not known to hold codes
    reference: Reference  # the background's sample, or the baseline row before any shift
    data: Reference | None = None  # the background: whole under marginal masking, or else a sample
    capped: bool = False  # whether the user has limited every method to the sample
    given_baseline: Baseline | None = None  # under baseline masking
    notes: tuple[str, ...] = ()  # reasons for care, in every row's result

    @property
    def is_marginal(self) -> bool:
        return self.given_baseline is None

    @cached_property
    def background(self) -> Reference:
        """All background rows that the model can score, unless the user has capped them."""
        if self.data is None or self.data is self.reference or self.capped:
            return self.reference
        return _without_failures(
            self.model, self.variables, self.data, self.reference.rows.take([0])
        )

    @cached_property
    def baseline(self) -> Baseline:
        """The baseline row, which under marginal masking is the background's typical row."""
        if self.given_baseline is not None:
            return self.given_baseline
        assert self.data is not None
        statistics = Statistics(_repeated(self.data), self.layout, self.model.missing)
        return statistics.baseline(None, self.variables, self.movable)

    @property
    def targets(self) -> tuple[Any, ...]:
        """What a review covers: the second of two classes, or else every class or output."""
        targets = self.model.targets
        return targets[targets.index(self.scorer(None).label) :]

    @property
    def unused(self) -> tuple[int, ...]:
        return self.variables.unused

    def scorer(self, target: Any) -> Score:
        return self.model.score(target)

    def subject(self, target: Any, reference: Reference | None = None) -> Subject:
        """Describe what is explained for a target, without the values of any row."""
        model, blank = self.model, self.blank_subject(reference or self.reference)
        draws, precision = model.drawn if model.draws else "", model.precision or 0.0
        subject = replace(blank, draws=draws, precision=precision).noted(*model.notes)
        return self.scorer(target).describe(subject)

    def blank_subject(self, reference: Reference) -> Subject:
        """Describe the masking by some reference rows, and warn of its notes."""
        return reference.describe(Subject("table", self.model.name).noted(*self.notes))

    def rows(self, data: Any, role: str = "data") -> Rows:
        """Read a table of the user's, in any storage."""
        return self.layout.rows(data, role)

    def values(self, rows: Rows) -> list[Array]:
        """Return what each variable shows in each of the rows: its cell, or a group's category."""
        return [self._shown(rows, columns) for columns in self.variables.members]

    def codes(self, rows: Rows) -> Array:
        """Number each variable's values, in an array of shape (rows, variables)."""
        return np.column_stack([rows.codes(columns) for columns in self.variables.members])

    def categories(self, variable: int) -> list[Any] | None:
        """Return the categories that a variable's dtype declares, in their order."""
        first, *others = self.variables.members[variable]
        return None if others or variable in self.unused else self.layout.categories(first)

    def scores(self, rows: Rows, targets: Sequence[Any] | None = None) -> Floats:
        """Score rows for several targets at once, in an array of shape (targets, rows)."""

        def outputs(start: int, stop: int) -> Array:
            return self.model.outputs(rows.take(slice(start, stop)).batch())

        return self._in_batches(outputs, len(rows), targets)

    def mixed_scores(
        self,
        pool: Rows,
        masks: Masks,
        own: Array,
        other: Array,
        targets: Sequence[Any] | None = None,
    ) -> Floats:
        """Score inputs that are row `own[i]` of the pool where `masks[i]`, else row `other[i]`."""

        def outputs(start: int, stop: int) -> Array:
            masker = TableMasker(pool, self.variables, own[start:stop], other[start:stop])
            return self.model.outputs(masker(masks[start:stop]))

        return self._in_batches(outputs, len(masks), targets)

    def scorable(
        self, rows: Rows, targets: Sequence[Any] | None = None
    ) -> tuple[Floats, dict[int, Exception]]:
        """Score rows as `scores` does, but return NaN and the error for each row that fails."""
        scorers = self._scorers(targets)
        sound = self.reference.rows.take([0])
        scorer = RowScorer(
            lambda batch: _scored(scorers, self.model.outputs(batch)),
            rows,
            self.layout.columns,
            sound,
        )
        scores = np.full((len(scorers), len(rows)), np.nan)
        for positions, found in scorer.run(self._batch):
            scores[:, positions] = found
        for position in np.flatnonzero(~np.isfinite(scores).all(axis=0)).tolist():
            scorer.errors.setdefault(position, ValueError(_NOT_FINITE))
        scores[:, list(scorer.errors)] = np.nan
        return scores, dict(sorted(scorer.errors.items()))

    def unknown_categories(self, rows: Rows) -> list[str]:
        """Name the cells that are none of the model's categories, in a note for each column."""
        return _unknown_categories(self.model, self.layout, rows, self.variables.unread)

    @cached_property
    def _batch(self) -> int:
        return batch_for(self.model, TableMasker(self.reference.rows, self.variables))

    def _scorers(self, targets: Sequence[Any] | None) -> list[Score]:
        return list(map(self.scorer, self.targets if targets is None else targets))

    def _in_batches(
        self, outputs: Callable[[int, int], Array], count: int, targets: Sequence[Any] | None
    ) -> Floats:
        scorers = self._scorers(targets)
        scores = np.empty((len(scorers), count))
        for start, stop, found in in_batches(outputs, count, self._batch):
            scores[:, start:stop] = _scored(scorers, found)
        return scores

    def _shown(self, rows: Rows, columns: list[int]) -> Array:
        if self.variables.unread.issuperset(columns):
            return np.full(len(rows), UNUSED, dtype=object)
        if len(columns) == 1:
            return rows.column(columns[0])
        _, firsts, places = np.unique(rows.codes(columns), return_index=True, return_inverse=True)
        shown = [self.variables.value(columns, rows.cells(row)) for row in firsts]
        return np.array(shown, dtype=object)[places]


def prepare_table(
    model: Any,
    row: Any,
    *,
    background: Any,
    background_weight: Any = None,
    groups: Mapping[str, Iterable[Hashable]] | None = None,
    unit: str | None = None,
    output: str | None = None,
    part: int | str | None = None,
    names: Iterable[str] | None = None,
    samples: int | None = None,
    seed: int = 0,
    categorical: Iterable[Hashable] | None = None,
    one_baseline: BaselineOptions | None = None,
) -> Table:
    """Prepare a user's model for rows in the form of `row`, and check it against itself.

    Masking is marginal unless there is `one_baseline`. The other arguments are those of `tabular`.
    """
    adapted = partial(adapt, model, output, part, examples=(row, background))
    first = adapted(unit=unit)
    layout = _layout(first, row, background, one_baseline and one_baseline.baseline, names)
    check_width("model's input", first.width, len(layout.columns))
    grouped = group_of_columns(layout.columns, groups or {})
    movable = layout.numeric.copy()
    movable[[*first.categorical, *locate(categorical, layout.columns, "categorical")]] = False

    data, one_hot = None, []
    if background is not None:
        checks.in_row_order("background_weight", background_weight, background)
        data = background_reference(layout.rows(background, "background"), background_weight)
        if groups is None or grouped:
            one_hot = find_one_hot(data, layout, grouped)
    variables = variables_of(layout.columns, grouped, () if one_baseline else one_hot)
    variables = replace(variables, unread=frozenset(first.unused_columns()))

    if one_baseline is not None:
        baseline = _baseline(one_baseline, data, first, layout, variables, movable)
        reference = replace(baseline, shift=None).reference(baseline.row, layout)
        notes = _one_hot_notes(one_hot)
        sample = data and data.sample(_USUAL_ROWS, 0)
        return Table(first, layout, variables, movable, reference, sample, True, baseline, notes)

    assert data is not None
    size = _USUAL_ROWS if samples is None else checks.whole_number("samples", samples)
    notes = tuple(_unknown_categories(first, layout, data.rows, variables.unread))
    reference = data.sample(size, checks.whole_number("seed", seed, 0))
    if _without_failures(first, variables, reference) is not reference:
        data = _without_failures(first, variables, data)
        reference = data.sample(size, seed)
    settled, checked = _settled(first, layout, reference, background)
    if unit is None and (
        better := default_unit(settled, _real_batches(checked, data, layout, row))
    ):
        settled, _ = _settled(adapted(unit=better), layout, reference, background)
    if variables.unread and not _ignores(settled, checked, variables):
        variables = replace(variables, unread=frozenset())
    return Table(
        settled, layout, variables, movable, reference, data, samples is not None, notes=notes
    )


def _real_batches(checked: Rows, data: Reference, layout: Layout, row: Any) -> Iterator[Any]:
    """Yield real rows that may show a probability of 0 or 1: those checked, the row, and more."""
    yield checked.batch()
    yield layout.row(row, "row").batch()
    if len(data.rows) > len(checked):
        yield data.sample(_MORE_ROWS, 0).rows.batch()


def _layout(model: Model, row: Any, background: Any, baseline: Any, names: Any) -> Layout:
    names = None if names is None else checks.unique_names(names)
    overrides = baseline if isinstance(baseline, Mapping) and background is not None else None
    whole_row = None if overrides is not None or baselines.is_scalar(baseline) else baseline
    if not (model.columns or any(map(is_labelled, (row, background, whole_row)))):
        point = one_row(row, "row")
        names = names or _names_in(overrides or {}, len(point))
        if point.dtype.kind in "biuf":
            check_width("model's input", model.width, len(point))
            return array_layout(row, names)

    from harsanyi._masking.tables.frames import frame_layout  # which imports pandas

    return frame_layout(model, row, background, whole_row, names)


def _names_in(baseline: Mapping[Hashable, Any], width: int) -> tuple[str, ...] | None:
    """A whole row with keys of its own names the columns of data that has none."""
    keys = tuple(map(str, baseline))
    positions = {f"{prefix}{j}" for j in range(len(keys)) for prefix in ("", "x")}
    return keys if len(keys) == width and not positions.issuperset(keys) else None


def _baseline(
    options: BaselineOptions,
    data: Reference | None,
    model: Model,
    layout: Layout,
    variables: Variables,
    movable: Masks,
) -> Baseline:
    if data is None:
        baseline = baselines.given_baseline(options.baseline, layout, movable)
    else:
        statistics = Statistics(_repeated(data), layout, model.missing)
        baseline = statistics.baseline(options.baseline, variables, movable)
    return replace(baseline, shift=shift_of(options.tau, options.overshoot))


def _repeated(data: Reference) -> Rows:
    """Rows that all count alike, for statistics: as often as their weights say, if need be."""
    if np.ptp(data.repeats) == 0:
        return data.rows
    counts = data.repeats
    if data.population != counts.sum() or data.population > max(_TYPICAL_ROWS, 8 * len(counts)):
        counts = np.diff(np.round(np.cumsum(data.weights) * _TYPICAL_ROWS), prepend=0)
    return data.rows.take(np.arange(len(counts)).repeat(counts.astype(int)))


def _settled(
    model: Model, layout: Layout, reference: Reference, background: Any
) -> tuple[Model, Rows]:
    """The model, checked against the user's own on one batch of untouched rows, and those rows."""

    def on_first(_: int, count: int) -> Model:
        raw = layout.untouched(background, reference.positions[:count])
        return settle(model, lambda some: reference.rows.take(some).batch(), count, raw=raw)

    _, count, settled = next(in_batches(on_first, len(reference.rows), _CHECKED_ROWS))
    return settled, reference.rows.take(slice(count))


def _ignores(model: Model, rows: Rows, variables: Variables) -> bool:
    """Whether the outputs stay when the unread columns take other rows' cells."""
    read = ~np.isin(range(len(variables.columns)), list(variables.unread))
    order = np.arange(len(rows))
    swapped = rows.mixed(np.tile(read, (len(rows), 1)), order, np.roll(order, 1))
    before, after = model.outputs(rows.batch()), model.outputs(swapped)
    return bool(model.noise) or agree(after, before, model.precision or 0.0)


def _without_failures(
    model: Model, variables: Variables, data: Reference, sound: Rows | None = None
) -> Reference:
    """The rows that the model can score, since any other would spoil every average."""
    scorer = RowScorer(partial(_largest_output, model), data.rows, variables.columns, sound)
    size = batch_for(model, TableMasker(data.rows, variables))
    kept = np.sort(np.concatenate([at[np.isfinite(found)] for at, found in scorer.run(size)]))
    if len(kept) in (0, len(data.rows)):  # with none, a game names the mask that gives NaN
        return data
    causes = Counter(str(error).partition("\n")[0] for error in scorer.errors.values())
    note = (
        f"The background leaves out {len(data.rows) - len(kept):,} of its {len(data.rows):,} rows, "
        "which the model cannot score."
    )
    return replace(data.only(kept), notes=(" ".join([note, *dict(causes.most_common(_NAMED))]),))


def _largest_output(model: Model, batch: Any) -> Floats:
    """A number for each input, finite where its scores are, even if the model is unsettled."""
    return np.asarray(np.atleast_2d(model.outputs(batch).max(axis=-1)).sum(0, dtype=np.float64))


def _scored(scorers: Sequence[Score], outputs: Array) -> Floats:
    """(targets, inputs), as the mean over any draws."""
    with np.errstate(invalid="ignore"):
        return np.array([np.atleast_2d(scorer(outputs)).mean(axis=0) for scorer in scorers])


def _unknown_categories(
    model: Model, layout: Layout, rows: Rows, unread: Collection[int]
) -> list[str]:
    notes = []
    for column, known in model.categories.items():
        if column in model.rejecting or column in unread:
            continue  # such a row fails, and its error names the cell, or the cell is private
        spelled = set(map(_spelling, known))
        if layout.countable[column] and all(isinstance(value, str) for value in known):
            continue  # a booster takes these numbers as codes
        codes = rows.codes([column])
        counts, holders = np.bincount(codes), np.empty(codes.max() + 1, np.intp)
        holders[codes] = np.arange(len(codes))
        cells = zip((scalar(rows.cell(at, column)) for at in holders), counts.tolist(), strict=True)
        strange = Counter({c: n for c, n in cells if c is not None and _spelling(c) not in spelled})
        if strange:
            notes.append(
                f"The model never saw {checks.listing(dict(strange.most_common()), _NAMED)} in the "
                f"column {layout.columns[column]!r} ({counted(strange.total(), 'row')})"
                f"{', so it counts as missing' * (column in model.category_dtype)}. It knows "
                f"{checks.listing(known, 2 * _NAMED)}."
            )
    return notes


def _spelling(cell: Any) -> str:
    """A booster's file does not tell 7 from 7.0 or "7", nor an encoder True from 1."""
    value = scalar(cell)
    is_whole = isinstance(value, bool) or (isinstance(value, float) and value.is_integer())
    return str(int(value or 0) if is_whole else {"False": 0, "True": 1}.get(str(value), value))


def _one_hot_notes(codes: Sequence[OneHot]) -> tuple[str, ...]:
    note = Message(
        f"The columns of {checks.listing(code.name for code in codes)} are one-hot, and a baseline "
        "masks them one by one, so most masked rows hold an invalid code. Join them with ",
        *(Option("groups"), "."),
    )
    return (note,) if codes else ()

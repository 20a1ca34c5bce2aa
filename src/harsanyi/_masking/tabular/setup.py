"""All that games on the rows of one table share. It is made once, and makes each row's game."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.game import Game
from harsanyi._core.lattice import Array
from harsanyi._core.subject import Subject
from harsanyi._masking.maskers import Masker
from harsanyi._masking.model_game import ModelGame, connect
from harsanyi._masking.tabular.arrays import array_layout
from harsanyi._masking.tabular.baselines import Background, Baseline, baseline_of
from harsanyi._masking.tabular.marginal import Mixer, Sample, marginal_game, sample_of
from harsanyi._masking.tabular.notes import one_hot_notes, rare_baseline_notes
from harsanyi._masking.tabular.one_hot import Code, one_hot_codes
from harsanyi._masking.tabular.request import Request, check_width, is_labelled, one_row
from harsanyi._masking.tabular.rows import Layout, Rows, value_codes
from harsanyi._masking.tabular.trees import MOST_WALKS, TreeGames, row_game
from harsanyi._masking.tabular.variables import Variables, group_of_columns, locate, variables_of
from harsanyi._models.models import Model
from harsanyi._models.probing import unknown_categories


@dataclass(frozen=True, eq=False)
class Setup:
    """`layout.rows(data, "data")` reads a table, and `game(rows.cells(i))` is a row's game."""

    model: Model
    layout: Layout
    variables: Variables
    reference: Baseline | Sample  # where masked columns get their values
    notes: tuple[str, ...] = ()  # reasons for care, in every row's result
    walks: int = MOST_WALKS  # see `TreeGames`

    def game(self, point: Array, target: object = None) -> Game:
        """The game of a row, given as its cells."""
        variables, reference = self.variables, self.reference
        subject = Subject("table", baseline=reference.text).noted(*self.notes)
        if isinstance(reference, Sample):
            subject = replace(subject, rows=len(reference.rows), population=reference.population)
            mixer = Mixer(self.layout.pool(reference.rows, point), variables)
            single = self._connect(mixer, variables, subject, target)
            return self._tree_games.game(single, mixer) or marginal_game(single, mixer, reference)
        cells = reference.near(point)
        masker = self.layout.masker(point, cells, variables, reference.movable, reference.scale)
        return row_game(self._connect(masker, masker.variables, subject, target))

    def values(self, rows: Rows) -> list[Array]:
        """What each variable shows in each of the rows: its cell, or a group's category."""
        return [self._shown(rows, columns) for columns in self.variables.members]

    @cached_property
    def _tree_games(self) -> TreeGames:
        assert isinstance(self.reference, Sample)
        return TreeGames(self.reference, self.walks)

    def _shown(self, rows: Rows, columns: list[int]) -> Array:
        if len(columns) == 1:
            return rows.column(columns[0])
        _, firsts, places = np.unique(value_codes(rows, columns), True, True)
        shown = [self.variables.value(columns, rows.cells(row).tolist()) for row in firsts]
        return np.array(shown, dtype=object)[places]

    def _connect(
        self, masker: Masker, variables: Variables, subject: Subject, target: object
    ) -> ModelGame:
        try:
            return connect(self.model, masker, variables.names, subject, target=target)
        except Exception as error:
            if "categor" in str(error).lower() or "indices" in str(error):
                hint = (
                    "If a column of numbers holds codes, list it in ",
                    checks.Option("categorical"),
                )
                error.add_note(checks.Message(*hint, ", or its baseline is a mean."))
                error.add_note("A Series forgets the category dtype: pass X.iloc[[i]] as the row.")
            raise


def prepare(model: Model, row: Any, request: Request) -> Setup:
    """The setup for rows in the form of `row`, which is any one of them."""
    layout = _layout(model, row, request)
    columns = layout.columns
    check_width("model's input", model.width, len(columns))
    groups = group_of_columns(columns, request.groups or {})
    listed = [] if request.categorical is None else request.categorical
    movable = layout.numeric.copy()
    movable[[*model.categorical, *locate(listed, columns, "categorical")]] = False
    variables = variables_of(columns, groups)
    if request.background is None:
        baseline = baseline_of(request, layout, variables, None, movable)
        return Setup(model, layout, variables, baseline)

    rows = layout.rows(request.background, "background")
    wants_no_groups = request.groups is not None and not groups
    codes = [] if wants_no_groups else one_hot_codes(rows, layout, groups)
    if request.is_marginal:
        sample = sample_of(rows, request.samples, request.seed)
        unknown = tuple(unknown_categories(model, sample.most.batch))
        return Setup(model, layout, _with_codes(columns, groups, codes), sample, unknown)
    data = Background(rows, layout, model.missing)
    baseline = baseline_of(request, layout, variables, data, movable)
    notes = (*one_hot_notes(codes), *rare_baseline_notes(baseline, data, codes))
    return Setup(model, layout, variables, baseline, notes)


def _with_codes(columns: tuple[str, ...], groups: dict[int, str], codes: list[Code]) -> Variables:
    found = {column: code.name for code in codes for column in code.categories}
    categories = {column: text for code in codes for column, text in code.categories.items()}
    return replace(variables_of(columns, groups | found), categories=categories)


def _layout(model: Model, row: Any, request: Request) -> Layout:
    names = None if request.names is None else checks.unique_names(request.names)
    is_row = not request.has_scalar_baseline and request.overrides is None
    baseline = request.baseline if is_row else None
    if not (model.columns or any(map(is_labelled, (row, request.background, baseline)))):
        point = one_row(row, "row")
        names = names or _names_in(request.overrides or {}, len(point))
        if point.dtype.kind in "biuf":
            check_width("model's input", model.width, len(point))
            return array_layout(row, point, names)

    from harsanyi._masking.tabular.frames import frame_layout

    return frame_layout(model, row, request.background, baseline, names)


def _names_in(baseline: Mapping[Hashable, Any], width: int) -> tuple[str, ...] | None:
    """A whole row with keys of its own names the columns of data that has none."""
    keys = tuple(map(str, baseline))
    positions = {f"{prefix}{j}" for j in range(len(keys)) for prefix in ("", "x")}
    return keys if len(keys) == width and not positions.issuperset(keys) else None

"""What a review settles before it starts: background, target, scale, and the way to dividends."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harsanyi._core.checks import Message, Option
from harsanyi._core.concepts import Concepts
from harsanyi._core.feedback import HarsanyiWarning, notify, quiet, warn
from harsanyi._core.game import Game
from harsanyi._core.lattice import Array, Masks
from harsanyi._core.wording import counted, printable
from harsanyi._masking.maskers import Masker
from harsanyi._masking.model_game import ModelGame
from harsanyi._masking.tabular.marginal import MarginalGame, Sample, sample_of
from harsanyi._masking.tabular.request import Request
from harsanyi._masking.tabular.rows import Rows
from harsanyi._masking.tabular.setup import Setup, prepare
from harsanyi._masking.tabular.trees import TreeGame
from harsanyi._models import scores
from harsanyi._models.models import Model
from harsanyi._models.probing import shaped
from harsanyi._runs.data import Data
from harsanyi._runs.entries import Entry, entry_of
from harsanyi._runs.jobs import GameJob, Job
from harsanyi._runs.sifting import sift
from harsanyi._runs.tree_job import TreeJob
from harsanyi._solve.explain import concepts_of, planned_calls
from harsanyi._trees.leaves import Leaves
from harsanyi._trees.reading import Reading

_TRIED = 64  # background rows, of which the model must score one
_BLOCK = 8192  # rows scored at once
_WALKS = 10_000_000  # rows times background rows times deep trees: about a minute
_QUICK = 2_000_000  # model inputs or walks, which take about as long as starting workers
_CONSULTED = 1000  # rows, whose predictions choose the target


@dataclass(frozen=True)
class Plan:
    job: Job
    is_quick: bool
    trees: Reading | None = None


@dataclass(frozen=True, eq=False)
class TableJob(GameJob):
    """Evaluates the model on each row's masks."""

    setup: Setup
    target: Any

    @property
    def notes(self) -> tuple[str, ...]:
        return self.setup.notes

    def game(self, data: Data, position: int) -> Game:
        return self.setup.game(self.setup.layout.row(data.table([position]), "row"), self.target)

    def whole(self, game: Game, budget: int | None, seed: int) -> tuple[Concepts, Entry]:
        """An estimate is least sure of nearly empty and nearly full masks, so it measures them."""
        n, calls = len(game.names), planned_calls(game, budget)
        if calls == 1 << len(game.live) or calls < 4 * n + 32:
            return super().whole(game, budget, seed)
        result = concepts_of(game, calls - 2 * n, seed)
        alone = np.eye(n, dtype=bool)
        values = np.atleast_2d(game.evaluate(np.vstack([alone, ~alone])).values).mean(axis=0)
        entry = entry_of(result)
        own, last_steps = values[:n] - entry.masked, entry.prediction - values[n:]
        return result, replace(entry, own=own, last_steps=last_steps)


def plan_of(
    adapted: Callable[..., Model],
    unit: str | None,
    row: Any,
    request: Request,
    target: Any,
    rows: int,
    budget: int | None,
) -> Plan:
    """`adapted(unit=...)` is the model on a scale, and `row` is any one of the `rows`."""
    setup = replace(prepare(adapted(unit=unit), row, request), walks=_WALKS // rows)
    setup = _with_scorable_background(setup, request)
    setup, game, target = _settled(setup, target, adapted if unit is None else None)
    if isinstance(game, TreeGame) and (budget is None or budget >= 1 << len(game.names)):
        reader = game.reading.reader
        walks = 0 if isinstance(reader, Leaves) else game.subject.rows * len(reader.grove.roots)
        return Plan(TreeJob(setup, game), rows * walks <= _QUICK, game.reading)
    if not isinstance(game, TreeGame):
        setup = replace(setup, model=replace(setup.model, forest=None))
    inputs = _announce(game, rows, budget)
    return Plan(TableJob(setup, target), inputs <= _QUICK and rows <= 200)


def _background(setup: Setup) -> Rows:
    assert isinstance(setup.reference, Sample)
    return setup.reference.most


@dataclass(frozen=True, eq=False)
class _Unmasked(Masker):
    """Gives some rows as they are, one for each mask."""

    rows: Rows

    def __call__(self, masks: Masks) -> Any:
        return self.rows.batch()


def _outputs(model: Model, rows: Rows) -> Array:
    masks = np.ones((len(rows), 1), dtype=bool)
    return shaped(model.bind(_Unmasked(rows))(masks), len(rows), model.draws)


def _with_scorable_background(setup: Setup, request: Request) -> Setup:
    """Without the rows that the model cannot score, one of which would spoil every average."""
    rows = setup.layout.rows(request.background, "background")

    def finite(positions: Array) -> Array:
        known = np.isfinite(_outputs(setup.model, rows.take(positions)).max(axis=-1))
        return np.asarray(positions[np.atleast_2d(known).all(axis=0)])

    scored, _ = sift(finite, len(rows), min(setup.model.batch, _BLOCK), give_up=_TRIED)
    if len(kept := np.concatenate(scored)) in (0, len(rows)):
        return setup
    note = (
        f"The background leaves out {len(rows) - len(kept):,} of its {len(rows):,} rows, which "
        "the model cannot score."
    )
    sample = sample_of(rows.take(kept), request.samples, request.seed)
    return replace(setup, reference=sample, notes=(*setup.notes, note))


def _settled(
    setup: Setup, target: Any, adapted: Callable[..., Model] | None
) -> tuple[Setup, Game, Any]:
    """The setup, a row's game and the target. With `adapted`, the scale is ours to choose.

    A first game shows what the model's outputs are. It stands if it is right, and reads the trees.
    """
    labels, cells = setup.model.labels, _background(setup).cells(0)
    if target is None and labels is not None and len(labels) == 2:
        target = labels[1]
    with quiet(), warnings.catch_warnings(action="ignore", category=HarsanyiWarning):
        first = setup.game(cells, target)
    assert isinstance(first, TreeGame | MarginalGame)
    chosen = _one_target(first.single, _background(setup)) if target is None else target
    if isinstance(first, TreeGame) and (target is not None or chosen == first.subject.target):
        for note in first.subject.notes:
            warn(note)
        return setup, first, chosen
    if adapted and (exact := _exact_unit(first.single)):
        setup = replace(setup, model=adapted(unit=exact))
        notify(f"The trees of {setup.model.name} add up on the {exact} scale, which is explained.")
    setup = replace(setup)  # which forgets the trees, so that it says again why it cannot use them
    return setup, setup.game(cells, chosen), chosen


def _one_target(single: ModelGame, rows: Rows) -> Any:
    """The second of two classes, the most often predicted of more, or the first quantity."""
    model, kind = single.model, single.scorer.output
    if single.subject.target is None:
        return None
    some = rows.take(np.unique(np.linspace(0, len(rows) - 1, _CONSULTED).astype(int)))
    outputs = _outputs(model, some)
    count = scores.class_count(kind, outputs.shape[-1])
    labels = model.labels or range(count)
    if kind in scores.QUANTITIES or "separate" in kind:
        target, reason = labels[0], f"the first of {count} outputs"
    elif count == 2:
        return labels[1]
    else:
        choices = outputs.reshape(-1, len(some), count).mean(axis=0).argmax(axis=1)
        target = labels[int(np.bincount(choices).argmax())]
        reason = f"the most often predicted of {count} classes"
    said = printable(f"All rows explain {target!r}, {reason}. For another, pass ")
    notify(Message(said, Option("target"), "."))
    return target


def _exact_unit(single: ModelGame) -> str | None:
    """The scale on which a tree model is a sum over its leaves, if it is another one."""
    if single.model.forest is None or (forest := single.model.forest()) is None:
        return None
    if single.scorer.leaf_weights(forest.output, len(forest.offset)) is not None:
        return None
    return single.scorer.exact_unit(forest.output)


def _announce(game: Game, rows: int, budget: int | None) -> int:
    """State the most model inputs that the work can take, and return that number."""
    n, background = len(game.names), game.subject.rows
    calls = planned_calls(replace(game, null=()), budget)
    how = f"all {calls:,} masks" if calls == 1 << n else f"an estimate from {calls:,} masks"
    notify(
        Message(
            f"Each of {counted(rows, 'row')} takes {how}, averaged over "
            f"{counted(background, 'background row')}: at most {rows * calls * game.inputs:,} "
            "model inputs. For less, pass fewer rows, ",
            *(Option("samples"), " or ", Option("budget"), "."),
        )
    )
    return rows * calls * game.inputs

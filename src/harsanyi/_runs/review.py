"""Planning a review: its targets, its solver, and how many rows it can afford."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from harsanyi._core import checks
from harsanyi._core.checks import LimitError, Message, Option, OptionError
from harsanyi._core.feedback import notify
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import Scalar, Subject
from harsanyi._core.wording import counted, printable
from harsanyi._masking.tables.game import TableGames
from harsanyi._masking.tables.reference import background_reference
from harsanyi._masking.tables.rows import Rows
from harsanyi._masking.tables.table import Table
from harsanyi._runs import shift
from harsanyi._runs.data import Data
from harsanyi._runs.measure import Measurer, Mixer
from harsanyi._runs.solver import shared_subject, without_failures
from harsanyi._runs.store import BackgroundShares, Manifest, Settings, shuffled
from harsanyi._runs.tables import FromGames, FromMeasuring, FromTrees, TableSolver
from harsanyi._runs.trees import TreeSolver
from harsanyi._runs.workers import Work, is_configured

MAX_VARIABLES = 500  # that vary, of a model that is not read from its trees
MAX_EXACT = 20  # variables, all of whose dividends a review keeps for each row
_TRIED = 2000  # random rows of the data, on which choices are made
_SWAPPED = 64  # couples of rows that trade each variable, to see whether the model uses it
_EXACT_VARIABLES, _EXACT_INPUTS = 16, 20_000_000  # up to which all masks are evaluated by default
_LONG, _SAMPLED = 180.0, 90.0  # seconds, past which a sample is taken, and which that may take
# Seconds. A quicker input counts as that slow, in deciding on a sample and in sizing it, so that
# the clock has no say for most models.
_SHORTEST_INPUT, _SHORTEST_SAMPLED_INPUT = 1e-6, 6e-6
_WAITING = 16  # times its processor time, past which a model waits for a server or a device
_TIMINGS, _TIMED = 3, 0.05  # batches, and the seconds that each should take
_QUICK = 20.0  # seconds of work, which workers would not shorten
_THREADS = 2  # that are taken to read the trees, so that the machine has no say either
_FEWEST_ROWS = 10
_SHIFT_INPUTS = (500_000, 8_000_000)  # the least that the shift may take, and the most


def plan_review(
    table: Table,
    data: Data,
    settings: Settings,
    *,
    target: Any = None,
    rows: int | str | None = None,
    n_jobs: int | None = None,
    has_background: bool = False,
) -> Work:
    """Choose how to explain the rows of a prepared table.

    The options are those of `review`. `has_background` says that the background is not the data.
    """
    planner = _Planner(table, data, settings, _targets(table, target))
    _check_labels(table, data.y)
    wanted = _wanted_rows(rows, data.count)
    plan = planner.from_trees(wanted, n_jobs) or planner.from_model(wanted)
    manifest = Manifest.of(data, settings, plan.solver.trees)
    manifest = replace(manifest, sample=None if plan.rows == data.count else plan.rows)
    unmoved = BackgroundShares({}, {}, np.zeros((len(planner.targets), len(table.variables.names))))
    manifest = replace(manifest, background=planner.background(plan) if has_background else unmoved)
    if not is_configured() and (plan.solver.is_threaded or (not n_jobs and plan.seconds < _QUICK)):
        n_jobs = 1
    return Work(plan.solver, data, manifest, n_jobs, wanted is not None)


class _Pace(NamedTuple):
    """Seconds on the clock, which a user waits, and on the processor, which workers could share."""

    wall: float
    cpu: float

    @classmethod
    def now(cls) -> "_Pace":
        return cls(time.perf_counter(), time.process_time())

    def since(self, inputs: int) -> "_Pace":
        """Divide the time from this moment until now among so many inputs."""
        return _Pace(*(np.subtract(self.now(), self) / inputs))

    @property
    def unhindered(self) -> float:
        """The seconds on the clock if no other program took turns on the processor."""
        return self.wall if self.wall > _WAITING * self.cpu else min(self)


@dataclass(frozen=True)
class _Plan:
    solver: TableSolver
    rows: int  # to explain
    seconds: float  # of the processor, as expected
    inputs: int  # that the model is expected to get
    is_whole: bool  # whether all background rows are used


@dataclass(frozen=True, eq=False)
class _Planner:
    table: Table
    data: Data
    settings: Settings
    asked: tuple[Scalar, ...]  # the targets

    def from_trees(self, wanted: int | None, n_jobs: int | None) -> _Plan | None:
        """Plan to read the model's trees, unless it has none or a budget asks for less."""
        budget, count = self.settings.budget, self.data.count
        if self.table.model.forest is None or (budget is not None and budget < 1 << self._n):
            return None
        rows, _, weights = self._sample
        threads = 1 if is_configured() else None if n_jobs == -1 else n_jobs
        trees = TreeSolver.of(self.table, self.targets, rows, weights, wanted or count, threads)
        if trees is None:
            return None
        planned = wanted or _affordable(count, trees.seconds_per_row / _THREADS)
        used = sorted({j for explainer in trees.forests for j in explainer.forest.used.tolist()})
        solver = FromTrees(*self._parts(self.table, used), trees, threads)
        _announce_sample(planned, wanted or count)
        seconds, is_whole = planned * trees.seconds_per_row, trees.reference.seed is None
        return _Plan(solver, planned, seconds, _SHIFT_INPUTS[1], is_whole)

    def from_model(self, wanted: int | None) -> _Plan:
        """Plan to evaluate all masks where that is cheap or asked for, and else to measure."""
        table, count = self._plain_table, self.data.count
        budget, seed, n = self.settings.budget, self.settings.seed, self._n
        measurer = Measurer(table, self._subjects, self.targets, budget, seed)
        each = None if measurer.is_exact else self._exact_inputs(wanted or count, measurer)
        self._check_limits(measurer, each is not None)
        rows, positions, weights = self._sample
        each_needs = each or measurer.total_inputs(count) / count * measurer.needed_share(rows)
        seconds = each_needs * max(self._pace.unhindered, _SHORTEST_INPUT)
        planned = wanted or _affordable(count, seconds, each_needs * _SHORTEST_SAMPLED_INPUT)

        how, most = f"all {1 << n:,} masks", measurer.total_inputs(planned)
        if each is not None:
            most = planned * len(self.targets) * len(table.reference.rows) << n
        elif not measurer.is_exact:
            how = f"a few masks and random orders of its {n} variables"
        notify(
            f"Each of {counted(planned, 'row')} takes {how}, against "
            f"{counted(table.reference.count, 'background row')}: at most {most:,} model inputs."
        )
        _announce_sample(planned, wanted or count)

        solver: TableSolver = FromGames(*self._parts(table, self._used))
        if each is None:
            if sampled := measurer.sampled_rows(planned):
                some = np.flatnonzero(np.isin(positions, self._order[:planned]))[:sampled]
                measurer = measurer.searched(rows.take(some), positions[some], weights[some])
            solver = FromMeasuring(*self._parts(table, self._used), measurer)
        inputs = int(planned * each_needs)
        return _Plan(solver, planned, inputs * self._pace.cpu, inputs, table.reference.seed is None)

    def background(self, plan: _Plan) -> BackgroundShares:
        """Describe the background, and how the mean score moved from it to the data."""
        table, data = self.table, self.data
        table = replace(table, capped=False) if table.capped else table
        found = BackgroundShares(*shift.distributions(table, self._sample[0], plan.solver.used))
        if plan.is_whole and plan.rows == data.count:
            return found
        rows = background_reference(table.rows(data.table(np.arange(data.count))), data.weights)
        _, errors = table.scorable(rows.rows, self.targets)
        rows = rows.only(np.delete(np.arange(len(rows.rows)), list(errors)))
        inputs = int(np.clip(plan.inputs, *_SHIFT_INPUTS))
        parts, se = shift.walked_shift(table, self.targets, rows, inputs, self.settings.seed)
        return replace(found, shift=parts, shift_se=se)

    @cached_property
    def targets(self) -> tuple[Scalar, ...]:
        """The targets, with the class that the model predicts most often first."""
        if len(self.asked) == 1:
            return self.asked
        rows, _, weights = self._sample
        choices = self.table.scores(rows, self.asked).argmax(axis=0)
        main = self.asked[np.bincount(choices, weights).argmax()]
        return (main, *(target for target in self.asked if target != main))

    @property
    def _n(self) -> int:
        return len(self.table.variables.names)

    def _parts(
        self, table: Table, used: Sequence[int]
    ) -> tuple[Table, tuple[Scalar, ...], str, tuple[int, ...]]:
        return table, self.targets, self.settings.name, tuple(used)

    @cached_property
    def _order(self) -> Array:
        return shuffled(self.data.count, self.settings.seed)

    @cached_property
    def _sample(self) -> tuple[Rows, Array, Floats]:
        """Random rows that the model can score, their positions and their weights."""
        table, positions, weights = self.table, self._order[:_TRIED], self.data.weights
        rows = table.rows(self.data.table(positions))
        _, errors = table.scorable(rows, self.asked)
        if len(errors) == len(rows):
            raise errors[0]
        kept = np.delete(np.arange(len(rows)), list(errors))
        own = np.ones(len(kept)) if weights is None else weights[positions[kept]]
        return rows.take(kept), positions[kept], own

    @cached_property
    def _plain_table(self) -> Table:
        """The table without its trees, and without the background rows that were not drawn."""
        return replace(self.table, model=replace(self.table.model, forest=None), data=None)

    @cached_property
    def _subjects(self) -> tuple[Subject, ...]:
        games, row = TableGames(self._plain_table), self._sample[0].take([0])
        return tuple(shared_subject([games.game(row, own).subject]) for own in self.targets)

    @cached_property
    def _mixer(self) -> Mixer:
        """Pools the background's sample, and after it some rows of the data."""
        rows = self._sample[0].take(slice(_SWAPPED))
        return Mixer(self.table, self.targets, self.table.reference.rows.stacked(rows))

    @cached_property
    def _swaps(self) -> tuple[Array, _Pace]:
        """Whether trading each variable between two rows moves the score, and an input's time."""
        mixer, rng = self._mixer, np.random.default_rng(self.settings.seed)
        own, other = rng.integers(len(mixer.codes), size=(2, _SWAPPED))
        masks = np.vstack([np.ones(self._n, dtype=bool), ~np.eye(self._n, dtype=bool)])

        def scores(some: Array) -> Floats:
            chosen = np.arange(len(masks)).repeat(len(some))
            rows = np.tile(own[some], len(masks)), np.tile(other[some], len(masks))
            return mixer.scores(masks, chosen, *rows).reshape(-1, len(masks), len(some))

        start = _Pace.now()
        parts, errors = without_failures(scores, _SWAPPED)
        pace = start.since(len(masks) * _SWAPPED)
        if not parts:
            raise errors[0]
        found = np.nan_to_num(np.concatenate(parts, axis=2))
        noise = self.table.model.rounding(found)
        return (np.abs(found[:, 1:] - found[:, :1]) > noise).any(axis=(0, 2)), pace

    @cached_property
    def _varies(self) -> Array:
        return np.asarray(self._mixer.codes.any(axis=0))

    @cached_property
    def _used(self) -> tuple[int, ...]:
        """The variables whose cells every block keeps: those that count, and constant ones."""
        kept = np.flatnonzero(self._swaps[0] | ~self._varies).tolist()
        return tuple(j for j in kept if j not in self.table.unused)

    @cached_property
    def _pace(self) -> _Pace:
        """Time the model on a few batches, unless it was quick from the start."""
        best, pool = self._swaps[1], self._mixer.pool
        for _ in range(_TIMINGS):
            if best.unhindered > _SHORTEST_INPUT:
                count = int(np.clip(_TIMED / best.unhindered, 64, 20_000))
                rows, start = pool.take(np.arange(count) % len(pool)), _Pace.now()
                self.table.scores(rows, self.targets)
                best = min(best, start.since(count), key=lambda pace: pace.unhindered)
        return best

    def _exact_inputs(self, rows: int, measurer: Measurer) -> int | None:
        """Count a typical row's inputs for all its masks, if those are asked for or cheap."""
        budget, n, k = self.settings.budget, self._n, len(self.table.reference.rows)
        if (n > _EXACT_VARIABLES) if budget is None else (budget < 1 << n):
            return None
        codes = self._mixer.codes
        differing = (codes[k:, None] != codes[None, :k]).sum(axis=2)
        each = len(self.targets) * int((2.0**differing).sum(axis=1).mean())
        is_cheap = rows * each <= max(_EXACT_INPUTS, measurer.total_inputs(rows))
        return each if budget is not None or is_cheap else None

    def _check_limits(self, measurer: Measurer, is_exact: bool) -> None:
        budget, n = self.settings.budget, self._n
        remedy = "join variables into groups with ", Option("groups"), "."
        if (live := int(self._varies.sum())) > MAX_VARIABLES:
            raise LimitError(f"{live:,} variables are over the limit of {MAX_VARIABLES}: ", *remedy)
        if is_exact and n > MAX_EXACT:
            raise LimitError(
                f"A budget of {budget:,} asks for all masks of {n} variables, and the limit for "
                f"that is {MAX_EXACT} variables. Lower it, or ",
                *remedy,
            )
        least = min(4 * n, 1 << n)
        if budget is not None and budget < least and not measurer.is_exact:
            raise LimitError(
                f"A budget of {budget:,} is too small for {n} variables, which need at least "
                f"{least} masks a row. Raise it, or ",
                *remedy,
            )


def _targets(table: Table, target: Any) -> tuple[Scalar, ...]:
    """Choose the user's target, or else every class, or a regressor's first output."""
    if target is not None:
        table.scorer(target)  # which refuses an unknown one
        return (target,)
    first, *others = table.targets
    if table.model.classifies or not others:
        return table.targets
    said = f"All rows explain {first!r}, the first of {len(others) + 1} outputs. For another, pass "
    notify(Message(printable(said), Option("target"), "."))
    return (first,)


def _check_labels(table: Table, y: Array | None) -> None:
    if y is None:
        return
    classes = table.model.targets
    if not table.model.classifies:
        if y.dtype.kind not in "biuf":
            raise OptionError(
                Option("y"),
                " must hold numbers, since the model predicts amounts, but it holds "
                f"{checks.listing(dict.fromkeys(y.tolist()), 3)}.",
            )
    elif unknown := [own for own in dict.fromkeys(y.tolist()) if own not in classes]:
        raise OptionError(
            Option("y"),
            f" holds {checks.listing(unknown, 5)}, but the model's classes are "
            f"{checks.listing(classes)}. Give the labels as the model was trained on them.",
        )


def _wanted_rows(rows: int | str | None, count: int) -> int | None:
    if isinstance(rows, str):
        checks.one_of("rows", rows, ("all",))
        return count
    return None if rows is None else min(checks.whole_number("rows", rows), count)


def _affordable(count: int, seconds: float, least: float = 0.0) -> int:
    """Count the rows to explain, at so many seconds each: all, or a round number of them.

    A row of a sample is taken to cost at `least` so many seconds.
    """
    if count * seconds <= _LONG:
        return count
    fitting = max(_SAMPLED / max(seconds, least), _FEWEST_ROWS)
    power = 10 ** int(np.log10(fitting))
    return min(count, max(step * power for step in (1, 2, 5) if step * power <= fitting))


def _announce_sample(planned: int, asked: int) -> None:
    if planned < asked:
        said = (
            f"All {asked:,} rows would take more than a few minutes, so this review takes a random "
            f"sample of {planned:,}. For all, pass "
        )
        notify(Message(said, Option("rows", "all"), "."))

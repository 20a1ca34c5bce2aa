"""Solvers turn rows into shards. The one here takes any games, and explains them one by one."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from scipy.sparse import csr_array

from harsanyi._core import cubes
from harsanyi._core.checks import Option, OptionError, listing
from harsanyi._core.concepts import Concepts
from harsanyi._core.cubes import Bits
from harsanyi._core.game import Game, check_game
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import UNUSED, Scalar, Subject
from harsanyi._core.terms import Dense, Sparse
from harsanyi._runs import threads
from harsanyi._runs.blocks import Block, Dividends, Failure, Probe, Shard
from harsanyi._runs.data import Data, plain
from harsanyi._runs.store import Settings
from harsanyi._solve import recheck
from harsanyi._solve.explain import explain
from harsanyi._trees.listing import low_orders

if TYPE_CHECKING:  # which keeps numba out of runs that have no trees
    from harsanyi._trees.explainer import TreeExplainer

T = TypeVar("T")
ROUNDING = 8  # standard deviations of rounding, within which a dividend counts as zero
_LONGEST = 4.0  # seconds, after which a task hands back the rows that it has not begun
_LARGEST = 1 << 22  # effects in one task, which then ends likewise
_MOST_DIVIDENDS = 256  # that are kept beside a row's summary
_MOST_EXPANDED = 1 << 14  # dividends that a row's OR concepts may come to


class Refusal(NamedTuple):
    """Why the last row of a task needs another option, such as a limit that it is past."""

    error: OptionError
    is_general: bool  # whether that holds for the other rows too


class Solver(ABC):
    """Explains rows. It is pickled for the workers."""

    label = "The model"  # in a message

    @property
    def rows_at_once(self) -> int:
        """The rows that are worth a task. Tasks are multiples of that."""
        return 1

    @property
    def is_threaded(self) -> bool:
        """Whether it uses all cores by itself, and takes just `rows_at_once` rows a task."""
        return False

    @property
    def notes(self) -> tuple[str, ...]:
        """The warnings that hold for all rows, and were given before the work."""
        return ()

    @property
    def trees(self) -> Sequence["TreeExplainer"]:
        """The trees of each target, if its blocks need them to give a row's dividends."""
        return ()

    @abstractmethod
    def solve(self, rows: Array, data: Data) -> tuple[Shard, Refusal | None]:
        """Explain the first of some rows, or all. `data` holds just those rows, in order."""

    @abstractmethod
    def difference(self, shard: Shard, data: Data) -> str | None:
        """Say how the model departs from the one that explained a shard, if it does."""

    def shared_by(self, failed: Array, finished: Array, data: Data) -> str:
        """Name what the failed rows have in common and the finished ones lack, if anything."""
        return ""


@dataclass(frozen=True)
class GameSolver(Solver):
    """Explains and summarises the game that a function of the user's makes of each input."""

    make_game: Callable[[Any], Game]
    settings: Settings
    label = "make_game"

    def solve(self, rows: Array, data: Data) -> tuple[Shard, Refusal | None]:
        start, size, probe, refusal = time.monotonic(), 0, None, None
        failures: dict[int, Failure] = {}
        alike: dict[tuple[Any, ...], list[_Explained]] = {}
        for place, row in enumerate(rows.tolist()):
            game = None
            try:
                game = self._game(data[place])
                if data.y is not None:
                    _check_label(game.subject.predicted, data.y[place])
                found = self._explained(game, row, place)
                probe = probe or _probe(game, row)
            except (Exception, SystemExit) as error:
                failures[row] = Failure.of(error)
                if isinstance(error, OptionError):
                    is_table = game is not None and game.subject.medium == "table"
                    refusal = Refusal(OptionError(*error.args), is_table)
            else:
                alike.setdefault((game.names, game.subject.target, game.subject.unit), []).append(
                    found
                )
                size += found.whole.terms.effects.size if found.whole else len(found.figures.sets)
            if refusal or time.monotonic() - start > _LONGEST or size > _LARGEST:
                break
        blocks = [_block_with_summaries(part, rows, data) for part in alike.values()]
        return Shard(blocks, failures, probe), refusal

    def difference(self, shard: Shard, data: Data) -> str | None:
        stored = {
            row: summary
            for block in shard.blocks
            for row, summary in zip(block.rows.tolist(), block.summaries, strict=True)
        }
        for row in sorted(stored):
            probe = shard.probe if shard.probe and shard.probe.row == row else None
            if found := _difference(self._game(data[row]), stored[row], probe):
                return f"in row {row}, {found}"
        return None

    def _game(self, item: Any) -> Game:
        game = check_game(self.make_game(item), "make_game must return a game, as tabular does.")
        threads.include_torch()
        return game

    def _explained(self, game: Game, row: int, place: int) -> "_Explained":
        settings = self.settings
        # With one seed, estimates would share their errors, which would seem to recur.
        whole = explain(game, budget=settings.budget, seed=settings.seed + row)
        if settings.name:
            whole = replace(whole, subject=replace(whole.subject, name=settings.name))
        summary = replace(settings.summary(whole), measured=None).with_origin(table=None)
        kept = whole if settings.keep == "all" else None
        return _Explained(place, figures_of(whole, _MOST_DIVIDENDS), summary, kept)


class Figures(NamedTuple):
    """What a block keeps of one row's result, as the mean over any draws."""

    subject: Subject
    prediction: float
    masked: float
    shapley: Floats
    own: Floats
    last_steps: Floats
    sets: Bits  # of two or more variables, that have a dividend
    dividends: Floats
    order: int | None  # up to which those are all; None for every order
    sample_error: float
    errors: Floats | None  # of an estimate: the standard errors of its dividends,
    shapley_se: Floats | None  # and of its Shapley values


class _Explained(NamedTuple):
    place: int  # in the task
    figures: Figures
    summary: Concepts
    whole: Concepts | None


def figures_of(result: Concepts, most: int | None = None) -> Figures:
    """Take a row's figures from its whole result, with at `most` so many dividends or all pairs."""
    terms, se = result.terms, result.fidelity.se
    shapley_se = None if se is None or not isinstance(terms, Sparse) else _shapley_se(terms, se)
    if isinstance(terms, Sparse) and terms.has_or:
        terms = _without_ors(terms)
        se = None if se is None else np.full(len(terms) + 1, np.nan)
    n, orders = terms.n, terms.orders
    noise = ROUNDING * result.fidelity.rounding * 2.0 ** (np.arange(orders.max() + 1) / 2)
    mean = np.where(np.abs(terms.mean) > noise[orders], terms.mean, 0.0)
    order = _order_that_fits(orders[1:][mean[1:] != 0], most) if terms.lists_all else 2
    listed = np.flatnonzero((mean != 0) & (orders >= 2) & (orders <= (order or n)))
    if isinstance(terms, Dense):
        sets, alone = listed.astype(np.uint64)[:, None], 1 << np.arange(n)
        own, last_steps = mean[alone], terms.table[-1] - terms.table[len(terms) ^ alone]
    else:
        sets, last_steps = terms.sets[listed], terms.cubes.last_steps()
        own = mean[orders == 1] @ cubes.unpack(terms.sets[orders == 1], n)
    return Figures(
        subject=result.subject,
        prediction=result.prediction,
        masked=result.masked_output,
        shapley=terms.shapley_values(),
        own=own,
        last_steps=last_steps,
        sets=sets,
        dividends=mean[listed],
        order=order,
        sample_error=result.fidelity.sample_error,
        errors=None if se is None else se[listed],
        shapley_se=shapley_se,
    )


def block_of(rows: Array, names: tuple[str, ...], figures: Sequence[Figures]) -> Block:
    """Stack the figures of rows that have the same variables and target."""
    sets, places = cubes.distinct(np.vstack([row.sets for row in figures]))
    ends = np.cumsum([0, *(len(row.sets) for row in figures)])
    effects = np.concatenate([row.dividends for row in figures])
    matrix = csr_array((effects, places, ends), (len(figures), len(sets)))
    errors = shapley_se = None
    if any(row.shapley_se is not None for row in figures):  # an exact row has no error
        each = [0 * row.dividends if row.errors is None else row.errors for row in figures]
        errors = np.bincount(places, np.concatenate(each), len(sets)) / len(figures)
        shapley_se = np.array(
            [0 * r.own if r.shapley_se is None else r.shapley_se for r in figures]
        )
    dividends = Dividends(sets, None, matrix, errors)
    if order := min((row.order for row in figures if row.order), default=None):
        dividends = dividends.up_to(order)
    return Block(
        rows=rows,
        names=names,
        subject=shared_subject([row.subject for row in figures]),
        prediction=np.array([row.prediction for row in figures]),
        masked=np.array([row.masked for row in figures]),
        shapley=np.array([row.shapley for row in figures]),
        own=np.array([row.own for row in figures]),
        last_steps=np.array([row.last_steps for row in figures]),
        dividends=dividends,
        sample_error=max(row.sample_error for row in figures),
        shapley_se=shapley_se,
    )


def shown_inputs(names: tuple[str, ...], subjects: Sequence[Subject]) -> dict[str, Any]:
    """Return what the subjects of some rows say of their inputs, by the fields of a block."""
    columns = zip(names, zip(*(own.values for own in subjects), strict=True), strict=False)
    texts, predicted = [own.text for own in subjects], [own.predicted for own in subjects]
    return {
        "cells": {
            name: plain([None if cell == UNUSED else cell for cell in cells])
            for name, cells in columns
            if set(cells) != {UNUSED}
        },
        "texts": None if texts[0] is None else np.array(texts, dtype=object),
        "predicted": None if predicted[0] is None else plain(predicted),
    }


def shared_subject(subjects: Sequence[Subject]) -> Subject:
    """Keep what the subjects of a block's rows have in common, and a few of their notes."""
    notes = tuple(dict.fromkeys(note for subject in subjects for note in subject.notes))
    own: dict[str, Any] = dict.fromkeys(("values", "baselines", "null", "spans"), ())
    own |= dict.fromkeys(("predicted", "text", "picture", "segments"))
    return replace(subjects[0], notes=notes[:5], **own)


def _block_with_summaries(explained: Sequence[_Explained], rows: Array, data: Data) -> Block:
    places, figures, summaries, wholes = zip(*explained, strict=True)
    names = summaries[0].names
    inputs = shown_inputs(names, [summary.subject for summary in summaries])
    return replace(
        block_of(rows[list(places)], names, figures),
        summaries=summaries,
        wholes=() if wholes[0] is None else wholes,
        categories={k: own for k, own in data.categories().items() if k in inputs["cells"]},
        **inputs,
        **data.about(np.array(places)),
    )


def _order_that_fits(orders: Array, most: int | None) -> int | None:
    """Find the highest order up to which there are `most` concepts, at least 2. None is all."""
    counts = np.cumsum(np.bincount(orders))
    if most is None or len(counts) <= 3 or counts[-1] <= most:
        return None
    return max(2, int(np.searchsorted(counts, most, "right")) - 1)


def _shapley_se(terms: Sparse, se: Floats) -> Floats:
    """Add up each variable's shares of its concepts' errors, as if those were independent."""
    shares = se[1:] / terms.orders[1:]
    return np.asarray(np.sqrt(shares**2 @ cubes.incidence(terms.sets[1:], terms.n)))


def _without_ors(terms: Sparse) -> Sparse:
    """Rewrite a game as dividends: all of them, or the low orders if they are too many."""
    game = terms.cubes
    listed = game.expanded(_MOST_EXPANDED)
    dividends = (listed or low_orders(game)).merged()
    is_or = np.zeros(len(dividends.weights), dtype=bool)
    return Sparse(game.n, dividends.weights, dividends.present, is_or, None if listed else game)


def _check_label(predicted: Scalar, label: Scalar) -> None:
    if predicted is not None and isinstance(predicted, str) != isinstance(label, str):
        ours, theirs = ("numbers", "names") if isinstance(predicted, str) else ("names", "numbers")
        raise OptionError(
            Option("y"),
            f" holds {ours}, but the model's classes are {theirs}. Give the labels as the model "
            "gives its classes.",
        )


def _probe(game: Game, row: int) -> Probe:
    masks = recheck.some_masks(len(game.names), row)
    return Probe(row, masks, recheck.mean_values(game, masks))


def _difference(game: Game, stored: Concepts, probe: Probe | None) -> str | None:
    """Say how a row's game differs from the one that gave `stored`, if it does.

    Every result holds its prediction and its masked output. A probe adds masks between the two.
    """
    if game.names != stored.names:
        return f"the variables were {listing(stored.names)} and are now {listing(game.names)}"
    before, now = stored.subject, game.subject
    if before.target == before.predicted != now.predicted == now.target and _samples(game):
        return None  # a model that samples can change its mind
    if found := other_subject(before, now):
        return found
    if probe is not None:
        return recheck.disagreement(game, stored, probe.masks, probe.values)
    masks = np.array([[True], [False]]).repeat(len(game.names), axis=1)
    values = np.array([stored.prediction, stored.masked_output])
    return recheck.disagreement(game, stored, masks, values)


def other_subject(before: Subject, now: Subject) -> str | None:
    """Say how the explained number has changed, if it has."""
    if (before.target, before.unit) == (now.target, now.unit):
        return None
    return (
        f"the target was {before.target!r} in {before.unit} and is now {now.target!r} in {now.unit}"
    )


def _samples(game: Game) -> bool:
    """Tell whether the same masks get other values when they are asked again."""
    masks = recheck.some_masks(len(game.names), 0)
    first, second = (recheck.mean_values(game, masks) for _ in range(2))
    return not np.allclose(first, second)


def without_failures(
    work: Callable[[Array], T], count: int, most: int | None = None
) -> tuple[list[T], dict[int, Exception]]:
    """Do `work` on ranges of `count` positions, halved where it fails, until one row is to blame.

    Returns the results of the ranges in order, and each failed position's error.
    """
    step = most or count
    waiting = [np.arange(start, min(start + step, count)) for start in range(0, count, step)][::-1]
    results, errors = [], {}
    while waiting:
        positions = waiting.pop()
        try:
            results.append(work(positions))
        except Exception as error:
            if len(positions) == 1:
                errors[int(positions[0])] = error
            else:
                waiting += np.array_split(positions, 2)[::-1]
    return results, errors

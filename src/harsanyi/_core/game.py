"""A game maps masks to numbers. This module runs its batches and checks what comes back."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from harsanyi._core import checks, lattice
from harsanyi._core.concepts import Concepts
from harsanyi._core.feedback import progress, warn
from harsanyi._core.lattice import Array, Floats, Masks, Positions
from harsanyi._core.subject import Subject, scalar

T = TypeVar("T")
MAX_VALUES = 1 << 28  # draws times masks held at once: 2 GiB of float64
_BATCH = 4096
_STAGES = 32  # a gradual game's first batch is one such share of its masks


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The values of some masks, with what was found out on the way."""

    values: Floats  # (masks,) or (draws, masks)
    notes: tuple[str, ...] = ()
    precision: float = 0.0  # of the floats that came back
    sample_error: float = 0.0  # see `Fidelity.sample_error`

    def describe(self, subject: Subject) -> Subject:
        """Return `subject` with these findings, and warn of each note that is new to it."""
        return replace(subject.noted(*self.notes), precision=max(subject.precision, self.precision))


@dataclass(frozen=True, eq=False, repr=False, init=False, kw_only=True)
class Game:
    """A function from masks to numbers, with a name for each variable. Use never changes it.

    Args:
        fn: takes booleans of shape (m, n), True where a variable is present, and returns
            shape (m,), or (draws, m) where the output is uncertain.
        names: n unique strings.
        unit: the scale of the numbers, such as "log-odds", "probability" or "dollars".
        target: the class or output that the numbers are about.
        batch_size: the most masks in one call of `fn`; by default 4,096.
    """

    names: tuple[str, ...]
    subject: Subject
    fn: Callable[[Masks], ArrayLike | Evaluation] | None = None  # unless a subclass has `score`
    batch: int = _BATCH  # masks a call; fixed, since float32 results can depend on it
    costly: bool = False  # a call takes milliseconds, not microseconds
    draws: int | None = None  # the length of the draw axis, where it is known beforehand
    probed: bool = True  # whether its shape and its repeatability were tried when it was made
    gradual: bool = False  # nothing is known of its speed, so its first batches are small
    sparse_prior: bool = False  # few of its variables are expected to matter
    inputs: int = 1  # the distinct model inputs that a mask stands for, at most
    # Raises unless a finished result's value of the full mask is the untouched model's own:
    check: Callable[[Floats], None] | None = None

    # Shortcuts. Variables whose masking changes no input, and so are in no concept:
    null: Positions = ()
    # From this game to its exact concepts without evaluating a mask, or to None if it cannot:
    read_dividends: Callable[[Any], Concepts | None] | None = None
    # Opens a cache of the work that masks with the same first variables share. Each evaluation
    # gets a fresh one, and takes its masks in dictionary order:
    prefix_cache: Callable[[], AbstractContextManager[object]] | None = None

    def __init__(
        self,
        fn: Callable[[Masks], ArrayLike],
        names: Iterable[str],
        *,
        unit: str | None = None,
        target: Any = None,
        batch_size: int | None = None,
    ) -> None:
        if not callable(fn):
            raise TypeError(f"fn must be a function of masks, but is {type(fn).__name__}.")
        if unit is not None:
            checks.instance(unit, str, 'unit is a word, such as "log-odds".')
        vars(self).update(
            fn=fn,
            names=checks.unique_names(names),
            subject=Subject(unit=unit or "value", target=scalar(target)),
            batch=_BATCH if batch_size is None else checks.whole_number("batch_size", batch_size),
            probed=False,
            gradual=True,
        )

    def replace(self, **changes: Any) -> Self:
        """Return a game of the same class with some fields changed."""
        kept = {field.name: getattr(self, field.name) for field in fields(self)}
        if unknown := changes.keys() - kept.keys():
            raise TypeError(f"A game has no field {checks.listing(unknown)}.")
        game = object.__new__(type(self))
        vars(game).update(kept | changes)
        return game

    def restrict(self, variables: Iterable[int], *, others_present: bool = True) -> "Game":
        """Return the game of some variables, in which the others stay present or stay masked."""
        kept = tuple(variables)
        return Restriction(
            names=tuple(self.names[j] for j in kept),
            subject=self.subject,
            batch=self.batch,
            costly=self.costly,
            draws=self.draws,
            sparse_prior=self.sparse_prior,
            inputs=self.inputs,
            null=tuple(place for place, j in enumerate(kept) if j in self.null),
            whole=self,
            kept=kept,
            others_present=others_present,
        )

    def noted(self, note: str) -> Self:
        """Return the same game with a reason for care, and warn of it."""
        return self.replace(subject=self.subject.noted(note))

    @property
    def baseline(self) -> Any:
        """A copy of the input with everything masked, or None if the game has no such input."""
        return None

    @property
    def live(self) -> Positions:
        """The variables that are not null."""
        return tuple(sorted(set(range(len(self.names))).difference(self.null)))

    def __call__(self, masks: ArrayLike) -> Floats:
        """Return the value of each mask, in float64. One mask alone gives its value alone."""
        found = self.evaluate(checks.as_masks(masks, len(self.names)))
        for note in found.notes:
            warn(note)
        return found.values.T[0] if np.ndim(masks) == 1 else found.values

    def __repr__(self) -> str:
        return f"Game({self.subject.output}; variables {checks.listing(self.names)})"

    def score(self, masks: Masks) -> Evaluation:
        """Evaluate one batch, which may be overwritten."""
        assert self.fn is not None
        count, returned = len(masks), self.fn(masks)
        if isinstance(returned, Evaluation):
            return returned
        values = checks.as_array(returned)
        if values.dtype.kind not in "biuf":
            raise TypeError(f"The game must return numbers, but returned dtype {values.dtype}.")
        if values.ndim not in (1, 2) or values.shape[-1] != count or not values.size:
            raise ValueError(
                f"For {count} masks the game must return shape ({count},) or (draws, {count}), "
                f"but it returned shape {values.shape}."
            )
        return Evaluation(values, precision=checks.precision_of(returned))

    def dividends(self) -> Concepts | None:
        """Return the exact concepts, if the game has a way to them that evaluates no mask."""
        return self.read_dividends(self) if self.read_dividends else None

    def unused(self, result: Concepts) -> Positions:
        """Find the variables that the model turns out not to use, given the game's concepts."""
        return ()

    def draw_range(self, start: int, stop: int) -> "Game":
        """Return the game of some of the draws."""
        return self.replace(fn=lambda masks: self.score(masks).values[start:stop], draws=None)

    def replicated(self) -> "Game | None":
        """For a mean over draws, return a game whose rows are that mean and means over halves."""
        return None

    def for_one_job(self) -> "Game":
        """Return the same game, which may keep what its evaluations share while it lives."""
        return self

    def evaluate(self, masks: Masks) -> Evaluation:
        """Evaluate any number of masks, in batches."""
        if self.prefix_cache is None:
            return self._gather(len(masks), lambda start, stop: masks[start:stop].copy())
        order = np.lexsort(masks.T[::-1])
        found = self._gather(len(masks), lambda start, stop: masks[order[start:stop]])
        return replace(found, values=found.values[..., np.argsort(order)])

    def table(self) -> Evaluation:
        """Evaluate all 2^n masks."""
        return self._table(tuple(range(len(self.names))))

    def live_table(self) -> Evaluation:
        """Evaluate all masks of the live variables."""
        return self._table(self.live)

    def table_cost(self) -> int:
        """Count the most model inputs that `live_table` needs."""
        return 1 << len(self.live)

    def _table(self, variables: Positions) -> Evaluation:
        n, size = len(self.names), len(variables)
        columns = variables[::-1] if self.prefix_cache else variables

        def masks(start: int, stop: int) -> Masks:
            block = lattice.mask_range(start, stop, size)
            is_whole = size == n and not self.prefix_cache
            return block if is_whole else lattice.widened(block, columns, n, True)

        found = self._gather(1 << size, masks)
        if not self.prefix_cache:
            return found
        # Transposing a table with one axis a variable reverses the bits of every index.
        tables = [draw.reshape((2,) * size).T for draw in np.atleast_2d(found.values)]
        return replace(found, values=np.reshape(tables, found.values.shape))

    def _gather(self, count: int, masks: Callable[[int, int], Masks]) -> Evaluation:
        """Evaluate `count` masks, of which `masks(start, stop)` makes each batch."""
        check_memory(self.draws or 1, count)
        few = _STAGES <= count <= 4 * self.batch  # more batches show progress as they are
        first = max(count // _STAGES, 4) if self.gradual and few else self.batch
        found = Evaluation(np.empty(0))
        cache = self.prefix_cache or nullcontext
        with cache(), progress(count, "Evaluating the model", "calls") as advance:
            batches = partial(in_batches, lambda *span: self.score(masks(*span)), count, self.batch)
            for start, stop, part in _unless_drawn(batches, first, min(self.batch, count)):
                if not np.isfinite(part.values).all():
                    raise not_finite(self.names, part.values, masks(start, stop))
                found = _gathered(found if start else _room(part.values, count), part, start)
                advance(stop - start)
        return found


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Restriction(Game):
    """The game of some variables of another game."""

    whole: Game
    kept: Positions
    others_present: bool

    def score(self, masks: Masks) -> Evaluation:
        return self.evaluate(masks)

    def evaluate(self, masks: Masks) -> Evaluation:
        width = len(self.whole.names)
        return self.whole.evaluate(lattice.widened(masks, self.kept, width, self.others_present))

    def draw_range(self, start: int, stop: int) -> Game:
        return self._of(self.whole.draw_range(start, stop))

    def replicated(self) -> Game | None:
        twin = self.whole.replicated()
        return twin and self._of(twin)

    def for_one_job(self) -> Game:
        return self._of(self.whole.for_one_job())

    def _of(self, whole: Game) -> Game:
        return self.replace(whole=whole, draws=whole.draws)


def check_game(value: object, remedy: str = "Make one with tabular, text, image or Game.") -> Game:
    """Return `value` if it is a `Game`, and else raise an error with the remedy."""
    return checks.instance(value, Game, remedy)


def in_batches(
    work: Callable[[int, int], T], count: int, size: int, first: int | None = None
) -> Iterator[tuple[int, int, T]]:
    """Yield start, stop and `work(start, stop)` for batches that cover `count` items.

    A batch has at most `size` items, and that is halved whenever memory runs out. With `first`,
    batches double from that many, so that the time of a small one tells what is left.
    """
    start = 0
    while start < count:
        stop = min(start + size, start + max(start, first or size), count)
        try:
            part = work(start, stop)
        except MemoryError:
            if stop - start == 1:
                raise
            size = (stop - start) // 2
            continue
        yield start, stop, part
        start = stop


def _unless_drawn(
    batches: Callable[[int | None], Iterator[tuple[int, int, Evaluation]]], first: int, full: int
) -> Iterator[tuple[int, int, Evaluation]]:
    """Yield batches that grow from `first` masks, or start again with full ones if they have draws.

    Draws that a function makes in a call hold for that call's masks only.
    """
    for start, stop, part in batches(first):
        if not start and first < full and part.values.ndim == 2:
            yield from batches(None)
            return
        yield start, stop, part


def not_finite(names: tuple[str, ...], values: Array, masks: Masks) -> ValueError:
    """Return the error for the first mask whose value is NaN or infinite."""
    first = tuple(np.argwhere(~np.isfinite(values))[0])
    kept = [names[position] for position in np.flatnonzero(masks[first[-1]])]
    mask = f"keeps {checks.listing(kept, 30)}" if kept else "keeps no variable"
    return ValueError(
        f"The model returned {'NaN' if np.isnan(values[first]) else 'infinity'} for the mask "
        f"that {mask}; every mask needs a finite number. Check that the model accepts the "
        "input and the baseline."
    )


def check_memory(draws: int, count: int) -> None:
    """Refuse more values than one result may hold."""
    if draws * count > MAX_VALUES:
        raise ValueError(
            f"{draws:,} draws of {count:,} masks need {draws * count / 2**27:,.1f} GiB, and the "
            f"limit is {MAX_VALUES >> 27} GiB. Use at most {MAX_VALUES // count:,} draws or "
            "fewer variables, or call by_order(game), which streams over the draws."
        )


def _room(first: Array, count: int) -> Evaluation:
    """Make space for `count` masks, with the draws of the first batch."""
    check_memory(len(np.atleast_2d(first)), count)
    return Evaluation(np.empty((*first.shape[:-1], count)))


def _gathered(found: Evaluation, part: Evaluation, start: int) -> Evaluation:
    """Write a batch into the values of `found`, and add that batch's findings."""
    values, count = found.values, part.values.shape[-1]
    if part.values.shape[:-1] != values.shape[:-1]:
        raise ValueError(
            f"The game returned shape {part.values.shape}, but its first batch calls for "
            f"{(*values.shape[:-1], count)}. Keep the draws the same for all masks."
        )
    values[..., start : start + count] = part.values
    return Evaluation(
        values,
        tuple(dict.fromkeys(found.notes + part.notes)),
        max(found.precision, part.precision),
        float(np.maximum(found.sample_error, part.sample_error)),
    )

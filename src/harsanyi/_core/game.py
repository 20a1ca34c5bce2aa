"""A game maps masks to numbers. Users hold a `Game`, and the library works on its `Rules`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from harsanyi._core import checks, lattice
from harsanyi._core.feedback import progress, warn
from harsanyi._core.lattice import Array, Floats, Masks, Positions
from harsanyi._core.result import Result
from harsanyi._core.subject import Subject, scalar

MAX_VALUES = 1 << 28  # draws times masks held at once: 2 GiB of float64
_BATCH = 4096
_STAGES = 32  # a gradual game's first batch is one such share of its masks


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The values of some masks, with what was found out on the way."""

    values: Floats  # (masks,) or (draws, masks)
    notes: tuple[str, ...] = ()
    precision: float = 0.0  # of the floats that came back
    sample_error: float = 0.0  # see `Evidence.sample_error`

    def describe(self, subject: Subject) -> Subject:
        """`subject` with these findings. Warns of each note that is new to it."""
        return replace(subject.noted(*self.notes), precision=max(subject.precision, self.precision))


@dataclass(frozen=True, eq=False, kw_only=True)
class Rules(ABC):
    """All that a game is, stated when it is made. It runs batches and checks what comes back."""

    names: tuple[str, ...]
    subject: Subject
    batch: int = _BATCH  # masks a call; fixed, since float32 results can depend on it
    costly: bool = False  # a call takes milliseconds, not microseconds
    draws: int | None = None  # the length of the draw axis, where it is known beforehand
    probed: bool = True  # whether its shape and its repeatability were tried when it was made
    gradual: bool = False  # nothing is known of its speed, so its first batches are small
    sparse_prior: bool = False  # few of its variables are expected to matter
    null: Positions = ()  # variables whose masking changes no input, and so are in no concept
    inputs: int = 1  # the distinct model inputs that a mask stands for, at most

    @property
    def live(self) -> Positions:
        """The variables that are not null."""
        return tuple(sorted(set(range(len(self.names))).difference(self.null)))

    @abstractmethod
    def score(self, masks: Masks) -> Evaluation:
        """One batch, which it may overwrite."""

    def masked_input(self) -> Any:
        return None

    def dividends(self) -> Result | None:
        """The exact result, if the game has a way to it that evaluates no mask."""
        return None

    def draw_range(self, start: int, stop: int) -> "Rules":
        """The game of some of the draws."""
        raise TypeError("the game has no draws")

    def replicated(self) -> "Rules | None":
        """For a mean over draws: a game whose rows are that mean, then means over halves."""
        return None

    def for_one_job(self) -> "Rules":
        """The same game, which may keep what its evaluations share for as long as it lives."""
        return self

    def noted(self, note: str) -> Self:
        """The same game with a reason for care, of which it warns."""
        return replace(self, subject=self.subject.noted(note))

    def evaluate(self, masks: Masks) -> Evaluation:
        return self.in_batches(len(masks), lambda start, stop: masks[start:stop].copy())

    def table(self) -> Evaluation:
        """All 2^n masks."""
        n = len(self.names)
        return self.in_batches(1 << n, lambda start, stop: lattice.mask_range(start, stop, n))

    def live_table(self) -> Evaluation:
        """All masks of the live variables."""
        if not self.null:
            return self.table()
        n, live = len(self.names), self.live

        def masks(start: int, stop: int) -> Masks:
            return lattice.widened(lattice.mask_range(start, stop, len(live)), live, n, True)

        return self.in_batches(1 << len(live), masks)

    def table_cost(self) -> int:
        """The most model inputs that `live_table` needs."""
        return 1 << len(self.live)

    def in_batches(self, count: int, masks: Callable[[int, int], Masks]) -> Evaluation:
        """`masks(start, stop)` makes each batch. One that runs out of memory is halved.

        A gradual game's batches double from a small one, whose time tells what is left.
        """
        check_memory(self.draws or 1, count)
        found, start, size = Evaluation(np.empty(0)), 0, self.batch
        few = _STAGES <= count <= 4 * size  # more batches show progress as they are
        first = max(count // _STAGES, 4) if self.gradual and few else count
        with progress(count, "Evaluating the model", "calls") as advance:
            while start < count:
                stop = min(start + size, start + max(start, first), count)
                try:
                    part = self.score(masks(start, stop))
                except MemoryError:
                    if stop - start == 1:
                        raise
                    size = (stop - start) // 2
                    continue
                if part.values.ndim == 2 and not start and first < min(size, count):
                    first = count  # draws that are made in a call hold for that call's masks only
                    continue
                if not np.isfinite(part.values).all():
                    raise not_finite(self.names, part.values, masks(start, stop))
                found = _gathered(found if start else _room(part.values, count), part, start)
                advance(stop - start)
                start = stop
        return found


@dataclass(frozen=True, eq=False, kw_only=True)
class FunctionRules(Rules):
    """A function of masks, of which nothing is known before it is called."""

    fn: Callable[[Masks], ArrayLike]
    probed: bool = False
    gradual: bool = True

    def score(self, masks: Masks) -> Evaluation:
        count, returned = len(masks), self.fn(masks)
        values = checks.as_array(returned)
        if values.dtype.kind not in "biuf":
            raise TypeError(f"The game must return numbers, but returned dtype {values.dtype}.")
        if values.ndim not in (1, 2) or values.shape[-1] != count or not values.size:
            raise ValueError(
                f"For {count} masks the game must return shape ({count},) or (draws, {count}), "
                f"but it returned shape {values.shape}."
            )
        return Evaluation(values, precision=checks.precision_of(returned))

    def draw_range(self, start: int, stop: int) -> Rules:
        return replace(self, fn=lambda masks: self.score(masks).values[start:stop], draws=None)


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
        self._rules: Rules = FunctionRules(
            fn=fn,
            names=checks.unique_names(names),
            subject=Subject(unit=unit or "value", target=scalar(target)),
            batch=_BATCH if batch_size is None else checks.whole_number("batch_size", batch_size),
        )

    @property
    def names(self) -> tuple[str, ...]:
        """The variables, in the order of a mask's columns."""
        return self._rules.names

    @property
    def baseline(self) -> Any:
        """A copy of the input with everything masked, or None if the game has no such input."""
        return self._rules.masked_input()

    def __call__(self, masks: ArrayLike) -> Floats:
        """The value of each mask, in float64. One mask alone gives its value alone."""
        found = self._rules.evaluate(checks.as_masks(masks, len(self.names)))
        for note in found.notes:
            warn(note)
        return found.values.T[0] if np.ndim(masks) == 1 else found.values

    def __repr__(self) -> str:
        return f"Game({self._rules.subject.output}; variables {checks.listing(self.names)})"


def as_game(rules: Rules) -> Game:
    """The game that users get for some rules."""
    game = object.__new__(Game)
    game._rules = rules
    return game


def rules_of(game: object, remedy: str = "Make one with tabular, text, image or Game.") -> Rules:
    return checks.instance(game, Game, remedy)._rules  # noqa: SLF001


def not_finite(names: tuple[str, ...], values: Array, masks: Masks) -> ValueError:
    """The error for the first mask whose value is NaN or infinite."""
    first = tuple(np.argwhere(~np.isfinite(values))[0])
    kept = [names[position] for position in np.flatnonzero(masks[first[-1]])]
    mask = f"keeps {checks.listing(kept, 30)}" if kept else "keeps no variable"
    return ValueError(
        f"The model returned {'NaN' if np.isnan(values[first]) else 'infinity'} for the mask "
        f"that {mask}; every mask needs a finite number. Check that the model accepts the "
        "input and the baseline."
    )


def check_memory(draws: int, count: int) -> None:
    if draws * count > MAX_VALUES:
        raise ValueError(
            f"{draws:,} draws of {count:,} masks need {draws * count / 2**27:,.1f} GiB, and the "
            f"limit is {MAX_VALUES >> 27} GiB. Use at most {MAX_VALUES // count:,} draws or "
            "fewer variables, or call by_order(game), which streams over the draws."
        )


def _room(first: Array, count: int) -> Evaluation:
    """Space for `count` masks, with the draws of the first batch."""
    check_memory(len(np.atleast_2d(first)), count)
    return Evaluation(np.empty((*first.shape[:-1], count)))


def _gathered(found: Evaluation, part: Evaluation, start: int) -> Evaluation:
    """`found` with a batch written into its values, and that batch's findings added."""
    values, count = found.values, part.values.shape[-1]
    if part.values.shape[:-1] != values.shape[:-1]:
        raise ValueError(
            f"The game returned shape {part.values.shape}, but its first batch calls for "
            f"{(*values.shape[:-1], count)}. Keep the draws the same for all masks."
        )
    values[..., start : start + count] = part.values
    notes = tuple(dict.fromkeys(found.notes + part.notes))
    return Evaluation(values, notes, max(found.precision, part.precision))

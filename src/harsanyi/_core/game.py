"""A game maps masks to numbers. It owns batching and the checks of what comes back."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from harsanyi._core import checks, lattice
from harsanyi._core.feedback import progress, warn
from harsanyi._core.lattice import Floats, Masks
from harsanyi._core.subject import Subject

MAX_VALUES = 1 << 28  # draws times masks held at once: 2 GiB of float64


class Game:
    """A function from masks to numbers, with a name for each variable.

    Args:
        fn: takes booleans of shape (m, n), True where a variable is present, and returns
            shape (m,), or (draws, m) where the output is uncertain.
        names: n unique strings.
    """

    _subject = Subject()
    _batch = 4096  # masks a call; fixed, since float32 results can depend on it
    _costly = False  # a call takes milliseconds, not microseconds
    _draws: int | None = None  # the length of the draw axis, once it is known

    def __init__(self, fn: Callable[[Masks], ArrayLike], names: Iterable[str]) -> None:
        if not callable(fn):
            raise TypeError(f"fn must be a function of masks, but is {type(fn).__name__}.")
        self._fn = fn
        self._names = checks.unique_names(names)

    @property
    def names(self) -> tuple[str, ...]:
        """The variables, in the order of a mask's columns."""
        return self._names

    @property
    def baseline(self) -> Any:
        """A copy of the input with everything masked, or None if the game has no such input."""
        return None

    def __call__(self, masks: ArrayLike) -> Floats:
        """The value of each mask, in float64. One mask alone gives its value alone."""
        batch = checks.as_masks(masks, len(self.names))
        values = self._evaluate(len(batch), lambda start, stop: batch[start:stop].copy())
        return values.T[0] if np.ndim(masks) == 1 else values

    def __repr__(self) -> str:
        return f"Game({self._subject.output}; variables {checks.listing(self.names)})"

    def _table(self) -> Floats:
        """The value of all 2^n masks."""
        n = len(self.names)
        return self._evaluate(1 << n, lambda start, stop: lattice.mask_range(start, stop, n))

    def _draw_range(self, start: int, stop: int) -> "Game":
        """The game of some of the draws."""
        return Game(lambda masks: self(masks)[start:stop], self.names)

    def _replicated(self) -> "Game | None":
        """For a mean over draws: a game whose rows are that mean, then means over halves."""
        return None

    def _note(self, message: str) -> None:
        """Warn once, and keep the message for results."""
        if message not in self._subject.notes:
            self._subject = replace(self._subject, notes=(*self._subject.notes, message))
            warn(message)

    def _evaluate(self, count: int, masks: Callable[[int, int], Masks]) -> Floats:
        _check_memory(self._draws or 1, count)
        values, start, size = np.empty(0), 0, self._batch
        with progress(count, "Evaluating the model", "calls") as advance:
            while start < count:
                stop = min(start + size, count)
                try:
                    part = self._numbers(self._fn(masks(start, stop)), stop - start)
                except MemoryError:
                    if stop - start == 1:
                        raise
                    size = (stop - start) // 2
                    continue
                if start == 0:
                    self._draws = len(part) if part.ndim == 2 else None
                    _check_memory(self._draws or 1, count)
                    values = np.empty((*part.shape[:-1], count))
                if part.shape[:-1] != values.shape[:-1]:
                    expected = (*values.shape[:-1], stop - start)
                    raise ValueError(
                        f"The game returned shape {part.shape}, but its first batch calls for "
                        f"{expected}. Keep the draws the same for all masks."
                    )
                if not np.isfinite(part).all():
                    raise self._not_finite(part, masks(start, stop))
                values[..., start:stop] = part
                advance(stop - start)
                start = stop
        return values

    def _numbers(self, returned: object, count: int) -> lattice.Array:
        values = checks.as_array(returned)
        if values.dtype.kind not in "biuf":
            raise TypeError(f"The game must return numbers, but returned dtype {values.dtype}.")
        if values.ndim not in (1, 2) or values.shape[-1] != count or not values.size:
            raise ValueError(
                f"For {count} masks the game must return shape ({count},) or (draws, {count}), "
                f"but it returned shape {values.shape}."
            )
        if (precision := checks.precision_of(returned)) > self._subject.precision:
            self._subject = replace(self._subject, precision=precision)
        return values

    def _not_finite(self, values: lattice.Array, masks: Masks) -> ValueError:
        first = tuple(np.argwhere(~np.isfinite(values))[0])
        kept = [self.names[position] for position in np.flatnonzero(masks[first[-1]])]
        mask = f"keeps {checks.listing(kept, 30)}" if kept else "keeps no variable"
        return ValueError(
            f"The model returned {'NaN' if np.isnan(values[first]) else 'infinity'} for the mask "
            f"that {mask}; every mask needs a finite number. Check that the model accepts the "
            "input and the baseline."
        )


def _check_memory(draws: int, count: int) -> None:
    if draws * count > MAX_VALUES:
        raise ValueError(
            f"{draws:,} draws of {count:,} masks need {draws * count / 2**27:,.1f} GiB, and the "
            f"limit is {MAX_VALUES >> 27} GiB. Use at most {MAX_VALUES // count:,} draws or "
            "fewer variables, or call by_order(game), which streams over the draws."
        )

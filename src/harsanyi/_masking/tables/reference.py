"""The weighted rows that masked columns take their values from: a background, or one baseline."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import Subject
from harsanyi._masking.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class Reference:
    rows: Rows
    repeats: Floats  # each row's weight; a whole number counts as so many rows
    positions: Array  # of the rows in the user's background
    population: int  # the background rows that there are
    count: int  # and those that were taken, repeats included
    seed: int | None = None  # of the draw, if these are a sample
    replaced: bool = False  # whether a row could be drawn twice
    baseline: str = ""  # what the one row is, if it is no background row
    notes: tuple[str, ...] = ()  # on the rows that were left out

    @cached_property
    def weights(self) -> Floats:
        """Each row's share of the mean."""
        return np.asarray(self.repeats / self.repeats.sum())

    @property
    def text(self) -> str:
        """Completes "masked variables become ..."."""
        if self.baseline:
            return self.baseline
        if self.population == 1:
            return "their values in the background's one row"
        if self.seed is None:
            return f"their values in each of the {self.population:,} background rows"
        return (
            f"their values in {self.count:,} of the {self.population:,} background rows "
            f"(seed {self.seed})"
        )

    def describe(self, subject: Subject) -> Subject:
        """Say in a subject that these rows mask, and warn of their notes."""
        rows, population = (0, 0) if self.baseline else (self.count, self.population)
        subject = replace(subject, baseline=self.text, rows=rows, population=population)
        return subject.noted(*self.notes)

    def only(self, kept: Array) -> "Reference":
        """Keep some rows of a whole background."""
        return _whole(self.rows.take(kept), self.repeats[kept], self.positions[kept])

    def sample(self, size: int, seed: int) -> "Reference":
        """Draw `size` rows of a whole background, or keep all if there are no more.

        Whole-number weights give the sample that repeated rows would. Other weights are the
        chances of a draw with replacement.
        """
        if self.population <= size:
            return self
        rng, replaced = np.random.default_rng(seed), not _are_whole(self.repeats)
        if replaced:
            drawn = rng.choice(len(self.rows), size, p=self.weights)
        else:
            places = rng.choice(self.population, size, replace=False)
            drawn = np.cumsum(self.repeats).searchsorted(places, side="right")
        chosen, repeats = np.unique(drawn, return_counts=True)
        return replace(
            self,
            rows=self.rows.take(chosen),
            repeats=repeats.astype(np.float64),
            positions=self.positions[chosen],
            count=size,
            seed=seed,
            replaced=replaced,
        )

    def standard_error(self, variance: float) -> float:
        """Return the sample's error in a mean, given the mean squared deviation over its rows.

        For k of K rows it is √(variance (1 - k / K) / (k - 1)). One row says nothing of it.
        """
        if self.seed is None:
            return 0.0
        if self.count == 1:
            return np.nan
        left = 1.0 if self.replaced else 1 - self.count / self.population
        return float(np.sqrt(max(variance, 0.0) * left / (self.count - 1)))


def baseline_reference(row: Rows, text: str) -> Reference:
    """Make the reference of one baseline row, which `text` describes."""
    return replace(_whole(row, np.ones(1), np.zeros(1, np.intp)), baseline=text)


def background_reference(rows: Rows, weights: Any = None) -> Reference:
    """Make the reference of all background rows that have some weight."""
    positions = np.arange(len(rows))
    if weights is None:
        return _whole(rows, np.ones(len(rows)), positions)
    repeats = row_weights("background_weight", weights, len(rows))
    whole = _whole(rows, repeats, positions)
    return whole if repeats.all() else whole.only(np.flatnonzero(repeats))


def row_weights(name: str, weights: Any, rows: int) -> Floats:
    """Check that an option holds one weight for each row, and return them as floats."""
    given = checks.as_array(weights)
    if given.shape != (rows,):
        raise ValueError(
            f"{name} must hold one number for each of the {rows:,} rows, but has shape "
            f"{given.shape}."
        )
    try:
        numbers = given.astype(np.float64)
    except (TypeError, ValueError):
        raise TypeError(
            f"{name} must hold numbers, but holds {checks.listing(given, 3)}."
        ) from None
    if len(bad := np.flatnonzero(~np.isfinite(numbers) | (numbers < 0))):
        raise ValueError(
            f"{name} must be finite and not negative, but is {numbers[bad[0]]:g} for row {bad[0]}."
        )
    if not numbers.any():
        raise ValueError(f"{name} is 0 for every row. Give some rows a positive weight.")
    return numbers


def _whole(rows: Rows, repeats: Floats, positions: Array) -> Reference:
    population = int(repeats.sum()) if _are_whole(repeats) else len(rows)
    return Reference(rows, repeats, positions, population, population)


def _are_whole(repeats: Floats) -> bool:
    return bool((repeats == np.floor(repeats)).all() and repeats.sum() < 2**53)

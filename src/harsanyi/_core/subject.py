"""What a game explains, in words and values that outlive the model."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harsanyi._core.feedback import warn, without_remedy
from harsanyi._core.lattice import Array

Scalar = str | int | float | bool | None
UNUSED = "(not used)"  # stands for the value of a variable that the model never reads
_QUOTED = 48  # characters of an answer that name it
_CLASS_UNITS = ("log-odds", "probability", "probability difference", "decision function", "margin")


@dataclass(frozen=True, eq=False)
class Subject:
    """The model, the number that is explained, the input, and what stands in for masked parts."""

    medium: str = "game"  # or "table", "text", "answer", "image", "array", "custom"
    model: str = ""
    unit: str = "value"  # or "log-odds", "probability", "decision function"
    name: str = ""  # what the user calls the output, such as "rentals"
    link: str = ""  # "log" or "logit", where that function of the prediction is what is explained
    is_difference: bool = False  # whether the number is one model's score less another's
    target: Scalar = None  # a class label or an output index
    noun: str = "class"  # what the target is: "class", "next token", "the answer", "output", ...
    predicted: Scalar = None  # the class that the model gives the unmasked input
    baseline: str = ""  # completes "masked variables become ..."
    values: tuple[Scalar, ...] = ()  # of a table: each variable's value,
    baselines: tuple[Scalar, ...] = ()  # and its value when masked
    null: tuple[int, ...] = ()  # the variables that masking leaves as they are
    rows: int = 0  # under marginal masking: the background rows that were averaged over,
    population: int = 0  # and those that there are
    draws: str = ""  # what varies along the draw axis
    notes: tuple[str, ...] = ()  # reasons for care
    precision: float = 2.0**-52  # relative spacing of the floats that the model returns
    magnitude: float = 0.0  # typical size of those floats, in the game's unit
    text: str | None = None
    spans: tuple[tuple[int, int], ...] = ()  # each variable's characters in `text`
    question: str = ""  # of an answer, whose sources are the `text`
    answer: str = ""
    part: tuple[int, int] | None = None  # the characters of `answer` that are explained, if not all
    picture: Array | None = None  # uint8 (height, width, 3), small enough for a page
    segments: Array | None = None  # (height, width): each pixel's variable, or below 0

    @property
    def is_class(self) -> bool:
        """Whether the target is a class, and not one of several quantities."""
        return self.unit in _CLASS_UNITS and self.noun != "output"

    @property
    def is_log_odds(self) -> bool:
        """Whether an output stands for a probability, which a difference of two does not."""
        return (self.unit == "log-odds" or self.link == "logit") and not self.is_difference

    @property
    def is_logarithm(self) -> bool:
        """Whether effects add up to the logarithm of the prediction, and so read as factors."""
        return self.link == "log"

    @property
    def unchanged(self) -> tuple[int, ...]:
        """The null variables that the model reads, and that equal whatever stands in for them."""
        return tuple(j for j in self.null if not self.values or self.values[j] != UNUSED)

    @property
    def short_target(self) -> Scalar:
        """The target, or its start if it is a long answer."""
        return _shortened(str(self.target)) if self.answer else self.target

    @property
    def output(self) -> str:
        """The explained number, as in "log-odds of class 'benign'"."""
        return f"the change in {self._score}" if self.is_difference else self._score

    @property
    def _score(self) -> str:
        if self.target is not None and self.is_class:
            return f"{self.unit} of {self.noun} {self.short_target!r}"
        if self.is_logarithm:
            return f"the logarithm of {self.quantity}"
        is_plain = self.unit in ("value", "prediction")
        return self.quantity if is_plain else f"{self.quantity} ({self.unit})"

    @property
    def quantity(self) -> str:
        """What the model predicts, as in "rentals"."""
        if self.target is not None:
            return f"output {self.target!r} of {self.name or 'the model'}"
        return self.name or ("the game's value" if self.medium == "game" else "the model's output")

    def without_values(self, variables: Collection[int]) -> "Subject":
        """Return the same subject, in which these variables show as unused."""
        values, baselines = (
            tuple(UNUSED if j in variables else cell for j, cell in enumerate(cells))
            for cells in (self.values, self.baselines)
        )
        return replace(self, values=values, baselines=baselines)

    def noted(self, *notes: str) -> "Subject":
        """Return the same subject with these reasons for care, and warn of those that are new."""
        facts = {without_remedy(note): note for note in notes}
        new = tuple(fact for fact in facts if fact not in self.notes)
        for fact in new:
            warn(facts[fact])
        return replace(self, notes=self.notes + new) if new else self


def _shortened(answer: str) -> str:
    return answer if len(answer) <= _QUOTED else answer[: _QUOTED - 1].rstrip() + "…"


def scalar(cell: Any) -> Scalar:
    """Convert a cell or a label to what JSON can hold, with None for what is missing."""
    cell = cell.item() if isinstance(cell, np.number | np.bool_) else cell
    if isinstance(cell, float):
        return None if np.isnan(cell) else cell
    if cell is None or isinstance(cell, str | int):
        return cell
    return None if str(cell) in ("<NA>", "NaT") else str(cell).removesuffix(" 00:00:00")


def scalars(cells: list[Any]) -> tuple[Scalar, ...]:
    """Convert a column with `scalar`, quickly where its cells are plain already."""
    kinds = set(map(type, cells))
    is_plain = kinds <= {int, bool, str} or (kinds == {float} and not np.isnan(cells).any())
    return tuple(cells if is_plain else map(scalar, cells))

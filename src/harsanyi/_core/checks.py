"""Checks of what callers pass, with errors that give the actual and the expected."""

import importlib
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from harsanyi._core.lattice import Array, Masks

T = TypeVar("T")


@dataclass(frozen=True)
class Option:
    """An argument that a message names, which a command line can spell as its own flag."""

    name: str
    value: str | int | None = None

    def __str__(self) -> str:
        value = f'"{self.value}"' if isinstance(self.value, str) else self.value
        return f"{self.name}={'' if value is None else value}"


class OptionError(ValueError):
    """An error that an option would mend. Its `args` are pieces of text and `Option`s."""

    def __str__(self) -> str:
        return "".join(map(str, self.args))


class LimitError(OptionError):
    """A game is too large for what was asked, whatever the model answers."""


class Message(str):
    """Text that names `Option`s, for a note or an error of another type than `OptionError`."""

    args: tuple[object, ...]

    def __new__(cls, *pieces: object) -> "Message":
        message = super().__new__(cls, "".join(map(str, pieces)))
        message.args = pieces
        return message


def listing(items: Iterable[object], limit: int = 12) -> str:
    """List items for a message, cut short after `limit`."""
    shown = [repr(item.item() if isinstance(item, np.generic) else item) for item in items]
    rest = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest


def whole_number(name: str, value: object, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, but is {value!r}.")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, but is {value}.")
    return int(value)


def positive_number(name: str, value: object, *, or_zero: bool = False) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, but is {value!r}.")
    if not (0 < float(value) < math.inf or (or_zero and value == 0)):
        raise ValueError(f"{name} must be {'0, or ' * or_zero}positive and finite, but is {value}.")
    return float(value)


def one_of(name: str, value: T, choices: Sequence[object]) -> T:
    if value not in choices:
        raise ValueError(f"{name} must be one of {listing(choices)}, but is {value!r}.")
    return value


def instance(value: object, expected: type[T], remedy: str) -> T:
    if not isinstance(value, expected):
        raise TypeError(f"Expected {expected.__name__}, but got {type(value).__name__}. {remedy}")
    return value


def unique_names(names: Iterable[str]) -> tuple[str, ...]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise TypeError(f"names must be a list of strings, one a variable, but is {names!r}.")
    given = tuple(names)
    if not given:
        raise ValueError("There are no variables to explain; at least one is needed.")
    if odd := [name for name in given if not isinstance(name, str)]:
        raise TypeError(f"Names must be strings (integers are positions), but got {listing(odd)}.")
    if repeated := [name for name, count in Counter(given).items() if count > 1]:
        raise ValueError(f"Names must be unique, but {listing(repeated)} repeats. Rename it.")
    return tuple(str(name) for name in given)


def in_row_order(name: str, column: T, rows: object) -> T:
    """Refuse a Series with the rows' index in another order, since either order may be meant."""
    if hasattr(column, "iloc") and hasattr(rows, "iloc"):
        own, theirs = (getattr(each, "index", None) for each in (column, rows))
        assert own is not None and theirs is not None
        if len(own) == len(theirs) and not own.equals(theirs) and own.isin(theirs).all():
            raise ValueError(
                f"{name} has the index of the rows in another order. Pass {name}.loc[rows.index] "
                f"to match them by label, or {name}.to_numpy() to match them by position."
            )
    return column


def as_masks(masks: object, n: int) -> Masks:
    """Convert one mask or a batch of them to booleans of shape (m, n)."""
    array = as_array(masks)
    if array.ndim not in (1, 2) or array.shape[-1] != n:
        raise ValueError(f"Masks must have shape (m, {n}), but have shape {array.shape}.")
    if array.dtype != bool and not np.isin(array, (0, 1)).all():
        raise ValueError("Masks must hold only True (present) and False (masked), or 1 and 0.")
    return np.atleast_2d(array.astype(bool, copy=False))


def as_array(value: Any) -> Array:
    """Convert anything array-like to an array, tensors on any device included."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if str(value.dtype) == "torch.bfloat16" else value
    return np.asarray(value)


def precision_of(value: Any) -> float:
    """Return the relative spacing of the floats that an array or tensor holds."""
    return _precision(getattr(value, "dtype", None))


@cache
def _precision(dtype: object) -> float:
    name = str(dtype).removeprefix("torch.")
    return {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-23}.get(name, 2.0**-52)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name}, which is not installed. In the harsanyi checkout, "
            f'run: pip install ".[{extra}]"',
            name=error.name,
        ) from error

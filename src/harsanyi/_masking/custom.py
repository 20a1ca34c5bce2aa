"""`connect`: a game for any kind of input, from a function that builds the masked inputs."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.game import Game
from harsanyi._core.lattice import Masks
from harsanyi._core.subject import Subject
from harsanyi._masking import model_game
from harsanyi._masking.maskers import Masker
from harsanyi._models.adapt import adapt
from harsanyi._models.models import several_inputs_error


def connect(
    model: Any,
    build: Callable[[Masks], Any],
    names: Iterable[str],
    *,
    target: Any = None,
    output: str | None = None,
    part: int | str | None = None,
    unit: str | None = None,
) -> Game:
    """Make the game of a model on your own kind of input.

    Args:
        model: anything that `tabular` takes.
        build: takes booleans of shape (m, n), True where a variable is present, and returns a
            batch of m inputs as the model takes it.
        names: n unique strings.
        target: a class label if the model has labels, else an output index. By default, the
            class predicted with every variable present. A tuple of two explains the first against
            the second.
        output: what the model returns: "logits", "probabilities" or "value".
        part: the position or key of the tensor to explain, if a module returns a tuple or a dict.
        unit: the scale to explain: "log-odds", "probability", "prediction" or "margin".
    """
    if not callable(build):
        raise TypeError(f"build must be a function of masks, but is {type(build).__name__}.")
    names = checks.unique_names(names)
    masker, subject = BuildMasker(build, len(names)), Subject("custom")
    adapted = adapt(model, output, part, unit=unit)
    raw = masker(np.ones((1, len(names)), dtype=bool))
    return model_game.connect(adapted, masker, names, subject, target=target, raw=raw, gradual=True)


@dataclass(frozen=True, eq=False)
class BuildMasker(Masker):
    """Calls the user's function, and checks that it returns one input for each mask."""

    build: Callable[[Masks], Any]
    n: int

    def __call__(self, masks: Masks) -> Any:
        shape, batch = masks.shape, self.build(masks)
        if isinstance(batch, list | tuple) and len(batch) != len(masks):
            lengths = {_shape(part)[:1] for part in batch if hasattr(part, "shape")}
            if lengths == {shape[:1]}:
                raise several_inputs_error(f"build returned a list of {len(batch)} batches")
        for part in batch.values() if isinstance(batch, Mapping) else [batch]:
            if (built := _shape(part))[:1] != shape[:1]:
                raise ValueError(
                    f"build got masks of shape {shape}, and must return one input for each of the "
                    f"{shape[0]}, but it returned a {type(part).__name__} of shape {built}."
                )
        return batch

    @cached_property
    def input_shape(self) -> tuple[int, ...]:
        """All the numbers of one input, as if they were one row."""
        return (max(_size(self(np.ones((2, self.n), dtype=bool))) // 2, 1),)

    def masked_input(self) -> Any:
        """Build a batch of one input, with every variable masked."""
        return self(np.zeros((1, self.n), dtype=bool))


def _size(value: Any) -> int:
    """Count the numbers in some arrays, however they are nested. Any other object counts as one."""
    if isinstance(value, Mapping | list | tuple):
        return sum(map(_size, value.values() if isinstance(value, Mapping) else value))
    return math.prod(getattr(value, "shape", ()))


def _shape(batch: Any) -> tuple[int, ...]:
    if hasattr(batch, "shape"):
        return tuple(batch.shape)
    return (len(batch),) if hasattr(batch, "__len__") and not isinstance(batch, str) else ()

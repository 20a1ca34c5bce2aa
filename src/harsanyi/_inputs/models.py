"""One interface to every kind of model."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from harsanyi._core.lattice import Masks
from harsanyi._core.subject import Scalar
from harsanyi._inputs import batches
from harsanyi._inputs.forest import Forest
from harsanyi._inputs.maskers import Masker


@dataclass(frozen=True, eq=False)
class Model:
    """A function from a batch of inputs to outputs of shape (m,), (m, k) or (draws, m, k)."""

    predict: Callable[..., Any]
    name: str
    output: str | None = None  # a key of `scores.UNITS`, where the kind of model settles it
    labels: Sequence[Scalar] | None = None  # one a class
    columns: tuple[str, ...] | None = None  # the columns that it was fitted on, by name
    width: int | None = None  # their number
    categorical: tuple[int, ...] = ()  # the positions of those that it reads as codes
    decide: Callable[[Any], Any] | None = None  # its classes, if they may not be the likeliest
    takes_frames: bool = True
    batch: int = batches.ROWS  # the most rows a call
    floor: float | None = None  # where probabilities are clipped, if not at their precision
    precision: float | None = None  # of its arithmetic, if coarser than that of its outputs
    draws: int | None = None  # the length of the outputs' draw axis
    missing: float | None = None  # a number that it reads as missing, as it does NaN
    forest: Callable[[], Forest | None] | None = None  # reads its trees, if it is a sum of them

    def bind(self, masker: Masker) -> Callable[[Masks], Any]:
        """The function from masks to outputs."""
        return lambda masks: self.predict(masker(masks))

    def batch_for(self, masker: Masker) -> int:
        """The most masks a call."""
        return batches.of_inputs(self.batch, masker)

    def convention(self, width: int) -> str:
        """What `width` outputs are when neither the model nor the user says."""
        if width > 1:
            raise ValueError(
                f"The function returns {width} numbers for each input. Say what they are with "
                'output="probabilities", output="logits" or output="value".'
            )
        return "value"

    def draw_range(self, start: int, stop: int) -> "Model":
        """The model of some of the draws."""
        raise TypeError(f"{self.name} has no draws")

    def replicated(self) -> "Model | None":
        """See `Rules.replicated`."""
        return None


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance for a class of a package that need not be imported, or even installed."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))

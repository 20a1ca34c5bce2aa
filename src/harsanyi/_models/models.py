"""One interface to every kind of model."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from harsanyi._core.checks import Option, OptionError
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.subject import Scalar
from harsanyi._masking.maskers import Masker
from harsanyi._models import batches
from harsanyi._trees.forest import Forest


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
    decide: Callable[[Any], Any] | None = None  # its own choice of a class for each input
    takes_frames: bool = True
    batch: int = batches.ROWS  # the most rows a call
    floor: float | None = None  # where probabilities are clipped, if not at their precision
    precision: float | None = None  # of its arithmetic, if coarser than that of its outputs
    draws: int | None = None  # the length of the outputs' draw axis
    drawn: str = "weight draws"  # what they are
    missing: float | None = None  # a number that it reads as missing, as it does NaN
    forest: Callable[[], Forest | None] | None = None  # reads its trees, if it is a sum of them
    unit: str | None = None  # the scale that the user asked for
    witness: "Witness | None" = None  # what `predict` is checked against
    # The values that it knows, for columns that it reads as pandas categories, by position.
    categories: Mapping[int, Sequence[Any]] = field(default_factory=dict)

    def bind(self, masker: Masker) -> Callable[[Masks], Any]:
        """The function from masks to outputs."""
        return lambda masks: self.predict(masker(masks))

    def settled(self, masker: Masker, settle: Callable[["Model", Masker], "Model"]) -> "Model":
        """For a model made of others: the same, after `settle` has found what each returns."""
        return self

    def batch_for(self, masker: Masker) -> int:
        """The most masks a call."""
        return batches.of_inputs(self.batch, masker)

    def convention(self, width: int) -> str:
        """What `width` outputs are when neither the model nor the user says."""
        if width > 1:
            raise OptionError(
                f"The function returns {width} numbers for each input. Say what they are with ",
                *(Option("output", "probabilities"), ", ", Option("output", "logits")),
                *(" or ", Option("output", "value"), "."),
            )
        return "value"

    def with_labels(self, labels: Sequence[Scalar]) -> "Model":
        """The same model, with other names for its classes."""
        renamed = dict(zip(self.labels or range(len(labels)), labels, strict=False))
        own, witness = self.decide, self.witness

        def decide(batch: Any) -> list[Scalar]:
            assert own is not None
            return [renamed[label] for label in np.ravel(own(batch)).tolist()]

        if witness is not None:
            witness = replace(witness, model=witness.model.with_labels(labels))
        return replace(self, labels=tuple(labels), decide=decide if own else None, witness=witness)

    def draw_range(self, start: int, stop: int) -> "Model":
        """The model of some of the draws."""
        raise TypeError(f"{self.name} has no draws")

    def replicated(self) -> "Model | None":
        """See `Game.replicated`."""
        return None


@dataclass(frozen=True, eq=False)
class Witness:
    """A model's own public method, which `link` of its raw scores must equal."""

    model: Model
    link: Callable[[Floats], Array]
    verdict: list[bool] = field(default_factory=list)  # whether it did, once that is known


def has_draws(model: object) -> bool:
    """Whether it is a torch network under fixed draws."""
    return is_instance(model, "harsanyi._models.networks.ensemble", "Ensemble")


def architecture(model: Any) -> Any:
    """The network under a model's draws, or else the model itself."""
    return model.module if has_draws(model) else model


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance for a class of a package that need not be imported, or even installed."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))

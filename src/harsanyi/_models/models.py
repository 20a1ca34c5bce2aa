"""One interface to every kind of model: a function from a batch of inputs to numbers."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.checks import Option, OptionError
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import Scalar, scalar
from harsanyi._models import scores
from harsanyi._models.scores import Contrast, Score
from harsanyi._trees.forest import Forest

ROWS = 16384  # the most a call, for a model that is no network
MOST_CLASSES = 20  # whole numbers from here on are not suspected of being classes
GROUPS = 4  # of draws; the first with each of the others makes three halves


@dataclass(frozen=True, eq=False)
class Model:
    """A user's model as a function from a batch to outputs of shape (m, k) or (draws, m, k).

    `adapt` makes one from what the model's library says. `settle` then tries it on some inputs,
    after which `output` and `count` are known, and it can give a `Score`.
    """

    predict: Callable[..., Any]
    name: str

    # Its outputs.
    output: str | None = None  # a key of `scores.UNITS`
    labels: Sequence[Scalar] | None = None  # one a class
    count: int | None = None  # k
    link: str | None = None  # a key of `scores.INVERSE_LINKS`, where it is known
    unit: str | None = None  # the scale that the user asked for
    decide: Callable[[Any], Any] | None = None  # its own choice of a class for each input
    floor: float | None = None  # where probabilities are clipped, if not at their precision
    precision: float | None = None  # the relative spacing of the floats in which it computes
    magnitude: float = 0.0  # the largest output that was seen
    noise: float = 0.0  # by how much two answers to one input differed, if beyond rounding
    draws: int | None = None  # the length of the outputs' draw axis
    drawn: str = "weight draws"  # what they are
    forest: Callable[[], Forest | None] | None = None  # reads its trees, if it is a sum of them

    # Its inputs. Numbers are the positions of columns.
    batch: int = ROWS  # the most rows a call
    takes_frames: bool = True
    columns: tuple[str, ...] | None = None  # the names of those that it was fitted on
    width: int | None = None  # their number
    categorical: tuple[int, ...] = ()  # those that it reads as codes
    categories: Mapping[int, Sequence[Any]] = field(default_factory=dict)  # the values it knows
    category_dtype: tuple[int, ...] = ()  # those that it takes with pandas' category dtype
    rejecting: tuple[int, ...] = ()  # those in which an unknown category is an error
    dropped: tuple[int, ...] = ()  # those that it drops before it predicts
    missing: float | None = None  # a number that it reads as missing, as it does NaN

    # What it is checked against, where `predict` is not the user's own method.
    untouched: Callable[[Any], Any] | None = None  # that method
    inverse_link: Callable[[Floats], Array] | None = None  # from these outputs to that method's
    fallback: "Model | None" = None  # a plainer reading, for when this one disagrees

    def run(self, batch: Any) -> Any:
        """Call the model on a batch, and return whatever it returns."""
        return self.predict(batch)

    def run_untouched(self, raw: Any) -> Any:
        """Call the user's own object on the user's own inputs, as its library documents."""
        return self.run(raw) if self.untouched is None else self.untouched(raw)

    def outputs(self, batch: Any) -> Array:
        """Call the model on a batch, and return numbers of shape (m, k) or (draws, m, k)."""
        count = batch_length(batch)
        return shaped(self.run(batch), count, self.draws)

    def rounding(self, outputs: Array) -> float:
        """Return the most that rounding moves outputs of this size."""
        return 8 * max(self.precision or 0.0, 2.0**-46) * float(np.abs(outputs).max())

    def own_columns(self, batch: Any) -> Any:
        """Cut a frame down to this model's columns, in its order, or make an array of it."""
        if not hasattr(batch, "columns"):
            return batch
        if not self.takes_frames:
            return np.array(batch.to_numpy())
        labels = {str(label): label for label in batch.columns}
        if self.columns is None or tuple(labels) == self.columns:
            return batch
        return batch[[labels[name] for name in self.columns]]

    def unused_columns(self) -> tuple[int, ...]:
        """Find the columns that are dropped before the model predicts, or are in no split."""
        forest = self.forest and self.forest()
        if not forest or self.width is None:
            return self.dropped
        splits = [tree.feature[tree.left >= 0] for tree in forest.trees]
        features = np.unique(np.concatenate([[], *splits])).astype(int)
        used = {column for feature in features for column in forest.sources[feature]}
        return tuple(column for column in range(self.width) if column not in used)

    def apparent_output(self, outputs: Array, batch_of: Callable[[], Any]) -> str:
        """Tell what outputs are that neither the model's library nor the user has declared."""
        if (count := outputs.shape[-1]) > 1:
            raise ask_for_output(f"{self.name} returns {count} numbers for each input.")
        return "value"

    @property
    def sides(self) -> "tuple[Model, Model] | None":
        """The new and the old model, if this one is their difference."""
        return None

    @property
    def notes(self) -> tuple[str, ...]:
        """Reasons for care that hold for every input."""
        if not self.noise:
            return ()
        return (
            f"The model gave different answers for the same input (by up to {self.noise:.2g}), "
            "so the concepts hold noise, whose variance doubles with each order. Switch its "
            "sampling off, or draw its random parts once for all inputs of every batch.",
        )

    @property
    def classifies(self) -> bool:
        return self.output not in (None, *scores.QUANTITIES)

    @property
    def targets(self) -> tuple[Scalar, ...]:
        """The labels of its classes, or the numbers of its outputs. A lone quantity is None."""
        assert self.output is not None and self.count is not None, "the model is not settled"
        if (count := scores.class_count(self.output, self.count)) == 1:
            return (None,)
        return tuple(map(scalar, self.labels or range(count)))

    def score(self, target: object = None) -> Score:
        """Make the score of a class, of an output, or of a tuple of two set against each other.

        Without a target it is the second of two classes, and otherwise the first class or output.
        """
        assert self.output is not None and self.floor is not None, "the model is not settled"
        targets = self.targets
        chosen = [
            scores.target_index(one, self.labels, len(targets)) for one in scores.classes_in(target)
        ]
        index, *rival = chosen or [int(len(targets) == 2 and self._has_one_class)]
        unit = scores.unit_of(self.output, self.unit, self.name)
        if not rival:
            return Score(self.output, index, self.floor, unit, targets[index], self.link)
        if rival == [index]:
            raise ValueError("The target sets a class against itself. Give two different classes.")
        label = f"{targets[index]} vs {targets[rival[0]]}"
        return Contrast(self.output, index, self.floor, unit, label, self.link, rival=rival[0])

    def decisions(self, batch: Any, outputs: Array | None = None) -> Array | None:
        """Find the class that the model gives each input, or None if it gives no single class.

        Its own choice comes first, so that a tuned threshold counts.
        """
        if self.decide is not None:
            count = batch_length(batch)
            decided = checks.as_array(self.decide(batch))
            return decided.ravel() if decided.size == count else None
        if not self._has_one_class:
            return None
        return self.likeliest(self.outputs(batch) if outputs is None else outputs)

    def likeliest(self, outputs: Array) -> Array:
        """Find each input's target with the highest score. Of quantities, it is the first."""
        assert self.output is not None
        return np.array(self.targets, dtype=object)[scores.likeliest(self.output, outputs)]

    @property
    def _has_one_class(self) -> bool:
        """Whether its classes exclude each other."""
        return self.classifies and "separate" not in str(self.output)

    def with_labels(self, labels: Sequence[Scalar]) -> "Model":
        """Give the model's classes other names."""
        renamed = dict(zip(self.labels or range(len(labels)), labels, strict=False))
        own = self.decide

        def decide(batch: Any) -> list[Scalar]:
            assert own is not None
            return [renamed[label] for label in np.ravel(own(batch)).tolist()]

        fallback = self.fallback and self.fallback.with_labels(labels)
        return replace(self, labels=tuple(labels), decide=own and decide, fallback=fallback)

    def draw_range(self, start: int, stop: int) -> "Model":
        """Narrow the model to some of its draws."""
        raise TypeError(f"{self.name} has no draws")

    def replicated(self) -> "Model | None":
        """For a mean over draws, make the model whose draws are it and means over halves."""
        return None


class Adaptable(ABC):
    """What users pass as a model, and is made of other models, such as an ensemble."""

    @abstractmethod
    def adapted(self, adapt: Callable[[Any], Model], examples: Sequence[Any]) -> Model:
        """Make its `Model`, given the function that makes one of each model inside."""


def ask_for_output(finding: str) -> OptionError:
    """Make the error that asks the user what a model's outputs are."""
    return OptionError(
        f"{finding} Say what they are with ",
        *(Option("output", "probabilities"), ", ", Option("output", "logits")),
        *(" or ", Option("output", "value"), "."),
    )


def ask_about_whole_numbers(name: str, seen: Sequence[Any]) -> OptionError:
    """Make the error that asks the user whether some outputs are classes or amounts."""
    return OptionError(
        f"{name} gives whole numbers, such as {checks.listing(seen, 3)}, and nothing says whether "
        "they are classes or amounts. For classes, pass the classifier inside it, or a function "
        "that returns its probabilities, with ",
        *(Option("output", "probabilities"), ". For amounts, pass "),
        *(Option("output", "value"), "."),
    )


def several_inputs_error(finding: str) -> TypeError:
    """Make the error for a model of several inputs, which shows the function to write."""
    return TypeError(
        f"{finding}, but a model gets one batch. Join the inputs side by side, as in "
        "np.hstack([a, b]), and pass a function that parts them again, such as "
        "lambda x: model(x[:, :width_of_a], x[:, width_of_a:]). For inputs that cannot be joined, "
        "give hs.connect a build that returns a dict, and lambda batch: model(**batch)."
    )


def batch_length(batch: Any) -> int:
    """Count the inputs in an array, a frame, a list, or a dict of those."""
    first = next(iter(batch.values())) if isinstance(batch, Mapping) else batch
    return int(first.shape[0] if hasattr(first, "shape") else len(first))


def shaped(returned: object, count: int, draws: int | None) -> Array:
    """Turn what a model returned for `count` inputs into shape (m, k) or (draws, m, k)."""
    outputs = checks.as_array(returned)
    if outputs.dtype.kind not in "biuf":
        raise TypeError(
            f"The model must return numbers, but returned {checks.listing(outputs.flat[:2])}. "
            "Give it a function that returns scores or probabilities, not labels."
        )
    rows = (draws, count) if draws else (count,)
    if rows == (1,) and outputs.ndim < 2:  # a model that squeezes its output
        outputs = outputs.reshape(1, -1)
    if outputs.shape[: len(rows)] != rows or outputs.ndim > len(rows) + 1 or not outputs.size:
        raise ValueError(
            f"For {count} inputs the model must return shape {rows} or "
            f"({', '.join(map(str, rows))}, outputs), but it returned shape {outputs.shape}."
        )
    return outputs.reshape(*rows, -1)


def group_means(sums: Sequence[Any], count: int, *, halves: bool) -> list[Any]:
    """Compute the mean of `count` draws, then if asked those of three halves of them.

    Draw i is in `sums[i % GROUPS]`.
    """
    sizes = [len(range(group, count, GROUPS)) for group in range(GROUPS)]
    partners = range(1, GROUPS) if halves else ()
    return [sum(sums) / count, *((sums[0] + sums[g]) / (sizes[0] + sizes[g]) for g in partners)]


def is_instance(value: object, module: str, name: str) -> bool:
    """Test for a class of another package, which need not be imported or even installed."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))

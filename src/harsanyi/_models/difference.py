"""`difference`: the model whose score is one model's less another's.

Its outputs are both models' side by side, and its score subtracts. So every target and unit keeps
its meaning, and both sides come from one evaluation.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import Scalar, Subject
from harsanyi._models import forests
from harsanyi._models.ensembles import (
    Combination,
    ModelGroup,
    for_each,
    refuse_draws,
    require_same,
    stated,
)
from harsanyi._models.models import Model
from harsanyi._models.scores import Score
from harsanyi._trees.forest import Forest

_SCALES = {"value": "amounts", "decision function": "a decision function"}


def difference(new: Any, old: Any) -> Any:
    """Make a model whose score is `new`'s less `old`'s, for everything that takes a model.

    Its concepts say what changed. Two tree models are read exactly, also from different libraries.
    Models with different named columns work on the union of them.

    Args:
        new: any model that `tabular`, `text`, `image`, `array` or `answer` takes.
        old: another, with the same classes and the same kind of output.

    Raises:
        ValueError: if their classes or scales differ, here or when a game is made.
    """
    both = Difference(("the new model", "the old model"), (new, old))
    known = both.known()
    _require_same_classes(known)
    tasks = {name: _task(model) for name, model in known.items() if model.output}
    require_same("scale", tasks)
    return both


@dataclass(frozen=True, eq=False, repr=False)
class Difference(ModelGroup):
    """What `difference` returns."""

    can_be_member = False

    def __repr__(self) -> str:
        return f"difference({', '.join(type(model).__name__ for model in self.models)})"

    def adapted(self, adapt: Callable[[Any], Model], examples: Sequence[Any]) -> Model:
        """Adapt both. Beside a model with named columns, a function gets all of the data's."""
        members = for_each(dict(self.named), adapt)
        frame = next((one for one in reversed(examples) if hasattr(one, "columns")), None)
        if frame is not None and stated(members, "columns"):
            named: dict[str, Any] = {
                "columns": tuple(map(str, frame.columns)),
                "width": frame.shape[1],
            }
            members = {
                name: replace(one, **named)
                if one.takes_frames and not (one.width or one.columns)
                else one
                for name, one in members.items()
            }
        return self.combination(members)

    def combination(self, members: Mapping[str, Model]) -> Combination:
        refuse_draws(members)
        _require_same_classes(members)
        new, old = members.values()
        columns, width = stated(members, "columns"), stated(members, "width")
        if new.columns and old.columns:
            columns = tuple(dict.fromkeys(new.columns + old.columns))
            width = len(columns)
        else:
            what = "number of columns, unless both know their names"
            require_same(what, {name: member.width for name, member in members.items()})
        return DifferenceModel(
            np.hstack,
            f"new {new.name} less old {old.name}",
            labels=stated(members, "labels"),
            columns=columns,
            width=width,
            unit=stated(members, "unit"),
            members=members,
        ).with_members_inputs()


@dataclass(frozen=True, eq=False, kw_only=True)
class DifferenceModel(Combination):
    """Returns the new model's outputs, and then the old one's."""

    @property
    def sides(self) -> tuple[Model, Model]:
        new, old = self.members.values()
        return new, old

    def side_batch(self, side: int, batch: Any) -> Any:
        """Cut a batch down to the columns of the new model, which is side 0, or of the old."""
        return self.sides[side].own_columns(batch)

    def joining(self, members: Mapping[str, Model]) -> Combination:
        require_same("scale", {name: _scale(member) for name, member in members.items()})
        new, old = members.values()
        what = "number of classes" if new.classifies else "number of outputs"
        require_same(what, {name: len(member.targets) for name, member in members.items()})
        named = {  # a side that knows its classes by index only takes the other's names
            name: member.with_labels(self.labels) if self.labels and not member.labels else member
            for name, member in members.items()
        }
        joined = replace(
            self.with_members_findings(named),
            output=new.output,
            count=(new.count or 0) + (old.count or 0),
            link=new.link if new.link == old.link else None,
            floor=new.floor,
        )
        return replace(joined, forest=partial(_forest, joined))

    def combined(self, outputs: Sequence[Array]) -> Array:
        return np.hstack([side.astype(np.float64) for side in outputs])

    def with_labels(self, labels: Sequence[Scalar]) -> Model:
        members = {name: member.with_labels(labels) for name, member in self.members.items()}
        return replace(self, labels=tuple(labels), members=members)

    @property
    def targets(self) -> tuple[Scalar, ...]:
        return self.sides[0].targets

    def score(self, target: object = None) -> Score:
        new, old = (side.score(target) for side in self.sides)
        floor, split = max(new.floor, old.floor), self.sides[0].count or 0
        shared = (new.output, new.index, floor, new.unit, new.label, self.link)
        return DifferenceScore(*shared, new=new, old=old, split=split)

    def decisions(self, batch: Any, outputs: Array | None = None) -> Array | None:
        """Find the class that the new model gives each input."""
        new = self.sides[0]
        own = None if outputs is None else outputs[..., : new.count]
        return new.decisions(new.own_columns(batch), own)

    def likeliest(self, outputs: Array) -> Array:
        new = self.sides[0]
        return new.likeliest(outputs[..., : new.count])


@dataclass(frozen=True)
class DifferenceScore(Score):
    """The new model's score less the old one's. The new one has the first `split` outputs."""

    new: Score = field(kw_only=True)
    old: Score = field(kw_only=True)
    split: int = field(kw_only=True)

    def __call__(self, outputs: Array) -> Floats:
        new, old = self.sides(outputs)
        return new - old

    def sides(self, outputs: Array) -> tuple[Floats, Floats]:
        """Compute the new model's scores, and the old one's."""
        new, old = (score(own) for score, own in self._parts(outputs))
        return new, old

    @property
    def link(self) -> str | None:
        return self.new.link

    def to_prediction(self, values: Floats) -> Floats | None:
        """Return the scores if they are differences of predictions. No others can be undone."""
        return super().to_prediction(values) if self.link == "identity" else None

    def describe(self, subject: Subject) -> Subject:
        return replace(self.new.describe(subject), is_difference=True)

    def magnitude(self, outputs: Array) -> float:
        sizes = [float(np.abs(side).max()) for side in self.sides(outputs)]
        return max(*sizes, *(score.magnitude(own) for score, own in self._parts(outputs)))

    def rounding(self, outputs: Array, precision: float, magnitude: float) -> Floats:
        new, old = (part.rounding(own, precision, magnitude) for part, own in self._parts(outputs))
        return new + old

    def clips(self, outputs: Array) -> bool:
        return any(score.clips(own) for score, own in self._parts(outputs))

    def differentiable(self, outputs: Any) -> Any:
        new, old = (score.differentiable(own) for score, own in self._parts(outputs))
        return new - old

    def leaf_weights(self, forest_output: str, width: int) -> tuple[Floats, float] | None:
        new = self.new.leaf_weights(forest_output, self.split)
        return _less(new, self.old.leaf_weights(forest_output, width - self.split))

    def linear(self, width: int) -> tuple[Floats, float] | None:
        return _less(self.new.linear(self.split), self.old.linear(width - self.split))

    def _parts(self, outputs: Any) -> list[tuple[Score, Any]]:
        return [(self.new, outputs[..., : self.split]), (self.old, outputs[..., self.split :])]


def _less(
    new: tuple[Floats, float] | None, old: tuple[Floats, float] | None
) -> tuple[Floats, float] | None:
    if new is None or old is None:
        return None
    return np.concatenate([new[0], -old[0]]), new[1] - old[1]


def _forest(model: DifferenceModel) -> Forest | None:
    """Join both sides' trees, so that each adds to its own side's outputs."""
    found = model.member_forests()
    if found is None:
        return None
    new, old = (len(forest.offset) for forest in found)
    return forests.added(found, np.split(np.eye(new + old), [new]))


def _require_same_classes(members: Mapping[str, Model]) -> None:
    require_same("classes", {name: m.labels and tuple(m.labels) for name, m in members.items()})


def _task(model: Model) -> str:
    return "scores of classes" if model.classifies else _SCALES["value"]


def _scale(model: Model) -> str:
    """Name a settled model's scale, so that two names are equal if the scores can be subtracted."""
    unit = model.score().unit
    if unit != "margin":
        return _SCALES.get(unit, unit)
    if isinstance(model, Combination):  # a mean of raw scores has no link, but is on their scale
        return _scale(next(iter(model.members.values())))
    return f"raw scores before the {model.link} link" if model.link else "raw scores"

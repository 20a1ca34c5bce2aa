"""`ensemble`: several models of any kind as one. It also has what a difference shares with it."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from harsanyi._core import checks
from harsanyi._core.lattice import Array
from harsanyi._models import forests, scores
from harsanyi._models.adapt import adapt
from harsanyi._models.models import GROUPS, Adaptable, Model, group_means, is_instance
from harsanyi._models.wrappers import has_draws, is_estimator
from harsanyi._trees.forest import Forest

T = TypeVar("T")

_LEAST_SHARE = 1e-300  # of a probability that was computed from logits


def ensemble(models: Iterable[Any] | Mapping[str, Any], *, average: bool = False) -> Any:
    """Join several models into one, for `tabular`, `text`, `image` and all else that takes a model.

    Args:
        models: a list of models, or a dict from names to models. They may be of different kinds,
            but must have the same classes and columns, in the same order.
        average: False gives each member's concepts as a draw, and so error bars. True explains
            the mean of their probabilities or values, or with `unit="margin"` of their raw scores.
    """
    checks.one_of("average", average, (False, True))
    if isinstance(models, Members) or has_draws(models):
        drawn: Any = models
        return drawn.predictive() if average else drawn.per_draw()
    is_one = is_estimator(models) or isinstance(models, str)
    if is_one or is_instance(models, "torch.nn", "Sequential") or not isinstance(models, Iterable):
        raise TypeError(
            f"models must be a list or a dict of models, but is one {type(models).__name__}."
        )
    named = dict(models) if isinstance(models, Mapping) else dict(enumerate(models))
    if not named:
        raise ValueError("models is empty; an ensemble needs at least one member.")
    members = Members(tuple(f"member {name!r}" for name in named), tuple(named.values()), average)
    _require_same_interface(members.known())
    return members


@dataclass(frozen=True, eq=False, repr=False)
class ModelGroup(Adaptable):
    """Several of the user's models, which are explained as one."""

    names: tuple[str, ...]  # as messages call them
    models: tuple[Any, ...]
    can_be_member: ClassVar[bool] = True  # whether its outputs read as one model's do

    def __post_init__(self) -> None:
        for name, model in self.named:
            if isinstance(model, ModelGroup) and not model.can_be_member:
                raise TypeError(
                    f"A difference is no part of an ensemble or of another difference, but {name} "
                    "is one. Take the difference last, as of two averaged ensembles."
                )

    @property
    def named(self) -> list[tuple[str, Any]]:
        return list(zip(self.names, self.models, strict=True))

    @abstractmethod
    def combination(self, members: Mapping[str, Model]) -> "Combination":
        """Combine a `Model` of each of the models, or refuse them if they do not fit together."""

    def adapted(self, adapt: Callable[[Any], Model], examples: Sequence[Any]) -> Model:
        return self.combination(for_each(dict(self.named), adapt))

    def known(self) -> dict[str, Model]:
        """Adapt those of the models that state their classes and columns without any input."""
        return {name: adapt(model) for name, model in self.named if is_estimator(model)}


@dataclass(frozen=True, eq=False, kw_only=True)
class Combination(Model):
    """A model whose outputs are made from those of its members, each on its own columns."""

    members: Mapping[str, Model]

    @abstractmethod
    def joining(self, members: Mapping[str, Model]) -> "Combination":
        """Settle this model, given its members as they were settled."""

    @abstractmethod
    def combined(self, outputs: Sequence[Array]) -> Array:
        """Make this model's outputs from each member's."""

    def run(self, batch: Any) -> Array:
        *others, last = self.members.values()
        # Each gets a batch of its own, since a model may change it in place.
        outputs = [member.outputs(member.own_columns(copy.deepcopy(batch))) for member in others]
        return self.combined([*outputs, last.outputs(last.own_columns(batch))])

    def for_each(self, function: Callable[[Model], T]) -> dict[str, T]:
        return for_each(self.members, function)

    def places(self, member: Model) -> Sequence[int]:
        """Find the position of each of a member's columns among this model's."""
        if member.columns is None or self.columns is None:
            return range(self.width or member.width or 0)
        return [self.columns.index(name) for name in member.columns]

    def with_members_inputs(self) -> Self:
        """Gather what the members know of their columns."""
        members = [(member, self.places(member)) for member in self.members.values()]

        def anywhere(field: str) -> tuple[int, ...]:
            return tuple(sorted({at[j] for one, at in members for j in getattr(one, field) if at}))

        categories: dict[int, list[Any]] = {}
        for member, places in members:
            for j, known in member.categories.items():
                categories[places[j]] = list(
                    dict.fromkeys([*categories.get(places[j], ()), *known])
                )
        return replace(
            self,
            batch=min(member.batch for member, _ in members),
            takes_frames=any(member.takes_frames for member, _ in members),
            categorical=anywhere("categorical"),
            categories=categories,
            category_dtype=anywhere("category_dtype"),
            rejecting=anywhere("rejecting"),
            missing=stated(self.members, "missing"),
        )

    def with_members_findings(self, members: Mapping[str, Model]) -> Self:
        """Take these settled members, with the coarsest of their precisions."""
        return replace(
            self,
            members=members,
            precision=max(member.precision or 0.0 for member in members.values()),
            magnitude=max(member.magnitude for member in members.values()),
            noise=max(member.noise for member in members.values()),
        )

    def unused_columns(self) -> tuple[int, ...]:
        unused = set(range(self.width or 0))
        for member in self.members.values():
            own = member.unused_columns()
            unused -= {place for j, place in enumerate(self.places(member)) if j not in own}
        return tuple(sorted(unused))

    def member_forests(self) -> list[Forest] | None:
        """Read the members' trees as trees of this model's columns, if all add up on one scale."""
        found = []
        for member in self.members.values():
            if not (forest := member.forest and member.forest()):
                return None
            found.append(forests.on_columns(forest, self.places(member), member.own_columns))
        return found if len({forest.output for forest in found}) == 1 else None


@dataclass(frozen=True, eq=False, repr=False)
class Members(ModelGroup):
    """What `ensemble` returns."""

    average: bool

    def predictive(self) -> Self:
        """Make the model that averages the members' probabilities, or values."""
        return replace(self, average=True)

    def per_draw(self) -> Self:
        """Make the model with one output for each member."""
        return replace(self, average=False)

    def __repr__(self) -> str:
        return f"ensemble({len(self.models)} members, average={self.average})"

    def combination(self, members: Mapping[str, Model]) -> Combination:
        refuse_draws(members)
        _require_same_interface(members)
        kinds = " and ".join(dict.fromkeys(member.name for member in members.values()))
        return EnsembleModel(
            np.stack,
            f"{'mean' if self.average else 'ensemble'} of {len(members)} ({kinds})",
            labels=stated(members, "labels"),
            columns=stated(members, "columns"),
            width=stated(members, "width"),
            unit=stated(members, "unit"),
            draws=None if self.average else len(members),
            drawn="members",
            members=members,
            average=self.average,
        ).with_members_inputs()


@dataclass(frozen=True, eq=False, kw_only=True)
class EnsembleModel(Combination):
    """Stacks its members' outputs as draws, or averages them."""

    average: bool
    halves: bool = False  # averaged: also give means over halves of the members

    def joining(self, members: Mapping[str, Model]) -> Combination:
        require_same("kind of output", {name: kind_of(one) for name, one in members.items()})
        first, kinds = next(iter(members.values())), {one.output for one in members.values()}
        what = "number of classes" if first.classifies else "number of outputs"
        require_same(what, {name: len(one.targets) for name, one in members.items()})
        family, links = kind_of(first), {one.link for one in members.values()}
        if self.average and self.unit == "margin":
            require_same("link", {name: one.link for name, one in members.items()})
        averages_shares = self.average and self.unit != "margin"
        as_shares = family.endswith("probabilities") and (averages_shares or len(kinds) > 1)
        floors = [m.floor or 0 for m in members.values() if str(m.output).endswith("probabilities")]
        # The mean of raw scores is not the raw score of the mean.
        keeps_link = len(links) == 1 and (not self.average or links == {"identity"})
        joined = replace(
            self.with_members_findings(members),
            output=family if as_shares else first.output,
            count=max(one.count or 0 for one in members.values()),
            link=first.link if keeps_link else None,
            floor=max([_LEAST_SHARE, *floors]),
        )
        return replace(joined, forest=partial(_mean_forest, joined) if self.average else None)

    def combined(self, outputs: Sequence[Array]) -> Array:
        alike = list(map(self._converted, self.members.values(), outputs))
        if not self.average:
            return np.stack(alike)
        sums = [sum(alike[group::GROUPS]) for group in range(GROUPS)]
        means = group_means(sums, len(alike), halves=self.halves)
        return np.asarray(np.stack(means) if self.halves else means[0])

    def draw_range(self, start: int, stop: int) -> Model:
        members = dict(list(self.members.items())[start:stop])
        return replace(self, members=members, draws=len(members))

    def replicated(self) -> Model | None:
        if not self.average or len(self.members) < GROUPS:
            return None
        return replace(self, halves=True, draws=GROUPS, forest=None)

    def _converted(self, member: Model, outputs: Array) -> Array:
        """Turn logits into probabilities where needed, and spell out a lone class 1's rival."""
        outputs, kind = outputs.astype(np.float64), self.output
        if kind is None:  # until it is settled, it only shows whether each member can score
            return np.asarray(outputs.max(axis=1, keepdims=True))
        if member.output != kind and member.output == "logits" and outputs.shape[1] > 1:
            outputs = scores.softmax(outputs)
        elif member.output != kind:
            is_spelled_out = outputs.shape[1] != self.count
            return scores.logistic(np.hstack([-outputs, outputs]) if is_spelled_out else outputs)
        if outputs.shape[1] == self.count:
            return outputs
        rival = 1 - outputs if kind.endswith("probabilities") else -outputs * (kind != "logits")
        return np.hstack([rival, outputs])


def _mean_forest(model: EnsembleModel) -> Forest | None:
    """Join the members' trees, if the outputs that are averaged are those trees' sums."""
    found = model.member_forests()
    if found is None or any(len(forest.offset) != model.count for forest in found):
        return None
    is_raw = model.output not in ("value", "probabilities", "separate probabilities")
    if found[0].output not in ("value", "probabilities") and not is_raw:
        return None
    share = np.eye(len(found[0].offset)) / len(found)
    return forests.added(found, [share] * len(found))


def for_each(members: Mapping[str, Any], function: Callable[[Any], T]) -> dict[str, T]:
    """Apply a function to each member, and note on an error which member it concerns."""
    found = {}
    for name, member in members.items():
        try:
            found[name] = function(member)
        except Exception as error:
            error.add_note(f"This concerns {name}.")
            raise
    return found


def stated(members: Mapping[str, Model], field: str) -> Any:
    """Read a field from the first member that has it."""
    values = (getattr(member, field) for member in members.values())
    return next((value for value in values if value is not None), None)


def kind_of(member: Model) -> str:
    """Name a member's outputs. Logits count as probabilities, into which they can be turned."""
    return str(member.output).replace("logits", "probabilities")


def refuse_draws(members: Mapping[str, Model]) -> None:
    for name, member in members.items():
        if member.draws:
            raise ValueError(
                f"A result has one draw axis, but {name} has draws of its own. Pass its "
                "predictive model."
            )


def _require_same_interface(members: Mapping[str, Model]) -> None:
    require_same("classes", {name: m.labels and tuple(m.labels) for name, m in members.items()})
    require_same("columns", {name: member.columns for name, member in members.items()})
    require_same("number of columns", {name: member.width for name, member in members.items()})


def require_same(what: str, values: Mapping[str, Any]) -> None:
    """Refuse the first member that differs from the first, naming both. None stands for unknown."""
    known = [(name, value) for name, value in values.items() if value is not None]
    for name, value in known[1:]:
        first, wanted = known[0]
        if value != wanted:
            raise ValueError(
                f"Models that are explained together must have the same {what}, but "
                f"{_side_by_side(first, wanted, name, value)}. Train both alike, or pass "
                "functions that return the same kind of number."
            )


def _side_by_side(first: str, one: Any, second: str, other: Any) -> str:
    if not isinstance(one, tuple):
        return f"{first} has {one} and {second} has {other}"
    own = [
        (first, [x for x in one if x not in other]),
        (second, [x for x in other if x not in one]),
    ]
    only = [f"only {name} has {checks.listing(items)}" for name, items in own if items]
    both = f"{first} has {checks.listing(one)} and {second} has {checks.listing(other)}"
    return f"{both} ({'; '.join(only) or 'the order differs'})"

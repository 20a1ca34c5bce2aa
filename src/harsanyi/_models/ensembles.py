"""`ensemble`: several models of any kind, as one model whose draws are its members."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec, Self

import numpy as np

from harsanyi._core import checks
from harsanyi._core.game import Game, check_game
from harsanyi._core.lattice import Array, Masks
from harsanyi._masking.maskers import Masker
from harsanyi._masking.model_game import ModelGame, connect
from harsanyi._models import scores
from harsanyi._models.contrast import Contrast
from harsanyi._models.models import Model, has_draws, is_instance
from harsanyi._models.probing import shaped

Arguments = ParamSpec("Arguments")

GROUPS = 4  # of draws; the first with each of the others makes three halves
_LEAST_SHARE = 1e-300  # of a probability that was computed from logits


def ensemble(models: Iterable[Any] | Mapping[str, Any], *, average: bool = False) -> Any:
    """Several models as one, for `tabular`, `text`, `image` and all else that takes a model.

    Args:
        models: a list of models, or a dict from names to models. They may be of different kinds,
            but must have the same classes and columns, in the same order.
        average: False gives each member's concepts as a draw, and so error bars. True explains
            the mean of their probabilities, or of their values.
    """
    from harsanyi._models.adapt import adapt, is_estimator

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
    _check_agreement({name: adapt(model) for name, model in members.named if is_estimator(model)})
    return members


@dataclass(frozen=True, eq=False, repr=False)
class Members:
    """What `ensemble` returns."""

    names: tuple[str, ...]
    models: tuple[Any, ...]
    average: bool

    @property
    def named(self) -> list[tuple[str, Any]]:
        return list(zip(self.names, self.models, strict=True))

    def predictive(self) -> Self:
        """The model that averages the members' probabilities, or values."""
        return replace(self, average=True)

    def per_draw(self) -> Self:
        """The model with one output for each member."""
        return replace(self, average=False)

    def __repr__(self) -> str:
        return f"ensemble({len(self.models)} members, average={self.average})"

    def adapted(self, adapt: Callable[[Any], Model]) -> Model:
        """The adapter, where all members get the same masked inputs."""
        return _joint(self._each(adapt), self.average)

    def game(self, make: Callable[[Any], Game], target: object) -> Game:
        """The game, where each member prepares the input in its own way, as for text or images."""
        games: dict[str, Any] = self._each(lambda model: check_game(make(model)))
        _agree("variables", {name: game.names for name, game in games.items()})
        first: ModelGame = next(iter(games.values()))
        of_tokens = first.subject.noun == "next token"
        if target is not None or of_tokens:
            target = _classes_of(first)
        joint = _joint({name: _on_masks(game) for name, game in games.items()}, self.average)
        masker = _OwnMaskers(first.masker)
        game = connect(joint, masker, first.names, first.subject, target=target, costly=True)
        if of_tokens:
            game = replace(game, subject=replace(game.subject, predicted=None))
        return game

    def _each(self, function: Callable[[Any], Any]) -> dict[str, Any]:
        return _by_member(dict(self.named), function)


def member_by_member(entry: Callable[Arguments, Game]) -> Callable[Arguments, Game]:
    """Lets an entry point take an ensemble, by making each member's own game first."""
    make: Callable[..., Game] = entry

    @wraps(entry)
    def taking_ensembles(*args: Any, **options: Any) -> Game:
        given = signature(entry).bind(*args, **options).arguments
        model = given.pop("model")
        if not isinstance(model, Members):
            return make(*args, **options)
        lists = {key: list(value) for key, value in given.items() if _is_used_up(value)}
        return model.game(lambda member: make(member, **given | lists), given.get("target"))

    return taking_ensembles


@dataclass(frozen=True, eq=False, kw_only=True)
class Joint(Model):
    """The adapter of an ensemble. It runs through `bind`, since members bind in their own ways."""

    members: Mapping[str, Model]
    average: bool
    halves: bool = False  # averaged: also give means over halves of the members

    def settled(self, masker: Masker, settle: Callable[[Model, Masker], Model]) -> Model:
        tried = _by_member(self.members, lambda one: settle(one, self._masker_of(one, masker)))
        families = {name: _family(member.output) for name, member in tried.items()}
        _agree("kind of output", families)
        kinds = {member.output for member in tried.values()}
        family = next(iter(families.values()))
        as_shares = family.endswith("probabilities") and (self.average or len(kinds) > 1)
        floors = [m.floor or 0.0 for m in tried.values() if str(m.output).endswith("probabilities")]
        return replace(
            self,
            members=tried,
            output=family if as_shares else kinds.pop(),
            floor=max([_LEAST_SHARE, *floors]),
            precision=max(member.precision or 0.0 for member in tried.values()),
        )

    def bind(self, masker: Masker) -> Callable[[Masks], Any]:
        runs = {name: one.bind(self._masker_of(one, masker)) for name, one in self.members.items()}

        def outputs(masks: Masks) -> Array:
            found = {}
            for name, run in runs.items():
                own = shaped(run(masks.copy()), len(masks), None)
                found[name] = self._converted(self.members[name], own)
            return self._combined(_of_one_width(found, str(self.output)))

        return outputs

    def batch_for(self, masker: Masker) -> int:
        return min(self.batch, *(member.batch_for(masker) for member in self.members.values()))

    def draw_range(self, start: int, stop: int) -> Model:
        members = dict(list(self.members.items())[start:stop])
        return replace(self, members=members, draws=len(members))

    def replicated(self) -> Model | None:
        if not self.average or len(self.members) < GROUPS:
            return None
        return replace(self, halves=True, draws=GROUPS)

    def _masker_of(self, member: Model, masker: Masker) -> Masker:
        return _Numbers(masker) if self.takes_frames and not member.takes_frames else masker

    def _converted(self, member: Model, outputs: Array) -> Array:
        outputs = outputs.astype(np.float64)
        if member.output == self.output:
            return outputs
        if member.output == "logits" and outputs.shape[1] > 1:
            return scores.softmax(outputs)
        if member.output == "logits":
            return scores.logistic(np.hstack([-outputs, outputs]))
        return scores.logistic(outputs)

    def _combined(self, outputs: list[Array]) -> Array:
        if not self.average:
            return np.stack(outputs)
        sums = [sum(outputs[group::GROUPS]) for group in range(GROUPS)]
        means = group_means(sums, len(outputs), halves=self.halves)
        return np.asarray(np.stack(means) if self.halves else means[0])


def group_means(sums: Sequence[Any], count: int, *, halves: bool) -> list[Any]:
    """The mean of `count` draws, then if asked those of three halves of them.

    Draw i is in `sums[i % GROUPS]`.
    """
    sizes = [len(range(group, count, GROUPS)) for group in range(GROUPS)]
    partners = range(1, GROUPS) if halves else ()
    return [sum(sums) / count, *((sums[0] + sums[g]) / (sizes[0] + sizes[g]) for g in partners)]


def _is_used_up(option: object) -> bool:
    """Whether the first member would leave nothing of it for the others."""
    return isinstance(option, Iterator) and not hasattr(option, "read")


def _joint(members: Mapping[str, Model], average: bool) -> Joint:
    for name, member in members.items():
        if member.draws:
            raise ValueError(
                f"The ensemble's {name} has draws of its own, and a result has one draw axis. "
                "Pass its predictive model."
            )
    _check_agreement(members)
    all_of = list(members.values())

    def stated(attribute: str) -> Any:
        values = (getattr(member, attribute) for member in all_of)
        return next((value for value in values if value is not None), None)

    kinds = " and ".join(dict.fromkeys(member.name for member in all_of))
    return Joint(
        np.stack,
        f"{'mean' if average else 'ensemble'} of {len(all_of)} ({kinds})",
        labels=stated("labels"),
        columns=stated("columns"),
        width=stated("width"),
        missing=stated("missing"),
        unit=stated("unit"),
        categorical=tuple(sorted({column for member in all_of for column in member.categorical})),
        categories=next((member.categories for member in all_of if member.categories), {}),
        takes_frames=any(member.takes_frames for member in all_of),
        draws=None if average else len(all_of),
        drawn="members",
        members=members,
        average=average,
    )


def _by_member(members: Mapping[str, Any], function: Callable[[Any], Any]) -> dict[str, Any]:
    found = {}
    for name, member in members.items():
        try:
            found[name] = function(member)
        except Exception as error:
            error.add_note(f"This concerns the ensemble's {name}.")
            raise
    return found


def _check_agreement(members: Mapping[str, Model]) -> None:
    _agree("classes", {name: m.labels and tuple(m.labels) for name, m in members.items()})
    _agree("columns", {name: member.columns for name, member in members.items()})
    _agree("number of columns", {name: member.width for name, member in members.items()})


def _agree(what: str, values: Mapping[str, Any]) -> None:
    """Refuse the first member that differs from the first. None stands for unknown."""
    known = [(name, value) for name, value in values.items() if value is not None]
    for name, value in known[1:]:
        first, wanted = known[0]
        if value != wanted:
            raise ValueError(
                f"The members of an ensemble must have the same {what}, but "
                f"{_contrast(first, wanted, name, value)}. Leave one out, or train both alike."
            )


def _contrast(first: str, one: Any, second: str, other: Any) -> str:
    if not isinstance(one, tuple):
        return f"{first} has {one} and {second} has {other}"
    own = [
        (first, [x for x in one if x not in other]),
        (second, [x for x in other if x not in one]),
    ]
    only = [f"only {name} has {checks.listing(items)}" for name, items in own if items]
    both = f"{first} has {checks.listing(one)} and {second} has {checks.listing(other)}"
    return f"{both} ({'; '.join(only) or 'the order differs'})"


def _family(output: str | None) -> str:
    """Logits and probabilities can be set side by side, as probabilities."""
    return str(output).replace("logits", "probabilities")


def _of_one_width(outputs: Mapping[str, Array], kind: str) -> list[Array]:
    """A lone output is that of class 1, and is spelled out where another member has two."""
    counts = {name: scores.class_count(kind, found.shape[1]) for name, found in outputs.items()}
    _agree("number of outputs" if kind in scores.QUANTITIES else "number of classes", counts)
    width = max(found.shape[1] for found in outputs.values())

    def spelled_out(lone: Array) -> Array:
        other = 1 - lone if kind.endswith("probabilities") else -lone * (kind != "logits")
        return np.hstack([other, lone])

    return [found if found.shape[1] == width else spelled_out(found) for found in outputs.values()]


def _classes_of(game: ModelGame) -> object:
    """A game's target as its model spells it, which the user need not have done."""
    score, labels = game.scorer, game.model.labels
    indices = [score.index, score.rival] if isinstance(score, Contrast) else [score.index]
    classes = [index if labels is None else labels[index] for index in indices]
    return tuple(classes) if len(classes) > 1 else classes[0]


def _on_masks(game: ModelGame) -> Model:
    """A game's model as a function of masks, behind its own masker."""
    own = game.model
    return Model(
        game.outputs,
        own.name,
        game.scorer.output,
        labels=own.labels,
        batch=game.batch,
        floor=game.scorer.floor,
        precision=game.subject.precision,
        draws=own.draws,
        unit=own.unit,
    )


@dataclass(frozen=True, eq=False)
class _OwnMaskers(Masker):
    """Hands on the masks, since each member has a masker of its own."""

    shown: Masker

    def __call__(self, masks: Masks) -> Masks:
        return masks

    def masked_input(self) -> Any:
        return self.shown.masked_input()


@dataclass(frozen=True, eq=False)
class _Numbers(Masker):
    """For a member that takes no frames, where the others get them."""

    frames: Masker

    def __call__(self, masks: Masks) -> Any:
        batch = self.frames(masks)
        return np.array(batch.to_numpy()) if hasattr(batch, "columns") else batch

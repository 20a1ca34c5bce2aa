"""Games of an ensemble or a difference whose models each prepare the input in their own way."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial, wraps
from inspect import signature
from typing import Any, ParamSpec

from harsanyi._core.game import Game
from harsanyi._core.lattice import Masks
from harsanyi._masking.maskers import Masker
from harsanyi._masking.model_game import ModelGame, connect
from harsanyi._models.ensembles import ModelGroup, for_each, require_same
from harsanyi._models.models import Model
from harsanyi._models.scores import Contrast

Arguments = ParamSpec("Arguments")


def member_by_member(entry: Callable[Arguments, Game]) -> Callable[Arguments, Game]:
    """Let an entry point take a group of models, by making each model's own game first."""
    make: Callable[..., Game] = entry

    @wraps(entry)
    def taking_groups(*args: Any, **options: Any) -> Game:
        given = signature(entry).bind(*args, **options).arguments
        model = given.pop("model")
        if not isinstance(model, ModelGroup):
            return make(*args, **options)
        given |= {key: list(value) for key, value in given.items() if _is_used_up(value)}

        def game_of(member: Any, target: object) -> Any:
            return taking_groups(member, **given | ({} if target is None else {"target": target}))

        return _joint_game(model, game_of, given.get("target"))

    return taking_groups


def _joint_game(group: ModelGroup, make: Callable[[Any, object], Any], target: object) -> Game:
    """Join the members' games, each of which has been checked against its own model."""
    leader, *others = group.named
    games: dict[str, ModelGame] = for_each(dict([leader]), lambda one: make(one, target))
    first = games[leader[0]]
    of_tokens = first.subject.noun == "next token"  # of which each model has a likeliest
    shared = _target_of(first) if of_tokens else target
    games |= for_each(dict(others), lambda one: make(one, shared))
    require_same("variables", {name: game.names for name, game in games.items()})

    caches = [game.prefix_cache for game in games.values() if game.prefix_cache]
    game = connect(
        group.combination({name: _on_masks(game) for name, game in games.items()}),
        _MasksThemselves(first.masker),
        first.names,
        first.subject,
        target=None if shared is None else _target_of(first),
        costly=True,
        prefix_cache=partial(_all_open, caches) if caches else None,
    )
    return game.replace(subject=replace(game.subject, predicted=None)) if of_tokens else game


@contextmanager
def _all_open(caches: list[Callable[[], AbstractContextManager[object]]]) -> Iterator[None]:
    with ExitStack() as stack:
        for cache in caches:
            stack.enter_context(cache())
        yield


def _is_used_up(option: object) -> bool:
    """Tell whether the first member would leave nothing of an option for the others."""
    return isinstance(option, Iterator) and not hasattr(option, "read")


def _target_of(game: ModelGame) -> object:
    """Spell a game's target as its model does, which the user need not have done."""
    score, labels = game.scorer, game.model.labels
    indices = [score.index, score.rival] if isinstance(score, Contrast) else [score.index]
    classes = [index if labels is None else labels[index] for index in indices]
    return tuple(classes) if len(classes) > 1 else classes[0]


def _on_masks(game: ModelGame) -> Model:
    """Make a game's model, behind its own masker, a model whose inputs are masks."""
    own = game.model
    return Model(
        game.outputs,
        own.name,
        own.output,
        labels=own.labels,
        link=own.link,
        unit=own.unit,
        floor=own.floor,
        precision=own.precision,
        draws=own.draws,
        batch=game.batch,
    )


@dataclass(frozen=True, eq=False)
class _MasksThemselves(Masker):
    """Hands on the masks, since each member has a masker of its own."""

    shown: Masker

    def __call__(self, masks: Masks) -> Masks:
        return masks

    def masked_input(self) -> Any:
        return self.shown.masked_input()

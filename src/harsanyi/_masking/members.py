"""Games of an ensemble or a difference whose models each prepare the input in their own way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import wraps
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
        return _joint_game(model, lambda one: taking_groups(one, **given), given.get("target"))

    return taking_groups


def _joint_game(group: ModelGroup, make: Callable[[Any], Any], target: object) -> Game:
    """Join the members' games, each of which has been checked against its own model."""
    games: dict[str, ModelGame] = for_each(dict(group.named), make)
    require_same("variables", {name: game.names for name, game in games.items()})
    first = next(iter(games.values()))
    of_tokens = first.subject.noun == "next token"
    if target is not None or of_tokens:
        target = _target_of(first)
    joint = group.combination({name: _on_masks(game) for name, game in games.items()})
    masker = _MasksThemselves(first.masker)
    game = connect(joint, masker, first.names, first.subject, target=target, costly=True)
    return game.replace(subject=replace(game.subject, predicted=None)) if of_tokens else game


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

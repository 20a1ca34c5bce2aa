"""A model and a table from the command line, joined into a game for each row."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import click
import numpy as np
import pandas as pd

import harsanyi as hs
from harsanyi._cli.table_options import columns_named, spelled_as
from harsanyi.files import model_columns

_TRIES = 20  # rows that must all fail before a whole run is given up


@dataclass(frozen=True)
class RowGames:
    """The `make_game` of a table. It holds the baseline, not the data, so it travels light."""

    model: Any
    baseline: pd.DataFrame
    target: str | tuple[str, str] | None
    target_column: str | None
    options: dict[str, Any]

    def __call__(self, row: pd.Series) -> hs.Game:
        wanted = self.target if self.target_column is None else row[self.target_column]
        return hs.tabular(
            self.model,
            row[self.baseline.columns],
            background=self.baseline,
            target=None if wanted is None else model_class(self.model, wanted),
            **self.options,
        )

    def try_on(self, frame: pd.DataFrame) -> None:
        self.name_unused(_first_game(self, frame))

    def name_unused(self, game: hs.Game) -> None:
        grouped = {column for members in self.options["groups"].values() for column in members}
        if unused := [name for name in self.baseline if name not in {*game.names, *grouped}]:
            click.echo(f"The model does not read {', '.join(map(repr, unused))}.", err=True)


def baseline_row(model: Any, background: pd.DataFrame, options: dict[str, Any]) -> pd.DataFrame:
    """What `tabular` would take from the background, once for all rows."""
    if callable(model):  # it says nothing of its columns, so it need not run
        model, options = lambda rows: np.zeros(len(rows)), options | {"output": None}
    game = _first_game(
        lambda row: hs.tabular(model, row, background=background, **options), background
    )
    if not isinstance(game.baseline, pd.DataFrame):
        return pd.DataFrame([game.baseline], columns=background.columns).infer_objects()
    unread = background.iloc[:1].drop(columns=game.baseline.columns).reset_index(drop=True)
    return game.baseline.join(unread)[background.columns]


def _first_game(make_game: Callable[[pd.Series], hs.Game], frame: pd.DataFrame) -> hs.Game:
    """Raise the first row's error if no early row works: then the fault is no row's."""
    errors = []
    for position in range(min(len(frame), _TRIES)):
        try:
            return make_game(frame.iloc[position])
        except Exception as error:
            errors.append(error)
    raise errors[0]


def parse_groups(texts: Sequence[str], frame: pd.DataFrame) -> dict[str, list[str]]:
    groups = {}
    for text in texts:
        name, equals, members = text.partition("=")
        if not equals or name.strip() in groups:
            raise ValueError(f"--group takes a new name and columns, as in size=a,b, not {text!r}.")
        groups[name.strip()] = columns_named(frame, [members], "--group")
    return groups


def for_model(model: Any, frame: pd.DataFrame) -> pd.DataFrame:
    """A table with the model's spelling of its columns."""
    return spelled_as(frame, model_columns(model))


def check_class_names(model: Any, labels: pd.Series, *, needed: bool) -> None:
    """Say how to name the classes of a model that numbers them, if the table's labels differ."""
    classes = _classes(model) or []
    is_numbered = classes == list(range(len(classes)))
    names = [_text(name) for name in sorted(labels.dropna().unique())]
    are_numbers = labels.dtype.kind in "iuf"
    if not is_numbered or (are_numbers and ("0" in names or not needed)):
        return
    message = (
        f"The model numbers its classes from 0, but {labels.name!r} holds {names[0]!r}. Name them "
        f"in the order of its outputs, as in --classes {shlex.quote(','.join(names[:12]))}."
    )
    if needed and not are_numbers:
        raise ValueError(message)
    click.echo(message, err=True)


def model_class(model: Any, wanted: Any) -> Any:
    """The model's own label, or else an output index, for a class that was typed or read."""
    if isinstance(wanted, tuple):
        return tuple(model_class(model, one) for one in wanted)
    text, classes = _text(wanted), _classes(model)
    if classes is None:
        return int(text) if text.isdecimal() else text
    return next((own for own in classes if text in (str(own), _text(own))), text)


def _classes(model: Any) -> list[Any] | None:
    classes = getattr(model, "classes_", getattr(model, "labels", None))
    return None if classes is None else list(classes) or None


def _text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)

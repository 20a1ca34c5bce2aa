"""A model and a table from the command line, joined into a game for each row."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import click
import pandas as pd

import harsanyi as hs
from harsanyi._cli.model_options import ModelRequest
from harsanyi._cli.table_options import column_named, columns_named, spelled_as
from harsanyi.files import load_model, model_columns

_TRIES = 20  # rows that must all fail before a whole run is given up


@dataclass(frozen=True)
class ModelAndTable:
    """What a command's files hold, with the model's spelling of the columns."""

    model: Any
    frame: pd.DataFrame
    label: str | None
    inputs: pd.DataFrame  # the frame without its label
    background: pd.DataFrame
    groups: dict[str, list[str]] | None


def model_and_table(request: ModelRequest, *, true_class: bool = False) -> ModelAndTable:
    """With `true_class`, the labels must be the model's classes."""
    assert request.data is not None
    classes = request.classes and [name.strip() for name in request.classes.split(",")]
    model = load_model(request.model, trust=request.trust, classes=classes or None)
    stored = model_columns(model)
    frame = spelled_as(request.read(request.data), stored)
    label = column_named(frame, request.label, "--label") if request.label else None
    if label:
        _check_class_names(model, frame[label], needed=true_class)
    background = inputs = frame.drop(columns=label or [])
    # LightGBM stores names with underscores for spaces.
    read = [name for name in inputs if not stored or {name, name.replace(" ", "_")} & {*stored}]
    if unused := [name for name in inputs if name not in read]:
        click.echo(f"The model does not read {', '.join(map(repr, unused))}.", err=True)
    if request.background:
        background = spelled_as(request.read(request.background, strict=False), inputs)
        if lacking := [name for name in read if name not in background]:
            raise ValueError(
                f"{request.background} lacks the column {lacking[0]!r}. Add it, or --drop it."
            )
        background = background[[name for name in inputs if name in background]]
    elif len(frame) == 1:
        raise ValueError(
            f"{request.data} has one row, which would be its own baseline. Give the training "
            "data, or the row that masked columns should take, with --background FILE."
        )
    groups = _parse_groups(request.group, inputs) or None
    return ModelAndTable(model, frame, label, inputs, background, groups)


@dataclass(frozen=True)
class RowGames:
    """The `make_game` of a table. It holds one game, which has read the background for all."""

    first: Any  # from `tabular`
    rows: "_Rows"

    def __call__(self, row: pd.Series) -> hs.Game:
        game: hs.Game = self.first.with_row(self.rows.cells(row), target=self.rows.target_of(row))
        return game


@dataclass(frozen=True)
class _Rows:
    """Parts a row of the table into the model's input and the class to explain."""

    model: Any
    columns: list[str]
    target: str | tuple[str, str] | None
    target_column: str | None

    def cells(self, row: pd.Series) -> dict[str, Any]:
        return {name: row[name] for name in self.columns}

    def target_of(self, row: pd.Series) -> Any:
        wanted = self.target if self.target_column is None else row[self.target_column]
        return model_class(self.model, wanted)


def games_of(
    model: Any,
    frame: pd.DataFrame,
    background: Any,
    target: str | tuple[str, str] | None,
    target_column: str | None,
    options: dict[str, Any],
) -> RowGames:
    """The games of rows like those of `frame`, on whose first rows the model is tried."""
    rows = _Rows(model, list(background.columns), target, target_column)

    def make_game(row: pd.Series) -> hs.Game:
        cells, wanted = rows.cells(row), rows.target_of(row)
        return hs.tabular(model, cells, background=background, target=wanted, **options)

    return RowGames(_first_game(make_game, frame), rows)


def _first_game(make_game: Callable[[pd.Series], hs.Game], frame: pd.DataFrame) -> hs.Game:
    """Raise the first row's error if no early row works: then the fault is no row's."""
    errors = []
    for position in range(min(len(frame), _TRIES)):
        try:
            return make_game(frame.iloc[position])
        except Exception as error:
            errors.append(error)
    raise errors[0]


def as_polars(frame: pd.DataFrame) -> Any:
    """Cell by cell, since `polars.from_pandas` needs pyarrow."""
    try:
        import polars as pl
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("--polars needs polars. Run: pip install polars") from error

    cells = {name: frame[name].to_numpy(object, na_value=None).tolist() for name in frame}
    named = frame.select_dtypes("category")
    words = [name for name in named if named[name].cat.categories.inferred_type == "string"]
    return pl.DataFrame(cells).cast(dict.fromkeys(words, pl.Categorical))


def parse_baseline(texts: Sequence[str], frame: pd.DataFrame) -> Any:
    """`baseline=` from a statistic or a number for all columns, or COLUMN=VALUE for some."""
    general = [text for text in texts if "=" not in text]
    values = dict(_override(text, frame) for text in texts if "=" in text)
    if len(general) > 1 or (general and values):
        raise ValueError(
            "--baseline takes one of mean, median or a number, or else COLUMN=VALUE for each "
            "column to change. A VALUE may be median too."
        )
    if not general:
        return values or None
    return _number(general[0], "mean, median, a number or COLUMN=VALUE")


def _override(text: str, frame: pd.DataFrame) -> tuple[str, Any]:
    """A name may hold "=", and so may a value, as in income=<=50K. No value means missing."""
    named = [name for name in frame if text.startswith(f"{name}=")]
    typed = max(named, key=len, default=text.partition("=")[0])
    name, value = column_named(frame, typed.strip(), "--baseline"), text[len(typed) + 1 :].strip()
    if not value:
        return name, None
    if frame[name].dtype.kind in "iuf":
        return name, _number(value, f"mean, median or a number for {name!r}")
    cells = {_text(cell): cell for cell in frame[name].dropna().unique()}
    return name, cells.get(value, value)


def _number(text: str, expected: str) -> float | str:
    if text in ("mean", "median"):
        return text
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"--baseline takes {expected}, not {text!r}.") from None


def _parse_groups(texts: Sequence[str], frame: pd.DataFrame) -> dict[str, list[str]]:
    groups = {}
    for text in texts:
        name, equals, members = text.partition("=")
        if not equals or name.strip() in groups:
            raise ValueError(f"--group takes a new name and columns, as in size=a,b, not {text!r}.")
        groups[name.strip()] = columns_named(frame, [members], "--group")
    return groups


def _check_class_names(model: Any, labels: pd.Series, *, needed: bool) -> None:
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
    if wanted is None:
        return None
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

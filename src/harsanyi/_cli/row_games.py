"""A model and a table from the command line, joined into a game for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import click
import numpy as np
import pandas as pd

import harsanyi as hs
from harsanyi._cli.table_options import columns_named, spelled_as

_TRIES = 20  # rows that must all fail before a whole run is given up


@dataclass(frozen=True)
class RowGames:
    """The `make_game` of a table. It holds the baseline, not the data, so it travels light."""

    model: Any
    baseline: pd.DataFrame
    target: str | None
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
        """Raise the first row's error if no early row works: then the fault is no row's."""
        errors = []
        for position in range(min(len(frame), _TRIES)):
            try:
                game = self(frame.iloc[position])
            except Exception as error:
                errors.append(error)
            else:
                return self.name_unused(game)
        raise errors[0]

    def name_unused(self, game: hs.Game) -> None:
        grouped = {column for members in self.options["groups"].values() for column in members}
        if unused := [name for name in self.baseline if name not in {*game.names, *grouped}]:
            click.echo(f"The model does not read {', '.join(map(repr, unused))}.", err=True)


def baseline_row(background: pd.DataFrame, options: dict[str, Any]) -> pd.DataFrame:
    """What `tabular` would take from the background, once for all rows and without the model."""
    game = hs.tabular(
        lambda rows: np.zeros(len(rows)),
        background.iloc[0],
        background=background,
        groups=options["groups"],
        categorical=options["categorical"],
    )
    return game.baseline


def parse_groups(texts: Sequence[str], frame: pd.DataFrame) -> dict[str, list[str]]:
    groups = {}
    for text in texts:
        name, equals, members = text.partition("=")
        if not equals or name.strip() in groups:
            raise ValueError(f"--group takes a new name and columns, as in size=a,b, not {text!r}.")
        groups[name.strip()] = columns_named(frame, [members], "--group")
    return groups


def model_columns(model: Any) -> list[str]:
    """The names of the columns that a model reads, where it stores them."""
    if hasattr(model, "feature_name"):  # a LightGBM booster
        return list(model.feature_name())
    return list(getattr(model, "feature_names_in_", getattr(model, "feature_names", None) or ()))


def for_model(model: Any, frame: pd.DataFrame) -> pd.DataFrame:
    """A table with the model's spelling of its columns.

    LightGBM and XGBoost also need the category dtype where they had it, which files do not keep.
    """
    frame = spelled_as(frame, model_columns(model))
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    booster = getattr(booster, "booster_", booster)
    if getattr(booster, "pandas_categorical", None):
        known = _lightgbm_categories(booster, frame)
    elif "c" in (getattr(booster, "feature_types", None) or ()):
        known = _xgboost_categories(booster, frame)
    else:
        return frame
    return frame.assign(**{name: _categorical(frame[name], known[name]) for name in known})


def _lightgbm_categories(booster: Any, frame: pd.DataFrame) -> dict[str, list[Any]]:
    """The file lists each category column's values in order, but not which columns those are."""
    spelled = {name.replace(" ", "_"): name for name in frame}
    marked = set(booster.params.get("categorical_feature") or ())
    marked |= set(booster.params.get("categorical_column") or ())
    columns = {j: spelled[name] for j, name in enumerate(booster.feature_name()) if name in spelled}
    words = [name for name in columns.values() if frame[name].dtype.kind not in "biuf"]
    candidates = [name for j, name in columns.items() if j in marked or name in words]
    for names in (candidates, words):
        if len(names) == len(booster.pandas_categorical):
            return dict(zip(names, booster.pandas_categorical, strict=True))
    return {}


def _xgboost_categories(booster: Any, frame: pd.DataFrame) -> dict[str, list[Any]]:
    if not hasattr(booster, "get_categories") or booster.get_categories().empty():
        return {}  # trained on codes, or by a release that kept no names: it takes codes
    known = {}
    for name, stored in booster.get_categories(export_to_arrow=True).to_arrow():
        if stored is None or name not in frame:
            continue
        if "string" not in str(stored.type):
            known[name] = stored.to_pylist()
            continue
        known[name] = [word.decode(errors="replace") for word in stored.cast("binary").to_pylist()]
        # XGBoost 3.2 cuts such names at the wrong places, and then mixes the categories up.
        if not "".join(known[name]).isascii() and not frame[name].dropna().isin(known[name]).all():
            raise ValueError(
                f"XGBoost has stored the categories of {name!r} as {known[name][:5]}, which do not "
                "match the table's: it can garble names with letters beyond ASCII. Give "
                "file.py:name, with a function that sets the training data's category dtypes."
            )
    return known


def _categorical(column: pd.Series, categories: list[Any]) -> pd.Series:
    codes = pd.Index(map(_text, categories)).get_indexer(column.astype(object).map(_text))
    if len(unknown := column[(codes < 0) & column.notna()]):
        click.echo(
            f"The column {column.name!r} has values that the model never saw, such as "
            f"{_text(unknown.iloc[0])!r}, in {len(unknown):,} of its rows. They count as missing.",
            err=True,
        )
    return pd.Series(pd.Categorical.from_codes(codes, categories), index=column.index)


def _text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def model_class(model: Any, wanted: Any) -> Any:
    """The model's own label, or else an output index, for a class that was typed or read."""
    text, classes = _text(wanted), getattr(model, "classes_", getattr(model, "labels", None))
    if classes is None:
        return int(text) if text.isdecimal() else text
    return next((own for own in classes if text in (str(own), _text(own))), text)

"""The options of every command that reads a table."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    import pandas as pd


def listed(text: str | None) -> list[str] | None:
    """Split an option's names at the commas."""
    return None if text is None else [name.strip() for name in text.split(",")]


def _separator(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    return "\t" if text in ("tab", "\\t") else text


_OPTIONS: dict[str, dict[str, Any]] = {
    "drop": {"metavar": "COLUMN", "multiple": True, "help": "Set a column aside. Repeatable."},
    "sep": {"metavar": "CHAR", "callback": _separator, "help": "What separates cells, or 'tab'."},
    "decimal": {"type": click.Choice([".", ","]), "help": "The decimal mark."},
    "encoding": {"metavar": "NAME", "help": "The table's text encoding, such as cp1250."},
    "header": {
        "metavar": "LINE",
        "type": click.IntRange(min=0),
        "help": "The line of the column names, from 1; 0 for none.",
    },
    "columns": {"metavar": "A,B,...", "help": "Names for all columns."},
    "missing": {
        "metavar": "TEXT",
        "multiple": True,
        "help": "What marks a missing value, in place of ?, NA and the like. Repeatable.",
    },
    "sheet": {"metavar": "NAME", "help": "The worksheet to read."},
    "date_format": {"metavar": "FORMAT", "help": "Read text like this as dates, as in %d/%m/%Y."},
    "time_zone": {"metavar": "NAME", "help": "The zone for times with UTC offsets, such as UTC."},
    "as_text": {
        "metavar": "COLUMN",
        "multiple": True,
        "help": "Keep its cells as they are spelled, as postcodes need. Repeatable.",
    },
}


@dataclass(frozen=True)
class TableReader:
    """`read_table` with the command line's overrides, less the columns of `--drop`."""

    drop: tuple[str, ...]
    as_text: tuple[str, ...]
    overrides: dict[str, Any]

    def __call__(
        self, path: str, *, strict: bool = True, model: Any = None, aside: Iterable[str] = ()
    ) -> "pd.DataFrame":
        """Read a table, for a model if one is given, which does not get the columns `aside`.

        With `strict`, every column that an option names must be there.
        """
        from harsanyi.files import read_table

        types = dict.fromkeys(_every_name(self.as_text), str)
        aside = [*aside, *_every_name(self.drop)]
        frame = read_table(path, model=model, aside=aside, types=types, **self.overrides)
        if strict:
            columns_named(frame, self.as_text, "--as-text")
            return frame.drop(columns=columns_named(frame, self.drop, "--drop"))
        return frame.drop(columns=[c for n in _split(frame, self.drop) for c in _alike(frame, n)])


def column_named(frame: "pd.DataFrame", name: str, option: str) -> str:
    """Return the table's own spelling of a column that an option names."""
    found = _alike(frame, name)
    if len(found) != 1:
        shown = found or list(frame)
        known = ", ".join(map(repr, shown[:40])) + ", ..." * (len(shown) > 40)
        raise ValueError(f"{option} names {name!r}, but the table's columns are {known}.")
    return found[0]


def columns_named(frame: "pd.DataFrame", texts: Iterable[str], option: str) -> list[str]:
    return [column_named(frame, name, option) for name in _split(frame, texts)]


def spelled_as(frame: "pd.DataFrame", names: Iterable[str]) -> "pd.DataFrame":
    """Give these names to the columns that differ from one in case and spaces alone."""
    wanted = list(names)
    found = {name: _alike(frame, name) for name in wanted}
    changes = {own[0]: name for name, own in found.items() if len(own) == 1}
    return frame.rename(columns={own: name for own, name in changes.items() if own not in wanted})


def _alike(frame: "pd.DataFrame", name: str) -> list[str]:
    from harsanyi.files import columns_called

    return columns_called(name, frame)


def _every_name(texts: Iterable[str]) -> list[str]:
    """What the texts may name, before the table's columns are known."""
    return [name.strip() for text in texts for name in (text, *text.split(","))]


def _split(frame: "pd.DataFrame", texts: Iterable[str]) -> list[str]:
    """A name may hold a comma, so commas split only what is no name."""
    parts = ([text] if _alike(frame, text) else text.split(",") for text in texts)
    return [name.strip() for part in parts for name in part]


def table_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options to a command, which receives them as one `read: TableReader`."""

    @functools.wraps(command)
    def bundled(**arguments: Any) -> Any:
        given = {name: arguments.pop(name) for name in _OPTIONS}
        given |= {"missing": given["missing"] or None, "columns": listed(given["columns"])}
        read = TableReader(given.pop("drop"), given.pop("as_text"), given)
        return command(read=read, **arguments)

    for name, settings in reversed(_OPTIONS.items()):
        click.option(f"--{name.replace('_', '-')}", **settings)(bundled)
    return bundled

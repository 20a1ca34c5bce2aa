"""The options of every command that reads a table."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    import pandas as pd


def _names(ctx: click.Context, param: click.Parameter, text: str | None) -> list[str] | None:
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
    "columns": {"metavar": "A,B,...", "callback": _names, "help": "Names for all columns."},
    "missing": {
        "metavar": "TEXT",
        "multiple": True,
        "help": "What marks a missing value, in place of ?, NA and the like. Repeatable.",
    },
    "sheet": {"metavar": "NAME", "help": "The worksheet to read."},
}


@dataclass(frozen=True)
class TableReader:
    """`read_table` with the command line's overrides, less the columns of `--drop`."""

    drop: tuple[str, ...]
    overrides: dict[str, Any]

    def __call__(self, path: str, *, strict: bool = True) -> "pd.DataFrame":
        """With `strict`, every column to drop must be there."""
        from harsanyi.files import read_table

        frame = read_table(path, **self.overrides)
        # A name may hold a comma, so commas split only what is no name.
        parts = ([text] if text in frame else text.split(",") for text in self.drop)
        names = [name.strip() for part in parts for name in part]
        if strict:
            require_columns(frame, names, "--drop")
        return frame.drop(columns=names, errors="ignore")


def require_columns(frame: "pd.DataFrame", names: Iterable[str], option: str) -> None:
    for name in names:
        if name not in frame:
            known = ", ".join(map(repr, frame.columns[:40])) + ", ..." * (frame.shape[1] > 40)
            raise ValueError(f"{option} names {name!r}, but the table's columns are {known}.")


def table_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options to a command, which receives them as one `read: TableReader`."""

    @functools.wraps(command)
    def bundled(**arguments: Any) -> Any:
        given = {name: arguments.pop(name) for name in _OPTIONS}
        drop, missing = given.pop("drop"), given.pop("missing") or None
        return command(read=TableReader(drop, given | {"missing": missing}), **arguments)

    for name, settings in reversed(_OPTIONS.items()):
        click.option(f"--{name}", **settings)(bundled)
    return bundled

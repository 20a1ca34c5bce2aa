"""The options of every command that explains and then summarizes."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

COUNT = click.IntRange(min=1)
FILE = click.Path(dir_okay=False, path_type=Path)
Command = Callable[..., Any]

_OPTIONS: dict[str, dict[str, Any]] = {
    "budget": {"type": COUNT, "metavar": "N", "help": "The most model calls for one input."},
    "size": {"type": COUNT, "metavar": "N", "help": "The number of concepts in a summary."},
    "r2": {
        "type": click.FloatRange(0, 1, min_open=True),
        "default": 0.95,
        "show_default": True,
        "help": "Without --size, the faithfulness to reach.",
    },
    "gates": {
        "type": click.Choice(["and", "and-or"]),
        "show_default": True,
        "help": "and-or also allows concepts that any one of their variables switches on.",
    },
    "max-order": {"type": COUNT, "metavar": "N", "help": "The most variables in one concept."},
    "seed": {"type": click.IntRange(min=0), "metavar": "N", "default": 0, "help": "For sampling."},
    "keep": {
        "type": click.Choice(["summary", "all"]),
        "default": "summary",
        "help": "What --out stores: the summary (the default), or all concepts.",
    },
}


def result_options(*, gates: str, keep: bool = True) -> Callable[[Command], Command]:
    """Add the options to a command, with that default for --gates, and with or without --keep."""
    options = _OPTIONS | {"gates": _OPTIONS["gates"] | {"default": gates}}
    if not keep:
        del options["keep"]

    def add(command: Command) -> Command:
        for name, settings in reversed(options.items()):
            command = click.option(f"--{name}", **settings)(command)
        return command

    return add


def check_outputs(
    outputs: Iterable[Path | None], models: Iterable[str | None], inputs: Iterable[Any]
) -> None:
    """Fail before the work, and never write over a model or another input."""
    files = [file for model in models if model for file in (model, model.rpartition(":")[0])]
    sources = filter(None, (*files, *inputs))
    taken = {Path(source).resolve() for source in sources}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise click.UsageError(f"{path} is in use by this command. Name another file to write.")
        taken.add(path.resolve())


def check_forms(out: Path | None, html: Path | None) -> None:
    """Refuse a name that does not suit the file of one result, or a page."""
    if out and (out.is_dir() or out.suffix.lower() in (".csv", ".json", ".html")):
        raise click.UsageError(
            f"--out names the .npz file for one result, but is {out}. For other forms, use "
            "--json or --html."
        )
    if html and html.suffix.lower() not in (".html", ".htm", ""):
        raise click.UsageError(f"--html names a page, but is {html}. End it in .html.")

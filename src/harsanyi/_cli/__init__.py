"""The command line. It owns printing and exit codes, and uses public names only."""

import codecs
import io
import json
import sys
import warnings
from functools import partial
from importlib import import_module
from typing import Any

import click

from harsanyi import __version__
from harsanyi._cli.errors import message, notices_with_flags

_COMMANDS = ("demo", "review", "explain", "answer", "compare", "report", "reproduce")
_BAD_INPUT = (ValueError, TypeError, LookupError, OSError, ImportError, MemoryError)


def _escaped(error: Any) -> tuple[str, int]:
    """What the console cannot show, in escapes that also keep JSON valid."""
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


def _show_once(shown: set[str], warning: Warning, *_: Any, **__: Any) -> None:
    """A command may make several games, which all give the same warning."""
    if (text := message(warning)) not in shown:
        shown.add(text)
        click.echo(f"Warning: {text}", err=True)


class _Commands(click.Group):
    """Loads each command from the module of its name, and reports bad input in one message."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        codecs.register_error("harsanyi", _escaped)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="harsanyi")
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> Any:
        known = cmd_name in _COMMANDS
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name) if known else None

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings(), notices_with_flags():
            warnings.showwarning = partial(_show_once, set())
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise
            except _BAD_INPUT as error:
                if ctx.params["traceback"]:
                    raise
                raise click.ClickException(message(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="harsanyi")
@click.option("--traceback", is_flag=True, help="Show where an error arose.")
def main(traceback: bool) -> None:
    """Show which concepts a model uses: sets of inputs that act only together."""

"""The command line. It owns printing and exit codes, and explains through public names only."""

from contextlib import nullcontext
from importlib import import_module
from typing import Any

import click

from harsanyi import __version__
from harsanyi._cli import console

_COMMANDS = ("demo", "review", "distill", "explain", "answer", "compare", "report", "reproduce")


class _Commands(click.Group):
    """Loads each command from the module of its name, and reports any error in one message."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        console.escape_what_cannot_be_encoded()
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> Any:
        known = cmd_name in _COMMANDS
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name) if known else None

    def invoke(self, ctx: click.Context) -> Any:
        output = console.only_results() if "--json" in ctx.args else nullcontext()
        with console.plain_feedback(), output:
            try:
                return super().invoke(ctx)
            except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
                raise
            except Exception as error:
                if ctx.params["traceback"]:
                    raise
                raise console.failure(error) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="harsanyi")
@click.option("--traceback", is_flag=True, help="Show where an error arose.")
def main(traceback: bool) -> None:
    """Show which concepts a model uses: sets of inputs that act only together."""

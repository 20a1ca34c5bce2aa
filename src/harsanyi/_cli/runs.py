"""What the commands that make a run share: the cluster, and how the run is shown."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click

import harsanyi as hs
from harsanyi._cli import console
from harsanyi._cli.model_options import ModelRequest
from harsanyi._core.writing import page_name


def show_run(run: "hs.Run", request: ModelRequest) -> None:
    """Print the run and write its page. Rows that failed then fail the command."""
    assert request.out is not None
    console.show(run.to_json().rstrip() if request.as_json else run)
    page = hs.report(run, request.html or page_name(request.out / "report.html"))
    click.echo(f"Wrote {page}", err=True)
    if run.is_table:
        click.echo("The page holds the rows' values in the columns that the model uses.", err=True)
    if failed := len(run.failures):
        raise click.ClickException(
            f"{failed:,} of {failed + run.finished:,} rows failed. The page gives their causes, "
            "and the same command tries them again."
        )


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    with ExitStack() as stack:
        if address is not None:
            from joblib import parallel_config

            stack.enter_context(_client(address))
            stack.enter_context(parallel_config("dask", wait_for_workers_timeout=60))
        yield


def _client(address: str) -> Any:
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            '--scheduler needs Dask. In the harsanyi checkout, run: pip install ".[cluster]"'
        ) from error
    try:
        return Client(address)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, "
            "and give the address that it prints."
        ) from error

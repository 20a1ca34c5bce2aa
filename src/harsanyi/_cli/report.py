"""`harsanyi report`."""

from pathlib import Path

import click

import harsanyi as hs
from harsanyi._core.writing import page_name


@click.command()
@click.argument("result", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The page to write. By default RESULT with .html, or report.html in a run folder.",
)
@click.option(
    "--against",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Another model's run over the same inputs, to compare.",
)
def report(result: Path, out: Path | None, against: Path | None) -> None:
    """Write the page of a saved result or a run folder."""
    usual = result / "report.html" if result.is_dir() else result.with_suffix(".html")
    out = out or page_name(usual)
    if out.resolve() == result.resolve():
        raise ValueError(f"The page would overwrite {result}. Name another file with --out.")
    click.echo(hs.report(hs.load(result), out, other=against and hs.load(against)))

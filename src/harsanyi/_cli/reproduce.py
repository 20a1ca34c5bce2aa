"""`harsanyi reproduce`: the papers' experiments."""

import json
from pathlib import Path

import click

from harsanyi import papers
from harsanyi._cli import console

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command(short_help="Run an experiment from the two papers.")
@click.argument("name", required=False)
@click.option("--list", "listing", is_flag=True, help="Name the experiments.")
@click.option("--quick", is_flag=True, help="The same as --scale quick.")
@click.option(
    "--scale",
    type=click.Choice(["paper", "reduced", "quick", "tiny"]),
    help="paper (the default): the papers' settings, up to hours. reduced: shorter image, text "
    "and adversarial trainings. quick: about a minute. tiny: only shows that it runs.",
)
@click.option("--data", multiple=True, help="Use only this data set, such as census. Repeatable.")
@click.option("--out", type=_FOLDER, default="reproduction", show_default=True, help="For results.")
@click.option(
    "--cache",
    type=_FOLDER,
    help="For downloads, networks and measurements. [default: HARSANYI_CACHE, or the user's cache]",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")
def reproduce(
    name: str | None,
    listing: bool,
    quick: bool,
    scale: str | None,
    data: tuple[str, ...],
    out: Path,
    cache: Path | None,
    as_json: bool,
) -> None:
    """Run the experiment NAME, print its tables, and write its numbers and picture.

    Data is read from the folder in HARSANYI_DATA, or else downloaded. An interrupted run goes on
    where it stopped.
    """
    if listing:
        width = max(map(len, papers.EXPERIMENTS))
        lines = [f"{key:{width}}  {title}" for key, title in papers.EXPERIMENTS.items()]
        console.show(json.dumps(dict(papers.EXPERIMENTS)) if as_json else "\n".join(lines))
        return
    if name is None:
        raise click.UsageError("Name an experiment. --list shows them.")
    if quick and scale not in (None, "quick"):
        raise click.UsageError(f"--quick and --scale {scale} disagree. Give one of them.")
    scale = scale or ("quick" if quick else "paper")
    path = papers.reproduce(name, scale=scale, data=data, out=out, cache=cache)
    text = path.read_text(encoding="utf-8")
    console.show(text.rstrip() if as_json else papers.tables(path))
    click.echo(f"Wrote {path} and {', '.join(json.loads(text)['pictures'])}.", err=True)

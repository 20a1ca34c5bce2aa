"""`harsanyi distill`: a model as a scorecard, with its page, workbook and query."""

from pathlib import Path
from typing import Any

import click

import harsanyi as hs
from harsanyi._cli import console
from harsanyi._cli.model_options import (
    ModelAndTable,
    as_polars,
    model_class,
    model_name,
    read_model_and_table,
    some_model_options,
)
from harsanyi._cli.result_options import COUNT, FILE, check_forms, check_outputs
from harsanyi._cli.table_options import TableReader, listed, table_options
from harsanyi._core import export, writing
from harsanyi._core.checks import Option, OptionError

_READING = ("minus", "label", "classes", "model_missing", "category_columns", "group", "trust")


def _points(ctx: click.Context, param: click.Parameter, text: str | None) -> list[float] | None:
    if text is None:
        return None
    if text.count(",") != 2:
        raise click.BadParameter(f"it takes three numbers, as in 600,50,20, but is {text!r}.")
    return [click.FLOAT(part, param, ctx) for part in text.split(",")]


@click.command(short_help="Turn a model into a scorecard of a few tables.")
@click.argument("model")
@click.argument("data")
@click.option(
    "--size",
    type=click.IntRange(min=0),
    metavar="N",
    help="The number of interactions; by default, those that earn their place.",
)
@click.option(
    "--max-order", type=click.IntRange(1, 3), default=2, help="The most variables in one table."
)
@click.option("--max-cells", type=COUNT, default=2000, show_default=True, help="In all tables.")
@click.option(
    "--exclude",
    metavar="A,B,...",
    multiple=True,
    help="Columns that the model gets, and the scorecard may not read.",
)
@click.option("--categorical", metavar="A,B,...", help="Columns of numbers that are codes.")
@click.option("--weight", metavar="COLUMN", help="The column of the rows' weights.")
@click.option("--name", help="What the output is called; by default, the name of --label.")
@click.option(
    "--points",
    callback=_points,
    metavar="P,AT,MORE",
    help="P points at the odds or the prediction AT, and MORE to double it (without a link, to "
    "add 1).",
)
@click.option("--out", type=FILE, help="The scorecard; by default, MODEL-scorecard.npz.")
@click.option("--html", type=FILE, help="The page; by default, beside the scorecard.")
@click.option("--excel", type=FILE, help="Also write this .xlsx workbook.")
@click.option("--sql", type=FILE, help="Also write the query to this file.")
@click.option("--table", metavar="NAME", help="The query's table; by default, DATA's name.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the findings.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", default=0, help="For sampling.")
@some_model_options(
    *("label", "target", "classes", "model-missing", "category-columns", "output", "unit"),
    *("minus", "group", "polars", "trust"),
    label="The column of true labels, against which losses are measured.",
    target="The class to score; by default, the second of two, or every class of more.",
    unit="The scale of the tables; by default, the one on which the model adds up.",
    group="Join one-hot columns as one variable. Repeatable.",
)
@table_options
def distill(model: str, data: str, read: TableReader, **options: Any) -> None:
    """Fit a few small tables that mimic a model on real rows, and write them as a scorecard.

    \b
      harsanyi distill model.json data.csv --label income
      harsanyi distill model.json data.csv --exclude sex --excel card.xlsx --sql card.sql

    It prints how closely the scorecard follows the model on held-out rows, and writes the scorecard
    and its page. The scorecard is a MODEL for the other commands.

    MODEL and DATA are as for `harsanyi review`.
    """
    paths = [options[name] for name in ("out", "html", "excel", "sql")]
    check_outputs(paths, (model, options["minus"]), (data,))
    check_forms(options["out"], options["html"])
    if options["excel"] and options["excel"].suffix.lower() != ".xlsx":
        raise click.UsageError(f"--excel names a workbook, but is {paths[2]}. End it in .xlsx.")
    if options["table"] and not options["sql"]:
        raise click.UsageError("--table needs --sql.")

    reading = {name: options[name] for name in _READING}
    loaded = read_model_and_table(
        model, data, read, aside={"--weight": options["weight"]}, **reading
    )
    card = _card(loaded, options)
    if options["points"]:
        points, at, step = options["points"]
        step_name = "double" if card.scale.has_factors else "per_unit"
        card = card.with_points(points, at=at, **{step_name: step})

    title = model_name(model, options["minus"])
    out = options["out"] or writing.free_name(Path(f"{title}-scorecard.npz"))
    files = {
        "scorecard": out,
        "page": options["html"] or writing.page_name(out.with_suffix(".html")),
    }
    hs.save(card, out)
    hs.report(card, files["page"])
    if path := options["excel"]:
        card.to_excel(files.setdefault("workbook", path))
    if path := options["sql"]:
        query = card.to_sql(options["table"] or Path(data).stem)
        writing.write_text(files.setdefault("query", path), query + "\n")
    console.show(_as_json(card, files) if options["as_json"] else card)
    click.echo(f"Wrote {', '.join(map(str, files.values()))}.", err=True)


def _card(loaded: ModelAndTable, options: dict[str, Any]) -> Any:
    """Distill the model, without the labels if they are not its own."""
    from harsanyi.files import columns_called

    def columns(texts: list[str]) -> list[str]:
        names = [
            name for text in texts for name in ([text] if text in inputs else listed(text) or ())
        ]
        return [next(iter(columns_called(name, inputs)), name) for name in names]

    inputs = loaded.inputs
    arguments = {name: options[name] for name in ("size", "max_order", "max_cells", "seed")}
    arguments |= {
        "data": as_polars(inputs) if options["polars"] else inputs,
        "sample_weight": loaded.column("--weight"),
        "exclude": columns(options["exclude"]),
        "categorical": columns([options["categorical"]]) if options["categorical"] else None,
        "target": model_class(loaded.model, options["target"]),
        "name": options["name"] or loaded.label,
        "groups": loaded.groups,
        "output": options["output"],
        "unit": options["unit"],
    }
    try:
        return hs.distill(loaded.model, y=loaded.labels, **arguments)
    except OptionError as error:
        if Option("y") not in error.args:
            raise
        click.echo(f"The labels are not used. {console.message(error)}", err=True)
        return hs.distill(loaded.model, **arguments)


def _as_json(card: Any, files: dict[str, Path]) -> str:
    document = {
        "score": card.scale.subject.output,
        "r2": card.r2,
        "r2_interval": card.r2_interval,
        "terms": card.terms().to_dict("records"),
        "excluded": card.proxies().reset_index().to_dict("records"),
        "interaction_constraints": card.interaction_constraints(),
        "files": {kind: str(path) for kind, path in files.items()},
    }
    if card.evidence.model_loss:
        document["loss"] = card.evidence.loss_name
        document["losses"] = card.losses().reset_index(names="of").to_dict("records")
        document["missed"] = card.missed().to_dict("records")
    return export.as_json(document, None).rstrip()

"""`harsanyi review`: a whole model on a table."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import harsanyi as hs
from harsanyi._cli import console
from harsanyi._cli.model_options import (
    ModelRequest,
    as_polars,
    model_class,
    model_name,
    model_options,
)
from harsanyi._cli.result_options import COUNT, FILE, check_forms, check_outputs, result_options
from harsanyi._cli.runs import cluster, show_run
from harsanyi._cli.table_options import table_options
from harsanyi._core.checks import Option, OptionError


def _rows(context: click.Context, option: click.Parameter, text: str | None) -> int | str | None:
    return text if text in (None, "all") else COUNT(text, option, context)


@click.command(short_help="Review a whole model: is it additive, and what interacts?")
@click.argument("model")
@click.argument("data")
@click.option("--weight", metavar="COLUMN", help="The column of the rows' weights.")
@click.option("--name", help="What the output is called; by default, the name of --label.")
@click.option(
    "--rows",
    callback=_rows,
    metavar="N|all",
    help="Review N random rows; by default all, unless that takes over a few minutes.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the findings.")
@click.option("--html", type=FILE, help="The page; by default, OUT/report.html.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The run's folder; by default, the model's name with -review, in this folder.",
)
@model_options(
    target="the second of two, or every class of more",
    unit="the one on which a model's trees add up, or else log-odds or a regressor's prediction",
)
@result_options(gates="and-or", keep=False)
@table_options
def review(weight: str | None, name: str | None, rows: int | str | None, **shared: Any) -> None:
    """Say whether a model is additive, what interacts, and for which values.

    \b
      harsanyi review model.json data.csv --label income
      harsanyi review new.json data.csv --minus old.json
      harsanyi review model.json 2025.csv --background 2024.csv

    It prints the findings, and writes a run and one page. Both hold the values of the columns that
    the model uses. It can be stopped at any time: the same command resumes it.

    MODEL is file.py:name or module:name, or an XGBoost, LightGBM, CatBoost, skops, ONNX or
    safetensors file. DATA is a CSV, TSV, XLSX or Parquet file. A tree model is read exactly. For
    any other, the cost is stated before the work starts.
    """
    request = ModelRequest(**shared)
    title = model_name(request.model, request.minus)
    request = replace(request, out=request.out or Path(f"{title}-review"))
    models = request.model, request.minus
    check_outputs((request.out, request.html), models, (request.data, request.background))
    check_forms(None, request.html)
    show_run(_run(request, weight, name=name, rows=rows), request)


def _run(request: ModelRequest, weight: str | None, **options: Any) -> "hs.Run":
    from harsanyi.files import model_columns

    loaded = request.load(aside={"--weight": weight})
    data, background = loaded.inputs, loaded.background if request.background else None
    if not loaded.label and not model_columns(loaded.model):
        click.echo(
            f"The model stores no column names, so it gets all {data.shape[1]:,} columns, in the "
            "file's order. Set any aside with --label or --drop.",
            err=True,
        )
    if request.polars:
        data, background = as_polars(data), None if background is None else as_polars(background)
    options |= request.some("out", "output", "unit", "samples", "budget", "seed")
    options |= request.some("size", "r2", "gates", "max_order")
    options |= {
        "name": options["name"] or loaded.label,
        "sample_weight": loaded.column("--weight"),
        "background": background,
        "target": model_class(loaded.model, request.target),
        "groups": loaded.groups,
        "n_jobs": request.jobs,
    }
    with cluster(request.scheduler):
        try:
            return hs.review(loaded.model, data, y=loaded.labels, **options)
        except OptionError as error:
            if Option("y") not in error.args:
                raise
            click.echo(f"The labels are not used. {console.message(error)}", err=True)
            return hs.review(loaded.model, data, **options)

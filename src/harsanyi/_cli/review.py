"""`harsanyi review`: a whole model on a table."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import harsanyi as hs
from harsanyi._cli.explaining import plain_errors
from harsanyi._cli.model_options import ModelRequest, model_options
from harsanyi._cli.result_options import COUNT, FILE, check_forms, check_outputs, result_options
from harsanyi._cli.runs import cluster, show_run
from harsanyi._cli.table_options import table_options


@click.command(short_help="Review a whole model: is it additive, and what interacts?")
@click.argument("model")
@click.argument("data")
@click.option(
    "--rows", type=COUNT, metavar="N", help="Review N random rows; all still serve as background."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the findings.")
@click.option("--html", type=FILE, help="The page; by default, OUT/report.html.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The run's folder; by default, the model's name with -review, in this folder.",
)
@model_options(
    target="the second of two, or the most often predicted",
    unit="the one on which a model's trees add up, or else log-odds or a regressor's prediction",
)
@result_options(gates="and-or", keep=False)
@table_options
def review(rows: int | None, **arguments: Any) -> None:
    """Say whether a model is additive, what interacts, and for which values.

    \b
      harsanyi review model.json data.csv
      harsanyi review model.onnx data.csv --label income --rows 300

    It prints the findings, and writes a run and one page. It can be stopped at any time: the same
    command resumes it.

    MODEL is file.py:name or module:name, or an XGBoost, LightGBM, CatBoost, skops, ONNX or
    safetensors file. DATA is a CSV, TSV, XLSX or Parquet file. A tree model is read exactly. For
    any other, the cost is stated before the work starts.
    """
    request = ModelRequest(**arguments)
    request = replace(request, out=request.out or Path(f"{_name(request.model)}-review"))
    check_outputs((request.out, request.html), request.model, (request.data, request.background))
    check_forms(None, request.html)
    with plain_errors():
        show_run(_run(request, rows), request)


def _name(model: str) -> str:
    """That of a model's file, or of the object in file.py:name."""
    is_file = Path(model).expanduser().is_file()
    return Path(model).stem if is_file else model.rpartition(":")[2]


def _run(request: ModelRequest, rows: int | None) -> "hs.Run":
    from harsanyi._cli import row_games
    from harsanyi.files import model_columns

    table = row_games.model_and_table(request)
    data, background = table.inputs, table.background
    if not table.label and not model_columns(table.model):
        click.echo(
            f"The model stores no column names, so it gets all {data.shape[1]:,} columns, in the "
            "file's order. Set any aside with --label or --drop.",
            err=True,
        )
    if rows is not None and rows < len(data):
        data = data.sample(rows, random_state=request.seed).sort_index()
    if request.polars:
        data, background = row_games.as_polars(data), row_games.as_polars(background)
    with cluster(request.scheduler):
        return hs.review(
            table.model,
            data,
            background=background,
            target=row_games.model_class(table.model, request.target),
            groups=table.groups,
            n_jobs=request.jobs,
            **request.some("out", "output", "unit", "samples", "budget", "seed"),
            **request.some("size", "r2", "gates", "max_order"),
        )

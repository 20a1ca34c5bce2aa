"""`harsanyi explain`: one row, one text, one image, or every row of a table."""

from pathlib import Path
from typing import Any

import click

from harsanyi._cli.explaining import Request, explain_all, explain_one, plain_errors
from harsanyi._cli.model_options import model_options
from harsanyi._cli.result_options import COUNT, FILE, check_forms, check_outputs, result_options
from harsanyi._cli.table_options import table_options


@click.command(short_help="Explain a row, a text, an image or a whole table.")
@click.argument("model")
@click.argument("data", required=False)
@click.option("--row", type=click.IntRange(min=0), metavar="N", help="This row of DATA, from 0.")
@click.option("--all", "every", is_flag=True, help="Every row of DATA, into the folder --out.")
@click.option("--text", help="This text, in place of DATA.")
@click.option("--image", type=FILE, help="This image, in place of DATA.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of a table.")
@click.option("--html", type=FILE, help="Write a page. With --all it is OUT/report.html.")
@click.option(
    "--out", type=click.Path(path_type=Path), help="Save the result: an .npz, or a run's folder."
)
@model_options(target="the predicted", unit="log-odds or a regressor's prediction")
@click.option("--true-class", is_flag=True, help="Explain the class that --label gives each row.")
@click.option(
    "--masking",
    type=click.Choice(["baseline", "marginal"]),
    help="Mask with one baseline row (the default), or average over the background's rows.",
)
@click.option(
    "--baseline",
    metavar="VALUE",
    multiple=True,
    help="What is put in for what is masked. For a table: mean, median, a number, or COLUMN=VALUE, "
    "which is repeatable. For a text: a word, or '' to delete. For an image: blur or a colour.",
)
@click.option(
    "--categorical", metavar="COLUMN", multiple=True, help="Its numbers are codes. Repeatable."
)
@click.option("--pair", metavar="TEXT", help="A second text, for a model that reads two.")
@click.option(
    "--variables",
    metavar="PHRASE",
    multiple=True,
    help="'words' (the default), 'sentences', or a phrase of the text. Repeatable.",
)
@click.option(
    "--fixed", metavar="PHRASE", multiple=True, help="Never mask this phrase. Repeatable."
)
@click.option("--grid", type=COUNT, metavar="N", help="Patches along each side of an image.")
@click.option(
    "--draws",
    type=click.IntRange(min=2),
    metavar="N",
    help="For a saved BNN: error bars from N draws.",
)
@result_options(gates="and")
@table_options
def explain(**arguments: Any) -> None:
    """Show the concepts behind a model's output.

    \b
      harsanyi explain model.onnx data.csv --label income --row 0
      harsanyi explain model.py:predict data.csv --all --out run
      harsanyi explain distilbert/distilgpt2 --text "The capital of France is"
      harsanyi explain microsoft/resnet-50 --image cat.jpg --html cat.html

    MODEL is file.py:name or module:name; an ONNX, skops, LightGBM, XGBoost, CatBoost or safetensors
    file; or, for a text or an image, a Hugging Face name or folder. DATA is a CSV, TSV, XLSX or
    Parquet file. A run with --all can be stopped at any time: the same command resumes it.
    """
    request = Request(**arguments)
    _check_choice(request)
    _check_options(request)
    inputs = (request.data, request.background, request.image)
    check_outputs((request.out, request.html), request.model, inputs)
    check_forms(None if request.every else request.out, request.html)
    with plain_errors():
        (explain_all if request.every else explain_one)(request)


def _check_choice(request: Request) -> None:
    given = (request.row is not None, request.every, request.text is not None, bool(request.image))
    if sum(given) != 1:
        raise click.UsageError("Say what to explain with one of --row, --all, --text or --image.")
    if any(given[:2]) != bool(request.data):
        raise click.UsageError("--row and --all need the table DATA; --text and --image take none.")
    if request.every and not request.out:
        raise click.UsageError("--all needs a folder for its results: --out DIR.")


def _check_options(request: Request) -> None:
    needs = {
        ("label", "background", "categorical", "group", "draws", "classes"): (
            request.data,
            "the table DATA",
        ),
        ("unit", "masking", "polars"): (request.data, "the table DATA"),
        ("samples",): (request.masking == "marginal", "--masking marginal"),
        ("jobs", "scheduler"): (request.every, "--all"),
        ("grid",): (request.image, "--image"),
        ("pair", "variables", "fixed"): (request.text is not None, "--text"),
        ("true_class",): (request.label, "--label"),
    }
    for names, (met, what) in needs.items():
        for name in names:
            if getattr(request, name) and not met:
                raise click.UsageError(f"--{name.replace('_', '-')} needs {what}.")
    if len(request.baseline) > 1 and not request.data:
        raise click.UsageError("A text or an image takes one --baseline.")
    if request.true_class and request.target is not None:
        raise click.UsageError("Give --target or --true-class, not both.")

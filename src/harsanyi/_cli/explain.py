"""`harsanyi explain`: one row, one text, one image, or every row of a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import harsanyi as hs
from harsanyi._cli import console
from harsanyi._cli.model_options import (
    ModelRequest,
    as_polars,
    cell_text,
    media_model,
    model_class,
    model_options,
)
from harsanyi._cli.result_options import COUNT, FILE, check_forms, check_outputs, result_options
from harsanyi._cli.runs import cluster, show_run
from harsanyi._cli.table_options import column_named, columns_named, table_options

if TYPE_CHECKING:
    import pandas as pd

_TRIES = 20  # rows that must all fail before a whole run is given up


@dataclass(frozen=True)
class ExplainRequest(ModelRequest):
    """The command's arguments and options."""

    row: int | None
    every: bool
    text: str | None
    image: Path | None
    true_class: bool
    masking: str | None
    baseline: tuple[str, ...]
    categorical: tuple[str, ...]
    pair: str | None
    variables: tuple[str, ...]
    fixed: tuple[str, ...]
    grid: int | None
    draws: int | None
    keep: str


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
@model_options(target="the predicted", unit="as in review")
@click.option("--true-class", is_flag=True, help="Explain the class that --label gives each row.")
@click.option(
    "--masking",
    type=click.Choice(["baseline", "marginal"]),
    help="Average over the background's rows (the default), or mask with one --baseline row.",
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
    request = ExplainRequest(**arguments)
    _check_choice(request)
    _check_options(request)
    inputs = (request.data, request.background, request.image)
    check_outputs((request.out, request.html), (request.model, request.minus), inputs)
    check_forms(None if request.every else request.out, request.html)
    (_explain_all if request.every else _explain_one)(request)


def _check_choice(request: ExplainRequest) -> None:
    given = (request.row is not None, request.every, request.text is not None, bool(request.image))
    if sum(given) != 1:
        raise click.UsageError("Say what to explain with one of --row, --all, --text or --image.")
    if any(given[:2]) != bool(request.data):
        raise click.UsageError("--row and --all need the table DATA; --text and --image take none.")
    if request.every and not request.out:
        raise click.UsageError("--all needs a folder for its results: --out DIR.")


def _check_options(request: ExplainRequest) -> None:
    needs = {
        ("label", "background", "categorical", "group", "draws", "classes"): (
            request.data,
            "the table DATA",
        ),
        ("unit", "masking", "polars", "samples"): (request.data, "the table DATA"),
        ("model_missing", "category_columns"): (request.data, "the table DATA"),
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


def _explain_one(request: ExplainRequest) -> None:
    if request.data:
        games, frame = _table_games(request)
        game, shown = games(frame.iloc[request.row]), "the row's values that the model reads"
    else:
        game, shown = _media_game(request), "the image" if request.image else "the text"
    # The seed of the same row in a run.
    whole = hs.explain(game, budget=request.budget, seed=request.seed + (request.row or 0))
    summary = hs.summarize(whole, **request.some("size", "r2", "gates", "max_order"))
    console.show(summary.to_json().rstrip() if request.as_json else summary)
    if request.out:
        hs.save(whole if request.keep == "all" else summary, request.out)
        click.echo(f"Wrote {request.out}", err=True)
    if request.html:
        click.echo(f"Wrote {hs.report(summary, request.html)}\nIt shows {shown}.", err=True)


def _explain_all(request: ExplainRequest) -> None:
    games, frame = _table_games(request)
    options = request.some("out", "budget", "seed", "size", "r2", "keep", "gates", "max_order")
    with cluster(request.scheduler):
        run = hs.explain_many(games, frame, n_jobs=request.jobs, **options)
    show_run(run, request)


def _media_game(request: ExplainRequest) -> "hs.Game":
    model = media_model(request.model, request.minus, trust=request.trust)
    is_named = isinstance(model.models[0] if request.minus else model, str)
    target = request.target if is_named else model_class(model, request.target)
    baseline = request.baseline[0] if request.baseline else None
    options: dict[str, Any] = {"target": target, "output": request.output, "baseline": baseline}
    if request.text is None:
        game: hs.Game = hs.image(model, request.image, grid=request.grid, **options)
        return game
    text = request.text if request.pair is None else (request.text, request.pair)
    variables: Any = request.variables or ("words",)
    if variables in (("words",), ("sentences",)):
        variables = variables[0]
    return hs.text(model, text, variables=variables, fixed=request.fixed or None, **options)


@dataclass(frozen=True)
class _RowGames:
    """Makes the game of each row of a table from a first one, which has read the background."""

    model: Any
    columns: list[str]
    target: str | tuple[str, str] | None
    target_column: str | None
    first: Any = None

    def __call__(self, row: "pd.Series") -> "hs.Game":
        game: hs.Game = self.first.with_row(self._cells(row), target=self._target(row))
        return game

    def started(self, frame: "pd.DataFrame", **options: Any) -> "_RowGames":
        """Make the first game. If no early row gives one, the fault is no row's, and is raised."""
        errors = []
        for position in range(min(len(frame), _TRIES)):
            row = frame.iloc[position]
            try:
                game = hs.tabular(self.model, self._cells(row), target=self._target(row), **options)
            except Exception as error:
                errors.append(error)
            else:
                return replace(self, first=game)
        raise errors[0]

    def _cells(self, row: "pd.Series") -> dict[str, Any]:
        return {name: row[name] for name in self.columns}

    def _target(self, row: "pd.Series") -> Any:
        wanted = self.target if self.target_column is None else row[self.target_column]
        return model_class(self.model, wanted)


def _table_games(request: ExplainRequest) -> tuple[_RowGames, "pd.DataFrame"]:
    table = request.load(true_class=request.true_class)
    model, frame, background = table.model, table.frame, table.background
    if request.row is not None and request.row >= len(frame):
        raise ValueError(f"There is no row {request.row}: they run from 0 to {len(frame) - 1:,}.")
    if request.draws:
        if not hasattr(model, "per_draw"):
            raise ValueError(f"--draws needs a Bayesian network, and {request.model} is none.")
        model = model.per_draw(request.draws, request.seed)
    target_column = table.label if request.true_class else None
    games = _RowGames(model, list(background.columns), request.target, target_column).started(
        frame if request.row is None else frame.iloc[[request.row]],
        background=as_polars(background) if request.polars else background,
        groups=table.groups,
        categorical=columns_named(table.inputs, request.categorical, "--categorical"),
        baseline=_baseline(request.baseline, background),
        **request.some("masking", "output", "unit", "samples", "seed"),
    )
    return games, frame


def _baseline(texts: Sequence[str], frame: "pd.DataFrame") -> Any:
    """`baseline=` from a statistic or a number for all columns, or COLUMN=VALUE for some."""
    general = [text for text in texts if "=" not in text]
    values = dict(_override(text, frame) for text in texts if "=" in text)
    if len(general) > 1 or (general and values):
        raise ValueError(
            "--baseline takes one of mean, median or a number, or else COLUMN=VALUE for each "
            "column to change. A VALUE may be median too."
        )
    if not general:
        return values or None
    return _number(general[0], "mean, median, a number or COLUMN=VALUE")


def _override(text: str, frame: "pd.DataFrame") -> tuple[str, Any]:
    """A name may hold "=", and so may a value, as in income=<=50K. No value means missing."""
    named = [name for name in frame if text.startswith(f"{name}=")]
    typed = max(named, key=len, default=text.partition("=")[0])
    name, value = column_named(frame, typed.strip(), "--baseline"), text[len(typed) + 1 :].strip()
    if not value:
        return name, None
    if frame[name].dtype.kind in "iuf":
        return name, _number(value, f"mean, median or a number for {name!r}")
    cells = {cell_text(cell).strip(): cell for cell in frame[name].dropna().unique()}
    return name, cells.get(value, value)


def _number(text: str, expected: str) -> float | str:
    if text in ("mean", "median"):
        return text
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"--baseline takes {expected}, not {text!r}.") from None

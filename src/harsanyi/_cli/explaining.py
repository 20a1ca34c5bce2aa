"""What `harsanyi explain` does once its options are checked."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import harsanyi as hs
from harsanyi._cli.errors import message
from harsanyi._cli.table_options import TableReader, column_named, columns_named, spelled_as

if TYPE_CHECKING:
    import pandas as pd

    from harsanyi._cli.row_games import RowGames

# The library's messages name Python arguments; these have an option that does the same.
_ARGUMENT = re.compile(
    r'\b(output|budget|size|target|n_jobs|groups|grid|categorical)=(?:"(\w+)"|(\d+)|\B)'
)
_OPTION = {"n_jobs": "jobs", "groups": "group"}


@dataclass(frozen=True)
class Request:
    """The command's arguments and options."""

    model: str
    data: str | None
    row: int | None
    every: bool
    text: str | None
    image: Path | None
    label: str | None
    target: str | tuple[str, str] | None
    true_class: bool
    classes: str | None
    output: str | None
    unit: str | None
    background: str | None
    masking: str | None
    samples: int | None
    baseline: tuple[str, ...]
    polars: bool
    categorical: tuple[str, ...]
    group: tuple[str, ...]
    pair: str | None
    variables: tuple[str, ...]
    fixed: tuple[str, ...]
    grid: int | None
    draws: int | None
    budget: int | None
    size: int | None
    r2: float
    gates: str
    max_order: int | None
    seed: int
    keep: str
    out: Path | None
    html: Path | None
    as_json: bool
    jobs: int | None
    scheduler: str | None
    trust: bool
    read: TableReader


def explain_one(request: Request) -> None:
    game = _row_game(request) if request.data else _media_game(request)
    # The seed of the same row in a run.
    whole = hs.explain(game, budget=request.budget, seed=request.seed + (request.row or 0))
    summary = hs.summarize(
        whole, size=request.size, r2=request.r2, gates=request.gates, max_order=request.max_order
    )
    click.echo(summary.to_json().rstrip() if request.as_json else summary)
    if request.out:
        hs.save(whole if request.keep == "all" else summary, request.out)
        click.echo(f"Wrote {request.out}", err=True)
    if request.html:
        click.echo(f"Wrote {hs.report(summary, request.html)}", err=True)


def explain_all(request: Request) -> None:
    assert request.out is not None
    games, frame = _table_games(request)
    with _cluster(request.scheduler):
        names = ("budget", "seed", "size", "r2", "keep", "gates", "max_order")
        options = {name: getattr(request, name) for name in names}
        run = hs.explain_many(games, frame, out=request.out, n_jobs=request.jobs, **options)
    click.echo(run.to_json().rstrip() if request.as_json else run)
    click.echo(f"Wrote {hs.report(run, request.html or request.out / 'report.html')}", err=True)
    if run.finished < len(run):
        raise click.ClickException(
            f"{len(run) - run.finished:,} of {len(run):,} rows failed. The page gives their "
            "causes, and the same command tries them again."
        )


@contextmanager
def plain_errors() -> Iterator[None]:
    """Give any error of the user's model as a message, and name options instead of arguments."""
    try:
        yield
    except (click.ClickException, BrokenPipeError):
        raise
    except Exception as error:
        plain = isinstance(error, ValueError | TypeError | OSError | ImportError | MemoryError)
        hint = "`harsanyi --traceback COMMAND ...` shows where it arose."
        text = message(error) if plain else f"{type(error).__name__}: {error}\n{hint}"
        hints = [note for note in getattr(error, "__notes__", ()) if _ARGUMENT.search(note)]
        text = "\n".join([text, *hints])
        raise ValueError(_ARGUMENT.sub(_as_option, text)) from error


def _as_option(match: re.Match[str]) -> str:
    return f"--{_OPTION.get(match[1], match[1])} {match[2] or match[3] or ''}".strip()


def _row_game(request: Request) -> "hs.Game":
    games, frame = _table_games(request)
    return games(frame.iloc[request.row])


def _table_games(request: Request) -> tuple["RowGames", "pd.DataFrame"]:
    from harsanyi._cli import row_games
    from harsanyi.files import load_model, model_columns

    assert request.data is not None
    classes = request.classes and [name.strip() for name in request.classes.split(",")]
    model = load_model(request.model, trust=request.trust, classes=classes or None)
    frame = request.read(request.data)
    if request.row is not None and request.row >= len(frame):
        raise ValueError(f"There is no row {request.row}: they run from 0 to {len(frame) - 1:,}.")
    if request.draws:
        if not hasattr(model, "per_draw"):
            raise ValueError(f"--draws needs a Bayesian network, and {request.model} is none.")
        model = model.per_draw(request.draws, request.seed)
    frame = row_games.for_model(model, frame)
    label = column_named(frame, request.label, "--label") if request.label else None
    if label:
        row_games.check_class_names(model, frame[label], needed=request.true_class)
    background = inputs = frame.drop(columns=label or [])
    if request.background:
        background = spelled_as(request.read(request.background, strict=False), inputs)
        background = row_games.for_model(model, background)
        read = model_columns(model) or inputs
        if lacking := [name for name in inputs if name in read and name not in background]:
            raise ValueError(
                f"{request.background} lacks the column {lacking[0]!r}. Add it, or --drop it."
            )
        background = background[[name for name in inputs if name in background]]
    elif len(frame) == 1:
        raise ValueError(
            f"{request.data} has one row, which would be its own baseline. Give the training "
            "data, or the row that masked columns should take, with --background FILE."
        )
    options = {
        "groups": row_games.parse_groups(request.group, inputs) or None,
        "categorical": columns_named(inputs, request.categorical, "--categorical"),
        "baseline": row_games.parse_baseline(request.baseline, background),
        **{name: getattr(request, name) for name in ("output", "unit", "samples", "seed")},
        "masking": request.masking or "baseline",
    }
    if request.polars:
        background = row_games.as_polars(background)
    tried = frame if request.row is None else frame.iloc[[request.row]]
    target_column = label if request.true_class else None
    games = row_games.games_of(model, tried, background, request.target, target_column, options)
    return games, frame


def media_model(source: str, *, trust: bool) -> Any:
    """The model in a file or a module. A Hugging Face name or folder stays as it is."""
    from harsanyi.files import load_model

    if Path(source).is_file() or (":" in source and not Path(source).is_dir()):
        return load_model(source, trust=trust)
    return source


def _media_game(request: Request) -> "hs.Game":
    model = media_model(request.model, trust=request.trust)
    target: Any = request.target
    if not isinstance(model, str) and target is not None:
        from harsanyi._cli.row_games import model_class

        target = model_class(model, target)
    baseline = request.baseline[0] if request.baseline else None
    options = {"target": target, "output": request.output, "baseline": baseline}
    if request.text is None:
        return hs.image(model, request.image, grid=request.grid, **options)
    text = request.text if request.pair is None else (request.text, request.pair)
    variables: Any = request.variables or ("words",)
    if variables in (("words",), ("sentences",)):
        variables = variables[0]
    return hs.text(model, text, variables=variables, fixed=request.fixed or None, **options)


@contextmanager
def _cluster(address: str | None) -> Iterator[None]:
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

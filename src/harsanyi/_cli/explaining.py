"""What `harsanyi explain` does once its options are checked."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import harsanyi as hs
from harsanyi._cli import console
from harsanyi._cli.errors import message
from harsanyi._cli.model_options import ModelRequest
from harsanyi._cli.runs import cluster, show_run
from harsanyi._cli.table_options import columns_named

if TYPE_CHECKING:
    import pandas as pd

    from harsanyi._cli.row_games import RowGames


@dataclass(frozen=True)
class Request(ModelRequest):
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


def explain_one(request: Request) -> None:
    game = _row_game(request) if request.data else _media_game(request)
    # The seed of the same row in a run.
    whole = hs.explain(game, budget=request.budget, seed=request.seed + (request.row or 0))
    summary = hs.summarize(
        whole, size=request.size, r2=request.r2, gates=request.gates, max_order=request.max_order
    )
    console.show(summary.to_json().rstrip() if request.as_json else summary)
    if request.out:
        hs.save(whole if request.keep == "all" else summary, request.out)
        click.echo(f"Wrote {request.out}", err=True)
    if request.html:
        click.echo(f"Wrote {hs.report(summary, request.html)}", err=True)


def explain_all(request: Request) -> None:
    assert request.out is not None
    games, frame = _table_games(request)
    options = request.some("budget", "seed", "size", "r2", "keep", "gates", "max_order")
    with cluster(request.scheduler):
        run = hs.explain_many(games, frame, out=request.out, n_jobs=request.jobs, **options)
    show_run(run, request)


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
        raise ValueError(text) from error


def _row_game(request: Request) -> "hs.Game":
    games, frame = _table_games(request)
    return games(frame.iloc[request.row])


def _table_games(request: Request) -> tuple["RowGames", "pd.DataFrame"]:
    from harsanyi._cli import row_games

    table = row_games.model_and_table(request, true_class=request.true_class)
    model, frame, background = table.model, table.frame, table.background
    if request.row is not None and request.row >= len(frame):
        raise ValueError(f"There is no row {request.row}: they run from 0 to {len(frame) - 1:,}.")
    if request.draws:
        if not hasattr(model, "per_draw"):
            raise ValueError(f"--draws needs a Bayesian network, and {request.model} is none.")
        model = model.per_draw(request.draws, request.seed)
    options = {
        "groups": table.groups,
        "categorical": columns_named(table.inputs, request.categorical, "--categorical"),
        "baseline": row_games.parse_baseline(request.baseline, background),
        "masking": request.masking or "baseline",
        **request.some("output", "unit", "samples", "seed"),
    }
    if request.polars:
        background = row_games.as_polars(background)
    tried = frame if request.row is None else frame.iloc[[request.row]]
    target_column = table.label if request.true_class else None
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

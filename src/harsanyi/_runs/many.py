"""`explain_many`: every input of a data set, into a folder that can be resumed."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from harsanyi._core.game import Game
from harsanyi._runs.data import Data
from harsanyi._runs.dispatch import check_jobs
from harsanyi._runs.execute import execute
from harsanyi._runs.jobs import FunctionJob
from harsanyi._runs.run import Run
from harsanyi._runs.shards import Settings


def explain_many(
    make_game: Callable[[Any], Game],
    inputs: Any,
    *,
    out: str | PathLike[str],
    budget: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    size: int | None = None,
    r2: float = 0.95,
    keep: str = "summary",
    gates: str = "and",
    max_order: int | None = None,
) -> Run:
    """Explain and summarise every input, and keep the results in a folder.

    Finished rows are written every few seconds. The same call again does only the rows that are
    missing or failed, and refuses other inputs, settings or another model. A row that fails is
    recorded with its cause, and the others go on.

    Args:
        make_game: makes the game of one input, as in
            `lambda row: tabular(model, row, background=X)`.
        inputs: a DataFrame, whose rows come as Series (from polars, as frames of one row), an
            array, or a list of texts, images or anything else.
        out: the run's folder.
        budget: the most masks for each input, as in `explain`.
        seed: row i is explained with `seed + i`, whichever worker takes it.
        n_jobs: the number of processes, each with one thread; by default one a core. 1 works in
            this process. `joblib.parallel_config(backend="dask")` uses a cluster instead.
        size: the number of concepts in each summary, as in `summarize`.
        r2: without `size`, the R² that each summary should reach.
        keep: "summary" stores each row's summary with its strength by order, its Shapley values
            and up to 256 of its dividends, the low orders first. "all" also stores the whole
            result of `explain`, which is 2^n numbers a row.
        gates: "and-or" also allows OR concepts in the summaries.
        max_order: the most variables in one concept of a summary.
    """
    if not callable(make_game) or isinstance(make_game, Game):
        raise TypeError(
            f"make_game must be a function from one input to its game, but is a "
            f"{type(make_game).__name__}. Try lambda row: tabular(model, row, background=X)."
        )
    settings = Settings(budget, seed, size, r2, keep, gates, max_order).checked()
    check_jobs(n_jobs)
    data, folder = Data(inputs), Path(out).expanduser().resolve()
    return Run(execute(FunctionJob(make_game), data, settings, folder, n_jobs))

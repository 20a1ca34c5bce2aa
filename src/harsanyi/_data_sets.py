"""`review` and `explain_many`: a run is planned, and carried out in memory or into a folder."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from os import PathLike
from typing import Any

import pandas as pd

from harsanyi._core import checks
from harsanyi._core.concepts import check_concepts
from harsanyi._core.game import Game
from harsanyi._io.runs import run_into
from harsanyi._masking.tables.table import prepare_table
from harsanyi._runs.data import Data, as_table
from harsanyi._runs.review import plan_review
from harsanyi._runs.run import Run
from harsanyi._runs.solver import GameSolver
from harsanyi._runs.store import Manifest, Settings
from harsanyi._runs.workers import Work, check_jobs


def review(
    model: Any,
    data: Any,
    *,
    y: Any = None,
    sample_weight: Any = None,
    background: Any = None,
    background_weight: Any = None,
    name: str | None = None,
    target: Any = None,
    groups: Mapping[str, Iterable[Hashable]] | None = None,
    unit: str | None = None,
    rows: int | str | None = None,
    out: str | PathLike[str] | None = None,
    n_jobs: int | None = None,
    samples: int | None = None,
    budget: int | None = None,
    seed: int = 0,
    output: str | None = None,
    part: int | str | None = None,
    names: Iterable[str] | None = None,
    size: int | None = None,
    r2: float = 0.95,
    gates: str = "and-or",
    max_order: int | None = None,
) -> Run:
    """Explain every row of a table against real rows: is the model additive, and what interacts?

    Masking is marginal, and one-hot columns are grouped. A tree model is read exactly. Any other
    is measured, at a cost that is stated before the work starts. A row that fails is recorded with
    its cause, and the others go on.

    Args:
        model: any model that `tabular` takes.
        data: the rows, without their labels: a pandas or polars DataFrame, an array or a matrix.
        y: each row's label, for the loss that each interaction saves and for `Run.mistakes`.
        sample_weight: each row's weight in every statistic, and in the background if that is
            `data`. A whole number counts as so many rows.
        background: the rows that masked columns take their values from; by default `data`.
        background_weight: the weight of each of those.
        name: what the output is called, such as "rentals". By default it is the name of `y`.
        target: one class or output. By default it is the second of two classes, every class of
            more, or a regressor's first output.
        groups: as in `tabular`.
        unit: as in `tabular`.
        rows: the number of random rows to explain, or "all". By default it is all, unless they
            would take more than a few minutes.
        out: a folder for the run, which the same call resumes. Without it nothing is written.
        n_jobs: as in `explain_many`. By default, quick work stays in this process. For a tree
            model it counts threads.
        samples: the most background rows; by default 100, or all for trees where that is cheap.
        budget: the most masks for one row's Shapley values. More make them more precise, and
            2**n makes every figure exact.
        seed: chooses the background rows, any sample of rows, and the orders of the variables.
        output: as in `tabular`.
        part: as in `tabular`.
        names: column names, for data that has none.
        size: the number of concepts in a row's summary, as in `summarize`.
        r2: without `size`, the R² that a row's summary should reach.
        gates: "and" keeps OR concepts out of the summaries.
        max_order: the most variables in one concept of a summary.
    """
    name = _output_name(name, y)
    settings = Settings(budget, seed, size, r2, "nothing", gates, max_order, name).checked()
    check_jobs(n_jobs)
    has_background = background is not None and background is not data
    data = as_table(data)
    inputs = Data(data, "data", weights=sample_weight, y=y)
    if not has_background and background_weight is None:
        background_weight = inputs.weights
    table = prepare_table(
        model,
        inputs.table([0]),
        background=background if has_background else data,
        background_weight=background_weight,
        groups=groups,
        unit=unit,
        output=output,
        part=part,
        names=names,
        samples=samples,
        seed=seed,
    )
    is_other = has_background or background_weight is not inputs.weights
    work = plan_review(
        table, inputs, settings, target=target, rows=rows, n_jobs=n_jobs, has_background=is_other
    )
    return _carried_out(work, out)


def explain_many(
    make_game: Callable[[Any], Game],
    inputs: Any,
    *,
    out: str | PathLike[str] | None = None,
    y: Any = None,
    sample_weight: Any = None,
    name: str | None = None,
    budget: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    size: int | None = None,
    r2: float = 0.95,
    keep: str = "summary",
    gates: str = "and",
    max_order: int | None = None,
) -> Run:
    """Explain and summarise every input, and show which concepts recur.

    A row that fails is recorded with its cause, and the others go on.

    Args:
        make_game: makes the game of one input, as in `lambda text: harsanyi.text(model, text)`.
        inputs: a DataFrame, whose rows come as Series (from polars, as frames of one row), an
            array, or a list of texts, images or anything else.
        out: a folder, into which finished rows are written every few seconds. The same call again
            does only the rows that are missing or failed, and refuses other inputs, settings or
            another model. Without it nothing is written.
        y: each input's label, for `Run.mistakes`.
        sample_weight: each input's weight in the views.
        name: what the output is called. By default it is the name of `y`.
        budget: the most masks for each input, as in `explain`.
        seed: row i is explained with `seed + i`, whichever worker takes it.
        n_jobs: the number of processes, each with one thread; by default one a core. 1 works in
            this process. `joblib.parallel_config(backend="dask")` uses a cluster instead.
        size: the number of concepts in each summary, as in `summarize`.
        r2: without `size`, the R² that each summary should reach.
        keep: "summary" keeps each row's summary with its strength by order, its Shapley values
            and up to 256 of its dividends, the low orders first. "all" also keeps the whole
            result of `explain`, which is 2^n numbers a row.
        gates: "and-or" also allows OR concepts in the summaries.
        max_order: the most variables in one concept of a summary.
    """
    if not callable(make_game) or isinstance(make_game, Game):
        raise TypeError(
            f"make_game must be a function from one input to its game, but is a "
            f"{type(make_game).__name__}. Try lambda row: tabular(model, row, background=X)."
        )
    keep, name = checks.one_of("keep", keep, ("summary", "all")), _output_name(name, y)
    settings = Settings(budget, seed, size, r2, keep, gates, max_order, name).checked()
    check_jobs(n_jobs)
    data = Data(inputs, weights=sample_weight, y=y)
    work = Work(GameSolver(make_game, settings), data, Manifest.of(data, settings), n_jobs)
    return _carried_out(work, out)


def shapley_values(concepts: Any, *, target: Any = None) -> Any:
    """Give each variable its equal share of every concept that it is in: the sum of I(S) / |S|.

    They are exact for an exact result, and a summary gives those of the result that it came from.

    Args:
        concepts: `Concepts`, which give a Series, or a `Run`, which gives a DataFrame of its
            finished rows by variables, under the data's index.
        target: one of a run's classes; by default that which the model predicts most often.
    """
    if isinstance(concepts, Run):
        return concepts.shapley_values(target=target)
    result = check_concepts(concepts, "Pass the result of explain, summarize or review.")
    if target is not None and target != result.target:
        raise ValueError(f"target is {target!r}, but these concepts explain {result.target!r}.")
    return pd.Series(result.shapley_values(), list(result.names), name="shapley_value")


def _carried_out(work: Work, out: str | PathLike[str] | None) -> Run:
    return Run(work.in_memory()) if out is None else run_into(out, work)


def _output_name(name: str | None, y: Any) -> str:
    own = getattr(y, "name", None)
    return name if name is not None else own if isinstance(own, str) else ""

"""`review`: a whole model on a table, with the choices that suit that question."""

import shutil
import tempfile
import weakref
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from harsanyi._masking.tabular.request import Request, is_records
from harsanyi._models.adapt import adapt
from harsanyi._runs import dispatch
from harsanyi._runs.data import Data
from harsanyi._runs.execute import execute
from harsanyi._runs.planning import plan_of
from harsanyi._runs.run import Run
from harsanyi._runs.shards import Settings


def review(
    model: Any,
    data: Any,
    *,
    background: Any = None,
    target: Any = None,
    groups: Mapping[str, Iterable[Hashable]] | None = None,
    unit: str | None = None,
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

    Masking is marginal, one-hot columns are grouped, and all rows explain one class. A tree model
    is read exactly. For any other, the cost is stated before the work starts. A row that fails is
    recorded with its cause, and the others go on.

    Args:
        model: any model that `tabular` takes.
        data: the rows, without their labels: a pandas or polars DataFrame, an array or a matrix.
        background: the rows that masked columns take their values from; by default `data`.
        target: the class or output. By default it is the second of two classes, the most often
            predicted of more, or a regressor's first output.
        groups: as in `tabular`.
        unit: as in `tabular`. By default, a tree model gets the scale on which its trees add up.
        out: a folder for the run, which the same call resumes. Without it, the run lasts as long
            as the object that is returned.
        n_jobs: as in `explain_many`. By default, quick work stays in this process.
        samples: the most background rows; by default 100, and all for a tree model.
        budget: the most masks for each row, as in `explain`.
        seed: chooses the background rows, and the masks of an estimate.
        output: as in `tabular`.
        part: as in `tabular`.
        names: column names, for data that has none.
        size: the number of concepts in a row's summary, as in `summarize`.
        r2: without `size`, the R² that a row's summary should reach.
        gates: "and" keeps OR concepts out of the summaries.
        max_order: the most variables in one concept of a summary.
    """
    settings = Settings(budget, seed, size, r2, "summary", gates, max_order, review=True).checked()
    dispatch.check_jobs(n_jobs)
    data = _as_table(data)
    table, background = Data(data, "data"), data if background is None else background
    request = Request(
        background=background,
        groups=groups,
        names=names,
        masking="marginal",
        samples=samples,
        seed=seed,
    )
    row = table.table([0])
    adapted = partial(adapt, model, output, part, examples=(row, background))
    plan = plan_of(adapted, unit, row, request, target, table.count, settings.budget)
    if n_jobs is None and plan.is_quick and not dispatch.is_configured():
        n_jobs = 1
    if out is not None:
        folder = Path(out).expanduser().resolve()
        return Run(execute(plan.job, table, settings, folder, n_jobs, plan.trees))
    folder = Path(tempfile.mkdtemp(prefix="harsanyi-review-"))
    try:
        store = execute(plan.job, table, settings, folder, n_jobs, plan.trees)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(store, shutil.rmtree, folder, ignore_errors=True)
    return Run(store)


def _as_table(data: Any) -> Any:
    """Rows that can be read more than once, and whose columns keep their names."""
    data = list(data) if isinstance(data, Iterator) else data
    if getattr(data, "ndim", None) == 1:
        raise ValueError(
            f"data must have rows and columns, but has shape {tuple(data.shape)}. For one row pass "
            "X.iloc[[0]] or X[:1], and for one column X[[name]] or X[:, :1]."
        )
    return pd.DataFrame(data) if is_records(data) else data

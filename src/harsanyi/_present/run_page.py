"""The page of a run: which concepts a model relies on across a data set."""

from typing import Any

import pandas as pd

from harsanyi import plot
from harsanyi._core import wording
from harsanyi._core.keys import AnyOf
from harsanyi._core.subject import Scalar
from harsanyi._present.comparison_page import two_runs
from harsanyi._present.page import figure, render
from harsanyi._runs import Run, display, store_of, views
from harsanyi.plot import _runs

_TARGETS = 4
_CONCEPTS = 15
_SCATTERS = 4
_FAILURES = 20
_COVERED = 0.8


def run_page(run: Run, other: Run | None = None) -> str:
    """With `other`, a second model's run on the same rows, the page also compares the two."""
    failures = run.failures
    values: dict[str, Any] = {
        "run": run,
        "status": store_of(run).status,
        "failures": [(row, wording.printable(failures[row])) for row in [*failures][:_FAILURES]],
        "failed": len(failures),
        "is_review": store_of(run).is_review,
    }
    if not run.finished:
        return render("run.html", **values)
    tally, targets = store_of(run).tally, store_of(run).targets
    return render(
        "run.html",
        **values,
        rows=tally.rows,
        has_dividends=store_of(run).has_dividends,
        gates=wording.GATES,
        facts=dict(display.facts(store_of(run))),
        cautions=display.cautions(store_of(run)),
        sections=[_section(run, *target) for target in targets[:_TARGETS]],
        rarer=targets[_TARGETS:],
        covered=_COVERED,
        coverage=figure(lambda ax: _runs.coverage(run, ax=ax)),
        orders=None
        if tally.orders is None
        else figure(lambda ax: plot.orders(tally.orders, ax=ax)),
        worst=[_row(run, row) for row in store_of(run).worst(10).index],
        versus=None if other is None else two_runs(run, other),
    )


def _section(run: Run, target: Scalar, count: int) -> dict[str, Any]:
    concepts, output = (
        views.of_target(store_of(run).concepts, target),
        store_of(run).output(target),
    )
    top = concepts.head(_CONCEPTS)
    up = (top["strength"] + top["mean"]) / 2
    widths = pd.concat([up, top["strength"] - up], axis=1).clip(lower=0) / top["strength"].max()
    return {
        "output": output,
        "count": count,
        "concepts": len(concepts),
        "has_or": any(isinstance(concept, AnyOf) for concept in top["concept"]),
        "enough": int((views.coverage(concepts)["covered"] < _COVERED).sum()) + 1,
        "table": list(zip(display.cells(top)[1:], widths.to_numpy().tolist(), strict=True)),
        "scatters": _scatters(run, target, concepts, output),
    }


def _scatters(run: Run, target: Scalar, concepts: pd.DataFrame, output: str) -> list[Any]:
    """Of the strongest single variables and the strongest pairs, which a plot can show whole."""
    if not store_of(run).tally.subject.values:
        return []
    parts = [concepts[concepts["order"] == order].head(_SCATTERS // 2) for order in (1, 2)]
    effects = store_of(run).effects(list(pd.concat(parts)["concept"]))
    frames = [_runs.sample(frame, target) for frame in effects]
    return [figure(lambda ax, f=frame: _runs.scatter(f, output, ax)) for frame in frames]  # type: ignore[misc]


def _row(run: Run, row: int) -> dict[str, Any]:
    summary = store_of(run).explained(row).summary
    labels = wording.variable_labels(summary.names, summary.subject)
    strongest = [
        wording.concept_label(summary.terms.term(i), labels) for i in summary.terms.strongest(1)
    ]
    output = store_of(run).output(summary.subject.target)
    return {
        "row": row,
        "summary": summary,
        "output": output,
        "strongest": "".join(strongest),
    }

"""A few concepts that stand for all."""

from dataclasses import replace

import numpy as np

from harsanyi._core import checks, lattice, wording
from harsanyi._core.concepts import Concepts, result_of
from harsanyi._core.evidence import r_squared
from harsanyi._core.feedback import warn
from harsanyi._core.keys import Term
from harsanyi._core.result import Result
from harsanyi._core.terms import Sparse
from harsanyi._methods import fitting, orders, pruning
from harsanyi._methods.fitting import Choice
from harsanyi._methods.selection import Codes

READABLE = 50  # the most concepts that a wanted R² may bring
_MAX_SIZE = {"fit": 500, "prune": 50_000}
_KEPT_TABLE = 14  # summaries of up to this many variables keep the model's outputs, for pages


def summarize(
    concepts: Concepts, *, size: int | None = None, r2: float = 0.95, method: str = "fit"
) -> Concepts:
    """A few concepts that stand for all, with their faithfulness in `.r2`.

    Args:
        concepts: the result of `explain`, or a fitted summary to shorten.
        size: how many to keep. Fewer come back if they already explain everything.
        r2: without `size`, keep the fewest that reach this R². If 50 do not, those 50 come back
            with a warning.
        method: "fit" chooses concepts and refits their effects by least squares, through the
            masked output and the prediction. "prune" is the CVPR paper's greedy removal: it keeps
            true dividends, and is less faithful.
    """
    return Concepts(summary_of(result_of(concepts), size, r2, method))


def summary_of(
    result: Result, size: int | None = None, r2: float = 0.95, method: str = "fit"
) -> Result:
    checks.one_of("method", method, tuple(_MAX_SIZE))
    if checks.positive_number("r2", r2) > 1:
        raise ValueError(f"r2 must be at most 1, but is {r2}. For 95%, pass 0.95.")
    if (
        size is not None
        and min(checks.whole_number("size", size), len(result.terms)) > _MAX_SIZE[method]
    ):
        raise ValueError(f"size is {size:,}, but {method!r} keeps at most {_MAX_SIZE[method]:,}.")
    if result.evidence.measured is not None:
        from harsanyi._methods.estimate import summarize_estimate

        return summarize_estimate(result, size, r2, method)
    if not result.exact and (result.kind, method) != ("fitted", "fit"):
        raise ValueError(
            f"These concepts are {result.kind} already, and method={method!r} needs the "
            "complete table. Summarize the result of explain."
        )
    if not len(result.terms):
        return result
    enough = -np.inf if size else (1 - r2) * result.evidence.variance
    choice = _choose(result, min(size or READABLE, len(result.terms)), enough, method)
    summary = _summary(result, choice, method)
    if size is None and summary.evidence.r2 < r2 - 1e-9:
        note = (
            f"R² {r2:g} is out of reach at a readable size: {len(summary.terms)} concepts give "
            f"{wording.r2_text(summary.evidence.r2)}. Pass size= for more."
        )
        warn(note)
        return summary.with_note(note)
    return summary


def readable(result: Result) -> Result:
    """What plots and pages show: a summary as it is, and the summary of anything else."""
    if result.kind in ("pruned", "fitted") or len(result.terms) <= 15:
        return without_rounding(result)
    if result.kind == "estimated" and len(result.terms) <= READABLE:
        return result
    return summary_of(result)


def without_rounding(result: Result) -> Result:
    """A small complete table less the concepts that only rounding made; others as they are."""
    if not result.exact or not result.evidence.variance:
        return result
    evidence = result.evidence
    enough = min((30 * evidence.rounding) ** 2, 1e-10 * evidence.variance)
    choice = pruning.prune(result, len(result.terms), enough)
    dropped = len(choice.codes) < np.count_nonzero(result.terms.mean[1:])
    return _summary(result, choice, "prune") if dropped else result


def _choose(result: Result, size: int, enough: float, method: str) -> Choice:
    if not result.exact:
        return fitting.refit(result, size, enough)
    if (whole := _whole(result, size)) is None:
        return (fitting.fit if method == "fit" else pruning.prune)(result, size, enough)
    if not len(whole):
        return Choice(whole, result.terms.effects[..., whole], [])
    if method == "prune":
        return pruning.prune(result, len(whole), enough)
    fewer = fitting.fit(result, len(whole), enough)
    if len(fewer.codes) < len(whole):
        return fewer
    return Choice(whole, result.terms.effects[..., whole], [*fewer.errors[:-1], 0.0])


def _whole(result: Result, size: int) -> Codes | None:
    """The concepts that float64 can tell from zero, if there are no more than `size`."""
    strength = np.abs(result.terms.mean)
    scale = strength.max() * 2.0 ** (len(result.names) / 2 - 48)
    real = strength[1:] > scale
    return np.flatnonzero(real).astype(np.int64) + 1 if np.count_nonzero(real) <= size else None


def _summary(source: Result, choice: Choice, method: str) -> Result:
    strength = np.abs(np.atleast_2d(choice.effects).mean(axis=0))
    order = np.lexsort((choice.codes, -strength))
    chosen = [Term(lattice.to_positions(int(code))) for code in choice.codes[order]]
    effects = np.concatenate([source.terms.effects[..., :1], choice.effects[..., order]], axis=-1)
    evidence = source.evidence
    curve = np.array([r_squared(error, evidence.variance) for error in choice.errors])
    dividends = source.terms.mean if source.exact else evidence.dividends
    rows = [0, *(source.terms.row(term) or 0 for term in chosen)]
    evidence = replace(
        evidence,
        r2=float(curve[-1]) if len(curve) else 1.0,
        profile=orders.profile(source),
        dividends=dividends[rows] if method == "fit" and dividends is not None else None,
        curve=curve,
        shapley=source.terms.shapley_values() if source.exact else evidence.shapley,
    )
    if source.exact and len(source.names) <= _KEPT_TABLE:
        evidence = replace(evidence, table=source.terms.table)
    kind = "fitted" if method == "fit" else "pruned"
    terms = Sparse.of(len(source.names), chosen, effects)
    return Result(source.names, kind, terms, source.subject, evidence)  # type: ignore[arg-type]

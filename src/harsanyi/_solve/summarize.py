"""A few concepts that stand for all: of a table, of sparse exact terms, or of an estimate."""

from dataclasses import replace

import numpy as np

from harsanyi._core import checks, lattice, wording
from harsanyi._core.concepts import Concepts, check_concepts
from harsanyi._core.feedback import warn
from harsanyi._core.terms import Dense
from harsanyi._solve import pruning
from harsanyi._solve.candidates import Allowed
from harsanyi._solve.live import on_live
from harsanyi._solve.problem import READABLE, Problem

GATES = ("and", "and-or")
_MAX_SIZE = {"fit": 500, "prune": 50_000}
_SHOWN_WHOLE = 15  # concepts
_FEW_WORDS = 12
_POOR, _MANY = 0.8, 20  # an R² that is poor, for so many concepts
_PRUNED_LOW = (
    "These trees have too many dividends to list, so pruning chose among those of one or two "
    'variables. method="fit" can use larger concepts.'
)


def summarize(
    concepts: Concepts,
    *,
    size: int | None = None,
    r2: float = 0.95,
    method: str = "fit",
    gates: str = "and",
    max_order: int | None = None,
) -> Concepts:
    """A few concepts that stand for all, with their faithfulness in `.r2`.

    Args:
        concepts: the result of `explain`, or a fitted summary to shorten. A shorter summary
            holds some of the longer one's concepts, whatever their gates.
        size: how many to keep. Fewer come back if they already explain everything.
        r2: without `size`, keep the fewest that reach this R². If 50 do not, those 50 come back
            with a warning.
        method: "fit" chooses concepts and refits their effects by least squares, through the
            masked output and the prediction. "prune" is the CVPR paper's greedy removal: it keeps
            true dividends, and is less faithful.
        gates: "and-or" also allows OR concepts, which count when any of their variables is
            present. Their keys are `AnyOf`.
        max_order: the most variables in one concept.
    """
    result = check_concepts(concepts)
    return summary_of(result, size, r2, method, gates=gates, max_order=max_order)


def check_options(
    size: int | None, r2: float, method: str, gates: str, max_order: int | None
) -> None:
    checks.one_of("method", method, tuple(_MAX_SIZE))
    checks.one_of("gates", gates, GATES)
    if checks.positive_number("r2", r2) > 1:
        raise ValueError(f"r2 must be at most 1, but is {r2}. For 95%, pass 0.95.")
    if size is not None:
        checks.whole_number("size", size)
    if max_order is not None:
        checks.whole_number("max_order", max_order)
    if (method, gates) == ("prune", "and-or"):
        raise ValueError(
            'method="prune" keeps true dividends, which are AND concepts, so it cannot have '
            'gates="and-or". Leave out one of the two.'
        )


def summary_of(
    result: Concepts,
    size: int | None = None,
    r2: float = 0.95,
    method: str = "fit",
    *,
    gates: str = "and",
    max_order: int | None = None,
) -> Concepts:
    check_options(size, r2, method, gates, max_order)
    if result.subject.null and result.fidelity.estimated:
        # On the measured masks, a null variable can stand in for others by chance.
        return on_live(
            result,
            lambda live: summary_of(live, size, r2, method, gates=gates, max_order=max_order),
        )
    _check_source(result, size, method, max_order)
    if result.is_summary and result.fidelity.curve is None and result.origin.table is not None:
        # A split is no least-squares fit, so its own concepts would give a wrong R².
        gates, result = "and-or", _complete(result, result.origin.table)
    if not len(result.terms) and result.kind != "estimated" and result.terms.lists_all:
        return result
    ors = result.terms.has_or if result.is_summary else gates == "and-or"
    allowance = 0.0 if size else result.r2 - _aim(result, r2)
    problem = Problem.of(result, Allowed(ors, max_order or len(result.names)))
    summary = problem.solve(size, allowance, method)
    if not result.is_summary and summary.origin.table is None:
        summary = summary.with_origin(without_each=result.terms.without_each())
    if method == "prune" and not result.terms.lists_all:
        summary = summary.with_note(_PRUNED_LOW)
    if size is None and summary.r2 < r2 - 1e-9:
        note = _out_of_reach(result, summary, r2, max_order) + _coarser_text(summary)
        warn(note)
        return summary.with_note(note)
    if len(summary.terms) >= _MANY and (advice := _coarser_text(summary)):
        return summary.with_note(advice.strip())
    return summary


def readable(result: Concepts) -> Concepts:
    """What plots and pages show: a summary as it is, and the summary of anything else.

    An answer's has OR concepts too, since sources often back each other up.
    """
    gates = "and-or" if result.subject.answer else "and"
    few = READABLE if result.kind == "estimated" else _SHOWN_WHOLE
    if result.is_summary:
        return result
    if len(result.terms) > few or not result.terms.lists_all:
        return summary_of(result, gates=gates)
    if gates == "and":
        return without_rounding(result)
    return summary_of(result, size=max(len(result.terms), 1), gates=gates)


def without_rounding(result: Concepts) -> Concepts:
    """A small complete result less the concepts that only rounding made; others as they are."""
    terms = result.terms
    if not (result.exact and result.fidelity.variance and len(terms) and terms.lists_all):
        return result
    problem = Problem.of(result, Allowed(False, terms.n))
    choice = pruning.prune(problem.target, terms.n, len(terms), problem.rounding_error)
    dropped = len(choice.concepts) < np.count_nonzero(terms.mean[1:])
    return problem.summary(choice, "prune") if dropped else result


def _complete(summary: Concepts, table: lattice.Floats) -> Concepts:
    terms = Dense(len(summary.names), lattice.moebius(table.copy()))
    return replace(summary, kind="complete", terms=terms).with_fidelity(r2=1.0)


def _aim(result: Concepts, r2: float) -> float:
    """Where an estimate itself falls short of `r2`, the aim is that share of its own R²."""
    fidelity = result.fidelity
    return r2 * fidelity.r2 if fidelity.estimated and fidelity.r2 < r2 else r2


def _check_source(result: Concepts, size: int | None, method: str, max_order: int | None) -> None:
    terms = result.terms
    possible = len(terms) if terms.lists_all else np.inf
    if size and min(size, possible) > _MAX_SIZE[method]:
        raise ValueError(f"size is {size:,}, but {method!r} keeps at most {_MAX_SIZE[method]:,}.")
    prunable = result.fidelity.estimated and not terms.has_or
    if result.kind == "pruned" or (result.is_summary and method == "prune" and not prunable):
        raise ValueError(
            f"These concepts are {result.kind} already, and method={method!r} needs the "
            "complete table. Summarize the result of explain."
        )
    own_only = result.is_summary or method == "prune"
    if own_only and max_order and len(terms) and terms.orders[1:].min() > max_order:
        raise ValueError(
            f"max_order is {max_order}, but each of these concepts has more variables. Summarize "
            'the result of explain with method="fit".'
        )


def _out_of_reach(source: Concepts, summary: Concepts, r2: float, max_order: int | None) -> str:
    count = wording.counted(len(summary.terms), "concept")
    reached = f"{count} give {wording.r2_text(summary.r2)}"
    if max_order and len(summary.terms) < READABLE and source.r2 >= r2:
        return f"R² {r2:g} is out of reach with max_order={max_order}: {reached}. Allow more."
    if not source.fidelity.estimated:
        return f"R² {r2:g} is out of reach at a readable size: {reached}. Pass size= for more."
    remedy = "Pass size= for more" if source.r2 >= r2 else "Add calls with resume="
    whole = wording.r2_text(source.r2)
    return f"R² {r2:g} is out of reach: {reached}, and the whole estimate {whole}. {remedy}."


def _coarser_text(summary: Concepts) -> str:
    """Advice for a poor summary of many single words, to follow another sentence."""
    subject = summary.subject
    pieces = [(subject.text or "")[start:stop] for start, stop in subject.spans]
    are_words = all(len(piece.split()) <= 1 for piece in pieces)
    if summary.r2 >= _POOR or len(pieces) <= _FEW_WORDS or not are_words:
        return ""
    return (
        f" {len(pieces)} words are too many for a few concepts. Make sentences or phrases the "
        'variables: variables="sentences", or a list of phrases.'
    )

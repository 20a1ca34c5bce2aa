"""A few concepts that stand for all."""

from dataclasses import replace

import numpy as np

from harsanyi._core import checks, lattice, wording
from harsanyi._core.concepts import Concepts, as_concepts
from harsanyi._core.evidence import r_squared
from harsanyi._core.feedback import warn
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
    concepts = as_concepts(concepts)
    checks.one_of("method", method, tuple(_MAX_SIZE))
    if checks.positive_number("r2", r2) > 1:
        raise ValueError(f"r2 must be at most 1, but is {r2}. For 95%, pass 0.95.")
    if (
        size is not None
        and min(checks.whole_number("size", size), len(concepts)) > _MAX_SIZE[method]
    ):
        raise ValueError(f"size is {size:,}, but {method!r} keeps at most {_MAX_SIZE[method]:,}.")
    if concepts._evidence.measured is not None:
        from harsanyi._methods.estimate import summarize_estimate

        return summarize_estimate(concepts, size, r2, method)
    if not concepts.exact and (concepts.kind, method) != ("fitted", "fit"):
        raise ValueError(
            f"These concepts are {concepts.kind} already, and method={method!r} needs the "
            "complete table. Summarize the result of explain."
        )
    if not len(concepts):
        return concepts
    enough = -np.inf if size else (1 - r2) * concepts._evidence.variance
    choice = _choose(concepts, min(size or READABLE, len(concepts)), enough, method)
    summary = _summary(concepts, choice, method)
    if size is None and summary.r2 < r2 - 1e-9:
        note = (
            f"R² {r2:g} is out of reach at a readable size: {len(summary)} concepts give "
            f"{wording.r2_text(summary.r2)}. Pass size= for more."
        )
        warn(note)
        evidence = replace(summary._evidence, notes=(*summary._evidence.notes, note))
        return replace(summary, _evidence=evidence)
    return summary


def readable(concepts: Concepts) -> Concepts:
    """What plots and pages show: a summary as it is, and the summary of anything else."""
    if as_concepts(concepts).kind in ("pruned", "fitted") or len(concepts) <= 15:
        return without_rounding(concepts)
    if concepts.kind == "estimated" and len(concepts) <= READABLE:
        return concepts
    return summarize(concepts)


def without_rounding(concepts: Concepts) -> Concepts:
    """A small complete table less the concepts that only rounding made; others as they are."""
    if not concepts.exact or not concepts._evidence.variance:
        return concepts
    evidence = concepts._evidence
    enough = min((30 * evidence.rounding) ** 2, 1e-10 * evidence.variance)
    choice = pruning.prune(concepts, len(concepts), enough)
    dropped = len(choice.codes) < np.count_nonzero(concepts._mean[1:])
    return _summary(concepts, choice, "prune") if dropped else concepts


def _choose(concepts: Concepts, size: int, enough: float, method: str) -> Choice:
    if not concepts.exact:
        return fitting.refit(concepts, size, enough)
    if (whole := _whole(concepts, size)) is None:
        return (fitting.fit if method == "fit" else pruning.prune)(concepts, size, enough)
    if not len(whole):
        return Choice(whole, concepts._effects[..., whole], [])
    if method == "prune":
        return pruning.prune(concepts, len(whole), enough)
    fewer = fitting.fit(concepts, len(whole), enough)
    if len(fewer.codes) < len(whole):
        return fewer
    return Choice(whole, concepts._effects[..., whole], [*fewer.errors[:-1], 0.0])


def _whole(concepts: Concepts, size: int) -> Codes | None:
    """The concepts that float64 can tell from zero, if there are no more than `size`."""
    strength = np.abs(concepts._mean)
    scale = strength.max() * 2.0 ** (len(concepts.names) / 2 - 48)
    real = strength[1:] > scale
    return np.flatnonzero(real).astype(np.int64) + 1 if np.count_nonzero(real) <= size else None


def _summary(source: Concepts, choice: Choice, method: str) -> Concepts:
    strength = np.abs(np.atleast_2d(choice.effects).mean(axis=0))
    order = np.lexsort((choice.codes, -strength))
    sets = ((), *(lattice.to_positions(int(code)) for code in choice.codes[order]))
    effects = np.concatenate([source._effects[..., :1], choice.effects[..., order]], axis=-1)
    evidence = source._evidence
    curve = np.array([r_squared(error, evidence.variance) for error in choice.errors])
    dividends = source._mean if source.exact else evidence.dividends
    rows = [source._row(members) or 0 for members in sets]
    evidence = replace(
        evidence,
        r2=float(curve[-1]) if len(curve) else 1.0,
        profile=orders.profile(source),
        dividends=dividends[rows] if method == "fit" and dividends is not None else None,
        curve=curve,
    )
    if source.exact and len(source.names) <= _KEPT_TABLE:
        evidence = replace(evidence, table=source._values)
    kind = "fitted" if method == "fit" else "pruned"
    return Concepts(source.names, kind, effects, sets, source._subject, evidence)  # type: ignore[arg-type]

"""What a summary can say of itself: its R², and what it keeps of the result that it came from."""

import math
from dataclasses import replace

import numpy as np

from harsanyi._core import lattice
from harsanyi._core.evidence import Evidence, r_squared
from harsanyi._core.lattice import Floats, Masks
from harsanyi._core.measured import Measured
from harsanyi._core.result import Result
from harsanyi._core.terms import Sparse
from harsanyi._core.wording import WIDE
from harsanyi._solve import orders
from harsanyi._solve.candidates import Candidates
from harsanyi._solve.selection import unit_variances
from harsanyi._solve.targets import Target

_KEPT_TABLE = 14  # summaries of up to this many variables keep the model's outputs, for pages
_NEARLY_FULL = 1024  # masks
_Z = 1.96  # standard errors to either side of a 95% interval


def model_variance(source: Result, target: Target) -> float:
    """The variance of the model's output, from whichever knows it best."""
    evidence = source.evidence
    if source.exact:
        return target.variance
    if source.is_summary or evidence.r2 <= 0.5:
        return evidence.variance
    # A good estimate knows most of the variance better than its few calls do.
    return target.variance + (1 - evidence.r2) * evidence.variance


def evidence_of(
    source: Result, target: Target, few: Sparse, errors: list[float], fitted: bool
) -> Evidence:
    """The evidence for `few`, given the mean squared errors against `source` on the way to it.

    An estimate is close to the best guess that its calls allow, so what it misses is uncorrelated
    with what a summary leaves out, and the two squared errors add. That keeps R² out of sample.
    """
    known, variance = source.evidence, model_variance(source, target)
    curve = np.array([known.r2 - 1 + r_squared(error, variance) for error in errors])
    r2 = float(curve[-1]) if len(curve) else known.r2
    evidence = replace(known, r2=r2, variance=variance, curve=curve)
    evidence = replace(evidence, nearly_full_r2=None, nearly_full_error=None)
    evidence = replace(evidence, dividends=_dividends(source, few) if fitted else None)
    if not source.is_summary:
        evidence = replace(evidence, shapley=source.terms.shapley_values())
    if known.measured is not None:
        measured = _measured(source, known.measured, few, evidence, fitted)
        return replace(evidence, measured=measured, notes=())
    if known.r2_interval is not None:
        low, high = (end + r2 - known.r2 for end in known.r2_interval)
        evidence = replace(evidence, r2_interval=(low, high))
    return _of_exact(source, target, few, evidence) if source.exact else evidence


def _of_exact(source: Result, target: Target, few: Sparse, evidence: Evidence) -> Evidence:
    n = len(source.names)
    evidence = replace(evidence, profile=orders.profile(source))
    if n <= _KEPT_TABLE:
        evidence = replace(evidence, table=source.terms.table)
    if n > WIDE:
        masks = _nearly_full(n)
        values = target.values(masks[:, target.positions]) + source.masked_output
        error = _distance(values, few.values(masks))
        r2 = r_squared(error, float(values.var()))
        evidence = replace(evidence, nearly_full_r2=r2, nearly_full_error=error**0.5)
    if target.sample is not None:
        masks, values = target.sample
        masks = lattice.widened(masks, tuple(target.positions), n, True)
        residual = few.values(masks) - source.masked_output - values
        evidence = replace(evidence, r2_interval=_interval(residual, values))
    return evidence


def _dividends(source: Result, few: Sparse) -> Floats | None:
    """The true dividend beside each AND concept, where the source knows it. An OR has none."""
    terms = [few.term(row) for row in range(len(few) + 1)]
    if source.exact:
        return np.array([math.nan if term.is_or else source.terms.effect(term) for term in terms])
    if source.evidence.dividends is None:
        return None
    return source.evidence.dividends[[source.terms.row(term) or 0 for term in terms]]


def _interval(residual: Floats, values: Floats) -> tuple[float, float]:
    """The delta method's 95% interval of R², from that of log(error / variance)."""
    squares, deviations = residual**2, (values - values.mean()) ** 2
    error, variance = float(squares.mean()), float(deviations.mean())
    if not error or not variance:
        return (r_squared(error, variance),) * 2
    spread = np.std(squares / error - deviations / variance) / math.sqrt(len(values))
    factor = math.exp(_Z * spread)
    return r_squared(error * factor, variance), r_squared(error / factor, variance)


def _measured(
    source: Result, measured: Measured, few: Sparse, evidence: Evidence, fitted: bool
) -> Measured:
    """An estimate's figures, after its summary has lost some R².

    The interval widens by the chance error of the correlation that is taken to be zero.
    """
    from scipy.special import ndtr

    lost, missed = max(source.evidence.r2 - evidence.r2, 0.0), 1 - source.evidence.r2
    slack = 2 * _Z * math.sqrt(lost * missed / evidence.calls)
    masks = _nearly_full(len(source.names))
    strayed = math.sqrt(_distance(source.terms.values(masks), few.values(masks)))
    se = _standard_errors(source, measured, few, missed * evidence.variance, fitted)
    strength = np.abs(few.mean[1:])
    z = np.divide(strength, se, out=np.where(strength == 0, 0, np.inf), where=se > 0)
    return replace(
        measured,
        r2_low=measured.r2_low - lost - slack,
        r2_high=measured.r2_high - max(lost - slack, 0.0),
        nearly_full_error=math.hypot(measured.nearly_full_error, strayed),
        se=np.append(0.0, se),
        confidence=np.append(1.0, ndtr(z) if measured.reliable else np.full(len(se), 0.5)),
        summary=True,
    )


def _standard_errors(
    source: Result, measured: Measured, few: Sparse, noise: float, fitted: bool
) -> Floats:
    """Those of the estimate's own effects, or else of a regression on as many masks."""
    terms = [few.term(row) for row in range(1, len(few) + 1)]
    unaltered = np.array_equal(few.mean[1:], [source.terms.effect(term) for term in terms])
    if measured.se is not None and (unaltered or not fitted):
        return measured.se[[source.terms.row(term) or 0 for term in terms]]
    variances = unit_variances(Candidates.of_terms(few))
    return np.asarray(np.sqrt(noise * variances / source.evidence.calls))


def _nearly_full(n: int) -> Masks:
    """Masks that remove one, two or three variables, each number as likely as the others."""
    rng = np.random.default_rng(0)
    removed = rng.integers(1, 4, (_NEARLY_FULL, 1))
    return rng.permuted(np.arange(n) >= removed, axis=1)


def _distance(values: Floats, others: Floats) -> float:
    """The mean squared difference, or 0 if float64 alone could cause it."""
    error = float(np.mean((values - others) ** 2))
    return error if error > 1e-24 * float(np.mean(values**2)) else 0.0

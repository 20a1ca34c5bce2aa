"""What a summary can say of itself: its R², and what it keeps of the result that it came from."""

import math
from dataclasses import replace

import numpy as np

from harsanyi._core import lattice
from harsanyi._core.concepts import Concepts, Origin
from harsanyi._core.fidelity import Fidelity, r_squared
from harsanyi._core.lattice import Floats, Masks
from harsanyi._core.terms import Sparse
from harsanyi._core.wording import WIDE
from harsanyi._solve import orders
from harsanyi._solve.candidates import Candidates
from harsanyi._solve.selection import unit_variances
from harsanyi._solve.targets import Target

_KEPT_TABLE = 14  # summaries of up to this many variables keep the model's outputs, for pages
_NEARLY_FULL = 1024  # masks
_Z = 1.96  # standard errors to either side of a 95% interval


def model_variance(source: Concepts, target: Target) -> float:
    """The variance of the model's output, from whichever knows it best."""
    fidelity = source.fidelity
    if source.exact:
        return target.variance
    if source.is_summary or fidelity.r2 <= 0.5:
        return fidelity.variance
    # A good estimate knows most of the variance better than its few calls do.
    return target.variance + (1 - fidelity.r2) * fidelity.variance


def fidelity_of(
    source: Concepts, target: Target, few: Sparse, errors: list[float], fitted: bool
) -> Fidelity:
    """The fidelity for `few`, given the mean squared errors against `source` on the way to it.

    An estimate is close to the best guess that its calls allow, so what it misses is uncorrelated
    with what a summary leaves out, and the two squared errors add. That keeps R² out of sample.
    """
    known, variance = source.fidelity, model_variance(source, target)
    curve = np.array([known.r2 - 1 + r_squared(error, variance) for error in errors])
    r2 = float(curve[-1]) if len(curve) else known.r2
    fidelity = replace(known, r2=r2, variance=variance, curve=curve)
    fidelity = replace(fidelity, nearly_full_sd=None, nearly_full_error=None)
    fidelity = replace(fidelity, dividends=_dividends(source, few) if fitted else None)
    if known.estimated:
        return _of_estimate(source, few, fidelity, fitted)
    if known.r2_interval is not None:
        low, high = (end + r2 - known.r2 for end in known.r2_interval)
        fidelity = replace(fidelity, r2_interval=(low, high))
    return _of_exact(source, target, few, fidelity) if source.exact else fidelity


def origin_of(source: Concepts) -> Origin:
    """What a summary keeps of `source`."""
    if source.is_summary:
        return source.origin
    is_small = source.exact and len(source.names) <= _KEPT_TABLE
    profile = orders.profile(source) if source.exact else None
    return Origin(source.terms.shapley_values(), profile, source.terms.table if is_small else None)


def _of_exact(source: Concepts, target: Target, few: Sparse, fidelity: Fidelity) -> Fidelity:
    n = len(source.names)
    if n > WIDE:
        masks = _nearly_full(n)
        values = target.values(masks[:, target.positions]) + source.masked_output
        error = _distance(values, few.values(masks))
        fidelity = replace(
            fidelity, nearly_full_sd=float(values.std()), nearly_full_error=error**0.5
        )
    if target.sample is not None:
        masks, values = target.sample
        masks = lattice.widened(masks, tuple(target.positions), n, True)
        residual = few.values(masks) - source.masked_output - values
        fidelity = replace(fidelity, r2_interval=_interval(residual, values))
    return fidelity


def _dividends(source: Concepts, few: Sparse) -> Floats | None:
    """The true dividend beside each AND concept, where the source knows it. An OR has none."""
    terms = [few.term(row) for row in range(len(few) + 1)]
    if source.exact:
        return np.array([math.nan if term.is_or else source.terms.effect(term) for term in terms])
    if source.fidelity.dividends is None:
        return None
    return source.fidelity.dividends[[source.terms.row(term) or 0 for term in terms]]


def _interval(residual: Floats, values: Floats) -> tuple[float, float]:
    """The delta method's 95% interval of R², from that of log(error / variance)."""
    squares, deviations = residual**2, (values - values.mean()) ** 2
    error, variance = float(squares.mean()), float(deviations.mean())
    if not error or not variance:
        return (r_squared(error, variance),) * 2
    spread = np.std(squares / error - deviations / variance) / math.sqrt(len(values))
    factor = math.exp(_Z * spread)
    return r_squared(error * factor, variance), r_squared(error / factor, variance)


def _of_estimate(source: Concepts, few: Sparse, fidelity: Fidelity, fitted: bool) -> Fidelity:
    """An estimate's figures, after its summary has lost some R².

    The interval widens by the chance error of the correlation that is taken to be zero.
    """
    from scipy.special import ndtr

    lost, missed = max(source.r2 - fidelity.r2, 0.0), 1 - source.r2
    slack = 2 * _Z * math.sqrt(lost * missed / source.calls)
    masks = _nearly_full(len(source.names))
    strayed = math.sqrt(_distance(source.terms.values(masks), few.values(masks)))
    se = _standard_errors(source, few, missed * fidelity.variance, fitted)
    strength = np.abs(few.mean[1:])
    z = np.divide(strength, se, out=np.where(strength == 0, 0, np.inf), where=se > 0)
    assert source.r2_interval is not None
    (low, high), known = source.r2_interval, source.fidelity
    near = known.nearly_full_error
    fidelity = replace(
        fidelity,
        r2_interval=(low - lost - slack, high - max(lost - slack, 0.0)),
        nearly_full_error=None if near is None else math.hypot(near, strayed),
        nearly_full_sd=known.nearly_full_sd,
        se=np.append(0.0, se),
        notes=(),
    )
    confidence = ndtr(z) if fidelity.reliable else np.full(len(se), 0.5)
    return replace(fidelity, confidence=np.append(1.0, confidence))


def _standard_errors(source: Concepts, few: Sparse, noise: float, fitted: bool) -> Floats:
    """Those of the estimate's own effects, or else of a regression on as many masks."""
    terms = [few.term(row) for row in range(1, len(few) + 1)]
    unaltered = np.array_equal(few.mean[1:], [source.terms.effect(term) for term in terms])
    if source.fidelity.se is not None and (unaltered or not fitted):
        return source.fidelity.se[[source.terms.row(term) or 0 for term in terms]]
    variances = unit_variances(Candidates.of_terms(few))
    return np.asarray(np.sqrt(noise * variances / source.calls))


def _nearly_full(n: int) -> Masks:
    """Masks that remove one, two or three variables, each number as likely as the others."""
    rng = np.random.default_rng(0)
    removed = rng.integers(1, 4, (_NEARLY_FULL, 1))
    return rng.permuted(np.arange(n) >= removed, axis=1)


def _distance(values: Floats, others: Floats) -> float:
    """The mean squared difference, or 0 if float64 alone could cause it."""
    error = float(np.mean((values - others) ** 2))
    return error if error > 1e-24 * float(np.mean(values**2)) else 0.0

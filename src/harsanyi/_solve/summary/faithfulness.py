"""Say how faithful a summary is, and how far each concept of an estimate's summary holds."""

import math
from dataclasses import replace

import numpy as np

from harsanyi._core import lattice
from harsanyi._core.concepts import Concepts, Origin
from harsanyi._core.fidelity import Fidelity, r_squared
from harsanyi._core.lattice import Array, Floats, Masks
from harsanyi._core.terms import Sparse
from harsanyi._core.wording import WIDE
from harsanyi._solve import orders, sampling
from harsanyi._solve.summary.search import CandidatePool, Choice, ForwardSelection
from harsanyi._solve.summary.targets import SampledTarget, Target

READABLE = 50  # the most concepts that a wanted R² may bring
_KEPT_TABLE = 14  # summaries of up to this many variables keep the model's outputs, for pages
_NEARLY_FULL = 1024  # masks
_Z = 1.96  # standard errors to either side of a 95% interval
_REPEATS = 24  # simulated seeds, in all of which a concept must return for a confidence of 0.95
_RIVALS = 120  # concepts that compete with the chosen ones there
# Two estimates differ by twice the variance of one. That is doubled again for the chance in their
# searches, which meet other candidates and end in other optima.
_DISTURBANCE = 4
_TIE = 1.1  # the ratio of two choices' errors within which a search may end at either
_NEW = 1e-6  # the least squared distance of a rival from the concepts that it joins


def origin_of(source: Concepts) -> Origin:
    """Gather what a summary keeps of the result that it comes from."""
    if source.is_summary:
        return source.origin
    terms, profile = source.terms, orders.profile(source) if source.exact else None
    if source.exact and terms.n <= _KEPT_TABLE:
        return Origin(terms.shapley_values(), profile, table=terms.table)
    return Origin(terms.shapley_values(), profile, without_each=terms.without_each())


def allowance(source: Concepts, wanted: float, r2: float | None = None) -> float:
    """Return the R² that a summary may lose, from the source's own `r2`, and still reach `wanted`.

    An estimate that falls short of `wanted` itself may lose the rest of that share.
    """
    r2 = source.r2 if r2 is None else r2
    return r2 - (wanted * r2 if source.fidelity.estimated and r2 < wanted else wanted)


def model_variance(source: Concepts, target: Target) -> float:
    """Return the variance of the model's output, from whichever knows it best."""
    fidelity = source.fidelity
    if source.exact:
        return target.variance
    if source.is_summary or fidelity.r2 <= 0.5:
        return fidelity.variance
    # A good estimate knows most of the variance better than its few calls do.
    return target.variance + (1 - fidelity.r2) * fidelity.variance


def fidelity_of(source: Concepts, target: Target, choice: Choice, few: Sparse) -> Fidelity:
    """Return the fidelity of `few`, which is `choice` among all variables and in its final order.

    What `source` itself misses is close to uncorrelated with what a summary of it leaves out, so
    the two squared errors add. For an estimate that keeps R² out of sample.
    """
    known, variance = source.fidelity, model_variance(source, target)
    curve = np.array([known.r2 - 1 + r_squared(error, variance) for error in choice.errors])
    r2 = float(curve[-1]) if len(curve) else known.r2
    interval = _r2_interval(source, target, choice, known.r2 - r2)
    fidelity = replace(known, r2=r2, r2_interval=interval, variance=variance, curve=curve)
    if len(source.names) <= WIDE and not known.estimated:
        return fidelity
    masks = sampling.nearly_full(np.random.default_rng(1), _NEARLY_FULL, len(source.names))
    values = source.terms.values(masks)
    strayed = math.sqrt(_distance(values, few.values(masks)))
    if source.exact:
        return replace(fidelity, nearly_full_error=strayed, nearly_full_sd=float(values.std()))
    near = known.nearly_full_error
    return replace(fidelity, nearly_full_error=None if near is None else math.hypot(near, strayed))


def _r2_interval(
    source: Concepts, target: Target, choice: Choice, lost: float
) -> tuple[float, float] | None:
    """Return the 95% interval of R² after `lost` of it has gone, or None if it is exact."""
    interval = None
    if isinstance(target, SampledTarget) and not target.is_counted:
        interval = _sample_interval(target.check.residual(choice.terms), target.check.values)
    if source.exact or (interval is None and source.r2 == 1 and source.r2_interval is None):
        return interval
    if source.r2_interval is None and not isinstance(target, SampledTarget):
        return None  # a table's fit is orthogonal to what it misses
    # The interval also widens by the chance error of the correlation that is taken to be zero.
    (low, high), lost = source.r2_interval or (source.r2, source.r2), max(lost, 0.0)
    freedom = source.calls if source.fidelity.estimated else 4 * target.n
    slack = 2 * _Z * math.sqrt(lost * (1 - source.r2) / freedom)
    slack = math.hypot(slack, np.ptp(interval or 0) / 2)
    return low - lost - slack, high - max(lost - slack, 0.0)


def _sample_interval(residual: Floats, values: Floats) -> tuple[float, float]:
    """Return the delta method's 95% interval of R², from that of log(error / variance)."""
    squares, deviations = residual**2, (values - values.mean()) ** 2
    error, variance = float(squares.mean()), float(deviations.mean())
    if not error or not variance:
        return (r_squared(error, variance),) * 2
    spread = np.std(squares / error - deviations / variance) / math.sqrt(len(values))
    factor = math.exp(_Z * spread)
    return r_squared(error * factor, variance), r_squared(error / factor, variance)


def _distance(values: Floats, others: Floats) -> float:
    """Return the mean squared difference, or 0 if float64 alone could cause it."""
    error = float(np.mean((values - others) ** 2))
    return error if error > 1e-24 * float(np.mean(values**2)) else 0.0


def true_dividends(source: Concepts, few: Sparse) -> Floats | None:
    """Return the true dividend of each AND concept, where the source knows it. An OR has none."""
    terms = [few.term(row) for row in range(len(few) + 1)]
    if source.exact:
        return np.array([math.nan if term.is_or else source.terms.effect(term) for term in terms])
    if source.fidelity.dividends is None:
        return None
    return source.fidelity.dividends[[source.terms.row(term) or 0 for term in terms]]


def uncertainty(
    source: Concepts, target: Target, choice: Choice, few: Sparse, wanted: float | None
) -> tuple[Floats, Floats]:
    """Return the standard error and the confidence of each concept of an estimate's summary.

    `few` holds the concepts of `choice` in the same order. If a `wanted` R² set their number,
    another seed would also stop at another size.
    """
    known = source.fidelity
    assert known.se is not None and known.confidence is not None
    se, confidence = np.zeros(len(few)), np.ones(len(few))
    if choice.selection is None or source.is_summary:
        rows = [source.terms.row(few.term(row)) or 0 for row in range(1, len(few) + 1)]
        se, confidence = known.se[rows], known.confidence[rows]
    if known.r2 > 1 - 1e-9 or not len(few):
        return se, confidence
    if choice.selection is None:
        return se, np.minimum(confidence, _kept_by_pruning(source, few, se))
    sizes = _other_sizes(source, choice.selection, choice.errors[-1], wanted)
    repeats = _other_seeds(source, target, choice.selection, sizes)
    effects = choice.selection.effects
    returned = (np.sum(repeats * effects > 0, axis=0) + 0.5) / (_REPEATS + 1)
    moved = np.sqrt(np.mean((repeats - effects) ** 2, axis=0))
    return np.hypot(se, moved), np.minimum(confidence, returned)


def _kept_by_pruning(source: Concepts, few: Sparse, se: Floats) -> Floats:
    """Return the chance that each effect stays above the strongest one that was left out."""
    from scipy.special import ndtr

    if len(few) == len(source):
        return np.ones(len(few))
    cut = np.sort(np.abs(source.terms.mean[1:]))[-len(few) - 1]
    margin = np.abs(few.mean[1:]) - cut
    return np.asarray(ndtr(np.divide(margin, 2 * se, out=np.full(len(se), np.inf), where=se > 0)))


def _other_seeds(
    source: Concepts, target: Target, selection: ForwardSelection, sizes: Array
) -> Floats:
    """Simulate the effects (repeats, concepts) that other seeds would give the chosen concepts.

    Each repeat disturbs the target as another estimate's errors would, and chooses afresh among
    the chosen concepts and their closest rivals. A concept that it passes over gets 0.
    """
    known, rng, pool = source.fidelity, np.random.default_rng(0), selection.pool
    closeness = selection.exchanges().max(axis=0) if len(selection) > 1 else pool.products**2
    # The other gate of a chosen set can say the same, with the help of single variables.
    within = (pool.concepts.sets[:, None] & ~selection.chosen.sets == 0).all(axis=2)
    closeness[within[:, selection.chosen.sizes <= 3].any(axis=1)] = np.inf
    closeness[selection.at] = -np.inf
    places = [
        *selection.at,
        *lattice.largest(closeness, min(_RIVALS, len(closeness) - len(selection))),
    ]
    concepts, scales = pool.concepts[places], pool.scales[places]
    gram = target.cosines(concepts, concepts)

    error = (1 - known.r2) * known.variance
    near_error = error if known.nearly_full_error is None else known.nearly_full_error**2
    covariance = _DISTURBANCE * target.noise(concepts, error, near_error, source.calls)
    variances, axes = np.linalg.eigh(covariance * np.outer(scales, scales))
    factor = axes * np.sqrt(np.where(variances > 1e-12 * variances[-1], variances, 0))

    products = pool.products[places] + rng.normal(size=(len(sizes), len(places))) @ factor.T
    rivals = CandidatePool(concepts, scales, gram.__getitem__, products[0], pool.energy, pool.total)
    effects = np.zeros(products.shape)
    starts = _forward_selections(gram, products, sizes.max(), np.ones(len(places), bool))
    and_starts = _forward_selections(gram, products, sizes.max(), ~concepts.is_or)
    for repeat, size in enumerate(sizes):
        disturbed = replace(rivals, products=products[repeat])
        other = _polished(disturbed, starts[repeat][:size])
        if repeat % 2 and concepts.is_or.any():  # as a search with both gates also starts from ANDs
            second = _polished(disturbed, and_starts[repeat][:size])
            if second.error - other.error <= (_TIE - 1) * selection.error:
                other = second
                other.simplify()
        effects[repeat, other.at] = other.effects
    return effects[:, : len(selection)]


def _polished(pool: CandidatePool, start: list[int]) -> ForwardSelection:
    selection = ForwardSelection(pool, start)
    if len(start) <= 2 * READABLE:  # swaps among more take too long, and only add confidence
        selection.polish()
    return selection


def _forward_selections(
    gram: Floats, products: Floats, size: int, allowed: Masks
) -> list[list[int]]:
    """Choose up to `size` allowed candidates greedily for each row of products, all at once."""
    rows, products = np.arange(len(products)), products.copy()
    lengths, basis = np.ones(products.shape), np.zeros((len(rows), size, len(gram)))
    chosen = []
    for step in range(size):
        is_new = (lengths > _NEW) & allowed
        if not is_new.any(axis=1).all():
            break
        best = np.where(is_new, products**2 / np.maximum(lengths, _NEW), -1).argmax(axis=1)
        root = np.sqrt(lengths[rows, best, None])
        known = basis[rows, None, :step, best] @ basis[:, :step]
        basis[:, step] = (gram[best] - known[:, 0]) / root
        products -= basis[:, step] * products[rows, best, None] / root
        lengths -= basis[:, step] ** 2
        chosen.append(best)
    return [list(map(int, row)) for row in np.transpose(chosen)]


def _other_sizes(
    source: Concepts, selection: ForwardSelection, error: float, wanted: float | None
) -> Array:
    """Simulate the number of concepts with which other seeds would reach a `wanted` R²."""
    from scipy.special import ndtri

    if wanted is None or source.r2_interval is None:
        return np.full(_REPEATS, len(selection))
    deviates = math.sqrt(2) * ndtri((np.arange(_REPEATS) + 0.5) / _REPEATS)
    others = source.r2 + deviates * np.ptp(source.r2_interval) / (2 * _Z)
    missed = (1 - source.r2) * source.fidelity.variance
    # The errors that the same concepts would have under those seeds:
    errors = error - deviates * 2 * math.sqrt(max(error, 0.0) * missed / source.calls)
    allowed = np.array([allowance(source, wanted, min(r2, 1.0)) for r2 in others])
    leeway = allowed * source.fidelity.variance - errors
    losses = selection.losses() if len(selection) > 1 else np.array([error])
    change = np.searchsorted(np.cumsum(np.sort(losses)), np.abs(leeway))
    sizes = len(selection) + np.where(leeway > 0, -change, change)
    return np.asarray(np.clip(sizes, 1, READABLE))

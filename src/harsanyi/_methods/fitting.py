"""A few concepts with refitted effects, through v(∅) and v(N)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from harsanyi._core import lattice
from harsanyi._core.feedback import progress
from harsanyi._core.lattice import Floats
from harsanyi._core.result import Result
from harsanyi._methods.selection import Codes, Selection, cosines, inverse_lengths, solve

_POOL = 400  # candidates taken from each look at all 2^n
_LOOK_AT = (0, 4, 10)  # sizes at which to look; later, whenever the size has grown by half
_DETOURS = (4, 8)


@dataclass(frozen=True)
class Choice:
    """Non-empty concepts, their effects, and the mean squared error with 1, 2, ... of them."""

    codes: Codes
    effects: Floats
    errors: list[float]


def fit(result: Result, size: int, enough: float) -> Choice:
    """The best `size` concepts of a complete table, or fewer once the error is `enough`."""
    n, dividends = len(result.names), result.terms.mean
    target = _target(dividends)
    total, energy = float(target[-1]), float(target @ target / len(target))
    products = _products(target)
    # The set of all variables costs almost no error whatever its effect, so it can take up
    # what the others leave of the total.
    always = np.append(lattice.largest(np.abs(dividends[1:]), 2 * size) + 1, (1 << n) - 1)
    sizes = lattice.orders(n)

    def look(codes: Codes, effects: Floats) -> Selection:
        promising = _promising(products, sizes, codes, effects)
        neighbours = codes[:64, None] ^ (1 << np.arange(n))
        pool = np.unique(np.concatenate([always, codes, promising, neighbours.ravel()]))
        pool = pool[pool > 0]
        return Selection(pool, products[pool], total, energy, codes)

    selection, errors = _grow(look, size, max(enough, 1e-13 * energy))
    codes = selection.codes
    if result.terms.draws is None:
        return Choice(codes, solve(codes, products[None, codes], np.array([total]))[0], errors)
    # The fit is linear in the target, so the draws' effects average to the mean's.
    draws = np.array([_products(_target(draw))[codes] for draw in result.terms.effects])
    return Choice(codes, solve(codes, draws, result.terms.effects[:, 1:].sum(axis=1)), errors)


def refit(summary: Result, size: int, enough: float) -> Choice:
    """The best of a fitted summary's own concepts.

    The summary's residual is orthogonal to any change of effects that keeps their sum, so the
    error of the smaller fit is the summary's error plus its distance from the summary.
    """
    own = np.array(
        [lattice.to_code(summary.terms.term(row + 1).members) for row in range(len(summary.terms))]
    )
    order = np.argsort(own)
    pool, effects = own[order], np.atleast_2d(summary.terms.effects)[:, 1:][:, order]
    scale = inverse_lengths(pool)
    products = (effects / scale) @ cosines(pool, pool) / scale
    mean = products.mean(axis=0)
    energy = (
        float(mean @ effects.mean(axis=0)) + (1 - summary.evidence.r2) * summary.evidence.variance
    )
    total = summary.evidence.prediction - summary.masked_output
    selection, errors = _grow(lambda at, _: Selection(pool, mean, total, energy, at), size, enough)
    codes = selection.codes
    fitted = solve(codes, products[:, np.searchsorted(pool, codes)], effects.sum(axis=1))
    return Choice(codes, fitted if summary.terms.draws else fitted[0], errors)


def _grow(
    look: Callable[[Codes, Floats], Selection], size: int, enough: float
) -> tuple[Selection, list[float]]:
    selection, errors, looked = look(np.zeros(0, np.int64), np.zeros(0)), [], 0
    with progress(size, "Fitting", "concepts") as advance:
        for count in range(1, size + 1):
            selection.add()
            last = count == size or selection.error <= enough
            if count in _LOOK_AT or count >= max(1.5 * looked, _LOOK_AT[-1]) or last:
                selection, looked = look(selection.codes, selection.effects), count
            if count <= 50 or looked == count:
                selection.polish()
            errors.append(selection.error)
            advance(1)
            if selection.error <= enough:
                return selection, errors
    for extra in filter(selection.has_room, _DETOURS):
        selection = selection.detour(extra)
    return selection, [*errors[:-1], selection.error]


def _target(dividends: Floats) -> Floats:
    """v(T) - v(∅)."""
    table = dividends.copy()
    table[0] = 0
    return lattice.subset_sums(table)


def _products(target: Floats) -> Floats:
    """The mean of target times indicator, for every set at once. Overwrites `target`."""
    target /= len(target)
    return lattice.superset_sums(target)


def _promising(products: Floats, sizes: lattice.Array, codes: Codes, effects: Floats) -> Codes:
    """The sets whose indicators have the largest cosine with the residual."""
    # 2^-|S ∪ A| factors over the high and the low bits, so the fit's part is one matrix product.
    low = lattice.width(products) // 2
    halves = [(len(products) >> low, codes >> low), (1 << low, codes & ((1 << low) - 1))]
    upper, lower = (0.5 ** np.bitwise_count(np.arange(k)[:, None] | part) for k, part in halves)
    scores = ((upper * effects) @ lower.T).ravel()
    scores -= products
    np.ldexp(np.square(scores, out=scores), sizes, out=scores)
    return lattice.largest(scores, _POOL).astype(np.int64)

"""Compute all 2^n dividends from the value of every mask, and say what rounding does to them."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from harsanyi._core import cubes, lattice
from harsanyi._core.concepts import Concepts
from harsanyi._core.feedback import warn
from harsanyi._core.fidelity import Fidelity
from harsanyi._core.game import Evaluation, Game, check_memory
from harsanyi._core.lattice import Array, Floats, Positions
from harsanyi._core.subject import Subject
from harsanyi._core.terms import Dense, Sparse

MAX_VARIABLES = 26  # the table then takes 512 MiB
MAX_INPUTS = 1 << 22  # of the model, that a game may use without a budget
_USUAL_VARIABLES = 20
_COARSE = 1e-4  # float16, bfloat16 and TF32 are coarser than this
_ASKED_AGAIN = 4  # masks
_NEGLIGIBLE = 1e-4  # of the range of values; float32 arithmetic varies by less with the batch


def affordable(game: Game) -> int:
    """Count the most live variables for which a complete table needs no budget."""
    most = 12 if game.costly else _USUAL_VARIABLES
    if game.inputs == 1 or game.table_cost() <= MAX_INPUTS:
        return most
    return min(most, max(0, math.floor(math.log2(MAX_INPUTS / game.inputs))))


def exact(game: Game, budget: int = 0) -> Concepts:
    """Compute all dividends. Those of null variables are listed up to 20 variables, or `budget`."""
    n, live = len(game.names), game.live
    listed = n <= _USUAL_VARIABLES or (n <= MAX_VARIABLES and budget >= 1 << n)
    check_memory(game.draws or 1, 1 << (n if listed else len(live)))
    result = _of_live(game)
    if result.subject.precision > _COARSE:
        result = _with_rounding_note(result)
    if not game.null:
        return result
    if (noise := result.fidelity.noise) is not None:  # a mean over the sets of each order
        shares = [math.comb(len(live), k) / math.comb(n, k) for k in range(1, len(live) + 1)]
        result = result.with_fidelity(noise=np.pad(noise * shares, (0, len(game.null))))
    terms = (_dense_terms if listed else _sparse_terms)(result.terms.effects, live, n)
    subject = replace(result.subject, null=game.null)
    return replace(result, names=game.names, terms=terms, subject=subject)


def subset_codes(positions: Iterable[int]) -> Array:
    """Return the table index of each subset of some variables, in the order of their own table."""
    codes = np.zeros(1, np.intp)
    for position in positions:
        codes = np.concatenate([codes, codes | 1 << position])
    return codes


def _dense_terms(dividends: Floats, live: Positions, n: int) -> Dense:
    """Put the dividends of the live variables among zeros."""
    effects = np.zeros((*dividends.shape[:-1], 1 << n))
    effects[..., subset_codes(live)] = dividends
    return Dense(n, effects)


def _sparse_terms(dividends: Floats, live: Positions, n: int) -> Sparse:
    """List the sets of the live variables alone."""
    sets: Array = cubes.pack_sets([()], n)
    for bit in cubes.singles(n)[list(live)]:
        sets = np.vstack([sets, sets | bit])
    return Sparse(n, dividends, sets, np.zeros(len(sets), dtype=bool))


def _of_live(game: Game) -> Concepts:
    """Compute the complete table of the live variables."""
    names, replicated = tuple(game.names[j] for j in game.live), game.replicated()
    found = (replicated or game).live_table()
    subject = found.describe(game.subject)
    if replicated is not None:
        result = from_values(found.values[0].copy(), names, subject)
        result = result.with_fidelity(noise=monte_carlo_noise(found.values))
    else:
        if not game.probed:
            subject = subject.noted(*_batch_notes(game, found))
        result = from_values(found.values, names, subject)
    return result.with_fidelity(sample_error=found.sample_error) if subject.rows else result


def from_values(values: Floats, names: tuple[str, ...], subject: Subject) -> Concepts:
    """Turn a table of values into its concepts, in place."""
    mean = values if values.ndim == 1 else values.mean(axis=0)
    variance = _variance(mean)
    error = _rounding_error(subject, float(np.hypot(mean.mean(), np.sqrt(variance))))
    return Concepts(
        names=names,
        kind="complete",
        prediction=float(mean[-1]),
        calls=len(mean),
        terms=Dense(len(names), lattice.moebius(values)),
        subject=subject,
        fidelity=Fidelity(variance=variance, rounding=error),
    )


def _variance(values: Floats) -> float:
    """Compute the variance in pieces, and from the first value, so that a constant gives 0."""
    pieces = values.reshape(-1, min(len(values), 1 << 15))
    moments = np.array([(d.mean(), d.var()) for d in (piece - values[0] for piece in pieces)])
    return float(moments[:, 0].var() + moments[:, 1].mean())


def monte_carlo_noise(values: Floats) -> Floats:
    """Return the strength by order of the error in a mean over D draws (row 0).

    The mean over half of the draws differs from it with variance s²/(D/2) - s²/D, which is the
    variance s²/D of its own error.
    """
    errors = lattice.moebius(values[1:] - values[0])
    return lattice.mean_by_order(np.abs(errors).mean(axis=0))


def _batch_notes(game: Game, table: Evaluation) -> list[str]:
    """Ask for a few masks again, in another batch, and say if the answers differ.

    Noise in any value reaches the dividend of all variables, so where that is zero none is asked.
    """
    n, values = len(game.live), np.atleast_2d(table.values)
    rounding_gap = 16 * table.precision * max(values.max(), -values.min())
    top = values
    for _ in range(n):
        top = np.subtract(*np.hsplit(top, 2))
    if np.abs(top).max() <= rounding_gap * 2 ** (n / 2):
        return []
    codes = np.unique(np.linspace(0, values.shape[1] - 1, _ASKED_AGAIN).astype(int))[::-1]
    masks = np.array([lattice.mask_range(code, code + 1, n)[0] for code in codes.tolist()])
    gap = np.abs(game.restrict(game.live).evaluate(masks).values - values[:, codes]).max()
    if gap <= rounding_gap + _NEGLIGIBLE * np.ptp(values):
        return []
    return [
        f"A mask's value depends on its batch: asked again, it moved by up to {gap:.2g}. The "
        "concepts hold that noise, whose variance doubles with each order. Draw the random parts "
        "once, and use them for every mask."
    ]


def _with_rounding_note(result: Concepts) -> Concepts:
    order = _rounding_dominates_from(result)
    reach = f"dominates from order {order}" if order else "dominates no order here"
    note = (
        f"The model computes in half precision or TF32, and rounding {reach}. For reliable "
        "effects, convert it to float32, and on a GPU set allow_tf32 = False in "
        "torch.backends.cudnn and torch.backends.cuda.matmul."
    )
    warn(note)
    return result.with_note(note)


def _rounding_error(subject: Subject, size: float) -> float:
    """Return the standard deviation of rounding in a value of that size.

    Floats near x lie 0.72 eps x apart on average, and the error is uniform over one such gap.
    """
    return float(0.72 * subject.precision * max(size, subject.magnitude) / np.sqrt(12))


def rounding_floor(result: Concepts) -> Floats:
    """Return by order the mean |I(S)| from rounding alone, whose sd grows as 2^(|S|/2)."""
    orders = np.arange(1, len(result.names) + 1)
    return np.asarray(result.fidelity.rounding * np.sqrt(2 / np.pi) * 2.0 ** (orders / 2))


def _rounding_dominates_from(result: Concepts) -> int | None:
    """Find the first order at which rounding makes up half of the strength or more."""
    effects = np.atleast_2d(np.abs(result.terms.effects)).mean(axis=0)
    drowned = np.flatnonzero(lattice.mean_by_order(effects) <= 2 * rounding_floor(result))
    return int(drowned[0]) + 1 if len(drowned) else None

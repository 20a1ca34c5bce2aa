"""A row's cubes as dividends: all of them where they can be listed, and else the low orders."""

from dataclasses import replace
from typing import Any

import numpy as np

from harsanyi._core import cubes, lattice
from harsanyi._core.concepts import Concepts
from harsanyi._core.cubes import Cubes
from harsanyi._core.fidelity import Fidelity
from harsanyi._core.lattice import Floats
from harsanyi._core.subject import Subject
from harsanyi._core.terms import Dense, Sparse

_ROUNDING = 1e-13  # of the largest effect; what is smaller is left over from values that cancel
_DENSE = 20  # variables, up to which a result holds all 2^n concepts, as that of any model does
_MOST_LISTED = 200_000
_MOST_WORK = 2_000_000  # words in the dividends of single cubes, before equal ones are added up
_MASKS = 1024  # from which the variance of a game is estimated, if it cannot be listed


def result_of_cubes(game: Cubes, names: tuple[str, ...], subject: Subject) -> Concepts:
    """Turn a row's game into an exact result."""
    listed = _expanded(game, _MOST_LISTED)
    terms: Dense | Sparse
    if game.n <= _DENSE:
        terms = _dense(game, listed)
        variance = terms.table.var()
    else:
        terms = _sparse(low_orders(game), whole=game) if listed is None else _sparse(listed)
        variance = _variance(game, listed)
    fidelity = Fidelity(
        variance=float(variance) if terms.mean[1:].any() else 0.0,
        rounding=2.0**-52 * float(np.abs(game.weights).max()),
    )
    return Concepts(
        names=names,
        kind="complete",
        prediction=game.prediction,
        calls=0,
        terms=terms,
        subject=subject,
        fidelity=fidelity,
    )


def _table(game: Cubes) -> Floats:
    """Evaluate all 2^n masks. A cube is a test of the high bits times a test of the low."""
    from scipy.sparse import csr_array

    low = game.n // 2
    high_tests, high_places = _tests(game, low, game.n - low)
    low_tests, low_places = _tests(game, 0, low)
    shape = (high_tests.shape[0], low_tests.shape[0])
    weights = csr_array((game.weights, (high_places, low_places)), shape)
    return np.asarray((high_tests.T @ (weights @ low_tests)).toarray().ravel())


def low_orders(game: Cubes) -> Cubes:
    """List the dividends of up to two variables, as cubes with nothing absent.

    A cube gives its weight to its present variables, times -1 for each absent one that joins them.
    """
    from scipy.sparse import triu

    n, bits = game.n, cubes.singles(game.n)
    free, _, free_absent = _with_present(game, 0)
    lone, lone_present, lone_absent = _with_present(game, 1)
    two, two_present, _ = _with_present(game, 2)
    mixed = (lone_present.T * lone) @ lone_absent
    alike = (free_absent.T * free) @ free_absent + (two_present.T * two) @ two_present
    pairs = triu(alike - mixed - mixed.T, 1).tocoo()
    sets = np.vstack([cubes.pack_sets([()], n), bits, bits[pairs.row] | bits[pairs.col]])
    weights = np.concatenate([[free.sum()], lone @ lone_present - free @ free_absent, pairs.data])
    return Cubes(n, sets, np.zeros_like(sets), weights)


def _with_present(game: Cubes, count: int) -> tuple[Floats, Any, Any]:
    """Take the cubes with `count` present variables: weights, and both sides as sparse matrices."""
    rows = cubes.sizes(game.present) == count
    sides = (cubes.incidence(side[rows], game.n) for side in (game.present, game.absent))
    return game.weights[rows], next(sides), next(sides)


def _tests(game: Cubes, shift: int, count: int) -> tuple[Any, lattice.Array]:
    """List the masks of `count` variables that pass each distinct test, and each cube's test."""
    from scipy.sparse import csr_array

    window = np.uint64((1 << count) - 1)
    present, absent = (side >> np.uint64(shift) & window for side in (game.present, game.absent))
    kinds, places = cubes.distinct(absent << 32 | present)
    needed, barred = (kinds & window).astype(np.int16), (kinds >> 32).astype(np.int16)
    return csr_array(np.arange(1 << count, dtype=np.int16) & (needed | barred) == needed), places


def _expanded(game: Cubes, limit: int) -> Cubes | None:
    """List a game's dividends, unless they are over `limit` or take too long to find."""
    is_quick = (2.0 ** cubes.sizes(game.absent)).sum() * game.absent.shape[1] <= _MOST_WORK
    return game.expanded(limit) if is_quick else None


def _dense(game: Cubes, listed: Cubes | None) -> Dense:
    effects: lattice.Array
    if listed is None:
        effects = lattice.moebius(_table(game))
    else:
        effects = np.bincount(listed.present[:, 0].astype(np.intp), listed.weights, 1 << game.n)
    return Dense(game.n, np.where(_is_real(effects), effects, 0.0))


def _sparse(dividends: Cubes, whole: Cubes | None = None) -> Sparse:
    dividends = dividends.merged()  # which puts the empty set first
    kept = _is_real(dividends.weights)
    is_or = np.zeros(kept.sum(), dtype=bool)
    return Sparse(dividends.n, dividends.weights[kept], dividends.present[kept], is_or, whole)


def _is_real(effects: lattice.Array) -> lattice.Masks:
    real: lattice.Masks = np.abs(effects) > _ROUNDING * np.abs(effects[1:]).max(initial=0)
    real[0] = True
    return real


def _variance(game: Cubes, dividends: Cubes | None) -> float:
    """Find the variance over uniform masks, from a sample of them if need be.

    It is the sum over non-empty T of the square of c(T), the sum of I(S) / 2^|S| over S ⊇ T.
    """
    if dividends is not None:
        sets = dividends.present
        shares = dividends.weights / 2.0 ** cubes.sizes(sets)
        halved = replace(game, present=np.zeros_like(sets), absent=sets, weights=shares)
        if (signed := _expanded(halved, _MOST_WORK)) is not None:
            return float(np.sum(signed.weights[signed.present.any(axis=1)] ** 2))
    return float(game.values(np.random.default_rng(0).random((_MASKS, game.n)) < 0.5).var())

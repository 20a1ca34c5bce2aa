"""A row's cubes as dividends: all of them where they can be listed, and else the low orders."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from harsanyi._core import cubes, lattice
from harsanyi._core.concepts import Concepts
from harsanyi._core.cubes import Cubes
from harsanyi._core.fidelity import Fidelity
from harsanyi._core.lattice import Floats
from harsanyi._core.subject import Subject
from harsanyi._core.terms import Dense, Sparse

ROUNDING = 1e-13  # of the largest effect; what is smaller is left over from values that cancel
_DENSE = 20  # variables, up to which a result holds all 2^n concepts, as that of any model does
_QUICK = 14  # variables, whose table costs less than following the trees
_MOST_LISTED = 200_000
_MOST_WORK = 1_000_000  # dividends of single cubes, before equal ones are added up
_MASKS = 1024  # from which the variance of a game is estimated, if it cannot be listed


def result_of_cubes(game: Cubes, names: tuple[str, ...], subject: Subject) -> Concepts:
    listed = _listed(game)
    terms: Dense | Sparse
    if game.n <= _DENSE:
        terms = _dense(game, listed)
        variance = terms.table.var()
    elif listed is not None:
        terms, variance = _sparse(listed), _variance(listed)
    else:
        terms = _sparse(low_orders(game), whole=game)
        variance = game.values(np.random.default_rng(0).random((_MASKS, game.n)) < 0.5).var()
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


def quick_terms(game: Cubes) -> Dense | Sparse:
    """For one of many rows: all dividends of a few variables, and else the low orders."""
    return _dense(game, None) if game.n <= _QUICK else _sparse(low_orders(game), whole=game)


def comparable(games: Sequence[Cubes]) -> list[Cubes]:
    """The dividends of several games: all of them or, if one has too many, the low orders."""
    listed = [found for found in takewhile(bool, map(_listed, games)) if found]
    return listed if len(listed) == len(games) else [low_orders(game) for game in games]


def table(game: Cubes) -> Floats:
    """The values of all 2^n masks. A cube is a test of the high bits times a test of the low."""
    from scipy.sparse import csr_array

    low = game.n // 2
    high_tests, high_places = _tests(game, low, game.n - low)
    low_tests, low_places = _tests(game, 0, low)
    shape = (high_tests.shape[0], low_tests.shape[0])
    weights = csr_array((game.weights, (high_places, low_places)), shape)
    return np.asarray((high_tests.T @ (weights @ low_tests)).toarray().ravel())


def low_orders(game: Cubes) -> Cubes:
    """The dividends of up to two variables, as cubes with nothing absent.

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
    """The cubes that need `count` variables present: weights, and both sides as sparse matrices."""
    rows = cubes.sizes(game.present) == count
    sides = (cubes.incidence(side[rows], game.n) for side in (game.present, game.absent))
    return game.weights[rows], next(sides), next(sides)


def _tests(game: Cubes, shift: int, count: int) -> tuple[Any, lattice.Array]:
    """For `count` variables: the masks that pass each distinct test, and each cube's test."""
    from scipy.sparse import csr_array

    window = np.uint64((1 << count) - 1)
    present, absent = (side >> np.uint64(shift) & window for side in (game.present, game.absent))
    kinds, places = cubes.distinct(absent << 32 | present)
    needed, barred = (kinds & window).astype(np.int16), (kinds >> 32).astype(np.int16)
    return csr_array(np.arange(1 << count, dtype=np.int16) & (needed | barred) == needed), places


def _listed(game: Cubes) -> Cubes | None:
    if (2.0 ** cubes.sizes(game.absent)).sum() > _MOST_WORK:
        return None
    return game.expanded(_MOST_LISTED)


def _dense(game: Cubes, listed: Cubes | None) -> Dense:
    effects: lattice.Array
    if listed is None:
        effects = lattice.moebius(table(game))
    else:
        effects = np.bincount(listed.present[:, 0].astype(np.intp), listed.weights, 1 << game.n)
    return Dense(game.n, np.where(_is_real(effects), effects, 0.0))


def _sparse(dividends: Cubes, whole: Cubes | None = None) -> Sparse:
    dividends = dividends.merged()  # which puts the empty set first
    kept = _is_real(dividends.weights)
    is_or = np.zeros(kept.sum(), dtype=bool)
    return Sparse(dividends.n, dividends.weights[kept], dividends.present[kept], is_or, whole)


def _is_real(effects: lattice.Array) -> lattice.Masks:
    real: lattice.Masks = np.abs(effects) > ROUNDING * np.abs(effects[1:]).max(initial=0)
    real[0] = True
    return real


def _variance(dividends: Cubes) -> float:
    """Over uniform masks: the sum of the squares of c(T) = Σ over S ⊇ T of I(S) / 2^|S|, T ≠ ∅."""
    sets = dividends.present
    shares = dividends.weights / 2.0 ** cubes.sizes(sets)
    halved = Cubes(dividends.n, np.zeros_like(sets), sets, shares)
    signed = halved.expanded(np.iinfo(np.intp).max)
    assert signed is not None
    return float(np.sum(signed.weights[signed.present.any(axis=1)] ** 2))

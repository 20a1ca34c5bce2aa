"""One row's result and its summary, made from its block when they are asked for."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from harsanyi._core import cubes
from harsanyi._core.concepts import Concepts, Origin
from harsanyi._core.cubes import Bits
from harsanyi._core.fidelity import Fidelity, r_squared
from harsanyi._core.lattice import Floats
from harsanyi._core.subject import UNUSED, Subject, scalar
from harsanyi._core.terms import Dense, Sparse
from harsanyi._runs.blocks import Block, places
from harsanyi._runs.store import Settings
from harsanyi._runs.threads import single_threaded

if TYPE_CHECKING:  # which keeps numba out of runs that have no trees
    from harsanyi._trees.explainer import TreeExplainer

_MASKS = 2048  # on which a summary is compared with the concepts that were measured
_SHARED_OUT = (
    "Only the model's leading interactions were measured in this row. Each variable's effect "
    "includes its share of the others."
)


def exact_result(block: Block, place: int, trees: "TreeExplainer | None") -> Concepts | None:
    """Return all of a row's dividends, if its block has them."""
    if len(block.wholes):
        return block.wholes[place] if block.wholes[place].exact else None
    if trees is not None and block.features is not None:
        result = trees.result(block.features[place], block.names, _subject(block, place))
        return result.with_fidelity(sample_error=block.sample_error)
    if len(block.summaries) or block.checks is not None:
        return None
    sets, effects = _dividends(block, place)
    n = len(block.names)
    table = np.zeros(1 << n)
    table[sets[:, 0]] = effects
    terms = Dense(n, table)
    return _complete(block, place, terms, float(terms.table.var()))


def summary(
    block: Block, place: int, trees: "TreeExplainer | None", settings: Settings
) -> Concepts:
    """Return a row's stored summary, or else make it."""
    if len(block.summaries):
        return block.summaries[place]
    with single_threaded():  # which also keeps the warnings, as notes, in the summary
        whole = exact_result(block, place, trees)
        return (
            _measured_summary(block, place, settings) if whole is None else settings.summary(whole)
        )


def _subject(block: Block, place: int) -> Subject:
    cells = block.cells
    values = tuple(scalar(cells[name][place]) if name in cells else UNUSED for name in block.names)
    predicted = None if block.predicted is None else scalar(block.predicted[place])
    return replace(block.subject, values=values, predicted=predicted)


def _dividends(block: Block, place: int) -> tuple[Bits, Floats]:
    """List a row's known dividends: the empty set's, each variable's, and those not zero."""
    assert block.dividends is not None
    n, row = len(block.names), block.dividends.matrix[[place]]
    sets = [cubes.pack_sets([()], n), cubes.singles(n), block.dividends.sets[row.indices]]
    return np.vstack(sets), np.concatenate([block.masked[[place]], block.own[place], row.data])


def _complete(block: Block, place: int, terms: Dense | Sparse, variance: float) -> Concepts:
    rounding = 2.0**-52 * float(np.abs(terms.effects).max())
    return Concepts(
        names=block.names,
        kind="complete",
        prediction=float(block.prediction[place]),
        calls=1 << len(block.names),
        terms=terms,
        subject=_subject(block, place),
        fidelity=Fidelity(variance=variance, rounding=rounding, sample_error=block.sample_error),
    )


def _measured_summary(block: Block, place: int, settings: Settings) -> Concepts:
    """Summarise the game that has a row's measured interactions and its Shapley values.

    Its R² to the model comes from the few random masks that were measured for that purpose.
    """
    assert block.checks is not None and block.check_masks is not None
    n, (sets, dividends) = len(block.names), _dividends(block, place)
    shares = dividends[n + 1 :] / cubes.sizes(sets[n + 1 :])
    effects = dividends.copy()
    effects[1 : n + 1] = block.shapley[place] - shares @ cubes.incidence(sets[n + 1 :], n)
    kept = (effects != 0) | (np.arange(len(effects)) == 0)
    terms = Sparse(n, effects[kept], sets[kept], np.zeros(kept.sum(), dtype=bool))
    masks = np.random.default_rng(0).random((_MASKS, n)) < 0.5
    values = terms.values(masks)
    found = settings.summary(_complete(block, place, terms, float(values.var())))

    shortening = float(np.mean((found(masks) - values) ** 2))
    errors = block.checks[place] - terms.values(block.check_masks)
    squares = [shortening + error for error in _mean_square_bounds(errors)]
    r2, high, low = (r_squared(error, values.var() + error - shortening) for error in squares)
    assert isinstance(found.terms, Sparse)
    known = np.append(dividends, np.nan)[places(found.terms.sets, sets)]
    fidelity = Fidelity(
        variance=float(values.var() + np.mean(errors**2)),
        r2=r2,
        r2_interval=(low, high),
        estimated=True,
        sample_error=block.sample_error,
        dividends=np.where(found.terms.is_or, np.nan, known),
        notes=() if np.allclose(effects, dividends) else (_SHARED_OUT,),
    )
    origin = Origin(block.shapley[place], without_each=found.prediction - block.last_steps[place])
    calls = n + len(sets) + len(errors)
    return replace(found, kind="fitted", calls=calls, fidelity=fidelity, origin=origin)


def _mean_square_bounds(errors: Floats) -> tuple[float, float, float]:
    """Estimate the mean square of some errors, with the bounds of its 95% interval."""
    from scipy.special import chdtri

    total, count = float(errors @ errors), len(errors)
    return total / count, total / chdtri(count, 0.025), total / chdtri(count, 0.975)

"""Rare rules: large effects that need so many variables present that uniform masks miss them.

A rule of k variables and effect E holds E² / 2^k of the variance, whether or not a uniform mask
meets it. The full mask always does, so a sparse fit gains a large term that few masks hold.
Until the masks settle which variables that term needs, a cross-validated R² may be far too high.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harsanyi._core.lattice import Array, Floats, Masks, Positions
from harsanyi._solve.estimate import teachers
from harsanyi._solve.estimate.calls import Calls
from harsanyi._solve.estimate.terms import Sample, positions
from harsanyi._solve.sampling import NEARLY_FULL

_TOLERANCE = 1 / 9  # hidden variance, over that which is seen, that overstates R² by 0.1
_RARE = 2.0**-5  # of all masks; a rule that holds on more shows in cross-validation
_UNSEEN = 4  # uniform masks that a rule may have been due, beyond those that met it
_MANY = 4  # the fewest variables of a rare rule
_STEEP = 0.7  # the share of the least effect that matters which one step must make, to be a cliff
_SUPPORTED = 0.75  # an effect with a larger variance for unit noise rests on a single call
_OUTLYING, _UNUSUAL = 6, 3  # fitted and held-out misses, over the typical miss on uniform masks


@dataclass(frozen=True)
class Survey:
    """A sparse fit to `Calls.gains`, with what the masks leave open."""

    doubtful: list[Positions]  # sets on which the fit may be far off, the worst first
    trusted: teachers.Few  # the terms that are not doubtful
    rules: teachers.Few  # large terms of many variables, which are best fitted apart
    settled: Masks  # for each of those, whether the calls leave no doubt of its variables
    stake: float  # the variance that the doubtful terms may hide
    unit: float  # of all these, which later calls may change
    least: float  # the least effect, in the game's unit, that can put too much variance in doubt

    def misses(self, calls: Calls, rows: Array | slice = np.s_[:]) -> Floats:
        """How far some calls lie from what the trusted terms give, in the game's unit."""
        gains = calls.unit * calls.gains[:, rows].mean(axis=0)
        return np.asarray(gains - self.unit * self.trusted.mean_on(calls.masks[rows]))


def survey(calls: Calls, suspects: Sequence[Positions]) -> Survey:
    """`suspects` are the sets that probes have isolated."""
    few = teachers.fit_few(calls.masks, calls.gains, suspects)
    allowed = max(_TOLERANCE * calls.gains.mean(axis=0)[calls.uniform].var(), 1e-12)
    least = np.sqrt(allowed / _plausible(calls, 0))
    squares = few.effects.mean(axis=0) ** 2
    large = few.take(squares > (_STEEP * least) ** 2).sets
    shares = [
        _share_in_doubt(calls, members, spread < _SUPPORTED, suspects, _twins(members, large))
        for members, spread in zip(few.sets, few.spread, strict=True)
    ]
    stakes = squares * shares
    doubtful = stakes > allowed
    worst_first = [few.sets[row] for row in np.argsort(-stakes, kind="stable") if doubtful[row]]

    many = np.array([len(members) >= _MANY for members in few.sets])
    unmet = ~Sample(calls.masks[calls.uniform]).ands(few.sets).any(axis=1)
    apart = many & (squares > (_STEEP * least) ** 2) & (unmet | (stakes == 0))
    return Survey(
        worst_first + _unexplained(calls, few, least),
        few.take(~doubtful),
        few.take(apart),
        stakes[apart] == 0,
        float(stakes[doubtful].sum()),
        calls.unit,
        float(least * calls.unit),
    )


def cliff(calls: Calls, found: Survey) -> float:
    """The largest jump between neighbouring masks that no trusted term explains, or 0.

    A smooth model may also stray far from a fit near the full mask, but it does so gradually.
    """
    misses = found.misses(calls)
    inside = Sample(calls.masks).ands(found.doubtful).any(axis=0)
    jump = 0.0
    for row in np.flatnonzero(inside):
        distances = (calls.masks != calls.masks[row]).sum(axis=1)
        changes = np.abs(misses - misses[row])
        steep = (distances <= NEARLY_FULL) & (changes > _STEEP * found.least * distances)
        jump = max(jump, changes[steep].max(initial=0.0))
    return float(jump)


def leftover(calls: Calls, found: Survey, errors: Floats) -> tuple[float, float]:
    """A held-out miss that may be one more rule, in the game's unit, and the variance at stake.

    This is for a game that has shown a rule already, and whose calls ran out during the search.
    """
    if calls.uniform[-3:].any():  # the seed's sequence went on afterwards
        return 0.0, 0.0
    miss = float(np.abs(errors[~calls.uniform]).max())
    typical = np.sqrt(np.mean(errors[calls.uniform] ** 2))
    if miss <= max(_STEEP * found.least / calls.unit, _UNUSUAL * typical):
        return 0.0, 0.0
    return miss * calls.unit, miss**2 * _plausible(calls, 0)


def _plausible(calls: Calls, hits: int) -> float:
    """The largest share of all masks for a rare rule that `hits` uniform masks have met."""
    return min((hits + _UNSEEN) / int(calls.uniform.sum()), _RARE)


def _twins(members: Positions, large: list[Positions]) -> list[Positions]:
    """Large terms with other variables in place of one. A shorter rule may lie behind both."""
    if len(members) <= _MANY:
        return []
    own = set(members)
    return [other for other in large if len(own - {*other}) == 1 and {*other} - own]


def _share_in_doubt(
    calls: Calls,
    members: Positions,
    supported: bool,
    suspects: Sequence[Positions],
    twins: list[Positions],
) -> float:
    """The share of all masks on which a term may be wrong, for all that the calls show.

    Any set that explains the same calls lies within the variables that those calls share, and
    holds each variable whose lack alone keeps some other call out. If the two agree, it is settled.
    That argument fails for a term that only patches another's miss on one call, and for
    calls on which one of its `twins` stands in for it.
    """
    hits = calls.holding(members)
    plausible = _plausible(calls, int(hits[calls.uniform].sum()))
    shared = np.asarray(calls.masks[hits].all(axis=0))
    if not supported and positions(shared) not in suspects:
        return plausible
    alone = ~Sample(calls.masks).ands(twins).any(axis=0) if twins else np.s_[:]
    lacking = ~calls.masks[alone][:, shared]
    needed = lacking[lacking.sum(axis=1) == 1].any(axis=0)
    return 0.0 if needed.all() else min(plausible, 0.5 ** int(needed.sum()))


def _unexplained(calls: Calls, few: teachers.Few, least: float) -> list[Positions]:
    """The variables of well-filled masks that the fit misses by far.

    Game that cancel on the full mask leave no term in the fit, and show only so.
    """
    misses = np.abs(calls.gains.mean(axis=0) - few.mean_on(calls.masks))
    typical = np.sqrt(np.mean(misses[calls.uniform] ** 2))
    filled = ~calls.uniform & (2 * calls.masks.sum(axis=1) > calls.n)
    rows = np.flatnonzero(filled & (misses > max(least, _OUTLYING * typical)))
    return [positions(calls.masks[row]) for row in sorted(rows, key=lambda row: -misses[row])]

"""Find rare rules: large effects that need so many variables that uniform masks miss them.

A rule of k variables and effect E holds E² / 2^k of the variance, whether or not a uniform mask
meets it. The full mask always does, so a sparse fit gains a large term that few masks hold.
Until the masks settle which variables that term needs, a cross-validated R² may be far too high.
So some calls go to isolating them, by group testing.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harsanyi._core.lattice import Array, Floats, Masks, Positions
from harsanyi._solve.estimate.calls import Calls, OutOfCallsError
from harsanyi._solve.estimate.sparse import Design, SparseFit, fit_sparse, positions
from harsanyi._solve.sampling import NEARLY_FULL

_TOLERANCE = 1 / 9  # hidden variance, over that which is seen, that overstates R² by 0.1
_RARE = 2.0**-5  # of all masks; a rule that holds on more shows in cross-validation
_UNSEEN = 4  # uniform masks that a rule may have been due, beyond those that met it
_MANY = 4  # the fewest variables of a rare rule
_STEEP = 0.7  # the share of the least effect that matters which one step must make, to be a cliff
_SUPPORTED = 0.75  # an effect with a larger variance for unit noise rests on a single call
_OUTLYING, _UNUSUAL = 6, 3  # fitted and held-out misses, over the typical miss on uniform masks
_SHARE, _MOST = 0.4, 400  # of the budget, and the calls, that a search may take
_ONE_RULE = 40  # calls that usually isolate a rule
_HOLDS = 0.4  # the share of a miss that is left while its rule holds
_USUAL = 8  # the variables that a rule is expected to need, which sets the size of a group
_LONGEST = 24  # variables; a rule that needs more has no weight under uniform masks


@dataclass(frozen=True)
class RuleSurvey:
    """A sparse fit to `Calls.gains`, with what the masks leave open."""

    doubtful: list[Positions]  # sets on which the fit may be far off, the worst first
    trusted: SparseFit  # the terms that are not doubtful
    rules: SparseFit  # large terms of many variables, which are best fitted apart
    settled: Masks  # for each of those, whether the calls leave no doubt of its variables
    stake: float  # the variance that the doubtful terms may hide
    unit: float  # of all these, which later calls may change
    least: float  # the least effect, in the game's unit, that can put too much variance in doubt

    def misses(self, calls: Calls, rows: Array | slice = np.s_[:]) -> Floats:
        """Return how far some calls lie from the trusted terms, in the game's unit."""
        gains = calls.unit * calls.gains[:, rows].mean(axis=0)
        return np.asarray(gains - self.unit * self.trusted.mean_on(calls.masks[rows]))


def survey(calls: Calls, suspects: Sequence[Positions]) -> RuleSurvey:
    """Fit a few concepts, and find the doubtful ones. Probes have isolated the `suspects`."""
    few = fit_sparse(calls.masks, calls.gains, suspects)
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
    unmet = ~Design(calls.masks[calls.uniform]).ands(few.sets).any(axis=1)
    apart = many & (squares > (_STEEP * least) ** 2) & (unmet | (stakes == 0))
    return RuleSurvey(
        worst_first + _unexplained(calls, few, least),
        few.take(~doubtful),
        few.take(apart),
        stakes[apart] == 0,
        float(stakes[doubtful].sum()),
        calls.unit,
        float(least * calls.unit),
    )


def cliff(calls: Calls, found: RuleSurvey) -> float:
    """Find the largest jump between neighbouring masks that no trusted term explains, or 0.

    A smooth model may also stray far from a fit near the full mask, but it does so gradually.
    """
    misses = found.misses(calls)
    inside = Design(calls.masks).ands(found.doubtful).any(axis=0)
    jump = 0.0
    for row in np.flatnonzero(inside):
        distances = (calls.masks != calls.masks[row]).sum(axis=1)
        changes = np.abs(misses - misses[row])
        steep = (distances <= NEARLY_FULL) & (changes > _STEEP * found.least * distances)
        jump = max(jump, changes[steep].max(initial=0.0))
    return float(jump)


def leftover(calls: Calls, found: RuleSurvey, errors: Floats) -> tuple[float, float]:
    """Return a held-out miss that may be a rule, in the game's unit, and the variance at stake.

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
    """Bound the share of all masks for a rare rule that `hits` uniform masks have met."""
    return min((hits + _UNSEEN) / int(calls.uniform.sum()), _RARE)


def _twins(members: Positions, large: list[Positions]) -> list[Positions]:
    """List large terms with another variable in place of one. A shorter rule may be behind both."""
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
    """Bound the share of all masks on which a term may be wrong, for all that the calls show.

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
    alone = ~Design(calls.masks).ands(twins).any(axis=0) if twins else np.s_[:]
    lacking = ~calls.masks[alone][:, shared]
    needed = lacking[lacking.sum(axis=1) == 1].any(axis=0)
    return 0.0 if needed.all() else min(plausible, 0.5 ** int(needed.sum()))


def _unexplained(calls: Calls, few: SparseFit, least: float) -> list[Positions]:
    """List the variables of well-filled masks that the fit misses by far.

    Rules that cancel on the full mask leave no term in the fit, and show only so.
    """
    misses = np.abs(calls.gains.mean(axis=0) - few.mean_on(calls.masks))
    typical = np.sqrt(np.mean(misses[calls.uniform] ** 2))
    filled = ~calls.uniform & (2 * calls.masks.sum(axis=1) > calls.n)
    rows = np.flatnonzero(filled & (misses > max(least, _OUTLYING * typical)))
    return [positions(calls.masks[row]) for row in sorted(rows, key=lambda row: -misses[row])]


def measure(calls: Calls, seed: int, suspects: tuple[Positions, ...]) -> tuple[Positions, ...]:
    """Spend the budget, and return `suspects` with the rules that were isolated on the way.

    Where no term is in doubt, the masks are the seed's and nothing else.
    """
    rng = np.random.default_rng([seed, 4])
    for reserve in _reserves(calls):
        calls.draw(seed, leave=reserve)
        suspects = _isolate(calls, suspects, rng)
    calls.draw(seed)
    return suspects


def _isolate(
    calls: Calls, suspects: tuple[Positions, ...], rng: np.random.Generator
) -> tuple[Positions, ...]:
    with contextlib.suppress(OutOfCallsError):
        while calls.left and (found := survey(calls, suspects)).doubtful:
            before = calls.left
            rule = _Descent(calls, found, rng).isolate()
            if not rule or calls.left == before:
                break
            if rule not in suspects:
                suspects += (rule,)
            _challenge(calls, rule, rng)
    return suspects


def _reserves(calls: Calls) -> list[int]:
    """List the calls that are left at each look for rules.

    If it can, the first fit gets enough for one effect a variable. A second look deals with the
    doubts that later masks raise, where the budget allows one.
    """
    if not calls.stepwise:
        return []
    spare = calls.budget - calls.n - 24
    first = int(min(_SHARE * calls.budget, _MOST, max(spare, 10)))
    return [first, _ONE_RULE] if first >= 2 * _ONE_RULE else [first]


class _Descent:
    """From a mask that the fit misses, remove variables for as long as the miss remains."""

    def __init__(self, calls: Calls, found: RuleSurvey, rng: np.random.Generator) -> None:
        self._calls, self._found, self._rng = calls, found, rng
        hits = calls.holding(found.doubtful[0])
        masks = calls.masks[hits]
        misses = found.misses(calls, hits)
        clear = np.abs(misses) >= 0.7 * np.abs(misses).max()
        start = np.where(clear, masks.sum(axis=1), np.inf).argmin()
        self._kept: Masks = masks[start].copy()  # the rule lies within these
        self._miss = float(misses[start])

    def isolate(self) -> Positions:
        """Find the variables that the miss needs: none if it fades, as in a smooth model."""
        needed: list[int] = []
        while untried := [v for v in positions(self._kept) if v not in needed]:
            size = max(1, len(untried) // max(_USUAL - len(needed), 2))
            group = self._rng.permutation(untried)[:size].tolist()
            if not self._remove(group):
                needed.append(self._culprit(group))
            if abs(self._miss) < 0.5 * self._found.least:
                return ()
            if len(needed) > _LONGEST:
                break
        return positions(self._kept)

    def _culprit(self, group: list[int]) -> int:
        """Find by bisection a variable that the miss needs, in a group that holds one."""
        while len(group) > 1:
            first, second = group[: len(group) // 2], group[len(group) // 2 :]
            group = second if self._remove(first) else first
        return group[0]

    def _remove(self, group: list[int]) -> bool:
        """Tell whether the miss remains without `group`, which is then removed for good.

        Variables that were removed before are drawn at random, since the fit is best there.
        """
        mask = self._kept | (self._rng.random(len(self._kept)) < 0.5)
        mask[group] = False
        row = self._calls.ask(mask)
        miss = self._found.misses(self._calls, np.array([row])).item()
        if remains := miss * self._miss > _HOLDS * self._miss**2:
            self._kept[group] = False
            self._miss = miss
        return remains


def _challenge(calls: Calls, rule: Positions, rng: np.random.Generator) -> None:
    """Ask about the masks that would show the rule to be wrong.

    It must hold whatever the other variables are, and no other variable may stand in for its own.
    """
    n = calls.n
    inside, others = np.isin(np.arange(n), rule), rng.random(n) < 0.5
    calls.ask(inside | others)
    calls.ask(inside | ~others)
    for variable in rng.permutation(rule)[:2]:
        calls.ask(np.arange(n) != variable)

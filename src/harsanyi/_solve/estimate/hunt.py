"""Spend calls where the fit fails: isolate the variables of rare rules by group testing."""

import contextlib

import numpy as np

from harsanyi._core.lattice import Masks, Positions
from harsanyi._solve.estimate import rare, steer
from harsanyi._solve.estimate.calls import Calls, OutOfCallsError
from harsanyi._solve.estimate.terms import positions

_SHARE, _MOST = 0.4, 400  # of the budget, and the calls, that a hunt may take
_ONE_RULE = 40  # calls that usually isolate a rule
_HOLDS = 0.4  # the share of a miss that is left while its rule holds
_USUAL = 8  # the variables that a rule is expected to need, which sets the size of a group
_LONGEST = 24  # variables; a rule that needs more has no weight under uniform masks


def measure(calls: Calls, seed: int, suspects: tuple[Positions, ...]) -> tuple[Positions, ...]:
    """Spend the budget, and return `suspects` with the rules that were isolated on the way.

    Where no term is in doubt, the masks are those of `steer` and nothing else.
    """
    rng = np.random.default_rng([seed, 4])
    for reserve in _reserves(calls):
        steer.spend(calls, seed, leave=reserve)
        suspects = _hunt(calls, suspects, rng)
    steer.spend(calls, seed)
    return suspects


def _hunt(
    calls: Calls, suspects: tuple[Positions, ...], rng: np.random.Generator
) -> tuple[Positions, ...]:
    with contextlib.suppress(OutOfCallsError):
        while calls.left and (found := rare.survey(calls, suspects)).doubtful:
            before = calls.left
            rule = _Descent(calls, found, rng).isolate()
            if not rule or calls.left == before:
                break
            if rule not in suspects:
                suspects += (rule,)
            _challenge(calls, rule, rng)
    return suspects


def _reserves(calls: Calls) -> list[int]:
    """The calls that are left at each look for rules.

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

    def __init__(self, calls: Calls, found: rare.Survey, rng: np.random.Generator) -> None:
        self._calls, self._found, self._rng = calls, found, rng
        hits = calls.holding(found.doubtful[0])
        masks = calls.masks[hits]
        misses = found.misses(calls, hits)
        clear = np.abs(misses) >= 0.7 * np.abs(misses).max()
        start = np.where(clear, masks.sum(axis=1), np.inf).argmin()
        self._kept: Masks = masks[start].copy()  # the rule lies within these
        self._miss = float(misses[start])

    def isolate(self) -> Positions:
        """The variables that the miss needs. Empty if it fades away, as in a smooth model."""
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
        """By bisection, a variable that the miss needs, in a group that holds one."""
        while len(group) > 1:
            first, second = group[: len(group) // 2], group[len(group) // 2 :]
            group = second if self._remove(first) else first
        return group[0]

    def _remove(self, group: list[int]) -> bool:
        """Whether the miss remains without `group`, which is then removed for good.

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
